//! Each update, in a small model whose plan has it, under the invariance and Geweke tests.

use tercet::engines::gibbs_plan;
use tercet::gibbs::{Block, GibbsError, State, Sweep, Variable};
use tercet::model::Simulation;
use tercet::model::builder::Builder;
use tercet::model::graph::Shape;
use tercet::prelude::*;
use tercet::validate::{Geweke, Invariance, Joint, Kernel, Outcome, Verdict};

use super::{LEVEL, assert_passes, assert_plan_has, build, groups, normals};

/// A model's parameters and data, moved by its plan after `edit`.
pub(super) struct Planned<'a>(pub &'a Model, pub fn(&mut Sweep));

#[derive(Clone)]
pub(super) struct World {
    values: Vec<f64>,
    model: Model,
    sweep: Option<Sweep>,
}

impl Planned<'_> {
    fn world(&self, Simulation { values, observed }: Simulation) -> World {
        World { values, model: self.0.with_data(observed).unwrap(), sweep: None }
    }
}

impl Kernel for Planned<'_> {
    type State = World;

    fn names(&self) -> Vec<String> {
        [self.0.names(), vec!["log likelihood".into()]].concat()
    }

    fn measure(&self, world: &World, values: &mut [f64]) {
        values[..world.values.len()].copy_from_slice(&world.values);
        values[world.values.len()] =
            world.model.log_likelihood(&world.values).unwrap().iter().sum();
    }

    fn exact(&self, rng: &mut Stream) -> Result<World, Error> {
        Ok(self.world(self.0.simulate(rng).unwrap()))
    }

    fn step(&self, worlds: &mut [World], rng: &mut Stream) -> Result<(), Error> {
        for World { values, model, sweep } in worlds {
            let sweep = sweep.get_or_insert_with(|| {
                let mut sweep = gibbs_plan(model).unwrap();
                self.1(&mut sweep);
                sweep
            });
            sweep.state_mut().values_mut().copy_from_slice(values);
            sweep.step(rng).map_err(Error::engine)?;
            values.copy_from_slice(sweep.state().values());
        }
        Ok(())
    }
}

impl Joint for Planned<'_> {
    fn redraw_data(&self, world: &mut World, rng: &mut Stream) -> Result<(), Error> {
        *world = self.world(self.0.simulate_given(&world.values, rng).unwrap());
        Ok(())
    }
}

fn verdicts(planned: &Planned<'_>) -> [Verdict; 2] {
    let effort = super::effort();
    [
        Invariance::default().starts(1_000 * effort).steps(4).level(LEVEL).test(planned).unwrap(),
        Geweke::default().chains(200).sweeps(5 * effort).level(LEVEL).test(planned).unwrap(),
    ]
}

#[track_caller]
fn assert_right(lines: &[&str], define: impl FnOnce(&Builder)) {
    let model = build(define);
    assert_plan_has(&model, lines);
    let has_nuts = super::plan(&model).contains("NUTS");
    assert_eq!(has_nuts, lines.iter().any(|line| line.contains("NUTS")), "{}", super::plan(&model));
    verdicts(&Planned(&model, |_| {})).iter().for_each(assert_passes);
}

fn matrix(m: &Builder, rows: usize, columns: usize, seed: u64) -> Expr<'_> {
    m.value(normals(rows * columns, seed)).reshape(Shape::Matrix(rows, columns))
}

const SCALE: [[f64; 2]; 2] = [[2.0, 0.5], [0.5, 1.0]];

#[test]
fn a_weighted_regression_with_a_gamma_precision() {
    assert_right(
        &["tau | a, b: conjugate Gamma", "a, b | tau: Gaussian draw of 3 values by dense"],
        |m| {
            let a = m.param("a", Normal::new(1.0, 2.0));
            let b = m.params("b", 2, Normal::new([0.5, -1.0], 1.0));
            let tau = m.param("tau", Gamma::with_scale(3.0, 0.5));
            let weights: Vec<f64> = (1..=8).map(f64::from).collect();
            let mean = a + matrix(m, 8, 2, 1).dot(b) + normals(8, 2);
            m.observe("y", Normal::with_precision(mean, tau * weights), [0.0; 8]);
        },
    );
}

