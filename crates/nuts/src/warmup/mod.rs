//! One warm-up for all chains, in windows that end with a pooled step size and metric.

mod chains;
mod choice;
mod fisher;
mod schedule;
mod step_size;
mod window;

pub use fisher::fisher_metric;
use tercet_model::Target;

use crate::batch::Batch;
use crate::error::NutsError;
use crate::metric::Metric;
use crate::settings::{Nuts, Plan};
use chains::Chains;

/// What warm-up settled on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// The step size of every chain.
    pub step_size: f64,
    /// The metric of every chain.
    pub metric: Metric,
    /// The acceptance aimed for, which divergences may have raised.
    pub target_acceptance: f64,
    /// Warm-up iterations of each chain.
    pub iterations: usize,
    /// Warm-up gradients of all chains.
    pub gradients: u64,
    /// False if an automatic warm-up reached its limit first.
    pub has_settled: bool,
    /// The suggested transitions for each kept draw: above 1 if the chains mix slowly.
    pub thin: usize,
}

impl Nuts {
    /// Starts the chains and tunes them, on the current rayon pool.
    pub fn warm_up<T: Target>(
        &self,
        density: &T,
        plan: &Plan,
    ) -> Result<(Vec<Batch<T>>, Tuning), NutsError> {
        self.check(density.dim())?;
        NutsError::require(plan.chains > 0, "chains", plan.chains, "at least 1")?;
        let (mut chains, whitening) = Chains::start(self, density, plan)?;
        let tuning = schedule::run(self, plan, &mut chains, whitening)?;
        Ok((chains.batches, tuning))
    }
}
