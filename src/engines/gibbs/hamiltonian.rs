//! NUTS as a block of a Gibbs sweep, for the parameters that have no update of their own.

use faer::{Mat, MatRef};
use rand::RngExt;

use crate::cavi::lbfgs::{Lbfgs, climb};
use crate::gibbs::{Block, Effort, GibbsError, Leftover, State, Variable, read_into};
use crate::model::linear_algebra::cholesky;
use crate::model::random::Stream;
use crate::model::{Conditional, DensityError, LogDensity};
use crate::nuts::{Metric, Nuts, Transition, fisher_metric};

/// Above the usual 0.8, because one step must suit every value of the other blocks.
const TARGET_ACCEPTANCE: f64 = 0.85;
const FIRST_WINDOW: usize = 15;
/// A dense metric needs this many sweeps of its window for each coordinate.
const SWEEPS_FOR_DENSE: usize = 4;
const MOST_DENSE: usize = 100;
const START_ATTEMPTS: i32 = 100;
const CLIMB_LIMIT: usize = 200;
/// A climb is kept if it gains this much log density for each coordinate.
const FAR: f64 = 100.0;

/// Dual averaging of the log step size (Hoffman and Gelman 2014).
#[derive(Clone, Default)]
struct Averaging {
    centre: f64,
    count: f64,
    miss: f64,
    average: f64,
}

impl Averaging {
    fn new(step_size: f64) -> Self {
        Self { centre: step_size.ln(), average: step_size.ln(), ..Self::default() }
    }

    /// The next step size.
    fn update(&mut self, acceptance: f64) -> f64 {
        self.count += 1.0;
        self.miss += (TARGET_ACCEPTANCE - acceptance - self.miss) / (self.count + 10.0);
        let log_step = (self.centre - 10.0 * self.count.sqrt() * self.miss).clamp(-300.0, 300.0);
        self.average += (log_step - self.average) * self.count.powf(-0.75);
        log_step.exp()
    }
}

#[derive(Clone)]
struct Warmup {
    averaging: Averaging,
    /// The sweeps that are left in which to fit metrics, and those of this window.
    left: usize,
    window: usize,
    /// Each transition's change in position, and in gradient.
    changes: [Vec<f64>; 2],
}

/// The conditional in coordinates that are each divided by a unit.
struct Rescaled {
    density: Conditional,
    units: Vec<f64>,
    position: Vec<f64>,
}

impl LogDensity for Rescaled {
    fn dim(&self) -> usize {
        self.units.len()
    }

    fn log_density(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, DensityError> {
        self.position.clear();
        self.position.extend(point.iter().zip(&self.units).map(|(own, unit)| own * unit));
        let value = self.density.log_density(&self.position, gradient);
        gradient.iter_mut().zip(&self.units).for_each(|(slope, unit)| *slope *= unit);
        value
    }
}

pub(super) struct Hamiltonian {
    tuned: Tuned,
    /// Made from the rest when it is first needed.
    transition: Option<Transition<Rescaled>>,
}

#[derive(Clone)]
struct Tuned {
    density: Conditional,
    draws: Vec<Variable>,
    reads: Vec<Variable>,
    step_size: f64,
    metric: Metric,
    /// Kept, because a value that rounds to its bound no longer tells its coordinate.
    position: Vec<f64>,
    scratch: Vec<f64>,
    warmup: Option<Warmup>,
    effort: Effort,
}

impl Clone for Hamiltonian {
    fn clone(&self) -> Self {
        Self { tuned: self.tuned.clone(), transition: None }
    }
}

impl Hamiltonian {
    pub fn new(Leftover { density, draws, reads, .. }: Leftover) -> Self {
        let tuned = Tuned {
            step_size: 0.25,
            metric: Metric::Diagonal(vec![1.0; density.dim()]),
            position: vec![0.0; density.dim()],
            density,
            draws,
            reads,
            scratch: Vec::new(),
            warmup: None,
            effort: Effort::default(),
        };
        Self { tuned, transition: None }
    }
}

impl Tuned {
    /// Brings the position up to date, if anything else has changed the values or their bounds.
    fn follow(&mut self, state: &State) -> Result<(), GibbsError> {
        self.density.given(state.values());
        self.scratch.clear();
        self.scratch.extend(state.values());
        self.density.write(&self.position, &mut self.scratch);
        let mut pairs = self.scratch.iter().zip(state.values());
        if pairs.any(|(own, value)| own.to_bits() != value.to_bits()) {
            self.density.read(state.values(), &mut self.position)?;
        }
        Ok(())
    }

