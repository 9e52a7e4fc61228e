//! Tests across engines.

#[cfg(feature = "cli")]
mod command_line;
mod conjugate;
mod diagnostics;
mod each;
mod files;
#[cfg(feature = "tables")]
mod formula;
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
