//! Long loops, cut into parts that spare threads can take.
//!
//! The cut depends on the program alone, and the parts' sums are joined in order, so results are
//! the same on any number of threads.
//!
//! The thread that wants the result works through the parts itself and only invites others. It
//! never waits inside rayon, where it could take up another batch's whole run, or a job that needs
//! a lock which it holds.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

use rustc_hash::FxHashMap;

use super::execute::{Machine, Value};
use super::program::{BLOCK, Program, Segment, Slot};
use crate::graph::{Op, Reduce};
use crate::lanes::Level;

/// A shorter part would be over before a sleeping thread woke.
const LEAST_ROWS: usize = 1 << 12;
const MOST_PARTS: usize = 128;
/// The copies to and from the parts may be this share of a loop's [cost](Program::cost).
const COPY_SHARE: f64 = 0.05;
/// The cost of copying one value.
const COPY_COST: f64 = 0.5;

/// What a part does with an array of the main memory.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Reads,
    ReadsRows,
    WritesRows,
    Adds,
    Maximises,
}

/// An array's offset in the main memory and in a part's.
struct Link {
    usage: Use,
    main: usize,
    own: usize,
    length: usize,
}

impl Link {
    fn has_rows(&self) -> bool {
        matches!(self.usage, Use::ReadsRows | Use::WritesRows)
    }

    /// Its places in both memories, for the part with these rows.
    fn places(&self, rows: &Range<usize>) -> (Range<usize>, Range<usize>) {
        let span = if self.has_rows() { rows.clone() } else { 0..self.length };
        (self.main + span.start..self.main + span.end, self.own..self.own + span.len())
    }
}

/// One loop as a program of its own, which each part runs in its own memory.
pub(super) struct Split {
    /// The loop's number among the main program's segments.
    pub segment: usize,
    rows: usize,
    part_rows: usize,
    links: Vec<Link>,
    program: Program,
}

impl Split {
    /// The finest split of a segment that is worth its copies, if any is.
    pub fn of(program: &Program, segment: usize) -> Option<Self> {
        let rows = program.segments[segment].rows;
        let most = (rows / LEAST_ROWS).min(MOST_PARTS).checked_ilog2()?;
        let allowance = || COPY_SHARE * program.cost_of(&program.segments[segment]);
        let mut splits = (1..=most).rev().map(|power| Self::new(program, segment, 1 << power));
        let mut split = splits.find(|split| COPY_COST * split.copies() as f64 <= allowance())?;
        split.program.tables = program.tables.clone();
        split.program.release_unused_tables();
        Some(split)
    }

    fn new(main: &Program, segment: usize, parts: usize) -> Self {
        let Segment { rows, instructions } = main.segments[segment].clone();
        let part_rows = rows.div_ceil(parts).next_multiple_of(BLOCK);
        let (mut program, mut links) = (Program::default(), Vec::new());
        let mut offsets = FxHashMap::default();
        for mut instruction in main.instructions[instructions].iter().cloned() {
            let op = instruction.op;
            // An array is first met as an output if the loop makes it.
            let mut relocate = |slot: &mut Slot, is_output: bool| {
                let usage = match (slot.is_block(), slot.advances(), is_output) {
                    (true, false, _) => None,
                    (true, true, true) => Some(Use::WritesRows),
                    (true, true, false) => Some(Use::ReadsRows),
                    (_, _, false) => Some(Use::Reads),
                    _ if op == Op::Reduce(Reduce::Shift) => Some(Use::Maximises),
                    _ => Some(Use::Adds),
                };
                let (main, own) = (slot.offset as usize, program.memory);
                let length = if slot.advances() { part_rows } else { slot.length as usize };
                slot.offset = *offsets.entry(*slot).or_insert_with(|| {
                    links.extend(usage.map(|usage| Link { usage, main, own, length }));
                    program.memory += length;
                    own as u32
                });
            };
            relocate(&mut instruction.output, true);
            instruction.arguments.iter_mut().for_each(|slot| relocate(slot, false));
            program.instructions.push(instruction);
        }
        Self { segment, rows, part_rows, links, program }
    }

