//! Automatic differentiation variational inference, on fixed draws.

use tercet_model::Target;

use super::curvature::linear_response;
use super::mean_field::{MeanFieldObjective, Sample};
use super::optimise::ascend;
use super::settings::{Beginning, Settings, shared_settings};
use super::workers::Workers;
use super::{NormalFactors, Normals, full_rank};
use crate::approximation::{Task, task_stream};
use crate::error::check_count;
use crate::{Approximation, CaviError, Control, Method, Status};

/// Linear response takes two gradients for each draw and coordinate, and a dense factorisation.
const MOST_RESPONSE: usize = 2_500;
const MOST_FULL_RANK: usize = 1_000;
const MOST_FIXED_VALUES: usize = 1 << 29;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Family {
    LinearResponse,
    MeanField,
    FullRank,
}

/// A normal on the unconstrained coordinates that maximises the ELBO. The ELBO's draws are fixed,
/// so L-BFGS can maximise it and there is no learning rate.
///
/// The default is a mean-field fit whose covariance is then corrected by linear response.
///
/// ```
/// use tercet_cavi::Advi;
/// use tercet_model::density_fn;
///
/// // Two standard normals with correlation 0.8.
/// let density = density_fn(2, |x, gradient| {
///     gradient[0] = (0.8 * x[1] - x[0]) / 0.36;
///     gradient[1] = (0.8 * x[0] - x[1]) / 0.36;
///     0.5 * (x[0] * gradient[0] + x[1] * gradient[1])
/// });
/// let sd = |method: Advi| method.fit(&density).map(|fit| fit.factors.normal().sds()[0]);
/// assert!((sd(Advi::mean_field())? - 0.6).abs() < 0.01);
/// assert!((sd(Advi::default())? - 1.0).abs() < 0.01);
/// # Ok::<(), tercet_cavi::CaviError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Advi {
    settings: Settings,
    family: Family,
    fixed_draws: usize,
}

impl Default for Advi {
    fn default() -> Self {
        Self { settings: Settings::default(), family: Family::LinearResponse, fixed_draws: 64 }
    }
}

impl Advi {
    /// Independent normals, left uncorrected: too narrow wherever the posterior is correlated.
    pub fn mean_field() -> Self {
        Self { family: Family::MeanField, ..Self::default() }
    }

    /// One normal with a dense covariance, for up to 1,000 coordinates.
    pub fn full_rank() -> Self {
        Self { family: Family::FullRank, ..Self::default() }
    }

    /// Sets the number of fixed draws, from 8 to 65,536; 64 by default. A full-rank fit begins
    /// with at least four for each coordinate, and doubles them until it is stable.
    pub fn fixed_draws(self, fixed_draws: usize) -> Self {
        Self { fixed_draws, ..self }
    }

    shared_settings!();

    fn work(
        &self,
        workers: &mut Workers,
        settings: &Settings,
        known: Option<Beginning>,
    ) -> Result<Approximation<Normals>, CaviError> {
        let Beginning { normal: start, mut caveats } = settings.begin(workers, known)?;
        let (dim, pairs, mut trace) = (workers.dim, self.fixed_draws.div_ceil(2), Vec::new());
        let (normal, status, description) = if self.family == Family::FullRank {
            let (pilot, how) = (settings.pilot(workers, &start)?, (settings.rule, settings.seed));
            let (normal, status) = full_rank::fit(workers, &pilot, pairs, how, &mut trace)?;
            (normal, status, "full-rank ADVI: one correlated normal")
        } else {
            let sample = Sample::new(dim, pairs, &mut task_stream(settings.seed, Task::Fixed, 0));
            let mut objective = MeanFieldObjective::new(workers, &start, sample)?;
            let status = ascend(&mut objective, workers, settings.rule, &mut trace)?;
            let MeanFieldObjective { normal, sample, .. } = objective;
            let is_wanted = self.family == Family::LinearResponse && status == Status::Converged;
            let response = (is_wanted && dim <= MOST_RESPONSE)
                .then(|| linear_response(workers, &normal, &sample.draws));
            match response.transpose()?.flatten() {
                Some(normal) => {
                    (normal, status, "mean-field ADVI with linear response: one correlated normal")
                }
                None => {
                    caveats.extend(is_wanted.then(|| no_response(dim)));
                    (normal, status, "mean-field ADVI: independent normals")
                }
            }
        };
        let note = "Independent factors are too narrow wherever the posterior is correlated.";
        let notes = normal.factor.is_none().then(|| note.to_owned()).into_iter().collect();
        let fit = Normals::assess(
            workers,
            settings,
            (vec![normal], description.into()),
            trace,
            status,
            false,
        )?;
        Ok(Approximation { caveats: [caveats, fit.caveats].concat(), notes, ..fit })
    }
}

fn no_response(dim: usize) -> String {
    let reason = match dim > MOST_RESPONSE {
        true => format!("there are more than {MOST_RESPONSE} coordinates"),
        false => "the ELBO is flat in some direction, as when a parameter is not identified".into(),
    };
    format!(
        "The spreads could not be corrected by linear response, because {reason}. They may be far too narrow."
    )
}

impl<T: Target> Method<T> for Advi {
    type Factors = NormalFactors<T>;

    fn approximate(
        &self,
        target: &T,
        control: Control,
    ) -> Result<Approximation<Self::Factors>, CaviError> {
        let most_draws = (MOST_FIXED_VALUES / target.dim().max(1)).clamp(8, 1 << 16);
        check_count("fixed_draws", self.fixed_draws, 8, most_draws)?;
        let limit = match self.family {
            Family::FullRank => ("full-rank ADVI", MOST_FULL_RANK),
            _ => ("ADVI", MOST_FIXED_VALUES / 8),
        };
        self.settings.fit(target, control, limit, &|workers, settings, known| {
            self.work(workers, settings, known)
        })
    }
}
