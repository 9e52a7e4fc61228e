//! Distributions on the positive half-line.

use std::f64::consts::{FRAC_2_PI, LN_2};

use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};

use super::incomplete::ln_gamma_tail;
use super::real::{CAUCHY, NORMAL, STUDENT, draw_student, ln_student_outside};
use super::{Draw, Family, OnScale, Support, constructors};
use crate::builder::Expr;
use crate::random::sample_ln_gamma;

const NOT_NEGATIVE: Family =
    Family { support: |a| Support::above(a[0].sibling(0.0)), ..Family::BASE };
const POSITIVE: Family =
    Family { support: |a| Support::above(a[0].sibling(0.0)).open(), ..Family::BASE };

/// A tail from the log of the upper one.
fn from_upper(log_upper: Expr<'_>, is_upper: bool) -> Expr<'_> {
    if is_upper { log_upper } else { log_upper.ln_1m_exp() }
}

/// `e^log_value`, kept inside the support where it would round to zero.
fn positive(log_value: f64) -> Option<f64> {
    Some(log_value.exp().clamp(f64::MIN_POSITIVE, f64::MAX))
}

constructors! {
    /// The absolute value of a normal about zero.
    HalfNormal {
        /// By the standard deviation of the whole normal.
        new(scale: Positive) = Family {
            log_density: |x, a| (NORMAL.log_density)(x, &[x.sibling(0.0), a[0]]) + LN_2,
            log_tail: Some(|x, a, is_upper| from_upper((-x / a[0]).ln_phi() + LN_2, is_upper)),
            draw: Some(Draw::Scalar(|a, rng| Some(a[0] * rng.sample::<f64, _>(StandardNormal).abs()))),
            ..NOT_NEGATIVE
        };
    }
}

constructors! {
    /// The absolute value of a Student's t about zero.
    HalfStudentT {
        /// By its degrees of freedom and scale.
        new(degrees: Positive, scale: Positive) = Family {
            log_density: |x, a| (STUDENT.log_density)(x, &[a[0], x.sibling(0.0), a[1]]) + LN_2,
            log_tail: Some(|x, a, is_upper| ln_student_outside(x / a[1], a[0], is_upper)),
            draw: Some(Draw::Scalar(|a, rng| Some(a[1] * draw_student(a[0], rng).abs()))),
            ..NOT_NEGATIVE
        };
    }
}

constructors! {
    /// The absolute value of a Cauchy about zero.
    HalfCauchy {
        /// By its scale, which is its median.
        new(scale: Positive) = Family {
            log_density: |x, a| (CAUCHY.log_density)(x, &[x.sibling(0.0), a[0]]) + LN_2,
            log_tail: Some(|x, a, is_upper| {
                ((if is_upper { a[0] / x } else { x / a[0] }).atan() * FRAC_2_PI).ln()
            }),
            draw: Some(Draw::Scalar(|a, rng| Some(a[0] * draw_student(1.0, rng).abs()))),
            ..NOT_NEGATIVE
        };
    }
}

constructors! {
    /// A value whose logarithm is normal.
    LogNormal {
        /// By the mean and standard deviation of the logarithm.
        new(log_mean: Real, log_sd: Positive) = Family {
            log_density: |x, a| (NORMAL.log_density)(x.ln(), a) - x.ln(),
            log_tail: Some(|x, a, is_upper| {
                ((x.ln() - a[0]) / a[1] * if is_upper { -1.0 } else { 1.0 }).ln_phi()
            }),
            location_scale: Some(OnScale::Log),
            draw: Some(Draw::Scalar(|a, rng| positive(a[0] + a[1] * rng.sample::<f64, _>(StandardNormal)))),
            ..POSITIVE
        };
    }
}

const EXPONENTIAL: Family = Family {
    log_density: |x, a| a[0].ln() - x * a[0],
    log_tail: Some(|x, a, is_upper| from_upper(-x * a[0], is_upper)),
    draw: Some(Draw::Scalar(|a, rng| Some(rng.sample::<f64, _>(Exp1) / a[0]))),
    ..NOT_NEGATIVE
};

constructors! {
    /// The exponential distribution.
    Exponential {
        /// By its rate, the inverse of its mean.
        with_rate(rate: Positive) = EXPONENTIAL;
        /// By its scale, which is its mean.
        with_scale(scale: Positive) = Family { canonical: |a| a[0] = a[0].recip(), ..EXPONENTIAL };
    }
}

const GAMMA: Family = Family {
    log_density: |x, a| (a[0] - 1.0) * x.ln() - x * a[1] + (a[0] * a[1].ln() - a[0].ln_gamma()),
    log_tail: Some(|x, a, is_upper| ln_gamma_tail(a[0], x * a[1], is_upper)),
    draw: Some(Draw::Scalar(|a, rng| positive(sample_ln_gamma(a[0], rng) - a[1].ln()))),
    ..POSITIVE
};

constructors! {
    /// The gamma distribution.
    Gamma {
        /// With mean `shape / rate`.
        with_rate(shape: Positive, rate: Positive) = GAMMA;
        /// With mean `shape · scale`.
        with_scale(shape: Positive, scale: Positive) =
            Family { canonical: |a| a[1] = a[1].recip(), ..GAMMA };
    }
}

constructors! {
    /// A value whose inverse has a gamma distribution.
    InverseGamma {
        /// With mean `scale / (shape - 1)`. The scale is the rate of the inverse.
        with_scale(shape: Positive, scale: Positive) = Family {
            log_density: |x, a| (GAMMA.log_density)(x.recip(), a) - x.ln() * 2.0,
            log_tail: Some(|x, a, is_upper| ln_gamma_tail(a[0], a[1] / x, !is_upper)),
            draw: Some(Draw::Scalar(|a, rng| positive(a[1].ln() - sample_ln_gamma(a[0], rng)))),
            ..POSITIVE
        };
    }
}

/// The log of Weibull's cumulative hazard.
fn log_hazard<'m>(x: Expr<'m>, arguments: &[Expr<'m>]) -> Expr<'m> {
    (x.ln() - arguments[1].ln()) * arguments[0]
}

constructors! {
    /// The Weibull distribution.
    Weibull {
        /// With survival function `exp(-(x / scale)^shape)`.
        with_scale(shape: Positive, scale: Positive) = Family {
            log_density: |x, a| log_hazard(x, a) - log_hazard(x, a).exp() - x.ln() + a[0].ln(),
            log_tail: Some(|x, a, is_upper| from_upper(-log_hazard(x, a).exp(), is_upper)),
            draw: Some(Draw::Scalar(|a, rng| positive(a[1].ln() + rng.sample::<f64, _>(Exp1).ln() / a[0]))),
            ..POSITIVE
        };
    }
}
