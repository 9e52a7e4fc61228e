//! Mean-field variational inference and optimisation for Tercet.

pub mod lbfgs;
