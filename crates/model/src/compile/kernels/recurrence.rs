//! The linear recurrence and its adjoint, which is the same recurrence run backwards.

use super::{Arguments, Array, add_to, fill};
use crate::lanes::Real;

/// A coefficient's place at step `time`.
#[inline(always)]
fn place<R>(coefficient: Array<'_, R>, time: usize) -> usize {
    time.min(coefficient.len() - 1)
}

#[inline(always)]
pub(super) fn forward<R: Real>(arguments: Arguments<'_, R>, states: Array<'_, R>) {
    let (input, order) = (arguments.get(0), arguments.slots.len() - 1);
    if let (1, [coefficient]) = (order, arguments.get(order)) {
        // The common case keeps its state in a register.
        let (coefficient, mut state) = (coefficient.get(), R::splat(0.0));
        for (output, input) in states.iter().zip(input) {
            state = state.mul_add(coefficient, input.get());
            output.set(state);
        }
        return;
    }
    for (time, output) in states.iter().enumerate() {
        let mut state = input[time].get();
        for lag in (1..=order.min(time)).rev() {
            let coefficient = arguments.get(lag);
            state = states[time - lag]
                .get()
                .mul_add(coefficient[place(coefficient, time)].get(), state);
        }
        output.set(state);
    }
}

#[inline(always)]
pub(super) fn adjoint<R: Real>(arguments: Arguments<'_, R>, output: Array<'_, R>) {
    let order = arguments.slots.len() - 3;
    let (states, slopes) = (arguments.get(order + 1), arguments.get(order + 2));
    let (of_input, mut rest) = output.split_at(states.len());
    if let (1, [coefficient]) = (order, arguments.get(order)) {
        let (coefficient, mut carried, mut sum) = (coefficient.get(), R::splat(0.0), R::splat(0.0));
        for ((output, slope), state) in of_input.iter().zip(slopes).zip(states).rev() {
            sum = carried.mul_add(state.get(), sum);
            carried = carried.mul_add(coefficient, slope.get());
            output.set(carried);
        }
        return rest[0].set(sum);
    }
    for time in (0..states.len()).rev() {
        let mut carried = slopes[time].get();
        for lag in (1..=order.min(states.len() - 1 - time)).rev() {
            let coefficient = arguments.get(lag);
            carried = of_input[time + lag]
                .get()
                .mul_add(coefficient[place(coefficient, time + lag)].get(), carried);
        }
        of_input[time].set(carried);
    }
    fill(rest, 0.0);
    for lag in 1..=order {
        let own;
        (own, rest) = rest.split_at(arguments.get(lag).len());
        for time in lag..states.len() {
            add_to(&own[place(own, time)], of_input[time].get() * states[time - lag].get());
        }
    }
}