    fn parts(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = (0..self.rows).step_by(self.part_rows);
        starts.map(|first| first..self.rows.min(first + self.part_rows))
    }

    /// The values that one run moves between the main memory and the parts.
    fn copies(&self) -> usize {
        self.parts().count() * self.links.iter().map(|link| link.length).sum::<usize>()
    }
}

#[derive(Debug)]
struct Part<T> {
    rows: Range<usize>,
    memory: Vec<T>,
    /// Set while it has its inputs and has not been run.
    due: Option<Level>,
}

impl<T: Value> Part<T> {
    fn run_if_due(&mut self, Split { program, .. }: &Split) {
        let Some(level) = self.due else { return };
        let segment =
            Segment { rows: self.rows.len(), instructions: 0..program.instructions.len() };
        T::execute(level, program, &[segment], self.rows.start, &mut self.memory, &mut Vec::new());
        self.due = None;
    }
}

/// The parts of one split loop, for one machine.
#[derive(Debug)]
pub(super) struct Parts<T>(Arc<[Mutex<Part<T>>]>);

impl<T: Value> Parts<T> {
    pub fn new(split: &Split) -> Self {
        let memory = || vec![T::from(0.0); split.program.memory];
        let part = |rows| Mutex::new(Part { rows, memory: memory(), due: None });
        Self(split.parts().map(part).collect())
    }

    /// Does to `memory` what the loop would.
    fn run(&self, level: Level, split: &Arc<Split>, memory: &mut [T]) {
        for mut part in self.0.iter().map(wait_for) {
            for link in &split.links {
                if let Use::Reads | Use::ReadsRows = link.usage {
                    let (main, own) = link.places(&part.rows);
                    part.memory[own].copy_from_slice(&memory[main]);
                }
            }
            part.due = Some(level);
        }
        // An invitation that no thread has taken up yet still stands, and holds a reference.
        for _ in Arc::strong_count(&self.0)..rayon::current_num_threads().min(self.0.len()) {
            let (parts, split) = (Arc::clone(&self.0), Arc::clone(split));
            // From the far end, so that each thread tends to keep the same rows in its cache.
            rayon::spawn(move || {
                parts.iter().rev().filter_map(take).for_each(|mut part| part.run_if_due(&split));
            });
        }
        self.0.iter().filter_map(take).for_each(|mut part| part.run_if_due(split));
        for mut part in self.0.iter().map(wait_for) {
            part.run_if_due(split);
            for link in &split.links {
                let (main, own) = link.places(&part.rows);
                let (main, own) = (&mut memory[main], &part.memory[own]);
                let pairs = T::numbers_mut(main).iter_mut().zip(T::numbers(own));
                match (link.usage, part.rows.start) {
                    (Use::Reads | Use::ReadsRows, _) => {}
                    (Use::WritesRows, _) | (_, 0) => pairs.for_each(|(main, own)| *main = *own),
                    (Use::Adds, _) => pairs.for_each(|(main, own)| *main += own),
                    (Use::Maximises, _) => pairs.for_each(|(main, own)| *main = main.max(*own)),
                }
            }
        }
    }
}

/// The part, unless another thread has it. A panic leaves a part due, so it spoils nothing.
fn take<T>(part: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    match part.try_lock() {
        Ok(part) => Some(part),
        Err(TryLockError::Poisoned(part)) => Some(part.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// Does not sleep, because waking can take longer than a part does.
fn wait_for<T>(part: &Mutex<T>) -> MutexGuard<'_, T> {
    loop {
        match take(part) {
            Some(part) => return part,
            None => std::thread::yield_now(),
        }
    }
}

impl<T: Value> Machine<T> {
    /// Runs a program that has split loops.
    #[inline(never)]
    pub(super) fn execute_in_parts(&mut self, level: Level, program: &Program) {
        let (Self { memory, scratch, parts }, mut next) = (self, 0);
        for (split, parts) in program.splits.iter().zip(parts) {
            T::execute(level, program, &program.segments[next..split.segment], 0, memory, scratch);
            parts.run(level, split, memory);
            next = split.segment + 1;
        }
        T::execute(level, program, &program.segments[next..], 0, memory, scratch);
    }
}
