//! Automatic centring: which parameters form hierarchies, and how warm-up's draws set their
//! coordinates. [`Hierarchy`] gives the change of variables.

use super::Model;
use crate::compile::{Hierarchy, Machine};
use crate::evaluate::pack;
use crate::graph::{Graph, Map, NodeId, Op};
use crate::lanes::{LANES, Lanes};

/// Finds the parameters whose spread is itself unknown, whether that is written in their prior or
/// as a factor of standardised values.
pub(super) fn find_hierarchies(graph: &Graph, dim: usize) -> Vec<Hierarchy> {
    let nodes = &graph.nodes;
    // For each node, the first unknown scalar that it is multiplied by or added to, and the result.
    let mut partners: Vec<[Option<(NodeId, NodeId)>; 2]> = vec![[None; 2]; nodes.iter().len()];
    // Indexing changes no value, so what happens to the result happens to its source.
    let source = |mut node: NodeId| {
        while matches!(nodes[node].op, Op::Take | Op::Slice(_)) {
            node = nodes[node].arguments[0];
        }
        node
    };
    for (id, node) in nodes.iter() {
        let Op::Map(map @ (Map::Multiply | Map::Add)) = node.op else { continue };
        for (own, other) in [(0, 1), (1, 0)].map(|(a, b)| (node.arguments[a], node.arguments[b])) {
            if nodes.size(other) == 1 && nodes.size(own) > 1 && !graph.is_fixed(other) {
                partners[source(own).index()][usize::from(map == Map::Add)]
                    .get_or_insert((other, id));
            }
        }
    }

    let (mut hierarchies, mut settings) = (Vec::new(), dim);
    for (index, variable) in graph.variables.iter().enumerate() {
        let Some(prior) = variable.coordinates.as_ref().and_then(|each| each.standardised) else {
            continue;
        };
        let size = variable.shape.size();
        // Depending only on smaller variables rules out a cycle.
        let is_upstream = |&(scalar, _): &(NodeId, NodeId)| graph.widest_unknown(scalar) < size;
        let found = if !graph.is_fixed(prior.scale) {
            Some((Some(prior.location), prior.scale, 1.0))
        } else if let (Some(0.0), Some(factor)) =
            (nodes.constant(prior.location), nodes.constant(prior.scale))
        {
            partners[variable.node.index()][0].filter(is_upstream).map(|(spread, product)| {
                (
                    partners[product.index()][1].filter(is_upstream).map(|(mean, _)| mean),
                    spread,
                    factor,
                )
            })
        } else {
            None
        };
        if let Some((mean, spread, factor)) = found.filter(|_| size > 0) {
            hierarchies.push(Hierarchy { variable: index, mean, spread, factor, settings });
            settings += 2 * size;
        }
    }
    hierarchies
}

/// One value of one hierarchy in one draw.
#[derive(Clone, Copy)]
struct Element {
    /// Its places in the draws, and those of its `P` and `h` in the settings.
    coordinate: usize,
    precision: usize,
    pull: usize,
    standard: f64,
    spread: f64,
    mean: f64,
}

/// Calls `visit` on every element, which may change the draws that have been evaluated.
fn for_each_element(
    model: &Model,
    positions: &mut [f64],
    mut visit: impl FnMut(Element, &mut [f64]),
) -> Option<()> {
    let (shared, dim) = (&*model.shared, model.shared.dim);
    let program = model.form.hierarchy_values(shared).ok()?;
    let (mut machine, mut batch) = (Machine::<Lanes>::default(), vec![Lanes::ZERO; dim]);
    for first in (0..positions.len()).step_by(LANES * dim) {
        let count = LANES.min((positions.len() - first) / dim);
        pack(&positions[first..first + count * dim], &mut batch);
        machine.run(model.level, program, &batch, &model.settings);
        for (number, hierarchy) in model.form.hierarchies.iter().enumerate() {
            let [standard, spread, mean] =
                [0, 1, 2].map(|part| machine.output(program, 3 * number + part));
            let start =
                shared.graph.variables[hierarchy.variable].coordinates.as_ref()?.places.start;
            for (index, standards) in standard.iter().enumerate() {
                let [spread, mean] =
                    [spread, mean].map(|values| &values[index.min(values.len() - 1)]);
                let precision = hierarchy.settings - dim + index;
                for lane in 0..count {
                    let (coordinate, pull) =
                        (first + lane * dim + start + index, precision + standard.len());
                    let (standard, spread, mean) = (standards[lane], spread[lane], mean[lane]);
                    visit(
                        Element { coordinate, precision, pull, standard, spread, mean },
                        positions,
                    );
                }
            }
        }
    }
    Some(())
}

/// A weighted straight-line fit, about its first point so that far-off values keep their digits.
#[derive(Clone, Copy, Default)]
struct Line {
    origin: Option<f64>,
    /// The weighted sums of 1, x, y, x² and x·y.
    sums: [f64; 5],
}

impl Line {
    fn add(&mut self, weight: f64, x: f64, y: f64) {
        let x = x - *self.origin.get_or_insert(x);
        self.sums
            .iter_mut()
            .zip([1.0, x, y, x * x, x * y])
            .for_each(|(sum, term)| *sum += weight * term);
    }

    /// `P` and `h` of `y = h - P·x`, with `P` not negative.
    fn solve(&self) -> Option<(f64, f64)> {
        let [_, x, y, xx, xy] = self.sums.map(|sum| sum / self.sums[0]);
        let precision = (x * y - xy) / (xx - x * x);
        let pull = y + precision.max(0.0) * (x + self.origin?);
        (precision.is_finite() && pull.is_finite()).then_some((precision.max(0.0), pull))
    }
}

/// New settings, from the regression of each value's log likelihood slope on the value. The
/// positions are rewritten in the new coordinates.
pub(super) fn recentre(
    model: &Model,
    positions: &mut [f64],
    gradients: &[f64],
) -> Option<Vec<f64>> {
    let old = &model.settings;
    let is_whole =
        positions.len().is_multiple_of(model.shared.dim) && positions.len() == gradients.len();
    (!old.is_empty() && is_whole).then_some(())?;
    let mut lines = vec![Line::default(); old.len()];
    for_each_element(
        model,
        positions,
        |Element { coordinate, precision, standard, spread, mean, .. }, _| {
            let of_standard =
                gradients[coordinate] * (1.0 + old[precision] * spread * spread).sqrt();
            lines[precision].add(1.0, mean + spread * standard, (of_standard + standard) / spread);
        },
    )?;

    let mut new = old.to_vec();
    let mut is_solved = vec![false; old.len()];
    for_each_element(
        model,
        positions,
        |Element { coordinate, precision, pull, standard, spread, mean }, positions| {
            if !std::mem::replace(&mut is_solved[precision], true) {
                (new[precision], new[pull]) =
                    lines[precision].solve().unwrap_or((old[precision], old[pull]));
            }
            let root = (1.0 + new[precision] * spread * spread).sqrt();
            positions[coordinate] =
                standard * root - spread * (new[pull] - new[precision] * mean) / root;
        },
    )?;
    Some(new)
}
