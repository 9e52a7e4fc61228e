//! Cross-validation and model comparison.

use proptest::prelude::*;
use tercet::diagnostics::Psis;
use tercet::loo::{Loo, compare};
use tercet::prelude::*;

use crate::scripted::{autoregressive, seeded};
use crate::workflow::*;

fn line(y: &[f64], sd: f64) -> Model {
    let m = Model::builder();
    let slope = m.param("b", Normal::new(0.0, 1.0));
    m.observe("y", Normal::new(slope * [1.0, 2.0, 3.0], sd), y);
    m.build().unwrap()
}

fn fit_and_loo(model: &Model, draws: usize) -> (Fit, Loo) {
    let fit = nuts().seed(1).draws(draws).sample(model).unwrap();
    let loo = fit.loo(model).unwrap();
    (fit, loo)
}

#[test]
fn it_matches_exact_leave_one_out() {
    let (_, loo) = fit_and_loo(&line(&[1.2, 1.9, 3.2], 1.0), 400_000);
    // Unsmoothed, independent draws miss the first two by sds of 0.0001 and 0.0004. The third's
    // weights have k = 0.6 and no variance, and miss by more than 0.03 for roughly 1 seed in 100.
    let exact = [(-0.98095877847, 0.003), (-1.07550084584, 0.003), (-1.47508389914, 0.03)];
    for (found, (wanted, bound)) in loo.observations().iter().zip(exact) {
        assert!((found.elpd - wanted).abs() < bound, "{found:?} is not {wanted}");
    }
    assert!((loo.se() - 0.45429310685).abs() < 0.03 && loo.is_reliable(), "{loo}");
}

#[test]
fn differences_are_paired_and_other_data_is_refused() {
    let y = [1.2, 1.9, 3.2];
    let [narrow, wide] = [1.0, 3.0].map(|sd| fit_and_loo(&line(&y, sd), 4_000).1);
    let ranking = compare([("wide", &wide), ("narrow", &narrow)]).unwrap();
    let [best, worse] = ranking.models() else { panic!("{ranking}") };
    assert_eq!((best.name.as_str(), best.elpd_diff, best.se_diff), ("narrow", 0.0, 0.0));
    let [a, b, c] =
        [0, 1, 2].map(|at| wide.observations()[at].elpd - narrow.observations()[at].elpd);
    let error = (((a - b).powi(2) + (b - c).powi(2) + (a - c).powi(2)) / 2.0).sqrt();
    assert!((worse.elpd_diff - (a + b + c)).abs() < 1e-12 && (worse.se_diff - error).abs() < 1e-12);
    let logged = fit_and_loo(&line(&y.map(f64::ln), 1.0), 400).1;
    assert_says(compare([("y", &narrow), ("log y", &logged)]), "not of the same observations");
}

#[test]
fn an_outlier_is_named_and_misuse_is_an_error() {
    let model = line(&[1.0, 2.0, 40.0], 1.0);
    let (fit, loo) = fit_and_loo(&model, 4_000);
    assert!(!loo.is_reliable() && loo.to_string().contains("`y[3]`"), "{loo}");
    let matrix = fit.log_likelihood(&model).unwrap();
    let direct = model.log_likelihood(fit.draws().get(15, 249).unwrap()).unwrap();
    assert!(matrix.get(15, 249).unwrap().iter().zip(direct).all(|(a, b)| (a - b).abs() < 1e-10));
    assert_says(fit.loo(&schools()), "the fit has no `mu`");
    assert_says(Loo::from_fn(&fit, 2, |_, terms| terms[0] = 0.0), "`row 2` is not finite");
    assert_says(Loo::from_fn(&fit, 2, |_, _| panic!("oops")), "oops");
}

proptest! {
    #![proptest_config(seeded(24))]

    /// The one pass against smoothing each row's whole column, with ties, constants and offsets.
    #[test]
    fn one_pass_equals_smoothing_the_whole_matrix(
        (seed, chains, draws) in (any::<u64>(), 1..4_usize, 25..3_000_usize),
        (rows, offset) in (1..140_usize, -2_000.0..2_000.0),
    ) {
        let run = Run::new(autoregressive(1, 0.3)).seed(seed).chains(chains).draws(draws);
        let term = |x: f64, row: usize| offset + match row % 4 {
            0 => -0.01 * (row + 1) as f64 * (x - 1.0).powi(2),
            1 => (8.0 * x).round() / 8.0,
            2 => 0.0,
            _ => row as f64 * x,
        };
        let on = |threads| {
            let fit = run.clone().threads(threads).sample(&()).unwrap();
            let fill = |draw: &[f64], terms: &mut [f64]| (0..rows).for_each(|row| terms[row] = term(draw[0], row));
            (Loo::from_fn(&fit, rows, fill).unwrap(), fit.column("x1").unwrap())
        };
        let (loo, x) = on(1);
        prop_assert!(on(3).0.observations() == loo.observations());
        for (row, found) in loo.observations().iter().enumerate() {
            let ratios = x.map(|x| -term(x, row));
            let psis = Psis::with_efficiency(&ratios, x.estimate().ess_mean / x.len() as f64).unwrap();
            let logs = || psis.log_weights.iter().zip(&*ratios).map(|(weight, ratio)| weight - ratio);
            let peak = logs().fold(f64::MIN, f64::max);
            let elpd = peak + logs().map(|log| (log - peak).exp()).sum::<f64>().ln();
            prop_assert!((found.elpd - elpd).abs() < 1e-9 && found.k == psis.k, "{found:?}, {elpd}, {}", psis.k);
        }
    }
}

/// In megabytes.
#[cfg(target_os = "linux")]
fn memory(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1e3
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "it measures the whole process, and takes a gigabyte"]
fn memory_is_flat_over_small_fits_and_bounded_for_a_large_one() {
    let fit_small = |seeds: std::ops::Range<u64>| {
        seeds.for_each(|seed| drop(nuts().seed(seed).sample(&schools())))
    };
    fit_small(0..100);
    let before = memory("VmRSS:");
    fit_small(100..1_100);
    let growth = memory("VmRSS:") - before;
    assert!(growth < 5.0, "grew by {growth} MB");

    let mut rng = Setup::default().stream(0);
    let mut normal = || crate::scripted::normal(&mut rng);
    let effects: Vec<_> = (0..20_000).map(|_| normal()).collect();
    let groups: Vec<usize> = (0..100_000).map(|row| row % effects.len()).collect();
    let y: Vec<_> = groups.iter().map(|&group| effects[group] + normal()).collect();
    let m = Model::builder();
    let effect = m.params("effect", effects.len(), Normal::new(0.0, 1.0));
    m.observe("y", Normal::new(effect.at(&groups), 1.0), &y);
    let model = m.build().unwrap();
    let (_, loo) = fit_and_loo(&model, 4_000);
    // Given its group's four other rows, a row is normal with mean sum / 5 and variance 6 / 5.
    let exact = |row: usize| {
        let sum: f64 = y[groups[row]..].iter().step_by(effects.len()).sum();
        -0.5 * (std::f64::consts::TAU * 1.2).ln() - (y[row] - (sum - y[row]) / 5.0).powi(2) / 2.4
    };
    let misses =
        loo.observations().iter().enumerate().map(|(row, found)| (found.elpd - exact(row)).abs());
    let (miss, peak) = (misses.sum::<f64>() / 1e5, memory("VmHWM:"));
    println!("small fits grew {growth:.1} MB; peak {peak:.0} MB; mean miss {miss:.4}");
    // The draws take 640 MB, and a matrix of draws by rows would take 3,200 more.
    assert!(miss < 0.02 && peak < 1_400.0);
}
