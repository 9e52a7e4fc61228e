//! A normal distribution on unconstrained coordinates.

use faer::{Accum, Mat, MatMut, MatRef};
use rand::RngExt;
use rand_distr::StandardNormal;
use tercet_model::conjugate::LN_TWO_PI;
use tercet_model::linear_algebra::{multiply_into, product, solve_transposed};
use tercet_model::random::Stream;

/// A normal distribution whose covariance is diagonal, dense, or diagonal but for a few directions.
#[derive(Clone, Debug)]
pub struct Normal {
    pub(super) mean: Vec<f64>,
    /// The units in which the rest is measured.
    pub(super) scales: Vec<f64>,
    /// The Cholesky factor of the precision, or none for the identity.
    pub(super) factor: Option<Mat<f64>>,
    /// The orthonormal directions to which the factor applies, or none for all.
    pub(super) basis: Option<Mat<f64>>,
}

/// Points that are stored one after another, as columns.
pub(crate) fn columns(points: &[f64], dim: usize) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(points, dim, points.len() / dim)
}

pub(super) fn columns_mut(points: &mut [f64], dim: usize) -> MatMut<'_, f64> {
    MatMut::from_column_major_slice_mut(points, dim, points.len() / dim)
}

/// `L⁻ᵀ` for a lower triangular `L`.
pub(crate) fn inverse_transpose(lower: MatRef<'_, f64>) -> Mat<f64> {
    let mut inverse = Mat::identity(lower.nrows(), lower.nrows());
    solve_transposed(lower, inverse.as_mut());
    inverse
}

pub(crate) fn fill_standard(rng: &mut Stream, values: &mut [f64]) {
    values.fill_with(|| rng.sample(StandardNormal));
}

impl Normal {
    pub(super) fn diagonal(mean: Vec<f64>, scales: Vec<f64>) -> Self {
        Self { mean, scales, factor: None, basis: None }
    }

    /// The independent normal with the means and sds of `points`.
    pub(super) fn of_points(points: &[f64], dim: usize) -> Self {
        let count = (points.len() / dim) as f64;
        let values = |index: usize| points.iter().skip(index).step_by(dim);
        let mean: Vec<f64> = (0..dim).map(|index| values(index).sum::<f64>() / count).collect();
        let sd =
            |index| values(index).map(|x| (x - mean[index]).powi(2) / count).sum::<f64>().sqrt();
        let scales = (0..dim).map(sd).collect();
        Self::diagonal(mean, scales)
    }

    /// The number of coordinates.
    pub fn dim(&self) -> usize {
        self.mean.len()
    }

    /// The mean.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// The standard deviation of each coordinate.
    pub fn sds(&self) -> Vec<f64> {
        let Some(factor) = &self.factor else { return self.scales.clone() };
        let root = inverse_transpose(factor.as_ref());
        let root = self.basis.as_ref().map_or(root.clone(), |q| product(q.as_ref(), root.as_ref()));
        let squares = |matrix: &Mat<f64>, row| matrix.row(row).iter().map(|x| x * x).sum::<f64>();
        let outside = |row| self.basis.as_ref().map_or(0.0, |q| (1.0 - squares(q, row)).max(0.0));
        (0..self.dim())
            .map(|row| self.scales[row] * (squares(&root, row) + outside(row)).sqrt())
            .collect()
    }

    /// The covariance, as a dense matrix.
    pub fn covariance(&self) -> Mat<f64> {
        let root = self.root();
        product(root.as_ref(), root.transpose())
    }

    /// An `R` for which `R·Rᵀ` is the covariance; upper triangular unless there is a basis.
    pub(super) fn root(&self) -> Mat<f64> {
        let mut root = Mat::identity(self.dim(), self.dim());
        self.correlate(root.as_mut(), false);
        Mat::from_fn(self.dim(), self.dim(), |row, column| self.scales[row] * root[(row, column)])
    }

    /// The differential entropy.
    pub fn entropy(&self) -> f64 {
        let diagonal =
            self.factor.iter().flat_map(|factor| factor.diagonal().column_vector().iter());
        let ln_det = self.scales.iter().map(|scale| scale.ln()).sum::<f64>()
            - diagonal.map(|entry| entry.ln()).sum::<f64>();
        ln_det + 0.5 * self.dim() as f64 * (1.0 + LN_TWO_PI)
    }

    /// Gives standard normal columns this distribution's correlations, or takes them away.
    fn correlate(&self, mut points: MatMut<'_, f64>, is_inverse: bool) {
        let Some(factor) = &self.factor else { return };
        let apply = |mut points: MatMut<'_, f64>| match is_inverse {
            true => points.copy_from(product(factor.transpose(), points.as_ref())),
            false => solve_transposed(factor.as_ref(), points),
        };
        let Some(basis) = &self.basis else { return apply(points) };
        let before = product(basis.transpose(), points.as_ref());
        let mut change = before.clone();
        apply(change.as_mut());
        change -= before;
        multiply_into(points.as_mut(), Accum::Add, basis.as_ref(), change.as_ref());
    }

    /// Turns standard normal points into draws.
    pub(super) fn colour(&self, points: &mut [f64]) {
        self.correlate(columns_mut(points, self.dim()), false);
        for point in points.chunks_exact_mut(self.dim()) {
            for ((value, mean), scale) in point.iter_mut().zip(&self.mean).zip(&self.scales) {
                *value = mean + scale * *value;
            }
        }
    }

    /// The log density at each of `points`.
    pub(super) fn ln_densities(&self, points: &[f64]) -> Vec<f64> {
        let mut standard = points.to_vec();
        for point in standard.chunks_exact_mut(self.dim()) {
            for ((value, mean), scale) in point.iter_mut().zip(&self.mean).zip(&self.scales) {
                *value = (*value - mean) / scale;
            }
        }
        self.correlate(columns_mut(&mut standard, self.dim()), true);
        self.ln_densities_of_standard(&standard)
    }

    /// The log density at the draws that [`colour`](Self::colour) makes of `standard`.
    pub(super) fn ln_densities_of_standard(&self, standard: &[f64]) -> Vec<f64> {
        let peak = 0.5 * self.dim() as f64 - self.entropy();
        let squares = |point: &[f64]| point.iter().map(|value| value * value).sum::<f64>();
        standard.chunks_exact(self.dim()).map(|point| peak - 0.5 * squares(point)).collect()
    }
}
