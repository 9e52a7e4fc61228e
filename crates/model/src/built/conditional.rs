//! Some of a model's parameters given the rest.

use std::ops::Range;
use std::sync::Arc;

use super::Model;
use crate::builder::{BuildError, Problem};
use crate::compile::{Lowering, Machine, Program, Source, Total, differentiate, schedule};
use crate::density::{DensityError, LogDensity};
use crate::distribution::{Event, Law};
use crate::graph::{Graph, NodeId, Variable};
use crate::structure::Function;
use crate::transform::{CholeskyFactor, CorrelationFactor, Ordered, Simplex, Transform};

/// The density of some continuous parameters, in their unconstrained coordinates, given the values
/// of the others; see [`Model::conditional`].
#[derive(Clone)]
pub struct Conditional {
    model: Model,
    shared: Arc<Shared>,
    /// The lower and upper bound of each parameter in turn, and then the prior scale of each.
    bounds: Function,
    /// A draw, and then a position of the whole model.
    input: Vec<f64>,
    /// For the density and for the values.
    machines: [Machine<f64>; 2],
    /// Whether the density's machine has yet to read the draw.
    is_stale: bool,
}

struct Shared {
    variables: Vec<usize>,
    /// Each parameter's coordinates in the input.
    coordinates: Vec<Range<usize>>,
    density: Program,
    values: Program,
}

impl Model {
    /// The conditional of these continuous parameters, which are numbered as in
    /// [`structure`](Self::structure). Call [`Conditional::given`] before any evaluation.
    pub fn conditional(&self, variables: &[usize]) -> Result<Conditional, BuildError> {
        let (graph, width) = (self.structure(), self.width());
        let mut variables = variables.to_vec();
        variables.sort_unstable();
        variables.dedup();
        let mut coordinates = Vec::new();
        for &number in &variables {
            let continuous = graph.variables.get(number).filter(|each| !each.is_discrete);
            let Some(own) = continuous.and_then(|each| each.coordinates.as_ref()) else {
                let problem = Problem::Unknown { kind: "continuous parameter" };
                return Err(problem.within(&format!("variable {number}")));
            };
            coordinates.push(width + own.places.start..width + own.places.end);
        }
        let (inputs, source) = (width + self.shared.dim, Source::Given(&variables, width));

        let mut lowering = Lowering::new(graph, source);
        let mut sum = sum_terms(&mut lowering, graph, &variables)?;
        let free = || variables.iter().map(|&number| &graph.variables[number]);
        for (variable, own) in free().filter_map(|each| Some((each, each.coordinates.as_ref()?))) {
            let part = lowering.lower(own.log_jacobian).map_err(|e| e.within(&variable.name))?;
            sum = lowering.compiled.add(sum, part);
        }
        let mut compiled = lowering.compiled;
        let places = coordinates.iter().filter(|places| !places.is_empty());
        let leaves: Vec<_> = places.map(|each| compiled.input(each.start, each.len())).collect();
        let outputs = [vec![sum], differentiate(&mut compiled, sum, &leaves)].concat();
        let density = schedule(compiled.nodes, inputs, &outputs).within_limit()?;
        let values = free().map(|each| (each.name.as_str(), each.node));
        let values = super::programs::compile(graph, source, inputs, values)?;

        let (mut lowering, mut bounds) = (Lowering::new(graph, Source::Draw), Vec::new());
        for variable in free() {
            for (bound, none) in variable.bounds.into_iter().zip([f64::NEG_INFINITY, f64::INFINITY])
            {
                let bound = bound.map(|bound| lowering.lower(bound)).transpose();
                let bound = bound.map_err(|problem| problem.within(&variable.name))?;
                bounds.push(bound.unwrap_or_else(|| lowering.compiled.number(none)));
            }
        }
        for variable in free() {
            let scale = variable.coordinates.as_ref().and_then(|own| Some(own.standardised?.scale));
            let is_given = |&scale: &NodeId| {
                !graph.is_fixed(scale)
                    && graph.unknowns_in([scale]).iter().all(|at| !variables.contains(at))
            };
            bounds.push(match scale.filter(is_given) {
                Some(scale) => {
                    lowering.lower(scale).map_err(|problem| problem.within(&variable.name))?
                }
                None => lowering.compiled.number(f64::INFINITY),
            });
        }
        Ok(Conditional {
            model: self.clone(),
            bounds: Function::new(graph, lowering.compiled.nodes, width, &bounds),
            shared: Arc::new(Shared { variables, coordinates, density, values }),
            input: vec![0.0; inputs],
            machines: Default::default(),
            is_stale: true,
        })
    }

