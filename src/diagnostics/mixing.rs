//! R-hat and effective sample size of chains laid end to end in one slice.

use std::cell::RefCell;

use realfft::RealFftPlanner;

use crate::model::lanes::{Kernel, LANES, Lanes, Level, Wide};

/// From this lag on, one Fourier transform is cheaper than a product for each further lag.
const DIRECT_LAGS: usize = 128;

thread_local! {
    static PLANNER: RefCell<RealFftPlanner<f64>> = RefCell::new(RealFftPlanner::new());
}

/// Adds up `term(a, b)` over pairs, in independent partial sums that the compiler vectorises.
#[inline]
pub(super) fn sum_pairs(left: &[f64], right: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let length = left.len().min(right.len());
    let (left, left_rest) = left[..length].as_chunks::<8>();
    let (right, right_rest) = right[..length].as_chunks::<8>();
    let mut sums = [0.0; 8];
    for (a, b) in left.iter().zip(right) {
        sums = std::array::from_fn(|lane| sums[lane] + term(a[lane], b[lane]));
    }
    let rest: f64 = left_rest.iter().zip(right_rest).map(|(&a, &b)| term(a, b)).sum();
    sums.iter().sum::<f64>() + rest
}

/// The autocovariances at `lag` and at the next, averaged over centred chains.
struct LagPair<'a> {
    centred: &'a [f64],
    length: usize,
    lag: usize,
}

impl Kernel for LagPair<'_> {
    type Output = [f64; 2];

    #[inline(always)]
    fn run<R: Wide>(self) -> [f64; 2] {
        let Self { centred, length, lag } = self;
        let (mut even, mut odd, mut rests) = (R::splat(0.0), R::splat(0.0), [0.0; 2]);
        for chain in centred.chunks_exact(length) {
            let [first, near, far] =
                [0, lag, lag + 1].map(|skip| chain[skip..].as_chunks::<LANES>().0);
            for ((&first, &near), &far) in first.iter().zip(near).zip(far) {
                let first = R::load(&Lanes(first));
                even += first * R::load(&Lanes(near));
                odd += first * R::load(&Lanes(far));
            }
            let left = &chain[far.len() * LANES..];
            for (rest, lag) in rests.iter_mut().zip(lag..) {
                *rest += left.iter().zip(&left[lag..]).map(|(a, b)| a * b).sum::<f64>();
            }
        }
        [even.total() + rests[0], odd.total() + rests[1]].map(|sum| sum / centred.len() as f64)
    }
}

/// The mean, taken about the first value so that equal values give it back exactly.
pub(crate) fn mean(values: &[f64]) -> f64 {
    let origin = values[0];
    origin + sum_pairs(values, values, |value, _| value - origin) / values.len() as f64
}

/// The variance with divisor n - 1.
pub(super) fn variance(values: &[f64]) -> f64 {
    let mean = mean(values);
    sum_pairs(values, values, |value, _| (value - mean) * (value - mean))
        / (values.len() - 1) as f64
}

/// Chains of equal length, each centred on its own mean.
pub(super) struct Centred<'a> {
    values: &'a [f64],
    length: usize,
    /// The mean variance within a chain.
    pub within: f64,
    /// The variance of the chains' means.
    pub between: f64,
}

impl<'a> Centred<'a> {
    /// Centres two or more chains of `length` draws in place.
    pub fn new(values: &'a mut [f64], length: usize) -> Self {
        let (mut grand_mean, mut squares, mut chains) = (0.0, 0.0, 0.0);
        for chain in values.chunks_exact_mut(length) {
            let mean = mean(chain);
            chain.iter_mut().for_each(|value| *value -= mean);
            chains += 1.0;
            let step = mean - grand_mean;
            grand_mean += step / chains;
            squares += step * (mean - grand_mean);
        }
        let within = sum_pairs(values, values, |a, b| a * b) / (chains * (length - 1) as f64);
        Self { values, length, within, between: squares / (chains - 1.0) }
    }

    fn pooled_variance(&self) -> f64 {
        self.within * (1.0 - 1.0 / self.length as f64) + self.between
    }

    /// Infinite if the chains are stuck apart, and NaN if all values are equal.
    pub fn rhat(&self) -> f64 {
        (self.pooled_variance() / self.within).sqrt()
    }

    /// The effective sample size, by Geyer's (1992) initial monotone sequence.
    pub fn ess(&self) -> f64 {
        let (size, pooled) = (self.values.len() as f64, self.pooled_variance());
        if pooled == 0.0 {
            return size;
        }
        let mut all_lags = None;
        let (centred, length) = (self.values, self.length);
        let mut correlations = |lag: usize| {
            let covariances = if lag < DIRECT_LAGS {
                Level::best().run(LagPair { centred, length, lag })
            } else {
                let all = all_lags.get_or_insert_with(|| autocovariances(centred, length));
                [all[lag], all[lag + 1]]
            };
            covariances.map(|covariance| 1.0 - (self.within - covariance) / pooled)
        };
        let (mut even, mut odd, mut lag) = (1.0, correlations(0)[1], 2);
        let (mut sum, mut least_pair) = (0.0, f64::INFINITY);
        while lag + 2 < self.length && even + odd > 0.0 {
            least_pair = least_pair.min(even + odd);
            sum += least_pair;
            [even, odd] = correlations(lag);
            lag += 2;
        }
        // The last even lag lowers the variance of the estimate for antithetic chains.
        let last = if even > 0.0 || even + odd >= 0.0 { even } else { 0.0 };
        size / (2.0 * sum - 1.0 + last).max(1.0 / size.log10())
    }
}

/// The autocovariance at every lag, averaged over centred chains.
pub(super) fn autocovariances(centred: &[f64], length: usize) -> Vec<f64> {
    let padded = (2 * length).next_power_of_two();
    let (forward, inverse) = PLANNER.with_borrow_mut(|planner| {
        (planner.plan_fft_forward(padded), planner.plan_fft_inverse(padded))
    });
    let (mut signal, mut spectrum) = (forward.make_input_vec(), forward.make_output_vec());
    let (mut scratch, mut power) = (forward.make_scratch_vec(), forward.make_output_vec());
    for chain in centred.chunks_exact(length) {
        signal[..length].copy_from_slice(chain);
        signal[length..].fill(0.0);
        forward
            .process_with_scratch(&mut signal, &mut spectrum, &mut scratch)
            .expect("the plan made the buffers");
        power.iter_mut().zip(&spectrum).for_each(|(sum, term)| sum.re += term.norm_sqr());
    }
    inverse.process(&mut power, &mut signal).expect("a power spectrum is real");
    signal[..length].iter().map(|sum| sum / (padded as f64 * centred.len() as f64)).collect()
}
