//! The fitted factors of a built model.

use std::fmt;
use std::sync::Arc;

use tercet_model::conjugate::{Gamma, Wishart};
use tercet_model::graph::Role;
use tercet_model::random::Stream;
use tercet_model::structure::Function;
use tercet_model::{BuildError, DensityError, LogDensity, Model};

use super::draws::Fitted;
use super::plan::Class;
use crate::{CaviError, Factors, NormalFactors, Positions};

/// The distribution of one value, or of one simplex or matrix, under closed-form factors.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Factor {
    /// A margin of the normal factor. Where the factorisation names a product such as `tau*z`, it
    /// is the product's; for a mean that is given its precision, it is at that precision's mean.
    Normal {
        /// Its mean.
        mean: f64,
        /// Its standard deviation.
        sd: f64,
    },
    /// A positive value, some power of which has a Gamma distribution.
    Gamma {
        /// 1 for a precision or rate, -1 for a variance, -2 for a standard deviation.
        power: f64,
        /// The distribution of the value to that power.
        gamma: Gamma,
    },
    /// A positive value with a density on a grid.
    Grid {
        /// The nodes.
        values: Vec<f64>,
        /// Their quadrature weights, which sum to 1.
        weights: Vec<f64>,
    },
    /// A simplex's concentrations; for a probability, its Beta distribution's two.
    Dirichlet(Vec<f64>),
    /// The distribution of a precision matrix, or of the inverse of a covariance matrix.
    Wishart(Wishart),
    /// One row's probability of each component of a mixture.
    Categorical(Vec<f64>),
}

#[derive(Clone)]
enum Inner {
    Closed { model: Model, fitted: Arc<Fitted>, derived: Function },
    Fallback { normals: NormalFactors<Model>, reason: String },
}

/// What [`Cavi`](crate::Cavi) makes of a built model: closed-form factors, or else ADVI's normal.
#[derive(Clone)]
pub struct ModelFactors(Inner);

impl ModelFactors {
    pub(super) fn closed(model: &Model, fitted: Fitted) -> Result<Self, BuildError> {
        let nodes: Vec<_> =
            model.structure().with_role(Role::Derived).map(|own| own.1.node).collect();
        Ok(Self(Inner::Closed {
            // NUTS may then choose how to centre the hierarchies.
            model: model.with_adaptive_coordinates().unwrap_or_else(|| model.clone()),
            fitted: Arc::new(fitted),
            derived: model.function(&nodes)?,
        }))
    }

    pub(super) fn fallback(normals: NormalFactors<Model>, reason: String) -> Self {
        Self(Inner::Fallback { normals, reason })
    }

    /// ADVI's normal, if the model had no closed-form updates.
    pub fn advi(&self) -> Option<&NormalFactors<Model>> {
        if let Inner::Fallback { normals, .. } = &self.0 { Some(normals) } else { None }
    }

    /// The factor of each value of the named parameter, or of each of its simplexes; or for the
    /// name of a mixture, each row's. None for any other name, or if the fit is ADVI's.
    pub fn get(&self, name: &str) -> Option<Vec<Factor>> {
        let Inner::Closed { model, fitted, .. } = &self.0 else { return None };
        let (variable, Fitted { plan, state, .. }) = (model.structure().find(name)?, &**fitted);
        let mut mixtures = plan.terms.mixtures.iter();
        if let Some(mixture) =
            mixtures.find(|own| own.variable == variable || own.labels == Some(variable))
        {
            let shares = mixture.rows.responsibilities(&plan.components(state, mixture).ok()?);
            return Some(
                shares
                    .chunks(mixture.components.len())
                    .map(|row| Factor::Categorical(row.to_vec()))
                    .collect(),
            );
        }
        let gaussian = &state.reals.gaussian;
        let normal = |at: usize| Factor::Normal {
            mean: gaussian.mean[at],
            sd: gaussian.covariance[at].sqrt(),
        };
        let dirichlet = |at: usize| {
            Factor::Dirichlet(
                state.shares[plan.terms.simplexes[at].shares.clone()]
                    .iter()
                    .map(|share| share.0)
                    .collect(),
            )
        };
        Some(match plan.terms.classes.iter().find(|class| class.0 == variable)?.1.clone() {
            Class::Reals(range) => range.map(normal).collect(),
            Class::Scales(range) => range.map(|at| state.scales[at].public()).collect(),
            Class::Simplexes(range) => range.map(dirichlet).collect(),
            Class::Matrix(at) => vec![Factor::Wishart(state.matrices[at].wishart.clone())],
            Class::Labels => return None,
        })
    }
}

