//! Bad settings and failing densities get errors that name them.

use faer::mat;
use tercet_model::{Target, density_fn};
use tercet_nuts::{Metric, Nuts, NutsError};

use crate::densities::*;

fn failure(nuts: Nuts, density: &impl Target, chains: usize) -> NutsError {
    nuts.warm_up(density, &plan(1, chains, None)).err().expect("warm-up should fail")
}

#[test]
fn silly_settings_are_refused_before_the_density_is_called() {
    let untouchable = |dim| density_fn(dim, |_, _| unreachable!());
    let nuts = Nuts::default;
    let skewed = Metric::LowRank {
        variances: vec![1.0; 2],
        directions: mat![[1.0], [1.0]],
        eigenvalues: vec![2.0],
    };
    let cases = [
        (nuts().target_acceptance(1.0), "target_acceptance"),
        (nuts().target_acceptance(f64::NAN), "target_acceptance"),
        (nuts().max_depth(0), "max_depth"),
        (nuts().max_depth(21), "max_depth"),
        (nuts().step_size(0.0), "step_size"),
        (nuts().step_size(f64::INFINITY), "step_size"),
        (nuts().start([1.0]), "start"),
        (nuts().start([1.0, f64::NAN]), "start"),
        (nuts().metric(Metric::Diagonal(vec![1.0, -1.0])), "metric"),
        (nuts().metric(Metric::Dense(mat![[1.0]])), "metric"),
        (nuts().metric(Metric::Dense(mat![[1.0, 0.2], [0.3, 1.0]])), "metric"),
        (nuts().metric(Metric::Dense(mat![[1.0, 2.0], [2.0, 1.0]])), "metric"),
        (nuts().metric(skewed), "metric"),
    ];
    let named = |error| if let NutsError::Setting { name, .. } = error { name } else { "other" };
    for (nuts, expected) in cases {
        assert_eq!(named(failure(nuts, &untouchable(2), 4)), expected);
    }
    assert_eq!(named(failure(nuts(), &untouchable(0), 4)), "dim");
    assert_eq!(named(failure(nuts(), &untouchable(2), 0)), "chains");
}

#[test]
fn a_nan_gradient_names_its_coordinate() {
    let density = density_fn(3, |_, gradient| {
        gradient.copy_from_slice(&[0.0, f64::NAN, 0.0]);
        0.0
    });
    let message = failure(Nuts::default(), &density.named(["a", "b", "c"]), 4).to_string();
    assert!(message.contains("coordinate 2 (`b`)"), "{message}");
}

#[test]
fn a_flat_direction_is_called_improper() {
    for curvature in [0.0, 1.0] {
        let density = density_fn(2, move |x, gradient| {
            gradient.copy_from_slice(&[-curvature * x[0], 0.0]);
            -0.5 * curvature * x[0] * x[0]
        });
        let message = failure(Nuts::default(), &density, 4).to_string();
        assert!(message.contains("may be improper"), "{message}");
    }
}

#[test]
fn a_panic_names_its_chain() {
    let mut calls = 0;
    let density = density_fn(1, move |x, gradient| {
        calls += 1;
        assert!(calls < 50, "out of patience");
        gradient[0] = -x[0];
        -0.5 * x[0] * x[0]
    });
    let message = failure(Nuts::default(), &density, 1).to_string();
    assert!(message.contains("chain 1") && message.contains("out of patience"), "{message}");
}
