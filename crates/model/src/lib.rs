//! What a posterior is: log densities, SIMD lanes, transforms and the model builder.

mod check;
pub mod conjugate;
mod density;
pub mod evaluate;
pub mod lanes;
pub mod linear_algebra;
pub mod random;
pub mod start;
pub mod transform;

pub use check::{GradientError, check_gradient};
pub use density::{DensityError, FnDensity, LogDensity, Target, density_fn};
pub use lanes::{LANES, Lanes, Real};
