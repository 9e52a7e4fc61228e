//! Cholesky factors, with products, solves and updates in place.

use std::mem::MaybeUninit;

use faer::Par;
use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::triangular_solve::solve_upper_triangular_in_place;

use super::error::{ConjugateError, Result, check_above, check_dim, check_entries};
use super::matrix::{BLOCKED_FROM, Matrix, add_scaled, dot};

/// The lower triangular `L`, with a positive diagonal, of a positive definite matrix `L·Lᵀ`.
#[derive(Clone, Debug)]
pub struct Cholesky {
    lower: Matrix,
    workspace: Vec<MaybeUninit<u8>>,
}

impl Cholesky {
    /// Checks and factors the symmetric matrix `rows`, which errors call `what`.
    pub fn new(what: &'static str, rows: &[impl AsRef<[f64]>]) -> Result<Self> {
        Self::of(what, &Matrix::symmetric(what, rows)?)
    }

    /// Takes a factor as it is. Entries above the diagonal are ignored.
    pub fn from_lower(mut lower: Matrix) -> Result<Self> {
        check_dim("Cholesky factor", lower.dim())?;
        clear_upper(&mut lower);
        check_entries("Cholesky factor", lower.as_slice())?;
        for entry in lower.diagonal() {
            check_above("diagonal of the Cholesky factor", 0.0, entry)?;
        }
        Ok(Self { lower, workspace: Vec::new() })
    }

    pub(super) fn of(what: &'static str, matrix: &Matrix) -> Result<Self> {
        let mut factor = Self::zeros(matrix.dim());
        factor.refactor(what, matrix)?;
        Ok(factor)
    }

    /// The factor of an empty sum, for [`add_outer`](Self::add_outer) to build on.
    pub(super) fn zeros(dim: usize) -> Self {
        Self { lower: Matrix::zeros(dim), workspace: Vec::new() }
    }

    /// `L`, with zeros above the diagonal.
    pub fn lower(&self) -> &Matrix {
        &self.lower
    }

    #[inline]
    pub(super) fn dim(&self) -> usize {
        self.lower.dim()
    }

    /// `ln det(L·Lᵀ)`
    pub fn ln_det(&self) -> f64 {
        2.0 * self.lower.diagonal().map(f64::ln).sum::<f64>()
    }

    pub(super) fn copy_from(&mut self, other: &Self) {
        self.lower.as_mut_slice().copy_from_slice(other.lower.as_slice());
    }

    /// Becomes the factor of `matrix`, of which only the lower triangle is read.
    pub(super) fn refactor(&mut self, what: &'static str, matrix: &Matrix) -> Result<()> {
        let dim = self.dim();
        self.lower.as_mut_slice().copy_from_slice(matrix.as_slice());
        let factored =
            if dim >= BLOCKED_FROM { self.factor_blocked() } else { self.factor_small() };
        clear_upper(&mut self.lower);
        // A pivot within rounding of zero, against its own diagonal entry, belongs to a singular
        // matrix. The comparison does not depend on any coordinate's units.
        let rounding = dim as f64 * f64::EPSILON;
        let is_sound =
            |&row: &usize| self.lower[(row, row)].powi(2) > rounding * matrix[(row, row)];
        let sound = (0..factored).take_while(is_sound).count();
        if sound < dim {
            return Err(ConjugateError::NotPositiveDefinite { what, row: sound + 1 });
        }
        Ok(())
    }

    /// Returns the number of columns factored. A bad pivot leaves a NaN or zero on the diagonal.
    fn factor_small(&mut self) -> usize {
        let dim = self.dim();
        for index in 0..dim {
            let (done, rest) = self.lower.as_mut_slice().split_at_mut(index * dim);
            let column = &mut rest[index..dim];
            for earlier in done.chunks_exact(dim) {
                add_scaled(column, -earlier[index], &earlier[index..]);
            }
            let scale = column[0].sqrt().recip();
            column.iter_mut().for_each(|value| *value *= scale);
        }
        dim
    }

    /// Returns the number of columns factored.
    fn factor_blocked(&mut self) -> usize {
        let dim = self.dim();
        let needed = cholesky_in_place_scratch::<f64>(dim, Par::Seq, Default::default());
        self.workspace.resize(needed.unaligned_bytes_required(), MaybeUninit::uninit());
        let (matrix, stack) = (self.lower.view_mut(), MemStack::new(&mut self.workspace));
        match cholesky_in_place(matrix, Default::default(), Par::Seq, stack, Default::default()) {
            Ok(_) => dim,
            Err(LltError::NonPositivePivot { index }) => index,
        }
    }

    /// Becomes the factor of `L·Lᵀ + vector·vectorᵀ` by Givens rotations, consuming `vector`.
    pub(super) fn add_outer(&mut self, vector: &mut [f64]) {
        for (index, column) in self.lower.columns_mut().enumerate() {
            if vector[index] == 0.0 {
                continue;
            }
            let length = column[index].hypot(vector[index]);
            let (cosine, sine) = (column[index] / length, vector[index] / length);
            for (kept, added) in column[index..].iter_mut().zip(&mut vector[index..]) {
                (*kept, *added) = (cosine * *kept + sine * *added, cosine * *added - sine * *kept);
            }
        }
    }

    /// `vector ← L·vector`
    #[inline]
    pub(super) fn multiply(&self, vector: &mut [f64]) {
        for index in (0..self.dim()).rev() {
            let value = std::mem::take(&mut vector[index]);
            add_scaled(&mut vector[index..], value, &self.lower.column(index)[index..]);
        }
    }

    /// `vector ← Lᵀ·vector`
    #[inline]
    pub(super) fn multiply_transposed(&self, vector: &mut [f64]) {
        for index in 0..self.dim() {
            vector[index] = dot(&self.lower.column(index)[index..], &vector[index..]);
        }
    }

    /// `vector ← L⁻¹·vector`
    #[inline]
    pub(super) fn solve(&self, vector: &mut [f64]) {
        for index in 0..self.dim() {
            let column = self.lower.column(index);
            let value = vector[index] / column[index];
            vector[index] = value;
            add_scaled(&mut vector[index + 1..], -value, &column[index + 1..]);
        }
    }

    /// `vector ← L⁻ᵀ·vector`
    #[inline]
    pub(super) fn solve_transposed(&self, vector: &mut [f64]) {
        for index in (0..self.dim()).rev() {
            let column = self.lower.column(index);
            let known = dot(&column[index + 1..], &vector[index + 1..]);
            vector[index] = (vector[index] - known) / column[index];
        }
    }

    /// `matrix ← L⁻ᵀ·matrix`
    pub(super) fn solve_transposed_columns(&self, matrix: &mut Matrix) {
        if self.dim() >= BLOCKED_FROM {
            let upper = self.lower.view().transpose();
            solve_upper_triangular_in_place(upper, matrix.view_mut(), Par::Seq);
        } else {
            matrix.columns_mut().for_each(|column| self.solve_transposed(column));
        }
    }
}

fn clear_upper(matrix: &mut Matrix) {
    matrix.columns_mut().enumerate().for_each(|(index, column)| column[..index].fill(0.0));
}
