//! NUTS as an [`Engine`], started from climbs towards the posterior's modes.

mod starts;

use std::cell::RefCell;

use super::{
    Constants, Engine, Fingerprint, HAMILTONIAN_STATISTICS, Sampler, Setup, Snapshot, Start, Trace,
};
use crate::model::Target;
use crate::nuts::{Batch, Draw, Monitor, Nuts, NutsError, Plan, Tuning};
use crate::{Error, Fit, Run, Stop};

/// Two batches of lanes. More chains would each need a warm-up of their own.
const CHAINS_WITH_LANES: usize = 16;
const CHAINS_WITHOUT_LANES: usize = 4;

impl From<NutsError> for Error {
    fn from(error: NutsError) -> Self {
        match error {
            NutsError::Setting { name, value, requirement } => {
                Self::setting(name, format!("is {value}, but it must be {requirement}"))
            }
            NutsError::Density { chains, source } => {
                Self::InChains { chains, cause: Box::new(source.into()) }
            }
            NutsError::Interrupted => Self::Incomplete { stop: Stop::Cancelled },
            other => Self::engine(other),
        }
    }
}

impl<T: Target> Engine<T> for Nuts {
    type Sampler = Batch<T>;

    fn start(&self, target: &T, setup: &Setup) -> Result<Start<Batch<T>>, Error> {
        self.check(target.dim())?;
        let adaptive = self.choose_coordinates(target)?;
        let target = adaptive.as_ref().unwrap_or(target);
        let mut plan = plan(target, setup);
        let search = match self.has_start() {
            true => starts::Search::default(),
            false => starts::find(target, &mut plan)?,
        };

        let mut start = warm_up(self, target, &plan)?;
        start.warmup_gradients += search.gradients;
        if search.discarded > 0 {
            start.notes.push(format!(
                "{} of {} starting points led to regions of negligible mass and were not used.",
                search.discarded, search.tried
            ));
        }
        Ok(start)
    }

    fn fingerprint(&self, target: &T, earlier: Option<&Fingerprint>) -> Result<Fingerprint, Error> {
        self.check(target.dim())?;
        Ok(Fingerprint::of_density("NUTS", &mut target.clone(), earlier))
    }

    fn resume(
        &self,
        target: &T,
        _: &Setup,
        earlier: &Fit,
        snapshots: &[Snapshot],
    ) -> Result<Start<Batch<T>>, Error> {
        let (tuning, mut first) = (tuning_of(earlier)?, 0);
        let batches = snapshots.iter().map(|snapshot| {
            let (numbers, streams): (_, Vec<_>) = (&snapshot.numbers, snapshot.streams().collect());
            first += streams.len();
            Batch::restore(target, tuning, first - streams.len(), numbers, streams)
        });
        let mut start = Start::new(target.names(), batches.collect::<Result<_, _>>()?);
        start.statistics = HAMILTONIAN_STATISTICS.map(String::from).to_vec();
        Ok(start)
    }
}

fn tuning_of(fit: &Fit) -> Result<&Tuning, Error> {
    fit.tuning().ok_or_else(|| Error::setting("fit", "has no NUTS tuning; pass one that NUTS made"))
}

impl Run<Nuts> {
    /// Starts from what an earlier fit's warm-up found, for a model with the same parameters and
    /// similar data; see [`Nuts::tuned_as`]. With `warmup(0)` the step size is kept too.
    pub fn tuning_from(mut self, fit: &Fit) -> Result<Self, Error> {
        self.engine = self.engine.tuned_as(tuning_of(fit)?);
        Ok(self)
    }
}

#[inline]
fn keep(trace: &mut Trace, draw: Draw<'_>, thin: usize) {
    let last = draw.statistics;
    let statistics = [
        last.log_density,
        last.energy,
        last.depth.into(),
        last.steps.into(),
        last.acceptance,
        last.is_divergent.into(),
        last.hit_max_depth.into(),
    ];
    trace.push_from(draw.values(), &statistics);
    trace.totals.gradients += draw.gradients;
    trace.totals.transitions += thin as u64;
    trace.totals.divergences += draw.divergences;
}

pub(super) fn plan<T: Target>(target: &T, setup: &Setup) -> Plan {
    let usual = if target.has_lanes() { CHAINS_WITH_LANES } else { CHAINS_WITHOUT_LANES };
    let mut plan = Plan::new(setup.seed, setup.chains.unwrap_or(usual));
    plan.warmup = setup.warmup;
    if let Some(watch) = setup.watch.clone() {
        plan.monitor = Monitor::new(move |_| watch.warming().is_none());
    }
    plan
}

pub(super) fn warm_up<T: Target>(
    nuts: &Nuts,
    target: &T,
    plan: &Plan,
) -> Result<Start<Batch<T>>, Error> {
    let (batches, tuning) = nuts.warm_up(target, plan)?;
    let mut start = Start::new(target.names(), batches);
    start.statistics = HAMILTONIAN_STATISTICS.map(String::from).to_vec();
    start.warmup_gradients = tuning.gradients;
    start.thin = tuning.thin;
    start.constants = Constants::WhileChainsMove;
    if !tuning.has_settled {
        let iterations = tuning.iterations;
        start.notes.push(format!("Warm-up had not settled after {iterations} iterations."));
    }
    start.tuning = Some(Box::new(tuning));
    Ok(start)
}

impl<T: Target> Sampler for Batch<T> {
    fn chains(&self) -> usize {
        Batch::chains(self).len()
    }

    fn advance(&mut self, draws: usize, thin: usize, traces: &mut [Trace]) -> Result<(), Error> {
        Ok(self.sample(draws, thin, |chain, draw| keep(&mut traces[chain], draw, thin))?)
    }

    fn advance_while(
        &mut self,
        draws: usize,
        thin: usize,
        traces: &mut [Trace],
        goes_on: &mut dyn FnMut(&[Trace]) -> bool,
    ) -> Result<(), Error> {
        let traces = RefCell::new(traces);
        let receive =
            |chain: usize, draw: Draw<'_>| keep(&mut traces.borrow_mut()[chain], draw, thin);
        Ok(self.sample_while(draws, thin, receive, Some(&mut || goes_on(&traces.borrow())))?)
    }

    fn snapshot(&self) -> Option<Snapshot> {
        let (numbers, streams) = Batch::snapshot(self);
        Some(Snapshot::new(numbers, streams))
    }
}
