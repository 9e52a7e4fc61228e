//! Each transform's inverse, Jacobian and gradient.

use proptest::prelude::*;
use tercet_model::graph::Shape;
use tercet_model::lanes::{LaneDensity, OnLanes};
use tercet_model::transform::*;
use tercet_model::{Real, check_gradient};

use crate::harness::{assert_all_close, assert_close, free_values, log_jacobian, seeded};
use crate::tolerance::{JACOBIAN, ROUNDING};

/// A weighted sum of so many transformed values, plus the log Jacobian.
struct Weighted<T>(T, usize);

impl<T: Transform> LaneDensity for Weighted<T> {
    fn dim(&self) -> usize {
        self.0.free_len(self.1)
    }

    fn evaluate<R: Real>(&self, free: &[R], gradient: &mut [R]) -> R {
        let slopes: Vec<R> = (0..self.1).map(|index| R::splat((index as f64).cos())).collect();
        let mut values = slopes.clone();
        let log_jacobian = self.0.constrain(free, &mut values);
        self.0.pull_back(free, &values, &slopes, gradient);
        values.iter().zip(slopes).fold(log_jacobian, |sum, (&value, slope)| sum + value * slope)
    }
}

fn check(transform: impl Transform, shape: Shape, numbers: &[f64]) {
    let free = &numbers[..transform.free_len(shape.size())];
    let constrain = |free: &[f64]| {
        let mut values = vec![f64::NAN; shape.size()];
        (transform.constrain(free, &mut values), values)
    };
    let ((reported, values), mut back) = (constrain(free), vec![f64::NAN; free.len()]);
    transform.unconstrain(&values, &mut back).unwrap();
    assert_all_close(&back, free, ROUNDING, 1.0);
    let numerical = log_jacobian(free, &mut |at| free_values(&constrain(at).1, shape, at.len()));
    assert_close(reported, numerical, JACOBIAN);
    check_gradient(&mut OnLanes(Weighted(transform, shape.size())), free).unwrap();
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn transforms_invert_and_have_the_jacobian_they_report(
        side in 0..=5_usize,
        numbers in prop::collection::vec(-2.0..2.0, 15),
    ) {
        check(Positive, Shape::Vector(side), &numbers);
        check(Interval::new(-1.5, 4.0).unwrap(), Shape::Vector(side), &numbers);
        check(Ordered, Shape::Vector(side), &numbers);
        check(Simplex, Shape::Vector(side), &numbers);
        check(CholeskyFactor, Shape::Matrix(side, side), &numbers);
        check(CorrelationFactor, Shape::Matrix(side, side), &numbers);
    }
}

#[test]
fn far_coordinates_keep_a_finite_jacobian() {
    assert_eq!(Interval::UNIT.constrain(&[-800.0], &mut [0.0]), -800.0);
    assert!(Simplex.constrain(&[2000.0, -2000.0], &mut [0.0; 3]).is_finite());
    assert_close(
        CorrelationFactor.constrain(&[800.0], &mut [0.0; 4]),
        4_f64.ln() - 1600.0,
        ROUNDING,
    );
}

#[test]
fn values_that_break_a_constraint_are_named() {
    let free = &mut [0.0; 3];
    let faults = [
        (Positive.unconstrain(&[1.0, 0.0], free), 1),
        (Positive.unconstrain(&[f64::NAN], free), 0),
        (Interval::UNIT.unconstrain(&[0.5, 1.0], free), 1),
        (Ordered.unconstrain(&[0.0, 1.0, 1.0], free), 2),
        (Simplex.unconstrain(&[0.5, 0.6], free), 1),
        (CholeskyFactor.unconstrain(&[1.0, 0.0, 0.5, 1.0], free), 2),
        (CorrelationFactor.unconstrain(&[1.0, 0.5, 0.0, 1.0], free), 3),
        (Interval::new(1.0, 1.0).map(drop), 1),
    ];
    for (outcome, index) in faults {
        assert_eq!(outcome.unwrap_err().index, index);
    }
}
