//! A formula, a family and priors, bound to a table.

use std::collections::HashSet;
use std::fmt;

use super::build::Purpose;
use super::collinear::{Measured, fits_exactly, measure};
use super::design::{Coding, Rows};
use super::error::{listed, refuse};
use super::frame::Frame;
use super::parameters::{Chooser, Group, Parameter};
use super::separation::separating;
use super::{Family, Formula, Prior, Priors};
use crate::files::Table;
use crate::model::Model;
use crate::model::graph::Role;
use crate::{Error, Run};

/// The most coefficients of one group term that may be correlated.
const MOST_CORRELATED: usize = 50;

/// A generalised linear model with group terms. It prints its formula, priors and notes.
#[derive(Debug)]
pub struct Regression {
    pub(super) layout: Layout,
    model: Model,
}

/// All that is needed to write the model.
#[derive(Debug)]
pub(super) struct Layout {
    pub(super) formula: Formula,
    pub(super) family: Family,
    pub(super) coding: Coding,
    pub(super) rows: Rows,
    response: Vec<f64>,
    pub(super) fixed: Vec<(Measured, Parameter)>,
    /// The family's parameters.
    pub(super) own: Vec<Parameter>,
    pub(super) groups: Vec<Group>,
    notes: Vec<String>,
}

/// Refuses what is wrong with a formula whatever the rows.
fn check(formula: &Formula, family: Family) -> Result<(), Error> {
    let response = &formula.response;
    if formula.trials.is_some() && family != Family::Binomial {
        return Err(refuse(format!(
            "successes out of trials need the family `binomial`, not `{family}`"
        )));
    }
    if formula.used().iter().any(|&at| formula.variables[at].steps == response.steps) {
        return Err(refuse(format!("`{}` is on both sides of the formula", response.label)));
    }
    let has_terms =
        formula.fixed.has_intercept || formula.fixed.terms.len() + formula.groups.len() > 0;
    if !has_terms && (family.is_logistic() || family == Family::Poisson) {
        return Err(refuse("the formula leaves nothing to estimate; add a term"));
    }
    Ok(())
}

impl Layout {
    fn new(formula: &str, table: &Table, family: Family, priors: &Priors) -> Result<Self, Error> {
        let (formula, mut coding) = (Formula::parse(formula, table.names())?, Coding::unknown());
        check(&formula, family)?;
        let mut requests: Vec<_> =
            formula.response.columns().map(|name| (name, family.reading(&formula))).collect();
        requests.extend(coding.requests(&formula));
        let mut frame = Frame::read(table, &requests)?;
        let rows = coding.rows(&formula, &frame)?;
        let response = family.response(&formula, &mut frame, &rows.trials)?;
        let (mut notes, count) = (std::mem::take(&mut frame.notes), response.len());
        drop(frame);

        let columns = coding.columns(&formula, &formula.fixed, count)?;
        let has_intercept = columns.iter().any(|column| column.is_intercept);
        let mut chooser = Chooser::new(priors, family, &response, &rows, has_intercept);
        if !chooser.has_scale() {
            let label = &formula.response.label;
            return Err(refuse(format!(
                "`{label}` is the same in every row used, so there is no spread to model"
            )));
        }
        let (columns, mut fixed) =
            (measure(columns, &rows, has_intercept, &mut notes)?, Vec::new());
        if family.is_continuous()
            && fits_exactly(&columns, &rows, &chooser.standardise(&response, &rows))
        {
            let label = &formula.response.label;
            return Err(refuse(format!(
                "the terms give `{label}` exactly, so there is no noise to model; leave out any \
                 column that was computed from it"
            )));
        }
        for each in columns {
            let parameter = chooser.coefficient(&each)?;
            fixed.push((each, parameter));
        }
        let (own, mut groups) = (chooser.of_family(family)?, Vec::new());
        for term in &formula.groups {
            let columns =
                measure(coding.columns(&formula, &term.terms, count)?, &rows, false, &mut notes)?;
            groups.push(chooser.group(term.factors.join(":"), columns, term.is_correlated)?);
        }
        chooser.finish()?;

        let mut layout =
            Self { formula, family, coding, rows, response, fixed, own, groups, notes };
        layout.check_groups()?;
        layout.check_information()?;
        Ok(layout)
    }

