//! What the planner knows while it makes blocks.

use std::cell::OnceCell;
use std::sync::Arc;

use tercet_model::graph::{Role, Shape};
use tercet_model::structure::{Form, Kind, Owners, Products, Structure, Support, Term, Unknown};
use tercet_model::{LogDensity, Model};

use super::rows::Rows;
use crate::{GibbsError, State, Variable};

pub(super) struct Context<'a> {
    pub model: &'a Model,
    pub structure: &'a Structure,
    pub state: State,
    /// For each of the model's variables, if it is reported.
    variables: Vec<Option<Variable>>,
    /// For each of the structure's labels.
    pub labels: Vec<Variable>,
    /// For each term, the weights given which it is Gaussian, if it needs any.
    pub latents: Vec<Option<Variable>>,
    /// For each variable, the parameters in its density, and the variables whose density it is in.
    involved: Vec<Vec<usize>>,
    pub children: Vec<Vec<usize>>,
    rows: Vec<OnceCell<Option<Arc<Rows>>>>,
}

/// A value inside the support.
fn start(unknown: &Unknown, shape: Shape) -> Vec<f64> {
    let (size, side) = (shape.size(), shape.as_row().1);
    let value = |(index, &[lower, upper]): (usize, &[f64; 2])| {
        let (rank, count) = if unknown.is_ordered { (index + 1, size) } else { (1, 1) };
        let (rank, count) = (rank as f64, count as f64);
        // A step that a huge bound cannot round away.
        let step = |bound: f64| (bound.abs() * 1e-6).max(1.0);
        match (unknown.support, lower.is_finite(), upper.is_finite()) {
            (Support::Simplex, ..) => 1.0 / side as f64,
            (Support::Covariance, ..) => f64::from(index % (side + 1) == 0),
            (Support::Discrete, ..) => lower.max(0.0).ceil(),
            (_, true, true) => lower + (upper - lower) * rank / (count + 1.0),
            (_, true, false) => lower + rank * step(lower),
            (_, false, true) => upper - (count + 1.0 - rank) * step(upper),
            _ if unknown.is_ordered => rank - 0.5 * (count + 1.0),
            // Zeros, or values that are alike, would make some conditionals improper.
            _ => ((unknown.places.start + index + 1) as f64).sin(),
        }
    };
    unknown.bounds.iter().enumerate().map(value).collect()
}

impl<'a> Context<'a> {
    pub fn new(model: &'a Model, structure: &'a Structure) -> Result<Self, GibbsError> {
        let (graph, mut state, mut variables) = (model.structure(), State::new(), Vec::new());
        for (number, variable) in graph.variables.iter().enumerate() {
            let values = match (structure.unknown(number), variable.role) {
                (Some(unknown), _) => start(unknown, variable.shape),
                (_, Role::Derived) => vec![0.0; variable.shape.size()],
                _ => {
                    variables.push(None);
                    continue;
                }
            };
            let shape = match variable.shape {
                Shape::Scalar => vec![],
                Shape::Vector(length) => vec![length],
                Shape::Matrix(rows, columns) => vec![rows, columns],
            };
            let handle = state.add(&variable.name, &shape, &values)?;
            // A correlation matrix has a fixed diagonal, and a simplex of one value is 1.
            let support = structure.unknown(number).map(|unknown| unknown.support);
            let is_fixed = support == Some(Support::Simplex) && variable.shape.as_row().1 == 1;
            if is_fixed || matches!(support, None | Some(Support::Discrete | Support::Other)) {
                state.allow_constant(handle);
            }
            variables.push(Some(handle));
        }
        state.rename(model.names());
        let name = |number: usize, what: &str| format!("{what}({})", graph.variables[number].name);
        let labels = structure.labels.iter().map(|labels| match variables[labels.variable] {
            Some(own) if !labels.is_hidden => own,
            _ => state.add_hidden(&name(labels.variable, "labels"), labels.size, 0.0),
        });
        let labels = labels.collect();
        let latents = structure.terms.iter().map(|term| {
            let is_heavy = matches!(term.kind, Kind::Family("StudentT" | "Cauchy"));
            (is_heavy || term.argument("log_odds").is_some())
                .then(|| state.add_hidden(&name(term.variable, "weights"), term.rows, 1.0))
        });
        let (latents, rows) = (latents.collect(), vec![OnceCell::new(); structure.terms.len()]);
        let involved: Vec<_> = graph.variables.iter().map(|each| graph.unknowns_of(each)).collect();
        let mut children = vec![Vec::new(); involved.len()];
        for (child, unknowns) in involved.iter().enumerate() {
            unknowns.iter().for_each(|&unknown| children[unknown].push(child));
        }
        Ok(Self { model, structure, state, variables, labels, latents, involved, children, rows })
    }

