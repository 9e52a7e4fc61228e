//! The domains of arguments and data: checked at build time where they are constant, and guarded
//! in the log density where they are not.

use faer::MatRef;

use crate::builder::{Expr, Problem};
use crate::graph::{NodeId, Shape};
use crate::linear_algebra::cholesky;
use crate::transform::UNIT_TOLERANCE;

/// The values that an argument or data may take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Domain {
    Real,
    Positive,
    NotNegative,
    Probability,
    Count,
    /// A whole number, or an infinite bound.
    CountBound,
    /// The side of a matrix, as a plain number.
    Size,
    Vector,
    PositiveVector,
    Simplex,
    Increasing,
    Covariance,
    Correlation,
    Factor,
    CorrelationFactor,
}

impl Domain {
    /// How many axes one value of the domain has.
    pub fn rank(self) -> usize {
        match self {
            Self::Vector | Self::PositiveVector | Self::Simplex | Self::Increasing => 1,
            Self::Covariance | Self::Correlation | Self::Factor | Self::CorrelationFactor => 2,
            _ => 0,
        }
    }

    /// 0 where `value` is in the domain's closure and `-inf` where not, or `None` if any breach
    /// makes the density NaN without help. The compiler drops the guards that it can prove.
    pub fn guard(self, value: Expr<'_>) -> Option<Expr<'_>> {
        let not_negative = || value.sibling(0.0).require_at_most(value);
        Some(match self {
            Self::Positive | Self::NotNegative | Self::Count => not_negative(),
            Self::Probability => not_negative() + value.require_at_most(1.0),
            Self::PositiveVector => not_negative().sum(),
            Self::Simplex => {
                let totals = (value.row_sums() - 1.0).abs().require_at_most(UNIT_TOLERANCE);
                not_negative().sum() + totals.sum()
            }
            Self::Increasing if value.shape().size() > 1 => {
                value.slice(..value.shape().size() - 1).require_at_most(value.slice(1..)).sum()
            }
            _ => return None,
        })
    }

    /// The first place at fault, and what is required there.
    fn breach(self, values: &[f64], shape: Shape) -> Option<(usize, &'static str)> {
        let each = |holds: &dyn Fn(usize, f64) -> bool, requirement| {
            let fault = values.iter().enumerate().position(|(index, &value)| !holds(index, value));
            fault.map(|index| (index, requirement))
        };
        if self == Self::CountBound {
            return each(&|_, value| value == value.floor(), "a whole number");
        }
        let (rows, _) = shape.as_row();
        let row = |index: usize| values[index % rows..].iter().step_by(rows);
        let is_diagonal = |index: usize| index % rows == index / rows;
        let is_one = |value: f64| (value - 1.0).abs() <= UNIT_TOLERANCE;
        let fault = values.iter().position(|value| !value.is_finite());
        fault.map(|index| (index, "finite")).or_else(|| match self {
            Self::Real | Self::Vector | Self::CountBound => None,
            Self::Positive | Self::PositiveVector => each(&|_, value| value > 0.0, "positive"),
            Self::NotNegative => each(&|_, value| value >= 0.0, "zero or more"),
            Self::Probability => each(&|_, value| (0.0..=1.0).contains(&value), "from 0 to 1"),
            Self::Count | Self::Size => {
                each(&|_, value| value == value as u64 as f64, "a whole number, zero or more")
            }
            Self::Simplex => Self::NotNegative.breach(values, shape).or_else(|| {
                each(
                    &|index, _| index >= rows || is_one(row(index).sum()),
                    "in a row that sums to 1",
                )
            }),
            Self::Increasing => each(
                &|index, value| index == 0 || values[index - 1] < value,
                "above the one before",
            ),
            Self::Covariance => {
                let matrix = MatRef::from_column_major_slice(values, rows, rows);
                let is_symmetric = |index: usize, value: f64| {
                    let (row, column) = (index % rows, index / rows);
                    let size =
                        matrix[(row, row)].abs().sqrt() * matrix[(column, column)].abs().sqrt();
                    (value - matrix[(column, row)]).abs() <= UNIT_TOLERANCE * size
                };
                each(&is_symmetric, "equal to its mirror image in a symmetric matrix").or_else(
                    || {
                        let fault = (0, "part of a positive definite matrix");
                        cholesky(matrix.to_owned()).is_none().then_some(fault)
                    },
                )
            }
            Self::Correlation => each(&|index, value| !is_diagonal(index) || is_one(value), "1")
                .or_else(|| Self::Covariance.breach(values, shape)),
            Self::Factor => each(&|index, value| !is_diagonal(index) || value > 0.0, "positive")
                .or_else(|| {
                    each(
                        &|index, value| index % rows >= index / rows || value == 0.0,
                        "0 above the diagonal",
                    )
                }),
            Self::CorrelationFactor => Self::Factor.breach(values, shape).or_else(|| {
                let has_unit_length = |index| is_one(row(index).map(|value| value * value).sum());
                each(&|index, _| index >= rows || has_unit_length(index), "in a row of length 1")
            }),
        })
    }
}

/// How a value must compare with a bound.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Relation {
    Above,
    AtLeast,
    Below,
    AtMost,
    Equal,
}

/// What must hold of a value, if it turns out not to depend on parameters.
#[derive(Clone, Debug)]
pub(crate) struct Check {
    /// The family and the argument, or a phrase and nothing.
    pub subject: (&'static str, &'static str),
    pub value: NodeId,
    pub rule: Rule,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Rule {
    Domain(Domain),
    /// The bound has the value's size, or size 1.
    Bound(Relation, NodeId),
}

impl Check {
    /// The check of the numbers that `value` and any bound came to.
    pub fn apply(&self, values: &[f64], shape: Shape, bounds: &[f64]) -> Result<(), Problem> {
        let fault = match self.rule {
            Rule::Domain(domain) => {
                domain.breach(values, shape).map(|(at, rule)| (at, rule.to_string()))
            }
            Rule::Bound(relation, _) => {
                values.iter().zip(bounds.iter().cycle()).enumerate().find_map(
                    |(index, (value, bound))| {
                        let (holds, phrase) = match relation {
                            Relation::Above => (value > bound, "above "),
                            Relation::AtLeast => (value >= bound, "at least "),
                            Relation::Below => (value < bound, "below "),
                            Relation::AtMost => (value <= bound, "at most "),
                            Relation::Equal => (value == bound, ""),
                        };
                        (!holds).then(|| (index, format!("{phrase}{bound}")))
                    },
                )
            }
        };
        fault.map_or(Ok(()), |(index, requirement)| {
            let subject = match self.subject {
                (phrase, "") => phrase.to_string(),
                (family, argument) => format!("the `{argument}` of {family}"),
            };
            Err(Problem::Value { subject, shape, index, value: values[index], requirement })
        })
    }
}
