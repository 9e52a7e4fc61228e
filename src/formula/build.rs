//! Writes a regression on the model builder.

use std::collections::HashMap;
use std::ops::Range;

use super::Family;
use super::design::{Rows, unreserved};
use super::parameters::{Group, Parameter};
use super::regression::Layout;
use crate::model::builder::{Axis, Builder};
use crate::model::distribution::{
    Bernoulli, Binomial, Flat, Lkj, NegativeBinomial, Normal, Poisson, StudentT, Uniform,
};
use crate::model::{BuildError, Expr, Model};

/// What a model is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Its parameters are centred and scaled, and the reported values are derived from them.
    Fitting,
    /// Its parameters are the reported values, to be taken from a fit.
    Observations,
    /// The same, with the mean of the response in the place of its distribution.
    Means,
}

struct Writer<'m> {
    m: &'m Builder,
    is_fitting: bool,
    dimensions: HashMap<String, Axis<'m>>,
    /// The reported values with one for each group, which come after all others.
    effects: Vec<(String, Expr<'m>, Axis<'m>)>,
}

impl<'m> Writer<'m> {
    fn report(&self, name: &str, value: Expr<'m>) {
        if self.is_fitting {
            self.m.derived(name, value);
        }
    }

    /// The unknown that engines see, whose prior is that of the parameter plus `shift`.
    fn scaled(&self, parameter: &Parameter, shift: Expr<'m>, is_positive: bool) -> Expr<'m> {
        let prior = parameter.prior.scaled(shift, parameter.unit, is_positive);
        self.m.param(&format!("scaled {}", parameter.name), prior)
    }

    /// A positive parameter as the engines see it, and its unit.
    fn positive(&self, parameter: &Parameter) -> (Expr<'m>, f64) {
        if !self.is_fitting {
            return (self.m.param(&parameter.name, Flat::positive()), 1.0);
        }
        let scaled = self.scaled(parameter, self.m.value(0.0), true);
        self.report(&parameter.name, scaled * parameter.unit);
        (scaled, parameter.unit)
    }

    /// The coefficients of the design, which is centred only while fitting.
    fn coefficients(&self, layout: &Layout) -> Vec<Expr<'m>> {
        let (fixed, zero) = (&layout.fixed, self.m.value(0.0));
        if !self.is_fitting {
            return fixed.iter().map(|each| self.m.param(&each.1.name, Flat::new())).collect();
        }
        let (mut values, mut shares) = (vec![zero; fixed.len()], vec![zero]);
        for ((measured, parameter), value) in fixed.iter().zip(&mut values) {
            if !measured.column.is_intercept {
                *value = self.scaled(parameter, zero, false) * parameter.unit;
                shares.push(*value * measured.centre);
            }
        }
        let at_centre = self.m.stack(shares).sum();
        for ((measured, parameter), value) in fixed.iter().zip(&mut values) {
            if measured.column.is_intercept {
                // The default prior is on the centred intercept, and a user's on the reported one.
                let shift = if parameter.is_default { zero } else { at_centre };
                *value = self.scaled(parameter, shift - parameter.origin, false) * parameter.unit
                    + parameter.origin;
            }
            self.report(
                &parameter.name,
                if measured.column.is_intercept { *value - at_centre } else { *value },
            );
        }
        values
    }

