//! [`Real`] on SIMD registers, and the run-time choice of instructions.
//!
//! This is the only module that knows `fearless_simd` and `elem-simd-math`.
#![expect(unsafe_code, reason = "constants need no token, and batches are used in place")]

use std::ops::{Add, AddAssign, BitAnd, BitOr, Div, Mul, MulAssign, Neg, Not, Sub, SubAssign};

use elem_simd_math::f64x::{u10, u35};
use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8, u64x8};

use super::real::{Mask, Real};
use super::{LANES, Lanes};

/// A [`Real`] of [`LANES`] lanes, with the memory layout of [`Lanes`].
pub trait Wide: Real {
    /// From memory.
    fn load(lanes: &Lanes) -> Self;
    /// To memory.
    fn store(self) -> Lanes;
    /// A slice of lanes as numbers to compute with.
    fn view(lanes: &[Lanes]) -> &[Self];
    /// A slice of lanes as numbers to compute with.
    fn view_mut(lanes: &mut [Lanes]) -> &mut [Self];
    /// The sum over the lanes.
    fn total(self) -> f64;
}

/// Work to be compiled once for each SIMD level; see [`Level::run`].
pub trait Kernel {
    /// What the work returns.
    type Output;

    /// Does the work. Mark it `#[inline(always)]`.
    fn run<R: Wide>(self) -> Self::Output;
}

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level(Instructions);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Instructions {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    Baseline,
}

impl Level {
    /// What every CPU of the target offers.
    pub(crate) const BASELINE: Self = Self(Instructions::Baseline);

    /// Every level that this CPU offers, widest first.
    #[inline]
    pub fn available() -> impl Iterator<Item = Self> {
        [
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::new().as_avx512().map(|_| Instructions::Avx512),
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::new().as_avx2().map(|_| Instructions::Avx2),
            Some(Instructions::Baseline),
        ]
        .into_iter()
        .flatten()
        .map(Self)
    }

    /// The widest level that this CPU offers.
    #[inline]
    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self::BASELINE)
    }

    /// Runs `kernel` with this level's instructions.
    #[inline]
    pub fn run<K: Kernel>(self, kernel: K) -> K::Output {
        #[inline(always)]
        fn run_on<S: Backend, K: Kernel>(kernel: K) -> K::Output {
            S::supported().vectorize(
                #[inline(always)]
                || kernel.run::<Vector<S>>(),
            )
        }
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512 => run_on::<fearless_simd::Avx512, K>(kernel),
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => run_on::<fearless_simd::Avx2, K>(kernel),
            Instructions::Baseline => run_on::<Baseline, K>(kernel),
        }
    }
}

trait Backend: Simd {
    /// Without a fused multiply-add the library's functions emulate one, and lose to `std`.
    const HAS_FUSED_MULTIPLY_ADD: bool;

    fn supported() -> Self;
}

