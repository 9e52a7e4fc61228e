//! Measures the columns of a design, and finds those that others determine.

use faer::Mat;

use super::design::{Column, Rows, mean_and_size, size_about};
use super::error::{listed, refuse};
use crate::Error;
use crate::model::linear_algebra::factor_qr;

/// A column is collinear if the others leave less than this share of its length.
const COLLINEAR: f64 = 1e-7;
/// The share of a response's spread that rounding alone may leave.
const EXACT: f64 = 1e-13;
/// The rows handled at a time, so that no copy of the whole design is made.
pub(super) const BLOCK_ROWS: usize = 1 << 10;

/// A column and its scales.
#[derive(Clone, Debug)]
pub(super) struct Measured {
    pub column: Column,
    /// What is subtracted from it while fitting.
    pub centre: f64,
    /// Its root mean square about that.
    pub size: f64,
    /// The root mean square of what the other columns leave of it.
    pub own_size: f64,
}

/// Some rows of the design, with each column centred and of size 1.
pub(super) fn standardised(
    columns: &[Measured],
    rows: &Rows,
    first: usize,
    count: usize,
) -> Mat<f64> {
    let mut block =
        rows.matrix(columns.iter().map(|each| (&each.column, each.centre)), first..first + count);
    for (place, column) in columns.iter().enumerate().filter(|column| column.1.size > 0.0) {
        block.col_as_slice_mut(place).iter_mut().for_each(|value| *value /= column.size);
    }
    block
}

/// The triangular factor of the first `total` rows of the standardised design, and then of `extra`.
/// Its columns have the same angles.
fn reduce(columns: &[Measured], extra: Option<&[f64]>, rows: &Rows, total: usize) -> Vec<Vec<f64>> {
    let width = columns.len() + usize::from(extra.is_some());
    let block = BLOCK_ROWS.max(2 * width).min(total);
    let mut stack = Mat::zeros(width + block, width);
    for first in (0..total).step_by(block) {
        let count = block.min(total - first);
        stack
            .submatrix_mut(width, 0, count, columns.len())
            .copy_from(standardised(columns, rows, first, count));
        if let Some(extra) = extra {
            stack.col_as_slice_mut(width - 1)[width..][..count]
                .copy_from_slice(&extra[first..][..count]);
        }
        factor_qr(stack.subrows_mut(0, width + count));
        (0..width).for_each(|place| stack.col_as_slice_mut(place)[place + 1..width].fill(0.0));
    }
    let unit = |place: usize| {
        stack.col_as_slice(place)[..=place]
            .iter()
            .map(|value| value / (total as f64).sqrt())
            .collect()
    };
    (0..width).map(unit).collect()
}

/// Whether fewer columns than rows leave only rounding of `response`, whose size is 1.
pub(super) fn fits_exactly(columns: &[Measured], rows: &Rows, response: &[f64]) -> bool {
    let (width, total) = (columns.len(), response.len());
    let is_exact = |count| reduce(columns, Some(response), rows, count)[width][width].abs() < EXACT;
    // The first rows nearly always settle it.
    total > width && [total.min(2 * width + 16), total].into_iter().all(is_exact)
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

fn subtract(values: &mut [f64], factor: f64, other: &[f64]) {
    values.iter_mut().zip(other).for_each(|(value, other)| *value -= factor * other);
}

/// Measures `columns`. An interaction of factors that the rows cannot tell from earlier columns is
/// left out with a note; any other such column is an error.
pub(super) fn measure(
    columns: Vec<Column>,
    rows: &Rows,
    is_centred: bool,
    notes: &mut Vec<String>,
) -> Result<Vec<Measured>, Error> {
    if columns.is_empty() {
        return Ok(Vec::new());
    }
    let (total, mut measured) = (rows.places.len(), Vec::new());
    let mut values = vec![0.0; total];
    for column in columns {
        rows.write(&column, 0..total, &mut values);
        let (centre, size) = if is_centred && !column.is_intercept {
            mean_and_size(&values)
        } else {
            (0.0, size_about(&values, 0.0))
        };
        if !size.is_finite() {
            return Err(refuse(format!("`{}` overflows; use larger units", column.name)));
        }
        measured.push(Measured { column, centre, size, own_size: 0.0 });
    }

    // Gram-Schmidt. Each direction is also held as a combination of the kept columns.
    let (mut kept, mut left_out) = (Vec::<Measured>::new(), Vec::new());
    let mut directions: Vec<(Vec<f64>, Vec<f64>)> = Vec::new();
    for (mut rest, each) in reduce(&measured, None, rows, total).into_iter().zip(measured) {
        let mut weights = vec![0.0; kept.len()];
        for (direction, combination) in directions.iter().chain(&directions) {
            let share = dot(direction, &rest);
            subtract(&mut rest, share, direction);
            subtract(&mut weights, share, combination);
        }
        let (length, parts) = (dot(&rest, &rest).sqrt(), &each.column.parts);
        if length > COLLINEAR {
            weights.push(1.0);
            rest.iter_mut().chain(&mut weights).for_each(|value| *value /= length);
            directions.push((rest, weights));
            kept.push(each);
        } else if parts.len() > 1 && parts.iter().any(|part| part.1.is_some()) {
            left_out.push(each.column.name);
        } else {
            let partners = kept.iter().zip(weights).filter(|pair| pair.1.abs() > COLLINEAR.sqrt());
            let (name, partners) =
                (each.column.name, listed(partners.map(|pair| &pair.0.column.name)));
            return Err(refuse(match partners.as_str() {
                _ if kept.len() == total => format!(
                    "{total} rows cannot determine `{name}` as well as the coefficients before it; use fewer terms"
                ),
                "" => format!(
                    "`{name}` is constant, so it is collinear with an intercept; leave it out of the formula"
                ),
                _ => format!(
                    "`{name}` is collinear with {partners}, so the data cannot tell their effects apart; leave one out of the formula"
                ),
            }));
        }
    }
    if !left_out.is_empty() {
        notes.push(format!(
            "Left out, as collinear with other columns or in no row, and so taken as 0: {}.",
            listed(left_out)
        ));
    }
    for (place, each) in kept.iter_mut().enumerate() {
        let inflation: f64 =
            directions[place..].iter().map(|direction| direction.1[place].powi(2)).sum();
        each.own_size = each.size / inflation.sqrt();
    }
    Ok(kept)
}
