//! What a user can set, and the checks on it.

use std::sync::Arc;

use crate::error::NutsError;
use crate::metric::Metric;
use crate::snapshot::Earlier;
use crate::tree::integrator::HALVING_LIMIT;
use crate::tree::{DEPTH_LIMIT, Statistics};

/// The No-U-Turn sampler. The defaults need no tuning.
#[derive(Clone, Debug)]
pub struct Nuts {
    pub(crate) target_acceptance: Option<f64>,
    pub(crate) max_depth: usize,
    pub(crate) max_halvings: u32,
    pub(crate) step_size: Option<f64>,
    pub(crate) metric: Option<Metric>,
    pub(crate) starts: Vec<Vec<f64>>,
    pub(crate) earlier: Option<Earlier>,
}

impl Default for Nuts {
    fn default() -> Self {
        Self {
            target_acceptance: None,
            max_depth: 10,
            max_halvings: 8,
            step_size: None,
            metric: None,
            starts: Vec::new(),
            earlier: None,
        }
    }
}

impl Nuts {
    /// The mean acceptance that the step size aims for. By default it is about 0.8, and the step
    /// is then fitted to the lengths of the trajectories. Warm-up raises it on a stiff posterior.
    pub fn target_acceptance(mut self, target: f64) -> Self {
        self.target_acceptance = Some(target);
        self
    }

    /// The most doublings of a trajectory, from 1 to 20; 10 by default.
    pub fn max_depth(mut self, depth: usize) -> Self {
        self.max_depth = depth;
        self
    }

    /// How often a step may be halved where it is too coarse, up to 12; 8 by default. With 0 this
    /// is plain NUTS, in which such a step diverges.
    pub fn max_halvings(mut self, halvings: u32) -> Self {
        self.max_halvings = halvings;
        self
    }

    /// Fixes the step size, in the units of the metric.
    pub fn step_size(mut self, step_size: f64) -> Self {
        self.step_size = Some(step_size);
        self
    }

    /// Fixes the metric.
    pub fn metric(mut self, metric: Metric) -> Self {
        self.metric = Some(metric);
        self
    }

    /// Starts every chain at this unconstrained position.
    pub fn start(self, position: impl Into<Vec<f64>>) -> Self {
        self.starts([position.into()])
    }

    /// Starts the chains at these unconstrained positions, repeated as needed.
    pub fn starts(mut self, positions: impl IntoIterator<Item = Vec<f64>>) -> Self {
        self.starts = positions.into_iter().collect();
        self
    }

    pub(crate) fn target(&self) -> f64 {
        self.target_acceptance.unwrap_or(0.8)
    }

    /// Whether a start was given.
    pub fn has_start(&self) -> bool {
        !self.starts.is_empty()
    }

    /// Whether a given start or metric ties the sampler to the density's own coordinates.
    pub fn fixes_coordinates(&self) -> bool {
        self.has_start() || self.metric.is_some()
    }

    /// Checks the settings for a density of `dim` coordinates.
    pub fn check(&self, dim: usize) -> Result<(), NutsError> {
        NutsError::require(dim > 0, "dim", dim, "at least 1")?;
        let target = self.target();
        let inside = target > 0.0 && target < 1.0;
        NutsError::require(inside, "target_acceptance", target, "above 0 and below 1")?;
        let depths = format_args!("from 1 to {DEPTH_LIMIT}");
        let allowed = (1..=DEPTH_LIMIT).contains(&self.max_depth);
        NutsError::require(allowed, "max_depth", self.max_depth, depths)?;
        let (halvings, most) = (self.max_halvings, format_args!("at most {HALVING_LIMIT}"));
        NutsError::require(halvings <= HALVING_LIMIT, "max_halvings", halvings, most)?;
        if let Some(step) = self.step_size {
            let positive = step > 0.0 && step.is_finite();
            NutsError::require(positive, "step_size", step, "positive and finite")?;
        }
        self.starts.iter().try_for_each(|start| check_point("start", start, dim))?;
        self.metric.as_ref().map_or(Ok(()), |metric| metric.check(dim))
    }
}

pub(crate) fn check_point(name: &'static str, point: &[f64], dim: usize) -> Result<(), NutsError> {
    let length = format_args!("{} long", point.len());
    NutsError::require(point.len() == dim, name, length, format_args!("{dim} long"))?;
    point.iter().enumerate().try_for_each(|(index, value)| {
        let entry = format_args!("{value} in coordinate {}", index + 1);
        NutsError::require(value.is_finite(), name, entry, "finite")
    })
}

/// The facts of one run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// The seed of all random streams.
    pub seed: u64,
    /// The number of chains.
    pub chains: usize,
    /// Warm-up iterations for each chain; `None` goes on until the tuning has settled.
    pub warmup: Option<usize>,
    /// Starting points to use unless the settings give some; random ones if there are none.
    pub starts: Vec<Vec<f64>>,
    /// A guess of each coordinate's variance for warm-up to begin with.
    pub variances: Option<Vec<f64>>,
    /// Told of warm-up's progress, and able to end it.
    pub monitor: Monitor,
}

/// A function that warm-up calls after each transition of each chain, on that chain's thread.
/// Returning `false` ends warm-up with [`NutsError::Interrupted`].
#[derive(Clone, Default)]
pub struct Monitor(Option<Arc<Watch>>);

type Watch = dyn Fn(&Statistics) -> bool + Send + Sync;

impl Monitor {
    /// Wraps the function.
    pub fn new(goes_on: impl Fn(&Statistics) -> bool + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(goes_on)))
    }

    pub(crate) fn goes_on(&self, statistics: &Statistics) -> bool {
        self.0.as_ref().is_none_or(|goes_on| goes_on(statistics))
    }
}

impl std::fmt::Debug for Monitor {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Monitor").finish_non_exhaustive()
    }
}

impl Plan {
    /// A run with random starts and an automatic warm-up.
    pub fn new(seed: u64, chains: usize) -> Self {
        Self {
            seed,
            chains,
            warmup: None,
            starts: Vec::new(),
            variances: None,
            monitor: Monitor::default(),
        }
    }
}
