//! The columns that a formula uses, in the rows where none is missing.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::cells::{Cells, Labels, Reading, Scan, blame_row};
use super::error::{listed, suggestion};
use super::syntax::{FUNCTIONS, Step, Variable};
use crate::Error;
use crate::files::Table;

/// How spreadsheets title a last row that is no observation.
const SUMS: [&str; 7] = ["total", "totals", "grand total", "sum", "summe", "gesamt", "average"];

pub(super) struct Frame<'a> {
    table: &'a Table,
    /// The rows kept, counted from 0.
    pub rows: Vec<usize>,
    /// By name and by what was asked: how the column was read, and its cells.
    columns: HashMap<(&'a str, Reading), (Reading, Cells)>,
    pub notes: Vec<String>,
}

fn find(table: &Table, name: &str) -> Result<usize, Error> {
    let mut places = (0..table.names().len()).filter(|&at| table.names()[at] == name);
    match (places.next(), places.next()) {
        (Some(place), None) => Ok(place),
        (Some(_), _) => Err(table.refuse(format!("two columns are called `{name}`; rename one"))),
        _ => {
            Err(table
                .refuse(format!("it has no column `{name}`; {}", suggestion(name, table.names()))))
        }
    }
}

impl<'a> Frame<'a> {
    pub fn read(table: &'a Table, requests: &[(&'a str, Reading)]) -> Result<Self, Error> {
        let mut scans = Vec::new();
        for &request in requests {
            if scans.iter().all(|(known, _)| *known != request) {
                scans.push((request, Scan::new(find(table, request.0)?)));
            }
        }
        let (mut total, mut first_sum) = (0, None);
        table.for_each_row(|row| {
            total += 1;
            let title = row.text(0).trim_end_matches(':');
            if SUMS.iter().any(|sum| sum.eq_ignore_ascii_case(title)) {
                first_sum.get_or_insert(total);
            }
            scans.iter_mut().for_each(|((_, asked), scan)| match asked {
                Reading::Labels => scan.push_label(row),
                _ => scan.push_number(row),
            });
            Ok(())
        })?;
        if total > 1 && first_sum == Some(total) {
            let problem = "the last row looks like a total of the others; remove it, or if it is data move it up";
            return Err(blame_row(table, total - 1, |row| row.refuse(problem)));
        }
        let decide = |asked: Reading, scan: &Scan| {
            if asked == Reading::Any { scan.reading() } else { asked }
        };
        let is_late = |((_, asked), scan): &&mut (_, Scan)| {
            *asked == Reading::Any && scan.reading() == Reading::Labels
        };
        let mut late: Vec<&mut ((&str, Reading), Scan)> =
            scans.iter_mut().filter(is_late).collect();
        if !late.is_empty() {
            table.for_each_row(|row| {
                late.iter_mut().for_each(|(_, scan)| scan.push_label(row));
                Ok(())
            })?;
        }

        let (mut columns, mut gaps, mut is_kept) = (Vec::new(), Vec::new(), vec![true; total]);
        for (request, scan) in scans {
            let reading = decide(request.1, &scan);
            let cells = scan.finish(table, reading)?;
            let missing = (0..total).filter(|&row| cells.is_missing(row));
            let count = missing.map(|row| is_kept[row] = false).count();
            let gap = format!("{count} in `{}`", request.0);
            if count > 0 && !gaps.contains(&gap) {
                gaps.push(gap);
            }
            columns.push((request, reading, cells));
        }
        let (rows, gaps): (Vec<_>, _) =
            ((0..total).filter(|&row| is_kept[row]).collect(), gaps.join(", "));
        if rows.is_empty() {
            return Err(table.refuse(match total {
                0 => "it has a header but no rows".into(),
                _ => format!("every row has a missing value ({gaps}); leave such a column out"),
            }));
        }
        let dropped = total - rows.len();
        let dropped = (dropped > 0)
            .then(|| format!("Dropped {dropped} of {total} rows for missing values: {gaps}."));
        let mut frame =
            Self { table, rows, columns: HashMap::new(), notes: Vec::from_iter(dropped) };
        for (request, reading, cells) in columns {
            let cells = cells.keep(&frame.rows);
            if let Cells::Labels(labels) = &cells {
                frame.remark_on(request.0, &labels.levels);
            }
            frame.columns.insert(request, (reading, cells));
        }
        Ok(frame)
    }

    fn remark_on(&mut self, name: &str, levels: &[String]) {
        if let Some(none) = levels.iter().find(|level| level.eq_ignore_ascii_case("none")) {
            self.notes.push(format!(
                "`{none}` is taken as a level of `{name}`; empty those cells if they are missing."
            ));
        }
        let fold = |level: &str| {
            let kept = level.trim_end_matches('.').nfkc().filter(|each| !each.is_whitespace());
            kept.flat_map(char::to_lowercase).collect::<String>()
        };
        let mut seen = HashMap::new();
        if let Some(pair) =
            levels.iter().find_map(|level| Some([seen.insert(fold(level), level)?, level]))
        {
            self.notes.push(format!(
                "`{name}` has levels that are spelt almost alike, and are kept apart: {}.",
                listed(pair)
            ));
        }
    }

    /// How a column that was asked for as `asked` was read.
    pub fn reading(&self, name: &'a str, asked: Reading) -> Reading {
        self.columns[&(name, asked)].0
    }

    pub fn labels(&self, name: &'a str, asked: Reading) -> Option<&Labels> {
        match &self.columns[&(name, asked)].1 {
            Cells::Labels(labels) => Some(labels),
            Cells::Numbers(_) => None,
        }
    }

    /// The values of a variable whose columns were asked for as `asked`, and hold numbers.
    pub fn numbers(&self, variable: &'a Variable, asked: Reading) -> Result<Vec<f64>, Error> {
        let mut stack: Vec<Vec<f64>> = Vec::new();
        for step in &variable.steps {
            let mut pop = || stack.pop().unwrap_or_default();
            let values = match step {
                Step::Column(name) => match &self.columns[&(name.as_str(), asked)].1 {
                    Cells::Numbers(values) => values.clone(),
                    Cells::Labels(labels) => labels.codes.iter().map(|&code| code.into()).collect(),
                },
                Step::Number(number) => vec![*number; self.rows.len()],
                Step::Function(place) => pop().into_iter().map(FUNCTIONS[*place].1).collect(),
                Step::Negate => pop().into_iter().map(|value| -value).collect(),
                Step::Operator(operator) => {
                    let (right, left) = (pop(), pop());
                    let apply = |(left, right): (f64, f64)| match *operator {
                        "+" => left + right,
                        "-" => left - right,
                        "*" => left * right,
                        "/" => left / right,
                        _ => left.powf(right),
                    };
                    left.into_iter().zip(right).map(apply).collect()
                }
            };
            stack.push(values);
        }
        let values = stack.pop().unwrap_or_default();
        self.require(&variable.label, &values, "finite", |_, value| value.is_finite())?;
        Ok(values)
    }

    /// Refuses the first of a variable's values that is not `requirement`.
    pub fn require(
        &self,
        label: &str,
        values: &[f64],
        requirement: &str,
        holds: impl Fn(usize, f64) -> bool,
    ) -> Result<(), Error> {
        (0..values.len()).find(|&row| !holds(row, values[row])).map_or(Ok(()), |row| {
            Err(self
                .refuse(row, &format!("`{label}` is {}, but must be {requirement}", values[row])))
        })
    }

    /// An error that names the line of a kept row.
    pub fn refuse(&self, row: usize, problem: &str) -> Error {
        blame_row(self.table, self.rows[row], |row| row.refuse(problem))
    }

    /// The combinations of these columns' labels, as `a:b`.
    pub fn groups(&self, factors: &'a [String]) -> Labels {
        let mut parts = factors.iter().filter_map(|name| self.labels(name, Reading::Labels));
        let mut groups = parts.next().cloned().unwrap_or_default();
        // Quotes keep `a:b` with `c` apart from `a` with `b:c`.
        let quoted = |level: &String| {
            if level.contains([':', '"']) { format!("{level:?}") } else { level.clone() }
        };
        if factors.len() > 1 {
            groups.levels = groups.levels.iter().map(quoted).collect();
        }
        for inner in parts {
            let mut pairs: Vec<_> =
                groups.codes.iter().copied().zip(inner.codes.iter().copied()).collect();
            pairs.sort_unstable();
            pairs.dedup();
            for (code, &own) in groups.codes.iter_mut().zip(&inner.codes) {
                *code = pairs.partition_point(|&pair| pair < (*code, own)) as u32;
            }
            let label = |(outer, own): (u32, u32)| {
                format!("{}:{}", groups.levels[outer as usize], quoted(&inner.levels[own as usize]))
            };
            groups.levels = pairs.into_iter().map(label).collect();
        }
        groups
    }
}
