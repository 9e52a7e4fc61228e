//! The metric as a change of coordinates, in which the tree sees a unit metric.

use faer::{Mat, MatRef};
use tercet_model::linear_algebra::{eigen, product};

use crate::error::NutsError;
use crate::layout::Layout;
use crate::linear_map::LinearMap;
use crate::metric::Metric;
use crate::warp::Warp;

/// `x = centre + D·B·z`. With `S` the diagonal of `stretch`, `B = I + U (S - I) Uᵀ` at low rank and
/// `B = U·S` at full rank, which takes one product instead of two.
#[derive(Clone, Debug)]
pub(crate) struct Whitening {
    pub centre: Vec<f64>,
    /// The diagonal of `D`.
    pub scale: Vec<f64>,
    /// `U`, column by column.
    pub directions: Vec<f64>,
    pub stretch: Vec<f64>,
    /// What comes between `x` and the density's coordinates.
    pub warps: Vec<Warp>,
}

impl Whitening {
    pub fn diagonal(centre: Vec<f64>, scale: Vec<f64>) -> Self {
        Self { centre, scale, directions: Vec::new(), stretch: Vec::new(), warps: Vec::new() }
    }

    /// From a metric that has passed its check.
    pub fn new(metric: &Metric, centre: Vec<f64>) -> Result<Self, NutsError> {
        let dim = centre.len();
        let roots = |values: &[f64]| values.iter().map(|value| value.sqrt()).collect::<Vec<_>>();
        let flatten = |matrix: MatRef<'_, f64>| {
            matrix.col_iter().flat_map(|column| column.iter().copied()).collect()
        };
        Ok(match metric {
            Metric::Unit => Self::diagonal(centre, vec![1.0; dim]),
            Metric::Diagonal(variances) => Self::diagonal(centre, roots(variances)),
            Metric::LowRank { variances, directions, eigenvalues } => Self {
                centre,
                scale: roots(variances),
                directions: flatten(directions.as_ref()),
                stretch: roots(eigenvalues),
                warps: Vec::new(),
            },
            Metric::Dense(matrix) => {
                let scale: Vec<f64> = (0..dim).map(|index| matrix[(index, index)].sqrt()).collect();
                let correlation = Mat::from_fn(dim, dim, |row, column| {
                    matrix[(row, column)] / scale[row] / scale[column]
                });
                let (values, vectors) = eigen(&correlation).unwrap_or((vec![0.0], Mat::new()));
                let holds = values.iter().all(|&value| value > 0.0);
                NutsError::require(holds, "metric", "singular or indefinite", "positive definite")?;
                Self {
                    centre,
                    scale,
                    directions: flatten(vectors.as_ref()),
                    stretch: roots(&values),
                    warps: Vec::new(),
                }
            }
        })
    }

    pub fn to_metric(&self) -> Metric {
        let squares = |values: &[f64]| values.iter().map(|value| value * value).collect();
        let (dim, directions) = (self.scale.len(), self.directions());
        if self.stretch.is_empty() {
            Metric::Diagonal(squares(&self.scale))
        } else if self.is_dense() {
            let factor = Mat::from_fn(dim, dim, |row, column| {
                self.scale[row] * directions[(row, column)] * self.stretch[column]
            });
            Metric::Dense(product(factor.as_ref(), factor.transpose()))
        } else {
            Metric::LowRank {
                variances: squares(&self.scale),
                directions: directions.to_owned(),
                eigenvalues: squares(&self.stretch),
            }
        }
    }

    pub fn directions(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.directions, self.scale.len(), self.stretch.len())
    }

    /// The diagonal of the inverse metric, for a `power` of 1, or of the metric, for -1.
    pub fn diagonal_of_power(&self, power: f64) -> Vec<f64> {
        let rest = f64::from(!self.is_dense());
        let mut diagonal = vec![rest; self.scale.len()];
        for (direction, stretch) in self.directions.chunks(self.scale.len()).zip(&self.stretch) {
            let excess = stretch.powf(2.0 * power) - rest;
            diagonal
                .iter_mut()
                .zip(direction)
                .for_each(|(sum, entry)| *sum += excess * entry * entry);
        }
        let scaled = |(value, scale): (f64, &f64)| {
            if power > 0.0 { value * scale * scale } else { value / scale / scale }
        };
        diagonal.into_iter().zip(&self.scale).map(scaled).collect()
    }

    fn is_dense(&self) -> bool {
        self.stretch.len() == self.scale.len()
    }

    /// The map `x = centre + A·z`, ready for a batch.
    pub fn for_positions(&self, layout: Layout) -> LinearMap {
        self.map(layout, &self.centre, |value| value)
    }

    /// The map `A⁻ᵀ`, which takes whitened gradients back to the density's coordinates.
    pub fn for_gradients(&self, layout: Layout) -> LinearMap {
        self.map(layout, &vec![0.0; layout.dim], f64::recip)
    }

    fn map(&self, layout: Layout, centre: &[f64], power: fn(f64) -> f64) -> LinearMap {
        let scale: Vec<f64> = self.scale.iter().map(|&value| power(value)).collect();
        let stretch = self.stretch.iter().map(|&value| power(value));
        let mut matrix = self.directions.clone();
        let mut excess = Vec::new();
        if self.is_dense() {
            for (column, stretch) in matrix.chunks_mut(layout.dim).zip(stretch) {
                column.iter_mut().for_each(|entry| *entry *= stretch);
            }
        } else {
            excess.extend(stretch.map(|stretch| stretch - 1.0));
        }
        LinearMap::new(layout, centre, &scale, matrix, excess)
    }
}
