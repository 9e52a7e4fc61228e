//! The coordinate-ascent engine's settings.

use crate::{Approximation, CaviError, Control, Method};

/// How far a model's real-valued parameters, such as coefficients and group effects, are factorised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Factorization {
    /// Jointly normal if that is cheap, and otherwise partial.
    #[default]
    Automatic,
    /// One normal factor for them all.
    Joint,
    /// Each large variable, such as a set of group effects, is independent of the other large ones
    /// given the small ones. Given the scales, the small ones are as they are under `Joint`.
    Partial,
    /// One factor for each value. Its spreads are far too narrow where values are correlated.
    Full,
}

/// Coordinate-ascent variational inference, for a built [`Model`](tercet_model::Model) or a
/// [`MeanField`](crate::MeanField) problem. A model without closed-form updates is fitted by
/// [`Advi`](crate::Advi), and its factorisation says so.
///
/// ```
/// use tercet_cavi::{Cavi, Factor};
/// use tercet_model::Model;
/// use tercet_model::distribution::{Flat, Normal};
///
/// let m = Model::builder();
/// let (mu, tau) = (m.param("mu", Flat::new()), m.param("tau", Flat::positive()));
/// m.observe("x", Normal::with_precision(mu, tau), [1.0, 2.0, 3.0]);
/// let fit = Cavi::default().fit(&m.build()?)?;
/// assert!(fit.is_converged());
/// let tau = fit.factors.get("tau").unwrap();
/// let Factor::Gamma { gamma, .. } = tau[0] else { unreachable!() };
/// assert!((gamma.mean() - 2.0).abs() < 1e-8);
/// # Ok::<(), tercet_cavi::CaviError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Cavi {
    pub(crate) tolerance: Option<f64>,
    pub(crate) max_iterations: Option<usize>,
    pub(crate) seed: u64,
    pub(crate) check_draws: Option<usize>,
    pub(crate) factorization: Factorization,
    pub(crate) restarts: usize,
    pub(crate) starts: Vec<(String, Vec<f64>)>,
}

impl Default for Cavi {
    fn default() -> Self {
        Self {
            tolerance: None,
            max_iterations: None,
            seed: 0,
            check_draws: None,
            factorization: Factorization::Automatic,
            restarts: 5,
            starts: Vec::new(),
        }
    }
}

impl Cavi {
    /// Sets the distance from the fixed point at which to stop, in sds and relative changes. The
    /// default is 1e-9 for a model, 1e-7 for a mixture, 1e-3 for ADVI and 1e-11 otherwise.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Sets the iteration limit; 10,000 for a model by default. A fit that reaches it is still returned.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations: Some(max_iterations), ..self }
    }

    /// Sets the seed of [`fit`](Self::fit); 0 by default. A run uses its own.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets how many fresh draws give a model's Pareto k, from 100 to 10⁷; by default
    /// 2,000, or as few as 200 for large data.
    pub fn check_draws(self, check_draws: usize) -> Self {
        Self { check_draws: Some(check_draws), ..self }
    }

    /// Sets how far a model's real-valued parameters are factorised.
    pub fn factorization(self, factorization: Factorization) -> Self {
        Self { factorization, ..self }
    }

    /// Sets how many clusterings a mixture is started from, up to 10,000; 5 by default. It is also
    /// started from its priors, and the start with the best ELBO goes on.
    pub fn restarts(self, restarts: usize) -> Self {
        Self { restarts, ..self }
    }

    /// Starts the named real or positive parameter at these values, or the named mixture at these
    /// labels, counted from 0. A mixture with given labels or means is not restarted.
    pub fn start(mut self, name: &str, values: impl Into<Vec<f64>>) -> Self {
        self.starts.push((name.to_owned(), values.into()));
        self
    }

    /// Fits `target`.
    pub fn fit<T>(
        &self,
        target: &T,
    ) -> Result<Approximation<<Self as Method<T>>::Factors>, CaviError>
    where
        Self: Method<T>,
    {
        self.approximate(target, Control::seeded(self.seed))
    }

    /// The tolerance and the iteration limit, given their defaults.
    pub(crate) fn rule(&self, tolerance: f64, max_iterations: usize) -> (f64, usize) {
        (self.tolerance.unwrap_or(tolerance), self.max_iterations.unwrap_or(max_iterations))
    }
}
