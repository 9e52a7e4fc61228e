//! What a run tells its watchers, and the bar that shows it on a terminal.

use std::fmt;
use std::io::{IsTerminal, Write};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

/// A run shorter than this shows no bar.
const BAR_DELAY: Duration = Duration::from_secs(1);
/// The bar's line fits the narrowest usual terminal, where a longer one would wrap and scroll.
const LINE_WIDTH: usize = 79;
const BAR_WIDTH: usize = 12;

/// What a run is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Tuning, or fitting an approximation.
    #[default]
    Warmup,
    /// Making the draws that are kept.
    Sampling,
    /// Finished, stopped or failed. This is the last report.
    Done,
}

/// How far a run has got. It prints as one line.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing.
    pub phase: Phase,
    /// About how many warm-up transitions all chains have made.
    pub warmup: u64,
    /// The draws that all chains have kept.
    pub draws: usize,
    /// The draws at which this round ends. It grows if the checks then call for more.
    pub goal: usize,
    /// The transitions that diverged after warm-up.
    pub divergences: u64,
    /// A rough effective sample size so far: of the mean of the worst among a few values.
    pub ess: Option<f64>,
    /// The time since the run began or was resumed.
    pub elapsed: Duration,
    /// The time that reaching the goal should take.
    pub time_left: Option<Duration>,
}

impl fmt::Display for Progress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { warmup, draws, goal, divergences, .. } = *self;
        if self.phase == Phase::Warmup {
            return write!(formatter, "Warm-up: {warmup} transitions in {}", clock(self.elapsed));
        }
        let phase = if self.phase == Phase::Done { "Done" } else { "Sampling" };
        let bar = "=".repeat(BAR_WIDTH * draws.min(goal) / goal.max(1));
        write!(formatter, "{phase} [{bar:BAR_WIDTH$}] {draws}/{goal}, {divergences} divergent")?;
        if let Some(ess) = self.ess {
            write!(formatter, ", ESS {ess:.0}")?;
        }
        self.time_left.map_or(Ok(()), |left| write!(formatter, ", {} left", clock(left)))
    }
}

fn clock(time: Duration) -> String {
    match time.as_secs_f64().round() as u64 {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{:.1} h", seconds as f64 / 3600.0),
    }
}

/// Who is told of progress.
#[derive(Clone, Default)]
pub(super) enum Audience {
    /// Standard error, if that is a terminal.
    #[default]
    Terminal,
    Nobody,
    Callback(Arc<dyn Fn(&Progress) + Send + Sync>),
}

impl Audience {
    pub fn is_present(&self) -> bool {
        static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| std::io::stderr().is_terminal());
        match self {
            Self::Terminal => *IS_TERMINAL,
            Self::Nobody => false,
            Self::Callback(_) => true,
        }
    }

    pub fn tell(&self, progress: &Progress) {
        match self {
            Self::Callback(callback) => callback(progress),
            Self::Terminal if progress.elapsed >= BAR_DELAY && self.is_present() => {
                let is_done = progress.phase == Phase::Done;
                let line = if is_done { String::new() } else { progress.to_string() };
                let line = format!("\r{line:LINE_WIDTH$.LINE_WIDTH$}\r");
                // A terminal that has gone away is no reason to lose a run.
                let _ = std::io::stderr().write_all(line.as_bytes());
            }
            _ => {}
        }
    }
}

impl fmt::Debug for Audience {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Terminal => "Terminal",
            Self::Nobody => "Nobody",
            Self::Callback(_) => "Callback",
        })
    }
}
