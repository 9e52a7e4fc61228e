//! `q(mu)·q(tau)` for a univariate normal.

use tercet_model::DensityError;
use tercet_model::conjugate::{Covariance, Gamma, Gaussian, MeanRelation, UnivariateNormal};
use tercet_model::random::Stream;

use crate::{CaviError, Factors, MeanField};

/// The factors for [`UnivariateNormal`].
#[derive(Clone, Debug)]
pub struct UnivariateFactors {
    /// `q(mu)`, in one dimension.
    pub mean: Gaussian,
    /// `q(tau)`
    pub precision: Gamma,
}

impl UnivariateFactors {
    /// From the mean and variance of `mu`, and the shape and scale of `tau`.
    pub fn new(mean: f64, variance: f64, shape: f64, scale: f64) -> Result<Self, CaviError> {
        let mean = Gaussian::new([mean], Covariance::from_variances(&[variance])?)?;
        Ok(Self { mean, precision: Gamma::from_scale(shape, scale)? })
    }

    /// The variance of `mu`.
    pub fn mean_variance(&self) -> f64 {
        self.mean.covariance().matrix()[(0, 0)]
    }
}

impl Factors for UnivariateFactors {
    fn names(&self) -> Vec<String> {
        vec!["mu".into(), "tau".into()]
    }

    fn factorization(&self) -> String {
        "q(mu) q(tau)".into()
    }

    fn draw(&mut self, rng: &mut Stream, draws: &mut [f64]) -> Result<(), DensityError> {
        for values in draws.chunks_exact_mut(2) {
            Gaussian::draw(&self.mean, rng, &mut values[..1]);
            values[1] = self.precision.draw(rng);
        }
        Ok(())
    }
}

impl MeanField for UnivariateNormal {
    type Factors = UnivariateFactors;

    fn starts(&self) -> Result<Vec<UnivariateFactors>, CaviError> {
        let precision = Gamma::given_centred(self.precision_prior(), self.pooled())?;
        Ok(vec![UnivariateFactors { mean: mean_factor(self, precision)?, precision }])
    }

    fn update(&self, factors: &mut UnivariateFactors) -> Result<f64, CaviError> {
        let (data, old) = (self.pooled(), factors.precision);
        factors.mean = mean_factor(self, old)?;
        let squares =
            data.excess_squares(factors.mean.mean()) + data.weight() * factors.mean_variance();
        factors.precision =
            Gamma::given_centred(self.precision_prior(), data)?.given(0.0, squares)?;
        // The next update reads nothing of the factors but this mean.
        Ok((factors.precision.mean() / old.mean()).ln().abs())
    }

    fn elbo(&self, factors: &UnivariateFactors) -> Result<f64, CaviError> {
        Ok(UnivariateNormal::elbo(self, &factors.mean, &factors.precision)?)
    }
}

fn mean_factor(problem: &UnivariateNormal, precision: Gamma) -> Result<Gaussian, CaviError> {
    Ok(MeanRelation::new(None, problem.pooled())?.given(&[precision.mean()])?.clone())
}
