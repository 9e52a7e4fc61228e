//! Repeated rows become counts.

use std::sync::Arc;

use faer::Mat;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Simplifier;
use crate::graph::{Data, Map, NodeId, Op};

/// The most nodes of one term that are looked at. A bound keeps compile time linear.
const NODE_LIMIT: usize = 4096;

/// Rows sorted into classes that agree in every column seen so far.
pub(super) struct Classes {
    /// Each row's class.
    pub of_row: Vec<u32>,
    /// Each class's first row.
    pub first_rows: Vec<u32>,
}

impl Classes {
    pub fn new(rows: usize) -> Self {
        Self { of_row: vec![0; rows], first_rows: vec![0] }
    }

    /// Splits the classes by one more column; `None` as soon as they number over half the rows.
    pub fn refine(&mut self, column: impl Iterator<Item = u64>) -> Option<()> {
        let (limit, mut known) = (self.of_row.len() / 2, FxHashMap::default());
        self.first_rows.clear();
        for (row, (class, value)) in self.of_row.iter_mut().zip(column).enumerate() {
            // The low bits of round floats are all zero, which the hash mixes poorly.
            *class = *known.entry((*class, value ^ (value >> 32))).or_insert_with(|| {
                self.first_rows.push(row as u32);
                self.first_rows.len() as u32 - 1
            });
            (self.first_rows.len() <= limit).then_some(())?;
        }
        Some(())
    }

    /// Each class's entry of a column.
    pub fn pick<T: Copy, C: FromIterator<T>>(&self, column: &[T]) -> C {
        self.first_rows.iter().map(|&row| column[row as usize]).collect()
    }
}

/// The sum of `term` as a weighted sum over its distinct rows, if those are at most half.
pub(super) fn count_repeats(graph: &mut Simplifier, term: NodeId) -> Option<NodeId> {
    let members = row_nodes(graph, term)?;
    let mut classes = Classes::new(graph.size(term));
    for &node in &members {
        match graph.op(node) {
            Op::Data(_) => {
                classes.refine(graph.nodes.data(node)?.values().iter().map(|v| v.to_bits()))?
            }
            Op::Gather(list) => {
                classes.refine(graph.nodes.indices(list).iter().map(|&index| index.into()))?
            }
            Op::Product(matrix) => {
                let data = &graph.nodes.tables.data[matrix as usize];
                data.as_sparse().is_none().then_some(())?;
                for column in data.as_matrix(graph.size(graph.argument(node, 0))).col_iter() {
                    classes.refine(column.iter().map(|value| value.to_bits()))?;
                }
            }
            _ => {}
        }
    }

    let distinct = classes.first_rows.len();
    let mut shortened: FxHashMap<NodeId, NodeId> = FxHashMap::default();
    for node in members {
        let mut arguments = graph.nodes[node].arguments.clone();
        let short = match graph.op(node) {
            Op::Gather(list) => graph.gather(arguments[0], classes.pick(graph.nodes.indices(list))),
            Op::Product(matrix) => {
                let columns = graph.size(arguments[0]);
                let full = graph.nodes.tables.data[matrix as usize].as_matrix(columns);
                let rows = Mat::from_fn(distinct, columns, |row, column| {
                    full[(classes.first_rows[row] as usize, column)]
                });
                let matrix = graph.matrix(Data::dense(Arc::new(rows)));
                graph.product(matrix, (distinct, columns), false, arguments[0])
            }
            Op::Map(map) => {
                arguments.iter_mut().for_each(|each| *each = *shortened.get(each).unwrap_or(each));
                graph.map(map, &arguments)
            }
            _ => graph.array(classes.pick(graph.nodes.data(node)?.values())),
        };
        shortened.insert(node, short);
    }
    let mut counts = vec![0.0; distinct];
    classes.of_row.iter().for_each(|&class| counts[class as usize] += 1.0);
    let counts = graph.array(counts);
    let weighted = graph.map(Map::Multiply, &[shortened[&term], counts]);
    Some(graph.sum(weighted, distinct))
}

/// The nodes that compute `term` row by row, arguments first; `None` if some row has a parameter
/// of its own.
fn row_nodes(graph: &Simplifier, term: NodeId) -> Option<Vec<NodeId>> {
    let (mut pending, mut seen) = (vec![term], FxHashSet::default());
    while let Some(node) = pending.pop() {
        if graph.size(node) == 1 || !seen.insert(node) {
            continue;
        }
        match graph.op(node) {
            Op::Map(_) if seen.len() < NODE_LIMIT => pending.extend(&graph.nodes[node].arguments),
            Op::Data(_) | Op::Gather(_) | Op::Product(_) => {}
            _ => return None,
        }
    }
    let mut members: Vec<NodeId> = seen.into_iter().collect();
    members.sort_unstable();
    Some(members)
}
