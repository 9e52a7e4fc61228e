//! Simulation-based calibration of NUTS on built models.

use tercet::prelude::*;
use tercet::validate::{Calibration, Outcome};

use super::{LEVEL, assert_passes};

fn assert_calibrated(model: &Model, replications: usize) {
    let test = Calibration::default().replications(replications).level(LEVEL);
    let ranks = test.test(&Run::new(Nuts::default()), model).unwrap();
    println!("{ranks}");
    assert_passes(ranks.verdict());
}

fn hierarchy() -> Model {
    let m = Model::builder();
    let mu = m.param("mu", Normal::new(0.0, 5.0));
    let tau = m.param("tau", HalfNormal::new(5.0));
    let theta = m.params("theta", 4, Normal::new(mu, tau));
    m.observe("y", Normal::new(theta, [15.0, 10.0, 9.0, 11.0]), [0.0; 4]);
    m.build().unwrap()
}

/// Values on an interval, a half line and a simplex, with discrete data.
fn constrained() -> Model {
    let m = Model::builder();
    let chance = m.param("chance", Beta::new(2.0, 3.0));
    let rate = m.param("rate", Gamma::with_rate(3.0, 0.5));
    let shares = m.param("shares", Dirichlet::new([1.0, 2.0, 3.0]));
    m.observe("successes", Binomial::new(10, chance), [0, 0]);
    m.observe("counts", Poisson::new(rate * chance), [0, 0, 0]);
    m.observe("split", Multinomial::new(6, shares), [6, 0, 0]);
    m.build().unwrap()
}

#[test]
fn nuts_is_calibrated_on_a_hierarchy_and_under_constraints() {
    assert_calibrated(&hierarchy(), 300);
    assert_calibrated(&constrained(), 300);
}

#[test]
#[ignore = "long"]
fn nuts_is_calibrated_over_many_replications() {
    assert_calibrated(&hierarchy(), 5_000);
    assert_calibrated(&constrained(), 5_000);
}

#[test]
fn a_flat_prior_cannot_be_calibrated_and_is_named() {
    let m = Model::builder();
    let level = m.param("level", Flat::new());
    m.observe("y", Normal::new(level, 1.0), [0.0]);
    let ranks =
        Calibration::default().test(&Run::new(Nuts::default()), &m.build().unwrap()).unwrap();
    assert_eq!(ranks.verdict().outcome(), Outcome::Inconclusive);
    assert!(ranks.verdict().doubts()[0].contains("`level`"), "{ranks}");
}
