//! Multivariate normal terms, and the components of mixtures.

use faer::{Mat, MatRef};
use tercet_model::conjugate::Matrix;
use tercet_model::linear_algebra::product;

use super::block::{Block, System};
use super::gaussian::{Gaussian, dot};
use super::mixture::Summary;

/// The precision matrix of a term's rows.
#[derive(Debug)]
pub(super) enum Precision {
    /// A known matrix times a monomial.
    Scaled { matrix: Matrix, ln_det: f64, monomial: usize },
    /// A known number times an unknown matrix.
    Wishart { weight: f64, number: usize },
}

#[derive(Debug)]
pub(super) struct Vectors {
    pub side: usize,
    /// Each row's residual; or with a summary, the one mean of all its rows.
    pub blocks: Vec<Block>,
    pub summary: Option<usize>,
    pub precision: Precision,
    /// Whether each block's unknowns share a factor with the precision.
    pub are_tied: Vec<bool>,
    /// For observed rows, variances to start from.
    pub variances: Option<Vec<f64>>,
}

pub(super) fn view(matrix: &Matrix) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(matrix.as_slice(), matrix.dim(), matrix.dim())
}

impl Vectors {
    /// How many rows a block stands for, and their mean residual.
    fn residual(&self, block: &Block, mean: &[f64], summaries: &[Summary]) -> (f64, Vec<f64>) {
        let summary = self.summary.map(|number| &summaries[number]);
        let centre = |row: usize| summary.map_or(0.0, |summary| summary.centre[row]);
        let residual = (0..self.side).map(|row| block.mean(row, mean) - centre(row));
        (summary.map_or(1.0, |summary| summary.count), residual.collect())
    }

    /// The covariance of a block's residual.
    pub fn spread(block: &Block, gaussian: &Gaussian) -> Mat<f64> {
        product(
            product(block.view(), block.covariance(gaussian).as_ref()).as_ref(),
            block.view().transpose(),
        )
    }

    /// The number of rows, and the expected sum of their residuals' outer products. The spread of a
    /// tied mean moves with the precision, so the precision's own update leaves it out.
    pub fn scatter(
        &self,
        gaussian: &Gaussian,
        summaries: &[Summary],
        has_tied: bool,
    ) -> (f64, Matrix) {
        let own = self.summary.map(|number| summaries[number].scatter.clone());
        let (mut total, mut scatter) = (0.0, own.unwrap_or_else(|| Matrix::zeros(self.side)));
        for (block, &is_tied) in self.blocks.iter().zip(&self.are_tied) {
            let (count, residual) = self.residual(block, &gaussian.mean, summaries);
            let spread = (has_tied || !is_tied).then(|| Self::spread(block, gaussian));
            for (at, entry) in scatter.as_mut_slice().iter_mut().enumerate() {
                let (row, column) = (at % self.side, at / self.side);
                let spread = spread
                    .as_ref()
                    .map_or(0.0, |spread| spread[(row.max(column), row.min(column))]);
                *entry += count * (residual[row] * residual[column] + spread);
            }
            total += count;
        }
        (total, scatter)
    }

    /// Adds the term's part, given its rows' expected precision.
    pub fn send(
        &self,
        precision: &Matrix,
        mean: &[f64],
        summaries: &[Summary],
        system: &mut System,
    ) {
        for block in self.blocks.iter().filter(|block| !block.columns.is_empty()) {
            let (count, residual) = self.residual(block, mean, summaries);
            let weighted = product(view(&precision.clone().scaled(count)), block.view());
            for (column, &index) in block.columns.iter().enumerate() {
                system.gradient[index as usize] -= dot(weighted.col_as_slice(column), &residual);
            }
            block.add_precision(system, &product(block.view().transpose(), weighted.as_ref()));
        }
    }
}
