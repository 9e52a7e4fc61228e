//! The time of each built model's gradient, beside the hand-written one's.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use tercet::model::{LANES, Lanes};
use tercet::prelude::*;

use crate::data::Data;
use crate::models::{MODELS, build};
use crate::peer::HandWritten;

const ROUNDS: usize = 41;
const CALLS: usize = 200;

/// Nanoseconds for each call.
fn time(mut call: impl FnMut() -> Result<(), DensityError>) -> Result<f64, DensityError> {
    let clock = Instant::now();
    (0..CALLS).try_for_each(|_| call())?;
    Ok(1e9 * clock.elapsed().as_secs_f64() / CALLS as f64)
}

/// Prints the median time for each chain, from rounds that alternate between the two. The built
/// model has the coordinates in which NUTS runs it.
pub fn compare(folder: &str) -> Result<(), Box<dyn Error>> {
    println!(
        "{:<14}{:>12}{:>12}{:>14}{:>8}",
        "model", "compile ms", "built ns", "by hand ns", "ratio"
    );
    let mut log_ratios = 0.0;
    for (name, _) in MODELS {
        let file = format!("{folder}/{name}.json");
        let (data, mut by_hand) = (Data::read(file.as_ref())?, HandWritten::load(name, &file)?);
        let point: Vec<f64> =
            (0..by_hand.dim()).map(|index| 0.3 * (index as f64 + 2.0).sin()).collect();
        let points: Vec<Lanes> = point.iter().copied().map(Lanes::splat).collect();
        let (mut gradient, mut gradients) = (point.clone(), points.clone());

        let clock = Instant::now();
        let model = build(name, &data)?;
        let mut model = model.with_adaptive_coordinates().unwrap_or(model);
        model.log_density_batch(&points, &mut gradients)?;
        let compile = 1e3 * clock.elapsed().as_secs_f64();

        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            times[0].push(
                time(|| model.log_density_batch(black_box(&points), &mut gradients).map(drop))?
                    / LANES as f64,
            );
            times[1]
                .push(time(|| by_hand.log_density(black_box(&point), &mut gradient).map(drop))?);
        }
        let [built, by_hand] =
            times.map(|mut times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
        println!("{name:<14}{compile:>12.2}{built:>12.0}{by_hand:>14.0}{:>8.3}", built / by_hand);
        log_ratios += (built / by_hand).ln();
    }
    println!("geometric mean of the ratios: {:.3}", (log_ratios / MODELS.len() as f64).exp());
    Ok(())
}
