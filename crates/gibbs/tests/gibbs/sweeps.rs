//! Whole sweeps: their stationary distributions, their starts, and users' own blocks.

use rand::RngExt;
use rand_distr::StandardNormal;
use tercet_gibbs::*;
use tercet_model::conjugate::*;
use tercet_model::random::Stream;

use crate::common::*;

fn chain(problem: &dyn Plan) -> impl FnMut() -> Vec<f64> + use<> {
    let mut rng = rng();
    let mut sweep =
        Gibbs::default().warm_up(&problem.plan().unwrap(), 0, Gibbs::WARMUP, &mut rng).unwrap();
    move || {
        sweep.step(&mut rng).unwrap();
        sweep.state().values().to_vec()
    }
}

#[track_caller]
fn assert_moments(problem: &impl Plan, means: &[f64], sds: &[f64]) {
    let mut draw = chain(problem);
    assert_means(20_000, &[vec![0.0; means.len()], vec![1.0; means.len()]].concat(), || {
        let scores: Vec<f64> = draw()
            .iter()
            .zip(means)
            .zip(sds)
            .map(|((value, mean), sd)| (value - mean) / sd)
            .collect();
        scores.iter().copied().chain(scores.iter().map(|score| score * score)).collect()
    });
}

#[test]
fn the_mean_vector_plan_draws_the_posterior() {
    let problem = MeanVector::new(prior(), Covariance::new(&NOISE).unwrap(), data()).unwrap();
    assert_moments(&problem, problem.posterior().mean(), &problem.posterior().sds());
}

#[test]
fn two_blocks_reach_the_normal_gamma_posterior_under_either_prior_and_near_a_billion() {
    for shift in [0.0, 1e9] {
        // Eight values with mean 3 and sum of squared deviations 44.
        let data = Moments::from_values(
            &[0.0, 1.0, 1.0, 2.0, 3.0, 4.0, 6.0, 7.0].map(|value| value + shift),
        )
        .unwrap();
        let prior = NormalGamma {
            mean: shift - 2.0,
            weight: 2.0,
            precision: Gamma::new(1.5, 3.0).unwrap(),
        };
        let cases = [
            (UnivariateNormal::with_constant_prior(data.clone()), 3.0, 8.0, 4.5, 22.0),
            (UnivariateNormal::new(prior, data), 2.0, 10.0, 5.5, 45.0f64),
        ];
        for (problem, mean, weight, shape, rate) in cases {
            let sds = [rate / (weight * (shape - 1.0)), shape / (rate * rate)].map(f64::sqrt);
            assert_moments(&problem.unwrap(), &[mean + shift, shape / rate], &sds);
        }
    }
}

#[test]
fn two_blocks_reach_the_normal_wishart_posterior() {
    let problem = normal_wishart();
    let exact = problem.posterior().unwrap();
    let means = [&exact.mean, exact.precision.mean().as_slice()].concat();
    assert_moments(
        &problem,
        &means,
        &[&exact.mean_sds(), exact.precision.sds().as_slice()].concat(),
    );
}

fn independent_priors(prior_mean: f64, values: &[f64]) -> MultivariateNormal {
    let mean = Gaussian::new([prior_mean], Covariance::identity(1).unwrap()).unwrap();
    let precision = Wishart::from_rate(3.0, &[[2.0]]).unwrap();
    MultivariateNormal::with_independent_priors(
        mean,
        precision,
        Moments::from_values(values).unwrap(),
    )
    .unwrap()
}

/// The posterior means of `mu`, the precision, `mu²` and their product. The precision integrates
/// out in closed form, and `mu` by the rectangle rule.
#[track_caller]
fn assert_matches_quadrature(plan: &dyn Plan, prior_mean: f64, values: &[f64]) {
    let (mut sums, shape) = ([0.0; 5], 1.5 + values.len() as f64 / 2.0);
    for mu in (-500..2000).map(|step| f64::from(step) / 50.0) {
        let rate = 1.0 + values.iter().map(|value| (value - mu).powi(2) / 2.0).sum::<f64>();
        let weight = (-0.5 * (mu - prior_mean).powi(2)).exp() * rate.powf(-shape);
        let terms = [1.0, mu, shape / rate, mu * mu, mu * shape / rate];
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += weight * term);
    }
    let mut draw = chain(plan);
    assert_means(20_000, &sums.map(|sum| sum / sums[0])[1..], || {
        let state = draw();
        vec![state[0], state[1], state[0] * state[0], state[0] * state[1]]
    });
}

#[test]
fn two_blocks_match_quadrature_under_independent_priors() {
    let values = [1.0, 2.5, 3.0, 4.5];
    let problem = independent_priors(0.5, &values);
    assert!(!problem.plan().unwrap().to_string().contains("jump"));
    assert_matches_quadrature(&problem, 0.5, &values);
}

/// The mode near the data holds all the mass, then 64% of it, then none.
#[test]
fn modes_that_alternate_draws_cannot_cross_get_their_right_weights() {
    for distance in [16.0, 19.0, 25.0] {
        let values = [[distance - 0.1, distance + 0.1]; 20].concat();
        assert_matches_quadrature(&independent_priors(0.0, &values), 0.0, &values);
    }
}

fn start(engine: &Gibbs, problem: &impl Plan, chain: usize, rng: &mut Stream) -> f64 {
    engine.warm_up(&problem.plan().unwrap(), chain, 0, rng).unwrap().state().values()[0]
}

