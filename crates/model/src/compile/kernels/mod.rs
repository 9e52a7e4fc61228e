//! What each instruction computes, once for plain numbers and lanes alike.

mod custom;
mod hidden_markov;
mod hierarchy;
mod map;
mod matrix;
mod recurrence;
mod reduce;
mod special;

use std::cell::Cell;

pub(crate) use hidden_markov::hidden_markov_size;
pub(super) use map::{map, map_one};
pub(super) use matrix::{product, transposed_product};
pub(super) use reduce::{reduce, scatter};

use super::program::Slot;
use crate::graph::{Op, Tables, Whole};
use crate::lanes::Real;
use crate::transform::{CholeskyFactor, CorrelationFactor, Ordered, Simplex, Transform};

type Array<'a, R> = &'a [Cell<R>];

/// The arguments of an instruction that takes its arrays whole.
#[derive(Clone, Copy)]
pub(super) struct Arguments<'a, R> {
    pub memory: Array<'a, R>,
    pub slots: &'a [Slot],
}

impl<'a, R> Arguments<'a, R> {
    #[inline(always)]
    fn get(&self, index: usize) -> Array<'a, R> {
        &self.memory[self.slots[index].range()]
    }
}

#[inline(always)]
fn fill<R: Real>(array: Array<'_, R>, value: f64) {
    for cell in array {
        cell.set(R::splat(value));
    }
}

#[inline(always)]
fn add_to<R: Real>(cell: &Cell<R>, value: R) {
    cell.set(cell.get() + value);
}

/// Runs `$body` out of line, with the instructions of `R`.
macro_rules! outlined {
    ($body:expr) => {
        R::outlined(
            #[inline(always)]
            || $body,
        )
    };
}
use outlined;

#[inline(always)]
pub(super) fn whole<R: Real>(
    op: Op,
    tables: &Tables,
    arguments: Arguments<'_, R>,
    output: Array<'_, R>,
    scratch: &mut Vec<f64>,
) {
    let (whole, is_adjoint) = match op {
        Op::Assemble { starts, is_tiled } => {
            if !is_tiled {
                fill(output, 0.0);
            }
            for (index, &start) in tables.indices[starts as usize].iter().enumerate() {
                for (place, value) in output[start as usize..].iter().zip(arguments.get(index)) {
                    place.set(if is_tiled { value.get() } else { place.get() + value.get() });
                }
            }
            return;
        }
        Op::Whole(whole) => (whole, false),
        Op::Adjoint(whole) => (whole, true),
        // The rest are not instructions.
        _ => return fill(output, f64::NAN),
    };
    let first = || arguments.get(0);
    match (whole, is_adjoint) {
        (Whole::MatrixProduct { rows, transposed, inner }, _) => outlined!(matrix::multiply(
            [first(), arguments.get(1)],
            transposed,
            (rows as usize, inner as usize),
            output
        )),
        (Whole::Cholesky, false) => outlined!(matrix::cholesky(first(), output)),
        (Whole::Cholesky, true) => {
            outlined!(matrix::cholesky_adjoint(arguments.get(1), arguments.get(2), output))
        }
        (Whole::Solve { transposed }, _) => {
            outlined!(matrix::solve(first(), arguments.get(1), transposed, output))
        }
        (Whole::Recurrence, false) => outlined!(recurrence::forward(arguments, output)),
        (Whole::Recurrence, true) => outlined!(recurrence::adjoint(arguments, output)),
        (Whole::Hierarchy, false) => outlined!(hierarchy::forward(arguments, output)),
        (Whole::Hierarchy, true) => outlined!(hierarchy::adjoint(arguments, output)),
        (Whole::HiddenMarkov, _) => outlined!(hidden_markov::marginal(arguments, output)),
        (Whole::Custom(number), _) => {
            custom::apply(
                &*tables.operations[number as usize],
                is_adjoint,
                arguments,
                output,
                scratch,
            );
        }
        (Whole::Ordered, _) => outlined!(transform(Ordered, None, is_adjoint, arguments, output)),
        (Whole::Simplex(size), _) => {
            outlined!(transform(Simplex, Some(size as usize), is_adjoint, arguments, output))
        }
        (Whole::CholeskyFactor, _) => {
            outlined!(transform(CholeskyFactor, None, is_adjoint, arguments, output))
        }
        (Whole::CorrelationFactor, _) => {
            outlined!(transform(CorrelationFactor, None, is_adjoint, arguments, output))
        }
    }
}

/// Applies a transform to each `block` of values, or to all at once. Its adjoint takes the log
/// Jacobian to be a plain term of the total, as it always is.
#[inline(always)]
#[expect(
    unsafe_code,
    reason = "transforms take slices, and copies would need scratch for each type"
)]
fn transform<R: Real>(
    transform: impl Transform,
    block: Option<usize>,
    is_adjoint: bool,
    arguments: Arguments<'_, R>,
    output: Array<'_, R>,
) {
    // SAFETY: `Cell<R>` has the layout of `R`. An instruction's output never overlaps its
    // arguments, and nothing else touches the memory while these slices live.
    let read = |index: usize| unsafe { &*(std::ptr::from_ref(arguments.get(index)) as *const [R]) };
    let output = unsafe {
        &mut *std::ptr::slice_from_raw_parts_mut(output.as_ptr() as *mut R, output.len())
    };

    let count = if is_adjoint { read(1).len() } else { output.len() } - 1;
    let size = block.unwrap_or(count).max(1);
    let (free, mut log_jacobian) = (transform.free_len(size), R::splat(0.0));
    for block in 0..count / size {
        let (coordinates, values) =
            (block * free..(block + 1) * free, block * size..(block + 1) * size);
        if is_adjoint {
            let (own, slopes) = (&read(1)[values.clone()], &read(2)[values]);
            transform.pull_back(
                &read(0)[coordinates.clone()],
                own,
                slopes,
                &mut output[coordinates],
            );
        } else {
            log_jacobian += transform.constrain(&read(0)[coordinates], &mut output[values]);
        }
    }
    if !is_adjoint {
        output[count] = log_jacobian;
    }
}
