//! The coordinate-ascent loop and its stopping rule.

use tercet_model::conjugate::ConjugateError;

/// Why a fit could not be made.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum CaviError {
    /// The problem or the start is at fault.
    #[error(transparent)]
    Conjugate(#[from] ConjugateError),
    /// The tolerance is out of range.
    #[error("the tolerance is {0}; it must be above 0 and below 1")]
    Tolerance(f64),
    /// The iteration limit is zero.
    #[error("the iteration limit is 0; allow at least one iteration")]
    NoIterations,
    /// [`MeanField::starts`] returned none.
    #[error("the problem offers no start; pass one to `fit_from`")]
    NoStart,
}

/// A problem with a mean-field family whose coordinate updates have closed forms.
pub trait MeanField {
    /// The factors of the approximation.
    type Factors: crate::Factors;

    /// One or more starts. The fit keeps the one that ends with the highest ELBO.
    fn starts(&self) -> Result<Vec<Self::Factors>, CaviError>;

    /// Updates each factor once, and returns how far they moved on a scale free of units.
    fn update(&self, factors: &mut Self::Factors) -> Result<f64, CaviError>;

    /// The evidence lower bound, constants included.
    fn elbo(&self, factors: &Self::Factors) -> Result<f64, CaviError>;
}

/// Whether the ascent reached a fixed point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// The factors have stopped changing.
    Converged,
    /// The iteration limit came first.
    IterationLimit,
}

/// A fitted approximation.
#[derive(Clone, Debug)]
pub struct Approximation<F> {
    /// The factors after the last iteration.
    pub factors: F,
    /// Their evidence lower bound.
    pub elbo: f64,
    /// The ELBO at the start and after each iteration.
    pub trace: Vec<f64>,
    /// Why the ascent stopped.
    pub status: Status,
}

impl<F> Approximation<F> {
    /// Whether the factors stopped changing. That does not make them close to the posterior.
    pub fn is_converged(&self) -> bool {
        self.status == Status::Converged
    }

    /// How many times each factor was updated.
    pub fn iterations(&self) -> usize {
        self.trace.len().saturating_sub(1)
    }
}

/// The coordinate-ascent variational engine and its settings.
///
/// ```
/// use tercet_cavi::Cavi;
/// use tercet_model::conjugate::{Moments, UnivariateNormal};
///
/// let data = Moments::from_values(&[1.0, 2.0, 3.0])?;
/// let fit = Cavi::default().fit(&UnivariateNormal::with_constant_prior(data)?)?;
/// assert!(fit.is_converged());
/// assert!((fit.factors.precision.mean() - 2.0).abs() < 1e-10);
/// # Ok::<(), tercet_cavi::CaviError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Cavi {
    tolerance: f64,
    max_iterations: usize,
}

impl Default for Cavi {
    fn default() -> Self {
        Self { tolerance: 1e-11, max_iterations: 100_000 }
    }
}

impl Cavi {
    /// Sets the relative distance from the fixed point at which to stop; 1e-11 by default.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Sets the iteration limit; 100,000 by default. A fit that reaches it is still returned.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations, ..self }
    }

    /// Fits from the problem's own starts.
    pub fn fit<P: MeanField>(&self, problem: &P) -> Result<Approximation<P::Factors>, CaviError> {
        let fits = problem.starts()?.into_iter().map(|start| self.fit_from(problem, start));
        let fits = fits.collect::<Result<Vec<_>, _>>()?;
        fits.into_iter()
            .max_by(|left, right| left.elbo.total_cmp(&right.elbo))
            .ok_or(CaviError::NoStart)
    }

    /// Fits from the given factors.
    pub fn fit_from<P: MeanField>(
        &self,
        problem: &P,
        mut factors: P::Factors,
    ) -> Result<Approximation<P::Factors>, CaviError> {
        if !(self.tolerance > 0.0 && self.tolerance < 1.0) {
            return Err(CaviError::Tolerance(self.tolerance));
        }
        if self.max_iterations == 0 {
            return Err(CaviError::NoIterations);
        }
        let mut elbo = problem.elbo(&factors)?;
        let mut trace = vec![elbo];
        let mut status = Status::IterationLimit;
        let mut changes = Changes::default();
        while status == Status::IterationLimit && trace.len() <= self.max_iterations {
            if changes.have_settled(problem.update(&mut factors)?, self.tolerance) {
                status = Status::Converged;
            }
            elbo = problem.elbo(&factors)?;
            trace.push(elbo);
        }
        if !elbo.is_finite() {
            return Err(ConjugateError::OutOfRange { what: "ELBO" }.into());
        }
        Ok(Approximation { factors, elbo, trace, status })
    }
}

/// The stopping rule. It watches the factors rather than the ELBO, which is flat at its maximum
/// and so settles when only half of their digits have.
#[derive(Default)]
struct Changes {
    last: Option<f64>,
    least: Option<f64>,
    since_least: usize,
}

impl Changes {
    /// Iterations without a smaller change after which small changes are taken for rounding.
    const PATIENCE: usize = 20;

    fn have_settled(&mut self, change: f64, tolerance: f64) -> bool {
        if self.least.is_none_or(|least| change < least) {
            (self.least, self.since_least) = (Some(change), 0);
        } else {
            self.since_least += 1;
        }
        let is_rounding = self.since_least >= Self::PATIENCE && change <= f64::EPSILON.sqrt();
        // Changes that shrink by a steady ratio have `change / (1 - ratio)` to go.
        let is_near = |last: f64| change <= tolerance * (1.0 - change / last);
        self.last.replace(change).is_some_and(is_near) || change == 0.0 || is_rounding
    }
}