    pub fn name(&self, variable: usize) -> &'a str {
        &self.model.structure().variables[variable].name
    }

    pub fn handles(&self, variables: &[usize]) -> Vec<Variable> {
        variables.iter().filter_map(|&number| self.variables[number]).collect()
    }

    pub fn handle(&self, unknown: &Unknown) -> Variable {
        self.handles(&[unknown.variable])[0]
    }

    pub fn unknowns(&self, variables: &[usize]) -> Vec<&'a Unknown> {
        variables.iter().filter_map(|&number| self.structure.unknown(number)).collect()
    }

    /// The terms that involve any of `variables`, in order.
    pub fn terms_of(&self, variables: &[usize]) -> Vec<usize> {
        let unknowns = self.unknowns(variables).into_iter();
        sorted(unknowns.flat_map(|unknown| unknown.terms.iter().copied()))
    }

    /// The other parameters in the model's own density of `variables`, which are in order.
    pub fn neighbours(&self, variables: &[usize]) -> Vec<Variable> {
        let children = sorted(variables.iter().flat_map(|&own| self.children[own].iter().copied()));
        let others = children.into_iter().flat_map(|child| self.involved[child].iter().copied());
        self.handles(&sorted(others.filter(|other| variables.binary_search(other).is_err())))
    }

    /// All that `terms` involve, hidden variables included, but for `own`, which are in order.
    pub fn reads(&self, terms: &[usize], own: &[usize]) -> Vec<Variable> {
        let all = || terms.iter().map(|&number| &self.structure.terms[number]);
        let others = all().flat_map(|term| term.unknowns.iter().copied());
        let mut reads = self.handles(&sorted(others.filter(|at| own.binary_search(at).is_err())));
        let labels = all().filter_map(|term| match term.kind {
            Kind::Weights(labels) => Some(labels),
            _ => Some(term.gate.as_ref()?.labels),
        });
        for labels in sorted(labels).into_iter().map(|number| self.labels[number]) {
            reads.extend((!reads.contains(&labels)).then_some(labels));
        }
        reads.extend(terms.iter().filter_map(|&term| self.latents[term]));
        reads
    }

    /// The term as Gaussian rows, if it is one or becomes one given weights.
    pub fn rows(&self, term: usize) -> Option<&Arc<Rows>> {
        let own = &self.structure.terms[term];
        let make = || Rows::new(own, self.gate(own), self.latents[term]).map(Arc::new);
        self.rows[term].get_or_init(make).as_ref()
    }

    pub fn gate(&self, term: &Term) -> Gate {
        Gate(term.gate.as_ref().map(|gate| {
            let value = self.structure.labels[gate.labels].first + gate.component as f64;
            (self.labels[gate.labels], value, gate.owners.clone())
        }))
    }
}

fn sorted(numbers: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut numbers: Vec<usize> = numbers.collect();
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}

/// Whether the term is a prior of `variable` that is constant on its support.
pub(super) fn is_flat(term: &Term, variable: usize) -> bool {
    matches!(term.kind, Kind::Family("Flat" | "Uniform"))
        && (term.variable, &term.unknowns[..]) == (variable, &[variable][..])
        && term.gate.is_none()
}

/// The labels, the value of theirs for which a row counts, and each row's label.
#[derive(Clone, Debug)]
pub(super) struct Gate(Option<(Variable, f64, Owners)>);

impl Gate {
    pub fn is_some(&self) -> bool {
        self.0.is_some()
    }

    /// Says whether a row counts.
    #[inline]
    pub fn at<'a>(&'a self, state: &'a State) -> impl Fn(usize) -> bool {
        let parts =
            self.0.as_ref().map(|(labels, value, owners)| (&state[*labels], *value, &**owners));
        move |row| parts.is_none_or(|(labels, value, owners)| labels[owners[row] as usize] == value)
    }
}

/// A form and its entries at the last state.
#[derive(Clone, Debug)]
pub(super) struct Values {
    pub form: Arc<Form>,
    products: Products,
    /// Empty if the form is constant.
    entries: Vec<f64>,
}

impl Values {
    pub fn new(form: &Arc<Form>) -> Self {
        let size = if form.constants().is_some() { 0 } else { form.size() };
        Self { form: form.clone(), products: Products::new(form), entries: vec![0.0; size] }
    }

    pub fn constant(value: f64) -> Self {
        let mut form = Form::empty(Vec::new(), Vec::new());
        form.push(value, []);
        Self::new(&Arc::new(Form { shape: (1, 1), ..form }))
    }

    pub fn refresh(&mut self, state: &State) -> &Self {
        if !self.entries.is_empty() {
            self.form.evaluate(self.products.evaluate(state.values()), &mut self.entries);
        }
        self
    }

    #[inline]
    pub fn entries(&self) -> &[f64] {
        if self.entries.is_empty() { &self.form.offset } else { &self.entries }
    }

    #[inline]
    pub fn at(&self, row: usize, column: usize) -> f64 {
        self.entries()[self.form.index(row, column)]
    }

    /// The symmetric matrix with this lower triangle.
    pub fn symmetric(&self) -> Vec<Vec<f64>> {
        let side = self.form.shape.0;
        let row = |a: usize| (0..side).map(|b| self.at(a.max(b), a.min(b))).collect();
        (0..side).map(row).collect()
    }
}
