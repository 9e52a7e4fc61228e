//! Many rows.

use std::sync::Arc;

use faer::Mat;
use rand::RngExt;
use tercet::prelude::*;
use tercet_in_process_bench::by_hand::{LogSum, normal_prior, predictor, regress};
use tercet_in_process_bench::peer::Peer;
use tercet_in_process_bench::{DRAWS, Failure, agreement, design, gradient_seconds, median};
use tercet_in_process_bench::{normal, timed};

use crate::{peak_megabytes, rng};

const COLUMNS: usize = 50;
/// The rows at which the peer is run in full.
const PILOT_ROWS: usize = 10_000;

/// A logistic regression, built and written by hand.
fn logistic(rows: usize, columns: usize) -> Result<(Model, impl Target), Failure> {
    let mut rng = rng();
    let beta: Vec<f64> = (0..columns).map(|_| 0.2 * normal(&mut rng)).collect();
    let x: Arc<Mat<f64>> = Arc::new(design(rows, columns, true, &mut rng));
    let outcome = |eta: f64| f64::from(rng.random_bool(eta.logistic()));
    let y: Arc<[f64]> = predictor(&x, &beta).into_iter().map(outcome).collect();

    let m = Model::builder();
    let beta = m.params("beta", columns, Normal::new(0, 1));
    m.observe("y", Bernoulli::logit(m.value(x.clone()).dot(beta)), y.clone());

    let by_hand = density_fn(columns, move |beta, gradient| {
        let (mut total, mut normaliser) = (normal_prior(beta, 1.0, gradient), LogSum::ZERO);
        regress(&x, beta, gradient, |row, eta| {
            let odds = (-eta.abs()).exp();
            total += y[row] * eta - f64::max(eta, 0.0);
            normaliser.add_ln(1.0 + odds);
            y[row] - 0.5 - (1.0 / (1.0 + odds) - 0.5).copysign(eta)
        });
        total - normaliser.total()
    });
    Ok((m.build()?, by_hand))
}

fn nuts(draws: usize) -> Run<Nuts> {
    Run::new(Nuts::default()).seed(1).draws(draws).quiet()
}

/// Runs the peer in full on few rows, and projects its ESS a second on `rows` from its time for a
/// gradient there, with every core at work.
pub fn peer(rows: usize) -> Result<(), Failure> {
    let (model, mut by_hand) = logistic(PILOT_ROWS, COLUMNS)?;
    check_gradient(&mut by_hand, &[0.1; COLUMNS])?;
    let (ours, long) = (nuts(DRAWS).sample(&model)?, logistic(rows, COLUMNS)?.1);
    let each = rayon::broadcast(|_| gradient_seconds(&mut long.clone(), 1));
    let per_second: f64 =
        each.into_iter().map(|each| each.map(f64::recip)).sum::<Result<_, _>>()?;
    println!("by hand on {rows} rows: {per_second:.1} gradients a second");
    let (ess, gradients) = (ours.summary().min_ess(), ours.gradients() + ours.warmup_gradients());
    println!("Tercet on {PILOT_ROWS} rows: ESS {ess:.0} from {gradients} gradients");
    for peer in [Peer::Diagonal, Peer::LowRank] {
        let fit = peer.sample(&by_hand, 1)?;
        let (summary, gradients) = (Summary::of(&fit.draws), fit.gradients);
        let (ess, z) = (summary.min_ess(), agreement(ours.summary(), &summary)?);
        println!(
            "{peer:?} on {PILOT_ROWS} rows: ESS {ess:.0} from {gradients} gradients, |z| {z:.1}; \
             projected {:.1} ESS/s",
            ess / gradients as f64 * per_second
        );
    }
    Ok(())
}

/// A whole warm-up, a tenth of the draws, and their memory.
pub fn fit(rows: usize) -> Result<(), Failure> {
    let model = logistic(rows, COLUMNS)?.0;
    let (fit, seconds) = timed(|| nuts(DRAWS / 10).sample(&model))?;
    let (ess, rhat) = (fit.summary().min_ess(), fit.summary().max_rhat());
    println!(
        "{seconds:.1} s, {} + {} gradients, ESS {ess:.0}, R-hat {rhat:.3}, {:.1} ESS/s",
        fit.warmup_gradients(),
        fit.gradients(),
        ess / seconds
    );
    let [data, draws] = [rows * (COLUMNS + 1), DRAWS / 10 * COLUMNS].map(|size| size as f64 * 8e-6);
    println!("peak {:.0} MB; data {data:.0} MB, draws {draws:.1} MB", peak_megabytes()?);
    Ok(())
}

