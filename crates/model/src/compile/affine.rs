//! The affine analysis behind both sufficient statistics and conjugacy.
//!
//! It is a proof from the graph, which holds for every row and every value of the parameters.

use std::sync::Arc;

use super::Simplifier;
use crate::graph::{Data, Map, NodeId, Op};

/// The most nodes of one predictor that are looked at. A bound keeps compile time linear.
const NODE_LIMIT: usize = 4096;

/// A factor for each row; `None` is all ones.
pub(crate) type Weights = Option<Arc<[f64]>>;

/// How a part's source reaches the rows.
pub(crate) enum Layout {
    /// It is data, and already in the weights.
    Data,
    /// It is one value, for all rows.
    Single,
    /// Each row takes the value at its place in this index list.
    Gather(u32),
    /// This matrix multiplies it.
    Product(Data),
    /// Each row has a value of its own, made by some other operation.
    Own,
}

/// `weights · layout(source) · factor`, where the factor is a scalar.
pub(crate) struct Part {
    pub weights: Weights,
    pub layout: Layout,
    pub source: NodeId,
    pub factor: NodeId,
}

/// The array `node`, times `weights`, as a sum of parts. It is `None` as soon as a part fails
/// `is_wanted`.
pub(crate) fn analyse(
    graph: &mut Simplifier,
    node: NodeId,
    weights: Weights,
    is_wanted: impl Fn(&Layout) -> bool,
) -> Option<Vec<Part>> {
    let (rows, mut parts) = (graph.size(node), Vec::new());
    let mut pending = vec![(node, weights, graph.number(1.0))];
    for _ in 0..NODE_LIMIT {
        let Some((node, weights, factor)) = pending.pop() else { return Some(parts) };
        let times = |data: &Data| -> Weights {
            let entries = data.values().iter().cycle().take(rows);
            Some(match &weights {
                Some(weights) => {
                    entries.zip(weights.iter()).map(|(entry, weight)| entry * weight).collect()
                }
                None => entries.copied().collect(),
            })
        };
        let arguments = graph.nodes[node].arguments.clone();
        let (weights, layout, source) = match (graph.op(node), graph.values(node)) {
            (_, Some(data)) => (times(&data), Layout::Data, node),
            _ if graph.size(node) == 1 => (weights, Layout::Single, node),
            (Op::Map(map @ (Map::Add | Map::Subtract)), _) => {
                let signed = graph.scale(factor, if map == Map::Add { 1.0 } else { -1.0 });
                pending.push((arguments[1], weights.clone(), signed));
                pending.push((arguments[0], weights, factor));
                continue;
            }
            (Op::Map(Map::Multiply), _) if graph.size(arguments[1]) == 1 => {
                pending.push((arguments[0], weights, graph.multiply(factor, arguments[1])));
                continue;
            }
            (Op::Map(Map::Multiply), _) if graph.is_constant(arguments[1]) => {
                pending.push((arguments[0], times(&graph.values(arguments[1])?), factor));
                continue;
            }
            (Op::Gather(indices), _) => (weights, Layout::Gather(indices), arguments[0]),
            (Op::Product(matrix), _) => {
                let matrix = graph.nodes.tables.data[matrix as usize].clone();
                (weights, Layout::Product(matrix), arguments[0])
            }
            _ => (weights, Layout::Own, node),
        };
        is_wanted(&layout).then_some(())?;
        parts.push(Part { weights, layout, source, factor });
    }
    None
}
