//! Draws of data, from the prior or given a fit.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use crate::draws::{check_names, select, split_name};
use crate::engines::catch_panic;
use crate::error::check_count;
use crate::model::graph::{Graph, Role, Variable};
use crate::model::random::{Purpose, stream};
use crate::model::{LogDensity, Model, Simulator};
use crate::run::{MOST_DRAWS, has_room};
use crate::{Draws, Error, Fit};

/// Predictive draws from a built model.
///
/// To predict on new data, build the model again on that data, with any valid values in the place
/// of the outcomes. Its parameters take their draws from the fit by name and label. One that the
/// fit lacks is an error unless it belongs to a group declared [new](Self::new_groups).
///
/// ```
/// use tercet::prelude::*;
///
/// fn model(sites: &[&str], site_of_row: &[usize], y: &[f64]) -> Result<Model, BuildError> {
///     let m = Model::builder();
///     let spread = m.param("spread", HalfNormal::new(1.0));
///     let effect = m.params("effect", m.dimension("site", sites), Normal::new(0.0, spread));
///     m.observe("y", Normal::new(effect.at(site_of_row), 1.0), y);
///     m.build()
/// }
///
/// let fit = Run::new(Nuts::default()).sample(&model(&["a", "b"], &[0, 1, 1], &[0.2, 1.1, 0.7])?)?;
/// let next = model(&["b", "c"], &[0, 1], &[0.0; 2])?;
/// let draws = Predictor::new(&next).new_groups("site", ["c"]).posterior(&fit)?;
/// assert_eq!(draws.names(), ["y[1]", "y[2]"]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Predictor<'a> {
    model: &'a Model,
    /// Dimensions and labels.
    new_groups: Vec<(String, String)>,
    redrawn: Vec<String>,
    keep: Option<Vec<String>>,
    seed: Option<u64>,
    thin: usize,
}

impl<'a> Predictor<'a> {
    /// Predicts the observed variables of `model`.
    pub fn new(model: &'a Model) -> Self {
        Self { model, new_groups: Vec::new(), redrawn: Vec::new(), keep: None, seed: None, thin: 1 }
    }

    /// Declares labels of a dimension that the fit did not see. Their parameters are drawn from
    /// the prior, given the rest of each draw.
    pub fn new_groups(
        mut self,
        dimension: &str,
        labels: impl IntoIterator<Item: ToString>,
    ) -> Self {
        self.new_groups
            .extend(labels.into_iter().map(|label| (dimension.into(), label.to_string())));
        self
    }

    /// Draws a whole parameter from its prior, given the rest, whether or not the fit has it.
    pub fn redraw(mut self, parameter: &str) -> Self {
        self.redrawn.push(parameter.into());
        self
    }

    /// Returns these variables or values, which may be parameters, derived or observed. By default
    /// a prior prediction has all, and a posterior one the observed, if the model has any.
    pub fn keep(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { keep: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Fixes the seed, which is otherwise the fit's, or for the prior a random one.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Uses one of the fit's draws in every `thin`.
    pub fn thin(self, thin: usize) -> Self {
        Self { thin, ..self }
    }

    /// Independent draws of parameters from the prior and of data given them, as one chain.
    pub fn prior(&self, draws: usize) -> Result<Draws, Error> {
        check_count("draws", draws, 1, MOST_DRAWS)?;
        let seed = self.seed.unwrap_or_else(rand::random);
        let sources = vec![None; self.model.width()];
        let plan = self.plan(sources, None, seed)?;
        plan.collect(1, draws, |draw| draw)
    }

    /// One prediction for each of the fit's draws, in the same chains.
    pub fn posterior(&self, fit: &Fit) -> Result<Draws, Error> {
        check_count("thin", self.thin, 1, MOST_DRAWS)?;
        let (whole, plan) = (fit.draws.per_chain(), self.given(fit)?);
        let length = whole.div_ceil(self.thin);
        plan.collect(fit.draws.chains(), length, |at| at / length * whole + at % length * self.thin)
    }

    pub(crate) fn given<'f>(&self, fit: &'f Fit) -> Result<Plan<'f>, Error> {
        self.plan(self.sources(&fit.draws)?, Some(&fit.draws), self.seed.unwrap_or(fit.seed))
    }

