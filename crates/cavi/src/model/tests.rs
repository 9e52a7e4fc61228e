//! Every kind of update, on models with random data: none may lower the ELBO, and the ELBO must be
//! the mean log ratio to the model's own density, which shares no code with it.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tercet_model::builder::Builder;
use tercet_model::distribution::*;
use tercet_model::graph::Shape;

use super::*;
use crate::{Factors, Positions};

const ROWS: usize = 24;

/// Two columns of values in (-2, 2), and what the models make of them.
struct Data {
    x: Vec<f64>,
    y: Vec<f64>,
}

impl Data {
    fn each(&self, of: impl Fn(f64) -> f64) -> Vec<f64> {
        self.y.iter().map(|&y| of(y)).collect()
    }

    fn counts(&self) -> Vec<f64> {
        self.each(|y| (y + 2.0).floor())
    }

    fn signs(&self) -> Vec<f64> {
        self.each(|y| f64::from(y > 0.0))
    }

    fn pairs<'m>(&self, m: &'m Builder) -> tercet_model::Expr<'m> {
        m.columns([self.x.clone(), self.y.clone()])
    }

    /// An intercept, a slope and two crossed sets of group effects, one of them not centred.
    fn predictor<'m>(&self, m: &'m Builder) -> tercet_model::Expr<'m> {
        let groups =
            |count: usize| (0..ROWS).map(|row| (row * 7 % count) as f64).collect::<Vec<_>>();
        let beta = m.params("beta", 2, Normal::new(0.3, 2.0));
        let u = m.params("u", 31, Normal::new(0.0, m.param("sd_u", HalfStudentT::new(3.0, 1.0))));
        let v = m.param("sd_v", HalfNormal::new(1.0)) * m.params("z", 32, Normal::new(0.0, 1.0));
        beta.at(0) + beta.at(1) * self.x.clone() + u.at(groups(5)) + v.at(groups(4))
    }
}

const SPREAD: [[f64; 2]; 2] = [[2.0, 0.5], [0.5, 1.0]];

fn spread(m: &Builder) -> tercet_model::Expr<'_> {
    m.rows(SPREAD)
}

const MODELS: [fn(&Builder, &Data); 16] = [
    |m, data| {
        _ = m.observe(
            "y",
            Normal::new(data.predictor(m), m.param("s", HalfCauchy::new(1.0))),
            data.y.clone(),
        )
    },
    |m, data| _ = m.observe("y", Bernoulli::logit(data.predictor(m)), data.signs()),
    |m, data| _ = m.observe("y", Binomial::probit(3.0, data.predictor(m)), data.counts()),
    |m, data| _ = m.observe("y", Poisson::log(data.predictor(m)), data.counts()),
    |m, data| _ = m.observe("y", NegativeBinomial::log(data.predictor(m), 2.5), data.counts()),
    |m, data| _ = m.observe("y", StudentT::new(4.0, data.predictor(m), 0.7), data.y.clone()),
    |m, data| {
        let (a, b) = (m.param("a", Laplace::new(0.5, 2.0)), m.param("b", Cauchy::new(0.0, 2.0)));
        m.observe("y", Logistic::new(a + b * data.x.clone(), 0.6), data.y.clone());
    },
    |m, data| {
        let relevance = m.params(
            "relevance",
            2,
            Gamma::with_rate(2.0, m.param("rate", Exponential::with_rate(1.0))),
        );
        let variance = m.param("variance", InverseGamma::with_scale(2.0, 1.5));
        let beta = m.params("beta", 2, Normal::with_precision(0.0, relevance / variance));
        let design = m.columns([data.x.clone(), vec![1.0; ROWS]]);
        m.observe(
            "y",
            Normal::with_variance(design.dot(beta), variance * data.each(|y| 3.0 + y)),
            data.y.clone(),
        );
    },
    |m, data| {
        let rate = m.param("rate", Gamma::with_scale(2.0, 3.0));
        m.observe("n", Poisson::new(rate * data.each(f64::exp)), data.counts());
        m.observe("k", Binomial::new(4.0, m.param("p", Beta::new(0.5, 2.0))), data.counts());
        m.observe(
            "c",
            Categorical::new(m.param("w", Dirichlet::new([1.0, 2.0, 0.5, 1.0]))),
            data.counts(),
        );
        m.observe(
            "t",
            Weibull::with_scale(m.param("shape", Uniform::new(0.2, 9.0)), 1.0),
            data.each(f64::exp),
        );
    },
    |m, data| {
        let precision = m.param("precision", Wishart::with_scale(4.0, spread(m)));
        let mu = m.param("mu", MvNormal::with_precision([0.5, 0.0], precision * 0.3));
        m.observe("y", MvNormal::with_precision(mu, precision), data.pairs(m));
    },
    |m, data| {
        let covariance = m.param("covariance", InverseWishart::with_scale(5.0, spread(m)));
        let centre = m.param("centre", MvNormal::with_covariance(0.0, spread(m)));
        let effects = m.params("effects", 4, MvNormal::with_covariance(centre, covariance));
        let (effects, group) = (effects.reshape(Shape::Vector(8)), m.value(data.counts()));
        m.observe(
            "x",
            Normal::new(effects.at(group) + effects.at(group + 4.0) * data.y.clone(), 0.8),
            data.x.clone(),
        );
    },
    |m, data| {
        let steps =
            m.params("steps", ROWS, Normal::new(0.0, m.param("sd", LogNormal::new(-1.0, 0.5))));
        m.observe("y", Normal::new(steps.cumulative_sum(), 0.5), data.y.clone());
    },
    |m, data| {
        let amplitude = m.param("amplitude", Normal::new(1.0, 1.0).above(0.0));
        let mu =
            m.param("mu", MvNormal::with_cholesky([1.0, 0.0], spread(m).cholesky() * amplitude));
        m.observe("y", MvNormal::with_covariance(mu, spread(m)), data.pairs(m));
    },
    |m, data| {
        let (mu, sd) =
            (m.params("mu", 2, Normal::new(0.0, 2.0)), m.params("sd", 2, LogNormal::new(0.0, 0.5)));
        let share = m.param("share", Beta::new(2.0, 2.0));
        let components = [0, 1].map(|k| Normal::new(mu.at(k), sd.at(k)));
        m.observe("y", Mixture::new([share, 1.0 - share], components), data.y.clone());
    },
    |m, data| {
        let tau = m.params("tau", 2, Gamma::with_rate(2.0, 1.0));
        let mu = m.params("mu", 2, Normal::with_precision(0.0, tau * 0.1));
        let components = [0, 1].map(|k| Normal::with_precision(mu.at(k), tau.at(k)));
        m.observe("y", Mixture::new([0.3, 0.7], components), data.y.clone());
    },
    |m, data| {
        let component = |k: usize| {
            let covariance =
                m.param(&format!("covariance{k}"), InverseWishart::with_scale(4.0, spread(m)));
            let mu = m.param(&format!("mu{k}"), MvNormal::with_covariance(0.0, covariance * 5.0));
            MvNormal::with_covariance(mu, covariance)
        };
        m.observe(
            "y",
            Mixture::new(m.param("w", Dirichlet::new([1.0; 3])), (0..3).map(component)),
            data.pairs(m),
        );
    },
];

