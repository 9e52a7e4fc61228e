//! The sum of a density's terms, each part summed where it is cheapest.

use super::Simplifier;
use super::collapse::collapse;
use super::repeats::count_repeats;
use crate::graph::{Map, NodeId, Op};

/// The additions of one term that are taken apart. A bound keeps compile time linear.
const SPLIT_LIMIT: usize = 32;
/// Shorter arrays are not worth searching for structure.
const STRUCTURE_LENGTH: usize = 32;

/// The sum of the `size` values of `term`.
pub(crate) fn total(graph: &mut Simplifier, term: NodeId, size: usize) -> NodeId {
    let (mut sum, mut splits) = (graph.number(0.0), 0);
    let mut pending = vec![(term, graph.number(1.0))];
    while let Some((node, factor)) = pending.pop() {
        splits += 1;
        if let Some((array, scalar)) = graph.as_scaled(node) {
            pending.push((array, graph.multiply(factor, scalar)));
        } else if let Op::Map(map @ (Map::Add | Map::Subtract)) = graph.op(node)
            && graph.size(node) > 1
            && splits < SPLIT_LIMIT
        {
            let signed = graph.scale(factor, if map == Map::Add { 1.0 } else { -1.0 });
            pending.extend([(graph.argument(node, 1), signed), (graph.argument(node, 0), factor)]);
        } else {
            let part = structured_sum(graph, node).unwrap_or_else(|| graph.sum(node, size));
            let part = graph.multiply(part, factor);
            sum = graph.add(sum, part);
        }
    }
    sum
}

/// A cheaper form of the sum of a long array, if it has one.
fn structured_sum(graph: &mut Simplifier, node: NodeId) -> Option<NodeId> {
    if graph.size(node) < STRUCTURE_LENGTH || graph.is_constant(node) {
        return None;
    }
    collapse(graph, node).or_else(|| count_repeats(graph, node))
}
