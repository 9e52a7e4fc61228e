//! Random draws that the blocks need and `rand_distr` lacks.

use std::f64::consts::PI;

use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};
use tercet_model::random::Stream;

/// Where the Pólya-Gamma density changes from one series to the other.
const JOIN: f64 = 0.64;
/// The mass of the left envelope without its tilt: `4·Φ(-1/√JOIN)`.
const LEVY_MASS: f64 = 0.422_599_094_667_421_4;

#[inline]
pub(crate) fn normal(rng: &mut Stream) -> f64 {
    rng.sample(StandardNormal)
}

#[inline]
pub(crate) fn exponential(rng: &mut Stream) -> f64 {
    rng.sample(Exp1)
}

/// Draws exactly from the Pólya-Gamma distribution `PG(trials, log_odds)`, in time linear in
/// `trials`; NaN unless `log_odds` is finite.
///
/// It is the alternating series method of Polson, Scott and Windle (2013), but the envelope's left
/// piece is not renormalised, which saves two normal integrals a draw.
pub fn sample_polya_gamma(trials: u32, log_odds: f64, rng: &mut Stream) -> f64 {
    if !log_odds.is_finite() {
        return f64::NAN;
    }
    let tilt = 0.5 * log_odds.abs();
    let rate = PI * PI / 8.0 + 0.5 * tilt * tilt;
    let is_steep = tilt * JOIN > 1.0;
    let odds_of_right = match is_steep {
        true => PI / (4.0 * rate) * (tilt - rate * JOIN).exp(),
        false => PI / (2.0 * LEVY_MASS * rate) * (-rate * JOIN).exp(),
    };
    let mut one = || loop {
        let is_right = rng.random::<f64>() * (1.0 + odds_of_right) > 1.0;
        let value = if is_right {
            JOIN + exponential(rng) / rate
        } else if is_steep {
            inverse_gaussian(tilt.recip(), rng)
        } else {
            JOIN / (1.0 + JOIN * levy_excess(rng)).powi(2)
        };
        let is_kept = is_right
            || if is_steep { value < JOIN } else { exponential(rng) > 0.5 * tilt * tilt * value };
        if is_kept && is_under_series(value, rng.random()) {
            return 0.25 * value;
        }
    };
    (0..trials).map(|_| one()).sum()
}

/// The excess of a normal over `1/√JOIN`, times that.
fn levy_excess(rng: &mut Stream) -> f64 {
    loop {
        let excess = exponential(rng);
        if excess * excess * JOIN <= 2.0 * exponential(rng) {
            return excess;
        }
    }
}

/// With shape 1 (Michael, Schucany and Haas 1976).
fn inverse_gaussian(mean: f64, rng: &mut Stream) -> f64 {
    let half = 0.5 * mean * normal(rng).powi(2);
    let ratio = 1.0 + half + (half * (2.0 + half)).sqrt();
    if rng.random::<f64>() * (1.0 + ratio) < ratio { mean / ratio } else { mean * ratio }
}

/// Whether `height` is under the series at `value`, as a share of its first term.
fn is_under_series(value: f64, height: f64) -> bool {
    // The second term is never above 0.006 of the first.
    if height < 0.994 {
        return true;
    }
    let decay = if value < JOIN { 2.0 / value } else { 0.5 * PI * PI * value };
    let term = |n: f64| (2.0 * n + 1.0) * (-n * (n + 1.0) * decay).exp();
    height < 1.0 - term(1.0) + term(2.0) - term(3.0)
}

/// A standard normal between two bounds, by the rejection methods of Robert (1995).
pub(crate) fn truncated_normal(lower: f64, upper: f64, rng: &mut Stream) -> f64 {
    if lower.is_nan() || upper.is_nan() || lower >= upper {
        return lower.midpoint(upper);
    }
    if upper < 0.0 {
        return -truncated_normal(-upper, -lower, rng);
    }
    let peak = lower.max(0.0);
    let rate = 0.5 * (peak + peak.hypot(2.0));
    loop {
        let (value, shortfall) = if (upper - lower) * rate < 2.0 {
            let value = lower + (upper - lower) * rng.random::<f64>();
            (value, 0.5 * (value - peak) * (value + peak))
        } else if lower > 0.0 {
            let value = lower + exponential(rng) / rate;
            (value, 0.5 * (value - rate).powi(2))
        } else {
            (normal(rng), 0.0)
        };
        if (lower..=upper).contains(&value) && (shortfall == 0.0 || exponential(rng) > shortfall) {
            return value;
        }
    }
}

/// An index drawn by its log weight, where NaN counts as `-inf`; `None` if none is finite. The
/// weights are overwritten.
#[inline]
pub(crate) fn category(log_weights: &mut [f64], rng: &mut Stream) -> Option<usize> {
    let largest = log_weights.iter().fold(f64::NEG_INFINITY, |a, &b| if b > a { b } else { a });
    largest.is_finite().then_some(())?;
    let mut total = 0.0;
    for weight in log_weights.iter_mut() {
        let gap = *weight - largest;
        total += if gap.is_nan() { 0.0 } else { gap.exp() };
        *weight = total;
    }
    let point = total * rng.random::<f64>();
    Some(log_weights[..log_weights.len() - 1].iter().filter(|&&sum| sum <= point).count())
}
