//! Starts, restarts, and the ascent from them.

use tercet_model::conjugate::Matrix;
use tercet_model::graph::Graph;

use super::clusters::clusters;
use super::mixture::Component;
use super::plan::{Class, Mixture, ONE, Plan};
use super::state::{Reals, State};
use super::update::{Fault, Moved};
use crate::approximation::{Task, task_stream};
use crate::ascent::ascend;
use crate::{Cavi, CaviError, Control, Status};

/// A restart goes this far before the best one is chosen to go on.
const TRIAL: (f64, usize) = (1e-3, 40);
/// The sweeps in which emptying a component must gain this much.
const PRUNING_SWEEPS: usize = 10;
const LEAST_GAIN: f64 = 0.01;
/// The plain sweeps before any is extrapolated.
const PLAIN_SWEEPS: usize = 8;
/// An extrapolation moves no log scale further than this.
const LONGEST_JUMP: f64 = 2.0;

/// The values that the user gave to start from.
pub(super) struct Starts<'a> {
    /// By place in a draw.
    values: Vec<Option<f64>>,
    /// For each mixture.
    labels: Vec<Option<&'a [f64]>>,
}

impl<'a> Starts<'a> {
    pub fn new(
        plan: &Plan,
        graph: &Graph,
        given: &'a [(String, Vec<f64>)],
    ) -> Result<Self, CaviError> {
        let terms = &plan.terms;
        let mut starts =
            Self { values: vec![None; plan.width], labels: vec![None; terms.mixtures.len()] };
        for (name, values) in given {
            let refuse = |wanted: String| CaviError::Setting {
                name: "start",
                problem: format!("for `{name}` {wanted}"),
            };
            let number =
                graph.find(name).ok_or_else(|| refuse("names no variable of the model".into()))?;
            let is_named =
                |mixture: &Mixture| mixture.variable == number || mixture.labels == Some(number);
            if let Some(at) = terms.mixtures.iter().position(is_named) {
                let (rows, count) =
                    (terms.mixtures[at].rows.count, terms.mixtures[at].components.len());
                let is_label =
                    |label: &f64| label.fract() == 0.0 && (0.0..count as f64).contains(label);
                if values.len() != rows || !values.iter().all(is_label) {
                    return Err(refuse(format!("must be {rows} labels from 0 to {}", count - 1)));
                }
                starts.labels[at] = Some(values);
                continue;
            }
            let bounds = |index: usize| match terms.classes.iter().find(|class| class.0 == number) {
                Some((_, Class::Reals(_))) => Some([f64::NEG_INFINITY, f64::INFINITY]),
                Some((_, Class::Scales(range))) => Some(terms.scales[range.start + index].bounds),
                _ => None,
            };
            let places = graph.variables[number].places.clone();
            if values.len() != places.len() {
                return Err(refuse(format!("has {} values; pass {}", values.len(), places.len())));
            }
            for (index, (place, &value)) in places.zip(values).enumerate() {
                let kinds =
                    "cannot be given; only real and positive parameters and mixtures take one";
                let [lower, upper] = bounds(index).ok_or_else(|| refuse(kinds.into()))?;
                if !(lower < value && value < upper) {
                    return Err(refuse(format!(
                        "is {value}; it must be between {lower} and {upper}"
                    )));
                }
                starts.values[place] = Some(value);
            }
        }
        Ok(starts)
    }
}

