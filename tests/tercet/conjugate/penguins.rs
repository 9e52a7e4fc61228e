//! A mean vector and a precision matrix together.

#[path = "../../../examples/compare/density.rs"]
mod density;
#[path = "../../../examples/compare/penguins.rs"]
mod measurements;

use tercet::gibbs::{GaussianMean, GibbsError, Plan, State, Sweep, WishartPrecision};
use tercet::model::conjugate::{Covariance, Gaussian, Moments, MultivariateNormal, Wishart};
use tercet::prelude::*;

use super::assert_moments;

#[test]
fn three_engines_agree_with_the_exact_posterior_of_real_data() {
    let (prior, data) = measurements::prior_and_data().unwrap();
    let density = OnLanes(density::NormalRows::<4>::new(&prior, &data));
    let problem = MultivariateNormal::new(prior, data).unwrap();
    let exact = problem.posterior().unwrap();
    let means = [&exact.mean, exact.precision.mean().as_slice()].concat();
    let sds = [&exact.mean_sds(), exact.precision.sds().as_slice()].concat();

    let nuts = Run::new(Nuts::default()).seed(1).draws(100_000).sample(&density).unwrap();
    let gibbs = Run::new(Gibbs::default()).seed(2).draws(100_000).sample(&problem).unwrap();
    assert_moments(&nuts, &means, &sds);
    assert_moments(&gibbs, &means, &sds);

    // With 39 degrees in 4 dimensions, mean-field has the exact means, 34/39 of the variance of
    // `mu` and 39/40 of that of the precision.
    let cavi = Run::new(Cavi::default()).seed(3).draws(100_000).sample(&problem).unwrap();
    let narrow = |(index, sd): (usize, &f64)| {
        sd * f64::sqrt(if index < 4 { 34.0 / 39.0 } else { 39.0 / 40.0 })
    };
    assert_moments(&cavi, &means, &sds.iter().enumerate().map(narrow).collect::<Vec<_>>());
    assert_eq!([nuts.draws().names(); 2], [gibbs.draws().names(), cavi.draws().names()]);
}

#[test]
fn two_modes_are_mixed_by_the_found_plan_and_reported_without_its_jump() {
    let mean = Gaussian::new([0.0], Covariance::identity(1).unwrap()).unwrap();
    let precision = Wishart::from_rate(1.0, &[[0.01]]).unwrap();
    let data = Moments::from_values(&[[20.9, 21.1]; 20].concat()).unwrap();
    let problem = MultivariateNormal::with_independent_priors(mean, precision, data).unwrap();
    assert!(Run::new(Gibbs::default()).seed(1).sample(&problem).unwrap().is_reliable());

    let (state, data) = (problem.plan().unwrap().state().clone(), problem.pooled());
    let [mean, precision] = ["mu", "precision"].map(|name| state.variable(name).unwrap());
    let first = WishartPrecision::new(precision, mean, problem.precision_prior(), data).unwrap();
    let second = GaussianMean::new(mean, precision, problem.mean_prior(), data).unwrap();
    let sweep = Sweep::new(state).block(first).unwrap().block(second).unwrap();
    let fit = Run::new(Gibbs::default()).seed(1).sample(&sweep).unwrap();
    assert!(matches!(fit.warnings()[0], Warning::HighRhat { .. }), "{}", fit.summary());
}

#[test]
fn a_hand_built_sweep_runs_unless_a_variable_has_no_block() {
    let (prior, data) = measurements::prior_and_data().unwrap();
    let sweep = MultivariateNormal::new(prior, data).unwrap().plan().unwrap();
    let fit = Run::new(Gibbs::default()).seed(1).sample(&sweep).unwrap();
    assert!(fit.is_reliable() && fit.tuning::<Sweep>().unwrap().to_string().contains("Wishart"));

    let mut state = State::new();
    state.add("x", &[], &[0.0]).unwrap();
    let Err(Error::Engine(cause)) = Run::new(Gibbs::default()).sample(&Sweep::new(state)) else {
        panic!("the sweep was not refused");
    };
    assert!(matches!(cause.downcast_ref(), Some(GibbsError::NotDrawn { .. })));
}
