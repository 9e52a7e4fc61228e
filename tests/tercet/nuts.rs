//! NUTS at its defaults, through the front door: known answers, hard geometry and failures.

use std::sync::atomic::{AtomicUsize, Ordering};

use tercet::diagnostics::Column;
use tercet::model::random::{Purpose, stream};
use tercet::prelude::*;
use tercet::rand::{Rng, RngExt};

/// Each use fails a correct sampler for about 1 seed in 10^5.
fn assert_mean(draws: &Column, truth: f64, what: &str) {
    let estimate = draws.estimate();
    let z = (estimate.mean - truth) / estimate.mcse_mean;
    assert!(z.abs() < 4.5, "{what} is {}, not {truth}: z = {z:.1}", estimate.mean);
}

fn run(seed: u64) -> Run<Nuts> {
    Run::new(Nuts::default()).seed(seed)
}

#[test]
fn second_moments_of_a_correlated_normal_are_right() {
    let density = density_fn(2, |x, gradient| {
        let (a, b) = (x[0], (x[1] - 3.0) / 2.0);
        gradient.copy_from_slice(&[(0.5 * b - a) / 0.75, (0.5 * a - b) / 1.5]);
        -(a * a - a * b + b * b) / 1.5
    });
    let fit = run(1).draws(100_000).sample(&density).unwrap();
    for (first, second, truth) in [(0, 0, 1.0), (0, 1, 1.0), (1, 1, 4.0)] {
        let products = fit
            .draws()
            .map(|x| (x[first] - 3.0 * first as f64) * (x[second] - 3.0 * second as f64))
            .estimate();
        // A correct sampler exceeds 4 MCSE in any of the three for 1 seed in 5,000.
        assert!((products.mean - truth).abs() < 4.0 * products.mcse_mean, "{products:?}");
    }
}

#[test]
fn scales_twelve_orders_apart_need_no_help() {
    let m = Model::builder();
    m.param("x", Normal::new(0.0, [1e-6, 1.0, 1e6]));
    let fit = run(2).sample(&m.build().unwrap()).unwrap();
    for (estimate, sd) in fit.summary().estimates().iter().zip([1e-6, 1.0, 1e6]) {
        // 10% is over five standard errors at an effective size of 1,500.
        assert!((estimate.sd / sd - 1.0).abs() < 0.1, "{estimate:?}");
    }
    assert!(fit.is_reliable() && fit.divergences() == 0 && fit.gradients() <= 7 * 4000);
}

#[test]
fn failing_densities_are_named_and_the_next_fit_works() {
    let message = |density: &dyn Fn(&[f64], &mut [f64]) -> f64| {
        let mut gradient = [0.0; 2];
        let value = density(&[0.0; 2], &mut gradient);
        let constant = density_fn(2, move |_, slopes| {
            slopes.copy_from_slice(&gradient);
            value
        });
        run(3).sample(&constant).unwrap_err().to_string()
    };
    assert!(message(&|_, _| 0.0).contains("may be improper"));
    let no_slope = message(&|_, gradient| {
        gradient[1] = f64::NAN;
        0.0
    });
    assert!(no_slope.contains("coordinate 2"), "{no_slope}");

    let calls = AtomicUsize::new(0);
    let fragile = density_fn(1, |x, gradient| {
        assert!(calls.fetch_add(1, Ordering::Relaxed) != 49, "the fiftieth call");
        gradient[0] = -x[0];
        -0.5 * x[0] * x[0]
    });
    let message = run(3).sample(&fragile).unwrap_err().to_string();
    assert!(message.contains("chain") && message.contains("the fiftieth call"), "{message}");
    assert!(run(3).sample(&fragile).unwrap().is_reliable());
}

