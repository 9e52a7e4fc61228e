//! The run loop that serves every engine.

mod chains;
mod checkpoint;
mod each;
mod job;
mod progress;
mod session;
mod stop;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::chains::has_room;
pub(crate) use self::checkpoint::{Checkpoint, Mark, Settings};
use self::job::Job;
use self::progress::Audience;
pub use self::progress::{Phase, Progress};
pub use self::stop::CheckTimes;
pub(crate) use self::stop::Origin;
#[cfg(feature = "plots")]
pub(crate) use self::stop::need;
pub(crate) use self::watch::Watch;
pub use self::watch::{CancelToken, Stop};
use crate::engines::{Engine, catch_panic};
use crate::error::check_count;
use crate::{Error, Fit};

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
    pub(crate) engine: E,
    pub(crate) threads: Option<usize>,
    settings: Settings,
    controls: Controls,
}

/// The settings that change no draw.
#[derive(Clone, Debug, Default)]
struct Controls {
    cancel: Option<CancelToken>,
    deadline: Option<Duration>,
    audience: Audience,
    checkpoint: Option<PathBuf>,
    interval: Option<Duration>,
    stream: Option<PathBuf>,
    /// Whether the values that are not kept only restate those that are.
    keeps_all_results: bool,
}

impl<E> Run<E> {
    /// A run of `engine` with default settings.
    pub fn new(engine: E) -> Self {
        Self { engine, threads: None, settings: Settings::default(), controls: Controls::default() }
    }

