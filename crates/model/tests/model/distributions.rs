//! Every distribution against SciPy: as a likelihood, as a prior, and in its draws.

use serde_json::Value;
use tercet_model::graph::Shape;
use tercet_model::{LogDensity, Model};

use crate::families::distribution;
use crate::harness::*;
use crate::tolerance::*;

struct Case<'a> {
    name: &'a str,
    arguments: Vec<Array>,
    points: Array,
    wanted: Array,
    is_discrete: bool,
}

impl<'a> Case<'a> {
    fn read(name: &'a str, case: &Value) -> Self {
        Self {
            name,
            arguments: Array::arguments(case),
            points: Array::read(&case["points"]),
            wanted: Array::read(&case["values"]),
            is_discrete: case["is_discrete"] == true,
        }
    }

    /// Whether the density is smooth in the value and in any bounds.
    fn is_continuous(&self) -> bool {
        !self.is_discrete && !self.name.contains("censored") && !self.name.contains("zero")
    }

    /// Which arguments can be parameters, as bits.
    fn smooth_arguments(&self) -> u32 {
        let bounds = if self.name.contains('/') && !self.is_continuous() { 2 } else { 0 };
        (1 << (self.arguments.len() - bounds)) - 1
    }

    /// The model of the points, which are the last input, and its position.
    fn likelihood(&self, unknown: u32) -> (Model, Vec<f64>) {
        let m = Model::builder();
        let arrays = [&self.arguments[..], std::slice::from_ref(&self.points)].concat();
        let (mut inputs, position) = inputs(&m, &arrays, unknown);
        let points = inputs.pop().unwrap();
        m.observe("y", distribution(self.name, &inputs), points);
        (m.build().unwrap(), position)
    }

    /// With nothing unknown, each input alone, all arguments, and everything.
    fn check_likelihood(&self) {
        let count = self.arguments.len();
        let all = self.smooth_arguments() | u32::from(self.is_continuous()) << count;
        let mut choices: Vec<u32> = (0..=count).map(|index| all & 1 << index).collect();
        choices.extend([0, self.smooth_arguments(), all]);
        choices.sort_unstable();
        choices.dedup();
        for unknown in choices {
            let (model, position) = self.likelihood(unknown);
            let total: f64 = self.wanted.values.iter().sum();
            let size: f64 = self.wanted.values.iter().map(|value| 1.0 + value.abs()).sum();
            for outcome in checked_outcomes(&model, &position) {
                assert_close(outcome.value, total, REFERENCE * size);
            }
            let terms = model.log_likelihood(&position).unwrap();
            let terms =
                if self.name.starts_with("ordered") { vec![terms.iter().sum()] } else { terms };
            assert_all_close(&terms, &self.wanted.values, REFERENCE, 1.0);
        }
    }

    /// The same with arguments of its own for each of `rows`, where they can differ by row.
    fn by_row(&self, rows: usize) -> Vec<Array> {
        let is_shared = |each: &Array| match each.shape {
            Shape::Scalar => false,
            Shape::Vector(_) => self.name.starts_with("OrderedLogistic"),
            Shape::Matrix(..) => true,
        };
        let own = |each: &Array| if is_shared(each) { each.clone() } else { each.by_row(rows) };
        self.arguments.iter().map(own).collect()
    }

    /// A model whose last parameter has this prior, and the position of the others.
    fn prior(&self, shape: Shape, unknown: u32) -> (Model, Vec<f64>) {
        let m = Model::builder();
        let (inputs, position) = inputs(&m, &self.arguments, unknown);
        let prior = distribution(self.name, &inputs);
        let is_sized = ["MvNormal", "Dirichlet", "mixture of vectors"];
        let x = match shape {
            Shape::Vector(length) if !is_sized.iter().any(|name| self.name.starts_with(name)) => {
                m.params("x", length, prior)
            }
            _ => m.param("x", prior),
        };
        assert_eq!(x.shape(), shape);
        (m.build().unwrap(), position)
    }

