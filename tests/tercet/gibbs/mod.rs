//! Gibbs on built models: the plans that it finds, and the distributions that they keep.

mod chains;
mod exact;
mod graphs;
mod large;
mod near_misses;
mod random_models;
mod updates;
mod whole;

use tercet::engines::gibbs_plan;
use tercet::model::builder::Builder;
use tercet::model::random::{Purpose, stream};
use tercet::prelude::*;
use tercet::rand::RngExt;
use tercet::rand_distr::StandardNormal;
use tercet::validate::{Comparison, Known, Verdict};

/// The chance that a correct sampler fails one of these tests, unless it states another.
const LEVEL: f64 = 1e-4;

#[track_caller]
fn assert_passes(verdict: &Verdict) {
    assert!(verdict.passed(), "{verdict}");
}

/// `TERCET_EFFORT=20` makes the tests of invariance and calibration that many times larger.
fn effort() -> usize {
    std::env::var("TERCET_EFFORT").map_or(1, |effort| effort.parse().unwrap())
}

fn build(define: impl FnOnce(&Builder)) -> Model {
    let m = Model::builder();
    define(&m);
    m.build().unwrap()
}

fn plan(model: &Model) -> String {
    gibbs_plan(model).unwrap().to_string()
}

#[track_caller]
fn assert_plan_has(model: &Model, lines: &[&str]) {
    let plan = plan(model);
    assert!(lines.iter().all(|line| plan.contains(line)), "wanted {lines:?} in\n{plan}");
}

fn rng(seed: u64) -> Stream {
    stream(seed, Purpose::Simulation, 0)
}

fn normals(count: usize, seed: u64) -> Vec<f64> {
    rng(seed).sample_iter(StandardNormal).take(count).collect()
}

fn groups(count: usize, levels: usize, seed: u64) -> Vec<usize> {
    let mut rng = rng(seed);
    (0..count).map(|_| rng.random_range(0..levels)).collect()
}

/// The model with data simulated from its prior, and the values that made them.
fn simulated(model: &Model, seed: u64) -> (Model, Vec<f64>) {
    let simulation = model.simulate(&mut rng(seed)).unwrap();
    (model.with_data(simulation.observed).unwrap(), simulation.values)
}

fn gibbs() -> Run<Gibbs> {
    Run::new(Gibbs::default()).seed(1)
}

#[track_caller]
fn assert_known(fit: &Fit, known: &Known) {
    assert_passes(&Comparison::default().level(LEVEL).against_known(fit.draws(), known).unwrap());
}

#[track_caller]
fn assert_agrees_with_nuts(model: &Model) {
    let own = gibbs().draws(8_000).sample(model).unwrap();
    let nuts = Run::new(Nuts::default()).seed(2).draws(8_000).sample(model).unwrap();
    assert_passes(
        &Comparison::default().level(LEVEL).against_draws(own.draws(), nuts.draws()).unwrap(),
    );
}
