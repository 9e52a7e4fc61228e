//! A mixture's start: greedy k-means++ (Arthur and Vassilvitskii 2007), then Lloyd's steps.

use rand::RngExt;
use tercet_model::conjugate::Matrix;
use tercet_model::random::Stream;

use super::mixture::{Component, Rows, Summary};

/// Centres are chosen among at most this many rows.
const CANDIDATES: usize = 4_000;
const LLOYD_STEPS: usize = 8;
/// Shrinks distances' units until the nearest centre takes a whole row.
const SHARPNESS: f64 = 1e4;

/// The first place at which the running total of `weights` passes `level`.
pub(super) fn pick(weights: &[f64], mut level: f64) -> usize {
    let is_passed = |weight: &f64| {
        level -= weight;
        level < 0.0
    };
    let last = || weights.iter().rposition(|&weight| weight > 0.0).unwrap_or(0);
    weights.iter().position(is_passed).unwrap_or_else(last)
}

/// The moments of `count` clusters of `rows`, whose coordinates have these variances.
pub(super) fn clusters(
    rows: &Rows,
    variances: &[f64],
    count: usize,
    rng: &mut Stream,
) -> Vec<Summary> {
    let rates: Vec<f64> = variances.iter().map(|variance| variance.sqrt().recip()).collect();
    let mut sample =
        |index| if rows.count <= CANDIDATES { index } else { rng.random_range(0..rows.count) };
    let points: Vec<Vec<f64>> =
        (0..rows.count.min(CANDIDATES)).map(|index| rows.row(sample(index)).collect()).collect();
    let nearer = |distances: &[f64], centre: usize| -> Vec<f64> {
        let distance = |point: &Vec<f64>| {
            let each = point.iter().zip(&points[centre]).zip(&rates);
            each.map(|((own, other), rate)| ((own - other) * rate).powi(2)).sum::<f64>()
        };
        points.iter().map(distance).zip(distances).map(|(new, old)| old.min(new)).collect()
    };
    let mut centres = vec![rng.random_range(0..points.len())];
    let mut distances = nearer(&vec![f64::INFINITY; points.len()], centres[0]);
    while centres.len() < count {
        let total: f64 = distances.iter().sum();
        let trial = |_| {
            let centre = pick(&distances, total * rng.random::<f64>());
            let new = nearer(&distances, centre);
            (new.iter().sum::<f64>(), centre, new)
        };
        let best =
            (0..3 + count.ilog2()).map(trial).min_by(|left, right| left.0.total_cmp(&right.0));
        let Some((_, centre, new)) = best else { break };
        centres.push(centre);
        distances = new;
    }
    let root = Matrix::from_diagonal(&rates).scaled(SHARPNESS);
    let step = |centres: &mut dyn Iterator<Item = &Vec<f64>>| {
        let around = |centre: &Vec<f64>| Component {
            centre: centre.clone(),
            root: root.clone(),
            constant: 0.0,
        };
        rows.assign(&centres.map(around).collect::<Vec<_>>(), None).0
    };
    let mut summaries = step(&mut centres.iter().map(|&centre| &points[centre]));
    for _ in 0..LLOYD_STEPS {
        summaries = step(&mut summaries.iter().map(|summary| &summary.centre));
    }
    // So that components come out in a predictable order.
    summaries.sort_by(|left, right| left.centre[0].total_cmp(&right.centre[0]));
    summaries
}
