//! The Wishart distribution, and its role as the conditional of a precision matrix.

use std::f64::consts::{LN_2, PI};

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use statrs::function::gamma::digamma;

use super::cholesky::Cholesky;
use super::covariance::{Covariance, Form};
use super::error::{Result, check_above, check_same};
use super::matrix::Matrix;
use super::moments::Moments;
use crate::random::sample_ln_gamma;

/// The distribution of `G × G` positive definite matrices with density proportional to
/// `det(X)^((degrees − G − 1)/2)·exp(−tr(scale⁻¹·X)/2)`. Its mean is `degrees·scale`.
#[derive(Clone, Debug)]
pub struct Wishart {
    degrees: f64,
    scale: Covariance,
}

impl Wishart {
    /// From degrees of freedom above `G − 1` and the rows of the scale matrix.
    pub fn from_scale(degrees: f64, rows: &[impl AsRef<[f64]>]) -> Result<Self> {
        Self::new(degrees, Cholesky::new("Wishart scale matrix", rows)?, Form::Covariance)
    }

    /// From degrees of freedom above `G − 1` and the rows of the rate matrix, the scale's inverse.
    /// For a prior on a precision, the rate is a prior sum of squares.
    pub fn from_rate(degrees: f64, rows: &[impl AsRef<[f64]>]) -> Result<Self> {
        Self::new(degrees, Cholesky::new("Wishart rate matrix", rows)?, Form::Precision)
    }

    fn new(degrees: f64, factor: Cholesky, form: Form) -> Result<Self> {
        check_degrees(degrees, factor.dim())?;
        Ok(Self { degrees, scale: Covariance { factor, form } })
    }

    /// The conditional of a precision with this prior, given `count` Gaussian rows whose
    /// deviations from their means have the sum of outer products `scatter`.
    pub fn given(&self, count: f64, scatter: &Matrix) -> Result<Self> {
        check_same("data", self.dim(), scatter.dim())?;
        let mut rate = self.rate();
        rate.add_scaled(1.0, scatter);
        let factor = Cholesky::of("Wishart rate plus the data's scatter", &rate)?;
        Self::new(self.degrees + count, factor, Form::Precision)
    }

    /// The number of rows of a draw.
    pub fn dim(&self) -> usize {
        self.scale.dim()
    }

    /// The degrees of freedom.
    pub fn degrees(&self) -> f64 {
        self.degrees
    }

    /// The scale matrix.
    pub fn scale(&self) -> Matrix {
        self.scale.matrix()
    }

    /// The inverse of the scale matrix.
    pub fn rate(&self) -> Matrix {
        self.scale.precision()
    }

    /// The mean.
    pub fn mean(&self) -> Matrix {
        self.scale().scaled(self.degrees)
    }

    /// The standard deviation of each entry.
    pub fn sds(&self) -> Matrix {
        let scale = self.scale();
        let roots: Vec<f64> = scale.diagonal().map(f64::sqrt).collect();
        Matrix::from_fn(self.dim(), |row, column| {
            self.degrees.sqrt() * scale[(row, column)].hypot(roots[row] * roots[column])
        })
    }

    /// The mean of the log determinant.
    pub fn mean_ln_det(&self) -> f64 {
        self.shapes().map(|shape| digamma(shape) + LN_2).sum::<f64>() + self.scale.ln_det()
    }

    fn shapes(&self) -> impl Iterator<Item = f64> {
        (0..self.dim()).map(|index| 0.5 * (self.degrees - index as f64))
    }

    /// The logarithm of the integral of the unnormalised density.
    pub fn ln_normalizer(&self) -> f64 {
        let dim = self.dim() as f64;
        let ln_multivariate_gamma =
            0.25 * dim * (dim - 1.0) * PI.ln() + self.shapes().map(libm::lgamma).sum::<f64>();
        0.5 * self.degrees * (dim * LN_2 + self.scale.ln_det()) + ln_multivariate_gamma
    }

    /// The log density at the positive definite matrix `rows`.
    pub fn ln_density(&self, rows: &[impl AsRef<[f64]>]) -> Result<f64> {
        check_same("matrix", self.dim(), rows.len())?;
        let value = Matrix::symmetric("matrix", rows)?;
        Ok(self.ln_density_from(&value, Cholesky::of("matrix", &value)?.ln_det()))
    }

