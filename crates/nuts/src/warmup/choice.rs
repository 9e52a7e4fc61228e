//! The choice among diagonal, low-rank and dense metrics, by predicted time for a draw.
//!
//! Times are fixed estimates in nanoseconds, never measured, so that draws do not depend on a clock.

/// The share of the predicted sampling time that one fit of the metric may take.
const FIT_BUDGET: f64 = 0.04;
/// The transitions that a run is expected to make.
const TRANSITIONS: f64 = 4000.0;
/// A richer metric must be predicted to save this factor, which covers the noise in its estimate.
const REQUIRED_GAIN: f64 = 1.1;
/// One multiply-add in a matrix product.
const MULTIPLY_ADD: f64 = 0.025;
/// The tree's passes over one coordinate in one step.
const TREE_COORDINATE: f64 = 0.8;
/// The most directions sought when not all of them are.
const SUBSPACE_LIMIT: usize = 64;

/// What sampling costs under the current metric.
pub(crate) struct Costs {
    /// One gradient of one chain.
    pub gradient: f64,
    /// Leapfrog steps for each transition.
    pub steps: f64,
    /// Whether each chain reads the metric on its own, which halves the speed of the products.
    pub is_spread: bool,
}

impl Costs {
    /// One leapfrog step with `rank` directions.
    fn step(&self, dim: usize, rank: usize) -> f64 {
        let products = if rank == dim { 2 } else { 4 };
        let (overhead, slowdown) = if self.is_spread { (8.0, 2.0) } else { (1.0, 1.0) };
        let metric = (products * rank.min(1)) as f64 * overhead
            + (products * dim * rank) as f64 * MULTIPLY_ADD * slowdown;
        self.gradient + 20.0 * slowdown + TREE_COORDINATE * dim as f64 + metric
    }

    /// Whether a fit of `size` directions to `draws` draws is within the budget.
    fn affords(&self, dim: usize, draws: usize, size: usize) -> bool {
        let (passes, size) = (if size == dim { 3.0 } else { 11.0 }, size as f64);
        let time = passes * (draws * dim) as f64 * size * MULTIPLY_ADD
            + (100.0 + 0.5 * size) * size * size;
        time <= FIT_BUDGET * TRANSITIONS * self.steps * self.step(dim, 0)
    }

    /// The draws that a fit of every direction needs, if the budget allows one.
    pub fn draws_for_dense(&self, dim: usize) -> Option<usize> {
        let draws = 2 * dim + 8;
        self.affords(dim, draws, dim).then_some(draws)
    }

    /// How many directions to seek: all `dim` if draws and time allow, and perhaps none.
    pub fn subspace(&self, dim: usize, draws: usize) -> usize {
        if dim > 1 && self.draws_for_dense(dim).is_some_and(|needed| draws >= needed) {
            return dim;
        }
        let sizes = std::iter::successors(Some(SUBSPACE_LIMIT), |size| Some(size / 2));
        sizes
            .take_while(|&size| size >= 4)
            .find(|&size| 2 * size <= dim && 8 * size <= draws && self.affords(dim, draws, size))
            .unwrap_or(0)
    }
}

/// A candidate direction, with the sums of squares of draws and gradients along it.
#[derive(Clone, Copy)]
pub(crate) struct Direction {
    pub index: usize,
    pub of_draws: f64,
    pub of_gradients: f64,
}

impl Direction {
    pub fn variance(&self) -> f64 {
        (self.of_draws / self.of_gradients).sqrt()
    }
}

/// The directions worth their cost, and the variance to give all others; `None` for none.
///
/// A trajectory must cross the widest direction, in steps that the narrow ones limit, so it takes
/// about `√(max λ)·(Σ λ⁻²)^¼` of them (Langmore, Dikovsky, Geraedts, Norgaard and Von Behren 2019).
pub(crate) fn choose(
    mut candidates: Vec<Direction>,
    dim: usize,
    totals: [f64; 2],
    costs: &Costs,
) -> Option<(Vec<Direction>, f64)> {
    if !candidates.iter().all(|direction| direction.variance().is_normal()) {
        return None;
    }
    let size = candidates.len();
    let bulk = if size == dim {
        candidates.sort_by(|a, b| a.variance().total_cmp(&b.variance()));
        candidates[dim / 2].variance()
    } else {
        let of_draws = totals[0] - candidates.iter().map(|each| each.of_draws).sum::<f64>();
        let of_gradients = totals[1] - candidates.iter().map(|each| each.of_gradients).sum::<f64>();
        Some((of_draws / of_gradients).sqrt()).filter(|bulk| bulk.is_normal())?
    };
    let extremity = |direction: &Direction| (direction.variance() / bulk).ln().abs();
    candidates.sort_by(|a, b| extremity(b).total_cmp(&extremity(a)));

    let time = |rank: usize| {
        let left = candidates[rank..].iter().map(|direction| direction.variance() / bulk);
        let widest = left.clone().fold(1.0, f64::max);
        let stiffness = (dim - size + rank) as f64 + left.map(|value| value.powi(-2)).sum::<f64>();
        widest.sqrt() * stiffness.sqrt().sqrt() * costs.step(dim, rank)
    };
    // The least extreme of a partial set stand in for the directions that were not found.
    let low_ranks = 1..=(if size == dim { dim / 2 } else { size * 3 / 4 });
    let times = low_ranks.chain((size == dim).then_some(dim)).map(|rank| (rank, time(rank)));
    let (rank, best) = times.min_by(|a, b| a.1.total_cmp(&b.1))?;
    let pays = best * REQUIRED_GAIN < time(0);
    candidates.truncate(rank);
    pays.then_some((candidates, bulk))
}
