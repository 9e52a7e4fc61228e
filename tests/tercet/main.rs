//! Tests across engines.

mod conjugate;
#[cfg(feature = "plots")]
mod plot;
//! Tests across the engines and the front door.

mod diagnostics;
mod files;
mod run;
mod scripted;
mod validate;
