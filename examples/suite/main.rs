//! Fits one model of the benchmark suite, as a candidate for the referee in `benches/peers`.
//!
//! `suite MODEL DATA_JSON SEED OUT_DIR`

mod data;
mod models;
mod protocol;

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;

use tercet::prelude::*;

fn run() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, file, seed, folder] = &arguments[..] else {
        let names = models::MODELS.map(|model| model.0).join(" ");
        return Err(format!("usage: suite MODEL DATA_JSON SEED OUT_DIR\nmodels: {names}").into());
    };
    let (data, seed) = (data::Data::read(file.as_ref())?, seed.parse()?);

    let clock = Instant::now();
    let model = models::build(name, &data)?;
    let fit = Run::new(Nuts::default()).seed(seed).draws(protocol::DRAWS).sample(&model)?;
    protocol::write(&fit, clock.elapsed().as_secs_f64(), folder.as_ref())
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
