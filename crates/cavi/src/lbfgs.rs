//! L-BFGS (Nocedal 1980), as a state machine so that several climbs can share each batch.

mod history;

use std::borrow::BorrowMut;
use std::collections::VecDeque;

use tercet_model::evaluate::Evaluator;
use tercet_model::{DensityError, LogDensity};

/// The pairs of steps and gradient changes remembered.
const MEMORY: usize = 6;
/// The weak Wolfe conditions: a step must gain this share of what its slope promised...
const SUFFICIENT_GAIN: f64 = 1e-4;
/// ...and bring the slope below this share of what it was.
const CURVATURE: f64 = 0.9;
/// Trials along one direction before the climb gives up.
const TRIAL_LIMIT: u32 = 30;

/// What a climb did with an evaluation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It moved to the trial point.
    Moved,
    /// It wants another trial along the same line.
    Searching,
    /// It can go no further: the start is not finite, or no step gains anything.
    Stuck,
}

/// A step, the fall in the gradient over it, and their product.
#[derive(Clone, Debug)]
struct Pair {
    step: Vec<f64>,
    change: Vec<f64>,
    curvature: f64,
}

/// One climb towards a maximum: evaluate [`trial`](Self::trial), then [`tell`](Self::tell).
#[derive(Clone, Debug)]
pub struct Lbfgs {
    point: Vec<f64>,
    value: f64,
    gradient: Vec<f64>,
    trial: Vec<f64>,
    direction: Vec<f64>,
    slope: f64,
    step: f64,
    /// The longest step known to be too short, and the shortest known to be too long.
    bracket: (f64, f64),
    trials: u32,
    history: VecDeque<Pair>,
    variances: Vec<f64>,
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<4>(), right.as_chunks::<4>());
    let sums = left.iter().zip(right).fold([0.0; 4], |sums, (left, right)| {
        std::array::from_fn(|index| sums[index] + left[index] * right[index])
    });
    sums.iter().sum::<f64>() + left_rest.iter().zip(right_rest).map(|(a, b)| a * b).sum::<f64>()
}

fn add_scaled(target: &mut [f64], scale: f64, source: &[f64]) {
    target.iter_mut().zip(source).for_each(|(target, source)| *target += scale * source);
}

impl Lbfgs {
    /// A climb whose first trial is `start`.
    pub fn new(start: Vec<f64>) -> Self {
        let zeros = vec![0.0; start.len()];
        Self {
            point: start.clone(),
            value: f64::NEG_INFINITY,
            gradient: zeros.clone(),
            direction: zeros,
            variances: vec![1.0; start.len()],
            trial: start,
            slope: 0.0,
            step: 0.0,
            bracket: (0.0, f64::INFINITY),
            trials: 0,
            history: VecDeque::with_capacity(MEMORY),
        }
    }

    /// The point to evaluate next.
    pub fn trial(&self) -> &[f64] {
        &self.trial
    }

    /// The best point so far.
    pub fn point(&self) -> &[f64] {
        &self.point
    }

    /// The value there; `-inf` until a finite one is told.
    pub fn value(&self) -> f64 {
        self.value
    }

    /// The gain that the quadratic model expects from going on.
    pub fn expected_gain(&self) -> f64 {
        0.5 * self.slope
    }

    /// An estimate of the inverse Hessian's diagonal, once some curvature has been seen.
    pub fn variances(&self) -> Option<&[f64]> {
        (!self.history.is_empty()).then_some(&self.variances)
    }

    /// Takes the value and gradient at the trial point.
    pub fn tell(&mut self, value: f64, gradient: &[f64]) -> Progress {
        let slope = dot(gradient, &self.direction);
        let is_finite = value.is_finite() && slope.is_finite();
        let is_first = self.value == f64::NEG_INFINITY;
        if is_first && !is_finite {
            return Progress::Stuck;
        }
        self.trials += 1;
        if !is_finite || value < self.value + SUFFICIENT_GAIN * self.step * self.slope {
            self.bracket.1 = self.step;
            // The peak of the parabola through what is known, kept well inside the bracket.
            let loss = self.value + self.step * self.slope - value;
            let share = if is_finite { 0.5 * self.step * self.slope / loss } else { 0.0 };
            let least = if self.bracket.0 > 0.0 { 0.3 } else { 0.05 };
            return self
                .search(self.bracket.0 + (self.step - self.bracket.0) * share.clamp(least, 0.5));
        }
        if !is_first && slope > CURVATURE * self.slope && self.trials < TRIAL_LIMIT / 2 {
            self.bracket.0 = self.step;
            return self.search((5.0 * self.step).min(0.5 * (self.step + self.bracket.1)));
        }
        if !is_first {
            self.remember(gradient);
        }
        self.point.copy_from_slice(&self.trial);
        self.gradient.copy_from_slice(gradient);
        self.value = value;
        self.choose_direction();
        (self.bracket, self.trials) = ((0.0, f64::INFINITY), 0);
        self.search(1.0);
        Progress::Moved
    }

