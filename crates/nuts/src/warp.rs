//! A bend in a few coordinates that takes the skew out of them.
//!
//! The log of a scale that may be near zero has a long, flat tail on one side and a cliff on the
//! other. No linear metric suits both, so the chain crawls along the tail in steps that the cliff
//! allows. A warp stretches one side and shrinks the other.

use tercet_model::lanes::{Kernel, Level, Real, Wide};
use tercet_model::{DensityError, Lanes, LogDensity};

/// The density's coordinate is `x = y + skew·(√((y - centre)² + width²) - width)` in the sampler's
/// `y`: its slope goes smoothly from `1 - skew` far below the centre to `1 + skew` far above.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Warp {
    pub index: usize,
    pub centre: f64,
    pub width: f64,
    /// Between -1 and 1.
    pub skew: f64,
}

impl Warp {
    /// `x`, its slope in `y`, and the slope of that slope's logarithm.
    #[inline(always)]
    pub fn apply<R: Real>(&self, y: R) -> [R; 3] {
        let offset = (y - self.centre) * self.width.recip();
        let radius = offset.mul_add(offset, R::splat(1.0)).sqrt();
        let inverse = radius.recip();
        let slope = offset * inverse * self.skew + 1.0;
        let bend = inverse * inverse * inverse * (self.skew / self.width) / slope;
        [(radius - 1.0).mul_add(R::splat(self.skew * self.width), y), slope, bend]
    }

    /// The `y` of `x`.
    pub fn invert(&self, x: f64) -> f64 {
        let (lifted, flat) =
            ((x - self.centre) / self.width + self.skew, 1.0 - self.skew * self.skew);
        self.centre + self.width * (lifted - self.skew * (lifted * lifted + flat).sqrt()) / flat
    }
}

/// Runs `work` on `density` as seen through `warps`.
pub(crate) fn through<T>(
    warps: &[Warp],
    density: &mut dyn LogDensity,
    work: impl FnOnce(&mut dyn LogDensity) -> T,
) -> T {
    if warps.is_empty() {
        return work(density);
    }
    work(&mut Warped { warps, density, single: Default::default(), batch: Default::default() })
}

/// The density's position, and each warp's slope and bend.
#[derive(Default)]
struct Scratch<T> {
    position: Vec<T>,
    slopes: Vec<T>,
}

impl<T: Copy + Default> Scratch<T> {
    fn load(&mut self, position: &[T], warps: usize) {
        self.position.clear();
        self.position.extend_from_slice(position);
        self.slopes.resize(2 * warps, T::default());
    }
}

struct Warped<'a> {
    warps: &'a [Warp],
    density: &'a mut dyn LogDensity,
    single: Scratch<f64>,
    batch: Scratch<Lanes>,
}

/// Takes `position` to the density's coordinates, and returns the log Jacobian.
#[inline(always)]
fn forward<R: Real>(warps: &[Warp], position: &mut [R], slopes: &mut [R]) -> R {
    // The slopes are near 1 and the warps few, so their product is in range.
    let mut jacobian = R::splat(1.0);
    for (warp, slopes) in warps.iter().zip(slopes.as_chunks_mut::<2>().0) {
        [position[warp.index], slopes[0], slopes[1]] = warp.apply(position[warp.index]);
        jacobian *= slopes[0];
    }
    jacobian.ln()
}

#[inline(always)]
fn pull_back<R: Real>(warps: &[Warp], slopes: &[R], gradient: &mut [R]) {
    for (warp, [slope, bend]) in warps.iter().zip(slopes.as_chunks::<2>().0) {
        gradient[warp.index] = gradient[warp.index].mul_add(*slope, *bend);
    }
}

/// One call of the density on lanes: for its gradient, or for its reported values.
struct Call<'a, 'b> {
    warped: &'a mut Warped<'b>,
    output: &'a mut [Lanes],
    wants_gradient: bool,
}

impl Kernel for Call<'_, '_> {
    type Output = Result<Lanes, DensityError>;

    #[inline(always)]
    fn run<R: Wide>(self) -> Self::Output {
        let Warped { warps, density, batch: Scratch { position, slopes }, .. } = self.warped;
        let log_jacobian = forward(warps, R::view_mut(position), R::view_mut(slopes));
        if !self.wants_gradient {
            return density.constrain_batch(position, self.output).map(|()| Lanes::ZERO);
        }
        let log_density = density.log_density_batch(position, self.output)?;
        pull_back(warps, R::view(slopes), R::view_mut(self.output));
        Ok((R::load(&log_density) + log_jacobian).store())
    }
}

impl LogDensity for Warped<'_> {
    fn dim(&self) -> usize {
        self.density.dim()
    }

    fn has_lanes(&self) -> bool {
        self.density.has_lanes()
    }

    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, DensityError> {
        self.single.load(position, self.warps.len());
        let Scratch { position, slopes } = &mut self.single;
        let log_jacobian = forward(self.warps, position, slopes);
        let log_density = self.density.log_density(position, gradient)?;
        pull_back(self.warps, slopes, gradient);
        Ok(log_density + log_jacobian)
    }

    fn constrain(&mut self, position: &[f64], values: &mut [f64]) -> Result<(), DensityError> {
        self.single.load(position, self.warps.len());
        forward(self.warps, &mut self.single.position, &mut self.single.slopes);
        self.density.constrain(&self.single.position, values)
    }

    fn log_density_batch(
        &mut self,
        positions: &[Lanes],
        gradients: &mut [Lanes],
    ) -> Result<Lanes, DensityError> {
        self.batch.load(positions, self.warps.len());
        Level::best().run(Call { warped: self, output: gradients, wants_gradient: true })
    }

    fn constrain_batch(
        &mut self,
        positions: &[Lanes],
        values: &mut [Lanes],
    ) -> Result<(), DensityError> {
        self.batch.load(positions, self.warps.len());
        Level::best().run(Call { warped: self, output: values, wants_gradient: false }).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use tercet_model::lanes::{LaneDensity, OnLanes};

    use super::*;

    struct LogGamma;

    impl LaneDensity for LogGamma {
        fn dim(&self) -> usize {
            2
        }

        #[inline(always)]
        fn evaluate<R: Real>(&self, x: &[R], gradient: &mut [R]) -> R {
            gradient.copy_from_slice(&[-x[0], -x[1].exp() + 1.0]);
            x[1] - x[1].exp() - x[0] * x[0] * 0.5
        }
    }

    #[test]
    fn a_warped_density_keeps_its_mass_and_has_the_right_gradient() {
        let warps = [
            Warp { index: 0, centre: 0.4, width: 0.7, skew: 0.3 },
            Warp { index: 1, centre: -0.5, width: 2.0, skew: -0.7 },
        ];
        for (warp, y) in warps.iter().flat_map(|warp| [-30.0, -0.5, 0.1, 8.0].map(|y| (warp, y))) {
            assert!((warp.invert(warp.apply(y)[0]) - y).abs() < 1e-12);
        }
        through(&warps, &mut OnLanes(LogGamma), |density| {
            tercet_model::check_gradient(density, &[-0.8, 1.3]).unwrap();
            let grid = || (-200..200).map(|step| f64::from(step) / 10.0);
            let points = grid().flat_map(|a| grid().map(move |b| [a, b]));
            let heights =
                points.map(|point| density.log_density(&point, &mut [0.0; 2]).unwrap().exp());
            assert!((heights.sum::<f64>() / 100.0 - std::f64::consts::TAU.sqrt()).abs() < 1e-9);
        });
    }
}