    fn gradient(&mut self) -> Result<(f64, Vec<f64>), GibbsError> {
        let mut gradient = vec![0.0; self.position.len()];
        let value = self.density.log_density(&self.position, &mut gradient);
        self.effort.gradients += 1;
        Ok((value.map_err(GibbsError::custom)?, gradient))
    }

    /// Far out in a tail the energy is too large to keep its digits, and every transition fails.
    fn climb(&mut self) -> Result<(), GibbsError> {
        let (mut climbs, near) = ([Lbfgs::new(self.position.clone())], self.position.len() as f64);
        let start = self.gradient()?.0;
        let gradients = climb(&mut self.density, &mut climbs, CLIMB_LIMIT, &mut |_, own| {
            own.expected_gain() > near
        });
        self.effort.gradients += gradients.map_err(GibbsError::custom)?;
        if climbs[0].value() - start > FAR * near {
            self.position.copy_from_slice(climbs[0].point());
        }
        Ok(())
    }

    /// Learns from a transition that began at `before`. Returns whether the metric changed.
    fn adapt(&mut self, before: [Vec<f64>; 2], acceptance: f64) -> Result<bool, GibbsError> {
        let after = [self.position.clone(), self.gradient()?.1];
        let Some(warmup) = &mut self.warmup else { return Ok(false) };
        self.step_size = warmup.averaging.update(acceptance);
        if warmup.left == 0 {
            return Ok(false);
        }
        for ((changes, before), after) in warmup.changes.iter_mut().zip(before).zip(after) {
            changes.extend(after.iter().zip(before).map(|(after, before)| after - before));
        }
        warmup.left -= 1;
        let (dim, count) = (self.position.len(), warmup.changes[0].len() / self.position.len());
        // A window runs on to the end rather than leave a shorter one after it.
        if warmup.left > 0 && (count < warmup.window || warmup.left < 3 * warmup.window / 2) {
            return Ok(false);
        }
        let changes = std::mem::take(&mut warmup.changes);
        let [moves, slopes] =
            [0, 1].map(|at| MatRef::from_column_major_slice(&changes[at], dim, count));
        warmup.window += warmup.window / 2;
        let metric = fit_metric(moves, slopes);
        warmup.averaging = Averaging::new(if metric.is_some() { 0.5 } else { self.step_size });
        self.step_size = warmup.averaging.centre.exp();
        Ok(metric.map(|metric| self.metric = metric).is_some())
    }
}

/// The metric that minimises Fisher divergence. Within one transition the other blocks are fixed,
/// so its changes measure the conditional's shape, which the draws themselves would not.
fn fit_metric(moves: MatRef<'_, f64>, slopes: MatRef<'_, f64>) -> Option<Metric> {
    let (dim, count) = moves.shape();
    let is_definite = |matrix: &Mat<f64>| cholesky(matrix.clone()).is_some();
    if (2..=MOST_DENSE).contains(&dim) && count >= 20 + SWEEPS_FOR_DENSE * dim {
        let dense = fisher_metric(moves, slopes).filter(is_definite).map(Metric::Dense);
        if dense.is_some() {
            return dense;
        }
    }
    let variances: Vec<f64> =
        (0..dim).map(|at| moves.row(at).norm_l2() / slopes.row(at).norm_l2()).collect();
    variances.iter().all(|variance| variance.is_normal()).then_some(Metric::Diagonal(variances))
}

impl Block for Hamiltonian {
    fn description(&self) -> String {
        "NUTS".into()
    }

    fn draws(&self) -> Vec<Variable> {
        self.tuned.draws.clone()
    }

