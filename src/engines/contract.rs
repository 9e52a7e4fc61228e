//! The traits an engine implements, and what passes between it and the run.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::{Fingerprint, Snapshot, Trace};
use crate::model::random::{Purpose, Stream, stream};
use crate::run::Watch;
use crate::{Error, Fit, Warning};

/// A watched sampler is asked for more draws at a time until they take this long.
const LEAST_CALL: Duration = Duration::from_micros(500);

/// A way to draw from targets of type `T`.
///
/// ```
/// use tercet::prelude::*;
/// use tercet::rand::RngExt;
///
/// /// Draws exactly from the uniform distribution on (0, target).
/// struct Exact;
/// struct Chain(f64, Stream);
///
/// impl Engine<f64> for Exact {
///     type Sampler = Chain;
///
///     fn start(&self, width: &f64, setup: &Setup) -> Result<Start<Chain>, Error> {
///         let chains = setup.each_chain(4, |rng| Ok(Chain(*width, rng)))?;
///         Ok(Start::new(vec!["x".into()], chains))
///     }
/// }
///
/// impl Sampler for Chain {
///     fn advance(&mut self, draws: usize, _: usize, traces: &mut [Trace]) -> Result<(), Error> {
///         for _ in 0..draws {
///             traces[0].push(&[self.0 * self.1.random::<f64>()], &[]);
///         }
///         Ok(())
///     }
/// }
///
/// assert!(Run::new(Exact).seed(1).sample(&2.0)?.is_reliable());
/// # Ok::<(), Error>(())
/// ```
pub trait Engine<T: ?Sized> {
    /// What makes the draws after warm-up.
    type Sampler: Sampler;

    /// Checks the target and the engine's settings, and warms up.
    ///
    /// It runs in the run's thread pool, so it may use rayon. Its result must not depend on the
    /// number of threads.
    fn start(&self, target: &T, setup: &Setup) -> Result<Start<Self::Sampler>, Error>;

    /// What tells this engine and `target` from others, for a checkpoint. When resuming, `earlier`
    /// is the stored one. By default only the names of the draws are compared.
    fn fingerprint(
        &self,
        _target: &T,
        _earlier: Option<&Fingerprint>,
    ) -> Result<Fingerprint, Error> {
        Ok(Fingerprint::default())
    }

    /// The samplers of `earlier`, one for each snapshot. By default warm-up, which the seed
    /// decides, is made again, and each sampler is then [restored](Sampler::restore).
    fn resume(
        &self,
        target: &T,
        setup: &Setup,
        _earlier: &Fit,
        snapshots: &[Snapshot],
    ) -> Result<Start<Self::Sampler>, Error> {
        let mut start = self.start(target, setup)?;
        let mut pairs = start.samplers.iter_mut().zip(snapshots);
        pairs.try_for_each(|(sampler, snapshot)| sampler.restore(snapshot))?;
        Ok(start)
    }
}

impl<T: ?Sized, E: Engine<T>> Engine<T> for &E {
    type Sampler = E::Sampler;

    fn start(&self, target: &T, setup: &Setup) -> Result<Start<Self::Sampler>, Error> {
        E::start(self, target, setup)
    }

    fn fingerprint(&self, target: &T, earlier: Option<&Fingerprint>) -> Result<Fingerprint, Error> {
        E::fingerprint(self, target, earlier)
    }

    fn resume(
        &self,
        target: &T,
        setup: &Setup,
        earlier: &Fit,
        snapshots: &[Snapshot],
    ) -> Result<Start<Self::Sampler>, Error> {
        E::resume(self, target, setup, earlier, snapshots)
    }
}

/// One chain, or several that move together on one thread.
pub trait Sampler: Send {
    /// How many chains this holds.
    fn chains(&self) -> usize {
        1
    }

    /// Moves each chain on by `draws * thin` transitions, and pushes every `thin`-th state to its
    /// trace. There is one trace for each chain, with room for the draws.
    ///
    /// The draws must not depend on how a run is cut into calls.
    fn advance(&mut self, draws: usize, thin: usize, traces: &mut [Trace]) -> Result<(), Error>;

    /// [`advance`](Self::advance) for a run that is watched: it shows the traces to `goes_on`
    /// often, and returns as soon as that says no. The sampler is not used after that.
    ///
    /// By default it advances about a millisecond at a time.
    fn advance_while(
        &mut self,
        mut draws: usize,
        thin: usize,
        traces: &mut [Trace],
        goes_on: &mut dyn FnMut(&[Trace]) -> bool,
    ) -> Result<(), Error> {
        let mut piece = 1;
        while draws > 0 && goes_on(traces) {
            let (count, clock) = (piece.min(draws), Instant::now());
            self.advance(count, thin, traces)?;
            draws -= count;
            piece = if clock.elapsed() < LEAST_CALL { 2 * count } else { count.div_ceil(2) };
        }
        Ok(())
    }

    /// The state for a checkpoint. With none, a resumed run starts again from its seed.
    fn snapshot(&self) -> Option<Snapshot> {
        None
    }

