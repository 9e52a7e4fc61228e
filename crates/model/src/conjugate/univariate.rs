//! The mean and precision of a univariate normal.

use std::f64::consts::PI;

use super::LN_TWO_PI;
use super::error::{Result, check_above, check_entries, check_same};
use super::gamma::Gamma;
use super::gaussian::Gaussian;
use super::matrix::Matrix;
use super::moments::Moments;

/// `tau ~ precision` and `mu | tau ~ Normal(mean, variance 1/(weight·tau))`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NormalGamma {
    /// The centre of `mu`.
    pub mean: f64,
    /// The number of observations that the centre is worth.
    pub weight: f64,
    /// The marginal distribution of `tau`.
    pub precision: Gamma,
}

impl NormalGamma {
    /// The marginal variance of `mu`; infinite unless the shape is above 1.
    pub fn mean_variance(&self) -> f64 {
        self.precision.rate() / (self.weight * (self.precision.shape() - 1.0).max(0.0))
    }

    /// The marginal log density of `mu`, a Student-t with twice the shape as its degrees.
    pub fn mean_ln_density(&self, mu: f64) -> f64 {
        let (shape, width) = (self.precision.shape(), 2.0 * self.precision.rate() / self.weight);
        libm::lgamma(shape + 0.5)
            - libm::lgamma(shape)
            - 0.5 * (PI * width).ln()
            - (shape + 0.5) * ((mu - self.mean).powi(2) / width).ln_1p()
    }
}

/// Values `x ~ Normal(mu, variance 1/tau)` with both `mu` and `tau` unknown.
#[derive(Clone, Debug)]
pub struct UnivariateNormal {
    /// None for the constant prior.
    prior: Option<Gamma>,
    pooled: Moments,
    posterior: NormalGamma,
}

impl UnivariateNormal {
    /// Under a prior density of 1 on `mu` and on `tau > 0`. The posterior is proper only if two of
    /// the values differ.
    pub fn with_constant_prior(data: Moments) -> Result<Self> {
        check_same("data", 1, data.dim())?;
        data.check_spread()?;
        Self::solve(None, data)
    }

    /// Under the conjugate prior. Any data will do, even none.
    pub fn new(prior: NormalGamma, mut data: Moments) -> Result<Self> {
        check_same("data", 1, data.dim())?;
        check_entries("prior mean", &[prior.mean])?;
        check_above("prior weight", 0.0, prior.weight)?;
        data.push_weighted(&[prior.mean], prior.weight)?;
        Self::solve(Some(prior.precision), data)
    }

    fn solve(prior: Option<Gamma>, pooled: Moments) -> Result<Self> {
        // Integrating `mu` out uses up one value.
        let (count, squares) = (pooled.count() as f64 - 1.0, pooled.scatter()[(0, 0)]);
        let precision = prior.unwrap_or(Gamma::CONSTANT).given(count, squares)?;
        let posterior = NormalGamma { mean: pooled.mean()[0], weight: pooled.weight(), precision };
        Ok(Self { prior, pooled, posterior })
    }

    /// The data, with the prior of `mu`, if proper, as one more weighted value.
    pub fn pooled(&self) -> &Moments {
        &self.pooled
    }

    /// The prior of `tau`; none if it is constant.
    pub fn precision_prior(&self) -> Option<Gamma> {
        self.prior
    }

    /// The exact posterior.
    pub fn posterior(&self) -> NormalGamma {
        self.posterior
    }

    /// The log of the integral of likelihood times prior. Under the constant prior it depends on
    /// the units, so it bounds the ELBO but cannot compare models.
    pub fn log_evidence(&self) -> f64 {
        let NormalGamma { weight, precision, .. } = self.posterior;
        self.pooled.ln_constant() + 0.5 * (LN_TWO_PI - weight.ln()) + precision.ln_normalizer()
            - self.prior.map_or(0.0, |prior| prior.ln_normalizer())
    }

    /// The evidence lower bound of the approximation `q(mu)·q(tau)`.
    pub fn elbo(&self, mean: &Gaussian, precision: &Gamma) -> Result<f64> {
        check_same("factor of the mean", 1, mean.dim())?;
        let likelihood = self.pooled.expected_log_likelihood(
            mean.mean(),
            &mean.covariance().matrix(),
            &Matrix::from_diagonal(&[precision.mean()]),
            precision.mean_ln(),
        );
        let prior = self.prior.map_or(0.0, |prior| prior.expected_ln_density(precision));
        Ok(likelihood + prior + mean.entropy() + precision.entropy())
    }
}
