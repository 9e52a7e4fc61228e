//! The checks that decide whether a fit is reliable.

use std::fmt;

use super::mixing::{sum_pairs, variance};
use super::{Estimate, Undefined};
use crate::Draws;
use crate::engines::Totals;

/// The largest R-hat that passes.
pub const MOST_RHAT: f64 = 1.01;
/// The smallest bulk or tail effective sample size that passes.
pub const LEAST_ESS: f64 = 400.0;
/// The smallest E-BFMI of a chain that passes.
pub const LEAST_BFMI: f64 = 0.3;
/// A rare long trajectory that is cut short costs nothing; a habit of them is a random walk.
const MOST_SHARE_AT_MAX_DEPTH: f64 = 0.01;

/// A failed check. It prints what failed and what to do.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Warning {
    /// The chains disagree.
    HighRhat {
        /// The worst value.
        name: String,
        /// Its R-hat.
        rhat: f64,
        /// How many values fail.
        count: usize,
    },
    /// There are too few effective draws, in the bulk or in a tail.
    LowEss {
        /// The worst value.
        name: String,
        /// The smaller of its bulk and tail ESS.
        ess: f64,
        /// How many values fail.
        count: usize,
    },
    /// Convergence cannot be judged.
    Undefined {
        /// The first value affected.
        name: String,
        /// Why not.
        reason: Undefined,
        /// How many values have this reason.
        count: usize,
    },
    /// Trajectories diverged after warm-up.
    Divergences {
        /// How many.
        count: u64,
        /// Out of how many transitions.
        transitions: u64,
    },
    /// More than 1% of trajectories were cut short at the greatest depth.
    TreeDepth {
        /// How many of the kept draws.
        count: usize,
        /// Out of how many.
        draws: usize,
    },
    /// Momentum refreshment moves a chain too slowly between energy levels.
    LowBfmi {
        /// The worst chain, indexed from 0.
        chain: usize,
        /// Its E-BFMI.
        bfmi: f64,
    },
    /// The rounds ended before the checks passed.
    BudgetSpent {
        /// The draws kept.
        draws: usize,
    },
    /// The run was stopped early.
    Incomplete {
        /// What stopped it.
        stop: crate::Stop,
        /// The draws kept.
        draws: usize,
    },
    /// A check of the engine's own: a sentence or two on what failed and what to do.
    Engine(String),
    /// A sign that an approximation is far from the posterior, whether or not it converged.
    Caveat(String),
}

impl Warning {
    /// Whether this is a limit of an approximation, which no longer run would remove, and not a
    /// failure to converge.
    pub fn is_caveat(&self) -> bool {
        matches!(self, Self::Caveat(_))
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let others = |count: &usize| match count - 1 {
            0 => String::new(),
            more => format!(" (and {more} more)"),
        };
        match self {
            Self::HighRhat { name, rhat, count } => write!(
                formatter,
                "R-hat is above {MOST_RHAT}, at {rhat:.3}, for `{name}`{}: the chains disagree. \
                 Run longer; if it stays high, look for several modes or an unidentified parameter.",
                others(count)
            ),
            Self::LowEss { name, ess, count } => write!(
                formatter,
                "The effective sample size is below {LEAST_ESS}, at {}, for `{name}`{}: estimates \
                 are imprecise. Run longer, or reparameterise.",
                ess.floor(),
                others(count)
            ),
            Self::Undefined { name, reason, count } => write!(
                formatter,
                "Convergence cannot be judged for `{name}`{}: {reason}. {}",
                others(count),
                match reason {
                    Undefined::NotFinite => "Look for an overflow or an invalid operation in it.",
                    Undefined::TooFewDraws => "Ask for more draws.",
                    _ => "Check that the chains move and that the engine updates it.",
                }
            ),
            Self::Divergences { count, transitions } => write!(
                formatter,
                "{count} of {transitions} transitions diverged: part of the posterior may be \
                 missed. Reparameterise (non-centre a hierarchy, transform a bounded value), \
                 check the gradient, or raise the target acceptance."
            ),
            Self::TreeDepth { count, draws } => write!(
                formatter,
                "{count} of {draws} trajectories were cut short at the greatest tree depth. Look \
                 for an improper or barely identified posterior, or raise the depth."
            ),
            Self::LowBfmi { chain, bfmi } => write!(
                formatter,
                "E-BFMI is below {LEAST_BFMI}, at {bfmi:.2}, in chain {}: the tails may be \
                 missed. Reparameterise funnels and heavy tails.",
                chain + 1
            ),
            Self::BudgetSpent { draws } => write!(
                formatter,
                "The run's budget ended, with {draws} draws kept, before its checks passed. \
                 Raise `budget` or `memory` to go on for longer."
            ),
            Self::Incomplete { stop, draws } => write!(
                formatter,
                "The run is incomplete: it {stop} with {draws} draws kept. Resume it from its \
                 checkpoint, or run it again."
            ),
            Self::Engine(message) | Self::Caveat(message) => formatter.write_str(message),
        }
    }
}

