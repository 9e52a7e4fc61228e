//! A run after its warm-up: drawing in as few pieces as its files and its watch allow.

use std::path::Path;
use std::time::{Duration, Instant};

use super::chains::Chains;
use super::checkpoint::Mark;
use super::stop::Origin;
use super::watch::Watch;
use crate::files::DrawStream;
use crate::{Error, Fit};

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(10);
/// Unless the interval was set, a checkpoint waits this many times as long as the last one took.
const CHECKPOINT_PATIENCE: u32 = 50;
/// The draws of a chain in the first piece, which measures the pace.
const FIRST_PIECE: usize = 8;
/// Samplers that take turns do so no more often than this.
const LEAST_TURN: Duration = Duration::from_millis(200);
/// The values that wait in memory to be streamed.
const MOST_UNSTREAMED: usize = 1 << 21;

/// Where and when checkpoints are written.
pub(super) struct Schedule<'a> {
    path: &'a Path,
    interval: Option<Duration>,
    last: Instant,
    pause: Duration,
}

impl<'a> Schedule<'a> {
    pub fn new(path: &'a Path, interval: Option<Duration>) -> Self {
        let pause = interval.unwrap_or(CHECKPOINT_INTERVAL);
        Self { path, interval, last: Instant::now(), pause }
    }

    fn time_left(&self) -> Duration {
        self.pause.saturating_sub(self.last.elapsed())
    }

    pub fn write(&mut self, fit: &Fit) -> Result<(), Error> {
        let clock = Instant::now();
        fit.save(self.path)?;
        let patient = CHECKPOINT_INTERVAL.max(clock.elapsed() * CHECKPOINT_PATIENCE);
        (self.last, self.pause) = (Instant::now(), self.interval.unwrap_or(patient));
        Ok(())
    }
}

pub(super) struct Session<'a, 's> {
    pub chains: Chains<'s>,
    /// The result so far, but for the draws, which the chains hold.
    pub fit: Fit,
    pub origin: Origin,
    pub watch: Option<&'a Watch>,
    pub schedule: Option<Schedule<'a>>,
    pub stream: Option<DrawStream>,
    /// The seconds that a draw of every chain took in the last piece.
    pub pace: Option<f64>,
}

impl Session<'_, '_> {
    /// Brings the chains to at least `length` draws. A stop is [`Error::Incomplete`].
    pub fn extend_to(&mut self, length: usize) -> Result<(), Error> {
        self.chains.reserve(length)?;
        self.aim(length);
        while self.chains.length() < length {
            let (before, clock) = (self.chains.length(), Instant::now());
            let end = before + self.piece().clamp(1, length - before);
            self.chains.extend_to(end, self.watch)?;
            self.pace = Some(clock.elapsed().as_secs_f64() / (end - before) as f64);
            self.aim(length);
            if let Some(stream) = &mut self.stream {
                let made = before..self.chains.length();
                stream.append(&mut self.chains.traces, made)?;
            }
            if self.chains.length() == end {
                self.mark()?;
            }
            let stop = self.watch.and_then(Watch::stop).filter(|_| self.chains.length() < length);
            stop.map_or(Ok(()), |stop| Err(Error::Incomplete { stop }))?;
        }
        Ok(())
    }

    fn aim(&self, length: usize) {
        if let Some(watch) = self.watch {
            let goal = length.max(self.chains.length()) * self.chains.count();
            watch.aim(goal, self.chains.by_sampler());
        }
    }

    /// The most draws to make before the chains next meet. Each meeting idles lanes and threads.
    fn piece(&self) -> usize {
        let draws_in = |time: Duration| {
            self.pace.map_or(FIRST_PIECE, |pace| (time.as_secs_f64() / pace).ceil() as usize)
        };
        let mut limits = [None; 4];
        // A stop keeps only what the shortest chain has, so none may be left far behind.
        if let Some(watch) = self.watch.filter(|watch| watch.can_stop() && self.chains.take_turns())
        {
            limits[0] = Some(draws_in(LEAST_TURN).max(self.chains.length() / 2));
            let left = watch.deadline.map(|time| time.saturating_duration_since(Instant::now()));
            limits[1] = left.map(|left| draws_in(left / 2));
        }
        limits[2] = self.schedule.as_ref().map(|schedule| draws_in(schedule.time_left()));
        let width = self.stream.as_ref().map(|stream| stream.width() * self.chains.count());
        limits[3] = width.map(|width| MOST_UNSTREAMED / width);
        limits.into_iter().flatten().min().unwrap_or(usize::MAX)
    }

    /// Takes note of the samplers' state, and writes a checkpoint if one is about due.
    pub fn mark(&mut self) -> Result<(), Error> {
        let (Some(schedule), Some(checkpoint)) = (&mut self.schedule, &mut self.fit.checkpoint)
        else {
            return Ok(());
        };
        let streamed = self.stream.as_ref().map_or(0, DrawStream::bytes);
        let origin = self.origin.clone();
        checkpoint.mark = self.chains.mark().map(|mark| Mark { streamed, origin, ..mark });
        if schedule.time_left() > schedule.pause / 4 {
            return Ok(());
        }
        self.stream.as_ref().map_or(Ok(()), DrawStream::sync)?;
        self.chains.lend(&mut self.fit);
        let written = schedule.write(&self.fit);
        self.chains.take(&mut self.fit, None);
        written
    }
}
