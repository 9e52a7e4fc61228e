//! Posteriors that are known in closed form.

use tercet::gibbs::sample_polya_gamma;
use tercet::prelude::*;
use tercet::validate::{Comparison, Known};

use super::{
    LEVEL, assert_known, assert_passes, assert_plan_has, build, gibbs, normals, plan, rng,
};

const X: [f64; 3] = [1.0, 2.0, 3.0];
const Y: [f64; 3] = [1.2, 1.9, 3.2];

#[test]
fn conjugacy_uses_every_row_in_any_order() {
    for order in [[0, 1, 2], [2, 0, 1], [1, 2, 0]] {
        let model = build(|m| {
            let b = m.param("b", Normal::new(0.0, 1.0));
            m.observe("y", Normal::new(b * order.map(|row| X[row]), 1.0), order.map(|row| Y[row]));
        });
        assert_eq!(plan(&model), "1. b: Gaussian draw\n");
        let known = Known::new().mean("b", 0.973_333_333_33).sd("b", 15_f64.powf(-0.5));
        assert_known(&gibbs().draws(20_000).sample(&model).unwrap(), &known);
    }
}

#[test]
fn nuts_and_a_gaussian_draw_see_each_others_latest_values() {
    let model = build(|m| {
        let a = m.param("a", Normal::new(0.0, 1.0));
        // The same standard normal prior, in a form that has no conjugate update.
        let b = m.param("b", Flat::new());
        m.term("prior", b.square() * -0.5);
        m.observe("y", Normal::new(a + b * X, 1.0), Y);
    });
    assert_eq!(plan(&model), "1. b | a: NUTS\n2. a | b: Gaussian draw\n");
    let known = Known::new().mean("a", 0.2875).mean("b", 0.858_333_333);
    let known = known.sd("a", 0.790_569_415).sd("b", 0.408_248_290);
    let fit = gibbs().draws(80_000).sample(&model).unwrap();
    assert_known(&fit, &known);
    assert!(fit.gradients() > 80_000 && fit.warmup_gradients() > 0);
}

#[test]
fn a_wishart_prior_is_by_its_scale() {
    let model = build(|m| {
        let precision = m.param("p", Wishart::with_scale(5.0, [[2.0, 0.5], [0.5, 1.0]]));
        m.observe("y", MvNormal::with_precision(0.0, precision), [[1, 0], [0, 2], [-1, 1]]);
    });
    let known = Known::new().mean("p[1,1]", 3.474_747_475).mean("p[2,1]", 0.727_272_727);
    assert_known(
        &gibbs().draws(20_000).sample(&model).unwrap(),
        &known.mean("p[2,2]", 1.454_545_455),
    );
}

#[test]
fn tiny_concentrations_give_no_nan() {
    let model = build(|m| _ = m.param("w", Dirichlet::new([0.001; 3])));
    let fit = gibbs().draws(40_000).sample(&model).unwrap();
    for name in ["w[1]", "w[2]", "w[3]"] {
        // The mean's standard error is 0.0024, and the variance's a third of that: over 5 of each.
        let column = fit.column(name).unwrap();
        assert!((column.mean() - 1.0 / 3.0).abs() < 0.012);
        assert!((column.sd().powi(2) - 0.221_557_55).abs() < 0.004);
    }
}

#[test]
fn an_empty_group_or_component_under_vague_priors_stays_finite() {
    let groups = build(|m| {
        let precision = m.params("precision", 3, Gamma::with_rate(0.001, 0.001));
        let variance = m.params("variance", 3, InverseGamma::with_scale(0.001, 0.001));
        let mean = m.params("mean", 3, Normal::with_variance(0.0, variance));
        let group = [0, 0, 0, 1, 1, 1];
        m.derived("noise", precision.recip());
        m.observe("y", Normal::with_precision(mean.at(group), precision.at(group)), normals(6, 1));
    });
    let components = build(|m| {
        let w = m.param("w", Dirichlet::new([0.001; 4]));
        let mu = m.params("mu", 4, Normal::new(0.0, 100.0));
        let tau = m.params("tau", 4, Gamma::with_rate(0.001, 0.001));
        m.derived("noise", tau.recip());
        let components = (0..4).map(|k| Normal::with_precision(mu.at(k), tau.at(k)));
        m.observe("y", Mixture::new(w, components), normals(30, 1));
    });
    for model in [groups, components] {
        let fit = gibbs().draws(2_000).sample(&model).unwrap();
        assert!(fit.draws().rows().flatten().all(|value| value.is_finite()));
    }
}

