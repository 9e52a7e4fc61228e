//! When a default run has enough draws.

use std::time::{Duration, Instant};

use super::chains::Chains;
use crate::diagnostics::{Estimate, LEAST_ESS, MOST_RHAT, TILE, Table, Undefined};
use crate::engines::Constants;
use crate::{Error, Warning};

const LEAST_DRAWS: usize = 4_000;
/// Shorter chains say too little about their autocorrelation, however many there are.
const LEAST_LENGTH: usize = 100;
/// How many of the worst columns are rechecked before all of them are.
const SUSPECTS: usize = 4;
/// All are then checked in waves of at least this many columns.
const LEAST_WAVE: usize = 128;
const MOST_WAVES: usize = 32;

#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    pub draws: usize,
    pub bytes: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self { draws: 200_000, bytes: 2 << 30 }
    }
}

#[derive(Default)]
pub(super) struct Outcome {
    /// The estimates of all columns, if the last check passed.
    pub estimates: Option<Vec<Estimate>>,
    pub warning: Option<Warning>,
    pub note: Option<String>,
    pub times: CheckTimes,
}

/// The time that a run spent on its stop rule. It is only reported: no choice depends on a clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CheckTimes {
    /// The checks that called for more draws.
    pub failed: Duration,
    /// The check that passed, whose results are the fit's summary.
    pub last: Duration,
}

/// Draws in growing rounds until the checks pass or the budget ends.
pub(super) fn run_rounds(
    chains: &mut Chains,
    constants: &Constants,
    budget: Budget,
    may_thin: bool,
) -> Result<Outcome, Error> {
    let first = LEAST_DRAWS.div_ceil(chains.count()).max(LEAST_LENGTH);
    let mut room = (budget.bytes / chains.bytes_per_draw()).max(first);
    let mut allowed = budget.draws.div_ceil(chains.count());
    let mut outcome = Outcome::default();
    let mut suspects = Vec::new();
    chains.extend_to(first)?;
    loop {
        let clock = Instant::now();
        let table = Table::new(chains.slices(), chains.width(), chains.length());
        let need = match check(&table, constants, &mut suspects) {
            Ok(estimates) => {
                outcome.times.last = clock.elapsed();
                return Ok(Outcome { estimates: Some(estimates), ..outcome });
            }
            Err(need) => need,
        };
        outcome.times.failed += clock.elapsed();
        let length = chains.length();
        // Even, so that splitting the chains drops no draw.
        let mut wanted = ((length as f64 * growth(need)) as usize).next_multiple_of(2).min(allowed);
        if wanted > length && length < room && chains.reserve(wanted.min(room)).is_err() {
            room = length;
        }
        if length >= room && may_thin && allowed / 2 >= first {
            chains.halve();
            (wanted, allowed) = ((wanted / 2).max(first), allowed / 2);
            let thin = chains.thin();
            outcome.note = Some(format!("Kept one draw in {thin} to stay within memory."));
        }
        if wanted.min(room) <= chains.length() {
            outcome.warning = Some(Warning::BudgetSpent { draws: length * chains.count() });
            return Ok(outcome);
        }
        chains.extend_to(wanted.min(room))?;
    }
}

/// By how much to lengthen the chains. The margin makes one more round enough as a rule; the
/// bounds keep the rounds few, and a wild early estimate from spending the budget.
fn growth(need: f64) -> f64 {
    (1.2 * need).clamp(1.3, 4.0)
}

/// The estimates of all columns if all pass, or else how many times longer the chains must be.
///
/// It stops at the first sign of failure, so that as a rule only the last round pays for every
/// column, and that work becomes the fit's summary.
fn check(
    table: &Table,
    constants: &Constants,
    suspects: &mut Vec<usize>,
) -> Result<Vec<Estimate>, f64> {
    let worst = table.estimate(suspects, constants).iter().map(need).fold(0.0, f64::max);
    if worst > 1.0 {
        return Err(worst);
    }
    let width = table.width();
    let waves = (width / LEAST_WAVE).clamp(1, MOST_WAVES);
    let mut seen = Vec::with_capacity(width);
    for wave in 0..waves {
        // Each wave is spread over the whole width, so that it is a fair sample.
        let columns: Vec<_> = (0..width).filter(|column| column / TILE % waves == wave).collect();
        let estimates = table.estimate(&columns, constants);
        let has_failed = estimates.iter().any(|estimate| need(estimate) > 1.0);
        seen.extend(columns.into_iter().zip(estimates));
        if has_failed {
            seen.sort_by(|a, b| need(&b.1).total_cmp(&need(&a.1)));
            *suspects = seen.iter().take(SUSPECTS).map(|pair| pair.0).collect();
            return Err(worst_need(
                &seen.iter().map(|pair| need(&pair.1)).collect::<Vec<_>>(),
                width,
            ));
        }
    }
    seen.sort_by_key(|pair| pair.0);
    Ok(seen.into_iter().map(|pair| pair.1).collect())
}

/// A need that none of `width` columns is likely to exceed next time, from some needs in falling
/// order. The worst of many alike columns is mostly luck, drawn afresh each round; this takes
/// their tail to be exponential.
fn worst_need(needs: &[f64], width: usize) -> f64 {
    let tail = needs.len() / 10;
    if tail < 10 {
        return needs[0];
    }
    // From a median, which a few columns that are truly slow do not move.
    let scale = (needs[tail / 2] - needs[tail]) / std::f64::consts::LN_2;
    needs[0].max(needs[tail] + scale * (width as f64).ln())
}

/// How many times longer the chains must be for a column to pass: ESS grows with the length, and
/// R-hat's excess over 1 falls with it.
fn need(estimate: &Estimate) -> f64 {
    match estimate.undefined {
        // No further draw removes a NaN.
        Some(Undefined::ConstantByConstruction | Undefined::NotFinite) => 0.0,
        Some(Undefined::Constant | Undefined::TooFewDraws) => f64::INFINITY,
        None => {
            let ess = estimate.ess_bulk.min(estimate.ess_tail);
            ((estimate.rhat - 1.0) / (MOST_RHAT - 1.0)).max(LEAST_ESS / ess)
        }
    }
}
