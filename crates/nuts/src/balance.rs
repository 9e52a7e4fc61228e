//! An exact check of detailed balance, by enumerating every choice that the tree can make.

use std::collections::BTreeMap;

use tercet_model::evaluate::catch_panic;
use tercet_model::lanes::{Kernel, Level, Wide};
use tercet_model::{DensityError, Lanes, LogDensity};

use crate::choices::{Choices, Question};
use crate::error::NutsError;
use crate::layout::{LaneSet, Layout};
use crate::settings::{Nuts, check_point};
use crate::tree::Tree;
use crate::tree::integrator::TOLERANCE;

/// The paths of choices grow as `2^(2^depth)`.
const ENUMERABLE_DEPTH: usize = 4;

/// The outcome of [`detailed_balance`].
#[derive(Clone, Debug)]
pub struct Balance {
    /// The probability of moving this many leapfrog steps along the orbit, backwards if negative.
    pub probabilities: BTreeMap<i32, f64>,
    /// The largest relative gap between the flow to another state and the flow back from it.
    /// Rounding alone leaves about `1e-12`.
    pub imbalance: f64,
    /// The paths of choices followed.
    pub paths: usize,
}

/// Follows every direction and selection of a transition from `position` and `momentum`, and from
/// each state that it can reach, and compares the flows both ways. `nuts` must have a step size, no
/// metric, and a `max_depth` of at most 4.
pub fn detailed_balance(
    nuts: &Nuts,
    density: &mut dyn LogDensity,
    position: &[f64],
    momentum: &[f64],
) -> Result<Balance, NutsError> {
    balance_with(nuts, density, position, momentum, 1)
}

fn balance_with(
    nuts: &Nuts,
    density: &mut dyn LogDensity,
    position: &[f64],
    momentum: &[f64],
    unchecked_size: usize,
) -> Result<Balance, NutsError> {
    let (dim, max_depth) = (density.dim(), nuts.max_depth);
    nuts.check(dim)?;
    check_point("position", position, dim)?;
    check_point("momentum", momentum, dim)?;
    NutsError::require(nuts.step_size.is_some(), "step_size", "missing", "given")?;
    NutsError::require(nuts.metric.is_none(), "metric", "given", "left out")?;
    let depths = format_args!("at most {ENUMERABLE_DEPTH}");
    NutsError::require(max_depth <= ENUMERABLE_DEPTH, "max_depth", max_depth, depths)?;
    catch_panic(|| {
        let (step_size, reach) = (nuts.step_size.unwrap_or_default(), (1 << max_depth) - 1);
        let start =
            OrbitState { position: position.to_vec(), momentum: momentum.to_vec(), energy: 0.0 };
        let orbit = orbit(density, start, step_size, nuts.max_halvings, 2 * reach)?;
        let layout = Layout { dim, chains: 1, is_spread: true };
        let mut tree = Tree::new(layout, max_depth);
        tree.step_size = Lanes::splat(step_size);
        tree.set_max_halvings(nuts.max_halvings);
        tree.unchecked_size = unchecked_size;
        let mut explorer = Explorer { density, tree, layout, orbit: &orbit, paths: 0 };
        let probabilities = explorer.row(0)?;
        let mut imbalance: f64 = 0.0;
        for (&index, _) in orbit.range(-reach..=reach).filter(|(index, _)| **index != 0) {
            let out = probabilities.get(&index).copied().unwrap_or(0.0);
            let back = explorer.row(index)?.get(&0).copied().unwrap_or(0.0)
                * (orbit[&0].energy - orbit[&index].energy).exp();
            if out > 0.0 || back > 0.0 {
                imbalance = imbalance.max((out - back).abs() / out.max(back));
            }
        }
        Ok(Balance { probabilities, imbalance, paths: explorer.paths })
    })
    .map_err(|source| NutsError::Density { chains: 0..1, source })
}

#[derive(Clone)]
struct OrbitState {
    position: Vec<f64>,
    momentum: Vec<f64>,
    energy: f64,
}

/// The state after `2^halvings` textbook leapfrog steps that together make one of `step`.
fn leapfrog(
    density: &mut dyn LogDensity,
    start: &OrbitState,
    step: f64,
    halvings: u32,
) -> Result<OrbitState, DensityError> {
    let add = |target: &mut [f64], scale: f64, source: &[f64]| {
        target.iter_mut().zip(source).for_each(|(target, source)| *target += scale * source);
    };
    let OrbitState { mut position, mut momentum, .. } = start.clone();
    let (step, mut gradient) = (step / f64::from(1 << halvings), vec![0.0; position.len()]);
    let mut log_density = density.log_density(&position, &mut gradient)?;
    for _ in 0..1 << halvings {
        add(&mut momentum, 0.5 * step, &gradient);
        add(&mut position, step, &momentum);
        log_density = density.log_density(&position, &mut gradient)?;
        add(&mut momentum, 0.5 * step, &gradient);
    }
    let energy = 0.5 * momentum.iter().map(|value| value * value).sum::<f64>() - log_density;
    Ok(OrbitState { position, momentum, energy })
}

