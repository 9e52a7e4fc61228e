//! ADVI, Pathfinder and the Laplace approximation, on densities with known answers.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tercet_cavi::*;
use tercet_model::conjugate::LN_TWO_PI;
use tercet_model::random::{Purpose, stream};
use tercet_model::{Target, density_fn};

/// A normalised AR(1) series with unit variances, in these units about `centre`, plus `constant`.
fn series(units: Vec<f64>, centre: f64, correlation: f64, constant: f64) -> impl Target {
    density_fn(units.len(), move |x, gradient| {
        let (mut value, mut before) = (constant, 0.0);
        for (index, unit) in units.iter().enumerate() {
            let standard = x[index] / unit - centre;
            let variance = if index == 0 { 1.0 } else { 1.0 - correlation * correlation };
            let pull = (standard - correlation * before) / variance;
            value -= 0.5 * (pull * pull * variance + variance.ln() + LN_TWO_PI) + unit.ln();
            gradient[index] = -pull / unit;
            if index > 0 {
                gradient[index - 1] += correlation * pull / units[index - 1];
            }
            before = standard;
        }
        value
    })
}

/// The logarithm of a Gamma(3, 1) variable, normalised.
fn log_gamma() -> impl Target {
    density_fn(1, |x, gradient| {
        gradient[0] = 3.0 - x[0].exp();
        3.0 * x[0] - x[0].exp() - 2f64.ln()
    })
}

fn every_method<T: Target>(target: &T) -> [Result<Approximation<NormalFactors<T>>, CaviError>; 5] {
    [
        Advi::default().fit(target),
        Advi::full_rank().fit(target),
        LaplaceApproximation::default().fit(target),
        Advi::mean_field().fit(target),
        Pathfinder::default().fit(target),
    ]
}

#[track_caller]
fn assert_within(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found - expected).abs() <= tolerance,
        "{found} is not within {tolerance} of {expected}"
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_normal_is_recovered_in_any_units_and_mean_field_gives_its_conditional_sds(
        powers in prop::collection::vec(-5.0..5.0f64, 2..9),
        centre in -30.0..30.0,
        correlation in -0.99..0.99f64,
    ) {
        let units: Vec<f64> = powers.iter().map(|power| 10f64.powf(*power)).collect();
        let fits = every_method(&series(units.clone(), centre, correlation, 0.0)).map(Result::unwrap);
        for fit in &fits[..3] {
            let (normal, covariance) = (fit.factors.normal(), fit.factors.normal().covariance());
            assert!(fit.is_converged() && fit.caveats.is_empty(), "{fit}");
            assert_within(fit.elbo, 0.0, 1e-3);
            assert_within(covariance[(0, 1)] / (units[0] * units[1]), correlation, 0.01);
            for ((mean, sd), unit) in normal.mean().iter().zip(normal.sds()).zip(&units) {
                assert_within(mean / unit, centre, 0.02);
                assert_within(sd / unit, 1.0, 0.01);
            }
        }
        let conditional = (1.0 - correlation * correlation).sqrt();
        assert_within(fits[3].factors.normal().sds()[0] / (units[0] * conditional), 1.0, 0.01);
        assert!(fits[3].trace.is_sorted_by(|old, new| *new > old - 1e-9));
    }
}

#[test]
fn linear_response_restores_the_sds_with_fewer_draws_than_coordinates() {
    let fit = Advi::default().fit(&series(vec![1.0; 150], 2.0, 0.9, 0.0)).unwrap();
    fit.factors.normal().sds().iter().for_each(|&sd| assert_within(sd, 1.0, 0.01));
}

#[test]
fn full_rank_sds_are_not_inflated_in_many_coordinates() {
    let fit = Advi::full_rank().fit(&series(vec![1.0; 60], 0.0, 0.5, 0.0)).unwrap();
    fit.factors.normal().sds().iter().for_each(|&sd| assert_within(sd, 1.0, 0.01));
}

