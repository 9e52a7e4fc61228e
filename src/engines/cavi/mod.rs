//! Draws from an approximation as an [`Engine`].

mod assessment;
mod nuts_from;

pub use assessment::Assessment;
pub use nuts_from::NutsFrom;

use super::{Constants, Engine, Sampler, Setup, Start, Trace};
use crate::Error;
use crate::cavi::{
    Advi, Approximation, Cavi, CaviError, Control, Factors, LaplaceApproximation, Method,
    NormalFactors, Pathfinder,
};
use crate::model::Target;
use crate::model::random::Stream;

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
    Ok(method.approximate(target, Control::seeded(setup.seed))?)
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
    start.constants = Constants::WhileChainsMove;
    Ok(start)
}

/// [`Fit::tuning`](crate::Fit::tuning) holds the [`Approximation`].
impl<T> Engine<T> for Cavi
where
    Self: Method<T, Factors: 'static>,
{
    type Sampler = CaviChain<<Self as Method<T>>::Factors>;

    fn start(&self, target: &T, setup: &Setup) -> Result<Start<Self::Sampler>, Error> {
        let approximation = approximate(self, target, setup)?;
        let start = start(&approximation, setup)?;
        Ok(Start { tuning: Some(Box::new(approximation)), ..start })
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
