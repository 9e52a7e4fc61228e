//! The table and the figure of the performance page, from the referee's results.

use std::error::Error;

use serde_json::Value;
use tercet::plot::{Color, Figure, Layer, Panel};

use crate::models::MODELS;

/// The title and the referee's column of each measure, and the factor between their units.
const MEASURES: [(&str, &str, f64); 3] = [
    ("Effective draws a second", "ess_per_second", 1.0),
    ("Effective draws for 1,000 gradients", "ess_per_1000_gradients", 1.0),
    ("Core nanoseconds a gradient, sampler included", "us_per_gradient", 1e3),
];

/// Prints each model's medians for Tercet and for the best peer, and plots them.
pub fn write(results_file: &str, figure_file: &str) -> Result<(), Box<dyn Error>> {
    let results: Value = serde_json::from_slice(&std::fs::read(results_file)?)?;
    let names = MODELS.map(|model| model.0);
    let medians = |model: &str| {
        ["candidate", results["winners"][model].as_str().unwrap_or("")].map(|sampler| {
            let mut rows = results["rows"].as_array().into_iter().flatten();
            let row = rows.find(|row| row["model"] == model && row["peer"] == sampler);
            let median = |column: &str| row.and_then(|row| row["median"][column].as_f64());
            MEASURES.map(|(_, column, factor)| factor * median(column).unwrap_or(f64::NAN))
        })
    };
    for name in names {
        let ([own, peer], ratio) = (medians(name), results["ratios"][name].as_f64());
        println!(
            "| {name} | {} | {:.0} | {:.0} | **{:.1}** | {:.1} | {:.1} | {:.0} | {:.0} |",
            results["winners"][name].as_str().unwrap_or("none"),
            own[0],
            peer[0],
            ratio.unwrap_or(f64::NAN),
            own[1],
            peer[1],
            own[2],
            peer[2],
        );
    }
    let panels = MEASURES.iter().enumerate().map(|(measure, (title, ..))| {
        let layer = |side: usize| {
            Layer::markers(
                (0..).zip(names).map(|(row, name)| (medians(name)[side][measure], f64::from(row))),
            )
        };
        let panel = Panel::new(*title).log_x().rows(names);
        panel
            .layer(layer(1).color(Color::Grey).label("Fastest peer"))
            .layer(layer(0).color(Color::series(0)).label("Tercet"))
    });
    Ok(Figure::new(3, panels).panel_size(420, 340).save(figure_file)?)
}
