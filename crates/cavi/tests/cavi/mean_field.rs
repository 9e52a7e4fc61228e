//! Coordinate ascent on the conjugate problems.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tercet_cavi::{Approximation, Cavi, CaviError, Status};
use tercet_model::conjugate::*;

#[track_caller]
pub fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-10 * expected.abs(), "{found} is not {expected}");
}

#[track_caller]
pub fn assert_climbed<F>(fit: &Approximation<F>, evidence: f64) {
    assert!(fit.is_converged() && fit.elbo < evidence, "ELBO {} against {evidence}", fit.elbo);
    for step in fit.trace.windows(2) {
        assert!(step[1] >= step[0] - 1e-12 * (1.0 + step[0].abs()), "the ELBO fell: {step:?}");
    }
}

/// KL(q, exact) at the fixed point in `dim` dimensions, where the exact Wishart has `degrees`. It
/// depends on nothing else, since a linear map carries both to standard forms.
pub fn divergence(dim: usize, degrees: f64) -> f64 {
    let ln_gamma_ratio = |index: usize| {
        let shape = (degrees - index as f64) / 2.0;
        libm::lgamma(shape) - libm::lgamma(shape + 0.5)
    };
    let constant =
        (degrees + 1.0) * (degrees + 1.0).ln() - degrees * degrees.ln() - 1.0 - 2f64.ln();
    0.5 * dim as f64 * constant + (0..dim).map(ln_gamma_ratio).sum::<f64>()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn the_multivariate_elbo_climbs_under_either_prior(
        rows in prop::collection::vec(prop::array::uniform3(-5.0..5.0f64), 0..12),
        mean in prop::array::uniform3(-5.0..5.0f64),
        degrees in 2.1..9.0,
        weight in 0.1..10.0,
    ) {
        let spread = [[2.0, 0.6, -0.3], [0.6, 1.5, 0.4], [-0.3, 0.4, 0.8]];
        let (precision, data) = (Wishart::from_scale(degrees, &spread).unwrap(), Moments::from_rows(3, &rows).unwrap());
        let prior = NormalWishart { mean: mean.into(), weight, precision: precision.clone() };
        let problem = MultivariateNormal::new(prior, data.clone()).unwrap();
        let (fit, evidence) = (Cavi::default().fit(&problem).unwrap(), problem.log_evidence().unwrap());
        assert_climbed(&fit, evidence);
        assert_near(fit.elbo, evidence - divergence(3, degrees + rows.len() as f64));

        let prior = Gaussian::new(mean, Covariance::new(&spread).unwrap()).unwrap();
        let problem = MultivariateNormal::with_independent_priors(prior, precision, data).unwrap();
        assert_climbed(&Cavi::default().fit(&problem).unwrap(), f64::INFINITY);
    }
}

/// `y ~ Normal(a + b·x, 1)` at x = 1, 2, 3, as one row: the least-squares estimate with its precision.
#[test]
fn a_factorised_regression_has_exact_means_and_narrow_spreads() {
    let prior = Gaussian::new([0.0; 2], Covariance::identity(2).unwrap()).unwrap();
    let noise = Covariance::from_precision(&[[3.0, 6.0], [6.0, 14.0]]).unwrap();
    let problem =
        MeanVector::new(prior, noise, Moments::from_rows(2, [[0.1, 1.0]]).unwrap()).unwrap();
    let fit = Cavi::default().fit(&problem).unwrap();
    assert_climbed(&fit, problem.log_evidence());
    let found =
        [fit.factors.mean(), &fit.factors.sds(), &[problem.log_evidence() - fit.elbo]].concat();
    let expected =
        [0.2875, 103.0 / 120.0, 0.5, 15f64.powf(-0.5), 5.277529547391736 - 4.819384181454658];
    found.into_iter().zip(expected).for_each(|(found, expected)| assert_near(found, expected));
}

