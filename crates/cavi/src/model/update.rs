//! The coordinate updates. Each returns how far its factors moved, on a scale free of units.

use std::sync::Arc;

use tercet_model::conjugate::{ConjugateError, Matrix};
use tercet_model::linear_algebra::cholesky;
use tercet_model::{BuildError, LANES, Lanes};

use super::block::System;
use super::gaussian::dot;
use super::mixture::Component;
use super::plan::{Mixture, ONE, Plan, ScaleSet, Totals};
use super::scale::{Grid, NODES, Natural, Outcome, ScaleFactor};
use super::state::{MatrixFactor, State};
use super::vectors::{Precision, Vectors, view};
use crate::CaviError;
use crate::multivariate::relative_change;

/// A latent term starts with this share of the precision that its values have from the data.
const FIRST_SHRINKAGE: f64 = 0.1;
const MOST_HALVINGS: usize = 50;
const LEAST_DAMPING: f64 = 0.1;
/// Enough to cross the range of `f64` and then close in on a spike.
const MOST_GRIDS: usize = 40;

/// Why an update failed.
pub(super) enum Fault {
    /// The precision does not hold the Gaussian unknown at this place in a draw.
    Singular(usize),
    /// The factor of the unknown at this place has no finite integral.
    Improper(usize),
    /// Rounding or overflow defeated the updates.
    Numerical,
    Other(CaviError),
}

impl From<ConjugateError> for Fault {
    fn from(_: ConjugateError) -> Self {
        Self::Numerical
    }
}

impl From<BuildError> for Fault {
    fn from(error: BuildError) -> Self {
        Self::Other(error.into())
    }
}

pub(super) type Moved = Result<f64, Fault>;

impl Plan {
    /// The updates of one sweep, in order.
    pub const UPDATES: [fn(&Self, &mut State) -> Moved; 4] =
        [Self::update_labels, Self::update_reals, Self::update_precisions, Self::update_shares];

    pub fn sweep(&self, state: &mut State) -> Moved {
        Self::UPDATES.iter().try_fold(0.0, |moved: f64, update| Ok(moved.max(update(self, state)?)))
    }

    /// The messages to the Gaussian factor. At the start, unknown precisions are guessed from the
    /// data, children before parents, so that the fit does not depend on the units.
    fn system(&self, state: &State, is_first: bool) -> System {
        let (terms, mean) = (&self.terms, &state.reals.gaussian.mean);
        let mut system = System {
            precision: vec![0.0; self.family.pairs.len()],
            gradient: vec![0.0; mean.len()],
        };
        terms
            .linked
            .iter()
            .zip(&state.reals.sites)
            .for_each(|(term, sites)| term.send(sites, &mut system));
        let is_unknown = |monomial: usize| {
            is_first
                && terms.monomials[monomial]
                    .iter()
                    .any(|factor| state.scales[factor.0].is_unknown())
        };
        for is_observed in [true, false] {
            for term in
                terms.vectors.iter().rev().filter(|term| term.variances.is_some() == is_observed)
            {
                let is_guessed = match term.precision {
                    Precision::Scaled { monomial, .. } => is_unknown(monomial),
                    Precision::Wishart { .. } => is_first,
                };
                let guess = |row: usize| match &term.variances {
                    Some(variances) => variances[row].recip(),
                    None => term
                        .blocks
                        .iter()
                        .find_map(|block| block.held(row, &system))
                        .map_or(1.0, |held| FIRST_SHRINKAGE * held),
                };
                let precision = match is_guessed {
                    true => Matrix::from_diagonal(&(0..term.side).map(guess).collect::<Vec<_>>()),
                    false => self.precision(state, term).0,
                };
                term.send(&precision, mean, &state.summaries, &mut system);
            }
            for term in
                terms.squares.iter().rev().filter(|term| term.guess.is_some() == is_observed)
            {
                let guess = term.guess.unwrap_or_else(|| {
                    let unknown = term.blocks.iter().filter(|block| is_unknown(block.1));
                    let logs: Vec<f64> =
                        unknown.filter_map(|block| Some(block.0.held(0, &system)?.ln())).collect();
                    FIRST_SHRINKAGE * (logs.iter().sum::<f64>() / logs.len().max(1) as f64).exp()
                });
                for (block, monomial) in &term.blocks {
                    let precision =
                        if is_unknown(*monomial) { guess } else { self.mean(state, *monomial) };
                    block.send(&mut system, |row| (-precision * block.mean(row, mean), precision));
                }
            }
        }
        system
    }

