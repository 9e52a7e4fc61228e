//! An exact check of detailed balance, by enumerating every choice that the tree can make.

use std::collections::BTreeMap;

use tercet_model::evaluate::catch_panic;
use tercet_model::lanes::{Kernel, Level, Wide};
use tercet_model::{DensityError, Lanes, LogDensity};

use crate::choices::{Choices, Question};
use crate::error::NutsError;
use crate::layout::{LaneSet, Layout};
use crate::settings::check_point;
use crate::tree::Tree;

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

/// Follows every direction and selection of a unit-metric transition from `position` and
/// `momentum`, and from each state that it can reach, and compares the flows both ways.
/// `max_depth` is at most 4.
pub fn detailed_balance(
    density: &mut dyn LogDensity,
    position: &[f64],
    momentum: &[f64],
    step_size: f64,
    max_depth: usize,
) -> Result<Balance, NutsError> {
    let dim = density.dim();
    crate::Nuts::default().step_size(step_size).start(position).check(dim)?;
    check_point("momentum", momentum, dim)?;
    let depths = format_args!("from 1 to {ENUMERABLE_DEPTH}");
    let allowed = (1..=ENUMERABLE_DEPTH).contains(&max_depth);
    NutsError::require(allowed, "max_depth", max_depth, depths)?;
    catch_panic(|| {
        let reach = (1 << max_depth) - 1;
        let orbit = orbit(density, position, momentum, step_size, 2 * reach)?;
        let layout = Layout { dim, chains: 1, is_spread: true };
        let mut tree = Tree::new(layout, max_depth);
        tree.step_size = Lanes::splat(step_size);
        let mut explorer = Explorer { density, tree, layout, orbit: &orbit, paths: 0 };
        let probabilities = explorer.row(0)?;
        let mut imbalance: f64 = 0.0;
        for index in (-reach..=reach).filter(|&index| index != 0) {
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

struct OrbitState {
    position: Vec<f64>,
    momentum: Vec<f64>,
    energy: f64,
}

/// The leapfrog orbit, by the textbook steps and so independently of the tree's.
fn orbit(
    density: &mut dyn LogDensity,
    position: &[f64],
    momentum: &[f64],
    step_size: f64,
    reach: i32,
) -> Result<BTreeMap<i32, OrbitState>, DensityError> {
    let add = |target: &mut [f64], scale: f64, source: &[f64]| {
        target.iter_mut().zip(source).for_each(|(target, source)| *target += scale * source);
    };
    let mut states = BTreeMap::new();
    for direction in [1, -1] {
        let step = step_size * f64::from(direction);
        let (mut position, mut momentum) = (position.to_vec(), momentum.to_vec());
        let mut gradient = vec![0.0; position.len()];
        let mut log_density = density.log_density(&position, &mut gradient)?;
        for distance in 0..=reach {
            let energy =
                0.5 * momentum.iter().map(|value| value * value).sum::<f64>() - log_density;
            let state =
                OrbitState { position: position.clone(), momentum: momentum.clone(), energy };
            states.insert(distance * direction, state);
            add(&mut momentum, 0.5 * step, &gradient);
            add(&mut position, step, &momentum);
            log_density = density.log_density(&position, &mut gradient)?;
            add(&mut momentum, 0.5 * step, &gradient);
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
                *row.entry(self.destination()).or_default() += 0.5 * script.probability;
                self.paths += 1;
                if !script.advance() {
                    break;
                }
            }
        }
        Ok(row)
    }

    /// The orbit's state nearest to the tree's draw.
    fn destination(&self) -> i32 {
        let draw = Lanes::flatten(self.tree.point());
        let distances = self.orbit.iter().map(|(&index, state)| {
            (index, state.position.iter().zip(draw).map(|(a, b)| (a - b).abs()).sum::<f64>())
        });
        distances.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(index, _)| index)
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
