//! The loop that feeds a batch's trees with gradients and collects their draws.

use tercet_model::lanes::{Kernel, Level, Wide};
use tercet_model::random::Stream;
use tercet_model::{DensityError, LANES, Lanes, LogDensity};

use crate::choices::Dice;
use crate::layout::{LaneSet, Layout, lanes_in};
use crate::linear_map::LinearMap;
use crate::tree::{Statistics, Tree, copy};
use crate::warp::Warp;
use crate::whitening::Whitening;

/// The queue of draws holds about this many `Lanes`, within the limits of `QUEUE_ROWS`.
const QUEUE_SIZE: usize = 1 << 13;
/// A chain this many draws ahead of the slowest in its batch waits.
const QUEUE_ROWS: (usize, usize) = (8, 64);

/// Receives what a run of transitions produces.
pub(crate) trait Observer {
    /// Called after every transition. It may change the chain's step size, and returns whether
    /// to go on.
    fn transition(&mut self, chain: usize, statistics: &Statistics, step_size: &mut f64) -> bool;

    /// Called once all chains have made their next kept draw, with its positions in the density's
    /// coordinates. The gradients are empty unless they were asked for.
    fn draw(
        &mut self,
        density: &mut dyn LogDensity,
        positions: &[Lanes],
        gradients: &[Lanes],
        statistics: &[Statistics; LANES],
    ) -> Result<(), DensityError>;
}

/// How much a run of transitions does.
#[derive(Clone, Copy)]
pub(crate) struct Job {
    pub draws: usize,
    /// Transitions for each kept draw.
    pub thin: usize,
    pub wants_gradients: bool,
}

/// The chains of one batch, apart from their density.
#[derive(Debug)]
pub(crate) struct Driver {
    pub layout: Layout,
    pub tree: Tree,
    pub dice: Dice,
    /// Transitions begin only every this many steps, a power of two. Lanes in step make their
    /// checks together, which in many dimensions saves more than the wait costs.
    pub cadence: usize,
    /// The density must be seen through these.
    pub warps: Vec<Warp>,
    to_position: LinearMap,
    to_gradient: LinearMap,
    position: Vec<Lanes>,
    gradient: Vec<Lanes>,
    /// A ring of whitened points, each row waiting for the slowest chain.
    queue: Vec<Lanes>,
    queued_statistics: Vec<[Statistics; LANES]>,
}

impl Driver {
    pub fn new(layout: Layout, max_depth: usize, whitening: &Whitening, dice: Vec<Stream>) -> Self {
        let rows = (QUEUE_SIZE / layout.dim).clamp(QUEUE_ROWS.0, QUEUE_ROWS.1);
        let rows = if layout.chains == 1 { 1 } else { 1 << rows.ilog2() };
        Self {
            layout,
            tree: Tree::new(layout, max_depth),
            dice: Dice::new(dice),
            cadence: 1,
            warps: whitening.warps.clone(),
            to_position: whitening.for_positions(layout),
            to_gradient: whitening.for_gradients(layout),
            position: layout.zeros(layout.dim),
            gradient: layout.zeros(layout.dim),
            queue: Vec::new(),
            queued_statistics: vec![[Statistics::default(); LANES]; rows],
        }
    }

    /// Changes the metric. The chains must be placed afterwards.
    pub fn set_whitening(&mut self, whitening: &Whitening) {
        self.warps.clone_from(&whitening.warps);
        self.to_position = whitening.for_positions(self.layout);
        self.to_gradient = whitening.for_gradients(self.layout);
    }

    /// Puts the chains at `points`, which takes one gradient.
    pub fn place(
        &mut self,
        density: &mut dyn LogDensity,
        points: &[f64],
    ) -> Result<(), DensityError> {
        struct Place<'a>(&'a mut Driver);

        impl Kernel for Place<'_> {
            type Output = ();

