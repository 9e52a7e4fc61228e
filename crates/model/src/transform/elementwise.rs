//! Transforms of each value on its own.

use super::{ConstraintError, Transform};
use crate::lanes::Real;

/// Positive values, by `exp`.
#[derive(Clone, Copy, Debug)]
pub struct Positive;

impl Transform for Positive {
    #[inline(always)]
    fn constrain<R: Real>(&self, free: &[R], values: &mut [R]) -> R {
        let mut log_jacobian = R::splat(0.0);
        for (index, &free) in free.iter().enumerate() {
            values[index] = free.exp();
            log_jacobian += free;
        }
        log_jacobian
    }

    #[inline(always)]
    fn pull_back<R: Real>(&self, _: &[R], values: &[R], slopes: &[R], gradient: &mut [R]) {
        for (index, &value) in values.iter().enumerate() {
            gradient[index] = slopes[index] * value + 1.0;
        }
    }

    fn unconstrain(&self, values: &[f64], free: &mut [f64]) -> Result<(), ConstraintError> {
        for (index, &value) in values.iter().enumerate() {
            ConstraintError::require(value > 0.0, index, value, "positive")?;
            free[index] = value.ln();
        }
        Ok(())
    }
}

/// Values between two finite bounds, by the logistic function.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    lower: f64,
    upper: f64,
}

impl Interval {
    /// Between 0 and 1.
    pub const UNIT: Self = Self { lower: 0.0, upper: 1.0 };

    /// Between `lower` and `upper`, which must be finite and increasing.
    pub fn new(lower: f64, upper: f64) -> Result<Self, ConstraintError> {
        ConstraintError::require(true, 0, lower, "finite bounds")?;
        ConstraintError::require(upper > lower, 1, upper, "finite, increasing bounds")?;
        Ok(Self { lower, upper })
    }
}

impl Transform for Interval {
    #[inline(always)]
    fn constrain<R: Real>(&self, free: &[R], values: &mut [R]) -> R {
        let width = self.upper - self.lower;
        let mut log_jacobian = R::splat(width.ln() * free.len() as f64);
        for (index, &free) in free.iter().enumerate() {
            // Measuring from the nearer bound keeps the digits of a value close to it.
            let odds = (-free.abs()).exp();
            let gap = odds / (odds + 1.0) * width;
            values[index] =
                R::select(free.less(R::splat(0.0)), gap + self.lower, -gap + self.upper);
            log_jacobian -= free.abs() + odds.ln_1p() * 2.0;
        }
        log_jacobian
    }

    #[inline(always)]
    fn pull_back<R: Real>(&self, free: &[R], _: &[R], slopes: &[R], gradient: &mut [R]) {
        for (index, &free) in free.iter().enumerate() {
            let (share, rest) = (free.logistic(), (-free).logistic());
            gradient[index] =
                slopes[index] * share * rest * (self.upper - self.lower) + rest - share;
        }
    }

    fn unconstrain(&self, values: &[f64], free: &mut [f64]) -> Result<(), ConstraintError> {
        for (index, &value) in values.iter().enumerate() {
            let inside = self.lower < value && value < self.upper;
            ConstraintError::require(inside, index, value, "strictly between the bounds")?;
            free[index] = ((value - self.lower) / (self.upper - value)).ln();
        }
        Ok(())
    }
}
