//! A transition under test, and what the tests of one have in common.

use rayon::prelude::*;

use super::Check;
use crate::Error;
use crate::diagnostics::Scores;
use crate::draws::check_names;
use crate::engines::catch_panic;
use crate::error::check_count;
use crate::model::random::{Purpose, Stream, stream};

/// The exact draws that fix the scale of each quantity.
const PILOT: usize = 1_023;
/// A value is below, at or above each pilot draw.
pub(super) const CELLS: usize = 2 * PILOT + 1;
/// The products of all pairs are tested up to this many quantities, and only squares beyond.
const MOST_PAIRED: usize = 16;
const MOST_QUANTITIES: usize = 10_000;

/// A Markov transition, and exact draws from the distribution that it should preserve.
pub trait Kernel: Sync {
    /// Everything that the transition reads and changes.
    type State: Clone;

    /// The names of the test quantities, up to 10,000.
    fn names(&self) -> Vec<String>;

    /// Writes the test quantities of a state, one for each name. Include the log density or the
    /// log likelihood: it gathers small errors from all coordinates.
    fn measure(&self, state: &Self::State, values: &mut [f64]);

    /// An exact draw, made without the code under test.
    fn exact(&self, rng: &mut Stream) -> Result<Self::State, Error>;

    /// Makes one transition from each of the states, independently. They come many at a time so
    /// that a kernel can set up once, or fill SIMD lanes.
    fn step(&self, states: &mut [Self::State], rng: &mut Stream) -> Result<(), Error>;
}

/// Turns quantities into bounded scores, by their place among a pilot sample of exact draws, so
/// that the tests hold for any tail and in any units.
pub(super) struct Gauge<'a, K> {
    pub kernel: &'a K,
    pub names: Vec<String>,
    /// The pairs of quantities whose products are features.
    pairs: Vec<(usize, usize)>,
    pilots: Vec<Vec<f64>>,
    scores: Scores,
}

impl<'a, K: Kernel> Gauge<'a, K> {
    pub fn new(kernel: &'a K, seed: u64) -> Result<Self, Error> {
        let names = kernel.names();
        check_names(&names)?;
        let count = names.len();
        check_count("names", count, 1, MOST_QUANTITIES)?;
        let first = |last| if count > MOST_PAIRED { last } else { 0 };
        let pairs = (0..count).flat_map(|b| (first(b)..=b).map(move |a| (a, b))).collect();
        let mut gauge =
            Self { kernel, names, pairs, pilots: Vec::new(), scores: Scores::new(PILOT + 1) };
        let values =
            gauge.measure(&gauge.exact(PILOT, &mut stream(seed, Purpose::Validation, 0))?)?;
        for quantity in 0..count {
            let mut pilot: Vec<_> = values[quantity..].iter().step_by(count).copied().collect();
            pilot.sort_unstable_by(f64::total_cmp);
            gauge.pilots.push(pilot);
        }
        Ok(gauge)
    }

    pub fn exact(&self, count: usize, rng: &mut Stream) -> Result<Vec<K::State>, Error> {
        (0..count).map(|_| self.kernel.exact(rng)).collect()
    }

    /// The quantities of each state in turn.
    fn measure(&self, states: &[K::State]) -> Result<Vec<f64>, Error> {
        let width = self.names.len();
        let mut values = vec![f64::NAN; states.len() * width];
        for (state, values) in states.iter().zip(values.chunks_exact_mut(width)) {
            self.kernel.measure(state, values);
        }
        values.iter().position(|value| value.is_nan()).map_or(Ok(values), |at| {
            let name = &self.names[at % width];
            Err(Error::Contract(format!(
                "gave NaN for the test quantity `{name}`, or left it unset"
            )))
        })
    }

