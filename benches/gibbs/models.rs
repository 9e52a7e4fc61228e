//! The models of `jags.py`, with the same priors as there, and others for timing.

use tercet::model::builder::Builder;
use tercet::model::graph::Shape;
use tercet::model::random::{Purpose, stream};
use tercet::prelude::*;
use tercet::rand::RngExt;

use super::Result;
use super::data::Data;

fn precision<'m>(m: &'m Builder, name: &str) -> Expr<'m> {
    m.param(name, Gamma::with_rate(1.0, 1.0))
}

/// A slope, and an effect of each factor's level; the first factor's are about `mu`.
fn effects(m: &Builder, x: &[f64], factors: &[(Vec<f64>, usize)], y: &[f64]) {
    let [mu, beta] = ["mu", "beta"].map(|name| m.param(name, Normal::new(0.0, 10.0)));
    let mut mean = beta * x;
    for (name, (levels, count)) in ["a", "b"].into_iter().zip(factors) {
        let centre = if name == "a" { mu } else { m.value(0.0) };
        let prior = Normal::with_precision(centre, precision(m, &format!("tau_{name}")));
        mean += m.params(name, *count, prior).at(levels);
    }
    m.observe("y", Normal::with_precision(mean, precision(m, "tau")), y);
}

pub fn build(name: &str, data: &Data) -> Result<Model> {
    let (m, y) = (Model::builder(), data.get("y")?);
    let factor = |levels, count| -> Result<_> {
        Ok((data.get(levels)?.iter().map(|level| level - 1.0).collect(), data.count(count)?))
    };
    match name {
        "regression" => {
            let width = data.count("P")?;
            let design = m.value(data.get("X")?).reshape(Shape::Matrix(width, y.len())).transpose();
            let beta = m.params("beta", width, Normal::new(0.0, 10.0));
            m.observe("y", Normal::with_precision(design.dot(beta), precision(&m, "tau")), y);
        }
        "intercepts" => effects(&m, data.get("x")?, &[factor("g", "G")?], y),
        "crossed" => effects(&m, data.get("x")?, &[factor("g", "G")?, factor("h", "H")?], y),
        "mixture" => {
            let count = data.count("K")?;
            let w = m.param("w", Dirichlet::new(vec![1.0; count]));
            let mu = m.params("mu", count, Normal::new(0.0, 10.0).ordered());
            let tau = m.params("tau", count, Gamma::with_rate(1.0, 1.0));
            let components = (0..count).map(|k| Normal::with_precision(mu.at(k), tau.at(k)));
            m.observe("y", Mixture::new(w, components), y);
        }
        "eight_schools_centred" => {
            let mu = m.param("mu", Normal::new(0.0, 5.0));
            let tau = m.param("tau", HalfCauchy::new(5.0));
            let theta = m.params("theta", y.len(), Normal::new(mu, tau));
            m.observe("y", Normal::new(theta, data.get("sigma")?), y);
        }
        _ => return Err(format!("there is no model named `{name}`").into()),
    }
    Ok(m.build()?)
}

/// Effects of factors with so many levels, assigned at random, and data drawn from the prior.
pub fn simulated(rows: usize, counts: &[usize]) -> Result<Model> {
    let (m, mut rng) = (Model::builder(), stream(1, Purpose::Simulation, 0));
    let x: Vec<f64> = (0..rows).map(|_| rng.random()).collect();
    let factor =
        |&count: &usize| ((0..rows).map(|_| rng.random_range(0..count) as f64).collect(), count);
    effects(&m, &x, &counts.iter().map(factor).collect::<Vec<_>>(), &vec![0.0; rows]);
    let model = m.build()?;
    Ok(model.with_data(model.simulate(&mut rng)?.observed)?)
}
