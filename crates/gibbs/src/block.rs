//! The contract between a sweep and its updates.

use tercet_model::random::Stream;

use crate::{GibbsError, State, Variable};

/// An update of some variables that leaves their distribution given the rest unchanged: a draw
/// from the full conditional, or any Markov step that keeps it.
///
/// Derive `Clone`: each chain has its own copy, so a block may keep scratch space and tuning.
pub trait Block: CloneBlock + Send + Sync {
    /// What the update is, in a few words, for the printed plan.
    fn description(&self) -> String;

    /// The variables that [`update`](Self::update) is there to redraw. It may move others too, if
    /// it keeps their joint distribution.
    fn draws(&self) -> Vec<Variable>;

    /// The other variables that [`update`](Self::update) reads.
    fn reads(&self) -> Vec<Variable>;

    /// Redraws this block's variables given the current values of the others.
    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError>;

    /// Moves this block's variables to an overdispersed start for chain number `chain`, so that
    /// chains which have not mixed disagree. By default they stay where they are.
    fn disperse(
        &mut self,
        _state: &mut State,
        _chain: usize,
        _rng: &mut Stream,
    ) -> Result<(), GibbsError> {
        Ok(())
    }

    /// Called before a warm-up of so many sweeps, in which a block may tune itself.
    fn begin_warmup(&mut self, _sweeps: usize) {}

    /// Called once when warm-up ends. A block that tunes itself must stop.
    fn end_warmup(&mut self) {}

    /// Whether it needs a long warm-up to tune itself, as a Hamiltonian update does.
    fn is_slow_to_tune(&self) -> bool {
        false
    }

    /// What it has done since this was last called.
    fn take_effort(&mut self) -> Effort {
        Effort::default()
    }

    /// Appends its tuning, and whatever else it carries from one sweep to the next outside the
    /// [`State`].
    fn save(&self, _numbers: &mut Vec<f64>) {}

    /// Takes back what [`save`](Self::save) wrote, from the front of `numbers`; see [`read_into`].
    fn restore(&mut self, _numbers: &mut &[f64]) -> Result<(), GibbsError> {
        Ok(())
    }
}

/// The work and trouble of Hamiltonian updates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effort {
    /// Gradients evaluated.
    pub gradients: u64,
    /// Transitions that diverged.
    pub divergences: u64,
}

/// Fills `target` from the front of `numbers`, and leaves `numbers` as the rest.
pub fn read_into(numbers: &mut &[f64], target: &mut [f64]) -> Result<(), GibbsError> {
    target.copy_from_slice(numbers.split_off(..target.len()).ok_or(GibbsError::SavedLength)?);
    Ok(())
}

/// Lets a boxed block be cloned. Every [`Block`] that is `Clone` has it.
pub trait CloneBlock {
    /// A boxed copy.
    fn clone_block(&self) -> Box<dyn Block>;
}

impl<B: Block + Clone + 'static> CloneBlock for B {
    fn clone_block(&self) -> Box<dyn Block> {
        Box::new(self.clone())
    }
}

impl Clone for Box<dyn Block> {
    fn clone(&self) -> Self {
        self.clone_block()
    }
}