    /// Takes a whole step of the Gaussian factor, which is exact if every term is normal.
    pub fn solve_reals(&self, state: &mut State, is_first: bool) -> Moved {
        let System { precision, gradient } = self.system(state, is_first);
        if !precision.iter().chain(&gradient).all(|value| value.is_finite()) {
            return Err(Fault::Numerical);
        }
        let new = self.family.update(&state.reals.gaussian, precision, gradient);
        let new = new.map_err(|index| Fault::Singular(self.terms.reals[index].0))?;
        let moved = new.distance(&state.reals.gaussian);
        state.reals = self.reals(new);
        Ok(moved)
    }

    /// With terms that are not normal, the step is halved until the ELBO does not fall.
    fn update_reals(&self, state: &mut State) -> Moved {
        if self.terms.linked.is_empty() {
            return self.solve_reals(state, false);
        }
        let (system, before) = (self.system(state, false), self.elbo(state));
        let sizes = state.reals.sites.iter().flatten().map(|site| site[0].abs()).sum::<f64>();
        let rounding = 64.0
            * f64::EPSILON
            * (sizes + before.abs() + self.terms.constant.abs() + self.family.dim as f64);
        let old = state.reals.gaussian.clone();
        // A whole step can swing about the optimum by less than the ELBO shows.
        let turn: Vec<f64> =
            (0..self.family.dim).map(|at| system.precision[at] / old.precision[at] - 1.0).collect();
        let (damping, last) = &mut state.damping;
        if dot(&turn, last) < -0.5 * dot(last, last) {
            *damping = (0.7 * *damping).max(LEAST_DAMPING);
        }
        *last = turn;
        let mut step = *damping;
        for _ in 0..MOST_HALVINGS {
            let blend = old
                .precision
                .iter()
                .zip(&system.precision)
                .map(|(old, new)| (1.0 - step) * old + step * new);
            let gradient = system.gradient.iter().map(|slope| step * slope).collect();
            if let Ok(new) = self.family.update(&old, blend.collect(), gradient) {
                state.reals = self.reals(new);
                if self.elbo(state) >= before - rounding {
                    return Ok(state.reals.gaussian.distance(&old) / step);
                }
            }
            step *= 0.5;
        }
        Err(Fault::Numerical)
    }

    /// Updates every scale and matrix, and with them the means that are tied to them.
    pub fn update_precisions(&self, state: &mut State) -> Moved {
        let (terms, mut totals) = (&self.terms, self.totals(state));
        let mut sums: Vec<_> =
            terms.matrices.iter().map(|matrix| (0.0, Matrix::zeros(matrix.prior.dim()))).collect();
        let mut add = |term: &Vectors, (count, scatter): (f64, Matrix)| match term.precision {
            Precision::Scaled { ref matrix, monomial, .. } => {
                totals.logs[monomial] += 0.5 * count * term.side as f64;
                totals.weights[monomial] += 0.5 * matrix.dot(&scatter);
            }
            Precision::Wishart { weight, number } => {
                sums[number].0 += count;
                sums[number].1.add_scaled(weight, &scatter);
            }
        };
        for term in terms
            .vectors
            .iter()
            .filter(|term| !matches!(term.precision, Precision::Scaled { monomial: ONE, .. }))
        {
            add(term, term.scatter(&state.reals.gaussian, &state.summaries, false));
        }
        // Integrating a tied mean out uses up one row.
        terms
            .ties
            .iter()
            .map(|tie| &terms.vectors[tie.term])
            .for_each(|term| add(term, (-1.0, Matrix::zeros(term.side))));

        let mut moved: f64 = 0.0;
        for ((matrix, factor), (count, scatter)) in
            terms.matrices.iter().zip(&mut state.matrices).zip(sums)
        {
            let new = MatrixFactor::from(matrix.prior.given(count, &scatter)?);
            moved = moved.max(relative_change(&factor.mean, &new.mean));
            *factor = new;
        }
        for set in &terms.scale_sets {
            moved = moved.max(self.update_scales(state, set, &totals)?);
        }
        if !terms.ties.is_empty() {
            self.update_reals(state)?;
        }
        Ok(moved)
    }

    fn natural(&self, state: &State, number: usize, totals: &Totals) -> Natural {
        let scale = &self.terms.scales[number];
        let mut natural = Natural { logarithm: 0.0, weights: vec![0.0; scale.powers.len()] };
        for &(monomial, power) in &scale.uses {
            natural.logarithm += totals.logs[monomial] * scale.powers[power];
            if totals.weights[monomial] != 0.0 {
                natural.weights[power] +=
                    totals.weights[monomial] * self.mean_without(state, monomial, Some(number));
            }
        }
        natural
    }