    /// Nodes of this model's [`structure`](Self::structure) as the outputs of a function of a draw.
    pub fn function(&self, nodes: &[NodeId]) -> Result<Function, BuildError> {
        let graph = self.structure();
        if nodes.iter().any(|node| node.index() >= graph.nodes.iter().len()) {
            return Err(BuildError { variable: None, problem: Problem::Foreign });
        }
        let mut lowering = Lowering::new(graph, Source::Draw);
        let outputs: Result<Vec<_>, _> =
            nodes.iter().map(|&at| lowering.lower_in_full(at)).collect();
        let outputs = outputs.map_err(|problem| problem.within("an expression"))?;
        Ok(Function::new(graph, lowering.compiled.nodes, self.width(), &outputs))
    }

    /// The sum of the terms of the log density that involve any of these parameters, which must be
    /// in order, as a function of a draw. It has no Jacobians.
    pub fn terms_with(&self, variables: &[usize]) -> Result<Function, BuildError> {
        let mut lowering = Lowering::new(self.structure(), Source::Draw);
        let sum = sum_terms(&mut lowering, self.structure(), variables)?;
        Ok(Function::new(self.structure(), lowering.compiled.nodes, self.width(), &[sum]))
    }
}

fn sum_terms(
    lowering: &mut Lowering<'_>,
    graph: &Graph,
    variables: &[usize],
) -> Result<NodeId, BuildError> {
    let mut total = Total::default();
    for variable in &graph.variables {
        let size = variable.log_density.map_or(0, |terms| graph.nodes.size(terms));
        let is_involved = |unknown: &usize| variables.binary_search(unknown).is_ok();
        if size > 0 && graph.unknowns_of(variable).iter().any(is_involved) {
            let terms = lowering.guarded_terms(variable).map_err(|e| e.within(&variable.name))?;
            total.add(&mut lowering.compiled, terms, size);
        }
    }
    Ok(total.finish(&mut lowering.compiled))
}

impl Conditional {
    /// The parameters, in order.
    pub fn variables(&self) -> &[usize] {
        &self.shared.variables
    }

    /// The number of coordinates of each parameter.
    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        self.shared.coordinates.iter().map(Range::len)
    }

    /// For each coordinate, the scale of its prior at `draw` if other parameters set it, and
    /// otherwise infinity.
    pub fn prior_scales(&mut self, draw: &[f64]) -> impl Iterator<Item = f64> {
        let (function, coordinates) = (self.bounds.run(draw), &self.shared.coordinates);
        coordinates.iter().enumerate().flat_map(move |(index, own)| {
            function.output(2 * coordinates.len() + index).iter().copied().cycle().take(own.len())
        })
    }

    /// Takes the other parameters' values from the start of `draw`.
    pub fn given(&mut self, draw: &[f64]) {
        let width = self.model.width();
        self.input[..width].copy_from_slice(&draw[..width]);
        self.is_stale = true;
    }

    /// Writes the parameters' values at `position` to their places in `draw`.
    pub fn write(&mut self, position: &[f64], draw: &mut [f64]) {
        self.place(position);
        let (program, machine) = (&self.shared.values, &mut self.machines[1]);
        machine.run(program, &self.input, &[]);
        for (output, &number) in self.shared.variables.iter().enumerate() {
            let places = self.model.structure().variables[number].places.clone();
            draw[places].copy_from_slice(machine.output(program, output));
        }
    }

    /// The inverse of [`write`](Self::write). A value outside its support is an error.
    pub fn read(&mut self, draw: &[f64], mut position: &mut [f64]) -> Result<(), BuildError> {
        let bounds = self.bounds.run(draw);
        for (index, &number) in self.shared.variables.iter().enumerate() {
            let variable = &self.model.structure().variables[number];
            let free;
            (free, position) = position.split_at_mut(self.shared.coordinates[index].len());
            let bounds = [0, 1].map(|side| bounds.output(2 * index + side));
            let found = unconstrain(variable, &draw[variable.places.clone()], bounds, free);
            if found.is_none() || free.iter().any(|coordinate| !coordinate.is_finite()) {
                let message = "the value is not strictly inside the prior's support";
                return Err(Problem::Unsupported(message.into()).within(&variable.name));
            }
        }
        Ok(())
    }

    fn place(&mut self, mut position: &[f64]) {
        for places in &self.shared.coordinates {
            let own;
            (own, position) = position.split_at(places.len());
            self.input[places.clone()].copy_from_slice(own);
        }
    }
}

