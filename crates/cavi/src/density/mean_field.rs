//! The ELBO of independent normals on fixed draws (Giordano, Ingram and Broderick 2024).

use std::f64::consts::FRAC_1_SQRT_2;

use faer::Mat;
use tercet_model::linear_algebra::{orthonormalise, product};
use tercet_model::random::Stream;

use super::Normal;
use super::curvature::{curvature, steering_factor};
use super::normal::{columns, fill_standard};
use super::optimise::Objective;
use super::workers::Workers;
use crate::error::Result;

/// Up to this many coordinates a dense Hessian saves more iterations than it costs.
pub(super) const MOST_STEERED: usize = 1_000;

/// Standard normal draws in opposite pairs, with a variance of exactly 1. With as many pairs as
/// coordinates they are uncorrelated too, and the objective is exact for a normal posterior.
pub(super) fn fixed_draws(dim: usize, pairs: usize, rng: &mut Stream) -> Vec<f64> {
    let mut noise = vec![0.0; dim * pairs];
    fill_standard(rng, &mut noise);
    let mut half = columns(&noise, pairs).to_owned();
    if pairs >= dim {
        half = orthonormalise(half);
    }
    let stretch =
        |index| (pairs as f64 / half.col(index).iter().map(|x| x * x).sum::<f64>()).sqrt();
    let stretches: Vec<f64> = (0..dim).map(stretch).collect();
    let mut draws = Vec::with_capacity(2 * noise.len());
    for (pair, sign) in (0..pairs).flat_map(|pair| [(pair, 1.0), (pair, -1.0)]) {
        draws.extend((0..dim).map(|index| sign * stretches[index] * half[(pair, index)]));
    }
    draws
}

/// Fixed draws, and room for the density at the points that they are moved to.
pub(super) struct Sample {
    pub draws: Vec<f64>,
    pub points: Vec<f64>,
    pub gradients: Vec<f64>,
    values: Vec<f64>,
}

impl Sample {
    pub fn new(dim: usize, pairs: usize, rng: &mut Stream) -> Self {
        let draws = fixed_draws(dim, pairs, rng);
        Self {
            points: draws.clone(),
            gradients: draws.clone(),
            values: vec![0.0; 2 * pairs],
            draws,
        }
    }

    /// One over the number of draws.
    pub fn share(&self) -> f64 {
        (self.values.len() as f64).recip()
    }

    /// Evaluates the points, and returns their mean log density.
    pub fn evaluate(&mut self, workers: &mut Workers) -> Result<f64> {
        workers.evaluate(&self.points, &mut self.values, &mut self.gradients)?;
        Ok(self.values.iter().sum::<f64>() * self.share())
    }

    /// The objective at `normal`; `-inf` if it or a gradient is not finite.
    pub fn elbo(&mut self, workers: &mut Workers, normal: &Normal) -> Result<f64> {
        self.points.copy_from_slice(&self.draws);
        normal.colour(&mut self.points);
        let elbo = self.evaluate(workers)? + normal.entropy();
        let is_finite =
            (elbo + self.gradients.iter().fold(0.0, |sum, x| sum + 0.0 * x)).is_finite();
        Ok(if is_finite { elbo } else { f64::NEG_INFINITY })
    }

    /// Narrows `normal` for as long as the objective gains by it, and returns the objective.
    pub fn narrow(&mut self, workers: &mut Workers, normal: &mut Normal) -> Result<f64> {
        let (mut best, mut trial) = (self.elbo(workers, normal)?, normal.clone());
        for _ in 0..60 {
            trial.scales.iter_mut().for_each(|scale| *scale *= 0.4);
            let elbo = self.elbo(workers, &trial)?;
            if elbo > best {
                (best, *normal) = (elbo, trial.clone());
            } else if best.is_finite() {
                break;
            }
        }
        Ok(best)
    }
}

/// The offsets are the means', whitened, and then the log scales'.
pub(super) struct MeanFieldObjective {
    pub normal: Normal,
    pub sample: Sample,
    /// A root of the covariance that the curvature at the mean suggests.
    root: Option<Mat<f64>>,
}

impl MeanFieldObjective {
    pub fn new(workers: &mut Workers, start: &Normal, mut sample: Sample) -> Result<Self> {
        let mut normal = Normal::diagonal(start.mean.clone(), start.scales.clone());
        sample.narrow(workers, &mut normal)?;
        Ok(Self { normal, sample, root: None })
    }

    /// The fit, with the correlations that the curvature at its mean suggests.
    pub fn correlated(&self, workers: &mut Workers) -> Result<Normal> {
        let mut matrix = curvature(workers, &self.normal.mean, &self.normal.scales)?;
        // Averaged over the fit the diagonal is 1; at the mean alone it can vanish.
        (0..workers.dim).for_each(|index| matrix[(index, index)] = matrix[(index, index)].max(0.5));
        Ok(Normal { factor: steering_factor(&matrix), ..self.normal.clone() })
    }

    fn moved(&self, offset: &[f64]) -> Normal {
        let Normal { mean, scales, .. } = &self.normal;
        let (shifts, stretches) = offset.split_at(mean.len());
        let step =
            self.root.as_ref().map(|root| product(root.as_ref(), columns(shifts, mean.len())));
        let step =
            |index| step.as_ref().map_or(scales[index] * shifts[index], |step| step[(index, 0)]);
        // The objective's curvature in a log scale is 2.
        let stretch = |(scale, stretch): (&f64, &f64)| scale * (FRAC_1_SQRT_2 * stretch).exp();
        Normal::diagonal(
            (0..mean.len()).map(|index| mean[index] + step(index)).collect(),
            scales.iter().zip(stretches).map(stretch).collect(),
        )
    }
}

impl Objective for MeanFieldObjective {
    fn begin(&mut self, workers: &mut Workers) -> Result<usize> {
        if workers.dim <= MOST_STEERED {
            self.root = Some(self.correlated(workers)?.root());
        }
        Ok(2 * workers.dim)
    }

    fn evaluate(
        &mut self,
        workers: &mut Workers,
        offset: &[f64],
        gradient: &mut [f64],
    ) -> Result<f64> {
        let (normal, dim, share) = (self.moved(offset), workers.dim, self.sample.share());
        self.sample.points.copy_from_slice(&self.sample.draws);
        normal.colour(&mut self.sample.points);
        let elbo = self.sample.evaluate(workers)? + normal.entropy();
        gradient.fill(0.0);
        let (means, scales) = gradient.split_at_mut(dim);
        let Sample { gradients, draws, .. } = &self.sample;
        for (slopes, draw) in gradients.chunks_exact(dim).zip(draws.chunks_exact(dim)) {
            for (((mean, scale), slope), draw) in
                means.iter_mut().zip(&mut *scales).zip(slopes).zip(draw)
            {
                *mean += share * slope;
                *scale += share * slope * draw;
            }
        }
        for (slope, scale) in scales.iter_mut().zip(&normal.scales) {
            *slope = FRAC_1_SQRT_2 * (*slope * scale + 1.0);
        }
        match &self.root {
            Some(root) => {
                let whitened = product(root.transpose(), columns(means, dim));
                means.copy_from_slice(whitened.col_as_slice(0));
            }
            None => {
                means.iter_mut().zip(&self.normal.scales).for_each(|(slope, unit)| *slope *= unit)
            }
        }
        Ok(elbo)
    }

    fn accept(&mut self, offset: &[f64]) {
        self.normal = self.moved(offset);
    }
}
