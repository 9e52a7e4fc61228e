//! The logs of the regularised incomplete gamma and beta functions, with all their derivatives.
//!
//! statrs has no derivatives in the shapes, and underflows in the tails that truncation needs. The
//! series and continued fractions are those of DLMF 8.7.1, 8.9.2 and 8.17.22.

use std::ops::{Add, Div, Mul, Neg, Sub};

use statrs::function::gamma::digamma;

use crate::builder::Expr;
use crate::lanes::Real;

/// Beyond this the log gammas can cancel to fewer than five digits.
const SHAPE_LIMIT: f64 = 2e9;
/// The terms needed grow as the root of the shapes.
const TERM_LIMIT: u32 = 1_000_000;

/// `ln P(shape, x)`, or its complement's if `is_upper`.
pub(super) fn ln_gamma_tail<'m>(shape: Expr<'m>, x: Expr<'m>, is_upper: bool) -> Expr<'m> {
    x.builder.elementwise([shape, x], move |values| {
        let [shape, x] = Dual::variables(values);
        let (tail, found_upper) = gamma_tail(shape, x);
        tail.or_complement(found_upper != is_upper)
    })
}

/// `ln I_x(a, b)`, or its complement's if `is_upper`, from the log odds of `x`.
pub(super) fn ln_beta_tail<'m>(
    a: Expr<'m>,
    b: Expr<'m>,
    log_odds: Expr<'m>,
    is_upper: bool,
) -> Expr<'m> {
    a.builder.elementwise([a, b, log_odds], move |values| {
        let [a, b, log_odds] = Dual::variables(values);
        // The fraction converges quickly only below the mean.
        let is_mirrored = log_odds.value > ((a.value + 1.0) / (b.value + 1.0)).ln();
        let tail = if is_mirrored { beta_tail(b, a, -log_odds) } else { beta_tail(a, b, log_odds) };
        tail.or_complement(is_mirrored != is_upper)
    })
}

/// Whether rounding has swamped a tail's leading factor. Far out in a tail it is too large for that.
fn is_lost(log_front: f64, shape: f64) -> bool {
    shape > SHAPE_LIMIT && log_front.abs() < 1e-6 * shape
}

/// The log of the smaller tail, and whether that is the upper one.
fn gamma_tail(shape: Dual<2>, x: Dual<2>) -> (Dual<2>, bool) {
    if x.value == 0.0 || x.value == f64::INFINITY {
        return (Dual::from(f64::NEG_INFINITY), x.value > 0.0);
    }
    let front = shape * x.ln() - x - shape.ln_gamma();
    if is_lost(front.value, shape.value) {
        return (Dual::from(f64::NAN), false);
    }
    if x.value >= shape.value + 1.0 {
        let term = |n: f64| ((shape - n) * n, x - shape + (2.0 * n + 1.0));
        return (front - continued_fraction(x - shape + 1.0, term).ln(), true);
    }
    let (mut term, mut sum) = (Dual::from(1.0), Dual::from(1.0));
    for n in 1..TERM_LIMIT {
        term = term * x / (shape + f64::from(n));
        sum = sum + term;
        if term.is_negligible_in(sum) {
            return (front + (sum / shape).ln(), false);
        }
    }
    (Dual::from(f64::NAN), false)
}

fn beta_tail(a: Dual<3>, b: Dual<3>, log_odds: Dual<3>) -> Dual<3> {
    if log_odds.value == f64::NEG_INFINITY {
        return Dual::from(f64::NEG_INFINITY);
    }

    let (log_x, log_rest) = (-(-log_odds).softplus(), -log_odds.softplus());
    let x = log_x.chain(log_x.value.exp(), log_x.value.exp());
    let front =
        a * log_x + b * log_rest - a.ln() - a.ln_gamma() - b.ln_gamma() + (a + b).ln_gamma();
    if is_lost(front.value, a.value.max(b.value)) {
        return Dual::from(f64::NAN);
    }
    let term = |n: f64| {
        let m = (0.5 * n).floor();
        let top = if n == 2.0 * m { (b - m) * m } else { -(a + m) * (a + b + m) };
        (top * x / ((a + (n - 1.0)) * (a + n)), Dual::from(1.0))
    };
    front - continued_fraction(Dual::from(1.0), term).ln()
}

