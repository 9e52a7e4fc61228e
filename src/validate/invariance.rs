//! The exact tests of Gandy and Scott (2020), "Unit testing for MCMC and other Monte Carlo methods".

use rand::RngExt;
use statrs::function::gamma::checked_gamma_ur;

use super::kernel::{CELLS, Differences, Gauge, in_batches};
use super::ranks::Standing;
use super::verdict::{DEFAULT_LEVEL, check_level};
use super::{Check, Kernel, Verdict};
use crate::Error;
use crate::engines::catch_panic;
use crate::error::check_count;
use crate::model::random::Stream;
use crate::run::MOST_DRAWS;

const STAGES: u64 = 5;
/// How many times more starts every stage after the first has.
const GROWTH: usize = 4;
const BATCH: usize = 512;

/// Tests that a few transitions from exact draws leave their distribution unchanged.
///
/// The ends are compared with their own starts, in location, spread and dependence, and with
/// fresh exact draws by a Kolmogorov-Smirnov test. Nothing depends on how well the kernel mixes.
/// A borderline result is tested again on more starts, for up to five stages, whose false alarms
/// together stay within the level.
#[derive(Clone, Debug)]
#[must_use]
pub struct Invariance {
    starts: usize,
    steps: usize,
    is_reversible: bool,
    level: f64,
    seed: u64,
}

impl Default for Invariance {
    fn default() -> Self {
        Self { starts: 20_000, steps: 5, is_reversible: false, level: DEFAULT_LEVEL, seed: 0 }
    }
}

impl Invariance {
    /// Sets the exact draws of the first stage, at least 500; 20,000 by default.
    pub fn starts(self, starts: usize) -> Self {
        Self { starts, ..self }
    }

    /// Sets the transitions from each start, up to 10,000; 5 by default.
    pub fn steps(self, steps: usize) -> Self {
        Self { steps, ..self }
    }

    /// Adds the rank test, which holds only for reversible kernels: Metropolis, NUTS or a single
    /// Gibbs block, but not a sweep over several blocks in a fixed order.
    pub fn reversible(self) -> Self {
        Self { is_reversible: true, ..self }
    }

    /// Sets the chance that a correct kernel fails.
    pub fn level(self, level: f64) -> Self {
        Self { level, ..self }
    }

    /// Sets the seed; 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Runs the test.
    pub fn test<K: Kernel>(&self, kernel: &K) -> Result<Verdict, Error> {
        check_level(self.level)?;
        check_count("starts", self.starts, 500, MOST_DRAWS)?;
        check_count("steps", self.steps, 1, 10_000)?;
        let gauge = catch_panic(|| Gauge::new(kernel, self.seed))?;
        // A stage is reached with chance `undecided` from the one before and has a threshold that
        // much larger, so each adds the same share of the level.
        let mut threshold = self.level / STAGES as f64;
        let undecided = threshold.powf(1.0 / STAGES as f64);
        let mut stage = 0;
        loop {
            let mut verdict = self.run_stage(&gauge, stage)?;
            verdict.threshold = threshold;
            stage += 1;
            let p_value = verdict.p_value();
            if p_value <= threshold || p_value > threshold + undecided || stage == STAGES {
                return Ok(verdict);
            }
            threshold /= undecided;
        }
    }

    fn run_stage<K: Kernel>(&self, gauge: &Gauge<K>, stage: u64) -> Result<Verdict, Error> {
        let starts = self.starts * if stage == 0 { 1 } else { GROWTH };
        let (width, places) = (gauge.names.len(), self.steps + 1);
        let mut differences = Differences::of(&[], gauge.features());
        let (mut excess, mut ranks) = (vec![0_i64; width * CELLS], vec![0_u64; width * places]);
        let work = |count, rng: &mut Stream| self.run_batch(gauge, count, rng);
        in_batches((self.seed, stage), (starts, BATCH), work, |batch| {
            differences.add(&batch.differences);
            let quantities = || (0..width).cycle();
            for ((end, fresh), quantity) in batch.ends.iter().zip(&batch.fresh).zip(quantities()) {
                excess[quantity * CELLS + end] += 1;
                excess[quantity * CELLS + fresh] -= 1;
            }
            batch
                .ranks
                .iter()
                .zip(quantities())
                .for_each(|(rank, quantity)| ranks[quantity * places + rank] += 1);
        })?;

        let mut checks = gauge.checks(&differences, starts);
        for (quantity, name) in gauge.names.iter().enumerate() {
            checks.push(kolmogorov_smirnov(name, &excess[quantity * CELLS..][..CELLS], starts));
            if self.is_reversible {
                checks.push(uniformity(name, &ranks[quantity * places..][..places], starts));
            }
        }
        let title = format!("Invariance over {starts} starts (stage {})", stage + 1);
        let mut verdict = Verdict::new(title, self.level, checks);
        if differences.are_all_zero() {
            verdict.doubts.push("No transition changed any test quantity.".into());
        }
        Ok(verdict)
    }

