//! The paths along which a scale moves, and the effects that go with it.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tercet_model::structure::{Base, Factor, Form, Kind, Term, Unknown};

use crate::State;
use crate::found::context::{Context, Values};

/// `base^power`, without a call for the usual powers.
#[inline]
pub(super) fn raise(base: f64, power: f64) -> f64 {
    match power {
        0.0 => 1.0,
        1.0 => base,
        -1.0 => base.recip(),
        2.0 => base * base,
        -2.0 => (base * base).recip(),
        0.5 => base.sqrt(),
        -0.5 => base.sqrt().recip(),
        _ => base.powf(power),
    }
}

/// An effect whose distance from its centre is multiplied by `e^(power·t)`.
#[derive(Clone, Copy)]
struct Carried {
    place: usize,
    /// The value of the scale whose `t` it takes.
    element: usize,
    power: f64,
    /// Its mean's place in [`Path::means`], and its row there; otherwise its centre is 0.
    mean: Option<(usize, usize)>,
}

/// How a monomial changes: its moving part is multiplied by `e^(power·t)` of one element.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Motion {
    pub element: usize,
    pub power: f64,
    /// If only an effect's distance from its mean moves, which effect.
    pub effect: Option<usize>,
}

#[derive(Clone)]
pub(super) struct Path {
    pub variable: usize,
    start: usize,
    pub bounds: Arc<[[f64; 2]]>,
    /// The variables that are carried along, in order.
    pub partners: Vec<usize>,
    carried: Arc<[Carried]>,
    by_place: Arc<FxHashMap<usize, usize>>,
    means: Vec<Values>,
    /// Each carried effect's distance from its centre.
    pub distances: Vec<f64>,
    /// For each element, the slope in `t` of the log Jacobian and of the terms that it cancels.
    pub jacobians: Vec<f64>,
}

/// Whether any effects are carried, and of each series all alike or none.
fn are_usable(context: &Context<'_>, carried: &[Carried]) -> bool {
    !carried.is_empty()
        && context.structure.series.iter().all(|series| {
            let own = carried.iter().filter(|effect| series.places.contains(&effect.place));
            let own: Vec<_> = own.map(|effect| (effect.element, effect.power)).collect();
            own.is_empty() || own == vec![own[0]; series.places.len()]
        })
}

impl Path {
    fn new(
        unknown: &Unknown,
        partners: Vec<usize>,
        carried: Vec<Carried>,
        means: Vec<Values>,
    ) -> Self {
        let mut jacobians = vec![1.0; unknown.places.len()];
        for effect in carried.iter().filter(|effect| effect.mean.is_none()) {
            jacobians[effect.element] += effect.power;
        }
        Self {
            variable: unknown.variable,
            start: unknown.places.start,
            bounds: unknown.bounds[..].into(),
            partners,
            by_place: Arc::new(
                carried.iter().enumerate().map(|(at, own)| (own.place, at)).collect(),
            ),
            distances: vec![0.0; carried.len()],
            carried: carried.into(),
            means,
            jacobians,
        }
    }

    /// Only the scale moves.
    pub fn alone(unknown: &Unknown) -> Self {
        Self::new(unknown, Vec::new(), Vec::new(), Vec::new())
    }

    /// Those of the `allowed` variables whose normal priors have this scale keep their standardised
    /// values. Their priors then cancel their Jacobians.
    pub fn centred(context: &Context<'_>, unknown: &Unknown, allowed: &[usize]) -> Option<Self> {
        let (mut partners, mut carried, mut means) = (Vec::new(), Vec::new(), Vec::new());
        for term in unknown.terms.iter().map(|&number| &context.structure.terms[number]) {
            let effects = context.structure.unknown(term.variable);
            let effects = effects.filter(|own| own.is_between(f64::NEG_INFINITY, f64::INFINITY));
            let is_normal = term.kind == Kind::Family("Normal") && term.gate.is_none();
            let Some(effects) =
                effects.filter(|_| is_normal && allowed.binary_search(&term.variable).is_ok())
            else {
                continue;
            };
            let (mean, precision) = (term.argument("mean")?, term.precision()?);
            let moves = |&variable: &usize| mean.involves(variable);
            if moves(&unknown.variable)
                || partners.iter().any(moves)
                || precision.hides(unknown.variable)
            {
                return None;
            }
            (!partners.iter().any(|&partner| precision.involves(partner))).then_some(())?;
            let alone = Self::alone(unknown);
            // The levels of a series only move simply if its values are scaled about zero.
            let is_about_zero =
                context.structure.series.iter().any(|own| own.variable == term.variable);
            if is_about_zero {
                mean.constants()?.iter().all(|&mean| mean == 0.0).then_some(())?;
            }
            for (row, place) in effects.places.clone().enumerate() {
                let monomial = precision.as_product(precision.index(row, 0))?.1;
                let Some(monomial) = monomial else { continue };
                if let Some(Motion { element, power, .. }) =
                    alone.motion(&precision.monomials[monomial])?
                {
                    let mean = (!is_about_zero).then_some((means.len(), row));
                    carried.push(Carried { place, element, power: -0.5 * power, mean });
                }
            }
            partners.push(term.variable);
            means.push(Values::new(mean));
        }
        are_usable(context, &carried).then(|| Self::new(unknown, partners, carried, means))
    }

