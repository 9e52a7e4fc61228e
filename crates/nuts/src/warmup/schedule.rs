//! How long each window is, what it changes, and when warm-up is over.

use std::f64::consts::PI;

use super::outcome::Outcome;
use super::state::{Moves, SHORTEST_WINDOW, Warmup};
use super::step_size::{ideal_step, retarget};
use crate::error::NutsError;

/// An automatic warm-up stops fitting the metric after this many iterations of each chain.
const ITERATION_LIMIT: usize = 1500;
/// The draws of all chains in the first window.
const FIRST_DRAWS: usize = 32;
/// Early windows, whose metric is poor, cut trajectories off at these depths.
const EARLY_DEPTHS: [usize; 4] = [4, 5, 6, 8];
/// The chains count as falling towards the bulk for this many windows, and then for as long as
/// their log densities scatter this much more than a normal's, up to this many iterations.
const FALLING: (usize, f64, usize) = (2, 10.0, 500);
/// The draws of all chains that a window needs before it can count as settled: if the posterior
/// takes nearly the step of a normal one, and otherwise.
const SETTLED_DRAWS: [usize; 2] = [72, 160];
/// The draws of all chains in a window that only tunes the step, and the most such windows.
const STEP_DRAWS: usize = 112;
const STEP_WINDOWS: usize = 8;
/// Windows after which the density may change its coordinates.
const CENTRING_WINDOWS: [usize; 5] = [0, 1, 3, 6, 9];
/// Higher acceptance targets, each taken up when more than this share of transitions is refined.
const CAUTIOUS_TARGETS: [(f64, f64); 3] = [(0.9, 0.05), (0.95, 0.05), (0.98, 0.2)];
/// From this many dimensions on, trajectories on a well-whitened posterior all turn together. In
/// fewer, only a longer step gains.
const CONCERTED_DIM: usize = 20;
/// The step is fitted to the doublings only if no coordinate's travel time is above this...
const QUICK_TRAVEL: f64 = 1.4;
/// ...for trajectories this far past half a period, and by lengthening it no more than this.
const TURN_MARGIN: f64 = 1.06;
const LONGEST_STRETCH: f64 = 1.3;
const THIN_LIMIT: f64 = 16.0;

