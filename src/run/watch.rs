//! Cancelling, deadlines and progress. The chains' own threads do the watching between
//! transitions, so it takes no thread and never makes SIMD lanes wait for one another.

use std::cell::Cell;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use super::progress::{Audience, Phase, Progress};
use crate::diagnostics::Column;
use crate::engines::Trace;

const REPORT_INTERVAL: Duration = Duration::from_millis(100);
/// Transitions quicker than this share one reading of the clock, up to `MOST_STRIDE` of them.
const CLOCK_INTERVAL: Duration = Duration::from_micros(100);
const MOST_STRIDE: u32 = 256;
/// The rough ESS reads this many values, and waits this many times as long as it took.
const ESS_VALUES: usize = 32;
const ESS_PATIENCE: u32 = 200;

/// Stops a run from another thread or a signal handler. Clones share one flag.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<AtomicBool>);

impl CancelToken {
    /// A token that is not cancelled yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks every run that holds this token to stop after its current transitions.
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// A token that is cancelled when the flag is set, as by a signal handler.
impl From<Arc<AtomicBool>> for CancelToken {
    fn from(flag: Arc<AtomicBool>) -> Self {
        Self(flag)
    }
}

/// Why a run is incomplete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// Its [`CancelToken`] was cancelled.
    Cancelled,
    /// Its deadline passed.
    Deadline,
    /// The draws are from a file of a run that had not ended, or from a run whose file failed.
    Unfinished,
    /// It reached its target ESS before its fixed number of draws. This alone does not fail a fit.
    TargetEss,
}

impl fmt::Display for Stop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Cancelled => "was cancelled",
            Self::Deadline => "met its deadline",
            Self::Unfinished => "was cut short",
            Self::TargetEss => "reached its target ESS",
        })
    }
}

/// How often one thread reads the clock for one watch.
#[derive(Clone, Copy)]
struct Pace {
    /// Tells the watch from earlier ones.
    began: Instant,
    read: Instant,
    calls: u32,
    stride: u32,
}

thread_local! {
    static PACE: Cell<Option<Pace>> = const { Cell::new(None) };
}

/// One sampler's part of the progress.
#[derive(Clone, Copy, Debug, Default)]
struct Share {
    draws: usize,
    divergences: u64,
    ess: Option<f64>,
    /// When its ESS is next worth the work, from the start of the run.
    ess_due: Duration,
}

#[derive(Debug, Default)]
struct Board {
    phase: Phase,
    goal: usize,
    shares: Vec<Share>,
    /// The time and the draws at which sampling began.
    origin: (Duration, usize),
    report_due: Duration,
}

#[derive(Debug)]
pub(crate) struct Watch {
    began: Instant,
    cancel: Option<CancelToken>,
    pub(super) deadline: Option<Instant>,
    audience: Option<Audience>,
    stop: OnceLock<Stop>,
    warmup: AtomicU64,
    board: Mutex<Board>,
}

impl Watch {
    /// `None` if there is nothing to watch for.
    pub(super) fn new(
        cancel: Option<&CancelToken>,
        deadline: Option<Duration>,
        audience: &Audience,
    ) -> Option<Arc<Self>> {
        let audience = audience.is_present().then(|| audience.clone());
        (cancel.is_some() || deadline.is_some() || audience.is_some()).then(|| {
            let began = Instant::now();
            Arc::new(Self {
                began,
                cancel: cancel.cloned(),
                deadline: deadline.and_then(|limit| began.checked_add(limit)),
                audience,
                stop: OnceLock::new(),
                warmup: AtomicU64::new(0),
                board: Mutex::default(),
            })
        })
    }

    pub(super) fn can_stop(&self) -> bool {
        self.cancel.is_some() || self.deadline.is_some()
    }

    /// Why the run must stop, if it must. Once there is a reason it stays.
    pub fn stop(&self) -> Option<Stop> {
        if self.cancel.as_ref().is_some_and(CancelToken::is_cancelled) {
            return Some(*self.stop.get_or_init(|| Stop::Cancelled));
        }
        self.stop.get().copied()
    }

    /// Now and then, reads the clock and gives the time so far and the calls since it last did.
    fn read_clock(&self) -> Option<(Duration, u32)> {
        let began = self.began;
        let fresh = Pace { began, read: began, calls: 0, stride: 1 };
        let Pace { read, calls, stride, .. } =
            PACE.get().filter(|pace| pace.began == began).unwrap_or(fresh);
        if calls + 1 < stride {
            PACE.set(Some(Pace { began, read, calls: calls + 1, stride }));
            return None;
        }
        let now = Instant::now();
        let next = if now - read < CLOCK_INTERVAL { (2 * stride).min(MOST_STRIDE) } else { 1 };
        PACE.set(Some(Pace { began, read: now, calls: 0, stride: next }));
        if self.deadline.is_some_and(|deadline| now >= deadline) {
            self.stop.get_or_init(|| Stop::Deadline);
        }
        Some((now - began, stride))
    }

