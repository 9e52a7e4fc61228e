//! Fitted normals, their check on fresh draws, and their draws of a density's reported values.

use std::sync::Arc;

use rand::RngExt;
use tercet_model::evaluate::{batch_width, pack, unpack};
use tercet_model::random::Stream;
use tercet_model::{DensityError, LANES, Lanes, LogDensity, Target};

use super::Normal;
use super::normal::fill_standard;
use super::settings::Settings;
use super::workers::{Worker, Workers};
use crate::approximation::{Task, task_stream};
use crate::error::Result;
use crate::{Approximation, Factors, Positions, Status};

/// Draws are coloured this many at a time, which makes it a matrix product.
const BLOCK: usize = 32;
/// Checked draws are made in jobs of about this many values.
const JOB: usize = 4_096;
/// Up to this many coordinates, a pool of draws is kept. Beyond it each draw has a stream of its
/// own, and is made again when it is picked.
const MOST_KEPT: usize = 1_000;

/// One normal on a density's coordinates, or Pathfinder's several and its weighted pool of draws.
#[derive(Clone, Debug)]
pub struct Normals {
    components: Vec<Normal>,
    description: String,
    seed: u64,
    /// The checked draws in each job. The components take jobs in turn.
    job: usize,
    pool: Vec<f64>,
    /// The running total of the weights of the checked draws, if those are resampled.
    pub(super) cumulative_weights: Vec<f64>,
}

impl Normals {
    /// The normals, best first.
    pub fn components(&self) -> &[Normal] {
        &self.components
    }

    /// The best normal, which but for Pathfinder is the only one.
    pub fn normal(&self) -> &Normal {
        &self.components[0]
    }

    /// The component of checked draw `index`, after writing the noise of it and those after it.
    fn checked_noise(&self, index: usize, noise: &mut [f64]) -> &Normal {
        let dim = self.normal().dim();
        let share = if dim <= MOST_KEPT { noise.len() } else { dim };
        for (offset, noise) in noise.chunks_mut(share).enumerate() {
            fill_standard(&mut task_stream(self.seed, Task::Check, index + offset), noise);
        }
        &self.components[index / self.job % self.components.len()]
    }

    /// The log ratios of one job's draws against the equal mixture of the components, and the draws.
    fn check(&self, worker: &mut Worker, job: usize) -> Result<(Vec<f64>, Vec<f64>)> {
        let mut points = vec![0.0; self.job * self.normal().dim()];
        let normal = self.checked_noise(job * self.job, &mut points);
        let own = normal.ln_densities_of_standard(&points);
        normal.colour(&mut points);
        let others = self.components.iter().filter(|other| !std::ptr::eq(*other, normal));
        let mut logs: Vec<Vec<f64>> = others.map(|other| other.ln_densities(&points)).collect();
        logs.push(own);
        let mut ratios = worker.values(&points)?;
        for (index, ratio) in ratios.iter_mut().enumerate() {
            let top = logs.iter().map(|logs| logs[index]).fold(f64::NEG_INFINITY, f64::max);
            let total: f64 = logs.iter().map(|logs| (logs[index] - top).exp()).sum();
            *ratio -= top + (total / logs.len() as f64).ln();
        }
        Ok((ratios, points))
    }

    /// Checks `components` on fresh draws, which give the ELBO and may be resampled.
    pub(super) fn assess(
        workers: &mut Workers,
        settings: &Settings,
        (components, description): (Vec<Normal>, String),
        trace: Vec<f64>,
        status: Status,
        is_resampled: bool,
    ) -> Result<Approximation<Self>> {
        let (draws, dim) = (settings.check_draws, workers.dim);
        let jobs = draws.div_ceil((JOB / dim).clamp(BLOCK, 256)).next_multiple_of(components.len());
        let (seed, job) = (settings.seed, draws.div_ceil(jobs).next_multiple_of(LANES));
        let (pool, cumulative_weights) = Default::default();
        let mut normals = Self { components, description, seed, job, pool, cumulative_weights };
        let is_kept = is_resampled && dim <= MOST_KEPT;
        let checked = workers.map(jobs, &|worker, job| {
            let (ratios, points) = normals.check(worker, job)?;
            Ok((ratios, if is_kept { points } else { Vec::new() }))
        })?;
        let (ratios, points): (Vec<_>, Vec<_>) = checked.into_iter().unzip();
        normals.pool = points.concat();
        let mut fit = Approximation::new(normals, trace, status);
        fit.set_ratios(ratios.concat());
        fit.estimate_elbo();
        Ok(fit)
    }

