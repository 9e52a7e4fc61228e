//! The sufficient statistics of Gaussian rows.

use super::LN_TWO_PI;
use super::error::{ConjugateError, Result, check_above, check_dim, check_row, check_same};
use super::matrix::{Matrix, dot};

/// The count, mean and scatter of rows: all that a Gaussian likelihood needs of them.
///
/// Rows are added by the update of Chan, Golub and LeVeque (1979), measured from the first row so
/// that data far from zero loses no digits. Parts of a data set can be reduced apart and merged.
/// A refused row or merge changes nothing.
#[derive(Clone, Debug)]
pub struct Moments {
    count: usize,
    weight: f64,
    ln_weights: f64,
    origin: Vec<f64>,
    /// The mean less the origin.
    offset: Vec<f64>,
    scatter: Matrix,
    step: Vec<f64>,
}

impl Moments {
    /// No rows yet, of `dim` values each.
    pub fn new(dim: usize) -> Result<Self> {
        check_dim("data", dim)?;
        Ok(Self {
            count: 0,
            weight: 0.0,
            ln_weights: 0.0,
            origin: vec![0.0; dim],
            offset: vec![0.0; dim],
            scatter: Matrix::zeros(dim),
            step: vec![0.0; dim],
        })
    }

    /// Reduces `rows` of `dim` values each.
    pub fn from_rows(dim: usize, rows: impl IntoIterator<Item: AsRef<[f64]>>) -> Result<Self> {
        let mut moments = Self::new(dim)?;
        rows.into_iter().try_for_each(|row| moments.push(row.as_ref()))?;
        Ok(moments)
    }

    /// Reduces univariate data.
    pub fn from_values(values: &[f64]) -> Result<Self> {
        Self::from_rows(1, values.chunks(1))
    }

    /// Adds one row.
    pub fn push(&mut self, row: &[f64]) -> Result<()> {
        check_row("data", self.count + 1, self.dim(), row)?;
        self.absorb(1, 1.0, row, None)
    }

    /// Adds one row whose precision is `weight` times that of a plain row.
    ///
    /// A prior `mu ~ Normal(row, covariance / weight)` has exactly the effect of such a row.
    pub fn push_weighted(&mut self, row: &[f64], weight: f64) -> Result<()> {
        check_above("weight", 0.0, weight)?;
        check_row("data", self.count + 1, self.dim(), row)?;
        self.absorb(1, weight, row, None)?;
        self.ln_weights += weight.ln();
        Ok(())
    }

    /// Adds all the rows behind `other`.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        check_same("merged data", self.dim(), other.dim())?;
        if other.count > 0 {
            self.absorb(other.count, other.weight, &other.origin, Some(other))?;
            self.scatter.add_scaled(1.0, &other.scatter);
            self.ln_weights += other.ln_weights;
        }
        Ok(())
    }

    /// Moves the mean towards that of a group of rows and adds the scatter between the two means.
    fn absorb(
        &mut self,
        count: usize,
        weight: f64,
        origin: &[f64],
        group: Option<&Self>,
    ) -> Result<()> {
        if self.count == 0 {
            self.origin.copy_from_slice(origin);
        }
        let share = weight / (self.weight + weight);
        let between = self.weight * share;
        for (index, step) in self.step.iter_mut().enumerate() {
            let (offset, within) = group
                .map_or((0.0, 0.0), |group| (group.offset[index], group.scatter[(index, index)]));
            *step = (origin[index] - self.origin[index]) + (offset - self.offset[index]);
            if !(self.scatter[(index, index)] + within + *step * *step * between).is_finite() {
                return Err(ConjugateError::OutOfRange { what: "data's sum of squares" });
            }
        }
        self.scatter.add_outer(between, &self.step);
        self.offset.iter_mut().zip(&self.step).for_each(|(offset, step)| *offset += share * step);
        self.count += count;
        self.weight += weight;
        Ok(())
    }

    /// The number of values in a row.
    #[inline]
    pub fn dim(&self) -> usize {
        self.origin.len()
    }

    /// The number of rows.
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// The sum of the rows' weights: their number, unless some are weighted.
    #[inline]
    pub fn weight(&self) -> f64 {
        self.weight
    }

    /// The mean row; zeros if there are none.
    pub fn mean(&self) -> Vec<f64> {
        self.origin.iter().zip(&self.offset).map(|(origin, offset)| origin + offset).collect()
    }

    /// The sum of the outer products of the rows' deviations from their mean.
    pub fn scatter(&self) -> &Matrix {
        &self.scatter
    }

    /// The mean row less `point`, without rounding the mean first.
    #[inline]
    pub(super) fn residuals(&self, point: &[f64]) -> impl Iterator<Item = f64> {
        let parts = self.origin.iter().zip(&self.offset).zip(point);
        parts.map(|((origin, offset), point)| (origin - point) + offset)
    }

    /// How much larger the rows' sum of squares is about `point` than about their own mean.
    #[inline]
    pub fn excess_squares(&self, point: &[f64]) -> f64 {
        self.residuals(point).map(|residual| self.weight * residual * residual).sum()
    }

    /// Checks that the rows differ, as a constant prior on their precision needs.
    pub(super) fn check_spread(&self) -> Result<()> {
        match self.count {
            0 => Err(ConjugateError::EmptyData),
            count if self.scatter.diagonal().all(|squares| squares == 0.0) => {
                Err(ConjugateError::ConstantData { count, value: self.origin[0] })
            }
            _ => Ok(()),
        }
    }

    /// The log likelihood, constants included, averaged over an independent mean and precision.
    ///
    /// It takes the mean's expectation and covariance, and the expectations of the precision and of
    /// its log determinant. For known values, pass a covariance of zeros.
    pub fn expected_log_likelihood(
        &self,
        mean: &[f64],
        mean_covariance: &Matrix,
        precision: &Matrix,
        ln_det_precision: f64,
    ) -> f64 {
        let residuals: Vec<f64> = self.residuals(mean).collect();
        let term = |(index, residual)| residual * dot(precision.column(index), &residuals);
        let distance: f64 = residuals.iter().enumerate().map(term).sum();
        let squares = precision.dot(&self.scatter)
            + self.weight * (distance + precision.dot(mean_covariance));
        self.ln_constant() + 0.5 * (self.count as f64 * ln_det_precision - squares)
    }

    /// The terms of the log likelihood that hold neither the mean nor the precision.
    pub(super) fn ln_constant(&self) -> f64 {
        0.5 * self.dim() as f64 * (self.ln_weights - self.count as f64 * LN_TWO_PI)
    }
}
