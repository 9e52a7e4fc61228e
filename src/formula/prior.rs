//! Priors, and how users write them.

use std::fmt;
use std::str::FromStr;

use super::error::{refuse, suggestion};
use crate::Error;
use crate::model::Expr;
use crate::model::distribution::{
    Cauchy, Distribution, Exponential, Flat, Gamma, HalfCauchy, HalfNormal, HalfStudentT,
    InverseGamma, Laplace, LogNormal, Normal, StudentT,
};

/// Each law and its arguments. All but a `location` must be positive.
const LAWS: [(&str, &[&str]); 13] = [
    ("flat", &[]),
    ("normal", &["location", "sd"]),
    ("student_t", &["degrees", "location", "scale"]),
    ("cauchy", &["location", "scale"]),
    ("laplace", &["location", "scale"]),
    ("half_normal", &["sd"]),
    ("half_student_t", &["degrees", "scale"]),
    ("half_cauchy", &["scale"]),
    ("exponential", &["rate"]),
    ("gamma", &["shape", "rate"]),
    ("inv_gamma", &["shape", "scale"]),
    ("lognormal", &["location", "sd"]),
    ("lkj", &["shape"]),
];
/// The laws before this one are on the whole line.
const FIRST_POSITIVE: usize = 5;

/// A prior, parsed from and printed as text such as `normal(0, 2.5)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Prior {
    law: &'static str,
    arguments: Vec<f64>,
}

impl FromStr for Prior {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, rest) = text.trim().split_once('(').unwrap_or((text, ")"));
        let plain = |name: &str| name.trim().to_lowercase().replace(['_', '-'], "");
        let &(law, roles) =
            LAWS.iter().find(|law| plain(law.0) == plain(name)).ok_or_else(|| {
                refuse(format!(
                    "there is no prior `{}`; {}",
                    name.trim(),
                    suggestion(name.trim(), &LAWS.map(|law| law.0))
                ))
            })?;
        let cells = rest.strip_suffix(')').map(|rest| rest.trim().split_terminator(','));
        let numbers: Option<Vec<f64>> =
            cells.and_then(|cells| cells.map(|cell| cell.trim().parse().ok()).collect());
        let is_valid = |(value, role): (&f64, &&str)| {
            value.is_finite() && (*value > 0.0 || *role == "location")
        };
        match numbers {
            Some(arguments)
                if arguments.len() == roles.len() && arguments.iter().zip(roles).all(is_valid) =>
            {
                Ok(Self { law, arguments })
            }
            _ => Err(refuse(format!(
                "`{text}` is no prior; write `{law}({})` with numbers, all positive but a location",
                roles.join(", ")
            ))),
        }
    }
}

impl fmt::Display for Prior {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = |value: &f64| match value.abs() {
            0.0 | 1e-4..1e12 => format!("{value}"),
            _ => format!("{value:e}"),
        };
        let arguments: Vec<_> = self.arguments.iter().map(number).collect();
        match arguments.is_empty() {
            true => formatter.write_str(self.law),
            false => write!(formatter, "{}({})", self.law, arguments.join(", ")),
        }
    }
}

impl Prior {
    pub(super) fn new(law: &'static str, arguments: &[f64]) -> Self {
        Self { law, arguments: arguments.to_vec() }
    }

    pub(super) fn is_flat(&self) -> bool {
        self.law == "flat"
    }

    pub(super) fn is_real(&self) -> bool {
        LAWS[..FIRST_POSITIVE].iter().any(|law| law.0 == self.law)
    }

    pub(super) fn lkj_shape(&self) -> Option<f64> {
        (self.law == "lkj").then(|| self.arguments[0])
    }

    /// The law of `(value + shift) / unit`. Only a law on the whole line may be shifted.
    pub(super) fn scaled<'m>(
        &self,
        shift: Expr<'m>,
        unit: f64,
        is_positive: bool,
    ) -> Distribution<'m> {
        let place = |location: f64| (shift + location) / unit;
        let law = match (self.law, &self.arguments[..], is_positive) {
            ("half_normal", &[sd], _) | ("normal", &[0.0, sd], true) => {
                return HalfNormal::new(sd / unit);
            }
            ("half_student_t", &[degrees, scale], _)
            | ("student_t", &[degrees, 0.0, scale], true) => {
                return HalfStudentT::new(degrees, scale / unit);
            }
            ("half_cauchy", &[scale], _) | ("cauchy", &[0.0, scale], true) => {
                return HalfCauchy::new(scale / unit);
            }
            ("exponential", &[rate], _) => return Exponential::with_rate(rate * unit),
            ("gamma", &[shape, rate], _) => return Gamma::with_rate(shape, rate * unit),
            ("inv_gamma", &[shape, scale], _) => {
                return InverseGamma::with_scale(shape, scale / unit);
            }
            ("lognormal", &[location, sd], _) => return LogNormal::new(location - unit.ln(), sd),
            ("normal", &[location, sd], _) => Normal::new(place(location), sd / unit),
            ("student_t", &[degrees, location, scale], _) => {
                StudentT::new(degrees, place(location), scale / unit)
            }
            ("cauchy", &[location, scale], _) => Cauchy::new(place(location), scale / unit),
            ("laplace", &[location, scale], _) => Laplace::new(place(location), scale / unit),
            (.., true) => return Flat::positive(),
            _ => Flat::new(),
        };
        if is_positive { law.above(0.0) } else { law }
    }
}

/// The priors that replace the defaults. Of two that apply to a value, the one that names it more
/// narrowly wins, and then the later.
///
/// ```
/// let priors = tercet::formula::Priors::default().with("flat")?.with("x = normal(0, 1)")?;
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Priors {
    pub(super) is_flat: bool,
    pub(super) named: Vec<(String, Prior)>,
}

impl Priors {
    /// Adds `flat`, for flat coefficients and a flat residual sd, or `NAME = PRIOR`. The name is
    /// that of a reported value or of a term, or `sd` or `cor` for all of those.
    pub fn with(mut self, setting: &str) -> Result<Self, Error> {
        match setting.rsplit_once(['=', '~']) {
            Some((name, prior)) => self.named.push((name.trim().into(), prior.parse()?)),
            None if setting.trim() == "flat" => self.is_flat = true,
            None => {
                return Err(refuse(format!(
                    "`{setting}` names no term; write `flat`, or for example `x=normal(0, 1)`"
                )));
            }
        }
        Ok(self)
    }
}
