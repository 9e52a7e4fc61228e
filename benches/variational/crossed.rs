//! Default CAVI on simulated crossed effects: 100,000 rows and two sets of 2,000 levels.

use std::error::Error;
use std::time::Instant;

use serde_json::{Value, json};
use tercet::model::random::{Purpose, stream};
use tercet::prelude::*;
use tercet::rand::RngExt;
use tercet::rand_distr::StandardNormal;

const ROWS: usize = 100_000;
const LEVELS: usize = 2_000;

pub fn crossed(family: &str) -> Result<Value, Box<dyn Error>> {
    let mut rng = stream(1, Purpose::Simulation, 0);
    let mut normals = |count| (0..count).map(|_| rng.sample(StandardNormal)).collect::<Vec<f64>>();
    let (x, mut y, effects) = (normals(ROWS), normals(ROWS), normals(2 * LEVELS));
    y.iter_mut().zip(&x).for_each(|(y, x)| *y += 0.3 + 0.5 * x);

    let m = Model::builder();
    let beta = m.params("beta", 2, Normal::new(0.0, 2.5));
    let mut predictor = beta.at(0) + beta.at(1) * x;
    for (name, sd, effects) in [("u", 0.7, &effects[..LEVELS]), ("v", 0.1, &effects[LEVELS..])] {
        let group: Vec<usize> = (0..ROWS).map(|_| rng.random_range(0..LEVELS)).collect();
        y.iter_mut().zip(&group).for_each(|(y, &level)| *y += sd * effects[level]);
        let scale = m.param(&format!("sd_{name}"), HalfStudentT::new(3.0, 2.5));
        predictor += m.params(name, LEVELS, Normal::new(0.0, scale)).at(group);
    }
    let sigma = || m.param("sigma", HalfStudentT::new(3.0, 2.5));
    let signs: Vec<f64> = y.iter().map(|&y| f64::from(y > 0.0)).collect();
    match family {
        "normal" => m.observe("y", Normal::new(predictor, sigma()), y),
        "student" => m.observe("y", StudentT::new(5.0, predictor, sigma()), y),
        "logistic" => m.observe("y", Bernoulli::logit(predictor), signs),
        _ => return Err("the family must be normal, student or logistic".into()),
    };
    let (model, clock) = (m.build()?, Instant::now());
    let fit = Cavi::default().fit(&model)?;
    Ok(json!({ "seconds": clock.elapsed().as_secs_f64(), "fit": fit.to_string() }))
}
