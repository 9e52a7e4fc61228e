//! One sort of a column, and everything that is read from it.

use std::f64::consts::SQRT_2;
use std::hint::select_unpredictable;

use statrs::function::erf::erfc_inv;

const DIGIT_BITS: u32 = 11;
const DIGITS: usize = 1 << DIGIT_BITS;

/// The normal score of every whole and half rank among a fixed number of values.
pub(crate) struct Scores(pub Vec<f64>);

impl Scores {
    pub fn new(count: usize) -> Self {
        let mut scores = vec![0.0; (2 * count).saturating_sub(1)];
        for index in 0..count.saturating_sub(1) {
            let rank = 1.0 + 0.5 * index as f64;
            let score = SQRT_2 * erfc_inv(2.0 * (rank - 0.375) / (count as f64 + 0.25));
            (scores[index], scores[2 * count - 2 - index]) = (-score, score);
        }
        Self(scores)
    }

    /// Gives each value of a sorted column its score, at its place in the chains. Ties share the
    /// score of their average rank.
    pub(super) fn assign(&self, sorted: &Sorted, scores: &mut [f64]) {
        let mut first = 0;
        for ties in sorted.values.chunk_by(|a, b| a == b) {
            let score = self.0[2 * first + ties.len() - 1];
            for &place in &sorted.places[first..first + ties.len()] {
                scores[place as usize] = score;
            }
            first += ties.len();
        }
    }
}

/// Finite values in rising order, with the place that each came from.
#[derive(Default)]
pub(super) struct Sorted {
    pub values: Vec<f64>,
    pub places: Vec<u32>,
    keys: [Vec<u64>; 2],
}

impl Sorted {
    /// Sorts values that lie from `least` to `most`.
    ///
    /// Two radix passes order them on a grid of 2²² cells, which leaves few to share a cell;
    /// comparisons then order each cell, so that the worst case stays n log n.
    pub fn sort(&mut self, values: &[f64], least: f64, most: f64) {
        let top = (DIGITS * DIGITS - 1) as u32;
        let cells_per_unit = f64::from(top) / (most - least);
        let [keys, spare] = &mut self.keys;
        keys.clear();
        keys.extend(values.iter().zip(0..).map(|(value, place): (_, u64)| {
            (u64::from((((value - least) * cells_per_unit) as u32).min(top)) << 32) | place
        }));
        spare.resize(keys.len(), 0);
        radix_pass(keys, spare, 32);
        radix_pass(spare, keys, 32 + DIGIT_BITS);
        let value = |key: &u64| values[*key as u32 as usize];
        for cell in keys.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|cell| cell.len() > 1) {
            cell.sort_unstable_by(|a, b| value(a).total_cmp(&value(b)));
        }
        self.values.clear();
        self.values.extend(keys.iter().map(value));
        self.places.clear();
        self.places.extend(keys.iter().map(|&key| key as u32));
    }

    /// Drops the values that came from `count` or beyond.
    pub fn keep_places_below(&mut self, count: usize) {
        if count < self.places.len() {
            let mut places = self.places.iter();
            self.values.retain(|_| places.next().is_some_and(|&place| (place as usize) < count));
            self.places.retain(|&place| (place as usize) < count);
        }
    }

    /// Sorts the values by their distance from the median, by merging the halves.
    pub fn fold_into(&self, folded: &mut Self) {
        let count = self.values.len();
        let median = 0.5 * (self.values[(count - 1) / 2] + self.values[count / 2]);
        folded.values.resize(count, 0.0);
        folded.places.resize(count, 0);
        let distances =
            |low: usize, high: usize| (median - self.values[low], self.values[high] - median);
        let mut put = |at: usize, from: usize| {
            folded.values[at] = (self.values[from] - median).abs();
            folded.places[at] = self.places[from];
        };
        // Inwards from the ends and outwards from the median at once: each step waits for the one
        // before, so two merges take as long as one. Neither can run out of a side in half the steps.
        let half = count / 2;
        let (mut outer_low, mut outer_high) = (0, count - 1);
        let (mut inner_low, mut inner_high) = (half, half);
        for step in 0..half {
            let (below, above) = distances(outer_low, outer_high);
            put(count - 1 - step, select_unpredictable(below > above, outer_low, outer_high));
            outer_low += usize::from(below > above);
            outer_high -= usize::from(below <= above);
            let (below, above) = distances(inner_low - 1, inner_high);
            put(step, select_unpredictable(below > above, inner_high, inner_low - 1));
            inner_high += usize::from(below > above);
            inner_low -= usize::from(below <= above);
        }
        if count % 2 == 1 {
            put(half, if outer_low < inner_low { outer_low } else { outer_high });
        }
    }
}

fn radix_pass(from: &[u64], to: &mut [u64], shift: u32) {
    let digit = |key: u64| (key >> shift) as usize % DIGITS;
    let mut starts = [0_u32; DIGITS];
    from.iter().for_each(|&key| starts[digit(key)] += 1);
    let mut total = 0;
    for start in &mut starts {
        (*start, total) = (total, total + *start);
    }
    for &key in from {
        let start = &mut starts[digit(key)];
        to[*start as usize] = key;
        *start += 1;
    }
}

/// A quantile of sorted values, interpolated linearly as NumPy and R do by default.
pub(super) fn quantile(sorted: &[f64], probability: f64) -> f64 {
    let position = probability * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[position as usize], sorted[position.ceil() as usize]);
    below + position.fract() * (above - below)
}

#[cfg(test)]
mod tests {
    use super::Sorted;

    #[test]
    fn folding_orders_every_short_column_of_four_levels_by_distance() {
        let (mut sorted, mut folded) = (Sorted::default(), Sorted::default());
        for (count, code) in
            (1..=6).flat_map(|count| (0..1 << (2 * count)).map(move |code| (count, code)))
        {
            let values: Vec<_> =
                (0..count).map(|at| [0.0, 1.0, 2.0, 5.0][(code >> (2 * at)) % 4]).collect();
            sorted.sort(&values, 0.0, 5.0);
            sorted.fold_into(&mut folded);
            let median = super::quantile(&sorted.values, 0.5);
            let distances =
                folded.places.iter().map(|&place| (values[place as usize] - median).abs());
            assert!(sorted.values.is_sorted() && folded.values.is_sorted(), "{values:?}");
            assert!(distances.eq(folded.values.iter().copied()), "{values:?}");
            folded.places.sort_unstable();
            assert!(folded.places.iter().copied().eq(0..count as u32), "{values:?}");
        }
    }
}
