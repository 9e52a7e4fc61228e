//! Algebra on value-by-value operations.
//!
//! Scalar factors move outwards, so that they leave loops; functions of group effects are taken
//! before indexing; and logarithms cancel against what made their argument, which is what keeps
//! densities accurate at the edges of a transform.

use smallvec::SmallVec;

use super::Simplifier;
use crate::graph::{Map, NodeId, Op, Special};

/// How far a function is pushed into a chain of others. A bound keeps the stack shallow.
const NESTING_LIMIT: u32 = 8;

impl Simplifier {
    pub fn map(&mut self, map: Map, arguments: &[NodeId]) -> NodeId {
        let mut arguments: SmallVec<[NodeId; 4]> = arguments.into();
        if matches!(map, Map::Add | Map::Multiply | Map::MinorShare) {
            // Arrays before scalars, and constants last.
            arguments.sort_by_key(|&node| (self.size(node) == 1, self.is_constant(node), node));
        }
        let size =
            arguments.iter().map(|&node| self.size(node)).find(|&size| size != 1).unwrap_or(1);
        let are_constant = arguments.iter().all(|&node| self.is_constant(node));
        let hoisted = self.hoist_gather(map, &arguments, size);
        let rewritten = hoisted.or_else(|| match (map, &arguments[..]) {
            (Map::LogAddExp | Map::Share, &[a, b]) => {
                let minor = self.map(Map::MinorShare, &[a, b]);
                Some(self.map(map, &[a, b, minor]))
            }
            (Map::Divide, _) if are_constant => None,
            (_, &[a]) if self.nesting < NESTING_LIMIT => {
                self.nesting += 1;
                let rewritten = self.rewrite_unary(map, a);
                self.nesting -= 1;
                rewritten
            }
            (Map::Multiply, &[a, b]) => self.rewrite_product(a, b),
            (_, &[a, b]) => self.rewrite_binary(map, a, b),
            (Map::Select, &[condition, yes, no]) => {
                let condition = self.values(condition)?;
                let is_never = condition.find(|value| value != 0.0).is_none();
                condition.find(|value| value == 0.0).map_or(Some(yes), |_| is_never.then_some(no))
            }
            _ => None,
        });
        rewritten.unwrap_or_else(|| self.emit(Op::Map(map), &arguments, size))
    }

    /// `f(v[index], scalar)` as `f(v, scalar)[index]`, if `v` is the shorter.
    fn hoist_gather(&mut self, map: Map, arguments: &[NodeId], size: usize) -> Option<NodeId> {
        let mut shared = None;
        let mut sources: SmallVec<[NodeId; 4]> = arguments.into();
        for source in sources.iter_mut().filter(|source| self.size(**source) != 1) {
            let Op::Gather(indices) = self.op(*source) else { return None };
            *source = self.argument(*source, 0);
            let own = (indices, self.size(*source));
            (own.1 < size && *shared.get_or_insert(own) == own).then_some(())?;
        }
        let indices = self.nodes.indices(shared?.0).clone();
        let result = self.map(map, &sources);
        Some(self.gather(result, indices))
    }

    /// The operation and arguments of a value-by-value node.
    fn parts(&self, node: NodeId) -> Option<(Map, [NodeId; 3])> {
        let (Op::Map(map), arguments) = (self.op(node), &self.nodes[node].arguments) else {
            return None;
        };
        Some((map, [0, 1, 2].map(|index| *arguments.get(index).unwrap_or(&node))))
    }

    /// `1 - node` without cancellation, if it is a probability of a kind that allows that.
    fn complement(&mut self, node: NodeId) -> Option<NodeId> {
        Some(match self.parts(node)? {
            (Map::Share, [a, b, minor]) => self.map(Map::Share, &[b, a, minor]),
            (phi @ Map::Special(Special::Phi), [a, ..]) => {
                let negated = self.scale(a, -1.0);
                self.map(phi, &[negated])
            }
            // A parameter between some constant and 1.
            (Map::Add, [scaled, lower, _]) => {
                let (Map::Multiply, [share, width, _]) = self.parts(scaled)? else { return None };
                let reaches_one =
                    self.nodes.constant(width)? == 1.0 - self.nodes.constant(lower)?;
                (reaches_one && self.op(share) == Op::Map(Map::Share)).then_some(())?;
                let rest = self.complement(share)?;
                self.multiply(rest, width)
            }
            _ => return None,
        })
    }

