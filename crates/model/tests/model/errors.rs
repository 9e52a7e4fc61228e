//! Mistakes come back from `build`, and name the variable, the row and the value.

use tercet_model::builder::{Builder, Problem};
use tercet_model::distribution::*;
use tercet_model::start::find_start;
use tercet_model::{LogDensity, Model};

use crate::harness::{Outcome, rng};

#[track_caller]
fn refuses(define: fn(&Builder), message: &str) {
    let m = Model::builder();
    define(&m);
    let error = m.build().expect_err(message).to_string();
    assert!(error.contains(message), "the error is: {error}");
}

/// Each model, and part of its error.
macro_rules! refuses {
    ($m:ident; $($definition:expr => $message:expr;)*) => {$(
        refuses(|$m| { let _ = $definition; }, $message);
    )*};
}

#[test]
fn data_outside_the_support_is_named() {
    refuses! { m;
        m.observe("y", Poisson::new(2), [3, 0, -1]) => "in `y`: the data is -1 in row 3, but must be a whole number, zero or more";
        m.observe("y", Poisson::new(2), [1.5]) => "`y`: the data is 1.5 in row 1";
        m.observe("y", Binomial::new([3, 4], 0.5), [3, 5]) => "5 in row 2, but must be at most 4";
        m.observe("y", Bernoulli::logit(0), [0, 2]) => "2 in row 2, but must be at most 1";
        m.observe("y", Categorical::new([0.5, 0.5]), [1, 2]) => "2 in row 2, but must be at most 1";
        m.observe("y", LogNormal::new(0, 1), [[1, 2], [0, 4]]) => "0 in row 2, column 1";
        m.observe("y", Beta::new(1, 2), [0.5, 1.0]) => "1 in row 2, but must be below 1";
        m.observe("y", Normal::new(0, 1), [0.0, f64::INFINITY]) => "inf in row 2";
        m.observe("y", Normal::new(0, 1).above(1), [2.0, 0.5]) => "0.5 in row 2";
        m.observe("y", Normal::new(0, 1).ordered(), [2, 1]) => "1 in row 2";
        m.observe("y", Dirichlet::new([2, 2]), [[0.5, 0.5], [0.5, 0.6]]) => "0.5 in row 2";
        m.observe("y", Dirichlet::new([2, 2]), [1, 0]) => "0 in row 2, but must be positive";
        m.observe("y", Multinomial::new(3, [0.5, 0.5]), [[1, 2], [2, 2]]) => "count is 4 in row 2";
        m.observe("y", Lkj::new(2, 1), [[1, 2], [2, 1]]) => "positive definite";
    }
}

#[test]
fn arguments_outside_their_domains_are_named() {
    refuses! { m;
        m.param("x", Normal::new(0, [1, -2])) => "in `x`: the `sd` of Normal is -2 in row 2";
        m.param("x", Uniform::new(2, 1)) => "`x`: the upper bound is 1, but must be above 2";
        m.param("x", Wishart::with_scale(0.5, [[1, 0], [0, 1]])) => "`degrees` is 0.5";
        m.param("x", MvNormal::with_covariance(0, [[2, 1], [0, 2]])) => "symmetric";
        m.observe("y", Bernoulli::new(1.5), 1) => "`probability` of Bernoulli is 1.5";
        m.observe("y", OrderedLogistic::new(0, [1, 0]), 1) => "`cutpoints` of OrderedLogistic is 0";
        m.observe("y", Poisson::new(1).truncated(3, 2), [0; 0]) => "the upper bound is 2";
    }
}

#[test]
fn nan_is_named_wherever_it_is() {
    const NAN: f64 = f64::NAN;
    refuses! { m;
        m.observe("y", Normal::new(0, 1), [1.0, NAN]) => "in `y`: the data is NaN in row 2";
        m.data("x", [[1.0, 2.0], [3.0, NAN]]) => "in `x`: the data is NaN in row 2, column 2";
        m.term("t", m.param("b", Flat::new()) * [NAN, 1.0]) => "`t`: some data that it uses is NaN in row 1";
        m.observe("y", Normal::new(0, 1), m.value([1, -1]).ln()) => "`y`: the data is NaN in row 2";
    }
}

