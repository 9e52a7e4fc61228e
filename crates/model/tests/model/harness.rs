//! What every operation and distribution is put through.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;
use tercet_model::builder::Builder;
use tercet_model::distribution::Flat;
use tercet_model::graph::Shape;
use tercet_model::lanes::Level;
use tercet_model::random::{Purpose, Stream, stream};
use tercet_model::{Expr, LANES, Lanes, LogDensity, Model, check_gradient};

use crate::tolerance::ROUNDING;

/// Long enough to run in blocks of 64 rows, with some left over.
pub const LONG: usize = 203;

pub fn rng(seed: u64) -> Stream {
    stream(seed, Purpose::Validation, 0)
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

static CASES: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../reference/values.json")).unwrap());

pub fn stored(group: &str, name: &str) -> &'static Value {
    &CASES[group][name]
}

pub fn case_names(group: &str) -> Vec<&'static str> {
    CASES[group].as_object().unwrap().keys().map(String::as_str).collect()
}

/// Runs `check` on each stored case of a group, and names all that fail.
pub fn for_each_case(group: &str, check: &dyn Fn(&str, &Value)) {
    let cases = CASES[group].as_object().unwrap();
    let fails = |(name, case): &(&String, &Value)| {
        let outcome = catch_unwind(AssertUnwindSafe(|| check(name, case)));
        outcome.inspect_err(|_| eprintln!("in the case {name}")).is_err()
    };
    let failed: Vec<_> = cases.iter().filter(fails).map(|(name, _)| name).collect();
    assert!(!cases.is_empty() && failed.is_empty(), "failed: {failed:?}");
}

/// Numbers, column by column.
#[derive(Clone, Debug)]
pub struct Array {
    pub shape: Shape,
    pub values: Vec<f64>,
}

impl Array {
    pub fn scalar(value: f64) -> Self {
        Self { shape: Shape::Scalar, values: vec![value] }
    }

    pub fn vector(values: Vec<f64>) -> Self {
        Self { shape: Shape::Vector(values.len()), values }
    }

    /// From a number, a list or a list of rows.
    pub fn read(json: &Value) -> Self {
        let Some(rows) = json.as_array() else { return Self::scalar(json.as_f64().unwrap()) };
        let Some(columns) = rows[0].as_array().map(Vec::len) else {
            return Self::vector(rows.iter().map(|value| value.as_f64().unwrap()).collect());
        };
        let column = |index: usize| rows.iter().map(move |row| row[index].as_f64().unwrap());
        let values = (0..columns).flat_map(column).collect();
        Self { shape: Shape::Matrix(rows.len(), columns), values }
    }

    pub fn arguments(case: &Value) -> Vec<Self> {
        case["arguments"].as_array().unwrap().iter().map(Self::read).collect()
    }

    /// The values over and over, as a vector.
    pub fn cycled(&self, length: usize) -> Self {
        Self::vector(self.values.iter().copied().cycle().take(length).collect())
    }

    /// A scalar or a vector once for each of `rows`.
    pub fn by_row(&self, rows: usize) -> Self {
        let values = self.values.iter().flat_map(|&value| vec![value; rows]).collect();
        match self.shape {
            Shape::Vector(length) => Self { shape: Shape::Matrix(rows, length), values },
            _ => Self::vector(values),
        }
    }
}

/// The arrays as expressions, and the position at which they have these values. Array `i` is a
/// flat parameter if bit `i` of `unknown` is set, and otherwise data.
pub fn inputs<'m>(m: &'m Builder, arrays: &[Array], unknown: u32) -> (Vec<Expr<'m>>, Vec<f64>) {
    let mut position = Vec::new();
    let input = |(index, array): (usize, &Array)| match (unknown >> index & 1, array.shape) {
        (0, Shape::Scalar) => m.value(array.values[0]),
        (0, shape) => m.value(&array.values).reshape(shape),
        (_, shape) => {
            position.extend(&array.values);
            m.params(&format!("input{index}"), shape.size(), Flat::new()).reshape(shape)
        }
    };
    (arrays.iter().enumerate().map(input).collect(), position)
}

#[track_caller]
pub fn assert_close(found: f64, wanted: f64, allowed: f64) {
    let is_near = wanted.is_finite() && (found - wanted).abs() <= allowed;
    assert!(found == wanted || is_near, "{found:e} is not {wanted:e}");
}

/// Each value is within `tolerance` of its own size plus `size`.
#[track_caller]
pub fn assert_all_close(found: &[f64], wanted: &[f64], tolerance: f64, size: f64) {
    assert_eq!(found.len(), wanted.len());
    for (&found, &wanted) in found.iter().zip(wanted) {
        assert_close(found, wanted, tolerance * (wanted.abs() + size));
    }
}

pub fn largest(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |size, value| value.abs().max(size))
}

/// What a model gives at one position.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub value: f64,
    pub gradient: Vec<f64>,
    pub reported: Vec<f64>,
}

