//! One built model under each engine: eight simulated estimates of effects that barely differ, in
//! the centred form whose funnel defeats plain samplers.

use tercet::engines::gibbs_plan;
use tercet::model::random::{Purpose, stream};
use tercet::prelude::*;
use tercet::rand::RngExt;
use tercet::rand_distr::StandardNormal;

use super::{Result, print_speeds, significant, timed};

pub fn compare() -> Result<()> {
    let m = Model::builder();
    let mu = m.param("mu", Normal::new(0.0, 5.0));
    let tau = m.param("tau", HalfCauchy::new(5.0));
    let theta = m.params("theta", 8, Normal::new(mu, tau));
    let (errors, mut rng) =
        ([6.0, 7.0, 8.0, 9.0, 10.0, 12.0, 14.0, 16.0], stream(1, Purpose::Simulation, 0));
    let estimates =
        errors.map(|error: f64| 3.0 + error.hypot(2.0) * rng.sample::<f64, _>(StandardNormal));
    m.observe("y", Normal::new(theta, errors), estimates);
    let model = m.build()?;
    println!("Eight groups. The Gibbs plan:\n{}", gibbs_plan(&model)?);

    let runs = [
        timed("NUTS", Run::new(Nuts::default()).seed(1), &model)?,
        timed("Gibbs", Run::new(Gibbs::default()).seed(2), &model)?,
        timed("CAVI", Run::new(Cavi::default()).seed(3), &model)?,
    ];
    let engines: String = runs.iter().map(|run| format!("{:>11}{:14}", run.engine, "")).collect();
    println!("{:10}{}", "", engines.trim_end());
    println!("{:10}{}", "", format!("{:>11}{:>7}{:>7}", "mean", "sd", "5%").repeat(runs.len()));
    for name in model.names() {
        print!("{name:10}");
        for run in &runs {
            let found = run.fit.summary().get(&name)?;
            print!("{:>11}{:>7.2}{:>7.2}", significant(found.mean, 3), found.sd, found.q5);
        }
        println!();
    }
    println!();
    print_speeds(&runs);
    Ok(())
}
