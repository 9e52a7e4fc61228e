//! The lanes' functions at every SIMD level, in units in the last place.

use rand::RngExt;
use tercet_model::lanes::{Kernel, Level, Wide};
use tercet_model::{LANES, Lanes};

use crate::harness::rng;
use crate::tolerance::{ULPS_COMPOSED, ULPS_EXP, ULPS_LN};

type Reference = (&'static str, fn(f64) -> f64, f64);

const FUNCTIONS: [Reference; 9] = [
    ("exp", f64::exp, ULPS_EXP),
    ("exp_m1", f64::exp_m1, ULPS_EXP),
    ("ln", f64::ln, ULPS_LN),
    ("ln_1p", f64::ln_1p, ULPS_COMPOSED),
    ("sqrt", f64::sqrt, 0.0),
    ("abs", f64::abs, 0.0),
    ("recip", f64::recip, 0.0),
    ("logistic", |x| if x < -40.0 { x.exp() } else { 1.0 / (1.0 + (-x).exp()) }, ULPS_COMPOSED),
    ("softplus", |x| if x > 40.0 { x } else { x.exp().ln_1p() }, ULPS_COMPOSED),
];

struct All(Lanes);

impl Kernel for All {
    type Output = [Lanes; 9];

    #[inline(always)]
    fn run<R: Wide>(self) -> Self::Output {
        let x = R::load(&self.0);
        let results = [
            x.exp(),
            x.exp_m1(),
            x.ln(),
            x.ln_1p(),
            x.sqrt(),
            x.abs(),
            x.recip(),
            x.logistic(),
            x.softplus(),
        ];
        results.map(R::store)
    }
}

#[test]
fn functions_are_within_a_few_ulps_over_the_whole_range() {
    let mut rng = rng(4);
    let mut points = vec![0.0, 1.0, 5e-324, f64::MIN_POSITIVE, f64::MAX, f64::INFINITY, f64::NAN];
    points.extend([709.78, 709.79, 745.1, 745.2, 1_f64.next_down(), 1_f64.next_up()]);
    for _ in 0..20_000 {
        let small = rng.random_range(-40.0..0.0_f64).exp();
        points.extend([f64::from_bits(rng.random()), small, 1.0 - small, 1.0 + small]);
        points.extend([rng.random_range(0.0..750.0), rng.random_range(0.0..4.0)]);
    }
    let points: Vec<f64> = points.iter().flat_map(|&x| [x, -x]).collect();
    for level in Level::available() {
        for batch in points.as_chunks::<LANES>().0 {
            for ((name, function, ulps), found) in
                FUNCTIONS.iter().zip(level.run(All(Lanes(*batch))))
            {
                for (&x, found) in batch.iter().zip(found.0) {
                    let wanted = function(x);
                    let ulp = wanted.abs().next_up() - wanted.abs();
                    let is_same = found == wanted || found.is_nan() && wanted.is_nan();
                    assert!(
                        is_same || (found - wanted).abs() <= ulps * ulp,
                        "{name}({x:e}) is {found:e} at {level:?}, not {wanted:e}"
                    );
                }
            }
        }
    }
}
