//! Multi-path Pathfinder (Zhang, Carpenter, Gelman and Vehtari 2022).
//!
//! It departs from the paper in two ways. Draws are weighted against the mixture of all paths, so
//! a mode's weight does not depend on how many paths found it. And weights that would rest on a
//! few draws are tempered, not Pareto smoothed, so the resampled draws never collapse to a point.

use tercet_model::Target;

use super::path::find_paths;
use super::settings::{Settings, shared_settings};
use super::workers::Workers;
use super::{NormalFactors, Normals};
use crate::error::check_count;
use crate::{Approximation, CaviError, Control, Method};

/// The share of the pool that the weights are kept worth.
const LEAST_EFFICIENCY: f64 = 0.1;
/// A path this far below the best ELBO would get no weight, and only waste its share of the pool.
const NEGLIGIBLE: f64 = 12.0;

/// Normals found along several L-BFGS paths, whose draws are pooled and resampled by importance.
///
/// The pool is the [`check_draws`](Self::check_draws), 4,000 by default. The ELBO and Pareto k are
/// those of the mixture before resampling, and the trace is the best path's best ELBO so far.
#[derive(Clone, Debug)]
#[must_use]
pub struct Pathfinder {
    settings: Settings,
    paths: usize,
}

impl Default for Pathfinder {
    fn default() -> Self {
        Self { settings: Settings { check_draws: 4_000, ..Settings::default() }, paths: 8 }
    }
}

impl Pathfinder {
    /// Sets the number of paths, from 1 to 1,000; 8 by default.
    pub fn paths(self, paths: usize) -> Self {
        Self { paths, ..self }
    }

    shared_settings!();

    fn work(
        &self,
        workers: &mut Workers,
        settings: &Settings,
    ) -> Result<Approximation<Normals>, CaviError> {
        let mut paths = find_paths(workers, settings, self.paths)?;
        let (tried, least) = (paths.len(), paths[0].elbo - NEGLIGIBLE);
        let (trace, status) = (std::mem::take(&mut paths[0].trace), paths[0].status);
        let has_top = paths.iter().any(|path| path.top.is_some());
        let kept = paths.into_iter().filter(|path| path.elbo >= least);
        let normals: Vec<_> = kept.map(|path| path.normal).collect();
        let description = format!(
            "Pathfinder: normals from {} of {tried} paths, resampled by importance",
            normals.len()
        );
        let mut fit =
            Normals::assess(workers, settings, (normals, description), trace, status, true)?;
        if !has_top {
            let caveat = "No path reached a mode: the posterior has a funnel, or is improper.";
            fit.caveats.push(caveat.into());
        }
        let top = fit.log_ratios.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        if top.is_finite() {
            let weights =
                |power: f64| fit.log_ratios.iter().map(move |ratio| (power * (ratio - top)).exp());
            let worth = |power| {
                let (sum, squares) =
                    weights(power).fold((0.0, 0.0), |(a, b), x| (a + x, b + x * x));
                sum * sum / squares
            };
            let (pool, mut power) = (fit.log_ratios.len(), 1.0);
            while worth(power) < LEAST_EFFICIENCY * pool as f64 && power > f64::EPSILON {
                power *= 0.8;
            }
            let running =
                |sum: &mut f64, weight| Some(std::mem::replace(sum, *sum + weight) + weight);
            fit.factors.cumulative_weights = weights(power).scan(0.0, running).collect();
            fit.notes.push(format!(
                "They are resampled from a pool of {pool} that is worth {:.0} independent draws, \
                 however many are taken.",
                worth(power)
            ));
            if power < 1.0 {
                fit.caveats.push(format!(
                    "A few draws held nearly all the weight, so the weights were raised to the \
                     power {power:.2} and correct only part of the error. Try ADVI, or use NUTS."
                ));
            }
        }
        Ok(fit)
    }
}

impl<T: Target> Method<T> for Pathfinder {
    type Factors = NormalFactors<T>;

    fn approximate(
        &self,
        target: &T,
        control: Control,
    ) -> Result<Approximation<Self::Factors>, CaviError> {
        check_count("paths", self.paths, 1, 1_000)?;
        self.settings.fit(target, control, ("Pathfinder", 1 << 26), &|workers, settings, _| {
            self.work(workers, settings)
        })
    }
}
