//! Posteriors, densities and evidences that have closed forms. Unexplained digits are SciPy's.

use proptest::prelude::*;
use tercet_model::conjugate::*;

use crate::common::*;

/// A covariance given as itself and as a precision.
fn both_forms(covariance: &Matrix) -> [Covariance; 2] {
    let precision = inverse(covariance).to_rows();
    [
        Covariance::new(&covariance.to_rows()).unwrap(),
        Covariance::from_precision(&precision).unwrap(),
    ]
}

fn solve(
    mean: &[f64],
    prior: Covariance,
    noise: Covariance,
    rows: &[impl AsRef<[f64]>],
) -> MeanVector {
    let data = Moments::from_rows(mean.len(), rows).unwrap();
    MeanVector::new(Gaussian::new(mean, prior).unwrap(), noise, data).unwrap()
}

#[test]
fn three_correlated_rows_give_the_published_covariance_whatever_their_values() {
    let expected =
        [0.13899138991389906, 0.2337023370233701, 0.2337023370233701, 0.5079950799507992];
    for rows in [[[0.0, 0.0]; 3], [[0.3, 2.1], [-1.0, 1e9], [0.8, 3.0]]] {
        let noise = Covariance::new(&[[1.0, 1.9], [1.9, 4.0]]).unwrap();
        let problem = solve(&[0.0; 2], Covariance::identity(2).unwrap(), noise, &rows);
        assert_close(problem.posterior().covariance().matrix().as_slice(), &expected, 1e-12);
    }
}

#[test]
fn covariances_and_precisions_give_the_same_posterior_and_evidence() {
    for prior in both_forms(&matrix(&PRIOR)) {
        for noise in both_forms(&matrix(&NOISE)) {
            let problem = solve(&PRIOR_MEAN, prior.clone(), noise, &ROWS);
            let (mean, variances) = (
                problem.posterior().mean(),
                problem.posterior().sds().into_iter().map(|sd| sd * sd),
            );
            assert_close(
                mean,
                &[1.1863861392524255, -0.5397624520479744, 2.9503014495894244],
                1e-12,
            );
            assert_close(
                &variances.collect::<Vec<_>>(),
                &[0.19737737567300523, 0.4543029768308194, 0.32832078260802267],
                1e-12,
            );
            // The joint normal density of all twelve values.
            assert_close(&[problem.log_evidence()], &[-22.14957255312187], 1e-12);
            assert_close(
                &[problem.elbo(problem.posterior()).unwrap()],
                &[-22.14957255312187],
                1e-12,
            );
        }
    }
}

#[test]
fn small_and_large_posteriors_match_the_textbook_formulas() {
    for dim in [1, 2, 5, 15, 16, 21] {
        let (prior, noise) = (banded(dim, -0.6), banded(dim, 0.9));
        let wave = |phase: f64| {
            (0..dim).map(|index| 3.0 * (phase * index as f64 + 1.0).sin()).collect::<Vec<_>>()
        };
        let (prior_mean, rows) = (wave(0.4), [wave(1.0), wave(2.0), wave(3.0)]);
        let (mean, covariance) =
            textbook_posterior((&prior_mean, &inverse(&prior)), &inverse(&noise), &rows);
        for (prior, noise) in both_forms(&prior).into_iter().zip(both_forms(&noise)) {
            let problem = solve(&prior_mean, prior, noise, &rows);
            let mut relation = MeanRelation::new(Some(problem.prior()), problem.data()).unwrap();
            for posterior in [
                problem.posterior(),
                relation.given(problem.noise().precision().as_slice()).unwrap(),
            ] {
                assert_close(posterior.mean(), &mean, 1e-11);
                assert_close(
                    posterior.covariance().matrix().as_slice(),
                    covariance.as_slice(),
                    1e-11,
                );
                assert_close(
                    posterior.covariance().precision().as_slice(),
                    inverse(&covariance).as_slice(),
                    1e-11,
                );
            }
        }
    }
}

#[test]
fn no_rows_give_the_prior() {
    let problem =
        MeanVector::new(prior(), Covariance::new(&NOISE).unwrap(), Moments::new(3).unwrap())
            .unwrap();
    assert_eq!(problem.posterior().mean(), PRIOR_MEAN);
    assert_close(problem.posterior().covariance().matrix().as_slice(), PRIOR.as_flattened(), 1e-15);
    assert_eq!(problem.log_evidence(), 0.0);
}

/// Summing the precisions would leave four digits of the wide direction.
#[test]
fn nearly_singular_noise_keeps_its_digits() {
    let gap = 2f64.powi(-40);
    let noise = Covariance::new(&[[1.0, 1.0 - gap], [1.0 - gap, 1.0]]).unwrap();
    let problem = solve(&[0.0; 2], Covariance::identity(2).unwrap(), noise, &[[3.0, 1.0]]);
    let (wide, narrow) = ((2.0 - gap) / (3.0 - gap), gap / (1.0 + gap));
    let (along, across) = (2.0 * (1.0 - wide), 1.0 - narrow);
    assert_close(problem.posterior().mean(), &[along + across, along - across], 1e-10);
    assert_close(&problem.posterior().sds(), &[wide.midpoint(narrow).sqrt(); 2], 1e-10);
}

