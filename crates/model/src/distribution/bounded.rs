//! Distributions on an interval, and the flat prior.

use rand::RngExt;

use super::incomplete::ln_beta_tail;
use super::{Distribution, Draw, Family, Support, constructors};
use crate::builder::Expr;
use crate::random::{Stream, sample_ln_gamma};

pub(super) fn ln_beta<'m>(a: Expr<'m>, b: Expr<'m>) -> Expr<'m> {
    a.ln_gamma() + b.ln_gamma() - (a + b).ln_gamma()
}

/// Draws the log odds of a beta variable, which stay finite at tiny shapes.
pub(super) fn draw_beta_log_odds(a: f64, b: f64, rng: &mut Stream) -> f64 {
    sample_ln_gamma(a, rng) - sample_ln_gamma(b, rng)
}

constructors! {
    /// The beta distribution.
    Beta {
        /// With mean `alpha / (alpha + beta)`.
        new(alpha: Positive, beta: Positive) = Family {
            support: |a| Support::between(a[0].sibling(0.0), a[0].sibling(1.0)).open(),
            log_density: |x, a| (a[0] - 1.0) * x.ln() + (a[1] - 1.0) * (-x).ln_1p() - ln_beta(a[0], a[1]),
            log_tail: Some(|x, a, is_upper| ln_beta_tail(a[0], a[1], x.logit(), is_upper)),
            draw: Some(Draw::Scalar(|a, rng| {
                let value = 1.0 / (1.0 + (-draw_beta_log_odds(a[0], a[1], rng)).exp());
                Some(value.clamp(f64::MIN_POSITIVE, 1_f64.next_down()))
            })),
            ..Family::BASE
        };
    }
}

constructors! {
    /// The uniform distribution.
    Uniform {
        /// Between two bounds, which may depend on parameters.
        new(lower: Real, upper: Real) = Family {
            support: |a| Support::between(a[0], a[1]),
            log_density: |_, a| -(a[1] - a[0]).ln(),
            log_tail: Some(|x, a, is_upper| {
                ((if is_upper { a[1] - x } else { x - a[0] }) / (a[1] - a[0])).ln()
            }),
            draw: Some(Draw::Scalar(|a, rng| Some(a[0] + (a[1] - a[0]) * rng.random::<f64>()))),
            ..Family::BASE
        };
    }
}

constructors! {
    /// A density of 1 everywhere, in the parameter as written. Bounds do not rescale it.
    Flat {
        /// On the whole line.
        new() = Family::BASE;
    }
}

impl Flat {
    /// On the positive half-line.
    pub fn positive<'m>() -> Distribution<'m> {
        Self::new().above(0.0)
    }
}
