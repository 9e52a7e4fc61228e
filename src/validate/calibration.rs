//! Simulation-based calibration (Talts et al. 2018; Modrák et al. 2023).

use std::collections::HashMap;

use rand::RngExt;
use rayon::prelude::*;

use super::Ranks;
use super::ranks::{RANKS, Standing};
use super::verdict::{DEFAULT_LEVEL, check_level};
use crate::diagnostics::{Column, Estimate, Undefined};
use crate::draws::check_names;
use crate::engines::catch_panic;
use crate::error::check_count;
use crate::model::random::{Purpose, Stream, stream};
use crate::run::in_pool;
use crate::{Engine, Error, Fit, Run};

const LOG_LIKELIHOOD: &str = "log likelihood";
/// Draws two autocorrelation times apart are as good as independent.
const LEAST_ESS: f64 = 2.0 * RANKS as f64;
/// How many times longer than the first a fit may be made, to reach that.
const MOST_GROWTH: usize = 64;

/// A model with a proper prior that can simulate its own data.
pub trait Generative: Sync {
    /// One simulated data set.
    type Data;

    /// The posterior given some data, in the form that the engine takes.
    type Target: Sync;

    /// The names of the values to test. The engine's draws must have them, in any order.
    fn names(&self) -> Vec<String>;

    /// Draws values from the prior, one for each name, and data given them.
    fn simulate(&self, rng: &mut Stream) -> Result<(Vec<f64>, Self::Data), Error>;

    /// The posterior given `data`.
    fn posterior(&self, data: &Self::Data) -> Result<Self::Target, Error>;

    /// The log likelihood of `data` at `values`, up to a constant. It is the quantity
    /// that exposes an engine which ignores the data.
    fn log_likelihood(&self, data: &Self::Data, values: &[f64]) -> Result<f64, Error>;
}

/// Fits data simulated from the prior many times, and tests that the true values rank uniformly
/// among the draws, as they do under the exact posterior.
///
/// Each fit is thinned to 99 evenly spaced draws, and is first made longer if its ESS is below 200.
#[derive(Clone, Debug)]
#[must_use]
pub struct Calibration {
    replications: usize,
    level: f64,
    seed: u64,
}

impl Default for Calibration {
    fn default() -> Self {
        Self { replications: 1_000, level: DEFAULT_LEVEL, seed: 0 }
    }
}

impl Calibration {
    /// Sets the number of simulated data sets, from 20 to 100,000; 1,000 by default.
    pub fn replications(self, replications: usize) -> Self {
        Self { replications, ..self }
    }

    /// Sets the chance that a correct engine fails.
    pub fn level(self, level: f64) -> Self {
        Self { level, ..self }
    }

    /// Sets the seed, which replaces that of the run; 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Fits every replication with `run`, in parallel. One that fails is counted in the result.
    pub fn test<G, E>(&self, run: &Run<E>, model: &G) -> Result<Ranks, Error>
    where
        G: Generative,
        E: Engine<G::Target> + Sync,
    {
        check_level(self.level)?;
        check_count("replications", self.replications, 20, 100_000)?;
        run.check()?;
        let mut names = catch_panic(|| Ok(model.names()))?;
        names.push(LOG_LIKELIHOOD.into());
        check_names(&names)?;
        let replicate = |index: usize| {
            let mut rng = stream(self.seed, Purpose::Validation, index as u64);
            catch_panic(|| replicate(run, model, &names[..names.len() - 1], &mut rng))
        };
        let results: Vec<_> = in_pool(run.threads, || {
            (0..self.replications).into_par_iter().map(replicate).collect()
        })?;

        let (mut ranks, mut failures, mut unreliable) =
            (vec![Vec::new(); names.len()], Vec::new(), 0);
        for (index, result) in results.into_iter().enumerate() {
            match result {
                Ok((found, is_reliable)) => {
                    ranks.iter_mut().zip(found).for_each(|(ranks, rank)| ranks.push(rank));
                    unreliable += usize::from(!is_reliable);
                }
                Err(error) => failures.push((index, error)),
            }
        }
        Ok(Ranks::new(names, ranks, failures, unreliable, self.level))
    }
}

