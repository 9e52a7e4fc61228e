//! Bayesian inference with three engines that check one another: NUTS, Gibbs and CAVI.

pub use tercet_cavi as cavi;
pub use tercet_gibbs as gibbs;
pub use tercet_model as model;
pub use tercet_nuts as nuts;

pub use faer;
pub use rand;
pub use rand_distr;

pub mod diagnostics;
mod draws;
pub mod engines;
mod error;
pub mod files;
mod fit;
#[cfg(feature = "tables")]
pub mod formula;
pub mod loo;
#[cfg(feature = "plots")]
pub mod plot;
mod predict;
pub mod prelude;
#[cfg(feature = "plots")]
mod report;
mod run;
pub mod validate;

pub use diagnostics::{Summary, Warning};
pub use draws::Draws;
pub use engines::{Engine, Sampler};
pub use error::Error;
pub use fit::Fit;
pub use predict::Predictor;
pub use run::{CancelToken, CheckTimes, Phase, Progress, Run, Stop};

/// Runs the programs in these pages as tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/gibbs.md")]
#[doc = include_str!("../docs/mean-field.md")]
#[doc = include_str!("../docs/variational.md")]
#[doc = include_str!("../docs/mean-vector.md")]
struct ConjugateManual;

/// Runs the programs in the pages on what follows a fit.
#[cfg(all(doctest, feature = "plots", feature = "tables", feature = "zarr"))]
#[doc = include_str!("../docs/after-the-fit.md")]
#[doc = include_str!("../docs/long-runs.md")]
struct WorkflowManual;

/// Runs the programs in the modelling guide as tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/distributions.md")]
#[doc = include_str!("../docs/modelling.md")]
#[doc = include_str!("../docs/scale.md")]
struct ModellingManual;

/// Runs the programs in the README and the NUTS page as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/nuts.md")]
struct SamplingManual;

/// Runs the program in the command line's manual as a test.
#[cfg(all(doctest, feature = "tables"))]
#[doc = include_str!("../docs/command-line.md")]
struct CommandLineManual;
