//! Tests across engines.

mod conjugate;
mod diagnostics;
mod files;
mod gibbs;
mod loo;
mod nuts;
#[cfg(feature = "plots")]
mod plot;
mod predict;
#[cfg(all(feature = "plots", feature = "zarr"))]
mod report;
mod resume;
mod run;
mod scripted;
#[cfg(feature = "tables")]
mod tables;
mod validate;
mod variational;
mod watch;
mod workflow;
