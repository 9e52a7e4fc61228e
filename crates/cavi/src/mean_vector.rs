//! One Gaussian factor for each coordinate of a mean vector.

use tercet_model::DensityError;
use tercet_model::conjugate::{Covariance, Gaussian, MeanVector, element_names};
use tercet_model::random::Stream;

use crate::{CaviError, Factors, MeanField};

impl Factors for Gaussian {
    fn names(&self) -> Vec<String> {
        element_names("mu", &[self.dim()])
    }

    fn factorization(&self) -> String {
        "one factor for each coordinate of mu".into()
    }

    fn draw(&mut self, rng: &mut Stream, draws: &mut [f64]) -> Result<(), DensityError> {
        draws.chunks_exact_mut(self.dim()).for_each(|values| Gaussian::draw(self, rng, values));
        Ok(())
    }
}

/// The factors are a Gaussian with a diagonal covariance. Their means are exact. Their variances
/// are those of each coordinate given the others, too small wherever the posterior is correlated.
impl MeanField for MeanVector {
    type Factors = Gaussian;

    fn starts(&self) -> Result<Vec<Gaussian>, CaviError> {
        Ok(vec![independent(self.prior())?])
    }

    /// Maximises over all the means at once. One at a time is the Gauss-Seidel iteration for the
    /// same linear system, which takes about `1 / (1 - correlation²)` rounds for each digit.
    fn update(&self, factors: &mut Gaussian) -> Result<f64, CaviError> {
        let old = std::mem::replace(factors, independent(self.posterior())?);
        let widths = old.sds().into_iter().zip(factors.sds());
        let stretch = widths.map(|(old, new)| (old / new).ln().abs()).fold(0.0, f64::max);
        Ok(stretch.max(factors.squared_distance(old.mean()).sqrt()))
    }

    fn elbo(&self, factors: &Gaussian) -> Result<f64, CaviError> {
        Ok(MeanVector::elbo(self, factors)?)
    }
}

/// The product of one-dimensional factors that is nearest to `target`.
fn independent(target: &Gaussian) -> Result<Gaussian, CaviError> {
    let variances: Vec<f64> = target.covariance().precision().diagonal().map(f64::recip).collect();
    Ok(Gaussian::new(target.mean(), Covariance::from_variances(&variances)?)?)
}
