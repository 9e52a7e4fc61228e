//! Rows of a linear predictor that use the same unknowns, as a small dense matrix.

use faer::{Mat, MatRef};
use rustc_hash::FxHashMap;
use tercet_model::linear_algebra::{factor_qr, product};
use tercet_model::structure::Form;

use super::gaussian::{Gaussian, dot};

/// From this many multiply-adds a matrix product is quicker than loops.
const LARGE: usize = 4_096;

/// Numbers the entries of the precision as they are met, the diagonal first.
pub(super) struct Entries {
    pub pairs: Vec<(u32, u32)>,
    known: FxHashMap<(u32, u32), u32>,
    /// The slots that all blocks hold together.
    pub slots: usize,
}

impl Entries {
    pub fn new(dim: usize) -> Self {
        let pairs = (0..dim as u32).map(|index| (index, index)).collect();
        Self { pairs, known: FxHashMap::default(), slots: 0 }
    }

    fn slot(&mut self, pair: (u32, u32)) -> u32 {
        self.slots += 1;
        if pair.0 == pair.1 {
            return pair.0;
        }
        *self.known.entry(pair).or_insert_with(|| {
            self.pairs.push(pair);
            self.pairs.len() as u32 - 1
        })
    }
}

/// `offsets + matrix·x[columns]`
#[derive(Debug)]
pub(super) struct Block {
    pub columns: Vec<u32>,
    /// The entry of the precision for each pair of columns, lower triangle by rows.
    slots: Vec<u32>,
    /// Row by row.
    pub matrix: Vec<f64>,
    pub offsets: Vec<f64>,
}

impl Block {
    /// These entries of `form`, whose monomials are the unknowns at `indices`.
    pub fn new(form: &Form, indices: &[u32], rows: &[usize], entries: &mut Entries) -> Self {
        let (mut columns, mut last) = (Vec::new(), None);
        for &row in rows {
            let own = &form.columns[form.starts[row]..form.starts[row + 1]];
            if last.replace(own) != Some(own) {
                columns.extend(own.iter().map(|&monomial| indices[monomial as usize]));
            }
        }
        columns.sort_unstable();
        columns.dedup();
        let mut matrix = vec![0.0; rows.len() * columns.len()];
        for (values, &row) in matrix.chunks_mut(columns.len().max(1)).zip(rows) {
            for (monomial, coefficient) in form.row(row) {
                values[columns.partition_point(|&own| own < indices[monomial])] += coefficient;
            }
        }
        let pairs = (0..columns.len()).flat_map(|row| (0..=row).map(move |column| (row, column)));
        let slots =
            pairs.map(|(row, column)| entries.slot((columns[row], columns[column]))).collect();
        Self { columns, slots, matrix, offsets: rows.iter().map(|&row| form.offset[row]).collect() }
    }

