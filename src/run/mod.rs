//! The run loop that serves every engine.

mod chains;
mod stop;

use std::sync::OnceLock;

use self::chains::Chains;
use self::stop::Budget;
pub use self::stop::CheckTimes;
use crate::draws::check_names;
use crate::engines::{Constants, Engine, Sampler, Setup, Start, catch_panic};
use crate::error::check_count;
use crate::{Error, Fit};

const MOST_CHAINS: usize = 1 << 20;
const MOST_THREADS: usize = 1 << 10;
/// Diagnostics index a column's draws with 32 bits.
pub(crate) const MOST_DRAWS: usize = 1_000_000_000;

/// An engine and the settings to run it with.
///
/// By default a run keeps at least 4,000 draws, and goes on in rounds until every value has
/// R-hat at most 1.01 and bulk and tail ESS at least 400, or its [`budget`](Self::budget) ends.
#[derive(Clone, Debug)]
#[must_use = "a run does nothing until `sample` is called"]
pub struct Run<E> {
    engine: E,
    seed: Option<u64>,
    chains: Option<usize>,
    draws: Option<usize>,
    warmup: Option<usize>,
    thin: Option<usize>,
    pub(crate) threads: Option<usize>,
    budget: Budget,
}

impl<E> Run<E> {
    /// A run of `engine` with default settings.
    pub fn new(engine: E) -> Self {
        Self {
            engine,
            seed: None,
            chains: None,
            draws: None,
            warmup: None,
            thin: None,
            threads: None,
            budget: Budget::default(),
        }
    }

    /// Fixes the seed. Otherwise each run draws its own, which [`Fit::seed`] reports.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Sets the number of chains, up to 2²⁰, which the engine chooses otherwise.
    pub fn chains(self, chains: usize) -> Self {
        Self { chains: Some(chains), ..self }
    }

    /// Fixes the draws kept over all chains, up to 10⁹, rounded up to equally long chains. No
    /// diagnostic is then computed until the fit is asked for one.
    pub fn draws(self, draws: usize) -> Self {
        Self { draws: Some(draws), ..self }
    }

    /// Sets the warm-up transitions of each chain, which the engine chooses otherwise.
    pub fn warmup(self, warmup: usize) -> Self {
        Self { warmup: Some(warmup), ..self }
    }

    /// Keeps one draw for every `thin` transitions. The engine chooses otherwise.
    pub fn thin(self, thin: usize) -> Self {
        Self { thin: Some(thin), ..self }
    }

    /// Uses a pool of this many threads, up to 1,024, instead of rayon's current pool. The draws
    /// do not depend on it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Sets how many draws, over all chains, the rounds may make before they give up; 200,000 by
    /// default. The first round is always made.
    pub fn budget(mut self, draws: usize) -> Self {
        self.budget.draws = draws;
        self
    }

    /// Sets how many bytes of draws the rounds may hold; 2 GiB by default, and never less than
    /// the first round. A run that needs more doubles its thinning, unless that was
    /// [fixed](Self::thin), in which case it stops.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.budget.bytes = bytes;
        self
    }

    /// Warms up and draws from `target`.
    pub fn sample<T: Sync + ?Sized>(&self, target: &T) -> Result<Fit, Error>
    where
        E: Engine<T> + Sync,
    {
        self.check()?;
        let seed = self.seed.unwrap_or_else(rand::random);
        let setup = Setup { seed, chains: self.chains, warmup: self.warmup };
        in_pool(self.threads, || {
            catch_panic(|| self.draw(self.engine.start(target, &setup)?, seed))
        })?
    }

    /// The same settings under another seed, in the pool of whoever calls.
    pub(crate) fn for_replication(&self, seed: u64) -> Run<&E> {
        let Self { ref engine, chains, draws, warmup, thin, budget, .. } = *self;
        Run { engine, seed: Some(seed), chains, draws, warmup, thin, threads: None, budget }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        for (name, value, least, most) in [
            ("chains", self.chains, 1, MOST_CHAINS),
            ("draws", self.draws, 1, MOST_DRAWS),
            ("warmup", self.warmup, 0, MOST_DRAWS),
            ("thin", self.thin, 1, MOST_DRAWS),
            ("threads", self.threads, 1, MOST_THREADS),
            ("budget", Some(self.budget.draws), 1, MOST_DRAWS),
            ("memory", Some(self.budget.bytes), 1, usize::MAX),
        ] {
            value.map_or(Ok(()), |value| check_count(name, value, least, most))?;
        }
        Ok(())
    }

    fn draw<S: Sampler>(&self, mut start: Start<S>, seed: u64) -> Result<Fit, Error> {
        check_start(&start, self.chains)?;
        let samplers = start.samplers.iter_mut().map(|sampler| sampler as &mut dyn Sampler);
        let (width, thin) = (start.names.len(), self.thin.unwrap_or(start.thin));
        let mut chains = Chains::new(samplers.collect(), width, start.statistics.len(), thin);
        let outcome = match self.draws {
            Some(draws) => {
                chains.extend_to(draws.div_ceil(chains.count()))?;
                stop::Outcome::default()
            }
            None => {
                stop::run_rounds(&mut chains, &start.constants, self.budget, self.thin.is_none())?
            }
        };
        let (thin, totals) = (chains.thin(), chains.totals());
        let (draws, statistics) = chains.into_draws(start.names, start.statistics);
        let mut fit = Fit {
            draws,
            statistics,
            totals,
            seed,
            thin,
            threads: self.threads,
            warmup_gradients: start.warmup_gradients,
            constants: start.constants,
            tuning: start.tuning,
            run_warnings: start.warnings,
            notes: start.notes,
            check_times: outcome.times,
            summary: OnceLock::new(),
        };
        fit.run_warnings.extend(outcome.warning);
        fit.notes.extend(outcome.note);
        if let Some(estimates) = outcome.estimates {
            fit.summary = OnceLock::from(fit.summarise(estimates));
        }
        Ok(fit)
    }
}

fn check_start<S: Sampler>(start: &Start<S>, asked: Option<usize>) -> Result<(), Error> {
    check_names(&start.names)?;
    let chains: usize = start.samplers.iter().map(Sampler::chains).sum();
    let names = start.names.len();
    let problem = match (&start.constants, asked) {
        _ if chains == 0 => "started no chain".to_owned(),
        _ if start.thin == 0 => "suggested a thinning of 0; the least is 1".to_owned(),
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

/// Runs `work` on a thread of the pool, from where its parallel parts start without a hand-over.
pub(crate) fn in_pool<R: Send>(
    threads: Option<usize>,
    work: impl FnOnce() -> R + Send,
) -> Result<R, Error> {
    let Some(threads) = threads else { return Ok(rayon::scope(|_| work())) };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    let refuse =
        |cause| Error::setting("threads", format!("could not start ({cause}); ask for fewer"));
    Ok(pool.map_err(refuse)?.install(work))
}
