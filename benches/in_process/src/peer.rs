//! nuts-rs at its defaults, with four chains on rayon's threads.

use std::collections::HashMap;

use nuts_rs::{Chain, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims};
use nuts_rs::{LogpError, LowRankNutsSettings, Settings};
use rand::Rng;
use rayon::prelude::*;
use tercet::model::random::{Purpose, stream};
use tercet::model::start::find_start;
use tercet::prelude::*;

use crate::{DRAWS, Failure};

const CHAINS: usize = 4;

/// Its two ways to fit a metric.
#[derive(Clone, Copy, Debug)]
pub enum Peer {
    Diagonal,
    LowRank,
}

pub struct PeerFit {
    /// In the density's coordinates.
    pub draws: Draws,
    /// Those of warm-up too.
    pub gradients: u64,
    pub divergences: u64,
}

type Copies<'a> = &'a (dyn Fn() -> Box<dyn LogDensity + 'a> + Sync);

impl Peer {
    pub fn sample(self, target: &impl Target, seed: u64) -> Result<PeerFit, Failure> {
        self.sample_copies(&|| Box::new(target.clone()), seed)
    }

    /// Not generic, so that nuts-rs is compiled once.
    fn sample_copies(self, copy: Copies<'_>, seed: u64) -> Result<PeerFit, Failure> {
        let chain = |number: usize| match self {
            Self::Diagonal => chain(DiagNutsSettings::default(), copy(), seed, number as u64),
            Self::LowRank => chain(LowRankNutsSettings::default(), copy(), seed, number as u64),
        };
        let chains: Vec<_> = (0..CHAINS).into_par_iter().map(chain).collect::<Result<_, _>>()?;
        let [gradients, divergences] = [0, 1].map(|k| chains.iter().map(|each| each.1[k]).sum());
        let draws = Draws::new(copy().names(), chains.into_iter().map(|each| each.0).collect())?;
        Ok(PeerFit { draws, gradients, divergences })
    }
}

/// One chain's draws, and its counts of gradients and divergences.
fn chain(
    settings: impl Settings,
    mut density: Box<dyn LogDensity + '_>,
    seed: u64,
    number: u64,
) -> Result<(Vec<f64>, [u64; 2]), Failure> {
    let mut rng = stream(seed, Purpose::Chain, number);
    let start = find_start(&mut *density, &mut rng)?;
    let mut chain = settings.new_chain(number, CpuMath::new(Adapter(density)), &mut rng)?;
    chain.set_position(&start)?;
    let (mut values, mut gradients, mut divergences) = (Vec::new(), 0, 0);
    for iteration in 0..settings.hint_num_tune() + DRAWS / CHAINS {
        let (position, progress) = chain.draw()?;
        gradients += progress.num_steps;
        if iteration >= settings.hint_num_tune() {
            values.extend_from_slice(&position);
            divergences += u64::from(progress.diverging);
        }
    }
    Ok((values, [gradients, divergences]))
}

/// A density as nuts-rs takes it.
struct Adapter<'a>(Box<dyn LogDensity + 'a>);

#[derive(Debug, thiserror::Error)]
#[error("the log density is not finite")]
struct NotFinite;

impl LogpError for NotFinite {
    fn is_recoverable(&self) -> bool {
        true
    }
}

impl HasDims for Adapter<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::from([("unconstrained_parameter".to_string(), self.0.dim() as u64)])
    }
}

impl CpuLogpFunc for Adapter<'_> {
    type LogpError = NotFinite;
    type FlowParameters = ();
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.0.dim()
    }

    fn logp(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, NotFinite> {
        let value = self.0.log_density(position, gradient).ok();
        value.filter(|value| value.is_finite()).ok_or(NotFinite)
    }

    fn expand_vector<R: Rng + ?Sized>(
        &mut self,
        _: &mut R,
        position: &[f64],
    ) -> Result<Vec<f64>, CpuMathError> {
        Ok(position.to_vec())
    }
}
