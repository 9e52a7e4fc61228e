//! The log posterior of the mean vector, for NUTS.

use tercet::model::conjugate::{Matrix, MeanVector, element_names};
use tercet::prelude::*;

/// Log prior plus log likelihood. It uses nothing of the analytic posterior.
#[derive(Clone)]
pub struct LogPosterior {
    /// The centre and precision of each of the two quadratic forms.
    terms: [(Vec<f64>, Matrix); 2],
}

impl LogPosterior {
    pub fn on_lanes(problem: &MeanVector) -> OnLanes<Self> {
        let (prior, data) = (problem.prior(), problem.data());
        let prior_term = (prior.mean().to_vec(), prior.covariance().precision());
        let data_term = (data.mean(), problem.noise().precision().scaled(data.weight()));
        OnLanes(Self { terms: [prior_term, data_term] })
    }
}

impl LaneDensity for LogPosterior {
    fn dim(&self) -> usize {
        self.terms[0].0.len()
    }

    #[inline(always)]
    fn evaluate<R: Real>(&self, mu: &[R], gradient: &mut [R]) -> R {
        let mut log_density = R::splat(0.0);
        gradient.fill(R::splat(0.0));
        for (centre, precision) in &self.terms {
            for (index, slope) in gradient.iter_mut().enumerate() {
                let mut pull = R::splat(0.0);
                for ((&value, &centre), &entry) in
                    mu.iter().zip(centre).zip(precision.column(index))
                {
                    pull += (value - centre) * entry;
                }
                *slope -= pull;
                log_density -= pull * (mu[index] - centre[index]) * 0.5;
            }
        }
        log_density
    }

    fn names(&self) -> Vec<String> {
        element_names("mu", &[self.dim()])
    }
}
