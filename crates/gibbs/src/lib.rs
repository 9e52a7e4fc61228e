//! Conjugate block updates and the Gibbs sweep for Tercet.
//!
//! A [`State`] holds named variables. A [`Block`] redraws some of them given the rest, and a
//! [`Sweep`] runs its blocks in order. A built model, or any other problem that implements
//! [`Plan`], finds its own sweep.
//!
//! ```
//! use tercet_gibbs::Plan;
//! use tercet_model::conjugate::{Moments, UnivariateNormal};
//! use tercet_model::random::{Purpose, stream};
//!
//! let data = Moments::from_values(&[9.1, 10.4, 11.9, 8.7])?;
//! let mut sweep = UnivariateNormal::with_constant_prior(data)?.plan()?;
//! let mut rng = stream(1, Purpose::Chain, 0);
//! for _ in 0..100 {
//!     sweep.step(&mut rng)?;
//! }
//! assert_eq!(sweep.state().names(), ["mu", "tau"]);
//! assert!(sweep.state().values()[1] > 0.0);
//! # Ok::<(), tercet_gibbs::GibbsError>(())
//! ```

mod block;
mod draw;
mod engine;
mod error;
mod found;
mod jump;
mod mean;
mod plan;
mod precision;
mod slice;
mod sparse_precision;
mod state;
mod sweep;

pub use block::{Block, CloneBlock, Effort, read_into};
pub use draw::sample_polya_gamma;
pub use engine::Gibbs;
pub use error::GibbsError;
pub use found::{Fallback, Leftover};
pub use jump::ModeJump;
pub use mean::{GaussianMean, KnownGaussian};
pub use plan::Plan;
pub use precision::{GammaPrecision, WishartPrecision};
pub use sparse_precision::{GraphicalModel, SparsePrecision, SpikeAndSlab};
pub use state::{State, Variable};
pub use sweep::Sweep;
