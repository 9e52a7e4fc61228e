//! Diagnostics against ArviZ, and on draws that have none.

use proptest::prelude::*;
use serde_json::Value;
use tercet::diagnostics::{Column, Estimate, Psis, Undefined};
use tercet::{Draws, Summary, Warning};

use crate::scripted::{refused, seeded};

#[track_caller]
fn assert_close(what: &str, found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-8 * expected.abs(), "{what}: {found} for {expected}");
}

/// Lehmer's generator, from 1.
fn uniforms(count: usize) -> Vec<f64> {
    let states =
        std::iter::successors(Some(48_271_u64), |state| Some(state * 48_271 % 2_147_483_647));
    states.take(count).map(|state| state as f64 / 2_147_483_647.0).collect()
}

fn estimate(values: Vec<f64>, chains: usize) -> Estimate {
    Column::new(values, chains).unwrap().estimate()
}

fn fixtures() -> Value {
    serde_json::from_str(include_str!("../fixtures/arviz_diagnostics.json")).unwrap()
}

/// All the numbers in a nest of arrays.
fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        number => vec![number.as_f64().unwrap()],
    }
}

#[test]
fn rhat_and_ess_match_reference_values() {
    let changed = |change: fn(usize, f64) -> f64| {
        estimate(
            uniforms(400).into_iter().enumerate().map(|(at, value)| change(at, value)).collect(),
            4,
        )
    };
    let plain = changed(|_, value| value);
    assert_close("ESS of the mean", plain.ess_mean, 403.071033537);
    assert_close("MCSE", plain.mcse_mean, 0.0143048137457);
    let alternating = changed(|at, value| (-1_f64).powi(at as i32) * (1.0 + value));
    let stuck = changed(|at, value| if at < 300 { value } else { 0.5 });
    let tripled = changed(|at, value| (value - 0.5) * if at < 300 { 1.0 } else { 3.0 });
    for (name, found, rhat, bulk, tail) in [
        ("plain", plain, Some(0.998474785606), 395.654741604, Some(331.310306092)),
        (
            "tied",
            changed(|_, value| f64::from(value < 0.1)),
            Some(0.996018564151),
            354.932108841,
            None,
        ),
        (
            "odd",
            estimate(uniforms(404), 4),
            Some(0.99667671952),
            398.594100378,
            Some(335.734871306),
        ),
        ("one chain", estimate(uniforms(100), 1), None, 72.9803489635, Some(101.77046754)),
        ("alternating", alternating, Some(0.997421658448), 1040.82399653, Some(449.440366054)),
        ("stuck", stuck, Some(1.52509822434), 402.126285809, Some(360.130900796)),
        ("tripled", tripled, Some(1.18305281546), 420.83670526, Some(38.7400162517)),
    ] {
        assert_close(name, found.ess_bulk, bulk);
        rhat.inspect(|&rhat| assert!((found.rhat - rhat).abs() < 1e-5, "{name}: {}", found.rhat));
        tail.inspect(|&tail| assert_close(name, found.ess_tail, tail));
    }
}

#[test]
fn every_diagnostic_matches_arviz_on_stored_chains() {
    for (name, expected) in fixtures()["columns"].as_object().unwrap() {
        let column = Column::new(numbers(&expected["chains"]), 4).unwrap();
        let (row, probabilities) = (column.estimate(), [0.05, 0.5, 0.95]);
        for (key, found) in [
            ("mean", vec![row.mean]),
            ("mean", vec![column.mean()]),
            ("sd", vec![row.sd]),
            ("quantiles", vec![row.q5, row.median, row.q95]),
            ("quantiles", probabilities.map(|at| column.quantile(at)).to_vec()),
            ("rhat", vec![row.rhat]),
            ("nested_rhat", vec![column.nested_rhat(2).unwrap()]),
            ("ess_bulk", vec![row.ess_bulk]),
            ("ess_tail", vec![row.ess_tail]),
            ("ess_mean", vec![row.ess_mean]),
            ("mcse_mean", vec![row.mcse_mean]),
            ("mcse_mean", vec![column.mcse_mean()]),
            ("mcse_sd", vec![column.mcse_sd()]),
            ("mcse_quantiles", probabilities.map(|at| column.mcse_quantile(at)).to_vec()),
            ("autocorrelation", column.autocorrelation().remove(3)),
        ] {
            for (found, expected) in found.into_iter().zip(numbers(&expected[key])) {
                assert_close(&format!("{key} of {name}"), found, expected);
            }
        }
    }
}

#[test]
fn constant_invalid_or_too_few_draws_are_undefined_and_never_reliable() {
    let spoiled = |value| [uniforms(3_999), vec![value]].concat();
    for (values, reason) in [
        (vec![0.1; 4_000], Undefined::Constant),
        (spoiled(f64::NAN), Undefined::NotFinite),
        (spoiled(f64::INFINITY), Undefined::NotFinite),
        (uniforms(12), Undefined::TooFewDraws),
        (uniforms(4), Undefined::TooFewDraws),
    ] {
        let chains = values.chunks(values.len() / 4).map(<[f64]>::to_vec).collect();
        let summary = Summary::of(&Draws::new(vec!["x".into()], chains).unwrap());
        let row = summary.get("x").unwrap();
        assert!(row.rhat.is_nan() && row.ess_bulk.is_nan() && row.ess_tail.is_nan());
        assert_eq!(summary.warnings(), [Warning::Undefined { name: "x".into(), reason, count: 1 }]);
        assert!(!summary.is_reliable() && summary.to_string().contains(&reason.to_string()));
        let column = Column::new(values, 4).unwrap();
        assert!(
            [column.mcse_mean(), column.mcse_sd(), column.mcse_quantile(0.5)]
                .iter()
                .all(|error| error.is_nan())
        );
    }
    let stuck_apart = (0..400).map(|at| f64::from(at / 100)).collect();
    assert_eq!(estimate(stuck_apart, 4).rhat, f64::INFINITY);
}

