//! The coordinate-ascent engine's settings.

use crate::density::CHECK_DRAWS;
use crate::{Approximation, CaviError, Control, Method};

/// Coordinate-ascent variational inference, for a built [`Model`](tercet_model::Model) or a
/// [`MeanField`](crate::MeanField) problem. A model without closed-form updates is fitted by
/// [`Advi`](crate::Advi), and its factorisation says so.
#[derive(Clone, Debug)]
#[must_use]
pub struct Cavi {
    pub(crate) tolerance: Option<f64>,
    pub(crate) max_iterations: Option<usize>,
    pub(crate) seed: u64,
    pub(crate) check_draws: usize,
}

impl Default for Cavi {
    fn default() -> Self {
        Self { tolerance: None, max_iterations: None, seed: 0, check_draws: CHECK_DRAWS }
    }
}

impl Cavi {
    /// Sets the distance from the fixed point at which to stop.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Sets the iteration limit. A fit that reaches it is still returned.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations: Some(max_iterations), ..self }
    }

    /// Sets the seed of [`fit`](Self::fit); 0 by default. A run uses its own.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets how many fresh draws give a model's Pareto k, from 100 to 10⁷; 2,000 by default.
    pub fn check_draws(self, check_draws: usize) -> Self {
        Self { check_draws, ..self }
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
