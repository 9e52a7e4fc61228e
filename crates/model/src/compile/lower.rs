//! Copies the needed part of a model's graph into the compiled one.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Simplifier;
use crate::builder::{Problem, check_indices};
use crate::graph::{Data, Graph, Map, NodeId, Op, Reduce, Role, Special, Variable, Whole};

/// A parameter whose values scatter about `mean` by `factor·spread`, both functions of others.
///
/// Its standardised value is `z = s·(ε + s·σ·(h - P·μ))` with `s = (1 + P·σ²)^-½`, in the
/// coordinate `ε`. If the rest of the model acts on each value as a normal observation with
/// precision `P` and mean `h / P`, then `ε` is standard normal whatever `μ` and `σ` are. So the
/// degree of centring follows `σ`, and neither end of its range makes a funnel. `P = 0` is the
/// non-centred form, and a large `P` the centred one.
#[derive(Clone, Debug)]
pub(crate) struct Hierarchy {
    pub variable: usize,
    pub mean: Option<NodeId>,
    pub spread: NodeId,
    pub factor: f64,
    /// The place of `P`, and after it `h`, in the program's input.
    pub settings: usize,
}

/// What a program's input holds.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    /// A position, followed by the settings of these hierarchies, which are in declaration order.
    Position(&'a [Hierarchy]),
    /// A draw's reported values.
    Draw,
    /// Those, followed by the observed variables.
    DrawAndData,
    /// A draw, except for these parameters, which are in order. They are made from a position,
    /// which follows the draw from this place on.
    Given(&'a [usize], usize),
}

pub(crate) struct Lowering<'a> {
    graph: &'a Graph,
    source: Source<'a>,
    pub compiled: Simplifier,
    done: FxHashMap<NodeId, NodeId>,
    /// The data matrices that products use, by node and number of columns.
    matrices: FxHashMap<(NodeId, usize), u32>,
}

type Arguments = SmallVec<[NodeId; 4]>;

impl<'a> Lowering<'a> {
    pub fn new(graph: &'a Graph, source: Source<'a>) -> Self {
        let compiled = Simplifier::new(&graph.nodes);
        Self { graph, source, compiled, done: FxHashMap::default(), matrices: FxHashMap::default() }
    }

    /// The compiled form of `node`, which may be one value standing for all of them.
    pub fn lower(&mut self, node: NodeId) -> Result<NodeId, Problem> {
        // An explicit stack, because a recursion written as a loop can be very deep.
        let mut pending = vec![node];
        while let Some(&next) = pending.last() {
            if self.done.contains_key(&next) {
                pending.pop();
                continue;
            }
            let (mut arguments, waiting) = (self.dependencies(next), pending.len());
            for argument in arguments.iter_mut().rev() {
                match self.done.get(argument) {
                    Some(&lowered) => *argument = lowered,
                    None => pending.push(*argument),
                }
            }
            if pending.len() == waiting {
                let lowered = self.translate(next, &arguments)?;
                self.done.insert(next, lowered);
            }
        }
        Ok(self.done[&node])
    }

    /// The compiled form of `node`, with all its values.
    pub fn lower_in_full(&mut self, node: NodeId) -> Result<NodeId, Problem> {
        let lowered = self.lower(node)?;
        Ok(self.compiled.spelt_out(lowered, self.graph.nodes.size(node)))
    }

    /// From here on, takes every value of the variable `node` to be `value`.
    pub fn hold(&mut self, node: NodeId, value: f64) {
        self.done.clear();
        self.done.insert(node, self.compiled.number(value));
    }

    /// A variable's terms of the log density, which are `-inf` where a parameter's value is outside
    /// bounds that depend on others.
    pub fn guarded_terms(&mut self, variable: &Variable) -> Result<NodeId, Problem> {
        let Some(terms) = variable.log_density else { return Ok(self.compiled.number(0.0)) };
        let mut terms = self.lower(terms)?;
        for (side, bound) in variable.bounds.into_iter().enumerate() {
            let Some(bound) = bound.filter(|&bound| !self.graph.is_fixed(bound)) else { continue };
            let pair = [self.lower(bound)?, self.lower(variable.node)?];
            let guard = self.compiled.map(Map::Require, &[pair[side], pair[1 - side]]);
            terms = self.compiled.add(terms, guard);
        }
        Ok(terms)
    }

    /// Whether an [`Op::Take`] node's places depend on parameters, all of them discrete.
    pub fn has_discrete_places(&self, id: NodeId) -> bool {
        let (graph, node) = (self.graph, &self.graph.nodes[id]);
        node.op == Op::Take
            && !graph.is_fixed(node.arguments[1])
            && graph
                .unknowns_in([node.arguments[1]])
                .iter()
                .all(|&at| graph.variables[at].is_discrete)
    }

