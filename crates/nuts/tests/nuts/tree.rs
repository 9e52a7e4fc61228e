//! The transition leaves its target unchanged, and stops where it should.

use std::collections::BTreeMap;
use std::f64::consts::PI;

use faer::mat;
use tercet_model::lanes::{LaneDensity, OnLanes, Real};
use tercet_model::random::{Purpose, stream};
use tercet_model::{LogDensity, density_fn};
use tercet_nuts::{Balance, Metric, Nuts, detailed_balance};

use crate::densities::*;

/// A skewed, curved density, on which energies differ enough for every weight to matter.
fn curved() -> impl LogDensity {
    density_fn(2, |x, gradient| {
        let gap = x[1] - 0.4 * x[0] * x[0];
        gradient[0] = 1.0 - x[0].exp() + 2.4 * gap * x[0];
        gradient[1] = -3.0 * gap;
        x[0] - x[0].exp() - 1.5 * gap * gap
    })
}

#[test]
fn flows_between_states_balance_exactly() {
    let states = normal_draws(1, 4 * 40);
    for (case, state) in states.chunks(4).enumerate() {
        let (step, depth) = [(0.45, 3), (0.3, 3), (0.5, 2), (0.4, 1), (0.2, 3)][case % 5];
        let balance = detailed_balance(
            &Nuts::default().step_size(step).max_depth(depth).max_halvings(0),
            &mut curved(),
            &state[..2],
            &state[2..],
        )
        .unwrap();
        let total: f64 = balance.probabilities.values().sum();
        assert!((total - 1.0).abs() < 1e-12, "case {case}: probabilities sum to {total}");
        assert!(balance.imbalance < 1e-8, "case {case}: {balance:?}");
    }
}

#[test]
fn flows_balance_where_steps_are_refined() {
    let (mut changed, mut calls) = (0, 0);
    for (case, state) in normal_draws(9, 4 * 150).chunks(4).enumerate() {
        let nuts = Nuts::default()
            .step_size([0.9, 1.4, 2.2][case % 3])
            .max_depth(3)
            .max_halvings([4, 1][case % 2]);
        let balance = detailed_balance(&nuts, &mut curved(), &state[..2], &state[2..]).unwrap();
        let total: f64 = balance.probabilities.values().sum();
        assert!(
            (total - 1.0).abs() < 1e-12 && balance.imbalance < 1e-8,
            "case {case}: {balance:?}"
        );
        let plain =
            detailed_balance(&nuts.max_halvings(0), &mut curved(), &state[..2], &state[2..]);
        let stays = |balance: &Balance| balance.probabilities.get(&0).copied().unwrap_or(0.0);
        changed += usize::from(stays(&balance) < stays(&plain.unwrap()) - 0.1);
        calls += 1;
    }
    assert!(3 * changed > calls, "refinement moved only {changed} of {calls} chains");
}

/// Neal's funnel: at this step its neck needs up to eight halvings.
#[derive(Clone)]
struct Funnel;

impl LaneDensity for Funnel {
    fn dim(&self) -> usize {
        3
    }

    #[inline(always)]
    fn evaluate<R: Real>(&self, x: &[R], gradient: &mut [R]) -> R {
        let precision = (-x[0]).exp();
        let half_square = (x[1] * x[1] + x[2] * x[2]) * precision * 0.5;
        gradient.copy_from_slice(&[
            half_square - x[0] / 9.0 - 1.0,
            -x[1] * precision,
            -x[2] * precision,
        ]);
        -x[0] * x[0] / 18.0 - x[0] - half_square
    }
}

