//! Densities and helpers that the tests share.

use rand::RngExt;
use rand_distr::StandardNormal;
use tercet_model::Target;
use tercet_model::lanes::{LaneDensity, OnLanes, Real};
use tercet_model::random::{Purpose, stream};
use tercet_nuts::{Nuts, Plan, Statistics, Tuning};

/// Independent normals with these sds.
#[derive(Clone, Debug)]
pub struct Normals(pub Vec<f64>);

impl LaneDensity for Normals {
    fn dim(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn evaluate<R: Real>(&self, position: &[R], gradient: &mut [R]) -> R {
        let mut total = R::splat(0.0);
        for (index, sd) in self.0.iter().enumerate() {
            gradient[index] = -position[index] / (sd * sd);
            total += gradient[index] * position[index] * 0.5;
        }
        total
    }
}

/// Unit normals in which every pair has the same correlation.
#[derive(Clone, Debug)]
pub struct Equicorrelated(pub usize, pub f64);

impl LaneDensity for Equicorrelated {
    fn dim(&self) -> usize {
        self.0
    }

    #[inline(always)]
    fn evaluate<R: Real>(&self, position: &[R], gradient: &mut [R]) -> R {
        let (mut sum, mut total) = (R::splat(0.0), R::splat(0.0));
        for &value in position {
            sum += value;
        }
        let shared = sum * (self.1 / (1.0 + (self.0 - 1) as f64 * self.1));
        for (index, &value) in position.iter().enumerate() {
            gradient[index] = (shared - value) / (1.0 - self.1);
            total += gradient[index] * value * 0.5;
        }
        total
    }
}

/// The same density without lanes.
pub fn scalar(density: impl LaneDensity + Clone + Send + Sync) -> impl Target {
    tercet_model::density_fn(density.dim(), move |x, gradient| density.evaluate(x, gradient))
}

pub fn standard_normal(dim: usize) -> OnLanes<Normals> {
    OnLanes(Normals(vec![1.0; dim]))
}

pub fn normal_draws(seed: u64, count: usize) -> Vec<f64> {
    stream(seed, Purpose::Validation, 0).sample_iter(StandardNormal).take(count).collect()
}

pub struct Sample {
    /// By chain, then draw.
    pub chains: Vec<Vec<Vec<f64>>>,
    pub statistics: Vec<Statistics>,
    pub tuning: Tuning,
}

impl Sample {
    pub fn mean_steps(&self) -> f64 {
        self.statistics.iter().map(|each| f64::from(each.steps)).sum::<f64>()
            / self.statistics.len() as f64
    }
}

/// Warms up, then draws in rounds of the given lengths.
pub fn sample(nuts: &Nuts, density: &impl Target, plan: &Plan, rounds: &[usize]) -> Sample {
    let (mut batches, tuning) = nuts.warm_up(density, plan).unwrap();
    let mut sample =
        Sample { chains: vec![Vec::new(); plan.chains], statistics: Vec::new(), tuning };
    for (&draws, index) in rounds.iter().flat_map(|draws| (0..plan.chains).map(move |i| (draws, i)))
    {
        let Some(batch) = batches.get_mut(index) else { continue };
        let first = batch.chains().start;
        let record = |chain: usize, draw: tercet_nuts::Draw<'_>| {
            sample.chains[first + chain].push(draw.values().collect());
            sample.statistics.push(*draw.statistics);
        };
        batch.sample(draws, 1, record).unwrap();
    }
    sample
}

pub fn plan(seed: u64, chains: usize, warmup: Option<usize>) -> Plan {
    let mut plan = Plan::new(seed, chains);
    plan.warmup = warmup;
    plan
}