    fn model(&self, purpose: Purpose) -> Result<Model, Error> {
        Ok(self.build(&self.rows, 0..self.response.len(), &self.response, purpose)?)
    }

    fn check_groups(&mut self) -> Result<(), Error> {
        let mut seen = HashSet::new();
        for (group, labels) in self.groups.iter().zip(&self.rows.groups) {
            let (name, size) = (&group.name, group.columns.len());
            if let Some(repeat) =
                (0..size).map(|at| group.effect_name(at)).find(|name| !seen.insert(name.clone()))
            {
                return Err(refuse(format!(
                    "two group terms have `{repeat}`; leave it out of one, as `(0 + x | {name})` does the intercept"
                )));
            }
            if group.correlation.is_some() && size > MOST_CORRELATED {
                return Err(refuse(format!(
                    "{size} correlated effects of `{name}` are over the limit of {MOST_CORRELATED}; write `||` for independent ones"
                )));
            }
            let is_fixed = |each: &(Measured, Parameter)| {
                each.0.column.term == *name && each.0.column.name != *name
            };
            if group.columns.iter().any(|each| each.0.column.is_intercept)
                && self.fixed.iter().any(is_fixed)
            {
                self.notes.push(format!("`{name}` is also a fixed factor, so the data say nothing of its sd; keep one of the two."));
            } else if labels.levels.len() == 1 {
                self.notes
                    .push(format!("`{name}` has only one group, so its sd comes from the prior."));
            } else if labels.levels.len() == self.response.len() && self.family.is_continuous() {
                self.notes.push(format!("`{name}` has a group for every row, so the data cannot tell its sd from `sigma`."));
            }
        }
        Ok(())
    }

    /// Names what the data leave unbounded, which with flat priors is an error.
    fn check_information(&mut self) -> Result<(), Error> {
        if self.family.is_continuous() {
            let flat = self.fixed.iter().filter(|each| each.1.prior.is_flat()).count();
            let (rows, least) = (self.response.len(), flat + 2);
            return match self.own[0].prior.is_flat() && rows < least {
                true => Err(refuse(format!(
                    "with flat priors the posterior is improper: it needs {least} rows, and has {rows}; use the default priors"
                ))),
                false => Ok(()),
            };
        }
        let side = |(&value, &trials): (&f64, &f64)| {
            f64::from(self.family.is_logistic() && value == trials && value > 0.0)
                - f64::from(value == 0.0)
        };
        let sides: Vec<_> = self.response.iter().zip(&self.rows.trials).map(side).collect();
        let among = |is_wanted: &dyn Fn(&Parameter) -> bool| {
            let columns: Vec<_> = self
                .fixed
                .iter()
                .filter(|each| is_wanted(&each.1))
                .map(|each| each.0.clone())
                .collect();
            // Without the intercept among them, the columns can only move about their own zeros.
            let has_intercept = columns.iter().any(|each| each.column.is_intercept);
            let columns: Vec<_> = columns
                .into_iter()
                .map(|each| Measured {
                    centre: if has_intercept { each.centre } else { 0.0 },
                    ..each
                })
                .collect();
            listed(
                separating(&columns, &self.rows, &sides).into_iter().map(|each| &each.column.name),
            )
        };
        let (names, label) = (among(&|_| true), &self.formula.response.label);
        if names.is_empty() {
            return Ok(());
        }
        let finding = |names: &str| {
            format!("`{label}` is predicted perfectly, in some or all rows, by {names}")
        };
        let flat = among(&|parameter| parameter.prior.is_flat());
        if !flat.is_empty() {
            return Err(refuse(format!(
                "separation: {}, so with flat priors the posterior is improper; use the default priors",
                finding(&flat)
            )));
        }
        self.notes.push(format!(
            "Separation: {}. Only the prior limits the size of those coefficients.",
            finding(&names)
        ));
        Ok(())
    }
}

