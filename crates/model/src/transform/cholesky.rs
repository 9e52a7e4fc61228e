//! Lower triangular factors of covariance and correlation matrices.
//!
//! The values are the whole square matrix. The free coordinates go row by row, and the Jacobian is
//! that of the factor's free entries, so a prior must be a density of the factor.

use std::f64::consts::LN_2;

use super::{ConstraintError, Transform, UNIT_TOLERANCE};
use crate::lanes::Real;

/// A lower triangular matrix with a positive diagonal.
#[derive(Clone, Copy, Debug)]
pub struct CholeskyFactor;

fn check_triangular(values: &[f64]) -> Result<(), ConstraintError> {
    let size = values.len().isqrt();
    values.iter().enumerate().try_for_each(|(index, &value)| {
        let (row, column) = (index % size, index / size);
        let holds = row > column || if row == column { value > 0.0 } else { value == 0.0 };
        ConstraintError::require(holds, index, value, "lower triangular with a positive diagonal")
    })
}

impl Transform for CholeskyFactor {
    fn free_len(&self, len: usize) -> usize {
        (len + len.isqrt()) / 2
    }

    #[inline(always)]
    fn constrain<R: Real>(&self, free: &[R], values: &mut [R]) -> R {
        let (size, mut log_jacobian) = (values.len().isqrt(), R::splat(0.0));
        values.fill(R::splat(0.0));
        for row in 0..size {
            let free = &free[row * (row + 1) / 2..][..=row];
            for column in 0..row {
                values[column * size + row] = free[column];
            }
            values[row * size + row] = free[row].exp();
            log_jacobian += free[row];
        }
        log_jacobian
    }

    #[inline(always)]
    fn pull_back<R: Real>(&self, _: &[R], values: &[R], slopes: &[R], gradient: &mut [R]) {
        let size = values.len().isqrt();
        for row in 0..size {
            let gradient = &mut gradient[row * (row + 1) / 2..][..=row];
            for column in 0..row {
                gradient[column] = slopes[column * size + row];
            }
            gradient[row] = slopes[row * size + row] * values[row * size + row] + 1.0;
        }
    }

    fn unconstrain(&self, values: &[f64], free: &mut [f64]) -> Result<(), ConstraintError> {
        check_triangular(values)?;
        let size = values.len().isqrt();
        for (row, column) in (0..size).flat_map(|row| (0..=row).map(move |column| (row, column))) {
            let value = values[column * size + row];
            free[row * (row + 1) / 2 + column] = if row == column { value.ln() } else { value };
        }
        Ok(())
    }
}

/// A [`CholeskyFactor`] whose rows have length 1. Each entry takes a `tanh` share of the length that
/// its row has left (Lewandowski, Kurowicka and Joe 2009).
#[derive(Clone, Copy, Debug)]
pub struct CorrelationFactor;

/// `tanh` and `sech`, each accurate where the other is near 1.
#[inline(always)]
fn hyperbolic<R: Real>(free: R) -> (R, R) {
    let shortfall = (free.abs() * -2.0).exp_m1();
    let (size, secant) =
        (-shortfall / (shortfall + 2.0), (-free.abs()).exp() * 2.0 / (shortfall + 2.0));
    (R::select(free.less(R::splat(0.0)), -size, size), secant)
}

impl Transform for CorrelationFactor {
    fn free_len(&self, len: usize) -> usize {
        (len - len.isqrt()) / 2
    }

    #[inline(always)]
    fn constrain<R: Real>(&self, free: &[R], values: &mut [R]) -> R {
        let (size, mut log_jacobian) = (values.len().isqrt(), R::splat(0.0));
        values.fill(R::splat(0.0));
        for row in 0..size {
            let mut left = R::splat(1.0);
            for (column, &free) in free[(row * row - row) / 2..][..row].iter().enumerate() {
                let (tangent, secant) = hyperbolic(free);
                values[column * size + row] = left * tangent;
                left *= secant;
                let log_secant = -free.abs() - (free.abs() * -2.0).exp().ln_1p() + LN_2;
                log_jacobian += log_secant * (row + 1 - column) as f64;
            }
            values[row * size + row] = left;
        }
        log_jacobian
    }

    #[inline(always)]
    fn pull_back<R: Real>(&self, free: &[R], values: &[R], slopes: &[R], gradient: &mut [R]) {
        let size = values.len().isqrt();
        for row in 0..size {
            let start = (row * row - row) / 2;
            // First the pull of the later entries, all of which shrink with this one's secant.
            let mut later = slopes[row * size + row] * values[row * size + row];
            for column in (0..row).rev() {
                gradient[start + column] = later + (row + 1 - column) as f64;
                later += slopes[column * size + row] * values[column * size + row];
            }
            let mut left = R::splat(1.0);
            for column in 0..row {
                let (tangent, secant) = hyperbolic(free[start + column]);
                left *= secant;
                gradient[start + column] = slopes[column * size + row] * left * secant
                    - tangent * gradient[start + column];
            }
        }
    }

    fn unconstrain(&self, values: &[f64], free: &mut [f64]) -> Result<(), ConstraintError> {
        check_triangular(values)?;
        let size = values.len().isqrt();
        for row in 0..size {
            let diagonal = values[row * size + row];
            let mut left = diagonal;
            for column in (0..row).rev() {
                let value = values[column * size + row];
                free[(row * row - row) / 2 + column] = (value / left).asinh();
                left = left.hypot(value);
            }
            let holds = (left - 1.0).abs() <= UNIT_TOLERANCE;
            ConstraintError::require(holds, row * size + row, diagonal, "rows of length 1")?;
        }
        Ok(())
    }
}
