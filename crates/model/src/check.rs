//! A check of a hand-written gradient against finite differences.

use crate::density::{DensityError, LogDensity};
use crate::evaluate::{Evaluator, catch_panic, coordinate_name};
use crate::lanes::LANES;

/// The relative gap that counts as agreement.
const TOLERANCE: f64 = 1e-5;
/// A slope with a smaller relative error than this is preferred to any with a larger one.
const RESOLVED: f64 = 1e-2;
/// The steps tried are these powers of ten times the coordinate's size, so that the check does not
/// depend on units.
const STEP_EXPONENTS: [i32; 12] = [-4, -5, -3, -6, -2, -7, -8, -9, -10, -12, 0, 2];

/// What [`check_gradient`] found wrong.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GradientError {
    /// The position has the wrong length.
    #[error("the position has {found} coordinates but the density has {expected}")]
    Length {
        /// The density's dimension.
        expected: usize,
        /// The position's length.
        found: usize,
    },
    /// There is no gradient to check here.
    #[error("the log density is {0} at this position; check the gradient where it is finite")]
    NotFinite(f64),
    /// A coordinate of the gradient is wrong.
    #[error("the gradient in {name} is {reported}, but finite differences give {numerical}")]
    Mismatch {
        /// The coordinate, from 0.
        index: usize,
        /// Its number from 1, and its name.
        name: String,
        /// What the density reported.
        reported: f64,
        /// The best estimate from finite differences.
        numerical: f64,
    },
    /// The batch evaluation disagrees with the single one.
    #[error("{name} is {single} for one position but {batch} in a batch")]
    Batch {
        /// The log density, or a coordinate of the gradient.
        name: String,
        /// From `log_density`.
        single: f64,
        /// From `log_density_batch`.
        batch: f64,
    },
    /// The density returned an error, or panicked.
    #[error("the density failed: {0}")]
    Density(#[from] DensityError),
}

/// Compares the gradient at `position` with central differences, and the batch evaluation with the
/// single one. The error names the first coordinate that is wrong.
///
/// ```
/// use tercet_model::{check_gradient, density_fn};
///
/// let mut wrong = density_fn(2, |x, gradient| {
///     gradient.copy_from_slice(&[-x[0], x[1]]);
///     -0.5 * (x[0] * x[0] + x[1] * x[1])
/// });
/// let error = check_gradient(&mut wrong, &[0.3, 0.7]).unwrap_err();
/// assert!(error.to_string().contains("`x[2]`"));
/// ```
pub fn check_gradient(density: &mut dyn LogDensity, position: &[f64]) -> Result<(), GradientError> {
    if position.len() != density.dim() {
        return Err(GradientError::Length { expected: density.dim(), found: position.len() });
    }
    let mut gradient = vec![f64::NAN; position.len()];
    let value = catch_panic(|| density.log_density(position, &mut gradient))?;
    if !value.is_finite() {
        return Err(GradientError::NotFinite(value));
    }
    let (mut moved, mut unused) = (position.to_vec(), gradient.clone());
    for (index, &reported) in gradient.iter().enumerate() {
        let (slope, error) = derivative(position[index], |coordinate| {
            moved[index] = coordinate;
            catch_panic(|| density.log_density(&moved, &mut unused))
        })?;
        moved[index] = position[index];
        let agrees = (reported - slope).abs() <= TOLERANCE * slope.abs() + 4.0 * error;
        if !agrees {
            let name = coordinate_name(density, index);
            return Err(GradientError::Mismatch { index, name, reported, numerical: slope });
        }
    }
    if density.has_lanes() && !position.is_empty() {
        check_batch(density, position, value, &gradient)?;
    }
    Ok(())
}

/// The Richardson-extrapolated central difference at the step with the least estimated error, and
/// that estimate.
fn derivative(
    centre: f64,
    mut function: impl FnMut(f64) -> Result<f64, DensityError>,
) -> Result<(f64, f64), DensityError> {
    let size = if centre == 0.0 { 1.0 } else { centre.abs() };
    let mut best = (f64::NAN, f64::INFINITY);
    for exponent in STEP_EXPONENTS {
        let mut difference = |step: f64| {
            let (above, below) = (function(centre + step)?, function(centre - step)?);
            let width = (centre + step) - (centre - step);
            let rounding = 8.0 * f64::EPSILON * (above.abs() + below.abs()) / width;
            Ok::<_, DensityError>(((above - below) / width, rounding))
        };
        let step = size * 10_f64.powi(exponent);
        let ((coarse, _), (fine, rounding)) = (difference(step)?, difference(0.5 * step)?);
        let error = (fine - coarse).abs() + rounding;
        // A large step is for a wide coordinate that happens to be near zero. It can also jump
        // over all the detail, so it must agree with the small ones.
        let is_credible = exponent < 0 || (fine - best.0).abs() <= best.1;
        // Beyond a narrow coordinate's detail the slope and its error are both tiny.
        let rank = |slope: f64, error: f64| (error > RESOLVED * slope.abs(), error);
        if is_credible
            && (best.0.is_nan() || rank(fine, error) < rank(best.0, best.1))
            && error.is_finite()
        {
            best = (fine + (fine - coarse) / 3.0, error);
        }
        if best.1 <= 0.01 * TOLERANCE * best.0.abs() {
            break;
        }
    }
    Ok(best)
}

/// Puts `position` in each lane in turn, among other points, which also shows lanes that mix.
fn check_batch(
    density: &mut dyn LogDensity,
    position: &[f64],
    value: f64,
    gradient: &[f64],
) -> Result<(), GradientError> {
    let dim = position.len();
    let size = gradient.iter().fold(0.0, |size: f64, slope| size.max(slope.abs()));
    for lane in 0..LANES {
        let mut points: Vec<f64> = position.repeat(LANES).iter().map(|value| 0.9 * value).collect();
        points[lane * dim..][..dim].copy_from_slice(position);
        let (mut values, mut gradients) = ([0.0; LANES], points.clone());
        let mut evaluator = Evaluator::default();
        catch_panic(|| evaluator.evaluate(density, &points, &mut values, &mut gradients))?;
        let agree = |single: f64, batch: f64, size: f64| (single - batch).abs() <= TOLERANCE * size;
        // A log density has no units, and may be near zero by cancellation.
        if !agree(value, values[lane], 1e-3 + value.abs()) {
            let name = "the log density".to_string();
            return Err(GradientError::Batch { name, single: value, batch: values[lane] });
        }
        for (index, (&single, &batch)) in gradient.iter().zip(&gradients[lane * dim..]).enumerate()
        {
            if !agree(single, batch, single.abs() + 1e-6 * size) {
                let name = format!("the gradient in {}", coordinate_name(density, index));
                return Err(GradientError::Batch { name, single, batch });
            }
        }
    }
    Ok(())
}
