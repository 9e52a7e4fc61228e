//! The worked problems of the examples, through all three engines.

mod mean_field;
mod mean_vector;
mod penguins;

use tercet::prelude::*;

/// Checks every mean and sd. A correct sampler exceeds |z| = 4.5 for one check in 10⁵.
#[track_caller]
fn assert_moments(fit: &Fit, means: &[f64], sds: &[f64]) {
    assert!(fit.is_reliable(), "{}", fit.summary());
    assert_eq!([fit.draws().names().len(); 2], [means.len(), sds.len()]);
    for (index, name) in fit.draws().names().iter().enumerate() {
        let score = |row: &[f64]| (row[index] - means[index]) / sds[index];
        let (mean, variance) = (z(fit, score), z(fit, |row| score(row).powi(2) - 1.0));
        assert!(
            mean.abs() < 4.5 && variance.abs() < 4.5,
            "{name}: z is {mean:.1} for the mean, {variance:.1} for the variance"
        );
    }
}

/// The mean of `function` over the draws, in Monte Carlo standard errors.
fn z(fit: &Fit, function: impl FnMut(&[f64]) -> f64) -> f64 {
    let estimate = fit.draws().map(function).estimate();
    estimate.mean / estimate.mcse_mean
}
