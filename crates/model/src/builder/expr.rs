//! Expressions, and what they do value by value.

use std::f64::consts::LN_2;
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use super::{Builder, Number, Operand};
use crate::distribution::Event;
use crate::graph::{Map, NodeId, Op, Role, Shape, Special};

/// A scalar, vector or matrix in a model under construction.
///
/// Operators and functions work value by value, and broadcast as in NumPy: a scalar goes with
/// anything, and a vector with each row of a matrix. A mistake never panics; it is reported by
/// [`Builder::build`].
#[derive(Clone, Copy)]
pub struct Expr<'m> {
    pub(crate) builder: &'m Builder,
    pub(crate) node: NodeId,
}

impl std::fmt::Debug for Expr<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Expr({})", self.shape())
    }
}

type Link<'m> = fn(Expr<'m>) -> Expr<'m>;

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident $map:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(self) -> Self {
            self.builder.map($map, &[self])
        }
    )*};
}

impl<'m> Expr<'m> {
    /// The shape.
    pub fn shape(self) -> Shape {
        self.builder.graph.borrow().nodes[self.node].shape
    }

    /// Another operand as an expression of the same model.
    pub(crate) fn sibling(self, operand: impl Into<Operand<'m>>) -> Self {
        operand.into().into_expr(self.builder)
    }

    pub(crate) fn with(self, map: Map, other: impl Into<Operand<'m>>) -> Self {
        self.builder.map(map, &[self, self.sibling(other)])
    }

    /// The value, if it was written as a plain number.
    pub(crate) fn constant(self) -> Option<f64> {
        self.builder.graph.borrow().nodes.constant(self.node)
    }

    /// Whether this is a parameter whose rows sum to 1 by construction.
    pub(crate) fn is_simplex(self) -> bool {
        let graph = self.builder.graph.borrow();
        let Op::Variable(number) = graph.nodes[self.node].op else { return false };
        graph.variables.get(number as usize).is_some_and(|variable| {
            variable.role == Role::Parameter && variable.event == Event::Simplex
        })
    }

