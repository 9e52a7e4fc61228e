//! The hidden-Markov marginal and its derivatives, by the scaled forward-backward algorithm.

use std::cell::Cell;

use super::{Arguments, Array, add_to, fill};
use crate::graph::Reduce;
use crate::lanes::{Mask, Real};

/// Below this a step's scaled evidence is near enough to underflow to be scaled afresh.
const LEAST_EVIDENCE: f64 = 1e-200;

/// The values that each step of either pass reads and writes.
const fn working_size(states: usize) -> usize {
    2 * states * (1 + states)
}

/// The size of the operation's result: the log likelihood, its derivatives, and scratch space.
pub(crate) fn hidden_markov_size(states: usize, steps: usize) -> usize {
    1 + states * (1 + states + steps) + (states + 1) * steps + working_size(states)
}

#[inline(always)]
pub(super) fn marginal<R: Real>(arguments: Arguments<'_, R>, output: Array<'_, R>) {
    let states = arguments.slots.len() - 2;
    let (output, working) = output.split_at(output.len() - working_size(states));
    // With a literal count and local working values, each pass's recursion stays in registers.
    let mut local = [R::splat(0.0); working_size(3)];
    let local = Cell::from_mut(&mut local[..]).as_slice_of_cells();
    match states {
        2 => with_states(2, arguments, output, local),
        3 => with_states(3, arguments, output, local),
        _ => with_states(states, arguments, output, working),
    }
}

#[inline(always)]
fn copy<R: Real>(count: usize, source: Array<'_, R>, target: Array<'_, R>) {
    for index in 0..count {
        target[index].set(source[index].get());
    }
}

/// Writes each state's probability times its emission, and returns their sum.
#[inline(always)]
fn weigh<R: Real>(predicted: Array<'_, R>, emissions: Array<'_, R>, joint: Array<'_, R>) -> R {
    // Adding to negative zero changes nothing, so the first addition is free.
    let mut sum = R::splat(-0.0);
    for (state, joint) in joint.iter().enumerate() {
        joint.set(predicted[state].get() * emissions[state].get());
        sum += joint.get();
    }
    sum
}

#[inline(always)]
fn with_states<R: Real>(
    states: usize,
    arguments: Arguments<'_, R>,
    output: Array<'_, R>,
    working: Array<'_, R>,
) {
    let (steps, pairs) = (arguments.get(2).len(), states * states);
    let (of_emissions, rest) = output[1 + states + pairs..].split_at(states * steps);
    let (scaled, evidence) = rest.split_at(states * steps);
    let (message, rest) = working.split_at(states);
    let (next, rest) = rest.split_at(states);
    let (transition, of_transition) = rest[..2 * pairs].split_at(pairs);
    copy(pairs, arguments.get(1), transition);

    // Each step's emissions over the largest of them.
    fill(evidence, f64::MIN);
    for state in 0..states {
        for (largest, emission) in evidence.iter().zip(arguments.get(2 + state)) {
            largest.set(largest.get().max(emission.get()));
        }
    }
    for state in 0..states {
        let emissions = arguments.get(2 + state).iter().zip(evidence);
        for (scaled, (emission, largest)) in scaled.chunks_exact(states).zip(emissions) {
            scaled[state].set((emission.get() - largest.get()).exp_of_minus_abs());
        }
    }
    super::reduce(Reduce::Sum, &output[0], false, evidence, evidence, evidence);

    // Forwards. The filtered probabilities wait where the emissions' derivatives will go.
    copy(states, arguments.get(0), message);
    for (time, scaled) in scaled.chunks_exact(states).enumerate() {
        let mut sum = weigh(message, scaled, next);
        let is_lost = sum.less(R::splat(LEAST_EVIDENCE));
        if is_lost.any() {
            // The state that fits best is all but impossible, so scale by the best of the others.
            let mut best = R::splat(f64::MIN);
            for (state, predicted) in message.iter().enumerate() {
                best = best.max(arguments.get(2 + state)[time].get() + predicted.get().ln());
            }
            for (state, scaled) in scaled.iter().enumerate() {
                let rescaled =
                    (arguments.get(2 + state)[time].get() - best).exp().min(R::splat(1e250));
                scaled.set(R::select(is_lost, rescaled, scaled.get()));
            }
            add_to(&output[0], R::select(is_lost, best - evidence[time].get(), R::splat(0.0)));
            sum = weigh(message, scaled, next);
        }
        evidence[time].set(sum);
        let inverse = sum.recip();
        for state in 0..states {
            let mut predicted = R::splat(0.0);
            for from in 0..states {
                predicted =
                    next[from].get().mul_add(transition[state * states + from].get(), predicted);
            }
            message[state].set(predicted * inverse);
            of_emissions[state * steps + time].set(next[state].get() * inverse);
            scaled[state].set(scaled[state].get() * inverse);
        }
    }
    super::reduce(Reduce::SumLn, &output[0], true, evidence, evidence, evidence);

    // Backwards, with `message` as the derivative in the next step's predicted probabilities.
    fill(of_transition, 0.0);
    fill(message, 0.0);
    let mut last = R::splat(1.0);
    for (time, scaled) in scaled.chunks_exact(states).enumerate().rev() {
        for from in 0..states {
            let (filtered, mut future) = (of_emissions[from * steps + time].get(), last);
            for state in 0..states {
                future =
                    message[state].get().mul_add(transition[state * states + from].get(), future);
                add_to(&of_transition[state * states + from], filtered * message[state].get());
            }
            of_emissions[from * steps + time].set(filtered * future);
            next[from].set(scaled[from].get() * future);
        }
        copy(states, next, message);
        last = R::splat(0.0);
    }
    copy(states, message, &output[1..]);
    copy(pairs, of_transition, &output[1 + states..]);
}
