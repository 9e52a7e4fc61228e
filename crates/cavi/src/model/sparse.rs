//! A sparse Cholesky factor whose last columns are dense, and the inverse on its pattern.

use faer::Mat;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::SymbolicSparseColMatRef;
use faer::sparse::linalg::amd;
use tercet_model::linear_algebra::{cholesky, product};

use crate::density::inverse_transpose;

/// A sparse multiply-add costs about this many dense ones.
const SPARSE_COST: f64 = 20.0;
/// A pivot that is this share of its diagonal entry has no digits left.
const LEAST_PIVOT: f64 = 1e-13;

/// Where a factor's entries are. Its values are stored column by column, diagonal first.
#[derive(Debug)]
pub(super) struct Symbolic {
    /// The original index of each row, and its inverse.
    order: Vec<usize>,
    ranks: Vec<usize>,
    starts: Vec<usize>,
    /// The rows of the sparse columns' entries.
    rows: Vec<u32>,
    /// The first dense column.
    tail: usize,
    /// The multiply-adds of a factorisation and an inverse, roughly.
    pub cost: f64,
}

fn minimum_degree(dim: usize, pairs: &[(u32, u32)]) -> Option<(Vec<usize>, Vec<usize>)> {
    let mut sorted = pairs.to_vec();
    sorted.sort_unstable();
    let starts: Vec<usize> =
        (0..=dim).map(|column| sorted.partition_point(|pair| (pair.0 as usize) < column)).collect();
    let rows: Vec<usize> = sorted.iter().map(|pair| pair.1 as usize).collect();
    let pattern = SymbolicSparseColMatRef::new_checked(dim, dim, &starts, None, &rows);
    let (mut order, mut ranks) = (vec![0; dim], vec![0; dim]);
    let mut buffer = MemBuffer::try_new(amd::order_scratch::<usize>(dim, rows.len())).ok()?;
    amd::order(&mut order, &mut ranks, pattern, Default::default(), MemStack::new(&mut buffer))
        .ok()?;
    Some((order, ranks))
}

/// The Cholesky factor of a dense precision, or the row at which it is singular.
pub(super) fn checked_cholesky(matrix: Mat<f64>, diagonal: &[f64]) -> Result<Mat<f64>, usize> {
    let weakest = || diagonal.iter().position(|entry| entry.is_nan() || *entry <= 0.0);
    let factor =
        cholesky(matrix).ok_or_else(|| weakest().unwrap_or(diagonal.len().saturating_sub(1)))?;
    let is_held = |&row: &usize| factor[(row, row)].powi(2) > LEAST_PIVOT * diagonal[row];
    (0..diagonal.len()).find(|row| !is_held(row)).map_or(Ok(factor), Err)
}

impl Symbolic {
    /// For a symmetric matrix with these distinct entries of one triangle; none if it would cost
    /// more than `most`.
    pub fn new(dim: usize, pairs: &[(u32, u32)], most: f64) -> Option<Self> {
        let (order, ranks) = minimum_degree(dim, pairs)?;
        let mut below: Vec<Vec<u32>> = vec![Vec::new(); dim];
        for (first, second) in
            pairs.iter().map(|pair| (ranks[pair.0 as usize], ranks[pair.1 as usize]))
        {
            below[first.min(second)].push(first.max(second) as u32);
        }
        let (mut starts, mut rows, mut cost, mut tail) = (vec![0], Vec::new(), 0.0, 0);
        while tail < dim && cost <= most {
            let mut own = std::mem::take(&mut below[tail]);
            own.push(tail as u32);
            own.sort_unstable();
            own.dedup();
            if 4 * own.len() > dim - tail {
                break;
            }
            // Eliminating a column fills in its first later row's.
            if let Some(&parent) = own.get(1) {
                below[parent as usize].extend(&own[1..]);
            }
            cost += SPARSE_COST * (own.len() as f64).powi(2);
            rows.extend(own);
            starts.push(rows.len());
            tail += 1;
        }
        cost += ((dim - tail) as f64).powi(3);
        (tail..dim).for_each(|column| starts.push(starts[column] + dim - column));
        (cost <= most).then_some(Self { order, ranks, starts, rows, tail, cost })
    }

    /// The number of values in a factor.
    pub fn size(&self) -> usize {
        self.starts[self.order.len()]
    }

    /// Where entry `(first, second)` of the matrix is stored.
    pub fn place(&self, first: usize, second: usize) -> usize {
        let (first, second) = (self.ranks[first], self.ranks[second]);
        self.find(first.max(second), first.min(second))
    }

