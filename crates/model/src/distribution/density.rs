//! From a law to its log density as an expression, and the checks that go with it.

use super::check::{Relation, Rule};
use super::law::{Bounds, batch_shape};
use super::mass::weighted;
use super::real::NORMAL;
use super::{Check, Domain, Event, Law, OnScale, Support};
use crate::builder::{Builder, Expr, Problem, common_shape};
use crate::graph::{NodeId, Op, Role, Shape, Standardised, Whole};

const DATA: (&str, &str) = ("the data", "");

/// A variable's terms of the log density, and what to check once its data is known.
pub(crate) struct Expansion {
    pub log_density: NodeId,
    pub checks: Vec<Check>,
    /// The log density under each component of the outermost mixture.
    pub components: Vec<NodeId>,
}

struct Expander<'m> {
    builder: &'m Builder,
    checks: Vec<Check>,
    /// `-inf` where parameters put an argument outside its domain. It is kept apart from the
    /// density, where another component of a mixture would hide it.
    guard: Expr<'m>,
    components: Vec<NodeId>,
}

impl Law {
    pub(crate) fn expand(&self, value: Expr<'_>, role: Role) -> Expansion {
        let builder = value.builder;
        let (checks, components) = (Vec::new(), Vec::new());
        let mut expander = Expander { builder, checks, guard: builder.value(0.0), components };
        let support = self.support(builder);
        if let Some(message) = self.flaw(role, support.event, true) {
            builder.fail(Problem::Unsupported(message.to_string()));
        }
        let is_series = matches!(self, Self::HiddenMarkov { .. });
        let log_density = expander.check_shape(self, value, support.event).unwrap_or_else(|| {
            let density = expander.density(self, value);
            // After the arguments' own checks, which explain more than those on what follows.
            expander.check_support(value, support, role);
            density + if is_series { expander.guard.sum() } else { expander.guard }
        });
        let terms = if is_series {
            Shape::Scalar
        } else {
            batch_shape(value.shape(), support.event.rank())
        };
        let Expander { checks, components, .. } = expander;
        Expansion { log_density: log_density.expand(terms).node, checks, components }
    }

    /// Why these wrappers do not go together, if they do not.
    fn flaw(&self, role: Role, event: Event, is_outermost: bool) -> Option<&'static str> {
        Some(match self {
            Self::Censored(..) | Self::ZeroInflated(..) if role == Role::Parameter => {
                "a parameter cannot be censored or zero-inflated"
            }
            Self::ZeroInflated(..) if event != Event::Scalar => {
                "only a distribution on single values can be zero-inflated"
            }
            Self::Ordered(_) if !matches!(event, Event::Scalar | Event::Vector) => {
                "only a distribution on single values or real vectors can be ordered"
            }
            Self::Ordered(_) if !is_outermost => "`ordered` must be applied last",
            Self::HiddenMarkov { .. } if !is_outermost => "a hidden Markov model must be outermost",
            _ => return self.parts().iter().find_map(|part| part.flaw(role, event, false)),
        })
    }

    /// The location and scale of a parameter's coordinates, and the law of what they leave.
    pub(crate) fn standardise(&self, standard: Expr<'_>) -> Option<Standardised> {
        let Self::Basic { family, arguments } = self else { return None };
        let density = match family.location_scale? {
            OnScale::Plain => family.log_density,
            OnScale::Log => NORMAL.log_density,
        };
        let mut arguments = family.arguments_of(standard.builder, arguments);
        let [location, scale] = [(2, 0.0), (1, 1.0)].map(|(from_end, neutral)| {
            let place = arguments.len() - from_end;
            std::mem::replace(&mut arguments[place], standard.sibling(neutral))
                .align(standard.shape())
        });
        let log_density =
            density(standard, &arguments) + standard.sibling(0.0).require_at_most(scale);
        let [location, scale, standard, log_density] =
            [location, scale, standard, log_density].map(|e| e.node);
        Some(Standardised { location, scale, standard, log_density })
    }
}