    fn rewrite_unary(&mut self, map: Map, argument: NodeId) -> Option<NodeId> {
        let (inner, [a, b, c]) = self.parts(argument)?;
        let scaled = |this: &mut Self, map: Map, node: NodeId, factor: f64| {
            let value = this.map(map, &[node]);
            this.scale(value, factor)
        };
        let is_bounded =
            |share, width| self.op(share) == Op::Map(Map::Share) && self.size(width) == 1;
        let is_weighted =
            self.size(b) == 1 && self.nodes.data(a).is_some_and(|weights| weights.range().0 > 0.0);
        Some(match (map, inner) {
            (Map::Ln, Map::Exp) | (Map::Reciprocal, Map::Reciprocal) => a,
            // A scale times known weights leaves the rows, which lets their squares collapse.
            (Map::Ln | Map::Sqrt | Map::Reciprocal, Map::Multiply) if is_weighted => {
                let (weights, scale) = (self.map(map, &[a]), self.map(map, &[b]));
                self.map(if map == Map::Ln { Map::Add } else { Map::Multiply }, &[weights, scale])
            }
            (Map::Ln, Map::Sqrt) => scaled(self, Map::Ln, a, 0.5),
            (Map::Ln, Map::Reciprocal) => scaled(self, Map::Ln, a, -1.0),
            (Map::Ln, Map::Special(Special::Phi)) => self.map(Map::Special(Special::LnPhi), &[a]),
            (Map::Ln, Map::Share) => {
                let (gap, zero) = (self.subtract(b, a), self.number(0.0));
                let softplus = self.map(Map::LogAddExp, &[gap, zero, c]);
                self.scale(softplus, -1.0)
            }
            (Map::Ln, Map::Multiply) if self.op(a) == Op::Map(Map::Exp) && self.is_constant(b) => {
                let offset = self.map(Map::Ln, &[b]);
                self.add(self.argument(a, 0), offset)
            }
            // A parameter between 0 and some bound.
            (Map::Ln, Map::Multiply) if is_bounded(a, b) || is_bounded(b, a) => {
                let (first, second) = (self.map(Map::Ln, &[a]), self.map(Map::Ln, &[b]));
                self.add(first, second)
            }
            (Map::Ln1p, Map::Multiply) if self.nodes.constant(b) == Some(-1.0) => {
                let complement = self.complement(a)?;
                self.map(Map::Ln, &[complement])
            }
            (Map::Reciprocal, Map::Sqrt) => {
                let reciprocal = self.reciprocal(a);
                self.map(Map::Sqrt, &[reciprocal])
            }
            // A scalar's own `exp` is usually wanted too, and an array's seldom.
            (Map::Reciprocal, Map::Exp) if self.size(a) > 1 => self.power_of_exp(a, -1.0),
            _ => return None,
        })
    }

    fn power_of_exp(&mut self, exponent: NodeId, power: f64) -> NodeId {
        let exponent = self.scale(exponent, power);
        self.map(Map::Exp, &[exponent])
    }

    fn rewrite_product(&mut self, a: NodeId, b: NodeId) -> Option<NodeId> {
        if self.nodes.constant(b) == Some(1.0) {
            return Some(a);
        }
        for (scaled, other) in [(a, b), (b, a)] {
            let Some((array, scalar)) = self.as_scaled(scaled) else { continue };
            let (array, scalar) = match self.size(other) {
                1 => (array, self.multiply(scalar, other)),
                _ => (self.multiply(array, other), scalar),
            };
            return Some(self.multiply(array, scalar));
        }
        Some(match self.parts(a)? {
            (Map::Sqrt, [square, ..]) if a == b => square,
            (Map::Exp, [exponent, ..]) if a == b && self.size(a) > 1 => {
                self.power_of_exp(exponent, 2.0)
            }
            (Map::Multiply, [value, factor, _]) => {
                self.scale(value, self.nodes.constant(factor)? * self.nodes.constant(b)?)
            }
            _ => return None,
        })
    }

    fn rewrite_binary(&mut self, map: Map, a: NodeId, b: NodeId) -> Option<NodeId> {
        Some(match (map, self.nodes.constant(a), self.nodes.constant(b)) {
            (Map::Add | Map::Subtract, _, Some(0.0)) => a,
            (Map::Add, Some(0.0), _) => b,
            (Map::Subtract, Some(0.0), _) => self.scale(b, -1.0),
            (Map::Subtract, Some(1.0), _) => self.complement(b)?,
            (Map::Subtract, ..) if self.size(b) == 1 && self.as_scaled(a).is_some() => {
                let negated = self.scale(b, -1.0);
                self.add(a, negated)
            }
            (Map::Add | Map::Subtract, ..) => {
                // The constants of a density gather into one, beside its scaled array.
                let (Map::Add, [array, scalar, _]) = self.parts(a)? else { return None };
                (self.size(b) == 1 && self.size(scalar) == 1).then(|| self.as_scaled(array))??;
                let scalar = self.map(map, &[scalar, b]);
                self.add(array, scalar)
            }
            (Map::Divide, ..) => {
                let reciprocal = self.reciprocal(b);
                self.multiply(a, reciprocal)
            }
            (Map::Weigh, Some(0.0), _) => a,
            (Map::Weigh, ..) => {
                let has_no_zero =
                    self.values(a).is_some_and(|data| data.values().iter().all(|&v| v != 0.0));
                (has_no_zero || self.is_surely_finite(b)).then(|| self.multiply(a, b))?
            }
            (Map::Power, _, Some(0.0)) => self.number(1.0),
            (Map::Power, _, Some(0.5)) => self.map(Map::Sqrt, &[a]),
            (Map::Power, _, Some(power @ -8.0..=8.0)) if power == power.round() => {
                let base = if power < 0.0 { self.reciprocal(a) } else { a };
                (1..power.abs() as u32).fold(base, |product, _| self.multiply(product, base))
            }
            (Map::Power, ..) if self.range(a).0 > 0.0 || self.op(a) == Op::Map(Map::Exp) => {
                let log = self.map(Map::Ln, &[a]);
                let exponent = self.multiply(log, b);
                self.map(Map::Exp, &[exponent])
            }
            (Map::Require, ..) if self.range(a).1 <= self.range(b).0 => self.number(0.0),
            (Map::Less, ..) if self.range(b).1 <= self.range(a).0 => self.number(0.0),
            _ => return None,
        })
    }
}