#[test]
fn chains_start_on_both_sides_of_a_conflict_between_prior_and_data() {
    let problem = independent_priors(0.0, &[[19.9, 20.1]; 20].concat());
    let starts = [0, 1, 2, 3].map(|chain| start(&Gibbs::default(), &problem, chain, &mut rng()));
    assert_eq!(starts.map(|mu| mu > 10.0), [true, false, true, false]);
    assert_eq!(
        start(&Gibbs::default().keep_start(), &problem, 1, &mut rng()),
        problem.pooled().mean()[0]
    );
}

#[test]
fn starts_are_three_times_as_wide_as_the_conditional() {
    // The start has tau = 2, so mu's conditional variance is 1/6.
    let problem =
        UnivariateNormal::with_constant_prior(Moments::from_values(&[1.0, 2.0, 3.0]).unwrap())
            .unwrap();
    let mut rng = rng();
    assert_means(2_000, &[0.0, 1.5], || {
        deviations_and_products(&[start(&Gibbs::default(), &problem, 1, &mut rng)], &[2.0])
    });
}

/// One coefficient of `y ~ Normal(a + b·x, 1)` under a standard normal prior, given the other.
#[derive(Clone)]
struct Coefficient {
    own: (Variable, [f64; 3]),
    other: (Variable, [f64; 3]),
    is_tuning: bool,
}

impl Block for Coefficient {
    fn description(&self) -> String {
        if self.is_tuning { "regression, tuning" } else { "regression" }.into()
    }

    fn draws(&self) -> Vec<Variable> {
        vec![self.own.0]
    }

    fn reads(&self) -> Vec<Variable> {
        vec![self.other.0]
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        let (mut precision, mut shift) = (1.0, 0.0);
        for (row, y) in [1.2, 1.9, 3.2].into_iter().enumerate() {
            precision += self.own.1[row].powi(2);
            shift += self.own.1[row] * (y - self.other.1[row] * state[self.other.0][0]);
        }
        state[self.own.0][0] =
            shift / precision + rng.sample::<f64, _>(StandardNormal) / precision.sqrt();
        Ok(())
    }

    fn end_warmup(&mut self) {
        self.is_tuning = false;
    }
}

#[test]
fn a_users_blocks_see_each_others_latest_draws() {
    let mut state = State::new();
    let a = (state.add("a", &[], &[0.0]).unwrap(), [1.0; 3]);
    let b = (state.add("b", &[], &[0.0]).unwrap(), [1.0, 2.0, 3.0]);
    let block = |own, other| Coefficient { own, other, is_tuning: true };
    let sweep = Sweep::new(state).block(block(a, b)).unwrap().block(block(b, a)).unwrap();
    let (mut draw, means) = (chain(&sweep), [0.2875, 0.858333333]);
    assert_means(40_000, &[0.0, 0.0, 0.625, -0.25, -0.25, 1.0 / 6.0], || {
        deviations_and_products(&draw(), &means)
    });

    let warm = Gibbs::default().warm_up(&sweep, 0, 1, &mut rng()).unwrap();
    assert_eq!(warm.to_string(), "1. a | b: regression\n2. b | a: regression\n");
    assert_ne!(warm.state().values(), [0.0; 2]);
}

#[test]
fn a_block_of_a_found_plan_can_be_replaced() {
    let mut sweep = normal_wishart().plan().unwrap();
    let first = "1. precision | mu: conjugate Wishart draw\n";
    assert_eq!(sweep.to_string(), format!("{first}2. mu | precision: conjugate Gaussian draw\n"));
    assert_eq!(
        sweep.state().names()[2..6],
        ["mu[3]", "precision[1,1]", "precision[2,1]", "precision[3,1]"]
    );
    let mean = sweep.state().variable("mu").unwrap();
    sweep.replace(KnownGaussian::new(mean, prior()).unwrap()).unwrap();
    assert_eq!(sweep.to_string(), format!("{first}2. mu: direct Gaussian draw\n"));
}

#[test]
fn a_sweep_allocates_nothing() {
    let wide = |dim: usize| {
        let mean = Gaussian::new(vec![1.0; dim], Covariance::identity(dim).unwrap()).unwrap();
        let precision = Wishart::from_scale(dim as f64, &banded(dim, 0.5).to_rows()).unwrap();
        let data = Moments::from_rows(dim, banded(dim, 0.8).to_rows()).unwrap();
        MultivariateNormal::with_independent_priors(mean, precision, data).unwrap().plan()
    };
    let univariate =
        UnivariateNormal::with_constant_prior(Moments::from_values(&ROWS[0]).unwrap()).unwrap();
    let known = MeanVector::new(prior(), Covariance::new(&NOISE).unwrap(), data()).unwrap();
    let conflict = independent_priors(0.0, &[19.9, 20.1]);
    for plan in [known.plan(), univariate.plan(), wide(3), wide(70), conflict.plan()] {
        let mut rng = rng();
        let mut sweep = Gibbs::default().warm_up(&plan.unwrap(), 0, 1, &mut rng).unwrap();
        let counts =
            allocation_counter::measure(|| (0..3).for_each(|_| sweep.step(&mut rng).unwrap()));
        assert_eq!(counts.count_total, 0, "{sweep}");
    }
}