    /// Counts a warm-up transition.
    pub fn warming(&self) -> Option<Stop> {
        if let Some((elapsed, calls)) = self.read_clock() {
            self.warmup.fetch_add(calls.into(), Relaxed);
            self.report(elapsed, self.board());
        }
        self.stop()
    }

    /// Takes note of one sampler's draws.
    pub(super) fn sampling(&self, sampler: usize, traces: &[Trace]) -> Option<Stop> {
        if let Some((elapsed, _)) = self.read_clock().filter(|_| self.audience.is_some()) {
            let mut board = self.board();
            if elapsed >= board.shares[sampler].ess_due.max(REPORT_INTERVAL) {
                drop(board);
                let ess = rough_ess(traces);
                let pause = (self.began.elapsed() - elapsed) * ESS_PATIENCE;
                board = self.board();
                let share = &mut board.shares[sampler];
                (share.ess, share.ess_due) = (ess, elapsed + pause.max(REPORT_INTERVAL));
            }
            board.count(sampler, traces);
            self.report(elapsed, board);
        }
        self.stop()
    }

    /// Sets the draws to aim for, and counts those of each sampler.
    pub(super) fn aim<'a>(&self, goal: usize, samplers: impl Iterator<Item = &'a [Trace]>) {
        let mut board = self.board();
        samplers.enumerate().for_each(|(sampler, traces)| board.count(sampler, traces));
        board.goal = goal;
        if board.phase == Phase::Warmup {
            board.phase = Phase::Sampling;
            board.origin = (self.began.elapsed(), board.draws());
        }
    }

    pub(super) fn finish(&self) {
        let mut board = self.board();
        (board.phase, board.report_due) = (Phase::Done, Duration::ZERO);
        self.report(self.began.elapsed(), board);
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Holds the board meanwhile, so that reports come one at a time and in order.
    fn report(&self, elapsed: Duration, mut board: MutexGuard<'_, Board>) {
        let Some(audience) = self.audience.as_ref().filter(|_| elapsed >= board.report_due) else {
            return;
        };
        let (draws, shares) = (board.draws(), &board.shares);
        let pace = elapsed.saturating_sub(board.origin.0).as_secs_f64()
            / draws.saturating_sub(board.origin.1) as f64;
        let left = Duration::try_from_secs_f64(pace * board.goal.saturating_sub(draws) as f64);
        audience.tell(&Progress {
            phase: board.phase,
            warmup: self.warmup.load(Relaxed),
            draws,
            goal: board.goal,
            divergences: shares.iter().map(|share| share.divergences).sum(),
            ess: shares.iter().filter_map(|share| share.ess).reduce(|sum, ess| sum + ess),
            elapsed,
            time_left: left.ok().filter(|_| board.phase == Phase::Sampling),
        });
        board.report_due = self.began.elapsed() + REPORT_INTERVAL;
    }
}

impl Board {
    fn count(&mut self, sampler: usize, traces: &[Trace]) {
        self.shares.resize(self.shares.len().max(sampler + 1), Share::default());
        let share = &mut self.shares[sampler];
        share.draws = traces.iter().map(Trace::len).sum();
        share.divergences = traces.iter().map(|trace| trace.totals.divergences).sum();
    }

    fn draws(&self) -> usize {
        self.shares.iter().map(|share| share.draws).sum()
    }
}

/// The least ESS of the mean among values spread over the draw. It stays off rayon, where a
/// waiting thread could take up another sampler's whole round.
fn rough_ess(traces: &[Trace]) -> Option<f64> {
    let length = traces.iter().map(Trace::len).min().filter(|&length| length > 0)?;
    let width = traces[0].values.width;
    let ess = |column: usize| {
        let chains = traces.iter().map(|trace| &trace.values.flat[column..length * width]);
        let values = chains.flat_map(|chain| chain.iter().step_by(width)).copied().collect();
        Column::from_checked(values, traces.len()).ess_mean()
    };
    let columns = (0..width).step_by(width.div_ceil(ESS_VALUES)).chain([width - 1]);
    columns.map(ess).filter(|ess| ess.is_finite()).reduce(f64::min)
}
