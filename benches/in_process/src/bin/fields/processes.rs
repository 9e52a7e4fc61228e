//! Counts from a process in time, in space, and from a differential equation.

use rand::RngExt;
use tercet::prelude::*;
use tercet_in_process_bench::by_hand::{half_normal_prior, native, normal_prior};
use tercet_in_process_bench::normal;

use crate::Case;

fn count(mean: f64, rng: &mut Stream) -> f64 {
    rand_distr::Poisson::new(mean).map_or(0.0, |poisson| rng.sample(poisson))
}

/// 200 Poisson counts whose log mean is a hidden autoregression.
pub fn state_space(size: usize, rng: &mut Stream) -> Case {
    let (length, mut state) = (200 * size, 0.0);
    let step = |_| {
        state = 0.8 * state + 0.3 * normal(rng);
        count((1.5 + state).exp(), rng)
    };
    let y: Vec<f64> = (0..length).map(step).collect();

    let m = Model::builder();
    let level = m.param("level", Normal::new(0, 3));
    let memory = m.param("memory", Uniform::new(0, 1));
    let sigma = m.param("sigma", HalfNormal::new(1));
    let shocks = m.params("shocks", length, Normal::new(0, 1));
    m.observe("y", Poisson::log(level + (sigma * shocks).recur([memory])), &y);

    Case::new(m, move |point, gradient, states| {
        let (level, memory, sigma) = (point[0], point[1].logistic(), point[2].exp());
        let (shocks, (prior, mut by_sigma)) = (&point[3..], half_normal_prior(point[2]));
        let mut total = prior + normal_prior(&point[..1], 3.0, gradient);
        let (mut state, mut slope, mut by_level, mut by_memory) = (0.0, 0.0, 0.0, 0.0);
        for time in 0..length {
            state = memory * state + sigma * shocks[time];
            states[time] = state;
        }
        for time in (0..length).rev() {
            let mean = (level + states[time]).exp();
            total += y[time] * (level + states[time]) - mean - 0.5 * shocks[time].powi(2);
            by_level += y[time] - mean;
            by_memory += slope * states[time];
            slope = memory * slope + y[time] - mean;
            gradient[3 + time] = sigma * slope - shocks[time];
            by_sigma += sigma * slope * shocks[time];
        }
        gradient[0] += by_level;
        gradient[1] = by_memory * memory * (1.0 - memory) + 1.0 - 2.0 * memory;
        gradient[2] = by_sigma;
        total + (memory * (1.0 - memory)).ln()
    })
}

/// Disease counts on a map of 12 x 12 areas, or 38 x 38, with a Leroux field of weight 0.95.
pub fn spatial(size: usize, rng: &mut Stream) -> Case {
    const WEIGHT: f64 = 0.95;
    let side = (144.0 * size as f64).sqrt().round() as usize;
    let areas = side * side;
    let across = (0..areas).filter(|area| area % side > 0).map(|area| (area - 1, area));
    let down = (side..areas).map(|area| (area - side, area));
    let (from, to): (Vec<usize>, Vec<usize>) = across.chain(down).unzip();
    let expected: Vec<f64> = (0..areas).map(|_| rng.random_range(2.0..20.0)).collect();
    let observe = |area: usize| {
        let wave = (0.6 * (area % side) as f64).sin() * (0.4 * (area / side) as f64).cos();
        count(expected[area] * (0.5 * wave + 0.15 * normal(rng)).exp(), rng)
    };
    let y: Vec<f64> = (0..areas).map(observe).collect();

    let m = Model::builder();
    let level = m.param("level", Normal::new(0, 3));
    let sigma = m.param("sigma", HalfNormal::new(1));
    let field = m.params("field", areas, Normal::with_precision(0, 1.0 - WEIGHT));
    m.term("neighbours", -0.5 * WEIGHT * (field.at(&from) - field.at(&to)).square());
    m.observe("y", Poisson::new(m.value(&expected) * (level + sigma * field).exp()), &y);

    Case::new(m, move |point, gradient, _| {
        let (level, sigma, field) = (point[0], point[1].exp(), &point[2..]);
        let (prior, mut by_sigma) = half_normal_prior(point[1]);
        let (mut total, mut by_level) = (prior + normal_prior(&point[..1], 3.0, gradient), 0.0);
        let slopes = &mut gradient[2..];
        for area in 0..areas {
            let log_risk = level + sigma * field[area];
            let mean = expected[area] * log_risk.exp();
            total += y[area] * log_risk - mean - 0.5 * (1.0 - WEIGHT) * field[area].powi(2);
            slopes[area] = sigma * (y[area] - mean) - (1.0 - WEIGHT) * field[area];
            by_level += y[area] - mean;
            by_sigma += (y[area] - mean) * sigma * field[area];
        }
        for (&from, &to) in from.iter().zip(&to) {
            let gap = field[from] - field[to];
            total -= 0.5 * WEIGHT * gap * gap;
            slopes[from] -= WEIGHT * gap;
            slopes[to] += WEIGHT * gap;
        }
        gradient[0] += by_level;
        gradient[1] = by_sigma;
        total
    })
}

