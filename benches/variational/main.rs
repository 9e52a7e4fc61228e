//! Times approximations for the Python drivers beside it, which run the peers too.
//!
//! `variational MODEL DATA_JSON METHOD SEED`, `variational MIXTURE_JSON PRIOR` and
//! `variational crossed FAMILY` each print one JSON object.

mod crossed;
#[path = "../../examples/suite/data.rs"]
mod data;
#[path = "../../examples/mixture/model.rs"]
mod mixture;
#[path = "../../examples/suite/models.rs"]
mod models;

use std::error::Error;
use std::sync::Mutex;
use std::time::Instant;

use serde_json::{Map, Value, json};
use tercet::cavi::{Control, Method};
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

/// Times a mixture's iterations from given labels, and then a whole default fit.
fn iterations(file: &str, is_joint: bool) -> Result<Value, Box<dyn Error>> {
    let data = data::Data::read(file.as_ref())?;
    let priors = mixture::Priors { concentration: 1.0, is_joint };
    let (values, side, components) =
        (data.get("values")?, data.count("side")?, data.count("components")?);
    let build = || mixture::mixture(values, side, components, &priors);
    let (count, ticks) = (data.count("iterations")?, Mutex::new(Vec::new()));
    let goes_on = || ticks.lock().map(|mut ticks| ticks.push(Instant::now())).is_ok();
    let cavi = Cavi::default().start("y", data.get("labels")?).check_draws(100);
    let fit = cavi
        .max_iterations(count + 1)
        .approximate(&build()?, Control { seed: 1, goes_on: &goes_on })?;
    let ticks = ticks.into_inner()?;
    if fit.iterations() <= count {
        return Err("the fit converged before the iterations were timed".into());
    }

    let clock = Instant::now();
    let whole = Cavi::default().fit(&build()?)?;
    Ok(json!({
        "iteration": (ticks[count] - ticks[0]).as_secs_f64() / count as f64,
        "whole": clock.elapsed().as_secs_f64(),
        "whole_iterations": whole.iterations(),
        "whole_converged": whole.is_converged(),
    }))
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [name, file, method, seed] => println!("{}", suite(name, file, method, seed.parse()?)?),
        [task, family] if task == "crossed" => println!("{}", crossed::crossed(family)?),
        [file, prior] => println!("{}", iterations(file, prior == "joint")?),
        _ => println!(
            "Run accuracy.py or mixture.py in benches/variational, which call this program."
        ),
    }
    Ok(())
}
