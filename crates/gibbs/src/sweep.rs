//! Blocks run in a fixed order over one state.

use std::fmt;

use tercet_model::random::Stream;

use crate::{Block, GibbsError, State, Variable};

#[derive(Clone)]
struct Step {
    block: Box<dyn Block>,
    draws: Vec<Variable>,
}

/// One Gibbs chain: a state and the blocks that update it. Printing it shows the plan.
#[derive(Clone)]
pub struct Sweep {
    state: State,
    steps: Vec<Step>,
}

impl Sweep {
    /// A sweep with no blocks yet.
    pub fn new(state: State) -> Self {
        Self { state, steps: Vec::new() }
    }

    /// Adds a block, to run after the earlier ones.
    pub fn block(mut self, block: impl Block + 'static) -> Result<Self, GibbsError> {
        self.steps.push(self.step_for(Box::new(block))?);
        Ok(self)
    }

    /// Puts `block` in the place of the first one that draws the same variables.
    pub fn replace(&mut self, block: impl Block + 'static) -> Result<(), GibbsError> {
        let new = self.step_for(Box::new(block))?;
        let covers = |outer: &Step, inner: &Step| {
            inner.draws.iter().all(|drawn| outer.draws.contains(drawn))
        };
        let old = self.steps.iter_mut().find(|old| covers(old, &new) && covers(&new, old));
        let old =
            old.ok_or_else(|| GibbsError::NothingToReplace { block: new.block.description() })?;
        *old = new;
        Ok(())
    }

    fn step_for(&self, block: Box<dyn Block>) -> Result<Step, GibbsError> {
        let draws = block.draws();
        if draws.iter().chain(&block.reads()).any(|&used| self.state.name_of(used).is_none()) {
            return Err(GibbsError::ForeignVariable { block: block.description() });
        }
        Ok(Step { block, draws })
    }

    /// Checks that some block draws each variable.
    pub fn check_complete(&self) -> Result<(), GibbsError> {
        let is_drawn = |variable| self.steps.iter().any(|step| step.draws.contains(&variable));
        let missed = self.state.variables().find(|&(_, variable)| !is_drawn(variable));
        missed.map_or(Ok(()), |(name, _)| Err(GibbsError::NotDrawn { name: name.into() }))
    }

    /// The current values.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// The current values, to set a start.
    pub fn state_mut(&mut self) -> &mut State {
        &mut self.state
    }

    /// Runs every block once. A draw that is not finite is an error that names it.
    pub fn step(&mut self, rng: &mut Stream) -> Result<(), GibbsError> {
        self.each_block(|block, state| block.update(state, rng))
    }

    /// Moves to an overdispersed start for chain number `chain`.
    pub fn disperse(&mut self, chain: usize, rng: &mut Stream) -> Result<(), GibbsError> {
        self.each_block(|block, state| block.disperse(state, chain, rng))
    }

    /// Tells every block that warm-up is over.
    pub fn end_warmup(&mut self) {
        self.steps.iter_mut().for_each(|step| step.block.end_warmup());
    }

    fn each_block(
        &mut self,
        mut action: impl FnMut(&mut dyn Block, &mut State) -> Result<(), GibbsError>,
    ) -> Result<(), GibbsError> {
        for step in &mut self.steps {
            action(&mut *step.block, &mut self.state)?;
            step.draws.iter().try_for_each(|&drawn| self.state.check_finite(drawn))?;
        }
        Ok(())
    }
}

impl fmt::Display for Sweep {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let list = |variables: &[Variable]| {
            let names = variables.iter().filter_map(|&variable| self.state.name_of(variable));
            names.collect::<Vec<_>>().join(", ")
        };
        for (number, Step { block, draws }) in (1..).zip(&self.steps) {
            let reads = block.reads();
            let given =
                if reads.is_empty() { String::new() } else { format!(" | {}", list(&reads)) };
            writeln!(formatter, "{number}. {}{given}: {}", list(draws), block.description())?;
        }
        Ok(())
    }
}

impl fmt::Debug for Sweep {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
