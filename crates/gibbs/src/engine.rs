//! How a chain begins.

use tercet_model::random::Stream;

use crate::{GibbsError, Sweep};

/// The warm-up of a plan with a Hamiltonian block.
const LONG_WARMUP: usize = 800;
/// A mixture's chain starts from the best of so many runs of so many sweeps.
const PILOTS: usize = 6;
const PILOT_SWEEPS: usize = 16;

/// The Gibbs engine and its settings.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Gibbs {
    keeps_start: bool,
}

impl Gibbs {
    /// The sweeps that each chain discards unless told otherwise, if no block is slow to tune.
    pub const WARMUP: usize = 200;

    /// Starts every chain at the sweep's own state rather than at a dispersed one. R-hat then
    /// cannot see a mode that this start does not lead to.
    pub fn keep_start(self) -> Self {
        Self { keeps_start: true }
    }

    /// The sweeps that chains of this plan discard unless told otherwise.
    pub fn usual_warmup(sweep: &Sweep) -> usize {
        if sweep.is_slow_to_tune() { LONG_WARMUP } else { Self::WARMUP }
    }

    /// A copy of `sweep` as chain number `chain`, after `warmup` discarded sweeps.
    pub fn warm_up(
        &self,
        sweep: &Sweep,
        chain: usize,
        warmup: usize,
        rng: &mut Stream,
    ) -> Result<Sweep, GibbsError> {
        let mut sweep = self.begin(sweep, chain, warmup, rng)?;
        (0..warmup).try_for_each(|_| sweep.step(rng))?;
        sweep.end_warmup();
        Ok(sweep)
    }

    /// A copy of `sweep` at the start of chain number `chain`, ready for `warmup` sweeps and then
    /// for [`Sweep::end_warmup`].
    pub fn begin(
        &self,
        sweep: &Sweep,
        chain: usize,
        warmup: usize,
        rng: &mut Stream,
    ) -> Result<Sweep, GibbsError> {
        let mut best = (f64::NEG_INFINITY, sweep.clone());
        match sweep.score.clone() {
            _ if self.keeps_start => {}
            None => best.1.disperse(chain, rng)?,
            // Modes that are alike, such as relabellings, stay equally likely, so R-hat sees them.
            Some(mut score) => {
                for number in 0..PILOTS {
                    let mut pilot = sweep.clone();
                    pilot.disperse(2 * number, rng)?;
                    pilot.begin_warmup(PILOT_SWEEPS);
                    (0..PILOT_SWEEPS).try_for_each(|_| pilot.step(rng))?;
                    let density = score.run(pilot.state().values()).output(0)[0];
                    if number == 0 || density > best.0 {
                        best = (density, pilot);
                    }
                }
            }
        }
        best.1.begin_warmup(warmup);
        Ok(best.1)
    }
}
