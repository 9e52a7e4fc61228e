//! From a table's rows to the numbers of a model, by a coding that the fit fixes.

use std::collections::HashMap;
use std::ops::Range;

use faer::Mat;

use super::cells::{Labels, Reading};
use super::error::{listed, refuse, suggestion};
use super::family::is_count;
use super::frame::Frame;
use super::syntax::{Formula, Kind, Term, Terms, Variable};
use crate::Error;

/// The most coefficients of the fixed terms, or of one group term.
pub const MOST_COEFFICIENTS: usize = 2_000;
/// The most rows times coefficients.
const MOST_CELLS: usize = 1 << 29;
pub(super) const INTERCEPT: &str = "Intercept";
/// The names of the model's own values.
const RESERVED: [&str; 7] = [INTERCEPT, "sigma", "nu", "shape", ".chain", ".iteration", ".draw"];

/// The mean and the root mean square about it; exactly 0 for equal values.
pub(super) fn mean_and_size(values: &[f64]) -> (f64, f64) {
    let (first, count) = (values.first().copied().unwrap_or(0.0), values.len() as f64);
    let mean = first + values.iter().map(|value| (value - first) / count).sum::<f64>();
    (mean, size_about(values, mean))
}

/// The root mean square about `centre`, without overflow or underflow.
pub(super) fn size_about(values: &[f64], centre: f64) -> f64 {
    let most =
        values.iter().fold(f64::MIN_POSITIVE, |most, value| most.max((value - centre).abs()));
    let squares: f64 = values.iter().map(|value| ((value - centre) / most).powi(2)).sum();
    most * (squares / values.len() as f64).sqrt()
}

/// A label, in backquotes if the model has a value of that name.
pub(super) fn unreserved(label: &str) -> String {
    if RESERVED.contains(&label) { format!("`{label}`") } else { label.into() }
}

/// How a variable was coded for the fit.
#[derive(Clone, Debug)]
enum Code {
    Numbers { centre: f64, scale: f64 },
    Factor { reading: Reading, levels: Vec<String> },
}

/// The codes of the variables in use, by their places in the formula.
#[derive(Clone, Debug)]
pub(super) struct Coding(HashMap<usize, Code>);

/// One column of a design.
#[derive(Clone, Debug)]
pub(super) struct Column {
    pub name: String,
    /// Its term, as written.
    pub term: String,
    /// The variables that it multiplies, and for factors which level it indicates.
    pub parts: Vec<(usize, Option<usize>)>,
    /// Whether it is one of the columns that sum to 1 in every row.
    pub is_intercept: bool,
}

/// The values of the right side of a formula in each row.
#[derive(Clone, Debug)]
pub(super) struct Rows {
    /// Each row's place in its table, from 0.
    pub places: Vec<usize>,
    /// By variable: its values, or the numbers of its levels.
    values: HashMap<usize, Vec<f64>>,
    /// For each group term.
    pub groups: Vec<Labels>,
    pub offset: Option<Vec<f64>>,
    pub trials: Vec<f64>,
}

/// What to ask of a variable's columns: what the fit found, if there has been one.
fn reading(variable: &Variable, code: Option<&Code>) -> Reading {
    match (code, variable.kind) {
        (Some(Code::Factor { reading, .. }), _) => *reading,
        (None, Kind::Column) => Reading::Any,
        (None, Kind::Factor) => Reading::Labels,
        _ => Reading::Numbers,
    }
}

impl Coding {
    pub fn unknown() -> Self {
        Self(HashMap::new())
    }

