//! Orders a graph's nodes into straight code and fused loops, and gives each a place in memory.
//!
//! An operation on many rows joins a loop with all others of its length and stage. A value's stage
//! rises only where it needs a whole array that a loop makes, so a likelihood and its gradient
//! usually share one loop, in which arrays exist only a block at a time.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::program::{BLOCK, Instruction, Program, Segment, Slot};
use super::split::Split;
use crate::graph::{Map, NodeId, Nodes, Op};

/// Operations on up to this many rows run whole.
const LONGEST_UNBLOCKED: usize = 2 * BLOCK;

/// A node that the outputs need.
#[derive(Clone)]
struct Task {
    op: Op,
    arguments: SmallVec<[usize; 4]>,
    size: usize,
    /// The rows of its loop, or 0 if it runs whole.
    rows: usize,
    stage: u32,
    uses: u32,
    /// Whether anything needs it after its loop, or all at once.
    is_stored: bool,
    /// The task whose memory it is: itself unless it is a slice.
    owner: usize,
    offset: Option<usize>,
}

impl Task {
    /// Whether it makes its rows a block at a time.
    fn streams(&self) -> bool {
        self.rows > 0 && matches!(self.op, Op::Map(_) | Op::Gather(_) | Op::Product(_))
    }

    /// Whether it reads `argument` a block at a time.
    fn reads_rows_of(&self, argument: &Self) -> bool {
        self.rows > 0
            && argument.size == self.rows
            && !matches!(self.op, Op::Gather(_) | Op::Product(_))
    }

    /// The stages that must separate it from `argument`.
    fn delay_after(&self, argument: &Self) -> u32 {
        u32::from(argument.rows > 0 && !(argument.streams() && self.reads_rows_of(argument)))
    }

    fn is_instruction(&self) -> bool {
        self.uses > 0
            && !matches!(self.op, Op::Constant(_) | Op::Data(_) | Op::Input(_) | Op::Slice(_))
    }
}

/// A program that computes `outputs` from `inputs` values.
pub(crate) fn schedule(nodes: Nodes, inputs: usize, outputs: &[NodeId]) -> Program {
    let mut tasks = find_tasks(&nodes, outputs);
    assign_stages(&mut tasks);
    let mut order: Vec<usize> =
        (0..tasks.len()).filter(|&task| tasks[task].is_instruction()).collect();
    order.sort_by_key(|&task| (tasks[task].stage, tasks[task].rows));

    let program = Program { memory: inputs, tables: nodes.tables, ..Program::default() };
    let mut emitter = Emitter {
        tasks,
        program,
        free: FxHashMap::default(),
        free_blocks: Vec::new(),
        loaded: Vec::new(),
    };
    // From here on a slice's uses count against its owner.
    for task in 0..emitter.tasks.len() {
        let Task { owner, uses, .. } = emitter.tasks[task];
        if owner != task && uses > 0 {
            emitter.tasks[owner].uses += uses - 1;
        }
    }
    let keys: Vec<_> = emitter.tasks.iter().map(|task| (task.stage, task.rows)).collect();
    order.chunk_by(|&a, &b| keys[a] == keys[b]).for_each(|segment| emitter.emit_segment(segment));
    emitter.program.outputs = outputs.iter().map(|output| emitter.whole(output.index())).collect();
    let mut program = emitter.program;
    program.release_unused_tables();
    let splits = (0..program.segments.len()).filter_map(|segment| Split::of(&program, segment));
    program.splits = splits.map(Arc::new).collect();
    program
}

/// One task for each node, with no uses if it is dead, and with multiply-adds fused.
fn find_tasks(nodes: &Nodes, outputs: &[NodeId]) -> Vec<Task> {
    let task = |(id, node): (NodeId, &crate::graph::Node)| {
        let size = node.shape.size();
        let rows = match node.op {
            Op::Map(_) | Op::Gather(_) | Op::Product(_) => size,
            Op::Reduce(_) | Op::Scatter(_) | Op::TransposedProduct(_) => {
                node.arguments.iter().map(|&each| nodes.size(each)).max().unwrap_or(0)
            }
            _ => 0,
        };
        Task {
            op: node.op,
            arguments: node.arguments.iter().map(|each| each.index()).collect(),
            size,
            rows: if rows > LONGEST_UNBLOCKED { rows } else { 0 },
            stage: 0,
            uses: 0,
            is_stored: false,
            owner: if let Op::Slice(_) = node.op { node.arguments[0].index() } else { id.index() },
            offset: None,
        }
    };
    let mut tasks: Vec<Task> = nodes.iter().map(task).collect();
    for output in outputs {
        tasks[output.index()].uses += 1;
        tasks[output.index()].is_stored = true;
    }
    for task in (0..tasks.len()).rev() {
        let (earlier, rest) = tasks.split_at_mut(task);
        if rest[0].uses > 0 {
            rest[0].arguments.iter().for_each(|&argument| earlier[argument].uses += 1);
        }
    }
    for task in 0..tasks.len() {
        let (earlier, [sum, ..]) = tasks.split_at_mut(task) else { continue };
        let is_fusable = |product: &Task| {
            product.op == Op::Map(Map::Multiply) && product.uses == 1 && product.size == sum.size
        };
        if sum.op == Op::Map(Map::Add)
            && sum.uses > 0
            && let Some(side) = sum.arguments.iter().position(|&each| is_fusable(&earlier[each]))
        {
            let product = &mut earlier[sum.arguments[side]];
            sum.arguments =
                [product.arguments[0], product.arguments[1], sum.arguments[1 - side]][..].into();
            (sum.op, product.uses) = (Op::Map(Map::MultiplyAdd), 0);
        }
    }
    tasks
}

