//! The graph behind a built model: its expressions, and each variable's name, shape and prior.
//!
//! Nodes are stored in the order they were made, so a node's arguments always come before it.

mod data;
mod op;
mod variable;

use std::fmt;
use std::sync::Arc;

pub use data::{Data, SparseRows};
pub use op::{Map, Op, Reduce, Special, Whole};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
pub(crate) use variable::{Coordinates, Standardised};
pub use variable::{Dimension, Graph, Role, Variable};

use crate::builder::Operation;

/// The most values in one expression. A data matrix that is only multiplied may be larger.
pub const SIZE_LIMIT: usize = 1 << 28;

/// The shape of a value. Matrices are stored column by column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    /// One number.
    Scalar,
    /// So many numbers.
    Vector(usize),
    /// Rows and columns.
    Matrix(usize, usize),
}

impl Shape {
    /// The number of values.
    pub fn size(self) -> usize {
        let (rows, columns) = self.as_row();
        rows.saturating_mul(columns)
    }

    /// Rows and columns, with a vector as one row.
    pub fn as_row(self) -> (usize, usize) {
        match self {
            Self::Scalar => (1, 1),
            Self::Vector(length) => (1, length),
            Self::Matrix(rows, columns) => (rows, columns),
        }
    }

    /// Rows and columns, with a vector as one column.
    pub fn as_column(self) -> (usize, usize) {
        if let Self::Vector(length) = self { (length, 1) } else { self.as_row() }
    }

    /// Where value `index` is, counting from 1, as the end of a sentence.
    pub(crate) fn place(self, index: usize) -> String {
        match self {
            Self::Scalar => String::new(),
            Self::Vector(_) => format!(" in row {}", index + 1),
            Self::Matrix(rows, _) => {
                format!(" in row {}, column {}", index % rows + 1, index / rows + 1)
            }
        }
    }
}

impl From<usize> for Shape {
    fn from(length: usize) -> Self {
        Self::Vector(length)
    }
}

impl From<(usize, usize)> for Shape {
    fn from((rows, columns): (usize, usize)) -> Self {
        Self::Matrix(rows, columns)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar => write!(formatter, "a scalar"),
            Self::Vector(length) => write!(formatter, "a vector of {length}"),
            Self::Matrix(rows, columns) => write!(formatter, "a {rows} by {columns} matrix"),
        }
    }
}

/// A node's place in its [`Nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub(crate) u32);

impl NodeId {
    /// The place as an index.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An operation on earlier nodes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// What it computes.
    pub op: Op,
    /// From what.
    pub arguments: SmallVec<[NodeId; 4]>,
    /// The shape of the result.
    pub shape: Shape,
}

/// What operations refer to by number.
#[derive(Clone, Default)]
pub(crate) struct Tables {
    pub data: Vec<Data>,
    pub indices: Vec<Arc<[u32]>>,
    pub operations: Vec<Arc<dyn Operation>>,
}

/// Expressions, each stored once however often it is made.
#[derive(Clone, Default)]
pub struct Nodes {
    nodes: Vec<Node>,
    known: FxHashMap<Node, NodeId>,
    known_indices: FxHashMap<Arc<[u32]>, u32>,
    pub(crate) tables: Tables,
}

impl Nodes {
    /// Every node, arguments first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> + ExactSizeIterator {
        self.nodes.iter().enumerate().map(|(index, node)| (NodeId(index as u32), node))
    }

    /// The values of an [`Op::Data`] node.
    pub fn data(&self, node: NodeId) -> Option<&Data> {
        if let Op::Data(id) = self[node].op { self.tables.data.get(id as usize) } else { None }
    }

    /// The value of an [`Op::Constant`] node.
    pub fn constant(&self, node: NodeId) -> Option<f64> {
        if let Op::Constant(bits) = self[node].op { Some(f64::from_bits(bits)) } else { None }
    }

    /// The number of values in `node`.
    pub fn size(&self, node: NodeId) -> usize {
        self[node].shape.size()
    }

    pub(crate) fn add(&mut self, op: Op, arguments: &[NodeId], shape: Shape) -> NodeId {
        let node = Node { op, arguments: SmallVec::from_slice(arguments), shape };
        *self.known.entry(node).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            NodeId(self.nodes.len() as u32 - 1)
        })
    }

    pub(crate) fn add_constant(&mut self, value: f64) -> NodeId {
        self.add(Op::Constant(value.to_bits()), &[], Shape::Scalar)
    }

    pub(crate) fn add_data(&mut self, data: Data, shape: Shape) -> NodeId {
        self.tables.data.push(data);
        self.add(Op::Data(self.tables.data.len() as u32 - 1), &[], shape)
    }

    /// Equal lists get the same number, which lets two uses of one grouping be recognised.
    pub(crate) fn add_indices(&mut self, indices: Arc<[u32]>) -> u32 {
        *self.known_indices.entry(indices).or_insert_with_key(|indices| {
            self.tables.indices.push(indices.clone());
            self.tables.indices.len() as u32 - 1
        })
    }

    pub(crate) fn indices(&self, id: u32) -> &Arc<[u32]> {
        &self.tables.indices[id as usize]
    }
}

impl std::ops::Index<NodeId> for Nodes {
    type Output = Node;

    fn index(&self, node: NodeId) -> &Node {
        &self.nodes[node.index()]
    }
}
