//! One run from its settings to its fit, whether new or resumed.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::chains::Chains;
use super::checkpoint::{Checkpoint, Mark, Settings, platform};
use super::session::{Schedule, Session};
use super::stop::{Outcome, run_rounds};
use super::{Controls, Stop, Watch};
use crate::draws::{check_names, select};
use crate::engines::{Constants, Fingerprint, Sampler, Setup, Snapshot, Start, Trace, other_names};
use crate::files::{DrawStream, load_any};
use crate::{Draws, Error, Fit, Warning};

const THINNED: &str = "Kept one draw in";

pub(super) struct Job<'a> {
    pub setup: Setup,
    /// Blank, or what the checkpoint held.
    pub fit: Fit,
    settings: Settings,
    controls: &'a Controls,
    resumed_from: Option<&'a Path>,
    schedule: Option<Schedule<'a>>,
}

type Identify<'a> = &'a dyn Fn(Option<&Fingerprint>) -> Result<Fingerprint, Error>;

impl<'a> Job<'a> {
    pub fn new(
        asked: &Settings,
        controls: &'a Controls,
        watch: Option<Arc<Watch>>,
        resumed_from: Option<&'a Path>,
    ) -> Result<Self, Error> {
        let named = controls.checkpoint.as_deref();
        if let Some(path) = named.filter(|&path| Some(path) != resumed_from && path.exists()) {
            let advice = "it exists and may hold another run; resume that, or remove it first";
            let cause = std::io::Error::new(ErrorKind::AlreadyExists, advice);
            return Err(Error::Write { path: path.to_owned(), cause });
        }
        let (fit, settings) = match resumed_from {
            None => {
                let seed = asked.seed.unwrap_or_else(rand::random);
                (Fit::blank(seed), Settings { seed: Some(seed), ..asked.clone() })
            }
            Some(path) => {
                let fit = load_any(path)?;
                let saved = fit.checkpoint.as_ref().ok_or_else(|| {
                    mismatch(path, "it is a fit from a run that had no `checkpoint`".into())
                })?;
                let settings = asked.resuming(&saved.settings, fit.draws.chains(), fit.thin);
                let changed = |name| mismatch(path, format!("`{name}` is not as it was"));
                (fit, settings.map_err(changed)?)
            }
        };
        settings.check()?;
        let Settings { chains, warmup, .. } = settings;
        let schedule = named.or(resumed_from).map(|path| Schedule::new(path, controls.interval));
        let setup = Setup { seed: fit.seed, chains, warmup, watch };
        Ok(Self { setup, fit, settings, controls, resumed_from, schedule })
    }

    /// Checks a resumed run against its target, or writes a new run's first checkpoint, which
    /// shows before any work whether it can be written.
    pub fn identify(&mut self, identify: Identify<'_>) -> Result<(), Error> {
        let Some(schedule) = &mut self.schedule else { return Ok(()) };
        let earlier = self.fit.checkpoint.take();
        let fingerprint = identify(earlier.as_ref().map(|earlier| &earlier.fingerprint))?;
        let (settings, platform) = (self.settings.clone(), platform());
        let mut checkpoint = Box::new(Checkpoint { settings, fingerprint, platform, mark: None });
        let Some((earlier, path)) = earlier.zip(self.resumed_from) else {
            self.fit.checkpoint = Some(checkpoint);
            self.fit.stop = Some(Stop::Unfinished);
            return schedule.write(&self.fit);
        };
        if let Some(difference) = checkpoint.fingerprint.difference(&earlier.fingerprint) {
            return Err(mismatch(path, difference));
        }
        let is_exact = checkpoint.fingerprint.is_exactly(&earlier.fingerprint);
        if !(is_exact && checkpoint.platform == earlier.platform) && earlier.mark.is_some() {
            self.fit.notes.push(format!(
                "Resumed on another build or CPU type, from {} to {}. The draws are valid, but \
                 rounding may make them differ from an uninterrupted run's.",
                earlier.platform, checkpoint.platform
            ));
        }
        checkpoint.mark = earlier.mark;
        self.fit.checkpoint = Some(checkpoint);
        Ok(())
    }

