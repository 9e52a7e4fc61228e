//! The mean of a multivariate normal with known covariance.

use super::covariance::Covariance;
use super::error::{Result, check_same};
use super::gaussian::Gaussian;
use super::matrix::Matrix;
use super::moments::Moments;

/// Rows `y ~ Normal(mu, noise)` with `noise` known and any Gaussian prior on `mu`.
#[derive(Clone, Debug)]
pub struct MeanVector {
    prior: Gaussian,
    noise: Covariance,
    data: Moments,
    posterior: Gaussian,
}

impl MeanVector {
    /// Solves for the posterior. With no rows, that is the prior.
    pub fn new(prior: Gaussian, noise: Covariance, data: Moments) -> Result<Self> {
        check_same("noise covariance", prior.dim(), noise.dim())?;
        check_same("data", prior.dim(), data.dim())?;
        let posterior = prior.given(&noise, &data)?;
        Ok(Self { prior, noise, data, posterior })
    }

    /// The prior of `mu`.
    pub fn prior(&self) -> &Gaussian {
        &self.prior
    }

    /// The covariance of a row.
    pub fn noise(&self) -> &Covariance {
        &self.noise
    }

    /// The data.
    pub fn data(&self) -> &Moments {
        &self.data
    }

    /// The exact posterior of `mu`: its mean, covariance, precision and direct draws.
    pub fn posterior(&self) -> &Gaussian {
        &self.posterior
    }

    /// The log density of all the rows with `mu` integrated out: likelihood times prior over
    /// posterior, at the posterior mean.
    pub fn log_evidence(&self) -> f64 {
        let mean = self.posterior.mean();
        self.log_likelihood(mean, &Matrix::zeros(mean.len())) + self.prior.ln_density(mean)
            - self.posterior.ln_density(mean)
    }

    /// The evidence lower bound of an approximation to the posterior.
    pub fn elbo(&self, approximation: &Gaussian) -> Result<f64> {
        check_same("approximation", self.prior.dim(), approximation.dim())?;
        Ok(self.log_likelihood(approximation.mean(), &approximation.covariance().matrix())
            + self.prior.expected_ln_density(approximation)
            + approximation.entropy())
    }

    fn log_likelihood(&self, mean: &[f64], mean_covariance: &Matrix) -> f64 {
        let (precision, ln_det) = (self.noise.precision(), -self.noise.ln_det());
        self.data.expected_log_likelihood(mean, mean_covariance, &precision, ln_det)
    }
}
