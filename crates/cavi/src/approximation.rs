//! What every method returns.

use std::fmt;

use tercet_model::random::{Purpose, Stream, stream};
use tercet_model::{DensityError, Target};

use crate::CaviError;

/// A way to approximate targets of type `T`.
pub trait Method<T: ?Sized> {
    /// The fitted distribution.
    type Factors: Factors;

    /// Fits `target`, under a caller's control.
    fn approximate(
        &self,
        target: &T,
        control: Control,
    ) -> Result<Approximation<Self::Factors>, CaviError>;
}

/// What a run tells a fit.
#[derive(Clone, Copy)]
pub struct Control<'a> {
    /// The seed of all randomness.
    pub seed: u64,
    /// Asked at each iteration; `false` ends the fit with [`CaviError::Interrupted`].
    pub goes_on: &'a (dyn Fn() -> bool + Sync),
}

impl Control<'_> {
    /// A fit that nobody interrupts.
    pub fn seeded(seed: u64) -> Self {
        Self { seed, goes_on: &|| true }
    }

    pub(crate) fn tick(self) -> Result<(), CaviError> {
        if (self.goes_on)() { Ok(()) } else { Err(CaviError::Interrupted) }
    }
}

/// A fitted distribution, as a source of draws.
pub trait Factors: Clone + Send + Sync {
    /// The name of each value of a draw.
    fn names(&self) -> Vec<String>;

    /// Which variables are taken to be independent, as in `q(mu) q(tau)`.
    fn factorization(&self) -> String;

    /// Fills `draws` with as many draws as it holds, one after another.
    fn draw(&mut self, rng: &mut Stream, draws: &mut [f64]) -> Result<(), DensityError>;
}

/// Factors whose draws can start a gradient-based sampler.
pub trait Positions {
    /// The kind of density.
    type Target: Target;

    /// The density whose coordinates the positions are in. It reports the same values as the one
    /// that was fitted, but its hierarchies may be centred differently.
    fn target(&self) -> &Self::Target;

    /// Draws `count` unconstrained positions, one after another.
    fn positions(&self, rng: &mut Stream, count: usize) -> Result<Vec<f64>, CaviError>;
}

/// Why the optimisation stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// The factors have stopped changing.
    Converged,
    /// The iteration limit came first.
    IterationLimit,
    /// No step gains anything, although the gradient says that one should.
    Stalled,
    /// Full-rank ADVI still changed with its fixed draws at the most draws that it takes.
    Unstable,
}

/// A fitted approximation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Approximation<F> {
    /// The fitted distribution.
    pub factors: F,
    /// Its evidence lower bound, with all the constants that the density has.
    pub elbo: f64,
    /// The Monte Carlo standard error of the ELBO; 0 if it is not from draws.
    pub elbo_error: f64,
    /// The objective at the start and after each iteration.
    pub trace: Vec<f64>,
    /// Why the optimisation stopped.
    pub status: Status,
    /// `ln posterior − ln approximation`, up to a constant, at fresh draws; Pareto k comes from
    /// these. Empty where the ratio cannot be computed.
    pub log_ratios: Vec<f64>,
    /// Signs found while fitting that the approximation is far from the posterior.
    pub caveats: Vec<String>,
    /// What to know about this kind of approximation, however well it fits.
    pub notes: Vec<String>,
    /// The evaluations of the density that the fit made.
    pub gradients: u64,
}

impl<F> Approximation<F> {
    pub(crate) fn new(factors: F, trace: Vec<f64>, status: Status) -> Self {
        Self {
            factors,
            elbo: trace.last().copied().unwrap_or(f64::NAN),
            elbo_error: 0.0,
            trace,
            status,
            log_ratios: Vec::new(),
            caveats: Vec::new(),
            notes: Vec::new(),
            gradients: 0,
        }
    }

    /// Whether the factors stopped changing. That does not make them close to the posterior.
    pub fn is_converged(&self) -> bool {
        self.status == Status::Converged
    }

    /// How many iterations were made.
    pub fn iterations(&self) -> usize {
        self.trace.len().saturating_sub(1)
    }

    /// The same record with its factors converted.
    pub fn map<G>(self, convert: impl FnOnce(F) -> G) -> Approximation<G> {
        let Self {
            factors,
            elbo,
            elbo_error,
            trace,
            status,
            log_ratios,
            caveats,
            notes,
            gradients,
        } = self;
        let factors = convert(factors);
        Approximation {
            factors,
            elbo,
            elbo_error,
            trace,
            status,
            log_ratios,
            caveats,
            notes,
            gradients,
        }
    }

    /// Keeps the log ratios of fresh draws, and says so if the posterior rules some of them out.
    pub(crate) fn set_ratios(&mut self, mut log_ratios: Vec<f64>) {
        let mut outside = 0;
        for ratio in log_ratios.iter_mut().filter(|ratio| !ratio.is_finite()) {
            (*ratio, outside) = (f64::NEG_INFINITY, outside + 1);
        }
        if outside > 0 {
            self.caveats.push(format!(
                "The density is not finite at {outside} of {} draws from the approximation. Put \
                 bounded values on an unconstrained scale, and look for overflow.",
                log_ratios.len()
            ));
        }
        self.log_ratios = log_ratios;
    }

    /// Takes the ELBO to be the mean of the log ratios.
    pub(crate) fn estimate_elbo(&mut self) {
        let (ratios, count) = (&self.log_ratios, self.log_ratios.len() as f64);
        self.elbo = ratios.iter().sum::<f64>() / count;
        let squares: f64 = ratios.iter().map(|ratio| (ratio - self.elbo).powi(2)).sum();
        self.elbo_error = (squares / (count * (count - 1.0))).sqrt();
    }
}

/// Prints the factorisation, the ELBO and the status.
impl<F: Factors> fmt::Display for Approximation<F> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = |value: f64| {
            if value.abs() < 1e12 { format!("{value:.4}") } else { format!("{value:.4e}") }
        };
        write!(formatter, "{}\nELBO {}", self.factors.factorization(), short(self.elbo))?;
        if self.elbo_error > 0.0 {
            write!(formatter, " (standard error {})", short(self.elbo_error))?;
        }
        let status = match self.status {
            Status::Converged => "converged",
            Status::IterationLimit => "NOT converged",
            Status::Stalled => "stalled, NOT converged,",
            Status::Unstable => "unstable, NOT converged,",
        };
        write!(formatter, ", {status} after {} iterations", self.iterations())
    }
}

/// What a fit draws random numbers for.
#[derive(Clone, Copy)]
pub(crate) enum Task {
    Start = 1,
    Fixed,
    Check,
}

/// A stream that no chain or other task shares.
pub(crate) fn task_stream(seed: u64, task: Task, index: usize) -> Stream {
    stream(seed, Purpose::Start, ((task as u64) << 48) | index as u64)
}
