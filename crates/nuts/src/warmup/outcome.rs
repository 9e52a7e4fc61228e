//! What a window's draws say about the chains: how fast they mix, and whether they are still on
//! their way or running off.

use super::window::{Record, moments};

/// A coordinate whose spread grows tenfold in this many windows running is taken to be unbounded.
const RUNAWAY_WINDOWS: u32 = 8;
/// So is one whose spread passes this, where variances are about to overflow.
const RUNAWAY_SPREAD: f64 = 1e140;

/// What a window showed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outcome {
    /// The iterations of each chain.
    pub length: usize,
    /// The step size that the window points to, and its own mean acceptance.
    pub step_size: f64,
    pub acceptance: f64,
    /// Leapfrog steps for each transition.
    pub steps: f64,
    pub divergences: u64,
    /// The share of transitions that refined a step.
    pub refined: f64,
    /// The worst coordinate's integrated autocorrelation time in iterations: of its value, and of
    /// that or its distance from the mean.
    pub travel_time: f64,
    pub mixing_time: f64,
    /// How far the log density rose from the first half to the second, in its own sds.
    pub drift: f64,
    /// That sd, over the one that a normal posterior gives.
    pub scatter: f64,
}

/// What is remembered of one coordinate from the last window.
#[derive(Clone, Copy)]
pub(crate) struct History {
    variance: f64,
    /// The windows in a row in which that has soared.
    soaring: u32,
    correlations: [f64; 2],
}

impl History {
    pub const NONE: Self = Self { variance: f64::INFINITY, soaring: 0, correlations: [1.0; 2] };

    pub fn is_runaway(&self) -> bool {
        self.soaring >= RUNAWAY_WINDOWS || !(0.0..RUNAWAY_SPREAD).contains(&self.variance.sqrt())
    }
}

/// The travel and mixing times of `positions`, in which each draw is `thin` iterations on.
///
/// The slowest of many coordinates is slow partly by chance, but chance does not repeat, so none
/// counts as slower than its mean over this window and the last.
pub(crate) fn mixing_times(
    positions: &[f64],
    chains: usize,
    thin: usize,
    histories: &mut [History],
) -> [f64; 2] {
    let (means, variances) = moments(positions, histories.len());
    let mut worst = [0.0_f64; 2];
    let found = autocorrelations(positions, &means, &variances, chains);
    for ((history, &variance), correlations) in histories.iter_mut().zip(&variances).zip(found) {
        let correlations = correlations
            .map(|value| if thin > 1 { value.max(0.0).powf(1.0 / thin as f64) } else { value });
        for ((worst, now), before) in worst.iter_mut().zip(correlations).zip(history.correlations) {
            *worst = worst.max(now.min(0.5 * (now + before)));
        }
        let soaring = if variance > 100.0 * history.variance { history.soaring + 1 } else { 0 };
        *history = History { variance, soaring, correlations };
    }
    [worst[0], worst[0].max(worst[1])].map(|correlation| (1.0 + correlation) / (1.0 - correlation))
}

/// Each coordinate's lag-one autocorrelation, and that of its distance from the mean. They are
/// taken about the mean of all chains, so that chains which disagree show as slow mixing.
fn autocorrelations(
    values: &[f64],
    means: &[f64],
    variances: &[f64],
    chains: usize,
) -> impl Iterator<Item = [f64; 2]> {
    let (dim, later) = (means.len(), &values[chains * means.len()..]);
    let (mut distances, mut jumps, mut distance_jumps) =
        (vec![0.0; dim], vec![0.0; dim], vec![0.0; dim]);
    for draw in values.chunks_exact(dim) {
        distances
            .iter_mut()
            .zip(draw)
            .zip(means)
            .for_each(|((sum, value), mean)| *sum += (value - mean).abs());
    }
    for (before, after) in values.chunks_exact(dim).zip(later.chunks_exact(dim)) {
        let sums = jumps.iter_mut().zip(&mut distance_jumps).zip(means);
        for (((jump, distance_jump), mean), (before, after)) in sums.zip(before.iter().zip(after)) {
            *jump += (after - before).powi(2);
            *distance_jump += ((after - mean).abs() - (before - mean).abs()).powi(2);
        }
    }
    let (count, pairs) = ((values.len() / dim) as f64, (later.len() / dim) as f64);
    (0..dim).map(move |index| {
        let of_distance = variances[index] - (distances[index] / count).powi(2);
        [jumps[index] / variances[index], distance_jumps[index] / of_distance.abs()].map(|ratio| {
            // NaN is from chains that never moved, or a window of one draw.
            if ratio.is_nan() || pairs == 0.0 {
                0.9999
            } else {
                (1.0 - 0.5 * ratio / pairs).clamp(-0.99, 0.9999)
            }
        })
    })
}

/// The drift and scatter of a window of `rows` draws of each chain.
pub(crate) fn drift_and_scatter(records: &[Record], rows: usize, dim: usize) -> [f64; 2] {
    if rows < 2 {
        return [0.0; 2];
    }
    let [(early, _), (late, variance)] = [0..rows / 2, rows / 2..rows].map(|rows| {
        let values = records.iter().flat_map(|record| {
            let width = record.adapters.len();
            &record.log_densities[rows.start * width..rows.end * width]
        });
        moments(&values.copied().collect::<Vec<f64>>(), 1)
    });
    let sd = variance[0].sqrt();
    [if sd > 0.0 { (late[0] - early[0]) / sd } else { 0.0 }, sd / (0.5 * dim as f64).sqrt()]
}
