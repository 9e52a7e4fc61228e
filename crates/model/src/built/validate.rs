//! The checks that need a model's data.

use crate::builder::{BuildError, Problem};
use crate::compile::{Lowering, Source};
use crate::distribution::{Check, Rule};
use crate::graph::{Graph, NodeId, Op, Role, SIZE_LIMIT, Shape, Variable};

/// Finds NaN in data, constants outside their domains, and indices out of range.
pub(super) fn check(graph: &Graph, values: usize) -> Result<(), BuildError> {
    if values > 4 * SIZE_LIMIT {
        return Err(BuildError {
            variable: None,
            problem: Problem::TooLarge(Shape::Vector(values)),
        });
    }
    let mut lowering = Lowering::new(graph, Source::Position(&[]));
    let mut seen = vec![false; graph.nodes.iter().len()];
    graph.variables.iter().try_for_each(|variable| {
        check_variable(graph, variable, &mut lowering, &mut seen)
            .map_err(|problem| problem.within(&variable.name))
    })
}

fn check_variable(
    graph: &Graph,
    variable: &Variable,
    lowering: &mut Lowering<'_>,
    seen: &mut [bool],
) -> Result<(), Problem> {
    // A NaN makes a poor message anywhere else, so it is looked for first.
    let mut pending: Vec<NodeId> =
        variable.log_density.into_iter().chain([variable.value]).collect();
    let mut indexed = Vec::new();
    while let Some(id) = pending.pop() {
        if std::mem::replace(&mut seen[id.index()], true) {
            continue;
        }
        let node = &graph.nodes[id];
        pending.extend(&node.arguments);
        if node.op == Op::Take && !lowering.has_discrete_places(id) {
            indexed.push(id);
        }
        let is_nan = graph.nodes.constant(id).is_some_and(f64::is_nan).then_some((0, f64::NAN));
        if let Some((index, value)) = is_nan.or_else(|| graph.nodes.data(id)?.find(f64::is_nan)) {
            let is_own = id == variable.value && variable.role != Role::Derived;
            let subject = if is_own { "the data" } else { "some data that it uses" }.to_string();
            return Err(Problem::Value {
                subject,
                shape: node.shape,
                index,
                value,
                requirement: "a number".into(),
            });
        }
    }
    variable.checks.iter().try_for_each(|check| apply(graph, check, lowering))?;
    indexed.into_iter().try_for_each(|node| lowering.indices(node).map(drop))
}

fn apply(graph: &Graph, check: &Check, lowering: &mut Lowering<'_>) -> Result<(), Problem> {
    let bound = if let Rule::Bound(_, bound) = check.rule { bound } else { check.value };
    if !graph.is_fixed(check.value) || !graph.is_fixed(bound) {
        return Ok(());
    }
    let (value, bound) = (lowering.lower_in_full(check.value)?, lowering.lower(bound)?);
    match (lowering.compiled.values(value), lowering.compiled.values(bound)) {
        (Some(values), Some(bounds)) => {
            check.apply(values.values(), graph.nodes[check.value].shape, bounds.values())
        }
        _ => Ok(()),
    }
}
