//! The faer routines that several crates use, compiled once.
//!
//! Each runs on one thread whatever faer's global setting, so that rounding does not depend on the
//! thread count.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::qr::no_pivoting::factor as qr;
use faer::linalg::{evd, householder, matmul, triangular_solve};
use faer::{Accum, Conj, Mat, MatMut, MatRef, Par};

/// `output = left·right`, or `output += left·right`.
pub fn multiply_into(
    output: MatMut<'_, f64>,
    accumulate: Accum,
    left: MatRef<'_, f64>,
    right: MatRef<'_, f64>,
) {
    matmul::matmul(output, accumulate, left, right, 1.0, Par::Seq);
}

/// `left·right`
pub fn product(left: MatRef<'_, f64>, right: MatRef<'_, f64>) -> Mat<f64> {
    let mut output = Mat::zeros(left.nrows(), right.ncols());
    multiply_into(output.as_mut(), Accum::Replace, left, right);
    output
}

/// The lower Cholesky factor, if `matrix` is positive definite. Reads the lower triangle.
pub fn cholesky(mut matrix: Mat<f64>) -> Option<Mat<f64>> {
    let size = matrix.nrows();
    let scratch = llt::cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default());
    let mut buffer = MemBuffer::new(scratch);
    let stack = MemStack::new(&mut buffer);
    llt::cholesky_in_place(
        matrix.as_mut(),
        Default::default(),
        Par::Seq,
        stack,
        Default::default(),
    )
    .ok()?;
    for column in 1..size {
        matrix.col_mut(column).subrows_mut(0, column).fill(0.0);
    }
    Some(matrix)
}

/// `right = L⁻ᵀ·right` for a lower triangular `L`.
pub fn solve_transposed(lower: MatRef<'_, f64>, right: MatMut<'_, f64>) {
    triangular_solve::solve_upper_triangular_in_place(lower.transpose(), right, Par::Seq);
}

/// The ascending eigenvalues and the eigenvectors of a symmetric matrix, if it is finite.
pub fn eigen(matrix: &Mat<f64>) -> Option<(Vec<f64>, Mat<f64>)> {
    if !matrix.is_all_finite() {
        return None;
    }
    let size = matrix.nrows();
    let (mut values, mut vectors) = (vec![0.0; size], Mat::zeros(size, size));
    let wanted = evd::ComputeEigenvectors::Yes;
    let scratch = evd::self_adjoint_evd_scratch::<f64>(size, wanted, Par::Seq, Default::default());
    evd::self_adjoint_evd(
        matrix.as_ref(),
        faer::ColMut::from_slice_mut(&mut values).as_diagonal_mut(),
        Some(vectors.as_mut()),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(scratch)),
        Default::default(),
    )
    .ok()?;
    Some((values, vectors))
}

/// Overwrites `matrix` with the `R` of its QR factorisation and, below it, the reflectors, whose
/// coefficients it returns.
pub fn factor_qr(matrix: MatMut<'_, f64>) -> Mat<f64> {
    let (rows, columns) = matrix.shape();
    let block = qr::recommended_block_size::<f64>(rows, columns);
    let mut coefficients = Mat::zeros(block, rows.min(columns));
    let scratch =
        qr::qr_in_place_scratch::<f64>(rows, columns, block, Par::Seq, Default::default());
    let mut buffer = MemBuffer::new(scratch);
    let stack = MemStack::new(&mut buffer);
    qr::qr_in_place(matrix, coefficients.as_mut(), Par::Seq, stack, Default::default());
    coefficients
}

/// Orthonormal columns with the span of those of a tall `matrix`.
pub fn orthonormalise(mut matrix: Mat<f64>) -> Mat<f64> {
    let (rows, columns) = matrix.shape();
    let coefficients = factor_qr(matrix.as_mut());
    let mut basis = Mat::identity(rows, columns);
    let scratch = householder::apply_block_householder_sequence_on_the_left_in_place_scratch::<f64>(
        rows,
        coefficients.nrows(),
        columns,
    );
    householder::apply_block_householder_sequence_on_the_left_in_place_with_conj(
        matrix.as_ref(),
        coefficients.as_ref(),
        Conj::No,
        basis.as_mut(),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(scratch)),
    );
    basis
}
