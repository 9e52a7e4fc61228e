//! The samplers of a run and their traces, kept equally long.

use rayon::prelude::*;

use crate::engines::{Sampler, Totals, Trace, in_chains};
use crate::{Draws, Error};

pub(super) struct Chains<'a> {
    samplers: Vec<&'a mut dyn Sampler>,
    traces: Vec<Trace>,
    width: usize,
    statistics: usize,
    length: usize,
    thin: usize,
}

impl<'a> Chains<'a> {
    pub fn new(
        samplers: Vec<&'a mut dyn Sampler>,
        width: usize,
        statistics: usize,
        thin: usize,
    ) -> Self {
        let count = samplers.iter().map(|sampler| sampler.chains()).sum();
        let traces = vec![Trace::new(width, statistics); count];
        Self { samplers, traces, width, statistics, length: 0, thin }
    }

    pub fn count(&self) -> usize {
        self.traces.len()
    }

    pub fn length(&self) -> usize {
        self.length
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn thin(&self) -> usize {
        self.thin
    }

    /// The memory that one more draw of every chain takes.
    pub fn bytes_per_draw(&self) -> usize {
        self.count() * (self.width + self.statistics) * size_of::<f64>()
    }

    pub fn slices(&self) -> Vec<&[f64]> {
        self.traces.iter().map(|trace| trace.values.flat.as_slice()).collect()
    }

    pub fn totals(&self) -> Vec<Totals> {
        self.traces.iter().map(|trace| trace.totals).collect()
    }

    /// Makes room for `length` draws in every chain.
    pub fn reserve(&mut self, length: usize) -> Result<(), Error> {
        let more = length - self.length;
        let bytes = more.saturating_mul(self.bytes_per_draw());
        let refusal = Error::OutOfMemory { draws: length * self.count(), width: self.width };
        // A system that overcommits grants each chain's share of a sum that it cannot hold, but
        // refuses the sum when asked for it in one piece.
        if bytes > 1 << 30
            && std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_err()
        {
            return Err(refusal);
        }
        self.traces.iter_mut().try_for_each(|trace| trace.reserve(more)).map_err(|_| refusal)
    }

    /// Advances every chain to `length` draws, in parallel.
    pub fn extend_to(&mut self, length: usize) -> Result<(), Error> {
        self.reserve(length)?;
        let (more, thin) = (length - self.length, self.thin);
        let (mut rest, mut first) = (self.traces.as_mut_slice(), 0);
        let mut jobs = Vec::with_capacity(self.samplers.len());
        for sampler in &mut self.samplers {
            let count = sampler.chains();
            let traces;
            (traces, rest) = rest.split_at_mut(count);
            jobs.push((first..first + count, sampler, traces));
            first += count;
        }
        let failure =
            jobs.into_par_iter().with_max_len(1).find_map_first(|(chains, sampler, traces)| {
                let advance = || {
                    sampler.advance(more, thin, traces)?;
                    traces.iter().try_for_each(|trace| trace.check(length))
                };
                in_chains(chains, advance).err()
            });
        self.length = length;
        failure.map_or(Ok(()), Err)
    }

    /// Doubles the thinning, of past draws and future ones.
    pub fn halve(&mut self) {
        self.traces.par_iter_mut().for_each(Trace::halve);
        self.length /= 2;
        self.thin *= 2;
    }

    /// The draws and their statistics.
    pub fn into_draws(self, names: Vec<String>, statistic_names: Vec<String>) -> (Draws, Draws) {
        let (values, statistics) =
            self.traces.into_iter().map(|trace| (trace.values.flat, trace.statistics.flat)).unzip();
        (
            Draws::from_checked(names, values, self.length),
            Draws::from_checked(statistic_names, statistics, self.length),
        )
    }
}