    /// The columns that the right side needs.
    pub fn requests<'a>(&self, formula: &'a Formula) -> Vec<(&'a str, Reading)> {
        let mut requests = Vec::new();
        for at in formula.used() {
            let asked = reading(&formula.variables[at], self.0.get(&at));
            requests.extend(formula.variables[at].columns().map(|name| (name, asked)));
        }
        let numbers = formula.offsets.iter().chain(&formula.trials).flat_map(Variable::columns);
        requests.extend(numbers.map(|name| (name, Reading::Numbers)));
        let factors = formula.groups.iter().flat_map(|group| &group.factors);
        requests.extend(factors.map(|name| (name.as_str(), Reading::Labels)));
        requests
    }

    /// Codes the rows of `frame`, and fixes the codes that are not yet known.
    pub fn rows<'a>(&mut self, formula: &'a Formula, frame: &Frame<'a>) -> Result<Rows, Error> {
        let mut values = HashMap::new();
        for at in formula.used() {
            values.insert(at, self.values(at, &formula.variables[at], frame)?);
        }
        let mut offset: Option<Vec<f64>> = None;
        for variable in &formula.offsets {
            let sums = offset.get_or_insert_with(|| vec![0.0; frame.rows.len()]);
            sums.iter_mut()
                .zip(frame.numbers(variable, Reading::Numbers)?)
                .for_each(|(sum, value)| *sum += value);
        }
        let mut trials = vec![1.0; frame.rows.len()];
        if let Some(variable) = &formula.trials {
            trials = frame.numbers(variable, Reading::Numbers)?;
            frame.require(
                &variable.label,
                &trials,
                "a whole number, zero or more",
                |_, value| is_count(value),
            )?;
        }
        let groups = formula.groups.iter().map(|group| frame.groups(&group.factors)).collect();
        Ok(Rows { places: frame.rows.clone(), values, groups, offset, trials })
    }

    fn values<'a>(
        &mut self,
        at: usize,
        variable: &'a Variable,
        frame: &Frame<'a>,
    ) -> Result<Vec<f64>, Error> {
        let (asked, label) = (reading(variable, self.0.get(&at)), &variable.label);
        let (mut values, name) = (frame.numbers(variable, asked)?, variable.columns().next());
        let labels =
            name.and_then(|name| Some((frame.reading(name, asked), frame.labels(name, asked)?)));
        let code = self.0.entry(at).or_insert_with(|| match labels {
            Some((reading, labels)) => Code::Factor { reading, levels: labels.levels.clone() },
            None if variable.kind == Kind::Scaled => {
                let ((centre, size), count) = (mean_and_size(&values), values.len() as f64);
                Code::Numbers {
                    centre,
                    scale: if size > 0.0 { size * (count / (count - 1.0)).sqrt() } else { 1.0 },
                }
            }
            None => Code::Numbers { centre: 0.0, scale: 1.0 },
        });
        match code {
            Code::Numbers { centre, scale } => {
                values.iter_mut().for_each(|value| *value = (*value - *centre) / *scale)
            }
            Code::Factor { levels, .. } if levels.len() == 1 => {
                let level = listed(levels);
                return Err(refuse(format!(
                    "`{label}` is {level} in every row used; leave it out of the formula"
                )));
            }
            Code::Factor { levels, .. } => {
                let (known, own): (HashMap<_, _>, _) = (
                    levels.iter().zip(0_u32..).collect(),
                    labels.map_or(&[][..], |found| &found.1.levels),
                );
                let places: Vec<_> = own.iter().map(|level| known.get(level)).collect();
                for (row, value) in values.iter_mut().enumerate() {
                    let level = &own[*value as usize];
                    let unseen = || {
                        format!(
                            "the fit saw no level `{level}` of `{label}`; {}",
                            suggestion(level, levels)
                        )
                    };
                    *value = f64::from(
                        *places[*value as usize].ok_or_else(|| frame.refuse(row, &unseen()))?,
                    );
                }
            }
        }
        Ok(values)
    }

    fn levels(&self, variable: usize) -> Option<&[String]> {
        match &self.0[&variable] {
            Code::Factor { levels, .. } => Some(levels),
            Code::Numbers { .. } => None,
        }
    }

    /// Treatment coding: a factor loses its first level where earlier terms span the rest of its term.
    pub fn columns(
        &self,
        formula: &Formula,
        terms: &Terms,
        rows: usize,
    ) -> Result<Vec<Column>, Error> {
        let all: Vec<Term> =
            terms.has_intercept.then(Term::new).into_iter().chain(terms.terms.clone()).collect();
        let mut columns: Vec<Column> = Vec::new();
        for (place, term) in all.iter().enumerate() {
            let is_spanned = |factor: usize| {
                all[..place].iter().any(|earlier| {
                    term.iter().all(|own| *own == factor || earlier.contains(own))
                        && earlier
                            .iter()
                            .all(|&other| self.levels(other).is_some() || term.contains(&other))
                })
            };
            let is_intercept = term.iter().all(|&at| self.levels(at).is_some())
                && !columns.iter().any(|column| column.is_intercept);
            let mut products = vec![Vec::new()];
            for &at in term {
                let choices: Vec<_> = match self.levels(at) {
                    Some(levels) => (usize::from(is_spanned(at))..levels.len()).map(Some).collect(),
                    None => vec![None],
                };
                let count = columns.len() + products.len() * choices.len();
                if count > MOST_COEFFICIENTS || count * rows > MOST_CELLS {
                    return Err(refuse(format!(
                        "`{}` brings the model to {count} coefficients on {rows} rows, and the limits \
                         are {MOST_COEFFICIENTS} coefficients and {MOST_CELLS} rows times \
                         coefficients; make a factor with many levels a group term, as in `(1 | g)`",
                        formula.label(term)
                    )));
                }
                let extended = choices.iter().flat_map(|&level| {
                    products.iter().map(move |parts| [&parts[..], &[(at, level)]].concat())
                });
                products = extended.collect();
            }
            let label =
                if term.is_empty() { INTERCEPT.into() } else { unreserved(&formula.label(term)) };
            columns.extend(products.into_iter().map(|parts: Vec<(usize, Option<usize>)>| {
                let names = parts.iter().map(|&(at, level)| match self.levels(at).zip(level) {
                    Some((levels, level)) => {
                        format!("{}[{}]", formula.variables[at].label, levels[level])
                    }
                    None => formula.variables[at].label.clone(),
                });
                let has_levels = parts.iter().any(|part| part.1.is_some());
                let name =
                    if has_levels { names.collect::<Vec<_>>().join(":") } else { label.clone() };
                Column { name, term: label.clone(), parts, is_intercept }
            }));
        }
        Ok(columns)
    }
}

impl Rows {
    /// Fills `values` with a column's entries in these rows.
    pub fn write(&self, column: &Column, rows: Range<usize>, values: &mut [f64]) {
        values.fill(1.0);
        for (variable, level) in &column.parts {
            for (value, &own) in values.iter_mut().zip(&self.values[variable][rows.clone()]) {
                *value *= level.map_or(own, |level| f64::from(own == level as f64));
            }
        }
    }

    /// The entries of these columns, each less its centre.
    pub fn matrix<'a>(
        &self,
        columns: impl ExactSizeIterator<Item = (&'a Column, f64)>,
        rows: Range<usize>,
    ) -> Mat<f64> {
        let mut matrix = Mat::zeros(rows.len(), columns.len());
        for (place, (column, centre)) in columns.enumerate() {
            let values = matrix.col_as_slice_mut(place);
            self.write(column, rows.clone(), values);
            values.iter_mut().for_each(|value| *value -= centre);
        }
        matrix
    }
}
