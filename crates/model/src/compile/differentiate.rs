//! Reverse-mode differentiation, as more nodes of the same graph.

use super::Simplifier;
use super::partials::partial;
use crate::graph::{Map, NodeId, Op, Reduce, Whole};

/// A gather of under one value in so many returns its adjoint value by value.
const SPARSE_GATHER: usize = 32;

/// The derivative of the total with respect to a node, or to its values from `start` on.
#[derive(Clone, Copy)]
struct Adjoint {
    node: NodeId,
    /// Whether it may be exactly zero for a value that was never used, which may be infinite or
    /// NaN. Its products must then keep that zero.
    has_gaps: bool,
    /// Whether it may be infinite where the value is finite, as at the root of zero. Zeros in the
    /// data that the value was made from must then cancel it.
    has_poles: bool,
}

#[derive(Clone, Default)]
struct Received {
    whole: Option<Adjoint>,
    /// From slices: the start, and the spelt-out adjoint.
    pieces: Vec<(usize, Adjoint)>,
}

struct Sweep<'a> {
    graph: &'a mut Simplifier,
    received: Vec<Received>,
    /// Whether each node depends on the inputs in a way that has a derivative.
    is_active: Vec<bool>,
}

/// The gradient of the scalar `total` in each of `inputs`, spelt out.
pub(crate) fn differentiate(
    graph: &mut Simplifier,
    total: NodeId,
    inputs: &[NodeId],
) -> Vec<NodeId> {
    let count = graph.nodes.iter().len();
    let mut is_active = vec![false; count];
    inputs.iter().for_each(|input| is_active[input.index()] = true);
    for (id, node) in graph.nodes.iter() {
        let is_flat = matches!(
            node.op,
            Op::Map(Map::Less | Map::Require | Map::Shift | Map::MinorShare)
                | Op::Reduce(Reduce::Shift)
        );
        is_active[id.index()] |=
            !is_flat && node.arguments.iter().any(|each| is_active[each.index()]);
    }
    let seed = Adjoint { node: graph.number(1.0), has_gaps: false, has_poles: false };
    let mut sweep = Sweep { graph, received: vec![Received::default(); count], is_active };
    sweep.give(total, seed);
    for node in (0..count as u32).rev().map(NodeId) {
        if !matches!(sweep.graph.op(node), Op::Input(_))
            && let Some(adjoint) = sweep.collect(node)
        {
            sweep.propagate(node, adjoint);
        }
    }
    let gradient = |&input: &NodeId| {
        let adjoint =
            sweep.collect(input).map_or_else(|| sweep.graph.number(0.0), |adjoint| adjoint.node);
        sweep.graph.spelt_out(adjoint, sweep.graph.size(input))
    };
    inputs.iter().map(gradient).collect()
}

