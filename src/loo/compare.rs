//! Models in the order of their expected log predictive density.

use std::fmt;

use super::{Loo, total_and_error};
use crate::Error;

/// One model's line of a [`Ranking`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ranked {
    /// The model's name.
    pub name: String,
    /// Its expected log predictive density.
    pub elpd: f64,
    /// The standard error of that.
    pub se: f64,
    /// Its effective number of parameters.
    pub p_loo: f64,
    /// Its elpd less the best model's.
    pub elpd_diff: f64,
    /// The standard error of the difference, from the observations' paired differences.
    pub se_diff: f64,
    /// What stands against its estimate; nothing if that is reliable.
    pub doubts: Vec<String>,
}

/// Models from the best down. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Ranking(Vec<Ranked>);

/// Ranks named models, which must all be of the same observations in the same order.
pub fn compare<'a>(models: impl IntoIterator<Item = (&'a str, &'a Loo)>) -> Result<Ranking, Error> {
    let mut models: Vec<_> = models.into_iter().collect();
    models.sort_by(|a, b| b.1.elpd().total_cmp(&a.1.elpd()));
    let &(first, best) = models.first().ok_or_else(|| Error::setting("models", "is empty"))?;
    let rank = |&(name, loo): &(&str, &Loo)| {
        let is_other = matches!((&loo.outcomes, &best.outcomes), (Some(a), Some(b)) if a != b);
        if is_other || loo.observations.len() != best.observations.len() {
            return Err(Error::Unmatched(format!(
                "`{name}` and `{first}` are not of the same observations; compare models of the \
                 same outcomes, on the same scale and in the same order"
            )));
        }
        let pairs = loo.observations.iter().zip(&best.observations);
        let (elpd_diff, se_diff) = total_and_error(pairs.map(|(own, best)| own.elpd - best.elpd));
        let (name, doubts) = (name.to_owned(), loo.doubts());
        Ok(Ranked {
            name,
            elpd: loo.elpd(),
            se: loo.se(),
            p_loo: loo.p_loo(),
            elpd_diff,
            se_diff,
            doubts,
        })
    };
    models.iter().map(rank).collect::<Result<_, _>>().map(Ranking)
}

impl Ranking {
    /// The models, from the best down.
    pub fn models(&self) -> &[Ranked] {
        &self.0
    }
}

impl fmt::Display for Ranking {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width =
            self.0.iter().map(|model| model.name.chars().count()).max().unwrap_or(0).min(200);
        write!(formatter, "{:width$}", "")?;
        for title in ["elpd_diff", "se_diff", "elpd_loo", "se", "p_loo"] {
            write!(formatter, " {title:>10}")?;
        }
        for Ranked { name, elpd, se, p_loo, elpd_diff, se_diff, .. } in &self.0 {
            write!(formatter, "\n{:width$}", name.replace(char::is_control, " "))?;
            for number in [elpd_diff, se_diff, elpd, se, p_loo] {
                write!(formatter, " {number:>10.1}")?;
            }
        }
        for Ranked { name, doubts, .. } in &self.0 {
            doubts.iter().try_for_each(|doubt| write!(formatter, "\n- `{name}`: {doubt}"))?;
        }
        Ok(())
    }
}
