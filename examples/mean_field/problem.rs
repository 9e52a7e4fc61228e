//! Ten points, and their posterior under a constant prior as a model and as a density.

use tercet::cavi::{Factor, ModelFactors};
use tercet::model::conjugate;
use tercet::prelude::*;

/// Draws from Normal(10, sd 2), from Christian Herta's deep.TEACHING exercise on the mean-field
/// approximation for a univariate Gaussian.
pub const POINTS: [f64; 10] = [
    8.784904605577548,
    9.747727170787151,
    8.63078728259073,
    11.857429497186908,
    6.311197931899443,
    9.065995151845783,
    14.584980686303101,
    10.977620108791157,
    11.420533981321327,
    12.111068886448301,
];

/// The posterior of `mu` and `tau`.
pub fn model() -> Result<Model, BuildError> {
    let m = Model::builder();
    let (mu, tau) = (m.param("mu", Flat::new()), m.param("tau", Flat::positive()));
    m.observe("x", Normal::with_precision(mu, tau), POINTS);
    m.build()
}

/// The mean and variance of `q(mu)`, and `q(tau)`.
pub fn factors(factors: &ModelFactors) -> Option<(f64, f64, conjugate::Gamma)> {
    match (&factors.get("mu")?[0], &factors.get("tau")?[0]) {
        (Factor::Normal { mean, sd }, Factor::Gamma { gamma, .. }) => {
            Some((*mean, sd * sd, *gamma))
        }
        _ => None,
    }
}

/// The posterior of `mu` and `ln tau`.
#[derive(Clone)]
pub struct Posterior;

impl LaneDensity for Posterior {
    fn dim(&self) -> usize {
        2
    }

    #[inline(always)]
    fn evaluate<R: Real>(&self, position: &[R], gradient: &mut [R]) -> R {
        let (mu, tau) = (position[0], position[1].exp());
        let (mut sum, mut squares) = (R::splat(0.0), R::splat(0.0));
        for point in POINTS {
            sum += mu - point;
            squares += (mu - point) * (mu - point);
        }
        // The 1 is the Jacobian: the prior is constant in `tau`, not in its logarithm.
        let power = POINTS.len() as f64 / 2.0 + 1.0;
        gradient[0] = -tau * sum;
        gradient[1] = tau * squares * -0.5 + power;
        position[1] * power - tau * squares * 0.5
    }

    fn names(&self) -> Vec<String> {
        vec!["mu".into(), "tau".into()]
    }

    fn constrain(&self, position: &[f64], values: &mut [f64]) -> Result<(), DensityError> {
        values.copy_from_slice(&[position[0], position[1].exp()]);
        Ok(())
    }
}