    fn search(&mut self, step: f64) -> Progress {
        self.step = step;
        self.trial.copy_from_slice(&self.point);
        add_scaled(&mut self.trial, step, &self.direction);
        let is_usable = self.slope > 0.0 && self.trial.iter().all(|value| value.is_finite());
        if self.trials < TRIAL_LIMIT && is_usable && self.trial != self.point {
            return Progress::Searching;
        }
        self.trial.copy_from_slice(&self.point);
        self.trials = TRIAL_LIMIT;
        Progress::Stuck
    }

    /// Adds the step to the trial point to the history, if it showed curvature.
    fn remember(&mut self, gradient: &[f64]) {
        let oldest = (self.history.len() == MEMORY).then(|| self.history.pop_front()).flatten();
        let (mut step, mut change) =
            oldest.map(|pair| (pair.step, pair.change)).unwrap_or_default();
        step.clear();
        step.extend(self.trial.iter().zip(&self.point).map(|(new, old)| new - old));
        change.clear();
        change.extend(gradient.iter().zip(&self.gradient).map(|(new, old)| old - new));
        let curvature = dot(&step, &change);
        if !(curvature.is_normal() && curvature > 0.0) {
            return;
        }
        // The diagonal update of Gilbert and Lemaréchal (1989, equation 4.9), as in Pathfinder.
        let entries = || step.iter().zip(&change);
        let (mut of_change, mut of_step) = (0.0, 0.0);
        for ((step, change), variance) in entries().zip(&self.variances) {
            of_change += change * change * variance;
            of_step += step * step / variance;
        }
        let (rescale, inverse_step, inverse) =
            (of_change / curvature, of_step.recip(), curvature.recip());
        for ((step, change), variance) in entries().zip(&mut self.variances) {
            let precision = variance.recip();
            let kept = (1.0 - step * step * precision * inverse_step).max(0.0);
            let updated = (rescale * precision * kept + change * change * inverse).recip();
            *variance = if updated.is_normal() { updated } else { *variance };
        }
        self.history.push_back(Pair { step, change, curvature });
    }

    /// The two-loop recursion; with no history, the gradient cut to at most 1 in each coordinate.
    fn choose_direction(&mut self) {
        let direction = &mut self.direction;
        direction.copy_from_slice(&self.gradient);
        let mut weights = [0.0; MEMORY];
        for (pair, weight) in self.history.iter().zip(&mut weights).rev() {
            *weight = dot(&pair.step, direction) / pair.curvature;
            add_scaled(direction, -*weight, &pair.change);
        }
        direction.iter_mut().zip(&self.variances).for_each(|(value, variance)| *value *= variance);
        for (pair, weight) in self.history.iter().zip(weights) {
            let excess = weight - dot(&pair.change, direction) / pair.curvature;
            add_scaled(direction, excess, &pair.step);
        }
        if self.history.is_empty() {
            let largest = direction.iter().fold(1.0, |size: f64, value| size.max(value.abs()));
            direction.iter_mut().for_each(|value| *value /= largest);
        }
        self.slope = dot(&self.gradient, direction);
    }
}

/// Runs `climbs` up `density`, sharing its batches, for at most `limit` evaluations each.
/// `goes_on(index, climb)` is asked after every move. Returns the evaluations made.
pub fn climb(
    density: &mut dyn LogDensity,
    climbs: &mut [impl BorrowMut<Lbfgs>],
    limit: usize,
    goes_on: &mut dyn FnMut(usize, &Lbfgs) -> bool,
) -> Result<u64, DensityError> {
    let dim = density.dim();
    let mut active: Vec<usize> = (0..climbs.len()).collect();
    let (mut points, mut gradients) = (Vec::new(), vec![0.0; climbs.len() * dim]);
    let mut values = vec![0.0; climbs.len()];
    let (mut evaluator, mut evaluations) = (Evaluator::default(), 0);
    for _ in 0..limit {
        if active.is_empty() {
            break;
        }
        points.clear();
        active.iter().for_each(|&index| points.extend_from_slice(climbs[index].borrow().trial()));
        let (values, gradients) = (&mut values[..active.len()], &mut gradients[..points.len()]);
        evaluator.evaluate(density, &points, values, gradients)?;
        evaluations += active.len() as u64;
        let mut results = values.iter().zip(gradients.chunks(dim));
        active.retain(|&index| {
            let climb = climbs[index].borrow_mut();
            match results.next().map(|(&value, gradient)| climb.tell(value, gradient)) {
                Some(Progress::Moved) => goes_on(index, climb),
                Some(Progress::Searching) => true,
                Some(Progress::Stuck) | None => false,
            }
        });
    }
    Ok(evaluations)
}
