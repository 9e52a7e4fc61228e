//! The distribution of the response.

use std::fmt;
use std::str::FromStr;

use super::cells::Reading;
use super::error::{listed, refuse, suggestion};
use super::frame::Frame;
use super::syntax::{Formula, Kind};
use crate::Error;

/// The distribution of the response, and with it the link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Family {
    /// Normal, with residual sd `sigma`.
    #[default]
    Gaussian,
    /// Student-t, with scale `sigma` and `nu` degrees of freedom.
    Student,
    /// No or yes, with the logit link.
    Bernoulli,
    /// Successes out of trials, with the logit link.
    Binomial,
    /// Counts, with the log link.
    Poisson,
    /// Counts of variance `mean + mean² / shape`, with the log link.
    NegativeBinomial,
}

const NAMES: [(&str, Family); 6] = [
    ("gaussian", Family::Gaussian),
    ("student", Family::Student),
    ("bernoulli", Family::Bernoulli),
    ("binomial", Family::Binomial),
    ("poisson", Family::Poisson),
    ("negbinomial", Family::NegativeBinomial),
];

impl FromStr for Family {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = NAMES.iter().find(|known| known.0.eq_ignore_ascii_case(name));
        let advice = || suggestion(name, &NAMES.map(|known| known.0));
        found
            .map(|known| known.1)
            .ok_or_else(|| refuse(format!("there is no family `{name}`; {}", advice())))
    }
}

impl fmt::Display for Family {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(NAMES[*self as usize].0)
    }
}

pub(super) fn is_count(value: f64) -> bool {
    value >= 0.0 && value.fract() == 0.0
}

impl Family {
    pub(super) fn is_continuous(self) -> bool {
        matches!(self, Self::Gaussian | Self::Student)
    }

    pub(super) fn is_logistic(self) -> bool {
        matches!(self, Self::Bernoulli | Self::Binomial)
    }

    /// How the response's columns are to be read.
    pub(super) fn reading(self, formula: &Formula) -> Reading {
        let may_be_labels =
            self.is_logistic() && formula.trials.is_none() && formula.response.kind == Kind::Column;
        if may_be_labels { Reading::Any } else { Reading::Numbers }
    }

    /// The response, checked against the family's support.
    pub(super) fn response<'a>(
        self,
        formula: &'a Formula,
        frame: &mut Frame<'a>,
        trials: &[f64],
    ) -> Result<Vec<f64>, Error> {
        let (label, reading) = (formula.response.label.as_str(), self.reading(formula));
        let mut values = frame.numbers(&formula.response, reading)?;
        let column = formula.response.columns().next().filter(|_| reading == Reading::Any);
        match column
            .and_then(|name| Some((frame.reading(name, reading), frame.labels(name, reading)?)))
        {
            Some((Reading::Answers, labels)) if labels.levels == ["yes"] => values.fill(1.0),
            Some((Reading::Labels, labels)) => {
                let [failure, success] = &labels.levels[..] else {
                    let levels = listed(&labels.levels);
                    return Err(refuse(format!(
                        "`{label}` holds {levels}, but a {self} response has two values"
                    )));
                };
                let note = format!("In `{label}`, `{success}` counts as 1 and `{failure}` as 0.");
                frame.notes.push(note);
            }
            _ => {}
        }
        match self {
            Self::Gaussian | Self::Student => Ok(()),
            Self::Poisson | Self::NegativeBinomial => {
                frame.require(label, &values, "a whole number, zero or more", |_, value| {
                    is_count(value)
                })
            }
            Self::Bernoulli | Self::Binomial => {
                let requirement = match formula.trials {
                    Some(_) => "a whole number from 0 to its trials",
                    None => "0 or 1; write successes out of trials as `cbind(successes, failures)`",
                };
                frame.require(label, &values, requirement, |row, value| {
                    is_count(value) && value <= trials[row]
                })
            }
        }?;
        Ok(values)
    }
}
