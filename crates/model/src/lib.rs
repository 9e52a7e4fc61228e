//! What a posterior is: log densities, SIMD lanes, transforms and the model builder.

mod density;
pub mod lanes;
pub mod random;

pub use density::{DensityError, FnDensity, LogDensity, Target, density_fn};
pub use lanes::{LANES, Lanes, Real};
