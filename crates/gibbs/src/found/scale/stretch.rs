//! Interweaving for centred effects that are not Gaussian given the rest.

use tercet_model::random::Stream;
use tercet_model::structure::{Function, Unknown};

use super::path::Path;
use super::{LOG_RANGE, WIDEST, is_positive};
use crate::found::context::Context;
use crate::slice::Slice;
use crate::{Block, GibbsError, State, Variable};

/// Slice sampling of one scale with its effects' standardised values held, on the model's own
/// density.
#[derive(Clone)]
pub(in crate::found) struct Stretch {
    draws: Vec<Variable>,
    reads: Vec<Variable>,
    path: Path,
    density: Function,
    /// The slope in `t` of the log Jacobian.
    jacobian: f64,
    slice: Slice,
}

impl Stretch {
    pub fn new(
        context: &Context<'_>,
        unknown: &Unknown,
        leftover: &[usize],
    ) -> Result<Option<Self>, GibbsError> {
        let is_scalar = is_positive(unknown) && unknown.places.len() == 1;
        let Some(path) = is_scalar.then(|| Path::centred(context, unknown, leftover)).flatten()
        else {
            return Ok(None);
        };
        // A scale is declared before the effects that have it.
        let moved = [&[unknown.variable][..], &path.partners].concat();
        Ok(Some(Self {
            draws: context.handles(&moved),
            reads: context.neighbours(&moved),
            density: context.model.terms_with(&moved)?,
            jacobian: 1.0 + path.total_power(),
            path,
            slice: Slice::new(1, WIDEST),
        }))
    }
}

impl Block for Stretch {
    fn description(&self) -> String {
        "a slice that rescales the effects".into()
    }

    fn draws(&self) -> Vec<Variable> {
        self.draws.clone()
    }

    fn reads(&self) -> Vec<Variable> {
        self.reads.clone()
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        let Self { path, density, jacobian, slice, .. } = self;
        let (scale, [lower, upper]) = (self.draws[0], path.bounds[0]);
        let before = state[scale][0];
        path.refresh(state);
        let place = |shift: f64, state: &mut State| {
            state[scale][0] = before * shift.exp();
            path.carry(&[shift.exp()], state);
            lower < state[scale][0]
                && state[scale][0] < upper
                && state[scale][0].ln().abs() < 0.5 * LOG_RANGE
        };
        let shift = slice.draw(rng, |shifts, densities| {
            densities[0] = match place(shifts[0], state) {
                true => density.run(state.values()).output(0)[0] + *jacobian * shifts[0],
                false => f64::NEG_INFINITY,
            };
        })[0];
        place(shift, state);
        Ok(())
    }

    fn begin_warmup(&mut self, _: usize) {
        self.slice.is_adapting = true;
    }

    fn end_warmup(&mut self) {
        self.slice.is_adapting = false;
    }

    fn save(&self, numbers: &mut Vec<f64>) {
        self.slice.save(numbers);
    }

    fn restore(&mut self, numbers: &mut &[f64]) -> Result<(), GibbsError> {
        self.slice.restore(numbers)
    }
}
