//! How long each window is, what it changes, and when warm-up is over.

use tercet_model::evaluate::coordinate_name;

use super::Tuning;
use super::chains::{Ensemble, Order};
use super::choice::Costs;
use super::fisher::fit;
use super::step_size::{StepAdapter, pool, retarget};
use super::window::{Draws, moments, worst_autocorrelation};
use crate::error::NutsError;
use crate::settings::{Nuts, Plan};
use crate::whitening::Whitening;

/// An automatic warm-up stops fitting the metric after this many iterations of each chain.
const ITERATION_LIMIT: usize = 1500;
/// The draws of all chains in the first window, and the least iterations in any.
const FIRST_WINDOW: (usize, usize) = (32, 4);
/// Early windows, whose metric is poor, cut trajectories off at these depths.
const EARLY_DEPTHS: [usize; 4] = [4, 5, 6, 8];
/// The draws of all chains that a window needs before it can count as settled.
const SETTLED_DRAWS: usize = 160;
/// The draws of all chains in a window that only tunes the step.
const STEP_DRAWS: usize = 128;
/// The most draws kept from one window; longer ones are thinned.
const STORED_DRAWS: usize = 1024;
/// Windows in which the density may change its coordinates.
const CENTRING_WINDOWS: [usize; 5] = [0, 1, 3, 6, 9];
/// The acceptance targets that divergences lead through.
const CAUTIOUS_TARGETS: [f64; 3] = [0.9, 0.95, 0.98];
/// A coordinate whose spread grows tenfold in this many windows running is taken to be unbounded.
const RUNAWAY_WINDOWS: u32 = 8;
/// So is one whose spread passes this, where variances are about to overflow.
const RUNAWAY_SPREAD: f64 = 1e140;
const THIN_LIMIT: f64 = 16.0;

/// What a window showed.
#[derive(Clone, Copy, Debug, Default)]
struct Outcome {
    length: usize,
    step_size: f64,
    steps: f64,
    divergences: u64,
    /// The worst coordinate's integrated autocorrelation time, in iterations.
    mixing_time: f64,
    /// How far the log density rose from the first half to the second, in its own sds.
    drift: f64,
}

struct Warmup<'a> {
    nuts: &'a Nuts,
    ensemble: &'a mut dyn Ensemble,
    whitening: Whitening,
    is_whitening_new: bool,
    step_size: f64,
    target: f64,
    /// The draws that the next metric is fitted to.
    draws: Draws,
    last: Outcome,
    /// Each coordinate's variance in the last window, and the windows in a row that it has soared.
    spreads: Vec<(f64, u32)>,
    iterations: usize,
    gradients: u64,
}

/// Tunes the chains and leaves them ready to sample.
pub(crate) fn run(
    nuts: &Nuts,
    plan: &Plan,
    ensemble: &mut dyn Ensemble,
    whitening: Whitening,
) -> Result<Tuning, NutsError> {
    let dim = ensemble.density().dim();
    let mut warmup = Warmup {
        nuts,
        ensemble,
        whitening,
        is_whitening_new: true,
        step_size: nuts.step_size.unwrap_or(0.5 * ideal_step(dim)),
        target: nuts.target_acceptance,
        draws: Draws { dim, chains: plan.chains, ..Draws::default() },
        last: Outcome::default(),
        spreads: vec![(f64::INFINITY, 0); dim],
        iterations: 0,
        gradients: 0,
    };
    let has_settled = match plan.warmup {
        Some(length) => warmup.fixed(length).map(|()| true)?,
        None => warmup.automatic()?,
    };
    let thin = warmup.thinning();
    warmup.order(0, 1, 0.0, nuts.max_depth)?;
    Ok(Tuning {
        step_size: warmup.step_size,
        metric: nuts.metric.clone().unwrap_or_else(|| warmup.whitening.to_metric()),
        target_acceptance: warmup.target,
        iterations: warmup.iterations,
        gradients: warmup.gradients,
        has_settled,
        thin,
    })
}

/// About the step size that a standard normal takes.
fn ideal_step(dim: usize) -> f64 {
    1.4 * (dim as f64).powf(-0.25)
}

