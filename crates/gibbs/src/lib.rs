//! Conjugate block updates and the Gibbs sweep for Tercet.
