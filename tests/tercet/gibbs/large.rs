//! Each way of drawing a large Gaussian block.
//!
//! With known scales, a posterior draw and the values that made the data are two independent draws
//! from one Gaussian. Half the precision's quadratic form in their difference is then chi-squared.

use tercet::engines::gibbs_plan;
use tercet::model::graph::Shape;
use tercet::prelude::*;

use super::{assert_plan_has, build, groups, normals, rng, simulated};

/// `form` is the quadratic form of the posterior precision. A correct draw fails once in 10⁵.
#[track_caller]
fn assert_exact(model: &Model, method: &str, form: impl Fn(&[f64]) -> f64) {
    assert_plan_has(model, &[method]);
    let (mut total, mut degrees) = (0.0, 0.0);
    for seed in 1..=4 {
        let (model, truth) = simulated(model, seed);
        let mut sweep = gibbs_plan(&model).unwrap();
        sweep.step(&mut rng(seed + 100)).unwrap();
        let gaps: Vec<f64> =
            sweep.state().values().iter().zip(&truth).map(|(a, b)| a - b).collect();
        (total, degrees) = (total + 0.5 * form(&gaps), degrees + gaps.len() as f64);
    }
    let z = (total - degrees) / (2.0 * degrees).sqrt();
    assert!(z.abs() < 4.5, "the form is {total} on {degrees} degrees of freedom");
}

fn squares(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().map(|value| value * value).sum()
}

fn assert_crossed_effects_are_exact(levels: usize, rows: usize, method: &str) {
    let (first, second) = (groups(rows, levels, 1), groups(rows, levels, 2));
    let model = build(|m| {
        let mu = m.param("mu", Normal::new(0.0, 1.0));
        let [a, b] = ["a", "b"].map(|name| m.params(name, levels, Normal::new(0.0, 1.0)));
        m.observe("y", Normal::new(mu + a.at(&first) + b.at(&second), 0.5), vec![0.0; rows]);
    });
    assert_exact(&model, method, |x| {
        let means = first.iter().zip(&second).map(|(a, b)| x[0] + x[1 + a] + x[1 + levels + b]);
        squares(x.iter().copied()) + 4.0 * squares(means)
    });
}

#[test]
fn crossed_effects_by_sparse_cholesky() {
    assert_crossed_effects_are_exact(400, 1_200, "sparse Cholesky");
}

#[test]
fn crossed_effects_whose_factor_would_fill_in_by_conjugate_gradients() {
    assert_crossed_effects_are_exact(1_500, 15_000, "conjugate gradients");
}

#[test]
fn correlated_crossed_effects_by_conjugate_gradients() {
    let (levels, rows) = (1_000, 12_000);
    let (first, second) = (groups(rows, levels, 1), groups(rows, levels, 2));
    let model = build(|m| {
        let u = m.params("u", levels, MvNormal::with_precision(0.0, [[8.0, 6.0], [6.0, 8.0]]));
        let mean = u.column(0).at(&first) + u.column(1).at(&second);
        m.observe("y", Normal::new(mean, 2.0), vec![0.0; rows]);
    });
    assert_exact(&model, "conjugate gradients", |x| {
        let (a, b) = x.split_at(levels);
        let prior =
            2.0 * squares(x.iter().copied()) + 6.0 * squares(a.iter().zip(b).map(|(a, b)| a + b));
        prior + 0.25 * squares(first.iter().zip(&second).map(|(&i, &j)| a[i] + b[j]))
    });
}

#[test]
fn a_long_random_walk_by_sparse_cholesky() {
    let length = 3_000;
    let model = build(|m| {
        let z = m.params("z", length, Normal::new(0.0, 1.0));
        m.observe("y", Normal::new((z * 0.5).cumulative_sum(), 1.0), vec![0.0; length]);
    });
    assert_exact(&model, "sparse Cholesky", |x| {
        let sums = x
            .iter()
            .scan(0.0, |sum, step| Some(std::mem::replace(sum, *sum + 0.5 * step) + 0.5 * step));
        squares(x.iter().copied()) + squares(sums)
    });
}

#[test]
fn far_more_coefficients_than_rows() {
    let (rows, columns) = (30, 1_000);
    let design = normals(rows * columns, 1);
    let model = build(|m| {
        let b = m.params("b", columns, Normal::new(1.0, 0.5));
        let mean = m.value(&design).reshape(Shape::Matrix(rows, columns)).dot(b);
        m.observe("y", Normal::new(mean, 0.1), vec![0.0; rows]);
    });
    assert_exact(&model, "more coefficients than rows", |x| {
        let mean = |row: usize| design[row..].iter().step_by(rows).zip(x).map(|(a, b)| a * b).sum();
        4.0 * squares(x.iter().copied()) + 100.0 * squares((0..rows).map(mean))
    });
}
