//! Beta and Dirichlet draws of probabilities, given counts.

use std::sync::Arc;

use tercet_model::random::{Stream, sample_ln_gamma};
use tercet_model::structure::{Form, Kind, Support, Term, Unknown};

use super::context::{Context, Gate, Values, is_flat};
use crate::{Block, GibbsError, State, Variable};

/// What a child's rows hold.
#[derive(Clone)]
enum Outcomes {
    /// Successes and trials.
    Binomial(Values, Values),
    /// A category in each row.
    Categories(Values),
    /// The same, as hidden labels.
    Labels(Variable),
    /// A count of each category.
    Counts(Values),
}

#[derive(Clone)]
struct Child {
    outcomes: Outcomes,
    rows: usize,
    gate: Gate,
    probabilities: Arc<Form>,
    /// For each of their entries, the share that it is a multiple of.
    shares: Arc<[Option<usize>]>,
}

/// Shares are a matrix with a row for each simplex. A probability is a simplex of two: itself and
/// its complement.
#[derive(Clone)]
pub(super) struct ShareBlock {
    variable: Variable,
    reads: Vec<Variable>,
    rows: usize,
    is_simplex: bool,
    /// The concentrations, or `alpha` and `beta`.
    prior: Vec<Values>,
    children: Vec<Child>,
    counts: Vec<f64>,
    /// Whether the counts are known and cannot change.
    is_settled: bool,
    logs: Vec<f64>,
}

impl Child {
    fn new(context: &Context<'_>, term: &Term, unknown: &Unknown) -> Option<Self> {
        let (own, value) = (unknown.variable, Values::new(&term.value));
        let trials = term.argument("trials").map_or(Values::constant(1.0), Values::new);
        (!value.form.involves(own) && !trials.form.involves(own)).then_some(())?;
        let is_simplex = unknown.support == Support::Simplex;
        let (outcomes, name) = match term.kind {
            Kind::Family("Bernoulli" | "Binomial") if !is_simplex => {
                (Outcomes::Binomial(value, trials), "probability")
            }
            Kind::Family("Categorical") => (Outcomes::Categories(value), "probabilities"),
            Kind::Family("Multinomial") => (Outcomes::Counts(value), "probabilities"),
            Kind::Weights(labels) => (Outcomes::Labels(context.labels[labels]), "probabilities"),
            _ => return None,
        };
        let form = term.argument(name).filter(|form| !form.hides(own))?;
        let share = |entry: usize| {
            let row: Vec<_> = form.row(entry).filter(|each| each.1 != 0.0).collect();
            let is_own =
                |at: usize| form.monomials[at].iter().any(|each| each.place_in(own).is_some());
            if !row.iter().any(|each| is_own(each.0)) {
                return Some(None);
            }
            let &[(monomial, weight)] = &row[..] else { return None };
            let &[factor] = &form.monomials[monomial][..] else { return None };
            // A binomial also needs the complement to be a share.
            (factor.power == 1.0 && (name == "probabilities" || weight.abs() == 1.0))
                .then_some(())?;
            let index = factor.place_in(own)? - unknown.places.start;
            match form.offset[entry] {
                0.0 if weight > 0.0 => Some(Some(index)),
                offset if offset == -weight && offset > 0.0 && !is_simplex => {
                    Some(Some(index + unknown.places.len()))
                }
                _ => None,
            }
        };
        let shares = (0..form.size()).map(share).collect::<Option<_>>()?;
        let (rows, gate) = (term.rows, context.gate(term));
        Some(Self { outcomes, rows, gate, probabilities: form.clone(), shares })
    }

