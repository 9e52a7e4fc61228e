//! The ranks of true values among posterior draws, and whether they are uniform.

use std::fmt;

use rand::RngExt;
use rayon::prelude::*;

use super::bands::Uniform;
use super::{Check, ROUNDING, Verdict};
use crate::Error;
use crate::model::random::Stream;

/// A true value is ranked among 99 draws.
pub(super) const RANKS: usize = 100;

/// How one value stands among the others it has met.
#[derive(Clone, Copy, Default)]
pub(super) struct Standing {
    below: usize,
    tied: usize,
}

impl Standing {
    pub fn meet(&mut self, own: f64, other: f64) {
        let is_tied = other == own || (other / own - 1.0).abs() <= ROUNDING;
        self.below += usize::from(other < own && !is_tied);
        self.tied += usize::from(is_tied);
    }

    /// Its rank from 0, with ties broken at random so that discrete values rank uniformly too.
    pub fn rank(&self, rng: &mut Stream) -> usize {
        self.below + rng.random_range(0..=self.tied)
    }
}

/// The result of a [`Calibration`](super::Calibration). It prints its verdict.
#[derive(Debug)]
#[must_use = "a failed test is a verdict, not an error"]
pub struct Ranks {
    names: Vec<String>,
    /// The ranks of each quantity, over the replications that gave any.
    ranks: Vec<Vec<usize>>,
    failures: Vec<(usize, Error)>,
    unreliable: usize,
    band: Vec<(f64, f64)>,
    verdict: Verdict,
}

impl Ranks {
    pub(super) fn new(
        names: Vec<String>,
        ranks: Vec<Vec<usize>>,
        failures: Vec<(usize, Error)>,
        unreliable: usize,
        level: f64,
    ) -> Self {
        let (total, failed) = (ranks[0].len(), failures.len());
        let (mut checks, mut band) = (Vec::new(), Vec::new());
        if total > 0 {
            let uniform = Uniform::new(total, RANKS);
            checks = names
                .par_iter()
                .zip(&ranks)
                .map(|(name, ranks)| check(name, ranks, &uniform))
                .collect();
            let counts = uniform.band(level / names.len() as f64).into_iter().enumerate();
            band.extend(counts.map(|(rank, counts)| {
                (difference(rank, *counts.start(), total), difference(rank, *counts.end(), total))
            }));
        }
        let title = format!(
            "Calibration over {} replications ({failed} failed, {unreliable} unreliable)",
            total + failed
        );
        let mut verdict = Verdict::new(title, level, checks);
        verdict.doubts.extend(failures.first().map(|(replication, error)| {
            let number = replication + 1;
            format!(
                "The failed replications may hide an error. The first, number {number}: {error}"
            )
        }));
        Self { names, ranks, failures, unreliable, band, verdict }
    }

    /// Whether the ranks are uniform. It does not pass if any replication failed.
    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }

    /// The test quantities: the model's values, then `log likelihood`.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The ranks, from 0 to 99, of one quantity's true values.
    pub fn of(&self, name: &str) -> Result<&[usize], Error> {
        let index = self.names.iter().position(|known| known == name);
        Ok(&self.ranks[index.ok_or_else(|| Error::UnknownName { name: name.into() })?])
    }

    /// The replications, indexed from 0, that gave no ranks, and why.
    pub fn failures(&self) -> &[(usize, Error)] {
        &self.failures
    }

    /// How many fits were marked unreliable. Their ranks count like any others.
    pub fn unreliable(&self) -> usize {
        self.unreliable
    }

    /// The ECDF of a quantity's ranks less the uniform one, at fractional ranks 0.01 to 0.99.
    pub fn ecdf_difference(&self, name: &str) -> Result<Vec<f64>, Error> {
        let ranks = self.of(name)?;
        let running = running_counts(ranks).into_iter().enumerate();
        Ok(running.map(|(rank, count)| difference(rank, count, ranks.len())).collect())
    }

    /// The lower and upper bounds of [`ecdf_difference`](Self::ecdf_difference). They hold at all
    /// ranks and for all quantities at once, so a curve leaves them just when its check fails.
    pub fn band(&self) -> &[(f64, f64)] {
        &self.band
    }
}

impl fmt::Display for Ranks {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.verdict.fmt(formatter)
    }
}

fn difference(rank: usize, count: usize, total: usize) -> f64 {
    count as f64 / total as f64 - (rank + 1) as f64 / RANKS as f64
}

/// How many ranks are at most 0, 1, ... 98.
fn running_counts(ranks: &[usize]) -> Vec<usize> {
    let mut counts = vec![0; RANKS];
    ranks.iter().for_each(|&rank| counts[rank] += 1);
    for rank in 1..RANKS {
        counts[rank] += counts[rank - 1];
    }
    counts.truncate(RANKS - 1);
    counts
}

fn check(name: &str, ranks: &[usize], uniform: &Uniform) -> Check {
    let running = running_counts(ranks);
    let percent = |count: usize| 100.0 * count as f64 / ranks.len() as f64;
    let (covered, below) = (percent(running[94] - running[4]), percent(running[49]));
    Check {
        name: format!("ranks of {name}"),
        detail: format!(
            "truth in the 90% interval {covered:.0}% of the time, below the median {below:.0}%"
        ),
        z: None,
        p_value: uniform.p_value(&running),
    }
}
