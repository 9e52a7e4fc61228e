//! Evaluating a density at many points, and surviving its failures.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::density::{DensityError, LogDensity};
use crate::lanes::{LANES, Lanes};

/// How many positions `density` evaluates for the price of one.
pub fn batch_width(density: &dyn LogDensity) -> usize {
    if density.has_lanes() { LANES } else { 1 }
}

/// Copies up to [`LANES`] points, stored one after another, into lanes. Spare lanes repeat the
/// last point, so that a density never sees a made-up one.
pub fn pack(points: &[f64], lanes: &mut [Lanes]) {
    let dim = lanes.len();
    let last = points.len().saturating_sub(dim);
    let starts: [usize; LANES] = std::array::from_fn(|lane| (lane * dim).min(last));
    for (index, lanes) in lanes.iter_mut().enumerate() {
        lanes.0 = starts.map(|start| points[start + index]);
    }
}

/// The inverse of [`pack`].
pub fn unpack(lanes: &[Lanes], points: &mut [f64]) {
    for (lane, point) in points.chunks_exact_mut(lanes.len().max(1)).enumerate() {
        point.iter_mut().zip(lanes).for_each(|(value, lanes)| *value = lanes[lane]);
    }
}

/// Scratch space for evaluating points that are stored one after another.
#[derive(Clone, Debug, Default)]
pub struct Evaluator {
    positions: Vec<Lanes>,
    gradients: Vec<Lanes>,
}

impl Evaluator {
    /// Fills `log_densities` and `gradients` for each of `points`, in lanes if `density` has them.
    pub fn evaluate(
        &mut self,
        density: &mut dyn LogDensity,
        points: &[f64],
        log_densities: &mut [f64],
        gradients: &mut [f64],
    ) -> Result<(), DensityError> {
        let (dim, width) = (density.dim(), batch_width(density));
        let batches = points.chunks(dim * width).zip(gradients.chunks_mut(dim * width));
        for ((points, gradients), log_densities) in batches.zip(log_densities.chunks_mut(width)) {
            if width == 1 {
                log_densities[0] = density.log_density(points, gradients)?;
                continue;
            }
            self.positions.resize(dim, Lanes::ZERO);
            self.gradients.resize(dim, Lanes::ZERO);
            pack(points, &mut self.positions);
            let values = density.log_density_batch(&self.positions, &mut self.gradients)?;
            log_densities.copy_from_slice(&values.0[..log_densities.len()]);
            unpack(&self.gradients, gradients);
        }
        Ok(())
    }
}

/// Runs `work`, which calls a user's density, and turns a panic into an error.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T, DensityError>) -> Result<T, DensityError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let message = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(DensityError::new(format!("it panicked: {message}")))
    })
}

/// A name for coordinate `index` in messages: its number from 1, and the reported name where
/// names and coordinates pair up.
pub fn coordinate_name(density: &dyn LogDensity, index: usize) -> String {
    match density.coordinate_names().get(index) {
        Some(name) => format!("coordinate {} (`{name}`)", index + 1),
        None => format!("coordinate {}", index + 1),
    }
}
