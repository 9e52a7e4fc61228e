//! Tests of the sampler on its own.

mod allocation;
mod densities;
mod errors;
mod tree;
mod warmup;
