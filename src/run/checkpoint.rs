//! What a run needs, besides its draws, to go on from a file.

use super::stop::Origin;
use crate::engines::{Fingerprint, Snapshot, Totals};
use crate::error::check_count;
use crate::model::lanes::Level;
use crate::{Error, run::MOST_DRAWS};

const MOST_CHAINS: usize = 1 << 20;

/// The settings that decide which draws a run makes. `None` leaves one to its default.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub seed: Option<u64>,
    pub chains: Option<usize>,
    pub warmup: Option<usize>,
    pub thin: Option<usize>,
    pub keep: Option<Vec<String>>,
    pub is_streamed: bool,
    pub draws: Option<usize>,
    pub target_ess: Option<usize>,
    pub budget: Option<usize>,
    pub memory: Option<usize>,
}

impl Settings {
    pub fn check(&self) -> Result<(), Error> {
        for (name, value, least, most) in [
            ("chains", self.chains, 1, MOST_CHAINS),
            ("draws", self.draws, 1, MOST_DRAWS),
            ("warmup", self.warmup, 0, MOST_DRAWS),
            ("thin", self.thin, 1, MOST_DRAWS),
            ("target_ess", self.target_ess, 1, MOST_DRAWS),
            ("budget", self.budget, 1, MOST_DRAWS),
            ("memory", self.memory, 1, usize::MAX),
        ] {
            value.map_or(Ok(()), |value| check_count(name, value, least, most))?;
        }
        match self.keep.as_deref() {
            Some([]) => Err(Error::setting("keep", "is empty; name at least one variable")),
            _ => Ok(()),
        }
    }

    /// The saved settings with any new ones for when to stop, or the name of one that was changed
    /// and cannot be. `chains` and `thin` are what the run came to use.
    pub fn resuming(&self, saved: &Self, chains: usize, thin: usize) -> Result<Self, &'static str> {
        fn differs<T: PartialEq>(asked: &Option<T>, saved: &Option<T>) -> bool {
            asked.is_some() && asked != saved
        }
        let changes = [
            ("seed", differs(&self.seed, &saved.seed)),
            ("chains", differs(&self.chains, &saved.chains.or(Some(chains)))),
            ("warmup", differs(&self.warmup, &saved.warmup)),
            ("thin", differs(&self.thin, &saved.thin.or(Some(thin)))),
            ("keep", differs(&self.keep, &saved.keep)),
            ("stream_to", self.is_streamed != saved.is_streamed),
        ];
        changes.into_iter().find(|change| change.1).map_or(Ok(()), |change| Err(change.0))?;
        let ends = if self.draws.or(self.target_ess).is_some() { self } else { saved };
        Ok(Self {
            draws: ends.draws,
            target_ess: ends.target_ess,
            budget: self.budget.or(saved.budget),
            memory: self.memory.or(saved.memory),
            ..saved.clone()
        })
    }
}

/// The last time at which all chains were equally long and between transitions. A run that was
/// stopped has draws beyond it, which resuming makes again.
#[derive(Clone, Debug, Default)]
pub(crate) struct Mark {
    pub snapshots: Vec<Snapshot>,
    pub length: usize,
    pub totals: Vec<Totals>,
    /// The bytes of the streamed file.
    pub streamed: u64,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub(crate) struct Checkpoint {
    pub settings: Settings,
    pub fingerprint: Fingerprint,
    pub platform: String,
    /// With none, the run starts again from its seed.
    pub mark: Option<Mark>,
}

/// What rounding depends on.
pub(super) fn platform() -> String {
    let (version, level) = (env!("CARGO_PKG_VERSION"), format!("{:?}", Level::best()));
    let level = level.trim_start_matches("Level(").trim_end_matches(')');
    format!("Tercet {version} on {} {} ({level})", std::env::consts::OS, std::env::consts::ARCH)
}
