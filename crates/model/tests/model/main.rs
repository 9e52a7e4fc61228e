//! Tests of the model builder, its compiler, the lanes and the transforms.

mod adaptive;
mod arbitrary;
mod checker;
mod distributions;
mod errors;
mod extremes;
mod families;
mod harness;
mod lanes;
mod long;
mod ode;
mod operations;
mod random_graphs;
mod resources;
mod structure;
mod tolerance;
mod transforms;