impl Plan {
    /// The state after one pass from the given values, or from start number `restart`. Start 0 of a
    /// mixture comes from its priors, and the others from clusters of its rows.
    pub fn start(&self, starts: &Starts, seed: u64, restart: usize) -> Result<State, Fault> {
        let terms = &self.terms;
        let given =
            |&(place, monomial): &(usize, usize)| starts.values[place].filter(|_| monomial == ONE);
        let mean: Vec<f64> = terms.reals.iter().map(|real| given(real).unwrap_or(0.0)).collect();
        let sites = terms.linked.iter().map(|term| term.first_sites(&mean)).collect();
        let mut state = State {
            reals: Reals { gaussian: self.family.point(mean), squares: Vec::new(), sites },
            scales: terms
                .scales
                .iter()
                .map(|scale| scale.point(starts.values[scale.place]))
                .collect(),
            matrices: terms.matrices.iter().map(|matrix| matrix.prior.clone().into()).collect(),
            shares: self.shares(&terms.exponents),
            summaries: terms.summaries.clone(),
            label_entropy: 0.0,
            damping: (1.0, Vec::new()),
        };
        let mut rng = task_stream(seed, Task::Start, restart);
        for (mixture, labels) in terms.mixtures.iter().zip(&starts.labels) {
            let (rows, count) = (&mixture.rows, mixture.components.len());
            let summaries = match labels {
                Some(labels) => {
                    let origin = Component {
                        centre: rows.row(0).collect(),
                        root: Matrix::zeros(rows.side),
                        constant: 0.0,
                    };
                    rows.assign(&vec![origin; count], Some(labels)).0
                }
                None if restart == 0 => continue,
                None => clusters(rows, &mixture.variances, count, &mut rng),
            };
            mixture
                .components
                .iter()
                .zip(summaries)
                .for_each(|(own, new)| state.summaries[own.1] = new);
        }
        self.solve_reals(&mut state, true)?;
        // Given means replace the first step's, so that the other factors begin from them.
        if terms.reals.iter().any(|real| given(real).is_some()) {
            if !terms.mixtures.is_empty() {
                self.update_precisions(&mut state)?;
            }
            let mut gaussian = state.reals.gaussian.clone();
            let each = gaussian.mean.iter_mut().zip(&terms.reals);
            each.for_each(|(mean, real)| *mean = given(real).unwrap_or(*mean));
            state.reals = self.reals(gaussian);
            self.update_labels(&mut state)?;
        }
        self.update_precisions(&mut state)?;
        self.update_shares(&mut state)?;
        if !terms.mixtures.is_empty() && restart == 0 {
            self.sweep(&mut state)?;
        }
        Ok(state)
    }

    /// Two sweeps, and a third from where their steps in the log scales point (Varadhan and Roland
    /// 2008), which is kept if it raises the ELBO. Weakly known scales otherwise take thousands.
    fn extrapolate(&self, state: &mut State) -> Moved {
        let logs =
            |state: &State| state.scales.iter().map(|scale| scale.mean_ln).collect::<Vec<_>>();
        let first = logs(state);
        let moved = self.sweep(state)?;
        let second = logs(state);
        let moved = moved.max(self.sweep(state)?);
        let steps = first.iter().zip(&second).zip(logs(state));
        let steps: Vec<_> = steps.map(|((a, b), c)| (b - a, c - b - (b - a))).collect();
        let (step, bend) = steps
            .iter()
            .fold((0.0, 0.0), |sums, own| (sums.0 + own.0 * own.0, sums.1 + own.1 * own.1));
        let length = f64::sqrt(step / bend);
        let elbo = self.elbo(state);
        for length in
            [length, length.sqrt()].into_iter().filter(|length| *length > 1.0 && length.is_finite())
        {
            let (mut trial, mut longest) = (state.clone(), moved);
            for ((factor, scale), (step, bend)) in
                trial.scales.iter_mut().zip(&self.terms.scales).zip(&steps)
            {
                let jump = 2.0 * (length - 1.0) * step + (length * length - 1.0) * bend;
                factor.stretch(scale, jump.clamp(-LONGEST_JUMP, LONGEST_JUMP));
                longest = longest.max(jump.abs());
            }
            if self.sweep(&mut trial).is_ok() && self.elbo(&trial) >= elbo {
                *state = trial;
                return Ok(longest);
            }
        }
        Ok(moved)
    }

