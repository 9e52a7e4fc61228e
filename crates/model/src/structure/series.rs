//! Innovations written by the levels that they add up to, which keeps a random walk's design sparse.

use std::ops::Range;

use super::Unknown;
use crate::graph::{Graph, Op, Whole};

/// A shorter series is as cheap with a dense design.
const LEAST_LENGTH: usize = 12;

/// A parameter `z` that forms write by its levels: `h[t] = z[t] + Σ coefficient[k]·h[t - k - 1]`.
/// The change has a Jacobian of 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// The parameter's number among the variables.
    pub variable: usize,
    /// Its place in a draw.
    pub places: Range<usize>,
    /// The coefficient of each lag, from 1.
    pub coefficients: Vec<f64>,
}

impl Series {
    /// The unbounded parameters that are the inputs of recurrences with constant coefficients.
    pub(super) fn find(graph: &Graph, unknowns: &[Unknown]) -> Vec<Self> {
        let mut found: Vec<Self> = Vec::new();
        for (id, node) in
            graph.nodes.iter().filter(|each| each.1.op == Op::Whole(Whole::Recurrence))
        {
            let coefficients = node.arguments[1..].iter().map(|&lag| graph.nodes.constant(lag));
            let Some(coefficients) = coefficients.collect::<Option<Vec<f64>>>() else { continue };
            let (inputs, length) = (graph.unknowns_in([node.arguments[0]]), graph.nodes.size(id));
            let is_input = |unknown: &&Unknown| {
                inputs.contains(&unknown.variable)
                    && (LEAST_LENGTH.max(length / 2)..=length).contains(&unknown.places.len())
                    && unknown.is_between(f64::NEG_INFINITY, f64::INFINITY)
            };
            for Unknown { variable, places, .. } in unknowns.iter().filter(is_input) {
                if found.iter().all(|series| series.variable != *variable) {
                    let (variable, places, coefficients) =
                        (*variable, places.clone(), coefficients.clone());
                    found.push(Self { variable, places, coefficients });
                }
            }
        }
        found
    }

    fn carried(&self, values: &[f64], step: usize) -> f64 {
        values[..step]
            .iter()
            .rev()
            .zip(&self.coefficients)
            .map(|(level, weight)| level * weight)
            .sum()
    }

    /// Turns the parameter's values into levels.
    pub fn accumulate(&self, values: &mut [f64]) {
        (0..values.len()).for_each(|step| values[step] += self.carried(values, step));
    }

    /// Turns levels into the parameter's values.
    pub fn difference(&self, values: &mut [f64]) {
        (0..values.len()).rev().for_each(|step| values[step] -= self.carried(values, step));
    }
}