    pub fn rows(&self) -> usize {
        self.offsets.len()
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[f64] {
        &self.matrix[row * self.columns.len()..][..self.columns.len()]
    }

    pub fn view(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(&self.matrix, self.rows(), self.columns.len())
    }

    fn is_large(&self) -> bool {
        self.columns.len() >= 4 && self.matrix.len() * self.columns.len() >= LARGE
    }

    pub fn scale_row(&mut self, row: usize, factor: f64) {
        let width = self.columns.len();
        self.matrix[row * width..][..width].iter_mut().for_each(|value| *value *= factor);
        self.offsets[row] *= factor;
    }

    /// Replaces many rows by a few with the same sum of squares at every point.
    pub fn compress(&mut self) {
        let (rows, width) = (self.rows(), self.columns.len());
        if rows <= 2 * (width + 1) {
            return;
        }
        // Taking the first column's share out of the offsets keeps the digits of data far from 0.
        let first = |row: usize| self.row(row).first().copied().unwrap_or(0.0);
        let total =
            |of: &dyn Fn(usize) -> f64| (0..rows).map(|row| first(row) * of(row)).sum::<f64>();
        let share = Some(total(&|row| self.offsets[row]) / total(&first)).filter(|x| x.is_finite());
        let share = share.unwrap_or(0.0);
        let mut whole = Mat::from_fn(rows, width + 1, |row, column| {
            self.row(row)
                .get(column)
                .copied()
                .unwrap_or_else(|| self.offsets[row] - share * first(row))
        });
        factor_qr(whole.as_mut());
        let upper = |row, column| if row <= column { whole[(row, column)] } else { 0.0 };
        self.matrix = (0..(width + 1) * width).map(|at| upper(at / width, at % width)).collect();
        self.offsets = (0..=width).map(|row| upper(row, width) + share * upper(row, 0)).collect();
    }

    #[inline]
    pub fn mean(&self, row: usize, mean: &[f64]) -> f64 {
        let terms = self.row(row).iter().zip(&self.columns);
        terms.fold(self.offsets[row], |sum, (weight, &index)| sum + weight * mean[index as usize])
    }

    /// The covariance of the block's own unknowns.
    pub fn covariance(&self, gaussian: &Gaussian) -> Mat<f64> {
        Mat::from_fn(self.columns.len(), self.columns.len(), |row, column| {
            let (row, column) = (row.max(column), row.min(column));
            gaussian.covariance[self.slots[row * (row + 1) / 2 + column] as usize]
        })
    }

    /// Calls `visit` with each row's mean and variance.
    #[inline]
    pub fn moments(&self, gaussian: &Gaussian, mut visit: impl FnMut(f64, f64)) {
        let images = self
            .is_large()
            .then(|| product(self.covariance(gaussian).as_ref(), self.view().transpose()));
        for row in 0..self.rows() {
            let weights = self.row(row);
            let variance = match &images {
                Some(images) => dot(images.col_as_slice(row), weights),
                None => {
                    let (mut slots, mut sum) = (self.slots.iter(), 0.0);
                    for (index, weight) in weights.iter().enumerate() {
                        let terms = weights[..=index].iter().zip(&mut slots);
                        let inner: f64 = terms
                            .map(|(own, &slot)| own * gaussian.covariance[slot as usize])
                            .sum();
                        sum += weight
                            * (2.0 * inner
                                - weight * gaussian.covariance[self.columns[index] as usize]);
                    }
                    sum
                }
            };
            visit(self.mean(row, &gaussian.mean), variance.max(0.0));
        }
    }

    /// Adds to `system` each row's slope and curvature, as `message(row)` gives them.
    #[inline]
    pub fn send(&self, system: &mut System, message: impl Fn(usize) -> (f64, f64)) {
        let (is_large, mut weighted) = (self.is_large(), Vec::new());
        for row in 0..self.rows() {
            let ((slope, curvature), weights) = (message(row), self.row(row));
            for (weight, &index) in weights.iter().zip(&self.columns) {
                system.gradient[index as usize] += slope * weight;
            }
            if is_large {
                weighted.extend(weights.iter().map(|weight| curvature * weight));
                continue;
            }
            let mut slots = self.slots.iter();
            for (index, weight) in weights.iter().enumerate() {
                for (own, &slot) in weights[..=index].iter().zip(&mut slots) {
                    system.precision[slot as usize] += curvature * weight * own;
                }
            }
        }
        if is_large {
            let weighted = crate::density::columns(&weighted, self.columns.len());
            self.add_precision(system, &product(weighted, self.view()));
        }
    }

    /// Adds a matrix on the block's own unknowns.
    pub fn add_precision(&self, system: &mut System, matrix: &Mat<f64>) {
        let entries =
            (0..matrix.ncols()).flat_map(|column| &matrix.col_as_slice(column)[..=column]);
        self.slots
            .iter()
            .zip(entries)
            .for_each(|(&slot, entry)| system.precision[slot as usize] += entry);
    }

    /// The precision that a row has from `system` alone, if its unknowns were independent and only
    /// the least held of them were in it; none if nothing holds them.
    pub fn held(&self, row: usize, system: &System) -> Option<f64> {
        let each = self.row(row).iter().zip(&self.columns);
        let each =
            each.map(|(weight, &index)| system.precision[index as usize] / (weight * weight));
        each.filter(|precision| precision.is_normal()).reduce(f64::min)
    }
}

/// The expected log density's curvature in the Gaussian unknowns, and its gradient at their mean.
#[derive(Clone)]
pub(super) struct System {
    pub precision: Vec<f64>,
    pub gradient: Vec<f64>,
}
