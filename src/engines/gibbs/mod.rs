//! Gibbs sweeps as an [`Engine`].

mod hamiltonian;

use rayon::prelude::*;

use super::{Constants, Engine, Fingerprint, Sampler, Setup, Snapshot, Start, Trace, in_chains};
use crate::Error;
use crate::gibbs::{Gibbs, GibbsError, Plan, Sweep};
use crate::model::graph::Role;
use crate::model::random::{Purpose, Stream, stream};
use hamiltonian::Hamiltonian;

const CHAINS: usize = 4;

/// The sweep that the [`Gibbs`] engine runs on `target`, with NUTS for any parameters that have no
/// other update. Print it to see the plan, or [replace](Sweep::replace) a block and sample it.
///
/// ```
/// use tercet::engines::gibbs_plan;
/// use tercet::prelude::*;
///
/// let m = Model::builder();
/// let mu = m.param("mu", Normal::new(0.0, 10.0));
/// let tau = m.param("tau", Gamma::with_rate(1.0, 1.0));
/// m.observe("y", Normal::with_precision(mu, tau), &[1.2, 1.9, 3.2]);
/// let plan = gibbs_plan(&m.build()?)?;
/// assert_eq!(plan.to_string(), "1. tau | mu: conjugate Gamma draw\n2. mu | tau: Gaussian draw\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn gibbs_plan<P: Plan + ?Sized>(target: &P) -> Result<Sweep, GibbsError> {
    target.plan_with(&|leftover| Ok(Box::new(Hamiltonian::new(leftover))))
}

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
        let plan = gibbs_plan(target).map_err(Error::engine)?;
        let warmup = setup.warmup.unwrap_or_else(|| Self::usual_warmup(&plan));
        let warm_up = |chain: usize| {
            let mut rng = setup.stream(chain);
            let mut watch = Ok(());
            let mut goes_on =
                || watch.is_ok() && setup.tick().map_err(|stop| watch = Err(stop)).is_ok();
            let sweep = self.warm_up_while(&plan, chain, warmup, &mut rng, &mut goes_on);
            let sweep = watch.and(sweep.map_err(Error::engine))?;
            Ok(GibbsChain { sweep, rng })
        };
        let chains = (0..setup.chains.unwrap_or(CHAINS)).into_par_iter();
        let chains: Vec<_> =
            chains.map(|chain| in_chains(chain..chain + 1, || warm_up(chain))).collect();
        let mut start =
            Start::new(plan.state().names(), chains.into_iter().collect::<Result<_, _>>()?);
        let efforts = start.samplers.iter_mut().map(|chain| chain.sweep.take_effort());
        start.warmup_gradients = efforts.map(|effort| effort.gradients).sum();
        start.constants = Constants::Flagged(plan.state().may_be_constant());
        start.tuning = Some(Box::new(plan));
        Ok(start)
    }

    /// A plan has no density to probe, so it is known by where a sweep from a fixed stream ends.
    fn fingerprint(&self, target: &P, earlier: Option<&Fingerprint>) -> Result<Fingerprint, Error> {
        let (mut sweep, mut rng) =
            (gibbs_plan(target).map_err(Error::engine)?, stream(0, Purpose::Start, 0));
        sweep.disperse(0, &mut rng).and_then(|()| sweep.step(&mut rng)).map_err(Error::engine)?;
        let (names, values) = (sweep.state().names(), sweep.state().values());
        let Some(model) = target.model() else {
            return Ok(Fingerprint::of_values("Gibbs", names, values.to_vec()));
        };
        let mut fingerprint = Fingerprint::of_density("Gibbs", &mut model.clone(), earlier);
        let parameters = || model.structure().with_role(Role::Parameter);
        if parameters().any(|(_, parameter)| parameter.is_discrete) {
            let all: Vec<usize> = parameters().map(|(number, _)| number).collect();
            let mut density = model.terms_with(&all).map_err(Error::engine)?;
            fingerprint.probes = vec![values.to_vec(), density.run(values).output(0).to_vec()];
        }
        Ok(fingerprint)
    }
}

impl Sampler for GibbsChain {
    fn advance(&mut self, draws: usize, thin: usize, traces: &mut [Trace]) -> Result<(), Error> {
        for _ in 0..draws {
            (0..thin).try_for_each(|_| self.sweep.step(&mut self.rng)).map_err(Error::engine)?;
            traces[0].push(self.sweep.state().values(), &[]);
            traces[0].totals.transitions += thin as u64;
        }
        let effort = self.sweep.take_effort();
        traces[0].totals.gradients += effort.gradients;
        traces[0].totals.divergences += effort.divergences;
        Ok(())
    }

    fn snapshot(&self) -> Option<Snapshot> {
        Some(Snapshot::new(self.sweep.save(), [&self.rng]))
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        let rng =
            snapshot.streams().next().ok_or(GibbsError::SavedLength).map_err(Error::engine)?;
        self.sweep.restore(&snapshot.numbers).map_err(Error::engine)?;
        self.rng = rng;
        Ok(())
    }
}
