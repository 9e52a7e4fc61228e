//! Bad input gets an error that names it.

use std::fmt::{Debug, Display};

use tercet_gibbs::*;
use tercet_model::conjugate::*;

use crate::common::*;

#[track_caller]
fn refused(result: Result<impl Debug, impl Display>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "\"{message}\" lacks \"{words}\"");
}

#[test]
fn matrices_are_checked_alike_in_any_units() {
    for unit in [1e-100, 1.0, 1e100] {
        let rows =
            |upper: f64, lower: f64| [[4.0 * unit * unit, upper * unit], [lower * unit, 0.25]];
        refused(
            Covariance::new(&rows(0.5, 0.500_000_02)),
            "covariance matrix is not symmetric: [2,1]",
        );
        refused(Covariance::from_precision(&rows(0.5, 0.0)), "precision matrix is not symmetric");
        refused(
            Covariance::new(&rows(1.0, 1.0)),
            "not positive definite to working precision at row 2",
        );
        refused(
            Wishart::from_scale(3.0, &rows(2.0, 2.0)),
            "Wishart scale matrix is not positive definite",
        );
        assert!(Covariance::new(&rows(0.5, 0.500_000_005)).is_ok());
        assert!(Covariance::new(&rows(1.0 - 1e-13, 1.0 - 1e-13)).is_ok());
    }
    refused(Covariance::new(&[[0.0]]), "not positive definite to working precision at row 1");
    refused(Covariance::from_variances(&[1.0, -1.0]), "variance is -1");
}

#[test]
fn a_repeated_or_impossible_row_is_found_in_small_and_large_matrices() {
    for dim in [6, 40] {
        let (sound, copy) = (banded(dim, 0.7), |index| if index == 4 { 1 } else { index });
        let repeated = Matrix::from_fn(dim, |row, column| sound[(copy(row), copy(column))]);
        refused(Covariance::new(&repeated.to_rows()), "at row 5:");
        let mut negative = sound.clone();
        negative[(3, 3)] = -1.0;
        refused(Covariance::new(&negative.to_rows()), "at row 4:");
    }
}