#[test]
fn refined_transitions_keep_a_funnel_exact_and_move_in_its_neck() {
    let mut points = normal_draws(10, 3 * 60_000);
    for point in points.chunks_mut(3) {
        point.copy_from_slice(&[
            3.0 * point[0],
            point[1] * (1.5 * point[0]).exp(),
            point[2] * (1.5 * point[0]).exp(),
        ]);
    }
    let starts = points.clone();
    let mut transition =
        Nuts::default().step_size(0.8).max_depth(4).transition(OnLanes(Funnel)).unwrap();
    transition.apply(&mut points, 4, &mut stream(10, Purpose::Chain, 0)).unwrap();
    let standard = |point: &[f64]| [point[0] / 3.0, point[1] * (-0.5 * point[0]).exp()];
    for (index, power, mean, variance) in [(0, 1, 0.0, 1.0), (0, 2, 1.0, 2.0), (1, 2, 1.0, 2.0)] {
        let found =
            points.chunks(3).map(|point| standard(point)[index].powi(power)).sum::<f64>() / 6e4;
        // A correct sampler exceeds |z| = 4.5 in any of the three for 1 seed in 50,000.
        assert!(
            (found - mean).abs() < 4.5 * f64::sqrt(variance / 6e4),
            "moment {power} of {index}: {found}"
        );
    }
    let neck = || starts.chunks(3).zip(points.chunks(3)).filter(|(start, _)| start[0] < -5.0);
    assert!(
        2 * neck().filter(|(start, end)| (start[0] - end[0]).abs() > 1e-6).count() > neck().count()
    );
}

/// The textbook recursion over a stored orbit: the distribution of the draw's place in it.
struct Reference {
    positions: BTreeMap<i32, [f64; 2]>,
    momenta: BTreeMap<i32, [f64; 2]>,
    weights: BTreeMap<i32, f64>,
}

impl Reference {
    fn new(state: &[f64], step: f64) -> Self {
        let mut orbit = Self { positions: [].into(), momenta: [].into(), weights: [].into() };
        for direction in [1, -1] {
            let (mut x, mut p, mut gradient) =
                ([state[0], state[1]], [state[2], state[3]], [0.0; 2]);
            let step = step * f64::from(direction);
            for index in (0..16).map(|distance| distance * direction) {
                let value = curved().log_density(&x, &mut gradient).unwrap();
                orbit.positions.insert(index, x);
                orbit.momenta.insert(index, p);
                orbit.weights.insert(index, (value - 0.5 * (p[0] * p[0] + p[1] * p[1])).exp());
                p = [0, 1].map(|i| p[i] + 0.5 * step * gradient[i]);
                x = [0, 1].map(|i| x[i] + step * p[i]);
                curved().log_density(&x, &mut gradient).unwrap();
                p = [0, 1].map(|i| p[i] + 0.5 * step * gradient[i]);
            }
        }
        orbit
    }

    /// Whether the block of `size` states from `first` has turned at its top level.
    fn turned(&self, first: i32, size: i32) -> bool {
        let (last, middle) = (first + size - 1, first + size / 2);
        [(first, last), (first, middle), (middle - 1, last)].iter().any(|(from, to)| {
            let line = [0, 1].map(|i| self.positions[to][i] - self.positions[from][i]);
            [from, to]
                .iter()
                .any(|end| line[0] * self.momenta[end][0] + line[1] * self.momenta[end][1] < 0.0)
        })
    }

    fn valid(&self, first: i32, size: i32) -> bool {
        let half = size / 2;
        size == 1
            || self.valid(first, half)
                && self.valid(first + half, half)
                && !self.turned(first, size)
    }

    fn grow(&self, first: i32, size: i32, draw: BTreeMap<i32, f64>) -> BTreeMap<i32, f64> {
        if size == 16 || size > 1 && self.turned(first, size) {
            return draw;
        }
        let weight = |first: i32| (first..first + size).map(|i| self.weights[&i]).sum::<f64>();
        let mut result = BTreeMap::new();
        for new in [first - size, first + size] {
            let mut draw = draw.clone();
            if self.valid(new, size) {
                let jump = (weight(new) / weight(first)).min(1.0);
                draw.values_mut().for_each(|chance| *chance *= 1.0 - jump);
                draw.extend((new..new + size).map(|i| (i, jump * self.weights[&i] / weight(new))));
                draw = self.grow(first.min(new), 2 * size, draw);
            }
            draw.iter()
                .for_each(|(index, chance)| *result.entry(*index).or_default() += 0.5 * chance);
        }
        result
    }
}

