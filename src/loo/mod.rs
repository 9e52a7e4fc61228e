//! Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari, Gelman and
//! Gabry 2017), and the comparison of models by it.

mod compare;
mod pointwise;
mod tails;

use std::fmt;

pub use compare::{Ranked, Ranking, compare};
#[cfg(feature = "zarr")]
pub(crate) use pointwise::terms_of;
pub(crate) use pointwise::{Pointwise, observed_values};

use crate::diagnostics::{LEAST_DRAWS, most_k};
use crate::engines::catch_panic;
use crate::model::Model;
use crate::model::graph::Role;
use crate::run::in_pool;
use crate::{Error, Fit};

/// How well a model predicts one observation from the others.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Observation {
    /// Its log predictive density when it is left out.
    pub elpd: f64,
    /// How much higher that is when it is left in.
    pub p_loo: f64,
    /// The Pareto shape of its importance weights; see [`Psis::k`](crate::diagnostics::Psis::k).
    pub k: f64,
}

/// A model's expected log predictive density, from [`Fit::loo`]. It prints with its verdict.
#[derive(Clone, Debug)]
pub struct Loo {
    observations: Vec<Observation>,
    most_k: f64,
    is_fit_reliable: bool,
    /// The name of the observation with the largest k.
    worst: String,
    /// The outcomes, where they are known, which models must share to be compared.
    outcomes: Option<Vec<f64>>,
}

/// The sum of some values, and its standard error if they are a sample.
fn total_and_error(values: impl ExactSizeIterator<Item = f64> + Clone) -> (f64, f64) {
    let (count, total) = (values.len() as f64, values.clone().sum::<f64>());
    let squares: f64 = values.map(|value| (value - total / count).powi(2)).sum();
    (total, (count * squares / (count - 1.0)).sqrt())
}

impl Loo {
    /// For a hand-written model: `log_likelihood` takes a draw's values and writes the log
    /// likelihood of each of the `rows` observations.
    pub fn from_fn(
        fit: &Fit,
        rows: usize,
        log_likelihood: impl Fn(&[f64], &mut [f64]) + Sync,
    ) -> Result<Self, Error> {
        Self::new(fit, &Pointwise::of_function(&fit.draws, rows, &log_likelihood)?)
    }

    fn new(fit: &Fit, pointwise: &Pointwise<'_>) -> Result<Self, Error> {
        let draws = fit.draws.total();
        if draws < LEAST_DRAWS {
            return Err(Error::setting("draws", format!("is {draws}; LOO needs {LEAST_DRAWS}")));
        }
        // As in ArviZ, one efficiency serves all observations: the values' mean.
        let sizes = fit.summary().estimates().iter().map(|estimate| estimate.ess_mean);
        let sizes: Vec<_> = sizes.filter(|ess| ess.is_finite()).collect();
        let efficiency = match sizes.len() {
            0 => 1.0,
            count => sizes.iter().sum::<f64>() / (count * draws) as f64,
        };
        let observations =
            in_pool(fit.threads, || catch_panic(|| tails::leave_out(pointwise, efficiency)))??;
        let worst =
            (0..pointwise.rows).max_by(|&a, &b| observations[a].k.total_cmp(&observations[b].k));
        Ok(Self {
            worst: pointwise.name(worst.unwrap_or(0)),
            observations,
            most_k: most_k(draws),
            is_fit_reliable: fit.is_reliable(),
            outcomes: None,
        })
    }

    /// The expected log predictive density, summed over the observations. Higher is better.
    pub fn elpd(&self) -> f64 {
        total_and_error(self.observations.iter().map(|each| each.elpd)).0
    }

    /// Its standard error; NaN for one observation.
    pub fn se(&self) -> f64 {
        total_and_error(self.observations.iter().map(|each| each.elpd)).1
    }

    /// The effective number of parameters.
    pub fn p_loo(&self) -> f64 {
        self.observations.iter().map(|each| each.p_loo).sum()
    }

    /// Each value or row of each observed variable in turn.
    pub fn observations(&self) -> &[Observation] {
        &self.observations
    }

    /// The largest Pareto k that this many draws can bear; at most 0.7.
    pub fn most_k(&self) -> f64 {
        self.most_k
    }

    /// The places of the observations whose k is larger.
    pub fn influential(&self) -> impl Iterator<Item = usize> {
        (0..self.observations.len()).filter(|&at| self.observations[at].k > self.most_k)
    }

    /// Whether the fit was reliable and no observation is [influential](Self::influential).
    pub fn is_reliable(&self) -> bool {
        self.is_fit_reliable && self.influential().next().is_none()
    }

    /// What stands against the estimate, as sentences.
    fn doubts(&self) -> Vec<String> {
        let Self { most_k, worst, observations, .. } = self;
        let mut doubts = Vec::new();
        if let count @ 1.. = self.influential().count() {
            doubts.push(format!(
                "Pareto k is above {most_k:.2} for {count} of {} observations, most of all for \
                 `{worst}`, so the estimate may be too high. Look for outliers, try a likelihood \
                 with heavier tails, or refit without each of them.",
                observations.len()
            ));
        }
        doubts.extend((!self.is_fit_reliable).then(|| "The fit itself is not reliable.".into()));
        doubts
    }
}

impl fmt::Display for Loo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (elpd, se, p_loo, count) =
            (self.elpd(), self.se(), self.p_loo(), self.observations.len());
        write!(
            formatter,
            "elpd_loo {elpd:.1} (SE {se:.1}), p_loo {p_loo:.1}, {count} observations. "
        )?;
        if self.is_reliable() {
            return write!(formatter, "Reliable: every Pareto k <= {:.2}.", self.most_k);
        }
        write!(formatter, "NOT RELIABLE:")?;
        self.doubts().iter().try_for_each(|doubt| write!(formatter, "\n- {doubt}"))
    }
}

impl Fit {
    /// Estimates how well `model`, whose parameters this fit holds, predicts each of its
    /// observations from the others. It never holds the log likelihood of every draw and row.
    pub fn loo(&self, model: &Model) -> Result<Loo, Error> {
        let loo = Loo::new(self, &Pointwise::of_model(&self.draws, model)?)?;
        let observed = model.structure().with_role(Role::Observed);
        let outcomes: Result<Vec<_>, _> =
            observed.map(|(_, each)| observed_values(model, each)).collect();
        Ok(Loo { outcomes: Some(outcomes?.concat()), ..loo })
    }
}
