//! The estimates and diagnostics of one value.

use std::fmt;

use super::mixing::{Centred, mean, sum_pairs, variance};
use super::ranks::{Scores, Sorted, quantile};

/// Each half of a chain needs two draws to have a variance.
pub(super) const LEAST_LENGTH: usize = 4;

/// What the draws say about one value. Whatever is [undefined](Self::undefined) is NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// The mean.
    pub mean: f64,
    /// The standard deviation.
    pub sd: f64,
    /// The 5% quantile.
    pub q5: f64,
    /// The median.
    pub median: f64,
    /// The 95% quantile.
    pub q95: f64,
    /// The Monte Carlo standard error of the mean.
    pub mcse_mean: f64,
    /// The effective sample size of the mean.
    pub ess_mean: f64,
    /// The effective sample size of the rank-normalised draws.
    pub ess_bulk: f64,
    /// The smaller effective sample size of the 5% and 95% quantiles.
    pub ess_tail: f64,
    /// Rank-normalised split R-hat: the larger of that of the draws and of their distances from
    /// the median.
    pub rhat: f64,
    /// Why there are no diagnostics, if there are none.
    pub undefined: Option<Undefined>,
}

impl Estimate {
    /// The numbers of a summary's row, in the order of [`Summary::COLUMNS`](super::Summary::COLUMNS).
    pub fn numbers(&self) -> [f64; 9] {
        let Self { mean, sd, q5, median, q95, mcse_mean, ess_bulk, ess_tail, rhat, .. } = *self;
        [mean, sd, q5, median, q95, mcse_mean, ess_bulk, ess_tail, rhat]
    }
}

/// Why a value has no R-hat and no effective sample size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Undefined {
    /// A draw is NaN or infinite.
    NotFinite,
    /// The chains have fewer than 4 draws each.
    TooFewDraws,
    /// Every draw is the same.
    Constant,
    /// Every draw is the same, as it should be. This alone does not fail a fit.
    ConstantByConstruction,
}

impl fmt::Display for Undefined {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::NotFinite => "a draw is NaN or infinite",
            Self::TooFewDraws => "fewer than 4 draws a chain",
            Self::Constant => "every draw is the same",
            Self::ConstantByConstruction => "constant by construction",
        })
    }
}

const NOT_FINITE: Estimate = Estimate {
    mean: f64::NAN,
    sd: f64::NAN,
    q5: f64::NAN,
    median: f64::NAN,
    q95: f64::NAN,
    mcse_mean: f64::NAN,
    ess_mean: f64::NAN,
    ess_bulk: f64::NAN,
    ess_tail: f64::NAN,
    rhat: f64::NAN,
    undefined: Some(Undefined::NotFinite),
};

/// Scratch that serves one column after another.
#[derive(Default)]
pub(super) struct Estimator {
    values: Vec<f64>,
    series: Vec<f64>,
    sorted: Sorted,
    folded: Sorted,
}

impl Estimator {
    /// `scores` is for the draws that splitting keeps: all but the middle ones of odd chains.
    pub fn estimate(&mut self, column: &[f64], length: usize, scores: &Scores) -> Estimate {
        let Some((least, most)) = finite_range(column) else { return NOT_FINITE };
        let unit = unit(least, most);
        let kept = split_into(&mut self.values, column, length, 1.0 / unit);
        self.sorted.sort(&self.values, least / unit, most / unit);
        let [q5, median, q95] = [0.05, 0.5, 0.95].map(|at| quantile(&self.sorted.values, at));
        let located = Estimate {
            mean: unit * mean(&self.values),
            sd: unit * variance(&self.values).sqrt(),
            q5: unit * q5,
            median: unit * median,
            q95: unit * q95,
            ..NOT_FINITE
        };
        if length < LEAST_LENGTH {
            return Estimate { undefined: Some(Undefined::TooFewDraws), ..located };
        }
        self.sorted.keep_places_below(kept);
        if self.sorted.values[0] == self.sorted.values[kept - 1] {
            return Estimate { undefined: Some(Undefined::Constant), ..located };
        }

        let (half, values, series) = (length / 2, &mut self.values[..kept], &mut self.series);
        let [lower_ess, upper_ess] = [q5, q95].map(|bound| {
            series.clear();
            series.extend(values.iter().map(|&value| if value <= bound { 1.0 } else { 0.0 }));
            Centred::new(series, half).ess()
        });
        let ess_mean = Centred::new(values, half).ess();
        scores.assign(&self.sorted, series);
        let bulk = Centred::new(series, half);
        let (ess_bulk, bulk_rhat) = (bulk.ess(), bulk.rhat());
        self.sorted.fold_into(&mut self.folded);
        scores.assign(&self.folded, series);
        Estimate {
            mcse_mean: located.sd / ess_mean.sqrt(),
            ess_mean,
            ess_bulk,
            ess_tail: lower_ess.min(upper_ess),
            // `max` passes over the NaN of two values that are equally far from their median.
            rhat: bulk_rhat.max(Centred::new(series, half).rhat()),
            undefined: None,
            ..located
        }
    }
}

/// The least and the greatest value, if all are finite.
pub(super) fn finite_range(values: &[f64]) -> Option<(f64, f64)> {
    let (chunks, rest) = values.as_chunks::<8>();
    let (mut least, mut most) = ([values[0]; 8], [values[0]; 8]);
    for chunk in chunks {
        least = std::array::from_fn(|at| if chunk[at] < least[at] { chunk[at] } else { least[at] });
        most = std::array::from_fn(|at| if chunk[at] > most[at] { chunk[at] } else { most[at] });
    }
    let least = rest.iter().chain(&least).copied().fold(f64::INFINITY, f64::min);
    let most = rest.iter().chain(&most).copied().fold(f64::NEG_INFINITY, f64::max);
    (sum_pairs(values, values, |value, _| 0.0 * value) == 0.0).then_some((least, most))
}

/// A power of two near the largest magnitude. Dividing by it is exact, and keeps squares from
/// overflowing or vanishing whatever the units.
pub(super) fn unit(least: f64, most: f64) -> f64 {
    const EXPONENT: u64 = 0x7ff << 52;
    f64::from_bits(least.abs().max(most.abs()).to_bits() & EXPONENT).max(f64::MIN_POSITIVE)
}

/// Lays out the scaled halves of every chain, then the middle draws of odd chains. Returns how
/// many values the halves hold.
pub(super) fn split_into(split: &mut Vec<f64>, column: &[f64], length: usize, scale: f64) -> usize {
    let half = length / 2;
    split.clear();
    for chain in column.chunks_exact(length) {
        split.extend(chain[..half].iter().map(|value| value * scale));
        split.extend(chain[length - half..].iter().map(|value| value * scale));
    }
    let kept = split.len();
    if length % 2 == 1 {
        split.extend(column.chunks_exact(length).map(|chain| chain[half] * scale));
    }
    kept
}
