//! Updates of a positive variable: a precision, variance, standard deviation or rate.
//!
//! Each [`Move`] multiplies every value of the variable by its own `e^t`, and perhaps carries
//! Gaussian effects along. Drawing `t` from the joint density on that path, with its Jacobian,
//! keeps the posterior (Liu and Sabatti 2000). One move holds the effects still and another their
//! standardised values; making both is interweaving (Yu and Meng 2011), which mixes well whether
//! the data say much or little about each effect.

mod curve;
mod path;
mod power;
mod stretch;

use std::sync::Arc;

use rand::RngExt;
use tercet_model::random::Stream;
use tercet_model::structure::{Function, Support, Unknown};

use super::context::{Context, is_flat};
use crate::slice::Slice;
use crate::{Block, GibbsError, State, Variable};
use curve::{Curves, RowsOnPath};
use path::Path;
use power::PowerTerm;
pub(super) use stretch::Stretch;

/// The widest first interval of a slice, in logs.
const WIDEST: f64 = 8.0;
/// Values stay where their powers in the density are within this of 1, in logs: inside the range
/// of `f64`, so that an empty group under a vague prior leaves a finite variance.
const LOG_RANGE: f64 = 600.0;

fn is_positive(unknown: &Unknown) -> bool {
    unknown.support == Support::Interval
        && !unknown.is_ordered
        && unknown.bounds.iter().all(|bounds| bounds[0] >= 0.0)
}

#[derive(Clone)]
struct Move {
    path: Path,
    rows: Vec<RowsOnPath>,
    powers: Vec<PowerTerm>,
    /// The prior's log density of each value, unless it is among the powers or flat.
    prior: Option<Function>,
    curves: Curves,
    slice: Slice,
    terms: Vec<usize>,
}

impl Move {
    /// `None` if some term is no simple function of `t`, or ties two values together.
    fn new(
        context: &Context<'_>,
        unknown: &Unknown,
        path: Path,
    ) -> Result<Option<Self>, GibbsError> {
        let (own, size) = (unknown.variable, unknown.places.len());
        let (mut curves, mut prior, mut terms) = (Curves::new(size), None, Vec::new());
        let (mut rows, mut powers) = (Vec::new(), Vec::new());
        for number in context.terms_of(&[&[own][..], &path.partners].concat()) {
            let term = &context.structure.terms[number];
            if is_flat(term, term.variable) || path.cancels(term) {
                continue;
            }
            if let Some(power) = PowerTerm::new(context, term, &path, &mut curves) {
                powers.push(power);
            } else if term.variable == own
                && term.gate.is_none()
                && term.unknowns.iter().all(|at| !path.partners.contains(at))
            {
                // Any hidden weights of this term are not read, so it is left out of `terms`.
                let density = context.model.structure().variables[own].log_density;
                prior = Some(context.model.function(density.as_slice())?);
                continue;
            } else if let Some(on_path) =
                context.rows(number).and_then(|rows| RowsOnPath::new(rows, &path, &mut curves))
            {
                rows.extend(on_path.is_moved().then_some(on_path));
            } else {
                return Ok(None);
            }
            terms.push(number);
        }
        Ok(Some(Self { path, rows, powers, prior, curves, slice: Slice::new(size, WIDEST), terms }))
    }

    fn is_conjugate(&self) -> bool {
        self.prior.is_none() && self.curves.only_power().is_some()
    }
}

#[derive(Clone)]
pub(super) struct ScaleBlock {
    variable: Variable,
    name: Arc<str>,
    partners: Vec<Variable>,
    reads: Vec<Variable>,
    bounds: Arc<[[f64; 2]]>,
    moves: Vec<Move>,
    before: Vec<f64>,
    shifts: Vec<f64>,
}

impl ScaleBlock {
    /// The `gaussian` variables, which are in order, may be carried along.
    pub fn new(
        context: &Context<'_>,
        unknown: &Unknown,
        gaussian: &[usize],
    ) -> Result<Option<Self>, GibbsError> {
        if !is_positive(unknown) {
            return Ok(None);
        }
        let paths = [
            Some(Path::alone(unknown)),
            Path::centred(context, unknown, gaussian),
            Path::not_centred(context, unknown, gaussian),
        ];
        let mut moves = Vec::new();
        for path in paths.into_iter().flatten() {
            moves.extend(Move::new(context, unknown, path)?);
        }
        if moves.is_empty() {
            return Ok(None);
        }
        let mut own: Vec<usize> =
            moves.iter().flat_map(|each| each.path.partners.clone()).collect();
        own.sort_unstable();
        own.dedup();
        let partners = context.handles(&own);
        own.insert(own.partition_point(|&at| at < unknown.variable), unknown.variable);
        let mut terms: Vec<usize> = moves.iter().flat_map(|each| each.terms.clone()).collect();
        terms.sort_unstable();
        terms.dedup();
        let mut reads = context.reads(&terms, &own);
        for other in
            context.neighbours(&[unknown.variable]).into_iter().filter(|_| moves[0].prior.is_some())
        {
            reads.extend((!reads.contains(&other) && !partners.contains(&other)).then_some(other));
        }
        let power = moves.iter().map(|each| each.curves.steepest()).fold(1.0, f64::max);
        let most = (LOG_RANGE / power).exp();
        let size = unknown.places.len();
        Ok(Some(Self {
            variable: context.handle(unknown),
            name: context.name(unknown.variable).into(),
            partners,
            reads,
            bounds: unknown
                .bounds
                .iter()
                .map(|own| [own[0].max(most.recip()), own[1].min(most)])
                .collect(),
            moves,
            before: vec![0.0; size],
            shifts: vec![0.0; size],
        }))
    }