impl Warmup<'_> {
    /// Iterations of each chain that make `draws` in all.
    fn length_for(&self, draws: usize) -> usize {
        draws.div_ceil(self.draws.chains).max(FIRST_WINDOW.1)
    }

    fn window_length(&self, index: usize) -> usize {
        let growth = 1.5_f64.powi(index.saturating_sub(1) as i32);
        (self.length_for(FIRST_WINDOW.0) as f64 * growth) as usize
    }

    /// Exactly `total` iterations, of which the last sixth or more only tune the step.
    fn fixed(&mut self, total: usize) -> Result<(), NutsError> {
        let for_metric = total.saturating_sub((total / 6).max(2 * FIRST_WINDOW.1));
        for index in 0.. {
            let (length, left) = (self.window_length(index), for_metric - self.iterations);
            if left < length {
                break;
            }
            let is_last = left < length + self.window_length(index + 1);
            self.metric_window(index, if is_last { left } else { length })?;
        }
        let left = total - self.iterations;
        let first_gain = if self.iterations == 0 { 2.0 } else { 0.5 };
        for (length, gain) in [(left / 2, first_gain), (left - left / 2, 0.1)] {
            if length > 0 {
                self.window(length, gain, self.nuts.max_depth)?;
                // Only a window that follows can check the smaller step.
                if self.iterations < total && self.gradients > 0 && for_metric > 0 {
                    self.respond_to_divergences();
                }
            }
        }
        Ok(())
    }

    /// Goes on until a new metric changes little and the chains agree. Returns whether they did.
    fn automatic(&mut self) -> Result<bool, NutsError> {
        let mut has_settled = false;
        for index in 0.. {
            let before = self.last;
            self.metric_window(index, self.window_length(index))?;
            has_settled = index >= EARLY_DEPTHS.len() && self.is_settled(&before);
            if has_settled || self.iterations + self.window_length(index + 1) > ITERATION_LIMIT {
                break;
            }
        }
        let (mixing_time, mut suspect) = (self.last.mixing_time, self.last.divergences > 0);
        let mut length = self.length_for(STEP_DRAWS).max(self.last.length / 4);
        loop {
            let step_size = self.step_size;
            self.window(length, 0.0, self.nuts.max_depth)?;
            let is_far_off = (self.step_size / step_size).ln().abs() > 0.2;
            let diverged = self.respond_to_divergences();
            if !(diverged || is_far_off || suspect) || self.iterations > 2 * ITERATION_LIMIT {
                break;
            }
            // Divergences are rare events, so their absence needs a longer look.
            if diverged || suspect {
                length = length.max(self.length_for(STORED_DRAWS / 2));
            }
            suspect = false;
        }
        self.last.mixing_time = mixing_time;
        Ok(has_settled)
    }

    fn is_settled(&self, before: &Outcome) -> bool {
        let (now, dim) = (&self.last, self.draws.dim);
        let ratio = (now.step_size / now.steps) / (before.step_size / before.steps);
        let awaits_dense = self.nuts.metric.is_none()
            && now.steps * ideal_step(dim) > 8.0
            && self.costs().draws_for_dense(dim).is_some_and(|draws| self.draws.count() < draws);
        now.length * self.draws.chains >= SETTLED_DRAWS
            && now.length as f64 >= 2.0 * now.mixing_time
            && now.drift.abs() < 0.75
            && ratio.ln().abs() < 0.5
            && !awaits_dense
    }

    /// Aims for a higher acceptance if the last window diverged. Returns whether it did so.
    fn respond_to_divergences(&mut self) -> bool {
        let next = CAUTIOUS_TARGETS.into_iter().find(|&target| target > self.target);
        let Some(target) = next.filter(|_| self.last.divergences > 0) else { return false };
        if self.nuts.step_size.is_some() {
            return false;
        }
        self.step_size = retarget(self.step_size, self.target, target);
        self.target = target;
        true
    }

    fn costs(&self) -> Costs {
        let density = self.ensemble.density();
        Costs { gradient: density.cost(), steps: self.last.steps, is_spread: !density.has_lanes() }
    }

    /// Keeps enough transitions for each draw that short chains still look converged.
    fn thinning(&self) -> usize {
        (self.last.mixing_time / 2.0).clamp(1.0, THIN_LIMIT) as usize
    }

    /// A window that ends with new coordinates and a new metric.
    fn metric_window(&mut self, index: usize, length: usize) -> Result<(), NutsError> {
        let early_depth = EARLY_DEPTHS.get(index).filter(|_| self.nuts.metric.is_none());
        let depth = early_depth.map_or(self.nuts.max_depth, |&cap| cap.min(self.nuts.max_depth));
        let gain = (6.0 / length as f64).max(0.05);
        let before = self.last;
        let fresh = self.window(length, gain, depth)?;
        // The window before also counts, unless the chains were still on their way.
        if index < 2 || before.drift.abs() > 1.0 {
            self.draws.keep_last(fresh);
        }
        if self.nuts.metric.is_some() {
            return Ok(());
        }
        if CENTRING_WINDOWS.contains(&index) && self.ensemble.adapt_coordinates(&mut self.draws)? {
            self.gradients += self.draws.count() as u64;
            self.spreads.fill((f64::INFINITY, 0));
        }
        self.ensemble.points().copy_from_slice(self.draws.last());
        let rank = self.whitening.stretch.len();
        self.whitening = fit(&self.draws, &self.whitening, &self.costs());
        self.is_whitening_new = true;
        if self.nuts.step_size.is_none() && (index == 0 || self.whitening.stretch.len() > 2 * rank)
        {
            // The old step says little about so different a metric.
            let fresh_start = 0.6 * ideal_step(self.draws.dim);
            self.step_size = if index == 0 {
                fresh_start
            } else {
                (self.step_size * fresh_start).sqrt().max(self.step_size)
            };
        }
        self.draws.keep_last(fresh);
        Ok(())
    }

    fn order(
        &mut self,
        draws: usize,
        thin: usize,
        gain: f64,
        max_depth: usize,
    ) -> Result<Vec<super::window::Record>, NutsError> {
        let is_fixed = self.nuts.step_size.is_some();
        let cadence = (0.5 * self.last.steps + 1.0).max(1.0) as usize;
        let order = Order {
            whitening: self.is_whitening_new.then_some(&self.whitening),
            step_size: self.step_size,
            adapter: StepAdapter::new(self.target, if is_fixed { 0.0 } else { gain }),
            max_depth,
            cadence: if self.draws.dim < 32 || cadence < 8 { 1 } else { 1 << cadence.ilog2() },
            draws,
            thin,
        };
        self.gradients += if self.is_whitening_new { self.draws.chains as u64 } else { 0 };
        self.is_whitening_new = false;
        self.ensemble.run(&order)
    }

    /// Runs `length` iterations, pools the step size, and appends the draws. Returns their count.
    fn window(&mut self, length: usize, gain: f64, max_depth: usize) -> Result<usize, NutsError> {
        let Draws { dim, chains, .. } = self.draws;
        let thin = length.div_ceil(self.length_for(STORED_DRAWS));
        let (rows, odd) = (length / thin, length % thin);
        let lead_in = if odd > 0 { self.order(1, odd, gain, max_depth)? } else { Vec::new() };
        let records = self.order(rows, thin, gain, max_depth)?;
        let steps: u64 = records.iter().chain(&lead_in).map(|record| record.steps).sum();
        self.iterations += length;
        self.gradients += steps;
        if self.nuts.step_size.is_none() {
            self.step_size =
                pool(records.iter().flat_map(|record| &record.adapters), self.target).0;
        }
        let start = self.draws.positions.len();
        self.draws.extend(&records);
        let positions = &self.draws.positions[start..];

        let halves = [0..rows / 2, rows / 2..rows].map(|rows| {
            let values = records.iter().flat_map(|record| {
                let width = record.adapters.len();
                &record.log_densities[rows.start * width..rows.end * width]
            });
            values.copied().collect::<Vec<f64>>()
        });
        let (mut drift, mut correlation) = (0.0, 0.0);
        if rows > 1 {
            let [(early, _), (late, variance)] = halves.map(|values| moments(&values, 1));
            drift = if variance[0] > 0.0 { (late[0] - early[0]) / variance[0].sqrt() } else { 0.0 };
            correlation = worst_autocorrelation(positions, dim, chains).powf((thin as f64).recip());
        }
        self.last = Outcome {
            length,
            step_size: self.step_size,
            steps: steps as f64 / (length * chains) as f64,
            divergences: records.iter().map(|record| record.divergences).sum(),
            mixing_time: (1.0 + correlation) / (1.0 - correlation),
            drift,
        };
        if std::env::var_os("TRACE").is_some() {
            eprintln!(
                "{:.3?} rank {} target {}",
                self.last,
                self.whitening.stretch.len(),
                self.target
            );
        }
        let variances = moments(positions, dim).1;
        self.watch_for_runaways(&variances)?;
        Ok(rows * chains)
    }

    fn watch_for_runaways(&mut self, variances: &[f64]) -> Result<(), NutsError> {
        for (index, ((before, streak), &now)) in self.spreads.iter_mut().zip(variances).enumerate()
        {
            *streak = if now > 100.0 * *before { *streak + 1 } else { 0 };
            *before = now;
            if *streak >= RUNAWAY_WINDOWS || !(0.0..RUNAWAY_SPREAD).contains(&now.sqrt()) {
                let coordinate = coordinate_name(self.ensemble.density(), index);
                return Err(NutsError::Improper { coordinate });
            }
        }
        Ok(())
    }
}