/// The lanes advance out of step here, which enumeration on one chain does not exercise.
#[test]
fn every_lane_draws_what_its_chain_would_draw_alone() {
    // The narrowest direction is at the edge of stability, so many steps are refined.
    let nuts = Nuts::default().step_size(0.17).metric(Metric::Unit);
    let density = Normals(vec![1.0, 0.09, 2.0]);
    let together = sample(&nuts, &OnLanes(density.clone()), &plan(3, 11, Some(0)), &[150]);
    let alone = sample(&nuts, &scalar(density), &plan(3, 11, Some(0)), &[150]);
    let values = |sample: &Sample| sample.chains.concat().concat();
    for (a, b) in values(&together).iter().zip(values(&alone)) {
        assert!((a - b).abs() < 1e-9, "{a} in lanes, {b} alone");
    }
    assert!(together.statistics.iter().any(|each| each.depth >= 5));
    assert!(together.statistics.iter().any(|each| each.was_refined));
}

#[test]
fn four_doublings_match_the_textbook_recursion_and_balance() {
    for (case, state) in normal_draws(2, 4 * 6).chunks(4).enumerate() {
        let step = [0.3, 0.36][case % 2];
        let balance = detailed_balance(
            &Nuts::default().step_size(step).max_depth(4).max_halvings(0),
            &mut curved(),
            &state[..2],
            &state[2..],
        )
        .unwrap();
        assert!(balance.imbalance < 1e-8, "case {case}: {balance:?}");
        for (index, expected) in Reference::new(state, step).grow(0, 1, [(0, 1.0)].into()) {
            let found = balance.probabilities.get(&index).copied().unwrap_or(0.0);
            assert!((found - expected).abs() < 1e-9, "case {case}, {index}: {found}, {expected}");
        }
    }
}

#[test]
fn one_transition_keeps_exact_draws_exact_under_each_kind_of_metric() {
    let root_half = 0.5_f64.sqrt();
    let low_rank = Metric::LowRank {
        variances: vec![1.5, 0.7, 1.0],
        directions: mat![[root_half], [0.0], [-root_half]],
        eigenvalues: vec![0.4],
    };
    let dense = Metric::Dense(mat![[1.0, 0.3, 0.1], [0.3, 1.2, -0.4], [0.1, -0.4, 0.8]]);
    let metrics = [Metric::Unit, Metric::Diagonal(vec![0.5, 1.0, 1.4]), low_rank, dense];
    for (case, metric) in metrics.into_iter().enumerate() {
        let nuts = Nuts::default().step_size(1.1).metric(metric);
        let starts = normal_draws(case as u64, 3 * 300_000);
        let (mut points, mut rng) = (starts.clone(), stream(7, Purpose::Chain, case as u64));
        let (with_lanes, without) = points.split_at_mut(3 * 250_001);
        nuts.transition(standard_normal(3)).unwrap().apply(with_lanes, 1, &mut rng).unwrap();
        nuts.transition(scalar(standard_normal(3).0)).unwrap().apply(without, 1, &mut rng).unwrap();
        let moved = points.iter().zip(&starts).filter(|(a, b)| (*a - *b).abs() > 1e-9).count();
        assert!(moved > points.len() / 2);
        for part in [&points[..3 * 250_001], &points[3 * 250_001..]] {
            let variance = part.iter().map(|x| x * x).sum::<f64>() / part.len() as f64;
            let z = (variance - 1.0) / (2.0 / part.len() as f64).sqrt();
            // A correct sampler exceeds |z| = 4.5 in any of the eight for 1 seed in 18,000.
            assert!(z.abs() < 4.5, "case {case}: variance {variance}, z = {z:.1}");
        }
    }
}

