//! The ELBO of one correlated normal on whitened fixed draws, which double until it is stable.
//!
//! With fewer draws than coordinates the objective is unbounded, and with plain draws the sds are
//! inflated by the draws' own chance correlations.

use std::f64::consts::FRAC_1_SQRT_2;

use faer::{Accum, Mat};
use tercet_model::conjugate::LN_TWO_PI;
use tercet_model::linear_algebra::{multiply_into, product};

use super::Normal;
use super::mean_field::{MeanFieldObjective, Sample};
use super::normal::{columns, columns_mut, inverse_transpose};
use super::optimise::{Objective, Rule, ascend, largest};
use super::workers::Workers;
use crate::Status;
use crate::approximation::{Task, task_stream};
use crate::error::Result;

/// The draws stop doubling at this many values, or this many pairs.
const MOST_VALUES: usize = 1 << 24;
const MOST_PAIRS: usize = 1 << 16;
/// The change in a typical mean, in sds, or log sd, at which doubling has done its work.
const STABLE: f64 = 0.03;

/// The offsets are the means' and then an upper triangle's, column by column, both whitened.
struct FullRankObjective {
    mean: Vec<f64>,
    /// Upper triangular.
    root: Mat<f64>,
    sample: Sample,
}

fn place(dim: usize, row: usize, column: usize) -> usize {
    dim + column * (column + 1) / 2 + row
}

impl FullRankObjective {
    fn moved(&self, offset: &[f64]) -> (Vec<f64>, Mat<f64>) {
        let dim = self.mean.len();
        let change = Mat::from_fn(dim, dim, |row, column| match row.cmp(&column) {
            std::cmp::Ordering::Less => offset[place(dim, row, column)],
            std::cmp::Ordering::Equal => (FRAC_1_SQRT_2 * offset[place(dim, row, row)]).exp(),
            std::cmp::Ordering::Greater => 0.0,
        });
        let mut mean = self.mean.clone();
        let shift = columns(&offset[..dim], dim);
        multiply_into(columns_mut(&mut mean, dim), Accum::Add, self.root.as_ref(), shift);
        (mean, product(self.root.as_ref(), change.as_ref()))
    }

    fn normal(&self) -> Normal {
        let factor = inverse_transpose(self.root.transpose()).transpose().to_owned();
        Normal {
            factor: Some(factor),
            ..Normal::diagonal(self.mean.clone(), vec![1.0; self.mean.len()])
        }
    }
}

impl Objective for FullRankObjective {
    fn begin(&mut self, workers: &mut Workers) -> Result<usize> {
        Ok(place(workers.dim, 0, workers.dim))
    }

    fn evaluate(
        &mut self,
        workers: &mut Workers,
        offset: &[f64],
        gradient: &mut [f64],
    ) -> Result<f64> {
        let ((mean, root), dim, share) = (self.moved(offset), workers.dim, self.sample.share());
        let Sample { points, draws, .. } = &mut self.sample;
        points.chunks_exact_mut(dim).for_each(|point| point.copy_from_slice(&mean));
        multiply_into(columns_mut(points, dim), Accum::Add, root.as_ref(), columns(draws, dim));
        let expected = self.sample.evaluate(workers)?;

        let Sample { gradients, draws, .. } = &self.sample;
        let mut total = vec![0.0; dim];
        for slopes in gradients.chunks_exact(dim) {
            total.iter_mut().zip(slopes).for_each(|(total, slope)| *total += share * slope);
        }
        let of_means = columns_mut(&mut gradient[..dim], dim);
        multiply_into(of_means, Accum::Replace, self.root.transpose(), columns(&total, dim));
        let moments = product(columns(gradients, dim), columns(draws, dim).transpose());
        let whitened = product(self.root.transpose(), moments.as_ref());
        let mut entropy = 0.5 * dim as f64 * (1.0 + LN_TWO_PI);
        for column in 0..dim {
            (0..column).for_each(|row| {
                gradient[place(dim, row, column)] = share * whitened[(row, column)]
            });
            let stretch = root[(column, column)] / self.root[(column, column)];
            gradient[place(dim, column, column)] =
                FRAC_1_SQRT_2 * (share * whitened[(column, column)] * stretch + 1.0);
            entropy += root[(column, column)].ln();
        }
        Ok(expected + entropy)
    }

    fn accept(&mut self, offset: &[f64]) {
        (self.mean, self.root) = self.moved(offset);
    }
}

/// Fits from a mean-field fit, first on at least `pairs` pairs of draws.
pub(super) fn fit(
    workers: &mut Workers,
    start: &MeanFieldObjective,
    pairs: usize,
    (rule, seed): (Rule, u64),
    trace: &mut Vec<f64>,
) -> Result<(Normal, Status)> {
    let dim = workers.dim;
    let mut pairs = pairs.max(2 * dim).next_multiple_of(4);
    let (mut normal, mut is_first) = (start.correlated(workers)?, true);
    loop {
        let mut sample = Sample::new(dim, pairs, &mut task_stream(seed, Task::Fixed, pairs));
        if sample.narrow(workers, &mut normal)? < sample.elbo(workers, &start.normal)? {
            normal = start.normal.clone();
        }
        let mut objective =
            FullRankObjective { mean: normal.mean.clone(), root: normal.root(), sample };
        let status = ascend(&mut objective, workers, rule, trace)?;
        let old = std::mem::replace(&mut normal, objective.normal());
        let (old_sds, sds) = (old.sds(), normal.sds());
        let changes = (0..dim).flat_map(|index| {
            [
                (normal.mean[index] - old.mean[index]) / sds[index],
                (sds[index] / old_sds[index]).ln(),
            ]
        });
        // The largest of 2·dim chance changes is about this many typical ones.
        let is_stable = largest(changes) < STABLE * (2.0 * (2.0 * dim as f64).ln()).sqrt();
        if status != Status::Converged || (is_stable && !is_first) {
            return Ok((normal, status));
        }
        (pairs, is_first) = (2 * pairs, false);
        if pairs > MOST_PAIRS || 2 * pairs * dim > MOST_VALUES {
            return Ok((normal, Status::Unstable));
        }
    }
}