/// Everything runs as early as it can, except that rows wait for the loop that reads them.
fn assign_stages(tasks: &mut [Task]) {
    for task in 0..tasks.len() {
        let (earlier, [task, ..]) = tasks.split_at_mut(task) else { continue };
        let stages = task
            .arguments
            .iter()
            .map(|&each| earlier[each].stage + task.delay_after(&earlier[each]));
        task.stage = stages.max().unwrap_or(0);
    }
    let mut latest: Vec<Option<u32>> = vec![None; tasks.len()];
    for index in (0..tasks.len()).rev() {
        let (earlier, [task, ..]) = tasks.split_at_mut(index) else { continue };
        if task.streams() {
            task.stage = latest[index].unwrap_or(task.stage);
        }
        for &argument in task.arguments.iter().filter(|_| task.uses > 0) {
            let allowed = task.stage - task.delay_after(&earlier[argument]);
            earlier[argument].is_stored |=
                allowed != task.stage || latest[argument].is_some_and(|other| other != allowed);
            latest[argument] = Some(latest[argument].map_or(allowed, |other| other.min(allowed)));
        }
    }
}

struct Emitter {
    tasks: Vec<Task>,
    program: Program,
    /// Memory that can be used again, by size.
    free: FxHashMap<usize, Vec<usize>>,
    /// Blocks are kept apart, because every pass of a loop overwrites them.
    free_blocks: Vec<usize>,
    /// The data that blocks now hold, and where, the most recently used last.
    loaded: Vec<(usize, usize)>,
}

impl Emitter {
    fn grow(&mut self, size: usize) -> usize {
        self.program.memory += size;
        self.program.memory - size
    }

    fn block(&mut self) -> usize {
        self.free_blocks.pop().unwrap_or_else(|| self.grow(BLOCK))
    }

    fn is_temporary(&self, task: usize) -> bool {
        self.tasks[task].streams() && !self.tasks[task].is_stored
    }

    /// The whole of a task's array. Constants get their place here, on first use.
    fn whole(&mut self, task: usize) -> Slot {
        let Task { op, size, owner, offset, .. } = self.tasks[task];
        let offset = offset.unwrap_or_else(|| match op {
            Op::Input(start) => start as usize,
            Op::Slice(start) => self.whole(owner).offset as usize + start as usize,
            Op::Constant(bits) => {
                self.program.numbers.push((self.program.memory, f64::from_bits(bits)));
                self.grow(1)
            }
            Op::Data(table) => {
                self.program
                    .arrays
                    .push((self.program.memory, self.program.tables.data[table as usize].clone()));
                self.grow(size)
            }
            _ => self.free.get_mut(&size).and_then(Vec::pop).unwrap_or_else(|| self.grow(size)),
        });
        self.tasks[task].offset = Some(offset);
        Slot::whole(offset, size)
    }

    /// The current block of a task's array.
    fn rows(&mut self, task: usize) -> Slot {
        if let op @ Op::Data(_) = self.tasks[task].op {
            let known = self.loaded.iter().position(|&(data, _)| data == task);
            let offset = match known.or((self.loaded.len() == 3).then_some(0)) {
                Some(place) => self.loaded.remove(place).1,
                None => self.block(),
            };
            if known.is_none() {
                self.program.instructions.push(Instruction::new(
                    op,
                    Slot::block(offset, false),
                    &[],
                    0,
                ));
            }
            self.loaded.push((task, offset));
            return Slot::block(offset, false);
        }
        if !self.is_temporary(task) {
            return Slot::block(self.whole(task).offset as usize, true);
        }
        let offset = self.tasks[task].offset.unwrap_or_else(|| self.block());
        self.tasks[task].offset = Some(offset);
        Slot::block(offset, false)
    }

    fn emit_segment(&mut self, segment: &[usize]) {
        let (start, rows) = (self.program.instructions.len(), self.tasks[segment[0]].rows);
        let mut finished = Vec::new();
        for &task in segment {
            let arguments = self.tasks[task].arguments.clone();
            let slot =
                |&argument: &usize| match self.tasks[task].reads_rows_of(&self.tasks[argument]) {
                    true => self.rows(argument),
                    false => self.whole(argument),
                };
            let slots: SmallVec<[Slot; 4]> = arguments.iter().map(slot).collect();
            let output =
                if self.tasks[task].streams() { self.rows(task) } else { self.whole(task) };
            let instruction =
                Instruction::new(self.tasks[task].op, output, &slots, self.program.slots.len());
            self.program.instructions.push(instruction);
            self.program.slots.extend(slots);
            for argument in arguments {
                let owner = self.tasks[argument].owner;
                let is_last_use = self.tasks[owner].is_instruction() && self.tasks[owner].uses == 1;
                self.tasks[owner].uses -= 1;
                match self.tasks[owner].offset.filter(|_| is_last_use) {
                    Some(offset) if self.is_temporary(owner) => self.free_blocks.push(offset),
                    Some(offset) => finished.push((self.tasks[owner].size, offset)),
                    None => {}
                }
            }
            // A loop reads its arguments again for the next block.
            if rows == 0 || Some(&task) == segment.last() {
                finished
                    .drain(..)
                    .for_each(|(size, offset)| self.free.entry(size).or_default().push(offset));
            }
        }
        self.free_blocks.extend(self.loaded.drain(..).map(|(_, offset)| offset));
        let instructions = start..self.program.instructions.len();
        self.program
            .segments
            .push(Segment { rows: if rows == 0 { BLOCK } else { rows }, instructions });
    }
}
