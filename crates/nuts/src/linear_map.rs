//! The products that take a batch between whitened coordinates and the density's.

use faer::MatRef;
use tercet_model::lanes::{Columns, Wide, cells};
use tercet_model::{LANES, Lanes};

use crate::layout::Layout;

/// A [`Whitening`](crate::whitening::Whitening) or its inverse transpose, laid out for one batch.
#[derive(Clone, Debug)]
pub(crate) struct LinearMap {
    layout: Layout,
    /// One number for each coordinate, whatever the layout.
    centre: Vec<Lanes>,
    scale: Vec<Lanes>,
    /// Nothing if diagonal, `U` at low rank, `B` if dense.
    matrix: Matrix,
    /// `S - I` at low rank.
    excess: Vec<f64>,
    projection: Vec<Lanes>,
}

/// Values in registers, with zeros after the last.
fn packed(values: &[f64]) -> Vec<Lanes> {
    let mut vector = vec![Lanes::ZERO; values.len().div_ceil(LANES)];
    Lanes::flatten_mut(&mut vector)[..values.len()].copy_from_slice(values);
    vector
}

impl LinearMap {
    pub fn new(
        layout: Layout,
        centre: &[f64],
        scale: &[f64],
        matrix: Vec<f64>,
        excess: Vec<f64>,
    ) -> Self {
        let (matrix, projection) = (Matrix::new(layout, matrix), layout.zeros(excess.len()));
        Self { layout, centre: packed(centre), scale: packed(scale), matrix, excess, projection }
    }

    /// `output = centre + A·input`
    #[inline(always)]
    pub fn apply<R: Wide>(&mut self, input: &mut [Lanes], output: &mut [Lanes]) {
        let is_diagonal = self.matrix.entries.is_empty();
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
        let is_diagonal = self.matrix.entries.is_empty();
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
        let (layout, matrix) = (self.layout, &self.matrix);
        if self.excess.is_empty() {
            return matrix.multiply::<R>(layout, transposed, input, output, false);
        }
        matrix.multiply::<R>(layout, true, input, &mut self.projection, false);
        let projection = Lanes::flatten_mut(&mut self.projection).chunks_mut(layout.stride());
        for (values, excess) in projection.zip(&self.excess) {
            values.iter_mut().for_each(|value| *value *= excess);
        }
        output.copy_from_slice(input);
        matrix.multiply::<R>(layout, false, &mut self.projection, output, true);
    }
}

/// A matrix of `layout.dim` rows.
#[derive(Clone, Debug)]
struct Matrix {
    /// Column by column.
    entries: Vec<f64>,
    /// For a spread chain, the matrix and its transpose in strips of [`LANES`] rows. A call into
    /// faer would cost a small model more than its gradient.
    strips: [Vec<Lanes>; 2],
}

impl Matrix {
    fn new(layout: Layout, entries: Vec<f64>) -> Self {
        let matrix =
            MatRef::from_column_major_slice(&entries, layout.dim, entries.len() / layout.dim);
        let strips = [matrix, matrix.transpose()].map(|matrix| {
            let (rows, columns) = if layout.is_spread { matrix.shape() } else { (0, 0) };
            let places = (0..rows)
                .step_by(LANES)
                .flat_map(|first| (0..columns).map(move |column| (first, column)));
            let entry = |row: usize, column| if row < rows { matrix[(row, column)] } else { 0.0 };
            places
                .map(|(first, column)| {
                    Lanes(std::array::from_fn(|lane| entry(first + lane, column)))
                })
                .collect()
        });
        Self { entries, strips }
    }

    /// Its product, or its transpose's, with each chain's vector.
    #[inline(always)]
    fn multiply<R: Wide>(
        &self,
        layout: Layout,
        transposed: bool,
        input: &mut [Lanes],
        output: &mut [Lanes],
        accumulate: bool,
    ) {
        R::outlined(
            #[inline(always)]
            || {
                let output = R::view_mut(output);
                if layout.is_spread {
                    let strips = R::view(&self.strips[usize::from(transposed)]);
                    return multiply_strips(strips, Lanes::flatten(input), output, accumulate);
                }
                let matrix = MatRef::from_column_major_slice(
                    &self.entries,
                    layout.dim,
                    self.entries.len() / layout.dim,
                );
                let (input, output) = (cells(R::view_mut(input)), cells(output));
                match Columns::new(matrix) {
                    Some(columns) if transposed => {
                        columns.multiply_transposed(input, output, accumulate)
                    }
                    Some(columns) => columns.multiply(input, output, accumulate),
                    None => {}
                }
            },
        );
    }
}

/// Each register of the output is one strip's columns, weighted by the input.
#[inline(always)]
fn multiply_strips<R: Wide>(strips: &[R], input: &[f64], output: &mut [R], accumulate: bool) {
    for (strip, output) in strips.chunks_exact(strips.len() / output.len()).zip(output) {
        let ((columns, rest), (weights, last)) =
            (strip.as_chunks::<4>(), input[..strip.len()].as_chunks::<4>());
        let mut sums = [R::splat(0.0); 4];
        for (columns, weights) in columns.iter().zip(weights) {
            for index in 0..4 {
                sums[index] = columns[index].mul_add(R::splat(weights[index]), sums[index]);
            }
        }
        let mut sum = if accumulate { *output } else { R::splat(0.0) };
        for (column, &weight) in rest.iter().zip(last) {
            sum = column.mul_add(R::splat(weight), sum);
        }
        *output = (sums[0] + sums[1]) + (sums[2] + sums[3]) + sum;
    }
}
