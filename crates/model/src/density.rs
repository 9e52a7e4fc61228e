//! The contract between a posterior and the engines.

use std::error::Error;

use crate::graph::Graph;
use crate::lanes::{LANES, Lanes};

/// A failure inside a density, which stops the run. To reject one point, return `-inf` instead.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct DensityError(Box<dyn Error + Send + Sync>);

impl DensityError {
    /// Wraps a message or another error.
    pub fn new(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self(cause.into())
    }
}

/// A log density, up to a constant, on unconstrained coordinates.
///
/// Only [`dim`](Self::dim) and [`log_density`](Self::log_density) are required.
pub trait LogDensity {
    /// The number of coordinates.
    fn dim(&self) -> usize;

    /// Returns the log density at `position` and overwrites `gradient` with its gradient.
    ///
    /// `-inf` or NaN rejects the point. An error stops the run.
    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, DensityError>;

    /// The names of the reported values: `x[1]`, `x[2]`, ... unless overridden.
    fn names(&self) -> Vec<String> {
        default_names(self.dim())
    }

    /// Writes the reported values at `position`, one for each name: the position itself unless
    /// overridden.
    fn constrain(&mut self, position: &[f64], values: &mut [f64]) -> Result<(), DensityError> {
        report_position(position, values)
    }

    /// Whether [`log_density_batch`](Self::log_density_batch) is overridden to use SIMD lanes.
    /// Engines then run more chains, and evaluate them [`LANES`] at a time.
    fn has_lanes(&self) -> bool {
        false
    }

    /// Evaluates [`LANES`] positions at once; `positions[i][lane]` is coordinate `i` of one of them.
    ///
    /// No lane's result may depend on another lane. See [`crate::lanes`] for how to override this.
    fn log_density_batch(
        &mut self,
        positions: &[Lanes],
        gradients: &mut [Lanes],
    ) -> Result<Lanes, DensityError> {
        let mut log_densities = Lanes::ZERO;
        lane_by_lane(positions, gradients, |lane, position, gradient| {
            log_densities[lane] = self.log_density(position, gradient)?;
            Ok(())
        })?;
        Ok(log_densities)
    }

    /// [`constrain`](Self::constrain) for [`LANES`] positions at once.
    fn constrain_batch(
        &mut self,
        positions: &[Lanes],
        values: &mut [Lanes],
    ) -> Result<(), DensityError> {
        lane_by_lane(positions, values, |_, position, values| self.constrain(position, values))
    }

    /// The graph behind the density, if it was built.
    fn graph(&self) -> Option<&Graph> {
        None
    }

    /// Roughly how many nanoseconds one gradient takes, as a share of its batch if the density has
    /// lanes. NUTS weighs a richer metric against it. It must not come from a clock, or draws
    /// would differ between runs.
    fn cost(&self) -> f64 {
        let unknown = 500.0 + 20.0 * self.dim() as f64;
        if self.has_lanes() { unknown / LANES as f64 } else { unknown }
    }

    /// The names of the coordinates, for messages: [`names`](Self::names) if there is one for each.
    fn coordinate_names(&self) -> Vec<String> {
        Some(self.names()).filter(|names| names.len() == self.dim()).unwrap_or_default()
    }

    /// Says which part of the density is not finite at `position`, if it can tell.
    fn explain(&mut self, _position: &[f64]) -> Option<String> {
        None
    }

    /// A copy, with the same reported values, whose coordinates
    /// [`adapt_coordinates`](Self::adapt_coordinates) may change.
    fn with_adaptive_coordinates(&self) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }

    /// Chooses coordinates that suit the given draws and their gradients, each stored one after
    /// another, and rewrites the draws in them. Returns whether anything changed.
    fn adapt_coordinates(&mut self, _positions: &mut [f64], _gradients: &[f64]) -> bool {
        false
    }

    /// The numbers that describe adaptive coordinates; none for the density's own.
    fn coordinate_settings(&self) -> Vec<f64> {
        Vec::new()
    }

    /// A copy in the adaptive coordinates that [`coordinate_settings`](Self::coordinate_settings)
    /// described, if they fit this density.
    fn with_coordinate_settings(&self, _settings: &[f64]) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }
}

/// Applies a function of plain slices to each lane in turn.
fn lane_by_lane(
    inputs: &[Lanes],
    outputs: &mut [Lanes],
    mut function: impl FnMut(usize, &[f64], &mut [f64]) -> Result<(), DensityError>,
) -> Result<(), DensityError> {
    // An allocation would cost a small model more than the work does.
    let (mut small, mut large) = ([0.0; 128], Vec::new());
    let length = inputs.len() + outputs.len();
    let buffer = small.get_mut(..length).unwrap_or_else(|| {
        large.resize(length, 0.0);
        &mut large
    });
    let (input, output) = buffer.split_at_mut(inputs.len());
    for lane in 0..LANES {
        input.iter_mut().zip(inputs).for_each(|(value, lanes)| *value = lanes[lane]);
        function(lane, input, output)?;
        outputs.iter_mut().zip(&*output).for_each(|(lanes, value)| lanes[lane] = *value);
    }
    Ok(())
}

/// A density that engines can copy to each thread.
pub trait Target: LogDensity + Clone + Send + Sync {}

impl<T: LogDensity + Clone + Send + Sync> Target for T {}

/// A closure as a [`LogDensity`]; see [`density_fn`].
#[derive(Clone)]
pub struct FnDensity<F> {
    dim: usize,
    names: Option<Vec<String>>,
    function: F,
}

/// Makes a density of a closure that returns the log density and overwrites the gradient.
///
/// ```
/// use tercet_model::{LogDensity, density_fn};
///
/// let mut normal = density_fn(1, |x, gradient| {
///     gradient[0] = -x[0];
///     -0.5 * x[0] * x[0]
/// });
/// assert_eq!(normal.log_density(&[2.0], &mut [0.0]).unwrap(), -2.0);
/// ```
pub fn density_fn<F: FnMut(&[f64], &mut [f64]) -> f64>(dim: usize, function: F) -> FnDensity<F> {
    FnDensity { dim, names: None, function }
}

impl<F> FnDensity<F> {
    /// Names the coordinates.
    pub fn named(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.names = Some(names.into_iter().map(Into::into).collect());
        self
    }
}

impl<F: FnMut(&[f64], &mut [f64]) -> f64> LogDensity for FnDensity<F> {
    fn dim(&self) -> usize {
        self.dim
    }

    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, DensityError> {
        Ok((self.function)(position, gradient))
    }

    fn names(&self) -> Vec<String> {
        self.names.clone().unwrap_or_else(|| default_names(self.dim))
    }
}

pub(crate) fn default_names(dim: usize) -> Vec<String> {
    (1..=dim).map(|index| format!("x[{index}]")).collect()
}

pub(crate) fn report_position(position: &[f64], values: &mut [f64]) -> Result<(), DensityError> {
    if values.len() != position.len() {
        let (names, dim) = (values.len(), position.len());
        return Err(DensityError::new(format!(
            "the density has {names} names for {dim} coordinates; override `constrain` too"
        )));
    }
    values.copy_from_slice(position);
    Ok(())
}