impl Outcome {
    pub fn of(model: &mut Model, position: &[f64]) -> Self {
        let mut gradient = vec![f64::NAN; position.len()];
        let mut reported = vec![f64::NAN; model.names().len()];
        let value = model.log_density(position, &mut gradient).unwrap();
        model.constrain(position, &mut reported).unwrap();
        Self { value, gradient, reported }
    }

    /// In one lane, with `other(lane, coordinate)` in the rest.
    fn in_lane(
        model: &mut Model,
        position: &[f64],
        lane: usize,
        other: fn(usize, f64) -> f64,
    ) -> Self {
        let spread =
            |&x: &f64| Lanes(std::array::from_fn(|at| if at == lane { x } else { other(at, x) }));
        let positions: Vec<Lanes> = position.iter().map(spread).collect();
        let mut gradient = vec![Lanes::splat(f64::NAN); position.len()];
        let mut reported = vec![Lanes::splat(f64::NAN); model.names().len()];
        let value = model.log_density_batch(&positions, &mut gradient).unwrap()[lane];
        model.constrain_batch(&positions, &mut reported).unwrap();
        let own = |all: Vec<Lanes>| all.iter().map(|lanes| lanes[lane]).collect();
        Self { value, gradient: own(gradient), reported: own(reported) }
    }

    fn bits(&self) -> Vec<u64> {
        let all = self.gradient.iter().chain(&self.reported).chain([&self.value]);
        all.map(|value| value.to_bits()).collect()
    }
}

/// The outcome on plain numbers and then at each SIMD level, where no lane may affect another by
/// so much as a bit.
pub fn outcomes(model: &Model, position: &[f64]) -> Vec<Outcome> {
    let mut all = vec![Outcome::of(&mut model.clone(), position)];
    for level in Level::available() {
        let mut model = model.clone().at_level(level);
        let alone = Outcome::in_lane(&mut model, position, 0, |_, x| x);
        let crowded = Outcome::in_lane(&mut model, position, LANES - 3, |lane, x| {
            [f64::NAN, 0.0, -x, 1e300, x + 0.25, x, f64::NEG_INFINITY, 1e-300][lane]
        });
        assert_eq!(alone.bits(), crowded.bits(), "lanes mix at {level:?}");
        all.push(alone);
    }
    all
}

/// The [`outcomes`], once their gradients agree with each other and with finite differences.
pub fn checked_outcomes(model: &Model, position: &[f64]) -> Vec<Outcome> {
    let all = outcomes(model, position);
    for outcome in &all {
        assert_close(outcome.value, all[0].value, ROUNDING * (1.0 + all[0].value.abs()));
        let size = 1.0 + largest(&all[0].gradient);
        assert_all_close(&outcome.gradient, &all[0].gradient, ROUNDING, size);
    }
    // Along a few coordinates of a large model, which keeps the time linear.
    let chosen: Vec<usize> = (0..position.len()).rev().step_by((position.len() / 24) | 1).collect();
    let (mut model, mut moved) = (model.clone(), position.to_vec());
    let mut gradient = moved.clone();
    let mut section = tercet_model::density_fn(chosen.len(), |values, slopes| {
        chosen.iter().zip(values).for_each(|(&index, &value)| moved[index] = value);
        let value = model.log_density(&moved, &mut gradient).unwrap();
        chosen.iter().zip(slopes).for_each(|(&index, slope)| *slope = gradient[index]);
        value
    });
    let start: Vec<f64> = chosen.iter().map(|&index| position[index]).collect();
    check_gradient(&mut section, &start).unwrap();
    all
}

/// `ln |det J|` of a map from `n` numbers to `n`, by central differences.
pub fn log_jacobian(point: &[f64], map: &mut dyn FnMut(&[f64]) -> Vec<f64>) -> f64 {
    const STEP: f64 = 1e-5;
    let slopes = |index: usize| -> Vec<f64> {
        let [above, below] = [STEP, -STEP].map(|step| {
            let mut moved = point.to_vec();
            moved[index] += step;
            map(&moved)
        });
        above.iter().zip(below).map(|(above, below)| (above - below) / (2.0 * STEP)).collect()
    };
    let mut rows: Vec<Vec<f64>> = (0..point.len()).map(slopes).collect();
    let mut total = 0.0;
    for column in 0..point.len() {
        rows.sort_by(|a, b| a[column].abs().total_cmp(&b[column].abs()));
        let pivot = rows.pop().unwrap();
        total += pivot[column].abs().ln();
        for row in &mut rows {
            let factor = row[column] / pivot[column];
            row.iter_mut().zip(&pivot).for_each(|(value, pivot)| *value -= factor * pivot);
        }
    }
    total
}

/// The `free` values that fix the others: the first ones of a vector, or a matrix's lower triangle
/// with or without its diagonal.
pub fn free_values(values: &[f64], shape: Shape, free: usize) -> Vec<f64> {
    let (side, is_square) = (shape.as_row().0, matches!(shape, Shape::Matrix(a, b) if a == b));
    let below = usize::from(free < side * (side + 1) / 2);
    let is_kept =
        |&at: &usize| !is_square || free == values.len() || at % side >= at / side + below;
    (0..values.len()).filter(is_kept).take(free).map(|at| values[at]).collect()
}
