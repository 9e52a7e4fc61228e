//! Reads a model's [`Structure`] as closed-form terms, or says why that cannot be done.

mod counts;
mod normals;
mod partition;
mod positives;

use rustc_hash::FxHashMap;
use tercet_model::Model;
use tercet_model::graph::{Graph, NodeId, Role};
use tercet_model::structure::{Base, Form, Kind, Monomial, Structure, Support, Term, Unknown};

use super::block::Entries;
use super::plan::{Class, ONE, Plan, ScaleSet, Simplex, Terms};
use super::scale::Scale;
use crate::Factorization;

/// The blocks together may name this many entries of the precision.
const MOST_SLOTS: usize = 1 << 27;

/// What a place in a draw is.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Slot {
    None,
    Real(usize),
    Scale(usize),
    Share(usize),
    /// A probability, whose complement is the next share.
    Probability(usize),
}

/// Positive unknowns by their numbers, in order, each with its power.
type Powers = Vec<(usize, f64)>;

struct Reader<'a> {
    model: &'a Model,
    graph: &'a Graph,
    structure: &'a Structure,
    terms: Terms,
    slots: Vec<Slot>,
    monomials: FxHashMap<Vec<(usize, u64)>, usize>,
    entries: Entries,
    /// For each variable, the terms in it alone that only a grid can take.
    others: Vec<Vec<NodeId>>,
    /// Terms with no unknown.
    constants: Vec<NodeId>,
}

/// The plan, or the end of a sentence that begins "there are no closed-form updates, because".
pub(super) fn read(
    model: &Model,
    structure: &Structure,
    factorization: Factorization,
) -> Result<Plan, String> {
    let graph = model.structure();
    let mut reader = Reader {
        model,
        graph,
        structure,
        terms: Terms::default(),
        slots: vec![Slot::None; structure.width],
        monomials: FxHashMap::default(),
        entries: Entries::new(0),
        others: vec![Vec::new(); graph.variables.len()],
        constants: Vec::new(),
    };
    let name = |variable: usize| &graph.variables[variable].name;
    reader.monomial(&Vec::new());
    for unknown in &structure.unknowns {
        let class = reader.classify(unknown);
        let class = class.ok_or_else(|| {
            format!("`{}` is constrained in a way that no factor is", name(unknown.variable))
        })?;
        reader.terms.classes.push((unknown.variable, class));
    }
    reader.entries = Entries::new(reader.terms.reals.len());
    reader.recentre();
    for (number, labels) in structure.labels.iter().enumerate() {
        let problem = || {
            format!("`{}` is not a mixture of normals that all rows share", name(labels.variable))
        };
        reader.mixture(number).ok_or_else(problem)?;
    }
    let is_of_labels = |term: &&Term| {
        term.gate.is_some()
            || structure.labels.iter().any(|labels| labels.variable == term.variable)
    };
    for term in structure.terms.iter().filter(|term| !is_of_labels(term)) {
        reader.term(term).ok_or_else(|| {
            format!("the density of `{}` has no conjugate form", name(term.variable))
        })?;
    }
    if factorization != Factorization::Full {
        reader.tie();
    }
    reader.evaluations().map_err(|error| error.to_string())?;
    reader.finish(factorization).ok_or_else(|| "the normal factor is too large to factorise".into())
}

