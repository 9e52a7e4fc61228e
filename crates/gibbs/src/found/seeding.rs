//! First labels for a mixture.

use std::sync::Arc;

use rand::RngExt;
use tercet_model::random::Stream;
use tercet_model::structure::{Form, Kind, Structure};

/// Rounds of k-means after the seeding.
const ROUNDS: usize = 5;

/// The data, if these labels say which Gaussian component each row of some data is from. Any row
/// is then possible under any component.
pub(super) fn points(structure: &Structure, labels: usize) -> Option<&Arc<Form>> {
    let own = &structure.labels[labels];
    let gated = structure.terms.iter().filter_map(|term| Some((term, term.gate.as_ref()?)));
    let gated: Vec<_> = gated.filter(|(_, gate)| gate.labels == labels).collect();
    let is_gaussian = |kind| matches!(kind, Kind::Family("Normal" | "MvNormal" | "StudentT"));
    let &(term, gate) =
        gated.first().filter(|_| gated.iter().all(|each| is_gaussian(each.0.kind)))?;
    let is_by_row = own.size > own.components && gate.owners.iter().copied().eq(0..own.size as u32);
    (is_by_row && term.value.constants().is_some() && term.value.shape.0 == own.size)
        .then_some(&term.value)
}

/// Each point's cluster, by k-means++ (Arthur and Vassilvitskii 2007) on standardised columns.
/// With `is_sorted` the clusters are numbered by their first coordinate.
pub(super) fn clusters(
    points: &Form,
    count: usize,
    is_sorted: bool,
    rng: &mut Stream,
) -> Vec<usize> {
    let (rows, side) = points.shape;
    let mut scaled = vec![0.0; rows * side];
    for (index, column) in points.offset.chunks_exact(rows).enumerate() {
        let mean = column.iter().sum::<f64>() / rows as f64;
        let spread = column.iter().map(|value| (value - mean).powi(2)).sum::<f64>().sqrt();
        for (place, value) in scaled[index..].iter_mut().step_by(side).zip(column) {
            *place = if spread > 0.0 { (value - mean) / spread } else { 0.0 };
        }
    }
    let nearest = |point: &[f64], centres: &[Vec<f64>]| {
        let distance =
            |centre: &Vec<f64>| point.iter().zip(centre).map(|(a, b)| (a - b).powi(2)).sum();
        let distances = centres.iter().map(distance).enumerate();
        distances.fold(
            (0, f64::INFINITY),
            |best, next: (usize, f64)| if next.1 < best.1 { next } else { best },
        )
    };
    let point = |row: usize| scaled[row * side..][..side].to_vec();
    let (mut centres, mut gaps) =
        (vec![point(rng.random_range(0..rows))], vec![f64::INFINITY; rows]);
    while centres.len() < count {
        let all = gaps.iter_mut().zip(scaled.chunks_exact(side));
        all.for_each(|(gap, point)| {
            *gap = gap.min(nearest(point, &centres[centres.len() - 1..]).1)
        });
        let mut left = gaps.iter().sum::<f64>() * rng.random::<f64>();
        let row = gaps.iter().position(|gap| {
            left -= gap;
            left < 0.0
        });
        centres.push(point(row.unwrap_or(0)));
    }
    for _ in 0..ROUNDS {
        let mut sums = vec![(0.0, vec![0.0; side]); count];
        for point in scaled.chunks_exact(side) {
            let (size, sum) = &mut sums[nearest(point, &centres).0];
            *size += 1.0;
            sum.iter_mut().zip(point).for_each(|(sum, value)| *sum += value);
        }
        for (centre, (size, sum)) in centres.iter_mut().zip(sums).filter(|each| each.1.0 > 0.0) {
            *centre = sum.iter().map(|sum| sum / size).collect();
        }
    }
    if is_sorted {
        centres.sort_by(|a, b| a[0].total_cmp(&b[0]));
    }
    scaled.chunks_exact(side).map(|point| nearest(point, &centres).0).collect()
}
