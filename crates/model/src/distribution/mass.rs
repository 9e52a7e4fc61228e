//! The probability between two bounds, which truncation and censoring need.

use std::f64::consts::LN_2;

use super::law::{Bounds, intersect};
use super::{Family, Law};
use crate::builder::{Builder, Expr, Problem, log_sum_exp};
use crate::graph::Shape;

impl Law {
    /// `ln P(lower ≤ X ≤ upper)`
    pub(super) fn log_mass<'m>(&self, builder: &'m Builder, bounds: Bounds<'m>) -> Expr<'m> {
        match self {
            Self::Basic { family, arguments } => {
                family.log_mass(builder, &family.arguments_of(builder, arguments), bounds)
            }
            Self::Truncated(base, own) => {
                let own = builder.bounds(*own);
                base.log_mass(builder, intersect(own, bounds)) - base.log_mass(builder, own)
            }
            Self::Mixture { weights, components } if !components.is_empty() => {
                let masses = components.iter().map(|component| component.log_mass(builder, bounds));
                weighted(builder.handle(*weights), masses.collect())
            }
            _ => builder
                .fail(Problem::Unsupported("truncate or censor before anything but mixing".into())),
        }
    }
}

impl Family {
    /// As [`Law::log_mass`], from the arguments in the form that the family's functions take.
    pub(super) fn log_mass<'m>(
        &self,
        builder: &'m Builder,
        arguments: &[Expr<'m>],
        bounds: Bounds<'m>,
    ) -> Expr<'m> {
        if self.draw.is_none() {
            return builder.value(0.0);
        }
        let Some(log_tail) = self.log_tail else {
            return builder.fail(Problem::Unsupported(format!(
                "{} cannot be truncated or censored",
                self.name
            )));
        };
        let support = (self.support)(arguments);
        let tail = |x: Expr<'m>, is_upper: bool| {
            let (at_bottom, at_top) =
                if is_upper { (0.0, f64::NEG_INFINITY) } else { (f64::NEG_INFINITY, 0.0) };
            let bottom = support.lower.map_or(x.sibling(f64::NEG_INFINITY), |lower| {
                lower - f64::from(support.is_discrete)
            });
            let inside = x.less(support.upper.unwrap_or(x.sibling(f64::INFINITY)));
            bottom
                .less(x)
                .select(inside.select(log_tail(x, arguments, is_upper), at_top), at_bottom)
        };
        match (bounds[0].map(|lower| lower - f64::from(support.is_discrete)), bounds[1]) {
            (None, None) => builder.value(0.0),
            (Some(lower), None) => tail(lower, true),
            (None, Some(upper)) => tail(upper, false),
            (Some(lower), Some(upper)) => {
                // The difference of the smaller tails keeps its digits.
                let above_lower = tail(lower, true);
                let is_high = above_lower.less(-LN_2);
                let larger = is_high.select(above_lower, tail(upper, false));
                let smaller = is_high.select(tail(upper, true), tail(lower, false));
                // A mixture's component may have no mass there at all.
                let between = larger + (smaller - larger).ln_1m_exp();
                smaller.less(larger).select(between, f64::NEG_INFINITY)
            }
        }
    }
}

/// `ln Σ weight·e^term`
pub(super) fn weighted<'m>(weights: Expr<'m>, mut terms: Vec<Expr<'m>>) -> Expr<'m> {
    for (index, term) in terms.iter_mut().enumerate() {
        let is_by_row = matches!(weights.shape(), Shape::Matrix(..));
        *term += if is_by_row { weights.column(index) } else { weights.at(index) }.ln();
    }
    log_sum_exp(&terms)
}
