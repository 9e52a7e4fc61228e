//! Second derivatives, from central differences of gradients.

use faer::Mat;
use tercet_model::linear_algebra::cholesky;

use super::Normal;
use super::workers::{Worker, Workers};
use crate::error::Result;

/// The step, in conditional standard deviations.
const STEP: f64 = 1e-3;
/// The columns of one Hessian that fill some batches together.
const GROUP: usize = 16;

/// For each `(point, coordinate)`, that column of minus the Hessian, in units of `scales`.
fn columns_at<'p>(
    worker: &mut Worker,
    scales: &[f64],
    places: impl Iterator<Item = (&'p [f64], usize)>,
) -> Result<Vec<f64>> {
    worker.control.tick()?;
    let (dim, mut points, mut rates) = (scales.len(), Vec::new(), Vec::new());
    for (point, index) in places {
        let step = (STEP * scales[index]).max(f64::EPSILON * point[index].abs());
        let ends = [point[index] - step, point[index] + step];
        for end in ends {
            let place = points.len() + index;
            points.extend_from_slice(point);
            points[place] = end;
        }
        rates.push(scales[index] / (ends[1] - ends[0]));
    }
    let mut gradients = vec![0.0; points.len()];
    worker.evaluate(&points, &mut vec![0.0; 2 * rates.len()], &mut gradients)?;
    points.clear();
    for (pair, rate) in gradients.chunks_exact(2 * dim).zip(rates) {
        let falls = pair[..dim].iter().zip(&pair[dim..]).map(|(before, after)| before - after);
        points.extend(falls.zip(scales).map(|(fall, scale)| fall * rate * scale));
    }
    Ok(points)
}

/// Minus the Hessian at `point`, in units of `scales`.
pub(super) fn curvature(workers: &mut Workers, point: &[f64], scales: &[f64]) -> Result<Mat<f64>> {
    let dim = point.len();
    let groups = workers.map(dim.div_ceil(GROUP), &|worker, group| {
        let indices = group * GROUP..dim.min((group + 1) * GROUP);
        columns_at(worker, scales, indices.map(|index| (point, index)))
    })?;
    let entry = |row: usize, column: usize| groups[column / GROUP][column % GROUP * dim + row];
    Ok(Mat::from_fn(dim, dim, |row, column| 0.5 * (entry(row, column) + entry(column, row))))
}

/// The Cholesky factor of a curvature with a diagonal near 1, after the least ridge that makes it
/// positive definite. It only steers an optimiser, so the ridge changes no result.
pub(super) fn steering_factor(curvature: &Mat<f64>) -> Option<Mat<f64>> {
    curvature.is_all_finite().then_some(())?;
    [0.0, 1e-5, 1e-3, 0.03, 0.3, 3.0].into_iter().find_map(|ridge| {
        let mut matrix = curvature.clone();
        (0..matrix.nrows()).for_each(|index| matrix[(index, index)] += ridge);
        cholesky(matrix)
    })
}

/// The normal whose covariance is the response of a mean-field fit's means to a tilt of the density
/// (Giordano, Broderick and Jordan 2018); none if the fit is not at a strict maximum.
///
/// That is the means' block of the inverse Hessian of the objective. With the log scales put first,
/// the last block of the Hessian's Cholesky factor is the factor of its inverse.
pub(super) fn linear_response(
    workers: &mut Workers,
    fit: &Normal,
    draws: &[f64],
) -> Result<Option<Normal>> {
    let (dim, mut points) = (fit.dim(), draws.to_vec());
    fit.colour(&mut points);
    let share = dim as f64 / draws.len() as f64;
    // One move of each mean gives its column of the Hessian at every draw, and so of all blocks.
    let blocks = workers.map(dim, &|worker, column| {
        let places = points.chunks_exact(dim).map(|point| (point, column));
        let curvatures = columns_at(worker, &fit.scales, places)?;
        let [mut scales, mut mixed, mut means] = [(); 3].map(|()| vec![0.0; dim]);
        for (curvature, draw) in curvatures.chunks_exact(dim).zip(draws.chunks_exact(dim)) {
            let weight = share * draw[column];
            for row in 0..dim {
                scales[row] += weight * curvature[row] * draw[row];
                mixed[row] += weight * curvature[row];
                means[row] += share * curvature[row];
            }
        }
        // The gradient's own part, which at the maximum balances the entropy's.
        scales[column] += 1.0;
        Ok([scales, mixed, means])
    })?;
    let hessian = Mat::from_fn(2 * dim, 2 * dim, |row, column| {
        match (row.checked_sub(dim), column.checked_sub(dim)) {
            (None, None) => 0.5 * (blocks[column][0][row] + blocks[row][0][column]),
            (Some(mean), None) => blocks[column][1][mean],
            (None, Some(_)) => 0.0,
            (Some(row), Some(column)) => 0.5 * (blocks[column][2][row] + blocks[row][2][column]),
        }
    });
    let factor = cholesky(hessian).filter(Mat::is_all_finite);
    let last_block = |factor: Mat<f64>| factor.submatrix(dim, dim, dim, dim).to_owned();
    Ok(factor.map(|factor| Normal { factor: Some(last_block(factor)), ..fit.clone() }))
}
