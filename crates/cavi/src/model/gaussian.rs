//! The factor of all the real-valued unknowns.
//!
//! Its family is `q(core)·Π q(part | core)`. One part and no core is the joint Gaussian, and one
//! part for each value is the full factorisation. In between it is partially factorised, after
//! Goplerud, Papaspiliopoulos and Zanella (2023): here every part's mean follows the core, which
//! makes the core's covariance that of the joint Gaussian.

use faer::Mat;
use rayon::prelude::*;
use tercet_model::conjugate::LN_TWO_PI;
use tercet_model::linear_algebra::product;
use tercet_model::random::Stream;

use super::sparse::{Symbolic, checked_cholesky};
use crate::density::{columns, fill_standard, inverse_transpose};

/// Conjugate gradients stop at this fall in the squared residual. Each sweep goes on from the last.
const SOLVED: f64 = 1e-12;
const MOST_STEPS: usize = 1_000;

/// The entries of the precision, and which of them the factorisation keeps.
#[derive(Debug)]
pub(super) struct Family {
    pub dim: usize,
    /// The diagonal, and then the other entries of one triangle.
    pub pairs: Vec<(u32, u32)>,
    pub symbolic: Symbolic,
    /// Where each entry is in the parts' factor, if it is within a part.
    places: Vec<Option<usize>>,
    core: Vec<usize>,
    is_exact: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Gaussian {
    pub mean: Vec<f64>,
    /// Both at the family's entries.
    pub precision: Vec<f64>,
    pub covariance: Vec<f64>,
    pub entropy: f64,
    factor: Vec<f64>,
    /// How every mean follows each value of the core, one after another.
    responses: Vec<f64>,
    /// For each value, its weights on the core's standard normal noise.
    loadings: Vec<f64>,
}

pub(super) fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

impl Family {
    /// `parts` has each value's part, or none for the core. Fails if it costs more than `most`.
    pub fn new(pairs: &[(u32, u32)], parts: &[Option<usize>], most: f64) -> Option<Self> {
        let ends = |pair: &(u32, u32)| (parts[pair.0 as usize], parts[pair.1 as usize]);
        let is_kept = |pair: &(u32, u32)| matches!(ends(pair), (Some(a), Some(b)) if a == b);
        let is_dropped = |pair| matches!(ends(pair), (Some(a), Some(b)) if a != b);
        let kept: Vec<_> = pairs.iter().copied().filter(is_kept).collect();
        let symbolic = Symbolic::new(parts.len(), &kept, most)?;
        let place = |pair| is_kept(pair).then(|| symbolic.place(pair.0 as usize, pair.1 as usize));
        Some(Self {
            dim: parts.len(),
            pairs: pairs.to_vec(),
            places: pairs.iter().map(place).collect(),
            core: (0..parts.len()).filter(|&index| parts[index].is_none()).collect(),
            is_exact: !pairs.iter().any(is_dropped),
            symbolic,
        })
    }

    fn multiply(&self, precision: &[f64], vector: &[f64]) -> Vec<f64> {
        let mut result: Vec<f64> =
            precision.iter().zip(vector).map(|(entry, x)| entry * x).collect();
        for (&(row, column), entry) in self.pairs.iter().zip(precision).skip(self.dim) {
            result[row as usize] += entry * vector[column as usize];
            result[column as usize] += entry * vector[row as usize];
        }
        result
    }

    /// Solves for the parts with the core held at 0, by conjugate gradients steered by their factor.
    /// It stops early once the squared residual is below `enough`.
    fn solve_parts(
        &self,
        precision: &[f64],
        factor: &[f64],
        mut residual: Vec<f64>,
        enough: f64,
    ) -> Vec<f64> {
        let steer = |residual: &[f64]| {
            let mut step = residual.to_vec();
            self.symbolic.solve(factor, &mut step);
            self.core.iter().for_each(|&index| step[index] = 0.0);
            step
        };
        let mut direction = steer(&residual);
        if self.is_exact {
            return direction;
        }
        let (mut solution, mut size) = (vec![0.0; self.dim], dot(&residual, &direction));
        let enough = enough.max(SOLVED * size);
        for _ in 0..MOST_STEPS {
            if size <= enough {
                break;
            }
            let image = self.multiply(precision, &direction);
            let length = size / dot(&direction, &image);
            if !(length > 0.0 && length.is_finite()) {
                break;
            }
            solution.iter_mut().zip(&direction).for_each(|(own, step)| *own += length * step);
            residual.iter_mut().zip(&image).for_each(|(own, step)| *own -= length * step);
            let step = steer(&residual);
            let old = std::mem::replace(&mut size, dot(&residual, &step));
            direction.iter_mut().zip(step).for_each(|(own, step)| *own = step + size / old * *own);
        }
        solution
    }

