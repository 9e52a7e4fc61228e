//! Effective draws a second beside nuts-rs, in one process: on a logistic regression of 3,000 rows
//! and on the mean of a 100-dimensional normal.
//!
//! Both samplers keep 4,000 draws at their defaults and use every core. ESS is the least bulk or
//! tail ESS, and each figure is the median over the seeds.

use std::time::Instant;

use faer::Mat;
use rand::RngExt;
use rand_distr::StandardNormal;
use tercet::model::random::{Purpose, stream};
use tercet::prelude::*;
use tercet_in_process_bench::peer::Peer;
use tercet_in_process_bench::{DRAWS, Failure, median};

const SEEDS: u64 = 7;

#[derive(Clone)]
struct Regression {
    rows: Vec<[f64; 8]>,
    /// Each outcome as -1 or 1.
    signs: Vec<f64>,
}

impl Regression {
    fn simulate(rng: &mut Stream) -> Self {
        let mut row = || {
            let shared: f64 = rng.sample(StandardNormal);
            std::array::from_fn(|k| {
                if k == 0 { 1.0 } else { 0.5 * shared + rng.sample::<f64, _>(StandardNormal) }
            })
        };
        let rows: Vec<[f64; 8]> = (0..3000).map(|_| row()).collect();
        let chance = |row: &[f64; 8]| (0.3 * row[0] + 0.8 * row[1] - 0.5 * row[2]).logistic();
        let signs = rows.iter().map(|row| if rng.random_bool(chance(row)) { 1.0 } else { -1.0 });
        Self { signs: signs.collect(), rows }
    }
}

impl LaneDensity for Regression {
    fn dim(&self) -> usize {
        8
    }

    #[inline(always)]
    fn evaluate<R: Real>(&self, position: &[R], gradient: &mut [R]) -> R {
        let (zero, mut slopes) = (R::splat(0.0), [R::splat(0.0); 8]);
        let mut total = zero;
        for (rows, signs) in self.rows.chunks(64).zip(self.signs.chunks(64)) {
            // Each factor is from 1 to 2, so one logarithm serves the whole block.
            let mut product = R::splat(1.0);
            for (row, &sign) in rows.iter().zip(signs) {
                let mut margin = zero;
                for k in 0..8 {
                    margin = position[k].mul_add(R::splat(row[k]), margin);
                }
                margin = margin * sign;
                let odds = margin.exp_of_minus_abs();
                (total, product) = (total + margin.min(zero), product * (odds + 1.0));
                let pull = R::select(margin.less(zero), R::splat(1.0), odds) / (odds + 1.0) * sign;
                for k in 0..8 {
                    slopes[k] = pull.mul_add(R::splat(row[k]), slopes[k]);
                }
            }
            total -= product.ln();
        }
        gradient.copy_from_slice(&slopes);
        total
    }
}

/// The posterior of a normal's mean, with a unit prior and three observations of known covariance.
#[derive(Clone)]
struct Mean {
    /// Row by row.
    precision: Vec<f64>,
    shift: Vec<f64>,
}

impl Mean {
    fn simulate(dim: usize, rng: &mut Stream) -> Self {
        use faer::linalg::solvers::DenseSolveCore;
        // Neighbours have correlation 0.95, as in the two-dimensional example, and sds from 1 to 2.
        let sd = |index: usize| 1.0 + index as f64 / (dim - 1) as f64;
        let covariance =
            Mat::from_fn(dim, dim, |i, j| sd(i) * sd(j) * 0.95_f64.powi(i.abs_diff(j) as i32));
        let of_data = covariance.partial_piv_lu().inverse() * 3.0;
        let shift = &of_data * Mat::from_fn(dim, 1, |_, _| rng.sample::<f64, _>(StandardNormal));
        let precision = of_data + Mat::<f64>::identity(dim, dim);
        let precision = precision.row_iter().flat_map(|row| row.iter().copied()).collect();
        Self { precision, shift: shift.col_as_slice(0).to_vec() }
    }
}

impl LaneDensity for Mean {
    fn dim(&self) -> usize {
        self.shift.len()
    }

    #[inline(always)]
    fn evaluate<R: Real>(&self, position: &[R], gradient: &mut [R]) -> R {
        let mut total = R::splat(0.0);
        for (index, row) in self.precision.chunks_exact(position.len()).enumerate() {
            let mut sums = [R::splat(0.0); 4];
            for (entries, values) in row.as_chunks::<4>().0.iter().zip(position.as_chunks::<4>().0)
            {
                for k in 0..4 {
                    sums[k] = values[k].mul_add(R::splat(entries[k]), sums[k]);
                }
            }
            let pull = (sums[0] + sums[1]) + (sums[2] + sums[3]);
            gradient[index] = -pull + self.shift[index];
            total += position[index] * (pull * -0.5 + self.shift[index]);
        }
        total
    }
}

/// Out of line, so that both samplers run the same machine code.
#[inline(never)]
fn scalar(density: &impl LaneDensity, position: &[f64], gradient: &mut [f64]) -> f64 {
    density.evaluate(position, gradient)
}

fn own(target: &impl Target, seed: u64) -> Result<Fit, Failure> {
    Ok(Run::new(Nuts::default()).seed(seed).draws(DRAWS).sample(target)?)
}

/// ESS a second of one fit, without the time of its diagnostics.
fn rate<T>(
    fit: impl FnOnce() -> Result<T, Failure>,
    draws: fn(&T) -> &Draws,
) -> Result<f64, Failure> {
    let clock = Instant::now();
    let (fit, seconds) = (fit()?, clock.elapsed().as_secs_f64());
    Ok(Summary::of(draws(&fit)).min_ess() / seconds)
}

fn compare(title: &str, density: impl LaneDensity + Clone + Send + Sync) -> Result<(), Failure> {
    let plain =
        density_fn(density.dim(), |position, gradient| scalar(&density, position, gradient));
    let lanes = OnLanes(density.clone());
    let mut rates: [Vec<f64>; 4] = Default::default();
    for seed in 1..=SEEDS {
        rates[0].push(rate(|| Peer::Diagonal.sample(&plain, seed), |fit| &fit.draws)?);
        rates[1].push(rate(|| Peer::LowRank.sample(&plain, seed), |fit| &fit.draws)?);
        rates[2].push(rate(|| own(&plain, seed), Fit::draws)?);
        rates[3].push(rate(|| own(&lanes, seed), Fit::draws)?);
    }
    let rates = rates.map(median);
    println!("{title}");
    let names =
        ["nuts-rs, diagonal", "nuts-rs, low rank", "Tercet, same gradient", "Tercet, lanes"];
    for (name, rate) in names.into_iter().zip(rates) {
        println!("  {name:<22}{rate:>10.0} ESS/s{:>8.2}x", rate / rates[0].max(rates[1]));
    }
    Ok(())
}

fn main() -> Result<(), Failure> {
    let mut rng = stream(1, Purpose::Simulation, 0);
    compare("Logistic regression, 3,000 rows and 8 coefficients", Regression::simulate(&mut rng))?;
    compare("Mean vector, 100 dimensions", Mean::simulate(100, &mut rng))
}
