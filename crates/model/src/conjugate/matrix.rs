//! A plain square matrix.

use std::ops::{Index, IndexMut};

use faer::{Accum, MatMut, MatRef, Par};

use super::error::{ConjugateError, Result, check_dim, check_row};

/// From this dimension on, cubic work goes to faer; below it the call costs more than the work.
pub(super) const BLOCKED_FROM: usize = 16;

/// Mirrored entries may differ by this much on the scale of a correlation, which admits a matrix
/// that was inverted numerically or printed to nine digits.
const SYMMETRY_TOLERANCE: f64 = 1e-8;

/// A square matrix, stored by columns and indexed by `(row, column)` from 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    dim: usize,
    values: Vec<f64>,
}

impl Matrix {
    /// The matrix of zeros.
    pub fn zeros(dim: usize) -> Self {
        Self { dim, values: vec![0.0; dim * dim] }
    }

    /// The matrix whose entries are `entry(row, column)`.
    pub fn from_fn(dim: usize, mut entry: impl FnMut(usize, usize) -> f64) -> Self {
        Self { dim, values: (0..dim * dim).map(|index| entry(index % dim, index / dim)).collect() }
    }

    /// The matrix with `entries` on its diagonal.
    pub fn from_diagonal(entries: &[f64]) -> Self {
        Self::from_fn(entries.len(), |row, column| if row == column { entries[row] } else { 0.0 })
    }

    /// Checks that `rows` are square, finite and symmetric, and averages away rounding.
    pub(super) fn symmetric(what: &'static str, rows: &[impl AsRef<[f64]>]) -> Result<Self> {
        let dim = rows.len();
        check_dim(what, dim)?;
        for (index, row) in rows.iter().enumerate() {
            check_row(what, index + 1, dim, row.as_ref())?;
        }
        let entry = |row: usize, column: usize| rows[row].as_ref()[column];
        let roots: Vec<f64> = (0..dim).map(|row| entry(row, row).abs().sqrt()).collect();
        let mut matrix = Self::zeros(dim);
        for row in 0..dim {
            for column in 0..=row {
                let (lower, upper) = (entry(row, column), entry(column, row));
                if (lower - upper).abs() > SYMMETRY_TOLERANCE * roots[row] * roots[column] {
                    let (row, column) = (row + 1, column + 1);
                    return Err(ConjugateError::NotSymmetric { what, row, column, lower, upper });
                }
                matrix[(row, column)] = lower.midpoint(upper);
            }
        }
        matrix.mirror_lower();
        Ok(matrix)
    }

    /// The number of rows, and of columns.
    #[inline]
    pub fn dim(&self) -> usize {
        self.dim
    }

    /// The entries, column after column.
    #[inline]
    pub fn as_slice(&self) -> &[f64] {
        &self.values
    }

    /// The entries, column after column.
    #[inline]
    pub fn as_mut_slice(&mut self) -> &mut [f64] {
        &mut self.values
    }

    /// One column.
    #[inline]
    pub fn column(&self, column: usize) -> &[f64] {
        &self.values[column * self.dim..][..self.dim]
    }

    /// The rows, as the checking constructors take them.
    pub fn to_rows(&self) -> Vec<Vec<f64>> {
        let row = |row| (0..self.dim).map(|column| self[(row, column)]).collect();
        (0..self.dim).map(row).collect()
    }

    /// The diagonal entries.
    pub fn diagonal(&self) -> impl Iterator<Item = f64> + '_ {
        self.values.iter().step_by(self.dim + 1).copied()
    }

    /// The sum of the products of matching entries: `tr(self·other)` if either is symmetric.
    pub fn dot(&self, other: &Self) -> f64 {
        dot(&self.values, &other.values)
    }

    /// Multiplies every entry by `factor`.
    pub fn scaled(mut self, factor: f64) -> Self {
        self.values.iter_mut().for_each(|value| *value *= factor);
        self
    }

    /// Adds `factor·other`.
    pub fn add_scaled(&mut self, factor: f64, other: &Self) {
        add_scaled(&mut self.values, factor, &other.values);
    }

    #[inline]
    pub(super) fn columns_mut(&mut self) -> impl Iterator<Item = &mut [f64]> {
        self.values.chunks_exact_mut(self.dim)
    }

    /// Adds `weight·vector·vectorᵀ`, keeping exact symmetry.
    pub(super) fn add_outer(&mut self, weight: f64, vector: &[f64]) {
        for (column, &left) in self.columns_mut().zip(vector) {
            column.iter_mut().zip(vector).for_each(|(sum, right)| *sum += left * right * weight);
        }
    }

    /// Overwrites `self` with `root·rootᵀ`.
    pub(super) fn set_gram(&mut self, root: &Self) {
        if self.dim >= BLOCKED_FROM {
            let (product, root) = (self.view_mut(), root.view());
            faer::linalg::matmul::matmul(
                product,
                Accum::Replace,
                root,
                root.transpose(),
                1.0,
                Par::Seq,
            );
            return self.mirror_lower();
        }
        self.values.fill(0.0);
        for index in 0..self.dim {
            self.add_outer(1.0, root.column(index));
        }
    }

    fn mirror_lower(&mut self) {
        for column in 0..self.dim {
            for row in 0..column {
                self[(row, column)] = self[(column, row)];
            }
        }
    }

    pub(super) fn view(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.values, self.dim, self.dim)
    }

    pub(super) fn view_mut(&mut self) -> MatMut<'_, f64> {
        MatMut::from_column_major_slice_mut(&mut self.values, self.dim, self.dim)
    }
}

impl Index<(usize, usize)> for Matrix {
    type Output = f64;

    #[inline]
    fn index(&self, (row, column): (usize, usize)) -> &f64 {
        &self.column(column)[row]
    }
}

impl IndexMut<(usize, usize)> for Matrix {
    #[inline]
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut f64 {
        &mut self.values[column * self.dim..][..self.dim][row]
    }
}

#[inline]
pub(super) fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

#[inline]
pub(super) fn add_scaled(sum: &mut [f64], factor: f64, values: &[f64]) {
    sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

/// The names of an array's entries, first index fastest: `name` alone for an empty `shape`, or
/// else `name[1,1]`, `name[2,1]` and so on.
pub fn element_names(name: &str, shape: &[usize]) -> Vec<String> {
    if shape.is_empty() {
        return vec![name.to_owned()];
    }
    let element = |mut rest: usize| {
        let next_index = |&length: &usize| {
            let index = rest % length + 1;
            rest /= length;
            index.to_string()
        };
        format!("{name}[{}]", shape.iter().map(next_index).collect::<Vec<_>>().join(","))
    };
    (0..shape.iter().product()).map(element).collect()
}
