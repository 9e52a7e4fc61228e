//! Estimates for many columns at once.

use rayon::prelude::*;

use super::estimate::{Estimate, Estimator, Undefined};
use super::ranks::Scores;
use crate::Draws;
use crate::engines::Constants;

/// Columns transposed together: four cache lines of each draw.
pub(crate) const TILE: usize = 32;

/// A view of chains that hold their draws one after another.
pub(crate) struct Table<'a> {
    chains: Vec<&'a [f64]>,
    width: usize,
    length: usize,
    scores: Scores,
}

impl<'a> Table<'a> {
    pub fn new(chains: Vec<&'a [f64]>, width: usize, length: usize) -> Self {
        let scores = Scores::new(chains.len() * (length - length % 2));
        Self { chains, width, length, scores }
    }

    pub fn of(draws: &'a Draws) -> Self {
        Self::new(draws.slices(), draws.names().len(), draws.per_chain())
    }

    fn estimate_in_tiles(&self, columns: &[usize]) -> Vec<Estimate> {
        let total = self.chains.len() * self.length;
        // An odd number of cache lines apart, so that the columns do not compete for cache sets.
        let stride = (total.div_ceil(8) | 1) * 8;
        let tile_width = columns.len().div_ceil(rayon::current_num_threads()).clamp(1, TILE);
        let scratch = || (Estimator::default(), Vec::new());
        let tiles =
            columns.par_chunks(tile_width).map_init(scratch, |(estimator, tile), columns| {
                tile.resize(columns.len() * stride, 0.0);
                self.transpose(columns, tile, stride);
                tile.chunks_exact(stride)
                    .map(|column| estimator.estimate(&column[..total], self.length, &self.scores))
                    .collect::<Vec<_>>()
            });
        tiles.flatten_iter().collect()
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// The estimates of all columns, with those that may be constant marked so.
    pub fn estimate_all(&self, constants: &Constants) -> Vec<Estimate> {
        self.estimate(&(0..self.width).collect::<Vec<_>>(), constants)
    }

    /// The same for some columns.
    pub fn estimate(&self, columns: &[usize], constants: &Constants) -> Vec<Estimate> {
        let mut estimates = self.estimate_in_tiles(columns);
        let all_excused = *constants == Constants::WhileChainsMove && self.all_chains_move();
        for (&column, estimate) in columns.iter().zip(&mut estimates) {
            let is_flagged = matches!(constants, Constants::Flagged(flags) if flags[column]);
            if estimate.undefined == Some(Undefined::Constant) && (is_flagged || all_excused) {
                estimate.undefined = Some(Undefined::ConstantByConstruction);
            }
        }
        estimates
    }

    /// Copies columns into `tile`, `stride` apart. Eight draws at a time fill a cache line of it,
    /// and keep eight loads from memory under way.
    fn transpose(&self, columns: &[usize], tile: &mut [f64], stride: usize) {
        let blocks = self.chains.iter().flat_map(|chain| chain.chunks(8 * self.width));
        let mut first = 0;
        for block in blocks {
            let draws = block.len() / self.width;
            for (&column, values) in columns.iter().zip(tile.chunks_exact_mut(stride)) {
                for (draw, value) in values[first..first + draws].iter_mut().enumerate() {
                    *value = block[draw * self.width + column];
                }
            }
            first += draws;
        }
    }

    fn all_chains_move(&self) -> bool {
        self.chains
            .iter()
            .all(|chain| chain.chunks_exact(self.width).any(|row| row != &chain[..self.width]))
    }
}
