//! Distributions on vectors and matrices.

use std::f64::consts::{LN_2, PI};

use faer::{Mat, MatRef};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::bounded::{draw_beta_log_odds, ln_beta};
use super::discrete::{draw_binomial, ln_factorial};
use super::real::HALF_LN_TAU;
use super::{Draw, Event, Family, Support, constructors};
use crate::builder::Expr;
use crate::conjugate::bartlett;
use crate::graph::Shape;
use crate::linear_algebra::{product, solve_transposed};
use crate::random::{Stream, sample_ln_gamma};
use crate::transform::{CorrelationFactor, Transform};

fn side(matrix: Expr<'_>) -> usize {
    matrix.shape().as_row().0
}

fn half_ln_determinant(factor: Expr<'_>) -> Expr<'_> {
    factor.diagonal().ln().sum()
}

fn square(values: &[f64]) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(values, values.len().isqrt(), values.len().isqrt())
}

fn write(matrix: &Mat<f64>, result: &mut [f64]) -> Option<()> {
    let values = matrix.col_iter().flat_map(|column| column.iter());
    result.iter_mut().zip(values).for_each(|(result, value)| *result = *value);
    matrix.is_all_finite().then_some(())
}

fn noise(length: usize, rng: &mut Stream) -> Mat<f64> {
    Mat::from_fn(length, 1, |_, _| rng.sample(StandardNormal))
}

/// The density of whitened rows, given the log determinant of the whitening.
fn whitened_normal<'m>(rows: Expr<'m>, ln_determinant: Expr<'m>) -> Expr<'m> {
    let length = rows.shape().as_row().1;
    rows.square().row_sums() * -0.5 + (ln_determinant - HALF_LN_TAU * length as f64)
}

const MV_NORMAL: Family = Family {
    support: |_| Support::of(Event::Vector),
    log_density: |x, a| {
        whitened_normal(
            a[1].solve_lower((x - a[0]).transpose()).transpose(),
            -half_ln_determinant(a[1]),
        )
    },
    draw: Some(Draw::Array(|a, rng, result| {
        let (factor, noise) = (square(a[1]), noise(result.len(), rng));
        let offset =
            |row| (0..=row).map(|column| factor[(row, column)] * noise[(column, 0)]).sum::<f64>();
        write(&Mat::from_fn(result.len(), 1, |row, _| a[0][row % a[0].len()] + offset(row)), result)
    })),
    ..Family::BASE
};

constructors! {
    /// The multivariate normal distribution. The mean is a scalar, a vector, or a matrix with a row
    /// for each observation.
    MvNormal {
        /// By its covariance matrix.
        with_covariance(mean: Vector, covariance: Covariance) =
            Family { canonical: |a| a[1] = a[1].cholesky(), ..MV_NORMAL };
        /// By the lower Cholesky factor of its covariance.
        with_cholesky(mean: Vector, factor: Factor) = MV_NORMAL;
        /// By its precision matrix.
        with_precision(mean: Vector, precision: Covariance) = Family {
            canonical: |a| a[1] = a[1].cholesky(),
            log_density: |x, a| whitened_normal((x - a[0]).dot(a[1]), half_ln_determinant(a[1])),
            draw: Some(Draw::Array(|a, rng, result| {
                let mut offset = noise(result.len(), rng);
                solve_transposed(square(a[1]), offset.as_mut());
                (0..result.len()).for_each(|row| offset[(row, 0)] += a[0][row % a[0].len()]);
                write(&offset, result)
            })),
            ..MV_NORMAL
        };
    }
}

constructors! {
    /// The Dirichlet distribution, on positive values that sum to 1.
    Dirichlet {
        /// By a concentration for each category.
        new(concentrations: PositiveVector) = Family {
            support: |_| Support::of(Event::Simplex),
            log_density: |x, a| {
                let constant = a[0].row_sums().ln_gamma() - a[0].ln_gamma().row_sums();
                (a[0] - 1.0).weigh(x.ln()).row_sums() + constant
            },
            draw: Some(Draw::Array(|a, rng, result| {
                result.iter_mut().zip(a[0]).for_each(|(log, &shape)| *log = sample_ln_gamma(shape, rng));
                let largest = result.iter().copied().fold(f64::MIN, f64::max);
                let total: f64 = result.iter().map(|log| (log - largest).exp()).sum();
                let share = |log: f64| ((log - largest).exp() / total).max(f64::MIN_POSITIVE);
                result.iter_mut().for_each(|value| *value = share(*value));
                total.is_finite().then_some(())
            })),
            ..Family::BASE
        };
    }
}

const MULTINOMIAL: Family = Family {
    support: |a| Support { event: Event::Counts, total: Some(a[0]), ..Support::REAL.discrete() },
    log_density: |y, a| {
        y.weigh(a[1].ln()).row_sums() + (ln_factorial(a[0]) - ln_factorial(y).row_sums())
    },
    draw: Some(Draw::Array(|a, rng, result| {
        // Sums from the far end make the last share exactly 1.
        let mut rest = 0.0;
        for (later, probability) in result.iter_mut().zip(a[1]).rev() {
            rest += probability;
            *later = rest;
        }
        let mut trials = a[0][0];
        for (count, probability) in result.iter_mut().zip(a[1]) {
            *count =
                if trials > 0.0 { draw_binomial(trials, probability / *count, rng)? } else { 0.0 };
            trials -= *count;
        }
        Some(())
    })),
    ..Family::BASE
};

