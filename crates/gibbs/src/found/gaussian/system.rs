//! A Gaussian block's precision matrix, and the draws that need no factor of it.

use std::sync::{Arc, OnceLock};

use rand::RngExt;
use rustc_hash::FxHashMap;
use tercet_model::random::Stream;

use crate::draw::truncated_normal;
use crate::found::rows::dot;

/// Conjugate gradients stop when the residual is this share of a draw's own noise.
const TOLERANCE: f64 = 1e-9;

/// The rows and columns of a symmetric matrix's entries, from the diagonal down. The diagonal
/// itself comes first.
pub(super) struct Pairs {
    pub list: Vec<(u32, u32)>,
    known: FxHashMap<(u32, u32), u32>,
}

impl Pairs {
    pub fn new(dim: usize) -> Self {
        Self { list: (0..dim as u32).map(|at| (at, at)).collect(), known: FxHashMap::default() }
    }

    pub fn entry(&mut self, row: u32, column: u32) -> u32 {
        if row == column {
            return row;
        }
        *self.known.entry((row, column)).or_insert_with(|| {
            self.list.push((row, column));
            self.list.len() as u32 - 1
        })
    }
}

struct Pattern {
    pairs: Vec<(u32, u32)>,
    /// For each coordinate, the others that it shares an entry with, and that entry.
    neighbours: OnceLock<Vec<Vec<(u32, u32)>>>,
}

#[derive(Clone)]
pub(super) struct System {
    dim: usize,
    pattern: Arc<Pattern>,
    pub entries: Vec<f64>,
    work: Vec<f64>,
    /// The entries off the diagonal, row by row, scaled to make the diagonal 1.
    scaled: Vec<f64>,
}

impl Pattern {
    fn neighbours(&self, dim: usize) -> &[Vec<(u32, u32)>] {
        self.neighbours.get_or_init(|| {
            let mut neighbours = vec![Vec::new(); dim];
            for (entry, &(row, column)) in self.pairs.iter().enumerate().skip(dim) {
                neighbours[row as usize].push((column, entry as u32));
                neighbours[column as usize].push((row, entry as u32));
            }
            neighbours
        })
    }
}

impl System {
    pub fn new(dim: usize, pairs: Vec<(u32, u32)>) -> Self {
        let entries = vec![0.0; pairs.len()];
        let pattern = Arc::new(Pattern { pairs, neighbours: OnceLock::new() });
        Self { dim, pattern, entries, work: Vec::new(), scaled: Vec::new() }
    }

    /// Replaces the gradient with steps drawn one coordinate at a time, each within the `bounds`
    /// that its index and the steps so far give. `None` if one has no proper conditional.
    pub fn draw_each(
        &mut self,
        vector: &mut [f64],
        rng: &mut Stream,
        bounds: impl Fn(usize, &[f64]) -> [f64; 2],
    ) -> Option<()> {
        for (index, neighbours) in self.pattern.neighbours(self.dim).iter().enumerate() {
            let earlier = neighbours.iter().filter(|each| (each.0 as usize) < index);
            let moved =
                earlier.map(|&(at, entry)| self.entries[entry as usize] * vector[at as usize]);
            let (slope, precision) = (vector[index] - moved.sum::<f64>(), self.entries[index]);
            let [lower, upper] = bounds(index, vector);
            vector[index] = if precision > 0.0 {
                let (mean, root) = (slope / precision, precision.sqrt());
                mean + truncated_normal((lower - mean) * root, (upper - mean) * root, rng) / root
            } else {
                lower + (upper - lower) * rng.random::<f64>()
            };
            vector[index].is_finite().then_some(())?;
        }
        Some(())
    }

    /// Solves the system by conjugate gradients, scaled by its diagonal. `None` if it is singular.
    pub fn solve(&mut self, vector: &mut [f64]) -> Option<()> {
        let (dim, neighbours) = (self.dim, self.pattern.neighbours(self.dim));
        self.work.resize(4 * dim, 0.0);
        let (first, second) = self.work.split_at_mut(2 * dim);
        let ((roots, residual), (direction, image)) =
            (first.split_at_mut(dim), second.split_at_mut(dim));
        roots.iter_mut().zip(&self.entries).for_each(|(root, entry)| *root = entry.sqrt().recip());
        self.scaled.clear();
        for (index, row) in neighbours.iter().enumerate() {
            let scale = |&(at, entry): &(u32, u32)| {
                self.entries[entry as usize] * roots[index] * roots[at as usize]
            };
            self.scaled.extend(row.iter().map(scale));
            residual[index] = std::mem::take(&mut vector[index]) * roots[index];
        }
        direction.copy_from_slice(residual);
        let mut squares = dot(residual, residual);
        let goal = (TOLERANCE.powi(2) * dim as f64).max(f64::EPSILON.powi(2) * squares);
        for _ in 0..10 * dim {
            if squares <= goal || squares.is_nan() {
                break;
            }
            let mut scaled = &self.scaled[..];
            for (index, row) in neighbours.iter().enumerate() {
                let products = row.iter().zip(scaled.split_off(..row.len())?);
                let products = products.map(|(at, entry)| entry * direction[at.0 as usize]);
                image[index] = direction[index] + products.sum::<f64>();
            }
            let length = squares / dot(direction, image);
            for index in 0..dim {
                vector[index] += length * direction[index] * roots[index];
                residual[index] -= length * image[index];
            }
            let before = std::mem::replace(&mut squares, dot(residual, residual));
            let next = direction.iter_mut().zip(&*residual);
            next.for_each(|(direction, residual)| {
                *direction = residual + squares / before * *direction
            });
        }
        (squares <= goal).then_some(())
    }
}
