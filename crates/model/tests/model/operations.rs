//! Every operation against its stored values, with each argument as data and as a parameter.

use faer::sparse::{SparseColMat, Triplet};
use tercet_model::builder::{Builder, Operation};
use tercet_model::graph::Shape;
use tercet_model::{Expr, Model};

use crate::harness::{
    Array, LONG, assert_all_close, assert_close, checked_outcomes, for_each_case, inputs,
};
use crate::tolerance::{FUNCTION, REFERENCE, ROUNDING};

struct Convolution;

impl Operation for Convolution {
    fn shape(&self, arguments: &[Shape]) -> Result<Shape, String> {
        Ok(Shape::Vector(arguments[0].size() + arguments[1].size() - 1))
    }

    fn forward(&self, arguments: &[&[f64]], result: &mut [f64]) {
        result.fill(0.0);
        for (i, a) in arguments[0].iter().enumerate() {
            arguments[1].iter().enumerate().for_each(|(j, b)| result[i + j] += a * b);
        }
    }

    fn backward(
        &self,
        arguments: &[&[f64]],
        _: &[f64],
        slopes: &[f64],
        gradients: &mut [&mut [f64]],
    ) {
        for (i, a) in arguments[0].iter().enumerate() {
            for (j, b) in arguments[1].iter().enumerate() {
                gradients[0][i] += slopes[i + j] * b;
                gradients[1][j] += slopes[i + j] * a;
            }
        }
    }
}

fn sparse() -> SparseColMat<usize, f64> {
    let places = (0..150).flat_map(|i| (0..4).map(move |j| (i, j))).filter(|(i, j)| i * j % 4 == 1);
    let entries: Vec<_> = places.map(|(i, j)| Triplet::new(i, j, ((i + j) % 3) as f64)).collect();
    SparseColMat::try_new_from_triplets(150, 4, &entries).unwrap()
}

/// The operation of this name. It may ignore the later arguments.
pub fn operation<'m>(name: &str, m: &'m Builder, arguments: &[Expr<'m>]) -> Expr<'m> {
    let [a, b, c] = [0, 1, 2].map(|index| arguments[index % arguments.len()]);
    macro_rules! methods {
        ($($unary:ident)*; $($binary:ident)*) => {
            match name {
                $(stringify!($unary) => return a.$unary(),)*
                $(stringify!($binary) => return a.$binary(b),)*
                _ => {}
            }
        };
    }
    methods! {
        exp exp_m1 ln ln_1p sqrt recip abs square sin cos tan asin acos atan sinh cosh tanh asinh
        acosh atanh ln_gamma phi ln_phi logistic logit softplus ln_1m_exp sum mean row_sums
        log_sum_exp softmax transpose diagonal cholesky cumulative_sum;
        weigh pow log_add_exp max min less greater add_diagonal solve_lower solve_lower_transposed
    }
    match name {
        "neg" => -a,
        "cube" => a.pow(3),
        "inverse square" => a.pow(-2),
        "power of a half" => a.pow(0.5),
        "ln logistic" => a.logistic().ln(),
        "ln complement" => (1.0 - a.logistic()).ln(),
        "add" => a + b,
        "subtract" => a - b,
        "multiply" | "broadcast rows" => a * b,
        "divide" => a / b,
        "select" => a.greater(0.0).select(a.ln(), (-a).sqrt() * b),
        "elementwise" => {
            m.elementwise([a, b], |[a, b]| (a.hypot(b), [a, b].map(|x| x / a.hypot(b))))
        }
        "broadcast columns" => a - b.as_column(),
        "outer" => a.as_column() * b,
        "log_sum_exp rows" => a.log_sum_exp(),
        "softmax rows" => a.softmax(),
        "at" => a.at(2),
        "at list" => a.at((0..150).map(|row| row * 7 % 3).collect::<Vec<_>>()),
        "at row" => a.at(140),
        "at rows" => a.at([2, 0, 2]),
        "slice" => a.slice(3..140) * a.slice(5..=141),
        "slice rows" => a.slice(1..),
        "column" => a.column(1),
        "reshape" => a.reshape((6, 2)),
        "stack" => m.stack([a, b.at(0), m.value(1.5), b]),
        "columns" => m.columns([m.value(1), a, b]),
        "rows" => m.rows([a, b]),
        "dot vectors" | "dot matrix vector" | "dot vector matrix" | "dot matrices" => a.dot(b),
        "dot sparse" => m.value(sparse()).dot(a),
        "dot reshaped sparse" => m.value(sparse()).reshape((200, 3)).dot(a),
        "recur" => a.recur([b]),
        "recur varying" => a.recur([b, c]),
        "apply" => m.apply(Convolution, &[a, b]),
        _ => panic!("there is no operation `{name}`"),
    }
}

/// The density is the sum of the results, plain (which is fused) and then weighted.
fn check(name: &str, arguments: &[Array], wanted: &Array, tolerance: f64, size: f64) {
    for (unknown, is_weighted) in
        (0..1 << arguments.len()).flat_map(|bits| [(bits, false), (bits, true)])
    {
        let weight = |index: usize| if is_weighted { (index as f64 + 0.5).cos() } else { 1.0 };
        let weights: Vec<f64> = (0..wanted.values.len()).map(weight).collect();
        let m = Model::builder();
        let (expressions, position) = inputs(&m, arguments, unknown);
        let result = m.derived("result", operation(name, &m, &expressions));
        assert_eq!(result.shape(), wanted.shape);
        m.term(
            "total",
            if is_weighted { result * m.value(&weights).reshape(wanted.shape) } else { result },
        );
        let terms = || wanted.values.iter().zip(&weights).map(|(value, weight)| value * weight);
        for outcome in checked_outcomes(&m.build().unwrap(), &position) {
            assert_all_close(&outcome.reported[position.len()..], &wanted.values, tolerance, size);
            let allowed = ROUNDING * (size + terms().map(f64::abs).sum::<f64>());
            assert_close(outcome.value, terms().sum(), allowed);
        }
    }
}

#[test]
fn functions_match_mpmath_on_scalars_and_on_short_and_long_arrays() {
    for_each_case("functions", &|name, case| {
        let (arguments, wanted) = (Array::arguments(case), Array::read(&case["values"]));
        for length in [wanted.values.len(), LONG] {
            let arguments: Vec<Array> = arguments.iter().map(|each| each.cycled(length)).collect();
            check(name, &arguments, &wanted.cycled(length), FUNCTION, 0.0);
        }
        for (index, &value) in wanted.values.iter().enumerate() {
            let mut scalars: Vec<Array> =
                arguments.iter().map(|each| Array::scalar(each.values[index])).collect();
            check(name, &scalars, &Array::scalar(value), FUNCTION, 0.0);
            // One argument of two is broadcast.
            if scalars.len() == 2 {
                scalars[index % 2] = scalars[index % 2].cycled(LONG);
                check(name, &scalars, &Array::scalar(value).cycled(LONG), FUNCTION, 0.0);
            }
        }
    });
}

#[test]
fn array_operations_match_numpy() {
    for_each_case("arrays", &|name, case| {
        check(name, &Array::arguments(case), &Array::read(&case["values"]), REFERENCE, 1.0);
    });
}
