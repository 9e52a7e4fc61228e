//! Chooses how far to factorise the Gaussian unknowns, and puts the whole factorisation in words.

use super::Reader;
use crate::Factorization;
use crate::model::gaussian::Family;
use crate::model::plan::{Class, ONE, Plan};
use crate::model::scale::Scale;
use crate::model::vectors::Precision;

/// Multiply-adds of one update: few enough to keep the joint factor without a thought...
const CHEAP: f64 = 1e9;
/// ...and the most for any factor.
const MOST_COST: f64 = 3e11;
/// A variable with a fixed prior is in the core up to this size. Group effects, whose prior has an
/// unknown scale, only up to a tenth of it.
const CORE: usize = 300;

impl Reader<'_> {
    /// Each Gaussian unknown's part: its variable, or none for the core.
    fn parts(&self) -> Vec<Option<usize>> {
        let mut parts = Vec::new();
        for ((variable, class), unknown) in self.terms.classes.iter().zip(&self.structure.unknowns)
        {
            let Class::Reals(range) = class else { continue };
            let is_fixed = self.own_term(unknown).is_none_or(|term| term.unknowns == [*variable])
                && self.terms.reals[range.clone()].iter().all(|real| real.1 == ONE);
            let has_room =
                parts.iter().filter(|part: &&Option<usize>| part.is_none()).count() <= 2 * CORE;
            let is_core = has_room && range.len() <= if is_fixed { CORE } else { CORE / 10 };
            parts.resize(range.end, (!is_core).then_some(*variable));
        }
        parts
    }

    pub(super) fn finish(self, wanted: Factorization) -> Option<Plan> {
        let (pairs, dim, parts) = (&self.entries.pairs, self.terms.reals.len(), self.parts());
        let joint = |most| {
            Family::new(pairs, &vec![Some(0); dim], most).map(|own| (own, Factorization::Joint))
        };
        let partial =
            || Family::new(pairs, &parts, MOST_COST).map(|own| (own, Factorization::Partial));
        let (family, chosen) = match wanted {
            Factorization::Joint => joint(MOST_COST)?,
            Factorization::Partial => partial()?,
            Factorization::Full => {
                (Family::new(pairs, &(0..dim).map(Some).collect::<Vec<_>>(), f64::MAX)?, wanted)
            }
            Factorization::Automatic => joint(CHEAP).or_else(|| {
                let partial = partial()?;
                joint(2.0 * partial.0.symbolic.cost).or(Some(partial))
            })?,
        };
        let factorization = self.describe(chosen, &parts);
        Some(Plan { width: self.structure.width, family, terms: self.terms, factorization })
    }

    fn describe(&self, chosen: Factorization, parts: &[Option<usize>]) -> String {
        let (terms, name) =
            (&self.terms, |variable: usize| self.graph.variables[variable].name.as_str());
        let owner = |place: usize| {
            let at = self.structure.unknowns.partition_point(|unknown| unknown.places.end <= place);
            self.structure.unknowns[at].variable
        };
        let mut is_weighted: Vec<bool> =
            terms.totals.weights.iter().map(|&weight| weight != 0.0).collect();
        terms
            .squares
            .iter()
            .flat_map(|term| &term.blocks)
            .for_each(|block| is_weighted[block.1] = true);
        for term in &terms.vectors {
            if let Precision::Scaled { monomial, .. } = term.precision {
                is_weighted[monomial] = true;
            }
        }
        let is_conjugate = |scale: &Scale| {
            let mut powers = scale.uses.iter().filter(|own| is_weighted[own.0]).map(|own| own.1);
            let has_one_power =
                powers.next().is_some_and(|first| powers.all(|power| power == first));
            has_one_power && scale.bounds == [0.0, f64::INFINITY]
        };
        let (mut core, mut outer, mut factors) = (Vec::new(), Vec::new(), Vec::new());
        for (variable, class) in &terms.classes {
            let (own, each) = (
                name(*variable),
                if self.graph.variables[*variable].shape.size() > 1 { "each " } else { "" },
            );
            let kind = match class {
                Class::Reals(range) if range.is_empty() => continue,
                Class::Reals(range) => {
                    let scales = terms.monomials[terms.reals[range.start].1].iter().map(
                        |&(scale, power)| {
                            let (scale, power) = (
                                name(owner(terms.scales[scale].place)),
                                terms.scales[scale].powers[power],
                            );
                            if power == 1.0 {
                                format!("{scale}*")
                            } else {
                                format!("{scale}^{power}*")
                            }
                        },
                    );
                    let is_outer = chosen == Factorization::Partial && parts[range.start].is_some();
                    if is_outer { &mut outer } else { &mut core }
                        .push(scales.collect::<String>() + own);
                    continue;
                }
                Class::Scales(range) => {
                    let is_gamma = self.others[*variable].is_empty()
                        && terms.scales[range.clone()].iter().all(is_conjugate);
                    format!(
                        "{each}{}",
                        if is_gamma { "a power of a Gamma" } else { "by quadrature" }
                    )
                }
                Class::Simplexes(range) if terms.simplexes[range.start].places.len() == 1 => {
                    format!("{each}Beta")
                }
                Class::Simplexes(_) => "Dirichlet".into(),
                Class::Matrix(number) if terms.matrices[*number].is_inverse => {
                    "inverse Wishart".into()
                }
                Class::Matrix(_) => "Wishart".into(),
                Class::Labels => "each categorical".into(),
            };
            factors.push(format!("q({own}) [{kind}]"));
        }
        let hidden = terms.mixtures.iter().filter(|mixture| mixture.labels.is_none());
        factors.extend(
            hidden.map(|mixture| {
                format!("q(labels of {}) [each categorical]", name(mixture.variable))
            }),
        );
        let kind = match chosen {
            Factorization::Full => "each value normal on its own",
            _ if !terms.ties.is_empty() => "normal, each mean given its precision",
            _ if terms.reals.len() == 1 => "normal",
            _ => "jointly normal",
        };
        let given = if core.is_empty() { String::new() } else { format!(" | {}", core.join(", ")) };
        let reals = (!core.is_empty()).then(|| format!("q({}) [{kind}]", core.join(", ")));
        let outer = outer.iter().map(|own| format!("q({own}{given}) [jointly normal]"));
        let factors: Vec<String> = reals.into_iter().chain(outer).chain(factors).collect();
        let how = if terms.linked.is_empty() {
            "coordinate ascent"
        } else {
            "coordinate ascent with message passing"
        };
        format!("{how}: {}", factors.join(" "))
    }
}
