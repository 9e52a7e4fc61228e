//! What a posterior is: log densities, SIMD lanes, transforms and the model builder.

pub mod builder;
mod built;
mod check;
mod compile;
pub mod conjugate;
mod density;
pub mod distribution;
pub mod evaluate;
pub mod graph;
pub mod lanes;
pub mod linear_algebra;
pub mod random;
pub mod start;
pub mod structure;
pub mod transform;

pub use builder::{BuildError, Expr};
pub use built::{Conditional, Evaluation, Model, Simulation, Simulator};
pub use check::{GradientError, check_gradient};
pub use density::{DensityError, FnDensity, LogDensity, Target, density_fn};
pub use lanes::{LANES, Lanes, Real};