    /// Fills `points` with as many draws as it holds.
    pub fn draw(&self, rng: &mut Stream, points: &mut [f64]) {
        let Some(total) = self.cumulative_weights.last() else {
            fill_standard(rng, points);
            return self.normal().colour(points);
        };
        for point in points.chunks_exact_mut(self.normal().dim()) {
            let level = total * rng.random::<f64>();
            let index = self.cumulative_weights.partition_point(|&sum| sum <= level);
            match self.pool.get(index * point.len()..(index + 1) * point.len()) {
                Some(kept) => point.copy_from_slice(kept),
                None => self.checked_noise(index, point).colour(point),
            }
        }
    }

    fn draw_values(
        &self,
        density: &mut dyn LogDensity,
        width: usize,
        rng: &mut Stream,
        draws: &mut [f64],
    ) -> std::result::Result<(), DensityError> {
        let (dim, lanes) = (density.dim(), batch_width(density));
        let mut points = vec![0.0; BLOCK * dim];
        let (mut positions, mut values) = (vec![Lanes::ZERO; dim], vec![Lanes::ZERO; width]);
        for draws in draws.chunks_mut(BLOCK * width.max(1)) {
            let points = &mut points[..draws.len() / width.max(1) * dim];
            self.draw(rng, points);
            for (points, draws) in
                points.chunks(lanes * dim).zip(draws.chunks_mut(lanes * width.max(1)))
            {
                if lanes == LANES {
                    pack(points, &mut positions);
                    density.constrain_batch(&positions, &mut values)?;
                    unpack(&values, draws);
                } else {
                    density.constrain(points, draws)?;
                }
            }
        }
        Ok(())
    }
}

/// [`Normals`] with the density whose coordinates they are on.
#[derive(Clone, Debug)]
pub struct NormalFactors<T> {
    target: T,
    normals: Arc<Normals>,
    width: usize,
    is_recentred: bool,
}

impl<T: Target> NormalFactors<T> {
    pub(super) fn new(target: T, normals: Normals, is_recentred: bool) -> Self {
        Self { width: target.names().len(), target, normals: Arc::new(normals), is_recentred }
    }

    /// The distribution on the coordinates of [`target`](Positions::target).
    pub fn normals(&self) -> &Normals {
        &self.normals
    }

    /// The best normal, which but for Pathfinder is the only one.
    pub fn normal(&self) -> &Normal {
        self.normals.normal()
    }

    /// The reported values at that normal's mean: for the Laplace approximation, at the mode.
    pub fn centre(&self) -> std::result::Result<Vec<f64>, DensityError> {
        let mut values = vec![0.0; self.width];
        self.target.clone().constrain(self.normal().mean(), &mut values)?;
        Ok(values)
    }
}

impl<T: Target> Factors for NormalFactors<T> {
    fn names(&self) -> Vec<String> {
        self.target.names()
    }

    fn factorization(&self) -> String {
        let recentred = if self.is_recentred { ", with hierarchies recentred" } else { "" };
        let (description, dim) = (&self.normals.description, self.target.dim());
        format!("{description}, on {dim} unconstrained coordinates{recentred}")
    }

    fn draw(
        &mut self,
        rng: &mut Stream,
        draws: &mut [f64],
    ) -> std::result::Result<(), DensityError> {
        self.normals.draw_values(&mut self.target, self.width, rng, draws)
    }
}

impl<T: Target> Positions for NormalFactors<T> {
    type Target = T;

    fn target(&self) -> &T {
        &self.target
    }

    fn positions(&self, rng: &mut Stream, count: usize) -> Result<Vec<f64>> {
        let mut points = vec![0.0; count * self.target.dim()];
        self.normals.draw(rng, &mut points);
        Ok(points)
    }
}
