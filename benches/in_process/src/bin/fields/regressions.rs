//! Survival, ordinal and sparse regressions.

use std::sync::Arc;

use rand::RngExt;
use rand_distr::Exp1;
use tercet::prelude::*;
use tercet_in_process_bench::by_hand::{
    LogSum, half_normal_prior, normal_prior, predictor, regress,
};
use tercet_in_process_bench::{design, normal};

use crate::Case;

const EFFECTS: [f64; 6] = [0.5, -0.4, 0.3, 0.0, 0.2, -0.1];

/// Weibull lifetimes of 1,000 subjects, with five covariates, censored at random times.
pub fn survival(size: usize, rng: &mut Stream) -> Case {
    let x = Arc::new(design(1000 * size, 6, true, rng));
    let subject = |log_scale: f64| {
        let life = log_scale.exp() * rng.sample::<f64, _>(Exp1).powf(1.0 / 1.5);
        let follow_up = rng.random_range(0.5..4.0);
        (life.min(follow_up), life < follow_up)
    };
    let (time, has_ended): (Vec<f64>, Vec<bool>) =
        predictor(&x, &EFFECTS).into_iter().map(subject).unzip();

    let m = Model::builder();
    let beta = m.params("beta", 6, Normal::new(0, 2));
    let shape = m.param("shape", LogNormal::new(0, 1));
    let lifetime = Weibull::with_scale(shape, m.value(x.clone()).dot(beta).exp());
    let limit = m.value(&has_ended).select(f64::INFINITY, &time);
    m.observe("time", lifetime.censored_above(limit), &time);

    let log_time: Vec<f64> = time.iter().map(|time| time.ln()).collect();
    let ended: Vec<f64> = has_ended.into_iter().map(f64::from).collect();
    let events: f64 = ended.iter().sum();
    Case::new(m, move |point, gradient, _| {
        let (beta, log_shape, shape) = (&point[..6], point[6], point[6].exp());
        let mut total = normal_prior(beta, 2.0, gradient) + (events - 0.5 * log_shape) * log_shape;
        let mut by_shape = events - log_shape;
        regress(&x, beta, &mut gradient[..6], |row, log_scale| {
            let log_hazard = shape * (log_time[row] - log_scale);
            let hazard = log_hazard.exp();
            total += ended[row] * log_hazard - hazard;
            by_shape += (ended[row] - hazard) * log_hazard;
            shape * (hazard - ended[row])
        });
        gradient[6] = by_shape;
        total
    })
}

/// 1,000 answers on a five-point scale, with six covariates.
pub fn ordinal(size: usize, rng: &mut Stream) -> Case {
    let x = Arc::new(design(1000 * size, 6, false, rng));
    let answer = |eta: f64| {
        let chance: f64 = rng.random();
        [-1.5, -0.3, 0.6, 2.0].into_iter().filter(|cut| Real::logistic(cut - eta) < chance).count()
    };
    let y: Vec<usize> = predictor(&x, &EFFECTS).into_iter().map(answer).collect();

    let m = Model::builder();
    let beta = m.params("beta", 6, Normal::new(0, 2));
    let cuts = m.params("cuts", 4, Normal::new(0, 3).ordered());
    m.observe("y", OrderedLogistic::new(m.value(x.clone()).dot(beta), cuts), &y);

    Case::new(m, move |point, gradient, _| {
        let mut cuts = [point[6]; 4];
        (1..4).for_each(|k| cuts[k] = cuts[k - 1] + point[6 + k].exp());
        // By cutpoint, with the two infinite ones at the ends.
        let (mut slopes, mut odds) = ([0.0; 6], [f64::INFINITY, 0.0, 0.0, 0.0, 0.0, 0.0]);
        (0..4).for_each(|k| odds[k + 1] = (-cuts[k]).exp());
        let priors =
            normal_prior(&point[..6], 2.0, gradient) + normal_prior(&cuts, 3.0, &mut slopes[1..]);
        let mut likelihood = LogSum::ZERO;
        regress(&x, &point[..6], &mut gradient[..6], |row, eta| {
            let (y, factor) = (y[row], eta.exp());
            let [low, high] = [y, y + 1].map(|k| 1.0 / (1.0 + odds[k] * factor));
            let inverse = 1.0 / (high - low);
            likelihood.add_ln(high - low);
            slopes[y] -= low * (1.0 - low) * inverse;
            slopes[y + 1] += high * (1.0 - high) * inverse;
            low + high - 1.0
        });
        let mut later = 0.0;
        for k in (0..4).rev() {
            later += slopes[k + 1];
            gradient[6 + k] = if k > 0 { later * (cuts[k] - cuts[k - 1]) + 1.0 } else { later };
        }
        priors + likelihood.total() + point[7..].iter().sum::<f64>()
    })
}

