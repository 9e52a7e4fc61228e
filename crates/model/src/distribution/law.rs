//! A distribution as it is stored in the graph: its structure, shape and support.

use super::{Domain, Family};
use crate::builder::{Builder, Expr, Problem, common_shape};
use crate::graph::{NodeId, Shape};

/// A distribution with arguments of type `A`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Law<A = NodeId> {
    /// One family.
    Basic {
        /// The family, as it was written.
        family: &'static Family,
        /// Its arguments, in the order of their names.
        arguments: Vec<A>,
    },
    /// A distribution restricted to between a lower and an upper bound, and renormalised.
    Truncated(Box<Self>, [Option<A>; 2]),
    /// A distribution whose values beyond a lower or an upper bound are recorded as the bound.
    Censored(Box<Self>, [Option<A>; 2]),
    /// Zero with some probability, and otherwise a draw.
    ZeroInflated(Box<Self>, A),
    /// A distribution restricted to increasing values.
    Ordered(Box<Self>),
    /// A draw from one of the components, chosen by weight.
    Mixture {
        /// The components' probabilities.
        weights: A,
        /// The components.
        components: Vec<Self>,
    },
    /// A mixture whose components follow a Markov chain.
    HiddenMarkov {
        /// The probability of each first state.
        initial: A,
        /// The probability of moving from each row's state to each column's.
        transition: A,
        /// Each state's distribution.
        emissions: Vec<Self>,
    },
}

impl<A> Law<A> {
    /// The same distribution with each argument converted, in a fixed order.
    pub fn map<B>(self, convert: &mut dyn FnMut(A) -> B) -> Law<B> {
        let all = |laws: Vec<Self>, convert: &mut dyn FnMut(A) -> B| {
            laws.into_iter().map(|law| law.map(convert)).collect()
        };
        match self {
            Self::Basic { family, arguments } => {
                Law::Basic { family, arguments: arguments.into_iter().map(convert).collect() }
            }
            Self::Truncated(base, bounds) => Law::Truncated(
                base.map(convert).into(),
                bounds.map(|bound| bound.map(&mut *convert)),
            ),
            Self::Censored(base, bounds) => Law::Censored(
                base.map(convert).into(),
                bounds.map(|bound| bound.map(&mut *convert)),
            ),
            Self::ZeroInflated(base, zero) => {
                Law::ZeroInflated(base.map(convert).into(), convert(zero))
            }
            Self::Ordered(base) => Law::Ordered(base.map(convert).into()),
            Self::Mixture { weights, components } => {
                Law::Mixture { weights: convert(weights), components: all(components, convert) }
            }
            Self::HiddenMarkov { initial, transition, emissions } => Law::HiddenMarkov {
                initial: convert(initial),
                transition: convert(transition),
                emissions: all(emissions, convert),
            },
        }
    }

    /// The distributions that this one is made of.
    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Basic { .. } => &[],
            Self::Truncated(base, _) | Self::Censored(base, _) => std::slice::from_ref(base),
            Self::ZeroInflated(base, _) | Self::Ordered(base) => std::slice::from_ref(base),
            Self::Mixture { components: parts, .. }
            | Self::HiddenMarkov { emissions: parts, .. } => parts,
        }
    }

    /// Whether it integrates to 1, which any use of [`Flat`](super::Flat) is taken not to.
    pub fn is_proper(&self) -> bool {
        match self {
            Self::Basic { family, .. } => family.draw.is_some(),
            _ => self.parts().iter().all(Self::is_proper),
        }
    }
}

/// What one draw is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Event {
    Scalar,
    Vector,
    Simplex,
    Counts,
    Covariance,
    Correlation,
    CorrelationFactor,
}

impl Event {
    pub fn rank(self) -> usize {
        match self {
            Self::Scalar => 0,
            Self::Vector | Self::Simplex | Self::Counts => 1,
            Self::Covariance | Self::Correlation | Self::CorrelationFactor => 2,
        }
    }
}

