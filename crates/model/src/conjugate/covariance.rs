//! A checked positive definite matrix, held as the Cholesky factor of whichever form was given.

use super::cholesky::Cholesky;
use super::error::{Result, check_above, check_dim};
use super::matrix::Matrix;

/// Which matrix a factor belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Covariance,
    Precision,
}

/// A covariance matrix, given as itself or as its inverse, the precision.
///
/// Either form serves everywhere, through triangular products and solves with its factor.
#[derive(Clone, Debug)]
pub struct Covariance {
    pub(super) factor: Cholesky,
    pub(super) form: Form,
}

impl Covariance {
    /// Checks that `rows` are square, finite, positive definite, and symmetric to 1e-8 on the scale
    /// of a correlation.
    pub fn new(rows: &[impl AsRef<[f64]>]) -> Result<Self> {
        Ok(Self { factor: Cholesky::new("covariance matrix", rows)?, form: Form::Covariance })
    }

    /// As [`new`](Self::new), for the rows of a precision matrix.
    pub fn from_precision(rows: &[impl AsRef<[f64]>]) -> Result<Self> {
        Ok(Self { factor: Cholesky::new("precision matrix", rows)?, form: Form::Precision })
    }

    /// Independent coordinates with these variances.
    pub fn from_variances(variances: &[f64]) -> Result<Self> {
        check_dim("covariance matrix", variances.len())?;
        variances.iter().try_for_each(|&variance| check_above("variance", 0.0, variance))?;
        let sds: Vec<f64> = variances.iter().map(|variance| variance.sqrt()).collect();
        let factor = Cholesky::from_lower(Matrix::from_diagonal(&sds))?;
        Ok(Self { factor, form: Form::Covariance })
    }

    /// Independent coordinates with variance 1.
    pub fn identity(dim: usize) -> Result<Self> {
        check_dim("covariance matrix", dim)?;
        Self::from_variances(&vec![1.0; dim])
    }

    /// The number of coordinates.
    #[inline]
    pub fn dim(&self) -> usize {
        self.factor.dim()
    }

    /// The covariance matrix, written out.
    pub fn matrix(&self) -> Matrix {
        self.written_out(Form::Covariance)
    }

    /// The precision matrix, written out.
    pub fn precision(&self) -> Matrix {
        self.written_out(Form::Precision)
    }

    /// The logarithm of the covariance's determinant.
    pub fn ln_det(&self) -> f64 {
        match self.form {
            Form::Covariance => self.factor.ln_det(),
            Form::Precision => -self.factor.ln_det(),
        }
    }

    fn written_out(&self, form: Form) -> Matrix {
        let mut matrix = Matrix::zeros(self.dim());
        matrix.set_gram(&self.root(form));
        matrix
    }

    /// A triangular `R` such that `R·Rᵀ` is the matrix of that form.
    pub(super) fn root(&self, form: Form) -> Matrix {
        if form == self.form {
            return self.factor.lower().clone();
        }
        let mut root = Matrix::from_diagonal(&vec![1.0; self.dim()]);
        self.factor.solve_transposed_columns(&mut root);
        root
    }

    /// Gives this covariance to a vector of unit covariance.
    #[inline]
    pub(super) fn color(&self, vector: &mut [f64]) {
        match self.form {
            Form::Covariance => self.factor.multiply(vector),
            Form::Precision => self.factor.solve_transposed(vector),
        }
    }

    /// [`color`](Self::color) for each column.
    pub(super) fn color_columns(&self, matrix: &mut Matrix) {
        match self.form {
            Form::Covariance => matrix.columns_mut().for_each(|column| self.color(column)),
            Form::Precision => self.factor.solve_transposed_columns(matrix),
        }
    }

    /// Undoes [`color`](Self::color).
    #[inline]
    pub(super) fn whiten(&self, vector: &mut [f64]) {
        match self.form {
            Form::Covariance => self.factor.solve(vector),
            Form::Precision => self.factor.multiply_transposed(vector),
        }
    }

    /// `vector ← precision·vector`
    #[inline]
    pub(super) fn apply_precision(&self, vector: &mut [f64]) {
        self.whiten(vector);
        match self.form {
            Form::Covariance => self.factor.solve_transposed(vector),
            Form::Precision => self.factor.multiply(vector),
        }
    }
}
