//! Each Gibbs block, and the sweeps made of them, under the invariance and Geweke tests.

use tercet::gibbs::{Block, GammaPrecision, GaussianMean, Plan, State, Variable, WishartPrecision};
use tercet::model::conjugate::{
    Covariance, Gamma, Gaussian, MeanVector, Moments, MultivariateNormal, NormalWishart, Wishart,
};
use tercet::prelude::*;
use tercet::validate::{Geweke, Invariance};

use super::rows::{self, Prior, Rows, World, matrix};
use super::{LEVEL, assert_passes};

fn mean_prior() -> Gaussian {
    let covariance = Covariance::from_precision(&rows::PRIOR_PRECISION).unwrap();
    Gaussian::new(rows::PRIOR_MEAN, covariance).unwrap()
}

fn wishart_prior() -> Wishart {
    Wishart::from_rate(rows::DEGREES as f64, &rows::RATE).unwrap()
}

fn data(world: &World) -> Moments {
    Moments::from_rows(2, world.rows).unwrap()
}

fn assert_right(
    prior: Prior,
    invariance: Invariance,
    step: impl Fn(&mut World, &mut Stream) + Sync,
) {
    let model = Rows(prior, step);
    assert_passes(&invariance.steps(2).level(LEVEL).test(&model).unwrap());
    assert_passes(&Geweke::default().level(LEVEL).test(&model).unwrap());
}

/// Tests the block that `make` builds from the mean, the precision and the data.
fn assert_block_is_right<B: Block>(
    prior: Prior,
    make: impl Fn(Variable, Variable, &Moments) -> B + Sync,
) {
    let shape: &[usize] = if matches!(prior, Prior::Gamma) { &[] } else { &[2, 2] };
    assert_right(prior, Invariance::default().reversible(), |world, rng| {
        let (mut state, entries) = (State::new(), world.precision.as_flattened());
        let mean = state.add("mu", &[2], &world.mean).unwrap();
        let precision = state.add("precision", shape, &entries[..shape.iter().product()]).unwrap();
        make(mean, precision, &data(world)).update(&mut state, rng).unwrap();
        world.mean.copy_from_slice(&state[mean]);
        world.precision = match &state[precision] {
            &[tau] => [[tau, 0.0], [0.0, tau]],
            entries => matrix(|i, j| entries[i + 2 * j]),
        };
    });
}

/// Tests the sweep of a problem, whose state is the mean and then any precision matrix.
fn assert_sweep_is_right<P: Plan>(prior: Prior, problem: impl Fn(Moments) -> P + Sync) {
    assert_right(prior, Invariance::default(), |world, rng| {
        let mut sweep = problem(data(world)).plan().unwrap();
        let variables: Vec<_> = sweep.state().variables().map(|(_, variable)| variable).collect();
        let mut parts = [&mut world.mean[..], world.precision.as_flattened_mut()];
        for (&variable, part) in variables.iter().zip(&parts) {
            sweep.state_mut()[variable].copy_from_slice(part);
        }
        sweep.step(rng).unwrap();
        for (&variable, part) in variables.iter().zip(&mut parts) {
            part.copy_from_slice(&sweep.state()[variable]);
        }
    });
}

#[test]
fn the_gaussian_mean_block_is_right_under_a_matrix_or_a_scalar_precision() {
    let gaussian = mean_prior();
    for prior in [Prior::Wishart, Prior::Gamma] {
        assert_block_is_right(prior, |mean, precision, data| {
            GaussianMean::new(mean, precision, Some(&gaussian), data).unwrap()
        });
    }
}

#[test]
fn the_gamma_precision_block_is_right() {
    let gamma = Gamma::new(rows::GAMMA_SHAPE, rows::GAMMA_RATE).unwrap();
    assert_block_is_right(Prior::Gamma, |mean, precision, data| {
        GammaPrecision::new(precision, mean, Some(gamma), data).unwrap()
    });
}

#[test]
fn the_wishart_precision_block_is_right() {
    let wishart = wishart_prior();
    assert_block_is_right(Prior::Wishart, |mean, precision, data| {
        WishartPrecision::new(precision, mean, &wishart, data).unwrap()
    });
}

#[test]
fn the_direct_draw_of_a_mean_under_known_noise_is_right() {
    let noise = Covariance::from_precision(&rows::RATE).unwrap();
    assert_sweep_is_right(Prior::Fixed, |data| {
        MeanVector::new(mean_prior(), noise.clone(), data).unwrap()
    });
}

#[test]
fn the_two_block_sweep_is_right_under_independent_priors() {
    assert_sweep_is_right(Prior::Wishart, |data| {
        MultivariateNormal::with_independent_priors(mean_prior(), wishart_prior(), data).unwrap()
    });
}

#[test]
fn the_two_block_sweep_is_right_under_the_conjugate_prior() {
    let prior =
        NormalWishart { mean: rows::PRIOR_MEAN.to_vec(), weight: 0.7, precision: wishart_prior() };
    assert_sweep_is_right(Prior::NormalWishart(0.7), |data| {
        MultivariateNormal::new(prior.clone(), data).unwrap()
    });
}
