//! PSIS-LOO in one pass over the draws.
//!
//! Smoothing changes only the largest importance ratios, about `3√S` of `S`. So each row keeps
//! those, and running sums in place of the rest.

use rayon::prelude::*;

use super::{Observation, Pointwise};
use crate::Error;
use crate::diagnostics::{smooth_tail, tail_length};
use crate::model::lanes::{Kernel, LANES, Lanes, Level, Mask, Wide};

/// The tails of a block of rows take at most this many bytes. Further rows take another pass.
const BLOCK_BYTES: usize = 1 << 28;
/// About how many `Lanes` are evaluated before they are absorbed, within the limits of `BATCHES`.
const WAITING: usize = 1 << 16;
const BATCHES: (usize, usize) = (8, 64);
/// The rows that one thread absorbs at a time.
const STRIP: usize = 128;

/// What one row keeps of its log ratios, which are its log likelihoods negated.
#[derive(Clone)]
struct Row {
    /// The largest so far, in no order. None is below the floor, and no other is above it.
    tail: Vec<f64>,
    floor: f64,
    /// The sum of the other ratios, over `exp(floor)`.
    body: f64,
    /// The sum of all likelihoods, over `exp(peak)`. It is NaN if one was not finite.
    likelihood: f64,
    peak: f64,
}

impl Row {
    fn new(capacity: usize) -> Self {
        let (tail, lowest) = (Vec::with_capacity(capacity), f64::NEG_INFINITY);
        Self { tail, floor: lowest, body: 0.0, likelihood: 0.0, peak: lowest }
    }

    /// Raises the floor until only `length` ratios are left above it or on it.
    fn trim(&mut self, length: usize) {
        let (_, &mut floor, rest) = self.tail.select_nth_unstable_by(length, |a, b| b.total_cmp(a));
        let dropped: f64 = rest.iter().map(|ratio| (ratio - floor).exp()).sum();
        self.body = self.body * (self.floor - floor).exp() + dropped + 1.0;
        self.floor = floor;
        self.tail.truncate(length);
    }

    fn conclude(&mut self, length: usize, draws: usize) -> Observation {
        if self.tail.len() > length {
            self.trim(length);
        }
        self.tail.sort_unstable_by(f64::total_cmp);
        let largest = self.tail[length - 1];
        self.tail.iter_mut().for_each(|ratio| *ratio -= largest);
        let (mut smoothed, floor) = (self.tail.clone(), self.floor - largest);
        let k = smooth_tail(&mut smoothed, floor);
        let weights =
            self.body * floor.exp() + smoothed.iter().map(|weight| weight.exp()).sum::<f64>();
        // A raw weight times its likelihood is `exp(-largest)`, whatever the draw.
        let gains = || smoothed.iter().zip(&self.tail).map(|(new, old)| new - old);
        let shift = gains().fold(0.0, f64::max);
        let products = (draws - length) as f64 * (-shift).exp()
            + gains().map(|gain| (gain - shift).exp()).sum::<f64>();
        let elpd = (products / weights).ln() + shift - largest;
        let within = (self.likelihood / draws as f64).ln() + self.peak;
        Observation { elpd, p_loo: within - elpd, k }
    }
}

/// Takes some batches of log likelihoods into a strip of rows.
struct Absorb<'a> {
    rows: &'a mut [Row],
    /// Each batch's values from the strip's first row on, and its lanes that hold a draw.
    batches: Vec<(&'a [Lanes], u8)>,
    length: usize,
    capacity: usize,
}

impl Kernel for Absorb<'_> {
    type Output = ();

    #[inline(always)]
    fn run<R: Wide>(self) {
        let zero = R::splat(0.0);
        for (at, row) in self.rows.iter_mut().enumerate() {
            let (mut peaks, mut finite) = (R::splat(row.peak), u8::MAX);
            for (values, _) in &self.batches {
                let values = R::load(&values[at]);
                (peaks, finite) = (peaks.max(values), finite & values.finite().bits());
            }
            if finite != u8::MAX {
                row.likelihood = f64::NAN;
                continue;
            }
            let peak = peaks.store().0.into_iter().fold(row.peak, f64::max);
            let (mut likelihood, mut body) = (zero, zero);
            for &(values, used) in &self.batches {
                let (lanes, values) = (&values[at], R::load(&values[at]));
                likelihood += R::select(R::Mask::from_bits(used), (values - peak).exp(), zero);
                let excess = zero - values - row.floor;
                let mut above = zero.less(excess).bits() & used;
                body += R::select(R::Mask::from_bits(used & !above), excess.exp(), zero);
                while above != 0 {
                    row.tail.push(-lanes[above.trailing_zeros() as usize]);
                    above &= above - 1;
                }
                if row.tail.len() + LANES > self.capacity {
                    row.body += std::mem::replace(&mut body, zero).total();
                    row.trim(self.length);
                }
            }
            row.body += body.total();
            row.likelihood = row.likelihood * (row.peak - peak).exp() + likelihood.total();
            row.peak = peak;
        }
    }
}

pub(super) fn leave_out(
    pointwise: &Pointwise<'_>,
    efficiency: f64,
) -> Result<Vec<Observation>, Error> {
    let (count, draws) = (pointwise.rows, pointwise.draws.total());
    let length = tail_length(draws, efficiency);
    let capacity = length + length / 2 + LANES;
    let block = count.div_ceil((count * capacity * size_of::<f64>()).div_ceil(BLOCK_BYTES));
    // The same at any thread count, because the sums' rounding depends on it.
    let batches = (WAITING / block).clamp(BATCHES.0, BATCHES.1);
    let share = batches.div_ceil(rayon::current_num_threads());
    let mut waiting = vec![vec![Lanes::ZERO; block]; batches];
    let mut workers = vec![(pointwise.clone(), Vec::new()); batches.div_ceil(share)];

    let mut observations = Vec::with_capacity(count);
    for start in (0..count).step_by(block) {
        let size = block.min(count - start);
        let mut rows: Vec<_> = (0..size).map(|_| Row::new(capacity)).collect();
        for first in (0..draws).step_by(batches * LANES) {
            let waiting = &mut waiting[..batches.min((draws - first).div_ceil(LANES))];
            let shares = waiting.par_chunks_mut(share).zip(&mut workers).enumerate();
            shares.try_for_each(|(number, (slots, (worker, all)))| {
                for (slot, first) in
                    slots.iter_mut().zip((first + number * share * LANES..).step_by(LANES))
                {
                    if size == count {
                        worker.evaluate(first, slot)?;
                    } else {
                        all.resize(count, Lanes::ZERO);
                        worker.evaluate(first, all)?;
                        slot[..size].copy_from_slice(&all[start..][..size]);
                    }
                }
                Ok::<_, Error>(())
            })?;
            rows.par_chunks_mut(STRIP).enumerate().for_each(|(strip, rows)| {
                let used = |batch| u8::MAX >> LANES.saturating_sub(draws - first - batch * LANES);
                let batches = waiting.iter().enumerate();
                let batches =
                    batches.map(|(batch, values)| (&values[strip * STRIP..], used(batch)));
                Level::best().run(Absorb { rows, batches: batches.collect(), length, capacity });
            });
        }
        if let Some(row) = rows.iter().position(|row| row.likelihood.is_nan()) {
            return Err(Error::Unmatched(format!(
                "the log likelihood of `{}` is not finite at some draw; pass the model that the \
                 draws came from",
                pointwise.name(start + row)
            )));
        }
        observations.par_extend(rows.par_iter_mut().map(|row| row.conclude(length, draws)));
    }
    Ok(observations)
}