    fn mark(&self) -> Option<&Mark> {
        self.fit.checkpoint.as_ref()?.mark.as_ref()
    }

    /// The samplers' state, if the run is past its warm-up.
    pub fn snapshots(&self) -> Option<&[Snapshot]> {
        self.mark().map(|mark| mark.snapshots.as_slice())
    }

    pub fn draw<S: Sampler>(self, start: Result<Start<S>, Error>) -> Result<Fit, Error> {
        let mut start = start.map_err(|error| match *error.cause() {
            Error::Incomplete { stop } => {
                self.setup.tick().err().unwrap_or(Error::Incomplete { stop })
            }
            _ => error,
        })?;
        let mut samplers = std::mem::take(&mut start.samplers);
        let samplers = samplers.iter_mut().map(|sampler| sampler as &mut dyn Sampler).collect();
        let (fit, names) = describe(start, self.setup.seed);
        self.draw_from(samplers, fit, names)
    }

    /// `fresh` is what the engine has just said of the run, whose values have these `names`.
    fn draw_from(
        self,
        samplers: Vec<&mut dyn Sampler>,
        mut fresh: Fit,
        names: Vec<String>,
    ) -> Result<Fit, Error> {
        let mark = self.mark().cloned();
        let Self { setup, mut fit, settings, controls, resumed_from, schedule } = self;
        check_start(&samplers, &fresh, &names, settings.chains)?;
        let count = samplers.len();
        let kept = settings.keep.as_ref().map(|keep| select(&names, keep)).transpose()?;
        let mut blank = Trace::new(names.len(), fresh.statistics.names().len());
        let streamed_names = controls.stream.as_ref().map(|_| names.clone());
        if kept.is_some() || settings.is_streamed {
            let all = || (0..names.len()).collect();
            blank = blank.sieved(&kept.clone().unwrap_or_else(all), settings.is_streamed);
        }
        name_draws(&mut fresh, names, kept, controls.keeps_all_results);
        let mut chains = Chains::new(samplers, blank, settings.thin.unwrap_or(fresh.thin));

        if let Some(path) = resumed_from.filter(|_| fit.draws.chains() > 0) {
            let is_alike = chains.count() == fit.draws.chains()
                && mark.as_ref().is_none_or(|mark| mark.snapshots.len() == count);
            let difference = other_names(fresh.draws.names(), fit.draws.names())
                .or_else(|| other_names(fresh.statistics.names(), fit.statistics.names()))
                .or_else(|| (!is_alike).then(|| "the engine starts other chains".to_owned()));
            difference.map_or(Ok(()), |difference| Err(mismatch(path, difference)))?;
        }
        if mark.is_some() {
            chains.take(&mut fit, mark.as_ref());
            fit.tuning = fit.tuning.or(fresh.tuning);
            fit.run_warnings.retain(|warning| !matches!(warning, Warning::BudgetSpent { .. }));
            fit.notes.retain(|note| !note.starts_with(THINNED));
        } else {
            fit = Fit { threads: fit.threads, checkpoint: fit.checkpoint, ..fresh };
        }
        fit.stop = Some(Stop::Unfinished);

        let written = mark.as_ref().map(|mark| mark.streamed);
        let stream = controls.stream.as_deref().zip(streamed_names);
        let stream =
            stream.map(|(path, names)| DrawStream::open(path, &names, written)).transpose()?;
        let (origin, watch) = (mark.unwrap_or_default().origin, setup.watch.as_deref());
        let mut session = Session { chains, fit, origin, watch, schedule, stream, pace: None };
        let outcome = session.mark().and_then(|()| run_rounds(&mut session, &settings));
        conclude(session, outcome)
    }
}