impl<'m> Expander<'m> {
    /// The stand-in for a failure if the value's shape does not fit the law.
    fn check_shape(&self, law: &Law, value: Expr<'m>, event: Event) -> Option<Expr<'m>> {
        let mut batches = Vec::new();
        let side = law.extent(self.builder, &mut batches);
        let batch = batch_shape(value.shape(), event.rank());
        let wanted = match (event.rank(), value.shape()) {
            (1, shape) if shape == Shape::Scalar || shape.as_row().1 != side => {
                format!("rows of {side}")
            }
            (2, shape) if shape != Shape::Matrix(side, side) || side == 0 => {
                Shape::Matrix(side, side).to_string()
            }
            _ => {
                let fits = |shape: &Shape| {
                    common_shape(&[*shape, batch]).is_ok_and(|joint| joint.size() == batch.size())
                };
                let odd = batches.into_iter().find(|shape| !fits(shape))?;
                let message =
                    format!("the distribution's arguments make {odd}, but the variable is {batch}");
                return Some(self.builder.fail(Problem::Shape(message)));
            }
        };
        Some(value.misfit("this distribution", wanted))
    }

    fn check(&mut self, subject: (&'static str, &'static str), value: Expr<'m>, rule: Rule) {
        self.checks.push(Check { subject, value: value.node, rule });
    }

    fn check_bound(
        &mut self,
        subject: &'static str,
        value: Expr<'m>,
        relation: Relation,
        bound: Expr<'m>,
    ) {
        let shape = common_shape(&[value.shape(), bound.shape()]).unwrap_or(value.shape());
        self.check(
            (subject, ""),
            value.expand(shape),
            Rule::Bound(relation, bound.align(shape).node),
        );
    }

    /// Checks an argument if it is fixed, and guards it if not.
    fn argument(&mut self, subject: (&'static str, &'static str), value: Expr<'m>, domain: Domain) {
        match (domain, value.shape()) {
            (Domain::Vector, _) | (_, Shape::Vector(1..)) if domain.rank() == 1 => {}
            (Domain::PositiveVector | Domain::Simplex, Shape::Matrix(_, 1..)) => {}
            _ if domain.rank() == 1 => {
                value.misfit(&format!("`{}`", subject.1), "a vector");
                return;
            }
            _ if domain.rank() == 2 => drop(value.side(&format!("`{}`", subject.1))),
            _ => {}
        }
        self.check(subject, value, Rule::Domain(domain));
        let is_settled =
            value.constant().is_some() || domain == Domain::Simplex && value.is_simplex();
        if !is_settled && let Some(guard) = domain.guard(value) {
            self.guard += guard;
        }
    }

    /// Checks the bounds, and data against them. Guards what parameters may break.
    fn check_support(&mut self, value: Expr<'m>, support: Support<'m>, role: Role) {
        if let (Some(lower), Some(upper), false) =
            (support.lower, support.upper, support.is_discrete)
        {
            self.check_bound("the upper bound", upper, Relation::Above, lower);
        }
        if let Some(degrees) = support.degrees {
            let least = value.sibling(value.shape().as_row().0 as f64 - 1.0);
            self.check_bound("the `degrees`", degrees, Relation::Above, least);
            self.guard += least.require_at_most(degrees);
        }
        if role == Role::Parameter {
            for bound in [support.lower, support.upper].into_iter().flatten() {
                self.check(("a parameter's bound", ""), bound, Rule::Domain(Domain::Real));
            }
            return;
        }
        let domain = match support.event {
            _ if support.is_discrete => Domain::Count,
            Event::Simplex => Domain::Simplex,
            Event::Covariance => Domain::Covariance,
            Event::Correlation => Domain::Correlation,
            Event::CorrelationFactor => Domain::CorrelationFactor,
            _ => Domain::Real,
        };
        self.check(DATA, value, Rule::Domain(domain));
        if domain == Domain::Simplex {
            self.check(DATA, value, Rule::Domain(Domain::Positive));
        }
        if let Some(total) = support.total {
            self.check_bound("the total count", value.row_sums(), Relation::Equal, total);
        }
        if let Some(lower) = support.lower {
            let relation = if support.is_open[0] { Relation::Above } else { Relation::AtLeast };
            self.check_bound(DATA.0, value, relation, lower);
            self.guard += lower.require_at_most(value);
        }
        if let Some(upper) = support.upper {
            let relation = if support.is_open[1] { Relation::Below } else { Relation::AtMost };
            self.check_bound(DATA.0, value, relation, upper);
            self.guard += value.require_at_most(upper);
        }
    }

    /// The density of a value that is known to be in the support.
    fn density(&mut self, law: &Law, x: Expr<'m>) -> Expr<'m> {
        let builder = self.builder;
        match law {
            Law::Basic { family, arguments } => {
                for (&node, &(name, domain)) in arguments.iter().zip(family.arguments) {
                    self.argument((family.name, name), builder.handle(node), domain);
                }
                (family.log_density)(x, &family.arguments_of(builder, arguments))
            }
            Law::Truncated(base, bounds) => {
                let bounds = self.limits(base, *bounds);
                self.density(base, x) - base.log_mass(builder, bounds)
            }
            Law::Censored(base, bounds) => {
                let [lower, upper] = self.limits(base, *bounds);
                let mut density = self.density_anywhere(base, x);
                if let Some(lower) = lower {
                    density =
                        lower.less(x).select(density, base.log_mass(builder, [None, Some(x)]));
                }
                upper.map_or(density, |upper| {
                    x.less(upper).select(density, base.log_mass(builder, [Some(x), None]))
                })
            }
            Law::ZeroInflated(base, zero) => {
                let zero = builder.handle(*zero);
                self.argument(("a zero inflation", "probability"), zero, Domain::Probability);
                let drawn = self.density_anywhere(base, x) + (-zero).ln_1p();
                let is_discrete = base.support(builder).is_discrete;
                x.select(drawn, if is_discrete { drawn.log_add_exp(zero.ln()) } else { zero.ln() })
            }
            Law::Ordered(base) => {
                let Shape::Vector(length) = x.shape() else {
                    return x.misfit("`ordered`", "a vector");
                };
                self.check(DATA, x, Rule::Domain(Domain::Increasing));
                let mut batches = Vec::new();
                let is_alike = base.extent(builder, &mut batches) == 0
                    && batches.iter().all(|s| s.size() == 1);
                let orders = if is_alike && base.is_proper() {
                    libm::lgamma(length as f64 + 1.0)
                } else {
                    0.0
                };
                self.density(base, x) + orders / length.max(1) as f64
            }
            Law::Mixture { weights, components } => {
                let weights = builder.handle(*weights);
                if weights.shape().as_row().1 != components.len() || components.is_empty() {
                    return weights
                        .misfit("`weights`", format_args!("{} values", components.len()));
                }
                self.argument(("Mixture", "weights"), weights, Domain::Simplex);
                let densities: Vec<_> =
                    components.iter().map(|each| self.density_anywhere(each, x)).collect();
                self.components = densities.iter().map(|density| density.node).collect();
                weighted(weights, densities)
            }
            Law::HiddenMarkov { initial, transition, emissions } => self.hidden_markov(
                builder.handle(*initial),
                builder.handle(*transition),
                emissions,
                x,
            ),
        }
    }

    fn limits(&mut self, base: &Law, bounds: [Option<NodeId>; 2]) -> Bounds<'m> {
        let bounds = self.builder.bounds(bounds);
        if let [Some(lower), Some(upper)] = bounds {
            self.check_bound("the upper bound", upper, Relation::AtLeast, lower);
        }
        if base.support(self.builder).is_discrete {
            for bound in bounds.into_iter().flatten() {
                self.check(("a count's bound", ""), bound, Rule::Domain(Domain::CountBound));
            }
        }
        bounds
    }

    /// The density of a value that another component may have made: `-inf` outside the support.
    fn density_anywhere(&mut self, law: &Law, x: Expr<'m>) -> Expr<'m> {
        let (support, mut density) = (law.support(self.builder), self.density(law, x));
        if let Some(total) = support.total {
            self.check_bound("the total count", x.row_sums(), Relation::Equal, total);
        }
        let sides = [support.lower.map(|lower| (lower, x)), support.upper.map(|upper| (x, upper))];
        for (side, is_open) in sides.into_iter().zip(support.is_open) {
            density = match side {
                Some((small, large)) if is_open => {
                    small.less(large).select(density, f64::NEG_INFINITY)
                }
                Some((small, large)) => large.less(small).select(f64::NEG_INFINITY, density),
                None => density,
            };
        }
        density
    }

    fn hidden_markov(
        &mut self,
        initial: Expr<'m>,
        transition: Expr<'m>,
        emissions: &[Law],
        x: Expr<'m>,
    ) -> Expr<'m> {
        let states = emissions.len();
        if initial.shape() != Shape::Vector(states) || states == 0 {
            return initial.misfit("`initial`", Shape::Vector(states));
        }
        if transition.shape() != Shape::Matrix(states, states) {
            return transition.misfit("`transition`", Shape::Matrix(states, states));
        }
        let steps = batch_shape(x.shape(), emissions[0].support(self.builder).event.rank());
        let Shape::Vector(length) = steps else {
            return x.misfit("a hidden Markov model", "a series");
        };
        self.argument(("HiddenMarkov", "initial"), initial, Domain::Simplex);
        self.argument(("HiddenMarkov", "transition"), transition, Domain::Simplex);
        let mut arguments = vec![initial, transition];
        arguments.extend(emissions.iter().map(|each| self.density_anywhere(each, x).expand(steps)));
        let size = crate::compile::hidden_markov_size(states, length);
        self.builder.node(Op::Whole(Whole::HiddenMarkov), &arguments, Shape::Vector(size)).at(0)
    }
}
