//! A compiled program: instructions on one flat memory.

use std::ops::Range;
use std::sync::Arc;

use super::split::Split;
use crate::builder::{BuildError, Problem};
use crate::graph::{Data, Map, Op, SIZE_LIMIT, Shape, Tables, Whole};

/// The rows of a loop that run at a time: 4 KiB an array on lanes, so a few fit the first cache.
pub(super) const BLOCK: usize = 64;

/// An array's place in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Slot {
    pub offset: u32,
    /// The array's length, or a block's if the instruction takes it row by row.
    pub length: u32,
    /// All ones if the last block of a loop cuts it short, and otherwise zero.
    shrinks: u32,
    /// Likewise if the whole array is stored, so that each block is further on in it.
    advances: u32,
}

impl Slot {
    pub fn whole(offset: usize, length: usize) -> Self {
        Self { offset: offset as u32, length: length as u32, shrinks: 0, advances: 0 }
    }

    pub fn block(offset: usize, advances: bool) -> Self {
        let advances = if advances { u32::MAX } else { 0 };
        Self { offset: offset as u32, length: BLOCK as u32, shrinks: u32::MAX, advances }
    }

    pub fn is_block(&self) -> bool {
        self.shrinks != 0
    }

    pub fn advances(&self) -> bool {
        self.advances != 0
    }

    /// Its place in the block that starts at `row` and lacks `shortfall` rows.
    #[inline(always)]
    pub fn at(&self, row: u32, shortfall: u32) -> Range<usize> {
        let start = self.offset as usize + (row & self.advances) as usize;
        start..start + self.length.wrapping_sub(shortfall & self.shrinks) as usize
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.at(0, 0)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Instruction {
    /// [`Op::Data`] copies a block of data into every lane.
    pub op: Op,
    /// Whether it is a function of single values, which skips all loops.
    pub is_scalar: bool,
    pub output: Slot,
    /// The first three arguments.
    pub arguments: [Slot; 3],
    /// All of them, in [`Program::slots`].
    pub all_arguments: Range<u32>,
}

impl Instruction {
    pub fn new(op: Op, output: Slot, arguments: &[Slot], first: usize) -> Self {
        Self {
            op,
            is_scalar: matches!(op, Op::Map(_)) && output.length == 1,
            output,
            arguments: [0, 1, 2].map(|index| *arguments.get(index).unwrap_or(&output)),
            all_arguments: first as u32..(first + arguments.len()) as u32,
        }
    }
}

/// Instructions that run once, or once for each block of `rows`.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    /// [`BLOCK`] for those that run once.
    pub rows: usize,
    pub instructions: Range<usize>,
}

/// Immutable, and shared by every thread.
#[derive(Default)]
pub(crate) struct Program {
    pub(super) segments: Vec<Segment>,
    /// The segments that run in parts, in order.
    pub(super) splits: Vec<Arc<Split>>,
    pub(super) instructions: Vec<Instruction>,
    pub(super) slots: Vec<Slot>,
    /// What memory holds from the start, by offset.
    pub(super) numbers: Vec<(usize, f64)>,
    pub(super) arrays: Vec<(usize, Data)>,
    pub(super) outputs: Vec<Slot>,
    pub(super) memory: usize,
    pub(super) tables: Tables,
}

impl Program {
    /// Lets go of the intermediate results of constant folding.
    pub(super) fn release_unused_tables(&mut self) {
        let Tables { data, indices, .. } = &mut self.tables;
        let mut kept_data = vec![Data::flat([]); data.len()];
        let mut kept_indices = vec![Arc::default(); indices.len()];
        for instruction in &self.instructions {
            match instruction.op {
                Op::Data(table) | Op::Product(table) | Op::TransposedProduct(table) => {
                    kept_data[table as usize] = data[table as usize].clone();
                }
                Op::Gather(list) | Op::Scatter(list) | Op::Assemble { starts: list, .. } => {
                    kept_indices[list as usize] = Arc::clone(&indices[list as usize]);
                }
                _ => {}
            }
        }
        (*data, *indices) = (kept_data, kept_indices);
    }

    /// Refuses a program whose arrays together are over the size limit.
    pub fn within_limit(self) -> Result<Self, BuildError> {
        let problem = Problem::TooLarge(Shape::Vector(self.memory));
        if self.memory > SIZE_LIMIT {
            Err(BuildError { variable: None, problem })
        } else {
            Ok(self)
        }
    }

    /// The number of values in all outputs.
    pub fn output_size(&self) -> usize {
        self.outputs.iter().map(|slot| slot.length as usize).sum()
    }

    /// A fixed estimate of the nanoseconds that one run on lanes takes.
    pub fn cost(&self) -> f64 {
        self.segments.iter().map(|segment| self.cost_of(segment)).sum()
    }

    pub(super) fn cost_of(&self, segment: &Segment) -> f64 {
        let of = |instruction: &Instruction| {
            let [first, second, _] = instruction.arguments.map(|slot| f64::from(slot.length));
            let output = f64::from(instruction.output.length);
            let entries = |matrix: u32| {
                self.tables.data[matrix as usize].as_sparse().map(|sparse| {
                    (sparse.entries.len() * BLOCK / sparse.starts.len().max(BLOCK)) as f64
                })
            };
            2.0 + match instruction.op {
                Op::Map(Map::Exp | Map::Ln | Map::MinorShare | Map::Ln1p | Map::LogAddExp) => {
                    3.0 * output
                }
                Op::Map(Map::Special(_) | Map::Power) | Op::Whole(Whole::Custom(_)) => {
                    150.0 * output
                }
                Op::Product(matrix) | Op::TransposedProduct(matrix) => {
                    entries(matrix).unwrap_or(0.2 * first * output)
                }
                Op::Whole(Whole::MatrixProduct { inner, .. }) => 0.5 * output * f64::from(inner),
                Op::Whole(Whole::Cholesky) | Op::Adjoint(Whole::Cholesky) => 0.3 * first.powf(1.5),
                Op::Whole(Whole::Solve { .. }) => 0.3 * first.sqrt() * second,
                Op::Whole(_) | Op::Adjoint(_) => 2.0 * output,
                Op::Reduce(_) | Op::Scatter(_) => 0.4 * first,
                _ => 0.4 * output,
            }
        };
        let block: f64 = self.instructions[segment.instructions.clone()].iter().map(of).sum();
        block * segment.rows as f64 / BLOCK as f64
    }
}
