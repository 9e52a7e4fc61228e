//! Draws all the variables that are jointly Gaussian given the rest.
//!
//! Every method draws a Newton step from the current values, with the gradient taken from
//! residuals, so data far from zero costs no digits.

mod collapsed;
mod design;
mod gram;
mod system;

use std::sync::Arc;

use rand::RngExt;
use rustc_hash::FxHashMap;
use tercet_model::conjugate::{Cholesky, SparseCholesky};
use tercet_model::random::Stream;
use tercet_model::structure::{Base, Factor, Products, Series, Unknown};

use super::context::{Context, is_flat};
use super::live::Live;
use super::rows::Spread;
use crate::draw::normal;
use crate::{Block, GibbsError, State, Variable};
pub(super) use collapsed::with_parameters;
use gram::Gram;
use system::System;

/// A monomial that has no coordinate of the block.
const NONE: u32 = u32::MAX;
/// A factor with more entries than this, and many times those of its matrix, costs more than
/// conjugate gradients do.
const SMALL_FACTOR: usize = 1 << 18;
const MOST_FILL: usize = 10;

/// Whether `unknown` is Gaussian given the rest, jointly with a `group` that already is.
pub(super) fn can_join(context: &Context<'_>, unknown: &Unknown, group: &[usize]) -> bool {
    let own = unknown.variable;
    unknown.terms.iter().all(|&term| {
        is_flat(&context.structure.terms[term], own)
            || context.rows(term).is_some_and(|rows| {
                rows.residual.is_affine(|other| other == own || group.binary_search(&other).is_ok())
                    && !rows.spread_form().involves(own)
                    && !rows.has_in_latent(own)
            })
    })
}

/// The draw for far more coordinates than rows needs proper priors, so a few variables with flat
/// ones are drawn apart.
pub(super) fn split_wide(context: &Context<'_>, group: Vec<usize>) -> Vec<Vec<usize>> {
    let terms = &context.structure.terms;
    let has_flat_prior = |unknown: &&Unknown| {
        unknown.terms.iter().any(|&term| is_flat(&terms[term], unknown.variable))
    };
    let (flat, proper): (Vec<_>, Vec<_>) =
        context.unknowns(&group).into_iter().partition(has_flat_prior);
    let [flat, proper]: [Vec<usize>; 2] =
        [flat, proper].map(|part| part.iter().map(|unknown| unknown.variable).collect());
    let is_wide =
        || parts(context, &proper).is_some_and(|(all, at)| design::is_wide(&all, at.len()));
    if !flat.is_empty() && !proper.is_empty() && is_wide() {
        vec![flat, proper]
    } else {
        vec![group]
    }
}

/// One term's part of the block.
#[derive(Clone)]
struct Part {
    term: usize,
    live: Live,
    /// Each monomial's coordinate, and the monomial without it.
    coordinates: Arc<[u32]>,
    multipliers: Products,
    slopes: Vec<f64>,
}

/// The parts, and each coordinate's place in the state.
fn parts(context: &Context<'_>, group: &[usize]) -> Option<(Vec<Part>, Vec<usize>)> {
    let (mut places, mut firsts) = (Vec::new(), FxHashMap::default());
    for unknown in context.unknowns(group) {
        firsts.insert(unknown.variable, (places.len(), unknown.places.start));
        places.extend(unknown.places.clone());
    }
    let coordinate = |factor: &Factor| match factor.base {
        Base::Value { variable, place } => {
            firsts.get(&variable).map(|(first, start)| (first + place - start) as u32)
        }
        Base::Function { .. } => None,
    };
    let terms = &context.structure.terms;
    let part = |term: usize| {
        let rows = context.rows(term)?;
        let monomials = rows.residual.monomials.iter();
        Some(Part {
            term,
            live: Live::new(rows),
            coordinates: monomials
                .map(|own| own.iter().find_map(coordinate).unwrap_or(NONE))
                .collect(),
            multipliers: Products::with_factors(&rows.residual, |own| coordinate(own).is_none()),
            slopes: vec![0.0; rows.residual.monomials.len()],
        })
    };
    let own = context.terms_of(group).into_iter();
    let own = own.filter(|&term| !is_flat(&terms[term], terms[term].variable));
    Some((own.map(part).collect::<Option<_>>()?, places))
}

