//! The compiled graph's constructors, which fold constants as they go.
//!
//! Shapes are gone here: a node is so many values, and one value stands for any number of copies.

use std::sync::Arc;

use super::execute::fold;
use crate::graph::{Data, Map, NodeId, Nodes, Op, Reduce, Shape};

/// Shorter sums take their logarithms one by one.
const PRODUCT_LENGTH: usize = 4;

pub(crate) struct Simplifier {
    pub nodes: Nodes,
    scratch: Vec<f64>,
    /// How many rewrites of a function of a function are under way.
    pub(super) nesting: u32,
    /// The number of the operation that indexes by unknowns, once it is used.
    pub(super) lookup: Option<u32>,
}

impl Simplifier {
    /// An empty graph that can use the operations of `source`.
    pub fn new(source: &Nodes) -> Self {
        let mut nodes = Nodes::default();
        nodes.tables.operations.clone_from(&source.tables.operations);
        Self { nodes, scratch: Vec::new(), nesting: 0, lookup: None }
    }

    pub fn size(&self, node: NodeId) -> usize {
        self.nodes.size(node)
    }

    pub fn op(&self, node: NodeId) -> Op {
        self.nodes[node].op
    }

    pub fn argument(&self, node: NodeId, index: usize) -> NodeId {
        self.nodes[node].arguments[index]
    }

    pub fn is_constant(&self, node: NodeId) -> bool {
        matches!(self.op(node), Op::Constant(_) | Op::Data(_))
    }

    /// The values of a constant node.
    pub fn values(&self, node: NodeId) -> Option<Data> {
        let single = || self.nodes.constant(node).map(|value| Data::flat([value]));
        self.nodes.data(node).cloned().or_else(single)
    }

    pub fn number(&mut self, value: f64) -> NodeId {
        self.nodes.add_constant(value)
    }

    pub fn array(&mut self, values: Vec<f64>) -> NodeId {
        let size = values.len();
        self.data(Data::flat(values), size)
    }

    pub fn data(&mut self, data: Data, size: usize) -> NodeId {
        if size == 1 {
            self.number(data.values()[0])
        } else {
            self.nodes.add_data(data, Shape::Vector(size))
        }
    }

    pub fn input(&mut self, start: usize, size: usize) -> NodeId {
        self.nodes.add(Op::Input(start as u32), &[], Shape::Vector(size))
    }

    /// The node as given, or its value if all its arguments are constant.
    pub fn emit(&mut self, op: Op, arguments: &[NodeId], size: usize) -> NodeId {
        if !arguments.iter().all(|&argument| self.is_constant(argument)) {
            return self.nodes.add(op, arguments, Shape::Vector(size));
        }
        fold(&self.nodes, op, arguments, size, &mut self.scratch);
        let values = &self.scratch[..size];
        match values {
            [first, rest @ ..] if rest.iter().all(|value| value.to_bits() == first.to_bits()) => {
                self.number(*first)
            }
            _ => self.array(values.to_vec()),
        }
    }

    /// `node` with all of its `size` values spelt out.
    pub fn spelt_out(&mut self, node: NodeId, size: usize) -> NodeId {
        if self.size(node) == size {
            return node;
        }
        if let Some(value) = self.nodes.constant(node) {
            return self.array(vec![value; size]);
        }
        let zeros = self.nodes.add_indices(vec![0; size].into());
        self.nodes.add(Op::Gather(zeros), &[node], Shape::Vector(size))
    }

    pub fn add(&mut self, left: NodeId, right: NodeId) -> NodeId {
        self.map(Map::Add, &[left, right])
    }

    pub fn subtract(&mut self, left: NodeId, right: NodeId) -> NodeId {
        self.map(Map::Subtract, &[left, right])
    }

    pub fn multiply(&mut self, left: NodeId, right: NodeId) -> NodeId {
        self.map(Map::Multiply, &[left, right])
    }

    pub fn scale(&mut self, node: NodeId, factor: f64) -> NodeId {
        let factor = self.number(factor);
        self.multiply(node, factor)
    }

    pub fn shift(&mut self, node: NodeId, amount: f64) -> NodeId {
        let amount = self.number(amount);
        self.add(node, amount)
    }

    pub fn reciprocal(&mut self, node: NodeId) -> NodeId {
        self.map(Map::Reciprocal, &[node])
    }

    /// `(array, scalar)` if `node` is their product.
    pub fn as_scaled(&self, node: NodeId) -> Option<(NodeId, NodeId)> {
        let (Op::Map(Map::Multiply), &[array, scalar]) =
            (self.op(node), &self.nodes[node].arguments[..])
        else {
            return None;
        };
        (self.size(scalar) == 1 && self.size(array) > 1).then_some((array, scalar))
    }

    /// A linear operation, with any scalar factor of its argument applied afterwards.
    fn linear(&mut self, op: Op, argument: NodeId, size: usize) -> NodeId {
        let Some((array, scalar)) = self.as_scaled(argument) else {
            return self.emit(op, &[argument], size);
        };
        let result = self.emit(op, &[array], size);
        self.multiply(result, scalar)
    }