/// The shape of the independent draws in an array of `shape` whose draws have `rank` axes.
pub(crate) fn batch_shape(shape: Shape, rank: usize) -> Shape {
    match (rank, shape) {
        (0, _) => shape,
        (1, Shape::Matrix(rows, _)) => Shape::Vector(rows),
        _ => Shape::Scalar,
    }
}

/// The values that a distribution can take.
#[derive(Clone, Copy)]
pub(crate) struct Support<'m> {
    pub event: Event,
    pub lower: Option<Expr<'m>>,
    pub upper: Option<Expr<'m>>,
    /// Whether each bound is itself excluded.
    pub is_open: [bool; 2],
    pub is_discrete: bool,
    /// What each row must sum to.
    pub total: Option<Expr<'m>>,
    /// An argument that must be above the matrix's side less 1.
    pub degrees: Option<Expr<'m>>,
}

impl<'m> Support<'m> {
    pub const REAL: Self = Self::of(Event::Scalar);

    pub const fn of(event: Event) -> Self {
        let (lower, upper, total, degrees) = (None, None, None, None);
        Self { event, lower, upper, is_open: [false; 2], is_discrete: false, total, degrees }
    }

    pub fn above(lower: Expr<'m>) -> Self {
        Self { lower: Some(lower), ..Self::REAL }
    }

    pub fn between(lower: Expr<'m>, upper: Expr<'m>) -> Self {
        Self { upper: Some(upper), ..Self::above(lower) }
    }

    pub fn open(self) -> Self {
        Self { is_open: [true; 2], ..self }
    }

    pub fn discrete(self) -> Self {
        Self { is_discrete: true, ..self }
    }

    /// The part that is also between `bounds`.
    pub fn within(self, [lower, upper]: Bounds<'m>) -> Self {
        let is_open = [self.is_open[0] && lower.is_none(), self.is_open[1] && upper.is_none()];
        let [lower, upper] = intersect([self.lower, self.upper], [lower, upper]);
        Self { lower, upper, is_open, ..self }
    }

    /// The least interval that holds both.
    fn union(self, other: Self) -> Self {
        let outer = |own: Option<Expr<'m>>, other: Option<Expr<'m>>, pick: Pick<'m>| {
            own.zip(other)
                .map(|(own, other)| if own.node == other.node { own } else { pick(own, other) })
        };
        let (lower, upper) =
            (outer(self.lower, other.lower, Expr::min), outer(self.upper, other.upper, Expr::max));
        Self {
            lower,
            upper,
            is_open: [0, 1].map(|side| self.is_open[side] && other.is_open[side]),
            ..self
        }
    }
}

pub(super) type Bounds<'m> = [Option<Expr<'m>>; 2];
type Pick<'m> = fn(Expr<'m>, Expr<'m>) -> Expr<'m>;

pub(super) fn intersect<'m>(first: Bounds<'m>, second: Bounds<'m>) -> Bounds<'m> {
    let inner = |side: usize, pick: Pick<'m>| {
        [first[side], second[side]].into_iter().flatten().reduce(pick)
    };
    [inner(0, Expr::max), inner(1, Expr::min)]
}

impl Builder {
    pub(crate) fn handle(&self, node: NodeId) -> Expr<'_> {
        Expr { builder: self, node }
    }

    /// Bounds as expressions, without those that were written as infinite.
    pub(super) fn bounds(&self, bounds: [Option<NodeId>; 2]) -> Bounds<'_> {
        [(bounds[0], f64::NEG_INFINITY), (bounds[1], f64::INFINITY)].map(|(bound, none)| {
            bound.map(|node| self.handle(node)).filter(|bound| bound.constant() != Some(none))
        })
    }
}

