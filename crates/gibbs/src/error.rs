//! What can go wrong in building or running a sweep.

use tercet_model::BuildError;
use tercet_model::conjugate::ConjugateError;

/// A sweep that is badly put together, or a block that failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum GibbsError {
    #[error(transparent)]
    Conjugate(#[from] ConjugateError),
    #[error("the state already has a variable `{name}`; give each its own name")]
    DuplicateName { name: String },
    #[error("the state has no variable `{name}`; it has {known:?}")]
    UnknownName { name: String, known: Vec<String> },
    #[error("`{name}` has shape {shape:?} but {found} starting values; pass one for each entry")]
    StartLength { name: String, shape: Vec<usize>, found: usize },
    #[error("`{name}` is {value}; starting values and draws must be finite")]
    NotFinite { name: String, value: f64 },
    #[error("the {role} variable has {found} values but {expected} are needed; check its shape")]
    VariableLength { role: &'static str, expected: usize, found: usize },
    #[error("the block \"{block}\" uses a variable of another state; add it to this sweep's state")]
    ForeignVariable { block: String },
    #[error("no block draws `{name}`, so it would stay at its start; add a block for it")]
    NotDrawn { name: String },
    #[error("no block draws exactly the variables that \"{block}\" does, so it can replace none")]
    NothingToReplace { block: String },
    #[error(transparent)]
    Model(#[from] BuildError),
    #[error("the model has no parameters to sample")]
    NoParameters,
    #[error("{names:?} have no conjugate update; use `plan_with` or `tercet::engines::gibbs_plan`")]
    Leftover { names: Vec<String> },
    #[error(
        "the conditional of `{name}` is improper or singular, so the posterior may be improper too; \
         give it a proper prior"
    )]
    Improper { name: String },
    #[error("no value of `{name}` was found that the data allow; check its prior and the data")]
    Impossible { name: String },
    #[error("the {name} is {value}, but must be above {lower} and below {upper}")]
    Setting { name: &'static str, value: f64, lower: f64, upper: f64 },
    #[error("the saved chain has the wrong length; restore it into the sweep that it came from")]
    SavedLength,
    /// A failure inside a user's own block.
    #[error(transparent)]
    Custom(Box<dyn std::error::Error + Send + Sync>),
}

impl GibbsError {
    /// Wraps a message or another error, for a user's own block to return.
    pub fn custom(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Custom(cause.into())
    }
}
