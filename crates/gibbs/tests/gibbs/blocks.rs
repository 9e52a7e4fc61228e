//! Each block draws from its full conditional, here worked out from the raw rows.

use tercet_gibbs::*;
use tercet_model::conjugate::*;
use tercet_model::random::sample_ln_gamma;

use crate::common::*;

/// A state of `mu` and `precision`.
fn state(mean: &[f64], precision: &[f64]) -> (State, Variable, Variable) {
    let mut state = State::new();
    let mean = state.add("mu", &[mean.len()], mean).unwrap();
    let precision = state.add("precision", &[precision.len()], precision).unwrap();
    (state, mean, precision)
}

fn draws_of(mut block: impl Block, mut state: State) -> impl FnMut() -> Vec<f64> {
    let (mut rng, drawn) = (rng(), block.draws()[0]);
    move || {
        block.update(&mut state, &mut rng).unwrap();
        state[drawn].to_vec()
    }
}

#[track_caller]
fn assert_gaussian(mut draw: impl FnMut() -> Vec<f64>, (mean, covariance): (Vec<f64>, Matrix)) {
    let expected = [&vec![0.0; mean.len()], covariance.as_slice()].concat();
    assert_means(10_000, &expected, || deviations_and_products(&draw(), &mean));
}

/// Checks the mean and variance of every entry.
#[track_caller]
fn assert_wishart(count: usize, mut draw: impl FnMut() -> Vec<f64>, degrees: f64, scale: &Matrix) {
    let mean = Matrix::from_fn(scale.dim(), |row, column| degrees * scale[(row, column)]);
    let variance = Matrix::from_fn(scale.dim(), |row, column| {
        degrees * (scale[(row, column)].powi(2) + scale[(row, row)] * scale[(column, column)])
    });
    assert_means(count, &[mean.as_slice(), variance.as_slice()].concat(), || {
        let values = draw();
        let squares =
            values.iter().zip(mean.as_slice()).map(|(value, mean)| (value - mean).powi(2));
        values.iter().copied().chain(squares).collect()
    });
}

#[test]
fn a_known_gaussian_is_drawn_from_either_form() {
    let forms =
        [Covariance::new(&PRIOR), Covariance::from_precision(&inverse(&matrix(&PRIOR)).to_rows())];
    for covariance in forms {
        let (state, mean, _) = state(&[0.0; 3], &[]);
        let block =
            KnownGaussian::new(mean, Gaussian::new(PRIOR_MEAN, covariance.unwrap()).unwrap())
                .unwrap();
        assert_gaussian(draws_of(block, state), (PRIOR_MEAN.into(), matrix(&PRIOR)));
    }
}

#[test]
fn the_mean_block_takes_any_prior_and_a_matrix_or_scalar_precision() {
    let priors = [(Some(prior()), inverse(&matrix(&PRIOR))), (None, Matrix::zeros(3))];
    let noises =
        [(NOISE.as_flattened(), matrix(&NOISE)), (&[0.4], Matrix::from_diagonal(&[0.4; 3]))];
    for (prior, prior_precision) in &priors {
        for (values, noise_precision) in &noises {
            let (state, mean, precision) = state(&[9.0; 3], values);
            let block = GaussianMean::new(mean, precision, prior.as_ref(), &data()).unwrap();
            let expected =
                textbook_posterior((&PRIOR_MEAN, prior_precision), noise_precision, &ROWS);
            assert_gaussian(draws_of(block, state), expected);
        }
    }
}

#[test]
fn the_gamma_block_counts_every_value_under_either_prior() {
    let deviations =
        ROWS.iter().flat_map(|row| row.iter().zip(PRIOR_MEAN).map(|(value, mean)| value - mean));
    let squares: f64 = deviations.map(|deviation| deviation * deviation).sum();
    for (prior, shape, rate) in [(Gamma::new(2.5, 7.0).ok(), 2.5, 7.0), (None, 1.0, 0.0)] {
        let (state, mean, precision) = state(&PRIOR_MEAN, &[1.0]);
        let mut draw =
            draws_of(GammaPrecision::new(precision, mean, prior, &data()).unwrap(), state);
        let (shape, rate) = (shape + 6.0, rate + squares / 2.0);
        assert_means(20_000, &[0.0, shape / (rate * rate)], || {
            deviations_and_products(&draw(), &[shape / rate])
        });
    }
}

