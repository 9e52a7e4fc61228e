//! The sweeps of the conjugate problems.
//!
//! The precision is drawn first in each, so that a start is set by the mean alone.

use tercet_model::Model;
use tercet_model::conjugate::{MeanRelation, MeanVector, MultivariateNormal, UnivariateNormal};

use crate::{
    Fallback, GammaPrecision, GaussianMean, GibbsError, KnownGaussian, ModeJump, State, Sweep,
    WishartPrecision,
};

/// Something that Gibbs can sample.
pub trait Plan {
    /// A sweep whose stationary distribution is the posterior.
    fn plan(&self) -> Result<Sweep, GibbsError>;

    /// The same, where `fallback` makes the block for any parameters that have no update here.
    fn plan_with(&self, _fallback: Fallback<'_>) -> Result<Sweep, GibbsError> {
        self.plan()
    }

    /// The built model, if this is one.
    fn model(&self) -> Option<&Model> {
        None
    }
}

impl Plan for Sweep {
    fn plan(&self) -> Result<Sweep, GibbsError> {
        self.check_complete()?;
        Ok(self.clone())
    }
}

/// Independent draws of `mu`.
impl Plan for MeanVector {
    fn plan(&self) -> Result<Sweep, GibbsError> {
        let (mut state, posterior) = (State::new(), self.posterior());
        let mean = state.add("mu", &[posterior.dim()], posterior.mean())?;
        Sweep::new(state).block(KnownGaussian::new(mean, posterior.clone())?)
    }
}

/// Two blocks, `tau` and `mu`.
impl Plan for UnivariateNormal {
    fn plan(&self) -> Result<Sweep, GibbsError> {
        let (mut state, data) = (State::new(), self.pooled());
        let mean = state.add("mu", &[], &data.mean())?;
        let precision = state.add("tau", &[], &[self.posterior().precision.mean()])?;
        Sweep::new(state)
            .block(GammaPrecision::new(precision, mean, self.precision_prior(), data)?)?
            .block(GaussianMean::new(mean, precision, None, data)?)
    }
}

/// Two blocks, `precision` and `mu`. If independent priors conflict with the data, the first is a
/// [`ModeJump`].
impl Plan for MultivariateNormal {
    fn plan(&self) -> Result<Sweep, GibbsError> {
        let (mut state, data, prior) = (State::new(), self.pooled(), self.precision_prior());
        let start = prior.given(data.count() as f64, data.scatter())?.mean();
        let mean = state.add("mu", &[data.dim()], &data.mean())?;
        let precision = state.add("precision", &[data.dim(); 2], start.as_slice())?;
        let (sweep, mean_prior) = (Sweep::new(state), self.mean_prior());
        let sweep = match MeanRelation::new(mean_prior, data)?.conflicting_prior() {
            Some(mean_prior) => {
                sweep.block(ModeJump::new(mean, precision, mean_prior, prior, data)?)
            }
            None => sweep.block(WishartPrecision::new(precision, mean, prior, data)?),
        };
        sweep?.block(GaussianMean::new(mean, precision, mean_prior, data)?)
    }
}
