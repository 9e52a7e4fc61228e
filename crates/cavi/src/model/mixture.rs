//! The labels of a Gaussian mixture: one pass over the rows, eight at a time, finds their
//! responsibilities and sums each component's moments, so that no rows-by-components array is held.

use rayon::prelude::*;
use tercet_model::conjugate::Matrix;
use tercet_model::lanes::{Kernel, Level, Wide};
use tercet_model::{LANES, Lanes};

/// Groups of lanes whose sums are kept in registers together.
const STRIP: usize = 4;
/// The groups of a tile, which stays in the first-level cache.
const GROUPS: usize = 8 * STRIP;
const TILE: usize = GROUPS * LANES;
/// The tiles of one thread's job. It is fixed, so the sums do not depend on the thread count.
const JOB: usize = 16;
/// A component this far below a row's best gets none of it, which keeps subnormals out of the sums.
const NEGLIGIBLE: f64 = -200.0;

/// Rows of data, tile by tile and within a tile coordinate by coordinate.
#[derive(Debug)]
pub(super) struct Rows {
    pub count: usize,
    pub side: usize,
    tiles: Vec<Lanes>,
}

/// A component's log weight for a row `x` is `constant − ‖rootᵀ·(x − centre)‖² / 2`.
#[derive(Clone, Debug)]
pub(super) struct Component {
    pub centre: Vec<f64>,
    /// Lower triangular.
    pub root: Matrix,
    pub constant: f64,
}

/// Weighted rows, reduced to their moments.
#[derive(Clone, Debug)]
pub(super) struct Summary {
    pub count: f64,
    pub centre: Vec<f64>,
    pub scatter: Matrix,
}

impl Rows {
    /// From values that are stored column by column. The last tile repeats the last row.
    pub fn new(values: &[f64], count: usize, side: usize) -> Self {
        let group = |at: usize| {
            let (first, coordinate) =
                (at / (GROUPS * side) * TILE + at % GROUPS * LANES, at / GROUPS % side);
            Lanes(std::array::from_fn(|lane| {
                values[coordinate * count + (first + lane).min(count - 1)]
            }))
        };
        Self { count, side, tiles: (0..count.div_ceil(TILE) * side * GROUPS).map(group).collect() }
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = f64> {
        let first = row / TILE * self.side * GROUPS + row % TILE / LANES;
        (0..self.side).map(move |coordinate| self.tiles[first + coordinate * GROUPS][row % LANES])
    }

    /// Each component's moments, and the entropy of the labels: of the given ones, or else of those
    /// that the components imply.
    pub fn assign(&self, components: &[Component], labels: Option<&[f64]>) -> (Vec<Summary>, f64) {
        let (side, jobs) = (self.side, self.tiles.par_chunks(JOB * GROUPS * self.side).enumerate());
        let pass = |(job, tiles)| {
            let first = job * JOB * TILE;
            Level::best().run(Pass {
                rows: self,
                tiles,
                first,
                components,
                labels,
                output: Output::Moments,
            })
        };
        let parts: Vec<Vec<f64>> = jobs.map(pass).collect();
        let mut sums = (0..parts[0].len()).map(|at| parts.iter().map(|part| part[at]).sum::<f64>());
        let mut next = || sums.next().unwrap_or(0.0);
        let summarise = |component: &Component| {
            let (count, mut scatter) = (next(), Matrix::zeros(side));
            let mut shifts = Vec::with_capacity(side);
            for row in 0..side {
                let sum = next();
                shifts.push(if count > 0.0 { sum / count } else { 0.0 });
                for (column, shift) in shifts.iter().enumerate() {
                    let entry = next() - sum * shift;
                    (scatter[(row, column)], scatter[(column, row)]) = (entry, entry);
                }
                scatter[(row, row)] = scatter[(row, row)].max(0.0);
            }
            let centre =
                component.centre.iter().zip(shifts).map(|(own, shift)| own + shift).collect();
            Summary { count, centre, scatter }
        };
        (components.iter().map(summarise).collect(), next())
    }

    /// The sum over the rows of the log of their components' total weight.
    pub fn ln_total(&self, components: &[Component]) -> f64 {
        let (tiles, output) = (&self.tiles, Output::Total);
        let sums = Level::best().run(Pass {
            rows: self,
            tiles,
            first: 0,
            components,
            labels: None,
            output,
        });
        sums[sums.len() - 1]
    }

    /// Each row's responsibilities, row by row.
    pub fn responsibilities(&self, components: &[Component]) -> Vec<f64> {
        let mut shares = Vec::with_capacity(self.count * components.len());
        let tiles = &self.tiles;
        Level::best().run(Pass {
            rows: self,
            tiles,
            first: 0,
            components,
            labels: None,
            output: Output::Shares(&mut shares),
        });
        shares
    }
}

/// Returns, for each component, its count and then for each coordinate its sum and its products
/// with those up to it, all about the component's centre; and last the entropy.
struct Pass<'a> {
    rows: &'a Rows,
    tiles: &'a [Lanes],
    first: usize,
    components: &'a [Component],
    labels: Option<&'a [f64]>,
    output: Output<'a>,
}

