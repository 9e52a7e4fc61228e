//! Recovers a known graph of conditional dependence from Gaussian rows, by drawing their mean
//! together with a sparse precision matrix, and draws the edge probabilities as a heat map.

use tercet::gibbs::{GraphicalModel, Plan, SpikeAndSlab};
use tercet::model::conjugate::{Covariance, Gaussian, Matrix, Moments};
use tercet::model::random::{Purpose, stream};
use tercet::plot::{Figure, Layer, Panel};
use tercet::prelude::*;

const DIM: usize = 20;
const ROWS: usize = 500;

/// A ring of ten, a hub with five spokes, a triangle, and one coordinate on its own.
fn is_edge(a: usize, b: usize) -> bool {
    match (a.min(b), a.max(b)) {
        (low, high @ ..=9) => high == low + 1 || (low, high) == (0, 9),
        (10, 11..16) => true,
        (low @ 16.., high @ ..19) => low != high,
        _ => false,
    }
}

fn heat_map(title: &str, value: impl Fn(usize, usize) -> f64) -> Panel {
    let cells = (0..DIM * DIM).map(|at| (at % DIM, at / DIM));
    let cells = cells.map(|(a, b)| (b as f64 + 1.0, a as f64, value(a, b)));
    let names = (1..=DIM)
        .map(|index| if index == 1 || index % 5 == 0 { index.to_string() } else { String::new() });
    let panel = Panel::new(title).layer(Layer::cells(cells)).rows(names);
    panel.x_range(0.4, DIM as f64 + 0.6).x_ticks([1.0, 5.0, 10.0, 15.0, 20.0])
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let truth =
        Matrix::from_fn(DIM, |a, b| if a == b { 1.0 } else { -0.3 * f64::from(is_edge(a, b)) });
    let mean: Vec<f64> = (0..DIM).map(|index| index as f64).collect();
    let source = Gaussian::new(mean.clone(), Covariance::from_precision(&truth.to_rows())?)?;
    let (mut rows, mut rng) = (vec![mean; ROWS], stream(1, Purpose::Simulation, 0));
    rows.iter_mut().for_each(|row| source.draw(&mut rng, row));
    let data = Moments::from_rows(DIM, &rows)?;

    let model = GraphicalModel::new(None, &SpikeAndSlab::for_data(&data), &data)?;
    println!("{ROWS} rows of {DIM} values.\n{}", model.plan()?);
    let fit = Run::new(Gibbs::default()).seed(1).sample(&model)?;
    let first = fit.draws().index_of("edge[1,1]")?;
    let probability = |a: usize, b: usize| fit.summary().estimates()[first + a + b * DIM].mean;

    let pairs = || (0..DIM).flat_map(|a| (0..a).map(move |b| (a, b)));
    let count = |is_true: bool, is_found: bool| {
        pairs()
            .filter(|&(a, b)| (is_edge(a, b), probability(a, b) > 0.5) == (is_true, is_found))
            .count()
    };
    let (found, missed, wrong) = (count(true, true), count(true, false), count(false, true));
    println!("Edges with probability above 1/2: {found} true and {wrong} false; {missed} missed.");
    println!("{} draws; reliable: {}", fit.draws().total(), fit.is_reliable());
    fit.warnings().iter().for_each(|warning| println!("{warning}"));

    let scatter = Covariance::new(&data.scatter().to_rows())?.precision();
    let partial = |a, b| scatter[(a, b)].abs() / (scatter[(a, a)] * scatter[(b, b)]).sqrt();
    let panels = [
        heat_map("True graph", |a, b| f64::from(is_edge(a, b))),
        heat_map("Sample partial correlation, 0 to ±0.4", |a, b| {
            f64::from(a != b) * partial(a, b) / 0.4
        }),
        heat_map("Edge probability, 0 to 1", probability),
    ];
    let figure = Figure::new(3, panels).panel_size(340, 345).title("A sparse precision matrix");
    figure.save("figures/sparse_precision.svg")?;
    println!("wrote figures/sparse_precision.svg");
    Ok(())
}