    /// The sum of the `size` values of `node`.
    pub fn sum(&mut self, node: NodeId, size: usize) -> NodeId {
        if size == 0 {
            return self.number(0.0);
        }
        if self.size(node) == 1 {
            return self.scale(node, size as f64);
        }
        if let Some((array, scalar)) = self.as_scaled(node) {
            let sum = self.sum(array, size);
            return self.multiply(sum, scalar);
        }
        let arguments = self.nodes[node].arguments.clone();
        let (reduce, arguments) = match self.op(node) {
            Op::Map(Map::Multiply) => (Reduce::Dot, &arguments[..]),
            Op::Map(Map::Ln) if size >= PRODUCT_LENGTH => (Reduce::SumLn, &arguments[..]),
            Op::Map(Map::LogAddExp) if size >= PRODUCT_LENGTH => {
                (Reduce::SumLogAddExp, &arguments[..])
            }
            _ => (Reduce::Sum, &[node][..]),
        };
        self.emit(Op::Reduce(reduce), arguments, 1)
    }

    pub fn slice(&mut self, mut node: NodeId, mut start: usize, size: usize) -> NodeId {
        while size != self.size(node) && self.size(node) != 1 {
            if let Some(data) = self.values(node) {
                return self.array(data.values()[start..start + size].to_vec());
            }
            let Some(source) = self.source_of_slice(node, start, size) else {
                return self.nodes.add(Op::Slice(start as u32), &[node], Shape::Vector(size));
            };
            (node, start) = source;
        }
        node
    }

    /// An earlier node that holds these values of `node` side by side, and their start in it.
    fn source_of_slice(&self, node: NodeId, start: usize, size: usize) -> Option<(NodeId, usize)> {
        match self.op(node) {
            Op::Slice(outer) => Some((self.argument(node, 0), outer as usize + start)),
            Op::Assemble { starts, is_tiled: true } => {
                let starts = self.nodes.indices(starts);
                let index =
                    starts.partition_point(|&first| first as usize <= start).saturating_sub(1);
                let (first, piece) = (starts[index] as usize, self.argument(node, index));
                (start + size <= first + self.size(piece)).then(|| (piece, start - first))
            }
            _ => None,
        }
    }

    /// The sum of spelt-out `pieces`, each from its start, in an array of `size` zeros.
    pub fn assemble(&mut self, mut pieces: Vec<(usize, NodeId)>, size: usize) -> NodeId {
        pieces.retain(|&(_, piece)| self.size(piece) > 0);
        pieces.sort_by_key(|&(start, _)| start);
        match pieces[..] {
            [] => return self.number(0.0),
            [(_, only)] if self.size(only) == size => return only,
            _ => {}
        }
        let ends = pieces
            .iter()
            .try_fold(0, |end, &(start, piece)| (start == end).then(|| end + self.size(piece)));
        let (starts, pieces): (Vec<u32>, Vec<NodeId>) =
            pieces.iter().map(|&(start, piece)| (start as u32, piece)).unzip();
        let starts = self.nodes.add_indices(starts.into());
        self.emit(Op::Assemble { starts, is_tiled: ends == Some(size) }, &pieces, size)
    }

    /// Spelt-out pieces end to end.
    pub fn concatenate(&mut self, pieces: &[NodeId]) -> NodeId {
        let mut size = 0;
        let placed = pieces.iter().map(|&piece| {
            size += self.size(piece);
            (size - self.size(piece), piece)
        });
        let placed = placed.collect();
        self.assemble(placed, size)
    }

    pub fn gather(&mut self, source: NodeId, indices: Arc<[u32]>) -> NodeId {
        let (Some(&first), 2..) = (indices.first(), self.size(source)) else { return source };
        if indices.iter().zip(first..).all(|(&index, next)| index == next) {
            return self.slice(source, first as usize, indices.len());
        }
        if let Op::Gather(inner) = self.op(source) {
            let inner = self.nodes.indices(inner);
            let composed = indices.iter().map(|&index| inner[index as usize]).collect();
            return self.gather(self.argument(source, 0), composed);
        }
        let (size, indices) = (indices.len(), self.nodes.add_indices(indices));
        self.emit(Op::Gather(indices), &[source], size)
    }

    /// Adds each of `values` to its place in an array of `size` zeros.
    pub fn scatter(&mut self, values: NodeId, indices: u32, size: usize) -> NodeId {
        let count = self.nodes.indices(indices).len();
        if size == 1 {
            return self.sum(values, count);
        }
        if self.size(values) == count {
            return self.linear(Op::Scatter(indices), values, size);
        }
        let mut counts = vec![0.0; size];
        self.nodes.indices(indices).iter().for_each(|&index| counts[index as usize] += 1.0);
        let counts = self.array(counts);
        self.map(Map::Weigh, &[counts, values])
    }

    /// A data matrix times a vector; or its transpose. `shape` is that of the matrix as stored.
    pub fn product(
        &mut self,
        matrix: u32,
        shape: (usize, usize),
        transposed: bool,
        vector: NodeId,
    ) -> NodeId {
        let (size, length) = if transposed { (shape.1, shape.0) } else { shape };
        let is_gather = matches!(self.op(vector), Op::Gather(_));
        let source = if is_gather { self.argument(vector, 0) } else { vector };
        if self.size(source) == 1 && length > 1 && !self.is_constant(source) {
            // One value stands for all, so the matrix's sums can be taken now.
            let one = self.number(1.0);
            let sums = self.product(matrix, shape, transposed, one);
            return self.multiply(sums, source);
        }
        let vector = self.spelt_out(vector, length);
        match transposed {
            true => self.linear(Op::TransposedProduct(matrix), vector, size),
            false => self.emit(Op::Product(matrix), &[vector], size),
        }
    }

    /// Makes a data matrix available to [`product`](Self::product).
    pub fn matrix(&mut self, data: Data) -> u32 {
        self.nodes.tables.data.push(data);
        self.nodes.tables.data.len() as u32 - 1
    }
}
