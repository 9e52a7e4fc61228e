//! Warmed-up chains that share their gradient evaluations.

use std::ops::Range;

use tercet_model::evaluate::catch_panic;
use tercet_model::{DensityError, LANES, Lanes, LogDensity};

use crate::driver::{Driver, Job, Observer};
use crate::error::NutsError;
use crate::layout::Layout;
use crate::tree::Statistics;
use crate::warp::{Warp, through};

/// Up to eight chains, with their own copy of the density. Batches can run on different threads.
#[derive(Debug)]
pub struct Batch<T> {
    pub(crate) density: T,
    pub(crate) driver: Driver,
    pub(crate) first_chain: usize,
    /// The number of reported values.
    pub(crate) width: usize,
}

/// One kept draw of one chain.
pub struct Draw<'a> {
    values: &'a [f64],
    stride: usize,
    /// The transition that made the draw.
    pub statistics: &'a Statistics,
    /// The chain's gradients that no earlier draw has reported, in thinned transitions too.
    pub gradients: u64,
    /// The divergences among those transitions.
    pub divergences: u64,
}

impl Draw<'_> {
    /// The reported values, one for each of the density's names.
    pub fn values(&self) -> impl ExactSizeIterator<Item = f64> {
        self.values.iter().step_by(self.stride).copied()
    }
}

impl<T: LogDensity> Batch<T> {
    /// The numbers of this batch's chains, from 0.
    pub fn chains(&self) -> Range<usize> {
        self.first_chain..self.first_chain + self.driver.layout.chains
    }

    /// Makes `draws` more draws in each chain, keeping one transition in `thin`. `receive` gets
    /// each chain's draws in order, with the chain's place in this batch.
    pub fn sample(
        &mut self,
        draws: usize,
        thin: usize,
        receive: impl FnMut(usize, Draw<'_>),
    ) -> Result<(), NutsError> {
        self.sample_while(draws, thin, receive, None)
    }

    /// The same, asking `goes_on` after every transition. If that says no, the draws end early,
    /// and the batch, with trajectories half made, must not be used again.
    pub fn sample_while<'a>(
        &mut self,
        draws: usize,
        thin: usize,
        mut receive: impl FnMut(usize, Draw<'_>),
        goes_on: Option<&'a mut (dyn FnMut() -> bool + 'a)>,
    ) -> Result<(), NutsError> {
        NutsError::require(thin > 0, "thin", thin, "at least 1")?;
        // Warm-up has shown that trajectories outlast the cadence, so shorter stretches need no
        // checks, which in many dimensions are most of the tree's memory traffic.
        self.driver.tree.unchecked_size = self.driver.cadence;
        let layout = self.driver.layout;
        let mut reporter = Reporter {
            layout,
            width: self.width,
            values: layout.zeros(self.width),
            warps: self.driver.warps.clone(),
            receive: &mut receive,
            goes_on: goes_on.map(|goes_on| goes_on as _),
            totals: Default::default(),
        };
        let job = Job { draws, thin, wants_gradients: false };
        self.guarded(|driver, density| driver.run(density, job, &mut reporter))
    }

    /// Runs `work` on the warped density, naming this batch's chains in any failure of the density.
    pub(crate) fn guarded<Output>(
        &mut self,
        work: impl FnOnce(&mut Driver, &mut dyn LogDensity) -> Result<Output, DensityError>,
    ) -> Result<Output, NutsError> {
        let (warps, driver) = (self.driver.warps.clone(), &mut self.driver);
        catch_panic(|| through(&warps, &mut self.density, |density| work(driver, density)))
            .map_err(|source| NutsError::Density { chains: self.chains(), source })
    }
}

struct Reporter<'a> {
    layout: Layout,
    width: usize,
    values: Vec<Lanes>,
    warps: Vec<Warp>,
    receive: &'a mut dyn FnMut(usize, Draw<'_>),
    goes_on: Option<&'a mut dyn FnMut() -> bool>,
    /// Gradients and divergences not yet reported.
    totals: [[u64; 2]; LANES],
}

impl Observer for Reporter<'_> {
    fn transition(&mut self, chain: usize, statistics: &Statistics, _: &mut f64) -> bool {
        let [gradients, divergences] = &mut self.totals[chain];
        *gradients += u64::from(statistics.steps);
        *divergences += u64::from(statistics.is_divergent);
        self.goes_on.as_mut().is_none_or(|goes_on| goes_on())
    }

    fn draw(
        &mut self,
        density: &mut dyn LogDensity,
        positions: &[Lanes],
        _: &[Lanes],
        statistics: &[Statistics; LANES],
    ) -> Result<(), DensityError> {
        let stride = self.layout.stride();
        if self.layout.is_spread {
            let values = &mut Lanes::flatten_mut(&mut self.values)[..self.width];
            density.constrain(&Lanes::flatten(positions)[..self.layout.dim], values)?;
        } else {
            density.constrain_batch(positions, &mut self.values)?;
        }
        let values = &Lanes::flatten(&self.values)[..self.width * stride];
        for (chain, statistics) in statistics.iter().enumerate().take(self.layout.chains) {
            let [gradients, divergences] = std::mem::take(&mut self.totals[chain]);
            let values = values.get(chain..).unwrap_or_default();
            // Users expect the log density that their own function gives.
            let slope =
                |warp: &Warp| warp.apply(Lanes::flatten(positions)[chain + warp.index * stride])[1];
            let jacobian = self.warps.iter().map(slope).reduce(|product, slope| product * slope);
            let log_density = statistics.log_density - jacobian.map_or(0.0, f64::ln);
            let statistics = &Statistics { log_density, ..*statistics };
            let draw = Draw { values, stride, statistics, gradients, divergences };
            (self.receive)(chain, draw);
        }
        Ok(())
    }
}
