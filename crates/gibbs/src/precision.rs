//! Blocks that draw the precision of Gaussian rows.

use tercet_model::conjugate::{Gamma, Matrix, Moments, PrecisionRelation, Wishart};
use tercet_model::random::Stream;

use crate::{Block, GibbsError, State, Variable};

/// Draws one precision, shared by all coordinates of Gaussian rows, given their mean.
#[derive(Clone, Debug)]
pub struct GammaPrecision {
    precision: Variable,
    mean: Variable,
    /// The conditional when the mean is the data's.
    centred: Gamma,
    data: Moments,
}

impl GammaPrecision {
    /// Without a `prior`, the prior is constant.
    pub fn new(
        precision: Variable,
        mean: Variable,
        prior: Option<Gamma>,
        data: &Moments,
    ) -> Result<Self, GibbsError> {
        precision.expect_size("precision", 1)?;
        mean.expect_size("mean", data.dim())?;
        Ok(Self {
            precision,
            mean,
            centred: Gamma::given_centred(prior, data)?,
            data: data.clone(),
        })
    }
}

impl Block for GammaPrecision {
    fn description(&self) -> String {
        "conjugate Gamma draw".into()
    }

    fn draws(&self) -> Vec<Variable> {
        vec![self.precision]
    }

    fn reads(&self) -> Vec<Variable> {
        vec![self.mean]
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        let conditional = self.centred.given(0.0, self.data.excess_squares(&state[self.mean]))?;
        state[self.precision][0] = conditional.draw(rng);
        Ok(())
    }
}

/// Draws the precision matrix of Gaussian rows, given their mean.
#[derive(Clone, Debug)]
pub struct WishartPrecision {
    precision: Variable,
    mean: Variable,
    relation: PrecisionRelation,
    root: Matrix,
    draw: Matrix,
}

impl WishartPrecision {
    /// Checks that the variables, the prior and the data agree in dimension.
    pub fn new(
        precision: Variable,
        mean: Variable,
        prior: &Wishart,
        data: &Moments,
    ) -> Result<Self, GibbsError> {
        precision.expect_size("precision", data.dim().pow(2))?;
        mean.expect_size("mean", data.dim())?;
        let (relation, root) = (PrecisionRelation::new(prior, data)?, Matrix::zeros(data.dim()));
        Ok(Self { precision, mean, relation, draw: root.clone(), root })
    }
}

impl Block for WishartPrecision {
    fn description(&self) -> String {
        "conjugate Wishart draw".into()
    }

    fn draws(&self) -> Vec<Variable> {
        vec![self.precision]
    }

    fn reads(&self) -> Vec<Variable> {
        vec![self.mean]
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        self.relation.given(&state[self.mean])?.draw(rng, &mut self.root, &mut self.draw);
        state[self.precision].copy_from_slice(self.draw.as_slice());
        Ok(())
    }
}
