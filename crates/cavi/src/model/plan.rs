//! A model as the terms that coordinate ascent knows, each stored in the form that its update reads.

use std::ops::Range;

use tercet_model::Evaluation;
use tercet_model::conjugate::Wishart;

use super::block::Block;
use super::gaussian::Family;
use super::links::Linked;
use super::mixture::{Rows, Summary};
use super::scale::Scale;
use super::vectors::Vectors;

/// The monomial 1.
pub(super) const ONE: usize = 0;

/// Everything about a fit that does not change.
pub(super) struct Plan {
    /// The number of values in a draw.
    pub width: usize,
    pub family: Family,
    pub terms: Terms,
    pub factorization: String,
}

#[derive(Default)]
pub(super) struct Terms {
    /// Each parameter's number among the variables, and which factors it has.
    pub classes: Vec<(usize, Class)>,
    /// Each Gaussian unknown's place in a draw, and the monomial that it is that value times.
    pub reals: Vec<(usize, usize)>,
    pub scales: Vec<Scale>,
    pub scale_sets: Vec<ScaleSet>,
    /// Products of positive unknowns: each one's number, and the number of its power.
    pub monomials: Vec<Vec<(usize, usize)>>,
    pub totals: Totals,
    /// The part of the log density that depends on nothing.
    pub constant: f64,
    pub squares: Vec<Squares>,
    pub linked: Vec<Linked>,
    pub vectors: Vec<Vectors>,
    /// The data of vector terms whose rows share a mean. A mixture's are filled in by its labels.
    pub summaries: Vec<Summary>,
    pub ties: Vec<Tie>,
    pub matrices: Vec<MatrixPrior>,
    pub simplexes: Vec<Simplex>,
    /// The power of each share of each simplex in the density, apart from mixtures' counts.
    pub exponents: Vec<f64>,
    pub mixtures: Vec<Mixture>,
}

/// Where a parameter's factors are.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Class {
    Reals(Range<usize>),
    Scales(Range<usize>),
    Simplexes(Range<usize>),
    Matrix(usize),
    Labels,
}

/// The log density's part `Σ logs[m]·ln M − weights[m]·M`, over the monomials `M`.
#[derive(Clone, Debug, Default)]
pub(super) struct Totals {
    pub logs: Vec<f64>,
    pub weights: Vec<f64>,
}

/// One variable's positive values, and the terms in them alone that are not conjugate.
pub(super) struct ScaleSet {
    pub scales: Range<usize>,
    pub others: Option<Evaluation>,
}

/// A normal term: standardised residuals, in blocks that each have one monomial as precision.
pub(super) struct Squares {
    pub blocks: Vec<(Block, usize)>,
    /// For observed rows, a precision to start from.
    pub guess: Option<f64>,
    /// For observed rows, the precision beyond which their noise would be only rounding.
    pub most: f64,
}

/// A mean whose whole precision is a multiple of one unknown precision, that of vector term `term`.
/// The two get a joint normal-Wishart or normal-Gamma factor.
pub(super) struct Tie {
    pub columns: Vec<u32>,
    pub term: usize,
}

/// An unknown precision matrix, or the inverse of one.
pub(super) struct MatrixPrior {
    pub places: Range<usize>,
    pub is_inverse: bool,
    pub prior: Wishart,
}

/// A Dirichlet factor. A probability has two shares and one place.
pub(super) struct Simplex {
    pub places: Vec<usize>,
    pub shares: Range<usize>,
}

/// A probability in the density.
#[derive(Clone, Copy, Debug)]
pub(super) enum Probability {
    Share(usize),
    Fixed(f64),
}

pub(super) struct Mixture {
    /// The observed variable, and the discrete parameter if the labels are one.
    pub variable: usize,
    pub labels: Option<usize>,
    pub rows: Rows,
    pub variances: Vec<f64>,
    /// Each component's vector term, its summary and its weight.
    pub components: Vec<(usize, usize, Probability)>,
}

impl Terms {
    /// A monomial's value in a draw.
    pub fn value(&self, monomial: usize, draw: &[f64]) -> f64 {
        let each = |&(scale, at): &(usize, usize)| match (
            draw[self.scales[scale].place],
            self.scales[scale].powers[at],
        ) {
            (value, 1.0) => value,
            (value, power) => value.powf(power),
        };
        self.monomials[monomial].iter().map(each).product()
    }

    /// The unconstrained coordinates of each real or positive variable.
    pub fn scalar_coordinates(&self) -> Vec<Range<usize>> {
        let (mut ranges, mut end) = (Vec::new(), 0);
        for (_, class) in &self.classes {
            end += match class {
                Class::Reals(own) | Class::Scales(own) => {
                    ranges.push(end..end + own.len());
                    own.len()
                }
                Class::Simplexes(own) => {
                    self.simplexes[own.clone()].iter().map(|own| own.shares.len() - 1).sum()
                }
                Class::Matrix(own) => (0..=self.matrices[*own].prior.dim()).sum(),
                Class::Labels => 0,
            };
        }
        ranges
    }
}
