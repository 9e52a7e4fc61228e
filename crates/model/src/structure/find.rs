//! Finds a model's structure.

use std::sync::Arc;

use super::expand::Expander;
use super::owners::{MANY, NONE, join, owners};
use super::{
    Form, Function, Gate, Kind, Labels, Owners, Series, Structure, Support, Term, Unknown,
};
use crate::Model;
use crate::builder::{BuildError, Problem};
use crate::compile::{Lowering, Source};
use crate::distribution::{Event, Family, Law};
use crate::graph::{Graph, Map, NodeId, Op, Role, Variable};

/// A discrete parameter with more values, or more values times rows, is not split into components.
const COMPONENT_LIMIT: usize = 256;
const CELL_LIMIT: usize = 1 << 24;

type Outcome<T> = Result<T, Problem>;

/// A discrete parameter's node, and the value that it is held at.
type Held = Option<(NodeId, f64)>;

impl Structure {
    /// Finds the structure of `model`.
    pub fn new(model: &Model) -> Result<Self, BuildError> {
        Self::find(model, false)
    }

    /// The same, except that the innovations of a long random walk, or of any recurrence with
    /// constant coefficients, are written as differences of its levels; see [`Series`].
    pub fn with_series(model: &Model) -> Result<Self, BuildError> {
        Self::find(model, true)
    }

    fn find(model: &Model, has_series: bool) -> Result<Self, BuildError> {
        let graph = model.structure();
        let (unknowns, terms, labels, series) = Default::default();
        let structure = Self { unknowns, terms, labels, series, width: model.width() };
        let involved = graph.variables.iter().map(|each| graph.unknowns_of(each)).collect();
        let mut finder = Finder { graph, structure, involved, splits: Vec::new() };
        finder.splits.resize(graph.variables.len(), Vec::new());
        finder.each_variable(Finder::add_unknown)?;
        if has_series {
            finder.structure.series = Series::find(graph, &finder.structure.unknowns);
        }
        finder.each_variable(Finder::add_labels)?;
        finder.each_variable(Finder::add_terms)?;
        let Self { unknowns, terms, .. } = &mut finder.structure;
        for (number, term) in terms.iter().enumerate() {
            for variable in &term.unknowns {
                if let Ok(at) = unknowns.binary_search_by_key(variable, |each| each.variable) {
                    unknowns[at].terms.push(number);
                }
            }
        }
        Ok(finder.structure)
    }
}

struct Finder<'a> {
    graph: &'a Graph,
    structure: Structure,
    /// The parameters in each variable's density.
    involved: Vec<Vec<usize>>,
    /// The labels in each variable's density, and which each row depends on.
    splits: Vec<Vec<(usize, Owners)>>,
}

impl<'a> Finder<'a> {
    fn each_variable(
        &mut self,
        step: fn(&mut Self, usize) -> Outcome<()>,
    ) -> Result<(), BuildError> {
        let mut variables = self.graph.variables.iter().enumerate();
        variables
            .try_for_each(|(at, own)| step(self, at).map_err(|problem| problem.within(&own.name)))
    }

