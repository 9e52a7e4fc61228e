//! All the batches of a run, moved together on threads.

use rayon::prelude::*;
use tercet_model::evaluate::batch_width;
use tercet_model::random::{Purpose, stream};
use tercet_model::start::{check_start, find_start};
use tercet_model::{Lanes, LogDensity, Target};

use super::step_size::StepAdapter;
use super::window::{Draws, Record, moments, refresh_gradients};
use crate::batch::Batch;
use crate::driver::{Driver, Job};
use crate::error::NutsError;
use crate::layout::Layout;
use crate::metric::Metric;
use crate::settings::{Monitor, Nuts, Plan, check_point};
use crate::whitening::Whitening;

/// Everything that the chains need for a window, or with no draws, for sampling.
pub(crate) struct Order<'a> {
    /// The metric, if it has changed.
    pub whitening: Option<&'a Whitening>,
    pub step_size: f64,
    pub adapter: StepAdapter,
    pub max_depth: usize,
    pub max_halvings: u32,
    pub cadence: usize,
    pub draws: usize,
    pub thin: usize,
}

/// What the schedule does with the chains. Being a trait object, it is compiled only once.
pub(crate) trait Ensemble {
    fn density(&self) -> &dyn LogDensity;

    /// Each chain's position, where a new metric takes it up.
    fn points(&mut self) -> &mut [f64];

    fn run(&mut self, order: &Order<'_>) -> Result<Vec<Record>, NutsError>;

    /// Lets the density choose new coordinates, and rewrites the unwarped `draws` in them. A new
    /// metric must follow.
    fn adapt_coordinates(&mut self, draws: &mut Draws) -> Result<bool, NutsError>;
}

pub(crate) struct Chains<T> {
    pub batches: Vec<Batch<T>>,
    points: Vec<f64>,
    monitor: Monitor,
}

impl<T: Target> Chains<T> {
    /// The chains at their starts, and the first metric.
    pub fn start(nuts: &Nuts, density: &T, plan: &Plan) -> Result<(Self, Whitening), NutsError> {
        let dim = density.dim();
        let guess = plan.variances.clone().map_or(Metric::Unit, Metric::Diagonal);
        guess.check(dim)?;
        let metric = nuts.metric.as_ref().unwrap_or(&guess);
        let mut whitening = Whitening::new(metric, vec![0.0; dim])?;
        let mut points = starting_points(nuts, &mut density.clone(), plan)?;
        whitening.warps =
            nuts.earlier.as_ref().map(|earlier| earlier.warps.clone()).unwrap_or_default();
        for (point, warp) in (0..points.len())
            .step_by(dim)
            .flat_map(|point| whitening.warps.iter().map(move |warp| (point, warp)))
        {
            points[point + warp.index] = warp.invert(points[point + warp.index]);
        }
        whitening.centre = moments(&points, dim).0;

        let (size, width) = (batch_width(density), density.names().len());
        let batches = (0..plan.chains).step_by(size).map(|first_chain| {
            let chains = first_chain..plan.chains.min(first_chain + size);
            let layout = Layout::new(density, chains.len());
            let streams = chains.map(|chain| stream(plan.seed, Purpose::Chain, chain as u64));
            let driver = Driver::new(layout, nuts.max_depth, &whitening, streams.collect());
            Batch { density: density.clone(), driver, first_chain, width }
        });
        Ok((Self { batches: batches.collect(), points, monitor: plan.monitor.clone() }, whitening))
    }
}

fn starting_points(
    nuts: &Nuts,
    density: &mut dyn LogDensity,
    plan: &Plan,
) -> Result<Vec<f64>, NutsError> {
    let mut points = Vec::with_capacity(plan.chains * density.dim());
    let given = if nuts.has_start() { &nuts.starts } else { &plan.starts };
    for chain in 0..plan.chains {
        let failed = |source| NutsError::Start { chain, source };
        if given.is_empty() {
            let mut rng = stream(plan.seed, Purpose::Start, chain as u64);
            points.extend(find_start(density, &mut rng).map_err(failed)?);
            continue;
        }
        let point = &given[chain % given.len()];
        if chain < given.len() {
            check_point("start", point, density.dim())?;
            check_start(density, point).map_err(failed)?;
        }
        points.extend(point);
    }
    Ok(points)
}

/// The first error in chain order, whichever thread met its own first.
fn in_order<V>(results: Vec<Result<V, NutsError>>) -> Result<Vec<V>, NutsError> {
    results.into_iter().collect()
}

impl<T: Target> Ensemble for Chains<T> {
    fn density(&self) -> &dyn LogDensity {
        &self.batches[0].density
    }

    fn points(&mut self) -> &mut [f64] {
        &mut self.points
    }

    fn run(&mut self, order: &Order<'_>) -> Result<Vec<Record>, NutsError> {
        let size = self.density().dim() * batch_width(self.density());
        let monitor = &self.monitor;
        let work = |(batch, points): (&mut Batch<T>, &[f64])| {
            if let Some(whitening) = order.whitening {
                batch.driver.set_whitening(whitening);
            }
            let record = batch.guarded(|driver, density| {
                if order.whitening.is_some() {
                    driver.place(density, points)?;
                }
                driver.tree.step_size = Lanes::splat(order.step_size);
                driver.tree.max_depth = order.max_depth;
                driver.tree.set_max_halvings(order.max_halvings);
                driver.cadence = order.cadence;
                let mut record =
                    Record::new(driver.layout, order.adapter, order.draws, monitor.clone());
                let job = Job { draws: order.draws, thin: order.thin, wants_gradients: true };
                driver.run(density, job, &mut record)?;
                Ok(record)
            })?;
            if record.is_interrupted { Err(NutsError::Interrupted) } else { Ok(record) }
        };
        in_order(self.batches.par_iter_mut().zip(self.points.par_chunks(size)).map(work).collect())
    }

    fn adapt_coordinates(&mut self, draws: &mut Draws) -> Result<bool, NutsError> {
        self.batches.iter_mut().for_each(|batch| batch.driver.warps.clear());
        let (positions, gradients) = (&mut draws.positions, &mut draws.gradients);
        if !self.batches[0]
            .guarded(|_, density| Ok(density.adapt_coordinates(positions, gradients)))?
        {
            return Ok(false);
        }
        let adapted = self.batches[0].density.clone();
        let share = (positions.len() / draws.dim).div_ceil(self.batches.len()) * draws.dim;
        self.batches.iter_mut().for_each(|batch| batch.density.clone_from(&adapted));
        let shares = positions.par_chunks(share).zip(gradients.par_chunks_mut(share));
        let results =
            self.batches.par_iter_mut().zip(shares).map(|(batch, (positions, gradients))| {
                batch.guarded(|_, density| refresh_gradients(density, positions, gradients))
            });
        in_order(results.collect()).map(|_| true)
    }
}