#[test]
fn turns_between_subtrees_are_not_missed_in_200_dimensions() {
    for step in [0.1, 0.2, 0.4, 0.8] {
        let starts = normal_draws(4, 200 * 8).chunks(200).map(<[f64]>::to_vec).collect::<Vec<_>>();
        let nuts = Nuts::default().step_size(step).metric(Metric::Unit).starts(starts);
        let sample = sample(&nuts, &standard_normal(200), &plan(4, 8, Some(0)), &[100]);
        assert!(sample.statistics.iter().all(|each| each.depth < 10 && !each.hit_max_depth));
        assert!(sample.mean_steps() * step < 4.0 * PI, "{} steps of {step}", sample.mean_steps());
    }
}

#[test]
fn statistics_describe_the_draw() {
    let nuts = Nuts::default().step_size(0.01).metric(Metric::Unit).max_depth(3);
    let sample = sample(&nuts, &standard_normal(5), &plan(5, 1, Some(0)), &[2000]);
    let mut kinetic = 0.0;
    for (draw, statistics) in sample.chains[0].iter().zip(&sample.statistics) {
        let log_density = -0.5 * draw.iter().map(|x| x * x).sum::<f64>();
        assert!((statistics.log_density - log_density).abs() < 1e-12);
        assert!(statistics.acceptance > 0.999 && statistics.acceptance <= 1.0);
        assert!(!statistics.hit_max_depth || (statistics.depth, statistics.steps) == (3, 7));
        kinetic += (statistics.energy + log_density) / 2000.0;
    }
    assert!(sample.statistics.iter().filter(|each| each.hit_max_depth).count() > 1900);
    // The kinetic energy has mean and variance 2.5; 4.5 standard errors fail 1 seed in 10^5.
    assert!((kinetic - 2.5).abs() < 4.5 * (2.5_f64 / 2000.0).sqrt(), "{kinetic}");
}

#[test]
fn a_rejected_point_is_a_divergence_and_never_a_draw() {
    for outside in [f64::NEG_INFINITY, f64::NAN, f64::INFINITY, -1e4] {
        let half_normal = density_fn(1, move |x, gradient| {
            gradient[0] = -x[0];
            if x[0] > 0.0 { -0.5 * x[0] * x[0] } else { outside }
        });
        let nuts = Nuts::default().step_size(0.4).metric(Metric::Unit);
        let mut points: Vec<f64> = normal_draws(6, 40_000).iter().map(|x| x.abs()).collect();
        let mut transition = nuts.transition(half_normal.clone()).unwrap();
        transition.apply(&mut points, 3, &mut stream(6, Purpose::Chain, 0)).unwrap();
        assert!(points.iter().all(|&x| x > 0.0));
        let mean = points.iter().sum::<f64>() / 40_000.0;
        let z = (mean - (2.0 / PI).sqrt()) / ((1.0 - 2.0 / PI) / 40_000.0).sqrt();
        // A correct sampler exceeds |z| = 4.5 for 1 seed in 10^5.
        assert!(z.abs() < 4.5, "z = {z:.1}");
        let sample = sample(&nuts.start([1.0]), &half_normal, &plan(6, 1, Some(0)), &[50]);
        assert!(sample.statistics.iter().any(|each| each.is_divergent));
    }
}

#[test]
fn draws_do_not_depend_on_how_a_run_is_cut_into_rounds() {
    let density = standard_normal(40);
    let nuts = Nuts::default().target_acceptance(0.97);
    let whole = sample(&nuts, &density, &plan(8, 10, None), &[200]);
    let cut = sample(&nuts, &density, &plan(8, 10, None), &[1, 130, 0, 69]);
    assert_eq!(whole.chains, cut.chains);
}