    /// The places that an [`Op::Take`] or [`Op::AddAt`] node uses, checked.
    pub fn indices(&mut self, id: NodeId) -> Result<Arc<[u32]>, Problem> {
        let (nodes, node) = (&self.graph.nodes, &self.graph.nodes[id]);
        let places = self.lower_in_full(node.arguments[1])?;
        let message = "indices must be data or discrete parameters";
        let places =
            self.compiled.values(places).ok_or_else(|| Problem::Unsupported(message.into()))?;
        let limit = nodes.size(if node.op == Op::Take { node.arguments[0] } else { id });
        check_indices(places.values(), nodes[node.arguments[1]].shape, limit)?;
        Ok(places.values().iter().map(|&place| place as u32).collect())
    }

    pub fn hierarchy(&self, variable: usize) -> Option<&'a Hierarchy> {
        let Source::Position(hierarchies) = self.source else { return None };
        hierarchies
            .binary_search_by_key(&variable, |each| each.variable)
            .ok()
            .map(|at| &hierarchies[at])
    }

    /// The node that `node` stands for, if it is another name for one.
    fn alias(&self, node: NodeId) -> Option<NodeId> {
        let variable = |node: NodeId| match self.graph.nodes[node].op {
            Op::Variable(number) => Some(&self.graph.variables[number as usize]),
            _ => None,
        };
        if let op @ (Op::Whole(Whole::Cholesky) | Op::Map(Map::Ln)) = self.graph.nodes[node].op {
            let argument = self.graph.nodes[node].arguments[0];
            let coordinates = variable(argument)?.coordinates.as_ref()?;
            let known =
                if op == Op::Map(Map::Ln) { coordinates.logarithm } else { coordinates.factor };
            return known.filter(|_| self.alias(argument).is_some());
        }
        let variable = variable(node)?;
        match (variable.role, self.source) {
            (Role::Parameter, Source::Draw | Source::DrawAndData)
            | (Role::Observed, Source::DrawAndData) => None,
            (Role::Parameter, Source::Given(free, _)) => {
                let place = free.binary_search_by_key(&node, |&at| self.graph.variables[at].node);
                place.is_ok().then_some(variable.value)
            }
            _ => Some(variable.value),
        }
    }

    fn dependencies(&self, node: NodeId) -> Arguments {
        match self.graph.nodes[node].op {
            Op::Free(number) | Op::Standard(number) => {
                let coordinates = self.graph.variables[number as usize].coordinates.as_ref();
                let standardised = coordinates.and_then(|coordinates| coordinates.standardised);
                match (self.graph.nodes[node].op, self.hierarchy(number as usize).zip(standardised))
                {
                    (_, None) => Arguments::new(),
                    (Op::Free(_), Some((_, own))) => {
                        [own.standard, own.location, own.scale][..].into()
                    }
                    (_, Some((hierarchy, _))) => {
                        [hierarchy.spread].into_iter().chain(hierarchy.mean).collect()
                    }
                }
            }
            _ => self
                .alias(node)
                .map_or_else(|| self.graph.nodes[node].arguments.clone(), |a| [a][..].into()),
        }
    }

    /// `z`, `σ`, `μ` and the log Jacobian of a hierarchy whose mean and spread are lowered.
    pub fn hierarchy_parts(&mut self, hierarchy: &Hierarchy) -> [NodeId; 4] {
        let (compiled, variable) = (&mut self.compiled, &self.graph.variables[hierarchy.variable]);
        let (start, size) = (
            variable.coordinates.as_ref().map_or(0, |each| each.places.start),
            variable.shape.size(),
        );
        let spread = compiled.scale(self.done[&hierarchy.spread], hierarchy.factor);
        let mean = hierarchy.mean.map_or_else(|| compiled.number(0.0), |mean| self.done[&mean]);
        let arguments = [
            compiled.input(start, size),
            compiled.input(hierarchy.settings, 2 * size),
            spread,
            mean,
        ];
        let all = compiled.emit(Op::Whole(Whole::Hierarchy), &arguments, 2 * size + 1);
        [compiled.slice(all, 0, size), spread, mean, compiled.slice(all, size, 1)]
    }

    fn translate(&mut self, id: NodeId, arguments: &[NodeId]) -> Result<NodeId, Problem> {
        let graph = self.graph;
        let (node, size) = (&graph.nodes[id], graph.nodes.size(id));
        if size == 0 {
            return Ok(self.compiled.array(Vec::new()));
        }
        if self.alias(id).is_some() {
            return Ok(arguments[0]);
        }
        let is_lookup = self.has_discrete_places(id);
        let size_of = |index: usize| graph.nodes.size(node.arguments[index]);
        let compiled = &mut self.compiled;
        let in_full = |compiled: &mut Simplifier| -> Arguments {
            let places = arguments.iter().enumerate();
            places.map(|(index, &each)| compiled.spelt_out(each, size_of(index))).collect()
        };
        Ok(match node.op {
            Op::Constant(bits) => compiled.number(f64::from_bits(bits)),
            Op::Data(table) => compiled.data(graph.nodes.tables.data[table as usize].clone(), size),
            Op::Variable(number) => {
                compiled.input(graph.variables[number as usize].places.start, size)
            }
            Op::Free(_) if !arguments.is_empty() => {
                let scaled = compiled.multiply(arguments[0], arguments[2]);
                compiled.add(scaled, arguments[1])
            }
            Op::Free(number) | Op::Standard(number) => {
                let coordinates = graph.variables[number as usize].coordinates.as_ref();
                let first = if let Source::Given(_, first) = self.source { first } else { 0 };
                let start = first + coordinates.map_or(0, |each| each.places.start);
                let coordinate = compiled.input(start, size);
                self.hierarchy(number as usize)
                    .map_or(coordinate, |each| self.hierarchy_parts(each)[0])
            }
            Op::Map(map @ (Map::Ln | Map::Ln1p)) if compiled.is_constant(arguments[0]) => self
                .fixed_logarithm(map, node.arguments[0])
                .unwrap_or_else(|| self.compiled.map(map, arguments)),
            Op::Map(map) => compiled.map(map, arguments),
            Op::Reduce(Reduce::Sum) => compiled.sum(arguments[0], size_of(0)),
            Op::Slice(start) => compiled.slice(arguments[0], start as usize, size),
            Op::Concatenate => {
                let pieces = in_full(compiled);
                compiled.concatenate(&pieces)
            }
            Op::Take if is_lookup && !compiled.is_constant(arguments[1]) => {
                let arguments = in_full(compiled);
                compiled.lookup(arguments[0], arguments[1])
            }
            Op::Take | Op::AddAt => {
                let places = self.indices(id)?;
                if is_lookup && self.compiled.size(arguments[1]) == 1 {
                    return Ok(self.compiled.slice(arguments[0], places[0] as usize, 1));
                }
                let compiled = &mut self.compiled;
                if node.op == Op::Take {
                    return Ok(compiled.gather(arguments[0], places));
                }
                let places = compiled.nodes.add_indices(places);
                compiled.scatter(arguments[0], places, size)
            }
            Op::Whole(Whole::MatrixProduct { rows, inner, .. })
                if compiled.is_constant(arguments[0]) && inner > 0 =>
            {
                let left = compiled.spelt_out(arguments[0], size_of(0));
                self.data_product(left, (rows as usize, inner as usize), arguments[1], size)
            }
            op => {
                let arguments = in_full(compiled);
                compiled.emit(op, &arguments, size)
            }
        })
    }

    /// The logarithm of a fixed probability or its complement, from what made it. The probability
    /// itself is already folded, and may have rounded to 0 or 1.
    fn fixed_logarithm(&mut self, map: Map, argument: NodeId) -> Option<NodeId> {
        let nodes = &self.graph.nodes;
        let is = |node: NodeId, value: f64| nodes.constant(node) == Some(value);
        let (probability, sign) = match (map, nodes[argument].op, &nodes[argument].arguments[..]) {
            (Map::Ln, Op::Map(Map::Subtract), &[one, rest]) if is(one, 1.0) => (rest, -1.0),
            (Map::Ln1p, Op::Map(Map::Multiply), &[rest, sign]) if is(sign, -1.0) => (rest, -1.0),
            (Map::Ln, ..) => (argument, 1.0),
            _ => return None,
        };
        let (compiled, made) = (&mut self.compiled, &nodes[probability]);
        let predictor = *self.done.get(made.arguments.first()?)?;
        Some(match made.op {
            Op::Map(Map::Exp) if sign > 0.0 => predictor,
            Op::Map(Map::Special(Special::Phi)) => {
                let signed = compiled.scale(predictor, sign);
                compiled.map(Map::Special(Special::LnPhi), &[signed])
            }
            Op::Map(Map::Share) if is(made.arguments[1], 0.0) => {
                let (against, zero) = (compiled.scale(predictor, -sign), compiled.number(0.0));
                let softplus = compiled.map(Map::LogAddExp, &[against, zero]);
                compiled.scale(softplus, -1.0)
            }
            _ => return None,
        })
    }

    /// A data matrix times each column of `right`.
    fn data_product(
        &mut self,
        left: NodeId,
        shape: (usize, usize),
        right: NodeId,
        size: usize,
    ) -> NodeId {
        let compiled = &mut self.compiled;
        let Some(mut data) = compiled.values(left) else { return left };
        if data.as_sparse().is_some_and(|sparse| sparse.columns != shape.1) {
            // It has been reshaped, so its stored rows are not these.
            data = Data::flat(data.values().to_vec());
        }
        let matrix = *self.matrices.entry((left, shape.1)).or_insert_with(|| compiled.matrix(data));
        let columns = (0..size / shape.0).map(|column| {
            let column = compiled.slice(right, column * shape.1, shape.1);
            let product = compiled.product(matrix, shape, false, column);
            compiled.spelt_out(product, shape.0)
        });
        let columns: Vec<NodeId> = columns.collect();
        compiled.concatenate(&columns)
    }
}
