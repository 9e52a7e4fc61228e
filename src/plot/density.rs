//! Density curves of draws.

use super::Layer;

const GRID: usize = 160;
/// Whole numbers within this span are shown as the share at each.
const MOST_SPAN_OF_COUNTS: f64 = 60.0;
/// A tail is cut this many spans of the central 90% beyond them, or it would flatten the rest.
const REACH: f64 = 1.0;

/// The finite values, in order.
pub(super) fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted: Vec<_> = values.iter().copied().filter(|value| value.is_finite()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    sorted
}

/// The nearest order statistic; NaN if there is none.
pub(super) fn quantile(sorted: &[f64], probability: f64) -> f64 {
    let place = probability * sorted.len().saturating_sub(1) as f64;
    sorted.get(place.round() as usize).copied().unwrap_or(f64::NAN)
}

/// The range to show of sorted values.
pub(super) fn span(sorted: &[f64]) -> (f64, f64) {
    let [least, low, high, most] = [0.0, 0.05, 0.95, 1.0].map(|at| quantile(sorted, at));
    let reach = if low < high { REACH * (high - low) } else { f64::INFINITY };
    (least.max(low - reach), most.min(high + reach))
}

/// Whether sorted values are whole numbers of a small span.
pub(super) fn are_counts(sorted: &[f64]) -> bool {
    let (low, high) = span(sorted);
    high - low <= MOST_SPAN_OF_COUNTS && sorted.iter().all(|value| value.fract() == 0.0)
}

impl Layer {
    /// A kernel density estimate of the finite `values`, or for small counts the share of each.
    pub fn density(values: &[f64]) -> Self {
        Self::density_of(values, are_counts(&sorted(values)))
    }

    /// The same with the choice made, so that curves to be compared are of one kind.
    pub(super) fn density_of(values: &[f64], are_counts: bool) -> Self {
        let values = sorted(values);
        let ((low, high), count) = (span(&values), values.len() as f64);
        if !(high - low).is_normal() {
            return Self::vertical(low);
        }
        if are_counts {
            return Self::histogram_between(
                &values,
                low - 0.5,
                high + 0.5,
                (high - low + 1.0) as u16,
            )
            .outline();
        }
        let step = (high - low) / GRID as f64;
        let mut counts = [0.0; GRID];
        for value in values.iter().filter(|value| (low..=high).contains(value)) {
            counts[(((value - low) / step) as usize).min(GRID - 1)] += 1.0;
        }
        // Silverman's rule, in steps of the grid, on a spread that two modes do not inflate much.
        let between =
            |share: f64| (quantile(&values, 0.5 + share) - quantile(&values, 0.5 - share)) / step;
        let spread = (between(0.25) / 1.349).min(between(0.45) / 3.29);
        let width = (0.9 * spread * count.powf(-0.2)).max(1.0);
        let scale = count * step * width * std::f64::consts::TAU.sqrt();
        let kernel: Vec<_> =
            (0..2 * GRID).map(|gap| (-0.5 * (gap as f64 / width).powi(2)).exp()).collect();
        Self::line((0..GRID).map(|at| {
            // Reflected at both ends, so that mass piled against a bound stays there.
            let weight = |bin: usize| {
                kernel[at.abs_diff(bin)] + kernel[at + bin + 1] + kernel[2 * GRID - 1 - at - bin]
            };
            let sum: f64 = counts.iter().enumerate().map(|(bin, count)| count * weight(bin)).sum();
            (low + step * (at as f64 + 0.5), sum / scale)
        }))
    }
}
