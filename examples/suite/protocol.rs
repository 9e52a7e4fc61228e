//! The files that the referee in `benches/peers` reads.

use std::error::Error;
use std::path::Path;

use tercet::Fit;

/// The draws that every sampler in the comparison keeps.
pub const DRAWS: usize = 4000;

/// Writes `draws.csv` and `run.json` into `folder`.
pub fn write(fit: &Fit, seconds: f64, folder: &Path) -> Result<(), Box<dyn Error>> {
    let draws = fit.draws();
    let mut table = csv::Writer::from_path(folder.join("draws.csv"))?;
    table.write_record(
        ["chain", "draw"].into_iter().chain(draws.names().iter().map(String::as_str)),
    )?;
    for (index, values) in draws.rows().enumerate() {
        table.serialize((index / draws.per_chain() + 1, index % draws.per_chain() + 1, values))?;
    }
    table.flush()?;
    let facts = serde_json::json!({
        "seconds": seconds,
        "gradients": fit.warmup_gradients() + fit.gradients(),
        "divergences": fit.divergences(),
    });
    Ok(std::fs::write(folder.join("run.json"), facts.to_string())?)
}
