//! NUTS as an [`Engine`], started from climbs towards the posterior's modes.

mod starts;

use super::{Constants, Engine, HAMILTONIAN_STATISTICS, Sampler, Setup, Start, Trace};
use crate::Error;
use crate::model::Target;
use crate::nuts::{Batch, Nuts, NutsError, Plan};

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
            other => Self::engine(other),
        }
    }
}

impl<T: Target> Engine<T> for Nuts {
    type Sampler = Batch<T>;

    fn start(&self, target: &T, setup: &Setup) -> Result<Start<Batch<T>>, Error> {
        self.check(target.dim())?;
        let adaptive = (!self.fixes_coordinates()).then(|| target.with_adaptive_coordinates());
        let target = adaptive.as_ref().and_then(Option::as_ref).unwrap_or(target);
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
}

pub(super) fn plan<T: Target>(target: &T, setup: &Setup) -> Plan {
    let usual = if target.has_lanes() { CHAINS_WITH_LANES } else { CHAINS_WITHOUT_LANES };
    let mut plan = Plan::new(setup.seed, setup.chains.unwrap_or(usual));
    plan.warmup = setup.warmup;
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
        Ok(self.sample(draws, thin, |chain, draw| {
            let (trace, last) = (&mut traces[chain], draw.statistics);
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
        })?)
    }
}
