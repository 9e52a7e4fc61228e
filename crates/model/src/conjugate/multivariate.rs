//! The mean and precision matrix of a multivariate normal.

use super::LN_TWO_PI;
use super::error::{Result, check_above, check_entries, check_same};
use super::gaussian::Gaussian;
use super::moments::Moments;
use super::wishart::Wishart;

/// `P ~ precision` and `mu | P ~ Normal(mean, covariance (weight·P)⁻¹)`.
#[derive(Clone, Debug)]
pub struct NormalWishart {
    /// The centre of `mu`.
    pub mean: Vec<f64>,
    /// The number of rows that the centre is worth.
    pub weight: f64,
    /// The marginal distribution of the precision matrix.
    pub precision: Wishart,
}

impl NormalWishart {
    /// The marginal standard deviations of `mu`, a multivariate Student-t; infinite unless the
    /// degrees exceed the dimension by more than 1.
    pub fn mean_sds(&self) -> Vec<f64> {
        let spare = (self.precision.degrees() - self.precision.dim() as f64 - 1.0).max(0.0);
        self.precision.rate().diagonal().map(|rate| (rate / (self.weight * spare)).sqrt()).collect()
    }
}

/// Rows `y ~ Normal(mu, covariance P⁻¹)` with both `mu` and the precision matrix `P` unknown.
#[derive(Clone, Debug)]
pub struct MultivariateNormal {
    mean_prior: Option<Gaussian>,
    precision_prior: Wishart,
    pooled: Moments,
    posterior: Option<NormalWishart>,
}

impl MultivariateNormal {
    /// Under the jointly conjugate prior, which gives an exact posterior.
    pub fn new(prior: NormalWishart, mut data: Moments) -> Result<Self> {
        check_same("prior mean", prior.precision.dim(), prior.mean.len())?;
        check_same("data", prior.precision.dim(), data.dim())?;
        check_entries("prior mean", &prior.mean)?;
        check_above("prior weight", 0.0, prior.weight)?;
        let count = data.count() as f64;
        data.push_weighted(&prior.mean, prior.weight)?;
        let precision = prior.precision.given(count, data.scatter())?;
        let posterior = Some(NormalWishart { mean: data.mean(), weight: data.weight(), precision });
        Ok(Self { mean_prior: None, precision_prior: prior.precision, pooled: data, posterior })
    }

    /// Under independent priors. Each conditional is conjugate, but the posterior has no closed
    /// form.
    pub fn with_independent_priors(
        mean: Gaussian,
        precision: Wishart,
        data: Moments,
    ) -> Result<Self> {
        check_same("Wishart prior", mean.dim(), precision.dim())?;
        check_same("data", mean.dim(), data.dim())?;
        Ok(Self {
            mean_prior: Some(mean),
            precision_prior: precision,
            pooled: data,
            posterior: None,
        })
    }

    /// The prior of `mu`, if it is independent of the precision.
    pub fn mean_prior(&self) -> Option<&Gaussian> {
        self.mean_prior.as_ref()
    }

    /// The prior of the precision matrix.
    pub fn precision_prior(&self) -> &Wishart {
        &self.precision_prior
    }

    /// The data, with the prior of `mu`, if jointly conjugate, as one more weighted row.
    pub fn pooled(&self) -> &Moments {
        &self.pooled
    }

    /// The exact posterior, under the jointly conjugate prior.
    pub fn posterior(&self) -> Option<&NormalWishart> {
        self.posterior.as_ref()
    }

    /// The log density of all the rows, under the jointly conjugate prior.
    pub fn log_evidence(&self) -> Option<f64> {
        let NormalWishart { mean, weight, precision } = self.posterior.as_ref()?;
        let mean_integral = 0.5 * mean.len() as f64 * (LN_TWO_PI - weight.ln());
        let precision_integral = precision.ln_normalizer() - self.precision_prior.ln_normalizer();
        Some(self.pooled.ln_constant() + mean_integral + precision_integral)
    }

    /// The evidence lower bound of the approximation `q(mu)·q(P)`.
    pub fn elbo(&self, mean: &Gaussian, precision: &Wishart) -> Result<f64> {
        check_same("factor of the mean", self.pooled.dim(), mean.dim())?;
        check_same("factor of the precision", self.pooled.dim(), precision.dim())?;
        let likelihood = self.pooled.expected_log_likelihood(
            mean.mean(),
            &mean.covariance().matrix(),
            &precision.mean(),
            precision.mean_ln_det(),
        );
        let priors = self.precision_prior.expected_ln_density(precision)
            + self.mean_prior.as_ref().map_or(0.0, |prior| prior.expected_ln_density(mean));
        Ok(likelihood + priors + mean.entropy() + precision.entropy())
    }
}
