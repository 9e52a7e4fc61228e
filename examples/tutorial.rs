//! From a table of penguins to a checked model and its report; `docs/tutorial.md` walks through it.
//! `examples/data/README.md` credits the data.

use std::path::Path;

use tercet::files::Table;
use tercet::loo::compare;
use tercet::plot;
use tercet::prelude::*;

/// One row for each bird.
#[derive(Default)]
struct Penguins {
    species: Vec<String>,
    /// The place of the bird's species in `species`.
    group: Vec<usize>,
    /// Centimetres above 20.
    flipper: Vec<f64>,
    /// Kilograms.
    mass: Vec<f64>,
}

impl Penguins {
    fn push(&mut self, species: &str, flipper_mm: f64, mass_g: f64) {
        let known = self.species.iter().position(|name| name == species);
        self.group.push(known.unwrap_or(self.species.len()));
        self.species.extend(known.is_none().then(|| species.to_owned()));
        self.flipper.push(flipper_mm / 10.0 - 20.0);
        self.mass.push(mass_g / 1000.0);
    }
}

/// Mass rises with flipper length, from a level that may differ by species.
fn model(birds: &Penguins, by_species: bool) -> Result<Model, BuildError> {
    let m = Model::builder();
    let mut level = m.param("level", Normal::new(4.0, 1.0));
    let slope = m.param("slope", Normal::new(0.0, 1.0));
    let sigma = m.param("sigma", HalfNormal::new(1.0));
    if by_species {
        let spread = m.param("spread", HalfNormal::new(0.5));
        let species = m.dimension("species", &birds.species);
        level = m.params("species_level", species, Normal::new(level, spread)).at(&birds.group);
    }
    m.observe("mass", Normal::new(level + slope * &birds.flipper, sigma), &birds.mass);
    m.build()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut birds = Penguins::default();
    let table = Table::read(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data/penguins.csv"))?;
    table.for_each_row(|row| {
        if let (Some(flipper), Some(mass)) = (row.number(4)?, row.number(5)?) {
            birds.push(row.text(0), flipper, mass);
        }
        Ok(())
    })?;
    let (pooled, grouped) = (model(&birds, false)?, model(&birds, true)?);

    let prior = Predictor::new(&grouped).seed(1).prior(1_000)?.column("mass[1]")?;
    let (low, high) = (prior.quantile(0.05), prior.quantile(0.95));
    println!("Before any data, the first bird weighs {low:.1} to {high:.1} kg.\n");

    let run = Run::new(Nuts::default()).seed(1);
    let fit = run.sample(&grouped)?;
    println!("{}\n", fit.summary());

    let scores = [fit.loo(&grouped)?, run.sample(&pooled)?.loo(&pooled)?];
    println!("{}\n", compare([("by species", &scores[0]), ("pooled", &scores[1])])?);

    let mut next = Penguins::default();
    next.push("Gentoo", 215.0, 0.0);
    next.push("Macaroni", 215.0, 0.0);
    let next_model = model(&next, true)?;
    let predictor = Predictor::new(&next_model).new_groups("species", ["Macaroni"]);
    let masses = predictor.posterior(&fit)?;
    for (species, (_, mass)) in next.species.iter().zip(Summary::of(&masses).rows()) {
        println!("A {species} with 215 mm flippers: {:.1} to {:.1} kg", mass.q5, mass.q95);
    }

    let folder = Path::new("figures/tutorial");
    let approximation = Run::new(Cavi::default()).seed(1).sample(&grouped)?;
    let engines = [("NUTS", &fit), ("CAVI", &approximation)];
    plot::overlay(&engines, &["slope", "sigma", "spread"])?.save(folder.join("engines.svg"))?;
    fit.report_with(folder.join("report.html"), &grouped)?;
    fit.save(folder.join("fit.tercet"))?;
    fit.write_csv(folder.join("draws.csv"))?;
    fit.write_zarr_with(folder.join("fit.zarr"), &grouped)?;
    println!("\nOpen {}", folder.join("report.html").display());
    Ok(())
}
