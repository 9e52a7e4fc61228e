//! The mode, and the normal with the curvature there.

use faer::{Accum, Mat};
use tercet_model::Target;
use tercet_model::evaluate::coordinate_name;
use tercet_model::linear_algebra::{cholesky, multiply_into};

use super::curvature::{curvature, steering_factor};
use super::normal::{columns, columns_mut};
use super::optimise::{Objective, ascend};
use super::settings::{Beginning, Settings, shared_settings};
use super::workers::Workers;
use super::{Normal, NormalFactors, Normals};
use crate::{Approximation, CaviError, Control, Method};

const MOST_COORDINATES: usize = 5_000;

/// The normal at the mode of the unconstrained density, Jacobians included, whose precision is
/// minus the Hessian there. It takes up to 5,000 coordinates.
///
/// [`NormalFactors::centre`] gives the mode, and the trace is of the log density.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LaplaceApproximation {
    settings: Settings,
}

impl LaplaceApproximation {
    shared_settings!();
}

impl<T: Target> Method<T> for LaplaceApproximation {
    type Factors = NormalFactors<T>;

    fn approximate(
        &self,
        target: &T,
        control: Control,
    ) -> Result<Approximation<Self::Factors>, CaviError> {
        self.settings.fit(target, control, ("the Laplace approximation", MOST_COORDINATES), &work)
    }
}

struct Mode {
    normal: Normal,
    root: Mat<f64>,
}

impl Mode {
    /// The curvature at the estimate, after making the scales its conditional sds.
    fn rescale(&mut self, workers: &mut Workers) -> Result<Mat<f64>, CaviError> {
        let matrix = curvature(workers, &self.normal.mean, &self.normal.scales)?;
        let unit =
            |index| Some(matrix[(index, index)].abs().sqrt().recip()).filter(|x| x.is_normal());
        let units: Vec<f64> = (0..workers.dim).map(|index| unit(index).unwrap_or(1.0)).collect();
        self.normal.scales.iter_mut().zip(&units).for_each(|(scale, unit)| *scale *= unit);
        Ok(Mat::from_fn(workers.dim, workers.dim, |row, column| {
            matrix[(row, column)] * units[row] * units[column]
        }))
    }

    fn moved(&self, offset: &[f64]) -> Vec<f64> {
        let (mut point, dim) = (self.normal.mean.clone(), offset.len());
        multiply_into(
            columns_mut(&mut point, dim),
            Accum::Add,
            self.root.as_ref(),
            columns(offset, dim),
        );
        point
    }
}

impl Objective for Mode {
    fn begin(&mut self, workers: &mut Workers) -> Result<usize, CaviError> {
        self.normal.factor = steering_factor(&self.rescale(workers)?);
        self.root = self.normal.root();
        Ok(workers.dim)
    }

    fn evaluate(
        &mut self,
        workers: &mut Workers,
        offset: &[f64],
        gradient: &mut [f64],
    ) -> Result<f64, CaviError> {
        let (dim, mut slopes) = (offset.len(), vec![0.0; offset.len()]);
        let value = workers.first().evaluate_one(&self.moved(offset), &mut slopes)?;
        multiply_into(
            columns_mut(gradient, dim),
            Accum::Replace,
            self.root.transpose(),
            columns(&slopes, dim),
        );
        Ok(value)
    }

    fn accept(&mut self, offset: &[f64]) {
        self.normal.mean = self.moved(offset);
    }
}

fn work(
    workers: &mut Workers,
    settings: &Settings,
    known: Option<Beginning>,
) -> Result<Approximation<Normals>, CaviError> {
    let Beginning { normal, caveats } = settings.begin(workers, known)?;
    let mut mode = Mode { normal: Normal::diagonal(normal.mean, normal.scales), root: Mat::new() };
    let mut trace = Vec::new();
    let status = ascend(&mut mode, workers, settings.rule, &mut trace)?;
    let matrix = mode.rescale(workers)?;
    let flat = (0..workers.dim).find(|&index| matrix[(index, index)] <= 0.0);
    match cholesky(matrix).filter(Mat::is_all_finite) {
        Some(factor) => mode.normal.factor = Some(factor),
        // Short of the mode there need be no curvature, and the status already says so.
        None if status == crate::Status::IterationLimit => {}
        None => {
            let name = |index| coordinate_name(&*workers.first().density, index);
            return Err(CaviError::Improper {
                what: flat.map_or("the highest point found".into(), name),
            });
        }
    }
    let description = "Laplace approximation: one correlated normal at the mode".into();
    let fit =
        Normals::assess(workers, settings, (vec![mode.normal], description), trace, status, false)?;
    let notes = vec!["Where the posterior is skewed, its mode is not its mean.".into()];
    Ok(Approximation { caveats: [caveats, fit.caveats].concat(), notes, ..fit })
}