/// The checks that need only the draws.
pub(super) fn convergence_warnings(names: &[String], estimates: &[Estimate]) -> Vec<Warning> {
    // The name and badness of the worst failing value, and how many fail.
    let worst = |badness: &dyn Fn(&Estimate) -> Option<f64>| {
        let failing =
            || names.iter().zip(estimates).filter_map(|(name, row)| Some((name, badness(row)?)));
        let (name, value) = failing().min_by(|a, b| b.1.total_cmp(&a.1))?;
        Some((name.clone(), value, failing().count()))
    };
    let mut warnings = Vec::new();
    for reason in [Undefined::NotFinite, Undefined::TooFewDraws, Undefined::Constant] {
        let found = worst(&|row| (row.undefined == Some(reason)).then_some(0.0));
        warnings.extend(found.map(|(name, _, count)| Warning::Undefined { name, reason, count }));
    }
    let found = worst(&|row| Some(row.rhat).filter(|&rhat| rhat > MOST_RHAT));
    warnings.extend(found.map(|(name, rhat, count)| Warning::HighRhat { name, rhat, count }));
    let found = worst(&|row| Some(-row.ess_bulk.min(row.ess_tail)).filter(|ess| -ess < LEAST_ESS));
    warnings.extend(found.map(|(name, ess, count)| Warning::LowEss { name, ess: -ess, count }));
    warnings
}

/// The checks on a Hamiltonian engine's own statistics.
pub(crate) fn sampler_warnings(statistics: &Draws, totals: &[Totals]) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let draws = statistics.total();
    let flagged = |name| {
        statistics.column(name).map_or(0, |flags| flags.iter().filter(|&&flag| flag != 0.0).count())
    };
    let total = |count: fn(&Totals) -> u64| totals.iter().map(count).sum::<u64>();
    let count = total(|totals| totals.divergences).max(flagged("divergent") as u64);
    if count > 0 {
        let transitions = total(|totals| totals.transitions).max(draws as u64);
        warnings.push(Warning::Divergences { count, transitions });
    }
    let count = flagged("hit_max_depth");
    if count as f64 > MOST_SHARE_AT_MAX_DEPTH * draws as f64 {
        warnings.push(Warning::TreeDepth { count, draws });
    }
    if let Ok(energy) = statistics.column("energy") {
        let low = energy.chains().map(bfmi).enumerate().filter(|&(_, bfmi)| bfmi < LEAST_BFMI);
        let worst = low.min_by(|a, b| a.1.total_cmp(&b.1));
        warnings.extend(worst.map(|(chain, bfmi)| Warning::LowBfmi { chain, bfmi }));
    }
    warnings
}

/// The mean squared change in energy over its variance (Betancourt 2016).
pub(super) fn bfmi(energy: &[f64]) -> f64 {
    let changes = sum_pairs(energy, &energy[1..], |a, b| (a - b) * (a - b));
    changes / (energy.len() - 1) as f64 / variance(energy)
}