impl Warmup<'_> {
    fn window_length(&self, index: usize) -> usize {
        let growth = 1.5_f64.powi(index.saturating_sub(1) as i32);
        (self.length_for(FIRST_DRAWS) as f64 * growth) as usize
    }

    /// Exactly `total` iterations, of which the last sixth or more only tune the step.
    pub fn fixed(&mut self, total: usize) -> Result<(), NutsError> {
        let for_metric = total.saturating_sub((total / 6).max(2 * SHORTEST_WINDOW));
        for index in 0.. {
            let (length, left) = (self.window_length(index), for_metric - self.iterations);
            if left < length {
                break;
            }
            let is_last = left < length + self.window_length(index + 1);
            self.metric_window(index, if is_last { left } else { length })?;
        }
        let (left, first_gain) =
            (total - self.iterations, if self.iterations == 0 { 2.0 } else { 0.5 });
        for (length, gain) in [(left / 2, first_gain), (left - left / 2, 0.1)] {
            if length > 0 {
                let usual = self.moves(gain);
                self.window(
                    length,
                    Moves {
                        max_halvings: if self.is_falling { 0 } else { usual.max_halvings },
                        ..usual
                    },
                )?;
            }
        }
        Ok(())
    }

    /// Goes on until a new metric changes little and the chains agree. Returns whether they did.
    pub fn automatic(&mut self) -> Result<bool, NutsError> {
        let mut has_settled = false;
        for index in 0.. {
            let (before, was_falling) = (self.last, self.is_falling);
            self.metric_window(index, self.window_length(index))?;
            has_settled = !was_falling && self.is_settled(&before);
            if has_settled || self.iterations + self.window_length(index + 1) > ITERATION_LIMIT {
                break;
            }
        }
        // The step is then checked under the last metric, as it will be used: fixed.
        let longest = self.last;
        let length = self.length_for(STEP_DRAWS).max(longest.length / 4);
        for _ in 0..STEP_WINDOWS {
            let step_size = self.step_size;
            self.window(length, self.moves(0.0))?;
            let is_far_off = (self.step_size / step_size).ln().abs() > 0.2;
            if !(self.last.divergences > 0 && self.respond_to_stiffness() || is_far_off) {
                break;
            }
        }
        // One short window is too little to judge mixing by.
        let mixing_time = longest.mixing_time;
        if !self.fit_step_to_doublings(longest.travel_time)? {
            self.last.mixing_time = mixing_time;
        }
        Ok(has_settled)
    }

    fn is_settled(&self, before: &Outcome) -> bool {
        let (now, ideal) = (&self.last, ideal_step(self.draws.dim));
        let progress = (now.step_size / now.steps) / (before.step_size / before.steps);
        let is_nearly_normal = now.step_size > 0.85 * ideal && now.refined < 0.03;
        let awaits_dense = self.nuts.metric.is_none()
            && now.steps * ideal > 8.0
            && self
                .costs()
                .draws_for_dense(self.draws.dim)
                .is_some_and(|draws| self.draws.count() < draws);
        now.length * self.draws.chains >= SETTLED_DRAWS[usize::from(!is_nearly_normal)]
            && now.length as f64 >= (4.0 * now.travel_time).max(2.0 * now.mixing_time)
            && now.drift.abs() < 0.75
            && progress.ln().abs() < 0.5
            && !awaits_dense
    }

    /// Aims for a higher acceptance if the last window diverged, or often had to refine its steps.
    /// Returns whether it did so.
    fn respond_to_stiffness(&mut self) -> bool {
        let Outcome { divergences, refined, .. } = self.last;
        let next = CAUTIOUS_TARGETS.into_iter().find(|&(target, _)| target > self.target);
        let is_due = |&(_, tolerated): &(f64, f64)| {
            divergences > 0 || refined > tolerated && self.nuts.target_acceptance.is_none()
        };
        let Some((target, _)) = next.filter(is_due).filter(|_| self.nuts.step_size.is_none())
        else {
            return false;
        };
        self.step_size = retarget(self.step_size, self.target, target);
        self.target = target;
        true
    }

    /// Tries the step at which some doubling just reaches half a period, and keeps it if that is
    /// where the trajectories then end. Returns whether it did.
    ///
    /// A trajectory that falls just short of turning is doubled to a whole period. That takes twice
    /// the gradients, and its draw mirrors its start, which does little for spreads and tails.
    fn fit_step_to_doublings(&mut self, travel_time: f64) -> Result<bool, NutsError> {
        let is_free = self.nuts.step_size.is_none() && self.nuts.target_acceptance.is_none();
        // A slow coordinate gains from every step of a long trajectory.
        if !is_free || self.target != self.nuts.target() || travel_time > QUICK_TRAVEL {
            return Ok(false);
        }
        let (tuned, before) = (self.step_size, self.last);
        let options = (2..=self.nuts.max_depth).map(|depth| f64::from((1 << depth) - 1));
        let mut options =
            options.map(|steps| (steps, 2.0 * (TURN_MARGIN * PI / (2.0 * steps)).sin()));
        let Some((steps, step_size)) =
            options.find(|&(_, step_size)| step_size <= LONGEST_STRETCH * tuned)
        else {
            return Ok(false);
        };
        if self.draws.dim < CONCERTED_DIM && step_size < 1.05 * tuned {
            return Ok(false);
        }
        self.step_size = step_size;
        self.window(SHORTEST_WINDOW, self.moves(0.0))?;
        let Outcome { acceptance, divergences, refined, .. } = self.last;
        let is_kept =
            self.last.steps < 1.3 * steps && acceptance > 0.6 && divergences == 0 && refined < 0.1;
        (self.step_size, self.last) = match is_kept {
            true => (step_size, Outcome { mixing_time: travel_time, ..self.last }),
            false => (tuned, before),
        };
        Ok(is_kept)
    }

    /// Transitions for each draw, such that short chains still look converged. Where steps had to
    /// be cautious, chains also linger in rare places that warm-up seldom saw.
    pub fn thinning(&self) -> usize {
        let time = self.last.mixing_time;
        let thin = if self.target > self.nuts.target() { time - 1.0 } else { 0.5 * time };
        thin.clamp(1.0, THIN_LIMIT) as usize
    }

    /// A window that ends with new coordinates and a new metric.
    fn metric_window(&mut self, index: usize, length: usize) -> Result<(), NutsError> {
        let (usual, before) = (self.moves((6.0 / length as f64).max(0.05)), self.last);
        let cap = EARLY_DEPTHS.get(index).filter(|_| self.nuts.metric.is_none());
        let moves = Moves {
            max_depth: cap.map_or(usual.max_depth, |&cap| cap.min(usual.max_depth)),
            // Falling chains would refine at every step, and keep the energy that they must lose.
            max_halvings: if self.is_falling { 0 } else { usual.max_halvings },
            ..usual
        };
        // The window before also counts, unless the chains were still on their way.
        let is_on_way = self.is_falling || before.drift.abs() > 1.0;
        self.draws.keep_last(if is_on_way { 0 } else { self.draws.latest });
        self.window(length, moves)?;
        if self.nuts.metric.is_none() {
            self.refit(CENTRING_WINDOWS.contains(&index))?;
            if index == 0 && self.nuts.step_size.is_none() {
                // The first step went with a mere guess of the metric.
                self.step_size = 0.6 * ideal_step(self.draws.dim);
            }
        }
        if index >= EARLY_DEPTHS.len() && !self.is_falling {
            self.respond_to_stiffness();
        }
        self.is_falling &=
            index + 1 < FALLING.0 || self.last.scatter > FALLING.1 && self.iterations < FALLING.2;
        Ok(())
    }
}