    /// The density of the coordinates is that of the value, times a numerical Jacobian.
    fn check_prior(&self, shape: Shape) {
        for unknown in [0, self.smooth_arguments()] {
            let (mut model, known) = self.prior(shape, unknown);
            let free: Vec<f64> =
                (known.len()..model.dim()).map(|at| (1.7 * at as f64 + 0.4).sin()).collect();
            let mut value_at = |free: &[f64]| {
                Outcome::of(&mut model, &[&known, free].concat()).reported.split_off(known.len())
            };
            let points = Array { shape, values: value_at(&free) };
            let jacobian =
                log_jacobian(&free, &mut |at| free_values(&value_at(at), shape, at.len()));
            let (arguments, wanted) = (self.arguments.clone(), self.wanted.clone());
            let (mut observed, _) = Self { points, arguments, wanted, ..*self }.likelihood(0);
            let wanted = observed.log_density(&[], &mut []).unwrap() + jacobian;
            for outcome in checked_outcomes(&model, &[known, free].concat()) {
                assert_close(outcome.value, wanted, JACOBIAN);
            }
        }
    }
}

#[test]
fn scalar_densities_match_scipy_with_shared_and_rowwise_arguments() {
    for_each_case("scalars", &|name, json| {
        let mut case = Case::read(name, json);
        case.check_likelihood();
        (case.points, case.wanted) = (case.points.cycled(LONG), case.wanted.cycled(LONG));
        case.check_likelihood();
        // The incomplete gamma and beta functions are slow, and have no blocks of their own.
        if name.contains('/') && !name.starts_with("Normal::new") {
            case = Case::read(name, json);
        }
        case.arguments = case.by_row(case.points.values.len());
        case.check_likelihood();
    });
}

#[test]
fn infinite_bounds_in_data_change_nothing() {
    for_each_case("scalars", &|name, _| {
        let Some((base, "truncated" | "censored")) = name.split_once('/') else { return };
        let mut case = Case::read(base, stored("scalars", base));
        let (unknown, rows) = (case.smooth_arguments(), case.points.values.len());
        let (mut model, position) = case.likelihood(unknown);
        let wanted = Outcome::of(&mut model, &position);
        case.arguments.extend(
            [f64::NEG_INFINITY, f64::INFINITY].map(|bound| Array::scalar(bound).by_row(rows)),
        );
        case.name = name;
        for outcome in outcomes(&case.likelihood(unknown).0, &position) {
            assert_close(outcome.value, wanted.value, ROUNDING);
            assert_all_close(&outcome.gradient, &wanted.gradient, ROUNDING, 1.0);
        }
    });
}

#[test]
fn rows_of_a_matrix_prior_are_independent_draws() {
    for name in ["Dirichlet::new", "MvNormal::with_precision"] {
        let case = Case::read(name, stored("joint", name));
        let m = Model::builder();
        m.params("x", 70, distribution(name, &inputs(&m, &case.arguments, 0).0));
        let (all, (mut one, _)) = (m.build().unwrap(), case.prior(case.points.shape, 0));
        let position: Vec<f64> = (0..all.dim()).map(|at| (at as f64).sin()).collect();
        // A simplex's coordinates go row by row, and real values column by column.
        let (free, is_simplex) = (one.dim(), one.dim() == 2);
        let place = |row, at| if is_simplex { row * free + at } else { at * 70 + row };
        let own = |row| (0..free).map(|at| position[place(row, at)]).collect::<Vec<_>>();
        let rows: Vec<Outcome> = (0..70).map(|row| Outcome::of(&mut one, &own(row))).collect();
        let values: Vec<f64> = (0..210).map(|at| rows[at % 70].reported[at / 70]).collect();
        for outcome in checked_outcomes(&all, &position) {
            assert_close(outcome.value, rows.iter().map(|row| row.value).sum(), ROUNDING);
            assert_all_close(&outcome.reported, &values, ROUNDING, 1.0);
        }
    }
}

