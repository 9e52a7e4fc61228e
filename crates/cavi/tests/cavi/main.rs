//! Tests of the variational engines.

mod densities;
mod mean_field;
mod mixtures;
mod models;
mod univariate;
