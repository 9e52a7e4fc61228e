//! Draws against a known answer, or against other draws.

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;

use super::known::Statistic;
use super::verdict::{DEFAULT_LEVEL, check_level};
use super::{Check, Known, ROUNDING, Verdict};
use crate::diagnostics::{Column, mean, rounded};
use crate::{Draws, Error};

/// With fewer effective draws than this a standard error is too wide and too rough to mean much.
const LEAST_ESS: f64 = 100.0;
/// Two fits compare the covariances of all pairs up to this many values, and of neighbours beyond.
const MOST_PAIRED: usize = 32;

/// Compares means, sds, covariances and quantiles, each in units of its Monte Carlo error, and
/// checks that the chains are independent of one another, as those errors assume.
#[derive(Clone, Debug)]
#[must_use]
pub struct Comparison {
    level: f64,
}

impl Default for Comparison {
    fn default() -> Self {
        Self { level: DEFAULT_LEVEL }
    }
}

impl Comparison {
    /// Sets the chance that correct draws fail.
    pub fn level(self, level: f64) -> Self {
        Self { level }
    }

    /// Tests `draws` against every fact in `known`.
    pub fn against_known(&self, draws: &Draws, known: &Known) -> Result<Verdict, Error> {
        check_level(self.level)?;
        known.check()?;
        let names: BTreeSet<_> = known.facts.iter().flat_map(|fact| fact.0.names()).collect();
        let sample = Sample::new(draws, names.into_iter().collect())?;
        let tests = known.facts.par_iter().map(|(statistic, truth)| {
            let (found, expected) = match statistic {
                Statistic::Quantile(name, share) => {
                    return sample.test_quantile(name, *share, *truth);
                }
                _ => (sample.measure(statistic), Measured::exact(*truth)),
            };
            compare(statistic, found, expected)
        });
        Ok(self.judge("Comparison with a known answer", tests.collect(), &[&sample]))
    }

    /// Tests every value of `draws` against the value of that name in `reference`, which must be
    /// independent of it: give the two runs different seeds.
    pub fn against_draws(&self, draws: &Draws, reference: &Draws) -> Result<Verdict, Error> {
        check_level(self.level)?;
        let names: Vec<_> = draws.names().iter().map(String::as_str).collect();
        let samples =
            [&Sample::new(draws, names.clone())?, &Sample::new(reference, names.clone())?];
        let is_fixed = |name| samples.iter().all(|sample| sample.values[name].is_fixed());
        let mut statistics: Vec<_> =
            names.iter().map(|&name| Statistic::Mean(name.into())).collect();
        let varying: Vec<_> = names.into_iter().filter(|&name| !is_fixed(name)).collect();
        for (index, &name) in varying.iter().enumerate() {
            statistics.push(Statistic::Sd(name.into()));
            statistics
                .extend([0.05, 0.5, 0.95].map(|share| Statistic::Quantile(name.into(), share)));
            let first = if varying.len() > MOST_PAIRED { index.saturating_sub(1) } else { 0 };
            let earlier = varying[first..index].iter();
            statistics
                .extend(earlier.map(|&other| Statistic::Covariance(other.into(), name.into())));
        }
        let tests = statistics.par_iter().map(|statistic| {
            let [found, expected] = match statistic {
                Statistic::Quantile(name, share) => shares_below_quantile(
                    samples.map(|sample| &sample.values[name.as_str()].column),
                    *share,
                ),
                _ => samples.map(|sample| sample.measure(statistic)),
            };
            compare(statistic, found, expected)
        });
        Ok(self.judge("Comparison of two fits", tests.collect(), &samples))
    }

