//! Blocks run in a fixed order over one state.

use std::fmt;

use rustc_hash::FxHashSet;
use tercet_model::random::Stream;
use tercet_model::structure::Function;

use crate::{Block, Effort, GibbsError, State, Variable, read_into};

/// The most names in one list of the printed plan.
const MOST_LISTED: usize = 12;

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
    /// A model's derived quantities, which are brought up to date after each sweep.
    pub(crate) derived: Option<(Function, Vec<Variable>)>,
    /// The log density by which to choose among starts, if there are likely to be poor modes.
    pub(crate) score: Option<Function>,
}

impl Sweep {
    /// A sweep with no blocks yet.
    pub fn new(state: State) -> Self {
        Self { state, steps: Vec::new(), derived: None, score: None }
    }

    /// Adds a block, to run after the earlier ones.
    pub fn block(self, block: impl Block + 'static) -> Result<Self, GibbsError> {
        self.boxed(Box::new(block))
    }

    pub(crate) fn boxed(mut self, block: Box<dyn Block>) -> Result<Self, GibbsError> {
        self.steps.push(self.step_for(block)?);
        Ok(self)
    }

    /// Puts `block` in the place of the first one that draws the same variables.
    ///
    /// It may be given a found plan's hidden variables or ignore them: they are drawn again after it.
    pub fn replace(&mut self, block: impl Block + 'static) -> Result<(), GibbsError> {
        let new = self.step_for(Box::new(block))?;
        let covers = |outer: &Step, inner: &Step| {
            inner.draws.iter().all(|drawn| outer.draws.contains(drawn))
        };
        let old = self.steps.iter().position(|old| covers(old, &new) && covers(&new, old));
        let old =
            old.ok_or_else(|| GibbsError::NothingToReplace { block: new.block.description() })?;
        self.steps[old] = new;
        let hidden =
            self.steps[..old].iter().filter(|step| step.draws.iter().any(|own| own.is_hidden()));
        let hidden: Vec<Step> = hidden.cloned().collect();
        self.steps.splice(old + 1..old + 1, hidden);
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
        let derived = self.derived.iter().flat_map(|derived| &derived.1);
        let drawn: FxHashSet<_> =
            self.steps.iter().flat_map(|step| &step.draws).chain(derived).collect();
        let is_drawn = |own: Variable| own.is_hidden() || own.size() == 0 || drawn.contains(&own);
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

    /// Tells every block that a warm-up of so many sweeps begins.
    pub fn begin_warmup(&mut self, sweeps: usize) {
        self.steps.iter_mut().for_each(|step| step.block.begin_warmup(sweeps));
    }

    /// Whether any block needs a long warm-up.
    pub fn is_slow_to_tune(&self) -> bool {
        self.steps.iter().any(|step| step.block.is_slow_to_tune())
    }

    /// What the blocks have done since this was last called.
    pub fn take_effort(&mut self) -> Effort {
        self.steps.iter_mut().map(|step| step.block.take_effort()).fold(
            Effort::default(),
            |sum, own| Effort {
                gradients: sum.gradients + own.gradients,
                divergences: sum.divergences + own.divergences,
            },
        )
    }

    /// The whole chain after warm-up, but for its random stream: values, hidden ones and tuning.
    pub fn save(&self) -> Vec<f64> {
        let mut numbers = self.state.values.concat();
        self.steps.iter().for_each(|step| step.block.save(&mut numbers));
        numbers
    }

    /// Becomes the chain that was [saved](Self::save) from a sweep of the same plan. After an error
    /// it is as it was.
    pub fn restore(&mut self, mut numbers: &[f64]) -> Result<(), GibbsError> {
        let mut sweep = self.clone();
        sweep.state.values.iter_mut().try_for_each(|values| read_into(&mut numbers, values))?;
        sweep.steps.iter_mut().try_for_each(|step| step.block.restore(&mut numbers))?;
        numbers.is_empty().then(|| *self = sweep).ok_or(GibbsError::SavedLength)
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
        if let Some((function, variables)) = &mut self.derived {
            function.run(self.state.values());
            for (output, &variable) in variables.iter().enumerate() {
                self.state[variable].copy_from_slice(function.output(output));
            }
        }
        Ok(())
    }
}

impl fmt::Display for Sweep {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let list = |variables: &[Variable]| {
            let names = variables.iter().filter_map(|&variable| self.state.name_of(variable));
            let names = names.take(MOST_LISTED).collect::<Vec<_>>().join(", ");
            match variables.len().saturating_sub(MOST_LISTED) {
                0 => names,
                more => format!("{names} and {more} more"),
            }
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
