//! The samplers of a run and their traces, kept equally long.

use rayon::prelude::*;

use super::checkpoint::Mark;
use super::watch::Watch;
use crate::engines::{Sampler, Trace, in_chains};
use crate::{Error, Fit};

pub(super) struct Chains<'a> {
    samplers: Vec<&'a mut dyn Sampler>,
    pub traces: Vec<Trace>,
    length: usize,
    thin: usize,
}

impl<'a> Chains<'a> {
    /// Chains with no draws, whose traces are like `blank`.
    pub fn new(samplers: Vec<&'a mut dyn Sampler>, blank: Trace, thin: usize) -> Self {
        let count = samplers.iter().map(|sampler| sampler.chains()).sum();
        Self { samplers, traces: vec![blank; count], length: 0, thin }
    }

    pub fn count(&self) -> usize {
        self.traces.len()
    }

    pub fn length(&self) -> usize {
        self.length
    }

    pub fn width(&self) -> usize {
        self.traces[0].values.width
    }

    /// Whether some samplers must wait for others to finish.
    pub fn take_turns(&self) -> bool {
        self.samplers.len() > rayon::current_num_threads()
    }

    /// The memory that one more draw of every chain takes.
    pub fn bytes_per_draw(&self) -> usize {
        self.count() * (self.width() + self.traces[0].statistics.width) * size_of::<f64>()
    }

    /// The first `length` draws of each chain.
    pub fn slices(&self, length: usize) -> Vec<&[f64]> {
        self.traces.iter().map(|trace| &trace.values.flat[..length * self.width()]).collect()
    }

    /// The traces of each sampler.
    pub fn by_sampler(&self) -> impl Iterator<Item = &[Trace]> {
        let mut rest = self.traces.as_slice();
        self.samplers.iter().filter_map(move |sampler| rest.split_off(..sampler.chains()))
    }

    /// Makes room for `length` draws in every chain.
    pub fn reserve(&mut self, length: usize) -> Result<(), Error> {
        let more = length.saturating_sub(self.length);
        let refusal = Error::OutOfMemory { draws: length * self.count(), width: self.width() };
        if !has_room(more.saturating_mul(self.bytes_per_draw())) {
            return Err(refusal);
        }
        self.traces.iter_mut().try_for_each(|trace| trace.reserve(more)).map_err(|_| refusal)
    }

    /// Advances every chain to `length` draws, in parallel. If `watch` stops them first, they are
    /// cut to the shortest, and can go no further.
    pub fn extend_to(&mut self, length: usize, watch: Option<&Watch>) -> Result<(), Error> {
        let (more, thin) = (length - self.length, self.thin);
        let (mut rest, mut first) = (self.traces.as_mut_slice(), 0);
        let mut jobs = Vec::with_capacity(self.samplers.len());
        for (number, sampler) in self.samplers.iter_mut().enumerate() {
            let count = sampler.chains();
            let traces;
            (traces, rest) = rest.split_at_mut(count);
            jobs.push((number, first..first + count, sampler, traces));
            first += count;
        }
        let jobs = jobs.into_par_iter().with_max_len(1);
        let failure = jobs.find_map_first(|(number, chains, sampler, traces)| {
            let advance = || {
                let mut is_stopped = false;
                match watch {
                    None => sampler.advance(more, thin, traces)?,
                    Some(watch) => sampler.advance_while(more, thin, traces, &mut |traces| {
                        is_stopped = watch.sampling(number, traces).is_some();
                        !is_stopped
                    })?,
                }
                let due = |trace: &Trace| if is_stopped { trace.len().min(length) } else { length };
                traces.iter().try_for_each(|trace| trace.check(due(trace)))
            };
            in_chains(chains, advance).err()
        });
        failure.map_or(Ok(()), Err)?;
        self.cut_to(self.traces.iter().map(Trace::len).min().unwrap_or(0));
        Ok(())
    }

    fn cut_to(&mut self, length: usize) {
        self.traces.iter_mut().for_each(|trace| trace.cut_to(length));
        self.length = length;
    }

    /// Doubles the thinning, of past draws and future ones.
    pub fn halve(&mut self) {
        self.traces.par_iter_mut().for_each(Trace::halve);
        self.length /= 2;
        self.thin *= 2;
    }

    /// The state of the samplers, if they can give it.
    pub fn mark(&self) -> Option<Mark> {
        let snapshots = self.samplers.iter().map(|sampler| sampler.snapshot());
        Some(Mark {
            snapshots: snapshots.collect::<Option<_>>()?,
            length: self.length,
            totals: self.traces.iter().map(|trace| trace.totals).collect(),
            ..Mark::default()
        })
    }

    /// Moves the draws into `fit`, without a copy.
    pub fn lend(&mut self, fit: &mut Fit) {
        fit.totals = self.traces.iter().map(|trace| trace.totals).collect();
        fit.thin = self.thin;
        let parts = self.traces.iter_mut().map(|trace| {
            (std::mem::take(&mut trace.values.flat), std::mem::take(&mut trace.statistics.flat))
        });
        let (values, statistics) = parts.unzip();
        fit.draws.replace_chains(values, self.length);
        fit.statistics.replace_chains(statistics, self.length);
    }

    /// Takes the draws of `fit`, as far as `mark`.
    pub fn take(&mut self, fit: &mut Fit, mark: Option<&Mark>) {
        let length = mark.map_or(fit.draws.per_chain(), |mark| mark.length);
        let totals = mark.map_or(&fit.totals, |mark| &mark.totals);
        let values = fit.draws.replace_chains(Vec::new(), 0);
        let parts = values.into_iter().zip(fit.statistics.replace_chains(Vec::new(), 0));
        for ((trace, parts), &totals) in self.traces.iter_mut().zip(parts).zip(totals) {
            (trace.values.flat, trace.statistics.flat) = parts;
            trace.totals = totals;
        }
        self.thin = fit.thin;
        self.cut_to(length);
    }
}

/// A system that overcommits grants each share of a sum that it cannot hold, but refuses the sum
/// when asked for it in one piece.
pub(crate) fn has_room(bytes: usize) -> bool {
    bytes <= 1 << 30 || std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_ok()
}
