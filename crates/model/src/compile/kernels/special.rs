//! Special functions.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use crate::graph::Special;
use crate::lanes::Real;

pub(super) fn function(special: Special) -> fn(f64) -> f64 {
    match special {
        Special::Sin => f64::sin,
        Special::Cos => f64::cos,
        Special::Atan => f64::atan,
        Special::LnGamma => libm::lgamma,
        Special::Digamma => digamma,
        Special::Phi => phi,
        Special::LnPhi => ln_phi,
        Special::LnPhiSlope => ln_phi_slope,
    }
}

/// From the slope of Stirling's error, which the lanes need anyway.
fn digamma(x: f64) -> f64 {
    if x > 0.0 {
        return x.ln() - 0.5 / x + stirling_slope(x);
    }
    let angle = 0.5 * TAU * (x - x.round());
    if x <= 0.0 { digamma(1.0 - x) - 0.5 * TAU / angle.tan() } else { f64::NAN }
}

fn phi(x: f64) -> f64 {
    0.5 * libm::erfc(-x * FRAC_1_SQRT_2)
}

/// Below this `Φ` nears underflow, and its asymptotic series has converged.
const FAR_TAIL: f64 = -30.0;

/// `Φ(x)·|x| / φ(x)` in the far tail.
fn tail_series(x: f64) -> f64 {
    (1..10).rev().fold(1.0, |sum, term| 1.0 - f64::from(2 * term - 1) / (x * x) * sum)
}

fn ln_phi(x: f64) -> f64 {
    if x < FAR_TAIL {
        -0.5 * x * x + (tail_series(x) / (-x * TAU.sqrt())).ln()
    } else if x > 0.0 {
        (-phi(-x)).ln_1p()
    } else {
        phi(x).ln()
    }
}

fn ln_phi_slope(x: f64) -> f64 {
    if x < FAR_TAIL { -x / tail_series(x) } else { (-0.5 * x * x).exp() / (TAU.sqrt() * phi(x)) }
}

/// Stirling's series is exact to rounding from here on; smaller arguments are raised by as much.
const SHIFT: f64 = 12.0;
/// `B₂ₖ / (2k·(2k - 1))`, last first.
const STIRLING: [f64; 7] = [
    1.0 / 156.0,
    -691.0 / 360_360.0,
    1.0 / 1188.0,
    -1.0 / 1680.0,
    1.0 / 1260.0,
    -1.0 / 360.0,
    1.0 / 12.0,
];

/// `(x + 1)(x + 2)...(x + SHIFT - 1)` and its derivative.
#[inline(always)]
fn rising<R: Real>(x: R) -> (R, R) {
    let (mut product, mut slope) = (R::splat(1.0), R::splat(0.0));
    for step in 1..SHIFT as u32 {
        let factor = x + f64::from(step);
        (product, slope) = (product * factor, slope.mul_add(factor, product));
    }
    (product, slope)
}

#[inline(always)]
pub(super) fn stirling_error<R: Real>(x: R) -> R {
    let is_small = x.less(R::splat(SHIFT));
    let large = R::select(is_small, x + SHIFT, x);
    let (inverse, mut series) = (large.recip(), R::splat(0.0));
    for coefficient in STIRLING {
        series = series.mul_add(inverse * inverse, R::splat(coefficient));
    }
    let (square, product) = (large * large, rising(x).0);
    let fourth = square * square;
    // The powers of `large` go with the product, which keeps each logarithm small.
    let ratio = fourth * fourth * square * large / product;
    let correction = (x + 0.5) * (large / x).ln() + ratio.ln() - SHIFT;
    series * inverse + R::select(is_small, correction, R::splat(0.0))
}

#[inline(always)]
pub(super) fn stirling_slope<R: Real>(x: R) -> R {
    let is_small = x.less(R::splat(SHIFT));
    let large = R::select(is_small, x + SHIFT, x);
    let (inverse, mut series) = (large.recip(), R::splat(0.0));
    for (index, coefficient) in STIRLING.into_iter().enumerate() {
        series =
            series.mul_add(inverse * inverse, R::splat(coefficient * (2.0 * index as f64 - 13.0)));
    }
    let (product, slope) = rising(x);
    let correction = (large / x).ln() - (inverse + x.recip()) * 0.5 - slope / product;
    series * inverse * inverse + R::select(is_small, correction, R::splat(0.0))
}
