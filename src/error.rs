//! The one error type of the front door.

use std::ops::Range;
use std::path::PathBuf;

use crate::files::FileProblem;
use crate::model::DensityError;
use crate::{Fit, Stop};

/// Why a run, or something done with its draws, failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or argument that no work could use.
    #[error("`{name}` {problem}")]
    Setting {
        /// The setting.
        name: &'static str,
        /// What is wrong with it, and what to pass instead.
        problem: String,
    },
    /// A name that the draws do not have.
    #[error("there is no value named `{name}`; `names()` lists those there are")]
    UnknownName {
        /// The name asked for.
        name: String,
    },
    /// A name that would label two columns.
    #[error("the name `{name}` is already taken; give every value a name of its own")]
    DuplicateName {
        /// The repeated name.
        name: String,
    },
    /// The target's own code returned an error.
    #[error("the density failed: {0}")]
    Density(#[from] DensityError),
    /// A built model has a mistake, or cannot do what was asked.
    #[error(transparent)]
    Model(#[from] crate::model::BuildError),
    /// A formula, family or prior is mistaken, or the table cannot support it.
    #[cfg(feature = "tables")]
    #[error(transparent)]
    Formula(#[from] crate::formula::FormulaError),
    /// An engine's own error; `downcast_ref` recovers its type.
    #[error(transparent)]
    Engine(Box<dyn std::error::Error + Send + Sync>),
    /// An engine broke the contract of [`Engine`](crate::Engine) or [`Sampler`](crate::Sampler).
    #[error("the engine {0}")]
    Contract(String),
    /// The target or the engine panicked.
    #[error("the model or engine panicked: {message}")]
    Panic {
        /// What it panicked with.
        message: String,
    },
    /// A failure in some of the chains.
    #[error("{}: {cause}", name_chains(chains))]
    InChains {
        /// The chains that were running together, indexed from 0. The message counts from 1.
        chains: Range<usize>,
        /// The failure.
        cause: Box<Error>,
    },
    /// The draws do not fit in memory.
    #[error(
        "no memory for {draws} draws of {width} values; keep fewer draws or variables, or thin"
    )]
    OutOfMemory {
        /// The draws asked for.
        draws: usize,
        /// The values in each.
        width: usize,
    },
    /// A file could not be written.
    #[error("cannot write `{}`: {cause}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// A file could not be read, or does not hold what it should.
    #[error("cannot read `{}`: {problem}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: FileProblem,
    },
    /// A checkpoint belongs to another model, engine or run.
    #[error("cannot resume from `{}`: {difference}; pass what it was made with, or start a new run", path.display())]
    Mismatch {
        /// The checkpoint.
        path: PathBuf,
        /// The first difference found.
        difference: String,
    },
    /// A run ended because its checkpoint or stream could not be written. The last checkpoint is
    /// as it was.
    #[error("{cause}; the {} draws made so far are kept in this error's `fit`", fit.draws().total())]
    Unsaved {
        /// The failure.
        cause: Box<Error>,
        /// The run so far, which can be [saved](Fit::save) elsewhere and resumed from there.
        fit: Box<Fit>,
    },
    /// A run was stopped before every chain had a draw.
    #[error("the run {stop} before its first draws, and is incomplete")]
    Incomplete {
        /// What stopped it.
        stop: Stop,
    },
    /// Draws and a model, or two results, do not go together.
    #[error("{0}")]
    Unmatched(String),
}

impl Error {
    /// Wraps an engine's own error, or a message.
    pub fn engine(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Engine(cause.into())
    }

    /// Refuses a setting; `problem` continues a sentence that begins with its name.
    pub fn setting(name: &'static str, problem: impl Into<String>) -> Self {
        Self::Setting { name, problem: problem.into() }
    }

    /// The failure itself, without the chains it happened in.
    pub fn cause(&self) -> &Self {
        match self {
            Self::InChains { cause, .. } => cause.cause(),
            other => other,
        }
    }
}

fn name_chains(chains: &Range<usize>) -> String {
    match chains.len() {
        1 => format!("chain {}", chains.end),
        _ => format!("chains {} to {}", chains.start + 1, chains.end),
    }
}

/// Refuses a count outside `least..=most`.
pub(crate) fn check_count(
    name: &'static str,
    value: usize,
    least: usize,
    most: usize,
) -> Result<(), Error> {
    if (least..=most).contains(&value) {
        return Ok(());
    }
    Err(Error::setting(name, format!("is {value}; pass a number from {least} to {most}")))
}
