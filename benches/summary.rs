//! Times the summary of 4,000 draws of 10,000 values, and the stop rule's share of default runs.
//!
//! `cargo bench --bench summary -- draws.bin` also writes the draws for `benches/summary.py`.

use std::time::Instant;

use tercet::model::conjugate::{Moments, MultivariateNormal, NormalWishart, Wishart};
use tercet::model::random::{Purpose, stream};
use tercet::prelude::*;
use tercet::rand::RngExt;
use tercet::rand_distr::StandardNormal;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const WIDTH: usize = 10_000;

/// 4 chains of 1,000 draws, with autocorrelations from -0.3 to 0.9 across the values.
fn autoregressive_draws() -> Result<Draws> {
    let chain = |index| {
        let mut rng = stream(1, Purpose::Chain, index);
        let mut values: Vec<f64> = (0..1_000 * WIDTH).map(|_| rng.sample(StandardNormal)).collect();
        for at in WIDTH..values.len() {
            let correlation = -0.3 + 1.2 * (at % WIDTH) as f64 / WIDTH as f64;
            let innovation = (1.0 - correlation * correlation).sqrt() * values[at];
            values[at] = correlation * values[at - WIDTH] + innovation;
        }
        values
    };
    let names = (1..=WIDTH).map(|index| format!("x[{index}]")).collect();
    Ok(Draws::new(names, (0..4).map(chain).collect())?)
}

fn time_summary(draws: &Draws) -> Result<()> {
    for threads in [1, rayon::current_num_threads()] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
        let clock = Instant::now();
        let summary = pool.install(|| Summary::of(draws));
        let (seconds, rhat, ess) =
            (clock.elapsed().as_secs_f64(), summary.max_rhat(), summary.min_ess());
        println!(
            "summary, {threads} threads: {seconds:.3} s; max R-hat {rhat:.6}, min ESS {ess:.4}"
        );
    }
    Ok(())
}

/// A stationary autoregressive series: as cheap as a gradient gets. With no correlation it is
/// also as easy as a posterior gets, which is the stop rule's worst case.
#[derive(Clone)]
struct Series {
    dim: usize,
    correlation: f64,
}

impl LaneDensity for Series {
    fn dim(&self) -> usize {
        self.dim
    }

    #[inline(always)]
    fn evaluate<R: Real>(&self, x: &[R], gradient: &mut [R]) -> R {
        let precision = 1.0 / (1.0 - self.correlation * self.correlation);
        let mut squares = x[0] * x[0];
        gradient[0] = -x[0];
        for at in 1..x.len() {
            let innovation = x[at] - x[at - 1] * self.correlation;
            squares += innovation * innovation * precision;
            gradient[at] = innovation * -precision;
            gradient[at - 1] += innovation * (precision * self.correlation);
        }
        squares * -0.5
    }
}

fn conjugate_problem(dim: usize) -> Result<MultivariateNormal> {
    let mut rng = stream(1, Purpose::Simulation, 0);
    let rows =
        (0..1_000).map(|_| (0..dim).map(|_| rng.sample(StandardNormal)).collect::<Vec<f64>>());
    let identity: Vec<Vec<_>> =
        (0..dim).map(|i| (0..dim).map(|j| f64::from(i == j)).collect()).collect();
    let precision = Wishart::from_scale(dim as f64 + 2.0, &identity)?;
    let prior = NormalWishart { mean: vec![0.0; dim], weight: 1.0, precision };
    Ok(MultivariateNormal::new(prior, Moments::from_rows(dim, rows)?)?)
}

fn time_run<T: Sync>(name: &str, engine: impl Engine<T> + Sync, target: &T) -> Result<()> {
    let clock = Instant::now();
    let fit = Run::new(engine).seed(1).sample(target)?;
    let seconds = clock.elapsed().as_secs_f64();
    let share = |time: std::time::Duration| 100.0 * time.as_secs_f64() / seconds;
    println!(
        "{name}: {seconds:.2} s, {:.1}% on failed checks, {:.1}% on the summary; {} draws, reliable: {}",
        share(fit.check_times().failed),
        share(fit.check_times().last),
        fit.draws().total(),
        fit.is_reliable()
    );
    Ok(())
}

fn main() -> Result<()> {
    let draws = autoregressive_draws()?;
    if let Some(path) = std::env::args().skip(1).find(|argument| !argument.starts_with('-')) {
        let bytes = draws.rows().flatten().flat_map(|value| value.to_le_bytes());
        std::fs::write(path, bytes.collect::<Vec<_>>())?;
    }
    time_summary(&draws)?;
    drop(draws);
    for (dim, correlation) in [(1_000, 0.99), (1_000, 0.9), (WIDTH, 0.0)] {
        let name = format!("NUTS, {dim} values, correlation {correlation}");
        time_run(&name, Nuts::default(), &OnLanes(Series { dim, correlation }))?;
    }
    time_run(
        "Gibbs, 100 means and their precision matrix",
        Gibbs::default(),
        &conjugate_problem(100)?,
    )
}
