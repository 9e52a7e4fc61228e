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
        self.warm_up_while(sweep, chain, warmup, rng, &mut || true)
    }

    /// The same, but it asks `goes_on` before each sweep, and makes no more while that says no.
    pub fn warm_up_while(
        &self,
        sweep: &Sweep,
        chain: usize,
        warmup: usize,
        rng: &mut Stream,
        goes_on: &mut dyn FnMut() -> bool,
    ) -> Result<Sweep, GibbsError> {
        let mut run = |sweep: &mut Sweep, sweeps: usize, rng: &mut Stream| {
            sweep.begin_warmup(sweeps);
            (0..sweeps).take_while(|_| goes_on()).try_for_each(|_| sweep.step(rng))
        };
        let (mut best, mut highest) = (sweep.clone(), f64::NEG_INFINITY);
        match sweep.score.clone() {
            _ if self.keeps_start => {}
            None => best.disperse(chain, rng)?,
            // Modes that are alike, such as relabellings, stay equally likely, so R-hat sees them.
            Some(mut score) => {
                for number in 0..PILOTS {
                    let mut pilot = sweep.clone();
                    pilot.disperse(2 * number, rng)?;
                    run(&mut pilot, PILOT_SWEEPS, rng)?;
                    let density = score.run(pilot.state().values()).output(0)[0];
                    if number == 0 || density > highest {
                        (best, highest) = (pilot, density);
                    }
                }
            }
        }
        run(&mut best, warmup, rng)?;
        best.end_warmup();
        Ok(best)
    }
}
