//! The metric that minimises Fisher divergence (Seyboldt, Carlson and Carpenter, arXiv:2603.18845).
//!
//! With `Cx` and `Cg` the covariances of draws and gradients, the inverse metric `S` solves
//! `S·Cg·S = Cx`. For a normal posterior that is its covariance exactly, wherever the draws lie.

use faer::{Mat, MatRef};
use rand::RngExt;
use tercet_model::linear_algebra::{cholesky, eigen, orthonormalise, product, solve_transposed};
use tercet_model::random::{Purpose, stream};

use super::choice::{Costs, Direction, choose};
use super::window::{Draws, moments};
use crate::whitening::Whitening;

/// Added to each covariance's diagonal, relative to it, so that rounding cannot make it singular.
const RIDGE: f64 = 1e-12;
/// With fewer draws than this for each dimension, scales come from draws held out from the
/// directions. A direction that is only noise then gets the scale of the rest, and is dropped.
const DRAWS_TO_TRUST: usize = 12;
/// Passes of subspace iteration. Each fit also starts from the last one's directions.
const SUBSPACE_PASSES: usize = 2;
/// The widest coordinates are narrowed by this factor for as long as most of its gain is kept.
const WIDTH_STEP: f64 = 1.15;
/// In fewer dimensions, or with a dense metric, that gains too little to be worth its risk.
const WIDENING_DIM: usize = 32;

/// The unregularised dense inverse metric for `draws` and their `gradients`, one in each column;
/// `None` if their shapes differ or their covariances are singular.
pub fn fisher_metric(draws: MatRef<'_, f64>, gradients: MatRef<'_, f64>) -> Option<Mat<f64>> {
    if draws.shape() != gradients.shape() || draws.ncols() <= draws.nrows() {
        return None;
    }
    let centred = |values: MatRef<'_, f64>| {
        let means: Vec<f64> = values.row_iter().map(|row| row.sum() / row.ncols() as f64).collect();
        Mat::from_fn(values.nrows(), values.ncols(), |row, draw| values[(row, draw)] - means[row])
    };
    solve(centred(draws).as_ref(), centred(gradients).as_ref(), 0.0)
}

/// `S = L⁻ᵀ (Lᵀ·Cx·L)^½ L⁻¹` with `Cg = L·Lᵀ`, from centred draws and gradients.
fn solve(draws: MatRef<'_, f64>, gradients: MatRef<'_, f64>, ridge: f64) -> Option<Mat<f64>> {
    let [of_draws, of_gradients] = [draws, gradients].map(|values| {
        let mut covariance = product(values, values.transpose());
        (0..values.nrows()).for_each(|index| covariance[(index, index)] *= 1.0 + ridge);
        covariance
    });
    let cholesky = cholesky(of_gradients)?;
    let factor = cholesky.as_ref();
    let inner = product(factor.transpose(), product(of_draws.as_ref(), factor).as_ref());
    let (values, mut root) = eigen(&inner)?;
    for (column, value) in root.col_iter_mut().zip(values) {
        let weight = value.sqrt().sqrt();
        column.iter_mut().for_each(|entry| *entry *= weight);
    }
    solve_transposed(factor, root.as_mut());
    Some(product(root.as_ref(), root.transpose())).filter(|metric| metric.is_all_finite())
}

/// Fits the diagonal, low-rank or dense metric that `costs` predict to be fastest.
pub(crate) fn fit(draws: &Draws, previous: &Whitening, costs: &Costs) -> Whitening {
    let (dim, count) = (draws.dim, draws.count());
    let (centre, of_draws) = moments(&draws.positions, dim);
    let (mean_gradient, of_gradients) = moments(&draws.gradients, dim);
    let usable = |scale: &f64| scale.is_normal();
    let scale: Vec<f64> = (0..dim)
        .map(|index| {
            // A constant gradient says nothing of the scale, and chains that never moved nothing
            // at all.
            let spread = of_draws[index].sqrt();
            let fisher = spread.sqrt() / of_gradients[index].sqrt().sqrt();
            [fisher, spread].into_iter().find(usable).unwrap_or(previous.scale[index])
        })
        .collect();
    let mut whitening = Whitening::diagonal(centre, scale);

    let size = costs.subspace(dim, count);
    if size > 0 {
        let standardise = |values: &[f64], means: &[f64], factors: &[f64]| {
            let mut scaled = values.to_vec();
            for draw in scaled.chunks_exact_mut(dim) {
                for ((value, mean), factor) in draw.iter_mut().zip(means).zip(factors) {
                    *value = (*value - mean) * factor;
                }
            }
            scaled
        };
        let inverse: Vec<f64> = whitening.scale.iter().map(|scale| scale.recip()).collect();
        let positions = standardise(&draws.positions, &whitening.centre, &inverse);
        let gradients = standardise(&draws.gradients, &mean_gradient, &whitening.scale);
        let sample = [draws.matrix(&positions), draws.matrix(&gradients)];
        add_directions(&mut whitening, sample, size, previous, costs);
    }
    if whitening.stretch.len() < dim && dim >= WIDENING_DIM {
        widen_slow_coordinates(&mut whitening, &of_draws, &of_gradients);
    }
    whitening
}