/// The susceptible and infected shares, each followed by its slopes in the three parameters.
type Sensitive = [[f64; 4]; 2];

/// One Runge-Kutta step of an epidemic and its forward sensitivities.
#[inline(always)]
fn advance(state: Sensitive, contact: f64, recovery: f64, step: f64) -> Sensitive {
    let (mut at, mut next) = (state, state);
    for (weight, reach) in [(1.0 / 6.0, 0.5), (1.0 / 3.0, 0.5), (1.0 / 3.0, 1.0), (1.0 / 6.0, 0.0)]
    {
        let [healthy, ill] = at;
        let (new, gone) = (contact * healthy[0] * ill[0], recovery * ill[0]);
        let (own_new, own_gone) = ([-new, new, 0.0, 0.0], [0.0, 0.0, gone, 0.0]);
        for k in 0..4 {
            let new = contact * (healthy[k] * ill[0] + healthy[0] * ill[k]) + own_new[k];
            let change = new - recovery * ill[k] - own_gone[k];
            next[0][k] -= weight * step * new;
            next[1][k] += weight * step * change;
            at[0][k] = state[0][k] - reach * step * new;
            at[1][k] = state[1][k] + reach * step * change;
        }
    }
    next
}

/// An SIR epidemic in 1,000 people, whose ill are counted 40 times in 20 days.
pub fn ode(size: usize, rng: &mut Stream) -> Case {
    const PEOPLE: f64 = 1000.0;
    const CENTRES: [f64; 3] = [0.0, -1.0, -5.0];
    let step = 0.25 / size as f64;
    let times: Vec<f64> = (0..40 * size).map(|index| 2.0 * step * index as f64).collect();
    let mut state = [[0.995, 0.0, 0.0, 0.0], [0.005, 0.0, 0.0, 0.0]];
    let observe = |_| {
        let ill = count(PEOPLE * state[1][0], rng);
        state = advance(advance(state, 1.2, 0.4, step), 1.2, 0.4, step);
        ill
    };
    let y: Vec<f64> = times.iter().map(observe).collect();

    let m = Model::builder();
    let [contact, recovery, first] = [0, 1, 2]
        .map(|k| m.param(["contact", "recovery", "first"][k], LogNormal::new(CENTRES[k], 1)));
    let [_, ill] = m.ode([1 - first, first], &times, step, |_, [healthy, ill]| {
        let new = contact * healthy * ill;
        [-new, new - recovery * ill]
    });
    m.observe("y", Poisson::new(PEOPLE * ill), &y);

    Case::new(m, move |point, gradient, _| {
        let [contact, recovery, first] = [0, 1, 2].map(|k| point[k].exp());
        let mut total = normal_prior(&[0, 1, 2].map(|k| point[k] - CENTRES[k]), 1.0, gradient);
        let mut state = [[1.0 - first, 0.0, 0.0, -first], [first, 0.0, 0.0, first]];
        native(
            #[inline(always)]
            || {
                for &y in &y {
                    let ill = state[1];
                    total += y * ill[0].ln() - PEOPLE * ill[0];
                    (0..3).for_each(|k| gradient[k] += (y / ill[0] - PEOPLE) * ill[k + 1]);
                    for _ in 0..2 {
                        state = advance(state, contact, recovery, step);
                    }
                }
            },
        );
        total
    })
}
