//! The table of estimates and the verdict.

use std::fmt;

use super::warning::convergence_warnings;
use super::{Estimate, LEAST_ESS, MOST_RHAT, Table, Warning};
use crate::engines::Constants;
use crate::{Draws, Error};

/// The rows that `{}` prints.
const SHOWN_ROWS: usize = 40;
pub(crate) const HEADER: [&str; 10] =
    ["", "mean", "sd", "5%", "50%", "95%", "mcse", "ess_bulk", "ess_tail", "r_hat"];

/// Estimates and diagnostics for every value, and the verdict on them.
///
/// `{}` prints the first 40 rows and then the verdict; `{:#}` prints every row.
#[derive(Clone, Debug)]
pub struct Summary {
    names: Vec<String>,
    estimates: Vec<Estimate>,
    chains: usize,
    per_chain: usize,
    pub(crate) warnings: Vec<Warning>,
    pub(crate) notes: Vec<String>,
}

impl Summary {
    /// Summarises draws from anywhere. [`Fit::summary`](crate::Fit::summary) adds the engine's
    /// own checks.
    pub fn of(draws: &Draws) -> Self {
        Self::new(draws, Table::of(draws).estimate_all(&Constants::None))
    }

    pub(crate) fn new(draws: &Draws, estimates: Vec<Estimate>) -> Self {
        Self {
            warnings: convergence_warnings(draws.names(), &estimates),
            names: draws.names().to_vec(),
            estimates,
            chains: draws.chains(),
            per_chain: draws.per_chain(),
            notes: Vec::new(),
        }
    }

    /// The estimates of one value.
    pub fn get(&self, name: &str) -> Result<&Estimate, Error> {
        let row = self.rows().find(|row| row.0 == name);
        row.map(|row| row.1).ok_or_else(|| Error::UnknownName { name: name.to_owned() })
    }

    /// The estimates, in the order of the names.
    pub fn estimates(&self) -> &[Estimate] {
        &self.estimates
    }

    /// Each name with its estimates.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = (&str, &Estimate)> {
        self.names.iter().map(String::as_str).zip(&self.estimates)
    }

    /// The largest R-hat; NaN if no value has one.
    pub fn max_rhat(&self) -> f64 {
        self.estimates.iter().map(|row| row.rhat).fold(f64::NAN, f64::max)
    }

    /// The smallest bulk or tail effective sample size; NaN if no value has one.
    pub fn min_ess(&self) -> f64 {
        self.estimates.iter().map(|row| row.ess_bulk.min(row.ess_tail)).fold(f64::NAN, f64::min)
    }

    /// Whether every check passed.
    pub fn is_reliable(&self) -> bool {
        self.warnings.is_empty()
    }

    /// The checks that failed.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The first `rows` rows, without the verdict.
    pub fn table(&self, rows: usize) -> impl fmt::Display {
        fmt::from_fn(move |formatter| self.write_table(formatter, rows))
    }

    /// The verdict, its reasons and the notes, without the table.
    pub fn verdict(&self) -> impl fmt::Display {
        fmt::from_fn(|formatter| self.write_verdict(formatter))
    }

    fn write_table(&self, formatter: &mut fmt::Formatter<'_>, shown: usize) -> fmt::Result {
        let mut lines = vec![HEADER.map(String::from).to_vec()];
        lines.extend(self.rows().take(shown).map(|(name, estimate)| cells(name, estimate)));
        let width = |column: usize| {
            let cells = lines.iter().filter_map(|line| line.get(column));
            cells.map(|cell| cell.chars().count()).max().unwrap_or(0).min(200)
        };
        let widths: Vec<_> = (0..HEADER.len()).map(width).collect();
        let reasons = std::iter::once(None).chain(self.estimates.iter().map(|row| row.undefined));
        for (line, reason) in lines.iter().zip(reasons) {
            write!(formatter, "{:<1$}", line[0], widths[0])?;
            for (cell, width) in line.iter().zip(&widths).skip(1) {
                write!(formatter, "  {cell:>width$}")?;
            }
            match reason {
                Some(reason) => writeln!(formatter, "  ({reason})")?,
                None => writeln!(formatter)?,
            }
        }
        Ok(())
    }

    fn write_verdict(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (chains, per_chain) = (self.chains, self.per_chain);
        let plural = if chains == 1 { "" } else { "s" };
        write!(formatter, "{chains} chain{plural} of {per_chain} draws. ")?;
        if self.is_reliable() {
            write!(
                formatter,
                "Reliable: R-hat <= {MOST_RHAT}, ESS >= {LEAST_ESS}, and no other check failed."
            )?;
        } else if self.warnings.iter().all(Warning::is_caveat) {
            write!(formatter, "Converged, but NOT RELIABLE as the posterior:")?;
        } else {
            write!(formatter, "NOT RELIABLE:")?;
        }
        self.warnings.iter().try_for_each(|warning| write!(formatter, "\n- {warning}"))?;
        self.notes.iter().try_for_each(|note| write!(formatter, "\nNote: {note}"))
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = if formatter.alternate() { usize::MAX } else { SHOWN_ROWS };
        self.write_table(formatter, shown)?;
        if let more @ 1.. = self.names.len().saturating_sub(shown) {
            writeln!(formatter, "... and {more} more, which `{{:#}}` prints")?;
        }
        write!(formatter, "\n{}", self.verdict())
    }
}

pub(crate) fn cells(name: &str, estimate: &Estimate) -> Vec<String> {
    let Estimate { mean, sd, q5, median, q95, .. } = *estimate;
    // A heavy tail inflates the sd until its digits would hide the quantiles.
    let spread = [sd.min(q95 - q5), sd, mean.abs()].into_iter().find(|&spread| spread > 0.0);
    let mut cells = vec![name.replace(char::is_control, " ")];
    cells.extend([mean, sd, q5, median, q95].map(|value| rounded(value, spread.unwrap_or(1.0), 3)));
    if estimate.undefined.is_none() {
        cells.push(rounded(estimate.mcse_mean, estimate.mcse_mean, 2));
        cells.extend([estimate.ess_bulk, estimate.ess_tail].map(|ess| format!("{ess:.0}")));
        cells.push(format!("{:.3}", estimate.rhat));
    }
    cells
}

/// Prints `value` down to the place of the last of `digits` significant digits of `scale`.
pub fn rounded(value: f64, scale: f64, digits: i32) -> String {
    let exponent = |number: f64| number.abs().log10().floor().clamp(-400.0, 400.0) as i32;
    if !value.is_finite() || value == 0.0 {
        return value.to_string();
    }
    let decimals = digits - 1 - exponent(scale);
    if (-4..=8).contains(&decimals) && value.abs() < 1e15 {
        return format!("{value:.*}", decimals.max(0) as usize);
    }
    format!("{value:.*e}", (exponent(value) + decimals).clamp(0, 16) as usize)
}