#[test]
fn an_inverse_gamma_variance_that_also_scales_a_correlated_prior() {
    assert_right(&["variance | b: conjugate inverse-Gamma"], |m| {
        let variance = m.param("variance", InverseGamma::with_scale(3.0, 2.0));
        let b = m.param("b", MvNormal::with_covariance([1.0, 0.0], variance * m.value(SCALE)));
        m.observe("y", Normal::with_variance(matrix(m, 5, 2, 1).dot(b), variance), [0.0; 5]);
    });
}

#[test]
fn centred_effects_with_an_empty_group_and_interwoven_scales() {
    assert_right(&["slice sampling, interwoven", "sparse Cholesky"], |m| {
        let mu = m.param("mu", Normal::new(1.0, 1.0));
        let tau = m.param("tau", HalfCauchy::new(1.0));
        let sigma = m.param("sigma", HalfNormal::new(1.0));
        let theta = m.params("theta", 8, Normal::new(mu, tau));
        m.observe("y", Normal::new(theta.at(groups(24, 7, 1)), sigma), [0.0; 24]);
    });
}

#[test]
fn non_centred_intercepts_and_slopes_crossed_with_centred_effects() {
    assert_right(&["mu, z, w, b |", "conjugate Gamma draw, interwoven"], |m| {
        let mu = m.param("mu", Normal::new(0.0, 1.0));
        let first = m.param("first", HalfNormal::new(1.0));
        let second = m.param("second", InverseGamma::with_scale(3.0, 1.0));
        let third = m.param("third", Gamma::with_rate(2.0, 1.0));
        let [z, w] = ["z", "w"].map(|name| m.params(name, 3, Normal::new(0.0, 1.0)));
        let b = m.params("b", 3, Normal::with_precision(0.0, third));
        let (group, other) = (groups(12, 3, 1), groups(12, 3, 2));
        let slopes = (second.sqrt() * w).at(&group) * normals(12, 3);
        m.observe(
            "y",
            Normal::new((mu + first * z).at(&group) + slopes + b.at(other), 0.7),
            [0.0; 12],
        );
    });
}

#[test]
fn a_random_walk() {
    assert_right(&["z | step: Gaussian", "interwoven"], |m| {
        let step = m.param("step", Exponential::with_rate(2.0));
        let z = m.params("z", 16, Normal::new(0.0, 1.0));
        m.observe("y", Normal::new((step * z).cumulative_sum(), 1.0), [0.0; 16]);
    });
}

#[test]
fn an_autoregression_of_centred_innovations_beside_a_short_walk() {
    assert_right(&["sparse Cholesky", "conjugate Gamma draw, interwoven"], |m| {
        let precision = m.param("precision", Gamma::with_rate(3.0, 1.0));
        let first = m.param("first", Normal::new(1.0, 1.0));
        let shocks = m.params("shocks", 13, Normal::with_precision(0.0, precision));
        let steps = m.params("steps", 2, Normal::new(0.0, 1.0));
        let levels = m.stack([first, shocks * 0.7]).recur([0.9, -0.3]);
        m.observe("y", Normal::new(levels, 0.5), [0.0; 14]);
        m.observe("x", Normal::new(steps.cumulative_sum() + shocks.slice(..2), 1.0), [0.0; 2]);
    });
}

#[test]
fn correlated_slopes_whose_scales_are_sliced_with_the_effects_integrated_out() {
    assert_right(
        &["factor, scales | z, sigma: NUTS", "integrated out to slice factor, scales, sigma"],
        |m| {
            let factor = m.param("factor", Lkj::cholesky(2, 2.0));
            let scales = m.params("scales", 2, HalfNormal::new(1.0));
            let z = m.params("z", (2, 4), Normal::new(0.0, 1.0));
            let sigma = m.param("sigma", LogNormal::new(-1.0, 0.5));
            let (u, group) = ((scales.as_column() * factor.dot(z)).transpose(), groups(16, 4, 1));
            let mean = u.column(0).at(&group) + u.column(1).at(&group) * normals(16, 2);
            m.observe("y", Normal::new(mean, sigma), [0.0; 16]);
        },
    );
}

