//! Facts about a posterior, to compare draws with.

use crate::Error;

/// What is known about a posterior, by name.
///
/// ```
/// use tercet::validate::Known;
///
/// let exponential = Known::new().mean("x", 1.0).sd("x", 1.0).quantile("x", 0.5, 2_f64.ln());
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Known {
    pub(super) facts: Vec<(Statistic, f64)>,
}

/// A feature of named values.
#[derive(Clone, Debug)]
pub(super) enum Statistic {
    Mean(String),
    Sd(String),
    Covariance(String, String),
    Quantile(String, f64),
}

impl Known {
    /// Nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The means, sds, covariances and 5%, 50% and 95% quantiles of a normal distribution.
    /// `covariance(i, j)` takes indices into `names`.
    pub fn normal(
        names: &[impl AsRef<str>],
        means: &[f64],
        covariance: impl Fn(usize, usize) -> f64,
    ) -> Result<Self, Error> {
        const Z95: f64 = 1.644_853_626_951_472_7;
        if names.len() != means.len() {
            let problem =
                format!("has {} values for {} names; pass one each", means.len(), names.len());
            return Err(Error::setting("means", problem));
        }
        let mut known = Self::new();
        for (row, (name, &mean)) in names.iter().zip(means).enumerate() {
            let (name, sd) = (name.as_ref(), covariance(row, row).sqrt());
            known = known.mean(name, mean).sd(name, sd);
            for (probability, z) in [(0.05, -Z95), (0.5, 0.0), (0.95, Z95)] {
                known = known.quantile(name, probability, mean + z * sd);
            }
            for (column, other) in names[..row].iter().enumerate() {
                known = known.covariance(other.as_ref(), name, covariance(row, column));
            }
        }
        Ok(known)
    }

    /// Adds a mean. The value must have a variance.
    pub fn mean(self, name: &str, mean: f64) -> Self {
        self.with(Statistic::Mean(name.into()), mean)
    }

    /// Adds a standard deviation. The value must have a fourth moment.
    pub fn sd(self, name: &str, sd: f64) -> Self {
        self.with(Statistic::Sd(name.into()), sd)
    }

    /// Adds a covariance. Both values must have fourth moments.
    pub fn covariance(self, first: &str, second: &str, covariance: f64) -> Self {
        self.with(Statistic::Covariance(first.into(), second.into()), covariance)
    }

    /// Adds a quantile: the value is at most `quantile` with this `probability`. This holds for
    /// any tail, however heavy.
    pub fn quantile(self, name: &str, probability: f64, quantile: f64) -> Self {
        self.with(Statistic::Quantile(name.into(), probability), quantile)
    }

    fn with(mut self, statistic: Statistic, value: f64) -> Self {
        self.facts.push((statistic, value));
        self
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        if self.facts.is_empty() {
            return Err(Error::setting(
                "known",
                "is empty; add a mean, sd, covariance or quantile",
            ));
        }
        let is_possible = |(statistic, value): &&(Statistic, f64)| match statistic {
            Statistic::Sd(_) => value.is_finite() && *value >= 0.0,
            Statistic::Quantile(_, share) => value.is_finite() && *share > 0.0 && *share < 1.0,
            _ => value.is_finite(),
        };
        self.facts.iter().find(|fact| !is_possible(fact)).map_or(Ok(()), |(statistic, value)| {
            let problem =
                format!("gives {value} as the {}, which is impossible", statistic.label());
            Err(Error::setting("known", problem))
        })
    }
}

impl Statistic {
    pub fn label(&self) -> String {
        match self {
            Self::Mean(name) => format!("mean of {name}"),
            Self::Sd(name) => format!("sd of {name}"),
            Self::Covariance(a, b) => format!("covariance of {a} and {b}"),
            Self::Quantile(name, share) => format!("{share} quantile of {name}"),
        }
    }

    /// The names that this reads; the same one twice, unless it is a covariance.
    pub fn names(&self) -> [&str; 2] {
        match self {
            Self::Mean(name) | Self::Sd(name) | Self::Quantile(name, _) => [name, name],
            Self::Covariance(a, b) => [a, b],
        }
    }
}
