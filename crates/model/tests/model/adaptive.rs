//! Adaptive coordinates are a change of variables that leaves the posterior alone.

use rand::RngExt;
use tercet_model::builder::Builder;
use tercet_model::distribution::*;
use tercet_model::{LogDensity, Model};

use crate::harness::{
    Outcome, assert_all_close, assert_close, checked_outcomes, log_jacobian, rng,
};
use crate::tolerance::{JACOBIAN, ROUNDING};

const Y: [f64; 6] = [1.3, 0.4, 2.2, 0.9, 1.7, 0.2];
const GROUP: [usize; 6] = [0, 1, 2, 0, 1, 1];

/// Hierarchies of three groups, none with derived values or a constrained matrix.
const HIERARCHIES: [fn(&Builder); 6] = [
    |m| {
        let (mu, tau) = (m.param("mu", Normal::new(0, 5)), m.param("tau", HalfCauchy::new(5)));
        m.observe("y", Normal::new(m.params("theta", 3, Normal::new(mu, tau)).at(GROUP), 0.5), Y);
    },
    |m| {
        let z = m.params("z", 3, Normal::new(0, 2));
        let (mu, tau) = (m.param("mu", Normal::new(0, 5)), m.param("tau", HalfNormal::new(1)));
        m.observe("y", Normal::new((mu + tau * z).at(GROUP), 0.5), Y);
    },
    |m| {
        let (mu, tau) = (m.param("mu", Flat::new()), m.param("tau", Gamma::with_rate(2, 1)));
        m.observe(
            "y",
            Exponential::with_rate(m.params("rate", 3, LogNormal::new(mu, tau)).at(GROUP)),
            Y,
        );
    },
    |m| {
        let (degrees, tau) =
            (m.param("nu", Gamma::with_rate(2, 0.1)), m.param("tau", Uniform::new(0, 3)));
        let theta = m.params("theta", 3, StudentT::new(degrees, [0.0, 1.0, 2.0], tau));
        m.observe("y", Normal::new(theta.at(GROUP), tau), Y);
    },
    |m| {
        let precision = m.params("precision", 2, Gamma::with_rate(2, 1));
        let upper = m.params("upper", 3, Normal::with_precision(0, precision.at(0)));
        let lower = m.params("lower", 6, Logistic::new(upper.at(GROUP), precision.at(1)));
        m.observe("y", Normal::new(lower, 0.3), Y);
    },
    |m| {
        let scales = m.params("scales", 2, HalfNormal::new(1));
        let effects = m.params("effects", (3, 2), Laplace::new([0.5, -0.5], scales));
        m.observe("y", Normal::new(effects.at(GROUP).row_sums(), 0.5), Y);
    },
];

/// The log density of the reported values.
fn reported_density(model: &mut Model, position: &[f64]) -> f64 {
    let value = checked_outcomes(model, position)[0].value;
    value - log_jacobian(position, &mut |at| Outcome::of(model, at).reported)
}

#[test]
fn adapting_keeps_reported_values_and_their_density() {
    let mut rng = rng(3);
    for hierarchy in HIERARCHIES {
        let m = Model::builder();
        hierarchy(&m);
        let plain = m.build().unwrap();
        let mut model = plain.with_adaptive_coordinates().expect("it has a hierarchy");
        assert_eq!(model.names(), plain.names());
        let graph = plain.structure();
        let terms: Vec<_> = graph.variables.iter().filter_map(|each| each.log_density).collect();
        let mut terms = plain.evaluation(&terms).unwrap();
        let mut wanted = vec![0.0; terms.size()];
        let dim = model.dim();
        for round in 0..3 {
            let mut positions: Vec<f64> =
                (0..21 * dim).map(|_| rng.random_range(-1.0..1.0)).collect();
            let before: Vec<Outcome> =
                positions.chunks(dim).map(|at| Outcome::of(&mut model, at)).collect();
            let gradients: Vec<f64> =
                before.iter().flat_map(|each| each.gradient.clone()).collect();
            let old = positions.clone();
            if round > 0 {
                assert!(model.adapt_coordinates(&mut positions, &gradients));
                assert_ne!(positions, old);
            }
            for (position, before) in positions.chunks(dim).zip(before) {
                let after = Outcome::of(&mut model, position);
                assert_all_close(&after.reported, &before.reported, ROUNDING, 1.0);
                terms.evaluate(&after.reported, &mut wanted).unwrap();
                assert_close(reported_density(&mut model, position), wanted.iter().sum(), JACOBIAN);
            }
        }
    }
}

#[test]
fn a_model_without_a_hierarchy_keeps_its_coordinates() {
    let m = Model::builder();
    m.observe(
        "y",
        Normal::new(m.param("mu", Normal::new(0, 5)), m.param("sd", HalfNormal::new(1))),
        Y,
    );
    assert!(m.build().unwrap().with_adaptive_coordinates().is_none());
}
