//! The sum of a density's terms, each part summed where it is cheapest.

use rustc_hash::FxHashMap;

use super::Simplifier;
use super::collapse::collapse;
use super::repeats::count_repeats;
use crate::graph::{Map, NodeId, Op};

/// The additions of one term that are taken apart. A bound keeps compile time linear.
const SPLIT_LIMIT: usize = 32;
/// Shorter arrays are not worth searching for structure.
const STRUCTURE_LENGTH: usize = 32;

/// A sum of scalars, with its constants gathered and like parts merged.
#[derive(Default)]
pub(crate) struct Total {
    constant: f64,
    parts: Vec<(NodeId, f64)>,
    places: FxHashMap<NodeId, usize>,
}

impl Total {
    /// Adds the `size` values of `term`.
    pub fn add(&mut self, graph: &mut Simplifier, term: NodeId, size: usize) {
        let mut splits = 0;
        let mut pending = if size == 0 { Vec::new() } else { vec![(term, graph.number(1.0))] };
        while let Some((node, factor)) = pending.pop() {
            splits += 1;
            if let Some((array, scalar)) = graph.as_scaled(node) {
                pending.push((array, graph.multiply(factor, scalar)));
            } else if let Op::Map(map @ (Map::Add | Map::Subtract)) = graph.op(node)
                && graph.size(node) > 1
                && splits < SPLIT_LIMIT
            {
                let signed = graph.scale(factor, if map == Map::Add { 1.0 } else { -1.0 });
                pending
                    .extend([(graph.argument(node, 1), signed), (graph.argument(node, 0), factor)]);
            } else {
                let part = structured_sum(graph, node).unwrap_or_else(|| graph.sum(node, size));
                let part = graph.multiply(part, factor);
                self.add_scalar(graph, part, 1.0, SPLIT_LIMIT.ilog2());
            }
        }
    }

    /// Adds `weight·node`, looking through `depth` levels of additions and constant factors.
    fn add_scalar(&mut self, graph: &Simplifier, node: NodeId, weight: f64, depth: u32) {
        let argument = |index| graph.argument(node, index);
        match graph.op(node) {
            Op::Constant(bits) => self.constant += weight * f64::from_bits(bits),
            Op::Map(map @ (Map::Add | Map::Subtract)) if depth > 0 => {
                self.add_scalar(graph, argument(0), weight, depth - 1);
                self.add_scalar(
                    graph,
                    argument(1),
                    if map == Map::Add { weight } else { -weight },
                    depth - 1,
                );
            }
            op => {
                let is_product = op == Op::Map(Map::Multiply) && depth > 0;
                let factor = is_product.then(|| graph.nodes.constant(argument(1))).flatten();
                if let Some(factor) = factor.filter(|factor| factor.is_normal()) {
                    return self.add_scalar(graph, argument(0), weight * factor, depth - 1);
                }
                let place = *self.places.entry(node).or_insert(self.parts.len());
                match self.parts.get_mut(place) {
                    Some(part) => part.1 += weight,
                    None => self.parts.push((node, weight)),
                }
            }
        }
    }

    pub fn finish(self, graph: &mut Simplifier) -> NodeId {
        let constant = graph.number(self.constant);
        self.parts.into_iter().fold(constant, |sum, (node, weight)| {
            let part = graph.scale(node, weight);
            graph.add(sum, part)
        })
    }
}

/// A cheaper form of the sum of a long array, if it has one.
fn structured_sum(graph: &mut Simplifier, node: NodeId) -> Option<NodeId> {
    if graph.size(node) < STRUCTURE_LENGTH || graph.is_constant(node) {
        return None;
    }
    collapse(graph, node).or_else(|| count_repeats(graph, node))
}
