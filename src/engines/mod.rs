//! The contract between [`Run`](crate::Run) and an inference engine, and the built-in engines.
//!
//! An [`Engine`] warms up and hands over [`Sampler`]s. The run then asks them for draws, in
//! rounds and in parallel, until it has enough.

mod cavi;
mod contract;
mod gibbs;
mod nuts;
mod snapshot;
mod trace;

pub use cavi::{Assessment, CaviChain, NutsFrom};
pub(crate) use contract::catch_panic;
pub use contract::{Constants, Engine, Sampler, Setup, Start, in_chains};
pub use gibbs::{GibbsChain, gibbs_plan};
pub(crate) use snapshot::other_names;
pub use snapshot::{Fingerprint, Snapshot};
pub use trace::{HAMILTONIAN_STATISTICS, Totals, Trace};
