//! What the comparisons with nuts-rs share.

pub mod by_hand;
pub mod peer;

use std::time::Instant;

use faer::Mat;
use rand::RngExt;
use rand_distr::StandardNormal;
use tercet::model::{LANES, Lanes};
use tercet::prelude::*;

/// The draws that both samplers keep, over all chains.
pub const DRAWS: usize = 4000;
/// Two correct samplers differ by more standard errors in 1 mean in 10⁷.
const MOST_Z: f64 = 5.3;

pub type Failure = Box<dyn std::error::Error + Send + Sync>;

pub fn normal(rng: &mut Stream) -> f64 {
    rng.sample(StandardNormal)
}

/// Standard normal covariates with correlation 0.2, after a column of ones if `has_intercept`.
pub fn design(rows: usize, columns: usize, has_intercept: bool, rng: &mut Stream) -> Mat<f64> {
    let shared: Vec<f64> = (0..rows).map(|_| normal(rng)).collect();
    Mat::from_fn(rows, columns, |row, column| match column {
        0 if has_intercept => 1.0,
        _ => (shared[row] + 2.0 * normal(rng)) / 5_f64.sqrt(),
    })
}

pub fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// The result of `work`, and its seconds.
pub fn timed<T, E>(work: impl FnOnce() -> Result<T, E>) -> Result<(T, f64), E> {
    let clock = Instant::now();
    Ok((work()?, clock.elapsed().as_secs_f64()))
}

/// The largest difference of two summaries' means in standard errors, unless it is too large.
pub fn agreement(ours: &Summary, theirs: &Summary) -> Result<f64, Failure> {
    let pairs = ours.estimates().iter().zip(theirs.estimates());
    let each = pairs.map(|(a, b)| (a.mean - b.mean).abs() / a.mcse_mean.hypot(b.mcse_mean));
    match each.max_by(f64::total_cmp) {
        Some(z) if z < MOST_Z => Ok(z),
        z => Err(format!("the samplers' means differ by {z:.1?} standard errors").into()),
    }
}

/// The median seconds of one chain's gradient on a pool of `threads`, on lanes if it has them.
pub fn gradient_seconds(target: &mut impl Target, threads: usize) -> Result<f64, Failure> {
    let point = vec![-0.1; target.dim()];
    let points: Vec<Lanes> = point.iter().copied().map(Lanes::splat).collect();
    let (mut gradient, mut gradients) = (point.clone(), points.clone());
    let mut call = || match target.has_lanes() {
        true => target.log_density_batch(&points, &mut gradients).map(|_| LANES as f64),
        false => target.log_density(&point, &mut gradient).map(|_| 1.0),
    };
    rayon::ThreadPoolBuilder::new().num_threads(threads).build()?.install(|| {
        let (clock, mut times) = (Instant::now(), Vec::new());
        while times.len() < 15 || clock.elapsed().as_millis() < 100 {
            times.push(timed(&mut call).map(|(chains, seconds)| seconds / chains)?);
        }
        Ok(median(times))
    })
}