#[test]
fn joint_densities_match_scipy_for_one_observation_and_for_many() {
    for_each_case("joint", &|name, json| {
        let case = Case::read(name, json);
        case.check_likelihood();
        if matches!(case.points.shape, Shape::Matrix(..))
            || name.starts_with("ordered")
            || name.starts_with("hidden")
        {
            return;
        }
        for rows in [3, LONG] {
            let mut many = Case::read(name, json);
            (many.points, many.wanted) = (case.points.by_row(rows), case.wanted.by_row(rows));
            many.check_likelihood();
            many.arguments = case.by_row(rows);
            many.check_likelihood();
        }
    });
}

#[test]
fn scalar_priors_have_the_right_jacobian_and_integrate_to_one() {
    for_each_case("scalars", &|name, json| {
        let case = Case::read(name, json);
        if !case.is_continuous() {
            return;
        }
        case.check_prior(Shape::Scalar);
        case.check_prior(Shape::Vector(3));
        // The midpoint rule in `asinh` of the coordinate, which tames heavy tails.
        let ((mut model, _), step) = (case.prior(Shape::Scalar, 0), 1e-3);
        let height = |index: i32| {
            let place = (f64::from(index) + 0.5) * step;
            let log_density = model.log_density(&[place.sinh()], &mut [0.0]).unwrap();
            // NaN rejects a point so far out that its value overflows.
            if log_density.is_nan() { 0.0 } else { log_density.exp() * place.cosh() }
        };
        assert_close((-12_000..12_000).map(height).sum::<f64>() * step, 1.0, INTEGRAL);
    });
}

#[test]
fn joint_priors_have_the_right_jacobian() {
    for_each_case("joint", &|name, json| {
        let case = Case::read(name, json);
        if case.is_continuous() {
            case.check_prior(case.points.shape);
        }
    });
}

#[test]
fn scalar_draws_follow_scipys_distribution_function() {
    for_each_case("scalars", &|name, json| {
        let mut case = Case::read(name, json);
        // Each draw from a far tail is a search of its own.
        let count = if name.starts_with("far") { 1000 } else { 40_000 };
        let points = case.points.clone();
        case.points = points.cycled(count);
        let (model, position) = case.likelihood(case.smooth_arguments());
        let draws = model.simulate_given(&position, &mut rng(1)).unwrap().observed.remove(0).1;
        for (point, share) in points.values.iter().zip(Array::read(&json["cdf"]).values) {
            let found = draws.iter().filter(|&draw| draw <= point).count() as f64 / count as f64;
            assert_close(found, share, DISTRIBUTION / (count as f64).sqrt());
        }
        model.with_data([("y", draws)]).expect("draws are in the support");
    });
}

/// Draws that follow the density give its gradient in every argument a mean of zero.
#[test]
fn joint_draws_leave_no_mean_score() {
    const DRAWS: usize = 2000;
    for_each_case("joint", &|name, json| {
        let case = Case::read(name, json);
        let (model, position) = case.likelihood(case.smooth_arguments());
        let (mut scorer, _) = case.likelihood(u32::MAX);
        let (mut rng, mut sums) = (rng(2), vec![(0.0, 0.0); position.len()]);
        for _ in 0..DRAWS {
            let observed = model.simulate_given(&position, &mut rng).unwrap().observed;
            let scores = if case.is_discrete {
                Outcome::of(&mut model.with_data(observed).unwrap(), &position)
            } else {
                Outcome::of(&mut scorer, &[&position[..], &observed[0].1].concat())
            };
            for (sums, score) in sums.iter_mut().zip(scores.gradient) {
                *sums = (sums.0 + score, sums.1 + score * score);
            }
        }
        for (sum, squares) in sums {
            assert_close(sum, 0.0, STANDARD_ERRORS * f64::sqrt(squares));
        }
    });
}
