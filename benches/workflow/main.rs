//! Times LOO, the writing of draws, and what watching and checkpoints add to a run.
//!
//! `workflow loo FOLDER`, `workflow write FOLDER` and `workflow overhead FOLDER` print seconds, and
//! leave in the folder what `peers.py` needs to do the same work.

use std::path::Path;
use std::time::Instant;

use tercet::prelude::*;
use tercet::rand::RngExt;
use tercet::rand_distr::StandardNormal;

fn seconds<R>(work: impl FnOnce() -> Result<R, Error>) -> Result<f64, Error> {
    let clock = Instant::now();
    work().map(|_| clock.elapsed().as_secs_f64())
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn repeated<R>(work: impl Fn() -> Result<R, Error>) -> Result<f64, Error> {
    (0..5).map(|_| seconds(&work)).collect::<Result<_, _>>().map(median)
}

/// A regression with heavy-tailed noise and varying intercepts, which no sufficient statistic shortens.
fn regression(rows: usize, groups: usize) -> Result<Model, Error> {
    let mut rng = Setup::default().stream(0);
    let mut normals = |count| (0..count).map(|_| rng.sample(StandardNormal)).collect::<Vec<f64>>();
    let (x, noise, effects) = (normals(rows), normals(rows), normals(groups));
    let group: Vec<_> = (0..rows).map(|row| row % groups).collect();
    let y: Vec<_> = (0..rows).map(|row| effects[group[row]] + x[row] + noise[row]).collect();
    let m = Model::builder();
    let slope = m.param("slope", Normal::new(0.0, 2.0));
    let [sigma, spread] = ["sigma", "spread"].map(|name| m.param(name, HalfNormal::new(2.0)));
    let effect = m.params("effect", groups, Normal::new(0.0, spread));
    m.observe("y", StudentT::new(7.0, effect.at(&group) + slope * &x, sigma), &y);
    Ok(m.build()?)
}

fn nuts() -> Run<Nuts> {
    Run::new(Nuts::default()).seed(1).draws(4_000).quiet()
}

fn loo(folder: &Path) -> Result<(), Error> {
    let model = regression(10_000, 10)?;
    let fit = nuts().sample(&model)?;
    fit.write_zarr_with(folder.join("loo.zarr"), &model)?;
    println!("loo {}\nelpd {}", repeated(|| fit.loo(&model))?, fit.loo(&model)?.elpd());
    Ok(())
}

fn write(folder: &Path) -> Result<(), Error> {
    let m = Model::builder();
    m.params("x", 1_000, Normal::new(0.0, 1.0));
    let fit = nuts().sample(&m.build()?)?;
    println!("csv {}", repeated(|| fit.write_csv(folder.join("draws.csv")))?);
    println!("zarr {}", repeated(|| fit.write_zarr(folder.join("draws.zarr")))?);
    println!("save {}", repeated(|| fit.save(folder.join("draws.tercet")))?);
    Ok(())
}

/// The runs take turns, so that a drift in the machine's speed falls on all alike.
fn overhead(folder: &Path) -> Result<(), Error> {
    let path = folder.join("checkpoint.tercet");
    let cases = [("small", regression(8, 2)?, 500, 7), ("large", regression(20_000, 200)?, 1, 5)];
    for (name, model, thin, repeats) in cases {
        let plain = nuts().thin(thin);
        let watched = plain.clone().on_progress(|_| ()).cancel_on(&CancelToken::new());
        let runs = [
            ("plain", plain),
            ("watched", watched.clone()),
            ("checkpointed", watched.checkpoint(&path)),
        ];
        let mut times = vec![Vec::new(); runs.len()];
        for turn in 0..repeats * runs.len() {
            let _ = std::fs::remove_file(&path);
            times[turn % runs.len()].push(seconds(|| runs[turn % runs.len()].1.sample(&model))?);
        }
        runs.iter()
            .zip(times)
            .for_each(|(run, times)| println!("{name}_{} {}", run.0, median(times)));
    }
    Ok(())
}

fn main() -> Result<(), Error> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["loo", folder, ..] => loo(folder.as_ref())?,
        ["write", folder, ..] => write(folder.as_ref())?,
        ["overhead", folder, ..] => overhead(folder.as_ref())?,
        _ => eprintln!("usage: workflow loo|write|overhead FOLDER"),
    }
    Ok(())
}