#[test]
fn separated_data_under_a_flat_prior_is_never_called_reliable() {
    let m = Model::builder();
    let slope = m.param("slope", Flat::new());
    m.observe("y", Bernoulli::logit(slope * [-2.0, -1.0, 1.0, 2.0]), [0, 0, 1, 1]);
    let outcome = run(4).sample(&m.build().unwrap());
    assert!(
        outcome
            .map_or_else(|error| error.to_string().contains("improper"), |fit| !fit.is_reliable())
    );
}

const EFFECTS: [f64; 8] = [9.0, -14.0, 3.5, 21.0, 0.5, -6.0, 12.0, 5.0];
const ERRORS: [f64; 8] = [11.0, 14.0, 9.0, 17.0, 12.0, 10.0, 15.0, 8.0];

/// Eight noisy effects, with their errors multiplied by `noise`.
fn hierarchy(noise: f64, is_centred: bool) -> Model {
    let m = Model::builder();
    let mu = m.param("mu", Normal::new(0.0, 5.0));
    let tau = m.param("tau", HalfCauchy::new(5.0));
    let theta = match is_centred {
        true => m.params("theta", 8, Normal::new(mu, tau)),
        false => m.derived("theta", mu + tau * m.params("z", 8, Normal::new(0.0, 1.0))),
    };
    m.observe("y", Normal::new(theta, ERRORS.map(|error| noise * error)), EFFECTS);
    m.build().unwrap()
}

/// The posterior means of `mu` and `ln tau`, with all but `tau` integrated out exactly.
fn hierarchy_by_quadrature(noise: f64) -> [f64; 2] {
    let mut sums = [0.0; 3];
    for log_tau in (-2500..1000).map(|step| f64::from(step) / 100.0) {
        let tau = log_tau.exp();
        let (mut precision, mut pull, mut log_weight) =
            (0.04, 0.0, log_tau - (tau * tau / 25.0).ln_1p());
        for (effect, error) in EFFECTS.into_iter().zip(ERRORS) {
            let own = (tau * tau + (noise * error).powi(2)).recip();
            (precision, pull) = (precision + own, pull + own * effect);
            log_weight += 0.5 * (own.ln() - own * effect * effect);
        }
        let weight = (log_weight + 0.5 * (pull * pull / precision - f64::ln(precision))).exp();
        sums = [sums[0] + weight, sums[1] + weight * pull / precision, sums[2] + weight * log_tau];
    }
    [sums[1] / sums[0], sums[2] / sums[0]]
}

#[test]
fn a_hierarchy_is_right_and_quick_however_it_is_written_and_however_strong_its_data() {
    for noise in [1.0, 0.5, 0.01] {
        for is_centred in [true, false] {
            let fit = run(5).sample(&hierarchy(noise, is_centred)).unwrap();
            assert!(fit.is_reliable(), "{noise}, {is_centred}: {:?}", fit.warnings());
            assert!(fit.gradients() < 100_000, "{noise}, {is_centred}: {}", fit.gradients());
            let [mu, log_tau] = hierarchy_by_quadrature(noise);
            assert_mean(&fit.draws().map(|draw| draw[0]), mu, "mu");
            assert_mean(&fit.draws().map(|draw| draw[1].ln()), log_tau, "ln tau");
        }
    }
}

#[test]
fn a_built_funnel_is_right_and_reliable() {
    let m = Model::builder();
    let v = m.param("v", Normal::new(0.0, 3.0));
    m.params("x", 9, Normal::new(0.0, (v / 2.0).exp()));
    let fit = run(6).sample(&m.build().unwrap()).unwrap();
    assert!(fit.is_reliable(), "{:?}", fit.warnings());
    assert_mean(&fit.draws().map(|draw| f64::from(draw[0] < -5.0)), 0.04779, "P(v < -5)");
    assert_mean(&fit.draws().map(|draw| draw[0] * draw[0]), 9.0, "the variance of v");
}

