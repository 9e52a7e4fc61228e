//! Sums over rows.

use std::cell::Cell;

use super::map::{Source, with_sources};
use super::{Array, add_to, fill, outlined};
use crate::graph::Reduce;
use crate::lanes::{Mask, Real};

/// A product of `RUN` values within this factor of 1 stays in range.
const SAFE_FACTOR: f64 = 1e18;
const RUN: usize = 16;

/// `output = reduce(a, b, c)`, joined with what it held if `carries_on`.
#[inline(always)]
pub(in crate::compile) fn reduce<R: Real>(
    reduce: Reduce,
    output: &Cell<R>,
    carries_on: bool,
    a: Array<'_, R>,
    b: Array<'_, R>,
    c: Array<'_, R>,
) {
    let value = match reduce {
        Reduce::Sum => sum(a, None),
        Reduce::Dot => sum(a, Some(b)),
        Reduce::SumLn => outlined!(sum_ln(a)),
        Reduce::SumLogAddExp => outlined!(sum_log_add_exp(a, b, c)),
        Reduce::Shift => {
            let mut largest = if carries_on { output.get() } else { R::splat(f64::NEG_INFINITY) };
            for value in a {
                largest = largest.max(value.get());
            }
            return output.set(largest);
        }
    };
    output.set(if carries_on { output.get() + value } else { value });
}

/// Four running sums hide the latency of an addition.
#[inline(always)]
fn sum<R: Real>(values: Array<'_, R>, factors: Option<Array<'_, R>>) -> R {
    let (chunks, rest) = values.as_chunks::<4>();
    let (factor_chunks, factor_rest) = factors.unwrap_or(values).as_chunks::<4>();
    let mut sums = [R::splat(0.0); 4];
    for (chunk, factor) in chunks.iter().zip(factor_chunks) {
        for index in 0..4 {
            let (value, factor, sum) = (chunk[index].get(), factor[index].get(), sums[index]);
            sums[index] = if factors.is_some() { value.mul_add(factor, sum) } else { value + sum };
        }
    }
    for (value, factor) in rest.iter().zip(factor_rest) {
        sums[0] += if factors.is_some() { value.get() * factor.get() } else { value.get() };
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

/// One logarithm of a product serves for many, in the lanes where the product cannot overflow.
#[inline(always)]
fn sum_ln<R: Real>(values: Array<'_, R>) -> R {
    let mut total = R::splat(0.0);
    for run in values.chunks(RUN) {
        let mut product = R::splat(1.0);
        let mut is_safe = product.equal(product);
        for value in run {
            let value = value.get();
            product *= value;
            is_safe = is_safe
                & value.less(R::splat(SAFE_FACTOR))
                & R::splat(1.0 / SAFE_FACTOR).less(value);
        }
        let mut part = product.ln();
        if (!is_safe).any() {
            let mut one_by_one = R::splat(0.0);
            for value in run {
                one_by_one += value.get().ln();
            }
            part = R::select(is_safe, part, one_by_one);
        }
        total += part;
    }
    total
}

/// `Σ max(a, b) - ln Π (1 - minor)`. Each factor is at least a half, so a block's product stays in
/// range; its complement is kept too, which has the digits when the product is near 1.
#[inline(always)]
fn sum_log_add_exp<R: Real>(a: Array<'_, R>, b: Array<'_, R>, minor: Array<'_, R>) -> R {
    let (length, mut total) = (minor.len(), R::splat(0.0));
    for start in (0..length).step_by(512) {
        let (mut product, mut complement) = (R::splat(1.0), R::splat(0.0));
        with_sources!(length, [a b] {
            for index in start..length.min(start + 512) {
                total += a.at(index).max(b.at(index));
                complement = product.mul_add(minor.at(index), complement);
                product = product.mul_add(-minor.at(index), product);
            }
        });
        total -= R::select(complement.less(R::splat(0.5)), (-complement).ln_1p(), product.ln());
    }
    total
}

/// Adds each value to its place. A run of equal places is summed in a register.
#[inline(always)]
pub(in crate::compile) fn scatter<R: Real>(
    output: Array<'_, R>,
    carries_on: bool,
    values: Array<'_, R>,
    places: &[u32],
) {
    if !carries_on {
        fill(output, 0.0);
    }
    let Some(&(mut current)) = places.first() else { return };
    let mut sum = R::splat(0.0);
    for (value, &place) in values.iter().zip(places) {
        if place != current {
            add_to(&output[current as usize], sum);
            (current, sum) = (place, R::splat(0.0));
        }
        sum += value.get();
    }
    add_to(&output[current as usize], sum);
}
