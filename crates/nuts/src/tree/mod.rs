//! Multinomial NUTS as a state machine: it asks for one gradient, is told the answer, and repeats.
//!
//! Each lane grows a tree of its own. Number a tree's states from 0, the start, in the order they
//! are made; doubling `j` makes those from `2^j` up to `2^(j+1)`. The low bits of a state's number
//! say which blocks it opens or closes, and so which U-turn checks and checkpoints are due. The
//! numbers are stored one bit of every lane to a byte, which makes each of those a lane mask.
//!
//! A block with halves `a..=b` and `c..=d` has turned if the pair `(a, d)`, `(a, c)` or `(b, d)`
//! has; the last two catch the turns that fall between subtrees. Unlike Stan, the criterion is
//! Hoffman and Gelman's difference of positions, and `(a, c)` is checked as soon as `c` exists.

pub(crate) mod integrator;
#[cfg(test)]
mod tests;
mod vectors;

use integrator::{DIVERGENCE, Integrator};
use tercet_model::Lanes;
use tercet_model::lanes::{Mask, Wide};
pub(crate) use vectors::copy;
use vectors::{State, set};

use crate::choices::{Choices, Question};
use crate::layout::{LaneSet, Layout};

/// The most doublings that can be asked for.
pub(crate) const DEPTH_LIMIT: usize = 20;
/// Caps a state's log weight, so that sums of weights stay finite. A chain in equilibrium meets
/// such a fall in energy with probability `e^-600`.
const LOG_WEIGHT_CAP: f64 = 600.0;

/// What one transition did.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Statistics {
    /// The log density of the draw.
    pub log_density: f64,
    /// The Hamiltonian at the draw.
    pub energy: f64,
    /// The doublings begun.
    pub depth: u32,
    /// The leapfrog steps, one gradient each, those of refinements included.
    pub steps: u32,
    /// The mean Metropolis acceptance probability over the trajectory.
    pub acceptance: f64,
    /// Whether the energy blew up, or the density rejected a point, however a step was divided.
    pub is_divergent: bool,
    /// Whether some step was too coarse, and was divided.
    pub was_refined: bool,
    /// Whether the depth limit ended a trajectory that had not turned.
    pub hit_max_depth: bool,
}

/// A state that may become the draw.
#[derive(Clone, Debug)]
struct Candidate {
    /// Position and gradient.
    point: Vec<Lanes>,
    log_density: Lanes,
    energy: Lanes,
}

impl Candidate {
    #[inline(always)]
    fn take<R: Wide>(&mut self, lanes: LaneSet, point: &[Lanes], log_density: R, energy: R) {
        copy::<R>(lanes, point, &mut self.point);
        set(lanes, &mut self.log_density, log_density);
        set(lanes, &mut self.energy, energy);
    }
}

/// The trees of one batch, in whitened coordinates.
#[derive(Clone, Debug)]
pub(crate) struct Tree {
    layout: Layout,
    pub max_depth: usize,
    /// Blocks of up to this many states, other than pairs, are not checked for turns.
    pub unchecked_size: usize,
    /// The lanes whose transition is under way.
    pub active: LaneSet,
    pub step_size: Lanes,
    /// It holds the growing end.
    integrator: Integrator,
    /// The other end, and its energy.
    back: State,
    back_energy: Lanes,
    /// For each level from 1, the momentum and position of the open block's `a` and then its `b`.
    checkpoints: Vec<Lanes>,
    /// Bit `k` of the number of each lane's newest state.
    number: [LaneSet; DEPTH_LIMIT + 1],
    /// The lanes that are making doubling `k`.
    doubling: [LaneSet; DEPTH_LIMIT + 1],
    /// The lanes whose whole tree has turned, which stop once their subtree is complete.
    stopping: LaneSet,
    divergent: LaneSet,
    truncated: LaneSet,
    subtree: Candidate,
    proposal: Candidate,
    /// Sums of `exp(initial_energy - energy)`.
    subtree_weight: Lanes,
    tree_weight: Lanes,
    initial_energy: Lanes,
    acceptance_sum: Lanes,
    steps: Lanes,
    /// The states made, which is `steps` unless some were refined.
    leaves: Lanes,
}

impl Tree {
    pub fn new(layout: Layout, max_depth: usize) -> Self {
        let length = layout.registers(layout.dim);
        let state = State(vec![Lanes::ZERO; 3 * length]);
        let point = vec![Lanes::ZERO; 2 * length];
        let candidate = Candidate { point, log_density: Lanes::ZERO, energy: Lanes::ZERO };
        Self {
            layout,
            max_depth,
            unchecked_size: 1,
            active: 0,
            step_size: Lanes::ZERO,
            integrator: Integrator::new(layout, &state),
            back: state,
            back_energy: Lanes::ZERO,
            // Reserved now and touched on first use: deep levels then cost no memory.
            checkpoints: Vec::with_capacity(4 * length * max_depth),
            number: [0; DEPTH_LIMIT + 1],
            doubling: [0; DEPTH_LIMIT + 1],
            stopping: 0,
            divergent: 0,
            truncated: 0,
            subtree: candidate.clone(),
            proposal: candidate,
            subtree_weight: Lanes::ZERO,
            tree_weight: Lanes::ZERO,
            initial_energy: Lanes::ZERO,
            acceptance_sum: Lanes::ZERO,
            steps: Lanes::ZERO,
            leaves: Lanes::ZERO,
        }
    }