impl Part {
    /// Adds noise to the pulls whose covariance is their precision, so that solving for the mean
    /// gives a draw (Papandreou and Yuille 2010).
    fn perturb(&mut self, rng: &mut Stream) -> Result<(), GibbsError> {
        let Live { rows, scales, weights, pulls, .. } = &mut self.live;
        if let Spread::Diagonal(_) = rows.spread {
            pulls.iter_mut().zip(weights).for_each(|(pull, own)| *pull += own.sqrt() * normal(rng));
            return Ok(());
        }
        let matrix: Vec<_> = scales.chunks_exact(rows.side).take(rows.side).collect();
        let root = Cholesky::new("precision matrix", &matrix)?;
        for (pulls, weight) in pulls.chunks_exact_mut(rows.side).zip(weights) {
            for column in (0..rows.side).map(|column| root.lower().column(column)) {
                let noise = *weight * normal(rng);
                pulls.iter_mut().zip(column).for_each(|(pull, entry)| *pull += noise * entry);
            }
        }
        Ok(())
    }

    fn add_gradient(&mut self, gradient: &mut [f64]) {
        let (rows, slopes) = (&*self.live.rows, &mut self.slopes);
        let form = &rows.residual;
        slopes.fill(0.0);
        for run in &rows.runs {
            // Summing down a run's columns keeps each sum in a register.
            let places = rows.places(run.start);
            let pulls = &self.live.pulls[run.start * rows.side..run.end * rows.side];
            for side in 0..rows.side {
                let entry = run.start * rows.side + side;
                for place in form.starts[entry]..form.starts[entry + 1] {
                    let column = form.coefficients[place..].iter().step_by(places.len());
                    let products = pulls[side..].iter().step_by(rows.side).zip(column);
                    slopes[form.columns[place] as usize] +=
                        products.map(|(pull, weight)| pull * weight).sum::<f64>();
                }
            }
        }
        let all = self.coordinates.iter().zip(self.multipliers.values()).zip(&*slopes);
        for ((&coordinate, multiplier), slope) in all.filter(|each| *each.0.0 != NONE) {
            gradient[coordinate as usize] -= multiplier * slope;
        }
    }
}

#[derive(Clone)]
enum Method {
    Cholesky(SparseCholesky),
    /// For a factor that would fill in, as with large crossed effects.
    Iterative,
    /// For far more coordinates than rows.
    Wide,
    /// One coordinate at a time, with each one's bounds and whether they are ordered.
    Truncated(Arc<[[f64; 2]]>, bool),
}

#[derive(Clone)]
pub(super) struct GaussianBlock {
    draws: Vec<Variable>,
    reads: Vec<Variable>,
    name: Arc<str>,
    places: Arc<[usize]>,
    /// The variables whose coordinates are their levels, and the first of those.
    series: Vec<(Series, usize)>,
    parts: Vec<Part>,
    grams: Vec<Gram>,
    system: System,
    method: Method,
    /// Whether the factor is sound, once it is known and cannot change.
    settled: Option<bool>,
    /// The gradient, and then the step.
    vector: Vec<f64>,
}

impl GaussianBlock {
    /// For a `group` that is jointly Gaussian. `None` if it is too large.
    pub fn new(context: &Context<'_>, group: &[usize]) -> Option<Self> {
        let (parts, places) = parts(context, group)?;
        let (dim, first) = (places.len(), context.structure.unknown(group[0])?);
        let is_bounded = !first.is_between(f64::NEG_INFINITY, f64::INFINITY);
        let is_wide = !is_bounded && design::is_wide(&parts, dim);
        let mut pairs = system::Pairs::new(dim);
        let grams = parts.iter().filter(|_| !is_wide).map(|part| Gram::new(part, &mut pairs));
        let grams = grams.collect::<Option<_>>()?;
        let limit = SMALL_FACTOR.max(MOST_FILL * pairs.list.len());
        let method = match (is_bounded, is_wide) {
            (true, _) => Method::Truncated(first.bounds[..].into(), first.is_ordered),
            (_, true) => Method::Wide,
            _ => SparseCholesky::new(dim, &pairs.list, limit)
                .map_or(Method::Iterative, Method::Cholesky),
        };
        let names: Vec<&str> = group.iter().take(5).map(|&number| context.name(number)).collect();
        let series = context.structure.series.iter().filter_map(|series| {
            Some((series.clone(), places.binary_search(&series.places.start).ok()?))
        });
        Some(Self {
            series: series.collect(),
            draws: context.handles(group),
            reads: context.reads(&context.terms_of(group), group),
            name: names.join("`, `").into(),
            places: places.into(),
            parts,
            grams,
            system: System::new(dim, pairs.list),
            method,
            settled: None,
            vector: vec![0.0; dim],
        })
    }