    fn plan<'f>(
        &self,
        sources: Vec<Option<usize>>,
        draws: Option<&'f Draws>,
        seed: u64,
    ) -> Result<Plan<'f>, Error> {
        let (graph, mut names) = (self.model.structure(), self.model.names());
        let reported = names.len();
        names.extend(
            graph.with_role(Role::Observed).flat_map(|(_, each)| graph.element_names(each)),
        );
        let kept = match &self.keep {
            Some(keep) => select(&names, keep)?,
            None if draws.is_some() && names.len() > reported => (reported..names.len()).collect(),
            None => (0..names.len()).collect(),
        };
        let names: Vec<_> = kept.iter().map(|&at| std::mem::take(&mut names[at])).collect();
        check_names(&names)?;
        let is_given: Vec<_> = sources.iter().map(Option::is_some).collect();
        Ok(Plan { simulator: self.model.simulator(&is_given)?, sources, draws, kept, names, seed })
    }

    /// For each of the model's reported values, its column in `draws` if it is taken from there.
    pub(crate) fn sources(&self, draws: &Draws) -> Result<Vec<Option<usize>>, Error> {
        let graph = self.model.structure();
        let is_new = self.flag_new_groups(graph)?;
        let is_parameter =
            |name: &&String| graph.with_role(Role::Parameter).any(|each| each.1.name == **name);
        if let Some(name) = self.redrawn.iter().find(|name| !is_parameter(name)) {
            return Err(Error::Unmatched(format!("the model has no parameter `{name}` to redraw")));
        }
        let columns: HashMap<&str, usize> =
            draws.names().iter().map(String::as_str).zip(0..).collect();
        let mut sources = vec![None; self.model.width()];
        for (_, variable) in graph.with_role(Role::Parameter) {
            if self.redrawn.contains(&variable.name) {
                continue;
            }
            let rows = variable.shape.as_column().0;
            for (index, name) in graph.element_names(variable).enumerate() {
                let mut axes = variable.dimensions.into_iter().zip([index % rows, index / rows]);
                let is_new = axes.any(|(axis, at)| axis.is_some_and(|axis| is_new[axis][at]));
                let column = columns.get(name.as_str()).copied();
                if is_new == column.is_some() {
                    return Err(unmatched(graph, variable, &name, is_new, draws));
                }
                sources[variable.places.start + index] = column;
            }
            check_numbered_axes(graph, variable, &columns)?;
        }
        Ok(sources)
    }

    /// For each dimension, which of its labels are new.
    fn flag_new_groups(&self, graph: &Graph) -> Result<Vec<Vec<bool>>, Error> {
        let pairs = || self.new_groups.iter().map(|(dimension, label)| (dimension, label));
        let (mut unseen, mut flags): (HashSet<_>, _) = (pairs().collect(), Vec::new());
        for dimension in &graph.dimensions {
            let labels = dimension.labels.iter();
            flags.push(labels.map(|label| unseen.remove(&(&dimension.name, label))).collect());
        }
        match pairs().find(|pair| unseen.contains(pair)) {
            Some((dimension, label)) => Err(Error::Unmatched(format!(
                "the model has no dimension `{dimension}` with a label `{label}`; give \
                 `new_groups` the names that the new model was built with"
            ))),
            None => Ok(flags),
        }
    }
}

fn unmatched(graph: &Graph, variable: &Variable, name: &str, is_new: bool, draws: &Draws) -> Error {
    let own = &variable.name;
    let is_known = draws.names().iter().any(|name| split_name(name).0 == own);
    let dimension = variable.dimensions.into_iter().flatten().next();
    Error::Unmatched(match dimension.map(|at| &graph.dimensions[at].name) {
        _ if is_new => {
            format!("`{name}` is declared new, but the fit has it; leave it out of `new_groups`")
        }
        Some(dimension) if is_known => format!(
            "the fit has no `{name}`; correct the label, or if it is a new group of `{dimension}` \
             declare it with `Predictor::new_groups`"
        ),
        _ => format!(
            "the fit has no `{name}`; pass a model with the fit's parameters and a fit that kept \
             them, or to predict draw `{own}` from its prior with `Predictor::redraw`"
        ),
    })
}

