//! The factor of one positive unknown: a Gamma on some power of it where that is conjugate, and
//! otherwise a density on a grid.

use std::sync::Arc;

use rand::RngExt;
use tercet_model::conjugate::Gamma;
use tercet_model::random::{Stream, sample_ln_gamma};

use super::Factor;

pub(super) const NODES: usize = 128;
/// A grid reaches this far below the top of the log density on both sides.
const DEPTH: f64 = 30.0;
/// Beyond this, `e^coordinate` is out of range.
const REACH: f64 = 700.0;

/// What is fixed about a positive unknown.
#[derive(Debug)]
pub(super) struct Scale {
    pub place: usize,
    pub bounds: [f64; 2],
    /// The powers in which it appears.
    pub powers: Vec<f64>,
    /// The monomials that have it, each with the number of its power.
    pub uses: Vec<(usize, usize)>,
}

/// `ln q = logarithm·ln s − Σ weights[i]·s^powers[i]`, apart from other terms on a grid.
pub(super) struct Natural {
    pub logarithm: f64,
    pub weights: Vec<f64>,
}

/// Evenly spaced values of the unconstrained coordinate.
#[derive(Clone, Debug)]
pub(super) struct Grid {
    first: f64,
    step: f64,
    pub values: Vec<f64>,
    logs: Vec<f64>,
    /// The log Jacobian, to which the caller adds any other terms.
    pub base: Vec<f64>,
}

#[derive(Clone, Debug)]
enum Form {
    /// Not yet fitted, nor given by the user.
    Unknown,
    Point,
    Gamma {
        power: f64,
        gamma: Gamma,
    },
    /// The log density of the coordinate at each node, normalised.
    Grid(Arc<Grid>, Vec<f64>),
}

#[derive(Clone, Debug)]
pub(super) struct ScaleFactor {
    pub mean_ln: f64,
    /// The mean of each power.
    pub moments: Vec<f64>,
    /// The entropy, and the mean of the terms that only the grid knows.
    pub own_elbo: f64,
    form: Form,
}

/// What a grid made of a density.
pub(super) enum Outcome {
    Fitted(ScaleFactor),
    /// The mass is not well within it; try this one.
    Moved(Grid),
    Improper,
}

impl Scale {
    /// The value and the log Jacobian at a coordinate.
    fn at(&self, coordinate: f64) -> (f64, f64) {
        let [lower, upper] = self.bounds;
        if upper == f64::INFINITY {
            return (lower + coordinate.exp(), coordinate);
        }
        let ln_slope = -coordinate.abs() - 2.0 * (-coordinate.abs()).exp().ln_1p();
        (lower + (upper - lower) / (1.0 + (-coordinate).exp()), (upper - lower).ln() + ln_slope)
    }

    fn grid(&self, from: f64, to: f64) -> Grid {
        let (first, step) =
            (from.max(-REACH), (to.min(REACH) - from.max(-REACH)) / (NODES - 1) as f64);
        let (values, base): (Vec<f64>, _) =
            (0..NODES).map(|node| self.at(first + step * node as f64)).unzip();
        Grid { first, step, logs: values.iter().map(|value| value.ln()).collect(), values, base }
    }

    pub fn first_grid(&self) -> Grid {
        self.grid(-20.0, 20.0)
    }

    /// A start at the user's value, if there is one.
    pub fn point(&self, given: Option<f64>) -> ScaleFactor {
        let (value, form) = given.map_or((1.0, Form::Unknown), |value| (value, Form::Point));
        let moments = self.powers.iter().map(|&power| value.powf(power)).collect();
        ScaleFactor { mean_ln: value.ln(), moments, own_elbo: 0.0, form }
    }

    /// The factor when `s^power` has a Gamma distribution.
    pub fn gamma(&self, natural: &Natural, weighted: usize) -> Option<ScaleFactor> {
        let power = self.powers[weighted];
        let gamma =
            Gamma::new((natural.logarithm + 1.0) / power, natural.weights[weighted]).ok()?;
        let mean_ln = gamma.mean_ln() / power;
        let moment = |&own: &f64| match own / power {
            1.0 => gamma.mean(),
            ratio if ratio <= -gamma.shape() => f64::INFINITY,
            ratio => {
                let rising = libm::lgamma(gamma.shape() + ratio) - libm::lgamma(gamma.shape());
                (rising - ratio * gamma.rate().ln()).exp()
            }
        };
        let own_elbo = gamma.entropy() - power.abs().ln() - (power - 1.0) * mean_ln;
        let (moments, form) =
            (self.powers.iter().map(moment).collect(), Form::Gamma { power, gamma });
        gamma.mean().is_finite().then_some(ScaleFactor { mean_ln, moments, own_elbo, form })
    }

