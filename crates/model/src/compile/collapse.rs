//! A sum of squares of an affine function of parameters collapses to sufficient statistics.
//!
//! The design is reduced by orthogonal transformations, never by forming raw moments, so data far
//! from zero loses no more digits than it would row by row.

use std::sync::Arc;

use faer::Mat;

use super::Simplifier;
use super::repeats::Classes;
use crate::graph::{Data, Map, NodeId, Op};
use crate::linear_algebra::factor_qr;

/// The most nodes of one predictor that are looked at. A bound keeps compile time linear.
const NODE_LIMIT: usize = 4096;
/// The rows reduced at a time, so that no copy of the whole design is made.
const BLOCK_ROWS: usize = 256;

/// A factor for each row; `None` is all ones.
type Weights = Option<Arc<[f64]>>;

/// One column of the design.
#[derive(Clone)]
struct Column {
    weights: Weights,
    /// A matrix, its number of columns and which one, if the weights are to be multiplied by one.
    entries: Option<(Data, usize, usize)>,
}

impl Column {
    fn write(&self, first_row: usize, values: &mut [f64]) {
        match &self.weights {
            Some(weights) => values.copy_from_slice(&weights[first_row..][..values.len()]),
            None => values.fill(1.0),
        }
        if let Some((data, columns, index)) = &self.entries {
            let entries = data.as_matrix(*columns).col(*index).subrows(first_row, values.len());
            values.iter_mut().zip(entries.iter()).for_each(|(value, entry)| *value *= entry);
        }
    }

    fn to_vec(&self, rows: usize) -> Vec<f64> {
        let mut values = vec![0.0; rows];
        self.write(0, &mut values);
        values
    }
}

/// `offset + Σ column·coefficient + Σ column·effects[index]`
struct Affine {
    offset: Vec<f64>,
    columns: Vec<Column>,
    /// The columns' coefficients, in pieces.
    coefficients: Vec<NodeId>,
    groups: Vec<(Column, NodeId, u32)>,
}

/// The sum of `term`, if it is a square, perhaps weighted by data, and collapsing it pays.
pub(super) fn collapse(graph: &mut Simplifier, term: NodeId) -> Option<NodeId> {
    let factors = |graph: &Simplifier, node: NodeId| {
        (graph.op(node) == Op::Map(Map::Multiply))
            .then(|| (graph.argument(node, 0), graph.argument(node, 1)))
    };
    let (mut pair, mut weights) = (factors(graph, term)?, None);
    if let Some(data) = graph.nodes.data(pair.1) {
        weights = Some(data.values().iter().map(|weight| weight.sqrt()).collect());
        pair = factors(graph, pair.0)?;
    }
    let rows = graph.size(term);
    let affine = analyse(graph, (pair.0 == pair.1).then_some(pair.0)?, weights)?;
    let width = affine.columns.len() + 1;

    let mut cells = Classes::new(rows);
    for &(_, _, indices) in &affine.groups {
        cells.refine(graph.nodes.indices(indices).iter().map(|&index| index.into()))?;
    }
    if 2 * (cells.first_rows.len() * affine.groups.len() + width) > rows {
        return None;
    }
    let mut reduction = Reduction { graph, cells, squares: Vec::new() };
    reduction.reduce(affine)?;
    let Reduction { graph, squares, .. } = reduction;
    let zero = graph.number(0.0);
    Some(squares.into_iter().fold(zero, |sum, (residual, size)| {
        let square = graph.multiply(residual, residual);
        let part = graph.sum(square, size);
        graph.add(sum, part)
    }))
}

/// Proves from the graph that `residual` is affine in parameters that many rows share.
fn analyse(graph: &mut Simplifier, residual: NodeId, weights: Weights) -> Option<Affine> {
    let rows = graph.size(residual);
    let mut affine = Affine {
        offset: vec![0.0; rows],
        columns: Vec::new(),
        coefficients: Vec::new(),
        groups: Vec::new(),
    };
    // Each part is an array, times data, times a scalar.
    let mut pending = vec![(residual, weights, graph.number(1.0))];
    for _ in 0..NODE_LIMIT {
        let Some((node, weights, factor)) = pending.pop() else { return Some(affine) };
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
        let plain = |weights| Column { weights, entries: None };
        match (graph.op(node), graph.values(node), graph.nodes.constant(factor)) {
            (_, Some(data), Some(factor)) => {
                affine
                    .offset
                    .iter_mut()
                    .zip(times(&data)?.iter())
                    .for_each(|(sum, value)| *sum += factor * value);
            }
            (_, Some(data), None) => {
                affine.columns.push(plain(times(&data)));
                affine.coefficients.push(factor);
            }
            _ if graph.size(node) == 1 => {
                affine.columns.push(plain(weights));
                affine.coefficients.push(graph.multiply(node, factor));
            }
            (Op::Map(map @ (Map::Add | Map::Subtract)), ..) => {
                let signed = graph.scale(factor, if map == Map::Add { 1.0 } else { -1.0 });
                pending.extend([
                    (arguments[1], weights.clone(), signed),
                    (arguments[0], weights, factor),
                ]);
            }
            (Op::Map(Map::Multiply), ..) if graph.size(arguments[1]) == 1 => {
                pending.push((arguments[0], weights, graph.multiply(factor, arguments[1])));
            }
            (Op::Map(Map::Multiply), ..) => {
                pending.push((arguments[0], times(&graph.values(arguments[1])?), factor))
            }
            (Op::Gather(indices), ..) => {
                affine.groups.push((plain(weights), graph.multiply(arguments[0], factor), indices));
            }
            (Op::Product(matrix), ..) => {
                let (data, columns) =
                    (graph.nodes.tables.data[matrix as usize].clone(), graph.size(arguments[0]));
                // A sparse product that is already cheaper than the reduced one stays.
                data.as_sparse()
                    .is_none_or(|sparse| {
                        columns * columns <= sparse.entries.len() && columns <= 256
                    })
                    .then_some(())?;
                let column = |index| Column {
                    weights: weights.clone(),
                    entries: Some((data.clone(), columns, index)),
                };
                affine.columns.extend((0..columns).map(column));
                affine.coefficients.push(graph.multiply(arguments[0], factor));
            }
            _ => return None,
        }
    }
    None
}

