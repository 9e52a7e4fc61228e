//! What can go wrong.

use std::ops::Range;

use tercet_model::DensityError;
use tercet_model::start::StartError;

/// An error from NUTS. Messages count chains from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NutsError {
    /// A setting is out of range.
    #[error("`{name}` is {value}, but it must be {requirement}")]
    Setting {
        /// The setting.
        name: &'static str,
        /// Its value.
        value: String,
        /// What it must be.
        requirement: String,
    },
    /// A chain has no valid starting point.
    #[error("chain {} cannot start: {source}", .chain + 1)]
    Start {
        /// The chain, from 0.
        chain: usize,
        /// Why not.
        source: StartError,
    },
    /// The density returned an error, or panicked.
    #[error("the density failed in {}: {source}", describe(.chains))]
    Density {
        /// The chains of the batch, from 0.
        chains: Range<usize>,
        /// The failure.
        source: DensityError,
    },
    /// The plan's monitor ended warm-up.
    #[error("warm-up was interrupted")]
    Interrupted,
    /// The chains ran off without bound during warm-up.
    #[error(
        "the posterior may be improper: {coordinate} grows without bound; \
         give it a proper prior or data that pins it down"
    )]
    Improper {
        /// The coordinate that ran off.
        coordinate: String,
    },
}

impl NutsError {
    /// `Ok` if `holds`; otherwise the error for a setting that is out of range.
    pub(crate) fn require(
        holds: bool,
        name: &'static str,
        value: impl ToString,
        requirement: impl ToString,
    ) -> Result<(), Self> {
        if holds {
            return Ok(());
        }
        Err(Self::Setting { name, value: value.to_string(), requirement: requirement.to_string() })
    }
}

fn describe(chains: &Range<usize>) -> String {
    match chains.len() {
        1 => format!("chain {}", chains.end),
        _ => format!("the batch of chains {} to {}", chains.start + 1, chains.end),
    }
}
