//! What to fit, and running an engine on it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use clap::ArgMatches;
use tercet::files::Table;
use tercet::formula::{Priors, Regression};
use tercet::prelude::*;

use crate::text;

pub const ENGINES: [&str; 3] = ["nuts", "gibbs", "cavi"];

/// A model as the user wrote it.
pub struct Job {
    pub formula: String,
    pub family: String,
    pub priors: Vec<String>,
}

impl Job {
    pub fn of(arguments: &ArgMatches) -> Self {
        let priors = arguments.get_many("prior").into_iter().flatten().cloned().collect();
        Self {
            formula: text(arguments, "FORMULA").into(),
            family: text(arguments, "family").into(),
            priors,
        }
    }

    pub fn regression(&self, table: &Table) -> Result<Regression, Error> {
        let priors =
            self.priors.iter().try_fold(Priors::default(), |priors, prior| priors.with(prior))?;
        Regression::new(&self.formula, table, self.family.parse()?, &priors)
    }
}

/// The settings of one run.
#[derive(Default)]
pub struct Sampling {
    pub seed: Option<u64>,
    pub draws: Option<u32>,
    pub checkpoint: Option<PathBuf>,
    pub is_resumed: bool,
    pub cancel: CancelToken,
}

/// From now on Ctrl-C cancels the token instead of ending the process.
pub fn on_interrupt() -> Result<CancelToken, Error> {
    let flag = Arc::new(AtomicBool::new(false));
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        signal_hook::flag::register(signal, flag.clone()).map_err(Error::engine)?;
    }
    Ok(flag.into())
}

impl Sampling {
    pub fn run(&self, engine: &str, regression: &Regression) -> Result<Fit, Error> {
        match engine {
            "gibbs" => self.with(Gibbs::default(), regression),
            "cavi" => self.with(Cavi::default(), regression),
            _ => self.with(Nuts::default(), regression),
        }
    }

    fn with<E: Engine<Model> + Sync>(
        &self,
        engine: E,
        regression: &Regression,
    ) -> Result<Fit, Error> {
        let mut run = regression.run(engine).cancel_on(&self.cancel);
        if let Some(seed) = self.seed {
            run = run.seed(seed);
        }
        if let Some(draws) = self.draws {
            run = run.draws(draws as usize);
        }
        match &self.checkpoint {
            Some(path) if self.is_resumed => run.resume(regression.model(), path),
            Some(path) => run.checkpoint(path).sample(regression.model()),
            None => run.sample(regression.model()),
        }
    }
}
