//! The commands, their options and their help.

use std::path::PathBuf;

use clap::{Arg, ArgAction, Command, value_parser};

use crate::job::ENGINES;

const EXAMPLES: &str = "\
Examples:
  tercet fit 'y ~ x * g + (1 + x | site)' data.csv --out run
  tercet compare 'y ~ x + (1 | site)' data.csv
  tercet predict run new.csv
  tercet resume run --draws 20000
  tercet summary run/draws.csv --format csv

Exit status: 0 reliable, 3 finished but unreliable, 2 bad input or usage, 1 anything else.";

const FIT_EXAMPLES: &str = "\
Formulas, as in R and lme4:
  a + b   a:b   a * b   (a + b + c)^2   . - id     terms, interactions, all other columns
  0 + a   a - 1                                    no intercept
  log(x)   I(x^2)   scale(x)   factor(k)           transformed columns
  offset(log(n))   `body mass`                     an offset; a name with a space
  (1 | g)   (1 + x | g)   (x || g)   (1 | a / b)   group terms: correlated, not, and nested

Examples:
  tercet fit 'y ~ x * g + (1 + x | site)' data.csv --out run
  tercet fit 'passed ~ hours' data.csv --family bernoulli --engine gibbs
  tercet fit 'cbind(ill, size - ill) ~ dose + (1 | herd)' data.csv --family binomial
  tercet fit 'visits ~ age + offset(log(years))' data.csv --family negbinomial
  tercet fit 'y ~ x' data.csv --prior 'x=normal(0, 1)' --prior 'sigma=exponential(1)'
  tercet fit 'y ~ x' data.csv --prior flat --seed 1 --format csv > summary.csv";

fn path(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).required(true).value_parser(value_parser!(PathBuf)).help(help)
}

fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help)
}

fn flag(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
}

/// The arguments that say which model to fit.
fn model() -> [Arg; 5] {
    let families = "gaussian, student, bernoulli, binomial, poisson or negbinomial";
    let priors = "`flat` for flat coefficients and residual sd, or NAME=PRIOR; may be repeated";
    [
        Arg::new("FORMULA").required(true).help("The model, such as 'y ~ x + (1 | site)'"),
        path("DATA", "A table with a header, with commas, semicolons or tabs between its cells"),
        option("family", "F", families).default_value("gaussian"),
        option("prior", "PRIOR", priors).action(ArgAction::Append),
        option("seed", "N", "Repeats a run exactly [default: random]")
            .value_parser(value_parser!(u64)),
    ]
}

pub fn command() -> Command {
    let draws =
        option("draws", "N", "Draws over all chains [default: 4000 or more, until reliable]")
            .value_parser(value_parser!(u32).range(1..=1_000_000_000));
    let format =
        option("format", "FORMAT", "With csv or json, all other text goes to standard error")
            .value_parser(["table", "csv", "json"])
            .default_value("table");
    let all = flag("all", "Show every group's effects in the table, as csv and json always do");
    let directory = path("DIR", "A directory from `tercet fit --out`");
    let fit = Command::new("fit")
        .about("Fit a formula to a table")
        .args(model())
        .arg(
            option("engine", "ENGINE", "The method of inference")
                .value_parser(ENGINES)
                .default_value(ENGINES[0]),
        )
        .args([&draws, &format, &all])
        .arg(
            option("out", "DIR", "Keep the draws, summary, report and fit here")
                .value_parser(value_parser!(PathBuf)),
        )
        .arg(flag("force", "Replace a run that is already in DIR").requires("out"))
        .after_help(FIT_EXAMPLES);
    let compare = Command::new("compare")
        .about("Fit with all three engines, and say whether they agree")
        .args(model())
        .args([&draws, &format])
        .after_help("Example:\n  tercet compare 'y ~ x + (1 | site)' data.csv");
    let summary = Command::new("summary")
        .about("Summarise and check draws, from Tercet or CmdStan")
        .arg(path("FILE", "CSV files of draws, whose chains are pooled, or one run's directory").num_args(1..))
        .arg(&format)
        .after_help("Examples:\n  tercet summary run/draws.csv\n  tercet summary output_*.csv --format json");
    let predict = Command::new("predict")
        .about("Predict the response in each row of a new table")
        .args([&directory, &path("NEW", "A table with the formula's predictors"), &format])
        .arg(flag("expected", "Summarise the response's mean instead of a new observation"))
        .after_help("Example:\n  tercet predict run new.csv --format csv > predictions.csv");
    let resume = Command::new("resume")
        .about("Go on with a run that was stopped, or extend one")
        .args([&directory, &draws, &format, &all])
        .after_help("Examples:\n  tercet resume run\n  tercet resume run --draws 20000");
    Command::new("tercet")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Bayesian regression from a table, by NUTS, Gibbs or CAVI")
        .subcommands([fit, compare, summary, predict, resume])
        .subcommand_required(true)
        .arg_required_else_help(true)
        .after_help(EXAMPLES)
}
