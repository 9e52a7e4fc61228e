//! The hidden-Markov marginal and its derivatives, by the scaled forward-backward algorithm.

use super::{Arguments, Array, add_to, fill};
use crate::graph::Reduce;
use crate::lanes::Real;

/// The size of the operation's result: the log likelihood, its derivatives, and scratch space.
pub(crate) fn hidden_markov_size(states: usize, steps: usize) -> usize {
    1 + states * (1 + states + steps) + states * (steps + 2) + steps
}

#[inline(always)]
pub(super) fn marginal<R: Real>(arguments: Arguments<'_, R>, output: Array<'_, R>) {
    // A literal count lets the compiler unroll the loops over states.
    match arguments.slots.len() - 2 {
        2 => with_states(2, arguments, output),
        states => with_states(states, arguments, output),
    }
}

#[inline(always)]
fn with_states<R: Real>(states: usize, arguments: Arguments<'_, R>, output: Array<'_, R>) {
    let (initial, transition) = (&arguments.get(0)[..states], &arguments.get(1)[..states * states]);
    let steps = arguments.get(2).len();
    let (of_initial, rest) = output[1..].split_at(states);
    let (of_transition, rest) = rest.split_at(states * states);
    let (of_emissions, rest) = rest.split_at(states * steps);
    let (scaled, rest) = rest.split_at(states * steps);
    let (evidence, rest) = rest.split_at(steps);
    let (message, next) = (&rest[..states], &rest[states..][..states]);

    // Each step's emissions over the largest of them.
    let mut total = R::splat(0.0);
    for (time, scaled) in scaled.chunks_exact(states).enumerate() {
        let mut largest = R::splat(f64::MIN);
        for state in 0..states {
            largest = largest.max(arguments.get(2 + state)[time].get());
        }
        for (state, scaled) in scaled.iter().enumerate() {
            scaled.set((arguments.get(2 + state)[time].get() - largest).exp());
        }
        total += largest;
    }

    // Forwards. The filtered probabilities wait where the emissions' derivatives will go.
    for state in 0..states {
        message[state].set(initial[state].get());
    }
    for (time, scaled) in scaled.chunks_exact(states).enumerate() {
        let mut sum = R::splat(0.0);
        for state in 0..states {
            next[state].set(message[state].get() * scaled[state].get());
            sum += next[state].get();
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
    output[0].set(total);
    super::reduce(Reduce::SumLn, &output[0], true, evidence, evidence, evidence);

    // Backwards, with `message` as the derivative in the next step's predicted probabilities.
    fill(of_transition, 0.0);
    fill(message, 0.0);
    for (time, scaled) in scaled.chunks_exact(states).enumerate().rev() {
        for from in 0..states {
            let filtered = of_emissions[from * steps + time].get();
            let mut future = R::splat(f64::from(time + 1 == steps));
            for state in 0..states {
                future =
                    message[state].get().mul_add(transition[state * states + from].get(), future);
                add_to(&of_transition[state * states + from], filtered * message[state].get());
            }
            of_emissions[from * steps + time].set(filtered * future);
            next[from].set(scaled[from].get() * future);
        }
        for state in 0..states {
            message[state].set(next[state].get());
        }
    }
    for state in 0..states {
        of_initial[state].set(message[state].get());
    }
}
