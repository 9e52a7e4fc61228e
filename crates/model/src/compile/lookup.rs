//! Indexing by discrete unknowns.

use std::sync::Arc;

use super::Simplifier;
use crate::builder::Operation;
use crate::graph::{NodeId, Op, Shape, Whole};

/// The values of the first argument at the places in the second. A place outside it gives NaN,
/// which rejects the point.
struct Lookup;

fn place(index: f64) -> usize {
    if index >= 0.0 && index == index.floor() { index as usize } else { usize::MAX }
}

impl Operation for Lookup {
    fn shape(&self, arguments: &[Shape]) -> Result<Shape, String> {
        Ok(arguments[1])
    }

    fn forward(&self, arguments: &[&[f64]], result: &mut [f64]) {
        for (result, &index) in result.iter_mut().zip(arguments[1]) {
            *result = arguments[0].get(place(index)).copied().unwrap_or(f64::NAN);
        }
    }

    fn backward(&self, given: &[&[f64]], _: &[f64], slopes: &[f64], sums: &mut [&mut [f64]]) {
        for (slope, &index) in slopes.iter().zip(given[1]) {
            sums[0].get_mut(place(index)).into_iter().for_each(|sum| *sum += slope);
        }
    }
}

impl Simplifier {
    /// The values of `source` at `places`, which are not data. Both are spelt out.
    pub fn lookup(&mut self, source: NodeId, places: NodeId) -> NodeId {
        let operations = &mut self.nodes.tables.operations;
        let number = *self.lookup.get_or_insert_with(|| {
            operations.push(Arc::new(Lookup));
            operations.len() as u32 - 1
        });
        self.emit(Op::Whole(Whole::Custom(number)), &[source, places], self.size(places))
    }

    /// Whether `node` was made by [`lookup`](Self::lookup).
    pub fn is_lookup(&self, node: NodeId) -> bool {
        self.lookup.is_some_and(|number| self.op(node) == Op::Whole(Whole::Custom(number)))
    }
}