    /// The lower Cholesky factor of a group's correlations.
    fn correlation_factor(&self, group: &Group, shape: f64) -> Expr<'m> {
        let (m, size) = (self.m, group.columns.len());
        let pairs =
            (0..size).flat_map(|earlier| (earlier + 1..size).map(move |later| (earlier, later)));
        if self.is_fitting {
            let factor = m.param(
                &format!("factor of cor({})", group.effect_name(0)),
                Lkj::cholesky(size, shape),
            );
            for (earlier, later) in pairs {
                self.report(
                    &group.correlation_name(earlier, later),
                    factor.at(earlier).dot(factor.at(later)),
                );
            }
            return factor;
        }
        let mut entries = vec![vec![m.value(1.0); size]; size];
        for (earlier, later) in pairs {
            let value = m.param(&group.correlation_name(earlier, later), Uniform::new(-1.0, 1.0));
            (entries[earlier][later], entries[later][earlier]) = (value, value);
        }
        m.columns(entries).cholesky()
    }

    /// A group term's effects, column by column. Each is normal given the earlier ones, which is the
    /// form in which NUTS chooses its centring.
    fn effects(&mut self, group: &Group, levels: &[String]) -> Vec<Expr<'m>> {
        let m = self.m;
        let axis = *self
            .dimensions
            .entry(group.name.clone())
            .or_insert_with(|| m.dimension(&group.name, levels));
        let sds: Vec<_> = group.columns.iter().map(|column| self.positive(&column.1)).collect();
        let shape = group.correlation.as_ref().and_then(|parameter| parameter.prior.lkj_shape());
        let factor = shape.map(|shape| self.correlation_factor(group, shape));
        let (mut standardised, mut effects) = (Vec::<Expr<'m>>::new(), Vec::new());
        for (place, (sd, unit)) in sds.into_iter().enumerate() {
            let (mean, spread) = match factor.filter(|_| place > 0) {
                Some(factor) => {
                    let entry = |column: usize| sd * factor.column(column).at(place);
                    let parts = standardised
                        .iter()
                        .enumerate()
                        .map(|(column, &earlier)| earlier * entry(column));
                    (parts.fold(m.value(0.0), |sum, part| sum + part), entry(place))
                }
                None => (m.value(0.0), sd),
            };
            let name = group.effect_name(place);
            let own = if self.is_fitting { format!("scaled {name}") } else { name.clone() };
            let scaled = m.params(&own, axis, Normal::new(mean, spread));
            standardised.push((scaled - mean) * spread.recip());
            effects.push(scaled * unit);
            self.effects.push((name, scaled * unit, axis));
        }
        effects
    }
}

impl Layout {
    pub(super) fn response_name(&self) -> String {
        unreserved(&self.formula.response.label)
    }

    /// The model of some of these rows.
    pub(super) fn build(
        &self,
        rows: &Rows,
        range: Range<usize>,
        response: &[f64],
        purpose: Purpose,
    ) -> Result<Model, BuildError> {
        let (m, is_fitting) = (Model::builder(), purpose == Purpose::Fitting);
        let mut writer =
            Writer { m: &m, is_fitting, dimensions: HashMap::new(), effects: Vec::new() };
        let mut parts = Vec::new();
        if !self.fixed.is_empty() {
            let columns = self
                .fixed
                .iter()
                .map(|(each, _)| (&each.column, if is_fitting { each.centre } else { 0.0 }));
            parts.push(m.value(rows.matrix(columns, range.clone())).dot(writer.coefficients(self)));
        }
        let own = self.own.iter().map(|parameter| writer.positive(parameter));
        let own: Vec<_> = own.map(|(scaled, unit)| scaled * unit).collect();
        for (group, labels) in self.groups.iter().zip(&rows.groups) {
            let codes = m.value(&labels.codes[range.clone()]);
            for (effects, (each, _)) in
                writer.effects(group, &labels.levels).into_iter().zip(&group.columns)
            {
                let mut weights = vec![0.0; range.len()];
                rows.write(&each.column, range.clone(), &mut weights);
                parts.push(if each.column.parts.is_empty() {
                    effects.at(codes)
                } else {
                    effects.at(codes) * weights
                });
            }
        }
        for (name, values, axis) in writer.effects.iter().filter(|_| is_fitting) {
            m.derived(name, values);
            m.label(name, *axis);
        }
        parts.extend(rows.offset.as_ref().map(|offset| m.value(&offset[range.clone()])));
        let linear = parts
            .into_iter()
            .reduce(|sum, part| sum + part)
            .unwrap_or_else(|| m.value(vec![0.0; range.len()]));

        let (name, trials) = (self.response_name(), &rows.trials[range.clone()]);
        if purpose == Purpose::Means {
            m.derived(
                &name,
                match self.family {
                    Family::Gaussian | Family::Student => linear,
                    Family::Bernoulli | Family::Binomial => linear.logistic() * trials,
                    Family::Poisson | Family::NegativeBinomial => linear.exp(),
                },
            );
        } else {
            let likelihood = match self.family {
                Family::Gaussian => Normal::new(linear, own[0]),
                Family::Student => StudentT::new(own[1], linear, own[0]),
                Family::Binomial if self.formula.trials.is_some() => {
                    Binomial::logit(trials, linear)
                }
                Family::Bernoulli | Family::Binomial => Bernoulli::logit(linear),
                Family::Poisson => Poisson::log(linear),
                Family::NegativeBinomial => NegativeBinomial::log(linear, own[0]),
            };
            m.observe(&name, likelihood, response);
        }
        if !is_fitting {
            m.label(
                &name,
                m.dimension("row of the table", rows.places[range].iter().map(|place| place + 1)),
            );
        }
        m.build()
    }
}
