//! Starting points: short climbs from dispersed points, each stopped where the most mass lies.
//!
//! The top of a climb can be a poor start: in a hierarchy the density grows without bound down the
//! funnel's neck. So, as in Pathfinder (Zhang, Carpenter, Gelman and Vehtari 2022), each point on
//! the way is scored by the mass of a normal approximation there. The score here is Laplace's, from
//! the diagonal of the inverse Hessian, which takes no further evaluations.

use rayon::prelude::*;

use crate::cavi::lbfgs::{Lbfgs, climb};
use crate::model::evaluate::{batch_width, catch_panic};
use crate::model::random::{Purpose, stream};
use crate::model::start::{find_start, random_point};
use crate::model::{LogDensity, Target};
use crate::nuts::{NutsError, Plan};

/// With fewer, one of two equal modes would be missed too often.
const LEAST_CLIMBS: usize = 16;
const EVALUATION_LIMIT: usize = 400;
/// A climb ends after this many moves that add little mass.
const PATIENCE: u32 = 6;
/// A climb that expects to gain less log density than this is at its top.
const ARRIVED: f64 = 0.02;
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
    let climbs =
        |first: usize| climb_from(&mut target.clone(), first..tried.min(first + width), plan);
    let results: Vec<_> = (0..tried).into_par_iter().step_by(width).map(climbs).collect();
    let (mut candidates, mut gradients) = (Vec::new(), 0);
    for result in results {
        let (found, evaluations) = result?;
        candidates.extend(found);
        gradients += evaluations;
    }
    let discarded = choose(candidates, plan);
    Ok(Search { gradients, tried, discarded })
}

/// Makes the climbs numbered `indices`, which share their batches.
fn climb_from(
    density: &mut dyn LogDensity,
    indices: std::ops::Range<usize>,
    plan: &Plan,
) -> Result<(Vec<Candidate>, u64), NutsError> {
    let first = indices.start % plan.chains;
    let chains = first..plan.chains.min(first + indices.len());
    let rng = |index: usize| stream(plan.seed, Purpose::Start, index as u64);
    let run = |density: &mut dyn LogDensity, points: Vec<Vec<f64>>| {
        let mut climbs: Vec<Lbfgs> = points.iter().cloned().map(Lbfgs::new).collect();
        let mut found: Vec<Candidate> = points.into_iter().map(Candidate::new).collect();
        let mut consider = |index: usize, climb: &Lbfgs| found[index].consider(climb);
        let evaluations =
            catch_panic(|| climb(density, &mut climbs, EVALUATION_LIMIT, &mut consider))
                .map_err(|source| NutsError::Density { chains: chains.clone(), source })?;
        let all_began = climbs.iter().all(|climb| climb.value().is_finite());
        Ok::<_, NutsError>((found, evaluations, all_began))
    };
    // Nearly always the first random points will do, and trying them in lanes is much the cheaper.
    let dim = density.dim();
    let points = indices.clone().map(|index| random_point(dim, 2.0, &mut rng(index))).collect();
    let (found, evaluations, all_began) = run(density, points)?;
    if all_began {
        return Ok((found, evaluations));
    }
    let points = indices.map(|index| {
        find_start(density, &mut rng(index))
            .map_err(|source| NutsError::Start { chain: index % plan.chains, source })
    });
    let points = points.collect::<Result<_, _>>()?;
    let (found, more, _) = run(density, points)?;
    Ok((found, evaluations + more))
}

/// Gives the plan the candidates that matter, and returns how many did not.
fn choose(mut candidates: Vec<Candidate>, plan: &mut Plan) -> usize {
    let (tried, dim) = (candidates.len(), candidates[0].point.len());
    candidates.sort_by(|a, b| b.log_mass.total_cmp(&a.log_mass));
    let least = candidates[0].log_mass - NEGLIGIBLE - dim as f64;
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