struct Reduction<'a> {
    graph: &'a mut Simplifier,
    /// Rows that share all their group effects.
    cells: Classes,
    /// Arrays, and their sizes, whose squares add up to the original sum.
    squares: Vec<(NodeId, usize)>,
}

impl Reduction<'_> {
    fn reduce(&mut self, affine: Affine) -> Option<()> {
        let Affine { offset, mut columns, mut coefficients, groups } = affine;
        let rows = offset.len();
        columns.push(Column { weights: Some(offset.into()), entries: None });
        coefficients.push(self.graph.number(1.0));
        let coefficients = self.graph.concatenate(&coefficients);
        if !groups.is_empty() {
            let mut dense: Vec<Vec<f64>> =
                columns.iter().map(|column| column.to_vec(rows)).collect();
            self.remove_groups(&groups, &mut dense, coefficients);
            columns = dense
                .into_iter()
                .map(|values| Column { weights: Some(values.into()), entries: None })
                .collect();
        }

        let width = columns.len();
        let block = BLOCK_ROWS.max(4 * width).min(rows);
        let mut stack = Mat::zeros(width + block, width);
        for first in (0..rows).step_by(block) {
            let count = block.min(rows - first);
            for (index, column) in columns.iter().enumerate() {
                let values = stack.col_as_slice_mut(index);
                values[index + 1..width].fill(0.0);
                column.write(first, &mut values[width..width + count]);
            }
            factor_qr(stack.subrows_mut(0, width + count));
        }
        let upper =
            Mat::from_fn(
                width,
                width,
                |row, column| if row <= column { stack[(row, column)] } else { 0.0 },
            );
        upper.is_all_finite().then_some(())?;
        let product = self.product(upper, coefficients);
        self.squares.push((product, width));
        Some(())
    }

    fn product(&mut self, matrix: Mat<f64>, vector: NodeId) -> NodeId {
        let shape = matrix.shape();
        let matrix = self.graph.matrix(Data::dense(Arc::new(matrix)));
        self.graph.product(matrix, shape, false, vector)
    }

    /// Modified Gram-Schmidt within each cell: each group column leaves one row for each cell, and
    /// the `dense` columns keep what is orthogonal to them all.
    fn remove_groups(
        &mut self,
        groups: &[(Column, NodeId, u32)],
        dense: &mut [Vec<f64>],
        coefficients: NodeId,
    ) {
        let (rows, count) = (self.cells.of_row.len(), self.cells.first_rows.len());
        let mut columns: Vec<Vec<f64>> = groups.iter().map(|group| group.0.to_vec(rows)).collect();
        let effects = groups.iter().map(|&(_, effects, indices)| {
            self.graph.gather(effects, self.cells.pick(self.graph.nodes.indices(indices)))
        });
        let effects: Vec<NodeId> = effects.collect();
        for first in 0..columns.len() {
            let mut direction = columns[first].clone();
            let lengths = self.by_cell(&direction, &direction);
            for (value, &cell) in direction.iter_mut().zip(&self.cells.of_row) {
                *value = if lengths[cell as usize] > 0.0 {
                    *value / lengths[cell as usize].sqrt()
                } else {
                    0.0
                };
            }
            let shares: Vec<Vec<f64>> =
                dense.iter_mut().map(|column| self.project_out(&direction, column)).collect();
            let mut residual = self.product(
                Mat::from_fn(count, shares.len(), |cell, index| shares[index][cell]),
                coefficients,
            );
            for (column, &effects) in columns.iter_mut().zip(&effects).skip(first) {
                let shares = self.project_out(&direction, column);
                let shares = self.graph.array(shares);
                let part = self.graph.multiply(effects, shares);
                residual = self.graph.add(residual, part);
            }
            self.squares.push((residual, count));
        }
    }

    /// Each cell's inner product of two columns.
    fn by_cell(&self, left: &[f64], right: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.cells.first_rows.len()];
        for ((&cell, left), right) in self.cells.of_row.iter().zip(left).zip(right) {
            sums[cell as usize] += left * right;
        }
        sums
    }

    /// Removes from `column` its part along each cell's unit `direction`, and returns those parts.
    fn project_out(&self, direction: &[f64], column: &mut [f64]) -> Vec<f64> {
        let shares = self.by_cell(direction, column);
        for ((&cell, value), direction) in self.cells.of_row.iter().zip(column).zip(direction) {
            *value -= shares[cell as usize] * direction;
        }
        shares
    }
}