impl Sweep<'_> {
    fn join(&mut self, first: Option<Adjoint>, second: Adjoint) -> Adjoint {
        first.map_or(second, |first| Adjoint {
            node: self.graph.add(first.node, second.node),
            has_gaps: first.has_gaps && second.has_gaps,
            has_poles: first.has_poles || second.has_poles,
        })
    }

    fn give(&mut self, node: NodeId, adjoint: Adjoint) {
        if self.is_active[node.index()] {
            self.received[node.index()].whole =
                Some(self.join(self.received[node.index()].whole, adjoint));
        }
    }

    fn collect(&mut self, node: NodeId) -> Option<Adjoint> {
        let Received { whole, pieces } = std::mem::take(&mut self.received[node.index()]);
        if pieces.is_empty() {
            return whole;
        }
        let placed = pieces.iter().map(|(start, piece)| (*start, piece.node)).collect();
        let assembled = self.graph.assemble(placed, self.graph.size(node));
        let is_tiled = matches!(self.graph.op(assembled), Op::Assemble { is_tiled: true, .. });
        let has_gaps = !is_tiled || pieces.iter().any(|(_, piece)| piece.has_gaps);
        let has_poles = pieces.iter().any(|(_, piece)| piece.has_poles);
        Some(self.join(whole, Adjoint { node: assembled, has_gaps, has_poles }))
    }

    fn times(&mut self, adjoint: Adjoint, partial: NodeId) -> Adjoint {
        if adjoint.has_poles
            && self.graph.is_constant(partial)
            && self.graph.is_surely_finite(partial)
        {
            return Adjoint {
                node: self.graph.map(Map::Weigh, &[partial, adjoint.node]),
                ..adjoint
            };
        }
        let map = if adjoint.has_gaps { Map::Weigh } else { Map::Multiply };
        Adjoint { node: self.graph.map(map, &[adjoint.node, partial]), ..adjoint }
    }

    fn propagate(&mut self, node: NodeId, adjoint: Adjoint) {
        let (arguments, size) = (self.graph.nodes[node].arguments.clone(), self.graph.size(node));
        let first_size = arguments.first().map_or(0, |&first| self.graph.size(first));
        let with = |node: NodeId| Adjoint { node, ..adjoint };
        match self.graph.op(node) {
            Op::Map(map) => self.through_map(map, node, &arguments, adjoint),
            Op::Reduce(Reduce::Sum) => self.give(arguments[0], adjoint),
            Op::Reduce(Reduce::Dot) => self.through_map(Map::Multiply, node, &arguments, adjoint),
            Op::Reduce(Reduce::SumLn) => self.through_map(Map::Ln, node, &arguments, adjoint),
            Op::Reduce(Reduce::SumLogAddExp) => {
                self.through_map(Map::LogAddExp, node, &arguments, adjoint)
            }
            Op::Slice(start) => {
                let piece = with(self.graph.spelt_out(adjoint.node, size));
                self.received[arguments[0].index()].pieces.push((start as usize, piece));
            }
            Op::Assemble { starts, .. } => {
                for (&piece, &start) in
                    arguments.iter().zip(self.graph.nodes.indices(starts).clone().iter())
                {
                    let part =
                        self.graph.slice(adjoint.node, start as usize, self.graph.size(piece));
                    self.give(piece, with(part));
                }
            }
            // A row taken from a large matrix must not cost an array of the matrix's size.
            Op::Gather(indices) if size * SPARSE_GATHER < first_size => {
                for (place, &index) in self.graph.nodes.indices(indices).clone().iter().enumerate()
                {
                    let piece = with(self.graph.slice(adjoint.node, place, 1));
                    self.received[arguments[0].index()].pieces.push((index as usize, piece));
                }
            }
            Op::Gather(indices) => {
                let mut is_used = vec![false; first_size];
                self.graph
                    .nodes
                    .indices(indices)
                    .iter()
                    .for_each(|&index| is_used[index as usize] = true);
                let node = self.graph.scatter(adjoint.node, indices, first_size);
                let has_gaps = adjoint.has_gaps || is_used.contains(&false);
                self.give(arguments[0], Adjoint { node, has_gaps, ..adjoint });
            }
            Op::Scatter(indices) => {
                let gathered =
                    self.graph.gather(adjoint.node, self.graph.nodes.indices(indices).clone());
                self.give(arguments[0], with(gathered));
            }
            Op::Product(matrix) => {
                let product = self.graph.product(matrix, (size, first_size), true, adjoint.node);
                self.give(arguments[0], with(product));
            }
            Op::Whole(whole) => self.through_whole(whole, node, &arguments, adjoint),
            _ => {}
        }
    }

    /// `node` is `map` of `arguments`, or the sum of that.
    fn through_map(&mut self, map: Map, node: NodeId, arguments: &[NodeId], adjoint: Adjoint) {
        let size = arguments.iter().map(|&each| self.graph.size(each)).max().unwrap_or(1);
        let is_square = map == Map::Multiply && arguments[0] == arguments[1];
        for (index, &argument) in arguments.iter().enumerate().skip(usize::from(is_square)) {
            if !self.is_active[argument.index()] || map == Map::Select && index == 0 {
                continue;
            }
            let mut share = if map == Map::Select {
                let mut sides = [self.graph.number(0.0); 2];
                sides[index - 1] = adjoint.node;
                Adjoint {
                    node: self.graph.map(map, &[arguments[0], sides[0], sides[1]]),
                    has_gaps: true,
                    ..adjoint
                }
            } else {
                let partial = partial(self.graph, map, node, arguments, index);
                let partial = if is_square { self.graph.scale(partial, 2.0) } else { partial };
                self.times(adjoint, partial)
            };
            share.has_gaps |= map == Map::Weigh && index == 1;
            share.has_poles |= matches!(map, Map::Sqrt | Map::Power) && index == 0;
            if self.graph.size(argument) == 1 {
                share.node = self.graph.sum(share.node, size);
            }
            self.give(argument, share);
        }
    }

    fn through_whole(
        &mut self,
        whole: Whole,
        node: NodeId,
        arguments: &[NodeId],
        adjoint: Adjoint,
    ) {
        let graph = &mut *self.graph;
        let size = graph.size(node);
        let sizes: Vec<usize> = arguments.iter().map(|&each| graph.size(each)).collect();
        let product = |graph: &mut Simplifier,
                       factors: [NodeId; 2],
                       transposed,
                       (rows, inner, columns): (usize, usize, usize)| {
            let op = Whole::MatrixProduct { rows: rows as u32, transposed, inner: inner as u32 };
            let factors = [
                graph.spelt_out(factors[0], rows * inner),
                graph.spelt_out(factors[1], inner * columns),
            ];
            graph.emit(Op::Whole(op), &factors, rows * columns)
        };
        let split = |graph: &mut Simplifier, joined: NodeId, mut start: usize| -> Vec<NodeId> {
            let part = |&size: &usize| {
                start += size;
                graph.slice(joined, start - size, size)
            };
            sizes.iter().map(part).collect()
        };
        let slopes = adjoint.node;
        let shares = match whole {
            Whole::MatrixProduct { rows, inner, .. } => {
                let (rows, inner) = (rows as usize, inner as usize);
                vec![
                    product(
                        graph,
                        [slopes, arguments[1]],
                        [false, true],
                        (rows, size / rows, inner),
                    ),
                    product(
                        graph,
                        [arguments[0], slopes],
                        [true, false],
                        (inner, rows, size / rows),
                    ),
                ]
            }
            Whole::Solve { transposed } => {
                let (side, slopes) = (sizes[0].isqrt(), graph.spelt_out(slopes, size));
                let right = graph.emit(
                    Op::Whole(Whole::Solve { transposed: !transposed }),
                    &[arguments[0], slopes],
                    size,
                );
                let factors = if transposed { [node, right] } else { [right, node] };
                let outer = product(graph, factors, [false, true], (side, size / side, side));
                let lower = graph
                    .array((0..side * side).map(|at| -f64::from(at % side >= at / side)).collect());
                vec![graph.multiply(outer, lower), right]
            }
            Whole::HiddenMarkov => {
                let slope = graph.slice(slopes, 0, 1);
                split(graph, node, 1)
                    .into_iter()
                    .map(|partial| graph.multiply(partial, slope))
                    .collect()
            }
            _ => {
                let mut all = arguments.to_vec();
                all.extend([node, graph.spelt_out(slopes, size)]);
                let joined = graph.emit(Op::Adjoint(whole), &all, sizes.iter().sum());
                split(graph, joined, 0)
            }
        };
        let has_gaps = adjoint.has_gaps && !matches!(whole, Whole::HiddenMarkov | Whole::Hierarchy);
        arguments.iter().zip(shares).for_each(|(&argument, node)| {
            self.give(argument, Adjoint { node, has_gaps, ..adjoint })
        });
    }
}
