//! The conjugate relations, the blocks that draw from them, and whole sweeps.

mod bad_input;
mod blocks;
mod common;
mod exact;
mod moments;
mod sweeps;
