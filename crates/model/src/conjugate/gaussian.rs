//! The multivariate normal distribution, and its role as the conditional of a mean.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::LN_TWO_PI;
use super::cholesky::Cholesky;
use super::covariance::{Covariance, Form};
use super::error::{ConjugateError, Result, check_entries, check_same};
use super::matrix::{Matrix, add_scaled, dot};
use super::moments::Moments;

/// A multivariate normal distribution. Points passed to it must have [`dim`](Self::dim) values.
#[derive(Clone, Debug)]
pub struct Gaussian {
    mean: Vec<f64>,
    covariance: Covariance,
}

impl Gaussian {
    /// Checks that `mean` is finite and as long as `covariance` is wide.
    pub fn new(mean: impl Into<Vec<f64>>, covariance: Covariance) -> Result<Self> {
        let mean = mean.into();
        check_same("mean", covariance.dim(), mean.len())?;
        check_entries("mean", &mean)?;
        Ok(Self { mean, covariance })
    }

    /// The number of coordinates.
    #[inline]
    pub fn dim(&self) -> usize {
        self.mean.len()
    }

    /// The mean.
    #[inline]
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// The covariance, which also gives the precision.
    pub fn covariance(&self) -> &Covariance {
        &self.covariance
    }

    /// The standard deviation of each coordinate.
    pub fn sds(&self) -> Vec<f64> {
        self.covariance.matrix().diagonal().map(f64::sqrt).collect()
    }

    /// Overwrites `point` with a draw.
    #[inline]
    pub fn draw<R: Rng + ?Sized>(&self, rng: &mut R, point: &mut [f64]) {
        point.fill_with(|| rng.sample(StandardNormal));
        self.covariance.color(point);
        add_scaled(point, 1.0, &self.mean);
    }

    /// The squared Mahalanobis distance from the mean to `point`.
    pub fn squared_distance(&self, point: &[f64]) -> f64 {
        self.squared_distance_with(point, &mut point.to_vec())
    }

    fn squared_distance_with(&self, point: &[f64], deviation: &mut [f64]) -> f64 {
        deviation.copy_from_slice(point);
        add_scaled(deviation, -1.0, &self.mean);
        self.covariance.whiten(deviation);
        dot(deviation, deviation)
    }

    /// The log density at `point`.
    pub fn ln_density(&self, point: &[f64]) -> f64 {
        self.ln_density_with(point, &mut point.to_vec())
    }

    /// [`ln_density`](Self::ln_density) without allocating; `scratch` is as long as `point`.
    pub fn ln_density_with(&self, point: &[f64], scratch: &mut [f64]) -> f64 {
        0.5 * (self.dim() as f64 - self.squared_distance_with(point, scratch)) - self.entropy()
    }

    /// Moves `point` by an affine map that carries this distribution to `other`, and returns the log
    /// of the map's Jacobian. The map from `other` to this one undoes it.
    pub fn carry(&self, other: &Self, point: &mut [f64]) -> f64 {
        add_scaled(point, -1.0, &self.mean);
        self.covariance.whiten(point);
        other.covariance.color(point);
        add_scaled(point, 1.0, &other.mean);
        0.5 * (other.covariance.ln_det() - self.covariance.ln_det())
    }

    /// The mean of this log density under `other`.
    pub fn expected_ln_density(&self, other: &Self) -> f64 {
        let spread = self.covariance.precision().dot(&other.covariance.matrix());
        self.ln_density(&other.mean) - 0.5 * spread
    }

    /// The differential entropy.
    pub fn entropy(&self) -> f64 {
        0.5 * (self.dim() as f64 * (1.0 + LN_TWO_PI) + self.covariance.ln_det())
    }

    /// The posterior of a mean with this prior, given rows of known covariance `noise`.
    ///
    /// The roots of the two precisions are rotated into one factor. Adding the precisions
    /// themselves would lose twice as many digits to a nearly singular matrix.
    pub(super) fn given(&self, noise: &Covariance, data: &Moments) -> Result<Self> {
        if data.count() == 0 {
            return Ok(self.clone());
        }
        let mut factor = Cholesky::zeros(self.dim());
        for (covariance, weight) in [(&self.covariance, 1.0), (noise, data.weight())] {
            let mut root = covariance.root(Form::Precision).scaled(weight.sqrt());
            root.columns_mut().for_each(|column| factor.add_outer(column));
        }
        let covariance = Covariance { factor, form: Form::Precision };
        let mut posterior = Self { mean: data.mean(), covariance };
        let mut scratch = vec![0.0; 2 * self.dim()];
        posterior.centre(Some(self), data, &mut scratch, |residuals, pull| {
            pull.copy_from_slice(residuals);
            noise.apply_precision(pull);
        })?;
        Ok(posterior)
    }

