//! Step-size adaptation: each chain on its own within a window, then pooled.
//!
//! A chain that is still in a stiff region needs a step of its own to get out. Pooling then gives,
//! from a few iterations of many chains, the precision that dual averaging gets from many of one.

use crate::tree::Statistics;

/// The gain while a chain is looking for the step's order of magnitude never passes this.
const GAIN_LIMIT: f64 = 8.0;

/// About the step size that a standard normal takes.
pub(crate) fn ideal_step(dim: usize) -> f64 {
    1.4 * (dim as f64).powf(-0.25)
}

/// One chain's stochastic approximation of the log step size over one window.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StepAdapter {
    target: f64,
    base_gain: f64,
    gain: f64,
    last_miss: f64,
    count: f64,
    log_step_sum: f64,
    acceptance_sum: f64,
}

impl StepAdapter {
    /// With a `gain` of zero the step stays as it is.
    pub fn new(target: f64, gain: f64) -> Self {
        Self { target, base_gain: gain, gain, ..Self::default() }
    }

    pub fn update(&mut self, statistics: &Statistics, step_size: &mut f64) {
        let miss = statistics.acceptance - self.target;
        // Saturated acceptances on one side mean that the step is far off: search faster, and
        // forget the steps so far.
        let is_saturated = !(0.02..0.995).contains(&statistics.acceptance);
        if is_saturated && miss * self.last_miss > 0.0 && self.target < 0.97 {
            self.gain = (2.0 * self.gain).min(GAIN_LIMIT);
            if self.gain > 2.0 {
                (self.count, self.log_step_sum, self.acceptance_sum) = (0.0, 0.0, 0.0);
            }
        } else {
            self.gain = self.base_gain.max(0.25 * self.gain);
        }
        self.last_miss = if is_saturated { miss } else { 0.0 };
        self.count += 1.0;
        self.log_step_sum += step_size.ln();
        self.acceptance_sum += statistics.acceptance;
        *step_size = (*step_size * (self.gain * miss).exp()).clamp(1e-150, 1e150);
    }
}

/// The step that the chains' windows point to, and their mean acceptance.
pub(crate) fn pool<'a>(chains: impl Iterator<Item = &'a StepAdapter>, target: f64) -> (f64, f64) {
    let mut means: Vec<(f64, f64)> = chains
        .map(|chain| (chain.log_step_sum / chain.count, chain.acceptance_sum / chain.count))
        .collect();
    means.sort_by(|a, b| a.0.total_cmp(&b.0));
    // A chain far from the rest is somewhere else, and would drag everyone's step with it.
    let median = means[(means.len() - 1) / 2].0;
    means.retain(|(log_step, _)| (log_step - median).abs() < 1.5);
    let count = means.len() as f64;
    let log_step = means.iter().map(|mean| mean.0).sum::<f64>() / count;
    let acceptance = means.iter().map(|mean| mean.1).sum::<f64>() / count;
    (retarget(log_step.exp(), acceptance, target), acceptance)
}

/// The step for `target`, given the `acceptance` at `step_size`. The rejection rate grows as the
/// step's square in many dimensions and as its cube in few.
pub(crate) fn retarget(step_size: f64, acceptance: f64, target: f64) -> f64 {
    step_size * ((1.0 - target) / (1.0 - acceptance).max(0.0)).powf(0.4).clamp(0.25, 2.0)
}
