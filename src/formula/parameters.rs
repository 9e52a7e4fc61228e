//! A regression's unknowns, with their priors and the units in which they are sampled.

use super::collinear::Measured;
use super::design::{Rows, mean_and_size, size_about};
use super::error::{refuse, suggestion};
use super::{Family, Prior, Priors};
use crate::Error;

/// The width of a default prior, in units of the response over units of the column.
const WIDTH: f64 = 2.5;

/// One unknown. Engines see `(value - origin) / unit`, so no start depends on the data's units.
#[derive(Clone, Debug)]
pub(super) struct Parameter {
    pub name: String,
    pub prior: Prior,
    pub is_default: bool,
    pub origin: f64,
    pub unit: f64,
}

/// The effects of one group term.
#[derive(Clone, Debug)]
pub(super) struct Group {
    /// Its factors, as `a:b`.
    pub name: String,
    /// Each column, and the sd of its effects.
    pub columns: Vec<(Measured, Parameter)>,
    pub correlation: Option<Parameter>,
}

impl Group {
    pub fn effect_name(&self, column: usize) -> String {
        format!("{}|{}", self.columns[column].0.column.name, self.name)
    }

    pub fn correlation_name(&self, earlier: usize, later: usize) -> String {
        format!("cor({},{})", self.columns[earlier].0.column.name, self.effect_name(later))
    }
}

/// Four digits, so that a printed prior is the one in use.
fn round(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

#[derive(Clone, Copy, PartialEq)]
enum Support {
    Real,
    Either,
    Correlation,
}

/// Makes parameters, each with its default prior or the user's.
pub(super) struct Chooser<'a> {
    priors: &'a Priors,
    /// The typical linear predictor, and its spread.
    origin: f64,
    unit: f64,
    /// Every name under which a prior could be set.
    keys: Vec<String>,
}

/// Names are compared without their spaces and backquotes.
fn is_same(left: &str, right: &str) -> bool {
    let plain = |name: &str| name.replace([' ', '`'], "");
    left == right
        || (plain(left) == plain(right)
            && !right.starts_with('`')
            && super::design::unreserved(right) == right)
}

impl<'a> Chooser<'a> {
    pub fn new(
        priors: &'a Priors,
        family: Family,
        response: &[f64],
        rows: &Rows,
        has_intercept: bool,
    ) -> Self {
        let (offset, total) =
            (rows.offset.as_deref().unwrap_or(&[0.0]), response.iter().sum::<f64>());
        let (origin, unit) = if family.is_continuous() {
            let rest: Vec<_> = response
                .iter()
                .zip(offset.iter().cycle())
                .map(|(value, offset)| value - offset)
                .collect();
            if has_intercept { mean_and_size(&rest) } else { (0.0, size_about(&rest, 0.0)) }
        } else if family.is_logistic() {
            let failures = rows.trials.iter().sum::<f64>() - total;
            (((total + 0.5) / (failures + 0.5)).ln() - mean_and_size(offset).0, 1.0)
        } else {
            let most = offset.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            let exposure: f64 = offset
                .iter()
                .cycle()
                .take(response.len())
                .map(|offset| (offset - most).exp())
                .sum();
            (((total + 0.5) / exposure).ln() - most, 1.0)
        };
        Self { priors, origin, unit, keys: Vec::new() }
    }

    /// Whether the response has a spread that priors can be scaled to.
    pub fn has_scale(&self) -> bool {
        self.unit.is_normal()
    }

    /// A continuous response less its offset, about its origin and of size 1.
    pub fn standardise(&self, response: &[f64], rows: &Rows) -> Vec<f64> {
        let offsets = rows.offset.as_deref().unwrap_or(&[0.0]).iter().cycle();
        let pairs = response.iter().zip(offsets);
        pairs.map(|(value, offset)| (value - offset - self.origin) / self.unit).collect()
    }