impl Family {
    /// The arguments in the form that the family's functions take.
    pub(super) fn arguments_of<'m>(&self, builder: &'m Builder, given: &[NodeId]) -> Vec<Expr<'m>> {
        let mut arguments: Vec<Expr<'m>> = given.iter().map(|&node| builder.handle(node)).collect();
        (self.canonical)(&mut arguments);
        arguments
    }
}

impl Law {
    /// The same law with its arguments in the form that draws take.
    pub(crate) fn canonical(&self, builder: &Builder) -> Self {
        let mut law = self.clone();
        let mut pending = vec![&mut law];
        while let Some(law) = pending.pop() {
            match law {
                Self::Basic { family, arguments } => {
                    *arguments =
                        family.arguments_of(builder, arguments).iter().map(|a| a.node).collect();
                }
                Self::Truncated(base, _) | Self::Censored(base, _) => pending.push(base),
                Self::ZeroInflated(base, _) | Self::Ordered(base) => pending.push(base),
                Self::Mixture { components: parts, .. }
                | Self::HiddenMarkov { emissions: parts, .. } => {
                    pending.extend(parts);
                }
            }
        }
        law
    }

    pub(crate) fn support<'m>(&self, builder: &'m Builder) -> Support<'m> {
        if let Self::Basic { family, arguments } = self {
            return (family.support)(&family.arguments_of(builder, arguments));
        }
        let parts = self.parts().iter().map(|part| part.support(builder));
        let joined = parts.reduce(|first, second| {
            if (first.event, first.is_discrete) != (second.event, second.is_discrete) {
                builder.fail(Problem::Unsupported(
                    "components must take the same kind of value".into(),
                ));
            }
            first.union(second)
        });
        let support = joined.unwrap_or(Support::REAL);
        match self {
            Self::Truncated(_, bounds) | Self::Censored(_, bounds) => {
                support.within(builder.bounds(*bounds))
            }
            Self::ZeroInflated(..) => {
                support.union(Support::between(builder.value(0.0), builder.value(0.0)))
            }
            _ => support,
        }
    }

    /// The length of a draw's axes, and the shapes that the draws' own must be a broadcast of.
    pub(super) fn extent(&self, builder: &Builder, batches: &mut Vec<Shape>) -> usize {
        let shape = |node: NodeId| builder.handle(node).shape();
        let mut side =
            self.parts().iter().map(|part| part.extent(builder, batches)).max().unwrap_or(0);
        match self {
            Self::Basic { family, arguments } => {
                for (&node, &(_, domain)) in arguments.iter().zip(family.arguments) {
                    batches.push(batch_shape(shape(node), domain.rank()));
                    if domain == Domain::Size {
                        side = builder.handle(node).constant().map_or(0, |size| size as usize);
                    } else if domain.rank() > 0 {
                        side = side.max(shape(node).as_row().1);
                    }
                }
            }
            Self::Truncated(_, bounds) | Self::Censored(_, bounds) => {
                batches.extend(bounds.iter().flatten().map(|&node| shape(node)));
            }
            Self::ZeroInflated(_, zero) => batches.push(shape(*zero)),
            Self::Mixture { weights, .. } => batches.push(batch_shape(shape(*weights), 1)),
            Self::Ordered(_) | Self::HiddenMarkov { .. } => {}
        }
        side
    }

    /// The shape of a parameter with this prior, with its draws in the `wanted` shape if given.
    pub(crate) fn shape(&self, builder: &Builder, wanted: Option<Shape>) -> Shape {
        let mut batches = vec![Shape::Scalar];
        let side = self.extent(builder, &mut batches);
        let batch = wanted.or(common_shape(&batches).ok()).unwrap_or(Shape::Scalar);
        match (self.support(builder).event.rank(), batch) {
            (0, _) | (1, Shape::Matrix(..)) => batch,
            (1, Shape::Scalar) => Shape::Vector(side),
            (1, Shape::Vector(rows)) => Shape::Matrix(rows, side),
            _ => Shape::Matrix(side, side),
        }
    }
}
