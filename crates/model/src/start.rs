//! Starting points at which a density and its gradient are finite.

use rand::RngExt;

use crate::density::{DensityError, LogDensity};
use crate::evaluate::{catch_panic, coordinate_name};
use crate::random::Stream;

/// Random points tried before giving up.
const ATTEMPTS: i32 = 100;

/// Why a point cannot start a fit.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The log density is not finite there.
    #[error(
        "the log density is {value}{}; check the model and its data, or give a start",
        .cause.as_ref().map_or(String::new(), |cause| format!(" because {cause}"))
    )]
    NotFinite {
        /// The log density.
        value: f64,
        /// The term at fault, if the density can tell.
        cause: Option<String>,
    },
    /// The log density is finite, but its gradient is not.
    #[error(
        "the log density is finite but its gradient is {value} in {coordinate}; \
         `check_gradient` can find the mistake"
    )]
    Gradient {
        /// The first coordinate at fault.
        coordinate: String,
        /// The gradient there.
        value: f64,
    },
    /// The density returned an error, or panicked.
    #[error("the density failed: {0}")]
    Density(#[from] DensityError),
}

/// Checks that the density and its gradient are finite at `point`.
pub fn check_start(density: &mut dyn LogDensity, point: &[f64]) -> Result<(), StartError> {
    // NaN shows up a coordinate that the density forgets to write.
    let mut gradient = vec![f64::NAN; point.len()];
    let value = catch_panic(|| density.log_density(point, &mut gradient))?;
    if !value.is_finite() {
        return Err(StartError::NotFinite { value, cause: density.explain(point) });
    }
    match gradient.iter().position(|slope| !slope.is_finite()) {
        Some(index) => Err(StartError::Gradient {
            coordinate: coordinate_name(density, index),
            value: gradient[index],
        }),
        None => Ok(()),
    }
}

/// A uniform point in the cube of half-width `radius`.
pub fn random_point(dim: usize, radius: f64, rng: &mut Stream) -> Vec<f64> {
    (0..dim).map(|_| radius * rng.random_range(-1.0..1.0)).collect()
}

/// A random point that passes [`check_start`]: from (-2, 2) in each coordinate, and then from ever
/// smaller and larger cubes.
pub fn find_start(density: &mut dyn LogDensity, rng: &mut Stream) -> Result<Vec<f64>, StartError> {
    let mut best: Option<StartError> = None;
    for attempt in 0..ATTEMPTS {
        let reach = (attempt - ATTEMPTS / 2).max(0) / 2;
        let radius = 2.0 * 2f64.powi(if attempt % 2 == 0 { -reach } else { reach });
        let point = random_point(density.dim(), radius, rng);
        match check_start(density, &point) {
            Ok(()) => return Ok(point),
            Err(error @ StartError::Density(_)) => return Err(error),
            // A bad gradient at a finite density says more than a point outside the support.
            Err(error @ StartError::Gradient { .. })
                if !matches!(best, Some(StartError::Gradient { .. })) =>
            {
                best = Some(error);
            }
            Err(error) => best = best.or(Some(error)),
        }
    }
    Err(best.unwrap_or(StartError::NotFinite { value: f64::NAN, cause: None }))
}
