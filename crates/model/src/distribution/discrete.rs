//! Distributions on whole numbers.

use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use rand_distr::Open01;

use super::incomplete::{ln_beta_tail, ln_gamma_tail};
use super::{Draw, Family, Support, constructors};
use crate::builder::Expr;
use crate::graph::Shape;
use crate::random::{Stream, sample_ln_gamma};

const COUNT: Family =
    Family { support: |a| Support::above(a[0].sibling(0.0)).discrete(), ..Family::BASE };

fn up_to(most: Expr<'_>) -> Support<'_> {
    Support::between(most.sibling(0.0), most).discrete()
}

pub(super) fn ln_factorial(count: Expr<'_>) -> Expr<'_> {
    (count + 1.0).ln_gamma()
}

pub(super) fn draw_binomial(trials: f64, probability: f64, rng: &mut Stream) -> Option<f64> {
    Some(rng.sample(rand_distr::Binomial::new(trials as u64, probability).ok()?) as f64)
}

pub(super) fn draw_category(weights: &[f64], rng: &mut Stream) -> Option<usize> {
    Some(rng.sample(WeightedIndex::new(weights).ok()?))
}

fn draw_poisson(mean: f64, rng: &mut Stream) -> Option<f64> {
    if mean == 0.0 { Some(0.0) } else { Some(rng.sample(rand_distr::Poisson::new(mean).ok()?)) }
}

const BERNOULLI: Family = Family {
    support: |a| up_to(a[0].sibling(1.0)),
    log_density: |y, a| match a[0].as_symmetric_link() {
        // One evaluation of the link serves both outcomes.
        Some((predictor, link)) => (-link(predictor * (1.0 - y * 2.0))).ln_1p(),
        None => y.weigh(a[0].ln()) + (1.0 - y).weigh((-a[0]).ln_1p()),
    },
    log_tail: Some(|_, a, is_upper| if is_upper { a[0].ln() } else { (-a[0]).ln_1p() }),
    draw: Some(Draw::Scalar(|a, rng| draw_binomial(1.0, a[0], rng))),
    ..Family::BASE
};

constructors! {
    /// One trial, with outcome 0 or 1.
    Bernoulli {
        /// By the probability of 1.
        new(probability: Probability) = BERNOULLI;
        /// By its log odds.
        logit(log_odds: Real) = Family { canonical: |a| a[0] = a[0].logistic(), ..BERNOULLI };
        /// By its standard normal quantile.
        probit(quantile: Real) = Family { canonical: |a| a[0] = a[0].phi(), ..BERNOULLI };
    }
}

const BINOMIAL: Family = Family {
    support: |a| up_to(a[0]),
    log_density: |y, a| {
        let ways = ln_factorial(a[0]) - ln_factorial(y) - ln_factorial(a[0] - y);
        y.weigh(a[1].ln()) + (a[0] - y).weigh((-a[1]).ln_1p()) + ways
    },
    log_tail: Some(|y, a, is_upper| ln_beta_tail(y + 1.0, a[0] - y, a[1].logit(), !is_upper)),
    draw: Some(Draw::Scalar(|a, rng| draw_binomial(a[0], a[1], rng))),
    ..Family::BASE
};

constructors! {
    /// The successes in a number of trials.
    Binomial {
        /// By the probability of success.
        new(trials: Count, probability: Probability) = BINOMIAL;
        /// By its log odds.
        logit(trials: Count, log_odds: Real) =
            Family { canonical: |a| a[1] = a[1].logistic(), ..BINOMIAL };
        /// By its standard normal quantile.
        probit(trials: Count, quantile: Real) = Family { canonical: |a| a[1] = a[1].phi(), ..BINOMIAL };
    }
}

const POISSON: Family = Family {
    log_density: |y, a| y.weigh(a[0].ln()) - a[0] - ln_factorial(y),
    log_tail: Some(|y, a, is_upper| ln_gamma_tail(y + 1.0, a[0], !is_upper)),
    draw: Some(Draw::Scalar(|a, rng| draw_poisson(a[0], rng))),
    ..COUNT
};

constructors! {
    /// The Poisson distribution.
    Poisson {
        /// By its mean.
        new(mean: NotNegative) = POISSON;
        /// By the logarithm of its mean.
        log(log_mean: Real) = Family { canonical: |a| a[0] = a[0].exp(), ..POISSON };
    }
}

const NEGATIVE_BINOMIAL: Family = Family {
    log_density: |y, a| {
        y.weigh(a[0].ln()) - (y + a[1]) * (a[0] / a[1]).ln_1p() + a[1].ln_rising_excess(y)
            - ln_factorial(y)
    },
    log_tail: Some(|y, a, is_upper| ln_beta_tail(a[1], y + 1.0, a[1].ln() - a[0].ln(), is_upper)),
    draw: Some(Draw::Scalar(|a, rng| {
        draw_poisson(a[0] * (sample_ln_gamma(a[1], rng) - a[1].ln()).exp(), rng)
    })),
    ..COUNT
};

constructors! {
    /// An overdispersed count, with variance `mean + mean² / shape`.
    NegativeBinomial {
        /// By its mean.
        new(mean: NotNegative, shape: Positive) = NEGATIVE_BINOMIAL;
        /// By the logarithm of its mean.
        log(log_mean: Real, shape: Positive) =
            Family { canonical: |a| a[0] = a[0].exp(), ..NEGATIVE_BINOMIAL };
    }
}

const CATEGORICAL: Family = Family {
    support: |a| up_to(a[0].sibling(a[0].shape().as_row().1 as f64 - 1.0)),
    log_density: |y, a| match a[0].shape() {
        Shape::Matrix(rows, _) => {
            let places = y * rows + y.builder.table(Shape::Vector(rows), |row, _| row);
            a[0].ln().reshape(Shape::Vector(a[0].shape().size())).at(places)
        }
        _ => a[0].ln().at(y),
    },
    draw: Some(Draw::Array(|a, rng, result| {
        draw_category(a[0], rng).map(|k| result[0] = k as f64)
    })),
    ..Family::BASE
};

constructors! {
    /// One of several categories, numbered from 0. The argument is a vector, or a matrix with a
    /// row for each observation.
    Categorical {
        /// By their probabilities.
        new(probabilities: Simplex) = CATEGORICAL;
        /// By their log probabilities, up to a constant.
        logit(logits: Vector) = Family { canonical: |a| a[0] = a[0].softmax(), ..CATEGORICAL };
    }
}

constructors! {
    /// An ordered category, numbered from 0: the count of cutpoints that lie below the predictor
    /// plus logistic noise.
    OrderedLogistic {
        /// With one vector of increasing cutpoints.
        new(predictor: Real, cutpoints: Increasing) = Family {
            support: |a| up_to(a[1].sibling(a[1].shape().size())),
            // F(b) - F(a) = F(b)·F(-a)·(1 - e^(a - b)), which cancels nothing.
            log_density: |y, a| {
                let below = y.builder.stack([y.sibling(f64::NEG_INFINITY), a[1]]);
                let above = y.builder.stack([a[1], y.sibling(f64::INFINITY)]);
                (below - above).ln_1m_exp().at(y)
                    - (a[0] - above.at(y)).softplus()
                    - (below.at(y) - a[0]).softplus()
            },
            draw: Some(Draw::Array(|a, rng, result| {
                let uniform: f64 = rng.sample(Open01);
                let latent = a[0][0] + (uniform / (1.0 - uniform)).ln();
                result[0] = a[1].iter().filter(|&&cutpoint| cutpoint < latent).count() as f64;
                latent.is_finite().then_some(())
            })),
            ..Family::BASE
        };
    }
}
