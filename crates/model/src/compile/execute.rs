//! Runs programs, on lanes or on plain numbers.

use std::cell::Cell;
use std::ops::Range;

use smallvec::SmallVec;

use super::kernels;
use super::program::{BLOCK, Instruction, Program, Segment, Slot};
use super::split::Parts;
use crate::graph::{NodeId, Nodes, Op, Tables};
use crate::lanes::{Kernel, Lanes, Level, Real, Wide, cells};

/// The memory in which one thread runs one program. `T` is `f64` or [`Lanes`].
#[derive(Debug, Default)]
pub(crate) struct Machine<T> {
    pub(super) memory: Vec<T>,
    /// For users' operations, which take one lane at a time.
    pub(super) scratch: Vec<f64>,
    /// For each split loop.
    pub(super) parts: Vec<Parts<T>>,
}

/// A copy starts empty, and is set up when it is first used.
impl<T> Clone for Machine<T> {
    fn clone(&self) -> Self {
        Self { memory: Vec::new(), scratch: Vec::new(), parts: Vec::new() }
    }
}

impl<T: Value> Machine<T> {
    #[inline(always)]
    fn execute(&mut self, level: Level, program: &Program) {
        match self.parts.is_empty() {
            true => T::execute(
                level,
                program,
                &program.segments,
                0,
                &mut self.memory,
                &mut self.scratch,
            ),
            false => self.execute_in_parts(level, program),
        }
    }

    /// Writes the input. `settings` follow it, and are read only on the first call.
    #[inline(always)]
    fn load(&mut self, program: &Program, input: &[T], settings: &[f64]) {
        if self.memory.is_empty() {
            self.set_up(program, input.len(), settings);
        }
        self.memory[..input.len()].copy_from_slice(input);
    }

    #[cold]
    fn set_up(&mut self, program: &Program, inputs: usize, settings: &[f64]) {
        self.memory = vec![T::from(0.0); program.memory];
        self.parts = program.splits.iter().map(|split| Parts::new(split)).collect();
        let arrays = program.arrays.iter().map(|(offset, data)| (*offset, data.values()));
        let numbers =
            program.numbers.iter().map(|(offset, value)| (*offset, std::slice::from_ref(value)));
        for (offset, values) in arrays.chain(numbers).chain([(inputs, settings)]) {
            self.memory[offset..]
                .iter_mut()
                .zip(values)
                .for_each(|(place, &value)| *place = value.into());
        }
    }

    /// The output with this number, from the last run.
    pub fn output(&self, program: &Program, index: usize) -> &[T] {
        &self.memory[program.outputs[index].range()]
    }

    /// Writes the outputs from number `first` on, end to end.
    #[inline(always)]
    pub fn read(&self, program: &Program, first: usize, mut results: &mut [T]) {
        for slot in &program.outputs[first..] {
            let part;
            (part, results) = results.split_at_mut(slot.length as usize);
            match part {
                [single] => *single = self.memory[slot.offset as usize],
                _ => part.copy_from_slice(&self.memory[slot.range()]),
            }
        }
    }
}

impl Machine<f64> {
    /// Runs with only these parts of the input written anew.
    pub fn run_on_parts(&mut self, program: &Program, input: &[f64], parts: &[Range<usize>]) {
        self.load(program, &[], &[]);
        parts
            .iter()
            .for_each(|part| self.memory[part.clone()].copy_from_slice(&input[part.clone()]));
        self.execute(Level::BASELINE, program);
    }

    pub fn run(&mut self, program: &Program, input: &[f64], settings: &[f64]) {
        self.load(program, input, settings);
        self.execute(Level::BASELINE, program);
    }
}

impl Machine<Lanes> {
    pub fn run(&mut self, level: Level, program: &Program, input: &[Lanes], settings: &[f64]) {
        self.load(program, input, settings);
        self.execute(level, program);
    }
}

/// What a machine's memory holds.
pub(crate) trait Value: Copy + From<f64> + Send + 'static {
    fn numbers(values: &[Self]) -> &[f64];
    fn numbers_mut(values: &mut [Self]) -> &mut [f64];

    /// Runs `segments`, whose rows are those of the data from `first_row` on.
    fn execute(
        level: Level,
        program: &Program,
        segments: &[Segment],
        first_row: usize,
        memory: &mut [Self],
        scratch: &mut Vec<f64>,
    );
}

impl Value for f64 {
    fn numbers(values: &[Self]) -> &[f64] {
        values
    }

    fn numbers_mut(values: &mut [Self]) -> &mut [f64] {
        values
    }

    #[inline(never)]
    fn execute(
        _: Level,
        program: &Program,
        segments: &[Segment],
        first_row: usize,
        memory: &mut [Self],
        scratch: &mut Vec<f64>,
    ) {
        run(program, segments, first_row, cells(memory), scratch);
    }
}

impl Value for Lanes {
    fn numbers(values: &[Self]) -> &[f64] {
        Self::flatten(values)
    }

    fn numbers_mut(values: &mut [Self]) -> &mut [f64] {
        Self::flatten_mut(values)
    }