#[test]
fn the_elbo_is_the_evidence_when_the_family_holds_the_posterior() {
    let diagonal = |variances: [f64; 2]| Covariance::from_variances(&variances).unwrap();
    for rows in [&[][..], &[[1.0, -2.0], [0.5, 4.0]]] {
        let prior = Gaussian::new([1.0, 2.0], diagonal([3.0, 0.5])).unwrap();
        let problem =
            MeanVector::new(prior, diagonal([2.0, 7.0]), Moments::from_rows(2, rows).unwrap())
                .unwrap();
        let fit = Cavi::default().fit(&problem).unwrap();
        assert!(fit.is_converged() && (fit.elbo - problem.log_evidence()).abs() < 1e-13);
    }
}

/// With no data the independent priors are the posterior, and the evidence is 1.
#[test]
fn independent_priors_without_data_have_an_elbo_of_zero() {
    let spread = [[2.0, 0.5], [0.5, 1.0]];
    let mean = Gaussian::new([1.0, 2.0], Covariance::new(&spread).unwrap()).unwrap();
    let precision = Wishart::from_scale(5.0, &spread).unwrap();
    let problem =
        MultivariateNormal::with_independent_priors(mean, precision, Moments::new(2).unwrap())
            .unwrap();
    let fit = Cavi::default().fit(&problem).unwrap();
    assert!(fit.is_converged() && fit.elbo.abs() < 1e-13, "{fit:?}");
}

/// Both positions are local maxima in both cases. Staying at the prior's costs the data about
/// `n·ln(distance / 0.1)` in log density, and leaving it costs the prior `distance² / 2`.
#[test]
fn of_two_modes_the_fit_keeps_the_higher() {
    for (distance, is_at_data) in [(15.0, true), (40.0, false)] {
        let mean = Gaussian::new([0.0], Covariance::identity(1).unwrap()).unwrap();
        let precision = Wishart::from_rate(1.0, &[[0.01]]).unwrap();
        let data = Moments::from_values(&[[distance - 0.1, distance + 0.1]; 20].concat()).unwrap();
        let fit = Cavi::default()
            .fit(&MultivariateNormal::with_independent_priors(mean, precision, data).unwrap());
        assert_eq!(fit.unwrap().factors.mean.mean()[0] > distance / 2.0, is_at_data);
    }
}

#[test]
fn nearly_collinear_data_converges_to_within_rounding() {
    let row = |index: u8| {
        [1e9 + f64::from(index), 1e9 + f64::from(index) + 1e-3 * f64::from(index).sin()]
    };
    let precision = Wishart::from_rate(2.0, &[[1e-6, 0.0], [0.0, 1e-6]]).unwrap();
    let mean = Gaussian::new([1e9; 2], Covariance::from_variances(&[100.0; 2]).unwrap()).unwrap();
    let data = Moments::from_rows(2, (0..30).map(row)).unwrap();
    let fit = Cavi::default()
        .fit(&MultivariateNormal::with_independent_priors(mean, precision, data).unwrap())
        .unwrap();
    assert!(fit.is_converged() && fit.iterations() < 200, "{} iterations", fit.iterations());
}

#[test]
fn a_problem_at_its_iteration_limit_is_unconverged_and_bad_settings_are_refused() {
    let precision = Wishart::from_rate(1.0, &[[1.0]]).unwrap();
    let prior = NormalWishart { mean: vec![0.0], weight: 1.0, precision };
    let problem =
        MultivariateNormal::new(prior, Moments::from_values(&[1.0, 4.0]).unwrap()).unwrap();
    let fit = Cavi::default().max_iterations(2).fit(&problem).unwrap();
    assert_eq!((fit.status, fit.iterations(), fit.trace.len()), (Status::IterationLimit, 2, 3));
    for tolerance in [0.0, 1.0, f64::NAN] {
        assert!(matches!(
            Cavi::default().tolerance(tolerance).fit(&problem),
            Err(CaviError::Tolerance(_))
        ));
    }
    assert!(matches!(
        Cavi::default().max_iterations(0).fit(&problem),
        Err(CaviError::NoIterations)
    ));
}
