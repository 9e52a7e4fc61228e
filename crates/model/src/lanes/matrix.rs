//! Products of a data matrix with a vector of lanes.
//!
//! Each matrix entry is read once for all lanes, and a block of results stays in registers. Calls
//! into faer cost more than the whole product at the sizes that samplers repeat most.

use std::cell::Cell;

use faer::{ContiguousFwd, MatRef};

use super::Real;

/// A borrowed matrix whose columns are each contiguous.
#[derive(Clone, Copy, Debug)]
pub struct Columns<'a>(MatRef<'a, f64, usize, usize, ContiguousFwd>);

/// Lets a slice be passed where inputs and outputs may share one buffer.
#[inline(always)]
pub fn cells<R>(values: &mut [R]) -> &[Cell<R>] {
    Cell::from_mut(values).as_slice_of_cells()
}

impl<'a> Columns<'a> {
    /// `None` unless the matrix is stored column by column.
    #[inline(always)]
    pub fn new(matrix: MatRef<'a, f64>) -> Option<Self> {
        matrix.try_as_col_major().map(Self)
    }

    /// `output = M·input`, or `output += M·input` if `accumulate`.
    #[inline(always)]
    pub fn multiply<R: Real>(self, input: &[Cell<R>], output: &[Cell<R>], accumulate: bool) {
        let mut row = 0;
        row = self.row_blocks::<R, 8>(row, input, output, accumulate);
        row = self.row_blocks::<R, 4>(row, input, output, accumulate);
        row = self.row_blocks::<R, 2>(row, input, output, accumulate);
        self.row_blocks::<R, 1>(row, input, output, accumulate);
    }

    /// `output = Mᵀ·input`, or `output += Mᵀ·input` if `accumulate`.
    #[inline(always)]
    pub fn multiply_transposed<R: Real>(
        self,
        input: &[Cell<R>],
        output: &[Cell<R>],
        accumulate: bool,
    ) {
        let mut column = 0;
        column = self.column_blocks::<R, 4>(column, input, output, accumulate);
        column = self.column_blocks::<R, 2>(column, input, output, accumulate);
        self.column_blocks::<R, 1>(column, input, output, accumulate);
    }

    /// Does whole blocks of `N` rows from `row` on, and returns the first row left.
    #[inline(always)]
    fn row_blocks<R: Real, const N: usize>(
        self,
        mut row: usize,
        input: &[Cell<R>],
        output: &[Cell<R>],
        accumulate: bool,
    ) -> usize {
        for block in output[row..].as_chunks::<N>().0 {
            let mut sums = [R::splat(0.0); N];
            let rows = self.0.subrows(row, N).subcols(0, input.len());
            for (column, value) in input.iter().enumerate() {
                let (entries, value) = (rows.col(column).as_slice(), value.get());
                for index in 0..N {
                    sums[index] = value.mul_add(R::splat(entries[index]), sums[index]);
                }
            }
            write(block, sums, accumulate);
            row += N;
        }
        row
    }

    /// Does whole blocks of `N` columns from `column` on, and returns the first column left.
    #[inline(always)]
    fn column_blocks<R: Real, const N: usize>(
        self,
        mut column: usize,
        input: &[Cell<R>],
        output: &[Cell<R>],
        accumulate: bool,
    ) -> usize {
        let (pairs, last) = input.as_chunks::<2>();
        for block in output[column..].as_chunks::<N>().0 {
            let mut columns = [&[[0.0; 2]][..]; N];
            // Even and odd rows sum apart, which hides the latency of the multiply-add.
            let (mut even, mut odd) = ([R::splat(0.0); N], [R::splat(0.0); N]);
            for index in 0..N {
                let entries = &self.0.col(column + index).as_slice()[..input.len()];
                columns[index] = &entries.as_chunks::<2>().0[..pairs.len()];
                if let [last] = last {
                    even[index] = last.get() * entries[input.len() - 1];
                }
            }
            for (pair, [first, second]) in pairs.iter().enumerate() {
                for index in 0..N {
                    let entries = columns[index][pair];
                    even[index] = first.get().mul_add(R::splat(entries[0]), even[index]);
                    odd[index] = second.get().mul_add(R::splat(entries[1]), odd[index]);
                }
            }
            for index in 0..N {
                even[index] += odd[index];
            }
            write(block, even, accumulate);
            column += N;
        }
        column
    }
}

#[inline(always)]
fn write<R: Real, const N: usize>(block: &[Cell<R>; N], sums: [R; N], accumulate: bool) {
    for index in 0..N {
        block[index].set(if accumulate { block[index].get() + sums[index] } else { sums[index] });
    }
}
