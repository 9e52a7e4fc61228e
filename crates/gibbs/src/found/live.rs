//! A term's rows at the current state.

use std::sync::Arc;

use tercet_model::conjugate::{Covariance, Matrix};
use tercet_model::structure::Products;

use super::context::Values;
use super::rows::{Latent, Rows, Spread};
use crate::{GibbsError, State};

/// One block's view of some [`Rows`] at the current state.
#[derive(Clone, Debug)]
pub(super) struct Live {
    pub rows: Arc<Rows>,
    pub monomials: Products,
    precisions: Products,
    matrix: Option<Values>,
    successes: Option<Values>,
    /// Each stratum's precision, or the entries of the precision matrix; and then 1.
    pub scales: Vec<f64>,
    pub residuals: Vec<f64>,
    /// Each observation's weight, which leaves out a precision matrix.
    pub weights: Vec<f64>,
    /// How many rows of the term each observation now stands for.
    pub counts: Vec<f64>,
    /// The derivative of the negated log density in each residual.
    pub pulls: Vec<f64>,
}

impl Live {
    pub fn new(rows: &Arc<Rows>) -> Self {
        let (precisions, matrix) = match &rows.spread {
            Spread::Diagonal(form) => (Products::new(form), None),
            Spread::Matrix(_, form) => (Products::default(), Some(Values::new(form))),
        };
        let successes = match &rows.latent {
            Some((_, Latent::Logistic { successes, .. })) => Some(successes.clone()),
            _ => None,
        };
        Self {
            rows: rows.clone(),
            monomials: Products::new(&rows.residual),
            precisions,
            matrix,
            successes,
            scales: Vec::new(),
            residuals: vec![0.0; rows.residual.size()],
            weights: vec![1.0; rows.strata.len()],
            counts: rows.counts.clone(),
            pulls: vec![0.0; rows.residual.size()],
        }
    }

    /// Computes the residuals and counts, and the weights without those that are drawn.
    pub fn measure(&mut self, state: &State) {
        let rows = &*self.rows;
        self.residuals.copy_from_slice(&rows.residual.offset);
        rows.add_products(self.monomials.evaluate(state.values()), &mut self.residuals);
        if self.matrix.is_none() {
            self.scales.clear();
            self.scales.extend(self.precisions.evaluate(state.values()).iter().chain(&[1.0]));
            let strata = rows.strata.iter().map(|&stratum| self.scales[stratum as usize]);
            self.weights.iter_mut().zip(strata).for_each(|(weight, scale)| *weight = scale);
        }
        let (is_active, is_diagonal) = (rows.gate.at(state), self.matrix.is_none());
        let both = self.weights.iter_mut().zip(&mut self.counts);
        for ((weight, count), &(row, own)) in both.zip(&rows.origins) {
            // A mask, because a branch on random labels is mispredicted half the time, and an
            // inactive row's weight may be infinite.
            let mask = u64::from(is_active(row as usize)).wrapping_neg();
            let full = if is_diagonal { *weight * own } else { 1.0 };
            [*weight, *count] = [full, 1.0].map(|value| f64::from_bits(value.to_bits() & mask));
        }
    }

    /// Computes everything.
    pub fn refresh(&mut self, state: &State) -> Result<(), GibbsError> {
        self.measure(state);
        if let (Some(matrix), Spread::Matrix(name, form)) = (&mut self.matrix, &self.rows.spread)
            && (self.scales.is_empty() || form.constants().is_none())
        {
            self.scales = precision_matrix(name, matrix.refresh(state))?;
            self.scales.push(1.0);
        }
        if let Some((latent, _)) = self.rows.latent {
            let (latent, origins) = (&state[latent], self.rows.origins.iter());
            self.weights
                .iter_mut()
                .zip(origins)
                .for_each(|(own, at)| *own *= latent[at.0 as usize]);
        }
        let mut pulls = std::mem::take(&mut self.pulls);
        self.weigh(&self.residuals, &mut pulls);
        if let (Some(successes), Some((_, Latent::Logistic { trials, .. }))) =
            (&mut self.successes, &self.rows.latent)
        {
            let successes = successes.refresh(state);
            for ((pull, count), &(row, _)) in
                pulls.iter_mut().zip(&self.counts).zip(&self.rows.origins)
            {
                *pull -= count * (successes.at(row as usize, 0) - 0.5 * trials.at(row as usize, 0));
            }
        }
        self.pulls = pulls;
        Ok(())
    }

    /// Multiplies a vector like the residuals by their precision.
    pub fn weigh(&self, vector: &[f64], result: &mut [f64]) {
        if self.matrix.is_none() {
            let products = vector.iter().zip(&self.weights).map(|(value, weight)| value * weight);
            return result.iter_mut().zip(products).for_each(|(result, product)| *result = product);
        }
        let side = self.rows.side;
        result.fill(0.0);
        let observations = vector.chunks_exact(side).zip(result.chunks_exact_mut(side));
        for ((vector, result), _) in observations.zip(&self.weights).filter(|each| *each.1 > 0.0) {
            for (value, column) in vector.iter().zip(self.scales.chunks_exact(side)) {
                result.iter_mut().zip(column).for_each(|(sum, entry)| *sum += value * entry);
            }
        }
    }
}

fn precision_matrix(name: &str, matrix: &Values) -> Result<Vec<f64>, GibbsError> {
    let covariance = match name {
        "precision" => return Ok(matrix.symmetric().concat()),
        "covariance" => matrix.symmetric(),
        _ => {
            let entry = |a: usize, b: usize| {
                (0..=a.min(b)).map(|k| matrix.at(a, k) * matrix.at(b, k)).sum()
            };
            Matrix::from_fn(matrix.form.shape.0, entry).to_rows()
        }
    };
    Ok(Covariance::new(&covariance)?.precision().as_slice().to_vec())
}
