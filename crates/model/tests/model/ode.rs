//! Differential equations against their closed forms.

use tercet_model::distribution::Flat;
use tercet_model::{BuildError, LogDensity, Model, check_gradient};

/// `x'' = -ω²x` from rest at 1, and `z' = ω·cos t` from 0.
fn oscillator(times: &[f64], step: f64) -> Result<Model, BuildError> {
    let m = Model::builder();
    let omega = m.param("omega", Flat::new());
    let [x, _, z] =
        m.ode([1, 0, 0], times, step, |t, [x, v, _]| [v, -omega.square() * x, omega * t.cos()]);
    m.term("both", m.derived("x", x) * m.derived("z", z));
    m.build()
}

#[test]
fn the_error_falls_with_the_fourth_power_of_the_step() {
    let times = [0.0, 1.0, 1.0, 3.0];
    let error = |step: f64| {
        let (mut model, mut values) = (oscillator(&times, step).unwrap(), [0.0; 9]);
        check_gradient(&mut model, &[1.3]).unwrap();
        model.constrain(&[1.3], &mut values).unwrap();
        let exact = [times.map(|t| (1.3 * t).cos()), times.map(|t| 1.3 * t.sin())].concat();
        values[1..].iter().zip(exact).map(|(value, exact)| (value - exact).abs()).sum::<f64>()
    };
    let (coarse, fine) = (error(0.1), error(0.05));
    assert!(fine < 1e-6 && (14.0..18.0).contains(&(coarse / fine)), "{coarse} then {fine}");
}

#[test]
fn bad_times_and_steps_are_refused() {
    for (times, step, words) in [
        (&[0.0, 2.0, 1.0][..], 0.1, "time 3"),
        (&[f64::NAN], 0.1, "time 1"),
        (&[], 0.1, "no times"),
        (&[0.0, 1.0], 0.0, "positive"),
        (&[0.0, 1.0], 1e-300, "longer"),
    ] {
        let message = oscillator(times, step).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}
