//! Mean-field variational inference and optimisation for Tercet.

pub mod lbfgs;

mod ascent;
mod factors;
mod mean_vector;
mod multivariate;
mod univariate;

pub use ascent::{Approximation, Cavi, CaviError, MeanField, Status};
pub use factors::{DrawFn, Factors};
pub use multivariate::MultivariateFactors;
pub use univariate::UnivariateFactors;