    /// Those of the `allowed` variables that this scale multiplies shrink as it grows, so that
    /// their products stay.
    pub fn not_centred(
        context: &Context<'_>,
        unknown: &Unknown,
        allowed: &[usize],
    ) -> Option<Self> {
        let (alone, mut partners) = (Self::alone(unknown), Vec::new());
        let (mut carried, mut seen) = (Vec::new(), rustc_hash::FxHashSet::default());
        let rows = unknown.terms.iter().filter_map(|&term| context.rows(term));
        for monomial in rows.flat_map(|rows| &rows.residual.monomials) {
            let Some(Motion { element, power, .. }) = alone.motion(monomial)? else { continue };
            let effect = monomial.iter().rev().find_map(|factor| match factor.base {
                Base::Value { variable, place } => {
                    allowed.binary_search(&variable).ok().map(|_| (variable, place))
                }
                Base::Function { .. } => None,
            });
            if let Some((variable, place)) = effect.filter(|effect| seen.insert(effect.1)) {
                carried.push(Carried { place, element, power: -power, mean: None });
                partners.push(variable);
            }
        }
        partners.sort_unstable();
        partners.dedup();
        are_usable(context, &carried).then(|| Self::new(unknown, partners, carried, Vec::new()))
    }

    /// Whether the term is a prior that the Jacobian cancels.
    pub fn cancels(&self, term: &Term) -> bool {
        let partner = self.partners.iter().position(|&partner| partner == term.variable);
        partner.is_some() && self.carried.iter().any(|own| own.mean.map(|mean| mean.0) == partner)
    }

    /// Whether anything that moves is inside one of the form's functions.
    pub fn is_hidden_in(&self, form: &Form) -> bool {
        form.hides(self.variable) || self.partners.iter().any(|&partner| form.hides(partner))
    }

    pub fn is_carried(&self, factor: &Factor) -> bool {
        matches!(factor.base, Base::Value { place, .. } if self.by_place.contains_key(&place))
    }

    /// How a monomial moves, if it does; `None` if that is not as one power of one element.
    pub fn motion(&self, monomial: &[Factor]) -> Option<Option<Motion>> {
        let mut total: Option<Motion> = None;
        for factor in monomial {
            let Base::Value { variable, place } = factor.base else { continue };
            let own = if variable == self.variable {
                Motion { element: place - self.start, power: factor.power, effect: None }
            } else if let Some(&at) = self.by_place.get(&place) {
                let Carried { element, power, mean, .. } = self.carried[at];
                (factor.power == 1.0).then_some(())?;
                Motion { element, power, effect: mean.map(|_| at) }
            } else {
                continue;
            };
            let Some(before) = total.replace(own) else { continue };
            (before.element == own.element && before.effect.or(own.effect).is_none())
                .then_some(())?;
            total = Some(Motion { power: before.power + own.power, ..own });
        }
        Some(total.filter(|motion| motion.power != 0.0))
    }

    /// The motion of each monomial of a form.
    pub fn motions(&self, form: &Form) -> Option<Vec<Option<Motion>>> {
        (!self.is_hidden_in(form)).then_some(())?;
        form.monomials.iter().map(|monomial| self.motion(monomial)).collect()
    }

    /// Measures the distances.
    pub fn refresh(&mut self, state: &State) {
        self.means.iter_mut().for_each(|mean| _ = mean.refresh(state));
        for (distance, effect) in self.distances.iter_mut().zip(&*self.carried) {
            let centre = effect.mean.map_or(0.0, |(mean, row)| self.means[mean].at(row, 0));
            *distance = state.values()[effect.place] - centre;
        }
    }

    /// Puts the effects where they are when each element has grown by this factor.
    pub fn carry(&self, growths: &[f64], state: &mut State) {
        let (values, mut last) = (state.values_mut(), (usize::MAX, 0.0, 1.0));
        for (effect, distance) in self.carried.iter().zip(&self.distances) {
            if (effect.element, effect.power) != (last.0, last.1) {
                last = (effect.element, effect.power, raise(growths[effect.element], effect.power));
            }
            let centre = effect.mean.map_or(0.0, |(mean, row)| self.means[mean].at(row, 0));
            values[effect.place] = centre + last.2 * distance;
        }
    }

    /// The sum of the powers of the carried effects.
    pub fn total_power(&self) -> f64 {
        self.carried.iter().map(|effect| effect.power).sum()
    }
}
