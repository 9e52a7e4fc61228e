//! Updates a discrete parameter one value at a time, on the model's own density.

use std::sync::Arc;

use rand::RngExt;
use tercet_model::random::Stream;
use tercet_model::structure::{Function, Unknown};

use super::context::Context;
use crate::draw::category;
use crate::slice::Slice;
use crate::{Block, GibbsError, State, Variable};

/// Values are enumerated if they are few, or if all of a parameter's together are this many.
const FEW_VALUES: f64 = 16.0;
const MOST_VALUES: f64 = 10_000.0;
/// Whole numbers are exact below this.
const LARGEST: f64 = (1_u64 << 52) as f64;

#[derive(Clone)]
pub(super) struct DiscreteBlock {
    variable: Variable,
    name: Arc<str>,
    reads: Vec<Variable>,
    bounds: Arc<[[f64; 2]]>,
    density: Function,
    /// A slice sampler for each value, unless they are enumerated.
    slices: Vec<Slice>,
    weights: Vec<f64>,
}

impl DiscreteBlock {
    pub fn new(context: &Context<'_>, unknown: &Unknown) -> Result<Self, GibbsError> {
        let whole =
            |&[lower, upper]: &[f64; 2]| [lower.max(0.0).ceil(), upper.min(LARGEST).floor()];
        let bounds: Arc<[[f64; 2]]> = unknown.bounds.iter().map(whole).collect();
        let counts = || bounds.iter().map(|[lower, upper]| upper - lower + 1.0);
        let is_listed =
            counts().all(|count| count <= FEW_VALUES) || counts().sum::<f64>() <= MOST_VALUES;
        Ok(Self {
            variable: context.handle(unknown),
            name: context.name(unknown.variable).into(),
            reads: context.neighbours(&[unknown.variable]),
            density: context.model.terms_with(&[unknown.variable])?,
            slices: vec![Slice::new(1, LARGEST); if is_listed { 0 } else { bounds.len() }],
            bounds,
            weights: Vec::new(),
        })
    }

    fn evaluate(&mut self, state: &State) -> f64 {
        self.density.run(state.values()).output(0)[0]
    }

    /// Raises all values together until the density is finite, as for a population that must be
    /// at least the counts seen.
    fn find_start(&mut self, state: &mut State) -> Result<(), GibbsError> {
        let mut excess = 0.0;
        while excess < LARGEST {
            for (value, [lower, upper]) in state[self.variable].iter_mut().zip(&*self.bounds) {
                *value = upper.min(lower + excess);
            }
            if self.evaluate(state).is_finite() {
                return Ok(());
            }
            excess = (1.25 * excess + 1.0).floor();
        }
        Err(GibbsError::Impossible { name: self.name.to_string() })
    }
}

impl Block for DiscreteBlock {
    fn description(&self) -> String {
        let method = if self.slices.is_empty() { "enumeration" } else { "slice sampling" };
        format!("{method}, one value at a time")
    }

    fn draws(&self) -> Vec<Variable> {
        vec![self.variable]
    }

    fn reads(&self) -> Vec<Variable> {
        self.reads.clone()
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        if !self.evaluate(state).is_finite() {
            self.find_start(state)?;
        }
        let Self { variable, bounds, density, slices, weights, .. } = self;
        for (index, &[lower, upper]) in bounds.iter().enumerate() {
            let before = state[*variable][index];
            let mut at = |value: f64| {
                state[*variable][index] = value;
                let is_inside = (lower..=upper).contains(&value);
                if is_inside { density.run(state.values()).output(0)[0] } else { f64::NEG_INFINITY }
            };
            state[*variable][index] = if let Some(slice) = slices.get_mut(index) {
                // A whole number is the floor of a real one that is uniform between it and the next.
                let fraction = rng.random::<f64>();
                let whole = |shift: f64| before + (fraction + shift).floor();
                whole(slice.draw(rng, |shifts, densities| densities[0] = at(whole(shifts[0])))[0])
            } else {
                weights.clear();
                weights.extend((0..=(upper - lower) as usize).map(|step| at(lower + step as f64)));
                category(weights, rng).map_or(before, |step| lower + step as f64)
            };
        }
        Ok(())
    }

    fn disperse(
        &mut self,
        state: &mut State,
        _: usize,
        rng: &mut Stream,
    ) -> Result<(), GibbsError> {
        for (value, &[lower, upper]) in state[self.variable].iter_mut().zip(&*self.bounds) {
            let count =
                if self.slices.is_empty() { upper - lower } else { FEW_VALUES.min(upper - lower) };
            *value = lower + ((count + 1.0) * rng.random::<f64>()).floor();
        }
        if self.evaluate(state).is_finite() { Ok(()) } else { self.find_start(state) }
    }

    fn begin_warmup(&mut self, _: usize) {
        self.slices.iter_mut().for_each(|slice| slice.is_adapting = true);
    }

    fn end_warmup(&mut self) {
        self.slices.iter_mut().for_each(|slice| slice.is_adapting = false);
    }

    fn save(&self, numbers: &mut Vec<f64>) {
        self.slices.iter().for_each(|slice| slice.save(numbers));
    }

    fn restore(&mut self, numbers: &mut &[f64]) -> Result<(), GibbsError> {
        self.slices.iter_mut().try_for_each(|slice| slice.restore(numbers))
    }
}
