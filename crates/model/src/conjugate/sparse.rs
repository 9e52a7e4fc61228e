//! Cholesky factors of sparse matrices whose pattern is fixed.

use std::sync::Arc;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::SymbolicSparseColMatRef;
use faer::sparse::linalg::amd;

use super::{Cholesky, MAX_DIM, Matrix};

/// A pivot below this share of its diagonal entry has lost too many digits to be used.
const LEAST_PIVOT: f64 = 1e-10;

/// The factor `L` of a positive definite matrix `L·Lᵀ`, in an order that keeps it sparse.
///
/// The order and the pattern are found once, and clones share them. The last columns, from where
/// they fill in, are one dense block; a dense matrix is all that block.
#[derive(Clone, Debug)]
pub struct SparseCholesky {
    pattern: Arc<Pattern>,
    /// The sparse columns, each led by one over its diagonal entry.
    values: Vec<f64>,
    rest: Matrix,
    dense: Cholesky,
    diagonal: Vec<f64>,
    work: Vec<f64>,
}

#[derive(Debug)]
struct Pattern {
    /// The coordinate that is eliminated at each step.
    order: Vec<usize>,
    starts: Vec<usize>,
    rows: Vec<u32>,
    /// Each given entry's place in the sparse columns, or beyond them in the dense block.
    places: Vec<usize>,
}

/// An approximate minimum degree order (Amestoy, Davis and Duff 1996).
fn order(dim: usize, entries: &[(u32, u32)]) -> Option<[Vec<usize>; 2]> {
    let (mut order, mut steps): (Vec<usize>, Vec<usize>) = (0..dim).map(|at| (at, at)).unzip();
    if 4 * entries.len() < dim * dim {
        let mut upper: Vec<_> = entries.iter().map(|&(a, b)| (a.max(b), a.min(b))).collect();
        upper.sort_unstable();
        let start = |column| upper.partition_point(|entry| (entry.0 as usize) < column);
        let starts: Vec<usize> = (0..=dim).map(start).collect();
        let rows: Vec<usize> = upper.iter().map(|entry| entry.1 as usize).collect();
        let pattern = SymbolicSparseColMatRef::new_checked(dim, dim, &starts, None, &rows);
        let mut buffer = MemBuffer::new(amd::order_scratch::<usize>(dim, rows.len()));
        let stack = MemStack::new(&mut buffer);
        amd::order(&mut order, &mut steps, pattern, Default::default(), stack).ok()?;
    }
    Some([order, steps])
}

impl SparseCholesky {
    /// For matrices whose `entries` are at these rows and columns, all below `dim`, with each
    /// mirrored pair given once. `None` if the factor would have over `limit` entries, or a dense
    /// block of over [`MAX_DIM`] rows.
    pub fn new(dim: usize, entries: &[(u32, u32)], limit: usize) -> Option<Self> {
        let [order, steps] = order(dim, entries)?;
        let lower = |&(a, b): &(u32, u32)| {
            let (a, b) = (steps[a as usize], steps[b as usize]);
            (a.max(b), a.min(b))
        };
        let mut columns: Vec<Vec<u32>> = (0..dim as u32).map(|column| vec![column]).collect();
        entries.iter().map(lower).for_each(|(row, column)| columns[column].push(row as u32));
        let (mut starts, mut rows) = (vec![0], Vec::new());
        for step in 0..dim {
            let mut column = std::mem::take(&mut columns[step]);
            column.sort_unstable();
            column.dedup();
            if 2 * column.len() > dim - step {
                break;
            }
            // What a column fills in is passed on to its parent in the elimination tree.
            if let [_, parent, rest @ ..] = &column[..] {
                columns[*parent as usize].extend(rest);
            }
            rows.extend(column);
            starts.push(rows.len());
            (rows.len() <= limit).then_some(())?;
        }
        let sparse = starts.len() - 1;
        let side = dim - sparse;
        ((1..=MAX_DIM).contains(&side) && rows.len() + side * side / 2 <= limit).then_some(())?;
        let place = |(row, column): (usize, usize)| match starts.get(column..column + 2) {
            Some(&[start, end]) => start + rows[start..end].partition_point(|&at| at < row as u32),
            _ => rows.len() + row - sparse + (column - sparse) * side,
        };
        let places = entries.iter().map(lower).map(place).collect();
        Some(Self {
            values: vec![0.0; rows.len()],
            pattern: Arc::new(Pattern { order, starts, rows, places }),
            rest: Matrix::zeros(side),
            dense: Cholesky::zeros(side),
            diagonal: vec![0.0; dim],
            work: vec![0.0; dim],
        })
    }

