//! Reads one column as numbers or as labels, and decides which it is.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::error::listed;
use crate::Error;
use crate::files::{Row, Table};

/// Spellings of no and yes, in any case. Spreadsheets write the later ones in other languages.
const NO_AND_YES: [[&str; 2]; 9] = [
    ["no", "yes"],
    ["n", "y"],
    ["false", "true"],
    ["f", "t"],
    ["nein", "ja"],
    ["falsch", "wahr"],
    ["non", "oui"],
    ["faux", "vrai"],
    ["falso", "verdadero"],
];
/// With more levels than this, text that looks like quantities or names of rows is no factor.
const FEW_LEVELS: usize = 12;
const MISSING: u32 = u32::MAX;

/// What is asked of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Reading {
    Any,
    Numbers,
    /// The labels `no` and `yes`, however they are spelt.
    Answers,
    Labels,
}

/// Each row's level of a factor.
#[derive(Clone, Debug, Default)]
pub(super) struct Labels {
    pub codes: Vec<u32>,
    pub levels: Vec<String>,
}

impl Labels {
    /// Drops the levels that no row has, and sorts the rest: as numbers if all are, or else by
    /// the alphabet.
    pub fn sorted(mut self) -> Self {
        let mut is_used = vec![false; self.levels.len()];
        self.codes.iter().for_each(|&code| is_used[code as usize] = true);
        let mut order: Vec<_> = (0..self.levels.len()).filter(|&at| is_used[at]).collect();
        order.sort_by_cached_key(|&at| (self.levels[at].to_lowercase(), self.levels[at].clone()));
        let numbers: Vec<_> =
            self.levels.iter().map(|level| level.parse().unwrap_or(f64::NAN)).collect();
        if order.iter().all(|&at| !numbers[at].is_nan()) {
            order.sort_by(|&left, &right| numbers[left].total_cmp(&numbers[right]));
        }
        let mut places = vec![0; self.levels.len()];
        (0..).zip(&order).for_each(|(place, &at)| places[at] = place);
        self.codes.iter_mut().for_each(|code| *code = places[*code as usize]);
        let levels = order.into_iter().map(|at| std::mem::take(&mut self.levels[at])).collect();
        Self { codes: self.codes, levels }
    }
}

pub(super) enum Cells {
    /// NaN where missing.
    Numbers(Vec<f64>),
    Labels(Labels),
}

impl Cells {
    pub fn is_missing(&self, row: usize) -> bool {
        match self {
            Self::Numbers(values) => values[row].is_nan(),
            Self::Labels(labels) => labels.codes[row] == MISSING,
        }
    }

    pub fn keep(self, rows: &[usize]) -> Self {
        match self {
            Self::Numbers(values) => Self::Numbers(rows.iter().map(|&row| values[row]).collect()),
            Self::Labels(Labels { codes, levels }) => Self::Labels(
                Labels { codes: rows.iter().map(|&row| codes[row]).collect(), levels }.sorted(),
            ),
        }
    }
}

fn answer(text: &str) -> Option<usize> {
    NO_AND_YES.iter().find_map(|pair| pair.iter().position(|word| word.eq_ignore_ascii_case(text)))
}