    /// `keys` go from the narrowest, which is the parameter's name.
    fn choose(
        &mut self,
        keys: &[&str],
        default: Prior,
        support: Support,
        unit: f64,
    ) -> Result<Parameter, Error> {
        self.keys.extend(keys.iter().map(|key| key.to_string()));
        let find = |key: &&str| self.priors.named.iter().rfind(|named| is_same(&named.0, key));
        let (name, chosen) = (keys[0], keys.iter().find_map(find).map(|named| named.1.clone()));
        let (is_default, prior) = (chosen.is_none(), chosen.unwrap_or(default));
        let wanted = match support {
            Support::Correlation if prior.lkj_shape().is_none() => "`lkj`",
            Support::Real if !prior.is_real() => "a prior on the whole line, such as `normal`",
            Support::Either if prior.lkj_shape().is_some() => "a prior on one number",
            _ => return Ok(Parameter { name: name.into(), prior, is_default, origin: 0.0, unit }),
        };
        Err(refuse(format!("`{name}` cannot have the prior `{prior}`; it takes {wanted}")))
    }

    fn unless_flat(&self, law: &'static str, arguments: &[f64]) -> Prior {
        if self.priors.is_flat { Prior::new("flat", &[]) } else { Prior::new(law, arguments) }
    }

    /// Its prior is scaled by what the other columns leave of its own, so it stays weak beside a
    /// near copy, as in an interaction with a calendar year.
    pub fn coefficient(&mut self, measured: &Measured) -> Result<Parameter, Error> {
        let keys = [measured.column.name.as_str(), &measured.column.term];
        if !measured.column.is_intercept {
            let default =
                self.unless_flat("normal", &[0.0, round(WIDTH * self.unit / measured.own_size)]);
            return self.choose(&keys, default, Support::Either, self.unit / measured.size);
        }
        // Rounded at the fourth digit of the width.
        let decimals = 3 - (WIDTH * self.unit).log10().floor() as i32;
        let digits =
            (self.origin.abs().log10().floor().max(-400.0) as i32 + decimals).clamp(0, 17) as usize;
        let location = format!("{:.digits$e}", self.origin).parse().unwrap_or(self.origin);
        let default = self.unless_flat("normal", &[location, round(WIDTH * self.unit)]);
        Ok(Parameter {
            origin: self.origin,
            ..self.choose(&keys, default, Support::Real, self.unit)?
        })
    }

    /// The family's own parameters.
    pub fn of_family(&mut self, family: Family) -> Result<Vec<Parameter>, Error> {
        let sigma =
            ("sigma", self.unless_flat("half_normal", &[round(WIDTH * self.unit)]), self.unit);
        let all = match family {
            Family::Gaussian => vec![sigma],
            Family::Student => vec![sigma, ("nu", Prior::new("gamma", &[2.0, 0.1]), 10.0)],
            Family::NegativeBinomial => vec![("shape", Prior::new("lognormal", &[1.0, 2.0]), 1.0)],
            _ => Vec::new(),
        };
        all.into_iter()
            .map(|(name, default, unit)| self.choose(&[name], default, Support::Either, unit))
            .collect()
    }

    pub fn group(
        &mut self,
        name: String,
        measured: Vec<Measured>,
        is_correlated: bool,
    ) -> Result<Group, Error> {
        let mut columns = Vec::new();
        for each in measured {
            let [own, term] =
                [&each.column.name, &each.column.term].map(|key| format!("sd({key}|{name})"));
            let default = Prior::new("half_normal", &[round(WIDTH * self.unit / each.own_size)]);
            let sd = self.choose(
                &[&own, &term, &format!("sd({name})"), "sd"],
                default,
                Support::Either,
                self.unit / each.size,
            )?;
            columns.push((each, sd));
        }
        let choose = || {
            self.choose(
                &[&format!("cor({name})"), "cor"],
                Prior::new("lkj", &[2.0]),
                Support::Correlation,
                1.0,
            )
        };
        let correlation = (is_correlated && columns.len() > 1).then(choose).transpose()?;
        Ok(Group { name, columns, correlation })
    }

    /// Refuses a prior that applied to nothing.
    pub fn finish(mut self) -> Result<(), Error> {
        self.keys.dedup();
        let unused = self
            .priors
            .named
            .iter()
            .find(|named| !self.keys.iter().any(|key| is_same(&named.0, key)));
        unused.map_or(Ok(()), |(name, _)| {
            Err(refuse(format!(
                "the model has no `{name}` to give a prior; {}",
                suggestion(name, &self.keys)
            )))
        })
    }
}