/// Refuses a parameter that is shorter than the fit's along an axis without labels, since its
/// numbers then need not mean the same groups.
fn check_numbered_axes(
    graph: &Graph,
    variable: &Variable,
    columns: &HashMap<&str, usize>,
) -> Result<(), Error> {
    let (rows, width) = variable.shape.as_column();
    let first = |axis: usize| match variable.dimensions[axis] {
        Some(dimension) => graph.dimensions[dimension].labels.first().map_or("", String::as_str),
        None => "1",
    };
    let beyond = [
        (0, format!("{}", rows + 1)),
        (0, format!("{},{}", rows + 1, first(1))),
        (1, format!("{},{}", first(0), width + 1)),
    ];
    let numbered = beyond.into_iter().filter(|(axis, _)| variable.dimensions[*axis].is_none());
    let mut names = numbered.map(|(_, place)| format!("{}[{place}]", variable.name));
    names.find(|name| columns.contains_key(name.as_str())).map_or(Ok(()), |name| {
        Err(Error::Unmatched(format!(
            "the fit has `{name}` but the model does not; keep `{}` its size, or label its axis \
             with a dimension so that groups are matched by name",
            variable.name
        )))
    })
}

/// How to make the prediction for any draw. Each has a stream of its own, so the predictions do
/// not depend on the order or the threads in which they are made.
pub(crate) struct Plan<'a> {
    simulator: Simulator,
    sources: Vec<Option<usize>>,
    draws: Option<&'a Draws>,
    kept: Vec<usize>,
    pub names: Vec<String>,
    seed: u64,
}

impl Plan<'_> {
    /// Fills `rows` with predictions; `draw` gives the number of each row's draw.
    pub fn fill(
        &self,
        rows: &mut [f64],
        draw: impl Fn(usize) -> usize + Sync,
    ) -> Result<(), Error> {
        let rows = rows.par_chunks_mut(self.kept.len()).enumerate();
        let scratch = || (self.simulator.clone(), vec![0.0; self.sources.len()]);
        let results = rows.map_init(scratch, |(simulator, given), (number, row)| {
            let number = draw(number);
            let draw = self.draws.map_or(&[][..], |draws| draws.row(number));
            let pairs = given.iter_mut().zip(&self.sources);
            pairs.for_each(|(value, source)| *value = source.map_or(0.0, |column| draw[column]));
            let values = simulator
                .draw(given, &mut stream(self.seed, Purpose::Simulation, number as u64))?;
            row.iter_mut().zip(&self.kept).for_each(|(value, &at)| *value = values[at]);
            Ok(())
        });
        catch_panic(|| results.find_first(Result::is_err).unwrap_or(Ok(())))
    }

    fn collect(
        self,
        chains: usize,
        length: usize,
        draw: impl Fn(usize) -> usize + Sync,
    ) -> Result<Draws, Error> {
        let mut values = allocate(chains, length, self.kept.len())?;
        for (chain, values) in values.iter_mut().enumerate() {
            self.fill(values, |row| draw(chain * length + row))?;
        }
        Ok(Draws::from_checked(self.names, values, length))
    }
}

/// Chains of zeros, unless they cannot fit in memory.
pub(crate) fn allocate(chains: usize, length: usize, width: usize) -> Result<Vec<Vec<f64>>, Error> {
    let size = length.saturating_mul(width);
    let chain = |_| {
        let mut values = Vec::new();
        values.try_reserve_exact(size).ok()?;
        values.resize(size, 0.0);
        Some(values)
    };
    let fits = has_room(size.saturating_mul(chains * size_of::<f64>()));
    let all = fits.then(|| (0..chains).map(chain).collect()).flatten();
    all.ok_or(Error::OutOfMemory { draws: chains * length, width })
}

impl Fit {
    /// Draws of the observed variables of `model`, one for each draw. See [`Predictor`] for new
    /// data and new groups.
    pub fn predict(&self, model: &Model) -> Result<Draws, Error> {
        Predictor::new(model).posterior(self)
    }
}
