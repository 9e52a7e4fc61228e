//! Whole plans on simulated data with the form of well-known posteriors: they pass calibration and
//! agree with NUTS.

use tercet::model::builder::Builder;
use tercet::model::graph::Shape;
use tercet::prelude::*;
use tercet::validate::Calibration;

use super::{
    LEVEL, assert_agrees_with_nuts, assert_passes, build, gibbs, groups, normals, plan, simulated,
};

#[track_caller]
fn assert_right(define: impl FnOnce(&Builder)) {
    let model = build(define);
    assert!(!plan(&model).contains("NUTS"), "{}", plan(&model));
    assert_agrees_with_nuts(&simulated(&model, 1).0);
    let effort = super::effort();
    let (calibration, run) = (Calibration::default().replications(60 * effort), gibbs().chains(2));
    let ranks = calibration.level(LEVEL).test(&run.warmup(100).draws(800), &model).unwrap();
    assert!(ranks.failures().is_empty(), "{:?}", ranks.failures());
    assert_passes(ranks.verdict());
}

fn hierarchy(m: &Builder, is_centred: bool) {
    let mu = m.param("mu", Normal::new(0.0, 5.0));
    let tau = m.param("tau", HalfCauchy::new(5.0));
    let theta = match is_centred {
        true => m.params("theta", 8, Normal::new(mu, tau)),
        false => m.derived("theta", mu + tau * m.params("z", 8, Normal::new(0.0, 1.0))),
    };
    let sigma = m.value([6, 7, 8, 9, 10, 12, 14, 16]);
    m.observe("y", Normal::new(theta, sigma), sigma * normals(8, 1) + 3.0);
}

#[test]
fn eight_centred_effects_with_known_errors() {
    assert_right(|m| hierarchy(m, true));
}

#[test]
fn a_small_group_variance_traps_neither_form_of_the_hierarchy() {
    for is_centred in [true, false] {
        let fit = gibbs().draws(8_000).sample(&build(|m| hierarchy(m, is_centred))).unwrap();
        assert!(fit.is_reliable() && fit.summary().min_ess() > 2_000.0, "{}", fit.summary());
    }
}

#[test]
fn a_regression_with_an_interaction_of_uncentred_predictors() {
    assert_right(|m| {
        let (height, male) = (m.value(normals(60, 1)) * 4.0 + 66.0, m.value(groups(60, 2, 2)));
        let beta = m.params("beta", 4, Normal::new(0.0, 3.0));
        let sigma = m.param("sigma", Uniform::new(0.1, 3.0));
        let mean = beta.at(0) + m.columns([height, male, height * male]).dot(beta.slice(1..));
        m.observe("y", Normal::new(mean, sigma), [0.0; 60]);
    });
}

#[test]
fn a_regression_with_collinear_columns_and_student_priors() {
    assert_right(|m| {
        let own = m.value(normals(80 * 6, 1)).reshape(Shape::Matrix(80, 6));
        let design = own * 0.1 + m.value(normals(80, 2)).as_column();
        let b = m.params("b", 6, Normal::new(0.0, 1.0));
        let intercept = m.param("intercept", StudentT::new(3.0, 8.0, 10.0));
        let sigma = m.param("sigma", HalfStudentT::new(3.0, 1.0));
        m.observe("y", Normal::new(intercept + design.dot(b), sigma), [0.0; 80]);
    });
}

#[test]
fn a_logistic_regression() {
    assert_right(|m| {
        let [d, a] = [1, 2].map(|seed| m.value(normals(50, seed)));
        let alpha = m.param("alpha", Normal::new(0.0, 1.0));
        let beta = m.params("beta", 3, Normal::new(0.0, 1.0));
        m.observe("y", Bernoulli::logit(alpha + m.columns([d, a, d * a]).dot(beta)), [0; 50]);
    });
}

