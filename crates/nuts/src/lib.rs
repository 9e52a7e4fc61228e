//! The No-U-Turn sampler (Hoffman and Gelman 2014; Betancourt 2017) and its warm-up.
//!
//! Chains run in batches, eight to a batch if the density has lanes, and batches run on the
//! current rayon pool. All chains share one warm-up.
//!
//! ```
//! use tercet_model::density_fn;
//! use tercet_nuts::{Nuts, Plan};
//!
//! let normal = density_fn(1, |x, gradient| {
//!     gradient[0] = -x[0];
//!     -0.5 * x[0] * x[0]
//! });
//! let (mut batches, tuning) = Nuts::default().warm_up(&normal, &Plan::new(1, 4))?;
//! let mut draws = Vec::new();
//! for batch in &mut batches {
//!     batch.sample(100, 1, |_chain, draw| draws.extend(draw.values()))?;
//! }
//! assert_eq!(draws.len(), 400);
//! assert!(tuning.step_size > 0.0);
//! # Ok::<(), tercet_nuts::NutsError>(())
//! ```

mod balance;
mod batch;
mod choices;
mod driver;
mod error;
mod layout;
mod linear_map;
mod metric;
mod settings;
mod snapshot;
mod transition;
mod tree;
mod warmup;
mod warp;
mod whitening;

pub use balance::{Balance, detailed_balance};
pub use batch::{Batch, Draw};
pub use error::NutsError;
pub use metric::Metric;
pub use settings::{Monitor, Nuts, Plan};
pub use transition::Transition;
pub use tree::Statistics;
pub use warmup::{Tuning, fisher_metric};
