//! What can be proved of a node's values from a few levels of its graph.

use super::Simplifier;
use crate::graph::{Data, Map, NodeId, Op, Special, Whole};

/// The levels looked through. A fixed number keeps compile time linear.
const DEPTH: u32 = 6;
const ANYTHING: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);

impl Simplifier {
    /// Bounds on every value of `node` that is not NaN.
    pub fn range(&self, node: NodeId) -> (f64, f64) {
        self.range_within(node, DEPTH)
    }

    fn range_within(&self, node: NodeId, depth: u32) -> (f64, f64) {
        let of = |index: usize| match depth {
            0 => ANYTHING,
            _ => self.range_within(self.argument(node, index), depth - 1),
        };
        let hull = |a: (f64, f64), b: (f64, f64)| (a.0.min(b.0), a.1.max(b.1));
        let (low, high) = match self.op(node) {
            Op::Constant(bits) => (f64::from_bits(bits), f64::from_bits(bits)),
            Op::Data(_) => self.nodes.data(node).map_or(ANYTHING, Data::range),
            Op::Slice(start) => {
                let whole = self.argument(node, 0);
                let is_simplex = matches!(self.op(whole), Op::Whole(Whole::Simplex(_)));
                // The last value is the log Jacobian.
                if is_simplex && start as usize + self.size(node) < self.size(whole) {
                    (0.0, 1.0)
                } else {
                    of(0)
                }
            }
            Op::Gather(_) => of(0),
            Op::Assemble { .. } | Op::Whole(Whole::Recurrence) => {
                let count = self.nodes[node].arguments.len();
                let is_not_negative = count <= 3 && (0..count).all(|index| of(index).0 >= 0.0);
                if is_not_negative { (0.0, f64::INFINITY) } else { ANYTHING }
            }
            Op::Map(Map::Exp | Map::Sqrt | Map::Abs) => (0.0, f64::INFINITY),
            Op::Map(Map::Share | Map::Less | Map::Special(Special::Phi)) => (0.0, 1.0),
            Op::Map(Map::LogAddExp) => (of(0).0.max(of(1).0), f64::INFINITY),
            Op::Map(Map::Reciprocal) if of(0).0 >= 0.0 => (0.0, f64::INFINITY),
            Op::Map(Map::Select) => hull(of(1), of(2)),
            Op::Map(map @ (Map::Add | Map::Subtract | Map::Multiply)) => {
                match (map, of(0), of(1)) {
                    (Map::Add, a, b) => (a.0 + b.0, a.1 + b.1),
                    (Map::Subtract, a, b) => (a.0 - b.1, a.1 - b.0),
                    (_, a, b) if a.0 >= 0.0 && b.0 >= 0.0 => (a.0 * b.0, a.1 * b.1),
                    _ if self.argument(node, 0) == self.argument(node, 1) => (0.0, f64::INFINITY),
                    _ => ANYTHING,
                }
            }
            _ => ANYTHING,
        };
        if low <= high { (low, high) } else { ANYTHING }
    }

    /// Whether `node` is finite at any position of moderate size.
    pub fn is_surely_finite(&self, node: NodeId) -> bool {
        self.is_finite_within(node, DEPTH)
    }

    fn is_finite_within(&self, node: NodeId, depth: u32) -> bool {
        let is_finite = |data: &Data| data.range().0.is_finite() && data.range().1.is_finite();
        match self.op(node) {
            Op::Input(_) | Op::Map(Map::Share | Map::MinorShare | Map::Less) => true,
            Op::Constant(bits) => f64::from_bits(bits).is_finite(),
            Op::Data(_) => self.nodes.data(node).is_some_and(is_finite),
            Op::Product(matrix) if !is_finite(&self.nodes.tables.data[matrix as usize]) => false,
            Op::Map(Map::Add | Map::Subtract | Map::Multiply | Map::LogAddExp)
            | Op::Slice(_)
            | Op::Gather(_)
            | Op::Product(_) => {
                depth > 0
                    && self.nodes[node]
                        .arguments
                        .iter()
                        .all(|&each| self.is_finite_within(each, depth - 1))
            }
            _ => false,
        }
    }
}
