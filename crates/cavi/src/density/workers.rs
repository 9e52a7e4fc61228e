//! Copies of a density that evaluate points in lanes and over threads.
//!
//! Each point's result is kept apart and summed by the caller, so none depends on the thread count.

use rayon::prelude::*;
use tercet_model::evaluate::{Evaluator, catch_panic};
use tercet_model::{LANES, LogDensity, Target};

use crate::Control;
use crate::error::Result;

/// Work of fewer nanoseconds than this is done sooner than another thread wakes.
const LEAST_SHARED_WORK: f64 = 40_000.0;

/// One thread's copy.
pub(super) struct Worker<'a> {
    pub density: Box<dyn LogDensity + Send + 'a>,
    pub control: Control<'a>,
    evaluator: Evaluator,
    gradients: Vec<f64>,
    evaluations: u64,
}

impl Worker<'_> {
    /// Fills in the log density and gradient of each of `points`.
    pub fn evaluate(
        &mut self,
        points: &[f64],
        values: &mut [f64],
        gradients: &mut [f64],
    ) -> Result<()> {
        self.evaluations += values.len() as u64;
        let Self { density, evaluator, .. } = self;
        Ok(catch_panic(|| evaluator.evaluate(&mut **density, points, values, gradients))?)
    }

    /// The log density of each of `points`.
    pub fn values(&mut self, points: &[f64]) -> Result<Vec<f64>> {
        let mut values = vec![0.0; points.len() / self.density.dim()];
        let mut gradients = std::mem::take(&mut self.gradients);
        gradients.resize(points.len(), 0.0);
        self.evaluate(points, &mut values, &mut gradients)?;
        self.gradients = gradients;
        Ok(values)
    }

    /// The log density and gradient of one point, without filling lanes.
    pub fn evaluate_one(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.evaluations += 1;
        Ok(catch_panic(|| self.density.log_density(point, gradient))?)
    }
}

pub(super) struct Workers<'a> {
    workers: Vec<Worker<'a>>,
    pub dim: usize,
    cost: f64,
}

impl<'a> Workers<'a> {
    pub fn new<T: Target + 'a>(target: &T, control: Control<'a>) -> Self {
        let worker = |_| Worker {
            density: Box::new(target.clone()),
            control,
            evaluator: Evaluator::default(),
            gradients: Vec::new(),
            evaluations: 0,
        };
        let workers = (0..rayon::current_num_threads()).map(worker).collect();
        Self { workers, dim: target.dim(), cost: target.cost() }
    }

    pub fn first(&mut self) -> &mut Worker<'a> {
        &mut self.workers[0]
    }

    pub fn evaluations(&self) -> u64 {
        self.workers.iter().map(|worker| worker.evaluations).sum()
    }

    /// [`Worker::evaluate`], shared out if the work is worth it.
    pub fn evaluate(
        &mut self,
        points: &[f64],
        values: &mut [f64],
        gradients: &mut [f64],
    ) -> Result<()> {
        if self.cost * (values.len() as f64) < LEAST_SHARED_WORK {
            return self.first().evaluate(points, values, gradients);
        }
        let share = values.len().div_ceil(self.workers.len()).next_multiple_of(LANES);
        let width = share * self.dim;
        let parts = points.par_chunks(width).zip(values.par_chunks_mut(share));
        let jobs = parts.zip(gradients.par_chunks_mut(width)).zip(&mut self.workers);
        let failure = jobs.find_map_first(|(((points, values), gradients), worker)| {
            worker.evaluate(points, values, gradients).err()
        });
        failure.map_or(Ok(()), Err)
    }

    /// The results of jobs `0..count`, in order.
    pub fn map<R: Send>(
        &mut self,
        count: usize,
        job: &(dyn Fn(&mut Worker<'a>, usize) -> Result<R> + Sync),
    ) -> Result<Vec<R>> {
        let share = count.div_ceil(self.workers.len());
        let run = |(index, worker): (usize, &mut Worker<'a>)| {
            (index * share..count.min((index + 1) * share))
                .map(|index| job(worker, index))
                .collect()
        };
        let parts: Vec<Vec<Result<R>>> = self.workers.par_iter_mut().enumerate().map(run).collect();
        parts.into_iter().flatten().collect()
    }
}