/// The error that `blame` makes of a row, counted from 0.
pub(super) fn blame_row(table: &Table, index: usize, blame: impl Fn(Row<'_>) -> Error) -> Error {
    let mut rows = 0..;
    let found =
        table.for_each_row(|row| if rows.next() == Some(index) { Err(blame(row)) } else { Ok(()) });
    found.err().unwrap_or_else(|| table.refuse(format!("it has no row {}", index + 1)))
}

/// A column as it is read.
#[derive(Default)]
pub(super) struct Scan {
    column: usize,
    numbers: Vec<f64>,
    /// How many cells are numbers, and how many other text.
    counts: [usize; 2],
    /// The first row with other text, with a doubtful number, and with something not yes or no.
    firsts: [Option<usize>; 3],
    /// The first row with text that is neither a number, yes nor no.
    first_stray: Option<usize>,
    labels: Labels,
    codes: HashMap<String, u32>,
}

impl Scan {
    pub fn new(column: usize) -> Self {
        Self { column, ..Self::default() }
    }

    pub fn push_number(&mut self, row: Row<'_>) {
        let index = self.numbers.len();
        let [word, doubtful, unanswered] = &mut self.firsts;
        let value = match row.try_number(self.column) {
            Ok(None) => return self.numbers.push(f64::NAN),
            Err(problem) if Row::is_word(problem) => {
                self.counts[1] += 1;
                word.get_or_insert(index);
                answer(row.text(self.column)).map_or_else(
                    || {
                        self.first_stray.get_or_insert(index);
                        f64::NAN
                    },
                    |answer| answer as f64,
                )
            }
            number => {
                self.counts[0] += 1;
                number.ok().flatten().filter(|number| number.is_finite()).unwrap_or_else(|| {
                    doubtful.get_or_insert(index);
                    f64::NAN
                })
            }
        };
        if value != 0.0 && value != 1.0 {
            unanswered.get_or_insert(index);
        }
        self.numbers.push(value);
    }

    pub fn push_label(&mut self, row: Row<'_>) {
        let text = row.text(self.column);
        let code = self.codes.get(text).copied().unwrap_or_else(|| {
            // Among labels, "None" is most often the name of a level.
            let code = if row.is_missing(self.column) && !text.eq_ignore_ascii_case("none") {
                MISSING
            } else {
                // `2`, `2.0` and `2,0` are one level. Plain digits may be too long for a float.
                let number = row
                    .try_number(self.column)
                    .ok()
                    .flatten()
                    .filter(|_| text.contains(['.', ',']));
                let label =
                    number.map_or_else(|| text.nfc().collect(), |number| number.to_string());
                *self.codes.entry(label.clone()).or_insert_with(|| {
                    self.labels.levels.push(label);
                    self.labels.levels.len() as u32 - 1
                })
            };
            self.codes.insert(text.into(), code);
            code
        });
        self.labels.codes.push(code);
    }

    /// How a column that was scanned as numbers is best read.
    pub fn reading(&self) -> Reading {
        let ([numbers, words], is_answers) = (self.counts, self.firsts[2].is_none());
        match words {
            1.. if is_answers => Reading::Answers,
            _ if numbers >= words => Reading::Numbers,
            _ => Reading::Labels,
        }
    }

    fn blame(&self, table: &Table, index: usize, problem: &str) -> Error {
        blame_row(table, index, |row| {
            let problem = row
                .try_number(self.column)
                .err()
                .filter(|problem| !Row::is_word(problem))
                .unwrap_or(problem);
            let (text, name) = (listed([row.text(self.column)]), &table.names()[self.column]);
            row.refuse(format!("{text} in column `{name}` {problem}"))
        })
    }

    /// Refuses text that became a factor unasked, and is unlikely to be meant as one.
    fn check_factor(&self, table: &Table) -> Result<(), Error> {
        let (Labels { codes, levels }, name) = (&self.labels, &table.names()[self.column]);
        let is_quantity = |level: &&String| {
            level
                .trim_start_matches(|each: char| !each.is_alphanumeric())
                .starts_with(|each: char| each.is_ascii_digit())
        };
        let are_quantities = 2 * levels.iter().filter(is_quantity).count() > levels.len();
        let has_units = levels
            .iter()
            .all(|level| is_quantity(&level) && level.contains(['%', '$', '€', '£', '¥']));
        let is_unlikely =
            levels.len() > FEW_LEVELS && (are_quantities || 2 * levels.len() > codes.len());
        let problem = format!(
            "is not a number, and as a factor the column would have {} levels; write plain numbers, \
             without units or dates, or ask for `factor({name})` or `(1 | {name})`",
            levels.len()
        );
        match self.firsts[0] {
            Some(row) if is_unlikely || has_units => Err(self.blame(table, row, &problem)),
            _ => Ok(()),
        }
    }

    pub fn finish(self, table: &Table, reading: Reading) -> Result<Cells, Error> {
        let [word, doubtful, unanswered] = self.firsts;
        match (reading, word.filter(|_| unanswered.is_some()), doubtful) {
            (Reading::Labels | Reading::Any, ..) => {
                self.check_factor(table)?;
                Ok(Cells::Labels(self.labels))
            }
            (Reading::Answers, ..) => {
                if let Some(row) = unanswered {
                    return Err(self.blame(table, row, "is neither yes nor no, as the fit's were"));
                }
                let code = |value: &f64| if value.is_nan() { MISSING } else { *value as u32 };
                let (codes, levels) =
                    (self.numbers.iter().map(code).collect(), NO_AND_YES[0].map(String::from));
                Ok(Cells::Labels(Labels { codes, levels: levels.to_vec() }))
            }
            (_, Some(row), _) => {
                let name = &table.names()[self.column];
                let advice = format!(
                    "is not a number; correct it or leave the cell empty, or if the column holds \
                     categories write `factor({name})`"
                );
                Err(self.blame(table, self.first_stray.unwrap_or(row), &advice))
            }
            (_, _, Some(row)) => {
                Err(self.blame(table, row, "is not finite; correct it or leave the cell empty"))
            }
            _ => Ok(Cells::Numbers(self.numbers)),
        }
    }
}
