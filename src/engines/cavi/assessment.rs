//! Whether to trust an approximation, in plain words.

use std::fmt;

use crate::Warning;
use crate::cavi::{Approximation, Factors, Status};
use crate::diagnostics::Psis;

/// Weights worth this share of their number are so even that no estimate changes under them. Their
/// fitted tail is then mostly chance, and is not held against the approximation.
const EVEN_WEIGHTS: f64 = 0.95;
/// One mean that is 1.2 sds out leaves this share, with no heavy tail for Pareto k to see.
const UNEVEN_WEIGHTS: f64 = 0.25;

/// The checks on an approximation. A run reports the same warnings and notes with its draws.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Assessment {
    /// The tail shape of the importance ratios (Yao, Vehtari, Simpson and Gelman 2018), where they
    /// can be computed. Below 0.5 is good and above 0.7 is bad.
    pub pareto_k: Option<f64>,
    /// The share of their number that the draws are worth under those weights; 1 if exact.
    pub efficiency: Option<f64>,
    /// A failure to converge, and [caveats](Warning::is_caveat).
    pub warnings: Vec<Warning>,
    /// What was fitted, and what to know about it.
    pub notes: Vec<String>,
}

impl Assessment {
    /// Checks `approximation`.
    pub fn of<F: Factors>(approximation: &Approximation<F>) -> Self {
        let Approximation { log_ratios, caveats, .. } = approximation;
        let mut warnings: Vec<_> =
            failure(approximation).map(Warning::Engine).into_iter().collect();
        let mut notes = vec![format!(
            "These draws are approximate, which R-hat and ESS do not measure. {}.",
            approximation.to_string().replace('\n', ". ")
        )];
        notes.extend_from_slice(&approximation.notes);
        let psis = Psis::new(log_ratios).ok();
        let efficiency = psis.as_ref().map(|psis| psis.ess() / log_ratios.len() as f64);
        let pareto_k = psis.as_ref().map(|psis| psis.k);
        let share = efficiency.unwrap_or(0.0);
        let is_even = share > EVEN_WEIGHTS;
        match psis.map(|psis| (psis.k, psis.most_k())) {
            Some((k, most)) if k > most && !is_even => warnings.push(Warning::Caveat(format!(
                "Pareto k is {k:.2}, above {most:.2}: the posterior has mass where the \
                 approximation has almost none. Do not trust its spreads or tails, nor its means \
                 closely, without comparing with NUTS or Gibbs."
            ))),
            Some((k, _)) if share < UNEVEN_WEIGHTS => warnings.push(Warning::Caveat(format!(
                "Weighed by the posterior, the approximation's draws are worth only {:.0}% of \
                 their number, although Pareto k is {k:.2}: some mean or spread is well out. \
                 Compare with NUTS or Gibbs.",
                100.0 * share
            ))),
            Some((k, _)) => notes.push(format!(
                "Pareto k is {k:.2}{}. It cannot see a mode that the fit missed.",
                match k {
                    _ if is_even => " and the weights are even: the approximation is very close",
                    ..0.5 => ": the approximation is close to the posterior",
                    _ => ": the approximation is usable, but its tails are too light",
                }
            )),
            None => notes.push("Pareto k was not computed; compare with NUTS or Gibbs.".into()),
        }
        warnings.extend(caveats.iter().cloned().map(Warning::Caveat));
        Self { pareto_k, efficiency, warnings, notes }
    }

    /// Whether it converged and raised no caveat.
    pub fn is_reliable(&self) -> bool {
        self.warnings.is_empty()
    }
}

fn failure<F>(approximation: &Approximation<F>) -> Option<String> {
    let iterations = approximation.iterations();
    Some(match approximation.status {
        Status::Converged => return None,
        Status::IterationLimit => format!(
            "The approximation had not converged at its limit of {iterations} iterations. Raise \
             `max_iterations`, and check that the posterior is proper."
        ),
        Status::Unstable => "The fit still changed when its fixed draws were last doubled, as it \
                             does under heavy tails. Use NUTS."
            .into(),
        _ => format!(
            "The optimiser stalled after {iterations} iterations, short of a maximum. Check the \
             gradient, that the posterior is proper, and that no bound cuts the density off."
        ),
    })
}

impl fmt::Display for Assessment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if self.is_reliable() {
            "No check failed."
        } else {
            "NOT RELIABLE:"
        })?;
        self.warnings.iter().try_for_each(|warning| write!(formatter, "\n- {warning}"))?;
        self.notes.iter().try_for_each(|note| write!(formatter, "\nNote: {note}"))
    }
}
