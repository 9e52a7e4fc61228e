//! The Gamma distribution, and its role as the conditional of a precision.

use rand::Rng;
use statrs::function::gamma::digamma;

use super::error::{Result, check_above};
use super::moments::Moments;
use crate::random::sample_ln_gamma;

/// The distribution with density proportional to `x^(shape − 1)·exp(−rate·x)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gamma {
    shape: f64,
    rate: f64,
}

impl Gamma {
    /// The constant density on positive numbers, which is improper until it is given data.
    pub(super) const CONSTANT: Self = Self { shape: 1.0, rate: 0.0 };

    /// From a positive shape and rate.
    #[inline]
    pub fn new(shape: f64, rate: f64) -> Result<Self> {
        check_above("Gamma shape", 0.0, shape)?;
        check_above("Gamma rate", 0.0, rate)?;
        Ok(Self { shape, rate })
    }

    /// From a positive shape and scale, which is one over the rate.
    pub fn from_scale(shape: f64, scale: f64) -> Result<Self> {
        check_above("Gamma scale", 0.0, scale)?;
        Self::new(shape, scale.recip())
    }

    /// The conditional of a precision with this prior, given `count` Gaussian values whose
    /// deviations from their means have the sum of squares `squares`.
    #[inline]
    pub fn given(&self, count: f64, squares: f64) -> Result<Self> {
        Self::new(self.shape + 0.5 * count, self.rate + 0.5 * squares)
    }

    /// The conditional of a precision that all coordinates of `data` share, when their mean is the
    /// data's own. Without a `prior`, the prior is constant.
    pub fn given_centred(prior: Option<Self>, data: &Moments) -> Result<Self> {
        let prior = prior.map_or_else(|| data.check_spread().map(|()| Self::CONSTANT), Ok)?;
        prior.given(data.count() as f64 * data.dim() as f64, data.scatter().diagonal().sum())
    }

    /// The shape.
    pub fn shape(&self) -> f64 {
        self.shape
    }

    /// The rate.
    pub fn rate(&self) -> f64 {
        self.rate
    }

    /// One over the rate.
    pub fn scale(&self) -> f64 {
        self.rate.recip()
    }

    /// The mean.
    pub fn mean(&self) -> f64 {
        self.shape / self.rate
    }

    /// The variance.
    pub fn variance(&self) -> f64 {
        self.mean() / self.rate
    }

    /// The mean of the logarithm.
    pub fn mean_ln(&self) -> f64 {
        digamma(self.shape) - self.rate.ln()
    }

    /// The logarithm of the integral of the unnormalised density.
    pub(super) fn ln_normalizer(&self) -> f64 {
        libm::lgamma(self.shape) - self.shape * self.rate.ln()
    }

    /// The log density at `value`; `-inf` unless that is positive.
    pub fn ln_density(&self, value: f64) -> f64 {
        if value <= 0.0 { f64::NEG_INFINITY } else { self.ln_density_from(value, value.ln()) }
    }

    /// The mean of this log density under `other`.
    pub fn expected_ln_density(&self, other: &Self) -> f64 {
        self.ln_density_from(other.mean(), other.mean_ln())
    }

    fn ln_density_from(&self, value: f64, ln_value: f64) -> f64 {
        (self.shape - 1.0) * ln_value - self.rate * value - self.ln_normalizer()
    }

    /// The differential entropy.
    pub fn entropy(&self) -> f64 {
        -self.expected_ln_density(self)
    }

    /// A draw. One too small for `f64` is rounded up to the least normal number rather than down
    /// to zero, so that a precision drawn for an empty group leaves a finite variance.
    #[inline]
    pub fn draw<R: Rng + ?Sized>(&self, rng: &mut R) -> f64 {
        (sample_ln_gamma(self.shape, rng) - self.rate.ln()).exp().max(f64::MIN_POSITIVE)
    }
}
