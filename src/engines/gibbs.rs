//! Gibbs sweeps as an [`Engine`].

use rayon::prelude::*;

use super::{Engine, Sampler, Setup, Start, Trace, in_chains};
use crate::Error;
use crate::gibbs::{Gibbs, Plan, Sweep};
use crate::model::random::Stream;

const CHAINS: usize = 4;

/// One chain of the [`Gibbs`] engine.
#[derive(Debug)]
pub struct GibbsChain {
    sweep: Sweep,
    rng: Stream,
}

/// [`Fit::tuning`](crate::Fit::tuning) holds the [`Sweep`], which prints as the plan.
impl<P: Plan + ?Sized> Engine<P> for Gibbs {
    type Sampler = GibbsChain;

    fn start(&self, target: &P, setup: &Setup) -> Result<Start<GibbsChain>, Error> {
        let plan = target.plan().map_err(Error::engine)?;
        let warm_up = |chain: usize| {
            let (mut rng, warmup) = (setup.stream(chain), setup.warmup.unwrap_or(Self::WARMUP));
            let sweep = self.warm_up(&plan, chain, warmup, &mut rng).map_err(Error::engine)?;
            Ok(GibbsChain { sweep, rng })
        };
        let chains = (0..setup.chains.unwrap_or(CHAINS)).into_par_iter();
        let chains: Vec<_> =
            chains.map(|chain| in_chains(chain..chain + 1, || warm_up(chain))).collect();
        let mut start =
            Start::new(plan.state().names(), chains.into_iter().collect::<Result<_, _>>()?);
        start.tuning = Some(Box::new(plan));
        Ok(start)
    }
}

impl Sampler for GibbsChain {
    fn advance(&mut self, draws: usize, thin: usize, traces: &mut [Trace]) -> Result<(), Error> {
        for _ in 0..draws {
            (0..thin).try_for_each(|_| self.sweep.step(&mut self.rng)).map_err(Error::engine)?;
            traces[0].push(self.sweep.state().values(), &[]);
            traces[0].totals.transitions += thin as u64;
        }
        Ok(())
    }
}