#[test]
fn a_scale_that_is_sliced_given_the_weights_of_logistic_rows() {
    assert_right(&["Pólya-Gamma", "integrated out to slice tau"], |m| {
        let tau = m.param("tau", HalfNormal::new(2.0));
        let u = m.params("u", 8, Normal::new(0.5, tau));
        m.observe("k", Binomial::logit(6, u), [0; 8]);
    });
}

#[test]
fn a_horseshoe_with_more_coefficients_than_rows() {
    assert_right(
        &["more coefficients than rows", "slice sampling, with the effects rescaled"],
        |m| {
            let global = m.param("global", HalfNormal::new(0.3));
            let local = m.params("local", 32, HalfCauchy::new(1.0));
            let z = m.params("z", 32, Normal::new(0.0, 1.0));
            m.observe("y", Normal::new(matrix(m, 3, 32, 1).dot(global * local * z), 1.0), [0.0; 3]);
        },
    );
}

#[test]
fn a_precision_for_each_coefficient_and_a_bounded_scale() {
    assert_right(&["relevance | b: conjugate Gamma", "power -2"], |m| {
        let relevance = m.params("relevance", 3, Gamma::with_rate(2.0, 2.0));
        let sigma = m.param("sigma", Uniform::new(0.2, 2.0));
        let b = m.params("b", 3, Normal::with_precision(0.0, relevance));
        m.observe("y", Normal::new(matrix(m, 5, 3, 1).dot(b), sigma), [0.0; 5]);
    });
}

#[test]
fn truncated_and_bilinear_coefficients() {
    assert_right(&["truncated Gaussian", "a | b, c: Gaussian", "b | a, c: Gaussian"], |m| {
        let [a, b] = ["a", "b"].map(|name| m.param(name, Normal::new(0.5, 1.0)));
        let c = m.params("c", 2, Normal::new(0.0, 1.0).truncated([-0.5, -9.0], [0.5, -1.5]));
        let mean = a * b * normals(4, 2) + matrix(m, 4, 2, 1).dot(c);
        m.observe("y", Normal::new(mean, 1.0), [0.0; 4]);
    });
}

#[test]
fn logistic_and_binomial_rows_with_group_effects() {
    assert_right(&["weights(y) | b, u: Pólya-Gamma", "weights(k)", "interwoven"], |m| {
        let b = m.param("b", Normal::new(0.0, 2.0));
        let tau = m.param("tau", HalfNormal::new(2.0));
        let u = m.params("u", 3, Normal::new(0.0, tau));
        m.observe("y", Bernoulli::logit(b * normals(9, 1) + u.at(groups(9, 3, 2))), [0; 9]);
        m.observe("k", Binomial::new([4, 0, 7], (u + 1.0).logistic()), [0; 3]);
    });
}

#[test]
fn student_priors_and_likelihoods() {
    assert_right(&["weights(a) | a: Gamma weights", "weights(y)", "sigma |"], |m| {
        let a = m.param("a", Cauchy::new(1.0, 1.0));
        let b = m.param("b", StudentT::new(3.0, 0.0, 2.0));
        let sigma = m.param("sigma", LogNormal::new(0.0, 0.5));
        m.observe("y", StudentT::new(4.0, a + b * normals(5, 1), sigma), [0.0; 5]);
    });
}

#[test]
fn a_wishart_precision_with_a_regression_mean() {
    assert_right(&["conjugate Wishart"], |m| {
        let precision = m.param("precision", Wishart::with_scale(4.0, SCALE));
        let b = m.params("b", (2, 2), Normal::new(0.0, 1.0));
        let mean = matrix(m, 9, 2, 1).dot(b);
        m.observe("y", MvNormal::with_precision(mean, precision), [[0.0; 2]; 9]);
    });
}