    /// Whether most of the factor is its dense block.
    pub fn is_dense(&self) -> bool {
        self.pattern.starts.len() <= self.rest.dim()
    }

    /// Factors the matrix with these `entries`, in the order given to [`new`](Self::new). Returns
    /// whether it is positive definite by a margin that leaves the factor several good digits.
    pub fn refactor(&mut self, entries: &[f64]) -> bool {
        let Pattern { starts, rows, places, .. } = &*self.pattern;
        let (sparse, side, values) = (starts.len() - 1, self.rest.dim(), &mut self.values[..]);
        let rest = self.rest.as_mut_slice();
        values.fill(0.0);
        rest.fill(0.0);
        for (&place, &entry) in places.iter().zip(entries) {
            *(if place < rows.len() {
                &mut values[place]
            } else {
                &mut rest[place - rows.len()]
            }) = entry;
        }
        let own = starts[..sparse].iter().map(|&start| &values[start]);
        let own = own.chain(rest.iter().step_by(side + 1));
        self.diagonal.iter_mut().zip(own).for_each(|(kept, entry)| *kept = LEAST_PIVOT * entry);

        for (range, &least) in starts.windows(2).zip(&self.diagonal) {
            let (column, later) = values[range[0]..].split_at_mut(range[1] - range[0]);
            if column[0].is_nan() || column[0] <= least {
                return false;
            }
            let scale = column[0].sqrt().recip();
            column.iter_mut().for_each(|value| *value *= scale);
            column[0] = scale;
            let own_rows = &rows[range[0]..range[1]];
            for first in 1..column.len() {
                let (target, factor) = (own_rows[first] as usize, column[first]);
                let below = own_rows[first..].iter().zip(&column[first..]);
                if target >= sparse {
                    let sums = &mut rest[(target - sparse) * side..];
                    below.for_each(|(&row, value)| sums[row as usize - sparse] -= factor * value);
                    continue;
                }
                let mut place = starts[target];
                for (&row, value) in below {
                    while rows[place] != row {
                        place += 1;
                    }
                    later[place - range[1]] -= factor * value;
                }
            }
        }
        let is_sound = |(pivot, least): (f64, &f64)| pivot * pivot > *least;
        self.dense.refactor("precision", &self.rest).is_ok()
            && self.dense.lower().diagonal().zip(&self.diagonal[sparse..]).all(is_sound)
    }

    /// `ln det(L·Lᵀ)`
    pub fn ln_det(&self) -> f64 {
        let leads = self.pattern.starts.windows(2).map(|range| self.values[range[0]].ln());
        self.dense.ln_det() - 2.0 * leads.sum::<f64>()
    }

    /// `vector ← L⁻ᵀ·(L⁻¹·vector + noise)`. With no noise that solves the system, and with standard
    /// normal noise it draws from the Gaussian that has this precision and that solution as mean.
    pub fn solve_with(&mut self, vector: &mut [f64], mut noise: impl FnMut() -> f64) {
        let Pattern { order, starts, rows, .. } = &*self.pattern;
        let (work, values, sparse) = (&mut self.work[..], &self.values, starts.len() - 1);
        work.iter_mut().zip(order).for_each(|(value, &at)| *value = vector[at]);
        let below = |range: &[usize]| {
            let range = range[0] + 1..range[1];
            rows[range.clone()].iter().map(|&row| row as usize).zip(&values[range])
        };
        for (step, range) in starts.windows(2).enumerate() {
            let value = work[step] * values[range[0]];
            work[step] = value;
            below(range).for_each(|(row, entry)| work[row] -= entry * value);
        }
        self.dense.solve(&mut work[sparse..]);
        work.iter_mut().for_each(|value| *value += noise());
        self.dense.solve_transposed(&mut work[sparse..]);
        for (step, range) in starts.windows(2).enumerate().rev() {
            let known: f64 = below(range).map(|(row, entry)| entry * work[row]).sum();
            work[step] = (work[step] - known) * values[range[0]];
        }
        work.iter().zip(order).for_each(|(value, &at)| vector[at] = *value);
    }
}