    fn lowering(&self, held: Held) -> Lowering<'a> {
        let mut lowering = Lowering::new(self.graph, Source::Draw);
        held.into_iter().for_each(|(node, value)| lowering.hold(node, value));
        lowering
    }

    fn add_unknown(&mut self, number: usize) -> Outcome<()> {
        let variable = &self.graph.variables[number];
        if variable.role != Role::Parameter {
            return Ok(());
        }
        let mut bounds = vec![[f64::NEG_INFINITY, f64::INFINITY]; variable.places.len()];
        let (mut lowering, mut are_fixed) = (self.lowering(None), true);
        for (side, bound) in variable.bounds.iter().enumerate() {
            let Some(bound) = bound.map(|bound| lowering.lower(bound)).transpose()? else {
                continue;
            };
            let Some(values) = lowering.compiled.values(bound) else {
                are_fixed = false;
                continue;
            };
            let values = values.values().iter().cycle();
            bounds.iter_mut().zip(values).for_each(|(bounds, &value)| bounds[side] = value);
        }
        let support = match variable.event {
            _ if variable.is_discrete => Support::Discrete,
            Event::Scalar | Event::Vector if are_fixed => Support::Interval,
            Event::Simplex => Support::Simplex,
            Event::Covariance => Support::Covariance,
            _ => Support::Other,
        };
        self.structure.unknowns.push(Unknown {
            variable: number,
            places: variable.places.clone(),
            support,
            bounds,
            is_ordered: matches!(variable.law, Some(Law::Ordered(_))),
            terms: Vec::new(),
        });
        Ok(())
    }

    fn rows(&self, variable: &Variable) -> usize {
        variable.log_density.map_or(0, |terms| self.graph.nodes.size(terms))
    }

    /// The value of `label` that each row of `child` depends on, unless some row has several.
    fn owners(&self, label: &Variable, child: &Variable) -> Outcome<Option<Owners>> {
        let mut lowering = self.lowering(None);
        let (input, rows) = (lowering.lower(label.node)?, self.rows(child));
        // The density itself will not do: its guards are summed over all rows.
        let (mut parts, rank) = (vec![(child.node, child.event.rank())], child.event.rank());
        let mut pending: Vec<&Law> = child.law.iter().collect();
        while let Some(law) = pending.pop() {
            pending.extend(law.parts());
            match law {
                Law::Basic { family, arguments } => {
                    parts.extend(arguments.iter().copied().zip(family.ranks()));
                }
                Law::Truncated(_, bounds) | Law::Censored(_, bounds) => {
                    parts.extend(bounds.iter().flatten().map(|&bound| (bound, 0)));
                }
                Law::ZeroInflated(_, zero) => parts.push((*zero, 0)),
                Law::Mixture { weights, .. } => parts.push((*weights, 1)),
                Law::Ordered(_) => {}
                Law::HiddenMarkov { .. } => return Ok(None),
            }
        }
        let lowered: Vec<_> =
            parts.iter().map(|part| lowering.lower(part.0)).collect::<Outcome<_>>()?;
        let (all, mut of_row) = (owners(&lowering.compiled, input), vec![NONE; rows]);
        for (&(node, own_rank), lowered) in parts.iter().zip(lowered) {
            let (owners, shape) = (&all[lowered.index()], self.graph.nodes[node].shape);
            let own_rows = if own_rank == 0 { shape.size() } else { shape.as_row().0 };
            if own_rank < 2 && rank < 2 && own_rows == rows && owners.len() > 1 {
                for (index, &owner) in owners.iter().enumerate() {
                    of_row[index % rows] = join(of_row[index % rows], owner);
                }
            } else {
                let any = owners.iter().copied().fold(NONE, join);
                of_row.iter_mut().for_each(|owner| *owner = join(*owner, any));
            }
        }
        // A row that depends on no label is the same in every component, so any label will do.
        let owner = |owner: u32| (owner != MANY).then_some(if owner == NONE { 0 } else { owner });
        Ok(of_row.into_iter().map(owner).collect())
    }

    /// Makes labels of a discrete parameter whose values are independent given all else.
    fn add_labels(&mut self, number: usize) -> Outcome<()> {
        let (graph, variable) = (self.graph, &self.graph.variables[number]);
        let unknown = self.structure.unknown(number);
        let Some(unknown) = unknown.filter(|each| each.support == Support::Discrete) else {
            return Ok(());
        };
        let Some(&[first, last]) = unknown.bounds.first() else { return Ok(()) };
        let is_alike = unknown.bounds.iter().all(|&bounds| bounds == [first, last]);
        if !is_alike || last - first >= COMPONENT_LIMIT as f64 {
            return Ok(());
        }
        let (size, components) = (unknown.places.len(), (last - first) as usize + 1);
        let mut children = Vec::new();
        for child in (0..graph.variables.len()).filter(|&at| self.involved[at].contains(&number)) {
            match self.owners(variable, &graph.variables[child])? {
                Some(owners) if owners.len() * components <= CELL_LIMIT => {
                    children.push((child, owners));
                }
                _ => return Ok(()),
            }
        }
        let (mut lowering, mut outputs) = (self.lowering(None), Vec::new());
        for component in 0..components {
            lowering.hold(variable.node, first + component as f64);
            let mut sum = lowering.compiled.number(0.0);
            for (child, owners) in children.iter().filter(|child| !child.1.is_empty()) {
                let mut terms = lowering.guarded_terms(&graph.variables[*child])?;
                if !owners.iter().copied().eq(0..size as u32) {
                    let list = lowering.compiled.nodes.add_indices(owners.clone());
                    terms = lowering.compiled.scatter(terms, list, size);
                }
                sum = lowering.compiled.add(sum, terms);
            }
            outputs.push(lowering.compiled.spelt_out(sum, size));
        }
        for (child, owners) in children.into_iter().filter(|child| child.0 != number) {
            self.splits[child].push((self.structure.labels.len(), owners));
        }
        self.push_labels(number, Some(first), size, lowering, &outputs);
        Ok(())
    }

    fn push_labels(
        &mut self,
        variable: usize,
        first: Option<f64>,
        size: usize,
        lowering: Lowering<'_>,
        outputs: &[NodeId],
    ) {
        let (nodes, width) = (lowering.compiled.nodes, self.structure.width);
        self.structure.labels.push(Labels {
            variable,
            is_hidden: first.is_none(),
            size,
            components: outputs.len(),
            first: first.unwrap_or(0.0),
            log_weights: Function::new(self.graph, nodes, width, outputs),
        });
    }

    fn add_terms(&mut self, number: usize) -> Outcome<()> {
        let variable = &self.graph.variables[number];
        let rows = self.rows(variable);
        if rows == 0 {
            return Ok(());
        }
        let other = Term {
            variable: number,
            kind: Kind::Other,
            rows,
            gate: None,
            is_restricted: false,
            value: Arc::default(),
            arguments: Vec::new(),
            unknowns: self.involved[number].clone(),
        };
        let terms = match (&variable.law, &self.splits[number][..]) {
            (Some(Law::Mixture { weights, components }), _) => {
                self.of_mixture(&other, *weights, components)?
            }
            (Some(law @ Law::Basic { .. }), [(labels, owners)]) => {
                let Labels { variable: label, components, first, .. } =
                    self.structure.labels[*labels];
                let value = self.value(variable, None)?;
                let component = |component: usize| {
                    let held = Some((self.graph.variables[label].node, first + component as f64));
                    let value = match value.involves(label) {
                        true => self.value(variable, held)?,
                        false => value.clone(),
                    };
                    let gate = Gate { labels: *labels, component, owners: owners.clone() };
                    self.of_law(Term { gate: Some(gate), value, ..other.clone() }, law, held)
                };
                (0..components).map(component).collect::<Outcome<_>>()?
            }
            (Some(law), _) => {
                let term = Term { value: self.value(variable, None)?, ..other.clone() };
                self.of_law(term, law, None)?.map(|term| vec![term])
            }
            (None, _) => None,
        };
        self.structure.terms.extend(terms.unwrap_or(vec![other]));
        Ok(())
    }

    fn of_mixture(
        &mut self,
        whole: &Term,
        weights: NodeId,
        components: &[Law],
    ) -> Outcome<Option<Vec<Term>>> {
        let (variable, rows) = (&self.graph.variables[whole.variable], whole.rows);
        let shape = self.graph.nodes[weights].shape.as_row();
        let (labels, owners): (_, Owners) =
            (self.structure.labels.len(), (0..rows as u32).collect());
        let value = self.value(variable, None)?;
        let component = |(component, law): (usize, &Law)| {
            let gate = Some(Gate { labels, component, owners: owners.clone() });
            let term = self.of_law(Term { gate, value: value.clone(), ..whole.clone() }, law, None);
            term.map(|term| term.filter(|term| !term.is_restricted))
        };
        let terms: Option<Vec<Term>> =
            components.iter().enumerate().map(component).collect::<Outcome<_>>()?;
        let fits = |node: &NodeId| [1, rows].contains(&self.graph.nodes.size(*node));
        let (Some(mut terms), true) = (terms, variable.components.iter().all(fits)) else {
            return Ok(None);
        };
        if ![1, rows].contains(&shape.0) || variable.shape.as_column().1 > 1 && shape.0 > 1 {
            return Ok(None);
        }
        let (mut lowering, mut outputs) = (self.lowering(None), Vec::new());
        for (component, &density) in variable.components.iter().enumerate() {
            let (all, density) = (lowering.lower(weights)?, lowering.lower(density)?);
            let compiled = &mut lowering.compiled;
            let weight = compiled.slice(all, component * shape.0, shape.0);
            let log_weight = compiled.map(Map::Ln, &[weight]);
            let sum = compiled.add(density, log_weight);
            outputs.push(compiled.spelt_out(sum, rows));
        }
        self.push_labels(whole.variable, None, rows, lowering, &outputs);
        terms.push(Term {
            kind: Kind::Weights(labels),
            arguments: vec![("probabilities", self.form(weights, None, shape, "")?)],
            unknowns: self.graph.unknowns_in([weights]),
            ..whole.clone()
        });
        Ok(Some(terms))
    }

    /// Completes a term that has its value, if the law is one family.
    fn of_law(&self, mut term: Term, mut law: &Law, held: Held) -> Outcome<Option<Term>> {
        let (graph, variable) = (self.graph, &self.graph.variables[term.variable]);
        let (family, arguments): (&Family, _) = loop {
            let mut is_fixed = true;
            law.clone().map(&mut |node| is_fixed &= graph.is_fixed(node));
            match law {
                Law::Basic { family, arguments } => break (family, arguments),
                Law::Ordered(base) if variable.role == Role::Parameter => law = base,
                Law::Truncated(base, _) if is_fixed && variable.role == Role::Parameter => {
                    law = base
                }
                _ => return Ok(None),
            }
            term.is_restricted = true;
        };
        term.kind = Kind::Family(family.name());
        for ((&node, name), rank) in
            arguments.iter().zip(family.argument_names()).zip(family.ranks())
        {
            let inner = || graph.nodes[node].arguments[0];
            let (name, node) = match (family.name(), name, graph.nodes[node].op) {
                (_, "probability", Op::Map(Map::Share))
                    if graph.nodes.constant(graph.nodes[node].arguments[1]) == Some(0.0) =>
                {
                    ("log_odds", inner())
                }
                ("Poisson", "mean", Op::Map(Map::Exp)) => ("log_mean", inner()),
                _ => (name, node),
            };
            let shape = graph.nodes[node].shape;
            let form = match rank {
                0 if shape.size() == 1 || shape.size() == term.rows => {
                    self.form(node, held, (term.rows, 1), name)?
                }
                0 => self.spread(node, held, variable, name)?,
                _ => self.form(node, held, shape.as_row(), "")?,
            };
            term.arguments.push((name, form));
        }
        if term.gate.is_some() {
            let forms = || term.arguments.iter().map(|each| &each.1).chain([&term.value]);
            term.unknowns.retain(|&unknown| forms().any(|form| form.involves(unknown)));
        }
        Ok(Some(term))
    }

    fn value(&self, variable: &Variable, held: Held) -> Outcome<Arc<Form>> {
        let shape = match variable.event.rank() {
            0 => (variable.shape.size(), 1),
            _ => variable.shape.as_row(),
        };
        self.form(variable.node, held, shape, "")
    }

    /// An argument that broadcasts along one axis of a matrix of independent values.
    fn spread(&self, node: NodeId, held: Held, to: &Variable, name: &str) -> Outcome<Arc<Form>> {
        let own = self.form(node, held, self.graph.nodes[node].shape.as_row(), name)?;
        let mut form = own.emptied();
        let (rows, size) = (to.shape.as_row().0, to.shape.size());
        for entry in (0..size).map(|index| own.index(index % rows, index / rows)) {
            form.push(own.offset[entry], own.row(entry));
        }
        Ok(Arc::new(Form { shape: (size, 1), ..form }))
    }

    /// The form of `node`. A `name` that is empty asks for all its values.
    fn form(
        &self,
        node: NodeId,
        held: Held,
        shape: (usize, usize),
        name: &str,
    ) -> Outcome<Arc<Form>> {
        let mut lowering = self.lowering(held);
        let node =
            if name.is_empty() { lowering.lower_in_full(node) } else { lowering.lower(node) }?;
        let is_scale = matches!(name, "sd" | "variance" | "precision" | "scale" | "rate");
        let expander = Expander::new(&mut lowering.compiled, self.graph, &self.structure);
        Ok(Arc::new(expander.form(node, shape, is_scale)))
    }
}
