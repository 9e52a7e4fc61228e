//! Models and scratch files for the tests of what comes after a fit.

use std::path::{Path, PathBuf};

use tercet::prelude::*;

pub const EFFECTS: [f64; 8] = [9.0, -14.0, 3.0, 21.0, 0.0, -6.0, 12.0, 5.0];

/// A path in the tests' own folder, with nothing at it.
pub fn scratch(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let _ = (std::fs::remove_file(&path), std::fs::remove_dir_all(&path));
    path
}

/// Eight made-up schools, centred, so that warm-up changes the coordinates.
pub fn schools_with(effects: &[f64], prior_sd: f64) -> Model {
    let m = Model::builder();
    let mu = m.param("mu", Normal::new(0.0, prior_sd));
    let tau = m.param("tau", HalfCauchy::new(5.0));
    let theta = m.params("theta", 8, Normal::new(mu, tau));
    m.observe("y", Normal::new(theta, [11.0, 14.0, 9.0, 17.0, 12.0, 10.0, 15.0, 8.0]), effects);
    m.build().unwrap()
}

pub fn schools() -> Model {
    schools_with(&EFFECTS, 5.0)
}

/// A random walk of `dim` steps with this sd, written by hand and without lanes.
pub fn walk(dim: usize, sd: f64) -> impl Target {
    density_fn(dim, move |x, gradient| {
        let (mut total, mut before) = (0.0, 0.0);
        for index in 0..x.len() {
            let step = (x[index] - std::mem::replace(&mut before, x[index])) / sd;
            total -= 0.5 * step * step;
            gradient[index] = -step / sd;
            gradient[..index].last_mut().into_iter().for_each(|slope| *slope += step / sd);
        }
        total
    })
}

pub fn nuts() -> Run<Nuts> {
    Run::new(Nuts::default()).quiet()
}

/// Whether each chain of `part` begins the same chain of `whole`.
pub fn is_prefix(part: &Draws, whole: &Draws) -> bool {
    let agrees =
        |chain| (0..part.per_chain()).all(|at| part.get(chain, at) == whole.get(chain, at));
    part.chains() == whole.chains() && (0..part.chains()).all(agrees)
}

#[track_caller]
pub fn assert_same(found: &Fit, wanted: &Fit) {
    assert_eq!((found.draws(), found.statistics()), (wanted.draws(), wanted.statistics()));
    assert_eq!((found.totals(), found.thin()), (wanted.totals(), wanted.thin()));
    assert_eq!((found.seed(), found.stop()), (wanted.seed(), wanted.stop()));
    assert_eq!(found.warmup_gradients(), wanted.warmup_gradients());
    assert_eq!(found.summary().to_string(), wanted.summary().to_string());
}

#[track_caller]
pub fn assert_says<T: std::fmt::Debug>(result: Result<T, Error>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "no `{words}` in: {message}");
}
