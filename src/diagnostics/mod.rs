//! Estimates from draws, and checks of whether to trust them.
//!
//! R-hat and the effective sample sizes follow Vehtari, Gelman, Simpson, Carpenter and Bürkner
//! (2021), "Rank-normalization, folding, and localization", and agree with ArviZ.

mod column;
mod estimate;
mod mixing;
mod psis;
mod ranks;
mod summary;
mod table;
mod warning;

pub use column::Column;
pub use estimate::{Estimate, Undefined};
pub(crate) use mixing::mean;
pub use psis::Psis;
pub(crate) use psis::{LEAST_DRAWS, most_k, smooth_tail, tail_length};
pub(crate) use ranks::Scores;
pub use summary::Summary;
pub use summary::rounded;
#[cfg(feature = "plots")]
pub(crate) use summary::{HEADER, cells};
pub(crate) use table::{TILE, Table};
pub(crate) use warning::sampler_warnings;
pub use warning::{LEAST_BFMI, LEAST_ESS, MOST_RHAT, Warning};