    fn refresh(&mut self, state: &State) -> Result<(), GibbsError> {
        self.parts.iter_mut().try_for_each(|part| {
            part.multipliers.evaluate(state.values());
            part.live.refresh(state)
        })
    }

    /// Sums the gradient and the precision.
    fn assemble(&mut self) {
        self.vector.fill(0.0);
        self.parts.iter_mut().for_each(|part| part.add_gradient(&mut self.vector));
        if self.settled.is_none() {
            self.system.entries.fill(0.0);
            for (gram, part) in self.grams.iter_mut().zip(&self.parts) {
                gram.add(part, &mut self.system.entries);
            }
        }
    }

    fn take_step(&mut self, state: &mut State) {
        for (series, first) in &self.series {
            series.difference(&mut self.vector[*first..][..series.places.len()]);
        }
        let values = state.values_mut();
        self.places.iter().zip(&self.vector).for_each(|(&place, step)| values[place] += step);
    }

    /// Leaves the step in `vector`; `None` if the conditional is improper.
    fn draw_step(&mut self, state: &State, rng: &mut Stream) -> Option<()> {
        if let Method::Wide = self.method {
            return design::solve_wide(&self.parts, &mut self.vector, || normal(rng)).map(drop);
        }
        self.assemble();
        let Self { parts, system, vector, places, .. } = self;
        match &mut self.method {
            Method::Cholesky(factor) => {
                let is_sound = self.settled.unwrap_or_else(|| factor.refactor(&system.entries));
                self.settled = self.reads.is_empty().then_some(is_sound);
                if is_sound {
                    factor.solve_with(vector, || normal(rng));
                    return Some(());
                }
                // Which draw is made depends only on what the block is given, so each is valid.
                design::draw_by_rotations(parts, vector, rng).or_else(|| {
                    system.draw_each(vector, rng, |_, _| [f64::NEG_INFINITY, f64::INFINITY])
                })
            }
            Method::Truncated(bounds, is_ordered) => {
                let values = &state.values()[places[0]..][..places.len()];
                system.draw_each(vector, rng, |index, steps| {
                    let [mut lower, mut upper] = bounds[index];
                    if *is_ordered {
                        lower = index.checked_sub(1).map_or(lower, |at| values[at] + steps[at]);
                        upper = values.get(index + 1).copied().unwrap_or(upper);
                    }
                    [lower - values[index], upper - values[index]]
                })
            }
            _ => system.solve(vector),
        }
    }
}

impl Block for GaussianBlock {
    fn description(&self) -> String {
        let method = match &self.method {
            Method::Cholesky(factor) if factor.is_dense() => "dense Cholesky",
            Method::Cholesky(_) => "sparse Cholesky",
            Method::Iterative => "conjugate gradients",
            Method::Wide => "the method for more coefficients than rows",
            Method::Truncated(..) => return "truncated Gaussian draws".into(),
        };
        match self.places.len() {
            1 => "Gaussian draw".into(),
            dim => format!("Gaussian draw of {dim} values by {method}"),
        }
    }

    fn draws(&self) -> Vec<Variable> {
        self.draws.clone()
    }

    fn reads(&self) -> Vec<Variable> {
        self.reads.clone()
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        self.refresh(state)?;
        if let Method::Iterative = self.method {
            self.parts.iter_mut().try_for_each(|part| part.perturb(rng))?;
        }
        self.draw_step(state, rng)
            .ok_or_else(|| GibbsError::Improper { name: self.name.to_string() })?;
        self.take_step(state);
        let values = state.values_mut();
        if let Method::Truncated(bounds, _) = &self.method {
            for (&place, &[lower, upper]) in self.places.iter().zip(&**bounds) {
                values[place] = values[place].max(lower).min(upper);
            }
        }
        Ok(())
    }

    /// Every other chain starts away from the data, so that a mode where a wide noise explains them
    /// cannot go unseen.
    fn disperse(
        &mut self,
        state: &mut State,
        chain: usize,
        rng: &mut Stream,
    ) -> Result<(), GibbsError> {
        if chain.is_multiple_of(2) || matches!(self.method, Method::Truncated(..)) {
            return self.update(state, rng);
        }
        self.places
            .iter()
            .for_each(|&place| state.values_mut()[place] = rng.random_range(-2.0..2.0));
        Ok(())
    }
}
