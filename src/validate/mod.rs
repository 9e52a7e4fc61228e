//! Statistical tests that a sampler draws from the right distribution.
//!
//! | Test | Needs | Tests |
//! |---|---|---|
//! | [`Comparison`] | a [`Known`] answer, or a second fit | one fit |
//! | [`Invariance`] | exact draws from the target: a [`Kernel`] | one transition |
//! | [`Geweke`] | a prior and a data simulator: a [`Joint`] | a Gibbs sweep |
//! | [`Calibration`] | a prior and a data simulator: a [`Generative`] | a whole engine |
//!
//! Each gives a [`Verdict`], and fails a correct sampler with probability at most its `level`,
//! which is 0.01 unless set. Results depend on the seed, and not on the number of threads.

mod bands;
mod built;
mod calibration;
mod comparison;
#[cfg(feature = "plots")]
mod figure;
mod geweke;
mod invariance;
mod kernel;
mod known;
mod ranks;
mod verdict;

pub use calibration::{Calibration, Generative};
pub use comparison::Comparison;
pub use geweke::{Geweke, Joint};
pub use invariance::Invariance;
pub use kernel::Kernel;
pub use known::Known;
pub use ranks::Ranks;
pub use verdict::{Check, Outcome, Verdict};

/// Differences below this share of a value's magnitude are rounding.
const ROUNDING: f64 = 16.0 * f64::EPSILON;