    /// `x`, if this is `F(x)` for a distribution function with `1 - F(x) = F(-x)`, and `F`.
    pub(crate) fn as_symmetric_link(self) -> Option<(Self, Link<'m>)> {
        let nodes = &self.builder.graph.borrow().nodes;
        let node = &nodes[self.node];
        let link: Link<'m> = match node.op {
            Op::Map(Map::Share) if nodes.constant(node.arguments[1]) == Some(0.0) => Self::logistic,
            Op::Map(Map::Special(Special::Phi)) => Self::phi,
            _ => return None,
        };
        Some((Self { node: node.arguments[0], ..self }, link))
    }

    functions! {
        /// `e^x`
        exp Map::Exp;
        /// `e^x - 1`, accurate near zero.
        exp_m1 Map::ExpM1;
        /// The natural logarithm.
        ln Map::Ln;
        /// `ln(1 + x)`, accurate near zero.
        ln_1p Map::Ln1p;
        /// The square root.
        sqrt Map::Sqrt;
        /// `1 / x`
        recip Map::Reciprocal;
        /// The absolute value.
        abs Map::Abs;
        /// The sine.
        sin Map::Special(Special::Sin);
        /// The cosine.
        cos Map::Special(Special::Cos);
        /// The inverse tangent.
        atan Map::Special(Special::Atan);
        /// `ln |Γ(x)|`
        ln_gamma Map::Special(Special::LnGamma);
        /// The standard normal distribution function, `Φ(x)`.
        phi Map::Special(Special::Phi);
        /// `ln Φ(x)`, accurate in both tails.
        ln_phi Map::Special(Special::LnPhi);
    }

    /// `x²`
    pub fn square(self) -> Self {
        self * self
    }

    /// `x^exponent`
    pub fn pow(self, exponent: impl Into<Operand<'m>>) -> Self {
        self.with(Map::Power, exponent)
    }

    /// The tangent.
    pub fn tan(self) -> Self {
        self.sin() / self.cos()
    }

    /// The inverse sine.
    pub fn asin(self) -> Self {
        (self / (((1.0 - self) * (1.0 + self)).sqrt() + 1.0)).atan() * 2.0
    }

    /// The inverse cosine.
    pub fn acos(self) -> Self {
        ((1.0 - self) / (1.0 + self)).sqrt().atan() * 2.0
    }

    /// The hyperbolic sine.
    pub fn sinh(self) -> Self {
        (self.exp_m1() - (-self).exp_m1()) * 0.5
    }

    /// The hyperbolic cosine.
    pub fn cosh(self) -> Self {
        (self.exp() + (-self).exp()) * 0.5
    }

    /// The hyperbolic tangent.
    pub fn tanh(self) -> Self {
        let sign = self.less(0.0).select(-1.0, 1.0);
        let shortfall = (self * sign * -2.0).exp_m1();
        -sign * shortfall / (shortfall + 2.0)
    }

    /// The inverse hyperbolic sine.
    pub fn asinh(self) -> Self {
        let sign = self.less(0.0).select(-1.0, 1.0);
        sign * (self * sign + self.square() / ((self.square() + 1.0).sqrt() + 1.0)).ln_1p()
    }

    /// The inverse hyperbolic cosine.
    pub fn acosh(self) -> Self {
        (self - 1.0 + (self - 1.0).sqrt() * (self + 1.0).sqrt()).ln_1p()
    }

    /// The inverse hyperbolic tangent.
    pub fn atanh(self) -> Self {
        (self.ln_1p() - (-self).ln_1p()) * 0.5
    }

    /// `1 / (1 + e^-x)`. Its logarithm, and that of its complement, stay accurate in the tails.
    pub fn logistic(self) -> Self {
        self.with(Map::Share, 0.0)
    }

    /// `ln(x / (1 - x))`
    pub fn logit(self) -> Self {
        self.ln() - (-self).ln_1p()
    }

    /// `ln(1 + e^x)`, accurate in both tails.
    pub fn softplus(self) -> Self {
        self.log_add_exp(0.0)
    }

    /// `ln(e^x + e^other)`
    pub fn log_add_exp(self, other: impl Into<Operand<'m>>) -> Self {
        self.with(Map::LogAddExp, other)
    }

    /// `ln(1 - e^x)` for negative `x`, accurate at both ends (Mächler 2012).
    pub fn ln_1m_exp(self) -> Self {
        self.less(-LN_2).select((-self.exp()).ln_1p(), (-self.exp_m1()).ln())
    }

    /// 1 where `x < other`, otherwise 0.
    pub fn less(self, other: impl Into<Operand<'m>>) -> Self {
        self.with(Map::Less, other)
    }

    /// 1 where `x > other`, otherwise 0.
    pub fn greater(self, other: impl Into<Operand<'m>>) -> Self {
        self.sibling(other).less(self)
    }

    /// `yes` where this is not 0, otherwise `no`. The side not taken may be infinite or NaN without
    /// spoiling the gradient.
    pub fn select(self, yes: impl Into<Operand<'m>>, no: impl Into<Operand<'m>>) -> Self {
        self.builder.map(Map::Select, &[self, self.sibling(yes), self.sibling(no)])
    }

    /// The larger of the two.
    pub fn max(self, other: impl Into<Operand<'m>>) -> Self {
        let other = self.sibling(other);
        self.less(other).select(other, self)
    }

    /// The smaller of the two.
    pub fn min(self, other: impl Into<Operand<'m>>) -> Self {
        let other = self.sibling(other);
        other.less(self).select(other, self)
    }

    /// `x·other`, but 0 where `x` is 0 even if `other` is infinite, as in `y·ln p`.
    pub fn weigh(self, other: impl Into<Operand<'m>>) -> Self {
        self.with(Map::Weigh, other)
    }

    /// 0 where `x ≤ other`, otherwise `-inf`.
    pub(crate) fn require_at_most(self, other: impl Into<Operand<'m>>) -> Self {
        self.with(Map::Require, other)
    }

    /// `ln Γ(x + count) - ln Γ(x) - count·ln x`, which stays accurate as it tends to 0 for large `x`.
    pub(crate) fn ln_rising_excess(self, count: Self) -> Self {
        let error = |value: Self| self.builder.map(Map::StirlingError, &[value]);
        (self + count - 0.5) * (count / self).ln_1p() - count + (error(self + count) - error(self))
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $map:ident, $assign:ident $assign_method:ident;)*) => {$(
        impl<'m, T: Into<Operand<'m>>> $operator<T> for Expr<'m> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.with(Map::$map, other)
            }
        }

        impl<'m, T: Into<Operand<'m>>> $assign<T> for Expr<'m> {
            fn $assign_method(&mut self, other: T) {
                *self = self.with(Map::$map, other);
            }
        }

        operators!(@left $operator $method [] f64);
        operators!(@left $operator $method [] i32);
        operators!(@left $operator $method [T: Number] &[T]);
        operators!(@left $operator $method [T: Number] &Vec<T>);
        operators!(@left $operator $method [T: Number, const N: usize] &[T; N]);
    )*};
    (@left $operator:ident $method:ident [$($generics:tt)*] $type:ty) => {
        impl<'m, $($generics)*> $operator<Expr<'m>> for $type {
            type Output = Expr<'m>;

            fn $method(self, other: Expr<'m>) -> Expr<'m> {
                other.sibling(self).$method(other)
            }
        }
    };
}

operators! {
    Add add Add, AddAssign add_assign;
    Sub sub Subtract, SubAssign sub_assign;
    Mul mul Multiply, MulAssign mul_assign;
    Div div Divide, DivAssign div_assign;
}

impl Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1.0
    }
}