    /// The factor by the trapezoid rule, which on a smooth density converges geometrically.
    pub fn integrate(&self, natural: &Natural, grid: &Arc<Grid>) -> Outcome {
        let tilt = |node: usize| {
            let terms = self.powers.iter().zip(&natural.weights).filter(|pair| *pair.1 != 0.0);
            let pulls = terms.map(|(power, weight)| weight * (power * grid.logs[node]).exp());
            natural.logarithm * grid.logs[node] - pulls.sum::<f64>()
        };
        let tilts: Vec<f64> = (0..NODES).map(tilt).collect();
        let height = |(tilt, base): (&f64, &f64)| Some(tilt + base).filter(|x| x.is_finite());
        let heights =
            tilts.iter().zip(&grid.base).map(|pair| height(pair).unwrap_or(f64::NEG_INFINITY));
        let mut heights: Vec<f64> = heights.collect();
        let top = heights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let within = |depth: f64| {
            let is_high = |height: &f64| *height >= top - depth;
            let ends = [heights.iter().position(is_high), heights.iter().rposition(is_high)];
            ends.map(|node| node.unwrap_or(0))
        };
        let ([low, high], span) = (within(DEPTH), grid.step * (NODES - 1) as f64);
        let coordinate = |node: usize| grid.first + grid.step * node as f64;
        if low == 0 || high == NODES - 1 {
            let from = grid.first - if low == 0 { span } else { 0.0 };
            let to = coordinate(NODES - 1) + if high == NODES - 1 { span } else { 0.0 };
            let is_at_end = (low == 0 && grid.first <= -REACH)
                || (high == NODES - 1 && coordinate(high) >= REACH - 1.0);
            return if is_at_end { Outcome::Improper } else { Outcome::Moved(self.grid(from, to)) };
        }
        if high - low < NODES / 2 {
            let margin = grid.step * (1.0 + 0.12 * (high - low) as f64);
            return Outcome::Moved(self.grid(coordinate(low) - margin, coordinate(high) + margin));
        }
        let mut weights: Vec<f64> = heights.iter().map(|height| (height - top).exp()).collect();
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        let ln_total = top + (total * grid.step).ln();
        heights.iter_mut().for_each(|height| *height -= ln_total);
        let mean = |of: &dyn Fn(usize) -> f64| {
            (0..NODES)
                .filter(|&node| weights[node] > 0.0)
                .map(|node| weights[node] * of(node))
                .sum::<f64>()
        };
        Outcome::Fitted(ScaleFactor {
            mean_ln: mean(&|node| grid.logs[node]),
            moments: self
                .powers
                .iter()
                .map(|power| mean(&|node| (power * grid.logs[node]).exp()))
                .collect(),
            own_elbo: ln_total - mean(&|node| tilts[node]),
            form: Form::Grid(grid.clone(), heights),
        })
    }
}

impl ScaleFactor {
    pub fn grid(&self) -> Option<&Arc<Grid>> {
        if let Form::Grid(grid, _) = &self.form { Some(grid) } else { None }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.form, Form::Unknown)
    }

    /// Moves the moments to those of the value times `e^shift`, for the next update to read.
    pub fn stretch(&mut self, scale: &Scale, shift: f64) {
        self.mean_ln += shift;
        self.moments
            .iter_mut()
            .zip(&scale.powers)
            .for_each(|(own, power)| *own *= (power * shift).exp());
    }

    pub fn public(&self) -> Factor {
        match &self.form {
            Form::Unknown | Form::Point => {
                Factor::Grid { values: vec![self.mean_ln.exp()], weights: vec![1.0] }
            }
            &Form::Gamma { power, gamma } => Factor::Gamma { power, gamma },
            Form::Grid(grid, heights) => {
                let weights = heights.iter().map(|height| grid.step * height.exp()).collect();
                Factor::Grid { values: grid.values.clone(), weights }
            }
        }
    }

    /// The running mass of a grid's cells, within each of which the log density is a straight line.
    pub fn cells(&self) -> Vec<f64> {
        let Form::Grid(grid, heights) = &self.form else { return Vec::new() };
        let add = |sum: &mut f64, ends: &[f64]| {
            let (top, fall) = (ends[0].max(ends[1]), (ends[0] - ends[1]).abs().max(f64::EPSILON));
            *sum += if top + fall < f64::INFINITY {
                grid.step * top.exp() * -(-fall).exp_m1() / fall
            } else {
                0.0
            };
            Some(*sum)
        };
        heights.windows(2).scan(0.0, add).collect()
    }

    /// A draw and its log density, given the [`cells`](Self::cells).
    pub fn draw(&self, scale: &Scale, cells: &[f64], rng: &mut Stream) -> (f64, f64) {
        match &self.form {
            Form::Unknown | Form::Point => (self.mean_ln.exp(), 0.0),
            Form::Gamma { power, gamma } => {
                let ln_power = sample_ln_gamma(gamma.shape(), rng) - gamma.rate().ln();
                let ln_value = (ln_power / power).clamp(-REACH, REACH);
                let ln_density = gamma.ln_density((power * ln_value).exp());
                (ln_value.exp(), ln_density + power.abs().ln() + (power - 1.0) * ln_value)
            }
            Form::Grid(grid, heights) => {
                let total = cells[NODES - 2];
                let level = total * rng.random::<f64>();
                let cell = cells.partition_point(|&sum| sum <= level);
                let (rise, uniform) = (heights[cell + 1] - heights[cell], rng.random::<f64>());
                let fall = rise.abs().max(f64::EPSILON);
                let from_top = -(uniform * (-fall).exp_m1()).ln_1p() / fall;
                let share = if rise > 0.0 { 1.0 - from_top } else { from_top };
                let (value, ln_jacobian) = scale.at(grid.first + grid.step * (cell as f64 + share));
                (value, heights[cell] + share * rise - total.ln() - ln_jacobian)
            }
        }
    }
}
