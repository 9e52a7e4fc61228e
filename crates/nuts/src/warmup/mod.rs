//! One warm-up for all chains, in windows that end with a pooled step size and metric.

mod chains;
mod choice;
mod fisher;
mod outcome;
mod schedule;
mod skew;
mod state;
mod step_size;
mod window;

pub use fisher::fisher_metric;
use tercet_model::Target;

use crate::batch::Batch;
use crate::error::NutsError;
use crate::metric::Metric;
use crate::settings::{Nuts, Plan};
use crate::snapshot::Frame;
use chains::Chains;
use state::Warmup;

/// What warm-up settled on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// The step size of every chain.
    pub step_size: f64,
    /// The metric of every chain. For a skewed coordinate it holds near that coordinate's mean.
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
    pub(crate) frame: Frame,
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
        let tuning = Warmup::new(self, plan.chains, &mut chains, whitening).run(plan.warmup)?;
        Ok((chains.batches, tuning))
    }
}

impl Warmup<'_> {
    /// Tunes the chains, for `length` iterations if given, and leaves them ready to sample.
    fn run(mut self, length: Option<usize>) -> Result<Tuning, NutsError> {
        let has_settled = match length {
            Some(length) => self.fixed(length).map(|()| true)?,
            None => self.automatic()?,
        };
        self.order(0, 1, self.moves(0.0))?;
        Ok(Tuning {
            step_size: self.step_size,
            metric: self.nuts.metric.clone().unwrap_or_else(|| self.whitening.to_metric()),
            target_acceptance: self.target,
            iterations: self.iterations,
            gradients: self.gradients,
            has_settled,
            thin: if self.last.length < 2 * state::SHORTEST_WINDOW && length.is_some() {
                1
            } else {
                self.thinning()
            },
            frame: Frame {
                whitening: self.whitening,
                coordinates: self.ensemble.density().coordinate_settings(),
                points: self.ensemble.points().to_vec(),
            },
        })
    }
}