impl fmt::Debug for ModelFactors {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("ModelFactors").field(&self.factorization()).finish()
    }
}

impl Factors for ModelFactors {
    fn names(&self) -> Vec<String> {
        self.target().names()
    }

    fn factorization(&self) -> String {
        match &self.0 {
            Inner::Closed { fitted, .. } => fitted.plan.factorization.clone(),
            Inner::Fallback { normals, reason } => {
                format!("{} (no closed-form updates, because {reason})", normals.factorization())
            }
        }
    }

    fn draw(&mut self, rng: &mut Stream, draws: &mut [f64]) -> Result<(), DensityError> {
        let (model, fitted, derived) = match &mut self.0 {
            Inner::Closed { model, fitted, derived } => (model, fitted, derived),
            Inner::Fallback { normals, .. } => return normals.draw(rng, draws),
        };
        let mut scratch = Default::default();
        for draw in draws.chunks_exact_mut(fitted.plan.width.max(1)) {
            fitted.draw(rng, &mut scratch, draw);
            derived.run(draw);
            for (output, (_, variable)) in model.structure().with_role(Role::Derived).enumerate() {
                draw[variable.places.clone()].copy_from_slice(derived.output(output));
            }
        }
        Ok(())
    }
}

impl Positions for ModelFactors {
    type Target = Model;

    fn target(&self) -> &Model {
        match &self.0 {
            Inner::Closed { model, .. } => model,
            Inner::Fallback { normals, .. } => normals.target(),
        }
    }

    fn positions(&self, rng: &mut Stream, count: usize) -> Result<Vec<f64>, CaviError> {
        let (model, fitted) = match &self.0 {
            Inner::Closed { model, fitted, .. } => (model, fitted),
            Inner::Fallback { normals, .. } => return normals.positions(rng, count),
        };
        let (terms, dim) = (&fitted.plan.terms, model.dim());
        let parameters: Vec<usize> = terms.classes.iter().map(|class| class.0).collect();
        let (mut whole, mut model) = (model.conditional(&parameters)?, model.clone());
        let (mut draw, mut scratch) = (vec![0.0; fitted.plan.width], Default::default());
        let (lines, mut positions) = (terms.scalar_coordinates(), Vec::with_capacity(count * dim));
        for _ in 0..count {
            let mut wanted = vec![0.0; dim];
            fitted.draw(rng, &mut scratch, &mut draw);
            whole.read(&draw, &mut wanted)?;
            let mut as_written = |position: &[f64]| -> Result<Vec<f64>, CaviError> {
                let mut written = vec![0.0; dim];
                model.constrain(position, &mut draw)?;
                whole.read(&draw, &mut written)?;
                Ok(written)
            };
            // Given its parents, each coordinate as written is a straight line in the recentred
            // one, and parents come first.
            let mut position = wanted.clone();
            lines.iter().for_each(|own| position[own.clone()].fill(0.0));
            for own in &lines {
                let low = as_written(&position)?;
                position[own.clone()].fill(1.0);
                let high = as_written(&position)?;
                own.clone()
                    .for_each(|at| position[at] = (wanted[at] - low[at]) / (high[at] - low[at]));
            }
            positions.extend(position);
        }
        Ok(positions)
    }
}
