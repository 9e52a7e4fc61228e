//! Random graphs against a naive evaluator, which carries one directional derivative forwards.

use faer::Mat;
use proptest::prelude::*;
use rand::RngExt;
use tercet_model::builder::Builder;
use tercet_model::distribution::Flat;
use tercet_model::graph::Shape;
use tercet_model::random::Stream;
use tercet_model::{Expr, Model};

use crate::harness::{LONG, assert_all_close, assert_close, outcomes, rng, seeded};
use crate::tolerance::RANDOM_GRAPH;

/// Scalars, arrays that run whole, and two lengths of loop.
const LENGTHS: [usize; 7] = [1, 1, 3, 40, 131, LONG, LONG];

/// A value and its derivative along one direction.
type Dual = (f64, f64);

#[derive(Clone)]
struct Item<'m>(Expr<'m>, Vec<Dual>);

impl Item<'_> {
    fn at(&self, index: usize) -> Dual {
        self.1[index % self.1.len()]
    }
}

fn sum(terms: impl Iterator<Item = Dual>) -> Dual {
    terms.fold((0.0, 0.0), |sum, term| (sum.0 + term.0, sum.1 + term.1))
}

fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// Each as an expression, and as a value and its slope.
type Unary = (for<'m> fn(Expr<'m>) -> Expr<'m>, fn(f64) -> Dual);
const UNARY: [Unary; 14] = [
    (|x| -x, |x| (-x, -1.0)),
    (|x| x * 0.5, |x| (x * 0.5, 0.5)),
    (|x| 1.0 - x, |x| (1.0 - x, -1.0)),
    (|x| x.exp(), |x| (x.exp(), x.exp())),
    (|x| x.ln(), |x| (x.ln(), 1.0 / x)),
    (|x| x.sqrt(), |x| (x.sqrt(), 0.5 / x.sqrt())),
    (|x| x.recip(), |x| (1.0 / x, -1.0 / (x * x))),
    (|x| x.square(), |x| (x * x, 2.0 * x)),
    (|x| x.pow(3), |x| (x * x * x, 3.0 * x * x)),
    (|x| x.sin(), |x| (x.sin(), x.cos())),
    (|x| (-x).ln_1p(), |x| ((-x).ln_1p(), 1.0 / (x - 1.0))),
    (|x| x.logistic(), |x| (logistic(x), logistic(x) * logistic(-x))),
    (|x| x.softplus(), |x| (x.exp().ln_1p(), logistic(x))),
    (
        |x| x.greater(0.31).select(x.ln(), x),
        |x| if x > 0.31 { (x.ln(), 1.0 / x) } else { (x, 1.0) },
    ),
];

/// Likewise, with both partial derivatives.
type Binary = (for<'m> fn(Expr<'m>, Expr<'m>) -> Expr<'m>, fn(f64, f64) -> [f64; 3]);
const BINARY: [Binary; 8] = [
    (|a, b| a + b, |a, b| [a + b, 1.0, 1.0]),
    (|a, b| a - b, |a, b| [a - b, 1.0, -1.0]),
    (|a, b| a * b, |a, b| [a * b, b, a]),
    (|a, b| a / b, |a, b| [a / b, 1.0 / b, -a / (b * b)]),
    (|a, b| (a - b).square(), |a, b| [(a - b) * (a - b), 2.0 * (a - b), 2.0 * (b - a)]),
    (|a, b| a.pow(b), |a, b| [a.powf(b), b * a.powf(b - 1.0), a.powf(b) * a.ln()]),
    (|a, b| a.log_add_exp(b), |a, b| [(a.exp() + b.exp()).ln(), logistic(a - b), logistic(b - a)]),
    (
        |a, b| a.greater(0.31).select(a.sqrt() * b, (0.7 - a).ln()),
        |a, b| match a > 0.31 {
            true => [a.sqrt() * b, 0.5 * b / a.sqrt(), a.sqrt()],
            false => [(0.7 - a).ln(), 1.0 / (a - 0.7), 0.0],
        },
    ),
];

struct Generator<'m> {
    m: &'m Builder,
    rng: Stream,
    items: Vec<Item<'m>>,
}

