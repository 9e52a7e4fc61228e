//! Distributions made of others.

use super::{Distribution, Law};
use crate::builder::Operand;

impl<'m> Distribution<'m> {
    /// Restricted to between two bounds, inclusive, and renormalised. The bounds may depend on
    /// parameters, differ by row, or be infinite.
    pub fn truncated(self, lower: impl Into<Operand<'m>>, upper: impl Into<Operand<'m>>) -> Self {
        self.above(lower).below(upper)
    }

    /// [Truncated](Self::truncated) to values at or above `lower`.
    pub fn above(self, lower: impl Into<Operand<'m>>) -> Self {
        self.restrict(0, lower.into())
    }

    /// [Truncated](Self::truncated) to values at or below `upper`.
    pub fn below(self, upper: impl Into<Operand<'m>>) -> Self {
        self.restrict(1, upper.into())
    }

    fn restrict(self, side: usize, bound: Operand<'m>) -> Self {
        let (base, mut bounds) = match self.0 {
            Law::Ordered(base) => return Self(*base).restrict(side, bound).ordered(),
            Law::Truncated(base, bounds) if bounds[side].is_none() => (base, bounds),
            other => (Box::new(other), [None, None]),
        };
        bounds[side] = Some(bound);
        Self(Law::Truncated(base, bounds))
    }

    /// With values beyond a bound recorded as that bound.
    pub fn censored(self, lower: impl Into<Operand<'m>>, upper: impl Into<Operand<'m>>) -> Self {
        Self(Law::Censored(Box::new(self.0), [Some(lower.into()), Some(upper.into())]))
    }

    /// [Censored](Self::censored) at `lower` only, as at a limit of detection.
    pub fn censored_below(self, lower: impl Into<Operand<'m>>) -> Self {
        self.censored(lower, f64::INFINITY)
    }

    /// [Censored](Self::censored) at `upper` only. For survival times, give each censored row's
    /// time, and infinity for the others.
    pub fn censored_above(self, upper: impl Into<Operand<'m>>) -> Self {
        self.censored(f64::NEG_INFINITY, upper)
    }

    /// Zero with this probability, and otherwise a draw, which may be zero too.
    pub fn zero_inflated(self, probability: impl Into<Operand<'m>>) -> Self {
        Self(Law::ZeroInflated(Box::new(self.0), probability.into()))
    }

    /// Restricted to increasing values. It is renormalised only if its arguments are scalars, when
    /// it is the distribution of sorted draws.
    pub fn ordered(self) -> Self {
        Self(Law::Ordered(Box::new(self.0)))
    }
}

fn laws<'m>(parts: impl IntoIterator<Item = Distribution<'m>>) -> Vec<Law<Operand<'m>>> {
    parts.into_iter().map(|part| part.0).collect()
}

/// A finite mixture, with each value's component summed out.
pub struct Mixture;

impl Mixture {
    /// The weights are a vector that sums to 1, or a matrix with such a row for each observation.
    pub fn new<'m>(
        weights: impl Into<Operand<'m>>,
        components: impl IntoIterator<Item = Distribution<'m>>,
    ) -> Distribution<'m> {
        Distribution(Law::Mixture { weights: weights.into(), components: laws(components) })
    }
}

/// A series from a hidden Markov model, with the states summed out. The whole series is one term.
pub struct HiddenMarkov;

impl HiddenMarkov {
    /// Row `i` of `transition` holds the probabilities of moving from state `i`, and `emissions`
    /// has a distribution for each state.
    pub fn new<'m>(
        initial: impl Into<Operand<'m>>,
        transition: impl Into<Operand<'m>>,
        emissions: impl IntoIterator<Item = Distribution<'m>>,
    ) -> Distribution<'m> {
        let (initial, transition) = (initial.into(), transition.into());
        Distribution(Law::HiddenMarkov { initial, transition, emissions: laws(emissions) })
    }
}
