//! All three engines on one model.

use std::time::Instant;

use clap::ArgMatches;
use serde_json::{Map, json};
use tercet::diagnostics::rounded;
use tercet::files::Table;
use tercet::validate::{Comparison, Outcome};
use tercet::{Draws, Error, Fit};

use crate::job::{ENGINES, Job, Sampling};
use crate::output::{Format, csv_header, json_fit, print};
use crate::{Status, path};

/// An approximation agrees if its means are within this many posterior sds, and its sds this share.
const TOLERANCE: f64 = 0.25;

fn table(fits: &[Fit], shown: usize) -> String {
    let titles = ENGINES.iter().flat_map(|engine| [format!("{engine} mean"), "sd".into()]);
    let mut lines = vec![[String::new()].into_iter().chain(titles).collect::<Vec<_>>()];
    for (place, (name, first)) in fits[0].summary().rows().take(shown).enumerate() {
        let estimates = fits.iter().map(|fit| fit.summary().estimates()[place]);
        let cells = estimates
            .flat_map(|each| [each.mean, each.sd])
            .map(|value| rounded(value, first.sd, 3));
        lines.push([name.replace(char::is_control, " ")].into_iter().chain(cells).collect());
    }
    let width = |column: usize| {
        lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0).min(200)
    };
    let widths: Vec<_> = (0..lines[0].len()).map(width).collect();
    let format = |line: &Vec<String>| {
        let cells =
            line.iter().zip(&widths).skip(1).map(|(cell, width)| format!("  {cell:>width$}"));
        format!("{:<2$}{}\n", line[0], cells.collect::<String>(), widths[0])
    };
    lines.iter().map(format).collect()
}

/// Whether NUTS and Gibbs agree on the first `shown` values, and that in words.
fn judge_samplers(nuts: &Fit, gibbs: &Fit, shown: usize) -> Result<(bool, String), Error> {
    let first = |fit: &Fit| {
        let draws = fit.draws();
        let chain = |chain| {
            (0..draws.per_chain())
                .filter_map(move |at| draws.get(chain, at))
                .flat_map(|draw| &draw[..shown])
                .copied()
                .collect()
        };
        Draws::new(draws.names()[..shown].to_vec(), (0..draws.chains()).map(chain).collect())
    };
    let verdict = Comparison::default().against_draws(&first(gibbs)?, &first(nuts)?)?;
    let words = match verdict.outcome() {
        Outcome::Passed => format!(
            "NUTS and Gibbs agree within Monte Carlo error, in all {} checks.",
            verdict.checks().len()
        ),
        Outcome::Failed => format!("NUTS and Gibbs DISAGREE. {verdict}"),
        _ => format!("It is unclear whether NUTS and Gibbs agree. {}", verdict.doubts().join(" ")),
    };
    Ok((verdict.passed(), words))
}

fn judge_approximation(nuts: &Fit, cavi: &Fit, shown: usize) -> (bool, String) {
    let (mut shift, mut ratio) = ((0.0, ""), (1.0_f64, ""));
    for ((name, exact), rough) in nuts.summary().rows().zip(cavi.summary().estimates()).take(shown)
    {
        let (own_shift, own_ratio) =
            ((rough.mean - exact.mean).abs() / exact.sd, rough.sd / exact.sd);
        shift = if own_shift >= shift.0 { (own_shift, name) } else { shift };
        ratio = if (own_ratio - 1.0).abs() >= (ratio.0 - 1.0).abs() {
            (own_ratio, name)
        } else {
            ratio
        };
    }
    let agrees = shift.0 <= TOLERANCE && (ratio.0 - 1.0).abs() <= TOLERANCE;
    let words = format!(
        "CAVI {} NUTS: at worst a mean is off by {:.2} sd (`{}`), and an sd is {:.2} times as large (`{}`).",
        if agrees { "approximately agrees with" } else { "differs from" },
        shift.0,
        shift.1,
        ratio.0,
        ratio.1
    );
    (agrees, words)
}

pub fn compare(arguments: &ArgMatches) -> Result<Status, Error> {
    let regression = Job::of(arguments).regression(&Table::read(path(arguments, "DATA"))?)?;
    let (format, mut fits, mut verdicts) = (Format::of(arguments), Vec::new(), Vec::new());
    format.say(&regression)?;
    // The comparison needs independent draws, so each engine has its own seed.
    let seed: u64 = arguments.get_one("seed").copied().unwrap_or_else(tercet::rand::random);
    for (step, engine) in (0..).zip(ENGINES) {
        let (seed, draws) = (seed.wrapping_add(step), arguments.get_one("draws").copied());
        let (start, sampling) =
            (Instant::now(), Sampling { seed: Some(seed), draws, ..Sampling::default() });
        let fit = sampling.run(engine, &regression)?;
        let seconds = start.elapsed().as_secs_f64();
        verdicts
            .push(format!("{engine}, seed {seed}, {seconds:.2} s: {}", fit.summary().verdict()));
        fits.push(fit);
    }
    let shown = fits[0].draws().names().len() - regression.effect_count();
    let (samplers, approximation) = (
        judge_samplers(&fits[0], &fits[1], shown)?,
        judge_approximation(&fits[0], &fits[2], shown),
    );
    let named = ENGINES.into_iter().zip(&fits);
    match format {
        Format::Table => print(table(&fits, shown))?,
        Format::Csv => {
            let lines = named.flat_map(|(engine, fit)| {
                fit.summary().csv_lines().map(move |line| format!("\n{engine},{line}"))
            });
            print(format!("engine,{}{}", csv_header(), lines.collect::<String>()))?;
        }
        Format::Json => {
            let engines: Map<_, _> =
                named.map(|(engine, fit)| (engine.into(), json_fit(fit))).collect();
            let all = json!({ "engines": engines, "samplers_agree": samplers.0, "approximation_agrees": approximation.0 });
            print(format!("{all:#}"))?;
        }
    }
    format.say(format!("{}\n\n{}\n{}", verdicts.join("\n"), samplers.1, approximation.1))?;
    Ok(if samplers.0 && fits.iter().all(Fit::has_converged) {
        Status::Reliable
    } else {
        Status::Unreliable
    })
}