#[test]
fn two_far_modes_are_weighed_rightly_or_called_unreliable() {
    let by_hand = density_fn(1, |x, gradient| {
        gradient[0] = 10.0 * (10.0 * x[0]).tanh() - x[0];
        -0.5 * (x[0].abs() - 10.0).powi(2) + (-20.0 * x[0].abs()).exp().ln_1p()
    });
    let m = Model::builder();
    m.param("x", Mixture::new([0.5, 0.5], [Normal::new(-10.0, 1.0), Normal::new(10.0, 1.0)]));
    let built = m.build().unwrap();
    let misleads = |fit: Fit| fit.is_reliable() && fit.summary().estimates()[0].mean.abs() > 2.0;
    let run = |seed| run(seed).budget(4000);
    // Sixteen starts all fall on one side for 1 seed in 33,000, so two of 100 do for 1 in 200,000.
    assert!((0..100).filter(|&seed| misleads(run(seed).sample(&by_hand).unwrap())).count() <= 1);
    assert!((0..100).filter(|&seed| misleads(run(seed).sample(&built).unwrap())).count() <= 1);
}

#[test]
fn a_mode_of_negligible_mass_is_left_and_reported() {
    let m = Model::builder();
    m.param(
        "x",
        Mixture::new([1e-12, 1.0 - 1e-12], [Normal::new(-10.0, 0.5), Normal::new(10.0, 0.5)]),
    );
    let fit = run(7).sample(&m.build().unwrap()).unwrap();
    assert!(fit.is_reliable() && fit.notes().concat().contains("negligible"), "{}", fit.summary());
    assert_mean(&fit.column("x").unwrap(), 10.0, "x");
}

#[test]
fn streams_are_distinct_and_draws_do_not_depend_on_threads() {
    let seeds = [0, 1, 2, u64::MAX].into_iter();
    let words = seeds.flat_map(|seed| (0..4).map(move |chain| stream(seed, Purpose::Chain, chain)));
    let words: std::collections::HashSet<u64> = words.map(|mut rng| rng.next_u64()).collect();
    assert_eq!(words.len(), 16);

    let mut model = hierarchy(0.5, true);
    let built = model.clone();
    let by_hand = density_fn(10, move |x, gradient| model.log_density(x, gradient).unwrap());
    let draws = |threads| {
        let run = run(8).threads(threads).draws(2000);
        [run.sample(&built), run.sample(&by_hand)]
            .map(|fit| fit.unwrap().draws().rows().flatten().copied().collect::<Vec<_>>())
    };
    assert!(draws(1) == draws(2) && draws(1) == draws(8));
}

#[test]
fn thousands_of_groups_keep_their_spread() {
    const GROUPS: usize = 3_000;
    let mut rng = stream(1, Purpose::Start, 0);
    let y: Vec<f64> = (0..GROUPS).map(|_| rng.random_range(-0.03..0.03)).collect();
    let m = Model::builder();
    let tau = m.param("tau", HalfNormal::new(0.02));
    m.observe("y", Normal::new(m.params("theta", GROUPS, Normal::new(0.0, tau)), 0.01), &y);
    let fit = run(1).draws(800).keep(["tau"]).sample(&m.build().unwrap()).unwrap();

    // With the effects integrated out, tau's posterior is one-dimensional.
    let (count, squares) = (GROUPS as f64, y.iter().map(|value| value * value).sum::<f64>());
    let weight = |tau: f64| {
        let ratio = squares / count / (tau * tau + 1e-4);
        (0.5 * count * (ratio.ln() - ratio + 1.0) - 0.5 * (tau / 0.02).powi(2)).exp()
    };
    let grid = || (1..4_000).map(|step| 1e-5 * f64::from(step));
    let truth = grid().map(|tau| tau * weight(tau)).sum::<f64>() / grid().map(weight).sum::<f64>();
    assert_mean(&fit.column("tau").unwrap(), truth, "tau");
    assert!(fit.gradients() < 800 * 64, "{} gradients", fit.gradients());
}
