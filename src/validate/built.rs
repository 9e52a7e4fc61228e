//! Built models as their own simulators.

use super::Generative;
use crate::Error;
use crate::model::random::Stream;
use crate::model::{LogDensity, Model};

/// Every prior must be proper. The observed values give only their shapes.
impl Generative for Model {
    type Data = Self;
    type Target = Self;

    fn names(&self) -> Vec<String> {
        LogDensity::names(self)
    }

    fn simulate(&self, rng: &mut Stream) -> Result<(Vec<f64>, Self), Error> {
        let simulation = Self::simulate(self, rng)?;
        Ok((simulation.values, self.with_data(simulation.observed)?))
    }

    fn posterior(&self, data: &Self) -> Result<Self, Error> {
        Ok(data.clone())
    }

    fn log_likelihood(&self, data: &Self, values: &[f64]) -> Result<f64, Error> {
        Ok(data.log_likelihood(values)?.iter().sum())
    }
}
