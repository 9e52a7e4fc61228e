//! The passes over coordinates that a tree makes, each for all lanes at once.

use tercet_model::Lanes;
use tercet_model::lanes::{Mask, Wide};

use crate::layout::{LaneSet, Layout};

/// `target = source` in `lanes`.
#[inline(always)]
pub(crate) fn copy<R: Wide>(lanes: LaneSet, source: &[Lanes], target: &mut [Lanes]) {
    if lanes == 0 {
        return;
    }
    let mask = R::Mask::from_bits(lanes);
    for (target, &source) in R::view_mut(target).iter_mut().zip(R::view(source)) {
        *target = R::select(mask, source, *target);
    }
}

/// `target = value` in `lanes`.
#[inline(always)]
pub(crate) fn set<R: Wide>(lanes: LaneSet, target: &mut Lanes, value: R) {
    *target = R::select(R::Mask::from_bits(lanes), value, R::load(target)).store();
}

/// A state of the trajectory, as one buffer: momentum, position, gradient. A U-turn check needs
/// the first two and a draw the last two, so each is one copy.
#[derive(Clone, Debug)]
pub(crate) struct State(pub Vec<Lanes>);

impl State {
    #[inline(always)]
    pub fn parts(&mut self) -> [&mut [Lanes]; 3] {
        let length = self.0.len() / 3;
        let (momentum, rest) = self.0.split_at_mut(length);
        let (position, gradient) = rest.split_at_mut(length);
        [momentum, position, gradient]
    }

    /// Momentum and position.
    #[inline(always)]
    pub fn phase(&self) -> &[Lanes] {
        &self.0[..self.0.len() / 3 * 2]
    }

    /// Position and gradient.
    #[inline(always)]
    pub fn point(&self) -> &[Lanes] {
        &self.0[self.0.len() / 3..]
    }

    /// Becomes `start` after the first half of a leapfrog step. Returns the old momentum's product
    /// with the new.
    #[inline(always)]
    pub fn kick_and_drift<R: Wide>(&mut self, start: &Self, step: R) -> R {
        let [momentum, position, _] = self.parts();
        let (old_momentum, rest) = R::view(&start.0).split_at(momentum.len());
        let (old_position, gradient) = rest.split_at(momentum.len());
        let (half, mut agreement) = (step * 0.5, R::splat(0.0));
        let new = R::view_mut(momentum).iter_mut().zip(R::view_mut(position));
        let old = old_momentum.iter().zip(old_position).zip(gradient);
        for ((momentum, position), ((&old_momentum, &old_position), &gradient)) in new.zip(old) {
            let kicked = gradient.mul_add(half, old_momentum);
            agreement += kicked * old_momentum;
            (*momentum, *position) = (kicked, kicked.mul_add(step, old_position));
        }
        agreement
    }

    /// The second half. Returns the old momentum's product with the new, and the new one's square.
    #[inline(always)]
    pub fn kick<R: Wide>(&mut self, step: R) -> (R, R) {
        let [momentum, _, gradient] = self.parts();
        let (half, mut agreement, mut square) = (step * 0.5, R::splat(0.0), R::splat(0.0));
        for (momentum, &gradient) in R::view_mut(momentum).iter_mut().zip(R::view(gradient)) {
            let kicked = gradient.mul_add(half, *momentum);
            agreement += kicked * *momentum;
            square += kicked * kicked;
            *momentum = kicked;
        }
        (agreement, square)
    }

    /// In `lanes`, moves to `point` with the momentum already drawn, and makes `other` the same.
    /// Returns the momentum's square.
    #[inline(always)]
    pub fn restart<R: Wide>(&mut self, lanes: LaneSet, point: &[Lanes], other: &mut Self) -> R {
        let (mask, mut square) = (R::Mask::from_bits(lanes), R::splat(0.0));
        let length = point.len() / 2;
        copy::<R>(lanes, point, &mut self.0[length..]);
        for (other, &own) in R::view_mut(&mut other.0).iter_mut().zip(R::view(&self.0)) {
            *other = R::select(mask, own, *other);
        }
        for &momentum in R::view(&self.0[..length]) {
            square += momentum * momentum;
        }
        square
    }

    /// In `lanes`, swaps the trajectory's two ends and reverses time, so that it always grows
    /// forwards from `self`.
    #[inline(always)]
    pub fn reverse<R: Wide>(&mut self, lanes: LaneSet, other: &mut Self) {
        let mask = R::Mask::from_bits(lanes);
        let length = self.0.len() / 3;
        let (own, other) = (self.0.split_at_mut(length), other.0.split_at_mut(length));
        for (sign, own, other) in [(-1.0, own.0, other.0), (1.0, own.1, other.1)] {
            for (own, other) in R::view_mut(own).iter_mut().zip(R::view_mut(other)) {
                (*own, *other) =
                    (R::select(mask, *other * sign, *own), R::select(mask, *own * sign, *other));
            }
        }
    }

    /// The lanes among `lanes` in which either this state or the `earlier` one moves so as to
    /// shorten the line between them.
    #[inline(always)]
    pub fn turned<R: Wide>(&self, layout: Layout, lanes: LaneSet, earlier: &[Lanes]) -> LaneSet {
        if lanes == 0 {
            return 0;
        }
        let (momentum, position) = R::view(self.phase()).split_at(earlier.len() / 2);
        let (old_momentum, old_position) = R::view(earlier).split_at(earlier.len() / 2);
        let (mut ahead, mut behind) = (R::splat(0.0), R::splat(0.0));
        let (new, old) = (momentum.iter().zip(position), old_momentum.iter().zip(old_position));
        for ((&momentum, &position), (&old_momentum, &old_position)) in new.zip(old) {
            let line = position - old_position;
            ahead += line * momentum;
            behind += line * old_momentum;
        }
        lanes & either_negative(layout, ahead, behind)
    }
}

/// The lanes in which either unfinished sum is negative.
#[inline(always)]
pub(crate) fn either_negative<R: Wide>(layout: Layout, first: R, second: R) -> LaneSet {
    let zero = R::splat(0.0);
    (layout.reduce(first).less(zero) | layout.reduce(second).less(zero)).bits()
}
