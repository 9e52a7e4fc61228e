//! Distributions for priors and likelihoods.
//!
//! Each is defined once, by its log density as an expression, its support, the domains of its
//! arguments and a random draw. Its derivatives are compiled from the analytic partials of the
//! operations in that expression, so constant parts cost nothing. Arguments are anything that makes
//! an [`Operand`], and broadcast against the variable.
#![expect(clippy::new_ret_no_self, reason = "each family's name is a namespace for constructors")]

mod bounded;
mod check;
mod compose;
mod density;
mod discrete;
mod draw;
mod incomplete;
mod law;
mod mass;
mod multivariate;
mod positive;
mod real;

pub use bounded::{Beta, Flat, Uniform};
pub(crate) use check::{Check, Domain, Rule};
pub use compose::{HiddenMarkov, Mixture};
pub(crate) use density::Expansion;
pub use discrete::{Bernoulli, Binomial, Categorical, NegativeBinomial, OrderedLogistic, Poisson};
pub(crate) use draw::Values;
pub use law::Law;
pub(crate) use law::{Event, Support, batch_shape};
pub use multivariate::{Dirichlet, InverseWishart, Lkj, Multinomial, MvNormal, Wishart};
pub use positive::{
    Exponential, Gamma, HalfCauchy, HalfNormal, HalfStudentT, InverseGamma, LogNormal, Weibull,
};
pub use real::{Cauchy, Laplace, Logistic, Normal, StudentT};

use crate::builder::{Builder, Expr, Operand};
use crate::random::Stream;

/// A distribution whose arguments may be expressions.
#[derive(Clone)]
#[must_use = "a distribution does nothing until it is given to a builder"]
pub struct Distribution<'m>(Law<Operand<'m>>);

impl Distribution<'_> {
    pub(crate) fn into_law(self, builder: &Builder) -> Law {
        self.0.map(&mut |operand| builder.value(operand).node)
    }
}

/// A function of a value and a family's arguments.
type Formula = for<'m> fn(Expr<'m>, &[Expr<'m>]) -> Expr<'m>;

/// The same, with whether the upper tail is wanted.
type Tail = for<'m> fn(Expr<'m>, &[Expr<'m>], bool) -> Expr<'m>;
/// Writes its result to the last argument.
type ArrayDraw = fn(&[&[f64]], &mut Stream, &mut [f64]) -> Option<()>;

/// One way of writing a family of distributions.
#[derive(Clone, Copy)]
pub struct Family {
    name: &'static str,
    arguments: &'static [(&'static str, Domain)],
    /// Rewrites the arguments as those that the functions below take.
    canonical: for<'m> fn(&mut [Expr<'m>]),
    support: for<'m> fn(&[Expr<'m>]) -> Support<'m>,
    /// One term for each value, or for each row of a distribution on vectors.
    log_density: Formula,
    /// `ln P(X ≤ x)`, or with `true` `ln P(X > x)`, for `x` inside the support.
    log_tail: Option<Tail>,
    /// Where the last two arguments are a location and a scale, if anywhere.
    location_scale: Option<OnScale>,
    /// Draws one value or row, from the arguments that go with it; `None` if improper.
    draw: Option<Draw>,
}

#[derive(Clone, Copy, PartialEq)]
enum OnScale {
    Plain,
    Log,
}

#[derive(Clone, Copy)]
enum Draw {
    Scalar(fn(&[f64], &mut Stream) -> Option<f64>),
    Array(ArrayDraw),
}

impl Family {
    /// What the others start from: real values and no arguments.
    const BASE: Self = Self {
        name: "",
        arguments: &[],
        canonical: |_| {},
        support: |_| Support::REAL,
        log_density: |x, _| x.sibling(0.0),
        log_tail: None,
        location_scale: None,
        draw: None,
    };

    /// The family's name, such as `Normal`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The number of axes of each argument's part in one draw.
    pub(crate) fn ranks(&self) -> impl Iterator<Item = usize> {
        self.arguments.iter().map(|argument| argument.1.rank())
    }

    /// The names of its arguments, such as `mean` and `precision`.
    pub fn argument_names(&self) -> impl Iterator<Item = &'static str> {
        self.arguments.iter().map(|argument| argument.0)
    }
}

impl std::fmt::Debug for Family {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}({})", self.name, self.argument_names().collect::<Vec<_>>().join(", "))
    }
}

/// Declares a family's type, and a constructor for each way of writing it.
macro_rules! constructors {
    ($(#[$doc:meta])* $type:ident {
        $($(#[$method_doc:meta])* $method:ident($($argument:ident: $domain:ident),*) = $family:expr;)*
    }) => {
        $(#[$doc])*
        pub struct $type;

        impl $type {$(
            $(#[$method_doc])*
            pub fn $method<'m>(
                $($argument: impl Into<crate::builder::Operand<'m>>),*
            ) -> super::Distribution<'m> {
                static FAMILY: super::Family = super::Family {
                    name: stringify!($type),
                    arguments: &[$((stringify!($argument), super::Domain::$domain)),*],
                    ..$family
                };
                let arguments = vec![$($argument.into()),*];
                super::Distribution(super::Law::Basic { family: &FAMILY, arguments })
            }
        )*}
    };
}
use constructors;
