//! NUTS under the invariance and Geweke tests, and on a funnel.

use faer::Mat;
use rand::RngExt;
use rand_distr::Exp1;
use rayon::prelude::*;
use tercet::prelude::*;
use tercet::validate::{Comparison, Geweke, Invariance, Kernel, Known};

use super::rows::{self, Prior, Rows, World};
use super::{LEVEL, assert_passes};
use crate::scripted::normal;

/// Transitions on a density from which `exact` draws.
struct Transitions<T> {
    nuts: Nuts,
    density: T,
    exact: fn(&mut Stream) -> [f64; 3],
}

impl<T: Target> Kernel for Transitions<T> {
    type State = [f64; 3];

    fn names(&self) -> Vec<String> {
        ["x", "y", "z", "log density"].map(String::from).to_vec()
    }

    fn measure(&self, point: &[f64; 3], values: &mut [f64]) {
        values[..3].copy_from_slice(point);
        values[3] = self.density.clone().log_density(point, &mut [0.0; 3]).unwrap();
    }

    fn exact(&self, rng: &mut Stream) -> Result<[f64; 3], Error> {
        Ok((self.exact)(rng))
    }

    fn step(&self, points: &mut [[f64; 3]], rng: &mut Stream) -> Result<(), Error> {
        Ok(self.nuts.transition(self.density.clone())?.apply(points.as_flattened_mut(), 1, rng)?)
    }
}

/// `x ~ Normal(0, 1)`, `y ~ Normal(x + bend·x², 1)` and `z ~ Normal(0, 2)`.
#[derive(Clone)]
struct Banana {
    bend: f64,
}

impl LaneDensity for Banana {
    fn dim(&self) -> usize {
        3
    }

    #[inline(always)]
    fn evaluate<R: Real>(&self, point: &[R], gradient: &mut [R]) -> R {
        let (x, z) = (point[0], point[2]);
        let residual = point[1] - x - x * x * self.bend;
        gradient[0] = residual * (x * (2.0 * self.bend) + 1.0) - x;
        gradient[1] = -residual;
        gradient[2] = z * -0.25;
        (x * x + residual * residual + z * z * 0.25) * -0.5
    }
}

fn draw_banana(bend: f64, rng: &mut Stream) -> [f64; 3] {
    let x = normal(rng);
    [x, x + bend * x * x + normal(rng), 2.0 * normal(rng)]
}

fn gaussian(nuts: Nuts) -> impl Kernel {
    Transitions { nuts, density: OnLanes(Banana { bend: 0.0 }), exact: |rng| draw_banana(0.0, rng) }
}

fn assert_invariant(starts: usize, kernel: &impl Kernel) {
    let test = Invariance::default().starts(starts).steps(3).reversible().level(LEVEL);
    assert_passes(&test.test(kernel).unwrap());
}

fn assert_invariant_on_hard_shapes(starts: usize) {
    let dense = [[1.0, 0.6, 0.1], [0.6, 2.0, -0.5], [0.1, -0.5, 3.0]];
    for nuts in [
        Nuts::default().step_size(0.7),
        Nuts::default().step_size(0.2).max_depth(3),
        Nuts::default().step_size(0.3).metric(Metric::Diagonal(vec![0.5, 3.0, 2.0])),
        Nuts::default()
            .step_size(0.5)
            .metric(Metric::Dense(Mat::from_fn(3, 3, |i, j| dense[i][j]))),
    ] {
        let density = OnLanes(Banana { bend: 1.0 });
        assert_invariant(
            starts,
            &Transitions { nuts, density, exact: |rng| draw_banana(1.0, rng) },
        );
    }
    // Exponential values, without lanes: trajectories end at a wall.
    let density = density_fn(3, |point, gradient| {
        gradient.fill(-1.0);
        point.iter().map(|&value| if value > 0.0 { -value } else { f64::NEG_INFINITY }).sum()
    });
    let exact = |rng: &mut Stream| std::array::from_fn(|_| rng.sample(Exp1));
    assert_invariant(
        starts,
        &Transitions { nuts: Nuts::default().step_size(0.25), density, exact },
    );
}

