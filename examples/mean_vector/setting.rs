//! Simulated data sets, and the errors of four estimates of their mean.

use tercet::model::conjugate::{ConjugateError, Covariance, Gaussian, Matrix, MeanVector, Moments};
use tercet::prelude::*;

/// A standard normal prior, and the noise as it is and as the diagonal model takes it.
pub struct Setting {
    pub prior: Gaussian,
    pub noise: Covariance,
    pub diagonal: Covariance,
}

impl Setting {
    /// Noise whose sds alternate between 1 and 2, with `correlation(lag)` between coordinates.
    pub fn new(dim: usize, correlation: impl Fn(usize) -> f64) -> Result<Self, ConjugateError> {
        let sd = |index: usize| [1.0, 2.0][index % 2];
        let noise = Matrix::from_fn(dim, |row, column| {
            sd(row)
                * sd(column)
                * if row == column { 1.0 } else { correlation(row.abs_diff(column)) }
        });
        Ok(Self {
            prior: Gaussian::new(vec![0.0; dim], Covariance::identity(dim)?)?,
            noise: Covariance::new(&noise.to_rows())?,
            diagonal: Covariance::from_variances(&noise.diagonal().collect::<Vec<_>>())?,
        })
    }

    /// Draws `count` rows around `mu`, and poses the right problem and the diagonal one.
    pub fn simulate(
        &self,
        mu: &[f64],
        count: usize,
        rng: &mut Stream,
    ) -> Result<[MeanVector; 2], ConjugateError> {
        let rows = Gaussian::new(mu, self.noise.clone())?;
        let (mut data, mut row) = (Moments::new(mu.len())?, mu.to_vec());
        for _ in 0..count {
            rows.draw(rng, &mut row);
            data.push(&row)?;
        }
        let pose =
            |noise: &Covariance| MeanVector::new(self.prior.clone(), noise.clone(), data.clone());
        Ok([pose(&self.noise)?, pose(&self.diagonal)?])
    }

    /// The distances to `mu`, drawn afresh from the prior for each repetition, of the posterior
    /// mean, the prior mean, the data mean and the diagonal model's posterior mean.
    pub fn errors(
        &self,
        count: usize,
        repetitions: usize,
        rng: &mut Stream,
    ) -> Result<[Vec<f64>; 4], ConjugateError> {
        let (mut errors, mut mu) = (<[Vec<f64>; 4]>::default(), self.prior.mean().to_vec());
        for _ in 0..repetitions {
            self.prior.draw(rng, &mut mu);
            let [right, diagonal] = self.simulate(&mu, count, rng)?;
            let data_mean = right.data().mean();
            let estimates = [
                right.posterior().mean(),
                self.prior.mean(),
                &data_mean,
                diagonal.posterior().mean(),
            ];
            for (errors, estimate) in errors.iter_mut().zip(estimates) {
                let squares =
                    estimate.iter().zip(&mu).map(|(estimate, mu)| (estimate - mu).powi(2));
                errors.push(squares.sum::<f64>().sqrt());
            }
        }
        Ok(errors)
    }

    /// The exact mean squared errors of the same four estimates.
    pub fn mean_squared_errors(&self, count: usize) -> Result<[f64; 4], ConjugateError> {
        let (count, variances) = (count as f64, self.diagonal.matrix());
        let mut total = self.prior.covariance().precision();
        total.add_scaled(count, &self.noise.precision());
        let posterior = Covariance::from_precision(&total.to_rows())?.matrix();
        // The diagonal model is right about each coordinate taken alone.
        let diagonal = variances.diagonal().map(|variance| variance / (count + variance)).sum();
        let data = variances.diagonal().sum::<f64>() / count;
        Ok([posterior.diagonal().sum(), self.prior.dim() as f64, data, diagonal])
    }
}

/// The mean of independent values, and its standard error.
pub fn mean_and_error(values: impl IntoIterator<Item = f64>) -> Result<(f64, f64), ConjugateError> {
    let moments = Moments::from_rows(1, values.into_iter().map(|value| [value]))?;
    let count = moments.weight();
    Ok((moments.mean()[0], (moments.scatter()[(0, 0)] / (count * (count - 1.0))).sqrt()))
}
