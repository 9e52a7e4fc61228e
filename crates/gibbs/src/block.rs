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

    /// The variables that [`update`](Self::update) overwrites.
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

    /// Called once when warm-up ends. A block that tunes itself must stop.
    fn end_warmup(&mut self) {}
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
