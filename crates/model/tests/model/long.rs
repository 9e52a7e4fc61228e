//! Loops long enough to be split among threads.

use rand::RngExt;
use tercet_model::distribution::{Flat, Poisson};
use tercet_model::{Lanes, LogDensity, Model, check_gradient};

use crate::harness::rng;

/// Not a multiple of a block, so the last part is short.
const ROWS: usize = 70_001;
const POINT: [f64; 6] = [0.3, -0.2, 0.1, 0.4, -0.5, 0.2];

/// It has products, gathers, their transposes, a maximum, and rows kept for a later loop. Also
/// gives the log density at `POINT`, by plain loops.
fn long_model() -> (Model, f64) {
    let mut rng = rng(11);
    let x: Vec<[f64; 2]> = (0..ROWS).map(|_| rng.random()).collect();
    let group: Vec<usize> = (0..ROWS).map(|_| rng.random_range(0..4)).collect();
    let y: Vec<u8> = (0..ROWS).map(|_| rng.random_range(0..2)).collect();

    let m = Model::builder();
    let (beta, level) = (m.params("beta", 2, Flat::new()), m.params("level", 4, Flat::new()));
    let eta = m.value(&x).dot(beta) + level.at(&group);
    m.observe("y", Poisson::log(eta), &y);
    // The largest of these overflow without their maximum.
    let waves = 2000.0 * eta.sin();
    m.term("waves", waves.log_sum_exp());

    let eta = |row: usize| x[row][0] * POINT[0] + x[row][1] * POINT[1] + POINT[2 + group[row]];
    let poisson: f64 = (0..ROWS).map(|row| f64::from(y[row]) * eta(row) - eta(row).exp()).sum();
    let waves = || (0..ROWS).map(|row| 2000.0 * eta(row).sin());
    let top = waves().fold(0.0, f64::max);
    (m.build().unwrap(), poisson + top + waves().map(|wave| (wave - top).exp()).sum::<f64>().ln())
}

#[test]
fn a_split_density_is_that_of_plain_loops_and_has_the_right_gradient() {
    let (mut model, wanted) = long_model();
    let found = model.log_density(&POINT, &mut [0.0; 6]).unwrap();
    assert!((found / wanted - 1.0).abs() < 1e-11, "{found} is not {wanted}");
    check_gradient(&mut model, &POINT).unwrap();
}

#[test]
fn every_bit_is_the_same_on_any_number_of_threads() {
    let model = long_model().0;
    let evaluate = || {
        let mut model = model.clone();
        let results = (0..8).map(|call| {
            let (point, mut gradient) =
                (POINT.map(|x| x + 0.01 * f64::from(call)), [Lanes::ZERO; 6]);
            (model.log_density_batch(&point.map(Lanes::splat), &mut gradient).unwrap(), gradient)
        });
        results.collect::<Vec<_>>()
    };
    let pool = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let alone = pool(1).install(evaluate);
    assert_eq!(pool(2).install(evaluate), alone);
    let (first, second) = pool(5).install(|| rayon::join(evaluate, evaluate));
    assert_eq!((&first, &second), (&alone, &alone));
}
