//! The draws of one value.

use std::ops::Deref;

use super::{Estimate, Table};
use crate::Error;

/// The draws of one value, chain after chain. It dereferences to a slice.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    values: Vec<f64>,
    length: usize,
}

impl Column {
    /// Takes `chains` equally long chains, laid end to end.
    pub fn new(values: Vec<f64>, chains: usize) -> Result<Self, Error> {
        if values.is_empty() || !values.len().is_multiple_of(chains) {
            let problem = format!(
                "is {chains}, but {} draws do not make that many equally long chains",
                values.len()
            );
            return Err(Error::setting("chains", problem));
        }
        Ok(Self::from_checked(values, chains))
    }

    pub(crate) fn from_checked(values: Vec<f64>, chains: usize) -> Self {
        Self { length: values.len() / chains, values }
    }

    /// The draws of each chain.
    pub fn chains(&self) -> impl ExactSizeIterator<Item = &[f64]> {
        self.values.chunks_exact(self.length)
    }

    /// The mean, sd, quantiles, R-hat and effective sample sizes.
    pub fn estimate(&self) -> Estimate {
        Table::new(self.chains().collect(), 1, self.length).estimate(&[0])[0]
    }
}

impl Deref for Column {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.values
    }
}

impl From<Column> for Vec<f64> {
    fn from(column: Column) -> Self {
        column.values
    }
}