    /// The mean of this log density under `other`, which has the same dimension.
    pub fn expected_ln_density(&self, other: &Self) -> f64 {
        self.ln_density_from(&other.mean(), other.mean_ln_det())
    }

    fn ln_density_from(&self, value: &Matrix, ln_det: f64) -> f64 {
        let power = self.degrees - self.dim() as f64 - 1.0;
        0.5 * (power * ln_det - self.rate().dot(value)) - self.ln_normalizer()
    }

    /// The differential entropy.
    pub fn entropy(&self) -> f64 {
        -self.expected_ln_density(self)
    }

    /// Overwrites `draw` with a draw, and `root` with an `R` for which `R·Rᵀ` is that draw. Both
    /// must have this distribution's dimension.
    pub fn draw<R: Rng + ?Sized>(&self, rng: &mut R, root: &mut Matrix, draw: &mut Matrix) {
        bartlett(self.degrees, rng, root);
        self.scale.color_columns(root);
        draw.set_gram(root);
    }
}

fn check_degrees(degrees: f64, dim: usize) -> Result<()> {
    check_above("number of Wishart degrees of freedom", dim as f64 - 1.0, degrees)
}

/// Overwrites `factor` with the Cholesky factor of a Wishart draw of unit scale: chi draws on the
/// diagonal and normal ones below it (Bartlett 1933).
pub(crate) fn bartlett<R: Rng + ?Sized>(degrees: f64, rng: &mut R, factor: &mut Matrix) {
    for (index, column) in factor.columns_mut().enumerate() {
        let ln_chi_squared = LN_2 + sample_ln_gamma(0.5 * (degrees - index as f64), rng);
        column[..index].fill(0.0);
        // As in `Gamma::draw`, the square stays above zero.
        column[index] = (0.5 * ln_chi_squared).exp().max(f64::MIN_POSITIVE.sqrt());
        column[index + 1..].fill_with(|| rng.sample(StandardNormal));
    }
}

/// Draws the lower Cholesky factor of a Wishart matrix, given the factor of the scale.
pub fn sample_wishart_factor<R: Rng + ?Sized>(
    degrees: f64,
    scale: &Cholesky,
    rng: &mut R,
) -> Result<Matrix> {
    check_degrees(degrees, scale.dim())?;
    let mut factor = Matrix::zeros(scale.dim());
    bartlett(degrees, rng, &mut factor);
    factor.columns_mut().for_each(|column| scale.multiply(column));
    Ok(factor)
}

/// The full conditional of the precision matrix of Gaussian rows, given their mean.
#[derive(Clone, Debug)]
pub struct PrecisionRelation {
    data: Moments,
    /// The conditional when the mean is the data's.
    centred: Wishart,
    conditional: Wishart,
    scratch: Vec<f64>,
}

impl PrecisionRelation {
    /// The relation under `prior`.
    pub fn new(prior: &Wishart, data: &Moments) -> Result<Self> {
        let centred = prior.given(data.count() as f64, data.scatter())?;
        let scratch = vec![0.0; data.dim()];
        Ok(Self { data: data.clone(), conditional: centred.clone(), centred, scratch })
    }

    /// The conditional given `mean`, by one rank-one update of a stored factor. It allocates
    /// nothing.
    pub fn given(&mut self, mean: &[f64]) -> Result<&Wishart> {
        check_same("mean", self.data.dim(), mean.len())?;
        let root_weight = self.data.weight().sqrt();
        let residuals = self.scratch.iter_mut().zip(self.data.residuals(mean));
        residuals.for_each(|(scaled, residual)| *scaled = root_weight * residual);
        let rate = &mut self.conditional.scale.factor;
        rate.copy_from(&self.centred.scale.factor);
        rate.add_outer(&mut self.scratch);
        Ok(&self.conditional)
    }

    /// The conditional with its natural parameters averaged over a Gaussian mean.
    pub fn given_expected(&mut self, mean: &super::Gaussian) -> Result<&Wishart> {
        self.given(mean.mean())?;
        let mut root = mean.covariance().root(Form::Covariance).scaled(self.data.weight().sqrt());
        root.columns_mut().for_each(|column| self.conditional.scale.factor.add_outer(column));
        Ok(&self.conditional)
    }
}
