//! Calls a user's operation, one lane at a time.

use smallvec::SmallVec;

use super::{Arguments, Array};
use crate::builder::Operation;
use crate::lanes::Real;

/// Operations with more arguments than this allocate on each call.
const INLINE_ARGUMENTS: usize = 16;

pub(super) fn apply<R: Real>(
    operation: &dyn Operation,
    is_adjoint: bool,
    arguments: Arguments<'_, R>,
    output: Array<'_, R>,
    scratch: &mut Vec<f64>,
) {
    let sizes = || arguments.slots.iter().map(|slot| slot.length as usize);
    let inputs: usize = sizes().sum();
    scratch.clear();
    scratch.resize(inputs + R::WIDTH * output.len(), 0.0);
    let (input, results) = scratch.split_at_mut(inputs);
    for (lane, result) in results.chunks_exact_mut(output.len().max(1)).enumerate() {
        let values = (0..arguments.slots.len()).flat_map(|index| arguments.get(index));
        input.iter_mut().zip(values).for_each(|(place, value)| *place = value.get().lane(lane));
        let mut rest = &*input;
        let parts: SmallVec<[&[f64]; INLINE_ARGUMENTS]> =
            sizes().filter_map(|size| rest.split_off(..size)).collect();
        if let ([own @ .., value, slopes], true) = (&parts[..], is_adjoint) {
            let mut rest = result;
            let mut gradients: SmallVec<[&mut [f64]; INLINE_ARGUMENTS]> =
                own.iter().filter_map(|argument| rest.split_off_mut(..argument.len())).collect();
            operation.backward(own, value, slopes, &mut gradients);
        } else {
            operation.forward(&parts, result);
        }
    }
    super::outlined!(for (index, place) in output.iter().enumerate() {
        place.set(R::from_fn(|lane| results[lane * output.len() + index]));
    });
}
