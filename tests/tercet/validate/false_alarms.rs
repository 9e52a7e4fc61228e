//! How often correct samplers are blamed.

use rayon::prelude::*;
use statrs::distribution::{Binomial, DiscreteCDF};
use tercet::prelude::*;
use tercet::validate::{Calibration, Comparison, Geweke, Invariance, Verdict};

use super::rows::{self, Prior, Rows};
use super::scalar::{self, Claimed, EXACT, Fault, Location, standard_normal};
use crate::scripted::autoregressive;

fn count(seeds: u64, is_alarm: impl Fn(u64) -> bool + Sync) -> u64 {
    (0..seeds).into_par_iter().filter(|&seed| is_alarm(seed)).count() as u64
}

/// A test whose true rate is 5% fails this 1 time in 1,000.
fn assert_at_most_five_percent(name: &str, test: impl Fn(u64) -> Result<Verdict, Error> + Sync) {
    let alarms = count(1_000, |seed| !test(seed).unwrap().passed());
    println!("{name}: {alarms} false alarms in 1000 at level 0.05");
    assert!(alarms <= Binomial::new(0.05, 1_000).unwrap().inverse_cdf(0.999), "{name}: {alarms}");
}

#[test]
fn comparisons_keep_their_level() {
    let comparison = Comparison::default().level(0.05);
    for correlation in [-0.3, 0.7] {
        let fit =
            |seed| Run::new(autoregressive(2, correlation)).seed(seed).draws(4_000).sample(&());
        assert_at_most_five_percent("known answer", |seed| {
            let fit = fit(seed)?;
            comparison.against_known(fit.draws(), &standard_normal(fit.draws()))
        });
        assert_at_most_five_percent("two fits", |seed| {
            comparison.against_draws(fit(seed)?.draws(), fit(seed + 1_000)?.draws())
        });
    }
}

#[test]
fn the_invariance_test_keeps_its_level() {
    let test = |seed| Invariance::default().starts(500).reversible().level(0.05).seed(seed);
    assert_at_most_five_percent("invariance", |seed| {
        test(seed).test(&scalar::random_walk(Fault::None))
    });
    assert_at_most_five_percent("invariance, ties", |seed| test(seed).test(&scalar::coin()));
}

#[test]
#[ignore = "long"]
fn gewekes_test_keeps_its_level() {
    for (chains, sweeps) in [(200, 10), (1_000, 100)] {
        let test = Geweke::default().chains(chains).sweeps(sweeps).level(0.05);
        assert_at_most_five_percent("Geweke", |seed| {
            test.clone().seed(seed).test(&Rows(Prior::Wishart, rows::sweep))
        });
    }
}

#[test]
#[ignore = "long"]
fn calibration_keeps_its_level() {
    let run = Run::new(Claimed { correlation: 0.5, ..EXACT }).draws(800);
    assert_at_most_five_percent("calibration", |seed| {
        let test = Calibration::default().replications(200).level(0.05).seed(seed);
        Ok(test.test(&run, &Location)?.verdict().clone())
    });
}

/// Independent normal values whose sds run from 0.1 to 10.
#[derive(Clone)]
struct Healthy(Vec<f64>);

impl LaneDensity for Healthy {
    fn dim(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn evaluate<R: Real>(&self, x: &[R], gradient: &mut [R]) -> R {
        let mut sum = R::splat(0.0);
        for at in 0..x.len() {
            gradient[at] = x[at] * -self.0[at];
            sum += x[at] * gradient[at];
        }
        sum * 0.5
    }
}

fn is_called_unreliable(dim: usize, seed: u64) -> bool {
    let precisions = (0..dim).map(|at| 100_f64.powf(2.0 * at as f64 / (dim - 1) as f64 - 1.0));
    let fit = Run::new(Nuts::default())
        .seed(seed)
        .sample(&OnLanes(Healthy(precisions.collect())))
        .unwrap();
    if dim > 2 {
        println!(
            "seed {seed}: {} draws, thinned by {}, {:?}",
            fit.draws().total(),
            fit.thin(),
            fit.warnings()
        );
    }
    !fit.is_reliable()
}

#[test]
fn under_1_in_100_healthy_runs_of_2_parameters_are_called_unreliable() {
    let alarms = count(1_000, |seed| is_called_unreliable(2, seed));
    println!("2 parameters: {alarms} of 1000 unreliable");
    // A rate of 1% gives so few 3 times in 100.
    assert!(alarms <= 4, "{alarms}");
}

#[test]
#[ignore = "long"]
fn under_1_in_100_healthy_runs_of_10000_parameters_are_called_unreliable() {
    // A rate of 1% gives none 5 times in 100. One at a time, since each holds about a gigabyte.
    assert_eq!((0..300).find(|&seed| is_called_unreliable(10_000, seed)), None);
}
