//! One path of Pathfinder (Zhang, Carpenter, Gelman and Vehtari 2022): the best of the normal
//! approximations that L-BFGS makes on its way up.

use faer::Mat;
use tercet_model::linear_algebra::{cholesky, orthonormalise, product};
use tercet_model::start::{check_start, find_start};

use super::Normal;
use super::mean_field::fixed_draws;
use super::settings::Settings;
use super::workers::{Worker, Workers};
use crate::Status;
use crate::approximation::{Task, task_stream};
use crate::error::Result;
use crate::lbfgs::{Lbfgs, Progress};

/// Pairs of draws for each ELBO. All of a path's candidates share them, so that chance favours none.
const PAIRS: usize = 8;
/// Long paths change slowly, so a candidate is taken when the path has grown by this share.
const SPACING: f64 = 1.15;
/// A path ends when it has gone on for this many moves, and as long again as it took to reach its
/// best ELBO, without a better one: it is heading down a funnel.
const PATIENCE: usize = 100;
/// A dip in log density this deep separates two modes.
const VALLEY: f64 = 1.0;
/// The model expects no gain along a wide direction until it has seen it, which takes a few moves.
const CALM_MOVES: usize = 6;

pub(super) struct Path {
    pub normal: Normal,
    pub elbo: f64,
    /// The best ELBO so far, after each move.
    pub trace: Vec<f64>,
    pub status: Status,
    /// The mode, if the path reached one.
    pub top: Option<Vec<f64>>,
}

/// The normal of the climb's quadratic model. Its precision is built by BFGS updates within the
/// span of the history, outside which it is the diagonal guess.
fn quadratic_model(climb: &Lbfgs) -> Option<Normal> {
    let scales: Vec<f64> = climb.variances()?.iter().map(|variance| variance.sqrt()).collect();
    let (dim, pairs) = (scales.len(), climb.pairs().collect::<Vec<_>>());
    let history = Mat::from_fn(dim, 2 * pairs.len(), |row, column| match pairs[column / 2] {
        (step, _) if column % 2 == 0 => step[row] / scales[row],
        (_, change) => change[row] * scales[row],
    });
    let basis = (history.ncols() < dim).then(|| orthonormalise(history.clone()));
    let within = basis.as_ref().map(|basis| product(basis.transpose(), history.as_ref()));
    let within = within.unwrap_or(history);
    let rank = within.nrows();
    let dot = |left: &[f64], right: &[f64]| left.iter().zip(right).map(|(a, b)| a * b).sum::<f64>();
    let mut precision = Mat::<f64>::identity(rank, rank);
    for pair in 0..pairs.len() {
        let (step, change) = (within.col_as_slice(2 * pair), within.col_as_slice(2 * pair + 1));
        let expected: Vec<f64> =
            (0..rank).map(|row| dot(precision.col_as_slice(row), step)).collect();
        let (seen, foreseen) = (dot(step, change), dot(step, &expected));
        precision = Mat::from_fn(rank, rank, |row, column| {
            precision[(row, column)] + change[row] * change[column] / seen
                - expected[row] * expected[column] / foreseen
        });
    }
    let factor = cholesky(precision).filter(Mat::is_all_finite)?;
    Some(Normal { mean: climb.peak(), scales, factor: Some(factor), basis })
}

fn follow(worker: &mut Worker, settings: &Settings, index: usize) -> Result<Path> {
    let (dim, mut rng) = (worker.density.dim(), task_stream(settings.seed, Task::Start, index));
    let start = match &settings.start {
        Some(start) => check_start(&mut *worker.density, start).map(|()| start.clone())?,
        None => find_start(&mut *worker.density, &mut rng)?,
    };
    let draws = fixed_draws(dim, PAIRS, &mut rng);
    let (mut climb, mut gradient) = (Lbfgs::new(start.clone()), vec![0.0; dim]);
    let mut path = Path {
        normal: Normal::diagonal(start, vec![1.0; dim]),
        elbo: f64::NEG_INFINITY,
        trace: Vec::new(),
        status: Status::Converged,
        top: None,
    };
    let (mut next, mut best_move, mut calm) = (1, 0, 0);
    loop {
        let value = worker.evaluate_one(climb.trial(), &mut gradient)?;
        let progress = climb.tell(value, &gradient);
        if progress == Progress::Searching {
            continue;
        }
        worker.control.tick()?;
        let (moves, rule) = (path.trace.len(), settings.rule);
        let gain = if climb.variances().is_some() { climb.expected_gain() } else { f64::INFINITY };
        calm = if gain < 0.5 * rule.tolerance * rule.tolerance { calm + 1 } else { 0 };
        let is_over = progress == Progress::Stuck || calm == CALM_MOVES;
        let is_late = moves >= rule.max_iterations;
        // Far below the top no candidate can win, and at it they no longer differ.
        let is_promising = gain > 0.01 && (gain < 10.0 * dim as f64 || !path.elbo.is_finite());
        let is_due = is_over || is_late || (moves >= next && is_promising);
        if let Some(normal) = is_due.then(|| quadratic_model(&climb)).flatten() {
            let mut points = draws.clone();
            normal.colour(&mut points);
            let elbo =
                worker.values(&points)?.iter().sum::<f64>() / (2 * PAIRS) as f64 + normal.entropy();
            let is_better = elbo.is_finite() && elbo > path.elbo;
            if is_better || !path.elbo.is_finite() {
                (path.normal, best_move) = (normal, moves);
            }
            if is_better {
                path.elbo = elbo;
            }
            next = (SPACING * moves as f64).ceil() as usize;
        }
        path.trace.push(path.elbo);
        if is_over {
            path.top = (gain < 0.01).then(|| climb.point().to_vec());
            // A start at the very top shows no curvature, and needs none.
            if path.normal.factor.is_none() && settings.start.is_none() {
                path.status = Status::Stalled;
            }
            return Ok(path);
        }
        if is_late {
            return Ok(Path { status: Status::IterationLimit, ..path });
        }
        if moves > PATIENCE + 2 * best_move && path.elbo.is_finite() {
            return Ok(path);
        }
    }
}

/// Follows `count` paths, and returns them with the best first.
pub(super) fn find_paths(
    workers: &mut Workers,
    settings: &Settings,
    count: usize,
) -> Result<Vec<Path>> {
    let count = if settings.start.is_some() { 1 } else { count };
    let mut paths = workers.map(count, &|worker, index| follow(worker, settings, index))?;
    paths.sort_by(|left, right| right.elbo.total_cmp(&left.elbo));
    Ok(paths)
}

/// Whether another path ended beyond a valley, at a mode that may hold a share of the mass.
pub(super) fn has_rival_mode(worker: &mut Worker, paths: &[Path]) -> Result<bool> {
    let best = &paths[0];
    for rival in paths[1..].iter().filter(|path| path.elbo > best.elbo - 5.0) {
        let (Some(top), Some(own)) = (&best.top, &rival.top) else { continue };
        let between = |step: u8| {
            top.iter().zip(own).map(move |(from, to)| from + (to - from) * f64::from(step) / 7.0)
        };
        let values = worker.values(&(0..8).flat_map(between).collect::<Vec<_>>())?;
        if values.iter().any(|value| *value < values[0].min(values[7]) - VALLEY) {
            return Ok(true);
        }
    }
    Ok(false)
}
