//! The result of a test.

use std::f64::consts::SQRT_2;
use std::fmt;

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::Error;

pub(super) const DEFAULT_LEVEL: f64 = 0.01;
/// The checks that `{}` prints.
const SHOWN_CHECKS: usize = 5;

/// One of the hypotheses that a test examines.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Check {
    /// What was examined, such as `sd of mu`.
    pub name: String,
    /// What was seen.
    pub detail: String,
    /// The discrepancy in standard errors, for checks that have one.
    pub z: Option<f64>,
    /// The chance of so large a discrepancy from a correct sampler, before any correction.
    pub p_value: f64,
}

impl Check {
    /// A two-sided check of `z`, whose standard error has `degrees` degrees of freedom.
    pub(super) fn of_z(name: String, detail: String, z: f64, degrees: f64) -> Self {
        let p_value = match StudentsT::new(0.0, 1.0, degrees) {
            _ if !z.is_finite() => 0.0,
            // statrs loses accuracy at huge degrees, where the two distributions agree.
            Ok(student) if degrees < 1e5 => 2.0 * student.sf(z.abs()),
            _ => libm::erfc(z.abs() / SQRT_2),
        };
        Self { name, detail, z: Some(z), p_value }
    }
}

/// What a test concluded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// No error was found.
    Passed,
    /// A check failed.
    Failed,
    /// No check failed, but the test could not do its work; see [`Verdict::doubts`].
    Inconclusive,
}

/// The checks of one test, judged together with Bonferroni's correction.
///
/// `{}` prints the outcome and the five worst checks; `{:#}` prints them all.
#[derive(Clone, Debug, PartialEq)]
#[must_use = "a failed test is a verdict, not an error"]
pub struct Verdict {
    title: String,
    level: f64,
    /// The corrected p-value at or below which the test fails; the level, unless it has stages.
    pub(super) threshold: f64,
    checks: Vec<Check>,
    pub(super) doubts: Vec<String>,
}

impl Verdict {
    pub(super) fn new(title: String, level: f64, checks: Vec<Check>) -> Self {
        Self { title, level, threshold: level, checks, doubts: Vec::new() }
    }

    /// What the test concluded.
    pub fn outcome(&self) -> Outcome {
        match self.failures().next() {
            Some(_) => Outcome::Failed,
            None if self.doubts.is_empty() => Outcome::Passed,
            None => Outcome::Inconclusive,
        }
    }

    /// Whether the test did its work and found no error.
    pub fn passed(&self) -> bool {
        self.outcome() == Outcome::Passed
    }

    /// Every check.
    pub fn checks(&self) -> &[Check] {
        &self.checks
    }

    /// The checks that failed.
    pub fn failures(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| self.fails(check))
    }

    /// What kept the test from doing its work.
    pub fn doubts(&self) -> &[String] {
        &self.doubts
    }

    /// The smallest p-value, times the number of checks.
    pub fn p_value(&self) -> f64 {
        self.checks.iter().map(|check| self.corrected(check)).fold(1.0, f64::min)
    }

    fn corrected(&self, check: &Check) -> f64 {
        (check.p_value * self.checks.len() as f64).min(1.0)
    }

    fn fails(&self, check: &Check) -> bool {
        self.corrected(check) <= self.threshold
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { title, level, checks, .. } = self;
        let outcome = match self.outcome() {
            Outcome::Passed => "passed",
            Outcome::Failed => "FAILED",
            Outcome::Inconclusive => "INCONCLUSIVE",
        };
        let (failed, count) = (self.failures().count(), checks.len());
        write!(
            formatter,
            "{title}: {outcome} at level {level} ({failed} of {count} checks failed)"
        )?;
        self.doubts.iter().try_for_each(|doubt| write!(formatter, "\n  {doubt}"))?;
        let mut worst: Vec<_> = checks.iter().collect();
        worst.sort_by(|a, b| a.p_value.total_cmp(&b.p_value));
        worst.truncate(if formatter.alternate() { count } else { SHOWN_CHECKS });
        for check in worst {
            let mark = if self.fails(check) { "FAIL" } else { "ok  " };
            write!(formatter, "\n  {mark} {}: {}", check.name, check.detail)?;
            check.z.map_or(Ok(()), |z| write!(formatter, ", z = {z:.1}"))?;
            match self.corrected(check) {
                p if p >= 0.001 => write!(formatter, ", corrected p = {p:.3}")?,
                p => write!(formatter, ", corrected p = {p:.0e}")?,
            }
        }
        Ok(())
    }
}

pub(super) fn check_level(level: f64) -> Result<(), Error> {
    if (1e-9..=0.5).contains(&level) {
        return Ok(());
    }
    Err(Error::setting("level", format!("is {level}; pass a false-alarm rate from 1e-9 to 0.5")))
}
