//! Many data sets in one call.

use std::time::Instant;

use rand::RngExt;
use rayon::prelude::*;

use super::progress::Audience;
use super::{CancelToken, Controls, Run, Settings, Stop, in_pool};
use crate::engines::{Engine, catch_panic};
use crate::model::Model;
use crate::model::builder::Operand;
use crate::model::random::{Purpose, stream};
use crate::{Error, Fit};

impl<E: Sync> Run<E> {
    /// Fits `model` to each data set, which replaces its data as in [`Model::with_data`].
    ///
    /// The fits share the threads and come back in order. One that fails spoils no other; the
    /// outer error is for settings that none could use. Each has a [seed](Fit::seed) of its own,
    /// made from the run's and its place. Cancelling and the deadline apply to the whole call.
    pub fn sample_each<'a, Set, Name, Values>(
        &self,
        model: &Model,
        data_sets: impl IntoIterator<Item = Set>,
    ) -> Result<Vec<Result<Fit, Error>>, Error>
    where
        E: Engine<Model>,
        Set: IntoIterator<Item = (Name, Values)>,
        Name: AsRef<str>,
        Values: Into<Operand<'a>>,
    {
        let models = data_sets.into_iter().map(|data| model.with_data(data));
        self.sample_each_with(models, |model| Ok(model?), |fit, _| Ok(fit))
    }

    /// As [`sample_each`](Self::sample_each), for data sets of any sizes and targets of any type.
    /// `target` makes each item's posterior, and only what `keep` takes from its fit is held.
    pub fn sample_each_with<Item: Send, T: Sync, Kept: Send>(
        &self,
        items: impl IntoIterator<Item = Item>,
        target: impl Fn(Item) -> Result<T, Error> + Sync,
        keep: impl Fn(Fit, &T) -> Result<Kept, Error> + Sync,
    ) -> Result<Vec<Result<Kept, Error>>, Error>
    where
        E: Engine<T>,
    {
        self.check()?;
        self.controls.check_for_many()?;
        let (seed, clock) = (self.settings.seed.unwrap_or_else(rand::random), Instant::now());
        let fit_one = |index: usize, item: Item| {
            let controls = self.controls.for_one(clock)?;
            let seed = Some(stream(seed, Purpose::Validation, index as u64).random());
            let settings = Settings { seed, ..self.settings.clone() };
            let target = target(item)?;
            let fit = Run { settings, controls, ..Run::new(&self.engine) }.sample(&target)?;
            keep(fit, &target)
        };
        let items = Vec::from_iter(items).into_par_iter().with_max_len(1).enumerate();
        in_pool(self.threads, || {
            items.map(|(index, item)| catch_panic(|| fit_one(index, item))).collect()
        })
    }
}

impl Controls {
    fn check_for_many(&self) -> Result<(), Error> {
        let single = [
            ("checkpoint", self.checkpoint.is_some()),
            ("stream_to", self.stream.is_some()),
            ("on_progress", matches!(self.audience, Audience::Callback(_))),
        ];
        let problem = "is for a single fit; save or count many in the `keep` of `sample_each_with`";
        let set = single.into_iter().find(|&(_, is_set)| is_set);
        set.map_or(Ok(()), |(name, _)| Err(Error::setting(name, problem)))
    }

    /// The controls of a fit that begins now, in a call that began at `start`.
    fn for_one(&self, start: Instant) -> Result<Self, Error> {
        if self.cancel.as_ref().is_some_and(CancelToken::is_cancelled) {
            return Err(Error::Incomplete { stop: Stop::Cancelled });
        }
        let deadline = self.deadline.map(|limit| limit.saturating_sub(start.elapsed()));
        if deadline.is_some_and(|left| left.is_zero()) {
            return Err(Error::Incomplete { stop: Stop::Deadline });
        }
        Ok(Self { deadline, audience: Audience::Nobody, ..self.clone() })
    }
}
