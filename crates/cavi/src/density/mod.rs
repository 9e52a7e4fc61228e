//! Normal approximations to any [`LogDensity`](tercet_model::LogDensity).

mod advi;
mod curvature;
mod factors;
mod full_rank;
mod laplace;
mod mean_field;
mod normal;
mod optimise;
mod path;
mod pathfinder;
mod settings;
mod workers;

pub use advi::Advi;
pub use factors::{NormalFactors, Normals};
pub use laplace::LaplaceApproximation;
pub use normal::Normal;
pub(crate) use normal::{columns, fill_standard, inverse_transpose};
pub use pathfinder::Pathfinder;
pub(crate) use settings::{CHECK_DRAWS, check_check_draws};