    fn run_batch<K: Kernel>(
        &self,
        gauge: &Gauge<K>,
        count: usize,
        rng: &mut Stream,
    ) -> Result<Batch, Error> {
        let mut states = gauge.exact(count, rng)?;
        let mut rows = vec![0.0; count * gauge.features()];
        gauge.add_features(&gauge.cells(&states)?, -1.0, &mut rows);
        for _ in 0..self.steps {
            gauge.kernel.step(&mut states, rng)?;
        }
        let ends = gauge.cells(&states)?;
        gauge.add_features(&ends, 1.0, &mut rows);
        let fresh = gauge.exact(count, rng)?;
        let ranks = if self.is_reversible { self.rank(gauge, &fresh, rng)? } else { Vec::new() };
        let differences = Differences::of(&rows, gauge.features());
        Ok(Batch { differences, ends, fresh: gauge.cells(&fresh)?, ranks })
    }

    /// Puts each exact draw at a random place in a chain, runs the kernel from it to both ends,
    /// and ranks it in that chain. Under a reversible kernel the rank is uniform.
    ///
    /// It ranks cells, not values: a rejected move may still round its state, always the same way.
    fn rank<K: Kernel>(
        &self,
        gauge: &Gauge<K>,
        exact: &[K::State],
        rng: &mut Stream,
    ) -> Result<Vec<usize>, Error> {
        let mut places: Vec<_> = exact.iter().map(|_| rng.random_range(0..=self.steps)).collect();
        // The draws are exchangeable, so sorting costs nothing and makes the chains that are
        // still running a slice.
        places.sort_unstable();
        let (width, origins) = (gauge.names.len(), gauge.cells(exact)?);
        let mut standings = vec![Standing::default(); origins.len()];
        let (mut backwards, mut forwards) = (exact.to_vec(), exact.to_vec());
        for step in 0..self.steps {
            let stopped = places.partition_point(|&place| place <= step);
            let running = places.partition_point(|&place| place + step < self.steps);
            for (first, states) in
                [(stopped, &mut backwards[stopped..]), (0, &mut forwards[..running])]
            {
                if !states.is_empty() {
                    gauge.kernel.step(states, rng)?;
                }
                for (at, cell) in (first * width..).zip(gauge.cells(states)?) {
                    standings[at].meet(origins[at] as f64, cell as f64);
                }
            }
        }
        Ok(standings.iter().map(|standing| standing.rank(rng)).collect())
    }
}

/// What one batch of starts showed; the vectors hold each start's quantities in turn.
struct Batch {
    differences: Differences,
    ends: Vec<usize>,
    fresh: Vec<usize>,
    ranks: Vec<usize>,
}

/// From the excess of one sample over the other in each cell. The p-value is the first term of
/// Kolmogorov's series, which bounds it from above; cells and ties only make it safer.
fn kolmogorov_smirnov(name: &str, excess: &[i64], count: usize) -> Check {
    let mut sum = 0;
    let running = excess.iter().map(|excess| {
        sum += excess;
        sum.abs()
    });
    let distance = running.max().unwrap_or(0) as f64 / count as f64;
    Check {
        name: format!("distribution of {name}"),
        detail: format!("{distance:.4} from that of exact draws"),
        z: None,
        p_value: (2.0 * (-(count as f64) * distance * distance).exp()).min(1.0),
    }
}

/// Pearson's test that all ranks are equally likely, on groups that expect at least 50 each.
fn uniformity(name: &str, counts: &[u64], total: usize) -> Check {
    let per_rank = total as f64 / counts.len() as f64;
    let groups = counts.chunks((50.0 / per_rank).ceil() as usize);
    let degrees = groups.len() - 1;
    let misfit = |group: &[u64]| {
        let expected = per_rank * group.len() as f64;
        (group.iter().sum::<u64>() as f64 - expected).powi(2) / expected
    };
    let statistic: f64 = groups.map(misfit).sum();
    Check {
        name: format!("rank of {name}"),
        detail: format!("chi-squared {statistic:.1} on {degrees} degrees of freedom"),
        z: None,
        // The only argument it refuses is a statistic of 0, a perfect fit.
        p_value: checked_gamma_ur(degrees as f64 / 2.0, statistic / 2.0).unwrap_or(1.0),
    }
}