    /// Updates one variable's scales in turn. Those whose grids must move wait, so that their other
    /// terms can be evaluated together.
    fn update_scales(&self, state: &mut State, set: &ScaleSet, totals: &Totals) -> Moved {
        let mut pending: Vec<_> =
            set.scales.clone().map(|at| (at, state.scales[at].grid().cloned())).collect();
        let mut moved: f64 = 0.0;
        for _ in 0..MOST_GRIDS {
            let mut grids = Vec::new();
            for (number, grid) in pending {
                let (scale, natural) =
                    (&self.terms.scales[number], self.natural(state, number, totals));
                let weighted: Vec<usize> =
                    (0..scale.powers.len()).filter(|&at| natural.weights[at] != 0.0).collect();
                let outcome = match (&weighted[..], grid) {
                    (&[power], _)
                        if set.others.is_none() && scale.bounds == [0.0, f64::INFINITY] =>
                    {
                        scale.gamma(&natural, power).map_or(Outcome::Improper, Outcome::Fitted)
                    }
                    (_, Some(grid)) => scale.integrate(&natural, &grid),
                    (_, None) => Outcome::Moved(scale.first_grid()),
                };
                match outcome {
                    Outcome::Fitted(new) => {
                        moved = moved.max(scale_change(&state.scales[number], &new));
                        state.scales[number] = new;
                    }
                    Outcome::Moved(grid) => grids.push((number, grid)),
                    Outcome::Improper => return Err(Fault::Improper(scale.place)),
                }
            }
            if grids.is_empty() {
                return Ok(moved);
            }
            self.add_other_terms(set, &mut grids)?;
            pending =
                grids.into_iter().map(|(number, grid)| (number, Some(Arc::new(grid)))).collect();
        }
        Err(Fault::Numerical)
    }

    fn add_other_terms(
        &self,
        set: &ScaleSet,
        grids: &mut [(usize, Grid)],
    ) -> Result<(), BuildError> {
        let Some(mut others) = set.others.clone() else { return Ok(()) };
        let mut draws = vec![Lanes::splat(1.0); self.width];
        let mut results = vec![Lanes::ZERO; others.size()];
        for first in (0..NODES).step_by(LANES) {
            for (number, grid) in &*grids {
                draws[self.terms.scales[*number].place]
                    .0
                    .copy_from_slice(&grid.values[first..first + LANES]);
            }
            others.evaluate_batch(&draws, &mut results)?;
            for (number, grid) in &mut *grids {
                for terms in
                    results.iter().skip(*number - set.scales.start).step_by(set.scales.len())
                {
                    grid.base[first..]
                        .iter_mut()
                        .zip(terms.0)
                        .for_each(|(base, term)| *base += term);
                }
            }
        }
        Ok(())
    }

    pub fn update_shares(&self, state: &mut State) -> Moved {
        let new = self.shares(&self.exponents(state));
        let changes = state.shares.iter().zip(&new).map(|(old, new)| (old.0 / new.0).ln().abs());
        let moved = changes.fold(0.0, f64::max);
        state.shares = new;
        Ok(moved)
    }

    /// What each component's factors expect of a row.
    pub fn components(&self, state: &State, mixture: &Mixture) -> Result<Vec<Component>, Fault> {
        let component = |&(term, _, weight): &(usize, usize, _)| {
            let (term, gaussian) = (&self.terms.vectors[term], &state.reals.gaussian);
            let ((precision, ln_det), block) = (self.precision(state, term), &term.blocks[0]);
            let spread = Vectors::spread(block, gaussian);
            let blur =
                precision.dot(&Matrix::from_fn(term.side, |row, column| spread[(row, column)]));
            let lower = cholesky(view(&precision).to_owned()).ok_or(Fault::Numerical)?;
            Ok(Component {
                centre: (0..term.side).map(|row| block.mean(row, &gaussian.mean)).collect(),
                root: Matrix::from_fn(term.side, |row, column| lower[(row, column)]),
                constant: Self::mean_ln_probability(state, weight) + 0.5 * (ln_det - blur),
            })
        };
        mixture.components.iter().map(component).collect()
    }

    /// The labels move nothing but through the other factors, so this reports no change of its own.
    pub fn update_labels(&self, state: &mut State) -> Moved {
        state.label_entropy = 0.0;
        for mixture in &self.terms.mixtures {
            let (summaries, entropy) = mixture.rows.assign(&self.components(state, mixture)?, None);
            mixture
                .components
                .iter()
                .zip(summaries)
                .for_each(|(own, new)| state.summaries[own.1] = new);
            state.label_entropy += entropy;
        }
        Ok(0.0)
    }
}

fn scale_change(old: &ScaleFactor, new: &ScaleFactor) -> f64 {
    let changes = old.moments.iter().zip(&new.moments).map(|(old, new)| (old / new).ln().abs());
    changes.filter(|change| change.is_finite()).fold((old.mean_ln - new.mean_ln).abs(), f64::max)
}
