//! Densities where the textbook formula loses its digits, against mpmath.

use tercet_model::builder::Builder;
use tercet_model::distribution::*;
use tercet_model::{Expr, Model};

use crate::harness::{Array, LONG, Outcome, assert_close, checked_outcomes, inputs, outcomes};
use crate::tolerance::{EXTREME, HUGE_SHAPE, REFERENCE};

type Definition<'a> = &'a dyn for<'m> Fn(&'m Builder, Expr<'m>);

/// The model of an `x` that is data, a parameter, and a long vector of parameters.
#[track_caller]
fn check(x: f64, value: f64, slope: Option<f64>, define: Definition<'_>) {
    for (x, unknown) in
        [(Array::scalar(x), 0), (Array::scalar(x), 1), (Array::scalar(x).cycled(LONG), 1)]
    {
        let m = Model::builder();
        let (inputs, position) = inputs(&m, std::slice::from_ref(&x), unknown);
        define(&m, inputs[0]);
        for outcome in outcomes(&m.build().unwrap(), &position) {
            assert_close(outcome.value / x.values.len() as f64, value, EXTREME * value.abs());
            for (found, wanted) in outcome.gradient.into_iter().zip(slope.into_iter().cycle()) {
                assert_close(found, wanted, EXTREME * wanted.abs());
            }
        }
    }
}

/// Observes `y` once for each value of `x`.
fn observe<'m>(m: &'m Builder, x: Expr<'m>, likelihood: Distribution<'m>, y: f64) {
    m.observe("y", likelihood, m.value(vec![y; x.shape().size()]));
}

#[test]
fn negative_binomial_is_smooth_from_tiny_shapes_to_the_poisson_limit() {
    for (y, mean, shape, value) in [
        (100.0, 8.0, 1e13, -163.7952213871617),
        (100.0, 8.0, 1e18, -163.7952213875799),
        (181.0, 13.0, 99999.99, -312.0506578651495),
        (181.0, 13.0, 100000.01, -312.0506578931539),
        (3.0, 2.0, 1e-8, -19.51929322375875),
    ] {
        check(shape, value, None, &|m, x| observe(m, x, NegativeBinomial::new(mean, x), y));
        check(mean, value, None, &|m, x| observe(m, x, NegativeBinomial::new(x, shape), y));
    }
}

#[test]
fn bernoulli_logit_keeps_both_tails() {
    let success: Definition<'_> = &|m, x| observe(m, x, Bernoulli::logit(x), 1.0);
    check(25.0, -1.388794386486758e-11, Some(1.388794386477115e-11), success);
    check(-800.0, -800.0, Some(1.0), success);
    check(800.0, -800.0, Some(-1.0), &|m, x| observe(m, x, Bernoulli::new(x.logistic()), 0.0));
}

#[test]
fn far_tails_keep_their_digits() {
    check(-40.0, -804.6084420137538, Some(40.02496884720726), &|m, x| m.term("t", x.ln_phi()));
    check(10.0, -7.619853024160526e-24, None, &|m, x| m.term("t", x.phi().ln()));
    let narrow = |x| Normal::new(x, 1).truncated(40, 41);
    let m = Model::builder();
    m.observe("y", narrow(m.param("mean", Flat::new())), 40.5);
    for outcome in checked_outcomes(&m.build().unwrap(), &[0.0]) {
        assert_close(outcome.value, -16.43549651945088, EXTREME * 820.0);
    }
    check(0.0, -47.19643174573031, None, &|m, x| {
        observe(m, x, Cauchy::new(x, 1).censored_below(-1e20), -1e20);
    });
    check(1e16, -1.418938533204673, None, &|m, x| observe(m, x, StudentT::new(x, 0, 1), 1.0));
    check(3.0, -1840.871738667524, None, &|m, x| observe(m, x, StudentT::new(x, 0, 1), 1e200));
}

#[test]
fn tails_at_huge_shapes_reach_their_normal_limits_and_then_reject_the_point() {
    let upper_tail = |law: Distribution<'static>, y: f64| {
        let m = Model::builder();
        m.observe("y", law.censored_above(y), y);
        Outcome::of(&mut m.build().unwrap(), &[]).value
    };
    assert_close(upper_tail(Poisson::new(1e9), 1e9), 0.5_f64.ln(), HUGE_SHAPE);
    assert_close(upper_tail(Beta::new(1e9, 1e9), 0.5), 0.5_f64.ln(), HUGE_SHAPE);
    let normal = upper_tail(Normal::new(0, 1), 2.0);
    assert_close(upper_tail(StudentT::new(1e9, 0, 1), 2.0), normal, HUGE_SHAPE);
    assert_close(
        upper_tail(Poisson::new(2).below(1e15), 1.0),
        (-(-2_f64).exp()).ln_1p(),
        REFERENCE,
    );
    assert!(upper_tail(StudentT::new(1e16, 0, 1), 2.0).is_nan());
    assert!(upper_tail(Poisson::new(1e12), 1e12).is_nan());
}