/// The best normal has variance 1/3 and mean ln 3 − 1/6; the mode is ln 3, with curvature 3.
#[test]
fn a_skewed_density_has_the_known_optimum_mode_and_elbo() {
    let fit = Advi::full_rank().fixed_draws(4096).fit(&log_gamma()).unwrap();
    assert_within(fit.factors.normal().mean()[0], 3f64.ln() - 1.0 / 6.0, 0.01);
    assert_within(fit.factors.normal().sds()[0], 3f64.sqrt().recip(), 0.01);
    let best = 2.5 * 3f64.ln() - 3.0 - 2f64.ln() + 0.5 * LN_TWO_PI;
    // Beyond 4.5 standard errors for 1 seed in 10⁵.
    assert_within(fit.elbo, best, 4.5 * fit.elbo_error);
    assert!(fit.elbo_error > 0.0 && fit.elbo_error < 0.01);

    let fit = LaplaceApproximation::default().fit(&log_gamma()).unwrap();
    assert_within(fit.factors.centre().unwrap()[0], 3f64.ln(), 1e-3);
    assert_within(fit.factors.normal().sds()[0], 3f64.sqrt().recip(), 1e-3);
}

#[test]
fn pathfinder_weighs_two_modes_by_their_mass_and_advi_says_that_it_covers_one() {
    let target = density_fn(1, |x, gradient| {
        let part = |weight: f64, mean: f64| weight * (-0.5 * ((x[0] - mean) / 0.2).powi(2)).exp();
        let (left, right) = (part(0.3, -1.5), part(0.7, 1.5));
        gradient[0] = (left * (-1.5 - x[0]) + right * (1.5 - x[0])) / (0.04 * (left + right));
        (left + right).ln()
    });
    let fit = Pathfinder::default().paths(24).fit(&target).unwrap();
    let points = fit.factors.positions(&mut stream(1, Purpose::Chain, 0), 40_000).unwrap();
    // The paths' normals are exact, so only the resampling adds error: 4.5 standard errors.
    assert_within(points.iter().filter(|&&x| x > 0.0).count() as f64 / 4e4, 0.7, 0.0104);
    // Four paths find both modes for about 7 seeds in 8.
    let warns = |seed: &u64| {
        Advi::default().seed(*seed).fit(&target).unwrap().caveats.concat().contains("modes")
    };
    assert!((0..20).filter(warns).count() >= 10);
}

#[test]
fn pathfinder_recovers_a_correlated_normal_in_more_coordinates_than_its_history() {
    let fit = Pathfinder::default().fit(&series(vec![3.0; 16], 1.0, 0.5, 0.0)).unwrap();
    let points = fit.factors.positions(&mut stream(1, Purpose::Chain, 0), 20_000).unwrap();
    let standard = || points.iter().map(|x| x / 3.0 - 1.0);
    // The pool is worth at least 400 draws of 16 values; each bound is over 4.5 standard errors.
    assert_within(standard().sum::<f64>() / 32e4, 0.0, 0.1);
    assert_within(standard().map(|x| x * x).sum::<f64>() / 32e4, 1.0, 0.11);
    assert!(fit.is_converged() && fit.elbo < 0.0 && fit.elbo > -2.0, "{fit}");
}

#[test]
fn a_constant_in_the_density_does_not_stop_convergence() {
    for constant in [0.0, 1e6, -1e10] {
        for fit in every_method(&series(vec![1.0], 0.0, 0.0, constant)).map(Result::unwrap) {
            assert!(fit.is_converged(), "{fit}");
            assert_within(fit.elbo, constant, 1e-3);
        }
    }
}

#[test]
fn a_fit_at_its_iteration_limit_comes_back_unconverged() {
    let fit = Advi::default().max_iterations(1).tolerance(1e-6).fit(&log_gamma()).unwrap();
    assert_eq!((fit.status, fit.iterations()), (Status::IterationLimit, 1));
    assert!(fit.to_string().contains("NOT converged"));
}

