//! A parameter's unconstrained coordinates, which follow from its prior's support.

use std::f64::consts::LN_2;

use super::{Builder, Expr, Problem};
use crate::distribution::{Distribution, Event, Law, Support};
use crate::graph::{Coordinates, Op, Role, Shape, Whole};
use crate::transform::helmert;

/// A parameter as a function of its coordinates.
struct Constrained<'m> {
    value: Expr<'m>,
    log_jacobian: Expr<'m>,
    factor: Option<Expr<'m>>,
    free: usize,
}

impl Builder {
    pub(super) fn parameter<'m>(
        &'m self,
        name: &str,
        shape: Option<Shape>,
        prior: Distribution<'m>,
    ) -> Expr<'m> {
        let law = prior.into_law(self);
        let standard = self.leaf(Op::Standard, law.shape(self, shape));
        let Constrained { value, log_jacobian, factor, free } =
            self.constrain(&law, standard.shape());
        let coordinates = Coordinates {
            places: 0..free,
            log_jacobian: log_jacobian.node,
            factor: factor.map(|factor| factor.node),
            logarithm: (law.support(self).event == Event::Simplex && free > 0)
                .then(|| self.log_simplexes(standard.shape()).node),
            standardised: law.standardise(standard),
        };
        if shape.is_some() && law.support(self).event.rank() == 2 {
            let message = "a prior on matrices gives the shape itself; use `param`, not `params`";
            self.fail(Problem::Shape(message.to_string()));
        } else if value.shape() != standard.shape() {
            let message = "the prior's arguments do not fit the parameter's shape";
            self.fail(Problem::Shape(message.to_string()));
        }
        self.random(name, Role::Parameter, law, value, Some(coordinates))
    }

    /// The logarithm of each row's [`Simplex`](crate::transform::Simplex), from its coordinates.
    fn log_simplexes(&self, shape: Shape) -> Expr<'_> {
        let (rows, side) = shape.as_row();
        let free = self.leaf(Op::Free, Shape::Vector(rows * (side - 1)));
        // Each row goes backwards, so that the sums of later entries are one recurrence.
        let count = |place: usize| side - 1 - place % side;
        let each = |value: &dyn Fn(usize) -> f64| {
            self.value((0..rows * side).map(value).collect::<Vec<_>>())
        };
        let sources = each(&|place| (place / side * (side - 1) + count(place).max(1) - 1) as f64);
        let entries = free.at(sources)
            * each(&|place| if count(place) > 0 { helmert(count(place)) } else { 0.0 });
        let sums = entries.recur([each(&|place| f64::from(place % side > 0))]);
        let logits = sums - entries * each(&|place| (count(place) + 1) as f64);
        let places =
            self.table(Shape::Matrix(rows, side), |row, column| row * side + count(column));
        logits.at(places).reshape(shape).softmax().ln()
    }

    fn constrain<'m>(&'m self, law: &Law, shape: Shape) -> Constrained<'m> {
        let Support { event, lower, upper, is_discrete, .. } = law.support(self);
        if is_discrete && (event != Event::Scalar || matches!(law, Law::Ordered(_))) {
            let message = "a discrete parameter cannot be ordered or multinomial";
            self.fail(Problem::Unsupported(message.to_string()));
        }
        let (rows, side) = shape.as_row();
        let whole = |transform: Whole, free: usize, shape: Shape| {
            let coordinates = self.leaf(Op::Free, Shape::Vector(free));
            let size = shape.size();
            let both = self.node(Op::Whole(transform), &[coordinates], Shape::Vector(size + 1));
            let value = both.slice(..size).reshape(shape);
            Constrained { value, log_jacobian: both.at(size), factor: None, free }
        };
        // From a factor `L` to `L·Lᵀ`, whose Jacobian is a product of powers of its diagonal.
        let squared = |factor: Constrained<'m>, highest_power: usize, constant: f64| {
            let lower = factor.value;
            let powers = self.table(Shape::Vector(side), |index, _| highest_power - index);
            Constrained {
                value: lower.dot(lower.transpose()),
                log_jacobian: powers.dot(lower.diagonal().ln()) + factor.log_jacobian + constant,
                factor: Some(lower),
                free: factor.free,
            }
        };
        let below = side * side.saturating_sub(1) / 2;
        match event {
            Event::Simplex => {
                let free = rows * side.saturating_sub(1);
                let by_column =
                    if let Shape::Matrix(..) = shape { Shape::Matrix(side, rows) } else { shape };
                let simplexes = whole(Whole::Simplex(side as u32), free, by_column);
                Constrained { value: simplexes.value.transpose(), ..simplexes }
            }
            Event::Covariance => {
                squared(whole(Whole::CholeskyFactor, below + side, shape), side, side as f64 * LN_2)
            }
            Event::Correlation => {
                squared(whole(Whole::CorrelationFactor, below, shape), side.saturating_sub(1), 0.0)
            }
            Event::CorrelationFactor => whole(Whole::CorrelationFactor, below, shape),
            Event::Scalar | Event::Vector | Event::Counts => {
                let size = shape.size();
                let real = if matches!(law, Law::Ordered(_)) {
                    if [lower, upper].iter().flatten().any(|bound| bound.shape().size() != 1) {
                        self.fail(Problem::Shape("ordered values take scalar bounds".to_string()));
                    }
                    whole(Whole::Ordered, size, shape)
                } else {
                    let (value, log_jacobian) = (self.leaf(Op::Free, shape), self.value(0.0));
                    Constrained { value, log_jacobian, factor: None, free: size }
                };
                let (value, log_slopes) = bound(real.value, lower, upper);
                Constrained { value, log_jacobian: real.log_jacobian + log_slopes, ..real }
            }
        }
    }
}

/// An increasing map of real values to between the bounds, and the sum of the logs of its slopes.
fn bound<'m>(
    real: Expr<'m>,
    lower: Option<Expr<'m>>,
    upper: Option<Expr<'m>>,
) -> (Expr<'m>, Expr<'m>) {
    match (lower, upper) {
        (None, None) => (real, real.sibling(0.0)),
        (Some(lower), None) => (lower + real.exp(), real.sum()),
        (None, Some(upper)) => (upper - (-real).exp(), -real.sum()),
        (Some(lower), Some(upper)) => {
            let (width, share) = (upper - lower, real.logistic());
            (lower + width * share, (width.ln() + share.ln() + (-share).ln_1p()).sum())
        }
    }
}
