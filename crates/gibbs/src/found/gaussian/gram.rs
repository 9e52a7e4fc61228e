//! One term's part of a Gaussian block's precision.

use std::sync::Arc;

use faer::{Accum, MatMut, MatRef};
use rustc_hash::FxHashMap;
use tercet_model::linear_algebra::multiply_into;

use super::system::Pairs;
use super::{NONE, Part};
use crate::found::rows::{Rows, Spread};

/// The most products of pairs of columns, in one run and over all runs.
const RUN_LIMIT: usize = 1 << 25;
const TOTAL_LIMIT: usize = 1 << 28;
/// The observations that are multiplied at a time.
const BLOCK: usize = 256;

/// An entry of the precision gains `sum · scale · multiplier · multiplier`.
struct Product {
    entry: u32,
    scale: u32,
    monomials: [u32; 2],
}

struct Layout {
    products: Vec<Product>,
    /// For each run in turn, places in its matrix of sums and the product that each goes to. It is
    /// empty unless the weights change.
    slots: Vec<(u32, u32)>,
    ends: Vec<usize>,
    /// The sums, if the weights do not change.
    sums: Vec<f64>,
}

/// The sums over observations of the products of pairs of monomials' coefficients.
#[derive(Clone)]
pub(super) struct Gram {
    layout: Arc<Layout>,
    sums: Vec<f64>,
    scratch: Scratch,
}

#[derive(Clone, Default)]
struct Scratch {
    matrix: Vec<f64>,
    weighted: Vec<f64>,
}

impl Scratch {
    /// The weighted sums of products of a run's columns; at least the lower triangle.
    fn of_run(&mut self, rows: &Rows, run: usize, weights: &[f64]) -> &[f64] {
        let (run, matrix) = (rows.runs[run].clone(), &mut self.matrix);
        let places = rows.places(run.start);
        let (width, weights) = (places.len(), &weights[run]);
        let values = &rows.residual.coefficients[places.start..][..width * weights.len()];
        matrix.clear();
        if width == 1 {
            matrix.push(values.iter().zip(weights).map(|(value, own)| own * value * value).sum());
            return matrix;
        }
        matrix.resize(width * width, 0.0);
        if width * width * weights.len() < 512 {
            for (row, weight) in values.chunks_exact(width.max(1)).zip(weights) {
                for (column, sums) in matrix.chunks_exact_mut(width).enumerate() {
                    let pairs = sums[column..].iter_mut().zip(&row[column..]);
                    pairs.for_each(|(sum, value)| *sum += weight * row[column] * value);
                }
            }
            return matrix;
        }
        for (values, weights) in values.chunks(BLOCK * width).zip(weights.chunks(BLOCK)) {
            values.clone_into(&mut self.weighted);
            for (row, weight) in self.weighted.chunks_exact_mut(width).zip(weights) {
                row.iter_mut().for_each(|value| *value *= weight);
            }
            multiply_into(
                MatMut::from_column_major_slice_mut(matrix, width, width),
                Accum::Add,
                MatRef::from_column_major_slice(&self.weighted, width, weights.len()),
                MatRef::from_row_major_slice(values, weights.len(), width),
            );
        }
        matrix
    }
}

impl Gram {
    /// Adds the entries that it needs to `pairs`. `None` if it is too large.
    pub fn new(part: &Part, pairs: &mut Pairs) -> Option<Self> {
        let (rows, form) = (&*part.live.rows, &part.live.rows.residual);
        let sizes = rows.runs.iter().map(|run| rows.places(run.start).len().pow(2));
        (sizes.clone().all(|size| size <= RUN_LIMIT) && sizes.sum::<usize>() <= TOTAL_LIMIT)
            .then_some(())?;
        let mut layout = Layout { products: vec![], slots: vec![], ends: vec![], sums: vec![] };
        let (mut known, mut scratch) = (FxHashMap::default(), Scratch::default());
        let (ones, mut own) = (vec![1.0; rows.strata.len()], Vec::new());
        for (number, run) in rows.runs.iter().enumerate() {
            // The column, side and monomial of each coefficient that belongs to the block.
            let places = rows.places(run.start);
            own.clear();
            for side in 0..rows.side {
                let entry = run.start * rows.side + side;
                let all = form.starts[entry]..form.starts[entry + 1];
                own.extend(all.map(|place| (place - places.start, side, form.columns[place])));
            }
            let coordinate = |monomial: u32| part.coordinates[monomial as usize];
            own.retain(|each| coordinate(each.2) != NONE);
            for &(left, left_side, first) in &own {
                let lower = own.iter().filter(|each| coordinate(each.2) <= coordinate(first));
                for &(right, right_side, second) in lower {
                    let scale = match &rows.spread {
                        Spread::Matrix(..) => (left_side + right_side * rows.side) as u32,
                        Spread::Diagonal(form) if rows.is_reweighted() => {
                            form.monomials.len() as u32
                        }
                        Spread::Diagonal(_) => rows.strata[run.start],
                    };
                    let product = *known.entry((first, second, scale)).or_insert_with(|| {
                        let entry = pairs.entry(coordinate(first), coordinate(second));
                        layout.products.push(Product { entry, scale, monomials: [first, second] });
                        layout.products.len() as u32 - 1
                    });
                    let place = left.max(right) + left.min(right) * places.len();
                    layout.slots.push((place as u32, product));
                }
            }
            layout.sums.resize(layout.products.len(), 0.0);
            if rows.is_reweighted() {
                layout.ends.push(layout.slots.len());
            } else {
                gather(scratch.of_run(rows, number, &ones), &layout.slots, &mut layout.sums);
                layout.slots.clear();
            }
        }
        layout.slots.shrink_to_fit();
        let sums = if rows.is_reweighted() { std::mem::take(&mut layout.sums) } else { Vec::new() };
        Some(Self { layout: Arc::new(layout), sums, scratch: Scratch::default() })
    }

    /// Adds the part to the `entries` of the precision.
    pub fn add(&mut self, part: &Part, entries: &mut [f64]) {
        let (layout, live, mut start) = (&*self.layout, &part.live, 0);
        self.sums.fill(0.0);
        for (run, &end) in layout.ends.iter().enumerate() {
            let matrix = self.scratch.of_run(&live.rows, run, &live.weights);
            gather(matrix, &layout.slots[std::mem::replace(&mut start, end)..end], &mut self.sums);
        }
        let sums = if layout.ends.is_empty() { &layout.sums } else { &self.sums };
        let multipliers = part.multipliers.values();
        for (Product { entry, scale, monomials }, sum) in layout.products.iter().zip(sums) {
            let [first, second] = monomials.map(|monomial| multipliers[monomial as usize]);
            entries[*entry as usize] += sum * first * live.scales[*scale as usize] * second;
        }
    }
}

fn gather(matrix: &[f64], slots: &[(u32, u32)], sums: &mut [f64]) {
    slots.iter().for_each(|&(place, product)| sums[product as usize] += matrix[place as usize]);
}
