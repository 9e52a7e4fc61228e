//! Gaussian draws that work on the rows of the design, and never form its precision.

use faer::{Accum, Mat, MatRef};
use tercet_model::linear_algebra::{cholesky, multiply_into, solve_transposed};
use tercet_model::random::Stream;

use super::{NONE, Part};
use crate::draw::normal;
use crate::found::rows::{Spread, reduce};

/// The most multiplications of a draw by rotations.
const ROTATION_LIMIT: usize = 1 << 28;
/// A column that is within this share of the span of those before it is taken to be in it.
const LEAST_LENGTH: f64 = 1e-13;

/// An observation of a part with a diagonal spread.
#[derive(Clone, Copy)]
struct Row<'a>(&'a Part, usize);

impl Row<'_> {
    /// Its coordinates and their coefficients, as the block was planned.
    fn pattern(self) -> impl Iterator<Item = (usize, usize, f64)> {
        let row = self
            .0
            .live
            .rows
            .residual
            .row(self.1)
            .map(move |(monomial, weight)| (self.0.coordinates[monomial], monomial, weight));
        row.filter(|each| each.0 != NONE)
            .map(|(at, monomial, weight)| (at as usize, monomial, weight))
    }

    /// The same now, scaled to unit noise.
    fn entries(self) -> impl Iterator<Item = (usize, f64)> {
        let (root, multipliers) = (self.0.live.weights[self.1].sqrt(), self.0.multipliers.values());
        self.pattern()
            .map(move |(at, monomial, weight)| (at, root * weight * multipliers[monomial]))
    }

    /// What the step should make of those entries.
    fn target(self) -> f64 {
        let weight = self.0.live.weights[self.1];
        if weight > 0.0 { -self.0.live.pulls[self.1] / weight.sqrt() } else { 0.0 }
    }

    fn is_single(self) -> bool {
        self.pattern().nth(1).is_none()
    }
}

/// `None` if a part has a precision matrix.
fn rows(parts: &[Part]) -> Option<impl Iterator<Item = Row<'_>> + Clone> {
    parts.iter().all(|part| matches!(part.live.rows.spread, Spread::Diagonal(_))).then(|| {
        parts.iter().flat_map(|part| (0..part.live.weights.len()).map(move |at| Row(part, at)))
    })
}

/// Whether each coordinate has a prior of its own, and the other rows are few and mostly full.
pub(super) fn is_wide(parts: &[Part], dim: usize) -> bool {
    let Some(rows) = rows(parts) else { return false };
    let (mut has_prior, mut count, mut entries) = (vec![false; dim], 0, 0);
    for row in rows {
        if row.is_single() {
            row.pattern().for_each(|(at, ..)| has_prior[at] = true);
        } else {
            (count, entries) = (count + 1, entries + row.pattern().count());
        }
    }
    count > 0
        && dim >= 32.max(2 * count)
        && 4 * entries >= count * dim
        && !has_prior.contains(&false)
}

/// The draw of Bhattacharya, Chakraborty and Mallick (2016), in time `rows² · coordinates`.
/// With no noise it is the mean. Returns the log determinant of the precision.
pub(super) fn solve_wide(
    parts: &[Part],
    step: &mut [f64],
    mut noise: impl FnMut() -> f64,
) -> Option<f64> {
    let (singles, wide): (Vec<_>, Vec<_>) = rows(parts)?.partition(|row| row.is_single());
    let mut sds = vec![0.0; step.len()];
    step.fill(0.0);
    for row in singles {
        for (at, entry) in row.entries() {
            (sds[at], step[at]) = (sds[at] + entry * entry, step[at] + entry * row.target());
        }
    }
    // From here on the step is in units of the prior's standard deviations.
    for (sd, step) in sds.iter_mut().zip(step.iter_mut()) {
        *sd = sd.sqrt().recip();
        *step = *step * *sd + noise();
    }
    let (mut design, mut gaps) = (Mat::zeros(step.len(), wide.len()), Mat::zeros(wide.len(), 1));
    for (index, row) in wide.iter().enumerate() {
        let (column, mut gap) = (design.col_as_slice_mut(index), row.target() - noise());
        for (at, entry) in row.entries() {
            column[at] += entry * sds[at];
            gap -= entry * sds[at] * step[at];
        }
        gaps[(index, 0)] = gap;
    }
    let mut system = Mat::identity(wide.len(), wide.len());
    multiply_into(system.as_mut(), Accum::Add, design.transpose(), design.as_ref());
    let is_sound = |factor: &Mat<f64>| {
        (0..wide.len()).all(|at| factor[(at, at)].powi(2) > 1e-8 * system[(at, at)])
    };
    let factor = cholesky(system.clone()).filter(is_sound).unwrap_or_else(|| {
        // One huge prior variance swamps the rest of the sum, but not of its square root.
        let (dim, width, design) = (step.len(), wide.len(), &design);
        let upper = reduce(dim + width, width, |row| {
            (0..width).map(
                move |at| if row < dim { design[(row, at)] } else { f64::from(row - dim == at) },
            )
        });
        upper.subrows(0, width).transpose().to_owned()
    });
    // `L⁻¹` is the transposed solve with rows and columns in reverse.
    solve_transposed(factor.transpose().reverse_rows_and_cols(), gaps.as_mut().reverse_rows_mut());
    solve_transposed(factor.as_ref(), gaps.as_mut());
    let result = faer::MatMut::from_column_major_slice_mut(step, sds.len(), 1);
    multiply_into(result, Accum::Add, design.as_ref(), gaps.as_ref());
    let logs =
        (0..wide.len()).map(|at| factor[(at, at)].abs().ln()).chain(sds.iter().map(|sd| -sd.ln()));
    let ln_det = 2.0 * logs.sum::<f64>();
    step.iter_mut().zip(sds).for_each(|(step, sd)| *step *= sd);
    step.iter().all(|step| step.is_finite()).then_some(ln_det)
}

/// The draw by QR of the rows, which loses half the digits that the precision's factor does. It is
/// `None`, with `step` untouched, if that costs too much or the design is singular.
pub(super) fn draw_by_rotations(parts: &[Part], step: &mut [f64], rng: &mut Stream) -> Option<()> {
    let (dim, rows) = (step.len(), rows(parts)?);
    (rows.clone().count().saturating_mul(dim * dim) <= ROTATION_LIMIT).then_some(())?;
    let rows: Vec<Row<'_>> = rows.collect();
    let upper = reduce(rows.len(), dim + 1, |index| {
        let mut values = vec![0.0; dim];
        rows[index].entries().for_each(|(at, entry)| values[at] += entry);
        values.into_iter().chain([rows[index].target()])
    });
    let length = |at: usize| upper.col(at).subrows(0, at + 1).norm_l2();
    (0..dim).all(|at| upper[(at, at)].abs() > LEAST_LENGTH * length(at)).then_some(())?;
    let mut result = Mat::from_fn(dim, 1, |at, _| upper[(at, dim)] + normal(rng));
    let lower: MatRef<'_, f64> = upper.submatrix(0, 0, dim, dim).transpose();
    solve_transposed(lower, result.as_mut());
    step.copy_from_slice(result.col_as_slice(0));
    Some(())
}
