//! What the methods for any density share: their settings, their start and their coordinates.

use tercet_model::Target;
use tercet_model::evaluate::catch_panic;

use super::mean_field::{MeanFieldObjective, Sample};
use super::optimise::{Rule, ascend};
use super::path::{find_paths, has_rival_mode};
use super::workers::Workers;
use super::{Normal, NormalFactors, Normals};
use crate::approximation::{Task, task_stream};
use crate::error::{Result, check_count, check_stop_rule};
use crate::{Approximation, CaviError, Control};

/// The fresh draws that an approximation is checked on by default.
pub(crate) const CHECK_DRAWS: usize = 2_000;
/// The paths of which the best starts an optimisation.
const STARTING_PATHS: usize = 4;
/// Enough for a fit that only prepares another.
pub(super) const ROUGH: Rule = Rule { tolerance: 0.1, max_iterations: 100 };

pub(crate) fn check_check_draws(draws: usize) -> Result<()> {
    check_count("check_draws", draws, 100, 10_000_000)
}

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub rule: Rule,
    pub seed: u64,
    pub check_draws: usize,
    pub start: Option<Vec<f64>>,
    pub is_as_written: bool,
}

impl Default for Settings {
    fn default() -> Self {
        let rule = Rule { tolerance: 1e-3, max_iterations: 5_000 };
        Self { rule, seed: 0, check_draws: CHECK_DRAWS, start: None, is_as_written: false }
    }
}

/// Where an optimisation begins, and the caveats that finding it raised.
#[derive(Clone)]
pub(super) struct Beginning {
    pub normal: Normal,
    pub caveats: Vec<String>,
}

/// A method's own work, given a beginning if choosing the coordinates left one.
pub(super) type Work<'a> = &'a (
        dyn Fn(&mut Workers, &Settings, Option<Beginning>) -> Result<Approximation<Normals>> + Sync
    );

impl Settings {
    fn check(&self, dim: usize, (method, most): (&'static str, usize)) -> Result<()> {
        check_stop_rule(self.rule.tolerance, self.rule.max_iterations)?;
        check_check_draws(self.check_draws)?;
        if !(1..=most).contains(&dim) {
            return Err(CaviError::Dimension { method, dim, most });
        }
        match &self.start {
            Some(start) if start.len() != dim || !start.iter().all(|value| value.is_finite()) => {
                let problem = format!("must have {dim} finite values, one for each coordinate");
                Err(CaviError::Setting { name: "start", problem })
            }
            _ => Ok(()),
        }
    }

    /// `known`, or else the best of a few short Pathfinder paths.
    pub fn begin(&self, workers: &mut Workers, known: Option<Beginning>) -> Result<Beginning> {
        if let Some(known) = known {
            return Ok(known);
        }
        let rough = Self { rule: Rule { tolerance: 0.03, max_iterations: 500 }, ..self.clone() };
        let mut paths = find_paths(workers, &rough, STARTING_PATHS)?;
        let caveat = "Different starts led to separate modes of comparable mass, and the \
                      approximation covers only one. Use NUTS or Pathfinder to see the others.";
        let caveats = has_rival_mode(workers.first(), &paths)?
            .then(|| caveat.to_owned())
            .into_iter()
            .collect();
        Ok(Beginning { normal: paths.swap_remove(0).normal, caveats })
    }

    /// A rough mean-field fit.
    pub fn pilot(&self, workers: &mut Workers, start: &Normal) -> Result<MeanFieldObjective> {
        let sample = Sample::new(workers.dim, 16, &mut task_stream(self.seed, Task::Fixed, 1));
        let mut objective = MeanFieldObjective::new(workers, start, sample)?;
        ascend(&mut objective, workers, ROUGH, &mut Vec::new())?;
        objective.sample.elbo(workers, &objective.normal)?;
        Ok(objective)
    }

    /// Does `work` on `target`, after choosing how to centre its hierarchies from two rough fits.
    /// No normal fits a funnel, and in the right coordinates there is little of one left.
    pub fn fit<T: Target>(
        &self,
        target: &T,
        control: Control,
        limit: (&'static str, usize),
        work: Work,
    ) -> Result<Approximation<NormalFactors<T>>> {
        self.check(target.dim(), limit)?;
        let settings = Self { seed: control.seed, ..self.clone() };
        let is_free = !self.is_as_written && self.start.is_none();
        let adaptive = is_free.then(|| target.with_adaptive_coordinates()).flatten();
        let pilots = if adaptive.is_some() { 2 } else { 0 };
        let mut target = adaptive.unwrap_or_else(|| target.clone());
        let (mut known, mut gradients) = (None, 0);
        // From a thread of the pool, parallel parts start without a hand-over.
        let mut fit = rayon::scope(|_| {
            for _ in 0..pilots {
                let mut workers = Workers::new(&target, control);
                let Beginning { normal, caveats } = settings.begin(&mut workers, known.take())?;
                let mut sample = settings.pilot(&mut workers, &normal)?.sample;
                catch_panic(
                    || Ok(target.adapt_coordinates(&mut sample.points, &sample.gradients)),
                )?;
                known = Some(Beginning {
                    normal: Normal::of_points(&sample.points, workers.dim),
                    caveats,
                });
                gradients += workers.evaluations();
            }
            let mut workers = Workers::new(&target, control);
            let fit = work(&mut workers, &settings, known.take());
            gradients += workers.evaluations();
            fit
        })?;
        fit.gradients = gradients;
        Ok(fit.map(|normals| NormalFactors::new(target, normals, pilots > 0)))
    }
}

/// The setters and `fit` of a method that has a `settings` field.
macro_rules! shared_settings {
    () => {
        /// Sets the distance from the optimum, in posterior sds, at which to stop; 0.001 by default.
        pub fn tolerance(mut self, tolerance: f64) -> Self {
            self.settings.rule.tolerance = tolerance;
            self
        }

        /// Sets the iteration limit; 5,000 by default. A fit that reaches it is still returned.
        pub fn max_iterations(mut self, max_iterations: usize) -> Self {
            self.settings.rule.max_iterations = max_iterations;
            self
        }

        /// Sets the seed of [`fit`](Self::fit); 0 by default. A run uses its own.
        pub fn seed(mut self, seed: u64) -> Self {
            self.settings.seed = seed;
            self
        }

        /// Sets how many fresh draws give the ELBO and Pareto k, from 100 to 10⁷.
        pub fn check_draws(mut self, draws: usize) -> Self {
            self.settings.check_draws = draws;
            self
        }

        /// Starts from this position alone, and keeps the coordinates as written.
        pub fn start(mut self, position: impl Into<Vec<f64>>) -> Self {
            self.settings.start = Some(position.into());
            self
        }

        /// Keeps a built model's coordinates as written, instead of recentring its hierarchies.
        pub fn as_written(mut self) -> Self {
            self.settings.is_as_written = true;
            self
        }

        /// Fits `target`.
        pub fn fit<T: tercet_model::Target>(
            &self,
            target: &T,
        ) -> Result<crate::Approximation<crate::NormalFactors<T>>, crate::CaviError> {
            crate::Method::approximate(self, target, crate::Control::seeded(self.settings.seed))
        }
    };
}
pub(super) use shared_settings;
