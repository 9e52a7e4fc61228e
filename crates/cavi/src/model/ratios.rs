//! The log ratios of the posterior to closed-form factors, at fresh draws.

use faer::Mat;
use rayon::prelude::*;
use tercet_model::conjugate::{LN_TWO_PI, Matrix};
use tercet_model::linear_algebra::{cholesky, product};
use tercet_model::structure::Function;
use tercet_model::{BuildError, Model};

use super::draws::Fitted;
use super::mixture::Component;
use super::plan::{Mixture, Probability, Terms};
use super::vectors::{Precision, view};
use crate::approximation::{Task, task_stream};
use crate::density::{columns, inverse_transpose};
use crate::{CaviError, Control};

const JOB: usize = 50;

/// The model's log density at a draw. A mixture's part comes from the labels' own pass, which has
/// the rows in lanes and is some twenty times quicker than the model's at one draw.
#[derive(Clone)]
pub(super) struct Density {
    others: Function,
    outputs: usize,
}

impl Density {
    pub fn new(model: &Model, terms: &Terms) -> Result<Self, BuildError> {
        if terms.mixtures.is_empty() {
            let parameters: Vec<usize> = terms.classes.iter().map(|class| class.0).collect();
            return Ok(Self { others: model.terms_with(&parameters)?, outputs: 1 });
        }
        let is_other = |number: usize| terms.mixtures.iter().all(|own| own.variable != number);
        let variables =
            model.structure().variables.iter().enumerate().filter(|own| is_other(own.0));
        let nodes: Vec<_> = variables.filter_map(|own| own.1.log_density).collect();
        Ok(Self { others: model.function(&nodes)?, outputs: nodes.len() })
    }

    pub fn at(&mut self, terms: &Terms, draw: &[f64]) -> f64 {
        let others = self.others.run(draw);
        let mixture = |own: &Mixture| {
            components(terms, own, draw).map_or(f64::NAN, |parts| own.rows.ln_total(&parts))
        };
        (0..self.outputs).flat_map(|output| others.output(output)).sum::<f64>()
            + terms.mixtures.iter().map(mixture).sum::<f64>()
    }
}

/// A mixture's components at a draw.
fn components(terms: &Terms, mixture: &Mixture, draw: &[f64]) -> Option<Vec<Component>> {
    let reals: Vec<f64> =
        terms.reals.iter().map(|real| draw[real.0] * terms.value(real.1, draw)).collect();
    let component = |&(term, _, weight): &(usize, usize, Probability)| {
        let (term, side) = (&terms.vectors[term], mixture.rows.side);
        let (matrix, factor): (Mat<f64>, f64) = match term.precision {
            Precision::Scaled { ref matrix, monomial, .. } => {
                (view(matrix).to_owned(), terms.value(monomial, draw))
            }
            Precision::Wishart { weight, number } => {
                let mut matrix =
                    columns(&draw[terms.matrices[number].places.clone()], side).to_owned();
                if terms.matrices[number].is_inverse {
                    let root = inverse_transpose(cholesky(matrix)?.as_ref());
                    matrix = product(root.as_ref(), root.transpose());
                }
                (matrix, weight)
            }
        };
        let lower = cholesky(matrix)?;
        let root = Matrix::from_fn(side, |row, column| lower[(row, column)] * factor.sqrt());
        let weight = match weight {
            Probability::Fixed(value) => value,
            Probability::Share(share) => {
                let simplex = terms.simplexes.iter().find(|own| own.shares.contains(&share))?;
                let place = simplex.places.get(share - simplex.shares.start);
                place.map_or(1.0 - draw[simplex.places[0]], |&place| draw[place])
            }
        };
        let constant =
            weight.ln() + root.diagonal().map(|entry| entry.ln() - 0.5 * LN_TWO_PI).sum::<f64>();
        Some(Component {
            centre: (0..side).map(|row| term.blocks[0].mean(row, &reals)).collect(),
            root,
            constant,
        })
    };
    mixture.components.iter().map(component).collect()
}

impl Fitted {
    /// The log ratios at about `count` draws.
    pub fn log_ratios(
        &self,
        model: &Model,
        count: usize,
        control: Control,
    ) -> Result<Vec<f64>, CaviError> {
        let density = Density::new(model, &self.plan.terms)?;
        let job = |density: &mut Density, job: usize| {
            control.tick()?;
            let (mut rng, mut scratch) =
                (task_stream(control.seed, Task::Check, job), Default::default());
            let mut draw = vec![0.0; self.plan.width];
            let ratio = |_| {
                let own = self.draw(&mut rng, &mut scratch, &mut draw);
                density.at(&self.plan.terms, &draw) - own
            };
            Ok((0..JOB).map(ratio).collect())
        };
        let jobs = (0..count.div_ceil(JOB)).into_par_iter().map_init(|| density.clone(), job);
        Ok(jobs.collect::<Result<Vec<Vec<f64>>, CaviError>>()?.concat())
    }
}