fn check(model: &Model, factorization: Factorization, number: usize) {
    let structure = Structure::new(model).unwrap();
    let plan = read::read(model, &structure, factorization)
        .unwrap_or_else(|why| panic!("model {number}: {why}"));
    let starts = Starts::new(&plan, model.structure(), &[]).unwrap();
    let mut state =
        plan.start(&starts, 1, 1).unwrap_or_else(|_| panic!("model {number} has no start"));
    let mut elbo = plan.elbo(&state);
    for (step, update) in Plan::UPDATES.iter().enumerate().cycle().take(40) {
        assert!(update(&plan, &mut state).is_ok(), "model {number}, update {step}");
        let old = std::mem::replace(&mut elbo, plan.elbo(&state));
        assert!(
            elbo >= old - 1e-9,
            "model {number}, update {step}: the ELBO fell from {old} to {elbo}"
        );
    }

    let fit = Cavi::default().factorization(factorization).check_draws(1_000).fit(model).unwrap();
    assert!(fit.is_converged() && fit.factors.advi().is_none(), "model {number}: {fit}");
    assert!(fit.trace.is_sorted_by(|old, new| *new >= old - 1e-9), "model {number}");
    let stream = || tercet_model::random::stream(1, tercet_model::random::Purpose::Chain, 0);
    let (mut factors, mut target) = (fit.factors.clone(), fit.factors.target().clone());
    let [mut draw, mut values] = [(); 2].map(|()| vec![0.0; structure.width]);
    factors.draw(&mut stream(), &mut draw).unwrap();
    target.constrain(&factors.positions(&mut stream(), 1).unwrap(), &mut values).unwrap();
    let is_same = draw.iter().zip(&values).all(|(a, b)| (a - b).abs() < 1e-7 * (1.0 + a.abs()));
    assert!(is_same, "model {number}: the position gives {values:?}, not {draw:?}");

    let parameters: Vec<usize> = structure.unknowns.iter().map(|own| own.variable).collect();
    let exact = model.terms_with(&parameters).unwrap().run(&draw).output(0)[0];
    let found = ratios::Density::new(model, &plan.terms).unwrap().at(&plan.terms, &draw);
    assert!((found - exact).abs() < 1e-9, "model {number}: the density is {exact}, not {found}");

    let mut sampled = fit.clone();
    sampled.estimate_elbo();
    // Summing a mixture's labels out can only raise the bound. The rest would be 5.5 standard
    // errors apart in one of these 400 fits for 1 seed in 10⁴, were the ratios normal.
    let excess = sampled.elbo - fit.elbo;
    let excess = if plan.terms.mixtures.is_empty() { excess.abs() } else { -excess };
    assert!(excess < 5.5 * sampled.elbo_error + 1e-9, "model {number}: {fit} against {sampled}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 8, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_update_lowers_the_elbo_and_the_elbo_is_the_mean_log_ratio(
        x in prop::collection::vec(-2.0..2.0, ROWS),
        y in prop::collection::vec(-2.0..2.0, ROWS),
    ) {
        let data = Data { x, y };
        for (number, define) in MODELS.iter().enumerate() {
            let m = Model::builder();
            define(&m, &data);
            let model = m.build().unwrap();
            for factorization in [Factorization::Joint, Factorization::Partial, Factorization::Full] {
                check(&model, factorization, number);
            }
        }
    }
}