            #[inline(always)]
            fn run<R: Wide>(self) {
                let Driver { tree, to_position, to_gradient, position, gradient, .. } = self.0;
                let [_, whitened, whitened_gradient] = tree.front();
                to_position.uncentre(position);
                to_gradient.apply_transposed::<R>(position, whitened);
                to_position.apply_transposed::<R>(gradient, whitened_gradient);
            }
        }

        self.layout.pack(points, &mut self.position);
        let log_density = self.layout.evaluate(density, &self.position, &mut self.gradient)?;
        Level::best().run(Place(self));
        self.tree.place(log_density);
        Ok(())
    }

    /// Makes `job.draws * job.thin` transitions in every chain.
    pub fn run(
        &mut self,
        density: &mut dyn LogDensity,
        job: Job,
        observer: &mut dyn Observer,
    ) -> Result<(), DensityError> {
        struct Run<'a>(&'a mut Driver, &'a mut dyn LogDensity, Job, &'a mut dyn Observer);

        impl Kernel for Run<'_> {
            type Output = Result<(), DensityError>;

            #[inline(always)]
            fn run<R: Wide>(self) -> Self::Output {
                self.0.run_on::<R>(self.1, self.2, self.3)
            }
        }

        Level::best().run(Run(self, density, job, observer))
    }

    #[inline(always)]
    fn run_on<R: Wide>(
        &mut self,
        density: &mut dyn LogDensity,
        job: Job,
        observer: &mut dyn Observer,
    ) -> Result<(), DensityError> {
        let layout = self.layout;
        let rows = self.queued_statistics.len();
        let width = self.position.len() * (1 + usize::from(job.wants_gradients));
        self.queue.resize(width * rows.min(job.draws), Lanes::ZERO);

        let everyone = LaneSet::MAX >> (LANES - layout.chains);
        let (mut kept, mut skipped) = ([0; LANES], [0; LANES]);
        let (mut delivered, mut clock) = (0, 0);
        // Chains that are between transitions, and those of them that have nowhere to put a draw.
        let (mut waiting, mut blocked) = (everyone, 0);
        let mut finished = LaneSet::MAX;
        while delivered < job.draws {
            if self.tree.active == 0 {
                clock = 0;
            }
            let starting = if clock & (self.cadence - 1) == 0 { waiting & !blocked } else { 0 };
            waiting &= !starting;
            let starting = layout.lanes_of(starting);
            self.tree.park::<R>(finished & !starting);
            if starting != 0 {
                self.dice.refresh(layout, starting, self.tree.front()[0]);
                self.tree.begin::<R>(starting);
            }
            clock += 1;

            self.dice.roll(layout, self.tree.active);
            self.tree.ask::<R>();
            let [_, whitened, whitened_gradient] = self.tree.front();
            self.to_position.apply::<R>(whitened, &mut self.position);
            let log_density = layout.evaluate(density, &self.position, &mut self.gradient)?;
            self.to_position.apply_transposed::<R>(&mut self.gradient, whitened_gradient);
            finished = self.tree.tell(R::load(&log_density), &mut self.dice);
            if finished == 0 {
                continue;
            }

            waiting |= layout.chains_of(finished);
            let mut keeping = 0;
            for chain in lanes_in(layout.chains_of(finished)) {
                let statistics = self.tree.statistics(chain);
                if !observer.transition(chain, &statistics, &mut self.tree.step_size[chain]) {
                    return Ok(());
                }
                skipped[chain] += 1;
                if skipped[chain] == job.thin {
                    self.queued_statistics[kept[chain] & (rows - 1)][chain] = statistics;
                    skipped[chain] = 0;
                    keeping |= 1 << chain;
                }
            }
            if layout.is_spread {
                self.tree.step_size = Lanes::splat(self.tree.step_size[0]);
            }
            while let Some(first) = lanes_in(keeping).next() {
                let row = kept[first];
                let together = keeping & chains_where(&kept, |count| count == row);
                let slot = &mut self.queue[(row & (rows - 1)) * width..][..width];
                copy::<R>(layout.lanes_of(together), self.tree.point(), slot);
                lanes_in(together).for_each(|chain| kept[chain] += 1);
                keeping &= !together;
            }
            if everyone & chains_where(&kept, |count| count == delivered) == 0 {
                self.deliver::<R>(delivered & (rows - 1), width, density, observer)?;
                delivered += 1;
            }
            let limit = job.draws.min(delivered + rows);
            blocked = chains_where(&kept, |count| count >= limit);
        }
        Ok(())
    }

    /// Hands a full row of the queue to the observer.
    #[inline(always)]
    fn deliver<R: Wide>(
        &mut self,
        row: usize,
        width: usize,
        density: &mut dyn LogDensity,
        observer: &mut dyn Observer,
    ) -> Result<(), DensityError> {
        let slot = &mut self.queue[row * width..][..width];
        let (whitened, whitened_gradient) = slot.split_at_mut(self.position.len());
        self.to_position.apply::<R>(whitened, &mut self.position);
        let gradient = &mut self.gradient[..whitened_gradient.len()];
        if !gradient.is_empty() {
            self.to_gradient.apply::<R>(whitened_gradient, gradient);
        }
        observer.draw(density, &self.position, gradient, &self.queued_statistics[row])
    }
}

#[inline(always)]
fn chains_where(counts: &[usize; LANES], holds: impl Fn(usize) -> bool) -> LaneSet {
    (0..LANES).fold(0, |set, chain| set | LaneSet::from(holds(counts[chain])) << chain)
}
