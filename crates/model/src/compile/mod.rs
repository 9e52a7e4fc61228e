//! From a model's graph to a program that runs on lanes.
//!
//! 1. [`Lowering`] copies what is needed into a flat graph, through a [`Simplifier`] that folds
//!    constants and rewrites for speed and accuracy.
//! 2. [`Total`] sums the density's terms, with sufficient statistics and counts where it can.
//! 3. [`differentiate`] adds the gradient's nodes, so a program only ever runs forwards.
//! 4. [`schedule`] fuses long array operations into loops over blocks of rows, and assigns memory.
//! 5. The longest loops are [`split`] into parts that spare threads can take.

mod affine;
mod bounds;
mod collapse;
mod differentiate;
mod execute;
mod kernels;
mod lookup;
mod lower;
mod partials;
mod program;
mod repeats;
mod rewrite;
mod schedule;
mod simplify;
mod split;
mod total;

pub(crate) use affine::{Layout, Part, analyse};
pub(crate) use differentiate::differentiate;
pub(crate) use execute::Machine;
pub(crate) use kernels::hidden_markov_size;
pub(crate) use lower::{Hierarchy, Lowering, Source};
pub(crate) use program::Program;
pub(crate) use schedule::schedule;
pub(crate) use simplify::Simplifier;
pub(crate) use total::Total;