    /// The cell of each quantity of each state in turn.
    pub fn cells(&self, states: &[K::State]) -> Result<Vec<usize>, Error> {
        let cell = |(value, pilot): (f64, &Vec<f64>)| {
            let below = pilot.partition_point(|&draw| draw < value);
            match pilot.get(below) {
                Some(&draw) if draw == value => {
                    below + pilot.partition_point(|&draw| draw <= value)
                }
                _ => 2 * below,
            }
        };
        Ok(self.measure(states)?.into_iter().zip(self.pilots.iter().cycle()).map(cell).collect())
    }

    /// The features of a state: each quantity's score, then the products of pairs.
    pub fn features(&self) -> usize {
        self.names.len() + self.pairs.len()
    }

    /// Adds `weight` times each state's features to its row of `rows`.
    pub fn add_features(&self, cells: &[usize], weight: f64, rows: &mut [f64]) {
        let width = self.names.len();
        for (cells, row) in cells.chunks_exact(width).zip(rows.chunks_exact_mut(self.features())) {
            let score = |quantity: usize| self.scores.0[cells[quantity]];
            let features =
                (0..width).map(score).chain(self.pairs.iter().map(|&(a, b)| score(a) * score(b)));
            row.iter_mut().zip(features).for_each(|(sum, feature)| *sum += weight * feature);
        }
    }

    /// Tests that each feature's differences, of which there are `count`, average to zero.
    pub fn checks(&self, differences: &Differences, count: usize) -> Vec<Check> {
        let locations = self.names.iter().map(|name| format!("location of {name}"));
        let products = self.pairs.iter().map(|&(a, b)| match (&self.names[a], &self.names[b]) {
            (name, _) if a == b => format!("spread of {name}"),
            (first, second) => format!("dependence of {first} and {second}"),
        });
        let check = |(name, &[sum, squares]): (String, &[f64; 2])| {
            // Normalised by the raw squares, which is safe even when few differences are not zero.
            let z = if sum == 0.0 { 0.0 } else { sum / squares.sqrt() };
            let detail = format!("moved by {:+.4} in normal scores", sum / count as f64);
            Check::of_z(name, detail, z, count as f64)
        };
        locations.chain(products).zip(&differences.0).map(check).collect()
    }
}

/// The sum, and the sum of squares, of independent differences in each feature.
pub(super) struct Differences(Vec<[f64; 2]>);

impl Differences {
    pub fn of(rows: &[f64], features: usize) -> Self {
        let mut sums = vec![[0.0; 2]; features];
        for row in rows.chunks_exact(features) {
            for ([sum, squares], difference) in sums.iter_mut().zip(row) {
                *sum += difference;
                *squares += difference * difference;
            }
        }
        Self(sums)
    }

    pub fn add(&mut self, other: &Self) {
        let others = other.0.as_flattened();
        self.0.as_flattened_mut().iter_mut().zip(others).for_each(|(sum, more)| *sum += more);
    }

    pub fn are_all_zero(&self) -> bool {
        self.0.iter().all(|sums| sums[1] == 0.0)
    }
}

/// Splits `count` cases into batches of `size`, runs `work` on them in parallel, and hands the
/// results to `gather` in order. Each `round` has streams of its own.
pub(super) fn in_batches<R: Send>(
    (seed, round): (u64, u64),
    (count, size): (usize, usize),
    work: impl Fn(usize, &mut Stream) -> Result<R, Error> + Sync,
    mut gather: impl FnMut(R),
) -> Result<(), Error> {
    // A few waves at a time bound the memory; the order of gathering does not depend on them.
    let (batches, wave) = (count.div_ceil(size), 8 * rayon::current_num_threads());
    for first in (0..batches).step_by(wave) {
        let run = |batch: usize| {
            let mut rng = stream(seed, Purpose::Validation, ((round + 1) << 48) | batch as u64);
            catch_panic(|| work(size.min(count - batch * size), &mut rng))
        };
        let results: Vec<_> = (first..batches.min(first + wave)).into_par_iter().map(run).collect();
        results.into_iter().try_for_each(|result| result.map(&mut gather))?;
    }
    Ok(())
}
