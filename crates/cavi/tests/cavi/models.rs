//! Built models whose evidence or posterior is known.

use faer::Mat;
use faer::linalg::solvers::Solve;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::RngExt;
use rand_distr::StandardNormal;
use tercet_cavi::*;
use tercet_model::Model;
use tercet_model::builder::Builder;
use tercet_model::conjugate::{self, LN_TWO_PI, Moments, MultivariateNormal, NormalWishart};
use tercet_model::distribution::{Normal, *};
use tercet_model::random::{Purpose, stream};

use crate::mean_field::{assert_climbed, assert_near};

pub type Fit = Approximation<ModelFactors>;

pub fn build(define: impl FnOnce(&Builder)) -> Model {
    let m = Model::builder();
    define(&m);
    m.build().unwrap()
}

/// Each value's mean and sd.
pub fn normals(fit: &Fit, name: &str) -> Vec<(f64, f64)> {
    let moments = |factor| {
        if let Factor::Normal { mean, sd } = factor { (mean, sd) } else { panic!("{fit}") }
    };
    fit.factors.get(name).unwrap().into_iter().map(moments).collect()
}

pub fn gamma(fit: &Fit, name: &str) -> conjugate::Gamma {
    if let Factor::Gamma { gamma, .. } = fit.factors.get(name).unwrap()[0] {
        gamma
    } else {
        panic!("{fit}")
    }
}

pub fn noise(seed: u64, count: usize) -> Vec<f64> {
    stream(seed, Purpose::Simulation, 0).sample_iter(StandardNormal).take(count).collect()
}

fn fit_as(model: &Model, factorization: Factorization) -> Fit {
    Cavi::default().factorization(factorization).fit(model).unwrap()
}

/// The log density of `y ~ Normal(0, covariance)`.
fn ln_normal(y: &[f64], covariance: Mat<f64>) -> f64 {
    let factor = covariance.llt(faer::Side::Lower).unwrap();
    let solved = factor.solve(Mat::from_fn(y.len(), 1, |row, _| y[row]));
    let each =
        |row: usize| 0.5 * (y[row] * solved[(row, 0)] + LN_TWO_PI) + factor.L()[(row, row)].ln();
    -(0..y.len()).map(each).sum::<f64>()
}

#[test]
fn a_small_regression_has_the_published_elbos_and_spreads() {
    let (x, y) = ([1.0, 2.0, 3.0], [1.2, 1.9, 3.2]);
    let slope =
        build(|m| _ = m.observe("y", Normal::new(m.param("b", Normal::new(0.0, 1.0)) * x, 1.0), y));
    assert_near(Cavi::default().fit(&slope).unwrap().elbo, -4.650507366831789);
    let line = build(|m| {
        let [a, b] = ["a", "b"].map(|name| m.param(name, Normal::new(0.0, 1.0)));
        m.observe("y", Normal::new(a + b * x, 1.0), y);
    });
    for (factorization, elbo, sds) in [
        (Factorization::Automatic, -4.819384181454658, [0.625f64.sqrt(), 6f64.powf(-0.5)]),
        (Factorization::Full, -5.277529547391736, [0.5, 15f64.powf(-0.5)]),
    ] {
        let fit = fit_as(&line, factorization);
        let (a, b) = (normals(&fit, "a")[0], normals(&fit, "b")[0]);
        let expected = [elbo, 0.2875, 103.0 / 120.0, sds[0], sds[1]];
        [fit.elbo, a.0, b.0, a.1, b.1]
            .into_iter()
            .zip(expected)
            .for_each(|(found, expected)| assert_near(found, expected));
    }
}

