//! Draws from an approximation as an [`Engine`].

mod assessment;
mod nuts_from;

pub use assessment::Assessment;
pub use nuts_from::NutsFrom;

use std::any::Any;
use std::sync::OnceLock;

use super::{Constants, Engine, Fingerprint, Sampler, Setup, Start, Trace};
use crate::Error;
use crate::cavi::{
    Advi, Approximation, Cavi, CaviError, Control, Factors, LaplaceApproximation, Method,
    NormalFactors, Pathfinder,
};
use crate::model::random::Stream;
use crate::model::{Model, Target};

const CHAINS: usize = 4;
/// Draws are made this many at a time, whatever the run asks for, so that they fill lanes and do
/// not depend on how the run is cut into rounds.
const BLOCK: usize = 32;

impl From<CaviError> for Error {
    fn from(error: CaviError) -> Self {
        match error {
            CaviError::Setting { name, problem } => Self::setting(name, problem),
            CaviError::Density(cause) => Self::Density(cause),
            CaviError::Model(cause) => Self::Model(cause),
            other => Self::engine(other),
        }
    }
}

/// Independent draws from an approximation.
pub struct CaviChain<F> {
    factors: F,
    block: Vec<f64>,
    used: usize,
    rng: Stream,
}

fn approximate<T, M: Method<T>>(
    method: &M,
    target: &T,
    setup: &Setup,
) -> Result<Approximation<M::Factors>, Error> {
    let stop = OnceLock::new();
    let goes_on = || setup.tick().map_err(|error| stop.set(error)).is_ok();
    let fit = method.approximate(target, Control { seed: setup.seed, goes_on: &goes_on });
    fit.map_err(|error| stop.into_inner().unwrap_or_else(|| error.into()))
}

fn start<F: Factors>(
    approximation: &Approximation<F>,
    setup: &Setup,
) -> Result<Start<CaviChain<F>>, Error> {
    let (factors, names) = (&approximation.factors, approximation.factors.names());
    let chains = setup.each_chain(CHAINS, |rng| {
        let block = vec![0.0; BLOCK * names.len()];
        Ok(CaviChain { factors: factors.clone(), block, used: BLOCK, rng })
    })?;
    let assessment = Assessment::of(approximation);
    let mut start = Start::new(names, chains);
    (start.warnings, start.notes) = (assessment.warnings, assessment.notes);
    start.elbo.clone_from(&approximation.trace);
    start.warmup_gradients = approximation.gradients;
    start.constants = Constants::WhileChainsMove;
    Ok(start)
}

/// [`Fit::tuning`](crate::Fit::tuning) holds the [`Approximation`].
impl<T: Any> Engine<T> for Cavi
where
    Self: Method<T, Factors: 'static>,
{
    type Sampler = CaviChain<<Self as Method<T>>::Factors>;

    fn start(&self, target: &T, setup: &Setup) -> Result<Start<Self::Sampler>, Error> {
        let approximation = approximate(self, target, setup)?;
        let start = start(&approximation, setup)?;
        Ok(Start { tuning: Some(Box::new(approximation)), ..start })
    }

    fn fingerprint(&self, target: &T, earlier: Option<&Fingerprint>) -> Result<Fingerprint, Error> {
        Ok(match (target as &dyn Any).downcast_ref::<Model>() {
            Some(model) => Fingerprint::of_density("CAVI", &mut model.clone(), earlier),
            None => {
                let fit = self.approximate(target, Control::seeded(0))?;
                Fingerprint::of_values("CAVI", fit.factors.names(), vec![fit.elbo])
            }
        })
    }
}

macro_rules! engines {
    ($($method:ty),*) => {$(
        /// [`Fit::tuning`](crate::Fit::tuning) holds an [`Approximation`] of
        /// [`Normals`](crate::cavi::Normals).
        impl<T: Target> Engine<T> for $method {
            type Sampler = CaviChain<NormalFactors<T>>;

            fn start(&self, target: &T, setup: &Setup) -> Result<Start<Self::Sampler>, Error> {
                let approximation = approximate(self, target, setup)?;
                let start = start(&approximation, setup)?;
                let record = approximation.map(|factors| factors.normals().clone());
                Ok(Start { tuning: Some(Box::new(record)), ..start })
            }

            fn fingerprint(
                &self,
                target: &T,
                earlier: Option<&Fingerprint>,
            ) -> Result<Fingerprint, Error> {
                Ok(Fingerprint::of_density(stringify!($method), &mut target.clone(), earlier))
            }
        }
    )*};
}
engines!(Advi, Pathfinder, LaplaceApproximation);

impl<F: Factors> Sampler for CaviChain<F> {
    fn advance(&mut self, draws: usize, thin: usize, traces: &mut [Trace]) -> Result<(), Error> {
        let width = self.block.len() / BLOCK;
        for _ in 0..draws {
            for _ in 0..thin {
                if self.used == BLOCK {
                    self.factors.draw(&mut self.rng, &mut self.block)?;
                    self.used = 0;
                }
                self.used += 1;
            }
            traces[0].push(&self.block[(self.used - 1) * width..][..width], &[]);
            traces[0].totals.transitions += thin as u64;
        }
        Ok(())
    }
}
