//! Random-walk Metropolis as an engine of one's own. `Run` gives it threads, a stop rule and
//! diagnostics, and `validate` checks it beside NUTS.

use std::time::Instant;

use tercet::plot::{Color, Figure, Layer, Panel};
use tercet::prelude::*;
use tercet::rand::RngExt;
use tercet::rand_distr::StandardNormal;
use tercet::validate::{Comparison, Known};

const CORRELATION: f64 = 0.9;

struct Metropolis;

struct Walker<T> {
    target: T,
    rng: Stream,
    scale: f64,
    position: Vec<f64>,
    log_density: f64,
    proposal: Vec<f64>,
    gradient: Vec<f64>,
    values: Vec<f64>,
}

impl<T: Target> Walker<T> {
    /// Makes one transition, and returns whether it moved.
    fn step(&mut self) -> Result<bool, Error> {
        for (new, old) in self.proposal.iter_mut().zip(&self.position) {
            *new = old + self.scale * self.rng.sample::<f64, _>(StandardNormal);
        }
        let log_density = self.target.log_density(&self.proposal, &mut self.gradient)?;
        let is_accepted = self.rng.random::<f64>().ln() < log_density - self.log_density;
        if is_accepted {
            std::mem::swap(&mut self.position, &mut self.proposal);
            self.log_density = log_density;
        }
        Ok(is_accepted)
    }
}

impl<T: Target> Engine<T> for Metropolis {
    type Sampler = Walker<T>;

    fn start(&self, target: &T, setup: &Setup) -> Result<Start<Walker<T>>, Error> {
        let (dim, names) = (target.dim(), target.names());
        let walkers = setup.each_chain(4, |mut rng| {
            let mut walker = Walker {
                target: target.clone(),
                position: (0..dim).map(|_| rng.random_range(-2.0..2.0)).collect(),
                rng,
                scale: 1.0,
                // So that the first possible proposal is taken.
                log_density: f64::NEG_INFINITY,
                proposal: vec![0.0; dim],
                gradient: vec![0.0; dim],
                values: vec![0.0; names.len()],
            };
            // Aim to accept 3 proposals in 10. Tuning must end with the warm-up.
            for iteration in 1..=setup.warmup.unwrap_or(1_000) {
                let surplus = f64::from(walker.step()?) - 0.3;
                walker.scale *= (surplus / (iteration as f64).sqrt()).exp();
            }
            Ok(walker)
        })?;
        Ok(Start::new(names, walkers))
    }
}

impl<T: Target> Sampler for Walker<T> {
    fn advance(&mut self, draws: usize, thin: usize, traces: &mut [Trace]) -> Result<(), Error> {
        for _ in 0..draws {
            for _ in 0..thin {
                self.step()?;
            }
            self.target.constrain(&self.position, &mut self.values)?;
            traces[0].push(&self.values, &[]);
        }
        Ok(())
    }
}

/// Runs any engine, prints how it did, and plots the start of its first chain.
fn report<T: Sync>(
    name: &str,
    engine: impl Engine<T> + Sync,
    target: &T,
    known: &Known,
) -> Result<Panel, Error> {
    let clock = Instant::now();
    let fit = Run::new(engine).seed(1).sample(target)?;
    println!("{name}, {:.1?}\n{}", clock.elapsed(), fit.summary());
    println!("{}\n", Comparison::default().against_known(fit.draws(), known)?);
    let first_draws = (1..=300).map(f64::from).zip(Vec::from(fit.column("a")?));
    let per_draw = fit.summary().min_ess() / fit.draws().total() as f64;
    Ok(Panel::new(format!("{name}: {per_draw:.2} effective draws per draw"))
        .x_label("iteration of chain 1")
        .y_label("a")
        .layer(Layer::horizontal(0.0).color(Color::Grey).dashed())
        .layer(Layer::line(first_draws)))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let target = density_fn(2, |x, gradient| {
        gradient[0] = (CORRELATION * x[1] - x[0]) / (1.0 - CORRELATION * CORRELATION);
        gradient[1] = (CORRELATION * x[0] - x[1]) / (1.0 - CORRELATION * CORRELATION);
        0.5 * (x[0] * gradient[0] + x[1] * gradient[1])
    })
    .named(["a", "b"]);
    let known =
        Known::normal(&["a", "b"], &[0.0, 0.0], |i, j| if i == j { 1.0 } else { CORRELATION })?;

    let panels = [
        report("Metropolis", Metropolis, &target, &known)?,
        report("NUTS", Nuts::default(), &target, &known)?,
    ];
    Figure::new(2, panels).share_y().save("figures/custom_sampler.svg")?;
    println!("wrote figures/custom_sampler.svg");
    Ok(())
}