    #[inline(never)]
    fn execute(
        level: Level,
        program: &Program,
        segments: &[Segment],
        first_row: usize,
        memory: &mut [Self],
        scratch: &mut Vec<f64>,
    ) {
        struct Run<'a>(&'a Program, &'a [Segment], usize, &'a mut [Lanes], &'a mut Vec<f64>);

        impl Kernel for Run<'_> {
            type Output = ();

            #[inline(always)]
            fn run<R: Wide>(self) {
                run(self.0, self.1, self.2, cells(R::view_mut(self.3)), self.4);
            }
        }

        level.run(Run(program, segments, first_row, memory, scratch));
    }
}

/// Leaves in the first `size` places of `memory` the result of `op` on constant nodes.
pub(super) fn fold(
    nodes: &Nodes,
    op: Op,
    arguments: &[NodeId],
    size: usize,
    memory: &mut Vec<f64>,
) {
    memory.clear();
    memory.resize(size, 0.0);
    let place = |&argument: &NodeId| {
        let offset = memory.len();
        memory.extend(nodes.constant(argument));
        memory.extend_from_slice(nodes.data(argument).map_or(&[], |data| data.values()));
        Slot::whole(offset, nodes.size(argument))
    };
    let slots: SmallVec<[Slot; 4]> = arguments.iter().map(place).collect();
    let instruction = Instruction::new(op, Slot::whole(0, size), &slots, 0);
    let frame = Frame {
        memory: cells(memory),
        tables: &nodes.tables,
        slots: &slots,
        first_row: 0,
        row: 0,
        shortfall: 0,
    };
    frame.execute(&instruction, &mut Vec::new());
}

#[inline(always)]
fn run<R: Real>(
    program: &Program,
    segments: &[Segment],
    first_row: usize,
    memory: &[Cell<R>],
    scratch: &mut Vec<f64>,
) {
    for segment in segments {
        let instructions = &program.instructions[segment.instructions.clone()];
        let mut row = 0;
        while row < segment.rows {
            let shortfall = (row + BLOCK).saturating_sub(segment.rows) as u32;
            let frame = Frame {
                memory,
                tables: &program.tables,
                slots: &program.slots,
                first_row,
                row: row as u32,
                shortfall,
            };
            for instruction in instructions {
                frame.execute(instruction, scratch);
            }
            row += BLOCK;
        }
    }
}

/// What an instruction runs on.
#[derive(Clone, Copy)]
pub(super) struct Frame<'a, R> {
    memory: &'a [Cell<R>],
    tables: &'a Tables,
    slots: &'a [Slot],
    /// The row of the data at which this loop, or part of one, began.
    first_row: usize,
    /// The first row of this block from there, and how many rows it lacks of a full one.
    row: u32,
    shortfall: u32,
}

impl<'a, R: Real> Frame<'a, R> {
    #[inline(always)]
    pub fn view(self, slot: &Slot) -> &'a [Cell<R>] {
        &self.memory[slot.at(self.row, self.shortfall)]
    }

    #[inline(always)]
    pub fn single(self, slot: &Slot) -> &'a Cell<R> {
        &self.memory[slot.offset as usize]
    }

    #[inline(always)]
    fn execute(self, instruction: &Instruction, scratch: &mut Vec<f64>) {
        let (tables, slots) = (self.tables, &instruction.arguments);
        if let (Op::Map(map), true) = (instruction.op, instruction.is_scalar) {
            return self.single(&instruction.output).set(kernels::map_one(map, self, slots));
        }
        let output = self.view(&instruction.output);
        if let Op::Map(map) = instruction.op {
            return kernels::map(map, output, self, slots);
        }
        // Sums carry on from the blocks before.
        let (first, carries_on) = (self.view(&slots[0]), self.row > 0);
        let row = self.first_row + self.row as usize;
        match instruction.op {
            Op::Reduce(reduce) => {
                kernels::reduce(
                    reduce,
                    &output[0],
                    carries_on,
                    first,
                    self.view(&slots[1]),
                    self.view(&slots[2]),
                );
            }
            Op::Data(table) => {
                for (output, &value) in
                    output.iter().zip(&tables.data[table as usize].values()[row..])
                {
                    output.set(R::splat(value));
                }
            }
            Op::Gather(list) => {
                for (output, &index) in output.iter().zip(&tables.indices[list as usize][row..]) {
                    output.set(first[index as usize].get());
                }
            }
            Op::Scatter(list) => {
                kernels::scatter(output, carries_on, first, &tables.indices[list as usize][row..])
            }
            Op::Product(matrix) => {
                kernels::product(&tables.data[matrix as usize], row, first, output)
            }
            Op::TransposedProduct(matrix) => {
                kernels::transposed_product(
                    &tables.data[matrix as usize],
                    row,
                    first,
                    output,
                    carries_on,
                );
            }
            op => {
                let range = instruction.all_arguments.start as usize
                    ..instruction.all_arguments.end as usize;
                let arguments =
                    kernels::Arguments { memory: self.memory, slots: &self.slots[range] };
                kernels::whole(op, tables, arguments, output, scratch);
            }
        }
    }
}
