//! Blocks that draw the mean of Gaussian rows.

use tercet_model::conjugate::{Gaussian, MeanRelation, Moments};
use tercet_model::random::Stream;

use crate::{Block, GibbsError, State, Variable};

/// How many times wider than its conditional a dispersed start is drawn.
const DISPERSION: f64 = 3.0;

/// Draws a variable from a Gaussian that depends on no other, such as the posterior of a mean
/// under known noise. Successive draws are independent.
#[derive(Clone, Debug)]
pub struct KnownGaussian {
    variable: Variable,
    distribution: Gaussian,
}

impl KnownGaussian {
    /// Checks that `variable` has the distribution's dimension.
    pub fn new(variable: Variable, distribution: Gaussian) -> Result<Self, GibbsError> {
        variable.expect_size("Gaussian", distribution.dim())?;
        Ok(Self { variable, distribution })
    }
}

impl Block for KnownGaussian {
    fn description(&self) -> String {
        "direct Gaussian draw".into()
    }

    fn draws(&self) -> Vec<Variable> {
        vec![self.variable]
    }

    fn reads(&self) -> Vec<Variable> {
        Vec::new()
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        self.distribution.draw(rng, &mut state[self.variable]);
        Ok(())
    }
}

/// Draws the mean of Gaussian rows, whole, given their precision.
#[derive(Clone, Debug)]
pub struct GaussianMean {
    mean: Variable,
    precision: Variable,
    relation: MeanRelation,
}

impl GaussianMean {
    /// `precision` is a symmetric matrix, or a scalar that all coordinates share. Without a
    /// `prior`, the prior is constant.
    pub fn new(
        mean: Variable,
        precision: Variable,
        prior: Option<&Gaussian>,
        data: &Moments,
    ) -> Result<Self, GibbsError> {
        mean.expect_size("mean", data.dim())?;
        if precision.size() != 1 {
            precision.expect_size("precision", data.dim().pow(2))?;
        }
        Ok(Self { mean, precision, relation: MeanRelation::new(prior, data)? })
    }
}

impl Block for GaussianMean {
    fn description(&self) -> String {
        "conjugate Gaussian draw".into()
    }

    fn draws(&self) -> Vec<Variable> {
        vec![self.mean]
    }

    fn reads(&self) -> Vec<Variable> {
        vec![self.precision]
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        self.relation.given(&state[self.precision])?.draw(rng, &mut state[self.mean]);
        Ok(())
    }

    /// Where prior and data conflict, every other chain starts from the prior, so that a second
    /// mode there cannot go unseen.
    fn disperse(
        &mut self,
        state: &mut State,
        chain: usize,
        rng: &mut Stream,
    ) -> Result<(), GibbsError> {
        if let Some(prior) = self.relation.conflicting_prior().filter(|_| chain % 2 == 1) {
            prior.draw(rng, &mut state[self.mean]);
            return Ok(());
        }
        let conditional = self.relation.given(&state[self.precision])?;
        conditional.draw(rng, &mut state[self.mean]);
        for (value, centre) in state[self.mean].iter_mut().zip(conditional.mean()) {
            *value = centre + DISPERSION * (*value - centre);
        }
        Ok(())
    }
}
