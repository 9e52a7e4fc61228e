//! Fits eight components to simulated points from four, by coordinate ascent. The spare ones empty.

mod model;

use std::f64::consts::TAU;

use tercet::cavi::{Approximation, Factor, ModelFactors};
use tercet::model::random::{Purpose, stream};
use tercet::plot::{Color, Figure, Layer, Panel};
use tercet::prelude::*;
use tercet::rand::RngExt;
use tercet::rand_distr::StandardNormal;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const COMPONENTS: usize = 8;
/// Each cluster's rows, its centre, and the lower Cholesky factor of its covariance.
const CLUSTERS: [(usize, [f64; 2], [f64; 3]); 4] = [
    (400, [0.0, 0.0], [1.6, 1.1, 0.5]),
    (250, [4.5, -1.0], [0.6, -0.5, 0.9]),
    (200, [-3.5, 2.5], [0.9, 0.0, 0.6]),
    (50, [0.5, -4.0], [0.8, 0.1, 0.4]),
];

fn simulate() -> Vec<(f64, f64)> {
    let mut rng = stream(1, Purpose::Simulation, 0);
    let clusters = CLUSTERS.iter().flat_map(|cluster| std::iter::repeat_n(cluster, cluster.0));
    let point = |(_, centre, root): &(usize, [f64; 2], [f64; 3])| {
        let [a, b]: [f64; 2] = [(); 2].map(|()| rng.sample(StandardNormal));
        (centre[0] + root[0] * a, centre[1] + root[1] * a + root[2] * b)
    };
    clusters.map(point).collect()
}

fn main() -> Result<()> {
    let points = simulate();
    let (x, y): (Vec<f64>, Vec<f64>) = points.iter().copied().unzip();
    let priors = model::Priors { concentration: 0.01, is_joint: true };
    let model = model::mixture(&[x, y].concat(), 2, COMPONENTS, &priors)?;
    let fit = Run::new(Cavi::default()).seed(1).sample(&model)?;
    let approximation = fit.tuning::<Approximation<ModelFactors>>().ok_or("no approximation")?;
    println!("{approximation}\n\ncomponent   weight        x        y");

    let rows = approximation.factors.get("y").ok_or("no labels")?;
    let mut clusters =
        Panel::new("Points by likeliest component, and 2-sd ellipses").x_label("x").y_label("y");
    let mut used = 0;
    for k in 1..=COMPONENTS {
        let mean = |name: String| fit.summary().get(&name).map(|estimate| estimate.mean);
        let weight = mean(format!("weights[{k}]"))?;
        if weight < 0.001 {
            println!("{k:9}    empty");
            continue;
        }
        let centre = (mean(format!("mean{k}[1]"))?, mean(format!("mean{k}[2]"))?);
        println!("{k:9}{weight:9.3}{:9.2}{:9.2}", centre.0, centre.1);
        let [xx, xy, yy] =
            ["1,1", "2,1", "2,2"].map(|entry| mean(format!("precision{k}[{entry}]")));
        let (xx, xy, yy) = (xx?, xy?, yy?);
        let ellipse = (0..=120).map(|step| {
            let (sin, cos) = (TAU * f64::from(step) / 120.0).sin_cos();
            let radius = 2.0 / (xx * cos * cos + 2.0 * xy * cos * sin + yy * sin * sin).sqrt();
            (centre.0 + radius * cos, centre.1 + radius * sin)
        });
        let is_own = |row: &Factor| matches!(row, Factor::Categorical(shares) if shares.iter().all(|&share| share <= shares[k - 1]));
        let own = points.iter().zip(&rows).filter(|pair| is_own(pair.1)).map(|pair| *pair.0);
        clusters = clusters
            .layer(Layer::scatter(own).color(Color::series(used)).label(format!("component {k}")))
            .layer(Layer::line(ellipse).color(Color::Black));
        used += 1;
    }
    fit.warnings().iter().for_each(|warning| println!("\n{warning}"));

    let trace = (0..).map(f64::from).zip(approximation.trace.iter().copied());
    let elbo = Panel::new("ELBO of the best start")
        .x_label("iteration")
        .y_label("ELBO")
        .layer(Layer::line(trace).color(Color::Black));
    Figure::new(2, [clusters, elbo]).save("figures/mixture.svg")?;
    println!("\nwrote figures/mixture.svg");
    Ok(())
}