/// A regularised horseshoe on 50 rows and 100 columns, or 100 and 500, of which five matter.
pub fn horseshoe(size: usize, rng: &mut Stream) -> Case {
    const GLOBAL: f64 = 0.01;
    const SLAB: f64 = 2.0;
    let (rows, columns) = if size == 1 { (50, 100) } else { (100, 50 * size) };
    let x = Arc::new(design(rows, columns, false, rng));
    let means = predictor(&x, &[2.0, -1.5, 1.0, -1.0, 1.5]);
    let y: Vec<f64> = means.into_iter().map(|mean| mean + normal(rng)).collect();

    let m = Model::builder();
    let z = m.params("z", columns, Normal::new(0, 1));
    let local = m.params("local", columns, HalfCauchy::new(1));
    let scale = m.param("global", HalfCauchy::new(GLOBAL)) * local;
    let beta = z * scale / (1 + (scale / SLAB).square()).sqrt();
    let sigma = m.param("sigma", HalfNormal::new(1));
    m.observe("y", Normal::new(m.value(x.clone()).dot(beta), sigma), &y);

    Case::new(m, move |point, gradient, scratch| {
        let (z, log_local) = (&point[..columns], &point[columns..2 * columns]);
        let (log_global, log_sigma) = (point[2 * columns], point[2 * columns + 1]);
        let (global, precision) = (log_global.exp(), (-2.0 * log_sigma).exp());
        let (beta, rest) = scratch.split_at_mut(columns);
        let (scales, rest) = rest.split_at_mut(columns);
        let (slopes, mut cauchy) = (&mut rest[..columns], LogSum::ZERO);
        let mut total = normal_prior(z, 1.0, gradient) + log_global;
        for k in 0..columns {
            let local = log_local[k].exp();
            cauchy.add_ln(1.0 + local * local);
            total += log_local[k];
            gradient[columns + k] = 2.0 / (1.0 + local * local) - 1.0;
            scales[k] = global * local / (1.0 + (global * local / SLAB).powi(2)).sqrt();
            (beta[k], slopes[k]) = (z[k] * scales[k], 0.0);
        }
        let mut squares = 0.0;
        regress(&x, beta, slopes, |row, mean| {
            squares += precision * (y[row] - mean).powi(2);
            precision * (y[row] - mean)
        });
        let spread = 1.0 + (global / GLOBAL).powi(2);
        let mut by_global = 2.0 / spread - 1.0;
        for k in 0..columns {
            let by_scale = slopes[k] * beta[k] * (1.0 - (scales[k] / SLAB).powi(2));
            gradient[k] += slopes[k] * scales[k];
            gradient[columns + k] += by_scale;
            by_global += by_scale;
        }
        let (prior, by_sigma) = half_normal_prior(log_sigma);
        gradient[2 * columns..].copy_from_slice(&[by_global, by_sigma + squares - rows as f64]);
        total - cauchy.total() - spread.ln() + prior - 0.5 * squares - rows as f64 * log_sigma
    })
}
