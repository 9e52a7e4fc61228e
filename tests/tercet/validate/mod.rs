//! The validation kit: its power, its false alarms, and its verdicts on the built-in engines.

mod behaviour;
mod broken;
mod built;
mod false_alarms;
mod gibbs;
mod nuts;
mod rows;
mod scalar;

use tercet::validate::{Outcome, Verdict};

/// The chance that a correct sampler fails one of these tests, unless it states another.
const LEVEL: f64 = 1e-4;

#[track_caller]
fn assert_passes(verdict: &Verdict) {
    assert!(verdict.passed(), "{verdict}");
}

#[track_caller]
fn assert_fails(verdict: &Verdict) {
    assert_eq!(verdict.outcome(), Outcome::Failed, "{verdict}");
}
