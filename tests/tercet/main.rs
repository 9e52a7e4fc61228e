//! Tests across engines.

mod conjugate;
#[cfg(feature = "plots")]
mod plot;
