//! Tests of the variational engines.

mod densities;
mod mean_field;
