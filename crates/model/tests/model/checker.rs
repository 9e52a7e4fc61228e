//! The gradient checker passes what is right and finds what is wrong, in any units.

use tercet_model::lanes::{LaneDensity, OnLanes};
use tercet_model::{GradientError, Real, check_gradient, density_fn};

#[test]
fn a_small_error_is_found_in_any_units_and_a_right_gradient_passes() {
    for (scale, offset) in [(1e-8, 0.0), (1.0, 0.0), (1e8, 0.0), (1.0, 1e6)] {
        for place in [0.0, 1e-3, 0.7, -30.0] {
            let check = |factor: f64| {
                let mut density = density_fn(2, |x, gradient| {
                    let z = x[1] / scale - 0.4;
                    gradient.copy_from_slice(&[-x[0], -2.0 * z / (1.0 + z * z) / scale * factor]);
                    offset - 0.5 * x[0] * x[0] - (z * z).ln_1p()
                });
                check_gradient(&mut density, &[0.3, place * scale])
            };
            check(1.0).unwrap();
            for factor in [1.001, -1.0, 0.0, f64::NAN] {
                let outcome = check(factor);
                let is_found = matches!(outcome, Err(GradientError::Mismatch { index: 1, .. }));
                assert!(is_found, "{outcome:?} at {place} of {scale}, wrong by {factor}");
            }
        }
    }
}

#[test]
fn what_cannot_be_checked_is_an_error() {
    let mut log = density_fn(1, |x, _| x[0].ln());
    assert!(matches!(check_gradient(&mut log, &[]), Err(GradientError::Length { .. })));
    assert!(matches!(check_gradient(&mut log, &[0.0]), Err(GradientError::NotFinite(_))));
    // It never writes its gradient.
    assert!(matches!(check_gradient(&mut log, &[1.0]), Err(GradientError::Mismatch { .. })));
    let mut panicking = density_fn(1, |x, _| x[1]);
    assert!(matches!(check_gradient(&mut panicking, &[1.0]), Err(GradientError::Density(_))));
}

#[test]
fn lanes_that_mix_are_found() {
    struct Mixing;

    impl LaneDensity for Mixing {
        fn dim(&self) -> usize {
            1
        }

        fn evaluate<R: Real>(&self, x: &[R], gradient: &mut [R]) -> R {
            gradient[0] = R::splat(-x[0].lane(0));
            x[0] * x[0] * -0.5
        }
    }

    assert!(matches!(
        check_gradient(&mut OnLanes(Mixing), &[0.7]),
        Err(GradientError::Batch { .. })
    ));
}
