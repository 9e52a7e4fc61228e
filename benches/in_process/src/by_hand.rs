//! Pieces of hand-written gradients, one chain at a time.

use faer::Mat;
use tercet::model::Lanes;
use tercet::model::lanes::{Kernel, Level, Wide};

/// Rows at a time, so that a long matrix is read from memory once for both of its products.
const BLOCK: usize = 1024;

/// Runs an `#[inline(always)]` closure with the CPU's widest instructions, as a build for this CPU
/// alone would.
#[inline(always)]
pub fn native<T>(work: impl FnOnce() -> T) -> T {
    struct Native<F>(F);

    impl<T, F: FnOnce() -> T> Kernel for Native<F> {
        type Output = T;

        #[inline(always)]
        fn run<R: Wide>(self) -> T {
            self.0()
        }
    }

    Level::best().run(Native(work))
}

/// `output = x[first.., ..]·beta`
pub fn multiply(x: &Mat<f64>, first: usize, beta: &[f64], output: &mut [f64]) {
    let rows = first..first + output.len();
    native(
        #[inline(always)]
        || {
            output.fill(0.0);
            let (fours, rest) = beta.as_chunks::<4>();
            for (four, beta) in fours.iter().enumerate() {
                let [a, b, c, d] =
                    [0, 1, 2, 3].map(|k| &x.col_as_slice(4 * four + k)[rows.clone()]);
                for ((((sum, a), b), c), d) in output.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                    let half = b.mul_add(beta[1], a.mul_add(beta[0], *sum));
                    *sum = d.mul_add(beta[3], c.mul_add(beta[2], half));
                }
            }
            for (column, &beta) in (4 * fours.len()..).zip(rest) {
                for (sum, entry) in output.iter_mut().zip(&x.col_as_slice(column)[first..]) {
                    *sum = entry.mul_add(beta, *sum);
                }
            }
        },
    )
}

/// `gradient += x[first.., ..]ᵀ·slopes`
fn pull_back(x: &Mat<f64>, first: usize, slopes: &[f64], gradient: &mut [f64]) {
    struct Products<'a>(&'a Mat<f64>, usize, &'a [f64], &'a mut [f64]);

    impl Kernel for Products<'_> {
        type Output = ();

        #[inline(always)]
        fn run<R: Wide>(self) {
            let Self(x, first, slopes, gradient) = self;
            let (chunks, rest) = slopes.as_chunks::<8>();
            for (column, total) in gradient.iter_mut().enumerate() {
                let (entries, last) = x.col_as_slice(column)[first..][..slopes.len()].as_chunks();
                let (mut sum, mut other) = (R::splat(0.0), R::splat(0.0));
                for (&a, &b) in chunks.iter().zip(entries) {
                    (sum, other) = (other, R::load(&Lanes(a)).mul_add(R::load(&Lanes(b)), sum));
                }
                *total += (sum + other).total();
                *total += rest.iter().zip(last).map(|(a, b)| a * b).sum::<f64>();
            }
        }
    }

    Level::best().run(Products(x, first, slopes, gradient));
}

/// Calls `slope` with each row and its linear predictor, and adds the chain rule to `gradient`.
#[inline(always)]
pub fn regress(
    x: &Mat<f64>,
    beta: &[f64],
    gradient: &mut [f64],
    mut slope: impl FnMut(usize, f64) -> f64,
) {
    let mut buffer = [0.0; BLOCK];
    for first in (0..x.nrows()).step_by(BLOCK) {
        let block = &mut buffer[..BLOCK.min(x.nrows() - first)];
        multiply(x, first, beta, block);
        (first..).zip(&mut *block).for_each(|(row, value)| *value = slope(row, *value));
        pull_back(x, first, block, gradient);
    }
}

/// `x·beta`
pub fn predictor(x: &Mat<f64>, beta: &[f64]) -> Vec<f64> {
    let mut output = vec![0.0; x.nrows()];
    multiply(x, 0, beta, &mut output);
    output
}

/// The log density of normal values about zero. It overwrites their gradient.
#[inline(always)]
pub fn normal_prior(values: &[f64], sd: f64, gradient: &mut [f64]) -> f64 {
    let (precision, mut squares) = (sd.powi(-2), 0.0);
    for (slope, value) in gradient.iter_mut().zip(values) {
        *slope = -precision * value;
        squares += value * value;
    }
    -0.5 * precision * squares
}

/// The log density of a standard half-normal scale's logarithm, and its slope.
pub fn half_normal_prior(log_scale: f64) -> (f64, f64) {
    let square = (2.0 * log_scale).exp();
    (log_scale - 0.5 * square, 1.0 - square)
}

/// Sums the logarithms of values within 10³⁰ of 1, taking one for many.
pub struct LogSum {
    total: f64,
    product: f64,
}

impl LogSum {
    pub const ZERO: Self = Self { total: 0.0, product: 1.0 };

    #[inline(always)]
    pub fn add_ln(&mut self, value: f64) {
        self.product *= value;
        if !(1e-250..1e250).contains(&self.product) {
            *self = Self { total: self.total(), product: 1.0 };
        }
    }

    #[inline(always)]
    pub fn total(&self) -> f64 {
        self.total + self.product.ln()
    }
}
