//! Variational inference and optimisation for Tercet.
//!
//! [`Cavi`] fits a built model by coordinate ascent. [`Advi`], [`Pathfinder`] and
//! [`LaplaceApproximation`] fit any density. Each returns an [`Approximation`].

pub mod lbfgs;

mod approximation;
mod ascent;
mod cavi;
mod density;
mod error;
mod mean_vector;
mod model;
mod multivariate;

pub use approximation::{Approximation, Control, Factors, Method, Positions, Status};
pub use ascent::MeanField;
pub use cavi::{Cavi, Factorization};
pub use density::{Advi, LaplaceApproximation, Normal, NormalFactors, Normals, Pathfinder};
pub use error::CaviError;
pub use model::{Factor, ModelFactors};
pub use multivariate::MultivariateFactors;
