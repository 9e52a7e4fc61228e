//! A sum of squares of an affine function of parameters collapses to sufficient statistics.
//!
//! The design is reduced by orthogonal transformations, never by forming raw moments, so data far
//! from zero loses no more digits than it would row by row.

use std::sync::Arc;

use faer::Mat;

use super::Simplifier;
use super::affine::{Layout, Part, Weights, analyse};
use super::repeats::Classes;
use crate::graph::{Data, Map, NodeId, Op};
use crate::linear_algebra::factor_qr;

/// The rows reduced at a time, so that no copy of the whole design is made.
const BLOCK_ROWS: usize = 256;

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
    let affine = design(graph, (pair.0 == pair.1).then_some(pair.0)?, weights)?;
    let width = affine.columns.len() + 1;

    let mut cells = Classes::new(rows);
    for &(_, _, indices) in &affine.groups {
        cells.refine(graph.nodes.indices(indices).iter().map(|&index| index.into()))?;
    }
    if 2 * (cells.first_rows.len() * affine.groups.len() + width) > rows {
        return None;
    }
    if let Some(&(_, _, indices)) = affine.groups.first() {
        // In the order of their groups, the cells of one full factor need no gather.
        let (indices, mut places) = (graph.nodes.indices(indices), vec![0; cells.first_rows.len()]);
        cells.first_rows.sort_by_key(|&row| indices[row as usize]);
        for (place, &row) in (0..).zip(&cells.first_rows) {
            places[cells.of_row[row as usize] as usize] = place;
        }
        cells.of_row.iter_mut().for_each(|cell| *cell = places[*cell as usize]);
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

/// The design of `residual`, if it is affine in parameters that many rows share.
fn design(graph: &mut Simplifier, residual: NodeId, weights: Weights) -> Option<Affine> {
    // A sparse product that is already cheaper than the reduced one stays.
    let is_shared = |layout: &Layout| match layout {
        Layout::Product(matrix) => matrix.as_sparse().is_none_or(|sparse| {
            sparse.columns.pow(2) <= sparse.entries.len() && sparse.columns <= 256
        }),
        _ => !matches!(layout, Layout::Own),
    };
    let parts = analyse(graph, residual, weights, is_shared)?;
    let mut offset = vec![0.0; graph.size(residual)];
    let (mut columns, mut coefficients, mut groups) = (Vec::new(), Vec::new(), Vec::new());
    for Part { weights, layout, source, factor } in parts {
        let plain = Column { weights, entries: None };
        match (layout, graph.nodes.constant(factor)) {
            (Layout::Data, Some(factor)) => {
                let values = plain.weights?;
                offset.iter_mut().zip(&*values).for_each(|(sum, value)| *sum += factor * value);
            }
            (Layout::Data, None) => {
                columns.push(plain);
                coefficients.push(factor);
            }
            (Layout::Gather(indices), _) => {
                groups.push((plain, graph.multiply(source, factor), indices));
            }
            (Layout::Product(matrix), _) => {
                let width = graph.size(source);
                let entries = (0..width).map(|index| Some((matrix.clone(), width, index)));
                columns.extend(entries.map(|entries| Column { entries, ..plain.clone() }));
                let scaled = graph.multiply(source, factor);
                coefficients.push(graph.spelt_out(scaled, width));
            }
            _ => {
                columns.push(plain);
                coefficients.push(graph.multiply(source, factor));
            }
        }
    }
    Some(Affine { offset, columns, coefficients, groups })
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
        let mut project = || {
            let shares = self.by_cell(direction, column);
            let rows = self.cells.of_row.iter().zip(column.iter_mut()).zip(direction);
            rows.for_each(|((&cell, value), direction)| {
                *value -= shares[cell as usize] * direction
            });
            shares
        };
        // The second pass takes out the rounding of the first, which grows with a cell's rows.
        project().iter().zip(project()).map(|(first, second)| first + second).collect()
    }
}
