//! Starting points: short climbs from dispersed points, each stopped where the most mass lies.
//!
//! The top of a climb can be a poor start: in a hierarchy the density grows without bound down the
//! funnel's neck. So, as in Pathfinder (Zhang, Carpenter, Gelman and Vehtari 2022), each point on
//! the way is scored by the mass of a normal approximation there. The score here is Laplace's, from
//! the diagonal of the inverse Hessian, which takes no further evaluations.

use std::ops::Range;

use rayon::prelude::*;

use crate::cavi::lbfgs::{Lbfgs, climb};
use crate::model::evaluate::{batch_width, catch_panic};
use crate::model::random::{Purpose, stream};
use crate::model::start::{find_start, random_point};
use crate::model::{LogDensity, Target};
use crate::nuts::{NutsError, Plan};

/// With fewer, one of two equal modes would be missed too often.
const LEAST_CLIMBS: usize = 16;
/// In more dimensions, the first points stay as far from the origin as in this many. Thousands of
/// widely scattered effects fit so badly that a climb shrinks their scale to nothing, and stalls.
const DISPERSED_DIM: f64 = 32.0;
const EVALUATION_LIMIT: usize = 400;
/// A climb ends after this many moves that add little mass.
const PATIENCE: u32 = 6;
/// A climb that expects to gain less log density than this pauses; below the second, it is over.
const ARRIVED: f64 = 0.02;
const AT_TOP: f64 = 1e-7;
/// A region this far below the best in log mass, plus one for each dimension to cover the score's
/// error, holds no draw of any run.
const NEGLIGIBLE: f64 = 15.0;

/// What the search cost and found.
#[derive(Default)]
pub(super) struct Search {
    pub gradients: u64,
    pub tried: usize,
    pub discarded: usize,
}

/// The best point of one climb.
struct Candidate {
    point: Vec<f64>,
    /// Empty until the climb has seen curvature.
    variances: Vec<f64>,
    log_mass: f64,
    /// The log mass after the last real gain, and the moves since.
    mark: f64,
    idle_moves: u32,
}

impl Candidate {
    fn new(point: Vec<f64>) -> Self {
        let unknown = f64::NEG_INFINITY;
        Self { point, variances: Vec::new(), log_mass: unknown, mark: unknown, idle_moves: 0 }
    }

    /// Takes note of a move, and says whether the climb should go on.
    fn consider(&mut self, climb: &Lbfgs) -> bool {
        let Some(variances) = climb.variances() else { return true };
        let log_mass = climb.value() + 0.5 * sum_of_logs(variances);
        if log_mass > self.log_mass {
            self.log_mass = log_mass;
            self.point.copy_from_slice(climb.point());
            variances.clone_into(&mut self.variances);
        }
        self.idle_moves += 1;
        if log_mass > self.mark + 0.5 + 0.05 * variances.len() as f64 {
            (self.mark, self.idle_moves) = (log_mass, 0);
        }
        self.idle_moves < PATIENCE && climb.expected_gain() > ARRIVED
    }
}

/// `Σ ln value`, with one logarithm for as many values as their product allows.
fn sum_of_logs(values: &[f64]) -> f64 {
    let logs = values.chunks(16).map(|chunk| match chunk.iter().product::<f64>() {
        product if product.is_normal() => product.ln(),
        _ => chunk.iter().map(|value| value.ln()).sum(),
    });
    logs.sum()
}

/// Fills in the plan's starts and its first guess of the variances.
pub(super) fn find<T: Target>(target: &T, plan: &mut Plan) -> Result<Search, NutsError> {
    let (tried, width) = (plan.chains.max(LEAST_CLIMBS), batch_width(target));
    let start = |first: usize| {
        let mut density = target.clone();
        let party = Party::set_out(&mut density, first..tried.min(first + width), plan)?;
        Ok((density, party))
    };
    // Collected in order, so that the same failure is reported at any thread count.
    let parties: Vec<_> = (0..tried).into_par_iter().step_by(width).map(start).collect();
    let mut parties = parties.into_iter().collect::<Result<Vec<_>, NutsError>>()?;

    // A climb that paused far below the best has not shown that its region is negligible.
    let least = least_mass(parties.iter().flat_map(|(_, party)| &party.found));
    if parties.iter().flat_map(|(_, party)| &party.found).any(|each| each.log_mass < least) {
        let resume = |(density, party): &mut (T, Party)| party.climb(density, Some(least));
        let results: Vec<_> = parties.par_iter_mut().map(resume).collect();
        results.into_iter().collect::<Result<(), _>>()?;
    }
    let gradients = parties.iter().map(|(_, party)| party.evaluations).sum();
    let discarded = choose(parties.into_iter().flat_map(|(_, party)| party.found).collect(), plan);
    Ok(Search { gradients, tried, discarded })
}

