//! How much data is enough for the data mean or the diagonal model, as the dimension grows?

use tercet::plot::{Color, Figure, Layer, Panel};
use tercet::prelude::*;

use crate::setting::{Setting, mean_and_error};
use crate::{ESTIMATES, Result, save};

const DIMS: [usize; 8] = [2, 4, 8, 16, 32, 64, 128, 256];
/// "Enough" brings the mean squared error within this factor of the posterior mean's.
const MARGIN: f64 = 1.05;

type Correlation = fn(usize) -> f64;
const STRUCTURES: [(&str, Correlation); 4] = [
    ("all pairs 0.95", |_| 0.95),
    ("all pairs 0.5", |_| 0.5),
    ("0.95^lag", |lag| 0.95f64.powi(lag as i32)),
    ("uncorrelated", |_| 0.0),
];

/// The least N from which estimate number `estimate` stays within the margin.
fn enough(setting: &Setting, estimate: usize) -> Result<usize> {
    let is_enough = |count| {
        setting.mean_squared_errors(count).map(|errors| errors[estimate] <= MARGIN * errors[0])
    };
    // Come down from above: with very little data the diagonal model is as good too, because
    // neither model has learnt anything.
    let mut high = 1 << 15;
    while high > 1 && is_enough(high / 2)? {
        high /= 2;
    }
    let mut low = high / 2;
    while high - low > 1 {
        let middle = low.midpoint(high);
        *(if is_enough(middle)? { &mut high } else { &mut low }) = middle;
    }
    Ok(high)
}

pub fn run(rng: &mut Stream) -> Result<()> {
    println!("\nRows needed for a mean squared error within 5% of the posterior mean's");
    println!("{:>32}{}", "G =", DIMS.map(|dim| format!("{dim:>7}")).concat());
    let mut panels = Vec::new();
    for estimate in [2, 3] {
        let name = ESTIMATES[estimate].0;
        let mut panel = Panel::new(format!("Rows that the {name} needs"))
            .x_label("dimension G")
            .y_label("N for an MSE within 5% of the best")
            .x_ticks(DIMS.map(|dim| dim as f64))
            .log_x()
            .log_y();
        for (index, (structure, correlation)) in STRUCTURES.into_iter().enumerate() {
            let mut points = Vec::new();
            for dim in DIMS {
                points
                    .push((dim as f64, enough(&Setting::new(dim, correlation)?, estimate)? as f64));
            }
            let counts: String = points.iter().map(|point| format!("{:>7}", point.1)).collect();
            println!("{name:16}{structure:16}{counts}");
            let color = Color::series(index);
            panel = panel.layer(Layer::line(points.clone()).color(color).label(structure));
            panel = panel.layer(Layer::markers(points).color(color));
        }
        panels.push(panel);
    }
    let figure = Figure::new(2, panels).share_y().panel_size(400, 340);
    save(figure.title("How much data is enough, by the correlation of the noise"), "enough")?;
    check_closed_forms(rng)
}

fn check_closed_forms(rng: &mut Stream) -> Result<()> {
    println!("\nMean squared errors at N = 10, all pairs 0.95: closed form, simulated (z)");
    println!("{:>5}{}", "G", ESTIMATES.map(|estimate| format!("{:>26}", estimate.0)).concat());
    for (dim, repetitions) in [(2, 4_000), (16, 2_000), (64, 400), (256, 50)] {
        let setting = Setting::new(dim, STRUCTURES[0].1)?;
        print!("{dim:>5}");
        for (errors, exact) in
            setting.errors(10, repetitions, rng)?.iter().zip(setting.mean_squared_errors(10)?)
        {
            let (mean, error) = mean_and_error(errors.iter().map(|error| error * error))?;
            print!("{exact:>10.3}{mean:>9.3} ({:+.1})", (mean - exact) / error);
        }
        println!();
    }
    Ok(())
}