    #[inline]
    fn find(&self, row: usize, column: usize) -> usize {
        let start = self.starts[column];
        if column >= self.tail {
            return start + row - column;
        }
        start
            + self.rows[start..self.starts[column + 1]].partition_point(|&own| (own as usize) < row)
    }

    fn dense(&self, values: &[f64]) -> Mat<f64> {
        let (tail, size) = (self.tail, self.order.len() - self.tail);
        Mat::from_fn(size, size, |row, column| {
            if row < column { 0.0 } else { values[self.find(tail + row, tail + column)] }
        })
    }

    fn store(&self, matrix: &Mat<f64>, values: &mut [f64]) {
        for (index, range) in self.starts[self.tail..].windows(2).enumerate() {
            values[range[0]..range[1]].copy_from_slice(&matrix.col_as_slice(index)[index..]);
        }
    }

    /// Overwrites a matrix with its factor, or returns the index at which it is singular.
    pub fn factor(&self, values: &mut [f64]) -> Result<(), usize> {
        let diagonal: Vec<f64> =
            self.starts[..self.order.len()].iter().map(|&at| values[at]).collect();
        for (column, entry) in diagonal[..self.tail].iter().enumerate() {
            let (start, end) = (self.starts[column], self.starts[column + 1]);
            if values[start].is_nan() || values[start] <= LEAST_PIVOT * entry.abs() {
                return Err(self.order[column]);
            }
            let pivot = values[start].sqrt();
            values[start..end].iter_mut().for_each(|value| *value /= pivot);
            for first in start + 1..end {
                for second in first..end {
                    let place = self.find(self.rows[second] as usize, self.rows[first] as usize);
                    values[place] -= values[first] * values[second];
                }
            }
        }
        let factor = checked_cholesky(self.dense(values), &diagonal[self.tail..]);
        self.store(&factor.map_err(|row| self.order[self.tail + row])?, values);
        Ok(())
    }

    /// The log determinant of the factor.
    pub fn ln_det(&self, factor: &[f64]) -> f64 {
        self.starts[..self.order.len()].iter().map(|&at| factor[at].ln()).sum()
    }

    /// The entries of the matrix's inverse that are on the factor's pattern (Takahashi, Fagan and
    /// Chen 1973).
    pub fn inverse(&self, factor: &[f64]) -> Vec<f64> {
        let mut inverse = vec![0.0; factor.len()];
        let root = inverse_transpose(self.dense(factor).as_ref());
        self.store(&product(root.as_ref(), root.transpose()), &mut inverse);
        for column in (0..self.tail).rev() {
            let (start, end) = (self.starts[column], self.starts[column + 1]);
            let rate = factor[start].recip();
            for first in start + 1..end {
                for second in first..end {
                    let known = -rate
                        * inverse[self.find(self.rows[second] as usize, self.rows[first] as usize)];
                    inverse[first] += known * factor[second];
                    if second != first {
                        inverse[second] += known * factor[first];
                    }
                }
            }
            let explained: f64 = (start + 1..end).map(|at| factor[at] * inverse[at]).sum();
            inverse[start] = rate * (rate - explained);
        }
        inverse
    }

    /// `vector = matrix⁻¹·vector`
    pub fn solve(&self, factor: &[f64], vector: &mut [f64]) {
        let mut work: Vec<f64> = self.order.iter().map(|&index| vector[index]).collect();
        for (column, range) in self.starts.windows(2).enumerate() {
            work[column] /= factor[range[0]];
            let (value, entries) = (work[column], &factor[range[0] + 1..range[1]]);
            match self.rows.get(range[0] + 1..range[1]) {
                Some(rows) => rows
                    .iter()
                    .zip(entries)
                    .for_each(|(&row, entry)| work[row as usize] -= value * entry),
                None => work[column + 1..]
                    .iter_mut()
                    .zip(entries)
                    .for_each(|(own, entry)| *own -= value * entry),
            }
        }
        self.colour(factor, &mut work, vector);
    }

    /// Turns standard normal `noise` into a `draw` whose precision is the matrix.
    pub fn colour(&self, factor: &[f64], noise: &mut [f64], draw: &mut [f64]) {
        for (column, range) in self.starts.windows(2).enumerate().rev() {
            let entries = &factor[range[0] + 1..range[1]];
            let known: f64 = match self.rows.get(range[0] + 1..range[1]) {
                Some(rows) => {
                    rows.iter().zip(entries).map(|(&row, entry)| noise[row as usize] * entry).sum()
                }
                None => {
                    noise[column + 1..].iter().zip(entries).map(|(own, entry)| own * entry).sum()
                }
            };
            noise[column] = (noise[column] - known) / factor[range[0]];
            draw[self.order[column]] = noise[column];
        }
    }
}