/// The log mass below which a region does not matter.
fn least_mass<'a>(candidates: impl Iterator<Item = &'a Candidate>) -> f64 {
    let lowered = candidates.map(|each| each.log_mass - NEGLIGIBLE - each.point.len() as f64);
    lowered.fold(f64::NEG_INFINITY, f64::max)
}

/// Climbs that share their batches.
struct Party {
    /// The chains to name in a failure.
    chains: Range<usize>,
    climbs: Vec<Lbfgs>,
    found: Vec<Candidate>,
    evaluations: u64,
}

impl Party {
    /// Makes the climbs numbered `indices`.
    fn set_out(
        density: &mut dyn LogDensity,
        indices: Range<usize>,
        plan: &Plan,
    ) -> Result<Self, NutsError> {
        let first = indices.start % plan.chains;
        let chains = first..plan.chains.min(first + indices.len());
        let rng = |index: usize| stream(plan.seed, Purpose::Start, index as u64);
        let from = |density: &mut dyn LogDensity, points: Vec<Vec<f64>>| {
            let climbs = points.iter().cloned().map(Lbfgs::new).collect();
            let found = points.into_iter().map(Candidate::new).collect();
            let mut party = Self { chains: chains.clone(), climbs, found, evaluations: 0 };
            party.climb(density, None).map(|()| party)
        };
        // Nearly always the first random points will do, and trying them in lanes is much cheaper.
        let dim = density.dim();
        let radius = 2.0 * (DISPERSED_DIM / dim as f64).sqrt().min(1.0);
        let party = from(
            density,
            indices.clone().map(|index| random_point(dim, radius, &mut rng(index))).collect(),
        )?;
        if party.climbs.iter().all(|climb| climb.value().is_finite()) {
            return Ok(party);
        }
        let points = indices.map(|index| {
            find_start(density, &mut rng(index))
                .map_err(|source| NutsError::Start { chain: index % plan.chains, source })
        });
        let points = points.collect::<Result<_, _>>()?;
        from(density, points)
    }

    /// Climbs while that adds mass quickly; or, given a log mass to `reach`, takes those below it
    /// on until they reach it or their top.
    fn climb(&mut self, density: &mut dyn LogDensity, reach: Option<f64>) -> Result<(), NutsError> {
        let is_due = |each: &Candidate| reach.is_none_or(|reach| each.log_mass < reach);
        let (mut climbs, mut found): (Vec<_>, Vec<_>) =
            self.climbs.iter_mut().zip(&mut self.found).filter(|(_, each)| is_due(each)).unzip();
        let mut goes_on = |index: usize, climb: &Lbfgs| {
            let is_gaining = found[index].consider(climb);
            reach.map_or(is_gaining, |_| is_due(found[index]) && climb.expected_gain() > AT_TOP)
        };
        self.evaluations +=
            catch_panic(|| climb(density, &mut climbs, EVALUATION_LIMIT, &mut goes_on))
                .map_err(|source| NutsError::Density { chains: self.chains.clone(), source })?;
        Ok(())
    }
}

/// Gives the plan the candidates that matter, and returns how many did not.
fn choose(mut candidates: Vec<Candidate>, plan: &mut Plan) -> usize {
    let (tried, dim) = (candidates.len(), candidates[0].point.len());
    candidates.sort_by(|a, b| b.log_mass.total_cmp(&a.log_mass));
    let least = least_mass(candidates.iter());
    // A climb that saw no curvature has shown nothing about its region.
    candidates.retain(|each| each.log_mass >= least || each.variances.is_empty());
    let discarded = tried - candidates.len();

    let known = || candidates.iter().filter(|each| !each.variances.is_empty());
    let count = known().count();
    let mut column = Vec::with_capacity(count);
    let medians = (0..dim).map(|index| {
        column.clear();
        column.extend(known().map(|each| each.variances[index]));
        if count == 0 { 1.0 } else { *column.select_nth_unstable_by(count / 2, f64::total_cmp).1 }
    });
    let variances: Vec<f64> = medians.collect();

    // With fewer chains than candidates, each takes the point farthest from those taken, so that
    // separate modes all get a chain and R-hat can see them.
    if plan.chains < candidates.len() {
        let mut distances = vec![f64::INFINITY; candidates.len()];
        for taken in 1..plan.chains {
            for index in taken..candidates.len() {
                let pairs = candidates[index].point.iter().zip(&candidates[taken - 1].point);
                let terms =
                    pairs.zip(&variances).map(|((a, b), variance)| (a - b).powi(2) / variance);
                distances[index] = distances[index].min(terms.sum());
            }
            let rest = taken..candidates.len();
            let farthest = rest.max_by(|&a, &b| distances[a].total_cmp(&distances[b]));
            candidates.swap(taken, farthest.unwrap_or(taken));
            distances.swap(taken, farthest.unwrap_or(taken));
        }
    }
    plan.starts = candidates.into_iter().take(plan.chains).map(|each| each.point).collect();
    plan.variances = Some(variances);
    discarded
}
