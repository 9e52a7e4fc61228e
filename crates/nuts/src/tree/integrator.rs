//! Leapfrog steps that refine themselves where the posterior is stiff.
//!
//! As in WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu 2025), a step whose energy error is too large
//! is made again as 2, 4, ... smaller ones. The result stands only if no coarser division would do
//! from its far end, which makes the step reversible; otherwise the trajectory ends there. A lane
//! that is refining just takes more turns of the batch, so no other lane waits for it.

use tercet_model::lanes::{Mask, Wide};
use tercet_model::{LANES, Lanes};

use super::vectors::{State, copy, either_negative, set};
use crate::layout::{LaneSet, Layout, lanes_in};

/// The most halvings that can be asked for.
pub(crate) const HALVING_LIMIT: u32 = 12;
/// The change in energy that one step may make. A tuned step on a smooth posterior stays well
/// within it, so there nothing is refined.
pub(crate) const TOLERANCE: f64 = 3.0;
/// A change in energy beyond this is a blow-up.
pub(crate) const DIVERGENCE: f64 = 1000.0;
/// A rejected point that is still met after this many halvings is a wall, which no step can pass.
pub(crate) const WALL_HALVINGS: u32 = 3;

/// One lane's search for a division of its step.
#[derive(Clone, Copy, Debug, Default)]
struct Search {
    /// The halvings of the current attempt, and its leapfrog steps still to make.
    halvings: u32,
    remaining: u32,
    /// The halvings that passed forwards, while coarser ones are being tried backwards.
    passed: Option<u32>,
    /// Where they led.
    landing_energy: f64,
    landing_log_density: f64,
}

/// What a turn of the batch came to.
pub(super) struct Outcome {
    /// The lanes that have completed a step, and those of them that needed refining.
    pub arrived: LaneSet,
    pub refined: LaneSet,
    /// The lanes whose step has no reversible division, or no accurate one.
    pub irreversible: LaneSet,
    pub failed: LaneSet,
    /// The lanes whose two ends of this step have turned.
    pub turned: LaneSet,
    pub log_density: Lanes,
}

#[derive(Clone, Debug)]
pub(super) struct Integrator {
    layout: Layout,
    pub max_halvings: u32,
    /// The trajectory's growing end, and the energy where its last step arrived.
    pub front: State,
    pub energy: Lanes,
    /// What the front was one leapfrog step ago. The two swap, so keeping it costs no copy.
    previous: State,
    /// Where a step that is being refined began, and where it led.
    anchor: State,
    landing: State,
    refining: LaneSet,
    searches: [Search; LANES],
    /// Each lane's leapfrog step as a share of the full one, negative when going back.
    share: Lanes,
    step: Lanes,
    /// The unfinished product of the momenta before and halfway through this leapfrog step.
    agreement: Lanes,
}

impl Integrator {
    pub fn new(layout: Layout, state: &State) -> Self {
        // Reserved now and touched on first use.
        let spare = || State(Vec::with_capacity(state.0.len()));
        Self {
            layout,
            max_halvings: 0,
            front: state.clone(),
            energy: Lanes::ZERO,
            previous: state.clone(),
            anchor: spare(),
            landing: spare(),
            refining: 0,
            searches: Default::default(),
            share: Lanes::splat(1.0),
            step: Lanes::ZERO,
            agreement: Lanes::ZERO,
        }
    }

    /// Forgets any refinement under way.
    pub fn reset(&mut self) {
        (self.refining, self.share) = (0, Lanes::splat(1.0));
    }

    /// The first half of a leapfrog step, in a division of `step_size`.
    #[inline(always)]
    pub fn drift<R: Wide>(&mut self, step_size: R) {
        std::mem::swap(&mut self.front, &mut self.previous);
        let step = step_size * R::load(&self.share);
        self.step = step.store();
        self.agreement = self.front.kick_and_drift(&self.previous, step).store();
    }

