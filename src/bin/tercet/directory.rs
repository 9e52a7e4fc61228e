//! The files of one run.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tercet::files::{FileProblem, Table};
use tercet::formula::Regression;
use tercet::{Error, Fit};

use crate::job::{ENGINES, Job};
use crate::output::csv_header;

const JOB: &str = "run.json";
const INPUT: &str = "run-input.txt";
const FIT: &str = "fit.tercet";
const DRAWS: &str = "draws.csv";
const SUMMARY: &str = "summary.csv";
const TEXT: &str = "summary.txt";
const REPORT: &str = "report.html";
const FILES: [&str; 7] = [JOB, INPUT, FIT, DRAWS, SUMMARY, TEXT, REPORT];
/// Beyond this many rows times draws, cross-validation would take far longer than the fit.
const MOST_CHECKED: usize = 200_000_000;
/// Raised when the same job would no longer give the same model.
const VERSION: u64 = 1;

pub struct Directory<'a>(pub &'a Path);

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    |cause| Error::Write { path: path.into(), cause }
}

impl Directory<'_> {
    /// The checkpoint, which ends as the saved fit.
    pub fn fit(&self) -> PathBuf {
        self.0.join(FIT)
    }

    /// Refuses to go on if a run's files are here, unless they may be replaced.
    pub fn check_is_free(&self, may_replace: bool, data: &Path) -> Result<(), Error> {
        let refuse = |problem: String| Err(Error::setting("--out", problem));
        let is_data = |name: &&str| {
            fs::canonicalize(self.0.join(name))
                .is_ok_and(|own| fs::canonicalize(data).is_ok_and(|data| own == data))
        };
        let (shown, taken) = (
            self.0.display(),
            FILES.into_iter().find(|name| self.0.join(name).symlink_metadata().is_ok()),
        );
        match (FILES.into_iter().find(is_data), taken) {
            _ if self.0.is_file() => refuse(format!("is the file `{shown}`; name a directory")),
            (Some(name), _) => {
                refuse(format!("would overwrite the data, `{name}`; name another directory"))
            }
            (_, Some(name)) if !may_replace => refuse(format!(
                "already holds a run (`{shown}` has `{name}`); name another directory, go on with \
                 `tercet resume`, or pass --force to replace it"
            )),
            _ => Ok(()),
        }
    }

    /// Removes a run's files, and no others.
    pub fn clear(&self) -> Result<(), Error> {
        let paths = FILES.map(|name| self.0.join(name));
        let mut present = paths.iter().filter(|path| path.symlink_metadata().is_ok());
        present.try_for_each(|path| fs::remove_file(path).map_err(unwritable(path)))
    }

    /// Records all that is needed to build the model again. Of two runs that race here, one fails.
    pub fn begin(&self, job: &Job, engine: &str, table: &Table) -> Result<(), Error> {
        fs::create_dir_all(self.0).map_err(unwritable(self.0))?;
        let Job { formula, family, priors } = job;
        let record = json!({ "version": VERSION, "formula": formula, "family": family, "priors": priors, "engine": engine });
        [(JOB, format!("{record:#}\n").as_str()), (INPUT, table.text())].into_iter().try_for_each(
            |(name, text)| {
                let path = self.0.join(name);
                let written = fs::File::create_new(&path)
                    .and_then(|mut file| file.write_all(text.as_bytes()));
                written.map_err(unwritable(&path))
            },
        )
    }

    /// The run's model and engine.
    pub fn open(&self) -> Result<(Regression, &'static str), Error> {
        let path = self.0.join(JOB);
        let refuse = |problem: &str| Error::Read {
            path: path.clone(),
            problem: FileProblem::Table(problem.into()),
        };
        let text = fs::read(&path).map_err(|cause| {
            refuse(&format!("{cause}; name a directory from `tercet fit --out`"))
        })?;
        let record: Value = serde_json::from_slice(&text).unwrap_or_default();
        let string = |value: &Value| value.as_str().map(String::from);
        let parse = || {
            let priors = record["priors"].as_array()?.iter().map(string).collect::<Option<_>>()?;
            let job = Job {
                formula: string(&record["formula"])?,
                family: string(&record["family"])?,
                priors,
            };
            Some((
                job,
                ENGINES
                    .into_iter()
                    .find(|&name| record["engine"] == name && record["version"] == VERSION)?,
            ))
        };
        let (job, engine) =
            parse().ok_or_else(|| refuse("it is damaged, or from a later version of Tercet"))?;
        Ok((job.regression(&Table::read(self.0.join(INPUT))?)?, engine))
    }

    /// Writes the results. The saved fit is already there.
    pub fn finish(&self, regression: &Regression, fit: &Fit) -> Result<(), Error> {
        fit.write_csv(self.0.join(DRAWS))?;
        let lines = [csv_header()].into_iter().chain(fit.summary().csv_lines());
        let csv: String = lines.map(|line| line + "\n").collect();
        for (name, text) in [(SUMMARY, csv), (TEXT, format!("{regression}\n{:#}\n", fit.summary()))]
        {
            let path = self.0.join(name);
            fs::write(&path, text).map_err(unwritable(&path))?;
        }
        if !fit.is_complete() || regression.row_count() * fit.draws().total() > MOST_CHECKED {
            return fit.report(self.0.join(REPORT));
        }
        fit.report_with(self.0.join(REPORT), &regression.likelihood()?)
    }
}