fn unconstrain(
    variable: &Variable,
    values: &[f64],
    [lower, upper]: [&[f64]; 2],
    free: &mut [f64],
) -> Option<()> {
    let (rows, side) = variable.shape.as_row();
    let factor = || {
        let matrix = faer::Mat::from_fn(side, side, |row, column| values[row + column * side]);
        let lower = crate::linear_algebra::cholesky(matrix)?;
        Some(lower.col_iter().flat_map(|column| column.iter().copied()).collect::<Vec<_>>())
    };
    match variable.event {
        Event::Simplex => (0..rows).try_for_each(|row| {
            let own: Vec<f64> = values[row..].iter().step_by(rows).copied().collect();
            Simplex.unconstrain(&own, &mut free[row * (side - 1)..][..side - 1]).ok()
        }),
        Event::Covariance => CholeskyFactor.unconstrain(&factor()?, free).ok(),
        Event::Correlation => CorrelationFactor.unconstrain(&factor()?, free).ok(),
        Event::CorrelationFactor => CorrelationFactor.unconstrain(values, free).ok(),
        Event::Scalar | Event::Vector | Event::Counts => {
            let bounds = lower.iter().cycle().zip(upper.iter().cycle());
            let real = values.iter().zip(bounds).map(|(value, (lower, upper))| {
                let gap = |bound: &f64, gap: f64| if bound.is_finite() { gap.ln() } else { 0.0 };
                match lower.is_finite() || upper.is_finite() {
                    true => gap(lower, value - lower) - gap(upper, upper - value),
                    false => *value,
                }
            });
            let real: Vec<f64> = real.collect();
            if matches!(variable.law, Some(Law::Ordered(_))) {
                return Ordered.unconstrain(&real, free).ok();
            }
            free.copy_from_slice(&real);
            Some(())
        }
    }
}

impl LogDensity for Conditional {
    fn dim(&self) -> usize {
        self.sizes().sum()
    }

    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, DensityError> {
        if position.len() != self.dim() || gradient.len() != self.dim() {
            return Err(DensityError::new(format!("slices of {} are needed", self.dim())));
        }
        self.place(position);
        let (program, machine) = (&self.shared.density, &mut self.machines[0]);
        match std::mem::take(&mut self.is_stale) {
            true => machine.run(program, &self.input, &[]),
            false => machine.run_on_parts(program, &self.input, &self.shared.coordinates),
        }
        machine.read(program, 1, gradient);
        Ok(machine.output(program, 0)[0])
    }

    fn coordinate_names(&self) -> Vec<String> {
        let (names, width) = (self.model.coordinate_names(), self.model.width());
        self.shared
            .coordinates
            .iter()
            .cloned()
            .flatten()
            .map(|at| names[at - width].clone())
            .collect()
    }

    fn cost(&self) -> f64 {
        self.shared.density.cost()
    }
}