#[test]
fn a_normal_inverse_wishart_prior_over_correlated_effects() {
    assert_right(&["conjugate inverse-Wishart", "mu, u | covariance"], |m| {
        let covariance = m.param("covariance", InverseWishart::with_scale(5.0, SCALE));
        let mu = m.param("mu", MvNormal::with_covariance([1.0, -1.0], covariance / 0.5));
        let u = m.params("u", 3, MvNormal::with_covariance(mu, covariance));
        let group = groups(8, 3, 1);
        let mean = u.column(0).at(&group) + u.column(1).at(&group) * normals(8, 2);
        m.observe("y", Normal::new(mean, 1.0), [0.0; 8]);
    });
}

#[test]
fn beta_and_dirichlet_probabilities() {
    assert_right(&["p: conjugate Beta", "w: conjugate Dirichlet"], |m| {
        let p = m.params("p", 2, Beta::new([2.0, 0.5], 3.0));
        let w = m.params("w", 2, Dirichlet::new([0.5, 1.0, 2.0]));
        m.observe("k", Binomial::new([3, 5, 2], p.at([0, 1, 0])), [0; 3]);
        m.observe("y", Bernoulli::new(1.0 - p), [0; 2]);
        m.observe("c", Categorical::new(w.at([1, 0, 1, 1])), [0; 4]);
        m.observe("n", Multinomial::new(4, w.at(0)), [4, 0, 0]);
    });
}

#[test]
fn gamma_rates_of_counts_and_waiting_times() {
    assert_right(&["beta | lambda: conjugate Gamma", "lambda | beta: conjugate Gamma"], |m| {
        let beta = m.param("beta", Gamma::with_rate(4.0, 4.0));
        let lambda = m.params("lambda", 3, Gamma::with_rate(2.0, beta));
        m.observe("k", Poisson::new(lambda.at([0, 1, 2, 1]) * [1.0, 0.5, 2.0, 3.0]), [0; 4]);
        m.observe("t", Exponential::with_rate(lambda), [1.0; 3]);
    });
}

fn ordered_mixture(m: &Builder) {
    let mu = m.params("mu", 2, Normal::new(0.0, 2.0).ordered());
    let sigma = m.params("sigma", 2, HalfNormal::new(1.0));
    let theta = m.param("theta", Beta::new(2.0, 3.0));
    let components = [0, 1].map(|k| Normal::new(mu.at(k), sigma.at(k)));
    m.observe("y", Mixture::new([theta, 1.0 - theta], components), [0.0; 6]);
}

#[test]
fn a_mixture_with_its_labels_summed_out() {
    assert_right(&["labels(y) | mu, sigma, theta: enumeration", "conjugate Beta"], ordered_mixture);
}

#[test]
fn a_mixture_of_vectors_with_labels_as_parameters() {
    assert_right(&["enumeration of 2 values", "conjugate Wishart", "conjugate Dirichlet"], |m| {
        let w = m.param("w", Dirichlet::new([1.0, 2.0]));
        let z = m.params("z", 4, Categorical::new(w));
        let mu = m.params("mu", (2, 2), Normal::new(0.0, 2.0));
        let precision = m.param("precision", Wishart::with_scale(4.0, SCALE));
        m.observe("y", MvNormal::with_precision(mu.at(z), precision), [[0.0; 2]; 4]);
    });
}

#[test]
fn a_mixture_of_unlike_families() {
    assert_right(&["labels(y)", "weights(y)", "rate | labels(y): conjugate Gamma"], |m| {
        let rate = m.param("rate", Gamma::with_rate(3.0, 2.0));
        let b = m.param("b", Normal::new(0.0, 1.5));
        let components = [Poisson::new(rate), Binomial::logit(4, b * normals(5, 1))];
        m.observe("y", Mixture::new([0.4, 0.6], components), [0; 5]);
    });
}

