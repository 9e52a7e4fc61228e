//! The metric as users give and read it.

use faer::Mat;

use crate::error::NutsError;
use crate::settings::check_point;

/// The inverse mass matrix, which should be close to the posterior covariance of the
/// unconstrained coordinates.
#[derive(Clone, Debug, PartialEq)]
pub enum Metric {
    /// The identity.
    Unit,
    /// A variance for each coordinate.
    Diagonal(Vec<f64>),
    /// `D (I + U (Λ - I) Uᵀ) D`, where `D²` is the diagonal of `variances`.
    LowRank {
        /// The diagonal of `D²`.
        variances: Vec<f64>,
        /// `U`, with orthonormal columns.
        directions: Mat<f64>,
        /// The diagonal of `Λ`.
        eigenvalues: Vec<f64>,
    },
    /// A symmetric positive definite matrix.
    Dense(Mat<f64>),
}

/// How far a given matrix may be from symmetric or orthonormal, relative to its entries.
const TOLERANCE: f64 = 1e-8;

impl Metric {
    /// Checks all but a dense matrix's definiteness, which its factorisation shows.
    pub(crate) fn check(&self, dim: usize) -> Result<(), NutsError> {
        let has_shape = |matrix: &Mat<f64>, columns: usize| {
            let shape = format_args!("{} by {}", matrix.nrows(), matrix.ncols());
            let holds = matrix.shape() == (dim, columns);
            NutsError::require(holds, "metric", shape, format_args!("{dim} by {columns}"))
        };
        match self {
            Self::Unit => Ok(()),
            Self::Diagonal(variances) => check_positive(variances, dim),
            Self::LowRank { variances, directions, eigenvalues } => {
                let rank = eigenvalues.len();
                check_positive(variances, dim)?;
                check_positive(eigenvalues, rank)?;
                has_shape(directions, rank)?;
                let error = directions.transpose() * directions - Mat::<f64>::identity(rank, rank);
                let holds = error.is_all_finite() && error.norm_max() <= TOLERANCE;
                NutsError::require(holds, "metric", "skewed", "made of orthonormal directions")
            }
            Self::Dense(matrix) => {
                has_shape(matrix, dim)?;
                let diagonal: Vec<f64> = (0..dim).map(|index| matrix[(index, index)]).collect();
                check_positive(&diagonal, dim)?;
                for (row, column) in (0..dim).flat_map(|row| (0..row).map(move |c| (row, c))) {
                    let gap = (matrix[(row, column)] - matrix[(column, row)]).abs();
                    let holds = gap <= TOLERANCE * diagonal[row].sqrt() * diagonal[column].sqrt();
                    let place = format_args!("uneven in row {}, column {}", row + 1, column + 1);
                    NutsError::require(holds, "metric", place, "finite and symmetric")?;
                }
                Ok(())
            }
        }
    }
}

fn check_positive(values: &[f64], length: usize) -> Result<(), NutsError> {
    check_point("metric", values, length)?;
    values.iter().enumerate().try_for_each(|(index, &value)| {
        let entry = format_args!("{value} in coordinate {}", index + 1);
        NutsError::require(value > 0.0, "metric", entry, "positive")
    })
}