#[test]
fn the_wishart_block_is_right_in_small_and_large_dimensions() {
    for (dim, count) in [(1, 10_000), (3, 10_000), (16, 1_000)] {
        let wave = |phase: f64| {
            (0..dim).map(|index| 2.0 * (phase * index as f64 + phase).cos()).collect::<Vec<_>>()
        };
        let (centre, rows, scale) =
            (wave(0.3), [wave(1.0), wave(2.0), wave(3.0)], banded(dim, 0.6));
        let (degrees, prior_rate) = (dim as f64 + 0.5, inverse(&scale));
        let rate = Matrix::from_fn(dim, |left, right| {
            let product =
                |row: &Vec<f64>| (row[left] - centre[left]) * (row[right] - centre[right]);
            prior_rate[(left, right)] + rows.iter().map(product).sum::<f64>()
        });
        let (state, mean, precision) = state(&centre, scale.as_slice());
        let (prior, data) = (
            Wishart::from_scale(degrees, &scale.to_rows()).unwrap(),
            Moments::from_rows(dim, &rows).unwrap(),
        );
        let block = WishartPrecision::new(precision, mean, &prior, &data).unwrap();
        assert_wishart(count, draws_of(block, state), degrees + 3.0, &inverse(&rate));
    }
}

/// At 2.4 degrees the last diagonal entry is a Gamma draw of shape 0.2.
#[test]
fn wishart_draws_and_their_factors_are_right_at_few_degrees() {
    let (mut rng, scale) = (rng(), Cholesky::new("scale", &PRIOR).unwrap());
    let from_factor = || {
        let factor = sample_wishart_factor(2.4, &scale, &mut rng).unwrap();
        assert!(
            factor[(0, 1)] == 0.0
                && factor[(1, 2)] == 0.0
                && factor.diagonal().all(|entry| entry > 0.0)
        );
        let entry =
            |row, column| (0..3).map(|inner| factor[(row, inner)] * factor[(column, inner)]).sum();
        Matrix::from_fn(3, entry).as_slice().to_vec()
    };
    assert_wishart(20_000, from_factor, 2.4, &matrix(&PRIOR));

    let (wishart, mut root, mut draw) =
        (Wishart::from_scale(2.4, &PRIOR).unwrap(), Matrix::zeros(3), Matrix::zeros(3));
    let whole = || {
        wishart.draw(&mut rng, &mut root, &mut draw);
        draw.as_slice().to_vec()
    };
    assert_wishart(20_000, whole, 2.4, &matrix(&PRIOR));
}

#[test]
fn ln_gamma_draws_have_the_digamma_mean_even_where_plain_draws_underflow() {
    use std::f64::consts::{LN_2, PI};
    const EULER: f64 = 0.577_215_664_901_532_9;
    let truths = [
        (0.001, -1000.5756, 1000.0008f64.powi(2)),
        (0.5, -EULER - 2.0 * LN_2, PI * PI / 2.0),
        (1.0, -EULER, PI * PI / 6.0),
    ];
    let mut rng = rng();
    for (shape, mean, variance) in truths {
        assert_means(40_000, &[0.0, variance], || {
            deviations_and_products(&[sample_ln_gamma(shape, &mut rng)], &[mean])
        });
    }
    assert!([0.0, -0.5, f64::NAN].iter().all(|&shape| sample_ln_gamma(shape, &mut rng).is_nan()));
}

#[test]
fn an_empty_group_under_a_vague_prior_gives_no_infinite_variance() {
    let (state, mean, precision) = state(&[0.0], &[1.0]);
    let empty = Moments::new(1).unwrap();
    let gamma =
        GammaPrecision::new(precision, mean, Gamma::new(0.001, 0.001).ok(), &empty).unwrap();
    let wishart = WishartPrecision::new(
        precision,
        mean,
        &Wishart::from_rate(0.002, &[[0.002]]).unwrap(),
        &empty,
    )
    .unwrap();
    let (mut gamma, mut wishart) = (draws_of(gamma, state.clone()), draws_of(wishart, state));
    assert!((0..1_000).all(|_| gamma()[0].recip().is_finite() && wishart()[0].recip().is_finite()));
}