    pub fn max_halvings(&self) -> u32 {
        self.integrator.max_halvings
    }

    /// Sets how often a step may be halved; 0 is plain leapfrog.
    pub fn set_max_halvings(&mut self, halvings: u32) {
        self.integrator.max_halvings = halvings;
    }

    /// The momentum, position and gradient of the newest state, for the caller to read and fill.
    #[inline(always)]
    pub fn front(&mut self) -> [&mut [Lanes]; 3] {
        self.integrator.front.parts()
    }

    /// Each chain's current position and gradient, valid between its transitions.
    #[inline(always)]
    pub fn point(&self) -> &[Lanes] {
        &self.proposal.point
    }

    /// Puts every chain at the position and gradient written to [`front`](Self::front).
    pub fn place(&mut self, log_density: Lanes) {
        self.proposal.point.copy_from_slice(self.integrator.front.point());
        self.proposal.log_density = log_density;
        self.active = 0;
        self.integrator.reset();
    }

    /// Rests `lanes` at their current point until they begin again.
    #[inline(always)]
    pub fn park<R: Wide>(&mut self, lanes: LaneSet) {
        if lanes == 0 {
            return;
        }
        let length = self.proposal.point.len() / 2;
        copy::<R>(lanes, &self.proposal.point, &mut self.integrator.front.0[length..]);
        for momentum in &mut self.integrator.front.0[..length] {
            set(lanes, momentum, R::splat(0.0));
        }
    }

    /// Begins a transition in `lanes`, with the momentum written to [`front`](Self::front). The
    /// momentum is symmetric, so the first doubling needs no choice of direction.
    #[inline(always)]
    pub fn begin<R: Wide>(&mut self, lanes: LaneSet) {
        let square: R = self.integrator.front.restart(lanes, &self.proposal.point, &mut self.back);
        let energy = self.layout.reduce(square) * 0.5 - R::load(&self.proposal.log_density);
        set(lanes, &mut self.initial_energy, energy);
        set(lanes, &mut self.proposal.energy, energy);
        set(lanes, &mut self.integrator.energy, energy);
        set(lanes, &mut self.back_energy, energy);
        set(lanes, &mut self.tree_weight, R::splat(1.0));
        for sum in
            [&mut self.subtree_weight, &mut self.acceptance_sum, &mut self.steps, &mut self.leaves]
        {
            set(lanes, sum, R::splat(0.0));
        }
        for level in 0..=DEPTH_LIMIT {
            self.number[level] &= !lanes;
            self.doubling[level] &= !lanes;
        }
        self.doubling[0] |= lanes;
        self.stopping &= !lanes;
        self.active |= lanes;
    }

    /// Moves to the position at which the next gradient is wanted.
    #[inline(always)]
    pub fn ask<R: Wide>(&mut self) {
        let is_active = R::Mask::from_bits(self.active);
        self.integrator.drift(R::select(is_active, R::load(&self.step_size), R::splat(0.0)));
    }

    /// Takes the log density, and the gradient written to [`front`](Self::front). Returns the lanes
    /// whose transition has ended.
    #[inline(always)]
    pub fn tell<R: Wide>(&mut self, log_density: R, choices: &mut impl Choices) -> LaneSet {
        let (zero, one) = (R::splat(0.0), R::splat(1.0));
        let outcome = self.integrator.kick(self.active, log_density);
        let (log_density, energy) =
            (R::load(&outcome.log_density), R::load(&self.integrator.energy));
        let error = energy - R::load(&self.initial_energy);
        let sound = outcome.arrived & (error.less(R::splat(DIVERGENCE)) & error.finite()).bits();
        self.divergent = outcome.failed | (outcome.arrived & !sound);
        let ended = self.divergent | outcome.irreversible;

        let weight = (-error).min(R::splat(LOG_WEIGHT_CAP)).exp();
        let weight = R::select(R::Mask::from_bits(sound), weight, zero);
        let subtree_weight = R::load(&self.subtree_weight) + weight;
        self.subtree_weight = subtree_weight.store();
        // A step that needed refining counts as rejected, so that adaptation keeps those rare.
        let acceptance = R::select(R::Mask::from_bits(outcome.refined), zero, weight.min(one));
        self.acceptance_sum = (R::load(&self.acceptance_sum) + acceptance).store();
        self.steps = (R::load(&self.steps) + one).store();
        let leaves = R::load(&self.leaves) + one;
        set(sound | ended, &mut self.leaves, leaves);

        let chosen = choices.choose(Question::Leaf, sound, weight, subtree_weight);
        self.subtree.take(chosen, self.integrator.front.point(), log_density, energy);

        let (complete, inner_turn) = self.count_and_check::<R>(sound, outcome.turned);
        let rejected = ended | inner_turn;
        let complete = complete & !rejected;

        // Biased progressive sampling: the new subtree is weighed against the old tree alone.
        let tree_weight = R::load(&self.tree_weight);
        let chosen = choices.choose(Question::Subtree, complete, subtree_weight, tree_weight);
        let Candidate { point, log_density, energy: its_energy } = &self.subtree;
        self.proposal.take(chosen, point, R::load(log_density), R::load(its_energy));
        set(complete, &mut self.tree_weight, tree_weight + subtree_weight);
        set(complete, &mut self.subtree_weight, R::splat(0.0));

        self.truncated = complete & !self.stopping & self.doubling[self.max_depth - 1];
        let growing = complete & !self.stopping & !self.truncated;
        let mut arriving = 0;
        for lanes in &mut self.doubling[..self.max_depth] {
            (*lanes, arriving) = (*lanes & !growing | arriving, *lanes & growing);
        }
        let reversing = choices.choose(Question::Reverse, growing, one, R::splat(2.0));
        if reversing != 0 {
            self.integrator.front.reverse::<R>(reversing, &mut self.back);
            set(reversing, &mut self.integrator.energy, R::load(&self.back_energy));
            set(reversing, &mut self.back_energy, energy);
        }
        let finished = rejected | (complete & !growing);
        self.active &= !finished;
        self.save_checkpoints::<R>(sound & !finished);
        finished
    }

