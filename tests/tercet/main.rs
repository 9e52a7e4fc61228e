//! Tests across engines.

mod conjugate;
mod diagnostics;
mod files;
mod gibbs;
mod nuts;
#[cfg(feature = "plots")]
mod plot;
mod run;
mod scripted;
mod validate;