    fn make(
        &mut self,
        index: usize,
        state: &mut State,
        rng: &mut Stream,
    ) -> Result<(), GibbsError> {
        let Self { variable, bounds, before, shifts, .. } = self;
        let is_conjugate = self.moves[index].is_conjugate();
        let Move { path, rows, powers, prior, curves, slice, .. } = &mut self.moves[index];
        path.refresh(state);
        curves.reset(&path.jacobians);
        rows.iter_mut().try_for_each(|rows| rows.add_to(curves, path, state))?;
        powers.iter_mut().for_each(|power| power.add_to(curves, state));
        before.copy_from_slice(&state[*variable]);

        // A conjugate draw that is outside the prior's bounds gives way to a slice. The chance of
        // that does not depend on the current value, so the update stays valid.
        let mut is_drawn = is_conjugate;
        for (element, shift) in shifts.iter_mut().enumerate().filter(|_| is_conjugate) {
            let Some(drawn) = curves.draw(element, rng) else {
                if path.bounds[element][1].is_infinite() && path.bounds[element][0] == 0.0 {
                    return Err(GibbsError::Improper { name: self.name.to_string() });
                }
                is_drawn = false;
                continue;
            };
            let [lower, upper] = path.bounds[element];
            is_drawn &= (lower..=upper).contains(&(before[element] * drawn.exp()));
            *shift = drawn;
        }
        if !is_drawn {
            shifts.copy_from_slice(slice.draw(rng, |shifts, densities| {
                for (element, value) in state[*variable].iter_mut().enumerate() {
                    let (growth, [lower, upper]) = (shifts[element].exp(), bounds[element]);
                    *value = before[element] * growth;
                    densities[element] = match (lower..=upper).contains(value) {
                        true => curves.at(element, shifts[element], growth),
                        false => f64::NEG_INFINITY,
                    };
                }
                if let Some(prior) = prior {
                    let priors = prior.run(state.values()).output(0);
                    densities.iter_mut().zip(priors).for_each(|(sum, prior)| *sum += prior);
                }
            }));
        }
        for (element, value) in state[*variable].iter_mut().enumerate() {
            let [lower, upper] = bounds[element];
            *value = (before[element] * shifts[element].exp()).max(lower).min(upper);
            shifts[element] = *value / before[element];
        }
        path.carry(shifts, state);
        Ok(())
    }
}

impl Block for ScaleBlock {
    fn description(&self) -> String {
        let first = &self.moves[0];
        let update = match first.curves.only_power().filter(|_| first.is_conjugate()) {
            Some(1.0) => "conjugate Gamma draw".into(),
            Some(-1.0) => "conjugate inverse-Gamma draw".into(),
            Some(power) => format!("conjugate Gamma draw of its power {power}"),
            None => "slice sampling".to_string(),
        };
        match (self.moves.len(), self.partners.is_empty()) {
            (_, true) => update,
            (1, _) => update + ", with the effects rescaled",
            _ => update + ", interwoven with a slice that rescales the effects",
        }
    }

    fn draws(&self) -> Vec<Variable> {
        vec![self.variable]
    }

    fn reads(&self) -> Vec<Variable> {
        [&self.partners[..], &self.reads].concat()
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        (0..self.moves.len()).try_for_each(|index| self.make(index, state, rng))
    }

    fn disperse(
        &mut self,
        state: &mut State,
        _: usize,
        rng: &mut Stream,
    ) -> Result<(), GibbsError> {
        for (value, &[lower, upper]) in state[self.variable].iter_mut().zip(&*self.bounds) {
            let moved = *value * rng.random_range(-2.0..2.0_f64).exp();
            *value = if lower < moved && moved < upper { moved } else { *value };
        }
        Ok(())
    }

    fn begin_warmup(&mut self, _: usize) {
        self.moves.iter_mut().for_each(|each| each.slice.is_adapting = true);
    }

    fn end_warmup(&mut self) {
        self.moves.iter_mut().for_each(|each| each.slice.is_adapting = false);
    }

    fn save(&self, numbers: &mut Vec<f64>) {
        self.moves.iter().for_each(|each| each.slice.save(numbers));
    }

    fn restore(&mut self, numbers: &mut &[f64]) -> Result<(), GibbsError> {
        self.moves.iter_mut().try_for_each(|each| each.slice.restore(numbers))
    }
}
