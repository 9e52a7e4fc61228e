//! Linear algebra. A matrix of parameters differs in every lane, which faer has no type for.

use super::{Array, add_to, fill, outlined};
use crate::graph::Data;
use crate::lanes::{Columns, Real};

/// The rows from `first` of a data matrix.
#[inline(always)]
fn rows_of(matrix: &Data, columns: usize, first: usize, count: usize) -> Option<Columns<'_>> {
    Columns::new(matrix.as_matrix(columns).subrows(first, count))
}

/// The rows from `first` of a data matrix, times `vector`.
#[inline(always)]
pub(in crate::compile) fn product<R: Real>(
    matrix: &Data,
    first: usize,
    vector: Array<'_, R>,
    output: Array<'_, R>,
) {
    outlined!(if let Some(sparse) = matrix.as_sparse() {
        for (row, output) in (first..).zip(output) {
            let mut sum = R::splat(0.0);
            for &(column, entry) in sparse.row(row) {
                sum = vector[column].get().mul_add(R::splat(entry), sum);
            }
            output.set(sum);
        }
    } else if let Some(rows) = rows_of(matrix, vector.len(), first, output.len()) {
        rows.multiply(vector, output, false);
    });
}

/// The transpose of those rows times `vector`, added to `output` if `carries_on`.
#[inline(always)]
pub(in crate::compile) fn transposed_product<R: Real>(
    matrix: &Data,
    first: usize,
    vector: Array<'_, R>,
    output: Array<'_, R>,
    carries_on: bool,
) {
    outlined!(if let Some(sparse) = matrix.as_sparse() {
        if !carries_on {
            fill(output, 0.0);
        }
        for (row, value) in (first..).zip(vector) {
            for &(column, entry) in sparse.row(row) {
                add_to(&output[column], value.get() * entry);
            }
        }
    } else if let Some(rows) = rows_of(matrix, output.len(), first, vector.len()) {
        rows.multiply_transposed(vector, output, carries_on);
    });
}

#[inline(always)]
fn dot<R: Real>(left: Array<'_, R>, right: Array<'_, R>) -> R {
    let mut sum = R::splat(0.0);
    for (left, right) in left.iter().zip(right) {
        sum = left.get().mul_add(right.get(), sum);
    }
    sum
}

/// `target += factor·source`
#[inline(always)]
fn add_scaled<R: Real>(target: Array<'_, R>, factor: R, source: Array<'_, R>) {
    for (target, source) in target.iter().zip(source) {
        target.set(source.get().mul_add(factor, target.get()));
    }
}

/// The product of two matrices, of which at most one is stored transposed.
#[inline(always)]
pub(super) fn multiply<R: Real>(
    [left, right]: [Array<'_, R>; 2],
    transposed: [bool; 2],
    (rows, inner): (usize, usize),
    output: Array<'_, R>,
) {
    let columns = output.len() / rows.max(1);
    for (column, output) in output.chunks_exact(rows.max(1)).enumerate() {
        if transposed[0] {
            for (row, output) in output.iter().enumerate() {
                output.set(dot(&left[row * inner..][..inner], &right[column * inner..]));
            }
            continue;
        }
        fill(output, 0.0);
        for index in 0..inner {
            let place =
                if transposed[1] { index * columns + column } else { column * inner + index };
            add_scaled(output, right[place].get(), &left[index * rows..]);
        }
    }
}

/// A pivot that is not positive gives NaN, which rejects the point.
#[inline(always)]
pub(super) fn cholesky<R: Real>(matrix: Array<'_, R>, factor: Array<'_, R>) {
    let side = matrix.len().isqrt();
    for index in 0..side {
        let (above, column) = factor[index * side..][..side].split_at(index);
        fill(above, 0.0);
        for (entry, given) in column.iter().zip(&matrix[index * side + index..]) {
            entry.set(given.get());
        }
        for earlier in 0..index {
            let earlier = &factor[earlier * side + index..];
            add_scaled(column, -earlier[0].get(), earlier);
        }
        let inverse = column[0].get().sqrt().recip();
        for entry in column {
            entry.set(entry.get() * inverse);
        }
    }
}

/// The factorisation run backwards. The result is built symmetric, with its diagonal doubled, so
/// that each entry is one product of columns; then it is cut back to the triangle that was read.
#[inline(always)]
pub(super) fn cholesky_adjoint<R: Real>(
    factor: Array<'_, R>,
    slopes: Array<'_, R>,
    output: Array<'_, R>,
) {
    let side = factor.len().isqrt();
    for column in (0..side).rev() {
        let below = &factor[column * side..][column + 1..side];
        let inverse = factor[column * side + column].get().recip();
        for row in (column..side).rev() {
            let entry = (slopes[column * side + row].get()
                - dot(below, &output[row * side + column + 1..]))
                * inverse;
            output[column * side + row].set(entry);
            output[row * side + column].set(entry);
        }
    }
    for (index, column) in output.chunks_exact(side.max(1)).enumerate() {
        fill(&column[..index], 0.0);
        column[index].set(column[index].get() * 0.5);
    }
}

#[inline(always)]
pub(super) fn solve<R: Real>(
    lower: Array<'_, R>,
    right: Array<'_, R>,
    transposed: bool,
    output: Array<'_, R>,
) {
    let side = lower.len().isqrt().max(1);
    for (output, given) in output.iter().zip(right) {
        output.set(given.get());
    }
    // Columns are independent, so the inner loop over them keeps the divider and the adders busy.
    for step in 0..side {
        let index = if transposed { side - 1 - step } else { step };
        let (inverse, below) =
            (lower[index * side + index].get().recip(), &lower[index * side..][index + 1..side]);
        for solution in output.chunks_exact(side) {
            let (own, later) = (&solution[index], &solution[index + 1..]);
            if transposed {
                own.set((own.get() - dot(below, later)) * inverse);
            } else {
                own.set(own.get() * inverse);
                add_scaled(later, -own.get(), below);
            }
        }
    }
}
