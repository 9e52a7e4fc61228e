//! The mean and precision of ten points under a constant prior.

#[path = "../../../examples/mean_field/problem.rs"]
mod problem;

use problem::{POINTS, Posterior};
use tercet::cavi::{Approximation, ModelFactors};
use tercet::model::conjugate::{Gamma, Moments, UnivariateNormal};
use tercet::prelude::*;

use super::assert_moments;

const MEAN: f64 = 10.349224530275146;
const SQUARES: f64 = 48.57725183528456;
/// The variances of `mu` and `tau`.
const EXACT: [f64; 2] = [0.5397472426142729, 0.009323023893349273];
const MEAN_FIELD: [f64; 2] = [0.4416113803207687, 0.008546105235570166];

fn model() -> Model {
    problem::model().unwrap()
}

fn ten_points() -> UnivariateNormal {
    UnivariateNormal::with_constant_prior(Moments::from_values(&POINTS).unwrap()).unwrap()
}

#[test]
fn the_factors_and_the_exact_posterior_have_the_published_values() {
    let check = |mean, variance, tau: Gamma, expected: [f64; 5]| {
        for (found, expected) in
            [mean, variance, tau.variance(), tau.shape(), tau.scale()].into_iter().zip(expected)
        {
            assert!((found / expected - 1.0f64).abs() < 1e-10, "{found} is not {expected}");
        }
    };
    for cavi in [Cavi::default(), Cavi::default().start("mu", [1.0]).start("tau", [1.0])] {
        let fit = cavi.tolerance(1e-11).fit(&model()).unwrap();
        let (mean, variance, tau) = problem::factors(&fit.factors).unwrap();
        check(mean, variance, tau, [MEAN, MEAN_FIELD[0], MEAN_FIELD[1], 6.0, 0.037740573294466895]);
    }
    let problem = ten_points();
    let exact = problem.posterior();
    check(
        exact.mean,
        exact.mean_variance(),
        exact.precision,
        [MEAN, EXACT[0], EXACT[1], 5.5, 2.0 / SQUARES],
    );
    // From SciPy: quadrature over both variables, and the Student-t density.
    assert!((problem.log_evidence() + 23.008970321163563).abs() < 1e-8);
    assert!((exact.mean_ln_density(9.0) + 2.442580603981904).abs() < 1e-12);
}

#[test]
fn the_samplers_draw_the_posterior_and_cavi_its_factors() {
    let means = [MEAN, 11.0 / SQUARES];
    let nuts =
        Run::new(Nuts::default()).seed(1).draws(100_000).sample(&OnLanes(Posterior)).unwrap();
    let gibbs = Run::new(Gibbs::default()).seed(2).draws(100_000).sample(&ten_points()).unwrap();
    let cavi = Run::new(Cavi::default()).seed(3).draws(100_000).sample(&model()).unwrap();
    for (fit, variances) in [(nuts, EXACT), (gibbs, EXACT), (cavi, MEAN_FIELD)] {
        assert_eq!(fit.draws().names(), ["mu", "tau"]);
        assert_moments(&fit, &means, &variances.map(f64::sqrt));
    }
}

#[test]
fn approximate_draws_say_so_and_unconverged_ones_are_unreliable() {
    let fit = Run::new(Cavi::default()).seed(1).sample(&model()).unwrap();
    assert!(fit.has_converged() && fit.summary().to_string().contains("approximate"));
    assert!(fit.tuning::<Approximation<ModelFactors>>().unwrap().is_converged());

    let fit = Run::new(Cavi::default().max_iterations(2)).seed(1).sample(&model()).unwrap();
    assert!(
        !fit.has_converged() && fit.warnings()[0].to_string().contains("limit of 2 iterations")
    );
}

#[test]
fn draws_are_the_same_on_any_number_of_threads_and_thinning_skips_them() {
    fn check<T: Sync>(engine: impl Engine<T> + Sync, target: &T) {
        let run = |threads, thin| {
            Run::new(&engine).seed(1).chains(3).draws(60 / thin).thin(thin).threads(threads)
        };
        let [one, three, thinned] =
            [run(1, 1), run(3, 1), run(2, 2)].map(|run| run.sample(target).unwrap());
        assert!(one.draws().rows().eq(three.draws().rows()));
        assert!(one.draws().rows().skip(1).step_by(2).eq(thinned.draws().rows()));
        assert_ne!(one.draws().get(0, 0), one.draws().get(1, 0));
    }
    check(Gibbs::default(), &ten_points());
    check(Cavi::default(), &model());
}
