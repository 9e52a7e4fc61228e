//! Fixtures, textbook linear algebra to compare against, and assertions.

use proptest::test_runner::{Config, RngSeed};
use tercet_model::conjugate::*;
use tercet_model::random::{Purpose, Stream, stream};

pub const PRIOR_MEAN: [f64; 3] = [0.5, -1.5, 2.0];
pub const PRIOR: [[f64; 3]; 3] = [[2.0, 0.6, -0.3], [0.6, 1.5, 0.4], [-0.3, 0.4, 0.8]];
pub const NOISE: [[f64; 3]; 3] = [[1.2, -0.7, 0.5], [-0.7, 3.0, 0.9], [0.5, 0.9, 2.5]];
pub const ROWS: [[f64; 3]; 4] =
    [[1.3, 0.2, 2.9], [2.1, -2.4, 4.2], [-0.4, 1.7, 3.3], [3.0, -0.6, 5.1]];

pub fn rng() -> Stream {
    stream(1, Purpose::Chain, 0)
}

pub fn seeded() -> Config {
    Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

pub fn data() -> Moments {
    Moments::from_rows(3, ROWS).unwrap()
}

pub fn prior() -> Gaussian {
    Gaussian::new(PRIOR_MEAN, Covariance::new(&PRIOR).unwrap()).unwrap()
}

pub fn normal_wishart() -> MultivariateNormal {
    let precision = Wishart::from_rate(6.5, &PRIOR).unwrap();
    MultivariateNormal::new(
        NormalWishart { mean: PRIOR_MEAN.into(), weight: 0.7, precision },
        data(),
    )
    .unwrap()
}

pub fn matrix(rows: &[impl AsRef<[f64]>]) -> Matrix {
    Matrix::from_fn(rows.len(), |row, column| rows[row].as_ref()[column])
}

/// Correlations that fall by `ratio` with each step, and unequal variances.
pub fn banded(dim: usize, ratio: f64) -> Matrix {
    let sd = |index: usize| 0.5 + (index % 3) as f64;
    Matrix::from_fn(dim, |row, column| {
        sd(row) * sd(column) * ratio.powi(row.abs_diff(column) as i32)
    })
}

/// By Gauss-Jordan elimination, which shares no code with the library.
pub fn inverse(matrix: &Matrix) -> Matrix {
    let mut work = matrix.clone();
    for pivot in 0..matrix.dim() {
        work = Matrix::from_fn(matrix.dim(), |row, column| match (row == pivot, column == pivot) {
            (true, true) => 1.0 / work[(pivot, pivot)],
            (true, false) => work[(row, column)] / work[(pivot, pivot)],
            (false, true) => -work[(row, column)] / work[(pivot, pivot)],
            _ => {
                work[(row, column)]
                    - work[(row, pivot)] * work[(pivot, column)] / work[(pivot, pivot)]
            }
        });
    }
    work
}

/// The mean and covariance of a mean given `rows`, from the textbook formulas.
pub fn textbook_posterior(
    (prior_mean, prior_precision): (&[f64], &Matrix),
    noise_precision: &Matrix,
    rows: &[impl AsRef<[f64]>],
) -> (Vec<f64>, Matrix) {
    let (dim, count) = (prior_mean.len(), rows.len() as f64);
    let total = Matrix::from_fn(dim, |row, column| {
        prior_precision[(row, column)] + count * noise_precision[(row, column)]
    });
    let covariance = inverse(&total);
    let term = |row, column: usize| {
        let sum: f64 = rows.iter().map(|values| values.as_ref()[column]).sum();
        prior_precision[(row, column)] * prior_mean[column] + noise_precision[(row, column)] * sum
    };
    let shift: Vec<f64> =
        (0..dim).map(|row| (0..dim).map(|column| term(row, column)).sum()).collect();
    let mean =
        (0..dim).map(|row| (0..dim).map(|column| covariance[(row, column)] * shift[column]).sum());
    (mean.collect(), covariance)
}

/// The values' deviations from `mean`, then the products of each pair of those.
pub fn deviations_and_products(values: &[f64], mean: &[f64]) -> Vec<f64> {
    let mut terms: Vec<f64> = values.iter().zip(mean).map(|(value, mean)| value - mean).collect();
    for index in 0..mean.len().pow(2) {
        terms.push(terms[index % mean.len()] * terms[index / mean.len()]);
    }
    terms
}

/// Equal to `tolerance` times the largest expected value.
#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let scale = expected.iter().map(|value| value.abs()).fold(0.0, f64::max);
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance * scale,
            "value {index}: {found} is not {expected}"
        );
    }
}

/// Checks the means of `count` draws, in 100 batches so that they may be autocorrelated. A correct
/// sampler exceeds |t| = 5.2 for one value in 10⁶.
#[track_caller]
pub fn assert_means(count: usize, expected: &[f64], mut draw: impl FnMut() -> Vec<f64>) {
    let mut errors = vec![[0.0; 100]; expected.len()];
    for index in 0..count {
        let values = draw();
        assert_eq!(values.len(), expected.len());
        for entry in 0..values.len() {
            errors[entry][index * 100 / count] +=
                (values[entry] - expected[entry]) * 100.0 / count as f64;
        }
    }
    for (entry, batches) in errors.iter().enumerate() {
        let error = batches.iter().sum::<f64>() / 100.0;
        let variance = batches.iter().map(|batch| (batch - error).powi(2)).sum::<f64>() / 99.0;
        let t = error / (variance / 100.0).sqrt();
        assert!(
            variance.is_finite() && t.abs() < 5.2,
            "value {entry} is {t:.1} standard errors from {}",
            expected[entry]
        );
    }
}
