//! Times Gibbs on built models. `jags.py` runs the first form beside JAGS.

#[path = "../../examples/suite/data.rs"]
mod data;
mod models;
#[path = "../../examples/suite/models.rs"]
mod suite;

use std::path::Path;
use std::time::Instant;

use tercet::engines::gibbs_plan;
use tercet::model::random::{Purpose, stream};
use tercet::prelude::*;
use tercet::validate::Comparison;

use crate::data::Data;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "\
usage: gibbs MODEL DATA_JSON SEED DRAWS OUT_CSV  fit a model of jags.py, and print the seconds
       gibbs rows                                time a varying-intercept sweep against its rows
       gibbs large                               fit 100,000 rows of crossed effects
       gibbs suite DATA_DIR MODEL...             Gibbs against NUTS on models of the suite";

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let clock = Instant::now();
    Ok((work()?, clock.elapsed().as_secs_f64()))
}

fn rows() -> Result<()> {
    println!("{:>9}{:>8}{:>11}{:>12}", "rows", "groups", "plan (ms)", "sweep (µs)");
    for (rows, groups) in [(1_000, 100), (100_000, 100), (1_000_000, 100), (1_000_000, 1_000)] {
        let model = models::simulated(rows, &[groups])?;
        let (plan, planning) = timed(|| Ok(gibbs_plan(&model)?))?;
        let mut rng = stream(1, Purpose::Chain, 0);
        let mut sweep = Gibbs::default().warm_up(&plan, 0, 200, &mut rng)?;
        let ((), seconds) = timed(|| Ok((0..5_000).try_for_each(|_| sweep.step(&mut rng))?))?;
        println!("{rows:>9}{groups:>8}{:>11.1}{:>12.1}", 1e3 * planning, 1e6 * seconds / 5e3);
    }
    Ok(())
}

fn large() -> Result<()> {
    let model = models::simulated(100_000, &[2_000, 2_000])?;
    let (fit, seconds) = timed(|| Ok(Run::new(Gibbs::default()).seed(1).sample(&model)?))?;
    let (draws, ess) = (fit.draws().total(), fit.summary().min_ess());
    print!("{}", gibbs_plan(&model)?);
    println!(
        "{draws} draws in {seconds:.1} s; least ESS {ess:.0}; reliable: {}",
        fit.is_reliable()
    );
    Ok(())
}

fn against_nuts(folder: &Path, name: &str) -> Result<()> {
    let data = Data::read(&folder.join(name.trim_end_matches("_centred")).with_extension("json"))?;
    let model = || match name {
        "eight_schools_centred" => models::build(name, &data),
        _ => suite::build(name, &data),
    };
    let gibbs = timed(|| Ok(Run::new(Gibbs::default()).seed(1).draws(8_000).sample(&model()?)?))?;
    let nuts = timed(|| Ok(Run::new(Nuts::default()).seed(2).draws(8_000).sample(&model()?)?))?;
    let verdict = Comparison::default().against_draws(gibbs.0.draws(), nuts.0.draws())?;
    println!(
        "{name}: {:?} (p = {:.2})\n{}",
        verdict.outcome(),
        verdict.p_value(),
        gibbs_plan(&model()?)?
    );
    for (engine, (fit, seconds)) in [("Gibbs", gibbs), ("NUTS", nuts)] {
        let (ess, is_reliable) = (fit.summary().min_ess(), fit.is_reliable());
        let speed = ess / seconds;
        println!(
            "  {engine:6}{seconds:8.3} s, ESS {ess:6.0}, {speed:8.0} a second, reliable: {is_reliable}"
        );
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|each| each != "--bench").collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] | ["rows"] => rows(),
        ["large"] => large(),
        ["suite", folder, ref names @ ..] => {
            names.iter().try_for_each(|name| against_nuts(folder.as_ref(), name))
        }
        [name, file, seed, draws, output] => {
            let data = Data::read(file.as_ref())?;
            let run = Run::new(Gibbs::default()).seed(seed.parse()?).draws(draws.parse()?);
            let (fit, seconds) = timed(|| Ok(run.sample(&models::build(name, &data)?)?))?;
            println!("{seconds}");
            Ok(fit.write_csv(output)?)
        }
        _ => Err(USAGE.into()),
    }
}
