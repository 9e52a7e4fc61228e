//! Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024).

use crate::Error;
use crate::model::lanes::{Kernel, LANES, Lanes, Level, Wide};

const LEAST_TAIL: usize = 5;
pub(crate) const LEAST_DRAWS: usize = 5 * LEAST_TAIL;
/// Weights whose logs differ by less than this are equal but for rounding. Logs of ratios have no
/// units, so the bound is a relative one.
const FLAT_TAIL: f64 = 1e-8;

/// Importance weights whose largest are replaced by the quantiles of a fitted Pareto tail.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Psis {
    /// The logs of the smoothed weights, which sum to 1.
    pub log_weights: Vec<f64>,
    /// The shape of the tail: the weights have fewer than `1 / k` moments. It is `-inf` if the
    /// largest weights are equal, as under an exact proposal, and `inf` if no tail fits.
    pub k: f64,
}

impl Psis {
    /// Smooths the log ratios, target over proposal, of 25 or more independent draws.
    pub fn new(log_ratios: &[f64]) -> Result<Self, Error> {
        Self::with_efficiency(log_ratios, 1.0)
    }

    /// Smooths the log ratios of dependent draws, whose ESS is `efficiency` times their number.
    pub fn with_efficiency(log_ratios: &[f64], efficiency: f64) -> Result<Self, Error> {
        let largest = check(log_ratios, efficiency)?;
        let count = log_ratios.len();
        let mut log_weights: Vec<_> = log_ratios.iter().map(|ratio| ratio - largest).collect();
        let mut order: Vec<_> = (0..count).collect();
        let by_weight =
            |a: &usize, b: &usize| log_weights[*a].total_cmp(&log_weights[*b]).then(a.cmp(b));
        let (_, &mut cutoff, tail) =
            order.select_nth_unstable_by(count - tail_length(count, efficiency) - 1, by_weight);
        tail.sort_unstable_by(by_weight);

        let mut smoothed: Vec<_> = tail.iter().map(|&at| log_weights[at]).collect();
        let k = smooth_tail(&mut smoothed, log_weights[cutoff]);
        tail.iter().zip(smoothed).for_each(|(&at, weight)| log_weights[at] = weight);
        let total = log_weights.iter().map(|weight| weight.exp()).sum::<f64>().ln();
        log_weights.iter_mut().for_each(|weight| *weight -= total);
        Ok(Self { log_weights, k })
    }

    /// The largest `k` at which this many draws give a usable estimate; at most 0.7.
    pub fn most_k(&self) -> f64 {
        most_k(self.log_weights.len())
    }

    /// Whether `k` is at most [`most_k`](Self::most_k).
    pub fn is_reliable(&self) -> bool {
        self.k <= self.most_k()
    }

    /// The number of equally weighted draws that the weights are worth.
    pub fn ess(&self) -> f64 {
        1.0 / self.log_weights.iter().map(|weight| (2.0 * weight).exp()).sum::<f64>()
    }
}

/// Returns the largest log ratio, if the input is usable.
fn check(log_ratios: &[f64], efficiency: f64) -> Result<f64, Error> {
    if !(efficiency > 0.0 && efficiency.is_finite()) {
        return Err(Error::setting(
            "efficiency",
            format!("is {efficiency}; pass a positive number"),
        ));
    }
    let largest = log_ratios.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let bad = log_ratios.iter().position(|&ratio| ratio.is_nan() || ratio == f64::INFINITY);
    let problem = match (bad, log_ratios.len()) {
        (Some(at), _) => {
            format!("is {} at draw {}; each must be finite or -inf", log_ratios[at], at + 1)
        }
        (_, count) if count < LEAST_DRAWS => {
            format!("has {count} values; a tail needs at least 25")
        }
        _ if largest.is_infinite() => {
            "is -inf throughout: the proposal misses the target".to_owned()
        }
        _ => return Ok(largest),
    };
    Err(Error::setting("log_ratios", problem))
}

pub(crate) fn most_k(draws: usize) -> f64 {
    (1.0 - 1.0 / (draws as f64).log10()).min(0.7)
}

/// How many of the largest weights are smoothed.
pub(crate) fn tail_length(draws: usize, efficiency: f64) -> usize {
    let size = draws as f64;
    ((size / 5.0).min(3.0 * (size / efficiency).sqrt()).ceil() as usize).max(LEAST_TAIL)
}

/// Replaces the log weights above `cutoff`, which rise to 0, by the fitted quantiles, and returns
/// the shape.
pub(crate) fn smooth_tail(tail: &mut [f64], cutoff: f64) -> f64 {
    if tail[0] > -FLAT_TAIL {
        return f64::NEG_INFINITY;
    }
    let floor = cutoff.exp();
    let excesses: Vec<_> = tail.iter().map(|weight| weight.exp() - floor).collect();
    let Some((k, scale)) = fit_pareto(&excesses) else { return f64::INFINITY };
    for (rank, weight) in tail.iter_mut().enumerate() {
        let exponential = -(-(rank as f64 + 0.5) / excesses.len() as f64).ln_1p();
        let excess = if k == 0.0 { exponential } else { (k * exponential).exp_m1() / k };
        *weight = (floor + scale * excess).ln().min(0.0);
    }
    k
}

/// `Σ ln(1 + factor·value)`, which is most of the work of cross-validation.
struct SumOfLogs<'a>(&'a [Lanes], f64);

impl Kernel for SumOfLogs<'_> {
    type Output = f64;

    #[inline(always)]
    fn run<R: Wide>(self) -> f64 {
        let mut sum = R::splat(0.0);
        for &values in R::view(self.0) {
            sum += (values * self.1).ln_1p();
        }
        sum.total()
    }
}

/// The shape and scale of a generalised Pareto distribution for sorted excesses, by Zhang and
/// Stephens (2009), with the shape drawn towards 0.5 by a prior worth ten values.
fn fit_pareto(excesses: &[f64]) -> Option<(f64, f64)> {
    let size = excesses.len() as f64;
    let (quartile, largest) = (excesses[(size / 4.0 - 0.5) as usize], excesses[excesses.len() - 1]);
    let mut padded = vec![Lanes::ZERO; excesses.len().div_ceil(LANES)];
    Lanes::flatten_mut(&mut padded)[..excesses.len()].copy_from_slice(excesses);
    let level = Level::best();
    let shape = |rate: f64| level.run(SumOfLogs(&padded, -rate)) / size;
    let points = 30 + size.sqrt() as usize;
    let grid: Vec<_> = (0..points)
        .map(|point| {
            let step = 1.0 - (points as f64 / (point as f64 + 0.5)).sqrt();
            let rate = 1.0 / largest + step / (3.0 * quartile);
            let k = shape(rate);
            (rate, size * ((-rate / k).ln() - k - 1.0))
        })
        .collect();
    let best = grid.iter().map(|point| point.1).fold(f64::NEG_INFINITY, f64::max);
    let weighted = grid.iter().map(|&(rate, likelihood)| (rate, (likelihood - best).exp()));
    let (sum, total) = weighted
        .fold((0.0, 0.0), |(sum, total), (rate, weight)| (sum + rate * weight, total + weight));
    let rate = sum / total;
    let k = shape(rate);
    k.is_finite().then(|| ((size * k + 5.0) / (size + 10.0), -k / rate))
}
