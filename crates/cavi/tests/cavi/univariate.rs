//! The mean and precision of a normal, through the general engine, against their closed forms.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tercet_cavi::{Cavi, CaviError, Status};
use tercet_model::Model;
use tercet_model::conjugate::{self, Moments, NormalGamma, UnivariateNormal};
use tercet_model::distribution::{Flat, Gamma, HalfNormal, Normal};

use crate::mean_field::{assert_climbed, assert_near, divergence};
use crate::models::{gamma, normals};

fn constant_prior(values: &[f64]) -> Model {
    let m = Model::builder();
    let (mu, tau) = (m.param("mu", Flat::new()), m.param("tau", Flat::positive()));
    m.observe("x", Normal::with_precision(mu, tau), values);
    m.build().unwrap()
}

fn normal_gamma([mean, weight, shape, rate]: [f64; 4], values: &[f64]) -> Model {
    let m = Model::builder();
    let tau = m.param("tau", Gamma::with_rate(shape, rate));
    let mu = m.param("mu", Normal::with_precision(mean, tau * weight));
    m.observe("x", Normal::with_precision(mu, tau), values);
    m.build().unwrap()
}

fn tight() -> Cavi {
    Cavi::default().tolerance(1e-12).check_draws(100)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    /// The values are multiples of 2⁻¹⁰ and the unit a power of 2, so moving them is exact.
    #[test]
    fn the_constant_prior_fixed_point_holds_from_any_start_in_any_units_and_near_a_billion(
        steps in prop::collection::hash_set(-5000..5000, 2..40),
        power in -200..200,
        origin in prop::sample::select(vec![0.0, 1e9]),
        start in prop::array::uniform2(0.01..100.0f64),
    ) {
        let mut values: Vec<f64> = steps.iter().map(|&step| f64::from(step) / 1024.0).collect();
        values.sort_by(f64::total_cmp);
        let (count, unit) = (values.len() as f64, 2f64.powi(power));
        let mean = values.iter().sum::<f64>() / count;
        let squares = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() * unit * unit;
        values.iter_mut().for_each(|value| *value = (*value + origin) * unit);
        let exact = UnivariateNormal::with_constant_prior(Moments::from_values(&values).unwrap()).unwrap();
        for cavi in [tight(), tight().start("mu", [start[0]]).start("tau", [start[1]])] {
            let fit = cavi.fit(&constant_prior(&values)).unwrap();
            let (found, sd) = normals(&fit, "mu")[0];
            assert_climbed(&fit, exact.log_evidence());
            assert_near(found, (mean + origin) * unit);
            assert_near(gamma(&fit, "tau").mean(), (count + 1.0) / squares);
            assert_near(sd * sd, squares / (count * (count + 1.0)));
        }
    }

    #[test]
    fn the_normal_gamma_elbo_climbs_to_the_evidence_less_the_known_divergence(
        values in prop::collection::vec(-5.0..5.0f64, 0..20),
        prior in prop::array::uniform4(0.1..10.0f64),
    ) {
        let precision = conjugate::Gamma::new(prior[2], prior[3]).unwrap();
        let joint = NormalGamma { mean: prior[0], weight: prior[1], precision };
        let problem = UnivariateNormal::new(joint, Moments::from_values(&values).unwrap()).unwrap();
        let (fit, exact) = (tight().fit(&normal_gamma(prior, &values)).unwrap(), problem.posterior().precision);
        assert_climbed(&fit, problem.log_evidence());
        assert_near(gamma(&fit, "tau").mean(), exact.mean());
        assert_near(fit.elbo, problem.log_evidence() - divergence(1, 2.0 * exact.shape()));
    }
}

/// Each sweep closes only 0.2% of the gap, so a small step does not mean a small error.
#[test]
fn a_slow_ascent_is_not_stopped_early() {
    let model = normal_gamma([0.0, 1.0, 0.001, 0.001], &[]);
    let fit = Cavi::default().tolerance(1e-6).start("tau", [20.0]).fit(&model).unwrap();
    assert!(fit.is_converged() && (gamma(&fit, "tau").mean() - 1.0).abs() < 2e-6, "{fit}");
}

#[test]
fn data_without_spread_is_an_error_that_names_the_scale() {
    for values in [&[3.0][..], &[0.0; 4], &[0.1; 3], &[1e9 + 0.1; 50]] {
        let error = Cavi::default().fit(&constant_prior(values)).unwrap_err();
        assert!(
            matches!(&error, CaviError::Improper { what } if what == "`tau`"),
            "{values:?}: {error}"
        );
    }
    let m = Model::builder();
    m.observe(
        "x",
        Normal::new(m.param("mu", Flat::new()), m.param("sd", HalfNormal::new(1.0))),
        [2.0; 9],
    );
    assert!(Cavi::default().fit(&m.build().unwrap()).unwrap_err().to_string().contains("`sd`"));
    assert!(matches!(Cavi::default().fit(&constant_prior(&[])), Err(CaviError::Improper { .. })));
}

#[test]
fn the_iteration_limit_returns_the_fit_marked_unconverged() {
    let fit = Cavi::default().max_iterations(2).fit(&constant_prior(&[1.0, 2.0, 4.0])).unwrap();
    assert_eq!((fit.status, fit.iterations(), fit.trace.len()), (Status::IterationLimit, 2, 3));
}

#[test]
fn bad_settings_and_starts_are_refused_by_name() {
    let message = |cavi: Cavi| cavi.fit(&constant_prior(&[1.0, 2.0, 4.0])).unwrap_err().to_string();
    assert!(message(Cavi::default().tolerance(f64::NAN)).contains("tolerance is NaN"));
    assert!(message(Cavi::default().max_iterations(0)).contains("limit is 0"));
    assert!(message(Cavi::default().restarts(0)).contains("`restarts` is 0"));
    assert!(message(Cavi::default().start("tau", [-1.0])).contains("`tau` is -1"));
    assert!(message(Cavi::default().start("mu", [1.0, 2.0])).contains("has 2 values; pass 1"));
    assert!(message(Cavi::default().start("nu", [1.0])).contains("`nu` names no variable"));
}
