//! The partial derivatives of the functions that apply value by value.

use super::Simplifier;
use crate::graph::{Map, NodeId, Special};

/// The derivative of `result = map(arguments)` in argument `index`.
pub(super) fn partial(
    graph: &mut Simplifier,
    map: Map,
    result: NodeId,
    arguments: &[NodeId],
    index: usize,
) -> NodeId {
    let (a, own) = (arguments[0], arguments[index]);
    let other = *arguments.get(1 - index.min(1)).unwrap_or(&a);
    let special = |graph: &mut Simplifier, special| graph.map(Map::Special(special), &[a]);
    let over_one_plus = |graph: &mut Simplifier, value: NodeId| {
        let sum = graph.shift(value, 1.0);
        graph.reciprocal(sum)
    };
    let (left, right, factor) = match map {
        Map::Add => return graph.number(1.0),
        Map::Subtract => return graph.number(if index == 0 { 1.0 } else { -1.0 }),
        Map::Multiply | Map::Weigh => return other,
        Map::Exp => return result,
        Map::ExpM1 => return graph.map(Map::Exp, &[a]),
        Map::Ln => return graph.reciprocal(a),
        Map::Ln1p => return over_one_plus(graph, a),
        Map::LogAddExp => return graph.map(Map::Share, &[own, other, arguments[2]]),
        Map::StirlingError => return graph.map(Map::StirlingSlope, &[a]),
        Map::Special(Special::Sin) => return special(graph, Special::Cos),
        Map::Special(Special::LnGamma) => return special(graph, Special::Digamma),
        Map::Special(Special::LnPhi) => return special(graph, Special::LnPhiSlope),
        Map::Special(Special::Cos) => (special(graph, Special::Sin), graph.number(1.0), -1.0),
        Map::Special(Special::Phi) => (special(graph, Special::LnPhiSlope), result, 1.0),
        Map::Special(Special::Atan) => {
            let square = graph.multiply(a, a);
            return over_one_plus(graph, square);
        }
        Map::Ln1pSquare => {
            let square = graph.multiply(a, a);
            (over_one_plus(graph, square), a, 2.0)
        }
        Map::Reciprocal => (result, result, -1.0),
        // The reciprocal of the argument is often at hand, and that of the root never.
        Map::Sqrt => (result, graph.reciprocal(a), 0.5),
        Map::Abs => {
            let zero = graph.number(0.0);
            let (above, below) =
                (graph.map(Map::Less, &[zero, a]), graph.map(Map::Less, &[a, zero]));
            return graph.subtract(above, below);
        }
        Map::Share => {
            let rest = graph.map(Map::Share, &[arguments[1], a, arguments[2]]);
            (result, rest, if index == 0 { 1.0 } else { -1.0 })
        }
        Map::Power if index == 0 => {
            let lowered = graph.shift(other, -1.0);
            let power = graph.map(Map::Power, &[a, lowered]);
            return graph.map(Map::Weigh, &[other, power]);
        }
        Map::Power => {
            let log = graph.map(Map::Ln, &[a]);
            return graph.map(Map::Weigh, &[result, log]);
        }
        // The rest have no derivative, or are made only by this pass and after it.
        _ => return graph.number(f64::NAN),
    };
    let product = graph.multiply(left, right);
    graph.scale(product, factor)
}