    /// Returns to a [`snapshot`](Self::snapshot), from the end of the same warm-up.
    fn restore(&mut self, _snapshot: &Snapshot) -> Result<(), Error> {
        Err(Error::Contract("takes snapshots but cannot restore them".into()))
    }
}

impl<S: Sampler + ?Sized> Sampler for Box<S> {
    fn chains(&self) -> usize {
        S::chains(self)
    }

    fn advance(&mut self, draws: usize, thin: usize, traces: &mut [Trace]) -> Result<(), Error> {
        S::advance(self, draws, thin, traces)
    }

    fn advance_while(
        &mut self,
        draws: usize,
        thin: usize,
        traces: &mut [Trace],
        goes_on: &mut dyn FnMut(&[Trace]) -> bool,
    ) -> Result<(), Error> {
        S::advance_while(self, draws, thin, traces, goes_on)
    }

    fn snapshot(&self) -> Option<Snapshot> {
        S::snapshot(self)
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        S::restore(self, snapshot)
    }
}

/// What the user asked of an engine. The engine chooses whatever is `None`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Setup {
    /// The seed of every random stream.
    pub seed: u64,
    /// The number of chains, at least 1.
    pub chains: Option<usize>,
    /// The warm-up transitions of each chain.
    pub warmup: Option<usize>,
    pub(crate) watch: Option<Arc<Watch>>,
}

impl Setup {
    /// Counts a transition or iteration of warm-up, and fails if the run is to stop. Call it for
    /// each, from any thread, and pass the error on.
    #[inline]
    pub fn tick(&self) -> Result<(), Error> {
        let stop = self.watch.as_deref().and_then(Watch::warming);
        stop.map_or(Ok(()), |stop| Err(Error::Incomplete { stop }))
    }

    /// The random stream of a chain, indexed from 0.
    pub fn stream(&self, chain: usize) -> Stream {
        stream(self.seed, Purpose::Chain, chain as u64)
    }

    /// Calls `start` with each chain's stream, in parallel; a failure or panic names its chain.
    pub fn each_chain<S: Send>(
        &self,
        default_chains: usize,
        start: impl Fn(Stream) -> Result<S, Error> + Sync,
    ) -> Result<Vec<S>, Error> {
        let results: Vec<_> = (0..self.chains.unwrap_or(default_chains))
            .into_par_iter()
            .map(|chain| in_chains(chain..chain + 1, || start(self.stream(chain))))
            .collect();
        // Collected in order, so that the same chain is blamed at any thread count.
        results.into_iter().collect()
    }
}

/// Which reported values may stay constant without failing the fit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Constants {
    /// None: a value that never changes is stuck.
    #[default]
    None,
    /// Those flagged, with one flag for each name.
    Flagged(Vec<bool>),
    /// Any, provided that every chain moves. This is for engines whose transitions move all
    /// coordinates at once: a value that is the same at every point visited does not depend on
    /// the point. It would hide a forgotten update in an engine that moves one block at a time.
    WhileChainsMove,
}

/// The outcome of warm-up. Make it with [`Start::new`], then set the fields that apply.
#[non_exhaustive]
pub struct Start<S> {
    /// The names of the values in each draw.
    pub names: Vec<String>,
    /// The chains, ready to draw.
    pub samplers: Vec<S>,
    /// The names of the statistics pushed with each draw. The fit's checks read those of
    /// [`HAMILTONIAN_STATISTICS`](super::HAMILTONIAN_STATISTICS) where they find them.
    pub statistics: Vec<String>,
    /// Failed checks; any makes the fit unreliable.
    pub warnings: Vec<Warning>,
    /// Things the user should know that do not make the fit unreliable.
    pub notes: Vec<String>,
    /// The gradients that warm-up evaluated, over all chains.
    pub warmup_gradients: u64,
    /// The transitions for each kept draw, unless the user chose.
    pub thin: usize,
    /// Which values are constant by construction.
    pub constants: Constants,
    /// An approximation's ELBO at each iteration.
    pub elbo: Vec<f64>,
    /// What warm-up settled on, for [`Fit::tuning`](crate::Fit::tuning).
    pub tuning: Option<Box<dyn Any + Send + Sync>>,
}

impl<S> Start<S> {
    /// Chains that report the named values and nothing else.
    pub fn new(names: Vec<String>, samplers: Vec<S>) -> Self {
        Self {
            names,
            samplers,
            statistics: Vec::new(),
            warnings: Vec::new(),
            notes: Vec::new(),
            warmup_gradients: 0,
            thin: 1,
            constants: Constants::None,
            elbo: Vec::new(),
            tuning: None,
        }
    }
}

/// Does work for `chains`, and turns its failure or panic into an error that names them.
pub fn in_chains<R>(
    chains: Range<usize>,
    work: impl FnOnce() -> Result<R, Error>,
) -> Result<R, Error> {
    catch_panic(work).map_err(|error| match error {
        named @ Error::InChains { .. } => named,
        cause => Error::InChains { chains, cause: Box::new(cause) },
    })
}

/// Turns a panic into an error. Callers drop whatever `work` may have left half changed.
pub(crate) fn catch_panic<R>(work: impl FnOnce() -> Result<R, Error>) -> Result<R, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let message = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::Panic { message: message.to_owned() })
    })
}