#[test]
fn a_change_point() {
    assert_right(
        &["change | rates: enumeration of 6 values", "rates | change: conjugate Gamma"],
        |m| {
            let change = m.param("change", Categorical::new([1.0 / 6.0; 6]));
            let rates = m.params("rates", 2, Gamma::with_rate(2.0, 0.5));
            let is_late = change.less([0, 1, 2, 3, 4, 5]);
            m.observe("k", Poisson::new(is_late.select(rates.at(1), rates.at(0))), [0; 6]);
        },
    );
}

#[test]
fn indicators_that_share_rows() {
    assert_right(&["enumeration, one value at a time", "p | used: conjugate Beta"], |m| {
        let p = m.param("p", Beta::new(2.0, 2.0));
        let used = m.params("used", 3, Bernoulli::new(p));
        let b = m.params("b", 3, Normal::new(0.0, 2.0));
        m.observe("y", Normal::new(matrix(m, 4, 3, 1).dot(used * b), 1.0), [0.0; 4]);
    });
}

#[test]
fn unknown_numbers_of_trials() {
    assert_right(&["slice sampling, one value at a time", "enumeration of 6 values"], |m| {
        let p = m.param("p", Beta::new(3.0, 2.0));
        let lambda = m.param("lambda", Gamma::with_rate(8.0, 1.0));
        let open = m.params("open", 2, Poisson::new(lambda));
        let closed = m.params("closed", 3, Binomial::new(5, 0.5));
        m.observe("j", Binomial::new(open, p), [0; 2]);
        m.observe("k", Binomial::new(closed, p), [0; 3]);
    });
}

#[test]
fn nuts_for_centred_effects_of_counts() {
    assert_right(
        &["u | mu, tau: NUTS", "tau, u | mu: a slice that rescales", "mu | tau, u: Gaussian"],
        |m| {
            let mu = m.param("mu", Normal::new(0.5, 0.5));
            let tau = m.param("tau", HalfNormal::new(0.7));
            let u = m.params("u", 3, Normal::new(mu, tau));
            m.observe("k", Poisson::log(u), [0; 3]);
        },
    );
}

#[test]
fn nuts_for_constrained_parameters_given_labels() {
    assert_right(&["shape, factor, w, top, x | z: NUTS", "enumeration"], |m| {
        let shape = m.params("shape", 2, Gamma::with_rate(4.0, 1.0).ordered());
        let factor = m.param("factor", Lkj::cholesky(2, 2.0));
        let w = m.params("w", 2, Dirichlet::new([3.0, 2.0]));
        let top = m.param("top", LogNormal::new(0.0, 0.3));
        let x = m.param("x", Uniform::new(0.0, top));
        let z = m.params("z", 2, Bernoulli::new(0.5));
        m.observe("t", Weibull::with_scale(shape.at(z), w.column(0) + x), [1.0; 2]);
        m.observe("y", MvNormal::with_cholesky(0.0, factor), [[0.0; 2]; 2]);
    });
}

/// Draws a mixture's weight from its prior, which is wrong.
#[derive(Clone)]
struct FromPrior(Variable, Model);

impl Block for FromPrior {
    fn description(&self) -> String {
        "a draw from the prior".into()
    }

    fn draws(&self) -> Vec<Variable> {
        vec![self.0]
    }

    fn reads(&self) -> Vec<Variable> {
        Vec::new()
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        state[self.0][0] = self.1.simulate(rng)?.values[4];
        Ok(())
    }
}

#[test]
fn the_tests_catch_a_block_that_ignores_the_data() {
    let model = build(ordered_mixture);
    let planned = Planned(&model, |sweep| {
        let theta = sweep.state().variable("theta").unwrap();
        sweep.replace(FromPrior(theta, build(ordered_mixture))).unwrap();
    });
    assert_eq!(verdicts(&planned)[0].outcome(), Outcome::Failed);
}
