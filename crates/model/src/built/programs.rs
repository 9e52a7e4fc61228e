//! The programs that a model compiles, each when it is first needed.

use super::{Compiled, Form, Shared};
use crate::builder::{BuildError, Problem};
use crate::compile::{Lowering, Machine, Program, Source, Total, differentiate, schedule};
use crate::graph::{Graph, NodeId, Role, Variable};

/// A program of `inputs` values whose outputs are these nodes, each with the variable to blame.
pub(super) fn compile<'a>(
    graph: &Graph,
    source: Source<'_>,
    inputs: usize,
    outputs: impl IntoIterator<Item = (&'a str, NodeId)>,
) -> Result<Program, BuildError> {
    let mut lowering = Lowering::new(graph, source);
    let lower = |(name, node)| lowering.lower_in_full(node).map_err(|problem| problem.within(name));
    let outputs = outputs.into_iter().map(lower).collect::<Result<Vec<_>, _>>()?;
    schedule(lowering.compiled.nodes, inputs, &outputs).within_limit()
}

pub(super) fn cached(
    cell: &Compiled,
    compile: impl FnOnce() -> Result<Program, BuildError>,
) -> Result<&Program, &BuildError> {
    cell.get_or_init(compile).as_ref()
}

/// A model with a discrete parameter has no coordinates.
fn check_continuous(graph: &Graph) -> Result<(), BuildError> {
    let message = "a discrete parameter has no gradient; sample this model with `Gibbs`, or sum \
                   the parameter out with a mixture";
    let discrete = graph.with_role(Role::Parameter).find(|(_, each)| each.is_discrete);
    discrete
        .map_or(Ok(()), |(_, each)| Err(Problem::Unsupported(message.into()).within(&each.name)))
}

/// Adds a variable's part of the log density of the coordinates, Jacobian included.
fn contribute(
    lowering: &mut Lowering<'_>,
    graph: &Graph,
    index: usize,
    total: &mut Total,
) -> Result<(), Problem> {
    let Variable { log_density, coordinates, .. } = &graph.variables[index];
    let hierarchy = lowering.hierarchy(index);
    let standardised =
        coordinates.as_ref().and_then(|each| each.standardised).filter(|_| hierarchy.is_some());
    if let Some(terms) = standardised.map(|each| each.log_density).or(*log_density) {
        let lowered = lowering.lower(terms)?;
        total.add(&mut lowering.compiled, lowered, graph.nodes.size(terms));
    }
    let log_jacobian = match (hierarchy, coordinates) {
        (Some(hierarchy), _) => lowering.hierarchy_parts(hierarchy)[3],
        (None, Some(coordinates)) => lowering.lower(coordinates.log_jacobian)?,
        (None, None) => return Ok(()),
    };
    total.add(&mut lowering.compiled, log_jacobian, 1);
    Ok(())
}

impl Form {
    /// The coordinates and the settings.
    pub fn inputs(&self, shared: &Shared) -> usize {
        self.hierarchies.last().map_or(shared.dim, |last| {
            last.settings + 2 * shared.graph.variables[last.variable].shape.size()
        })
    }

    fn source(&self) -> Source<'_> {
        Source::Position(&self.hierarchies)
    }

    /// The log density, and then the gradient in each parameter.
    #[inline]
    pub fn density(&self, shared: &Shared) -> Result<&Program, &BuildError> {
        cached(&self.density, || {
            let graph = &shared.graph;
            check_continuous(graph)?;
            let mut lowering = Lowering::new(graph, self.source());
            let mut total = Total::default();
            for (index, variable) in graph.variables.iter().enumerate() {
                contribute(&mut lowering, graph, index, &mut total)
                    .map_err(|problem| problem.within(&variable.name))?;
            }
            let mut compiled = lowering.compiled;
            let sum = total.finish(&mut compiled);
            let places =
                graph.variables.iter().filter_map(|each| Some(&each.coordinates.as_ref()?.places));
            let inputs = places
                .filter(|places| !places.is_empty())
                .map(|places| compiled.input(places.start, places.len()));
            let inputs: Vec<NodeId> = inputs.collect();
            let outputs = [vec![sum], differentiate(&mut compiled, sum, &inputs)].concat();
            schedule(compiled.nodes, self.inputs(shared), &outputs).within_limit()
        })
    }

    /// Each reported variable.
    #[inline]
    pub fn report(&self, shared: &Shared) -> Result<&Program, &BuildError> {
        cached(&self.report, || {
            check_continuous(&shared.graph)?;
            let reported = shared
                .graph
                .variables
                .iter()
                .filter(|each| matches!(each.role, Role::Parameter | Role::Derived));
            compile(
                &shared.graph,
                self.source(),
                self.inputs(shared),
                reported.map(|each| (each.name.as_str(), each.node)),
            )
        })
    }

    /// For each hierarchy its standardised values, its spread and its mean, unspelt.
    pub fn hierarchy_values(&self, shared: &Shared) -> Result<&Program, &BuildError> {
        cached(&self.hierarchy_values, || {
            let (mut lowering, mut outputs) =
                (Lowering::new(&shared.graph, self.source()), Vec::new());
            for hierarchy in &self.hierarchies {
                let Variable { name, coordinates, .. } =
                    &shared.graph.variables[hierarchy.variable];
                for standardised in coordinates.iter().filter_map(|each| each.standardised) {
                    outputs.push(
                        lowering
                            .lower_in_full(standardised.standard)
                            .map_err(|e| e.within(name))?,
                    );
                    outputs.extend(&lowering.hierarchy_parts(hierarchy)[1..3]);
                }
            }
            schedule(lowering.compiled.nodes, self.inputs(shared), &outputs).within_limit()
        })
    }

    /// Names the first term that is not finite at `position`.
    pub fn explain(&self, shared: &Shared, position: &[f64], settings: &[f64]) -> Option<String> {
        let terms = || {
            // Bounds that cross show only in the Jacobian.
            shared.graph.variables.iter().flat_map(|each| {
                let log_jacobian = each.coordinates.as_ref().map(|each| each.log_jacobian);
                each.log_density.into_iter().chain(log_jacobian).map(|node| (&*each.name, node))
            })
        };
        let program = compile(&shared.graph, self.source(), self.inputs(shared), terms()).ok()?;
        let mut machine = Machine::<f64>::default();
        machine.run(&program, position, settings);
        terms().enumerate().find_map(|(output, (name, node))| {
            let values = machine.output(&program, output);
            let index = values.iter().position(|value| !value.is_finite())?;
            let place = shared.graph.nodes[node].shape.place(index);
            Some(format!("the term of `{name}` is {}{place}", values[index]))
        })
    }
}
