//! Fits one model of the benchmark suite, as a candidate for the referee in `benches/peers`.

mod data;
mod gradients;
mod models;
mod peer;
mod protocol;
#[cfg(feature = "plots")]
mod report;

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;

use tercet::prelude::*;

use crate::data::Data;
use crate::peer::HandWritten;

const USAGE: &str = "\
usage: suite MODEL DATA_JSON SEED OUT_DIR                 fit the built model
       suite --hand-written MODEL DATA_JSON SEED OUT_DIR  fit the gradient that nuts-rs is given
       suite --gradients DATA_DIR                         time the two gradients of each model
       suite --report RESULTS_JSON FIGURE_SVG             tabulate and plot the referee's results";

/// Times the making of the target and the fit together.
fn fit<T: Target>(
    make: impl FnOnce() -> Result<T, Box<dyn Error>>,
    seed: &str,
    folder: &str,
) -> Result<(), Box<dyn Error>> {
    let run = Run::new(Nuts::default()).seed(seed.parse()?).draws(protocol::DRAWS);
    let clock = Instant::now();
    let fit = run.sample(&make()?)?;
    protocol::write(&fit, clock.elapsed().as_secs_f64(), folder.as_ref())
}

fn run(arguments: &[&str]) -> Result<(), Box<dyn Error>> {
    match *arguments {
        ["--gradients", folder] => gradients::compare(folder),
        #[cfg(feature = "plots")]
        ["--report", results, figure] => report::write(results, figure),
        ["--hand-written", name, file, seed, folder] => {
            let density = HandWritten::load(name, file)?;
            fit(|| Ok(density), seed, folder)
        }
        [name, file, seed, folder] => {
            let data = Data::read(file.as_ref())?;
            fit(|| models::build(name, &data), seed, folder)
        }
        _ => {
            Err(format!("{USAGE}\nmodels: {}", models::MODELS.map(|model| model.0).join(" "))
                .into())
        }
    }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let Err(error) = run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
