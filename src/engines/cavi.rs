//! Draws from a mean-field approximation as an [`Engine`].

use super::{Engine, Sampler, Setup, Start, Trace};
use crate::cavi::{Cavi, DrawFn, Factors, MeanField};
use crate::model::random::Stream;
use crate::{Error, Warning};

const CHAINS: usize = 4;

/// Independent draws from the approximation that the [`Cavi`] engine fitted.
pub struct CaviChain {
    draw: DrawFn,
    values: Vec<f64>,
    rng: Stream,
}

/// [`Fit::tuning`](crate::Fit::tuning) holds the [`Approximation`](crate::cavi::Approximation).
impl<P: MeanField> Engine<P> for Cavi {
    type Sampler = CaviChain;

    fn start(&self, target: &P, setup: &Setup) -> Result<Start<CaviChain>, Error> {
        let approximation = self.fit(target).map_err(Error::engine)?;
        let (factors, names) = (&approximation.factors, approximation.factors.names());
        let chains = setup.each_chain(CHAINS, |rng| {
            Ok(CaviChain { draw: factors.sampler(), values: vec![0.0; names.len()], rng })
        })?;
        let mut start = Start::new(names, chains);
        start.notes.push(format!(
            "These draws are approximate: they come from a mean-field fit, {}, whose spreads tend \
             to be too narrow. R-hat and ESS do not measure that; compare with NUTS or Gibbs.",
            factors.factorization()
        ));
        if !approximation.is_converged() {
            start.warnings.push(Warning::Engine(format!(
                "Coordinate ascent had not converged at its limit of {} iterations. Raise \
                 `Cavi::max_iterations`.",
                approximation.iterations()
            )));
        }
        start.tuning = Some(Box::new(approximation));
        Ok(start)
    }
}

impl Sampler for CaviChain {
    fn advance(&mut self, draws: usize, thin: usize, traces: &mut [Trace]) -> Result<(), Error> {
        for _ in 0..draws {
            (0..thin).for_each(|_| (self.draw)(&mut self.rng, &mut self.values));
            traces[0].push(&self.values, &[]);
            traces[0].totals.transitions += thin as u64;
        }
        Ok(())
    }
}
