//! When a default run has enough draws.

use std::time::{Duration, Instant};

use super::chains::Chains;
use crate::diagnostics::{Estimate, LEAST_ESS, MOST_RHAT, Table, Undefined};
use crate::engines::Constants;
use crate::{Error, Warning};

const LEAST_DRAWS: usize = 4_000;
/// Shorter chains say too little about their autocorrelation, however many there are.
const LEAST_LENGTH: usize = 100;
/// How many of the worst columns are rechecked before all of them are.
const SUSPECTS: usize = 16;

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
    /// The estimates of all columns, if the last check computed them.
    pub estimates: Option<Vec<Estimate>>,
    pub warning: Option<Warning>,
    pub note: Option<String>,
    /// Only reported: no choice depends on a clock.
    pub checking_time: Duration,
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
        let need;
        (need, outcome.estimates) = check(&table, constants, &mut suspects);
        outcome.checking_time += clock.elapsed();
        if need <= 1.0 {
            return Ok(outcome);
        }
        let length = chains.length();
        let mut wanted = ((length as f64 * growth(need)) as usize).min(allowed);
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

/// The worst column's need, and all estimates if it took them all to tell.
fn check(
    table: &Table,
    constants: &Constants,
    suspects: &mut Vec<usize>,
) -> (f64, Option<Vec<Estimate>>) {
    let worst = table.estimate(suspects).iter().map(need).fold(0.0, f64::max);
    if worst > 1.0 {
        return (worst, None);
    }
    let estimates = table.estimate_all(constants);
    let mut needs: Vec<_> = estimates.iter().map(need).zip(0..).collect();
    needs.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    *suspects =
        needs.iter().take(SUSPECTS).filter(|pair| pair.0 > 1.0).map(|pair| pair.1).collect();
    (needs[0].0, Some(estimates))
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