#[test]
fn one_large_step_from_millions_of_exact_draws_changes_nothing() {
    // Leapfrog is stable here up to a step of 1.24.
    let test = Invariance::default().starts(4_000_000).steps(1).level(LEVEL);
    assert_passes(&test.test(&gaussian(Nuts::default().step_size(1.0))).unwrap());
}

#[test]
fn transitions_keep_curved_and_bounded_targets_under_any_metric() {
    assert_invariant_on_hard_shapes(40_000);
}

#[test]
#[ignore = "long"]
fn transitions_keep_their_targets_over_many_millions_of_starts() {
    assert_invariant_on_hard_shapes(3_000_000);
    assert_invariant(10_000_000, &gaussian(Nuts::default().step_size(1.15)));
}

#[test]
fn a_transition_inside_a_gibbs_sweep_keeps_the_joint_distribution() {
    let sweep = |world: &mut World, rng: &mut Stream| {
        world.precision = rows::draw_precision(world, rows::DEGREES + rows::COUNT, rng);
        let terms = world.rows.map(|row| (row, world.precision));
        let conditional = density_fn(2, |mean, gradient| {
            gradient.fill(0.0);
            let mut log_density = 0.0;
            for (centre, precision) in
                terms.iter().chain(&[(rows::PRIOR_MEAN, rows::PRIOR_PRECISION)])
            {
                for (i, j) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                    let pull = precision[i][j] * (centre[j] - mean[j]);
                    gradient[i] += pull;
                    log_density -= 0.5 * pull * (centre[i] - mean[i]);
                }
            }
            log_density
        });
        let mut transition = Nuts::default().step_size(0.35).transition(conditional).unwrap();
        transition.apply(&mut world.mean, 1, rng).unwrap();
    };
    assert_passes(&Geweke::default().level(LEVEL).test(&Rows(Prior::Wishart, sweep)).unwrap());
}

/// `v ~ Normal(0, 3)` and nine `x ~ Normal(0, exp(v / 2))`.
#[derive(Clone)]
struct Funnel;

impl LaneDensity for Funnel {
    fn dim(&self) -> usize {
        10
    }

    #[inline(always)]
    fn evaluate<R: Real>(&self, point: &[R], gradient: &mut [R]) -> R {
        let (v, precision, mut squares) = (point[0], (-point[0]).exp(), R::splat(0.0));
        for at in 1..10 {
            gradient[at] = -point[at] * precision;
            squares += point[at] * point[at] * precision;
        }
        gradient[0] = v * (-1.0 / 9.0) - 4.5 + squares * 0.5;
        v * v * (-1.0 / 18.0) - v * 4.5 - squares * 0.5
    }
}

fn assert_funnel_is_right_or_unreliable(seeds: u64) {
    let known = Known::new().mean("x[1]", 0.0).sd("x[1]", 3.0).quantile("x[1]", 0.04779, -5.0);
    (0..seeds).into_par_iter().for_each(|seed| {
        let fit = Run::new(Nuts::default()).seed(seed).sample(&OnLanes(Funnel)).unwrap();
        let verdict =
            Comparison::default().level(LEVEL).against_known(fit.draws(), &known).unwrap();
        println!("funnel, seed {seed}: reliable {}, right {}", fit.is_reliable(), verdict.passed());
        assert!(
            verdict.passed() || !fit.is_reliable(),
            "seed {seed}\n{}\n{verdict}",
            fit.summary()
        );
    });
}

#[test]
fn a_funnel_is_right_or_marked_unreliable() {
    assert_funnel_is_right_or_unreliable(1);
}

#[test]
#[ignore = "long"]
fn a_funnel_is_right_or_marked_unreliable_at_every_seed() {
    assert_funnel_is_right_or_unreliable(40);
}
