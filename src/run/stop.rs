//! When a default run has enough draws.

use std::time::{Duration, Instant};

use super::checkpoint::Settings;
use super::session::Session;
use super::{MOST_DRAWS, Stop};
use crate::diagnostics::{Estimate, LEAST_ESS, MOST_RHAT, TILE, Table, Undefined};
use crate::engines::Constants;
use crate::{Error, Warning};

const BUDGET: usize = 200_000;
/// A high target ESS raises the default budget to this many draws for each effective one.
const DRAWS_PER_ESS: usize = 50;
const MEMORY: usize = 2 << 30;
const LEAST_DRAWS: usize = 4_000;
/// Shorter chains say too little about their autocorrelation, however many there are.
const LEAST_LENGTH: usize = 100;
/// How many of the worst columns are rechecked before all of them are.
const SUSPECTS: usize = 4;
/// All are then checked in waves of at least this many columns.
const LEAST_WAVE: usize = 128;
const MOST_WAVES: usize = 32;

/// The state of the rounds when they last dropped draws. The rounds since depend only on draws
/// that are still there, so a resumed run goes through them again under its own settings.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    pub halvings: usize,
    /// The length for the next check, or 0 for that of the first.
    pub length: usize,
    pub suspects: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Outcome {
    /// The estimates of all columns, if the last check passed.
    pub estimates: Option<Vec<Estimate>>,
    pub warning: Option<Warning>,
    pub stop: Option<Stop>,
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

/// Draws a fixed number, or in growing rounds until the checks pass or the budget ends.
pub(super) fn run_rounds(session: &mut Session, settings: &Settings) -> Result<Outcome, Error> {
    let (count, mut outcome) = (session.chains.count(), Outcome::default());
    let fixed = settings.draws.map(|draws| draws.div_ceil(count));
    if let (Some(length), None) = (fixed, settings.target_ess) {
        return session.extend_to(length).map(|()| outcome);
    }
    let target = settings.target_ess.map_or(LEAST_ESS, |ess| ess as f64);
    let first = ((LEAST_DRAWS as f64 * (target / LEAST_ESS).min(1.0)) as usize).div_ceil(count);
    let first = first.max(LEAST_LENGTH).min(fixed.unwrap_or(usize::MAX));
    let budget = (target as usize).saturating_mul(DRAWS_PER_ESS).clamp(BUDGET, MOST_DRAWS);
    let budget = settings.budget.unwrap_or(budget).div_ceil(count);
    let room = (settings.memory.unwrap_or(MEMORY) / session.chains.bytes_per_draw()).max(first);
    let mut room = fixed.unwrap_or(room);
    let may_thin = settings.thin.is_none() && fixed.is_none() && !settings.is_streamed;
    let Origin { halvings, length, mut suspects } = session.origin.clone();
    let (mut allowed, mut length) = (fixed.unwrap_or(budget >> halvings), length.max(first));
    loop {
        session.extend_to(length)?;
        let (chains, clock) = (&mut session.chains, Instant::now());
        // Only a resumed run holds more draws than its rounds have come to.
        let held = chains.length();
        let table = Table::new(chains.slices(length), chains.width(), length);
        let need = match check(&table, &session.fit.constants, &mut suspects, target) {
            Ok(_) if length < held => {
                length = held;
                continue;
            }
            Ok(estimates) => {
                outcome.times.last = clock.elapsed();
                outcome.stop = fixed.filter(|&fixed| length < fixed).map(|_| Stop::TargetEss);
                return Ok(Outcome { estimates: Some(estimates), ..outcome });
            }
            Err(need) => need,
        };
        outcome.times.failed += clock.elapsed();
        // Even, so that splitting the chains drops no draw.
        let mut wanted = ((length as f64 * growth(need)) as usize).next_multiple_of(2).min(allowed);
        if wanted > length && length < room && chains.reserve(wanted.min(room)).is_err() {
            room = held;
        }
        if wanted.min(room) <= length && length < held {
            length = held;
            continue;
        }
        if length >= room && may_thin && allowed / 2 >= first {
            chains.halve();
            (wanted, allowed) = ((wanted / 2).max(first), allowed / 2);
            let halvings = session.origin.halvings + 1;
            let suspects = suspects.clone();
            session.origin = Origin { halvings, length: wanted.min(room), suspects };
            length /= 2;
            session.mark()?;
        }
        if wanted.min(room) <= length {
            let draws = length * count;
            outcome.warning = fixed.is_none().then_some(Warning::BudgetSpent { draws });
            return Ok(outcome);
        }
        length = wanted.min(room);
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
    target: f64,
) -> Result<Vec<Estimate>, f64> {
    let need = |estimate: &Estimate| need(estimate, target);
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
/// R-hat's excess over 1 falls with it. A target too low for R-hat to pass loosens its bound alike.
pub(crate) fn need(estimate: &Estimate, target: f64) -> f64 {
    match estimate.undefined {
        // No further draw removes a NaN.
        Some(Undefined::ConstantByConstruction | Undefined::NotFinite) => 0.0,
        Some(Undefined::Constant | Undefined::TooFewDraws) => f64::INFINITY,
        None => {
            let ess = estimate.ess_bulk.min(estimate.ess_tail);
            let excess = (estimate.rhat - 1.0) / (MOST_RHAT - 1.0);
            (excess * (target / LEAST_ESS).min(1.0)).max(target / ess)
        }
    }
}
