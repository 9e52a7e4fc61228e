//! Warm-up's state, and the two things that change it: a window of draws, and a new metric.

use tercet_model::evaluate::coordinate_name;

use super::chains::{Ensemble, Order};
use super::choice::Costs;
use super::fisher::fit;
use super::outcome::{History, Outcome, drift_and_scatter, mixing_times};
use super::skew::fit_warps;
use super::step_size::{StepAdapter, ideal_step, pool};
use super::window::{Draws, Record};
use crate::error::NutsError;
use crate::settings::Nuts;
use crate::whitening::Whitening;

/// The most draws kept from one window; longer ones are thinned.
const STORED_DRAWS: usize = 1024;
/// The least iterations in a window that fits a metric.
pub(super) const SHORTEST_WINDOW: usize = 4;

/// How the chains move in one window.
#[derive(Clone, Copy)]
pub(super) struct Moves {
    /// How fast each chain adapts its step; at 0 it keeps it.
    pub gain: f64,
    pub max_depth: usize,
    pub max_halvings: u32,
}

pub(super) struct Warmup<'a> {
    pub nuts: &'a Nuts,
    pub ensemble: &'a mut dyn Ensemble,
    pub whitening: Whitening,
    is_whitening_new: bool,
    pub step_size: f64,
    pub target: f64,
    /// The draws that the next metric is fitted to.
    pub draws: Draws,
    pub last: Outcome,
    histories: Vec<History>,
    /// Whether some chains may still be on their way to the bulk.
    pub is_falling: bool,
    pub iterations: usize,
    pub gradients: u64,
}

impl<'a> Warmup<'a> {
    pub fn new(
        nuts: &'a Nuts,
        chains: usize,
        ensemble: &'a mut dyn Ensemble,
        whitening: Whitening,
    ) -> Self {
        let dim = ensemble.density().dim();
        Self {
            nuts,
            ensemble,
            whitening,
            is_whitening_new: true,
            step_size: nuts.earlier_step().unwrap_or(0.5 * ideal_step(dim)),
            target: nuts.target(),
            draws: Draws { dim, chains, ..Draws::default() },
            last: Outcome::default(),
            histories: vec![History::NONE; dim],
            is_falling: true,
            iterations: 0,
            gradients: 0,
        }
    }

    /// Iterations of each chain that make `draws` in all.
    pub fn length_for(&self, draws: usize) -> usize {
        draws.div_ceil(self.draws.chains).max(SHORTEST_WINDOW)
    }

    /// The moves of sampling, but for the gain.
    pub fn moves(&self, gain: f64) -> Moves {
        Moves { gain, max_depth: self.nuts.max_depth, max_halvings: self.nuts.max_halvings }
    }

    pub fn costs(&self) -> Costs {
        let density = self.ensemble.density();
        Costs { gradient: density.cost(), steps: self.last.steps, is_spread: !density.has_lanes() }
    }

    /// Gives the chains the current tuning, and has them make `draws`.
    pub fn order(
        &mut self,
        draws: usize,
        thin: usize,
        moves: Moves,
    ) -> Result<Vec<Record>, NutsError> {
        let gain = if self.nuts.step_size.is_some() { 0.0 } else { moves.gain };
        // Waiting for a beat of half the usual tree costs little, since nearly all fill whole beats.
        let beat = (0.55 * (self.last.steps + 1.0)) as usize;
        let order = Order {
            whitening: self.is_whitening_new.then_some(&self.whitening),
            step_size: self.step_size,
            adapter: StepAdapter::new(self.target, gain),
            max_depth: moves.max_depth,
            max_halvings: moves.max_halvings,
            cadence: if self.draws.dim < 32 || beat < 4 { 1 } else { 1 << beat.ilog2() },
            draws,
            thin,
        };
        self.gradients += if self.is_whitening_new { self.draws.chains as u64 } else { 0 };
        self.is_whitening_new = false;
        self.ensemble.run(&order)
    }

    /// Runs `length` iterations, pools the step size, and appends the draws.
    pub fn window(&mut self, length: usize, moves: Moves) -> Result<(), NutsError> {
        let (chains, thin) = (self.draws.chains, length.div_ceil(self.length_for(STORED_DRAWS)));
        let (rows, odd) = (length / thin, length % thin);
        let lead_in = if odd > 0 { self.order(1, odd, moves)? } else { Vec::new() };
        let records = self.order(rows, thin, moves)?;
        let total =
            |count: fn(&Record) -> u64| records.iter().chain(&lead_in).map(count).sum::<u64>();
        self.iterations += length;
        self.gradients += total(|record| record.steps);
        let (step_size, acceptance) =
            pool(records.iter().flat_map(|record| &record.adapters), self.target);
        self.step_size = self.nuts.step_size.unwrap_or(step_size);

        let start = self.draws.positions.len();
        self.draws.extend(&records);
        let [travel_time, mixing_time] =
            mixing_times(&self.draws.positions[start..], chains, thin, &mut self.histories);
        let [drift, scatter] = drift_and_scatter(&records, rows, self.draws.dim);
        self.last = Outcome {
            length,
            step_size: self.step_size,
            acceptance,
            steps: total(|record| record.steps) as f64 / (length * chains) as f64,
            divergences: total(|record| record.divergences),
            refined: total(|record| record.refinements) as f64 / (length * chains) as f64,
            travel_time,
            mixing_time,
            drift,
            scatter,
        };
        match self.histories.iter().position(History::is_runaway) {
            Some(index) => Err(NutsError::Improper {
                coordinate: coordinate_name(self.ensemble.density(), index),
            }),
            None => Ok(()),
        }
    }

    /// Fits the metric to the stored draws, in new coordinates if `may_recentre` and the density
    /// offers some.
    pub fn refit(&mut self, may_recentre: bool) -> Result<(), NutsError> {
        self.draws.unwarp(&self.whitening.warps);
        if may_recentre && self.ensemble.adapt_coordinates(&mut self.draws)? {
            self.gradients += self.draws.count() as u64;
            self.histories.fill(History::NONE);
        }
        // Chains on their way in make any posterior look skewed.
        let warps = if self.is_falling { Vec::new() } else { fit_warps(&self.draws) };
        self.draws.warp(&warps);
        self.ensemble.points().copy_from_slice(self.draws.last());
        let rank = self.whitening.stretch.len();
        self.whitening = Whitening { warps, ..fit(&self.draws, &self.whitening, &self.costs()) };
        self.is_whitening_new = true;
        if self.nuts.step_size.is_none() && self.whitening.stretch.len() > 2 * rank {
            // So much richer a metric should allow a longer step.
            let halfway = (self.step_size * 0.6 * ideal_step(self.draws.dim)).sqrt();
            self.step_size = self.step_size.max(halfway);
        }
        Ok(())
    }
}