fn mismatch(path: &Path, difference: String) -> Error {
    Error::Mismatch { path: path.to_owned(), difference }
}

/// A fit with all that an engine said but for its names, and those.
fn describe<S>(start: Start<S>, seed: u64) -> (Fit, Vec<String>) {
    let fit = Fit {
        statistics: Draws::from_checked(start.statistics, Vec::new(), 0),
        thin: start.thin,
        warmup_gradients: start.warmup_gradients,
        constants: start.constants,
        tuning: start.tuning,
        run_warnings: start.warnings,
        notes: start.notes,
        elbo: start.elbo,
        ..Fit::blank(seed)
    };
    (fit, start.names)
}

fn name_draws(
    fit: &mut Fit,
    mut names: Vec<String>,
    kept: Option<Vec<usize>>,
    are_all_results: bool,
) {
    if let Some(kept) = kept.filter(|kept| kept.len() < names.len()) {
        let (some, all) = (kept.len(), names.len());
        let note = format!("Only {some} of {all} values were kept and checked for convergence.");
        fit.notes.extend((!are_all_results).then_some(note));
        if let Constants::Flagged(flags) = &mut fit.constants {
            *flags = kept.iter().map(|&at| flags[at]).collect();
        }
        names = kept.iter().map(|&at| std::mem::take(&mut names[at])).collect();
    }
    fit.draws = Draws::from_checked(names, Vec::new(), 0);
}

fn check_start(
    samplers: &[&mut dyn Sampler],
    fit: &Fit,
    names: &[String],
    asked: Option<usize>,
) -> Result<(), Error> {
    check_names(names)?;
    let chains: usize = samplers.iter().map(|sampler| sampler.chains()).sum();
    let names = names.len();
    let problem = match (&fit.constants, asked) {
        _ if chains == 0 => "started no chain".to_owned(),
        _ if fit.thin == 0 => "suggested a thinning of 0; the least is 1".to_owned(),
        (_, Some(asked)) if asked != chains => {
            format!("started {chains} chains where {asked} were asked for")
        }
        (Constants::Flagged(flags), _) if flags.len() != names => {
            format!("gave {} constant flags for {names} names", flags.len())
        }
        _ => return Ok(()),
    };
    Err(Error::Contract(problem))
}

/// The fit of a session that has ended, after its last checkpoint.
fn conclude(session: Session<'_, '_>, outcome: Result<Outcome, Error>) -> Result<Fit, Error> {
    let Session { mut chains, mut fit, origin, schedule, stream, .. } = session;
    let stopped = |stop| Outcome { stop: Some(stop), ..Outcome::default() };
    let (outcome, written) = match outcome {
        Ok(outcome) => (outcome, Ok(())),
        Err(Error::Incomplete { stop }) => (stopped(stop), Ok(())),
        Err(cause @ Error::Write { .. }) => (stopped(Stop::Unfinished), Err(cause)),
        Err(other) => return Err(other),
    };
    chains.lend(&mut fit);
    (fit.stop, fit.check_times) = (outcome.stop, outcome.times);
    fit.run_warnings.extend(outcome.warning);
    if origin.halvings > 0 {
        fit.notes.push(format!("{THINNED} {} to stay within memory.", fit.thin));
    }
    if let Some(estimates) = outcome.estimates {
        fit.summary = OnceLock::from(fit.summarise(estimates));
    }
    let written = written
        .and_then(|()| stream.as_ref().map_or(Ok(()), DrawStream::sync))
        .and_then(|()| schedule.map_or(Ok(()), |mut schedule| schedule.write(&fit)));
    match (written, fit.stop.filter(|_| fit.draws.total() == 0)) {
        (Ok(()), None) => Ok(fit),
        (Ok(()), Some(stop)) => Err(Error::Incomplete { stop }),
        (Err(cause), None) => Err(Error::Unsaved { cause: Box::new(cause), fit: Box::new(fit) }),
        (Err(cause), Some(_)) => Err(cause),
    }
}
