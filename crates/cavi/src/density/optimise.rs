//! L-BFGS in rounds, each in coordinates that the round before has whitened.
//!
//! The gradient is then in posterior standard deviations, which gives a stopping rule that is free
//! of units and of the density's constant.

use super::workers::Workers;
use crate::Status;
use crate::error::Result;
use crate::lbfgs::{Lbfgs, Progress};

const FIRST_ROUND: usize = 15;
const LONGEST_ROUND: usize = 240;
/// Rounding in a large log density, or a kink, can hide the gain from a gradient below this.
const SMALL_GRADIENT: f64 = 0.1;

/// A function of the offset from the current estimate.
pub(super) trait Objective {
    /// Whitens the offsets for the current estimate, and returns their number.
    fn begin(&mut self, workers: &mut Workers) -> Result<usize>;

    /// The value and gradient at `offset`.
    fn evaluate(
        &mut self,
        workers: &mut Workers,
        offset: &[f64],
        gradient: &mut [f64],
    ) -> Result<f64>;

    /// Moves the estimate by `offset`.
    fn accept(&mut self, offset: &[f64]);
}

/// When to stop.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rule {
    pub tolerance: f64,
    pub max_iterations: usize,
}

/// The largest size in `values`, or NaN if there is one.
pub(super) fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0)
}

/// Maximises `objective`, and adds its value after each move to `trace`.
pub(super) fn ascend(
    objective: &mut dyn Objective,
    workers: &mut Workers,
    Rule { tolerance, max_iterations }: Rule,
    trace: &mut Vec<f64>,
) -> Result<Status> {
    let mut length = FIRST_ROUND;
    loop {
        let mut gradient = vec![0.0; objective.begin(workers)?];
        let mut climb = Lbfgs::new(gradient.clone());
        let first = objective.evaluate(workers, climb.trial(), &mut gradient)?;
        let steepest = largest(gradient.iter().copied());
        if trace.is_empty() {
            trace.push(first);
        }
        if steepest <= tolerance && first.is_finite() {
            return Ok(Status::Converged);
        }
        if trace.len() > max_iterations {
            return Ok(Status::IterationLimit);
        }
        let end = (trace.len() + length).min(max_iterations.saturating_add(1));
        let mut progress = climb.tell(first, &gradient);
        while progress != Progress::Stuck && trace.len() < end {
            let value = objective.evaluate(workers, climb.trial(), &mut gradient)?;
            progress = climb.tell(value, &gradient);
            if progress == Progress::Moved {
                workers.first().control.tick()?;
                trace.push(value);
                if largest(gradient.iter().copied()) <= 0.5 * tolerance {
                    break;
                }
            }
        }
        objective.accept(climb.point());
        let has_gained = climb.value() - first > 0.1 * tolerance * tolerance;
        if !has_gained {
            let is_level = first.is_finite() && steepest < SMALL_GRADIENT;
            return Ok(if is_level { Status::Converged } else { Status::Stalled });
        }
        length = (2 * length).min(LONGEST_ROUND);
    }
}