constructors! {
    /// The counts of each category in a number of trials.
    Multinomial {
        /// By the categories' probabilities.
        new(trials: Count, probabilities: Simplex) = MULTINOMIAL;
        /// By their log probabilities, up to a constant.
        logit(trials: Count, logits: Vector) = Family { canonical: |a| a[1] = a[1].softmax(), ..MULTINOMIAL };
    }
}

/// The LKJ density of the correlation matrix with this Cholesky factor.
fn lkj<'m>(factor: Expr<'m>, shape: Expr<'m>) -> Expr<'m> {
    let size = side(factor);
    let left = factor.builder.table(Shape::Vector(size.saturating_sub(1)), |index, _| index + 1);
    let half = shape + (left - 1.0) * 0.5;
    let constant = left.dot((half * 2.0 - 1.0) * LN_2 + ln_beta(half, half));
    (shape - 1.0) * half_ln_determinant(factor) * 2.0 - constant
}

/// Draws the factor from its partial correlations (Lewandowski, Kurowicka and Joe 2009).
fn draw_lkj_factor(arguments: &[&[f64]], rng: &mut Stream, result: &mut [f64]) -> Option<()> {
    let size = result.len().isqrt();
    let shapes = (0..size)
        .flat_map(|row| 0..row)
        .map(|column| arguments[1][0] + 0.5 * (size - 2 - column) as f64);
    let free: Vec<f64> = shapes.map(|shape| 0.5 * draw_beta_log_odds(shape, shape, rng)).collect();
    CorrelationFactor.constrain(&free, result).is_finite().then_some(())
}

constructors! {
    /// The LKJ distribution on correlation matrices, with density proportional to
    /// `det(R)^(shape - 1)`.
    Lkj {
        /// On the matrix itself, with `size` rows.
        new(size: Size, shape: Positive) = Family {
            support: |_| Support::of(Event::Correlation),
            log_density: |x, a| lkj(x.cholesky(), a[1]),
            draw: Some(Draw::Array(|a, rng, result| {
                draw_lkj_factor(a, rng, result)?;
                write(&product(square(result), square(result).transpose()), result)
            })),
            ..Family::BASE
        };
        /// On its lower Cholesky factor.
        cholesky(size: Size, shape: Positive) = Family {
            support: |_| Support::of(Event::CorrelationFactor),
            log_density: |x, a| {
                let powers = x.builder.table(Shape::Vector(side(x)), |index, _| side(x) - 1 - index);
                lkj(x, a[1]) + powers.dot(x.diagonal().ln())
            },
            draw: Some(Draw::Array(draw_lkj_factor)),
            ..Family::BASE
        };
    }
}

/// What the two Wisharts share: `(ν/2)·ln det(A·B⁻¹) - tr(A·B⁻¹)/2` and the constant, from the
/// factors of `A` and `B`, less `(K + 1)/2` log determinants of the value.
fn wishart<'m>(value: Expr<'m>, degrees: Expr<'m>, above: Expr<'m>, below: Expr<'m>) -> Expr<'m> {
    let size = side(value) as f64;
    let steps = value.builder.table(Shape::Vector(side(value)), |index, _| index);
    let ln_gamma =
        ((degrees - steps) * 0.5).ln_gamma().sum() + 0.25 * size * (size - 1.0) * PI.ln();
    degrees * (half_ln_determinant(above) - half_ln_determinant(below) - 0.5 * size * LN_2)
        - below.solve_lower(above).square().sum() * 0.5
        - half_ln_determinant(value) * (size + 1.0)
        - ln_gamma
}

/// Bartlett's factor of a Wishart draw with the identity as its scale.
fn draw_unit_factor(degrees: f64, size: usize, rng: &mut Stream) -> Option<Mat<f64>> {
    let mut factor = crate::conjugate::Matrix::zeros(size);
    (degrees > size as f64 - 1.0).then(|| bartlett(degrees, rng, &mut factor))?;
    Some(Mat::from_fn(size, size, |row, column| factor[(row, column)]))
}

const WISHART: Family = Family {
    canonical: |a| a[1] = a[1].cholesky(),
    support: |a| Support { degrees: Some(a[0]), ..Support::of(Event::Covariance) },
    ..Family::BASE
};

constructors! {
    /// The Wishart distribution, on positive definite matrices.
    Wishart {
        /// With mean `degrees · scale`.
        with_scale(degrees: Positive, scale: Covariance) = Family {
            log_density: |x, a| wishart(x.cholesky(), a[0], x.cholesky(), a[1]),
            draw: Some(Draw::Array(|a, rng, result| {
                let factor = product(square(a[1]), draw_unit_factor(a[0][0], a[1].len().isqrt(), rng)?.as_ref());
                write(&product(factor.as_ref(), factor.transpose()), result)
            })),
            ..WISHART
        };
    }
}

constructors! {
    /// A matrix whose inverse has a Wishart distribution.
    InverseWishart {
        /// With mean `scale / (degrees - size - 1)`. The inverse's scale is the inverse of this.
        with_scale(degrees: Positive, scale: Covariance) = Family {
            log_density: |x, a| wishart(x.cholesky(), a[0], a[1], x.cholesky()),
            draw: Some(Draw::Array(|a, rng, result| {
                let size = a[1].len().isqrt();
                let mut inverse = Mat::identity(size, size);
                solve_transposed(draw_unit_factor(a[0][0], size, rng)?.as_ref(), inverse.as_mut());
                let factor = product(square(a[1]), inverse.as_ref());
                write(&product(factor.as_ref(), factor.transpose()), result)
            })),
            ..WISHART
        };
    }
}
