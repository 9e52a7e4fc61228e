//! Transforms of a whole vector.

use super::{ConstraintError, Transform, UNIT_TOLERANCE};
use crate::lanes::Real;

/// Increasing values: the first is free, and each gap is an `exp`.
#[derive(Clone, Copy, Debug)]
pub struct Ordered;

impl Transform for Ordered {
    #[inline(always)]
    fn constrain<R: Real>(&self, free: &[R], values: &mut [R]) -> R {
        let mut log_jacobian = R::splat(0.0);
        for (index, &free) in free.iter().enumerate() {
            values[index] = free;
            if index > 0 {
                values[index] = values[index - 1] + free.exp();
                log_jacobian += free;
            }
        }
        log_jacobian
    }

    #[inline(always)]
    fn pull_back<R: Real>(&self, free: &[R], _: &[R], slopes: &[R], gradient: &mut [R]) {
        let mut later = R::splat(0.0);
        for index in (0..free.len()).rev() {
            later += slopes[index];
            gradient[index] = if index > 0 { later * free[index].exp() + 1.0 } else { later };
        }
    }

    fn unconstrain(&self, values: &[f64], free: &mut [f64]) -> Result<(), ConstraintError> {
        for (index, &value) in values.iter().enumerate() {
            let gap = index.checked_sub(1).map(|before| value - values[before]);
            ConstraintError::require(gap.is_none_or(|gap| gap > 0.0), index, value, "increasing")?;
            free[index] = gap.map_or(value, f64::ln);
        }
        Ok(())
    }
}

/// Positive values that sum to 1: the softmax of a vector that sums to zero, written in Helmert's
/// orthonormal basis. Unlike stick-breaking, it treats all categories alike.
#[derive(Clone, Copy, Debug)]
pub struct Simplex;

/// The common entry of Helmert vector `count`, which is `(1, ..., 1, -count, 0, ...)` normalised.
#[inline(always)]
pub(crate) fn helmert(count: usize) -> f64 {
    ((count * (count + 1)) as f64).sqrt().recip()
}

impl Transform for Simplex {
    fn free_len(&self, len: usize) -> usize {
        len.saturating_sub(1)
    }

    #[inline(always)]
    fn constrain<R: Real>(&self, free: &[R], values: &mut [R]) -> R {
        if values.is_empty() {
            return R::splat(0.0);
        }
        let values = &mut values[..=free.len()];
        let mut later = R::splat(0.0);
        let mut largest = later;
        for count in (1..values.len()).rev() {
            let entry = free[count - 1] * helmert(count);
            values[count] = later - entry * count as f64;
            largest = largest.max(values[count]);
            later += entry;
        }
        values[0] = later;
        largest = largest.max(later);
        let mut total = R::splat(0.0);
        for value in values.iter_mut() {
            *value = (*value - largest).exp();
            total += *value;
        }
        let share = total.recip();
        for value in values.iter_mut() {
            *value *= share;
        }
        let size = values.len() as f64;
        (largest + total.ln()) * -size + 0.5 * size.ln()
    }

    #[inline(always)]
    fn pull_back<R: Real>(&self, _: &[R], values: &[R], slopes: &[R], gradient: &mut [R]) {
        let mut mean = R::splat(values.len() as f64);
        for (&value, &slope) in values.iter().zip(slopes) {
            mean += value * slope;
        }
        let mut earlier = R::splat(0.0);
        for (count, &value) in values.iter().enumerate() {
            let own = value * (slopes[count] - mean) + 1.0;
            if count > 0 {
                gradient[count - 1] = (earlier - own * count as f64) * helmert(count);
            }
            earlier += own;
        }
    }

    fn unconstrain(&self, values: &[f64], free: &mut [f64]) -> Result<(), ConstraintError> {
        let sums_to_one = (values.iter().sum::<f64>() - 1.0).abs() <= UNIT_TOLERANCE;
        let mut earlier = 0.0;
        for (count, &value) in values.iter().enumerate() {
            let holds = value > 0.0 && (sums_to_one || count + 1 < values.len());
            ConstraintError::require(holds, count, value, "positive and sum to 1")?;
            if count > 0 {
                free[count - 1] = (earlier - count as f64 * value.ln()) * helmert(count);
            }
            earlier += value.ln();
        }
        Ok(())
    }
}