#[test]
fn wrong_shapes_are_named() {
    let identity = |dim| Covariance::identity(dim).unwrap();
    refused(
        Covariance::new(&[[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]),
        "row 1 of the covariance matrix has 3 values but 2",
    );
    refused(Covariance::new(&[[0.0; 0]; 0]), "dimension 0");
    refused(Covariance::identity(usize::MAX), "from 1 to 10000");
    refused(Moments::new(MAX_DIM + 1), "dimension 10001");
    refused(
        Moments::from_rows(2, [vec![1.0, 2.0], vec![3.0]]),
        "row 2 of the data has 1 values but 2",
    );
    refused(Gaussian::new([0.0], identity(2)), "mean has dimension 1 but 2");
    refused(
        MeanVector::new(prior(), identity(2), data()),
        "noise covariance has dimension 2 but 3",
    );
    refused(
        MeanVector::new(prior(), identity(3), Moments::new(2).unwrap()),
        "data has dimension 2 but 3",
    );
    refused(UnivariateNormal::with_constant_prior(data()), "data has dimension 3 but 1");
    let wishart = Wishart::from_rate(1.0, &[[1.0]]).unwrap();
    refused(
        MultivariateNormal::with_independent_priors(prior(), wishart, data()),
        "Wishart prior has dimension 1",
    );
}

#[test]
fn values_that_are_not_finite_or_in_range_are_named() {
    refused(
        Moments::from_rows(2, [[1.0, 2.0], [3.0, f64::NAN]]),
        "row 2, column 2 of the data is NaN",
    );
    refused(Moments::from_values(&[1e200, -1e200]), "sum of squares is beyond the range");
    refused(
        Covariance::new(&[[1.0, f64::INFINITY], [0.0, 1.0]]),
        "row 1, column 2 of the covariance matrix is inf",
    );
    refused(
        Gaussian::new([0.0, f64::NAN], Covariance::identity(2).unwrap()),
        "entry 2 of the mean is NaN",
    );
    refused(data().push_weighted(&[f64::NAN; 3], 2.0), "row 5, column 1 of the data is NaN");
    let mut heavy = Moments::new(1).unwrap();
    heavy.push_weighted(&[0.0], 1e200).unwrap();
    refused(heavy.push_weighted(&[1e100], 1e200), "sum of squares is beyond the range");
    refused(Gamma::new(0.0, 1.0), "Gamma shape is 0");
    refused(Gamma::new(1.0, f64::NAN), "Gamma rate is NaN");
    refused(
        Wishart::from_scale(2.0, &PRIOR),
        "degrees of freedom is 2; it must be finite and above 2",
    );
    refused(Cholesky::from_lower(Matrix::zeros(2)), "diagonal of the Cholesky factor is 0");
    let prior = NormalGamma { mean: 0.0, weight: 0.0, precision: Gamma::new(1.0, 1.0).unwrap() };
    refused(UnivariateNormal::new(prior, Moments::new(1).unwrap()), "prior weight is 0");
}

#[test]
fn empty_or_constant_data_is_refused_only_where_the_posterior_is_improper() {
    let proper = NormalGamma { mean: 0.1, weight: 1.0, precision: Gamma::new(1.0, 1.0).unwrap() };
    let cases: [(&[f64], &str); 3] = [
        (&[], "data is empty"),
        (&[2.5], "every value is 2.5, n = 1"),
        (&[0.1; 1000], "every value is 0.1, n = 1000"),
    ];
    for (values, words) in cases {
        let data = Moments::from_values(values).unwrap();
        refused(UnivariateNormal::with_constant_prior(data.clone()), words);
        refused(Gamma::given_centred(None, &data), "improper");
        assert!(UnivariateNormal::new(proper, data).unwrap().plan().is_ok());
    }
    refused(MeanRelation::new(None, &Moments::new(2).unwrap()), "data is empty");
}

#[test]
fn a_badly_built_sweep_is_refused() {
    let mut state = State::new();
    let mean = state.add("mu", &[3], &[0.0; 3]).unwrap();
    let tau = state.add("tau", &[], &[-1.0]).unwrap();
    refused(state.add("mu", &[], &[0.0]), "already has a variable `mu`");
    refused(state.add("x", &[2, 2], &[0.0; 3]), "shape [2, 2] but 3 starting values");
    refused(state.add("x", &[2], &[0.0, f64::NAN]), "`x[2]` is NaN");
    refused(state.variable("sigma"), "no variable `sigma`");
    refused(GaussianMean::new(mean, mean, None, &data()), "precision variable has 3 values but 9");
    refused(GammaPrecision::new(tau, tau, None, &data()), "mean variable has 1 values but 3");

    let block = GaussianMean::new(mean, tau, None, &data()).unwrap();
    let mut sweep = Sweep::new(state.clone()).block(block.clone()).unwrap();
    refused(sweep.plan(), "no block draws `tau`");
    refused(sweep.step(&mut rng()), "conditional precision of the mean is not positive definite");
    let gamma = GammaPrecision::new(tau, mean, None, &data()).unwrap();
    refused(sweep.replace(gamma), "it can replace none");

    let mut other = State::new();
    other.add("mu", &[3], &[0.0; 3]).unwrap();
    other.add("sigma", &[], &[1.0]).unwrap();
    refused(Sweep::new(other).block(block), "a variable of another state");
}

#[test]
fn a_draw_that_is_not_finite_is_named() {
    let mut sweep = normal_wishart().plan().unwrap();
    let mean = sweep.state().variable("mu").unwrap();
    sweep.state_mut()[mean][0] = f64::NAN;
    refused(sweep.step(&mut rng()), "`precision[1,1]` is NaN");
}

#[test]
fn a_normal_wishart_prior_absurdly_far_from_the_data_is_refused() {
    let pose = |distance: f64| {
        let precision = Wishart::from_rate(6.5, &PRIOR).unwrap();
        MultivariateNormal::new(
            NormalWishart { mean: vec![distance; 3], weight: 1.0, precision },
            data(),
        )
    };
    assert!(pose(1e6).is_ok());
    refused(pose(1e9), "Wishart rate plus the data's scatter is not positive definite");
}
