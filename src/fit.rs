//! The result of a run.

use std::any::Any;
use std::path::Path;
use std::sync::OnceLock;

use crate::diagnostics::{Column, Estimate, Table, sampler_warnings};
use crate::engines::{Constants, Totals};
use crate::run::{Checkpoint, in_pool};
use crate::{CheckTimes, Draws, Error, Stop, Summary, Warning};

/// The draws of a run, and whether to trust them.
#[derive(Debug)]
pub struct Fit {
    pub(crate) draws: Draws,
    pub(crate) statistics: Draws,
    pub(crate) totals: Vec<Totals>,
    pub(crate) seed: u64,
    pub(crate) thin: usize,
    pub(crate) threads: Option<usize>,
    pub(crate) warmup_gradients: u64,
    pub(crate) constants: Constants,
    pub(crate) tuning: Option<Box<dyn Any + Send + Sync>>,
    pub(crate) run_warnings: Vec<Warning>,
    pub(crate) notes: Vec<String>,
    pub(crate) check_times: CheckTimes,
    pub(crate) elbo: Vec<f64>,
    pub(crate) stop: Option<Stop>,
    pub(crate) checkpoint: Option<Box<Checkpoint>>,
    pub(crate) summary: OnceLock<Summary>,
}

impl Fit {
    /// A fit with no chains yet.
    pub(crate) fn blank(seed: u64) -> Self {
        let nothing = || Draws::from_checked(Vec::new(), Vec::new(), 0);
        Self {
            draws: nothing(),
            statistics: nothing(),
            totals: Vec::new(),
            seed,
            thin: 1,
            threads: None,
            warmup_gradients: 0,
            constants: Constants::None,
            tuning: None,
            run_warnings: Vec::new(),
            notes: Vec::new(),
            check_times: CheckTimes::default(),
            elbo: Vec::new(),
            stop: None,
            checkpoint: None,
            summary: OnceLock::new(),
        }
    }

    /// Why the run is incomplete, if it is.
    pub fn stop(&self) -> Option<Stop> {
        self.stop
    }

    /// Whether the run went on to its end.
    pub fn is_complete(&self) -> bool {
        self.stop.is_none()
    }

    /// An approximation's ELBO at each iteration; empty for a sampler.
    pub fn elbo_trace(&self) -> &[f64] {
        &self.elbo
    }

    /// The kept draws.
    pub fn draws(&self) -> &Draws {
        &self.draws
    }

    /// All draws of one value, chain after chain.
    pub fn column(&self, name: &str) -> Result<Column, Error> {
        self.draws.column(name)
    }

    /// The engine's statistics for each kept draw, such as
    /// [`HAMILTONIAN_STATISTICS`](crate::engines::HAMILTONIAN_STATISTICS).
    pub fn statistics(&self) -> &Draws {
        &self.statistics
    }

    /// Estimates and diagnostics for every value, and the verdict. Computed once.
    pub fn summary(&self) -> &Summary {
        if let Some(summary) = self.summary.get() {
            return summary;
        }
        // Computed outside the lock: a thread that waits in rayon may steal a job that asks again.
        let estimate = || Table::of(&self.draws).estimate_all(&self.constants);
        let summary =
            self.summarise(in_pool(self.threads, estimate).unwrap_or_else(|_| estimate()));
        self.summary.get_or_init(|| summary)
    }

    pub(crate) fn summarise(&self, estimates: Vec<Estimate>) -> Summary {
        let mut summary = Summary::new(&self.draws, estimates);
        summary.notes.clone_from(&self.notes);
        let draws = self.draws.total();
        match self.stop {
            Some(stop @ Stop::TargetEss) => {
                summary.notes.push(format!("The run {stop} early, after {draws} draws."));
            }
            Some(stop) => summary.warnings.insert(0, Warning::Incomplete { stop, draws }),
            None => {}
        }
        summary.warnings.extend(sampler_warnings(&self.statistics, &self.totals));
        summary.warnings.extend_from_slice(&self.run_warnings);
        summary
    }

    /// Whether every check passed.
    pub fn is_reliable(&self) -> bool {
        self.summary().is_reliable()
    }

    /// Whether every check passed but for an approximation's [caveats](Warning::is_caveat).
    pub fn has_converged(&self) -> bool {
        self.warnings().iter().all(Warning::is_caveat)
    }

    /// The checks that failed; each prints what to do about it.
    pub fn warnings(&self) -> &[Warning] {
        self.summary().warnings()
    }

    /// Things to know about the run that do not make it unreliable.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Writes the draws; see [`Draws::write_csv`].
    pub fn write_csv(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.draws.write_csv(path)
    }

    /// The seed that repeats this run.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The transitions made for each kept draw.
    pub fn thin(&self) -> usize {
        self.thin
    }

    /// Each chain's work after warm-up.
    pub fn totals(&self) -> &[Totals] {
        &self.totals
    }

    /// The gradients evaluated after warm-up, over all chains.
    pub fn gradients(&self) -> u64 {
        self.totals.iter().map(|totals| totals.gradients).sum()
    }

    /// The gradients evaluated in warm-up, over all chains.
    pub fn warmup_gradients(&self) -> u64 {
        self.warmup_gradients
    }

    /// The transitions that diverged after warm-up, kept or not.
    pub fn divergences(&self) -> u64 {
        self.totals.iter().map(|totals| totals.divergences).sum()
    }

    /// The time the run spent deciding whether to stop.
    pub fn check_times(&self) -> CheckTimes {
        self.check_times
    }

    /// What the engine's warm-up settled on, if it left a record of type `T`.
    pub fn tuning<T: Any>(&self) -> Option<&T> {
        self.tuning.as_ref()?.downcast_ref()
    }
}
