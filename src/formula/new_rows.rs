//! Predictions for the rows of another table.

use std::collections::HashSet;
use std::ops::Range;

use super::Regression;
use super::build::Purpose;
use super::design::Rows;
use super::error::listed;
use super::frame::Frame;
use super::regression::Layout;
use crate::files::Table;
use crate::{Draws, Error, Fit, Predictor};

/// Rows to predict, coded as the fit's were. See [`Regression::new_rows`].
///
/// Predictions are named `y[3]`, by the response and the row's place in its table. A group that the
/// fit did not see gets one effect for all its rows, drawn from the groups' distribution.
#[derive(Debug)]
pub struct NewRows<'a> {
    layout: &'a Layout,
    rows: Rows,
    /// By the name of their factors.
    new_groups: Vec<(&'a str, Vec<String>)>,
    notes: Vec<String>,
}

impl Regression {
    /// Reads the predictors of `table`, which needs no response. A level of a fixed factor that
    /// the fit did not see is an error.
    pub fn new_rows(&self, table: &Table) -> Result<NewRows<'_>, Error> {
        let layout = &self.layout;
        let frame = Frame::read(table, &layout.coding.requests(&layout.formula))?;
        let rows = layout.coding.clone().rows(&layout.formula, &frame)?;
        let (mut notes, mut new_groups) = (frame.notes, Vec::<(&str, Vec<String>)>::new());
        for ((group, seen), own) in layout.groups.iter().zip(&layout.rows.groups).zip(&rows.groups)
        {
            let seen: HashSet<_> = seen.levels.iter().collect();
            let new: Vec<_> =
                own.levels.iter().filter(|level| !seen.contains(level)).cloned().collect();
            if !new.is_empty() && new_groups.iter().all(|known| known.0 != group.name) {
                notes.push(format!(
                    "The fit saw no such `{}`, so each is predicted as a new group: {}.",
                    group.name,
                    listed(&new)
                ));
                new_groups.push((&group.name, new));
            }
        }
        Ok(NewRows { layout, rows, new_groups, notes })
    }
}

impl NewRows<'_> {
    /// The number of rows that have no missing value.
    pub fn count(&self) -> usize {
        self.rows.places.len()
    }

    /// The rows that were dropped and the groups that are new.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Draws of a new response in each row.
    pub fn predict(&self, fit: &Fit) -> Result<Draws, Error> {
        self.draw(fit, 0..self.count(), Purpose::Observations)
    }

    /// Draws of the mean of the response in each row.
    pub fn expect(&self, fit: &Fit) -> Result<Draws, Error> {
        self.draw(fit, 0..self.count(), Purpose::Means)
    }

    /// The draws of [`predict`](Self::predict), or with `is_mean` of [`expect`](Self::expect), for
    /// a block of rows at a time, so that memory does not grow as rows times draws. A new group's
    /// effect is drawn afresh in each block.
    pub fn in_blocks(
        &self,
        fit: &Fit,
        is_mean: bool,
    ) -> impl Iterator<Item = Result<Draws, Error>> {
        let size = ((1 << 23) / fit.draws().total().max(1)).max(1);
        let purpose = if is_mean { Purpose::Means } else { Purpose::Observations };
        (0..self.count())
            .step_by(size)
            .map(move |first| self.draw(fit, first..self.count().min(first + size), purpose))
    }

    fn draw(&self, fit: &Fit, range: Range<usize>, purpose: Purpose) -> Result<Draws, Error> {
        let model =
            self.layout.build(&self.rows, range.clone(), &vec![0.0; range.len()], purpose)?;
        let response = self.layout.response_name();
        let names =
            self.rows.places[range].iter().map(|place| format!("{response}[{}]", place + 1));
        let predictor = Predictor::new(&model).keep(names);
        let declared = self
            .new_groups
            .iter()
            .fold(predictor, |predictor, (name, labels)| predictor.new_groups(name, labels));
        declared.posterior(fit)
    }
}
