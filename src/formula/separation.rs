//! Finds coefficients along which the likelihood of a discrete response rises without end
//! (Albert and Anderson 1984).

use faer::{Accum, Mat};

use super::collinear::{BLOCK_ROWS, Measured, standardised};
use super::design::Rows;
use crate::model::linear_algebra::{cholesky, multiply_into, product, solve_transposed};

const MOST_STEPS: usize = 40;
/// A row counts as unmoved by a direction if it moves by less than this share of the most moved.
const UNMOVED: f64 = 1e-6;

/// The columns that separate the rows. A row's side is 1 if it can only gain from a higher
/// predictor, -1 if from a lower, and otherwise 0.
pub(super) fn separating<'a>(
    columns: &'a [Measured],
    rows: &Rows,
    sides: &[f64],
) -> Vec<&'a Measured> {
    if columns.is_empty() {
        return Vec::new();
    }
    let has_intercept = columns.iter().any(|each| each.column.is_intercept);
    let (mut values, is_one_sided) =
        (vec![0.0; sides.len()], sides.iter().all(|&side| side != 0.0 && side == sides[0]));
    let alone = columns.iter().filter(|each| {
        if is_one_sided && has_intercept {
            return each.column.is_intercept;
        }
        rows.write(&each.column, 0..sides.len(), &mut values);
        [1.0, -1.0].into_iter().any(|sign| {
            let pairs = || values.iter().zip(sides).map(|(value, side)| (sign * value, *side));
            let below = pairs()
                .filter(|pair| pair.1 <= 0.0)
                .fold(f64::NEG_INFINITY, |most, pair| most.max(pair.0));
            let above = pairs()
                .filter(|pair| pair.1 >= 0.0)
                .fold(f64::INFINITY, |least, pair| least.min(pair.0));
            let is_constant = each.column.parts.is_empty();
            !is_constant && below <= above && (has_intercept || (below..=above).contains(&0.0))
        })
    });
    let alone: Vec<_> = alone.collect();
    if !alone.is_empty() {
        return alone;
    }
    let Some(direction) = runaway(columns, rows, sides) else { return Vec::new() };
    let most = direction.norm_max();
    let moved = columns.iter().zip(direction.col_as_slice(0));
    moved.filter(|pair| pair.1.abs() > UNMOVED.sqrt() * most).map(|pair| pair.0).collect()
}

/// Newton's method on a logistic regression of the sides. It converges unless they are separated,
/// and then either its position or its step soon proves that they are.
fn runaway(columns: &[Measured], rows: &Rows, sides: &[f64]) -> Option<Mat<f64>> {
    let width = columns.len();
    // The position, and the last step.
    let mut state = Mat::<f64>::zeros(width, 2);
    for count in 0..MOST_STEPS {
        let (mut curvature, mut slope) = (Mat::zeros(width, width), Mat::zeros(width, 1));
        let (mut most, mut worst) = ([0.0_f64; 2], [0.0_f64; 2]);
        for (number, sides) in sides.chunks(BLOCK_ROWS).enumerate() {
            let block = standardised(columns, rows, number * BLOCK_ROWS, sides.len());
            let moves = product(block.as_ref(), state.as_ref());
            for (which, (row, side)) in
                (0..2).flat_map(|which| sides.iter().enumerate().map(move |row| (which, row)))
            {
                let change = moves[(row, which)];
                most[which] = most[which].max(change.abs());
                worst[which] =
                    worst[which].max(if *side == 0.0 { change.abs() } else { -side * change });
            }
            let fitted: Vec<_> =
                moves.col_as_slice(0).iter().map(|odds| (0.5 * odds).tanh()).collect();
            let residuals = Mat::from_fn(sides.len(), 1, |row, _| sides[row] - fitted[row]);
            let weighted = Mat::from_fn(sides.len(), width, |row, place| {
                0.5 * (1.0 - fitted[row].powi(2)) * block[(row, place)]
            });
            multiply_into(curvature.as_mut(), Accum::Add, block.transpose(), weighted.as_ref());
            multiply_into(slope.as_mut(), Accum::Add, block.transpose(), residuals.as_ref());
        }
        if let Some(which) = (0..2).find(|&which| worst[which] < UNMOVED * most[which]) {
            return Some(state.subcols(which, 1).to_owned());
        }
        (count == 0 || most[1] > 1e-2).then_some(())?;
        let lower = cholesky(curvature)?;
        lower.solve_lower_triangular_in_place(slope.as_mut());
        solve_transposed(lower.as_ref(), slope.as_mut());
        for place in 0..width {
            state[(place, 0)] += slope[(place, 0)];
            state[(place, 1)] = slope[(place, 0)];
        }
    }
    None
}