    fn judge(&self, title: &str, tests: Vec<(Check, f64)>, samples: &[&Sample]) -> Verdict {
        let weakest =
            tests.iter().filter(|test| test.1 < LEAST_ESS).min_by(|a, b| a.1.total_cmp(&b.1));
        let doubt = weakest.map(|(check, ess)| {
            format!(
                "The {} rests on {ess:.0} effective draws; run until there are {LEAST_ESS}.",
                check.name
            )
        });
        let mut checks: Vec<_> = tests.into_iter().map(|test| test.0).collect();
        checks.extend(samples.iter().filter_map(|sample| sample.test_independence()));
        let mut verdict = Verdict::new(title.into(), self.level, checks);
        verdict.doubts.extend(doubt);
        verdict
    }
}

/// An estimate, its standard error and the effective draws behind it.
#[derive(Clone, Copy)]
struct Measured {
    value: f64,
    error: f64,
    ess: f64,
}

impl Measured {
    fn exact(value: f64) -> Self {
        Self { value, error: 0.0, ess: f64::INFINITY }
    }

    fn mean_of(series: &Column) -> Self {
        let ess = ess(series);
        Self { value: series.mean(), error: series.sd() / ess.sqrt(), ess }
    }
}

/// Every draw of a constant series counts, and no more than every draw of any series: a short
/// antithetic one claims far more than it has.
fn ess(series: &Column) -> f64 {
    series.ess_mean().min(series.len() as f64)
}

/// A tail that a slow chain seldom or never reached says little of how slowly it is visited, so
/// its share is credited with no more draws than the value itself.
fn ess_of_share(indicator: &Column, column: &Column) -> f64 {
    ess(indicator).min(ess(column))
}

/// A standard error from an autocorrelation sum is about as rough as one from a tenth as many
/// independent draws as its ESS.
fn degrees(ess: f64) -> f64 {
    (ess / 10.0).max(1.0)
}

/// A check of the difference, and the effective draws behind it.
fn compare(statistic: &Statistic, found: Measured, expected: Measured) -> (Check, f64) {
    let error = found.error.hypot(expected.error);
    let z = match statistic {
        _ if found.value == expected.value => 0.0,
        // The log of an sd is much closer to normal than the sd.
        Statistic::Sd(_) if found.value.min(expected.value) > 0.0 => {
            let error = (found.error / found.value).hypot(expected.error / expected.value);
            (found.value / expected.value).ln() / error
        }
        _ => (found.value - expected.value) / error.hypot(ROUNDING * expected.value),
    };
    let scale = if error > 0.0 {
        error
    } else {
        (found.value - expected.value).abs().max(found.value.abs())
    };
    let [found_text, expected_text] = [found, expected].map(|side| rounded(side.value, scale, 2));
    let what = if matches!(statistic, Statistic::Quantile(..)) { "share below it " } else { "" };
    let detail = format!("{what}{found_text} against {expected_text}");
    let ess = found.ess.min(expected.ess);
    (Check::of_z(statistic.label(), detail, z, degrees(ess)), ess)
}

/// Each column's share of draws up to their pooled quantile, with errors from the pooled share.
fn shares_below_quantile(columns: [&Column; 2], share: f64) -> [Measured; 2] {
    let pooled = Column::from_checked([&columns[0][..], &columns[1][..]].concat(), 1);
    let bound = pooled.quantile(share);
    let below = |column: &Column| column.map(|value| f64::from(value <= bound));
    let share = mean(&below(&pooled));
    columns.map(|column| {
        let indicator = below(column);
        let ess = ess_of_share(&indicator, column);
        Measured { value: mean(&indicator), error: (share * (1.0 - share) / ess).sqrt(), ess }
    })
}

/// The draws of one value.
struct Value {
    column: Column,
    mean: f64,
    sd: f64,
}

impl Value {
    fn is_fixed(&self) -> bool {
        self.sd <= ROUNDING * self.mean.abs()
    }

    fn standardised(&self) -> impl Iterator<Item = f64> {
        self.column.iter().map(|value| (value - self.mean) / self.sd)
    }
}

/// The values under test.
struct Sample<'a> {
    names: Vec<&'a str>,
    values: HashMap<&'a str, Value>,
    chains: usize,
}

