//! Six models from other fields than the suite's, beside nuts-rs with hand-written gradients.
//!
//! `fields SIZE SEEDS [MODEL]...` runs them at SIZE times their usual size. With 0 seeds it times
//! only the gradients. Both samplers keep 4,000 draws at their defaults, in the same coordinates.

mod processes;
mod regressions;

use std::sync::Arc;

use tercet::model::random::{Purpose, stream};
use tercet::prelude::*;
use tercet_in_process_bench::peer::Peer;
use tercet_in_process_bench::{DRAWS, Failure, agreement, gradient_seconds, median, timed};

type Simulate = fn(usize, &mut Stream) -> Case;

const MODELS: [(&str, Simulate); 6] = [
    ("survival", regressions::survival),
    ("ordinal", regressions::ordinal),
    ("state_space", processes::state_space),
    ("horseshoe", regressions::horseshoe),
    ("spatial", processes::spatial),
    ("ode", processes::ode),
];
/// In more dimensions the peer's low-rank metric is not tried: in 200 it takes a hundred times as
/// long as its diagonal one.
const LOW_RANK_LIMIT: usize = 100;

/// Takes a point, its gradient to overwrite, and scratch of twice their length.
type Gradient = dyn Fn(&[f64], &mut [f64], &mut [f64]) -> f64 + Send + Sync;

/// One posterior, built and written by hand.
struct Case(Builder, Arc<Gradient>);

impl Case {
    fn new(
        builder: Builder,
        by_hand: impl Fn(&[f64], &mut [f64], &mut [f64]) -> f64 + Send + Sync + 'static,
    ) -> Self {
        Self(builder, Arc::new(by_hand))
    }
}

/// Checks the hand-written gradient against finite differences and against the built one.
fn check(model: &mut Model, by_hand: &mut dyn LogDensity) -> Result<(), Failure> {
    let point: Vec<f64> = (0..model.dim()).map(|k| 0.3 * (k as f64 + 2.0).sin() - 0.5).collect();
    check_gradient(by_hand, &point)?;
    let [mut built, mut written] = [point.clone(), point.clone()];
    model.log_density(&point, &mut built)?;
    by_hand.log_density(&point, &mut written)?;
    let is_same = built.iter().zip(&written).all(|(a, b)| (a - b).abs() < 1e-8 * (1.0 + a.abs()));
    if is_same { Ok(()) } else { Err("the two gradients differ".into()) }
}

/// The summary of the model's values at draws of its coordinates.
fn summarise(model: &mut Model, draws: &Draws) -> Result<Summary, Failure> {
    let (width, length) = (model.width(), draws.per_chain());
    let mut chains = vec![vec![0.0; width * length]; draws.chains()];
    for (row, values) in draws.rows().zip(chains.iter_mut().flat_map(|c| c.chunks_mut(width))) {
        model.constrain(row, values)?;
    }
    Ok(Summary::of(&Draws::new(model.names(), chains)?))
}

/// Prints one fit, and returns its ESS a second.
fn report(name: &str, summary: &Summary, seconds: f64, [gradients, divergences]: [u64; 2]) -> f64 {
    let (ess, rhat) = (summary.min_ess(), summary.max_rhat());
    print!(
        "  {name:<9}{seconds:>8.3} s{gradients:>10} gradients{divergences:>5} divergences  \
         ESS {ess:<5.0} R-hat {rhat:.3}"
    );
    ess / seconds
}

fn compare(name: &str, Case(builder, gradient): Case, seeds: u64) -> Result<(), Failure> {
    let mut model = builder.build()?;
    let (dim, mut scratch) = (model.dim(), vec![0.0; 2 * model.dim()]);
    let mut by_hand = density_fn(dim, move |point, slopes| gradient(point, slopes, &mut scratch));
    let compile = timed(|| Ok::<_, Failure>(model.cost()))?.1;
    check(&mut model, &mut by_hand)?;
    let [built, written] = [gradient_seconds(&mut model, 1)?, gradient_seconds(&mut by_hand, 1)?];
    println!(
        "{name}: {dim} parameters, {:.1} ms to compile, {:.2} µs a gradient, by hand {:.2}",
        1e3 * compile,
        1e6 * built,
        1e6 * written
    );
    let peers = &[Peer::Diagonal, Peer::LowRank][..if dim <= LOW_RANK_LIMIT { 2 } else { 1 }];
    let (mut ours, mut theirs) = (Vec::new(), vec![Vec::new(); peers.len()]);
    for seed in 1..=seeds {
        let run = Run::new(Nuts::default()).seed(seed).draws(DRAWS).quiet();
        let (fit, seconds) = timed(|| run.sample(&model))?;
        let counts = [fit.gradients() + fit.warmup_gradients(), fit.divergences()];
        ours.push(report("Tercet", fit.summary(), seconds, counts));
        println!("  thin {}, {} warnings", fit.thin(), fit.warnings().len());
        for (peer, rates) in peers.iter().zip(&mut theirs) {
            let (other, seconds) = timed(|| peer.sample(&by_hand, seed))?;
            let summary = summarise(&mut model, &other.draws)?;
            let counts = [other.gradients, other.divergences];
            rates.push(report(&format!("{peer:?}"), &summary, seconds, counts));
            // Chains that disagree have no standard error to judge by.
            match summary.max_rhat() < 1.05 {
                true => println!("  |z| {:.1}", agreement(fit.summary(), &summary)?),
                false => println!("  not converged"),
            }
        }
    }
    if seeds > 0 {
        let (ours, best) = (median(ours), theirs.into_iter().map(median).fold(0.0, f64::max));
        println!("  ESS/s: Tercet {ours:.0}, nuts-rs {best:.0}, ratio {:.1}", ours / best);
    }
    Ok(())
}

fn main() -> Result<(), Failure> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [size, seeds, names @ ..] = &arguments[..] else {
        return Err("usage: fields SIZE SEEDS [MODEL]...".into());
    };
    for (name, simulate) in MODELS {
        if names.is_empty() || names.iter().any(|asked| asked == name) {
            let case = simulate(size.parse()?, &mut stream(1, Purpose::Simulation, 0));
            compare(name, case, seeds.parse()?)?;
        }
    }
    Ok(())
}