/// One batch of chains on one thread and on two.
pub fn threads(rows: usize) -> Result<(), Failure> {
    for columns in [10, COLUMNS] {
        let (mut model, mut times) = (logistic(rows, columns)?.0, [Vec::new(), Vec::new()]);
        for round in 0..6 {
            times[round % 2].push(1e3 * gradient_seconds(&mut model, 1 + round % 2)?);
        }
        let [one, two] = times.map(median);
        println!("gradient, {rows} x {columns}: {one:.3} ms and {two:.3} ms, {:.2}x", one / two);
    }
    let model = logistic(rows / 5, 10)?.0;
    let run = |threads| timed(|| nuts(400).chains(8).threads(threads).sample(&model));
    let ((alone, one), (shared, two)) = (run(1)?, run(2)?);
    println!("fit, {} x 10: {one:.2} s and {two:.2} s, {:.2}x", rows / 5, one / two);
    let is_same = alone.draws().rows().eq(shared.draws().rows());
    if is_same { Ok(()) } else { Err("the draws depend on the threads".into()) }
}

/// A normal regression with an intercept for every 50 rows.
fn grouped(rows: usize) -> Result<Model, Failure> {
    let (mut rng, groups) = (rng(), rows / 50);
    let x = design(rows, 10, true, &mut rng);
    let group: Vec<usize> = (0..rows).map(|_| rng.random_range(0..groups)).collect();
    let effects: Vec<f64> = (0..groups).map(|_| normal(&mut rng)).collect();
    let mut y = predictor(&x, &[0.3; 10]);
    y.iter_mut().zip(&group).for_each(|(y, &group)| *y += effects[group] + normal(&mut rng));

    let m = Model::builder();
    let beta = m.params("beta", 10, Normal::new(0, 1));
    let [between, within] = ["between", "within"].map(|name| m.param(name, Gamma::with_rate(1, 1)));
    let effects = m.params("effects", groups, Normal::with_precision(0, between));
    m.observe("y", Normal::with_precision(m.value(x).dot(beta) + effects.at(group), within), y);
    Ok(m.build()?)
}

/// The seconds of one Gibbs sweep, from the difference of two runs.
fn sweep_seconds(model: &mut Model) -> Result<f64, Failure> {
    let run = Run::new(Gibbs::default()).seed(1).chains(1).warmup(5).thin(1).threads(1).quiet();
    let seconds = |draws| timed(|| run.clone().draws(draws).sample(&*model)).map(|each| each.1);
    let (mut sweeps, start) = (20, seconds(1)?.min(seconds(1)?));
    loop {
        let extra = seconds(1 + sweeps)? - start;
        if extra > f64::max(0.2, 2.0 * start) {
            return Ok(extra / sweeps as f64);
        }
        sweeps *= 3;
    }
}

/// The seconds of a whole CAVI fit, over its iterations.
fn iteration_seconds(model: &mut Model) -> Result<f64, Failure> {
    let run = Run::new(Cavi::default()).seed(1).draws(16).threads(1).quiet();
    let (fit, seconds) = timed(|| run.sample(&*model))?;
    Ok(seconds / fit.elbo_trace().len() as f64)
}

/// Each engine's unit of work on `rows` and on ten times as many, on one thread.
pub fn rows(rows: usize) -> Result<(), Failure> {
    type Measure = fn(&mut Model) -> Result<f64, Failure>;
    let measures: [(&str, Measure); 3] = [
        ("gradient", |model| gradient_seconds(model, 1)),
        ("Gibbs sweep", sweep_seconds),
        ("CAVI iteration", iteration_seconds),
    ];
    for (name, mut few, mut many) in [
        ("logistic", logistic(rows, 10)?.0, logistic(10 * rows, 10)?.0),
        ("grouped", grouped(rows)?, grouped(10 * rows)?),
    ] {
        for (unit, measure) in measures {
            let (few, many) = (1e6 * measure(&mut few)?, 1e6 * measure(&mut many)?);
            println!("{name}, {unit}: {few:.1} µs and {many:.1} µs, {:.1}x", many / few);
        }
    }
    Ok(())
}
