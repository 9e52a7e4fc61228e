//! Tests of the variational engines.

mod mean_field;