    fn ascend(
        &self,
        state: &mut State,
        rule: (f64, usize),
        control: Control,
        trace: &mut Vec<f64>,
    ) -> Result<Status, Fault> {
        let can_extrapolate = self.terms.mixtures.is_empty()
            && self.terms.ties.is_empty()
            && !self.terms.scales.is_empty();
        let (mut sweeps, mut fault) = (0, None);
        let mut sweep = || {
            sweeps += 1;
            let is_plain = sweeps <= PLAIN_SWEEPS || !can_extrapolate;
            let moved = if is_plain { self.sweep(state) } else { self.extrapolate(state) };
            let outcome =
                moved.and_then(|moved| self.check_noise(state).map(|()| (moved, self.elbo(state))));
            outcome.map_err(|own| {
                fault = Some(own);
                CaviError::Interrupted
            })
        };
        ascend(&mut sweep, rule, control, trace).map_err(|error| match error {
            CaviError::Conjugate(_) => Fault::Numerical,
            other => fault.unwrap_or(Fault::Other(other)),
        })
    }

    /// A noise that has shrunk to the data's rounding, or to nothing, has an improper posterior.
    fn check_noise(&self, state: &State) -> Result<(), Fault> {
        for term in self.terms.squares.iter().filter(|term| term.guess.is_some()) {
            let mut unknown =
                term.blocks.iter().map(|block| block.1).filter(|&monomial| monomial != ONE);
            if let Some(monomial) = unknown.find(|&monomial| self.mean(state, monomial) > term.most)
            {
                return Err(Fault::Improper(
                    self.terms.scales[self.terms.monomials[monomial][0].0].place,
                ));
            }
        }
        Ok(())
    }

    /// Fits from the best of the starts.
    pub fn fit(
        &self,
        cavi: &Cavi,
        starts: &Starts,
        control: Control,
    ) -> Result<(State, Vec<f64>, Status), Fault> {
        let rule = cavi.rule(if self.terms.mixtures.is_empty() { 1e-9 } else { 1e-7 }, 10_000);
        let has_means = self.terms.reals.iter().any(|real| starts.values[real.0].is_some());
        let is_free = starts.labels.contains(&None) && !has_means;
        let mut best: Result<(State, Vec<f64>), Fault> = Err(Fault::Numerical);
        for restart in if is_free { 0..cavi.restarts + 1 } else { 1..2 } {
            let trial = self.start(starts, control.seed, restart).and_then(|mut state| {
                let mut trace = vec![self.elbo(&state)];
                if is_free {
                    self.ascend(&mut state, (TRIAL.0, TRIAL.1.min(rule.1)), control, &mut trace)?;
                }
                Ok((state, trace))
            });
            let elbo = |trace: &[f64]| trace[trace.len() - 1];
            match (trial, &best) {
                (Err(fault @ Fault::Other(_)), _) => return Err(fault),
                (Ok(trial), Ok(known)) if elbo(&trial.1) <= elbo(&known.1) => {}
                (Err(_), Ok(_)) => {}
                (trial, _) => best = trial,
            }
        }
        let (mut state, mut trace) = best?;
        loop {
            let status = self.ascend(&mut state, rule, control, &mut trace)?;
            let may_prune = is_free && status == Status::Converged;
            let Some(pruned) = may_prune.then(|| self.prune(&state)).flatten() else {
                return Ok((state, trace, status));
            };
            trace.push(self.elbo(&pruned));
            state = pruned;
        }
    }

    /// The state with a mixture's smallest component emptied, if that is clearly better. A spare
    /// component can settle on a few stray rows, and no sweep would move it off them.
    fn prune(&self, state: &State) -> Option<State> {
        self.terms.mixtures.iter().find_map(|mixture| {
            let count = |summary: &usize| state.summaries[*summary].count;
            let used = mixture.components.iter().map(|own| own.1).filter(|own| count(own) > 0.5);
            let smallest = used.min_by(|left, right| count(left).total_cmp(&count(right)))?;
            let mut trial = state.clone();
            let summary = &mut trial.summaries[smallest];
            (summary.count, summary.scatter) = (0.0, Matrix::zeros(mixture.rows.side));
            let mut updates =
                Self::UPDATES.iter().cycle().skip(1).take(PRUNING_SWEEPS * Self::UPDATES.len() - 1);
            updates.try_for_each(|update| update(self, &mut trial).map(drop)).ok()?;
            (self.elbo(&trial) > self.elbo(state) + LEAST_GAIN).then_some(trial)
        })
    }
}
