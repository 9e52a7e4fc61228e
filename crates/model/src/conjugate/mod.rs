//! Conjugate structure, shared by Gibbs and CAVI.
//!
//! Data is reduced once to [`Moments`]. A relation ([`MeanRelation`], [`PrecisionRelation`],
//! [`Gamma::given`]) turns them into one variable's full conditional. Gibbs feeds it the other
//! variables' values and draws from the result; CAVI feeds it their expectations and keeps it.
//!
//! ```
//! use tercet_model::conjugate::{Covariance, Gaussian, MeanVector, Moments};
//!
//! let prior = Gaussian::new([0.0, 0.0], Covariance::identity(2)?)?;
//! let noise = Covariance::new(&[[1.0, 1.9], [1.9, 4.0]])?;
//! let data = Moments::from_rows(2, [[0.3, 2.1], [-1.0, -0.2], [0.8, 3.0]])?;
//! let problem = MeanVector::new(prior, noise, data)?;
//! let covariance = problem.posterior().covariance().matrix();
//! assert!((covariance[(0, 1)] - 0.23370234).abs() < 1e-8);
//! # Ok::<(), tercet_model::conjugate::ConjugateError>(())
//! ```

mod cholesky;
mod covariance;
mod error;
mod gamma;
mod gaussian;
mod matrix;
mod mean_vector;
mod moments;
mod multivariate;
mod sparse;
mod univariate;
mod wishart;

pub use cholesky::Cholesky;
pub use covariance::Covariance;
pub use error::{ConjugateError, MAX_DIM};
pub use gamma::Gamma;
pub use gaussian::{Gaussian, MeanRelation};
pub use matrix::{Matrix, element_names};
pub use mean_vector::MeanVector;
pub use moments::Moments;
pub use multivariate::{MultivariateNormal, NormalWishart};
pub use sparse::SparseCholesky;
pub use univariate::{NormalGamma, UnivariateNormal};
pub(crate) use wishart::bartlett;
pub use wishart::{PrecisionRelation, Wishart, sample_wishart_factor};

/// `ln 2π`
pub const LN_TWO_PI: f64 = 1.837_877_066_409_345_6;
