//! SIMD lanes: one pass over a model evaluates [`LANES`] positions.
//!
//! Write the density once, generic over [`Real`], and wrap it with [`OnLanes`]. It then runs with
//! the widest instructions the CPU has, chosen at run time.
//!
//! ```
//! use tercet_model::lanes::{LaneDensity, OnLanes, Real};
//! use tercet_model::LogDensity;
//!
//! #[derive(Clone)]
//! struct Logistic;
//!
//! impl LaneDensity for Logistic {
//!     fn dim(&self) -> usize {
//!         1
//!     }
//!
//!     #[inline(always)]
//!     fn evaluate<R: Real>(&self, x: &[R], gradient: &mut [R]) -> R {
//!         gradient[0] = x[0].logistic() * -2.0 + 1.0;
//!         x[0] - x[0].softplus() * 2.0
//!     }
//! }
//!
//! assert!(OnLanes(Logistic).has_lanes());
//! ```
//!
//! Code gets the wide instructions only where it is inlined into the dispatch, so mark every
//! function of a `Real` with `#[inline(always)]` and prefer `for` loops to iterator closures.
//! Without that it is right but slow.

mod matrix;
mod real;
mod wide;

use std::ops::{Index, IndexMut};

pub use matrix::{Columns, cells};
pub use real::{Mask, Real};
pub use wide::{Kernel, Level, Wide};

use crate::density::{DensityError, LogDensity};

/// The positions in a batch: one AVX-512 register, two of AVX2 or four of NEON.
pub const LANES: usize = 8;

/// One number for each position in a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C, align(64))]
pub struct Lanes(pub [f64; LANES]);

impl Lanes {
    /// Zero in every lane.
    pub const ZERO: Self = Self::splat(0.0);

    /// The same value in every lane.
    pub const fn splat(value: f64) -> Self {
        Self([value; LANES])
    }

    /// The same memory as plain numbers, lane fastest.
    #[inline(always)]
    #[expect(unsafe_code, reason = "a copy would cost as much as a small gradient")]
    pub fn flatten(lanes: &[Self]) -> &[f64] {
        // SAFETY: `Lanes` is `LANES` numbers without padding.
        unsafe { std::slice::from_raw_parts(lanes.as_ptr().cast(), lanes.len() * LANES) }
    }

    /// The same memory as plain numbers, lane fastest.
    #[inline(always)]
    #[expect(unsafe_code, reason = "a copy would cost as much as a small gradient")]
    pub fn flatten_mut(lanes: &mut [Self]) -> &mut [f64] {
        // SAFETY: `Lanes` is `LANES` numbers without padding.
        unsafe { std::slice::from_raw_parts_mut(lanes.as_mut_ptr().cast(), lanes.len() * LANES) }
    }
}

impl From<f64> for Lanes {
    fn from(value: f64) -> Self {
        Self::splat(value)
    }
}

impl Index<usize> for Lanes {
    type Output = f64;

    #[inline(always)]
    fn index(&self, lane: usize) -> &f64 {
        &self.0[lane]
    }
}

impl IndexMut<usize> for Lanes {
    #[inline(always)]
    fn index_mut(&mut self, lane: usize) -> &mut f64 {
        &mut self.0[lane]
    }
}

/// A hand-written density that works on one number or on lanes; see the [module](self).
pub trait LaneDensity {
    /// The number of coordinates.
    fn dim(&self) -> usize;

    /// Returns the log density and overwrites `gradient`. Mark it `#[inline(always)]`.
    fn evaluate<R: Real>(&self, position: &[R], gradient: &mut [R]) -> R;

    /// As [`LogDensity::names`].
    fn names(&self) -> Vec<String> {
        crate::density::default_names(self.dim())
    }

    /// As [`LogDensity::constrain`].
    fn constrain(&self, position: &[f64], values: &mut [f64]) -> Result<(), DensityError> {
        crate::density::report_position(position, values)
    }
}

/// A [`LaneDensity`] as a [`LogDensity`] whose batches run on SIMD lanes.
#[derive(Clone, Debug)]
pub struct OnLanes<D>(pub D);

impl<D: LaneDensity> LogDensity for OnLanes<D> {
    fn dim(&self) -> usize {
        self.0.dim()
    }

    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, DensityError> {
        Ok(self.0.evaluate(position, gradient))
    }

    fn names(&self) -> Vec<String> {
        self.0.names()
    }

    fn constrain(&mut self, position: &[f64], values: &mut [f64]) -> Result<(), DensityError> {
        self.0.constrain(position, values)
    }

    fn has_lanes(&self) -> bool {
        true
    }

    fn log_density_batch(
        &mut self,
        positions: &[Lanes],
        gradients: &mut [Lanes],
    ) -> Result<Lanes, DensityError> {
        struct Batch<'a, D>(&'a D, &'a [Lanes], &'a mut [Lanes]);

        impl<D: LaneDensity> Kernel for Batch<'_, D> {
            type Output = Lanes;

            #[inline(always)]
            fn run<R: Wide>(self) -> Lanes {
                self.0.evaluate(R::view(self.1), R::view_mut(self.2)).store()
            }
        }

        Ok(Level::best().run(Batch(&self.0, positions, gradients)))
    }
}