impl Regression {
    /// Reads the columns that `formula` uses, drops the rows in which one is missing, and builds
    /// the model.
    pub fn new(
        formula: &str,
        table: &Table,
        family: Family,
        priors: &Priors,
    ) -> Result<Self, Error> {
        let layout = Layout::new(formula, table, family, priors)?;
        Ok(Self { model: layout.model(Purpose::Fitting)?, layout })
    }

    /// The model to fit, with any engine. Its parameters are centred and scaled, and the
    /// [reported](Self::names) values are derived from them.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The same likelihood with the reported values as its parameters, for the checks and
    /// predictions of a fit that kept only those. It is not for fitting.
    pub fn likelihood(&self) -> Result<Model, Error> {
        self.layout.model(Purpose::Observations)
    }

    /// A run that keeps only the reported values.
    pub fn run<E>(&self, engine: E) -> Run<E> {
        Run::new(engine).keep_results(self.names())
    }

    /// The reported values: coefficients, the family's parameters, the groups' sds and
    /// correlations, and last the [effects](Self::effect_count).
    pub fn names(&self) -> Vec<String> {
        let graph = self.model.structure();
        graph
            .with_role(Role::Derived)
            .flat_map(|(_, variable)| graph.element_names(variable))
            .collect()
    }

    /// How many of the reported values are effects of single groups.
    pub fn effect_count(&self) -> usize {
        self.layout
            .groups
            .iter()
            .zip(&self.layout.rows.groups)
            .map(|(group, labels)| group.columns.len() * labels.levels.len())
            .sum()
    }

    fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        let grouped = self.layout.groups.iter().flat_map(|group| {
            group.columns.iter().map(|column| &column.1).chain(&group.correlation)
        });
        self.layout.fixed.iter().map(|each| &each.1).chain(&self.layout.own).chain(grouped)
    }

    /// The priors in use. A default one on an intercept holds at the means of the other columns.
    pub fn priors(&self) -> impl Iterator<Item = (&str, &Prior)> {
        self.parameters().map(|parameter| (parameter.name.as_str(), &parameter.prior))
    }

    /// What to know before reading a fit: rows dropped, columns left out, separation.
    pub fn notes(&self) -> &[String] {
        &self.layout.notes
    }

    /// The number of rows in use.
    pub fn row_count(&self) -> usize {
        self.layout.response.len()
    }
}

impl fmt::Display for Regression {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![
            format!("Formula: {}", self.layout.formula),
            format!("Family: {}, on {} rows", self.layout.family, self.row_count()),
        ];
        let groups = self.layout.groups.iter().zip(&self.layout.rows.groups);
        lines.extend(
            groups.map(|(group, labels)| {
                format!("Groups: {} of {}", labels.levels.len(), group.name)
            }),
        );
        lines.dedup();
        lines.push("Priors:".into());
        let is_centred = self.layout.fixed.iter().any(|each| each.0.centre != 0.0);
        for (place, Parameter { name, prior, is_default, .. }) in self.parameters().enumerate() {
            let is_intercept =
                self.layout.fixed.get(place).is_some_and(|each| each.0.column.is_intercept);
            let is_moved = is_intercept && is_centred && *is_default && !prior.is_flat();
            lines.push(format!(
                "  {name} ~ {prior}{}",
                if is_moved { " at the predictors' means" } else { "" }
            ));
        }
        lines.extend(self.layout.notes.iter().map(|note| format!("Note: {note}")));
        lines
            .iter()
            .try_for_each(|line| writeln!(formatter, "{}", line.replace(char::is_control, " ")))
    }
}
