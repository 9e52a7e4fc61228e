//! The command line: from a table to a checked posterior.

mod arguments;
mod compare;
mod directory;
mod job;
mod output;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::ArgMatches;
use serde_json::json;
use tercet::files::Table;
use tercet::formula::Regression;
use tercet::{Error, Fit, Summary};

use directory::Directory;
use job::{Job, Sampling, on_interrupt};
use output::{Format, csv_header, json_rows, print, warn};

/// The exit status.
#[derive(Clone, Copy)]
enum Status {
    Reliable = 0,
    Failed = 1,
    BadInput = 2,
    Unreliable = 3,
}

impl Status {
    fn of(fit: &Fit) -> Self {
        if fit.has_converged() { Self::Reliable } else { Self::Unreliable }
    }

    fn of_error(error: &Error) -> Self {
        match error.cause() {
            Error::Formula(_)
            | Error::Model(_)
            | Error::Read { .. }
            | Error::Setting { .. }
            | Error::Mismatch { .. }
            | Error::Unmatched(_)
            | Error::DuplicateName { .. } => Self::BadInput,
            _ => Self::Failed,
        }
    }
}

fn text<'a>(arguments: &'a ArgMatches, name: &str) -> &'a str {
    arguments.get_one::<String>(name).map_or("", String::as_str)
}

fn path<'a>(arguments: &'a ArgMatches, name: &str) -> &'a Path {
    arguments.get_one::<PathBuf>(name).map_or(Path::new(""), PathBuf::as_path)
}

/// Samples, prints the result, and keeps it if there is a directory.
fn sample(
    arguments: &ArgMatches,
    (regression, engine): (&Regression, &str),
    directory: Option<&Directory<'_>>,
    sampling: Sampling,
) -> Result<Status, Error> {
    let (format, draws) = (Format::of(arguments), arguments.get_one("draws").copied());
    format.say(regression)?;
    let checkpoint = directory.map(Directory::fit);
    let sampling = Sampling { draws, checkpoint, cancel: on_interrupt()?, ..sampling };
    let hidden = if arguments.get_flag("all") { 0 } else { regression.effect_count() };
    let advise = || {
        directory.inspect(|kept| {
            warn(format!("`tercet resume {}` goes on from here.", kept.0.display()))
        })
    };
    let fit = sampling.run(engine, regression).inspect_err(|error| match error {
        Error::Incomplete { .. } => _ = advise(),
        Error::Unsaved { fit, .. } if fit.draws().total() > 0 => _ = format.show(fit, hidden),
        _ => {}
    })?;
    let shown = format
        .show(&fit, hidden)
        .and_then(|()| format.say(format!("Engine: {engine}. Seed: {}.", fit.seed())));
    if let Some(directory) = directory {
        directory.finish(regression, &fit)?;
        format.say(format!(
            "The draws, summary, report and fit are in `{}`.",
            directory.0.display()
        ))?;
    }
    shown?;
    if fit.is_complete() {
        return Ok(Status::of(&fit));
    }
    advise();
    Ok(Status::Failed)
}

fn fit(arguments: &ArgMatches) -> Result<Status, Error> {
    let (job, engine, data) =
        (Job::of(arguments), text(arguments, "engine"), path(arguments, "DATA"));
    let directory = arguments.get_one::<PathBuf>("out").map(|path| Directory(path));
    let may_replace = arguments.get_flag("force");
    directory.iter().try_for_each(|directory| directory.check_is_free(may_replace, data))?;
    let table = Table::read(data)?;
    // Bad input is found before an earlier run is removed.
    let regression = job.regression(&table)?;
    if let Some(directory) = &directory {
        if may_replace {
            directory.clear()?;
        }
        directory.begin(&job, engine, &table)?;
    }
    drop(table);
    let sampling = Sampling { seed: arguments.get_one("seed").copied(), ..Sampling::default() };
    sample(arguments, (&regression, engine), directory.as_ref(), sampling)
}

fn resume(arguments: &ArgMatches) -> Result<Status, Error> {
    let directory = Directory(path(arguments, "DIR"));
    let (regression, engine) = directory.open()?;
    let sampling = Sampling { is_resumed: true, ..Sampling::default() };
    sample(arguments, (&regression, engine), Some(&directory), sampling)
}

fn summary(arguments: &ArgMatches) -> Result<Status, Error> {
    let paths: Vec<&PathBuf> = arguments.get_many("FILE").into_iter().flatten().collect();
    let fit = match paths[..] {
        [path] if path.is_dir() => Fit::load(Directory(path).fit()),
        [path] if path.extension().is_some_and(|extension| extension == "tercet") => {
            Fit::load(path)
        }
        _ => Fit::read_csv(paths),
    }?;
    Format::of(arguments).show(&fit, 0)?;
    Ok(Status::of(&fit))
}

fn predict(arguments: &ArgMatches) -> Result<Status, Error> {
    let (directory, format) = (Directory(path(arguments, "DIR")), Format::of(arguments));
    let (regression, fit) = (directory.open()?.0, Fit::load(directory.fit())?);
    let rows = regression.new_rows(&Table::read(path(arguments, "NEW"))?)?;
    rows.notes().iter().try_for_each(|note| format.say(format!("Note: {note}")))?;
    let mut objects = Vec::new();
    for (number, draws) in rows.in_blocks(&fit, arguments.get_flag("expected")).enumerate() {
        let summary = Summary::of(&draws?);
        match format {
            Format::Table => print(summary.table(usize::MAX))?,
            Format::Csv => {
                let header = (number == 0).then(csv_header);
                print(
                    header.into_iter().chain(summary.csv_lines()).collect::<Vec<_>>().join("\n"),
                )?;
            }
            Format::Json => objects.extend(json_rows(&summary)),
        }
    }
    if format == Format::Json {
        print(format!(
            "{:#}",
            json!({ "reliable": fit.is_reliable(), "notes": rows.notes(), "summary": objects })
        ))?;
    }
    if !fit.is_reliable() {
        format.say(format!("The fit behind these predictions: {}", fit.summary().verdict()))?;
    }
    Ok(Status::of(&fit))
}

fn main() -> ExitCode {
    let result = match arguments::command().get_matches().subcommand() {
        Some(("fit", arguments)) => fit(arguments),
        Some(("compare", arguments)) => compare::compare(arguments),
        Some(("summary", arguments)) => summary(arguments),
        Some(("predict", arguments)) => predict(arguments),
        Some(("resume", arguments)) => resume(arguments),
        _ => Ok(Status::BadInput),
    };
    let status = result.unwrap_or_else(|error| {
        warn(format!("error: {error}"));
        Status::of_error(&error)
    });
    ExitCode::from(status as u8)
}