/// The orbit, made without the tree's integrator. It takes each step's first accurate division,
/// reversible or not: the tree must refuse those that are not, or the flows will not balance.
fn orbit(
    density: &mut dyn LogDensity,
    start: OrbitState,
    step_size: f64,
    max_halvings: u32,
    reach: i32,
) -> Result<BTreeMap<i32, OrbitState>, DensityError> {
    let mut states = BTreeMap::from([(0, leapfrog(density, &start, 0.0, 0)?)]);
    for direction in [1, -1] {
        'steps: for index in (1..=reach).map(|distance| distance * direction) {
            let last = &states[&(index - direction)];
            for halvings in 0..=max_halvings {
                let next = leapfrog(density, last, step_size * f64::from(direction), halvings)?;
                let allowed = if max_halvings == 0 { f64::INFINITY } else { TOLERANCE };
                if (next.energy - last.energy).abs() < allowed {
                    states.insert(index, next);
                    continue 'steps;
                }
            }
            break;
        }
    }
    Ok(states)
}

/// Replays a list of answers, and says yes to any question beyond it.
struct Script {
    answers: Vec<bool>,
    asked: usize,
    probability: f64,
}

impl Script {
    /// Moves to the next path in depth-first order; false when none is left.
    fn advance(&mut self) -> bool {
        while let Some(answer) = self.answers.pop() {
            if answer {
                self.answers.push(false);
                (self.asked, self.probability) = (0, 1.0);
                return true;
            }
        }
        false
    }
}

impl Choices for Script {
    #[inline(always)]
    fn choose<R: Wide>(&mut self, _: Question, lanes: LaneSet, weight: R, total: R) -> LaneSet {
        let chance = weight.lane(0) / total.lane(0);
        if lanes == 0 || !(chance > 0.0 && chance < 1.0) {
            return if chance >= 1.0 { lanes } else { 0 };
        }
        if self.asked == self.answers.len() {
            self.answers.push(true);
        }
        let yes = self.answers[self.asked];
        self.asked += 1;
        self.probability *= if yes { chance } else { (total - weight).lane(0) / total.lane(0) };
        if yes { lanes } else { 0 }
    }
}

struct Explorer<'a> {
    density: &'a mut dyn LogDensity,
    tree: Tree,
    layout: Layout,
    orbit: &'a BTreeMap<i32, OrbitState>,
    paths: usize,
}

impl Explorer<'_> {
    /// The probability of each destination from the orbit's state `from`.
    fn row(&mut self, from: i32) -> Result<BTreeMap<i32, f64>, DensityError> {
        let mut row = BTreeMap::new();
        for sign in [1.0, -1.0] {
            let mut script = Script { answers: Vec::new(), asked: 0, probability: 1.0 };
            loop {
                Level::best().run(Path { explorer: self, from, sign, script: &mut script })?;
                if let Some(index) = self.destination() {
                    *row.entry(index).or_default() += 0.5 * script.probability;
                }
                self.paths += 1;
                if !script.advance() {
                    break;
                }
            }
        }
        Ok(row)
    }

    /// The orbit's state that the tree drew; `None` if it has left the orbit, which it may do from
    /// beyond a step that is not reversible.
    fn destination(&self) -> Option<i32> {
        let draw = Lanes::flatten(self.tree.point());
        let distance = |state: &OrbitState, other: &[f64]| {
            state.position.iter().zip(other).map(|(a, b)| (a - b).abs()).sum::<f64>()
        };
        let nearest =
            self.orbit.iter().min_by(|a, b| distance(a.1, draw).total_cmp(&distance(b.1, draw)))?;
        (distance(nearest.1, draw) <= 1e-6 * self.tree.step_size[0]).then_some(*nearest.0)
    }
}

struct Path<'a, 'b> {
    explorer: &'a mut Explorer<'b>,
    from: i32,
    sign: f64,
    script: &'a mut Script,
}

impl Kernel for Path<'_, '_> {
    type Output = Result<(), DensityError>;

    #[inline(always)]
    fn run<R: Wide>(self) -> Self::Output {
        let Explorer { density, tree, layout, orbit, .. } = self.explorer;
        let [momentum, position, gradient] = tree.front();
        layout.pack(&orbit[&self.from].position, position);
        layout.pack(&orbit[&self.from].momentum, momentum);
        Lanes::flatten_mut(momentum).iter_mut().for_each(|value| *value *= self.sign);
        let log_density = layout.evaluate(*density, position, gradient)?;
        tree.place(log_density);
        tree.begin::<R>(LaneSet::MAX);
        while tree.active != 0 {
            tree.ask::<R>();
            let [_, position, gradient] = tree.front();
            let log_density = layout.evaluate(*density, position, gradient)?;
            tree.tell(R::load(&log_density), self.script);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flows_balance_when_short_blocks_go_unchecked() {
        let mut normal = tercet_model::density_fn(2, |x, gradient| {
            gradient.copy_from_slice(&[-x[0], -1.3 * x[1]]);
            -0.5 * (x[0] * x[0] + 1.3 * x[1] * x[1])
        });
        // Three of these steps make half a period, so only a tree that skips them goes further.
        let nuts = Nuts::default().step_size(1.05).max_depth(3);
        for (unchecked_size, reach) in [(1, 3), (4, 7)] {
            let balance =
                balance_with(&nuts, &mut normal, &[1.0, 0.1], &[-0.1, 1.1], unchecked_size)
                    .unwrap();
            assert!(balance.imbalance < 1e-8, "{balance:?}");
            assert_eq!(balance.probabilities.keys().last(), Some(&reach));
        }
    }
}
