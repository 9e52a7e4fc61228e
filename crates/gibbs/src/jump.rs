//! A move between the modes that arise when a mean's prior and its data conflict.

use rand::RngExt;
use rand_distr::Exp1;
use tercet_model::conjugate::{Gaussian, MeanRelation, Moments, PrecisionRelation, Wishart};
use tercet_model::random::Stream;

use crate::{Block, GibbsError, State, Variable, WishartPrecision};

/// Rounds of expectation-maximisation towards each mode. Too few cost acceptance, not correctness.
const CLIMB_ROUNDS: usize = 50;

/// Updates a mean and a precision matrix with independent priors, together.
///
/// Their posterior can have one mode near the data and one near the prior's mean, where a wide
/// noise explains the data. Alternate draws never cross between the two, even from a mode of
/// negligible mass. This block makes a Metropolis step on the mean with the precision integrated
/// out, then draws the precision. The proposal is the affine map from a Gaussian at one mode to a
/// Gaussian at the other, in a random direction. It moves only between modes, so follow it with a
/// [`GaussianMean`](crate::GaussianMean).
#[derive(Clone, Debug)]
pub struct ModeJump {
    mean: Variable,
    precision: WishartPrecision,
    relation: PrecisionRelation,
    prior: Gaussian,
    modes: [Gaussian; 2],
    proposal: Vec<f64>,
    scratch: Vec<f64>,
}

impl ModeJump {
    /// Finds the modes by climbing from the data's mean and from the prior's.
    pub fn new(
        mean: Variable,
        precision: Variable,
        mean_prior: &Gaussian,
        precision_prior: &Wishart,
        data: &Moments,
    ) -> Result<Self, GibbsError> {
        let precision = WishartPrecision::new(precision, mean, precision_prior, data)?;
        let mut means = MeanRelation::new(Some(mean_prior), data)?;
        let mut relation = PrecisionRelation::new(precision_prior, data)?;
        let mut round = |centre: &[f64]| -> Result<Gaussian, GibbsError> {
            Ok(means.given(relation.given(centre)?.mean().as_slice())?.clone())
        };
        let mut climb =
            |start: &[f64]| (1..CLIMB_ROUNDS).try_fold(round(start)?, |at, _| round(at.mean()));
        let modes = [climb(&data.mean())?, climb(mean_prior.mean())?];
        let (proposal, scratch) = (data.mean(), data.mean());
        Ok(Self { mean, precision, relation, prior: mean_prior.clone(), modes, proposal, scratch })
    }
}

impl Block for ModeJump {
    fn description(&self) -> String {
        "Metropolis jump between the modes near the prior and the data, then a Wishart draw".into()
    }

    fn draws(&self) -> Vec<Variable> {
        [vec![self.mean], self.precision.draws()].concat()
    }

    fn reads(&self) -> Vec<Variable> {
        Vec::new()
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        let from = usize::from(rng.random::<bool>());
        self.proposal.copy_from_slice(&state[self.mean]);
        let ln_jacobian = self.modes[from].carry(&self.modes[1 - from], &mut self.proposal);
        let mut ln_marginal = |point: &[f64]| -> Result<f64, GibbsError> {
            let likelihood = self.relation.given(point)?.ln_normalizer();
            Ok(likelihood + self.prior.ln_density_with(point, &mut self.scratch))
        };
        let ln_ratio = ln_marginal(&self.proposal)? - ln_marginal(&state[self.mean])? + ln_jacobian;
        if ln_ratio > -rng.sample::<f64, _>(Exp1) {
            state[self.mean].copy_from_slice(&self.proposal);
        }
        self.precision.update(state, rng)
    }
}