    /// Fixes the seed. Otherwise each run draws its own, which [`Fit::seed`] reports.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = Some(seed);
        self
    }

    /// Sets the number of chains, up to 2²⁰, which the engine chooses otherwise.
    pub fn chains(mut self, chains: usize) -> Self {
        self.settings.chains = Some(chains);
        self
    }

    /// Fixes the draws kept over all chains, up to 10⁹, rounded up to equally long chains. No
    /// diagnostic is then computed until the fit is asked for one.
    pub fn draws(mut self, draws: usize) -> Self {
        self.settings.draws = Some(draws);
        self
    }

    /// Sets the warm-up transitions of each chain, which the engine chooses otherwise.
    pub fn warmup(mut self, warmup: usize) -> Self {
        self.settings.warmup = Some(warmup);
        self
    }

    /// Keeps one draw for every `thin` transitions. The engine chooses otherwise.
    pub fn thin(mut self, thin: usize) -> Self {
        self.settings.thin = Some(thin);
        self
    }

    /// Uses a pool of this many threads, up to 1,024, instead of rayon's current pool. The draws
    /// do not depend on it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Sets how many draws, over all chains, the rounds may make before they give up; 200,000 by
    /// default. The first round is always made.
    pub fn budget(mut self, draws: usize) -> Self {
        self.settings.budget = Some(draws);
        self
    }

    /// Sets how many bytes of draws the rounds may hold; 2 GiB by default, and never less than
    /// the first round. A run that needs more doubles its thinning, unless that was
    /// [fixed](Self::thin), in which case it stops.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.settings.memory = Some(bytes);
        self
    }

    /// Goes on until every value has this bulk and tail ESS, instead of 400. The default budget
    /// grows to 50 draws for each. A fixed number of [`draws`](Self::draws) becomes the most.
    pub fn target_ess(mut self, ess: usize) -> Self {
        self.settings.target_ess = Some(ess);
        self
    }

    /// Holds in memory, and checks, only these variables (`theta`) or values (`theta[2]`).
    pub fn keep(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.settings.keep = Some(names.into_iter().map(Into::into).collect());
        self.controls.keeps_all_results = false;
        self
    }

    /// Keeps these values, which determine all the others.
    #[cfg(feature = "tables")]
    pub(crate) fn keep_results(self, names: Vec<String>) -> Self {
        let mut run = self.keep(names);
        run.controls.keeps_all_results = true;
        run
    }

    /// Appends every value of every draw to a CSV file as the run goes. With [`keep`](Self::keep)
    /// this saves draws that memory could not hold.
    pub fn stream_to(mut self, path: impl Into<PathBuf>) -> Self {
        (self.controls.stream, self.settings.is_streamed) = (Some(path.into()), true);
        self
    }

    /// Stops once `token` is cancelled. The draws so far come back in a fit that is marked
    /// [incomplete](Fit::stop); with none yet, the result is [`Error::Incomplete`].
    pub fn cancel_on(mut self, token: &CancelToken) -> Self {
        self.controls.cancel = Some(token.clone());
        self
    }

    /// Stops, as [`cancel_on`](Self::cancel_on) does, this long after the run began.
    pub fn deadline(mut self, limit: Duration) -> Self {
        self.controls.deadline = Some(limit);
        self
    }

    /// Calls `callback` about ten times a second and once at the end, instead of showing a bar.
    /// It runs on the chains' threads, which wait for it.
    pub fn on_progress(mut self, callback: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        self.controls.audience = Audience::Callback(Arc::new(callback));
        self
    }

    /// Shows no bar. Otherwise a run over a second long has one if standard error is a terminal.
    pub fn quiet(mut self) -> Self {
        self.controls.audience = Audience::Nobody;
        self
    }

    /// Keeps the run in a new file, from which it can be [resumed](Self::resume) or
    /// [loaded](Fit::load). The file is replaced atomically as the run goes, and when it ends.
    pub fn checkpoint(mut self, path: impl Into<PathBuf>) -> Self {
        self.controls.checkpoint = Some(path.into());
        self
    }

    /// Sets the time between checkpoints. By default it is 10 seconds, or as much more as keeps
    /// the writing to 2% of the run.
    pub fn checkpoint_every(mut self, interval: Duration) -> Self {
        self.controls.interval = Some(interval);
        self
    }

    /// Warms up and draws from `target`.
    pub fn sample<T: Sync + ?Sized>(&self, target: &T) -> Result<Fit, Error>
    where
        E: Engine<T> + Sync,
    {
        self.execute(target, None)
    }

    /// Goes on from the [`checkpoint`](Self::checkpoint) at `path`, and keeps that up to date
    /// unless another was named.
    ///
    /// The settings are the file's. Set `draws`, `target_ess`, `budget` or `memory` to extend a
    /// run. On the same build and CPU type the draws are those of an uninterrupted run.
    pub fn resume<T: Sync + ?Sized>(&self, target: &T, path: impl AsRef<Path>) -> Result<Fit, Error>
    where
        E: Engine<T> + Sync,
    {
        self.execute(target, Some(path.as_ref()))
    }

    fn execute<T: Sync + ?Sized>(&self, target: &T, earlier: Option<&Path>) -> Result<Fit, Error>
    where
        E: Engine<T> + Sync,
    {
        self.check()?;
        let Controls { cancel, deadline, audience, .. } = &self.controls;
        let watch = Watch::new(cancel.as_ref(), *deadline, audience);
        let run = || {
            let mut job = Job::new(&self.settings, &self.controls, watch.clone(), earlier)?;
            job.fit.threads = self.threads;
            job.identify(&|earlier| self.engine.fingerprint(target, earlier))?;
            let start = match job.snapshots() {
                Some(snapshots) => self.engine.resume(target, &job.setup, &job.fit, snapshots),
                None => self.engine.start(target, &job.setup),
            };
            job.draw(start)
        };
        let result = in_pool(self.threads, || catch_panic(run));
        // The draws matter more than a callback that panics at its last call.
        let _ = watch.map(|watch| {
            catch_panic(|| {
                watch.finish();
                Ok(())
            })
        });
        result?
    }

    /// The same settings under another seed, unwatched, in the pool of whoever calls.
    pub(crate) fn for_replication(&self, seed: u64) -> Run<&E> {
        let settings = Settings { keep: None, is_streamed: false, ..self.settings.clone() };
        Run { settings, ..Run::new(&self.engine) }.seed(seed).quiet()
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.settings.check()?;
        self.threads.map_or(Ok(()), |threads| check_count("threads", threads, 1, MOST_THREADS))
    }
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
