//! Terms that are not quadratic in their Gaussian predictor, averaged over it by quadrature.
//!
//! Each sends the slopes of its average in the predictor's mean and variance, as in non-conjugate
//! variational message passing (Knowles and Minka 2011). They are the exact slopes of the
//! quadrature sum, so a short enough step always raises the ELBO that is reported.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};
use std::sync::LazyLock;

use rayon::prelude::*;
use tercet_model::conjugate::LN_TWO_PI;
use tercet_model::lanes::{Kernel, Level, Wide};
use tercet_model::{LANES, Lanes};

use super::block::{Block, System};
use super::gaussian::Gaussian;

const GROUPS: usize = 4;
/// The trapezoid rule converges geometrically for these integrands; this spacing reaches ±7 sds.
const SPACING: f64 = 0.45;
const CHUNK: usize = 2_048;

/// Standard normal nodes and their weights.
static RULE: LazyLock<[[Lanes; 2]; GROUPS]> = LazyLock::new(|| {
    let node = |index: usize| SPACING * (index as f64 + 0.5 - (GROUPS * LANES / 2) as f64);
    let height = |index| (-0.5 * node(index).powi(2)).exp();
    let total: f64 = (0..GROUPS * LANES).map(height).sum();
    std::array::from_fn(|group| {
        let each =
            |of: &dyn Fn(usize) -> f64| Lanes(std::array::from_fn(|lane| of(group * LANES + lane)));
        [each(&node), each(&|index| height(index) / total)]
    })
});

/// A function of the predictor `t`, given each row's two numbers `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Link {
    /// `a·ln logistic(t) + b·ln logistic(−t)`
    Logit,
    /// `a·ln Φ(t) + b·ln Φ(−t)`
    Probit,
    /// `a·t − e^t`
    Exponential,
    /// `−a·ln(1 + t²)`
    Student,
    /// `−|t|`
    Absolute,
}

#[derive(Debug)]
pub(super) struct Linked {
    pub link: Link,
    pub blocks: Vec<Block>,
    /// In the order of the blocks' rows.
    pub numbers: Vec<[f64; 2]>,
}

/// A row's average, its slope in the mean, and minus twice its slope in the variance.
pub(super) type Site = [f64; 3];

/// `ln Φ(t)` and its slope, from Mills' series where `erfc` underflows.
fn ln_phi(t: f64) -> (f64, f64) {
    let ln_height = -0.5 * (t * t + LN_TWO_PI);
    let value = match t < -30.0 {
        true => {
            ln_height - (-t).ln()
                + (t.powi(-2) * (t.powi(-2) * (3.0 - 15.0 / (t * t)) - 1.0)).ln_1p()
        }
        false => (0.5 * libm::erfc(-t * FRAC_1_SQRT_2)).ln(),
    };
    (value, (ln_height - value).exp())
}

/// Overwrites each `[mean, variance, _]` with its site.
struct Average<'a>(Link, &'a [[f64; 2]], &'a mut [Site]);

impl Kernel for Average<'_> {
    type Output = ();

    #[inline(always)]
    fn run<R: Wide>(self) {
        let (link, rule) = (self.0, &*RULE);
        for (&[a, b], site) in self.1.iter().zip(self.2) {
            let (mean, sd) = (site[0], site[1].sqrt());
            if link == Link::Exponential {
                let rate = (mean + 0.5 * site[1]).exp();
                *site = [a * mean - rate, a - rate, rate];
                continue;
            } else if link == Link::Absolute {
                let standard = if sd > 0.0 { mean / sd } else { f64::INFINITY.copysign(mean) };
                let sign = libm::erf(standard * FRAC_1_SQRT_2);
                let height = FRAC_2_PI.sqrt() * (-0.5 * standard * standard).exp();
                *site =
                    [-mean * sign - sd * height, -sign, if sd > 0.0 { height / sd } else { 0.0 }];
                continue;
            }
            let [mut values, mut slopes, mut tilts] = [R::splat(0.0); 3];
            for [nodes, weights] in rule {
                let (nodes, weights) = (R::load(nodes), R::load(weights));
                let t = nodes * sd + mean;
                let (value, slope) = match link {
                    Link::Logit => {
                        let (small, zero) = ((-t.abs()).exp(), R::splat(0.0));
                        let (minor, is_low) = (small / (small + 1.0), t.less(zero));
                        let value = t.min(zero) * a - t.max(zero) * b - small.ln_1p() * (a + b);
                        (value, R::select(is_low, minor * -(a + b) + a, minor * (a + b) - b))
                    }
                    Link::Probit => {
                        let (mut value, mut slope) = (Lanes::ZERO, Lanes::ZERO);
                        for (count, sign) in [(a, 1.0), (b, -1.0)] {
                            for lane in 0..if count > 0.0 { LANES } else { 0 } {
                                let own = ln_phi(sign * t.lane(lane));
                                value[lane] += count * own.0;
                                slope[lane] += count * sign * own.1;
                            }
                        }
                        (R::load(&value), R::load(&slope))
                    }
                    _ => ((t * t).ln_1p() * -a, t / (t * t + 1.0) * (-2.0 * a)),
                };
                values += value * weights;
                slopes += slope * weights;
                tilts += slope * weights * nodes;
            }
            *site =
                [values.total(), slopes.total(), if sd > 0.0 { -tilts.total() / sd } else { 0.0 }];
        }
    }
}

impl Linked {
    /// Each row's site under `gaussian`.
    pub fn sites(&self, gaussian: &Gaussian) -> Vec<Site> {
        let mut sites = Vec::with_capacity(self.numbers.len());
        for block in &self.blocks {
            block.moments(gaussian, |mean, variance| sites.push([mean, variance, 0.0]));
        }
        let chunks = self.numbers.par_chunks(CHUNK).zip(sites.par_chunks_mut(CHUNK));
        chunks.for_each(|(numbers, sites)| Level::best().run(Average(self.link, numbers, sites)));
        sites
    }

    /// Sites that pull each predictor to where its own row would put it, as least squares starts
    /// a generalised linear model.
    pub fn first_sites(&self, mean: &[f64]) -> Vec<Site> {
        let means =
            self.blocks.iter().flat_map(|block| (0..block.rows()).map(|row| block.mean(row, mean)));
        let site = |(mean, &[a, b]): (f64, &[f64; 2])| {
            let (odds, weight) =
                (((a + 0.5) / (b + 0.5)).ln(), (a + 0.5) * (b + 0.5) / (a + b + 1.0));
            let (centre, curvature) = match self.link {
                Link::Logit => (odds, weight),
                Link::Probit => (odds / 1.7, weight * 2.9),
                Link::Exponential => ((a + 0.5).ln(), a + 0.5),
                Link::Student => (0.0, a),
                Link::Absolute => (0.0, 0.5),
            };
            [0.0, curvature * (centre - mean), curvature]
        };
        means.zip(&self.numbers).map(site).collect()
    }

    pub fn send(&self, mut sites: &[Site], system: &mut System) {
        for block in &self.blocks {
            block.send(system, |row| (sites[row][1], sites[row][2]));
            sites = &sites[block.rows()..];
        }
    }
}