#[test]
fn shapes_names_and_indices_are_checked() {
    refuses! { m;
        m.observe("y", Normal::new([1, 2, 3], 1), [1, 2]) => "in `y`: the distribution's arguments make a vector of 3, but the variable is a vector of 2";
        m.derived("d", m.value([1, 2]) + [1, 2, 3]) => "`d`: a vector of 2 cannot be combined with a vector of 3";
        m.derived("d", m.value([[1, 2]]).dot([1, 2, 3])) => "takes 2 rows, not a vector of 3";
        [0, 1].map(|_| m.param("x", Flat::new())) => "`x` is used twice";
        m.dimension("school", ["a", "b", "a"]) => "in `school`: `a` is used twice";
        m.label("missing", 3) => "in `missing`: there is no variable";
        m.derived("d", m.params("x", 3, Flat::new()).at([0, 3])) => "in `d`: an index is 3 in row 2, but must be a whole number below 3";
        m.derived("d", m.params("x", (3, 2), Flat::new()).at(m.value([1, 0]) - 1)) => "in `d`: an index is -1 in row 2";
        m.derived("d", m.value([1, 2]).at(m.param("x", Flat::new()))) => "indices must be data";
        m.params("x", (1 << 20, 1 << 20), Flat::new()) => "over the limit";
        m.params("x", 2, Lkj::new(2, 1)) => "use `param`";
    }
}

#[test]
fn wrappers_that_mean_nothing_together_are_refused() {
    refuses! { m;
        m.param("x", Multinomial::new(2, [0.5, 0.5])) => "cannot be ordered or multinomial";
        m.param("x", Normal::new(0, 1).censored(0, 1)) => "cannot be censored";
        m.param("x", Dirichlet::new([1, 1]).ordered()) => "can be ordered";
        m.param("x", MvNormal::with_cholesky(0, [[1]]).above(0)) => "cannot be truncated";
        m.observe("y", MvNormal::with_cholesky(0, [[1]]).zero_inflated(0.5), [[1]]) => "single values";
        m.observe("y", HiddenMarkov::new([1], [[1]], [Flat::new()]).ordered(), [1, 2]) => "outermost";
        m.observe("y", Mixture::new([0.5, 0.5], [Poisson::new(1), Flat::new()]), 1) => "same kind";
    }
}

#[test]
fn an_expression_of_another_builder_is_refused() {
    let (m, other) = (Model::builder(), Model::builder());
    m.param("x", Normal::new(other.param("mu", Flat::new()), 1));
    let error = m.build().unwrap_err();
    assert_eq!((error.variable.as_deref(), error.problem), (Some("x"), Problem::Foreign));
}

#[test]
fn a_start_that_fails_names_the_term_and_its_row() {
    let message = |define: fn(&Builder)| {
        let m = Model::builder();
        define(&m);
        find_start(&mut m.build().unwrap(), &mut rng(1)).unwrap_err().to_string()
    };
    let beyond = message(|m| {
        m.observe("y", Uniform::new(0, m.param("top", Uniform::new(1, 2))), [0.5, 3.0, 0.7]);
    });
    assert!(beyond.contains("the term of `y` is -inf in row 2"), "{beyond}");
    let crossed = message(|m| {
        m.param("x", Flat::new().truncated(m.param("bottom", Uniform::new(1, 2)), 0));
    });
    assert!(crossed.contains("the term of `x` is NaN"), "{crossed}");
}

#[test]
fn new_data_is_used_and_checked_afresh() {
    let build = |group: [i32; 3], y: [i32; 3]| {
        let m = Model::builder();
        let rate = m.params("rate", 2, Exponential::with_rate(1));
        m.observe("y", Poisson::new(rate.at(m.data("group", group))), y);
        m.build().unwrap()
    };
    let mut model = build([0, 1, 1], [1, 2, 3]);
    let before = Outcome::of(&mut model, &[0.1, 0.2]).value;
    let mut changed = model.with_data([("group", [1, 0, 0]), ("y", [0, 4, 4])]).unwrap();
    let wanted = Outcome::of(&mut build([1, 0, 0], [0, 4, 4]), &[0.1, 0.2]);
    assert_eq!(Outcome::of(&mut changed, &[0.1, 0.2]).gradient, wanted.gradient);
    assert_eq!(Outcome::of(&mut model, &[0.1, 0.2]).value, before);
    for (name, values, message) in [
        ("y", vec![1.0, -1.0, 0.0], "in `y`: the data is -1 in row 2"),
        ("y", vec![1.0, 0.0, f64::NAN], "in `y`: the data is NaN in row 3"),
        ("y", vec![1.0], "a vector of 1 cannot replace a vector of 3"),
        ("group", vec![0.0, 2.0, 0.0], "an index is 2 in row 2"),
        ("rate", vec![1.0, 1.0], "in `rate`: there is no"),
    ] {
        let error = model.with_data([(name, values)]).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert!(model.log_density(&[0.0], &mut [0.0; 2]).is_err());
}
