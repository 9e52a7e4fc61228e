//! Sufficient statistics and counts of repeated rows must equal the sum row by row.

use std::f64::consts::TAU;

use faer::Mat;
use faer::sparse::{SparseColMat, Triplet};
use proptest::prelude::*;
use rand::RngExt;
use tercet_model::distribution::{Bernoulli, Flat, Normal};
use tercet_model::{LogDensity, Model};

use crate::harness::{assert_all_close, assert_close, outcomes, rng, seeded};
use crate::tolerance::{FAR_DATA, ROUNDING};

const COLUMNS: usize = 3;

/// A regression with an intercept, [`COLUMNS`] slopes, group effects, group slopes and the effects
/// of a second grouping.
#[derive(Clone, Copy, Debug, Default)]
struct Design {
    seed: u64,
    rows: usize,
    /// The last group has no rows.
    groups: usize,
    /// How many of the three kinds of effect enter.
    effects: usize,
    is_weighted: bool,
    is_collinear: bool,
    is_sparse: bool,
    /// Whether covariates take two values, so that rows repeat.
    is_coarse: bool,
    is_logistic: bool,
    centre: f64,
}

impl Design {
    /// Checks the model against a plain loop, and returns its cost.
    fn check(self) -> f64 {
        let Self { rows, groups, .. } = self;
        let mut rng = rng(self.seed);
        let mut column = |is_coarse: bool| -> Vec<f64> {
            let value = |_| rng.random_range(0.0..2.0_f64);
            (0..rows).map(value).map(|x| if is_coarse { x.floor() } else { x }).collect()
        };
        let mut x: Vec<Vec<f64>> = (0..COLUMNS).map(|_| column(self.is_coarse)).collect();
        if self.is_collinear {
            (x[1], x[2]) = (x[0].clone(), vec![1.0; rows]);
        }
        let group: Vec<usize> =
            column(false).iter().map(|u| (u / 2.0 * (groups - 1) as f64) as usize).collect();
        let side: Vec<usize> = column(true).iter().map(|&u| u as usize).collect();
        let spread = |u: &f64| if self.is_weighted { 0.5 + u } else { 1.0 };
        let sd: Vec<f64> = column(self.is_coarse).iter().map(spread).collect();
        let y: Vec<f64> =
            column(self.is_coarse || self.is_logistic).iter().map(|y| y + self.centre).collect();

        let m = Model::builder();
        let intercept = m.param("intercept", Flat::new());
        let slopes = m.params("slopes", COLUMNS, Flat::new());
        let [a, b, c] = [("a", groups), ("b", groups), ("c", 2)]
            .map(|(name, length)| m.params(name, length, Flat::new()));
        let log_scale = m.param("log_scale", Flat::new());
        let design = if self.is_sparse {
            let places = (0..COLUMNS).flat_map(|j| (0..rows).map(move |i| (i, j)));
            let entries =
                places.map(|(i, j)| Triplet::new(i, j, x[j][i])).filter(|entry| entry.val != 0.0);
            m.value(
                SparseColMat::try_new_from_triplets(rows, COLUMNS, &entries.collect::<Vec<_>>())
                    .unwrap(),
            )
        } else {
            m.value(Mat::from_fn(rows, COLUMNS, |i, j| x[j][i]))
        };
        let effects = [a.at(&group), b.at(&group) * &x[0], -c.at(&side)];
        let mean = effects[..self.effects]
            .iter()
            .fold(intercept + design.dot(slopes), |sum, part| sum + part);
        let scale = if self.is_weighted { log_scale.exp() * &sd } else { log_scale.exp() };
        m.observe(
            "y",
            if self.is_logistic { Bernoulli::logit(mean) } else { Normal::new(mean, scale) },
            &y,
        );
        let model = m.build().unwrap();

        let last = model.dim() - 1;
        let mut position: Vec<f64> = (0..=last).map(|_| rng.random_range(-1.0..1.0)).collect();
        position[0] += self.centre;
        let (mut value, mut gradient) = (0.0, vec![0.0; last + 1]);
        for i in 0..rows {
            let mut row = vec![(1, x[0][i]), (2, x[1][i]), (3, x[2][i])];
            let effects = [
                (4 + group[i], 1.0),
                (4 + groups + group[i], x[0][i]),
                (4 + 2 * groups + side[i], -1.0),
            ];
            row.extend(&effects[..self.effects]);
            let rest: f64 = row.iter().map(|&(place, factor)| position[place] * factor).sum();
            let slope = if self.is_logistic {
                let probability = 1.0 / (1.0 + (-position[0] - rest).exp());
                value += if y[i] == 1.0 { probability } else { 1.0 - probability }.ln();
                y[i] - probability
            } else {
                let sd = sd[i] * position[last].exp();
                let z = (y[i] - position[0] - rest) / sd;
                value -= 0.5 * (z * z + TAU.ln()) + sd.ln();
                gradient[last] += z * z - 1.0;
                z / sd
            };
            gradient[0] += slope;
            row.iter().for_each(|&(place, factor)| gradient[place] += slope * factor);
        }
        let tolerance = if self.centre == 0.0 { ROUNDING } else { FAR_DATA };
        for outcome in outcomes(&model, &position) {
            assert_close(outcome.value, value, tolerance * (value.abs() + rows as f64));
            assert_all_close(&outcome.gradient, &gradient, tolerance, value.abs() + rows as f64);
        }
        model.cost()
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn regressions_equal_their_sum_row_by_row(
        seed: u64,
        rows in 1..900_usize,
        groups in 2..12_usize,
        effects in 0..=3_usize,
        flags: [bool; 6],
    ) {
        let [is_weighted, is_collinear, is_sparse, is_coarse, is_logistic, is_far] = flags;
        let centre = if is_far && !is_logistic { 1e9 } else { 0.0 };
        Design { seed, rows, groups, effects, is_weighted, is_collinear, is_sparse, is_coarse, is_logistic, centre }.check();
    }
}

#[test]
fn one_coefficient_may_stand_for_every_column() {
    let m = Model::builder();
    let rows: Vec<[f64; 2]> = (0..100).map(|row| [f64::from(row), 1.0]).collect();
    let coefficients = m.params("b", 1, Flat::new()).at([0, 0]);
    m.term("squares", (m.value(&rows).dot(coefficients) - m.param("a", Flat::new())).square());
    let wanted: f64 = rows.iter().map(|row| (0.5 * (row[0] + 1.0) - 3.0).powi(2)).sum();
    for outcome in outcomes(&m.build().unwrap(), &[0.5, 3.0]) {
        assert_close(outcome.value, wanted, ROUNDING * wanted);
    }
}

/// Without this the random regressions could pass with no reduction ever made.
#[test]
fn reduced_models_cost_no_more_for_more_rows() {
    let plain = Design { groups: 3, ..Design::default() };
    for design in [
        plain,
        Design { is_sparse: true, centre: 1e9, ..plain },
        Design { effects: 3, is_collinear: true, ..plain },
        Design { effects: 2, is_weighted: true, ..plain },
        Design { effects: 1, is_coarse: true, is_logistic: true, ..plain },
    ] {
        let [small, large] = [2000, 20_000].map(|rows| Design { rows, ..design }.check());
        assert!(large <= 1.1 * small, "{design:?} costs {small} and then {large}");
    }
}