    /// Moves the mean from the data's to the mode, given the factor of the posterior precision.
    ///
    /// Newton steps work on differences, so data far from zero costs no digits. One step is exact
    /// but for rounding, which a second removes when the prior holds the mode far from the data.
    fn centre(
        &mut self,
        prior: Option<&Self>,
        data: &Moments,
        scratch: &mut [f64],
        apply_noise_precision: impl Fn(&[f64], &mut [f64]),
    ) -> Result<()> {
        let Some(prior) = prior else { return Ok(()) };
        let (gradient, pull) = scratch.split_at_mut(self.dim());
        for _ in 0..2 {
            gradient.iter_mut().zip(data.residuals(&self.mean)).for_each(|(to, from)| *to = from);
            apply_noise_precision(gradient, pull);
            gradient.copy_from_slice(&prior.mean);
            add_scaled(gradient, -1.0, &self.mean);
            prior.covariance.apply_precision(gradient);
            add_scaled(gradient, data.weight(), pull);
            self.covariance.factor.solve(gradient);
            self.covariance.color(gradient);
            add_scaled(&mut self.mean, 1.0, gradient);
        }
        check_entries("mean", &self.mean)
            .map_err(|_| ConjugateError::OutOfRange { what: "posterior mean" })
    }
}

/// The full conditional of the mean of Gaussian rows, given their precision matrix.
#[derive(Clone, Debug)]
pub struct MeanRelation {
    prior: Option<Gaussian>,
    prior_precision: Matrix,
    data: Moments,
    data_mean: Vec<f64>,
    conditional: Gaussian,
    total_precision: Matrix,
    scratch: Vec<f64>,
}

impl MeanRelation {
    /// The relation under `prior`, or under a constant prior if there is none.
    pub fn new(prior: Option<&Gaussian>, data: &Moments) -> Result<Self> {
        let dim = data.dim();
        match prior {
            Some(prior) => check_same("data", prior.dim(), dim)?,
            None if data.count() == 0 => return Err(ConjugateError::EmptyData),
            None => {}
        }
        let covariance = Covariance { factor: Cholesky::zeros(dim), form: Form::Precision };
        Ok(Self {
            prior: prior.cloned(),
            prior_precision: prior.map_or(Matrix::zeros(dim), |prior| prior.covariance.precision()),
            data: data.clone(),
            data_mean: data.mean(),
            conditional: Gaussian { mean: data.mean(), covariance },
            total_precision: Matrix::zeros(dim),
            scratch: vec![0.0; 2 * dim],
        })
    }

    /// The conditional given the rows' `precision`: a symmetric matrix's entries, or one number
    /// that stands for that multiple of the identity. It allocates nothing.
    pub fn given(&mut self, precision: &[f64]) -> Result<&Gaussian> {
        let (dim, weight) = (self.data.dim(), self.data.weight());
        let total = self.total_precision.as_mut_slice();
        total.copy_from_slice(self.prior_precision.as_slice());
        if let [precision] = precision {
            total.iter_mut().step_by(dim + 1).for_each(|entry| *entry += weight * precision);
        } else {
            check_same("flattened precision matrix", dim * dim, precision.len())?;
            add_scaled(total, weight, precision);
        }
        let Self { conditional, data, scratch, .. } = self;
        conditional
            .covariance
            .factor
            .refactor("conditional precision of the mean", &self.total_precision)?;
        conditional.mean.copy_from_slice(&self.data_mean);
        conditional.centre(self.prior.as_ref(), data, scratch, |residuals, pull| {
            pull.fill(0.0);
            if let [precision] = precision {
                return add_scaled(pull, *precision, residuals);
            }
            for (column, &residual) in precision.chunks_exact(dim).zip(residuals) {
                add_scaled(pull, residual, column);
            }
        })?;
        Ok(conditional)
    }

    /// The prior, if the data's mean lies far outside it.
    ///
    /// With an unknown precision the posterior can then have a second mode, near the prior's mean,
    /// where a wide noise explains the data. Engines start from both. "Far" is beyond the
    /// chi-squared bound of Laurent and Massart (2000) for a tail of `e⁻²`.
    pub fn conflicting_prior(&self) -> Option<&Gaussian> {
        let dim = self.data.dim() as f64;
        let far = dim + (8.0 * dim).sqrt() + 4.0;
        let prior = self.prior.as_ref().filter(|_| self.data.count() > 0);
        prior.filter(|prior| prior.squared_distance(&self.data_mean) > far)
    }
}