#[test]
fn an_improper_density_is_never_called_converged_without_a_caveat() {
    let flat = density_fn(1, |_, gradient| {
        gradient[0] = 0.0;
        0.0
    });
    let slope = density_fn(2, |x, gradient| {
        gradient.copy_from_slice(&[-x[0], 1.0]);
        x[1] - 0.5 * x[0] * x[0]
    });
    let is_trusted = |fit: &Approximation<()>| fit.is_converged() && fit.caveats.is_empty();
    let flat = every_method(&flat).map(|fit| fit.map(|fit| fit.map(drop)));
    let slope = every_method(&slope).map(|fit| fit.map(|fit| fit.map(drop)));
    for (index, fit) in flat.into_iter().chain(slope).enumerate() {
        assert!(!fit.as_ref().is_ok_and(is_trusted), "fit {index}: {:?}", fit.map(|fit| fit.elbo));
    }
}

#[test]
fn draws_outside_a_hard_bound_are_reported() {
    let bounded = density_fn(1, |x, gradient| {
        gradient[0] = -x[0];
        if x[0] > -1.0 { -0.5 * x[0] * x[0] } else { f64::NEG_INFINITY }
    });
    let fit = LaplaceApproximation::default().fit(&bounded).unwrap();
    assert!(fit.elbo == f64::NEG_INFINITY && fit.caveats[0].contains("not finite at"));
}

#[test]
fn bad_settings_and_densities_are_named_errors() {
    let message = |method: Advi| method.fit(&log_gamma()).err().unwrap().to_string();
    assert!(message(Advi::default().fixed_draws(2)).contains("`fixed_draws` is 2"));
    assert!(message(Advi::default().check_draws(0)).contains("`check_draws` is 0"));
    assert!(message(Advi::default().start([0.0, 1.0])).contains("`start` must have 1"));
    assert!(message(Advi::default().tolerance(f64::NAN)).contains("tolerance is NaN"));
    assert!(Pathfinder::default().paths(0).fit(&log_gamma()).is_err());
    let wide = Advi::full_rank().fit(&series(vec![1.0; 1001], 0.0, 0.0, 0.0));
    assert!(matches!(wide, Err(CaviError::Dimension { dim: 1001, .. })));
    for fit in every_method(&density_fn(0, |_, _| 0.0)) {
        assert!(matches!(fit, Err(CaviError::Dimension { dim: 0, .. })));
    }
    for fit in every_method(&density_fn(1, |_, _| f64::NAN)) {
        assert!(matches!(fit, Err(CaviError::Start(_))));
    }
    let mut calls = 0;
    let panics = density_fn(1, move |x, gradient| {
        calls += 1;
        assert!(calls < 20, "worn out");
        gradient[0] = -x[0];
        -0.5 * x[0] * x[0]
    });
    every_method(&panics).iter().for_each(|fit| assert!(matches!(fit, Err(CaviError::Density(_)))));
    let stopped =
        Advi::default().approximate(&log_gamma(), Control { seed: 0, goes_on: &|| false });
    assert!(matches!(stopped, Err(CaviError::Interrupted)));
}

/// In this many coordinates the pool is not kept, and a draw is made again when it is picked.
#[test]
fn pathfinder_redraws_the_points_that_it_weighed() {
    let fit = Pathfinder::default()
        .paths(1)
        .check_draws(100)
        .fit(&series(vec![1.0; 1001], 0.0, 0.3, 0.0))
        .unwrap();
    let point = fit.factors.positions(&mut stream(1, Purpose::Chain, 0), 1).unwrap();
    let normal = fit.factors.normal();
    let mut whitened = faer::Mat::from_fn(1001, 1, |row, _| point[row] - normal.mean()[row]);
    let lower = tercet_model::linear_algebra::cholesky(normal.covariance()).unwrap();
    tercet_model::linear_algebra::solve_transposed(
        lower.as_ref().reverse_rows_and_cols().transpose(),
        whitened.as_mut().reverse_rows_mut(),
    );
    let own = 0.5 * (1001.0 - whitened.squared_norm_l2()) - normal.entropy();
    let value = tercet_model::LogDensity::log_density(
        &mut fit.factors.target().clone(),
        &point,
        &mut [0.0; 1001],
    );
    let ratio = value.unwrap() - own;
    assert!(fit.log_ratios.iter().any(|known| (known - ratio).abs() < 1e-7), "{ratio}");
}
