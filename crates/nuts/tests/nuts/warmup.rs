//! Warm-up finds the right metric and step, whatever the units.

use faer::{Mat, mat};
use tercet_model::lanes::OnLanes;
use tercet_nuts::{Metric, Nuts, fisher_metric};

use crate::densities::*;

#[test]
fn the_fisher_estimate_is_a_normal_covariance_exactly() {
    let values = normal_draws(1, 40);
    let draws = Mat::from_fn(2, 20, |row, draw| 3.0 + values[2 * draw + row]);
    let gradients = mat![[-1.0 / 0.19, 0.9 / 0.19], [0.9 / 0.19, -1.0 / 0.19]] * &draws;
    let metric = fisher_metric(draws.as_ref(), gradients.as_ref()).unwrap();
    assert!((metric - mat![[1.0, 0.9], [0.9, 1.0]]).norm_max() < 1e-12);
}

#[test]
fn scales_twelve_orders_apart_are_learnt() {
    let sds = [1e-6, 1.0, 1e6];
    let density = Normals(sds.to_vec());
    for sample in [
        sample(&Nuts::default(), &OnLanes(density.clone()), &plan(1, 16, None), &[250]),
        sample(&Nuts::default(), &scalar(density), &plan(1, 4, None), &[1000]),
    ] {
        let draws = sample.chains.concat();
        for (index, sd) in sds.iter().enumerate() {
            let found = (draws.iter().map(|draw| draw[index].powi(2)).sum::<f64>() / 4000.0).sqrt();
            // 10% is over five standard errors at an effective size of 1,500.
            assert!((found / sd - 1.0).abs() < 0.1, "sd {found} for {sd}");
        }
        assert!(sample.statistics.iter().all(|each| !each.is_divergent));
        assert!(
            (2.5..=7.0).contains(&sample.mean_steps()),
            "{} steps with {:?}",
            sample.mean_steps(),
            sample.tuning
        );
    }
}

#[test]
fn every_short_warm_up_has_its_length_and_a_finite_step() {
    let density = Normals(vec![0.01]);
    for length in 0..=200 {
        for tuning in [
            Nuts::default()
                .warm_up(&OnLanes(density.clone()), &plan(2, 9, Some(length)))
                .unwrap()
                .1,
            Nuts::default().warm_up(&scalar(density.clone()), &plan(2, 1, Some(length))).unwrap().1,
        ] {
            assert!(tuning.step_size.is_normal() && tuning.step_size > 0.0, "{length}: {tuning:?}");
            assert_eq!(tuning.iterations, length);
        }
    }
}

#[test]
fn a_given_step_and_metric_come_back_unchanged() {
    let metric = Metric::Dense(mat![[2.0, 0.3], [0.3, 0.1]]);
    for warmup in [Some(0), Some(50), None] {
        let nuts = Nuts::default().step_size(0.123).metric(metric.clone());
        let (_, tuning) = nuts.warm_up(&standard_normal(2), &plan(3, 4, warmup)).unwrap();
        assert_eq!((tuning.step_size, &tuning.metric), (0.123, &metric));
    }
}

#[test]
fn the_metric_is_as_rich_as_the_posterior_needs() {
    let tuned = |dim, correlation| {
        let density = OnLanes(Equicorrelated(dim, correlation));
        sample(&Nuts::default(), &density, &plan(4, 16, None), &[20])
    };
    assert!(matches!(tuned(300, 0.0).tuning.metric, Metric::Diagonal(_)));
    let wide = tuned(1000, 0.5);
    assert!(
        matches!(&wide.tuning.metric, Metric::LowRank { eigenvalues, .. } if eigenvalues.len() < 4)
    );
    assert!(wide.mean_steps() < 32.0, "{}", wide.mean_steps());
    let narrow = tuned(2, 0.999_999);
    assert!(!matches!(narrow.tuning.metric, Metric::Diagonal(_)));
    assert!(narrow.mean_steps() < 5.0, "{}", narrow.mean_steps());
}

#[test]
fn the_step_meets_its_acceptance_target() {
    for (dim, target) in [(3, 0.8), (100, 0.8), (10, 0.6), (10, 0.95)] {
        let nuts = Nuts::default().target_acceptance(target);
        let sample = sample(&nuts, &standard_normal(dim), &plan(5, 16, None), &[250]);
        let mean = sample.statistics.iter().map(|each| each.acceptance).sum::<f64>() / 4000.0;
        // Warm-up's 128 last transitions measure the rejection rate to about a tenth of itself.
        assert!(((1.0 - mean) / (1.0 - target)).ln().abs() < 0.45, "{mean} for {target}");
    }
}

#[test]
fn a_skewed_coordinate_is_straightened_and_keeps_its_distribution() {
    // The logarithm of a unit exponential: its mean is minus Euler's constant, its variance π²/6.
    let density = tercet_model::density_fn(1, |x, gradient| {
        gradient[0] = 1.0 - x[0].exp();
        x[0] - x[0].exp()
    });
    let sample = sample(&Nuts::default(), &density, &plan(6, 200, None), &[200]);
    let means: Vec<f64> =
        sample.chains.iter().map(|chain| chain.concat().iter().sum::<f64>() / 200.0).collect();
    let error = means.iter().sum::<f64>() / 200.0 + 0.577_215_664_9;
    let variance =
        means.iter().map(|mean| (mean + 0.577_215_664_9_f64).powi(2)).sum::<f64>() / 200.0;
    // The chains are independent, so a correct sampler exceeds |z| = 4.5 for 1 seed in 10^5.
    assert!(error.abs() < 4.5 * (variance / 200.0).sqrt(), "the mean is off by {error}");
    let reported = sample.statistics.iter().map(|each| each.log_density).sum::<f64>() / 4e4;
    // The mean log density is that mean less 1, and has a standard error near 0.007.
    assert!((reported + 1.577_215_664_9).abs() < 0.04, "{reported}");
    // Unwarped, no step above 1 is stable enough on the steep side.
    assert!(sample.tuning.step_size > 1.1, "{:?}", sample.tuning);
}
