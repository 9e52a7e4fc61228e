//! Memory and stack. Bytes allocated stand in for time, since every pass allocates as it goes.

use std::sync::Arc;

use allocation_counter::measure;
use faer::Mat;
use tercet_model::builder::Builder;
use tercet_model::distribution::*;
use tercet_model::{Lanes, LogDensity, Model};

use crate::families::distribution;
use crate::harness::{Array, Outcome, assert_close, for_each_case, inputs};
use crate::operations::operation;
use crate::tolerance::ROUNDING;

fn assert_no_allocation(mut model: Model, position: &[f64]) {
    let (mut gradient, positions) =
        (position.to_vec(), position.iter().map(|&x| x.into()).collect::<Vec<Lanes>>());
    let mut gradients = positions.clone();
    let mut evaluate = || {
        model.log_density(position, &mut gradient).unwrap();
        model.log_density_batch(&positions, &mut gradients).unwrap();
    };
    evaluate();
    assert_eq!(measure(evaluate).count_total, 0);
}

#[test]
fn no_gradient_after_the_first_allocates() {
    for group in ["functions", "arrays", "scalars", "joint"] {
        for_each_case(group, &|name, case| {
            let m = Model::builder();
            let (arguments, position) = inputs(&m, &Array::arguments(case), u32::MAX);
            if case["points"].is_null() {
                m.term("term", operation(name, &m, &arguments));
            } else {
                let points = inputs(&m, &[Array::read(&case["points"])], 0).0[0];
                m.observe("y", distribution(name, &arguments), points);
            }
            assert_no_allocation(m.build().unwrap(), &position);
        });
    }
}

/// Builds and evaluates the model on a small stack, at this size and at a tenth of it.
fn assert_linear(size: usize, define: fn(&Builder, usize)) -> Outcome {
    let run = move |size| {
        let mut outcome = None;
        let allocations = measure(|| {
            let m = Model::builder();
            define(&m, size);
            let mut model = m.build().unwrap();
            let position = vec![0.5; model.dim()];
            if let Some(mut adaptive) = model.with_adaptive_coordinates() {
                Outcome::of(&mut adaptive, &position);
            }
            outcome = Some(Outcome::of(&mut model, &position));
        });
        (allocations.bytes_total, outcome.unwrap())
    };
    let thread = std::thread::Builder::new().stack_size(256 << 10);
    let [small, large] = thread.spawn(move || [size / 10, size].map(run)).unwrap().join().unwrap();
    // Vectors double, so the ratio of 10 may be nearly twice as much.
    assert!(large.0 < 20 * small.0, "{} bytes, then {}", small.0, large.0);
    large.1
}

#[test]
fn a_long_recursion_needs_no_stack() {
    let outcome = assert_linear(100_000, |m, steps| {
        let rate = m.param("rate", Flat::new());
        let end = (0..steps).fold(m.value(1), |state, _| state - rate * state / steps);
        m.term("end", end);
    });
    let step: f64 = 1.0 - 0.5e-5;
    assert_close(outcome.value, step.powf(1e5), ROUNDING);
    assert_close(outcome.gradient[0], -step.powf(1e5 - 1.0), ROUNDING);
    assert_linear(20_000, |m, steps| {
        m.term("end", (0..steps).fold(m.param("x", Flat::new()), |x, _| x.sqrt()).ln());
    });
}

#[test]
fn many_separate_variables_cost_in_proportion() {
    let outcome = assert_linear(20_000, |m, count| {
        let scale = m.param("scale", HalfNormal::new(1));
        (1..count).fold(m.value(0), |last, index| {
            m.param(&format!("x{index}"), Normal::new(last, scale))
        });
    });
    assert_eq!(outcome.gradient.len(), 20_000);
}

#[test]
fn a_loop_over_the_rows_of_large_arrays_costs_in_proportion() {
    assert_linear(5000, |m, rows| {
        let states = m.params("states", (rows, 2), Flat::new());
        let scales = m.param("scale", HalfNormal::new(1)) * (1..=rows).collect::<Vec<_>>();
        for row in 0..rows {
            m.observe(&format!("y{row}"), Normal::new(states.at(row), scales.at(row)), [0, 1]);
        }
    });
}

#[test]
fn a_moved_or_shared_design_is_never_copied() {
    let (rows, columns) = (20_000, 100);
    let design =
        Arc::new(Mat::from_fn(rows, columns, |i, j| ((i * 131 + j * j * 7) % 1009) as f64 / 1e4));
    let y: Vec<bool> = (0..rows).map(|row| row % 3 == 0).collect();
    for (is_normal, is_moved) in [(true, false), (false, false), (false, true)] {
        let owned = is_moved.then(|| Mat::clone(&design));
        let allocations = measure(|| {
            let m = Model::builder();
            let x = owned.map_or_else(|| m.data("x", design.clone()), |owned| m.value(owned));
            let mean = x.dot(m.params("b", columns, Normal::new(0, 1)));
            let sd = m.param("sd", HalfNormal::new(1));
            m.observe(
                "y",
                if is_normal { Normal::new(mean, sd) } else { Bernoulli::logit(mean) },
                &y,
            );
            let model = m.build().unwrap().with_data([("y", &y)]).unwrap();
            Outcome::of(&mut model.clone(), &vec![0.1; model.dim()]);
        });
        // A copy would take 16 MB. faer keeps 4 MiB of scratch for its products.
        assert!(allocations.bytes_max < (rows * columns * 8 / 2) as u64, "{allocations:?}");
    }
}

#[test]
fn a_moved_or_shared_vector_is_never_copied() {
    let (moved, shared) = (vec![0.5; 1 << 20], Arc::new(vec![0.5; 1 << 20]));
    let allocations = measure(|| {
        let m = Model::builder();
        m.observe("y", Normal::new(m.param("b", Flat::new()) * m.data("x", shared), 1), moved);
        m.build().unwrap();
    });
    assert!(allocations.bytes_total < 1 << 20, "{allocations:?}");
}
