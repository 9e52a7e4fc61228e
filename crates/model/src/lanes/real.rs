//! Arithmetic that reads the same for one number and for lanes of them.

use std::ops::{Add, AddAssign, BitAnd, BitOr, Div, Mul, MulAssign, Neg, Not, Sub, SubAssign};

/// The result of a comparison, lane by lane.
pub trait Mask: Copy + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self> {
    /// Bit `i` is lane `i`.
    fn bits(self) -> u8;

    /// The inverse of [`bits`](Self::bits).
    fn from_bits(bits: u8) -> Self;

    /// Whether any lane is true.
    #[inline(always)]
    fn any(self) -> bool {
        self.bits() != 0
    }
}

/// `f64`, or SIMD lanes of it. A plain number goes on the right of an operator: `x * 2.0`.
pub trait Real:
    Copy
    + Send
    + Sync
    + 'static
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
    + Div<f64, Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
{
    /// The result of a comparison.
    type Mask: Mask;
    /// The number of lanes.
    const WIDTH: usize;

    /// `value` in every lane.
    fn splat(value: f64) -> Self;
    /// `function(lane)` in each lane.
    fn from_fn(function: impl FnMut(usize) -> f64) -> Self;
    /// The value in one lane.
    fn lane(self, lane: usize) -> f64;
    /// Calls `function` out of line with this type's instructions enabled, which keeps a large
    /// kernel from being copied into every caller. Mark the closure `#[inline(always)]`.
    fn outlined<T>(function: impl FnOnce() -> T) -> T;

    /// `self < other`
    fn less(self, other: Self) -> Self::Mask;
    /// `self <= other`
    fn less_equal(self, other: Self) -> Self::Mask;
    /// `self == other`
    fn equal(self, other: Self) -> Self::Mask;
    /// `yes` where `mask` holds and `no` elsewhere.
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;

    /// `self * factor + addend`, fused where the CPU does that quickly.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The absolute value.
    fn abs(self) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
    /// `e^self`, within 1 ulp, or 2 on a CPU with no fused multiply-add.
    fn exp(self) -> Self;
    /// The natural logarithm, within 3.5 ulp.
    fn ln(self) -> Self;
    /// `e^self - 1`, accurate near zero.
    fn exp_m1(self) -> Self;
    /// `ln(1 + self)`, accurate near zero.
    fn ln_1p(self) -> Self;

    /// Applies a function of plain numbers to each lane in turn.
    #[inline(always)]
    fn map(self, function: fn(f64) -> f64) -> Self {
        Self::from_fn(
            #[inline(always)]
            |lane| function(self.lane(lane)),
        )
    }

    /// The larger of the two; `self` if either is NaN.
    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Self::select(self.less(other), other, self)
    }

    /// The smaller of the two; `self` if either is NaN.
    #[inline(always)]
    fn min(self, other: Self) -> Self {
        Self::select(other.less(self), other, self)
    }

    /// `e^-|self|`, which costs less than [`exp`](Self::exp) because it cannot overflow.
    #[inline(always)]
    fn exp_of_minus_abs(self) -> Self {
        (-self.abs()).exp()
    }

    /// `1 / self`
    #[inline(always)]
    fn recip(self) -> Self {
        Self::splat(1.0) / self
    }

    /// Whether the value is neither infinite nor NaN.
    #[inline(always)]
    fn finite(self) -> Self::Mask {
        self.abs().less(Self::splat(f64::INFINITY))
    }

    /// `1 / (1 + e^-self)`, accurate in both tails.
    #[inline(always)]
    fn logistic(self) -> Self {
        let small = self.exp_of_minus_abs();
        Self::select(self.less(Self::splat(0.0)), small, Self::splat(1.0)) / (small + 1.0)
    }

    /// `ln(1 + e^self)`, accurate in both tails.
    #[inline(always)]
    fn softplus(self) -> Self {
        self.max(Self::splat(0.0)) + self.exp_of_minus_abs().ln_1p()
    }
}

impl Mask for bool {
    #[inline(always)]
    fn bits(self) -> u8 {
        self.into()
    }

    #[inline(always)]
    fn from_bits(bits: u8) -> Self {
        bits & 1 != 0
    }
}

macro_rules! inherent {
    ($($name:ident),*) => {$(
        #[inline(always)]
        fn $name(self) -> f64 {
            f64::$name(self)
        }
    )*};
}

impl Real for f64 {
    type Mask = bool;
    const WIDTH: usize = 1;

    inherent!(abs, sqrt, exp, ln, exp_m1, ln_1p);

    #[inline(always)]
    fn splat(value: f64) -> f64 {
        value
    }

    #[inline(always)]
    fn from_fn(mut function: impl FnMut(usize) -> f64) -> f64 {
        function(0)
    }

    #[inline(always)]
    fn lane(self, _: usize) -> f64 {
        self
    }

    #[inline(never)]
    fn outlined<T>(function: impl FnOnce() -> T) -> T {
        function()
    }

    #[inline(always)]
    fn less(self, other: f64) -> bool {
        self < other
    }

    #[inline(always)]
    fn less_equal(self, other: f64) -> bool {
        self <= other
    }

    #[inline(always)]
    fn equal(self, other: f64) -> bool {
        self == other
    }

    #[inline(always)]
    fn select(mask: bool, yes: f64, no: f64) -> f64 {
        if mask { yes } else { no }
    }

    // `f64::mul_add` is a library call on a baseline x86-64 build.
    #[inline(always)]
    fn mul_add(self, factor: f64, addend: f64) -> f64 {
        self * factor + addend
    }
}