    /// The second half, once the gradient has been written to the front.
    #[inline(always)]
    pub fn kick<R: Wide>(&mut self, active: LaneSet, log_density: R) -> Outcome {
        let (agreement, square) = self.front.kick(R::load(&self.step));
        let energy = self.layout.reduce(square) * 0.5 - log_density;
        let is_smooth = (energy - R::load(&self.energy)).abs().less(R::splat(TOLERANCE)).bits();
        let arrived =
            if self.max_halvings == 0 { active } else { active & is_smooth & !self.refining };
        set(arrived, &mut self.energy, energy);
        let mut outcome = Outcome {
            arrived,
            refined: 0,
            irreversible: 0,
            failed: 0,
            turned: either_negative(self.layout, R::load(&self.agreement), agreement),
            log_density: log_density.store(),
        };
        if arrived != active {
            R::outlined(
                #[inline(always)]
                || self.refine::<R>(active & !arrived, energy.store(), &mut outcome),
            );
        }
        outcome
    }

    /// Moves the searches of `lanes` on by the leapfrog step that they have just made.
    #[inline(always)]
    fn refine<R: Wide>(&mut self, lanes: LaneSet, energy: Lanes, outcome: &mut Outcome) {
        let fresh = lanes & !self.refining;
        let (mut landed, mut to_anchor, mut to_landing) = (0, fresh, 0);
        for lane in lanes_in(lanes) {
            let (search, bit) = (&mut self.searches[lane], 1 << lane);
            if fresh & bit != 0 {
                *search = Search { halvings: 1, remaining: 2, ..Search::default() };
                self.share[lane] = 0.5;
                continue;
            }
            let origin =
                if search.passed.is_some() { search.landing_energy } else { self.energy[lane] };
            let error = (energy[lane] - origin).abs();
            search.remaining -= 1;
            if search.remaining > 0 && error < DIVERGENCE {
                continue;
            }
            let is_wall =
                !outcome.log_density[lane].is_finite() && search.halvings >= WALL_HALVINGS;
            match search.passed {
                None if error < TOLERANCE => {
                    (search.passed, search.halvings) = (Some(search.halvings), 0);
                    search.landing_energy = energy[lane];
                    search.landing_log_density = outcome.log_density[lane];
                    landed |= bit;
                }
                None if is_wall || search.halvings == self.max_halvings => outcome.failed |= bit,
                None => (search.halvings, to_anchor) = (search.halvings + 1, to_anchor | bit),
                Some(_) if error < TOLERANCE || is_wall => outcome.irreversible |= bit,
                Some(passed) => {
                    (search.halvings, to_landing) = (search.halvings + 1, to_landing | bit);
                    if search.halvings == passed {
                        self.energy[lane] = search.landing_energy;
                        outcome.log_density[lane] = search.landing_log_density;
                        outcome.refined |= bit;
                    }
                }
            }
            search.remaining = 1 << search.halvings;
            let is_over = (outcome.refined | outcome.irreversible | outcome.failed) & bit != 0;
            let direction = if search.passed.is_some() { -1.0 } else { 1.0 };
            self.share[lane] = if is_over { 1.0 } else { direction / f64::from(search.remaining) };
        }
        self.refining = lanes & !(outcome.refined | outcome.irreversible | outcome.failed);

        self.anchor.0.resize(self.front.0.len(), Lanes::ZERO);
        self.landing.0.resize(self.front.0.len(), Lanes::ZERO);
        copy::<R>(fresh, &self.previous.0, &mut self.anchor.0);
        copy::<R>(landed, &self.front.0, &mut self.landing.0);
        copy::<R>(to_anchor, &self.anchor.0, &mut self.front.0);
        copy::<R>(to_landing, &self.landing.0, &mut self.front.0);
        outcome.arrived |= outcome.refined;
        outcome.turned &= !outcome.refined;
        outcome.turned |= self.front.turned::<R>(self.layout, outcome.refined, self.anchor.phase());
    }
}