/// The rank of each true value, then of the log likelihood, and whether the fit was reliable.
fn replicate<G: Generative, E: Engine<G::Target> + Sync>(
    run: &Run<E>,
    model: &G,
    names: &[String],
    rng: &mut Stream,
) -> Result<(Vec<usize>, bool), Error> {
    let (mut truth, data) = model.simulate(rng)?;
    if truth.len() != names.len() {
        let problem = format!("gave {} values for {} names", truth.len(), names.len());
        return Err(Error::setting("simulate", problem));
    }
    truth.push(model.log_likelihood(&data, &truth)?);
    if truth.iter().any(|value| value.is_nan()) {
        return Err(Error::setting(
            "simulate",
            "gave a NaN value, or values whose likelihood is NaN",
        ));
    }
    let target = model.posterior(&data)?;
    let mut run = run.for_replication(rng.random());
    let mut most_draws = None;
    loop {
        let fit = run.sample(&target)?;
        let quantities =
            Quantities::new(&fit, names, |values| model.log_likelihood(&data, values))?;
        let (ess, draws) = (quantities.least_ess()?, fit.draws().total());
        if ess >= LEAST_ESS {
            return Ok((quantities.rank(&truth, rng), fit.is_reliable()));
        }
        let most_draws = *most_draws.get_or_insert(MOST_GROWTH * draws);
        if draws >= most_draws {
            return Err(Error::engine(format!(
                "{draws} draws gave an ESS of {ess:.0}, and ranks need {LEAST_ESS}; draw more or thin"
            )));
        }
        run = run.draws(((draws as f64 * 1.5 * LEAST_ESS / ess) as usize).min(most_draws));
    }
}

/// The test quantities in one fit.
struct Quantities<'a> {
    fit: &'a Fit,
    /// Where each value is in a draw.
    indices: Vec<usize>,
    log_likelihood: Column,
}

impl<'a> Quantities<'a> {
    fn new(
        fit: &'a Fit,
        names: &[String],
        log_likelihood: impl Fn(&[f64]) -> Result<f64, Error>,
    ) -> Result<Self, Error> {
        let known: HashMap<_, usize> = fit.draws().names().iter().zip(0..).collect();
        let find = |name: &String| {
            known.get(name).copied().ok_or_else(|| Error::UnknownName { name: name.clone() })
        };
        let indices = names.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        let mut values = vec![0.0; names.len()];
        let at_draw = |draw: &[f64]| {
            values.iter_mut().zip(&indices).for_each(|(value, &index)| *value = draw[index]);
            log_likelihood(&values)
        };
        let column = fit.draws().rows().map(at_draw).collect::<Result<_, _>>()?;
        Ok(Self {
            fit,
            indices,
            log_likelihood: Column::from_checked(column, fit.draws().chains()),
        })
    }

    fn least_ess(&self) -> Result<f64, Error> {
        let (summary, draws) = (self.fit.summary(), self.fit.draws());
        let ess = |name: &str, estimate: &Estimate| match estimate.undefined {
            None => Ok(estimate.ess_bulk.min(estimate.ess_tail)),
            Some(Undefined::NotFinite) => {
                Err(Error::engine(format!("a draw of `{name}` is not finite")))
            }
            Some(Undefined::TooFewDraws) => Ok(0.0),
            // A stuck value shows in its ranks.
            Some(_) => Ok(f64::INFINITY),
        };
        let first = ess(LOG_LIKELIHOOD, &self.log_likelihood.estimate())?.min(draws.total() as f64);
        self.indices.iter().try_fold(first, |least, &index| {
            Ok(least.min(ess(&draws.names()[index], &summary.estimates()[index])?))
        })
    }

    fn rank(&self, truth: &[f64], rng: &mut Stream) -> Vec<usize> {
        let mut standings = vec![Standing::default(); truth.len()];
        let spacing = self.log_likelihood.len() / (RANKS - 1);
        let draws = self.fit.draws().rows().zip(self.log_likelihood.iter());
        for (draw, &log_likelihood) in draws.skip(spacing - 1).step_by(spacing).take(RANKS - 1) {
            let values = self.indices.iter().map(|&index| draw[index]).chain([log_likelihood]);
            for ((standing, &own), other) in standings.iter_mut().zip(truth).zip(values) {
                standing.meet(own, other);
            }
        }
        standings.iter().map(|standing| standing.rank(rng)).collect()
    }
}
