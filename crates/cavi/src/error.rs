//! Why an approximation could not be made.

use tercet_model::conjugate::ConjugateError;
use tercet_model::start::StartError;
use tercet_model::{BuildError, DensityError};

/// Why a fit could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CaviError {
    /// The problem or the start is at fault.
    #[error(transparent)]
    Conjugate(#[from] ConjugateError),
    /// The tolerance is out of range.
    #[error("the tolerance is {0}; it must be above 0 and below 1")]
    Tolerance(f64),
    /// The iteration limit is zero.
    #[error("the iteration limit is 0; allow at least one iteration")]
    NoIterations,
    /// [`MeanField::starts`](crate::MeanField::starts) returned none.
    #[error("the problem offers no start; pass one to `fit_from`")]
    NoStart,
    /// Another setting is out of range.
    #[error("`{name}` {problem}")]
    Setting {
        /// The setting.
        name: &'static str,
        /// What is wrong with it, and what to pass instead.
        problem: String,
    },
    /// The density has no coordinates, or more than the method can take.
    #[error("{method} takes from 1 to {most} coordinates, and the density has {dim}{}",
        if *.dim > 0 { "; use mean-field ADVI or Pathfinder" } else { "" })]
    Dimension {
        /// The method.
        method: &'static str,
        /// The density's coordinates.
        dim: usize,
        /// The most that the method takes.
        most: usize,
    },
    /// No point was found to start from.
    #[error("no start was found: {0}")]
    Start(#[from] StartError),
    /// The density returned an error, or panicked.
    #[error("the density failed: {0}")]
    Density(#[from] DensityError),
    /// One of the model's expressions could not be compiled.
    #[error(transparent)]
    Model(#[from] BuildError),
    /// [`Control::goes_on`](crate::Control::goes_on) ended the fit.
    #[error("the fit was interrupted")]
    Interrupted,
    /// A discrete parameter has no factor.
    #[error(
        "`{name}` is discrete and there are no closed-form updates, because {reason}; use Gibbs"
    )]
    Discrete {
        /// The parameter.
        name: String,
        /// Why there are none.
        reason: String,
    },
    /// Nothing holds some direction of the posterior.
    #[error(
        "the density does not fall away around {what}, so the posterior may be improper or have \
         no mode; give it a proper prior, centre predictors that are far from 0, or use NUTS"
    )]
    Improper {
        /// The variable, or the point.
        what: String,
    },
}

pub(crate) type Result<T> = std::result::Result<T, CaviError>;

pub(crate) fn check_stop_rule(tolerance: f64, max_iterations: usize) -> Result<()> {
    if !(tolerance > 0.0 && tolerance < 1.0) {
        return Err(CaviError::Tolerance(tolerance));
    }
    if max_iterations == 0 { Err(CaviError::NoIterations) } else { Ok(()) }
}

/// Refuses a count outside `least..=most`.
pub(crate) fn check_count(
    name: &'static str,
    value: usize,
    least: usize,
    most: usize,
) -> Result<()> {
    if (least..=most).contains(&value) {
        return Ok(());
    }
    let problem = format!("is {value}; pass a number from {least} to {most}");
    Err(CaviError::Setting { name, problem })
}
