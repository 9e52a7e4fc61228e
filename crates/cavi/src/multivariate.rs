//! `q(mu)·q(precision)` for a multivariate normal.

use tercet_model::DensityError;
use tercet_model::conjugate::{
    Gaussian, Matrix, MeanRelation, MultivariateNormal, PrecisionRelation, Wishart, element_names,
};
use tercet_model::random::Stream;

use crate::{CaviError, Factors, MeanField};

/// The factors for [`MultivariateNormal`].
#[derive(Clone, Debug)]
pub struct MultivariateFactors {
    /// `q(mu)`, which keeps the correlations between coordinates.
    pub mean: Gaussian,
    /// `q(precision)`
    pub precision: Wishart,
}

impl Factors for MultivariateFactors {
    fn names(&self) -> Vec<String> {
        [self.mean.names(), element_names("precision", &[self.precision.dim(); 2])].concat()
    }

    fn factorization(&self) -> String {
        "q(mu) q(precision)".into()
    }

    fn draw(&mut self, rng: &mut Stream, draws: &mut [f64]) -> Result<(), DensityError> {
        let dim = self.mean.dim();
        let (mut root, mut draw) = (Matrix::zeros(dim), Matrix::zeros(dim));
        for values in draws.chunks_exact_mut(dim + dim * dim) {
            Gaussian::draw(&self.mean, rng, &mut values[..dim]);
            self.precision.draw(rng, &mut root, &mut draw);
            values[dim..].copy_from_slice(draw.as_slice());
        }
        Ok(())
    }
}

impl MeanField for MultivariateNormal {
    type Factors = MultivariateFactors;

    /// With the mean at the data's, and also at the prior's if the two conflict.
    fn starts(&self) -> Result<Vec<MultivariateFactors>, CaviError> {
        let (mut means, mut precisions) = relations(self)?;
        let prior_mean = means.conflicting_prior().map(|prior| prior.mean().to_vec());
        let start = |centre: Vec<f64>| {
            let precision = precisions.given(&centre)?.clone();
            Ok(MultivariateFactors {
                mean: means.given(precision.mean().as_slice())?.clone(),
                precision,
            })
        };
        [self.pooled().mean()].into_iter().chain(prior_mean).map(start).collect()
    }

    fn update(&self, factors: &mut MultivariateFactors) -> Result<f64, CaviError> {
        let (mut means, mut precisions) = relations(self)?;
        let old = factors.precision.mean();
        factors.mean = means.given(old.as_slice())?.clone();
        factors.precision = precisions.given_expected(&factors.mean)?.clone();
        // The next update reads nothing of the factors but this mean.
        Ok(relative_change(&old, &factors.precision.mean()))
    }

    fn elbo(&self, factors: &MultivariateFactors) -> Result<f64, CaviError> {
        Ok(MultivariateNormal::elbo(self, &factors.mean, &factors.precision)?)
    }
}

fn relations(problem: &MultivariateNormal) -> Result<(MeanRelation, PrecisionRelation), CaviError> {
    let means = MeanRelation::new(problem.mean_prior(), problem.pooled())?;
    Ok((means, PrecisionRelation::new(problem.precision_prior(), problem.pooled())?))
}

/// The largest change in an entry of a positive definite matrix, on the scale of its diagonal.
pub(crate) fn relative_change(old: &Matrix, new: &Matrix) -> f64 {
    let roots: Vec<f64> = new.diagonal().map(f64::sqrt).collect();
    let changes = Matrix::from_fn(new.dim(), |row, column| {
        (new[(row, column)] - old[(row, column)]).abs() / (roots[row] * roots[column])
    });
    changes.as_slice().iter().copied().fold(0.0, f64::max)
}
