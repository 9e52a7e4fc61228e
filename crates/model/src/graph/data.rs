//! Data arrays, shared and never copied once they are in a model.

use std::sync::{Arc, OnceLock};

use faer::sparse::SparseColMatRef;
use faer::{Mat, MatRef};

/// A sparse matrix, row by row.
#[derive(Debug)]
pub struct SparseRows {
    /// Row `i` is `entries[starts[i]..starts[i + 1]]`.
    pub starts: Vec<usize>,
    /// The column and value of each entry.
    pub entries: Vec<(usize, f64)>,
    /// The number of columns.
    pub columns: usize,
}

impl SparseRows {
    pub(crate) fn new(matrix: SparseColMatRef<'_, usize, f64>) -> Self {
        let mut starts = vec![0; matrix.nrows() + 1];
        matrix.triplet_iter().for_each(|entry| starts[entry.row + 1] += 1);
        (1..starts.len()).for_each(|row| starts[row] += starts[row - 1]);
        let (mut entries, mut next) = (vec![(0, 0.0); starts[matrix.nrows()]], starts.clone());
        for entry in matrix.triplet_iter() {
            entries[next[entry.row]] = (entry.col, *entry.val);
            next[entry.row] += 1;
        }
        Self { starts, entries, columns: matrix.ncols() }
    }

    /// The column and value of each entry of a row.
    #[inline(always)]
    pub fn row(&self, row: usize) -> &[(usize, f64)] {
        &self.entries[self.starts[row]..self.starts[row + 1]]
    }

    /// Each entry's place in the dense matrix, and its value.
    fn places(&self) -> impl Iterator<Item = (usize, f64)> {
        let rows = self.starts.len() - 1;
        (0..rows).flat_map(move |row| {
            self.row(row).iter().map(move |&(column, value)| (column * rows + row, value))
        })
    }
}

enum Storage {
    Flat(Box<dyn AsRef<[f64]> + Send + Sync>),
    Dense(Arc<Mat<f64>>),
    Sparse(SparseRows),
}

/// An array of data. Cloning it shares the values.
#[derive(Clone)]
pub struct Data(Arc<Stored>);

struct Stored {
    storage: Storage,
    /// A matrix's values in one piece, made only if something needs them so.
    flattened: OnceLock<Vec<f64>>,
    range: OnceLock<(f64, f64)>,
}

impl Data {
    fn new(storage: Storage) -> Self {
        Self(Arc::new(Stored { storage, flattened: OnceLock::new(), range: OnceLock::new() }))
    }

    pub(crate) fn flat(values: impl AsRef<[f64]> + Send + Sync + 'static) -> Self {
        Self::new(Storage::Flat(Box::new(values)))
    }

    pub(crate) fn dense(matrix: Arc<Mat<f64>>) -> Self {
        Self::new(Storage::Dense(matrix))
    }

    pub(crate) fn sparse(matrix: SparseRows) -> Self {
        Self::new(Storage::Sparse(matrix))
    }

    /// The values, column by column. The first call on a matrix makes a dense copy.
    pub fn values(&self) -> &[f64] {
        match &self.0.storage {
            Storage::Flat(values) => (**values).as_ref(),
            Storage::Dense(matrix) => self.0.flattened.get_or_init(|| {
                (0..matrix.ncols())
                    .flat_map(|column| matrix.col_as_slice(column))
                    .copied()
                    .collect()
            }),
            Storage::Sparse(matrix) => self.0.flattened.get_or_init(|| {
                let mut values = vec![0.0; (matrix.starts.len() - 1) * matrix.columns];
                matrix.places().for_each(|(place, value)| values[place] += value);
                values
            }),
        }
    }

    /// The entries, if it was given as a sparse matrix.
    pub fn as_sparse(&self) -> Option<&SparseRows> {
        if let Storage::Sparse(matrix) = &self.0.storage { Some(matrix) } else { None }
    }

    /// The values as a matrix with so many columns, in place unless it is sparse.
    pub fn as_matrix(&self, columns: usize) -> MatRef<'_, f64> {
        match &self.0.storage {
            Storage::Dense(matrix) if matrix.ncols() == columns => Mat::as_ref(matrix),
            _ => {
                let values = self.values();
                MatRef::from_column_major_slice(values, values.len() / columns.max(1), columns)
            }
        }
    }

    /// The least and the greatest value, or the whole line if any is NaN. It is worked out once,
    /// because a loop over rows may ask at every step.
    pub(crate) fn range(&self) -> (f64, f64) {
        *self.0.range.get_or_init(|| {
            let (mut low, mut high) =
                self.as_sparse().map_or((f64::INFINITY, f64::NEG_INFINITY), |_| (0.0, 0.0));
            let nan = self.find(|value| {
                (low, high) = (low.min(value), high.max(value));
                value.is_nan()
            });
            nan.map_or((low, high), |_| (f64::NEG_INFINITY, f64::INFINITY))
        })
    }

    /// The place and value of the first stored entry for which `test` holds. It copies nothing.
    pub fn find(&self, mut test: impl FnMut(f64) -> bool) -> Option<(usize, f64)> {
        let mut within = |values: &[f64], offset: usize| {
            values
                .iter()
                .position(|&value| test(value))
                .map(|place| (offset + place, values[place]))
        };
        match &self.0.storage {
            Storage::Flat(_) => within(self.values(), 0),
            Storage::Dense(matrix) => (0..matrix.ncols())
                .find_map(|column| within(matrix.col_as_slice(column), column * matrix.nrows())),
            Storage::Sparse(matrix) => matrix.places().find(|&(_, value)| test(value)),
        }
    }
}
