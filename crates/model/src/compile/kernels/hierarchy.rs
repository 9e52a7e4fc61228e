//! The change of variables of a [`Hierarchy`](crate::compile::Hierarchy), in one pass each way.

use super::map::{Source, with_sources};
use super::{Arguments, Array};
use crate::graph::Reduce;
use crate::lanes::Real;

/// From `ε`, the settings, `σ` and `μ`: the values `z`, the log Jacobian, and each `s`.
#[inline(always)]
pub(super) fn forward<R: Real>(arguments: Arguments<'_, R>, output: Array<'_, R>) {
    let (coordinates, spread, mean) = (arguments.get(0), arguments.get(2), arguments.get(3));
    let length = coordinates.len();
    let (precisions, pulls) = (&arguments.get(1)[..length], &arguments.get(1)[length..][..length]);
    let (standards, sds) = (&output[..length], &output[length + 1..][..length]);
    with_sources!(length, [spread mean] {
        for index in 0..length {
            let (precision, spread) = (precisions[index].get(), spread.at(index));
            let sd = precision.mul_add(spread * spread, R::splat(1.0)).sqrt().recip();
            let shift = precision.mul_add(-mean.at(index), pulls[index].get()) * spread;
            standards[index].set(sd.mul_add(shift, coordinates[index].get()) * sd);
            sds[index].set(sd);
        }
    });
    super::reduce(Reduce::SumLn, &output[length], false, sds, sds, sds);
}

/// The adjoints of `ε`, `σ` and `μ`. The place for that of the settings is left alone.
#[inline(always)]
pub(super) fn adjoint<R: Real>(arguments: Arguments<'_, R>, output: Array<'_, R>) {
    let (coordinates, spread, mean) = (arguments.get(0), arguments.get(2), arguments.get(3));
    let length = coordinates.len();
    let (precisions, pulls) = (&arguments.get(1)[..length], &arguments.get(1)[length..][..length]);
    let (sds, slopes) = (&arguments.get(4)[length + 1..][..length], &arguments.get(5)[..length]);
    let (of_jacobian, of_coordinates) = (arguments.get(5)[length].get(), &output[..length]);
    let (of_spread, of_mean) = output[3 * length..].split_at(spread.len());
    let mut sums = [R::splat(0.0); 2];
    with_sources!(length, [spread mean] {
        for index in 0..length {
            let (precision, spread) = (precisions[index].get(), spread.at(index));
            let (sd, pull) = (sds[index].get(), precision.mul_add(-mean.at(index), pulls[index].get()));
            let of_coordinate = slopes[index].get() * sd;
            // Minus the derivative of `ln s` in `σ`.
            let decay = precision * spread * sd * sd;
            let stretched = (sd * spread * 2.0).mul_add(pull, coordinates[index].get());
            let shares = [
                of_coordinate * sd * pull - of_coordinate.mul_add(stretched, of_jacobian) * decay,
                -slopes[index].get() * decay,
            ];
            of_coordinates[index].set(of_coordinate);
            for (side, target) in [of_spread, of_mean].into_iter().enumerate() {
                sums[side] += shares[side];
                target[index.min(target.len() - 1)].set(if target.len() == 1 { sums[side] } else { shares[side] });
            }
        }
    });
}
