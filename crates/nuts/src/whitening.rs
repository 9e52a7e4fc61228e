//! The metric as a change of coordinates, in which the tree sees a unit metric.

use faer::{Accum, Mat, MatMut, MatRef};
use tercet_model::lanes::{Columns, Wide, cells};
use tercet_model::linear_algebra::{eigen, multiply_into, product};
use tercet_model::{LANES, Lanes};

use crate::error::NutsError;
use crate::layout::Layout;
use crate::metric::Metric;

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
}

impl Whitening {
    pub fn diagonal(centre: Vec<f64>, scale: Vec<f64>) -> Self {
        Self { centre, scale, directions: Vec::new(), stretch: Vec::new() }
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
        let packed = |values: &[f64]| {
            let mut vector = vec![Lanes::ZERO; values.len().div_ceil(LANES)];
            Lanes::flatten_mut(&mut vector)[..values.len()].copy_from_slice(values);
            vector
        };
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
        LinearMap {
            layout,
            centre: packed(centre),
            scale: packed(&scale),
            projection: layout.zeros(excess.len()),
            matrix,
            excess,
        }
    }
}

/// A [`Whitening`] or its inverse transpose, laid out for one batch.
#[derive(Clone, Debug)]
pub(crate) struct LinearMap {
    layout: Layout,
    /// One number for each coordinate, whatever the layout.
    centre: Vec<Lanes>,
    scale: Vec<Lanes>,
    /// Nothing if diagonal, `U` at low rank, `B` if dense.
    matrix: Vec<f64>,
    /// `S - I` at low rank.
    excess: Vec<f64>,
    projection: Vec<Lanes>,
}

impl LinearMap {
    /// `output = centre + A·input`
    #[inline(always)]
    pub fn apply<R: Wide>(&mut self, input: &mut [Lanes], output: &mut [Lanes]) {
        let is_diagonal = self.matrix.is_empty();
        if !is_diagonal {
            self.rotate::<R>(input, output, false);
        }
        let (input, output) = (cells(R::view_mut(input)), cells(R::view_mut(output)));
        let source = if is_diagonal { input } else { output };
        let pairs = output.iter().zip(source);
        if self.layout.is_spread {
            let coefficients = R::view(&self.scale).iter().zip(R::view(&self.centre));
            for ((output, source), (&scale, &centre)) in pairs.zip(coefficients) {
                output.set(source.get().mul_add(scale, centre));
            }
        } else {
            let coefficients = Lanes::flatten(&self.scale).iter().zip(Lanes::flatten(&self.centre));
            for ((output, source), (&scale, &centre)) in pairs.zip(coefficients) {
                output.set(source.get().mul_add(R::splat(scale), R::splat(centre)));
            }
        }
    }

    /// `output = Aᵀ·input`, spoiling `input`.
    #[inline(always)]
    pub fn apply_transposed<R: Wide>(&mut self, input: &mut [Lanes], output: &mut [Lanes]) {
        let is_diagonal = self.matrix.is_empty();
        let source = cells(R::view_mut(input));
        let scaled = if is_diagonal { cells(R::view_mut(output)) } else { source };
        let pairs = scaled.iter().zip(source);
        if self.layout.is_spread {
            for ((scaled, source), &scale) in pairs.zip(R::view(&self.scale)) {
                scaled.set(source.get() * scale);
            }
        } else {
            for ((scaled, source), &scale) in pairs.zip(Lanes::flatten(&self.scale)) {
                scaled.set(source.get() * scale);
            }
        }
        if !is_diagonal {
            self.rotate::<R>(input, output, true);
        }
    }

    /// Subtracts the centre from `vector`.
    pub fn uncentre(&self, vector: &mut [Lanes]) {
        let coordinates = Lanes::flatten_mut(vector).chunks_mut(self.layout.stride());
        for (values, centre) in coordinates.zip(Lanes::flatten(&self.centre)) {
            values.iter_mut().for_each(|value| *value -= centre);
        }
    }

    /// `output = B·input`, or `Bᵀ·input`.
    #[inline(always)]
    fn rotate<R: Wide>(&mut self, input: &mut [Lanes], output: &mut [Lanes], transposed: bool) {
        let (layout, matrix) = (self.layout, &self.matrix[..]);
        if self.excess.is_empty() {
            return multiply::<R>(layout, matrix, transposed, input, output, false);
        }
        multiply::<R>(layout, matrix, true, input, &mut self.projection, false);
        let projection = Lanes::flatten_mut(&mut self.projection).chunks_mut(layout.stride());
        for (values, excess) in projection.zip(&self.excess) {
            values.iter_mut().for_each(|value| *value *= excess);
        }
        output.copy_from_slice(input);
        multiply::<R>(layout, matrix, false, &mut self.projection, output, true);
    }
}

/// The product of a matrix of `layout.dim` rows, or of its transpose, with each chain's vector.
#[inline(always)]
fn multiply<R: Wide>(
    layout: Layout,
    values: &[f64],
    transposed: bool,
    input: &mut [Lanes],
    output: &mut [Lanes],
    accumulate: bool,
) {
    R::outlined(
        #[inline(always)]
        || {
            let matrix =
                MatRef::from_column_major_slice(values, layout.dim, values.len() / layout.dim);
            if let Some(columns) = Columns::new(matrix).filter(|_| !layout.is_spread) {
                let (input, output) = (cells(R::view_mut(input)), cells(R::view_mut(output)));
                return match transposed {
                    true => columns.multiply_transposed(input, output, accumulate),
                    false => columns.multiply(input, output, accumulate),
                };
            }
            let matrix = if transposed { matrix.transpose() } else { matrix };
            let (rows, columns) = matrix.shape();
            let output = &mut Lanes::flatten_mut(output)[..rows];
            multiply_into(
                MatMut::from_column_major_slice_mut(output, rows, 1),
                if accumulate { Accum::Add } else { Accum::Replace },
                matrix,
                MatRef::from_column_major_slice(&Lanes::flatten(input)[..columns], columns, 1),
            );
        },
    );
}
