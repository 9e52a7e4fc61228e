//! Samplers with one deliberate fault each. The kit must catch it, and pass the healthy twin.

use tercet::model::random::{Purpose, stream};
use tercet::prelude::*;
use tercet::validate::{Calibration, Comparison, Geweke, Invariance, Kernel, Ranks, Verdict};

use super::rows::{self, COUNT, DEGREES, Prior, Rows, World};
use super::scalar::{self, Claimed, EXACT, Fault, Location, standard_normal};
use super::{LEVEL, assert_fails, assert_passes};
use crate::scripted::{Chain, normal, scripted};

fn invariance_catches<K: Kernel>(kernel: impl Fn(Fault) -> K, fault: Fault) {
    let test = Invariance::default().reversible().level(LEVEL);
    assert_passes(&test.test(&kernel(Fault::None)).unwrap());
    assert_fails(&test.test(&kernel(fault)).unwrap());
}

fn geweke(prior: Prior, sweep: impl Fn(&mut World, &mut Stream) + Sync) -> Verdict {
    Geweke::default().level(LEVEL).test(&Rows(prior, sweep)).unwrap()
}

fn compare(draws: usize, transition: impl Fn(&mut Chain) + Clone + Send + Sync) -> Verdict {
    let fit = Run::new(scripted(1, transition)).seed(1).draws(draws).sample(&()).unwrap();
    Comparison::default()
        .level(LEVEL)
        .against_known(fit.draws(), &standard_normal(fit.draws()))
        .unwrap()
}

fn calibrate(engine: Claimed) -> Ranks {
    Calibration::default().level(LEVEL).test(&Run::new(engine).draws(400), &Location).unwrap()
}

fn failures(verdict: &Verdict) -> Vec<&str> {
    verdict.failures().map(|check| check.name.as_str()).collect()
}

#[test]
fn a_wrong_acceptance_ratio_is_caught() {
    invariance_catches(scalar::random_walk, Fault::WrongAcceptanceRatio);
}

#[test]
fn retrying_until_a_proposal_is_accepted_is_caught() {
    invariance_catches(scalar::random_walk, Fault::RetriesUntilAccepted);
}

#[test]
fn a_missing_hastings_correction_is_caught() {
    invariance_catches(scalar::langevin, Fault::NoHastingsCorrection);
}

#[test]
fn always_taking_the_last_state_of_a_trajectory_is_caught() {
    invariance_catches(scalar::hamiltonian, Fault::AlwaysTakesLastState);
}

#[test]
fn a_stale_cached_gradient_is_caught() {
    invariance_catches(scalar::hamiltonian, Fault::StaleGradient);
}

#[test]
fn a_missing_jacobian_is_caught() {
    invariance_catches(scalar::walk_in_logs, Fault::NoJacobian);
}

#[test]
fn redrawing_proposals_that_leave_the_support_is_caught() {
    invariance_catches(scalar::bounded_walk, Fault::RedrawsOutsideSupport);
}

#[test]
fn a_variance_error_of_two_percent_is_caught() {
    let draws = |variance: f64| {
        move |chain: &mut Chain| chain.values[0] = variance.sqrt() * normal(&mut chain.rng)
    };
    assert_passes(&compare(500_000, draws(1.0)));
    assert_fails(&compare(500_000, draws(1.02)));
}

#[test]
fn a_variance_error_of_four_parts_in_a_thousand_is_caught() {
    let kernel =
        |variance: f64| scalar::on_normal(move |[x, _], rng| *x = variance.sqrt() * normal(rng));
    let test = Invariance::default().starts(4_000_000).steps(1).level(LEVEL);
    assert_passes(&test.test(&kernel(1.0)).unwrap());
    assert_fails(&test.test(&kernel(1.004)).unwrap());
}

#[test]
fn chains_that_share_a_random_stream_are_caught() {
    let verdict = compare(4_000, |chain| {
        if chain.time == 0 && chain.index < 2 {
            chain.rng = stream(1, Purpose::Chain, 0);
        }
        chain.values[0] = normal(&mut chain.rng);
    });
    assert_eq!(failures(&verdict), ["independence of the chains"], "{verdict}");
}

#[test]
fn a_gamma_scale_given_as_its_rate_is_caught() {
    let sweep = |scale: fn(f64) -> f64| {
        move |world: &mut World, rng: &mut Stream| {
            let rate = rows::GAMMA_RATE + 0.5 * (world.scatter()[0][0] + world.scatter()[1][1]);
            world.precision = rows::draw_gamma(rows::GAMMA_SHAPE + COUNT as f64, scale(rate), rng);
            world.mean = rows::draw_mean(world, rng);
        }
    };
    assert_passes(&geweke(Prior::Gamma, sweep(f64::recip)));
    assert_fails(&geweke(Prior::Gamma, sweep(|rate| rate)));
}

#[test]
fn wishart_degrees_off_by_one_are_caught() {
    assert_passes(&geweke(Prior::Wishart, rows::sweep));
    assert_fails(&geweke(Prior::Wishart, |world, rng| {
        world.precision = rows::draw_precision(world, DEGREES + COUNT - 1, rng);
        world.mean = rows::draw_mean(world, rng);
    }));
}

#[test]
fn a_block_that_reads_a_stale_value_of_another_is_caught() {
    assert_fails(&geweke(Prior::Wishart, |world, rng| {
        let precision = rows::draw_precision(world, DEGREES + COUNT, rng);
        (world.mean, world.precision) = (rows::draw_mean(world, rng), precision);
    }));
}

#[test]
fn a_sweep_that_ignores_the_data_is_caught() {
    assert_fails(&geweke(Prior::Fixed, |world, rng| {
        world.mean = rows::draw_normal(rows::PRIOR_MEAN, rows::PRIOR_PRECISION, rng);
    }));
}

#[test]
fn an_engine_that_returns_the_prior_is_caught_by_the_log_likelihood_alone() {
    assert_passes(calibrate(EXACT).verdict());
    let ranks = calibrate(Claimed { moments: |_| (0.0, 1.0), ..EXACT });
    assert_eq!(failures(ranks.verdict()), ["ranks of log likelihood"], "{ranks}");
}

#[test]
fn an_engine_that_is_too_narrow_leaves_the_band_above_and_then_below() {
    let ranks = calibrate(Claimed { moments: |y| (y / 2.0, 0.25), ..EXACT });
    assert_fails(ranks.verdict());
    let (curve, band) = (ranks.ecdf_difference("mu").unwrap(), ranks.band());
    assert!(curve[9] > band[9].1 && curve[89] < band[89].0);
}