    /// A point mass at `mean`, from which the first update starts.
    pub fn point(&self, mean: Vec<f64>) -> Gaussian {
        let mut responses = vec![0.0; self.dim * self.core.len()];
        self.core
            .iter()
            .enumerate()
            .for_each(|(at, &index)| responses[at * self.dim + index] = 1.0);
        let zeros = vec![0.0; self.pairs.len()];
        Gaussian {
            mean,
            precision: zeros.clone(),
            covariance: zeros,
            responses,
            ..Gaussian::default()
        }
    }

    /// The member nearest to the Gaussian with this precision, and this gradient at the old mean;
    /// or the index of a value that the precision does not hold.
    pub fn update(
        &self,
        old: &Gaussian,
        precision: Vec<f64>,
        gradient: Vec<f64>,
    ) -> Result<Gaussian, usize> {
        let (dim, width) = (self.dim, self.core.len());
        let mut factor = vec![0.0; self.symbolic.size()];
        self.core.iter().for_each(|&index| factor[self.symbolic.place(index, index)] = 1.0);
        let kept = self
            .places
            .iter()
            .zip(&precision)
            .filter_map(|(place, entry)| Some(((*place)?, *entry)));
        kept.for_each(|(place, entry)| factor[place] = entry);
        self.symbolic.factor(&mut factor)?;
        let inverse = self.symbolic.inverse(&factor);
        let mut covariance: Vec<f64> =
            self.places.iter().map(|place| place.map_or(0.0, |at| inverse[at])).collect();
        let mut ln_det = self.symbolic.ln_det(&factor);
        let mut step = self.solve_parts(&precision, &factor, gradient.clone(), 0.0);

        let (mut responses, mut loadings) = (old.responses.clone(), Vec::new());
        if width > 0 {
            let follow = |(response, &index): (&mut [f64], &usize)| {
                let pull = self.multiply(&precision, response);
                let excess = self.solve_parts(&precision, &factor, pull, 1e-22 * precision[index]);
                response.iter_mut().zip(excess).for_each(|(own, excess)| *own -= excess);
                self.multiply(&precision, response)
            };
            let images: Vec<Vec<f64>> =
                responses.par_chunks_mut(dim).zip(&self.core).map(follow).collect();
            let marginal =
                product(columns(&responses, dim).transpose(), columns(&images.concat(), dim));
            let diagonal: Vec<f64> = self.core.iter().map(|&index| precision[index]).collect();
            let lower = checked_cholesky(marginal, &diagonal).map_err(|row| self.core[row])?;
            ln_det += (0..width).map(|row| lower[(row, row)].ln()).sum::<f64>();
            let root = inverse_transpose(lower.as_ref());
            let weights: Mat<f64> = product(root.transpose(), columns(&responses, dim).transpose());
            loadings = (0..dim).flat_map(|index| weights.col_as_slice(index)).copied().collect();
            let of = |index: u32| weights.col_as_slice(index as usize);
            covariance
                .iter_mut()
                .zip(&self.pairs)
                .for_each(|(own, pair)| *own += dot(of(pair.0), of(pair.1)));
            let pull = product(weights.as_ref(), columns(&gradient, dim));
            (0..dim).for_each(|index| step[index] += dot(of(index as u32), pull.col_as_slice(0)));
        }
        let mean = old.mean.iter().zip(step).map(|(mean, step)| mean + step).collect();
        let entropy = 0.5 * dim as f64 * (1.0 + LN_TWO_PI) - ln_det;
        Ok(Gaussian { mean, precision, covariance, entropy, factor, responses, loadings })
    }

    /// Writes a draw less the mean, and returns its log density. `noise` is scratch.
    pub fn draw(
        &self,
        gaussian: &Gaussian,
        rng: &mut Stream,
        noise: &mut Vec<f64>,
        draw: &mut [f64],
    ) -> f64 {
        noise.resize(self.dim, 0.0);
        fill_standard(rng, noise);
        let mut squares = dot(noise, noise);
        self.symbolic.colour(&gaussian.factor, noise, draw);
        // The core's values have unit rows in the factor, so each now holds its own noise.
        noise.clear();
        noise.extend(self.core.iter().map(|&index| std::mem::take(&mut draw[index])));
        for (value, weights) in draw.iter_mut().zip(gaussian.loadings.chunks(noise.len().max(1))) {
            *value += dot(weights, noise);
        }
        squares -= self.dim as f64;
        -0.5 * squares - gaussian.entropy
    }
}

impl Gaussian {
    /// The largest change from `old` in a mean, in sds and beyond rounding, or in a log sd.
    pub fn distance(&self, old: &Self) -> f64 {
        let changes = self.mean.iter().zip(&old.mean).enumerate().map(|(index, (new, before))| {
            let moved = (new - before).abs() - 4.0 * f64::EPSILON * new.abs();
            let variance = self.covariance[index];
            (moved / variance.sqrt()).max(0.5 * (old.covariance[index] / variance - 1.0).abs())
        });
        changes.fold(0.0, f64::max)
    }
}