impl<'a> Sample<'a> {
    fn new(draws: &Draws, names: Vec<&'a str>) -> Result<Self, Error> {
        if draws.per_chain() < 4 {
            return Err(Error::setting("draws", "has under 4 draws a chain; draw more"));
        }
        let indices: HashMap<_, _> = draws.names().iter().map(String::as_str).zip(0..).collect();
        let value = |&name: &&'a str| {
            let index: usize =
                *indices.get(name).ok_or_else(|| Error::UnknownName { name: name.into() })?;
            let column = draws.map(|draw| draw[index]);
            Ok((name, Value { mean: column.mean(), sd: column.sd(), column }))
        };
        let values = names.iter().map(value).collect::<Result<_, Error>>()?;
        Ok(Self { names, values, chains: draws.chains() })
    }

    /// Estimates a moment.
    fn measure(&self, statistic: &Statistic) -> Measured {
        let [a, b] = statistic.names().map(|name| &self.values[name]);
        if let Statistic::Mean(_) = statistic {
            return Measured::mean_of(&a.column);
        }
        if a.is_fixed() || b.is_fixed() {
            return Measured::exact(0.0);
        }
        let products = a.standardised().zip(b.standardised()).map(|(a, b)| a * b);
        let Measured { value, error, ess } =
            Measured::mean_of(&Column::from_checked(products.collect(), self.chains));
        match statistic {
            Statistic::Sd(_) => Measured { value: a.sd, error: a.sd * error / 2.0, ess },
            _ => Measured { value: a.sd * b.sd * value, error: a.sd * b.sd * error, ess },
        }
    }

    /// Tests the share of draws below a known quantile, by the signed root of the binomial
    /// likelihood ratio, which stays close to normal far into a tail.
    fn test_quantile(&self, name: &str, share: f64, quantile: f64) -> (Check, f64) {
        let column = &self.values[name].column;
        let up_to = column.map(|value| f64::from(value <= quantile));
        let below =
            column.iter().filter(|&&value| value < quantile).count() as f64 / column.len() as f64;
        // Ties at the quantile may count on either side.
        let (found, ess) = (share.max(below).min(mean(&up_to)), ess_of_share(&up_to, column));
        let term =
            |found: f64, known: f64| if found > 0.0 { found * (found / known).ln() } else { 0.0 };
        let divergence = (term(found, share) + term(1.0 - found, 1.0 - share)).max(0.0);
        let z = (2.0 * ess * divergence).sqrt().copysign(found - share);
        let label = Statistic::Quantile(name.into(), share).label();
        let detail = format!("share below it {} against {share}", rounded(found, share, 3));
        (Check::of_z(label, detail, z, degrees(ess)), ess)
    }

    /// Tests whether chains tend to be on the same side of the median at the same iteration, as
    /// they are when they share random numbers.
    fn test_independence(&self) -> Option<Check> {
        let mut agreement = Vec::new();
        let values =
            self.names.iter().map(|name| &self.values[name]).filter(|value| !value.is_fixed());
        for Value { column, .. } in values.filter(|_| self.chains > 1) {
            let median = column.quantile(0.5);
            let sides = column.map(|value| f64::from(value > median) - f64::from(value < median));
            let centre = mean(&sides);
            let mut sums = vec![0.0; column.len() / self.chains];
            agreement.resize(sums.len(), 0.0);
            for chain in sides.chains() {
                for ((total, sum), side) in agreement.iter_mut().zip(&mut sums).zip(chain) {
                    *total += *sum * (side - centre);
                    *sum += side - centre;
                }
            }
        }
        let Measured { value, error, ess } = Measured::mean_of(&Column::new(agreement, 1).ok()?);
        let z = if value > 0.0 { value / error } else { 0.0 };
        let detail = "their agreement at equal iterations".to_owned();
        Some(Check::of_z("independence of the chains".into(), detail, z, degrees(ess)))
    }
}