impl<'m> Generator<'m> {
    fn choose<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.rng.random_range(0..options.len())].clone()
    }

    /// Half the time with few distinct values, so that rows repeat.
    fn numbers(&mut self, count: usize) -> Vec<f64> {
        let is_coarse = self.rng.random();
        let lowest = self.choose(&[-1.0, 0.1]);
        let number = |_| match is_coarse {
            true => self.choose(&[0.0, 1.0, 1.0, 1.5]),
            false => self.rng.random_range(lowest..2.0),
        };
        (0..count).map(number).collect()
    }

    /// A recent item more often than an old one, which makes the graph deep.
    fn item(&mut self, fits: impl Fn(usize) -> bool) -> Option<Item<'m>> {
        let fitting: Vec<_> = self.items.iter().filter(|item| fits(item.1.len())).collect();
        let back = (self.rng.random::<f64>().powi(2) * fitting.len() as f64) as usize;
        fitting.into_iter().rev().nth(back).cloned()
    }

    fn step(&mut self) -> Option<Item<'m>> {
        let (m, a, length) = (self.m, self.item(|_| true)?, self.choose(&LENGTHS));
        let (size, vector) = (a.1.len(), a.0.reshape(a.1.len()));
        Some(match self.rng.random_range(0..16) {
            0..=3 => {
                let (expression, function) = self.choose(&UNARY);
                let value = |&(x, slope): &Dual| (function(x).0, function(x).1 * slope);
                Item(expression(a.0), a.1.iter().map(value).collect())
            }
            4..=8 => {
                let b = self.item(|other| other == size || other == 1 || size == 1)?;
                let (expression, function) = self.choose(&BINARY);
                let value = |index| {
                    let [value, left, right] = function(a.at(index).0, b.at(index).0);
                    (value, left * a.at(index).1 + right * b.at(index).1)
                };
                Item(expression(a.0, b.0), (0..size.max(b.1.len())).map(value).collect())
            }
            9 => {
                let values = self.numbers(size);
                Item(m.value(&values), values.iter().map(|&value| (value, 0.0)).collect())
            }
            10 => {
                let (value, slope) = sum(a.1.iter().copied());
                Item(a.0.mean(), vec![(value / size as f64, slope / size as f64)])
            }
            11 => {
                let start = self.rng.random_range(0..=size.checked_sub(length)?);
                Item(vector.slice(start..start + length), a.1[start..start + length].to_vec())
            }
            12 => {
                let places: Vec<usize> =
                    (0..length).map(|_| self.rng.random_range(0..size)).collect();
                Item(vector.at(&places), places.iter().map(|&place| a.1[place]).collect())
            }
            13 => {
                let (b, cut) = (self.item(|other| other == size)?, self.rng.random_range(0..=size));
                let joined = m.stack([vector.slice(cut..), b.0.reshape(size).slice(..cut)]);
                Item(joined, [&a.1[cut..], &b.1[..cut]].concat())
            }
            14 => {
                let entries = self.numbers(length * size);
                let matrix = Mat::from_fn(length, size, |i, j| entries[i * size + j] / size as f64);
                let row = |i| {
                    sum((0..size).map(|j| (matrix[(i, j)] * a.1[j].0, matrix[(i, j)] * a.1[j].1)))
                };
                Item(m.value(&matrix).dot(vector), (0..length).map(row).collect())
            }
            _ => {
                let b = self.item(|other| other == 1 || other == size)?;
                let coefficient =
                    b.0.reshape(if b.1.len() == 1 { Shape::Scalar } else { size.into() });
                let mut state = (0.0, 0.0);
                let next = |time| {
                    let (input, (c, slope)) = (a.at(time), b.at(time));
                    state = (
                        input.0 + 0.25 * c * state.0,
                        input.1 + 0.25 * (c * state.1 + slope * state.0),
                    );
                    state
                };
                Item(vector.recur([coefficient * 0.25]), (0..size).map(next).collect())
            }
        })
    }
}

fn check(seed: u64) {
    let m = Model::builder();
    let mut generator = Generator { m: &m, rng: rng(seed), items: Vec::new() };
    let mut coordinates: Vec<Dual> = Vec::new();
    for index in 0..4 {
        let (length, rng) = (generator.choose(&LENGTHS[..3 + index]), &mut generator.rng);
        let value = |_| (rng.random_range(-1.0..2.0), rng.random_range(-1.0..1.0));
        let values: Vec<Dual> = (0..length).map(value).collect();
        coordinates.extend(&values);
        generator.items.push(Item(m.params(&format!("x{index}"), length, Flat::new()), values));
    }
    // Only moderate values are kept, and none that cancel wholly, so rounding errors stay small.
    let is_moderate = |Item(_, values): &Item<'_>| {
        values.iter().all(|x| x.0.abs() < 20.0 && x.1.abs() < 100.0)
            && values.iter().any(|x| x.0.abs() > 1e-9)
    };
    for _ in 0..generator.rng.random_range(5..60) {
        let item = generator.step().filter(is_moderate);
        generator.items.extend(item);
    }
    let (mut terms, mut reported) = (Vec::new(), coordinates.clone());
    for index in 0..5 {
        let Item(expression, values) = generator.item(|_| true).unwrap();
        if index == 0 {
            m.derived("reported", expression);
            reported.extend(values);
        } else {
            m.term(&format!("term{index}"), expression);
            terms.extend(values);
        }
    }

    let (position, direction): (Vec<f64>, Vec<f64>) = coordinates.into_iter().unzip();
    let reported: Vec<f64> = reported.iter().map(|value| value.0).collect();
    let size: f64 = terms.iter().map(|term| 1.0 + term.0.abs() + term.1.abs()).sum();
    let (value, slope) = sum(terms.into_iter());
    for outcome in outcomes(&m.build().unwrap(), &position) {
        assert_all_close(&outcome.reported, &reported, RANDOM_GRAPH, 1.0);
        assert_close(outcome.value, value, RANDOM_GRAPH * size);
        let found = outcome.gradient.iter().zip(&direction).map(|(a, b)| a * b).sum();
        assert_close(found, slope, RANDOM_GRAPH * size);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(3000) })]

    #[test]
    fn compiled_values_and_gradients_match_a_naive_evaluator(seed: u64) {
        check(seed);
    }
}