    fn reads(&self) -> Vec<Variable> {
        self.tuned.reads.clone()
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        let own = &mut self.tuned;
        own.follow(state)?;
        let before = own.warmup.is_some().then(|| own.gradient()).transpose()?;
        let before = before.map(|(_, gradient)| [own.position.clone(), gradient]);
        let transition = match &mut self.transition {
            Some(transition) => transition,
            none => {
                let nuts = Nuts::default().step_size(own.step_size).metric(own.metric.clone());
                let (units, position) = (own.position.clone(), Vec::new());
                let rescaled = Rescaled { density: own.density.clone(), units, position };
                none.insert(nuts.transition(rescaled).map_err(GibbsError::custom)?)
            }
        };
        // Where another block has made a prior narrower than the metric, the metric narrows with it.
        let Rescaled { density, units, .. } = transition.density_mut();
        density.given(state.values());
        for (at, scale) in own.density.prior_scales(state.values()).enumerate() {
            let variance = match &own.metric {
                Metric::Dense(matrix) => matrix[(at, at)],
                Metric::Diagonal(variances) => variances[at],
                _ => 1.0,
            };
            units[at] = (variance.sqrt() / scale).hypot(1.0).recip().max(1e-150);
            own.position[at] /= units[at];
        }
        let last =
            transition.step(&mut own.position, own.step_size, rng).map_err(GibbsError::custom)?;
        own.position
            .iter_mut()
            .zip(&transition.density_mut().units)
            .for_each(|(own, unit)| *own *= unit);
        if last.is_divergent
            && last.acceptance == 0.0
            && own.warmup.as_ref().is_some_and(|own| own.left > 0)
        {
            own.climb()?;
        }
        own.effort.gradients += 1 + u64::from(last.steps);
        own.effort.divergences += u64::from(last.is_divergent);
        own.density.write(&own.position, state.values_mut());
        if let Some(before) = before
            && own.adapt(before, last.acceptance)?
        {
            self.transition = None;
        }
        Ok(())
    }

    fn disperse(
        &mut self,
        state: &mut State,
        _: usize,
        rng: &mut Stream,
    ) -> Result<(), GibbsError> {
        let own = &mut self.tuned;
        own.density.given(state.values());
        for attempt in 0..START_ATTEMPTS {
            // Ever nearer to zero, where the transforms are mildest.
            let radius = 2.0 * 0.95_f64.powi(attempt);
            own.position.fill_with(|| rng.random_range(-radius..radius));
            let (value, gradient) = own.gradient()?;
            if value.is_finite() && gradient.iter().all(|slope| slope.is_finite()) {
                own.density.write(&own.position, state.values_mut());
                return Ok(());
            }
        }
        let names = state.variables().filter(|(_, variable)| own.draws.contains(variable));
        let name = names.map(|(name, _)| name).collect::<Vec<_>>().join("`, `");
        Err(GibbsError::Impossible { name })
    }

    fn begin_warmup(&mut self, sweeps: usize) {
        let (averaging, changes) = (Averaging::new(self.tuned.step_size), Default::default());
        let left = if sweeps < 2 * FIRST_WINDOW { 0 } else { sweeps - sweeps / 5 };
        self.tuned.warmup = Some(Warmup { averaging, left, window: FIRST_WINDOW, changes });
    }

    fn end_warmup(&mut self) {
        if let Some(warmup) = self.tuned.warmup.take() {
            self.tuned.step_size = warmup.averaging.average.exp();
        }
    }

    fn is_slow_to_tune(&self) -> bool {
        true
    }

    fn take_effort(&mut self) -> Effort {
        std::mem::take(&mut self.tuned.effort)
    }

    fn save(&self, numbers: &mut Vec<f64>) {
        let Tuned { step_size, position, metric, .. } = &self.tuned;
        numbers.extend(
            [*step_size, f64::from(matches!(metric, Metric::Dense(_)))].iter().chain(position),
        );
        match metric {
            Metric::Dense(matrix) => {
                numbers.extend(matrix.col_iter().flat_map(|column| column.iter()))
            }
            Metric::Diagonal(variances) => numbers.extend(variances),
            _ => {}
        }
    }

    fn restore(&mut self, numbers: &mut &[f64]) -> Result<(), GibbsError> {
        let (own, mut header) = (&mut self.tuned, [0.0; 2]);
        read_into(numbers, &mut header)?;
        read_into(numbers, &mut own.position)?;
        let (dim, is_dense) = (own.position.len(), header[1] == 1.0);
        let mut entries = vec![0.0; if is_dense { dim * dim } else { dim }];
        read_into(numbers, &mut entries)?;
        own.metric = match is_dense {
            true => {
                Metric::Dense(Mat::from_fn(dim, dim, |row, column| entries[row + column * dim]))
            }
            false => Metric::Diagonal(entries),
        };
        (own.step_size, self.transition) = (header[0], None);
        Ok(())
    }
}
