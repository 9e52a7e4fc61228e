//! Gaussian mixtures.

use tercet_cavi::{Cavi, Factor, Factors};
use tercet_model::Model;
use tercet_model::distribution::*;
use tercet_model::random::{Purpose, stream};

use crate::mean_field::assert_near;
use crate::models::{build, gamma, noise, normals};

#[test]
fn one_component_under_the_joint_prior_has_the_published_evidence_and_prediction() {
    let model = build(|m| {
        let tau = m.param("tau", Gamma::with_rate(1.0, 1.0));
        let mu = m.param("mu", Normal::with_precision(0.0, tau));
        m.observe(
            "y",
            Mixture::new([1.0], [Normal::with_precision(mu, tau)]),
            [-1.0, 0.0, 0.5, 2.5],
        );
    });
    let fit = Cavi::default().fit(&model).unwrap();
    assert_near(fit.elbo, -8.197853443777573);
    let (mut draws, mut factors) = (vec![0.0; 2 * 200_000], fit.factors.clone());
    factors.draw(&mut stream(1, Purpose::Chain, 0), &mut draws).unwrap();
    let density = |draw: &[f64]| model.log_likelihood(draw).unwrap()[1].exp();
    let drawn = draws.chunks(2).map(density).sum::<f64>() / 2e5;
    // The density at 0 has an sd of 0.1 over the draws, so this is 4.5 standard errors.
    assert!((drawn - (-1.2905937776871683f64).exp()).abs() < 1e-3, "{drawn}");

    let (tau, (mean, sd)) = (gamma(&fit, "tau"), normals(&fit, "mu")[0]);
    let width = 2.0 * tau.rate() * (1.0 + sd * sd * tau.mean());
    let student = libm::lgamma(tau.shape() + 0.5)
        - libm::lgamma(tau.shape())
        - 0.5 * (std::f64::consts::PI * width).ln()
        - (tau.shape() + 0.5) * (mean * mean / width).ln_1p();
    assert_near(student, -1.2905937776871683);
}

/// Rows about 0, 10, ... in turn, with `components` components whose labels are hidden or not.
fn spaced(clusters: usize, components: usize, rows: usize, has_labels: bool) -> Model {
    let y = noise(6, rows)
        .into_iter()
        .enumerate()
        .map(|(row, error)| 10.0 * (row % clusters) as f64 + error);
    build(|m| {
        let w = m.param("w", Dirichlet::new(vec![0.01; components]));
        let mu = m.params("mu", components, Normal::new(0.0, 100.0));
        let tau = m.params("tau", components, Gamma::with_rate(1.0, 1.0));
        let law = if has_labels {
            let z = m.params("z", rows, Categorical::new(w));
            Normal::with_precision(mu.at(z), tau.at(z))
        } else {
            Mixture::new(w, (0..components).map(|k| Normal::with_precision(mu.at(k), tau.at(k))))
        };
        m.observe("y", law, y.collect::<Vec<_>>());
    })
}

#[test]
fn every_seed_finds_all_of_eight_clusters_and_spare_components_empty() {
    for (seed, components) in (0..6).zip([8, 11].into_iter().cycle()) {
        let fit = Cavi::default()
            .seed(seed)
            .check_draws(100)
            .fit(&spaced(8, components, 803, false))
            .unwrap();
        let mut means: Vec<f64> =
            normals(&fit, "mu").iter().filter(|own| own.1 < 1.0).map(|own| own.0).collect();
        means.sort_by(f64::total_cmp);
        assert!(fit.is_converged() && means.len() == 8, "{fit} {means:?}");
        assert!(
            means.iter().enumerate().all(|(at, mean)| (mean - 10.0 * at as f64).abs() < 0.5),
            "{means:?}"
        );
    }
}

#[test]
fn labels_written_as_a_parameter_give_the_same_fit_and_are_drawn() {
    let [hidden, written] =
        [false, true].map(|has_labels| Cavi::default().fit(&spaced(3, 3, 30, has_labels)).unwrap());
    assert_near(written.elbo, hidden.elbo);
    assert!(written.log_ratios.is_empty() && !hidden.log_ratios.is_empty());
    let (mut factors, mut draw) = (written.factors.clone(), vec![0.0; 39]);
    factors.draw(&mut stream(1, Purpose::Chain, 0), &mut draw).unwrap();
    for (factor, label) in factors.get("z").unwrap().into_iter().zip(&draw[9..]) {
        assert!(matches!(factor, Factor::Categorical(shares) if shares[*label as usize] > 0.99));
    }
    assert!(draw[9] != draw[10] && draw[9] == draw[12]);
}

#[test]
fn given_means_or_labels_fix_which_component_is_which() {
    let labels: Vec<f64> = (0..30).map(|row| f64::from(2 - row % 3)).collect();
    for cavi in [Cavi::default().start("mu", [20.0, 10.0, 0.0]), Cavi::default().start("y", labels)]
    {
        let means = normals(&cavi.fit(&spaced(3, 3, 30, false)).unwrap(), "mu");
        assert!(means[0].0 > 18.0 && means[2].0 < 2.0, "{means:?}");
    }
    let error = Cavi::default().start("y", [3.0; 30]).fit(&spaced(3, 3, 30, false)).unwrap_err();
    assert!(error.to_string().contains("30 labels from 0 to 2"));
}

#[test]
fn more_components_than_rows_and_equal_rows_give_finite_factors() {
    let equal = build(|m| {
        let (mu, tau) = (
            m.params("mu", 2, Normal::new(0.0, 5.0)),
            m.params("tau", 2, Gamma::with_rate(2.0, 1.0)),
        );
        m.observe(
            "y",
            Mixture::new([0.5, 0.5], [0, 1].map(|k| Normal::with_precision(mu.at(k), tau.at(k)))),
            [3.0; 7],
        );
    });
    for model in [spaced(2, 5, 2, false), equal] {
        let fit = Cavi::default().fit(&model).unwrap();
        assert!(
            fit.is_converged() && fit.elbo.is_finite() && fit.factors.advi().is_none(),
            "{fit}"
        );
    }
}
