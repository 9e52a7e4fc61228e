//! The posterior of a mean vector and precision matrix, written by hand for SIMD lanes.

use tercet::model::conjugate::{Matrix, Moments, NormalWishart, element_names};
use tercet::prelude::*;

/// Rows `y ~ Normal(mu, covariance P⁻¹)` of `G` values, under a Normal-Wishart prior.
///
/// A position is `mu`, then the columns of the lower Cholesky factor `L` of `P`, with the
/// logarithms of its diagonal.
#[derive(Clone)]
pub struct NormalRows<const G: usize> {
    /// The power of `det L` in likelihood times prior.
    power: f64,
    /// The prior's rate matrix plus the data's scatter.
    squares: Matrix,
    /// The data's mean and the prior's, each with the number of rows it is worth.
    centres: [(f64, Vec<f64>); 2],
}

impl<const G: usize> NormalRows<G> {
    pub fn new(prior: &NormalWishart, data: &Moments) -> Self {
        let mut squares = prior.precision.rate();
        squares.add_scaled(1.0, data.scatter());
        let power = prior.precision.degrees() + data.weight() - G as f64;
        Self {
            power,
            squares,
            centres: [(data.weight(), data.mean()), (prior.weight, prior.mean.clone())],
        }
    }
}

/// The columns of `L`.
#[inline(always)]
fn factor<R: Real, const G: usize>(position: &[R]) -> [[R; G]; G] {
    let mut columns = [[R::splat(0.0); G]; G];
    let mut next = G;
    for (index, column) in columns.iter_mut().enumerate() {
        column[index..].copy_from_slice(&position[next..][..G - index]);
        column[index] = column[index].exp();
        next += G - index;
    }
    columns
}

impl<const G: usize> LaneDensity for NormalRows<G> {
    fn dim(&self) -> usize {
        G + G * (G + 1) / 2
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "plain loops are sure to inline")]
    fn evaluate<R: Real>(&self, position: &[R], gradient: &mut [R]) -> R {
        let zero = R::splat(0.0);
        let (mut log_density, mut next) = (zero, G);
        gradient[..G].fill(zero);
        // With `A` the squares about `mu`, `tr(P·A)` is the sum of `lᵀ·A·l` over the columns `l`.
        for (first, column) in factor::<R, G>(position).iter().enumerate() {
            let mut product = [zero; G];
            for row in first..G {
                for other in first..G {
                    product[row] += column[other] * self.squares[(row, other)];
                }
            }
            for (weight, centre) in &self.centres {
                let mut projection = zero;
                for row in first..G {
                    projection += column[row] * (position[row] - centre[row]) * *weight;
                }
                for row in first..G {
                    product[row] += projection * (position[row] - centre[row]);
                    gradient[row] -= projection * column[row];
                }
            }
            for row in first..G {
                log_density -= column[row] * product[row] * 0.5;
                gradient[next + row - first] = -product[row];
            }
            // The Jacobian has this diagonal entry `G - first` times for `P = L·Lᵀ`, and once
            // more for its logarithm.
            let power = self.power + (G - first + 1) as f64;
            log_density += position[next] * power;
            gradient[next] = gradient[next] * column[first] + power;
            next += G - first;
        }
        log_density
    }

    fn names(&self) -> Vec<String> {
        [element_names("mu", &[G]), element_names("precision", &[G, G])].concat()
    }

    fn constrain(&self, position: &[f64], values: &mut [f64]) -> Result<(), DensityError> {
        let columns = factor::<f64, G>(position);
        values[..G].copy_from_slice(&position[..G]);
        for (index, value) in values[G..].iter_mut().enumerate() {
            *value = columns.iter().map(|column| column[index % G] * column[index / G]).sum();
        }
        Ok(())
    }
}
