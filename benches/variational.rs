//! Times approximations for `benches/variational.py`, which judges them and runs the peers.
//!
//! `variational MODEL DATA_JSON METHOD SEED` prints one JSON object.

#[path = "../examples/suite/data.rs"]
mod data;
#[path = "../examples/suite/models.rs"]
mod models;

use std::error::Error;
use std::time::Instant;

use serde_json::{Map, Value, json};
use tercet::prelude::*;

/// The draws that every method in the comparison makes.
const DRAWS: usize = 4_000;

fn suite(name: &str, file: &str, method: &str, seed: u64) -> Result<Value, Box<dyn Error>> {
    fn run(
        engine: impl Engine<Model> + Sync,
        model: &Model,
        seed: u64,
    ) -> Result<Fit, tercet::Error> {
        Run::new(engine).seed(seed).draws(DRAWS).sample(model)
    }
    let data = data::Data::read(file.as_ref())?;
    let clock = Instant::now();
    let model = models::build(name, &data)?;
    let fit = match method {
        "cavi" => run(Cavi::default(), &model, seed),
        "advi" => run(Advi::default(), &model, seed),
        "meanfield" => run(Advi::mean_field(), &model, seed),
        "fullrank" => run(Advi::full_rank(), &model, seed),
        "pathfinder" => run(Pathfinder::default(), &model, seed),
        "laplace" => run(LaplaceApproximation::default(), &model, seed),
        _ => return Err(format!("there is no method named `{method}`").into()),
    }?;
    let seconds = clock.elapsed().as_secs_f64();
    let rows = fit.summary().rows().map(|(name, row)| (name.to_owned(), json!([row.mean, row.sd])));
    let warnings = fit.warnings().iter().map(ToString::to_string);
    Ok(json!({
        "seconds": seconds,
        "moments": rows.collect::<Map<_, _>>(),
        "converged": fit.has_converged(),
        "reliable": fit.is_reliable(),
        "words": warnings.chain(fit.notes().iter().cloned()).collect::<Vec<_>>(),
    }))
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [name, file, method, seed] => println!("{}", suite(name, file, method, seed.parse()?)?),
        _ => println!("Run benches/variational.py, which calls this program."),
    }
    Ok(())
}
