//! The draws of one value.

use std::ops::Deref;

use statrs::function::beta::inv_beta_reg;

use super::estimate::{LEAST_LENGTH, finite_range, split_into, unit};
use super::mixing::{Centred, autocovariances, mean, variance};
use super::ranks::{Scores, Sorted, quantile};
use super::{Estimate, Table};
use crate::Error;
use crate::engines::Constants;

/// The draws of one value, chain after chain. It dereferences to a slice.
///
/// A diagnostic that is undefined is NaN, and [`estimate`](Self::estimate) gives the reason.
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
        Table::new(self.chains().collect(), 1, self.length).estimate_all(&Constants::None)[0]
    }

    /// A function of each draw.
    pub fn map(&self, function: impl FnMut(f64) -> f64) -> Self {
        Self { values: self.iter().copied().map(function).collect(), length: self.length }
    }

    /// The mean.
    pub fn mean(&self) -> f64 {
        self.rescaled().map_or(f64::NAN, |(scaled, unit)| unit * mean(&scaled))
    }

    /// The standard deviation.
    pub fn sd(&self) -> f64 {
        self.rescaled().map_or(f64::NAN, |(scaled, unit)| unit * variance(&scaled).sqrt())
    }

    /// A quantile, interpolated linearly; NaN unless `probability` is from 0 to 1.
    pub fn quantile(&self, probability: f64) -> f64 {
        self.sorted(probability).map_or(f64::NAN, |sorted| quantile(&sorted, probability))
    }

    /// The effective sample size of the mean.
    pub fn ess_mean(&self) -> f64 {
        match finite_range(self) {
            Some((least, most)) if least < most && self.length >= LEAST_LENGTH => {
                let mut split = Vec::with_capacity(self.len());
                let kept = split_into(&mut split, self, self.length, 1.0 / unit(least, most));
                Centred::new(&mut split[..kept], self.length / 2).ess()
            }
            _ => f64::NAN,
        }
    }

    /// The Monte Carlo standard error of the mean.
    pub fn mcse_mean(&self) -> f64 {
        self.sd() / self.ess_mean().sqrt()
    }

    /// The Monte Carlo standard error of the standard deviation, by the delta method. It assumes
    /// a fourth moment, but not normality.
    pub fn mcse_sd(&self) -> f64 {
        let Some((scaled, unit)) = self.rescaled() else { return f64::NAN };
        let centre = mean(&scaled);
        let squares = scaled.map(|value| (value - centre).powi(2));
        let spread = variance(&squares) * (1.0 - 1.0 / self.len() as f64);
        unit * (spread / squares.ess_mean() / mean(&squares)).sqrt() / 2.0
    }

    /// The Monte Carlo standard error of a quantile: half the distance between the order
    /// statistics that bracket it by one standard error either way.
    pub fn mcse_quantile(&self, probability: f64) -> f64 {
        let Some(sorted) = self.sorted(probability) else { return f64::NAN };
        let (size, bound) = (self.len() as f64, quantile(&sorted, probability));
        if self.length < LEAST_LENGTH || sorted[0] == sorted[self.len() - 1] {
            return f64::NAN;
        }
        // At the greatest value the indicator is constant, and every draw counts.
        let ess = self.map(|value| f64::from(value <= bound)).ess_mean();
        let ess = if ess.is_nan() { size } else { ess };
        let [low, high] = beta_bracket(ess * probability + 1.0, ess * (1.0 - probability) + 1.0);
        let at = |rank: f64| sorted[(rank as usize).min(self.len() - 1)];
        (at((high * size - 1.0).ceil()) - at((low * size - 1.0).floor())) / 2.0
    }

    /// Each chain's autocorrelation at every lag from 0.
    pub fn autocorrelation(&self) -> Vec<Vec<f64>> {
        let of_chain = |chain: &[f64]| {
            let Some((scaled, _)) = Self::from_checked(chain.to_vec(), 1).rescaled() else {
                return vec![f64::NAN; self.length];
            };
            let centre = mean(&scaled);
            let covariances = autocovariances(&scaled.map(|value| value - centre), self.length);
            covariances.iter().map(|covariance| covariance / covariances[0]).collect()
        };
        self.chains().map(of_chain).collect()
    }

    /// Nested R-hat (Margossian et al. 2024), for many short chains in `superchains` consecutive
    /// groups that each started from one point.
    ///
    /// Like R-hat it is rank-normalised, folded and split. Chains of under 4 draws are not split,
    /// so one draw each is enough.
    pub fn nested_rhat(&self, superchains: usize) -> Result<f64, Error> {
        let chains = self.chains().len();
        if superchains < 2 || !chains.is_multiple_of(superchains) || superchains == self.len() {
            let problem = format!(
                "is {superchains}; pass a divisor of the {chains} chains that is at least 2 and \
                 leaves each group at least 2 draws"
            );
            return Err(Error::setting("superchains", problem));
        }
        let Some((least, most)) = finite_range(self) else { return Ok(f64::NAN) };
        let (mut values, mut length) = (self.values.clone(), self.length);
        if length >= LEAST_LENGTH {
            let kept = split_into(&mut values, self, length, 1.0);
            values.truncate(kept);
            length /= 2;
        }
        let (mut sorted, mut folded) = (Sorted::default(), Sorted::default());
        sorted.sort(&values, least, most);
        sorted.fold_into(&mut folded);
        let scores = Scores::new(values.len());
        let [bulk, tail] = [sorted, folded].map(|order| {
            scores.assign(&order, &mut values);
            nested_rhat(&values, length, superchains)
        });
        Ok(bulk.max(tail))
    }

    /// The draws in units of their magnitude, and that unit, if all are finite.
    fn rescaled(&self) -> Option<(Self, f64)> {
        let unit = finite_range(self).map(|(least, most)| unit(least, most))?;
        Some((self.map(|value| value / unit), unit))
    }

    /// The draws in order, if they have a quantile at `probability`.
    fn sorted(&self, probability: f64) -> Option<Vec<f64>> {
        let (least, most) = finite_range(self).filter(|_| (0.0..=1.0).contains(&probability))?;
        let mut sorted = Sorted::default();
        sorted.sort(self, least, most);
        Some(sorted.values)
    }
}

/// The quantiles of a beta distribution that lie one standard deviation out in a normal one.
fn beta_bracket(a: f64, b: f64) -> [f64; 2] {
    // statrs fails at huge shapes, where the normal limit is good: skew does not move these two.
    if a.min(b) > 1e4 {
        let mean = a / (a + b);
        let sd = (mean * (1.0 - mean) / (a + b + 1.0)).sqrt();
        return [mean - sd, mean + sd];
    }
    [0.158_655_3, 0.841_344_7].map(|probability| inv_beta_reg(a, b, probability))
}

fn nested_rhat(values: &[f64], length: usize, superchains: usize) -> f64 {
    let spread = |values: &[f64]| if values.len() > 1 { variance(values) } else { 0.0 };
    let (means, variances): (Vec<_>, Vec<_>) =
        values.chunks_exact(length).map(|chain| (mean(chain), spread(chain))).unzip();
    let groups = means.chunks_exact(means.len() / superchains);
    let (group_means, group_variances): (Vec<_>, Vec<_>) =
        groups.map(|group| (mean(group), spread(group))).unzip();
    (1.0 + variance(&group_means) / (mean(&variances) + mean(&group_variances))).sqrt()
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
