//! The log likelihood of each observation, for a batch of draws at a time.

use rayon::prelude::*;

use crate::engines::catch_panic;
use crate::error::check_count;
use crate::model::graph::{Graph, Role, SIZE_LIMIT, Shape, Variable};
use crate::model::{Evaluation, LANES, Lanes, Model};
use crate::predict::allocate;
use crate::{Draws, Error, Fit, Predictor};

type Function<'a> = &'a (dyn Fn(&[f64], &mut [f64]) + Sync);

#[derive(Clone)]
enum Source<'a> {
    /// With the column of the draws that each input comes from.
    Model {
        graph: &'a Graph,
        evaluation: Box<Evaluation>,
        columns: Vec<(usize, usize)>,
        inputs: Vec<Lanes>,
    },
    Function(Function<'a>, Vec<f64>),
}

/// Each thread works on a clone.
#[derive(Clone)]
pub(crate) struct Pointwise<'a> {
    pub draws: &'a Draws,
    pub rows: usize,
    source: Source<'a>,
}

/// The observed variables, each in the shape of its terms: one for each value, row or series.
pub(crate) fn terms_of(graph: &Graph) -> Vec<Variable> {
    let terms = graph.with_role(Role::Observed).map(|(_, variable)| {
        let mut terms = variable.clone();
        let count = variable.log_density.map_or(0, |node| graph.nodes.size(node));
        if count != variable.shape.size() {
            let is_by_row = count == variable.shape.as_column().0;
            terms.shape = if count == 1 { Shape::Scalar } else { Shape::Vector(count) };
            terms.dimensions = [variable.dimensions[0].filter(|_| is_by_row), None];
        }
        terms
    });
    terms.collect()
}

/// The data of an observed variable.
pub(crate) fn observed_values(model: &Model, variable: &Variable) -> Result<Vec<f64>, Error> {
    let mut values = vec![0.0; variable.shape.size()];
    model.evaluation(&[variable.value])?.evaluate(&vec![0.0; model.width()], &mut values)?;
    Ok(values)
}

impl<'a> Pointwise<'a> {
    pub fn of_model(draws: &'a Draws, model: &'a Model) -> Result<Self, Error> {
        let graph = model.structure();
        let terms = graph.with_role(Role::Observed).filter_map(|(_, each)| each.log_density);
        let evaluation = Box::new(model.evaluation(&terms.collect::<Vec<_>>())?);
        let rows = evaluation.size();
        if rows == 0 {
            return Err(Error::setting("model", "observes no data, so it has no likelihood"));
        }
        let sources = Predictor::new(model).sources(draws)?.into_iter().enumerate();
        let columns = sources.filter_map(|(input, column)| Some((input, column?))).collect();
        let inputs = vec![Lanes::ZERO; model.width()];
        Ok(Self { draws, rows, source: Source::Model { graph, evaluation, columns, inputs } })
    }

    pub fn of_function(
        draws: &'a Draws,
        rows: usize,
        function: Function<'a>,
    ) -> Result<Self, Error> {
        check_count("rows", rows, 1, SIZE_LIMIT)?;
        Ok(Self { draws, rows, source: Source::Function(function, vec![0.0; rows]) })
    }

    fn names(&self) -> Vec<String> {
        match &self.source {
            Source::Model { graph, .. } => {
                terms_of(graph).iter().flat_map(|terms| graph.element_names(terms)).collect()
            }
            Source::Function(..) => (1..=self.rows).map(|row| format!("row {row}")).collect(),
        }
    }

    pub fn name(&self, row: usize) -> String {
        self.names().swap_remove(row)
    }

    /// Writes every row's log likelihood at the draws from number `first`, one to a lane. Spare
    /// lanes repeat the last draw.
    pub fn evaluate(&mut self, first: usize, results: &mut [Lanes]) -> Result<(), Error> {
        let last = self.draws.total() - 1;
        let draws: [_; LANES] = std::array::from_fn(|lane| self.draws.row(last.min(first + lane)));
        match &mut self.source {
            Source::Model { evaluation, columns, inputs, .. } => {
                for &(input, column) in columns.iter() {
                    inputs[input] = Lanes(draws.map(|draw| draw[column]));
                }
                evaluation.evaluate_batch(inputs, results)?;
            }
            Source::Function(function, values) => {
                for (lane, draw) in draws.into_iter().enumerate() {
                    // NaN shows up a row that the function forgets to write.
                    values.fill(f64::NAN);
                    function(draw, values);
                    results
                        .iter_mut()
                        .zip(&*values)
                        .for_each(|(lanes, &value)| lanes[lane] = value);
                }
            }
        }
        Ok(())
    }

    /// Fills `values` with the log likelihoods of the draws from number `first`, one after another.
    pub fn fill(&self, first: usize, values: &mut [f64]) -> Result<(), Error> {
        let batches = values.par_chunks_mut(LANES * self.rows).enumerate();
        let scratch = || (self.clone(), vec![Lanes::ZERO; self.rows]);
        let results = batches.map_init(scratch, |(own, lanes), (batch, values)| {
            own.evaluate(first + LANES * batch, lanes)?;
            crate::model::evaluate::unpack(lanes, values);
            Ok(())
        });
        catch_panic(|| results.find_first(Result::is_err).unwrap_or(Ok(())))
    }
}

impl Fit {
    /// The log likelihood of each value or row of each observed variable of `model`, at every
    /// draw. This is the large matrix that [`loo`](Self::loo) does without.
    pub fn log_likelihood(&self, model: &Model) -> Result<Draws, Error> {
        let (pointwise, length) =
            (Pointwise::of_model(&self.draws, model)?, self.draws.per_chain());
        let mut chains = allocate(self.draws.chains(), length, pointwise.rows)?;
        for (chain, values) in chains.iter_mut().enumerate() {
            pointwise.fill(chain * length, values)?;
        }
        Draws::new(pointwise.names(), chains)
    }
}