    fn add_to(&mut self, counts: &mut [f64], state: &State) {
        let (is_active, size) = (self.gate.at(state), counts.len());
        let rows = (0..self.rows).filter(|&row| is_active(row));
        let share = |row, category| self.shares[self.probabilities.index(row, category)];
        let mut add =
            |share: Option<usize>, count| share.into_iter().for_each(|at| counts[at] += count);
        match &mut self.outcomes {
            Outcomes::Binomial(successes, trials) => {
                let (successes, trials) = (successes.refresh(state), trials.refresh(state));
                for row in rows {
                    add(share(row, 0), successes.at(row, 0));
                    let complement = share(row, 0).map(|at| (at + size / 2) % size);
                    add(complement, trials.at(row, 0) - successes.at(row, 0));
                }
            }
            Outcomes::Categories(values) => {
                let values = values.refresh(state);
                rows.for_each(|row| add(share(row, values.at(row, 0) as usize), 1.0));
            }
            Outcomes::Labels(labels) => {
                let labels = &state[*labels];
                rows.for_each(|row| add(share(row, labels[row] as usize), 1.0));
            }
            Outcomes::Counts(values) => {
                let (values, side) = (values.refresh(state), self.probabilities.shape.1);
                rows.for_each(|row| {
                    (0..side).for_each(|at| add(share(row, at), values.at(row, at)))
                });
            }
        }
    }
}

impl ShareBlock {
    pub fn new(context: &Context<'_>, unknown: &Unknown) -> Option<Self> {
        let is_simplex = unknown.support == Support::Simplex;
        (is_simplex || unknown.is_between(0.0, 1.0)).then_some(())?;
        let (mut prior, mut children, mut rows) = (Vec::new(), Vec::new(), 0);
        for term in unknown.terms.iter().map(|&number| &context.structure.terms[number]) {
            if term.variable != unknown.variable {
                children.push(Child::new(context, term, unknown)?);
                continue;
            }
            rows = term.rows;
            prior = match term.kind {
                Kind::Family("Beta" | "Dirichlet") if term.gate.is_none() => {
                    term.arguments.iter().map(|argument| Values::new(&argument.1)).collect()
                }
                _ if is_flat(term, unknown.variable) => vec![Values::constant(1.0); 2],
                _ => return None,
            };
        }
        let size = if is_simplex { unknown.places.len() } else { 2 * rows };
        Some(Self {
            variable: context.handle(unknown),
            reads: context.reads(&unknown.terms, &[unknown.variable]),
            rows,
            is_simplex,
            prior,
            children,
            counts: vec![0.0; size],
            is_settled: false,
            logs: vec![0.0; size / rows],
        })
    }
}

impl Block for ShareBlock {
    fn description(&self) -> String {
        format!("conjugate {} draw", if self.is_simplex { "Dirichlet" } else { "Beta" })
    }

    fn draws(&self) -> Vec<Variable> {
        vec![self.variable]
    }

    fn reads(&self) -> Vec<Variable> {
        self.reads.clone()
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        if !self.is_settled {
            self.counts.fill(0.0);
            self.children.iter_mut().for_each(|child| child.add_to(&mut self.counts, state));
            self.prior.iter_mut().for_each(|values| _ = values.refresh(state));
            self.is_settled = self.reads.is_empty();
        }
        let values = &mut state[self.variable];
        for row in 0..self.rows {
            // In logs, because a gamma draw of a tiny shape underflows.
            for (category, log) in self.logs.iter_mut().enumerate() {
                let prior = match self.is_simplex {
                    true => self.prior[0].at(row, category),
                    false => self.prior[category].at(row, 0),
                };
                *log = sample_ln_gamma(prior + self.counts[row + category * self.rows], rng);
            }
            let largest = self.logs.iter().copied().fold(f64::MIN, f64::max);
            self.logs.iter_mut().for_each(|log| *log = (*log - largest).exp());
            let total: f64 = self.logs.iter().sum();
            let most = if self.is_simplex { 1.0 } else { 1_f64.next_down() };
            for (value, weight) in values[row..].iter_mut().step_by(self.rows).zip(&self.logs) {
                *value = (weight / total).clamp(f64::MIN_POSITIVE, most);
            }
        }
        Ok(())
    }
}