/// Fisher divergence splits a coordinate's misfit evenly: one that is too wide for the metric is as
/// much too stiff. But the widest coordinate alone sets how fast a chain mixes, while the step
/// depends on the stiffness of all together. So among many coordinates the few wide ones, such as
/// a hierarchy's scales, can be given more of their width at little cost to the step.
fn widen_slow_coordinates(whitening: &mut Whitening, of_draws: &[f64], of_gradients: &[f64]) {
    // Each coordinate's sd and that of its gradient, over those of the metric's normal.
    let (variances, precisions) =
        (whitening.diagonal_of_power(1.0), whitening.diagonal_of_power(-1.0));
    let ratios = |found: &[f64], assumed: Vec<f64>| -> Vec<f64> {
        found.iter().zip(assumed).map(|(found, assumed)| (found / assumed).sqrt()).collect()
    };
    let (widths, rates) = (ratios(of_draws, variances), ratios(of_gradients, precisions));
    let widest = widths.iter().copied().fold(0.0, f64::max);
    let factor = |width: f64, cap: f64| (width / cap).max(1.0);
    let steps = |cap: f64| {
        let rates = widths.iter().zip(&rates).map(|(&width, rate)| rate * factor(width, cap));
        cap * rates.map(|rate| rate.powi(4)).sum::<f64>().sqrt().sqrt()
    };
    let (mut cap, mut least) = (widest, steps(widest));
    while cap > WIDTH_STEP && steps(cap / WIDTH_STEP) < least * WIDTH_STEP.powf(-0.7) {
        cap /= WIDTH_STEP;
        least = steps(cap);
    }
    if cap < widest {
        whitening
            .scale
            .iter_mut()
            .zip(&widths)
            .for_each(|(scale, &width)| *scale *= factor(width, cap));
    }
}

/// Adds to a diagonal `whitening` those of `size` candidate directions that pay for themselves.
fn add_directions(
    whitening: &mut Whitening,
    sample: [MatRef<'_, f64>; 2],
    size: usize,
    previous: &Whitening,
    costs: &Costs,
) -> Option<()> {
    let (dim, count) = sample[0].shape();
    let held_out = if count >= DRAWS_TO_TRUST * dim { 0 } else { count / 4 };
    let training = sample.map(|values| values.subcols(0, count - held_out));
    let testing = sample.map(|values| values.get(.., (count - held_out) % count..));

    let vectors = if size == dim {
        eigen(&solve(training[0], training[1], RIDGE)?)?.1
    } else {
        let basis = subspace(training, size, previous.directions());
        let [draws, gradients] = training.map(|values| product(basis.transpose(), values));
        let rotation = eigen(&solve(draws.as_ref(), gradients.as_ref(), RIDGE)?)?.1;
        product(basis.as_ref(), rotation.as_ref())
    };
    let [draws, gradients] = testing.map(|values| product(values.transpose(), vectors.as_ref()));
    let candidates = (0..size).map(|index| Direction {
        index,
        of_draws: draws.col(index).squared_norm_l2(),
        of_gradients: gradients.col(index).squared_norm_l2(),
    });
    let totals = testing.map(|values| values.squared_norm_l2());
    let (chosen, rest) = choose(candidates.collect(), dim, totals, costs)?;
    for direction in chosen {
        whitening.directions.extend(vectors.col(direction.index).iter());
        whitening.stretch.push((direction.variance() / rest).sqrt());
    }
    whitening.scale.iter_mut().for_each(|scale| *scale *= rest.sqrt());
    Some(())
}

/// An orthonormal basis for the dominant eigenvectors of `Cx - Cg`, whose eigenvalues `λ - 1/λ`
/// are large for both the widest and the narrowest directions.
fn subspace(
    [draws, gradients]: [MatRef<'_, f64>; 2],
    size: usize,
    known: MatRef<'_, f64>,
) -> Mat<f64> {
    // The start only has to be in general position, so one fixed stream serves every run.
    let mut rng = stream(0, Purpose::Start, 0);
    let reused = known.ncols().min(size * 3 / 4);
    let mut basis = Mat::from_fn(draws.nrows(), size, |row, column| {
        if column < reused { known[(row, column)] } else { rng.random_range(-1.0..1.0) }
    });
    for _ in 0..SUBSPACE_PASSES {
        let [wide, narrow] = [draws, gradients]
            .map(|values| product(values, product(values.transpose(), basis.as_ref()).as_ref()));
        basis = orthonormalise(wide - narrow);
    }
    basis
}