/// `first + a₁/(b₁ + a₂/(b₂ + ...))` by Lentz's method, with `(aₙ, bₙ) = term(n)`.
fn continued_fraction<const N: usize>(
    first: Dual<N>,
    term: impl Fn(f64) -> (Dual<N>, Dual<N>),
) -> Dual<N> {
    let (mut value, mut ratio, mut inverse) = (first, first, Dual::from(0.0));
    let mut quiet = 0;
    for n in 1..TERM_LIMIT {
        let (top, bottom) = term(f64::from(n));
        inverse = Dual::from(1.0) / (bottom + top * inverse);
        ratio = bottom + top / ratio;
        let change = value * (ratio * inverse - 1.0);
        value = value + change;
        quiet = if change.is_negligible_in(value) { quiet + 1 } else { 0 };
        if quiet == 3 {
            return value;
        }
    }
    Dual::from(f64::NAN)
}

/// A value and its derivatives in `N` variables.
#[derive(Clone, Copy)]
struct Dual<const N: usize> {
    value: f64,
    slopes: [f64; N],
}

impl<const N: usize> From<f64> for Dual<N> {
    fn from(value: f64) -> Self {
        Self { value, slopes: [0.0; N] }
    }
}

impl<const N: usize> Dual<N> {
    fn variables(values: [f64; N]) -> [Self; N] {
        let slopes = |index| std::array::from_fn(|other| f64::from(other == index));
        std::array::from_fn(|index| Self { value: values[index], slopes: slopes(index) })
    }

    /// A function of this with the given value and slope.
    fn chain(self, value: f64, slope: f64) -> Self {
        Self { value, slopes: self.slopes.map(|own| if own == 0.0 { 0.0 } else { own * slope }) }
    }

    /// Likewise for a function of this and `other`.
    fn chain_with(self, other: Self, value: f64, (left, right): (f64, f64)) -> Self {
        let slope = |index: usize| left * self.slopes[index] + right * other.slopes[index];
        Self { value, slopes: std::array::from_fn(slope) }
    }

    fn ln(self) -> Self {
        self.chain(self.value.ln(), self.value.recip())
    }

    fn ln_gamma(self) -> Self {
        self.chain(libm::lgamma(self.value), digamma(self.value))
    }

    fn softplus(self) -> Self {
        self.chain(self.value.softplus(), self.value.logistic())
    }

    /// True for NaN too, which no further term can mend.
    fn is_negligible_in(self, total: Self) -> bool {
        let is_large = |part: f64, size: f64, share: f64| part.abs() > share * size;
        let mut slopes = self.slopes.iter().zip(total.slopes);
        !is_large(self.value, total.value.abs(), 4.0 * f64::EPSILON)
            && !slopes.any(|(&part, whole)| is_large(part, whole.abs() + total.value.abs(), 1e-12))
    }

    /// This log probability, or that of its complement.
    fn or_complement(self, is_complement: bool) -> (f64, [f64; N]) {
        let rest = -self.value.exp_m1();
        let log_rest = if rest > 0.5 { (-self.value.exp()).ln_1p() } else { rest.ln() };
        let result =
            if is_complement { self.chain(log_rest, -self.value.exp() / rest) } else { self };
        (result.value, result.slopes)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident |$a:ident, $b:ident| $partials:expr;)*) => {$(
        impl<T: Into<Self>, const N: usize> $operator<T> for Dual<N> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                let other = other.into();
                let ($a, $b) = (self.value, other.value);
                self.chain_with(other, $a.$method($b), $partials)
            }
        }
    )*};
}

operators! {
    Add add |a, b| (1.0, 1.0);
    Sub sub |a, b| (1.0, -1.0);
    Mul mul |a, b| (b, a);
    Div div |a, b| (1.0 / b, -a / b / b);
}

impl<const N: usize> Neg for Dual<N> {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1.0
    }
}
