//! Prints results as a table, CSV or JSON.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use clap::ArgMatches;
use serde_json::{Map, Value, json};
use tercet::{Error, Fit, Summary};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Table,
    Csv,
    Json,
}

/// Prints a line on standard output. A reader that has gone, as `head` does, is no failure.
pub fn print(text: impl Display) -> Result<(), Error> {
    match io::stdout().write_all(format!("{text}\n").as_bytes()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::Write { path: "standard output".into(), cause })
        }
        _ => Ok(()),
    }
}

/// Prints a line on standard error, if that is still open.
pub fn warn(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

pub fn csv_header() -> String {
    format!("name,{}", Summary::COLUMNS.join(","))
}

/// One object for each value. What is undefined is null.
pub fn json_rows(summary: &Summary) -> impl Iterator<Item = Value> {
    summary.rows().map(|(name, estimate)| {
        let numbers = Summary::COLUMNS.into_iter().zip(estimate.numbers().map(Value::from));
        let cells = numbers.chain([("name", name.into())]).map(|(key, value)| (key.into(), value));
        Value::Object(cells.collect::<Map<_, _>>())
    })
}

pub fn json_fit(fit: &Fit) -> Value {
    json!({
        "reliable": fit.is_reliable(),
        "converged": fit.has_converged(),
        "warnings": fit.warnings().iter().map(ToString::to_string).collect::<Vec<_>>(),
        "notes": fit.notes(),
        "chains": fit.draws().chains(),
        "draws": fit.draws().total(),
        "summary": json_rows(fit.summary()).collect::<Value>(),
    })
}

impl Format {
    pub fn of(arguments: &ArgMatches) -> Self {
        match crate::text(arguments, "format") {
            "csv" => Self::Csv,
            "json" => Self::Json,
            _ => Self::Table,
        }
    }

    /// Prints words, which go to standard error unless the output is for people.
    pub fn say(self, text: impl Display) -> Result<(), Error> {
        if self == Self::Table {
            return print(text);
        }
        warn(text);
        Ok(())
    }

    /// Prints the summary and the verdict. A table leaves out the last `hidden` values.
    pub fn show(self, fit: &Fit, hidden: usize) -> Result<(), Error> {
        let summary = fit.summary();
        match self {
            Self::Table => {
                print(summary.table(summary.rows().len() - hidden))?;
                if hidden > 0 {
                    print(format!("--all also shows the {hidden} effects of single groups."))?;
                }
            }
            Self::Csv => print(
                [csv_header()]
                    .into_iter()
                    .chain(summary.csv_lines())
                    .collect::<Vec<_>>()
                    .join("\n"),
            )?,
            Self::Json => print(format!("{:#}", json_fit(fit)))?,
        }
        self.say(summary.verdict())
    }
}