impl Reader<'_> {
    fn class(&self, variable: usize) -> Option<&Class> {
        let place = self.terms.classes.binary_search_by_key(&variable, |class| class.0);
        place.ok().map(|place| &self.terms.classes[place].1)
    }

    fn own_term(&self, unknown: &Unknown) -> Option<&Term> {
        unknown
            .terms
            .iter()
            .map(|&term| &self.structure.terms[term])
            .find(|term| term.variable == unknown.variable)
    }

    fn classify(&mut self, unknown: &Unknown) -> Option<Class> {
        let (places, kinds) =
            (unknown.places.clone(), unknown.terms.iter().map(|&at| &self.structure.terms[at]));
        let is_counting = |term: &Term| match term.kind {
            Kind::Family("Flat") => true,
            Kind::Family("Beta" | "Uniform" | "Bernoulli" | "Binomial" | "Categorical") => {
                !term.is_restricted && term.arguments.iter().all(|own| own.1.functions.is_empty())
            }
            kind => matches!(kind, Kind::Weights(_)),
        };
        let is_probability = unknown.is_between(0.0, 1.0) && kinds.clone().all(is_counting);
        let terms = &mut self.terms;
        Some(match unknown.support {
            _ if unknown.is_between(f64::NEG_INFINITY, f64::INFINITY) || places.is_empty() => {
                let first = terms.reals.len();
                for place in places {
                    self.slots[place] = Slot::Real(terms.reals.len());
                    terms.reals.push((place, ONE));
                }
                Class::Reals(first..terms.reals.len())
            }
            _ if is_probability || unknown.support == Support::Simplex => {
                let (first, shape) =
                    (terms.simplexes.len(), self.graph.variables[unknown.variable].shape);
                let rows = if is_probability { places.len() } else { shape.as_row().0 };
                for row in 0..rows {
                    let places: Vec<usize> = places.clone().skip(row).step_by(rows).collect();
                    let start = terms.exponents.len();
                    for (index, &place) in places.iter().enumerate() {
                        self.slots[place] = if is_probability {
                            Slot::Probability(start)
                        } else {
                            Slot::Share(start + index)
                        };
                    }
                    terms
                        .exponents
                        .resize(start + if is_probability { 2 } else { places.len() }, 0.0);
                    terms.simplexes.push(Simplex { places, shares: start..terms.exponents.len() });
                }
                Class::Simplexes(first..terms.simplexes.len())
            }
            Support::Interval
                if !unknown.is_ordered && unknown.bounds.iter().all(|own| own[0] >= 0.0) =>
            {
                let first = terms.scales.len();
                for (place, &bounds) in places.zip(&unknown.bounds) {
                    self.slots[place] = Slot::Scale(terms.scales.len());
                    terms.scales.push(Scale {
                        place,
                        bounds,
                        powers: Vec::new(),
                        uses: Vec::new(),
                    });
                }
                Class::Scales(first..terms.scales.len())
            }
            Support::Covariance => self.matrix(unknown)?,
            Support::Discrete
                if self.structure.labels.iter().any(|own| own.variable == unknown.variable) =>
            {
                Class::Labels
            }
            _ => return None,
        })
    }

    /// The number of a product of positive unknowns.
    fn monomial(&mut self, powers: &Powers) -> usize {
        let key = powers.iter().map(|&(scale, power)| (scale, power.to_bits())).collect();
        *self.monomials.entry(key).or_insert_with(|| {
            let (terms, mut factors) = (&mut self.terms, Vec::new());
            for &(number, power) in powers {
                let scale = &mut terms.scales[number];
                let at =
                    scale.powers.iter().position(|&own| own == power).unwrap_or(scale.powers.len());
                scale.powers.extend((at == scale.powers.len()).then_some(power));
                scale.uses.push((terms.monomials.len(), at));
                factors.push((number, at));
            }
            terms.monomials.push(factors);
            terms.totals.logs.push(0.0);
            terms.totals.weights.push(0.0);
            terms.monomials.len() - 1
        })
    }

    /// The number of `left·right^power`.
    fn times(&mut self, left: usize, right: usize, power: f64) -> usize {
        if right == ONE || (left == ONE && power == 1.0) {
            return left.max(right);
        }
        let mut powers: Powers = Vec::new();
        for (monomial, outer) in [(left, 1.0), (right, power)] {
            for &(scale, at) in &self.terms.monomials[monomial] {
                let power = outer * self.terms.scales[scale].powers[at];
                match powers.binary_search_by_key(&scale, |own| own.0) {
                    Ok(place) => powers[place].1 += power,
                    Err(place) => powers.insert(place, (scale, power)),
                }
            }
        }
        powers.retain(|own| own.1 != 0.0);
        self.monomial(&powers)
    }

    /// A product's Gaussian unknown if it has one, and the rest, which must be positive unknowns.
    fn split(&mut self, monomial: &Monomial) -> Option<(Option<usize>, usize)> {
        let (mut real, mut powers) = (None, Vec::new());
        for factor in monomial {
            let Base::Value { place, .. } = factor.base else { return None };
            match self.slots[place] {
                Slot::Real(index) if factor.power == 1.0 && real.is_none() => real = Some(index),
                Slot::Scale(number) => powers.push((number, factor.power)),
                _ => return None,
            }
        }
        Some((real, self.monomial(&powers)))
    }

    /// Each entry of a form as a weight and a monomial, if it is a product of positive unknowns.
    fn products(&mut self, form: &Form) -> Option<Vec<(f64, usize)>> {
        let positive =
            |monomial| self.split(monomial).filter(|own| own.0.is_none()).map(|own| own.1);
        let numbers: Vec<usize> = form.monomials.iter().map(positive).collect::<Option<_>>()?;
        let entry = |entry| {
            form.as_product(entry).map(|(weight, at)| (weight, at.map_or(ONE, |at| numbers[at])))
        };
        (0..form.size()).map(entry).collect()
    }

    /// The Gaussian unknown that each of a form's monomials is, if it is linear in them.
    fn linear(&mut self, form: &Form) -> Option<Vec<u32>> {
        let index = |monomial| match self.split(monomial)? {
            (Some(index), scale) if self.terms.reals[index].1 == scale => Some(index as u32),
            _ => None,
        };
        form.monomials.iter().map(index).collect()
    }

    /// Where a predictor has `scale·z`, makes that product the unknown. Mean-field factors of `z`
    /// and its scale would pin each other wherever the data says much.
    fn recentre(&mut self) {
        let forms = self.structure.terms.iter().flat_map(|term| &term.arguments);
        for monomial in forms.flat_map(|argument| &argument.1.monomials).filter(|own| own.len() > 1)
        {
            if let Some((Some(index), scale)) = self.split(monomial) {
                self.terms.reals[index].1 = scale;
            }
        }
    }

    fn term(&mut self, term: &Term) -> Option<()> {
        let node = self.graph.variables[term.variable].log_density;
        if term.unknowns.is_empty() {
            self.constants.extend(node);
            return Some(());
        }
        let class = self.class(term.variable).cloned();
        let is_recentred = matches!(&class, Some(Class::Reals(range)) if self.terms.reals[range.clone()].iter().any(|real| real.1 != ONE));
        let is_read = match term.kind {
            Kind::Family("Normal") if is_recentred => return self.recentred_prior(term),
            _ if is_recentred => return None,
            Kind::Family("Flat") => Some(()),
            _ if term.is_restricted => None,
            _ if matches!(class, Some(Class::Matrix(_))) => Some(()),
            Kind::Family(family) => self
                .counts(term, family)
                .or_else(|| self.log_linear(term, family))
                .or_else(|| self.normal(term, family))
                .or_else(|| self.linked(term, family)),
            _ => None,
        };
        is_read.or_else(|| {
            // Any term in one positive value will do for its grid, and so will independent priors.
            let &[variable] = &term.unknowns[..] else { return None };
            let Class::Scales(scales) = self.class(variable)? else { return None };
            let is_own =
                variable == term.variable && term.rows == scales.len() && term.kind != Kind::Other;
            (is_own || scales.len() == 1).then(|| self.others[variable].extend(node))
        })
    }

    /// Compiles the terms that are taken from the model as they stand.
    fn evaluations(&mut self) -> Result<(), tercet_model::BuildError> {
        for (variable, class) in &self.terms.classes {
            let (Class::Scales(scales), nodes) = (class, &self.others[*variable]) else { continue };
            let others = (!nodes.is_empty()).then(|| self.model.evaluation(nodes)).transpose()?;
            self.terms.scale_sets.push(ScaleSet { scales: scales.clone(), others });
        }
        if !self.constants.is_empty() {
            let mut constants = self.model.evaluation(&self.constants)?;
            let mut values = vec![0.0; constants.size()];
            constants.evaluate(&vec![0.0; self.structure.width], &mut values)?;
            self.terms.constant += values.iter().sum::<f64>();
        }
        Ok(())
    }

    fn is_observed(&self, term: &Term) -> bool {
        self.graph.variables[term.variable].role == Role::Observed
    }
}

/// A constant argument, or value, as a function of the row and column.
fn constants(form: &Form) -> Option<impl Fn(usize, usize) -> f64> {
    form.constants().map(|values| |row, column| values[form.index(row, column)])
}
