//! The joint-distribution test of Geweke (2004), "Getting it right".

use super::kernel::{Differences, Gauge, in_batches};
use super::verdict::{DEFAULT_LEVEL, check_level};
use super::{Kernel, Verdict};
use crate::Error;
use crate::engines::catch_panic;
use crate::error::check_count;
use crate::model::random::Stream;
use crate::run::MOST_DRAWS;

const BATCH: usize = 64;

/// A [`Kernel`] whose state holds parameters and data. Its exact draws come from the prior and
/// then the likelihood, and its step updates the parameters given the data.
///
/// Measure the data too: a sweep that ignores them preserves the prior.
pub trait Joint: Kernel {
    /// Replaces the data with a draw from the likelihood at the state's parameters.
    fn redraw_data(&self, state: &mut Self::State, rng: &mut Stream) -> Result<(), Error>;
}

/// Tests that sweeps, alternating with fresh data, keep the joint distribution of parameters and
/// data. An error that one sweep barely shows builds up over many.
///
/// Geweke runs one long chain, whose standard error fails when it mixes slowly. This runs many
/// from exact draws, whose averages are independent however they mix.
#[derive(Clone, Debug)]
#[must_use]
pub struct Geweke {
    chains: usize,
    sweeps: usize,
    level: f64,
    seed: u64,
}

impl Default for Geweke {
    fn default() -> Self {
        Self { chains: 1_000, sweeps: 100, level: DEFAULT_LEVEL, seed: 0 }
    }
}

impl Geweke {
    /// Sets the number of chains, at least 200; 1,000 by default.
    pub fn chains(self, chains: usize) -> Self {
        Self { chains, ..self }
    }

    /// Sets the sweeps of each chain; 100 by default.
    pub fn sweeps(self, sweeps: usize) -> Self {
        Self { sweeps, ..self }
    }

    /// Sets the chance that a correct sweep fails.
    pub fn level(self, level: f64) -> Self {
        Self { level, ..self }
    }

    /// Sets the seed; 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Runs the test.
    pub fn test<J: Joint>(&self, joint: &J) -> Result<Verdict, Error> {
        check_level(self.level)?;
        check_count("chains", self.chains, 200, MOST_DRAWS)?;
        check_count("sweeps", self.sweeps, 1, MOST_DRAWS)?;
        let gauge = catch_panic(|| Gauge::new(joint, self.seed))?;
        let (mut differences, mut has_moved) = (Differences::of(&[], gauge.features()), false);
        let work = |count, rng: &mut Stream| self.run_batch(&gauge, count, rng);
        in_batches((self.seed, 0), (self.chains, BATCH), work, |(more, moved)| {
            differences.add(&more);
            has_moved |= moved;
        })?;
        let title = format!("Geweke's test over {} chains of {} sweeps", self.chains, self.sweeps);
        let mut verdict = Verdict::new(title, self.level, gauge.checks(&differences, self.chains));
        if !has_moved {
            verdict.doubts.push("No sweep changed any test quantity.".into());
        }
        Ok(verdict)
    }

    /// Each chain's average features less those of as many exact draws, and whether a sweep moved.
    fn run_batch<J: Joint>(
        &self,
        gauge: &Gauge<J>,
        count: usize,
        rng: &mut Stream,
    ) -> Result<(Differences, bool), Error> {
        let mut states = gauge.exact(count, rng)?;
        let mut rows = vec![0.0; count * gauge.features()];
        let (weight, mut has_moved) = (1.0 / self.sweeps as f64, false);
        for _ in 0..self.sweeps {
            let before = if has_moved { None } else { Some(gauge.cells(&states)?) };
            gauge.kernel.step(&mut states, rng)?;
            let after = gauge.cells(&states)?;
            has_moved = before.is_none_or(|before| before != after);
            gauge.add_features(&after, weight, &mut rows);
            gauge.add_features(&gauge.cells(&gauge.exact(count, rng)?)?, -weight, &mut rows);
            states.iter_mut().try_for_each(|state| gauge.kernel.redraw_data(state, rng))?;
        }
        Ok((Differences::of(&rows, gauge.features()), has_moved))
    }
}
