//! Which value of a discrete parameter each row of an expression depends on.

use crate::compile::Simplifier;
use crate::graph::{NodeId, Op};

/// A row that depends on none of the values.
pub(super) const NONE: u32 = u32::MAX;
/// A row that depends on several.
pub(super) const MANY: u32 = u32::MAX - 1;

pub(super) fn join(left: u32, right: u32) -> u32 {
    match (left, right) {
        (NONE, other) | (other, NONE) => other,
        _ if left == right => left,
        _ => MANY,
    }
}

/// For each node, the owner of each of its values; a single owner stands for all.
pub(super) fn owners(compiled: &Simplifier, input: NodeId) -> Vec<Vec<u32>> {
    let mut owners: Vec<Vec<u32>> = Vec::new();
    for (id, node) in compiled.nodes.iter() {
        let of = |argument: usize, index: usize| {
            let own = &owners[node.arguments[argument].index()];
            own[index.min(own.len() - 1)]
        };
        let whole = |argument: usize| {
            owners[node.arguments[argument].index()].iter().copied().fold(NONE, join)
        };
        let (rows, arguments) = (0..node.shape.size(), 0..node.arguments.len());
        let any = arguments.clone().map(whole).fold(NONE, join);
        let own = match node.op {
            _ if id == input => rows.map(|row| row as u32).collect(),
            _ if any != MANY || rows.is_empty() => vec![any],
            Op::Map(_) => {
                rows.map(|row| arguments.clone().map(|at| of(at, row)).fold(NONE, join)).collect()
            }
            Op::Slice(start) => rows.map(|row| of(0, start as usize + row)).collect(),
            Op::Gather(list) => {
                compiled.nodes.indices(list).iter().map(|&index| of(0, index as usize)).collect()
            }
            Op::Assemble { is_tiled: true, .. } => arguments
                .flat_map(|at| (0..compiled.size(node.arguments[at])).map(move |row| of(at, row)))
                .collect(),
            Op::Scatter(list) => {
                let mut sums = vec![NONE; rows.len()];
                for (row, &place) in compiled.nodes.indices(list).iter().enumerate() {
                    sums[place as usize] = join(sums[place as usize], of(0, row));
                }
                sums
            }
            _ if compiled.is_lookup(id) => {
                let source = whole(0);
                rows.map(|row| join(source, of(1, row))).collect()
            }
            _ => vec![MANY],
        };
        owners.push(own);
    }
    owners
}
