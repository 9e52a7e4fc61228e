//! Distributions on the whole line.

use std::f64::consts::{LN_2, PI};

use rand::RngExt;
use rand_distr::{Exp1, Open01, StandardNormal};

use super::incomplete::ln_beta_tail;
use super::{Draw, Family, OnScale, constructors};
use crate::builder::Expr;
use crate::graph::Map;
use crate::random::{Stream, sample_ln_gamma};

pub(super) const HALF_LN_TAU: f64 = 0.918_938_533_204_672_8;

/// `(x - location) / scale`, from the last two arguments; negated for the upper tail.
fn standardise<'m>(x: Expr<'m>, arguments: &[Expr<'m>], is_upper: bool) -> Expr<'m> {
    let (location, scale) = (arguments[arguments.len() - 2], arguments[arguments.len() - 1]);
    (if is_upper { location - x } else { x - location }) / scale
}

/// `ln(1 + z²)`, without overflow for huge `z`.
fn ln_1p_square(z: Expr<'_>) -> Expr<'_> {
    z.builder.map(Map::Ln1pSquare, &[z])
}

pub(super) const NORMAL: Family = Family {
    log_density: |x, a| {
        (x - a[0]).square() * (a[1].recip().square() * -0.5) - a[1].ln() - HALF_LN_TAU
    },
    log_tail: Some(|x, a, is_upper| standardise(x, a, is_upper).ln_phi()),
    location_scale: Some(OnScale::Plain),
    draw: Some(Draw::Scalar(|a, rng| Some(a[0] + a[1] * rng.sample::<f64, _>(StandardNormal)))),
    ..Family::BASE
};

constructors! {
    /// The normal distribution.
    Normal {
        /// By its standard deviation.
        new(mean: Real, sd: Positive) = NORMAL;
        /// By its variance.
        with_variance(mean: Real, variance: Positive) =
            Family { canonical: |a| a[1] = a[1].sqrt(), ..NORMAL };
        /// By its precision, the inverse of the variance.
        with_precision(mean: Real, precision: Positive) =
            Family { canonical: |a| a[1] = a[1].sqrt().recip(), ..NORMAL };
    }
}

pub(super) fn draw_student(degrees: f64, rng: &mut Stream) -> f64 {
    let log_precision = sample_ln_gamma(0.5 * degrees, rng) - (0.5 * degrees).ln();
    rng.sample::<f64, _>(StandardNormal) * (-0.5 * log_precision).exp()
}

/// `ln P(|T| > |z|)`, or with `false` its complement.
pub(super) fn ln_student_outside<'m>(z: Expr<'m>, degrees: Expr<'m>, is_outside: bool) -> Expr<'m> {
    let log_odds = degrees.ln() - z.abs().ln() * 2.0;
    ln_beta_tail(degrees * 0.5, z.sibling(0.5), log_odds, !is_outside)
}

pub(super) const STUDENT: Family = Family {
    log_density: |x, a| {
        let (z, half) = ((x - a[1]) / (a[2] * a[0].sqrt()), a[0] * 0.5);
        let constant = half.ln_rising_excess(x.sibling(0.5)) - a[2].ln() - HALF_LN_TAU;
        ln_1p_square(z) * -(half + 0.5) + constant
    },
    log_tail: Some(|x, a, is_upper| {
        let z = standardise(x, a, is_upper);
        let beyond = ln_student_outside(z, a[0], true) - LN_2;
        // At the centre the incomplete beta function has no usable derivative.
        let height = ((a[0] * 0.5).ln_rising_excess(x.sibling(0.5)) - HALF_LN_TAU).exp();
        let away = z.less(0.0).select(beyond, beyond.ln_1m_exp());
        z.abs().less(1e-9).select((z * height + 0.5).ln(), away)
    }),
    location_scale: Some(OnScale::Plain),
    draw: Some(Draw::Scalar(|a, rng| Some(a[1] + a[2] * draw_student(a[0], rng)))),
    ..Family::BASE
};

constructors! {
    /// Student's t distribution.
    StudentT {
        /// By its degrees of freedom, location and scale.
        new(degrees: Positive, location: Real, scale: Positive) = STUDENT;
    }
}

pub(super) const CAUCHY: Family = Family {
    log_density: |x, a| -ln_1p_square(standardise(x, a, false)) - a[1].ln() - PI.ln(),
    log_tail: Some(|x, a, is_upper| {
        let z = standardise(x, a, is_upper);
        let beyond = z.abs().recip().atan() / PI;
        let far = z.less(0.0).select(beyond.ln(), (-beyond).ln_1p());
        z.abs().less(1.0).select((z.atan() / PI + 0.5).ln(), far)
    }),
    location_scale: Some(OnScale::Plain),
    draw: Some(Draw::Scalar(|a, rng| Some(a[0] + a[1] * draw_student(1.0, rng)))),
    ..Family::BASE
};

constructors! {
    /// The Cauchy distribution.
    Cauchy {
        /// By its location and scale.
        new(location: Real, scale: Positive) = CAUCHY;
    }
}

constructors! {
    /// The Laplace, or double exponential, distribution.
    Laplace {
        /// By its location and scale.
        new(location: Real, scale: Positive) = Family {
            log_density: |x, a| -(x - a[0]).abs() / a[1] - a[1].ln() - LN_2,
            log_tail: Some(|x, a, is_upper| {
                let z = standardise(x, a, is_upper);
                z.less(0.0).select(z - LN_2, ((-z).exp() * -0.5).ln_1p())
            }),
            location_scale: Some(OnScale::Plain),
            draw: Some(Draw::Scalar(|a, rng| {
                Some(a[0] + a[1] * (rng.sample::<f64, _>(Exp1) - rng.sample::<f64, _>(Exp1)))
            })),
            ..Family::BASE
        };
    }
}

constructors! {
    /// The logistic distribution.
    Logistic {
        /// By its location and scale.
        new(location: Real, scale: Positive) = Family {
            log_density: |x, a| {
                let half = standardise(x, a, false) * 0.5;
                half.log_add_exp(-half) * -2.0 - a[1].ln()
            },
            log_tail: Some(|x, a, is_upper| standardise(x, a, is_upper).logistic().ln()),
            location_scale: Some(OnScale::Plain),
            draw: Some(Draw::Scalar(|a, rng| {
                let uniform: f64 = rng.sample(Open01);
                Some(a[0] + a[1] * (uniform / (1.0 - uniform)).ln())
            })),
            ..Family::BASE
        };
    }
}
