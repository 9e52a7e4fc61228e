//! Bare transitions at a fixed step and metric, for tests of invariance and for use in a sweep.

use rand::{Rng, SeedableRng};
use tercet_model::evaluate::batch_width;
use tercet_model::random::Stream;
use tercet_model::{DensityError, LANES, Lanes, LogDensity};

use crate::batch::Batch;
use crate::driver::{Driver, Job, Observer};
use crate::error::NutsError;
use crate::layout::Layout;
use crate::metric::Metric;
use crate::settings::{Nuts, check_point};
use crate::tree::Statistics;
use crate::whitening::Whitening;

/// The NUTS kernel with nothing adapted; see [`Nuts::transition`].
#[derive(Debug)]
pub struct Transition<T>(Batch<T>);

impl Nuts {
    /// The kernel of these settings on `density`. The step size must be given; the metric is the
    /// identity unless given.
    pub fn transition<T: LogDensity>(&self, density: T) -> Result<Transition<T>, NutsError> {
        self.check(density.dim())?;
        NutsError::require(self.step_size.is_some(), "step_size", "missing", "given")?;
        let layout = Layout::new(&density, batch_width(&density));
        let metric = self.metric.as_ref().unwrap_or(&Metric::Unit);
        let whitening = Whitening::new(metric, vec![0.0; layout.dim])?;
        let mut driver = Driver::new(layout, self.max_depth, &whitening, Vec::new());
        driver.tree.set_max_halvings(self.max_halvings);
        driver.tree.step_size = Lanes::splat(self.step_size.unwrap_or_default());
        Ok(Transition(Batch { density, driver, first_chain: 0, width: layout.dim }))
    }
}

impl<T: LogDensity> Transition<T> {
    /// The density, which may be changed between calls.
    pub fn density_mut(&mut self) -> &mut T {
        &mut self.0.density
    }

    /// Moves each of `points`, unconstrained positions stored one after another, by `transitions`
    /// independent transitions. The gradient at each start is computed afresh.
    pub fn apply<R: Rng + ?Sized>(
        &mut self,
        points: &mut [f64],
        transitions: usize,
        rng: &mut R,
    ) -> Result<(), NutsError> {
        self.run(points, transitions, rng, &mut Statistics::default())
    }

    /// Moves one position by one transition at this step size, and says how that went.
    pub fn step<R: Rng + ?Sized>(
        &mut self,
        position: &mut [f64],
        step_size: f64,
        rng: &mut R,
    ) -> Result<Statistics, NutsError> {
        check_point("position", position, self.0.width)?;
        NutsError::require(step_size > 0.0, "step_size", step_size, "positive")?;
        self.0.driver.tree.step_size = Lanes::splat(step_size);
        let mut last = Statistics::default();
        self.run(position, 1, rng, &mut last)?;
        Ok(last)
    }

    fn run<R: Rng + ?Sized>(
        &mut self,
        points: &mut [f64],
        transitions: usize,
        rng: &mut R,
        last: &mut Statistics,
    ) -> Result<(), NutsError> {
        let (dim, width) = (self.0.width, batch_width(&self.0.density));
        let length = format_args!("{} long", points.len());
        let holds = points.len().is_multiple_of(dim);
        NutsError::require(holds, "points", length, format_args!("a multiple of {dim} long"))?;
        if transitions == 0 {
            return Ok(());
        }
        let streams = &mut self.0.driver.dice.streams;
        streams.clear();
        streams.extend((0..width.min(points.len() / dim)).map(|_| Stream::from_rng(rng)));
        self.0.guarded(|driver, density| {
            for points in points.chunks_mut(dim * width) {
                driver.layout.chains = points.len() / dim;
                driver.place(density, points)?;
                let job = Job { draws: 1, thin: transitions, wants_gradients: false };
                driver.run(density, job, &mut Destination(driver.layout, points, last))?;
            }
            Ok(())
        })
    }
}

struct Destination<'a>(Layout, &'a mut [f64], &'a mut Statistics);

impl Observer for Destination<'_> {
    fn transition(&mut self, _: usize, statistics: &Statistics, _: &mut f64) -> bool {
        *self.2 = *statistics;
        true
    }

    fn draw(
        &mut self,
        _: &mut dyn LogDensity,
        positions: &[Lanes],
        _: &[Lanes],
        _: &[Statistics; LANES],
    ) -> Result<(), DensityError> {
        self.0.unpack(positions, self.1);
        Ok(())
    }
}