#[test]
fn non_centred_varying_intercepts() {
    assert_right(|m| {
        let [mu, beta] = ["mu", "beta"].map(|name| m.param(name, Normal::new(0.0, 10.0)));
        let [tau, sigma] = ["tau", "sigma"].map(|name| m.param(name, HalfNormal::new(1.0)));
        let alpha = m.derived("alpha", mu + tau * m.params("z", 10, Normal::new(0.0, 1.0)));
        let mean = alpha.at(groups(80, 10, 1)) + beta * groups(80, 2, 2);
        m.observe("y", Normal::new(mean, sigma), [0.0; 80]);
    });
}

#[test]
fn an_ordered_mixture() {
    assert_right(|m| {
        let mu = m.param("mu", Normal::new([-2.0, 2.0], 1.0).ordered());
        let sigma = m.params("sigma", 2, LogNormal::new(0.0, 0.3));
        let theta = m.param("theta", Beta::new(5.0, 5.0));
        let components = [0, 1].map(|k| Normal::new(mu.at(k), sigma.at(k)));
        m.observe("y", Mixture::new([theta, 1.0 - theta], components), [0.0; 40]);
    });
}

#[test]
fn counts_with_centred_effects_agree_with_nuts() {
    let model = build(|m| {
        let mu = m.param("mu", Normal::new(1.0, 0.5));
        let tau = m.param("tau", HalfNormal::new(0.5));
        let u = m.params("u", 8, Normal::new(mu, tau));
        m.observe("k", Poisson::log(u.at(groups(24, 8, 1))), [0; 24]);
    });
    assert_agrees_with_nuts(&simulated(&model, 1).0);
}

#[test]
fn chains_of_a_mixture_that_differ_only_in_their_labels_are_not_called_converged() {
    let y: Vec<f64> =
        normals(90, 1).iter().zip([-8.0, 0.0, 8.0].iter().cycle()).map(|(a, b)| a + b).collect();
    let fit = |is_ordered: bool| {
        let model = build(|m| {
            let prior = Normal::new(0.0, 10.0);
            let mu = m.params("mu", 3, if is_ordered { prior.ordered() } else { prior });
            let w = m.param("w", Dirichlet::new([1.0; 3]));
            m.observe("y", Mixture::new(w, (0..3).map(|k| Normal::new(mu.at(k), 1.0))), &y);
        });
        gibbs().chains(8).draws(8_000).sample(&model).unwrap()
    };
    assert!(fit(true).is_reliable() && !fit(false).is_reliable());
}

#[track_caller]
fn assert_mixes(least_share: f64, model: &Model) {
    let fit = gibbs().draws(4_000).sample(model).unwrap();
    let is_quick = fit.summary().min_ess() > least_share * 4_000.0;
    assert!(is_quick && fit.divergences() == 0, "{}", fit.summary());
}

/// Given its levels, the step of a walk of 100 is known to 7%, where its posterior spans decades.
#[test]
fn the_step_of_a_walk_that_is_written_by_differences_mixes() {
    let model = build(|m| {
        let (step, x) = (m.param("step", HalfNormal::new(1.0)), m.params("x", 100, Flat::new()));
        m.observe("differences", Normal::new(x.slice(1..) - x.slice(..99), step), [0.0; 99]);
        m.observe("y", Normal::new(x, 1.0), normals(100, 1));
    });
    assert_mixes(0.2, &model);
}

#[test]
fn nuts_within_a_sweep_follows_a_group_scale_towards_zero() {
    let model = build(|m| {
        let tau = m.param("tau", HalfNormal::new(0.3));
        m.observe("k", Poisson::log(m.params("u", 20, Normal::new(0.0, tau))), [1; 20]);
    });
    assert_mixes(0.1, &model);
}

#[test]
fn nuts_within_a_sweep_tunes_itself_in_any_units() {
    for unit in [1e-9, 1.0, 1e9] {
        let model = build(|m| {
            let (a, b) =
                (m.param("a", Normal::new(0.0, unit)), m.param("b", Laplace::new(0.0, unit)));
            m.observe(
                "y",
                Normal::new(a + b * normals(50, 2), unit),
                m.value(normals(50, 1)) * unit,
            );
        });
        assert_mixes(0.1, &model);
    }
}