enum Output<'a> {
    Moments,
    /// The responsibilities, instead of the moments.
    Shares(&'a mut Vec<f64>),
    /// No moments, and in place of the entropy the log of each row's total weight, summed.
    Total,
}

#[inline(always)]
fn deviate<R: Wide>(tile: &[[R; GROUPS]], centre: &[f64], deviations: &mut [[R; GROUPS]]) {
    for ((values, &centre), deviations) in tile.iter().zip(centre).zip(deviations) {
        for group in 0..GROUPS {
            deviations[group] = values[group] - centre;
        }
    }
}

#[inline(always)]
fn log_weights<R: Wide>(deviations: &[[R; GROUPS]], component: &Component, logs: &mut [R; GROUPS]) {
    for (strip, logs) in logs.as_chunks_mut::<STRIP>().0.iter_mut().enumerate() {
        let mut squares = [R::splat(0.0); STRIP];
        for column in 0..deviations.len() {
            let mut sums = [R::splat(0.0); STRIP];
            for (values, &entry) in
                deviations[column..].iter().zip(&component.root.column(column)[column..])
            {
                for at in 0..STRIP {
                    sums[at] = values[strip * STRIP + at].mul_add(R::splat(entry), sums[at]);
                }
            }
            for at in 0..STRIP {
                squares[at] = sums[at].mul_add(sums[at], squares[at]);
            }
        }
        for at in 0..STRIP {
            logs[at] = squares[at] * -0.5 + component.constant;
        }
    }
}

#[inline(always)]
fn inner<R: Wide>(left: &[R; GROUPS], right: &[R; GROUPS]) -> R {
    let mut sums = [R::splat(0.0); STRIP];
    for group in 0..GROUPS {
        sums[group % STRIP] = left[group].mul_add(right[group], sums[group % STRIP]);
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

impl Kernel for Pass<'_> {
    type Output = Vec<f64>;

    #[inline(always)]
    fn run<R: Wide>(mut self) -> Vec<f64> {
        let (side, count, zero) = (self.rows.side, self.rows.count, R::splat(0.0));
        let width = 1 + side * (side + 3) / 2;
        let (mut sums, mut entropy) = (vec![zero; width * self.components.len()], zero);
        let mut deviations = vec![[zero; GROUPS]; side];
        let mut shares = vec![[zero; GROUPS]; self.components.len()];
        let (ones, mut weighted) = ([R::splat(1.0); GROUPS], [zero; GROUPS]);
        for (number, tile) in R::view(self.tiles).as_chunks::<GROUPS>().0.chunks(side).enumerate() {
            let first = self.first + number * TILE;
            for (component, logs) in self.components.iter().zip(&mut shares) {
                deviate(tile, &component.centre, &mut deviations);
                log_weights(&deviations, component, logs);
            }
            for group in 0..GROUPS {
                let row = first + group * LANES;
                let mut is_real = R::splat(1.0);
                if row + LANES > count {
                    is_real = R::from_fn(|lane| f64::from(row + lane < count));
                }
                if let Some(labels) = self.labels {
                    let labels = R::from_fn(|lane| labels[(row + lane).min(count - 1)]);
                    for (component, shares) in shares.iter_mut().enumerate() {
                        shares[group] =
                            R::select(labels.equal(R::splat(component as f64)), is_real, zero);
                    }
                    continue;
                }
                let (mut top, mut total, mut tilt) = (shares[0][group], zero, zero);
                for logs in &shares {
                    top = top.max(logs[group]);
                }
                for shares in &mut shares {
                    let log = (shares[group] - top).max(R::splat(NEGLIGIBLE));
                    shares[group] = R::select(R::splat(NEGLIGIBLE).less(log), log.exp(), zero);
                    total += shares[group];
                    tilt += shares[group] * log;
                }
                let rate = is_real / total;
                let rest =
                    if let Output::Total = self.output { top * is_real } else { -tilt * rate };
                entropy += is_real * total.ln() + rest;
                for shares in &mut shares {
                    shares[group] *= rate;
                }
            }
            if let Output::Shares(kept) = &mut self.output {
                for row in 0..TILE.min(count - first) {
                    kept.extend(shares.iter().map(|shares| shares[row / LANES].lane(row % LANES)));
                }
            }
            if !matches!(self.output, Output::Moments) {
                continue;
            }
            for ((component, shares), sums) in
                self.components.iter().zip(&shares).zip(sums.chunks_mut(width))
            {
                deviate(tile, &component.centre, &mut deviations);
                sums[0] += inner(shares, &ones);
                let mut at = 1;
                for (row, values) in deviations.iter().enumerate() {
                    for group in 0..GROUPS {
                        weighted[group] = shares[group] * values[group];
                    }
                    sums[at] += inner(&weighted, &ones);
                    for (sum, others) in sums[at + 1..].iter_mut().zip(&deviations[..=row]) {
                        *sum += inner(&weighted, others);
                    }
                    at += row + 2;
                }
            }
        }
        sums.into_iter().chain([entropy]).map(R::total).collect()
    }
}