    /// Numbers the new state and makes the checks that are due. Returns the lanes whose subtree is
    /// complete, and those in which a part of the subtree has turned.
    #[inline(always)]
    fn count_and_check<R: Wide>(
        &mut self,
        lanes: LaneSet,
        last_step_turned: LaneSet,
    ) -> (LaneSet, LaneSet) {
        let mut carry = lanes;
        for bit in &mut self.number {
            (*bit, carry) = (*bit ^ carry, *bit & carry);
            if carry == 0 {
                break;
            }
        }
        // The lanes whose number ends in `level` ones, and those where it ends in as many zeros.
        let (mut ones, mut zeros) = (lanes & self.number[0], lanes & !self.number[0]);
        let mut complete = ones & self.doubling[0];
        let mut inner_turn = ones & last_step_turned & !complete;
        self.stopping |= complete & last_step_turned;
        let (mut level, mut against_back) = (1, 0);
        while (ones | zeros) != 0 {
            let (bit, outermost) = (self.number[level], self.doubling[level]);
            let (at_d, at_c) = (ones & bit, zeros & bit);
            if (at_d | at_c) != 0 && 2 << level > self.unchecked_size {
                let size = self.proposal.point.len();
                let (a, b) = self.checkpoints[2 * size * (level - 1)..][..2 * size].split_at(size);
                let turned =
                    self.integrator.front.turned::<R>(self.layout, (at_d | at_c) & !outermost, a)
                        | self.integrator.front.turned::<R>(self.layout, at_d, b);
                inner_turn |= turned & !outermost;
                self.stopping |= turned & outermost;
                against_back |= (at_d | at_c) & outermost;
            }
            complete |= at_d & outermost;
            (ones, zeros, level) = (at_d, zeros & !bit, level + 1);
        }
        self.stopping |=
            self.integrator.front.turned::<R>(self.layout, against_back, self.back.phase());
        (complete, inner_turn)
    }

    /// Keeps the growing end wherever it is a block's `a` or `b`.
    #[inline(always)]
    fn save_checkpoints<R: Wide>(&mut self, lanes: LaneSet) {
        let size = self.proposal.point.len();
        let (mut ones, mut zeros) = (lanes & self.number[0], lanes & !self.number[0]);
        let mut level = 1;
        while (ones | zeros) != 0 {
            let bit = self.number[level];
            if 2 << level > self.unchecked_size {
                if self.checkpoints.len() < 2 * size * level {
                    self.checkpoints.resize(2 * size * level, Lanes::ZERO);
                }
                let (a, b) = self.checkpoints[2 * size * (level - 1)..].split_at_mut(size);
                copy::<R>(zeros & !bit, self.integrator.front.phase(), a);
                copy::<R>(ones & !bit, self.integrator.front.phase(), b);
            }
            (ones, zeros, level) = (ones & bit, zeros & !bit, level + 1);
        }
    }

    /// The statistics of a lane whose transition has just ended.
    #[inline(always)]
    pub fn statistics(&self, lane: usize) -> Statistics {
        Statistics {
            log_density: self.proposal.log_density[lane],
            energy: self.proposal.energy[lane],
            depth: u32::BITS - (self.leaves[lane] as u32).leading_zeros(),
            steps: self.steps[lane] as u32,
            acceptance: self.acceptance_sum[lane] / self.leaves[lane],
            is_divergent: self.divergent >> lane & 1 != 0,
            was_refined: self.steps[lane] > self.leaves[lane],
            hit_max_depth: self.truncated >> lane & 1 != 0,
        }
    }
}
