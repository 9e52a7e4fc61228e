//! Models that are nearly conjugate, and models that no sweep can sample.

use tercet::gibbs::Plan;
use tercet::model::builder::Builder;
use tercet::prelude::*;

use super::{assert_agrees_with_nuts, build, gibbs, plan};

const X: [f64; 4] = [1.0, 2.0, 3.0, 0.5];
const Y: [f64; 4] = [1.2, 1.9, 3.2, 0.4];

/// Asserts the update of `b`, which has this prior and then this child.
#[track_caller]
fn assert_update(
    update: &str,
    prior: impl for<'m> Fn(&'m Builder) -> Expr<'m>,
    child: impl for<'m> Fn(&'m Builder, Expr<'m>) -> Expr<'m>,
) {
    let model = build(|m| _ = child(m, prior(m)));
    assert_eq!(plan(&model), format!("1. b: {update}\n"));
    assert_agrees_with_nuts(&model);
}

fn real(m: &Builder) -> Expr<'_> {
    m.param("b", Normal::new(1.0, 0.3))
}

fn positive(m: &Builder) -> Expr<'_> {
    m.param("b", Gamma::with_rate(3.0, 2.0))
}

fn share(m: &Builder) -> Expr<'_> {
    m.param("b", Beta::new(2.0, 3.0))
}

#[test]
fn a_coefficient_that_is_not_affine_in_every_row_gets_no_gaussian_draw() {
    assert_update("NUTS", real, |m, b| m.observe("y", Normal::new(b.square() * X, 1.0), Y));
    assert_update("NUTS", real, |m, b| m.observe("y", Normal::new(b * X, b.exp()), Y));
    assert_update("NUTS", real, |m, b| m.observe("y", Normal::new(b * X, b), Y));
    assert_update("NUTS", real, |m, b| m.observe("y", Normal::new(b.pow([1, 1, 1, 2]), 1.0), Y));
    assert_update("NUTS", real, |m, b| {
        m.observe("y", Normal::new(m.stack([b, b, b, b.sin()]), 1.0), Y)
    });
    assert_update("NUTS", real, |m, b| m.observe("y", Normal::new((b * b).sqrt(), 1.0), Y));
    assert_update("NUTS", real, |m, b| m.observe("y", Normal::new(b, 1.0).above(0.0), Y));
    assert_update("NUTS", real, |m, b| m.observe("y", Normal::new(b, 1.0).censored(0.4, 9.0), Y));
    assert_update("NUTS", real, |m, b| m.observe("y", Bernoulli::probit(b * X), [1, 0, 1, 1]));
}

#[test]
fn a_scale_that_is_not_one_power_gets_no_gamma_draw() {
    assert_update("NUTS", positive, |m, b| m.observe("y", Normal::with_precision(0.0, b + 1.0), Y));
    assert_update("NUTS", positive, |m, b| m.observe("y", Poisson::new(b + [0, 0, 1]), [1, 0, 4]));
    assert_update("NUTS", positive, |m, b| m.observe("y", Gamma::with_rate(b, 1.0), Y));
    assert_update("slice sampling", positive, |m, b| m.observe("y", Normal::new(0.0, b), Y));
    assert_update("slice sampling", positive, |m, b| {
        m.observe("y", Normal::with_precision(b, b), Y)
    });
    assert_update("slice sampling", positive, |m, b| {
        m.observe("y", Normal::with_precision(0.0, m.stack([b, b, b, b * b])), Y)
    });
}

#[test]
fn a_probability_that_is_not_the_variable_itself_gets_no_beta_draw() {
    assert_update("NUTS", share, |m, b| m.observe("y", Bernoulli::new(b * 0.5), [1, 0, 1]));
    assert_update("NUTS", share, |m, b| m.observe("y", Bernoulli::new(b * b), [1, 0, 1]));
    assert_update("NUTS", share, |m, b| {
        m.observe("y", Bernoulli::new(b * [1.0, 1.0, 0.9]), [1, 0, 0])
    });
}

#[test]
fn a_wishart_prior_on_a_covariance_gets_no_wishart_draw() {
    let identity = [[1.0, 0.0], [0.0, 1.0]];
    let (wishart, y) = (|| Wishart::with_scale(4.0, identity), [[1, 0], [0, 2], [-1, 1]]);
    let swapped =
        build(|m| _ = m.observe("y", MvNormal::with_covariance(0.0, m.param("b", wishart())), y));
    let shifted = build(|m| {
        m.observe("y", MvNormal::with_precision(0.0, m.param("b", wishart()).add_diagonal(1.0)), y);
    });
    for model in [swapped, shifted] {
        assert_eq!(plan(&model), "1. b: NUTS\n");
        assert_agrees_with_nuts(&model);
    }
}

#[test]
fn a_plan_without_a_fallback_names_what_is_left_over() {
    let model = build(|m| _ = m.observe("y", Normal::new(real(m).exp(), 1.0), Y));
    assert!(model.plan().unwrap_err().to_string().contains(r#"["b"] have no conjugate update"#));
}

#[test]
fn nuts_refuses_a_discrete_parameter_by_name() {
    let model = build(|m| {
        let label = m.param("label", Bernoulli::new(0.5));
        m.observe("y", Normal::new(m.params("mu", 2, Normal::new(0.0, 1.0)).at(label), 1.0), Y);
    });
    let message = Run::new(Nuts::default()).sample(&model).unwrap_err().to_string();
    assert!(message.contains("`label`") && message.contains("`Gibbs`"), "{message}");
}

#[test]
fn a_model_with_no_posterior_is_an_error_that_names_the_variable() {
    let message = |define: fn(&Builder)| gibbs().sample(&build(define)).unwrap_err().to_string();
    type Definition = fn(&Builder);
    let cases: [(Definition, &str); 4] = [
        (|m| _ = m.param("free", Flat::new()), "`free` is improper"),
        (
            |m| _ = m.observe("y", Normal::new(1.0, m.param("sd", Flat::positive())), [1, 1]),
            "`sd` is improper",
        ),
        (
            |m| _ = m.observe("k", Binomial::new(m.param("n", Binomial::new(3, 0.5)), 0.5), 4),
            "of `n`",
        ),
        (|m| _ = m.observe("y", Normal::new(0.0, 1.0), 0.5), "no parameters"),
    ];
    for (define, part) in cases {
        assert!(message(define).contains(part), "{}", message(define));
    }
    let beyond = message(|m| {
        let mean = m.value([1, 2]).at(m.param("k", Binomial::new(2, 0.5)));
        m.observe("y", Normal::new(mean, 1.0), Y);
    });
    assert!(beyond.contains("an index is 2"), "{beyond}");
}

#[test]
fn coefficients_that_nothing_tells_apart_make_an_unreliable_fit() {
    let model = build(|m| {
        let [a, b] = ["a", "b"].map(|name| m.param(name, Flat::new()));
        m.observe("y", Normal::new(a + b, 1.0), Y);
    });
    assert!(!gibbs().draws(2_000).sample(&model).unwrap().is_reliable());
}