#[test]
fn edges_of_the_support_keep_their_digits() {
    let near_one = 1.0 - 0.5_f64.powi(30);
    check(2.0, -39.10392418474004, None, &|m, x| observe(m, x, Beta::new(x, 3), near_one));
    check(0.05, 16.06964889647394, None, &|m, x| observe(m, x, Beta::new(x, x), near_one));
    check(80.0, -14.6239189767534, None, &|m, x| observe(m, x, Gamma::with_rate(x, 1e-5), 8e6));
    let m = Model::builder();
    m.param("p", Beta::new(2, 3));
    for outcome in outcomes(&m.build().unwrap(), &[40.0]) {
        assert_close(outcome.value, -117.515093350212, EXTREME * 117.5);
        assert_close(outcome.gradient[0], -3.0, EXTREME * 3.0);
    }
}

#[test]
fn zero_times_infinity_spoils_nothing() {
    const NEVER: f64 = f64::NEG_INFINITY;
    check(0.0, 0.0, Some(-1.0), &|m, x| observe(m, x, Poisson::new(x), 0.0));
    check(-1e-20, -46.05170185988091, None, &|m, x| m.term("t", x.ln_1m_exp()));
    check(0.0, NEVER, None, &|m, x| m.term("t", x.ln().log_add_exp(x.ln())));
    check(0.0, NEVER, None, &|m, x| m.term("t", m.stack([x.ln(), x.ln()]).log_sum_exp()));
    check(0.0, NEVER, None, &|m, x| m.term("t", m.columns([x.ln(); 3]).log_sum_exp()));
    check(0.0, 0.0, Some(2.0), &|m, x| {
        m.derived("unused", x.sqrt());
        m.term("t", x.greater(1).select(x.sqrt() + x.ln(), x * 2.0));
    });
    check(0.0, 0.0, Some(1.0), &|m, x| {
        m.term("t", m.stack([x, x - 1.0]).sqrt().slice(..0).sum() + x.sum());
    });
}

/// The root's slope is infinite at a dose or a distance of zero, which does not move.
#[test]
fn a_root_of_zero_data_spoils_no_gradient() {
    let m = Model::builder();
    let (dose, scales) = (m.value([0.0, 0.5, 2.0]), m.params("scales", 2, HalfNormal::new(1)));
    m.term("response", (dose / scales.at(0)).pow(m.param("power", Beta::new(2, 2))));
    m.term("distance", (dose / scales.at(0) + dose.square() / scales.at(1)).sqrt());
    checked_outcomes(&m.build().unwrap(), &[0.3, -0.2, 0.1]);
}

/// Half the mass of such a prior lies where a share underflows.
#[test]
fn a_sparse_dirichlet_stays_finite_where_its_shares_underflow() {
    let m = Model::builder();
    m.param("shares", Dirichlet::new([0.001, 0.001]));
    // The logarithms are 0 and -2000 there.
    let wanted = -2.0 + 0.5 * 2_f64.ln() + libm::lgamma(0.002) - 2.0 * libm::lgamma(0.001);
    for outcome in checked_outcomes(&m.build().unwrap(), &[2000.0 / 2_f64.sqrt()]) {
        assert_close(outcome.value, wanted, REFERENCE);
    }
}

#[test]
fn wishart_takes_a_scale_and_not_a_rate() {
    let scale = [[2.0, 0.5], [0.5, 1.0]];
    for (law, wanted) in [(0, -5.826670987887518), (1, -9.96149589609519)] {
        let m = Model::builder();
        let law = if law == 0 {
            Wishart::with_scale(5, scale)
        } else {
            InverseWishart::with_scale(5, scale)
        };
        m.observe("w", law, [[3, 1], [1, 2]]);
        assert_close(Outcome::of(&mut m.build().unwrap(), &[]).value, wanted, REFERENCE);
    }
}

#[test]
fn a_component_with_an_impossible_argument_rejects_the_point() {
    let m = Model::builder();
    let p = m.param("p", Flat::new());
    m.observe("y", Mixture::new([0.5, 0.5], [Bernoulli::new(p), Bernoulli::new(0.5)]), [1, 1]);
    let mut model = m.build().unwrap();
    assert!(Outcome::of(&mut model, &[0.9]).value.is_finite());
    assert_eq!(Outcome::of(&mut model, &[1.1]).value, f64::NEG_INFINITY);
}