#[test]
fn a_tight_prior_far_from_the_data_keeps_its_digits() {
    let [prior, noise] =
        [3e-30, 7.0].map(|variance| Covariance::from_variances(&[variance]).unwrap());
    let problem = solve(&[1e-3], prior, noise, &[[1e9 + 0.3]]);
    assert_close(problem.posterior().mean(), &[1e-3], 1e-14);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_posterior_follows_a_change_of_units_and_origin(
        powers in prop::array::uniform3(-100.0..100.0f64),
        origin in prop::sample::select(vec![0.0, 1e9]),
    ) {
        let units = powers.map(|power| 10f64.powf(power));
        let point = |point: [f64; 3]| [0, 1, 2].map(|index| (point[index] + origin) * units[index]);
        let spread = |rows: [[f64; 3]; 3]| {
            let scaled = Matrix::from_fn(3, |row, column| rows[row][column] * units[row] * units[column]);
            Covariance::new(&scaled.to_rows()).unwrap()
        };
        let plain = MeanVector::new(prior(), Covariance::new(&NOISE).unwrap(), data()).unwrap();
        let scaled = solve(&point(PRIOR_MEAN), spread(PRIOR), spread(NOISE), &ROWS.map(point));
        // Moving the inputs rounds them.
        let tolerance = 1e-12 + 4.0 * f64::EPSILON * origin;
        let back = |values: &[f64], origin| [0, 1, 2].map(|index| values[index] / units[index] - origin);
        assert_close(&back(scaled.posterior().mean(), origin), plain.posterior().mean(), tolerance);
        assert_close(&back(&scaled.posterior().sds(), 0.0), &plain.posterior().sds(), 1e-12);
        let jacobian: f64 = units.iter().map(|unit| 4.0 * unit.ln()).sum();
        assert_close(&[scaled.log_evidence() + jacobian], &[plain.log_evidence()], tolerance);
    }
}

#[test]
fn the_wishart_tells_scale_from_rate() {
    let scale = [[2.0, 0.5], [0.5, 1.0]];
    let rate = inverse(&matrix(&scale)).to_rows();
    for wishart in
        [Wishart::from_scale(5.0, &scale).unwrap(), Wishart::from_rate(5.0, &rate).unwrap()]
    {
        assert_close(
            &[wishart.ln_density(&[[3.0, 1.0], [1.0, 2.0]]).unwrap()],
            &[-5.826670987887518],
            1e-13,
        );
        let data = Moments::from_rows(2, [[1.0, 0.0], [0.0, 2.0], [-1.0, 1.0]]).unwrap();
        let mean =
            PrecisionRelation::new(&wishart, &data).unwrap().given(&[0.0; 2]).unwrap().mean();
        assert_close(mean.as_slice(), &[3.474747475, 0.727272727, 0.727272727, 1.454545455], 1e-9);
    }
}

#[test]
fn entropies_and_densities_keep_their_constants() {
    let (wishart, gamma) =
        (Wishart::from_scale(6.5, &PRIOR).unwrap(), Gamma::new(2.5, 3.0).unwrap());
    assert_close(&[wishart.entropy()], &[14.979507091328086], 1e-12);
    assert_close(
        &[gamma.entropy(), gamma.ln_density(0.4)],
        &[0.6313356208369447, -0.11258824661387745],
        1e-12,
    );
    assert_eq!(gamma.ln_density(-1.0), f64::NEG_INFINITY);
}

/// The truths come from updating one row at a time, with Student-t predictive densities.
#[test]
fn the_normal_wishart_posterior_matches_row_by_row_updates() {
    let problem = normal_wishart();
    let posterior = problem.posterior().unwrap();
    assert_close(&[problem.log_evidence().unwrap()], &[-31.356639576020243], 1e-12);
    assert_close(
        &posterior.mean,
        &[1.351063829787234, -0.45744680851063835, 3.5957446808510634],
        1e-12,
    );
    assert_close(
        &posterior.mean_sds(),
        &[0.2898770762962705, 0.36469686945015134, 0.189260716648675].map(f64::sqrt),
        1e-12,
    );
    let (mean, sds) = (posterior.precision.mean(), posterior.precision.sds());
    assert_close(
        mean.column(0),
        &[2.2330112012522267, 0.735691226578356, -1.4807905684757978],
        1e-12,
    );
    assert_close(
        sds.column(0),
        &[0.9497788618891264, 0.3061800859525908, 0.8090033339760266].map(f64::sqrt),
        1e-12,
    );
}

#[test]
fn the_normal_gamma_evidence_and_predictive_density_are_exact() {
    let prior = NormalGamma { mean: 0.0, weight: 1.0, precision: Gamma::new(1.0, 1.0).unwrap() };
    let evidence = |values: &[f64]| {
        UnivariateNormal::new(prior, Moments::from_values(values).unwrap()).unwrap().log_evidence()
    };
    let (before, after) = (evidence(&[-1.0, 0.0, 0.5, 2.5]), evidence(&[-1.0, 0.0, 0.5, 2.5, 0.0]));
    assert_close(&[before, after - before], &[-8.197853443777573, -1.2905937776871683], 1e-12);
    assert!(evidence(&[]).abs() < 1e-14);
}
