//! The kit on awkward input.

use tercet::prelude::*;
use tercet::validate::{Calibration, Comparison, Geweke, Invariance, Known, Outcome};

use super::rows::{self, Prior, Rows};
use super::scalar::{self, Claimed, EXACT, Fault, Location, standard_normal};
use super::{LEVEL, assert_fails, assert_passes};
use crate::scripted::{autoregressive, normal, refused, scripted};

/// A normal value in these units, a constant and a coin.
fn mixed_draws(seed: u64, unit: f64) -> Fit {
    let engine = scripted(3, move |chain| {
        let rng = &mut chain.rng;
        chain.values = vec![unit * normal(rng), 0.1, f64::from(normal(rng) > 0.0)];
    });
    Run::new(engine).seed(seed).draws(4_000).sample(&()).unwrap()
}

#[test]
fn comparisons_hold_for_constants_ties_and_any_units() {
    let comparison = Comparison::default().level(LEVEL);
    for unit in [1e-200, 1.0, 1e200] {
        let fit = mixed_draws(1, unit);
        let against = |known| comparison.against_known(fit.draws(), &known).unwrap();
        let known = Known::new().sd("x1", unit).mean("x2", 0.1).sd("x2", 0.0);
        assert_passes(&against(known.quantile("x3", 0.2, 0.0).quantile("x3", 0.9, 1.0)));
        assert_fails(&against(Known::new().mean("x1", 0.2 * unit)));
        assert_fails(&against(Known::new().mean("x2", 0.100_001)));
        assert_fails(&against(Known::new().sd("x2", 0.001)));
        assert_fails(&against(Known::new().quantile("x3", 0.6, 0.0)));
        assert_fails(&against(Known::new().quantile("x1", 0.05, -2.0 * unit)));
        assert_fails(&against(Known::new().covariance("x1", "x3", 0.1 * unit)));
        let against = |other: Fit| comparison.against_draws(fit.draws(), other.draws()).unwrap();
        assert_passes(&against(mixed_draws(2, unit)));
        assert_fails(&against(mixed_draws(2, 1.2 * unit)));
        assert_fails(&against(mixed_draws(2, f64::NAN)));
    }
}

#[test]
fn a_test_that_could_see_nothing_does_not_pass() {
    let fit = Run::new(autoregressive(1, 0.999)).seed(1).draws(2_000).sample(&()).unwrap();
    let compared = Comparison::default()
        .level(LEVEL)
        .against_known(fit.draws(), &standard_normal(fit.draws()));
    let frozen = Invariance::default().level(LEVEL).test(&scalar::on_normal(|_, _| {}));
    let idle = Rows(Prior::Wishart, |_: &mut rows::World, _: &mut Stream| {});
    for verdict in [compared, frozen, Geweke::default().sweeps(5).level(LEVEL).test(&idle)] {
        let verdict = verdict.unwrap();
        assert_eq!(verdict.outcome(), Outcome::Inconclusive, "{verdict}");
    }
}

#[test]
fn failed_replications_are_counted_and_keep_the_test_from_passing() {
    let moments = |y: f64| if y > 2.0 { panic!("too large") } else { (y / 2.0, 0.5) };
    let test = Calibration::default().replications(200).level(LEVEL);
    let ranks = test.test(&Run::new(Claimed { moments, ..EXACT }).draws(400), &Location).unwrap();
    assert_eq!(ranks.failures().len() + ranks.of("mu").unwrap().len(), 200);
    assert!(!ranks.verdict().passed() && ranks.to_string().contains("too large"), "{ranks}");

    let invalid = Claimed { moments: |_| (f64::NAN, 1.0), ..EXACT };
    let ranks = test.test(&Run::new(invalid).draws(400), &Location).unwrap();
    assert_eq!((ranks.failures().len(), ranks.verdict().outcome()), (200, Outcome::Inconclusive));
}

#[test]
fn calibration_lengthens_and_thins_a_slow_chain() {
    // The first 400 draws are worth about 10.
    let run = Run::new(Claimed { correlation: 0.95, ..EXACT }).draws(400);
    let ranks =
        Calibration::default().replications(300).level(LEVEL).test(&run, &Location).unwrap();
    assert_passes(ranks.verdict());
    #[cfg(feature = "plots")]
    assert!(ranks.figure().to_svg().contains("log likelihood"));
}

#[test]
fn verdicts_do_not_depend_on_the_threads() {
    let verdicts = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            let ranks = Calibration::default().replications(50).test(&Run::new(EXACT), &Location);
            [
                Invariance::default().reversible().test(&scalar::langevin(Fault::None)).unwrap(),
                Geweke::default().sweeps(5).test(&Rows(Prior::Wishart, rows::sweep)).unwrap(),
                ranks.unwrap().verdict().clone(),
            ]
        })
    };
    assert_eq!(verdicts(1), verdicts(3));
}

#[test]
fn bad_settings_and_failing_kernels_are_errors() {
    let (kernel, fit) = (scalar::coin(), mixed_draws(1, 1.0));
    assert_eq!(refused(Invariance::default().level(f64::NAN).test(&kernel)), "level");
    assert_eq!(refused(Invariance::default().starts(0).test(&kernel)), "starts");
    assert_eq!(refused(Invariance::default().steps(0).test(&kernel)), "steps");
    assert_eq!(
        refused(Geweke::default().sweeps(0).test(&Rows(Prior::Wishart, rows::sweep))),
        "sweeps"
    );
    assert_eq!(
        refused(Calibration::default().replications(0).test(&Run::new(EXACT), &Location)),
        "replications"
    );
    assert_eq!(refused(Calibration::default().test(&Run::new(EXACT).thin(0), &Location)), "thin");
    let against = |known| Comparison::default().against_known(fit.draws(), &known);
    for known in [Known::new(), Known::new().sd("x1", -1.0), Known::new().quantile("x1", 1.0, 0.0)]
    {
        assert_eq!(refused(against(known)), "known");
    }
    assert!(matches!(against(Known::new().mean("y", 0.0)), Err(Error::UnknownName { .. })));
    let panicking = Invariance::default().test(&scalar::on_normal(|_, _| panic!("in a step")));
    assert!(matches!(panicking, Err(Error::Panic { .. })));
    let invalid = Invariance::default().test(&scalar::on_normal(|state, _| state[0] = f64::NAN));
    assert!(invalid.unwrap_err().to_string().contains("NaN for the test quantity `x`"));
}
