//! No use of the builder panics, and what it builds can be run, whatever the shapes.

use proptest::prelude::*;
use rand::RngExt;
use tercet_model::builder::Builder;
use tercet_model::graph::Shape;
use tercet_model::random::Stream;
use tercet_model::structure::{Products, Structure};
use tercet_model::{Expr, LogDensity, Model};

use crate::families::distribution;
use crate::harness::{Outcome, case_names, rng, seeded};
use crate::operations::operation;

fn choose<T: Clone>(options: &[T], rng: &mut Stream) -> T {
    options[rng.random_range(0..options.len())].clone()
}

/// Mostly of one side, so that shapes often fit.
fn shape(side: usize, rng: &mut Stream) -> Shape {
    let [rows, columns] = [0; 2].map(|_| choose(&[side, side, side, side, 0, 1, 2], rng));
    choose(&[Shape::Scalar, Shape::Scalar, Shape::Vector(rows), Shape::Matrix(rows, columns)], rng)
}

/// Data, or a parameter.
fn leaf<'m>(m: &'m Builder, side: usize, rng: &mut Stream) -> Expr<'m> {
    let (shape, kind) = (shape(side, rng), rng.random_range(0..8));
    let (rows, columns) = shape.as_row();
    let value = |index: usize| match kind {
        0 => choose(&[0.0, -1.0, 0.5, 3.0, 1e300, f64::INFINITY], rng),
        1 => f64::from(index % rows == index / rows),
        2 => 1.0 / columns as f64,
        3 => 1.0,
        _ => index as f64,
    };
    let values: Vec<f64> = (0..shape.size()).map(value).collect();
    match kind {
        5.. => {
            let prior = tercet_model::distribution::HalfNormal::new(1);
            m.params(&format!("x{}", rng.random::<u64>()), shape.size(), prior).reshape(shape)
        }
        _ if shape == Shape::Scalar => m.value(values[0]),
        _ => m.value(values).reshape(shape),
    }
}

fn expression<'m>(m: &'m Builder, side: usize, depth: u32, rng: &mut Stream) -> Expr<'m> {
    if depth == 0 {
        return leaf(m, side, rng);
    }
    let [a, b, c] = [depth - 1, 0, 0].map(|depth| expression(m, side, depth, rng));
    let name = choose(&case_names(choose(&["functions", "arrays", "arrays"], rng)), rng);
    let [start, end] = [0; 2].map(|_| choose(&[0, 0, 1, 2, usize::MAX], rng));
    match rng.random_range(0..16) {
        0 => a.at(b),
        1 => a.slice(start..end),
        2 => a.column(start),
        3 => a.reshape(shape(side, rng)),
        4 => m.stack([a, b].into_iter().take(start)),
        5 => m.rows([a, b].into_iter().take(start)),
        6 => a.recur([b, c].into_iter().take(start)),
        // The test's own operation takes no empty arrays.
        _ if name == "apply" => a,
        _ => operation(name, m, &[a, b, c]),
    }
}

/// Whether it built.
fn attempt(seed: u64) -> bool {
    let (m, rng) = (Model::builder(), &mut rng(seed));
    let side = choose(&[0, 1, 2, 3, 3], rng);
    if rng.random() {
        m.term("term", m.derived("derived", expression(&m, side, rng.random_range(1..4), rng)));
    } else {
        let arguments = [0; 4].map(|_| leaf(&m, side, rng));
        let name = choose(&case_names(choose(&["scalars", "joint"], rng)), rng);
        let law = distribution(name, &arguments);
        let law = match rng.random_range(0..12) {
            0 => law.ordered(),
            1 => law.zero_inflated(arguments[3]),
            2 => law.below(arguments[3]),
            3 => law.censored(0, arguments[3]),
            _ => law,
        };
        match rng.random_range(0..5) {
            0 => m.param("x", law),
            1 => m.params("x", side, law),
            2 => m.params("x", shape(side, rng).as_row(), law),
            _ => m.observe("x", law, leaf(&m, side, rng)),
        };
    }
    let Ok(model) = m.build() else { return false };
    // An index that a discrete parameter puts out of range is an error.
    drop(Structure::with_series(&model));
    if model
        .structure()
        .with_role(tercet_model::graph::Role::Parameter)
        .any(|each| each.1.is_discrete)
    {
        return true;
    }
    for mut model in model.with_adaptive_coordinates().into_iter().chain([model]) {
        let position: Vec<f64> = (0..model.dim()).map(|_| rng.random_range(-1.0..1.0)).collect();
        let outcome = Outcome::of(&mut model, &position);
        assert_eq!(model.coordinate_names().len(), position.len());
        model.log_likelihood(&outcome.reported).unwrap();
        model.explain(&position);
        // An error is as good an answer as a draw.
        drop(model.simulate(rng));
    }
    true
}

/// Whether the form of a random expression could be compared with the expression itself.
fn form_agrees(seed: u64) -> bool {
    let (m, rng) = (Model::builder(), &mut rng(seed));
    let mean = m.derived("mean", expression(&m, 3, rng.random_range(1..5), rng));
    let zeros = m.value(vec![0.0; mean.shape().size()]).reshape(mean.shape());
    m.observe("y", tercet_model::distribution::Normal::new(mean, 1), zeros);
    let Ok(mut model) = m.build() else { return false };
    let position: Vec<f64> = (0..model.dim()).map(|_| rng.random_range(-1.0..1.0)).collect();
    let draw = Outcome::of(&mut model, &position).reported;
    let (structure, graph) = (Structure::new(&model).unwrap(), model.structure());
    let expected = &draw[graph.variables[graph.find("mean").unwrap()].places.clone()];
    if expected.is_empty() || !draw.iter().all(|value| value.abs() < 1e6) {
        return false;
    }
    let form = structure.terms.last().unwrap().argument("mean").unwrap();
    let mut entries = vec![0.0; form.size()];
    form.evaluate(Products::new(form).evaluate(&draw), &mut entries);
    for (row, expected) in expected.iter().enumerate() {
        let found = entries[form.index(row, 0)];
        assert!(
            (found - expected).abs() < 1e-9 * (1.0 + expected.abs()),
            "seed {seed}: {found}, not {expected}"
        );
    }
    true
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(300) })]

    #[test]
    fn arbitrary_shapes_give_a_model_or_an_error(first: u32) {
        let built = (0..200).filter(|step| attempt(u64::from(first) + step)).count();
        prop_assert!((20..180).contains(&built), "{built} of 200 were built");
    }

    #[test]
    fn a_conjugate_form_has_the_values_of_its_expression(first: u32) {
        prop_assert!((0..200).filter(|step| form_agrees(u64::from(first) + step)).count() >= 10);
    }
}