#[test]
fn a_prior_alone_converges_with_an_elbo_of_its_constant() {
    for constant in [0.0, 1e6] {
        let fit = Cavi::default().fit(&build(|m| {
            m.param("x", Normal::new(0.0, 1.0));
            m.term("constant", constant);
        }));
        assert!(
            fit.as_ref().is_ok_and(|fit| fit.is_converged() && (fit.elbo - constant).abs() < 1e-9),
            "{fit:?}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 16, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    /// Crossed effects with known scales, sparse enough that the factor has sparse columns.
    #[test]
    fn the_joint_elbo_is_the_evidence_and_each_factorisation_lies_below_the_last(
        rows in prop::collection::vec((0..310usize, 0..320usize, -2.0..2.0f64, -3.0..3.0f64), 200..400),
    ) {
        let column = |of: fn(&(usize, usize, f64, f64)) -> f64| rows.iter().map(of).collect::<Vec<_>>();
        let model = build(|m| {
            let beta = m.params("beta", 2, Normal::new(0.0, 3.0));
            let (u, v) = (m.params("u", 310, Normal::new(0.0, 0.5)), m.params("v", 320, Normal::new(0.0, 2.0)));
            let mean = beta.at(0) + beta.at(1) * column(|row| row.2) + u.at(column(|row| row.0 as f64)) + v.at(column(|row| row.1 as f64));
            m.observe("y", Normal::new(mean, 0.7), column(|row| row.3));
        });
        let covariance = Mat::from_fn(rows.len(), rows.len(), |i, j| {
            let (a, b) = (rows[i], rows[j]);
            9.0 * (1.0 + a.2 * b.2) + 0.25 * f64::from(a.0 == b.0) + 4.0 * f64::from(a.1 == b.1) + 0.49 * f64::from(i == j)
        });
        let fit = |factorization| Cavi::default().factorization(factorization).check_draws(100).fit(&model).unwrap();
        let [joint, partial, full] = [Factorization::Joint, Factorization::Partial, Factorization::Full].map(fit);
        assert_near(joint.elbo, ln_normal(&column(|row| row.3), covariance));
        joint.log_ratios.iter().for_each(|&ratio| assert_near(ratio, joint.elbo));
        assert_climbed(&partial, joint.elbo);
        assert_climbed(&full, partial.elbo);
        assert!(partial.factors.factorization().contains("q(u | beta)"));
        for (exact, found) in normals(&joint, "beta").into_iter().zip(normals(&partial, "beta")) {
            assert!((found.0 - exact.0).abs() < 1e-7 && (found.1 / exact.1 - 1.0).abs() < 1e-7);
        }
        // The margins come from the sparse inverse, and the draws from the factor.
        let (mut factors, mut draws) = (joint.factors.clone(), vec![0.0; 632 * 200]);
        factors.draw(&mut stream(1, Purpose::Chain, 0), &mut draws).unwrap();
        let margins = ["beta", "u", "v"].map(|name| normals(&joint, name)).concat();
        let squares = draws.iter().zip(margins.iter().cycle()).map(|(draw, own)| ((draw - own.0) / own.1).powi(2));
        // About 7 standard errors, were the 126,400 values independent.
        assert!((squares.sum::<f64>() / draws.len() as f64 - 1.0).abs() < 0.03);
    }

    #[test]
    fn conjugate_families_reach_the_evidence(
        counts in prop::collection::vec(0..3u8, 1..20),
        [a, b, c] in prop::array::uniform3(0.05..9.0f64),
        rows in prop::collection::vec(prop::array::uniform2(-5.0..5.0f64), 1..9),
    ) {
        let values: Vec<f64> = counts.iter().map(|&count| f64::from(count)).collect();
        let (size, total) = (values.len() as f64, values.iter().sum::<f64>());
        let of = |level: f64| values.iter().filter(|&&value| value == level).count() as f64;
        let ln_beta = |shapes: &[f64]| shapes.iter().map(|&x| libm::lgamma(x)).sum::<f64>() - libm::lgamma(shapes.iter().sum());
        let spread = [[2.0, 0.5], [0.5, 1.0]];
        let model = build(|m| {
            m.observe("n", Poisson::new(m.param("rate", Gamma::with_rate(a, b))), &values[..]);
            m.observe("k", Binomial::new(2.0, m.param("p", Beta::new(a, b))), &values[..]);
            m.observe("c", Categorical::new(m.param("w", Dirichlet::new([a, b, c]))), &values[..]);
            let precision = m.param("precision", Wishart::with_scale(1.5 + a, m.rows(spread)));
            let mu = m.param("mu", MvNormal::with_precision([b, c], precision * c));
            m.observe("y", MvNormal::with_precision(mu, precision), m.rows(rows.iter().copied()));
        });
        let precision = conjugate::Wishart::from_scale(1.5 + a, &spread).unwrap();
        let prior = NormalWishart { mean: vec![b, c], weight: c, precision };
        let evidence = [
            libm::lgamma(a + total) - libm::lgamma(a) + a * b.ln() - (a + total) * (b + size).ln() - of(2.0) * 2f64.ln(),
            ln_beta(&[a + total, b + 2.0 * size - total]) - ln_beta(&[a, b]) + of(1.0) * 2f64.ln(),
            ln_beta(&[a + of(0.0), b + of(1.0), c + of(2.0)]) - ln_beta(&[a, b, c]),
            MultivariateNormal::new(prior, Moments::from_rows(2, &rows).unwrap()).unwrap().log_evidence().unwrap(),
        ];
        assert_near(Cavi::default().check_draws(100).fit(&model).unwrap().elbo, evidence.iter().sum());
    }
}

/// The log of the integral of `exp(ln_density)` over (-40, 40).
fn ln_integral(ln_density: impl Fn(f64) -> f64) -> f64 {
    ((-40_000..40_000).map(|step| ln_density(f64::from(step) / 1e3).exp()).sum::<f64>() / 1e3).ln()
}

#[test]
fn a_scale_on_a_grid_reaches_the_evidence_and_a_logistic_term_stays_just_below() {
    let y = [0.3, -1.2, 2.5];
    let model =
        build(|m| _ = m.observe("y", Normal::new(0.0, m.param("sd", HalfCauchy::new(2.0))), y));
    let evidence = ln_integral(|log| {
        let prior = -(std::f64::consts::PI * (1.0 + (2.0 * log).exp() / 4.0)).ln() + log;
        prior - y.iter().map(|y| 0.5 * (y * y * (-2.0 * log).exp() + LN_TWO_PI) + log).sum::<f64>()
    });
    assert_near(Cavi::default().fit(&model).unwrap().elbo, evidence);

    let model = build(|m| {
        _ = m.observe(
            "y",
            Bernoulli::logit(m.param("a", Normal::new(0.0, 1.0))),
            [1.0, 1.0, 0.0, 1.0],
        )
    });
    let evidence =
        ln_integral(|a| -0.5 * (a * a + LN_TWO_PI) - 3.0 * (-a).exp().ln_1p() - a.exp().ln_1p());
    let fit = Cavi::default().fit(&model).unwrap();
    assert_climbed(&fit, evidence);
    assert!(fit.elbo > evidence - 1e-3 && fit.to_string().contains("message passing"));
}

fn grouped(unit: f64, slope_unit: f64, is_centred: bool) -> Model {
    let (x, errors, effects) = (noise(1, 600), noise(2, 600), noise(3, 40));
    let group: Vec<f64> = (0..600).map(|row| f64::from(row % 40)).collect();
    let y: Vec<f64> = (0..600)
        .map(|row| unit * (2.0 + x[row] * (1.0 + 0.5 * effects[row % 40]) + errors[row]))
        .collect();
    build(|m| {
        let [a, b] = ["a", "b"].map(|name| m.param(name, Flat::new()));
        let tau = m.param("tau", HalfCauchy::new(unit / slope_unit));
        let u = match is_centred {
            true => m.params("u", 40, Normal::new(b, tau)),
            false => b + tau * m.params("z", 40, Normal::new(0.0, 1.0)),
        };
        let sigma = m.param("sigma", HalfNormal::new(unit));
        m.observe("y", Normal::new(a + u.at(group) * (m.value(x) * slope_unit), sigma), y);
    })
}

#[test]
fn a_hierarchy_has_the_same_fit_in_any_units_centred_or_not() {
    let plain = Cavi::default().fit(&grouped(1.0, 1.0, true)).unwrap();
    let (mean, sd) = normals(&plain, "b")[0];
    for (unit, slope_unit, is_centred) in
        [(1.0, 1.0, false), (1e-30, 1e6, true), (1e30, 1e-6, false), (1.0, 1e-9, true)]
    {
        let fit = Cavi::default().fit(&grouped(unit, slope_unit, is_centred)).unwrap();
        let (found, rate) = (normals(&fit, "b")[0], slope_unit / unit);
        assert!(fit.is_converged() && fit.iterations() < 40, "{fit}");
        assert!((found.0 * rate - mean).abs() < 1e-6 && (found.1 * rate / sd - 1.0).abs() < 1e-6);
        assert_eq!(fit.factors.factorization().contains("tau*z"), !is_centred);
    }
}

#[test]
fn relevance_determination_switches_off_the_columns_that_do_not_matter() {
    let (x, errors) = (noise(4, 100 * 30), noise(5, 100));
    let y: Vec<f64> =
        (0..100).map(|row| 3.0 * x[row] - 2.0 * x[100 + row] + 0.5 * errors[row]).collect();
    let model = build(|m| {
        let beta = m.params(
            "beta",
            30,
            Normal::with_precision(0.0, m.params("alpha", 30, Gamma::with_rate(1e-3, 1e-6))),
        );
        let tau = m.param("tau", Gamma::with_rate(1e-3, 1e-3));
        m.observe("y", Normal::with_precision(m.columns(x.chunks(100)).dot(beta), tau), y);
    });
    let fit = Cavi::default().fit(&model).unwrap();
    let beta = normals(&fit, "beta");
    assert!(
        fit.is_converged() && (beta[0].0 - 3.0).abs() < 0.25 && (beta[1].0 + 2.0).abs() < 0.25,
        "{fit}"
    );
    // Least squares would leave these with an sd of 0.06.
    assert!(beta[2..].iter().filter(|own| own.0.abs() < 0.01).count() >= 14);
}

#[test]
fn poisson_counts_in_the_millions_converge() {
    let model = build(|m| {
        _ = m.observe("y", Poisson::log(m.param("a", Normal::new(0.0, 100.0))), [2e6, 2.002e6])
    });
    let fit = Cavi::default().fit(&model).unwrap();
    assert!(fit.is_converged() && fit.factors.advi().is_none(), "{fit}");
    assert!((normals(&fit, "a")[0].0 - 2.001e6f64.ln()).abs() < 1e-6);
}

#[test]
fn nearly_conjugate_models_fall_back_to_advi_and_say_why() {
    let models: [fn(&Builder); 4] = [
        |m| {
            _ = m.observe(
                "y",
                Normal::new(m.param("b", Normal::new(1.0, 0.1)).square(), 1.0),
                [1.0, 2.0],
            )
        },
        |m| {
            let b = m.param("b", Normal::new(0.0, 1.0));
            m.observe("y", Normal::new(b, b.exp()), [1.0, 2.0]);
        },
        |m| {
            let [a, b] = ["a", "b"].map(|name| m.param(name, Normal::new(1.0, 0.1)));
            m.observe("y", Normal::new(a * b, 1.0), [1.0, 2.0]);
        },
        |m| {
            let (b, s) =
                (m.param("b", Normal::new(0.0, 1.0)), m.param("s", LogNormal::new(0.0, 0.1)));
            m.observe("y", Normal::new(m.stack([b, b * s]), 1.0), [1.0, 2.0]);
        },
    ];
    for define in models {
        let fit = Cavi::default().fit(&build(define)).unwrap();
        let words = fit.factors.factorization();
        assert!(
            fit.is_converged()
                && words.contains("ADVI")
                && words.contains("because the density of"),
            "{fit}"
        );
    }
}

#[test]
fn collinear_flat_coefficients_and_other_discrete_parameters_are_named_errors() {
    let collinear = build(|m| {
        let [a, b] = ["a", "b"].map(|name| m.param(name, Flat::new()));
        m.observe("y", Normal::new(a + b * [0.1; 3], 1.0), [1.0, 2.0, 4.0]);
    });
    assert!(matches!(Cavi::default().fit(&collinear), Err(CaviError::Improper { .. })));
    let discrete =
        build(|m| _ = m.observe("y", Normal::new(m.param("n", Poisson::new(3.0)), 1.0), [1.0]));
    let message = Cavi::default().fit(&discrete).unwrap_err().to_string();
    assert!(message.contains("`n` is discrete") && message.contains("Gibbs"), "{message}");
}
