//! What the chains record in a window of warm-up.

use faer::MatRef;
use tercet_model::evaluate::Evaluator;
use tercet_model::{DensityError, LANES, Lanes, LogDensity};

use super::step_size::StepAdapter;
use crate::driver::Observer;
use crate::layout::Layout;
use crate::settings::Monitor;
use crate::tree::Statistics;

/// Draws and their gradients, stored one after another: every chain's first, then every second...
#[derive(Clone, Debug, Default)]
pub(crate) struct Draws {
    pub dim: usize,
    pub chains: usize,
    /// How many came from the last window.
    pub latest: usize,
    pub positions: Vec<f64>,
    pub gradients: Vec<f64>,
}

impl Draws {
    pub fn count(&self) -> usize {
        self.positions.len() / self.dim.max(1)
    }

    /// Each chain's last position.
    pub fn last(&self) -> &[f64] {
        &self.positions[self.positions.len() - self.chains * self.dim..]
    }

    /// `values` with a column for each draw.
    pub fn matrix<'a>(&self, values: &'a [f64]) -> MatRef<'a, f64> {
        MatRef::from_column_major_slice(values, self.dim, self.count())
    }

    /// Appends the batches' records, which hold the same number of draws for each chain.
    pub fn extend(&mut self, records: &[Record]) {
        let rows = records[0].log_densities.len() / records[0].layout.chains;
        self.latest = rows * self.chains;
        for row in 0..rows {
            for record in records {
                let size = record.layout.chains * self.dim;
                self.positions.extend_from_slice(&record.positions[row * size..][..size]);
                self.gradients.extend_from_slice(&record.gradients[row * size..][..size]);
            }
        }
    }

    /// Forgets all but the last `count` draws.
    pub fn keep_last(&mut self, count: usize) {
        let dropped = self.count().saturating_sub(count) * self.dim;
        self.positions.drain(..dropped);
        self.gradients.drain(..dropped);
    }
}

/// Recomputes `gradients` after a change of coordinates.
pub(crate) fn refresh_gradients(
    density: &mut dyn LogDensity,
    positions: &[f64],
    gradients: &mut [f64],
) -> Result<(), DensityError> {
    let mut log_densities = vec![0.0; positions.len() / density.dim()];
    Evaluator::default().evaluate(density, positions, &mut log_densities, gradients)
}

/// The mean and variance of each of `dim` coordinates.
pub(crate) fn moments(values: &[f64], dim: usize) -> (Vec<f64>, Vec<f64>) {
    let share = dim as f64 / values.len() as f64;
    let (mut means, mut variances) = (vec![0.0; dim], vec![0.0; dim]);
    // Summing about the first draw leaves a constant's variance exactly zero.
    let first = &values[..dim];
    for draw in values.chunks_exact(dim) {
        for ((mean, value), first) in means.iter_mut().zip(draw).zip(first) {
            *mean += value - first;
        }
    }
    means.iter_mut().zip(first).for_each(|(mean, first)| *mean = first + *mean * share);
    for draw in values.chunks_exact(dim) {
        for ((variance, value), mean) in variances.iter_mut().zip(draw).zip(&means) {
            *variance += (value - mean) * (value - mean) * share;
        }
    }
    (means, variances)
}

/// What one batch saw in one window.
#[derive(Debug)]
pub(crate) struct Record {
    layout: Layout,
    pub adapters: Vec<StepAdapter>,
    positions: Vec<f64>,
    gradients: Vec<f64>,
    pub log_densities: Vec<f64>,
    pub steps: u64,
    pub divergences: u64,
    /// The transitions that refined a step.
    pub refinements: u64,
    monitor: Monitor,
    pub is_interrupted: bool,
}

impl Record {
    pub fn new(layout: Layout, adapter: StepAdapter, draws: usize, monitor: Monitor) -> Self {
        Self {
            layout,
            adapters: vec![adapter; layout.chains],
            positions: Vec::with_capacity(draws * layout.chains * layout.dim),
            gradients: Vec::with_capacity(draws * layout.chains * layout.dim),
            log_densities: Vec::with_capacity(draws * layout.chains),
            steps: 0,
            divergences: 0,
            refinements: 0,
            monitor,
            is_interrupted: false,
        }
    }
}

impl Observer for Record {
    fn transition(&mut self, chain: usize, statistics: &Statistics, step_size: &mut f64) -> bool {
        self.adapters[chain].update(statistics, step_size);
        self.steps += u64::from(statistics.steps);
        self.divergences += u64::from(statistics.is_divergent);
        self.refinements += u64::from(statistics.was_refined);
        self.is_interrupted = !self.monitor.goes_on(statistics);
        !self.is_interrupted
    }

    fn draw(
        &mut self,
        _: &mut dyn LogDensity,
        positions: &[Lanes],
        gradients: &[Lanes],
        statistics: &[Statistics; LANES],
    ) -> Result<(), DensityError> {
        let Layout { dim, chains, .. } = self.layout;
        for (vector, store) in [(positions, &mut self.positions), (gradients, &mut self.gradients)]
        {
            let start = store.len();
            store.resize(start + chains * dim, 0.0);
            self.layout.unpack(vector, &mut store[start..]);
        }
        self.log_densities.extend(statistics[..chains].iter().map(|each| each.log_density));
        Ok(())
    }
}
