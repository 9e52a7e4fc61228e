//! Which coordinates to [warp](crate::warp), and how far.

use super::window::{Draws, moments};
use crate::warp::Warp;

/// The most coordinates warped, the most skewed first. Each costs a square root and two divisions.
const MOST_WARPS: usize = 8;
/// The skews tried, in the direction that the draws show.
const SKEWS: [f64; 4] = [0.25, 0.45, 0.6, 0.75];
/// A warp's width, in sds of its coordinate.
const WIDTH: f64 = 2.0;
/// The product of the variances of a coordinate and its gradient is 1 if it is normal and
/// independent of the rest. Above this it lies along a ridge, which a warp would bend.
const MOST_TIED: f64 = 3.5;
/// The fall in divergence that pays for a warp, beyond what chance gives.
const LEAST_GAIN: f64 = 0.01;

impl Draws {
    /// Rewrites the draws from the density's coordinates in the warped ones.
    pub fn warp(&mut self, warps: &[Warp]) {
        self.rewrite(warps, warp_draw);
    }

    /// The inverse of [`warp`](Self::warp).
    pub fn unwarp(&mut self, warps: &[Warp]) {
        self.rewrite(warps, |warp, [y, gradient]| {
            let [x, slope, bend] = warp.apply(y);
            [x, (gradient - bend) / slope]
        });
    }

    fn rewrite(&mut self, warps: &[Warp], convert: impl Fn(&Warp, [f64; 2]) -> [f64; 2]) {
        for warp in warps {
            for place in (warp.index..self.positions.len()).step_by(self.dim) {
                [self.positions[place], self.gradients[place]] =
                    convert(warp, [self.positions[place], self.gradients[place]]);
            }
        }
    }
}

fn warp_draw(warp: &Warp, [x, gradient]: [f64; 2]) -> [f64; 2] {
    let y = warp.invert(x);
    let [_, slope, bend] = warp.apply(y);
    [y, gradient * slope + bend]
}

/// Half the Fisher divergence of a coordinate's draws from the nearest normal, in that normal's
/// units. It is zero for a normal, wherever the draws lie.
fn divergence(draws: impl Iterator<Item = [f64; 2]>, centre: f64) -> f64 {
    let mut sums = [0.0; 6];
    for [value, gradient] in draws {
        let value = value - centre;
        let terms = [1.0, value, gradient, value * value, gradient * gradient, value * gradient];
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
    }
    let [_, x, g, xx, gg, xg] = sums.map(|sum| sum / sums[0]);
    ((xx - x * x) * (gg - g * g)).sqrt() + (xg - x * g)
}

/// The warps that bring unwarped `draws` clearly nearer to normal.
pub(crate) fn fit_warps(draws: &Draws) -> Vec<Warp> {
    let (dim, count) = (draws.dim, draws.count() as f64);
    let (means, of_draws) = moments(&draws.positions, dim);
    let (mean_gradients, of_gradients) = moments(&draws.gradients, dim);
    // One pass gives the divergence's slope at no skew, up to a factor: the gradient's spread is
    // larger on one side, and the draws trail off on the other.
    let mut sums = vec![[0.0; 2]; dim];
    for (position, gradient) in
        draws.positions.chunks_exact(dim).zip(draws.gradients.chunks_exact(dim))
    {
        let centres = means.iter().zip(&mean_gradients);
        for ((sums, (x, g)), (mean, mean_gradient)) in
            sums.iter_mut().zip(position.iter().zip(gradient)).zip(centres)
        {
            let (x, g) = (x - mean, g - mean_gradient);
            *sums = [sums[0] + x * x * x, sums[1] + g * g * x];
        }
    }
    let tilt = |index: usize| {
        let [cubes, stiffness] = sums[index];
        (cubes / of_draws[index] - 2.0 * stiffness / of_gradients[index])
            / (count * of_draws[index].sqrt())
    };
    let tie = |index: usize| of_draws[index] * of_gradients[index];
    // Chance alone gives a normal coordinate a tilt with a variance of up to 14 / count.
    let chance = (14.0 * (0.5 + 2.0 * (dim as f64).ln()) / count).sqrt();
    let mut candidates: Vec<usize> =
        (0..dim).filter(|&index| tilt(index).abs() > chance && tie(index) < MOST_TIED).collect();
    candidates.sort_by(|&a, &b| tilt(b).abs().total_cmp(&tilt(a).abs()));

    let best_warp = |index: usize| {
        let column = || {
            (index..draws.positions.len())
                .step_by(dim)
                .map(|at| [draws.positions[at], draws.gradients[at]])
        };
        let (centre, width) = (means[index], WIDTH * of_draws[index].sqrt());
        let options =
            SKEWS.map(|skew| Warp { index, centre, width, skew: skew.copysign(tilt(index)) });
        let scored = options
            .map(|warp| (divergence(column().map(|draw| warp_draw(&warp, draw)), centre), warp));
        let (least, warp) = scored.into_iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
        let gain = divergence(column(), centre) - least;
        (gain > LEAST_GAIN + 3.0 * tie(index).sqrt() / count).then_some(warp)
    };
    candidates.into_iter().take(MOST_WARPS).filter_map(best_warp).collect()
}