/// With flat priors on the coefficients and on `sigma`, the slope is Student's t about its least
/// squares value, with variance `S / (n - 5) / Σ(x - x̄)²`.
#[test]
fn a_regression_is_right_in_any_units_and_far_from_zero() {
    let (rows, x, noise) = (40, normals(40, 1), normals(40, 2));
    let centred = |values: &[f64]| {
        let mean = values.iter().sum::<f64>() / rows as f64;
        values.iter().map(|value| value - mean).collect::<Vec<_>>()
    };
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (u, v) = (centred(&x), centred(&noise));
    let slope = dot(&u, &v) / dot(&u, &u);
    let sd = ((dot(&v, &v) - slope * dot(&u, &v)) / (rows as f64 - 5.0) / dot(&u, &u)).sqrt();
    for (unit, x_offset, y_offset) in
        [(1e-9, 0.0, 0.0), (1e9, 0.0, 0.0), (1.0, 0.0, 1e9), (1.0, 1e9, 0.0)]
    {
        let model = build(|m| {
            let [a, b] = ["a", "b"].map(|name| m.param(name, Flat::new()));
            let sigma = m.param("sigma", Flat::positive());
            let mean = a + b * (m.value(&x) + x_offset);
            m.observe("y", Normal::new(mean, sigma), m.value(&noise) * unit + y_offset);
        });
        let fit = gibbs().draws(16_000).sample(&model).unwrap();
        assert_known(&fit, &Known::new().mean("b", slope * unit).sd("b", sd * unit));
        assert!(fit.summary().min_ess() > 0.5 * 16_000.0, "{}", fit.summary());
    }
}

#[test]
fn a_discrete_parameter_has_its_enumerated_posterior() {
    let model = build(|m| {
        let k = m.param("k", Categorical::new([0.5, 0.3, 0.2]));
        let sure = m.param("sure", Bernoulli::new(0.5));
        m.observe("y", Normal::new(m.value([0.0, 1.0, 3.0]).at(k), 1.0), 1.5);
        m.observe("x", Normal::new(sure * 100.0, 1.0), 100.0);
    });
    let weights =
        [(0.5, 1.5_f64), (0.3, 0.5), (0.2, 1.5)].map(|(w, gap)| w * (-0.5 * gap * gap).exp());
    let mean = (weights[1] + 2.0 * weights[2]) / weights.iter().sum::<f64>();
    let fit = gibbs().sample(&model).unwrap();
    assert!(fit.is_reliable(), "a value that the data settle is no fault\n{}", fit.summary());
    assert_known(&fit, &Known::new().mean("k", mean));
    assert_eq!(fit.column("sure").unwrap().mean(), 1.0);
}

/// `PG(b, c)` has mean `b·tanh(c/2)/(2c)`, and Laplace transform `(cosh(c/2)/cosh(√(c²/4 + s/2)))^b`.
#[test]
fn polya_gamma_draws_have_the_right_laplace_transform() {
    let mut rng = rng(1);
    for (trials, tilt) in [(1, 1e-9_f64), (1, 1.0), (1, 3.1), (1, -3.2), (3, 8.0), (1, 300.0)] {
        let mean = f64::from(trials) * (0.5 * tilt).tanh() / (2.0 * tilt);
        let rates = [0.3 / mean, 3.0 / mean];
        let mut row = |_| {
            let value = sample_polya_gamma(trials, tilt, &mut rng);
            [value, (-rates[0] * value).exp(), (-rates[1] * value).exp()]
        };
        let chains = (0..4).map(|_| (0..25_000).flat_map(&mut row).collect()).collect();
        let draws =
            Draws::new(["value", "slow", "fast"].map(String::from).to_vec(), chains).unwrap();
        let [slow, fast] = rates.map(|rate| {
            ((0.5 * tilt).cosh() / (0.25 * tilt * tilt + 0.5 * rate).sqrt().cosh())
                .powi(trials as i32)
        });
        let known = Known::new().mean("value", mean).mean("slow", slow).mean("fast", fast);
        assert_passes(&Comparison::default().level(LEVEL).against_known(&draws, &known).unwrap());
    }
}

/// Far above its mean, a normal's excess over a bound `a` has mean `1/a - 2/a³` to order `a⁻⁵`.
#[test]
fn a_truncated_draw_reaches_a_far_tail() {
    let model = build(|m| {
        let x = m.param("x", Flat::new().below(-40.0));
        m.observe("y", Normal::new(x, 1.0), 0.0);
    });
    assert_plan_has(&model, &["truncated"]);
    let known = Known::new().mean("x", -40.0 - 1.0 / 40.0 + 2.0 / 64_000.0);
    assert_known(&gibbs().draws(4_000).sample(&model).unwrap(), &known);
}
