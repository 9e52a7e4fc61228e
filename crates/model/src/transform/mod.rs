//! Maps from unconstrained coordinates to constrained values, with their Jacobians.
//!
//! A hand-written density constrains its position, adds the log Jacobian, and pulls its gradient
//! back. Every transform works on plain numbers and on lanes. Matrices are stored column by column.
//!
//! ```
//! use tercet_model::transform::{Positive, Transform};
//! use tercet_model::{check_gradient, density_fn};
//!
//! // rate ~ Gamma(shape 3, rate 2)
//! let mut gamma = density_fn(1, |free, gradient| {
//!     let mut rate = [0.0];
//!     let log_jacobian = Positive.constrain(free, &mut rate);
//!     Positive.pull_back(free, &rate, &[2.0 / rate[0] - 2.0], gradient);
//!     2.0 * rate[0].ln() - 2.0 * rate[0] + log_jacobian
//! });
//! check_gradient(&mut gamma, &[0.3]).unwrap();
//! ```

mod cholesky;
mod elementwise;
mod vector;

pub use cholesky::{CholeskyFactor, CorrelationFactor};
pub use elementwise::{Interval, Positive};
pub(crate) use vector::helmert;
pub use vector::{Ordered, Simplex};

use crate::lanes::Real;

/// Values that break a transform's constraint.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("value {} is {value}, but the values must be {requirement}", .index + 1)]
pub struct ConstraintError {
    /// The first value at fault, from 0.
    pub index: usize,
    /// That value.
    pub value: f64,
    /// The constraint.
    pub requirement: &'static str,
}

impl ConstraintError {
    fn require(
        holds: bool,
        index: usize,
        value: f64,
        requirement: &'static str,
    ) -> Result<(), Self> {
        if holds && value.is_finite() { Ok(()) } else { Err(Self { index, value, requirement }) }
    }
}

/// How far a sum that must be 1 may be from it.
pub(crate) const UNIT_TOLERANCE: f64 = 1e-8;

/// A smooth one-to-one map from free coordinates to constrained values.
///
/// The slices must have the lengths that [`free_len`](Self::free_len) relates; as with indexing,
/// a short one panics.
pub trait Transform {
    /// The free coordinates that `len` values take.
    fn free_len(&self, len: usize) -> usize {
        len
    }

    /// Fills `values` and returns the log of the Jacobian determinant.
    fn constrain<R: Real>(&self, free: &[R], values: &mut [R]) -> R;

    /// Turns the gradient with respect to `values` into `gradient`, with respect to `free`, and
    /// adds that of the log Jacobian.
    fn pull_back<R: Real>(&self, free: &[R], values: &[R], slopes: &[R], gradient: &mut [R]);

    /// The inverse of [`constrain`](Self::constrain), for starting points.
    fn unconstrain(&self, values: &[f64], free: &mut [f64]) -> Result<(), ConstraintError>;
}
