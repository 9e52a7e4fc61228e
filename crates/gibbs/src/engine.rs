//! How a chain begins.

use tercet_model::random::Stream;

use crate::{GibbsError, Sweep};

/// The Gibbs engine and its settings.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Gibbs {
    keeps_start: bool,
}

impl Gibbs {
    /// The sweeps that each chain discards unless told otherwise.
    pub const WARMUP: usize = 200;

    /// Starts every chain at the sweep's own state rather than at a dispersed one. R-hat then
    /// cannot see a mode that this start does not lead to.
    pub fn keep_start(self) -> Self {
        Self { keeps_start: true }
    }

    /// A copy of `sweep` as chain number `chain`, after `warmup` discarded sweeps.
    pub fn warm_up(
        &self,
        sweep: &Sweep,
        chain: usize,
        warmup: usize,
        rng: &mut Stream,
    ) -> Result<Sweep, GibbsError> {
        let mut sweep = sweep.clone();
        if !self.keeps_start {
            sweep.disperse(chain, rng)?;
        }
        (0..warmup).try_for_each(|_| sweep.step(rng))?;
        sweep.end_warmup();
        Ok(sweep)
    }
}