macro_rules! backend {
    ($token:ty, $fused:literal) => {
        impl Backend for $token {
            const HAS_FUSED_MULTIPLY_ADD: bool = $fused;

            #[inline(always)]
            fn supported() -> Self {
                // SAFETY: `Backend` and `Vector` are private, so code generic over them is entered
                // only through `Level::run`, and a `Level` exists only if the CPU has it.
                unsafe { Self::assume_supported() }
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
backend!(fearless_simd::Avx512, true);
#[cfg(target_arch = "x86_64")]
backend!(fearless_simd::Avx2, true);
#[cfg(target_arch = "x86_64")]
backend!(fearless_simd::Sse2, false);
#[cfg(target_arch = "x86_64")]
type Baseline = fearless_simd::Sse2;

#[cfg(target_arch = "aarch64")]
backend!(fearless_simd::Neon, true);
#[cfg(target_arch = "aarch64")]
type Baseline = fearless_simd::Neon;

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
type Baseline = fearless_simd::Fallback;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
impl Backend for Baseline {
    const HAS_FUSED_MULTIPLY_ADD: bool = false;

    fn supported() -> Self {
        Self::new()
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Vector<S: Backend>(f64x8<S>);

#[derive(Clone, Copy)]
struct VectorMask<S: Backend>(mask64x8<S>);

macro_rules! operators {
    ($($operator:ident $method:ident $(, $assign:ident $assign_method:ident)?;)*) => {$(
        impl<S: Backend> $operator for Vector<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }

        impl<S: Backend> $operator<f64> for Vector<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                Self(self.0.$method(other))
            }
        }

        $(impl<S: Backend> $assign for Vector<S> {
            #[inline(always)]
            fn $assign_method(&mut self, other: Self) {
                *self = self.$method(other);
            }
        })?
    )*};
}

operators! {
    Add add, AddAssign add_assign;
    Sub sub, SubAssign sub_assign;
    Mul mul, MulAssign mul_assign;
    Div div;
}

impl<S: Backend> Neg for Vector<S> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl<S: Backend> BitAnd for VectorMask<S> {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl<S: Backend> BitOr for VectorMask<S> {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl<S: Backend> Not for VectorMask<S> {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self(!self.0)
    }
}

impl<S: Backend> Mask for VectorMask<S> {
    #[inline(always)]
    fn bits(self) -> u8 {
        self.0.to_bitmask() as u8
    }

    #[inline(always)]
    fn from_bits(bits: u8) -> Self {
        Self(mask64x8::from_bitmask(S::supported(), bits.into()))
    }
}

/// The library's kernels take one native register at a time.
macro_rules! elementary {
    ($($name:ident $kernel:path),*) => {$(
        #[inline(always)]
        fn $name(self) -> Self {
            if !S::HAS_FUSED_MULTIPLY_ADD {
                return self.map(f64::$name);
            }
            let mut lanes = self.store();
            for part in lanes.0.chunks_exact_mut(S::f64s::LEN) {
                $kernel(S::supported(), S::f64s::from_slice(S::supported(), part)).store_slice(part);
            }
            Self::load(&lanes)
        }
    )*};
}

const TWO_TO_64: f64 = 18_446_744_073_709_551_616.0;

impl<S: Backend> Vector<S> {
    /// `2^offset·e^self`, where the offset keeps the power of two a normal number. The library's
    /// `exp` takes twice as long, and is most of a logistic or mixture likelihood.
    #[inline(always)]
    fn shifted_exp(self, offset: Self) -> Self {
        // Adding this leaves a biased exponent in the low bits.
        const ROUNDER: f64 = (3_u64 << 51) as f64 + 1023.0;
        // ln 2 in two parts, of which the first multiplies any exponent exactly.
        const LN_2: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
        // The Chebyshev interpolant of `(e^r - 1 - r) / r²` for `|r| ≤ ln(2)/2`.
        const SERIES: [f64; 10] = [
            0.5000000000000001,
            0.16666666666666669,
            0.041666666666623824,
            0.008333333333330039,
            0.0013888888917367081,
            0.00019841269863171557,
            2.4801521057868204e-05,
            2.7557268276905696e-06,
            2.7620201591031547e-07,
            2.5100472505694996e-08,
        ];

        let rounder = offset + ROUNDER;
        let biased = self.mul_add(Self::splat(std::f64::consts::LOG2_E), rounder);
        let power = rounder - biased;
        let rest = power.mul_add(Self::splat(LN_2[1]), power.mul_add(Self::splat(LN_2[0]), self));
        // Even and odd terms apart halve the chain of dependent operations.
        let square = rest * rest;
        let [mut even, mut odd] = [Self::splat(SERIES[8]), Self::splat(SERIES[9])];
        for index in [6, 4, 2, 0] {
            even = even.mul_add(square, Self::splat(SERIES[index]));
            odd = odd.mul_add(square, Self::splat(SERIES[index + 1]));
        }
        let scale = Self((biased.0.bitcast::<u64x8<S>>() << 52).bitcast());
        odd.mul_add(rest, even).mul_add(square, rest).mul_add(scale, scale)
    }
}

impl<S: Backend> Real for Vector<S> {
    type Mask = VectorMask<S>;
    const WIDTH: usize = LANES;

    elementary!(ln u35::log, exp_m1 u10::expm1);

    #[inline(always)]
    fn exp(self) -> Self {
        let is_negative = self.less(Self::splat(0.0));
        let offset = Self::select(is_negative, Self::splat(64.0), Self::splat(-64.0));
        let undo = Self::select(is_negative, Self::splat(1.0 / TWO_TO_64), Self::splat(TWO_TO_64));
        Real::min(Real::max(self, Self::splat(-746.0)), Self::splat(710.0)).shifted_exp(offset)
            * undo
    }

    #[inline(always)]
    fn exp_of_minus_abs(self) -> Self {
        Real::max(-self.abs(), Self::splat(-746.0)).shifted_exp(Self::splat(64.0))
            * (1.0 / TWO_TO_64)
    }

    /// Corrects the rounding of `1 + self` to first order. The library's own `log1p` takes twice
    /// as long.
    #[inline(always)]
    fn ln_1p(self) -> Self {
        let rounded = self + 1.0;
        let correction = (self - (rounded - 1.0)) / rounded;
        rounded.ln() + Self::select(correction.finite(), correction, Self::splat(0.0))
    }

    #[inline(always)]
    fn splat(value: f64) -> Self {
        Self(f64x8::splat(S::supported(), value))
    }

    #[inline(always)]
    fn from_fn(mut function: impl FnMut(usize) -> f64) -> Self {
        let mut lanes = Lanes::ZERO;
        for lane in 0..LANES {
            lanes[lane] = function(lane);
        }
        Self::load(&lanes)
    }

    #[inline(always)]
    fn lane(self, lane: usize) -> f64 {
        self.0[lane]
    }

    #[inline(never)]
    fn outlined<T>(function: impl FnOnce() -> T) -> T {
        S::supported().vectorize(function)
    }

    #[inline(always)]
    fn less(self, other: Self) -> Self::Mask {
        VectorMask(self.0.simd_lt(other.0))
    }

    #[inline(always)]
    fn less_equal(self, other: Self) -> Self::Mask {
        VectorMask(self.0.simd_le(other.0))
    }

    #[inline(always)]
    fn equal(self, other: Self) -> Self::Mask {
        VectorMask(self.0.simd_eq(other.0))
    }

    #[inline(always)]
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
        Self(mask.0.select(yes.0, no.0))
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(self.0.mul_add(factor.0, addend.0))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self(self.0.abs())
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        Self(self.0.sqrt())
    }
}

impl<S: Backend> Wide for Vector<S> {
    #[inline(always)]
    fn load(lanes: &Lanes) -> Self {
        Self(f64x8::load_array_ref(S::supported(), &lanes.0))
    }

    #[inline(always)]
    fn store(self) -> Lanes {
        Lanes(self.0.to_array())
    }

    #[inline(always)]
    fn view(lanes: &[Lanes]) -> &[Self] {
        // SAFETY: `f64x8` documents the layout of `[f64; 8]` aligned to 64 bytes, as `Lanes` has.
        unsafe { std::slice::from_raw_parts(lanes.as_ptr().cast(), lanes.len()) }
    }

    #[inline(always)]
    fn view_mut(lanes: &mut [Lanes]) -> &mut [Self] {
        // SAFETY: as in `view`.
        unsafe { std::slice::from_raw_parts_mut(lanes.as_mut_ptr().cast(), lanes.len()) }
    }

    #[inline(always)]
    fn total(self) -> f64 {
        self.0.reduce_sum()
    }
}