#[test]
fn nested_rhat_judges_chains_of_one_draw() {
    let mixed = Column::new(uniforms(1_024), 1_024).unwrap();
    assert!(mixed.nested_rhat(4).unwrap() < 1.01);
    let apart =
        uniforms(1_024).into_iter().enumerate().map(|(at, value)| value + f64::from(at < 256));
    assert!(Column::new(apart.collect(), 1_024).unwrap().nested_rhat(4).unwrap() > 1.2);
    for superchains in [0, 1, 3, 1_024] {
        assert_eq!(refused(mixed.nested_rhat(superchains)), "superchains");
    }
}

#[test]
fn the_error_of_a_median_of_many_draws_matches_its_formula() {
    // For uniform draws it is 1 / (2 √n); the estimate spans 1,000 spacings, so is good to 3%.
    let error = Column::new(uniforms(1_000_000), 4).unwrap().mcse_quantile(0.5);
    assert!((error / 0.0005 - 1.0).abs() < 0.15, "{error}");
}

#[test]
fn psis_matches_reference_values_whatever_the_shift() {
    for shift in [0.0, 1_500.0, -1_500.0] {
        let ratios: Vec<_> =
            (0..1_000).map(|at| shift - 0.5 * ((f64::from(at) + 0.5) / 1_000.0).ln()).collect();
        let psis = Psis::new(&ratios).unwrap();
        assert_close("k", psis.k, 0.49708596126);
        assert_close("largest", psis.log_weights[0], -3.79749613362);
        assert!(psis.is_reliable());
    }
}

#[test]
fn psis_matches_arviz_on_stored_ratios() {
    for expected in fixtures()["psis"].as_array().unwrap() {
        let efficiency = expected["efficiency"].as_f64().unwrap();
        let mut psis =
            Psis::with_efficiency(&numbers(&expected["log_ratios"]), efficiency).unwrap();
        assert_close("k", psis.k, expected["k"].as_f64().unwrap());
        psis.log_weights.sort_by(f64::total_cmp);
        let largest = numbers(&expected["largest_log_weights"]).into_iter().rev();
        largest
            .zip(psis.log_weights.iter().rev())
            .for_each(|(expected, &found)| assert_close("weight", found, expected));
    }
}

#[test]
fn psis_passes_equal_ratios_and_fails_one_dominant_ratio() {
    let rounding = uniforms(1_000).iter().map(|value| 700.0 + 1e-12 * value).collect();
    for ratios in [vec![3.0; 1_000], rounding] {
        let psis = Psis::new(&ratios).unwrap();
        assert!(psis.is_reliable());
        assert_close("ESS", psis.ess(), 1_000.0);
    }
    let with = |ratio| Psis::new(&[uniforms(999), vec![ratio]].concat());
    assert!(!with(2_000.0).unwrap().is_reliable());
    assert!(with(f64::NEG_INFINITY).unwrap().is_reliable());
    for result in [
        with(f64::NAN),
        with(f64::INFINITY),
        Psis::new(&[0.0; 24]),
        Psis::new(&[f64::NEG_INFINITY; 99]),
    ] {
        assert_eq!(refused(result), "log_ratios");
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn estimates_follow_the_units(
        values in prop::collection::vec(-20..20, 16..200),
        exponent in -1_000..1_000,
    ) {
        let values: Vec<_> = values[..values.len() / 2 * 2].iter().map(|&value| f64::from(value)).collect();
        let unit = 2_f64.powi(exponent);
        let (plain, scaled) = (estimate(values.clone(), 2), estimate(values.iter().map(|value| value * unit).collect(), 2));
        prop_assert_eq!([plain.rhat, plain.ess_bulk, plain.ess_tail], [scaled.rhat, scaled.ess_bulk, scaled.ess_tail]);
        prop_assert_eq!([plain.mean, plain.sd, plain.q5].map(|value| value * unit), [scaled.mean, scaled.sd, scaled.q5]);
    }

    #[test]
    fn any_finite_draws_are_ordered_rightly_and_print(values in prop::collection::vec(any::<f64>(), 1..60)) {
        let summary = Summary::of(&Draws::new(vec!["x".into()], vec![values.clone()]).unwrap());
        let (row, mut sorted) = (summary.estimates()[0], values);
        sorted.sort_by(f64::total_cmp);
        let rounding = 1e-300 * sorted[0].abs().max(sorted[sorted.len() - 1].abs());
        prop_assert!(sorted[(sorted.len() - 1) / 2] - rounding <= row.median && row.median <= sorted[sorted.len() / 2] + rounding);
        prop_assert!(row.undefined.is_some() || (row.rhat > 0.0 && row.ess_bulk > 0.0 && row.ess_tail > 0.0));
        prop_assert!(summary.to_string().lines().all(|line| line.len() < 300));
    }

    #[test]
    fn a_summary_equals_that_of_each_column_alone(width in 1_usize..50, length in 4_usize..30) {
        let chains = uniforms(3 * width * length).chunks(width * length).map(<[f64]>::to_vec).collect();
        let draws = Draws::new((0..width).map(|at| at.to_string()).collect(), chains).unwrap();
        for (name, row) in Summary::of(&draws).rows() {
            prop_assert_eq!(*row, draws.column(name).unwrap().estimate());
        }
    }
}
