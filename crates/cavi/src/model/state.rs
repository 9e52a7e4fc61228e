//! The factors of a fit in progress, their expectations, and the ELBO.

use statrs::function::gamma::digamma;
use tercet_model::conjugate::{LN_TWO_PI, Matrix, Wishart};

use super::gaussian::Gaussian;
use super::links::Site;
use super::mixture::Summary;
use super::plan::{Plan, Probability, Totals};
use super::scale::ScaleFactor;
use super::vectors::{Precision, Vectors};

#[derive(Clone)]
pub(super) struct MatrixFactor {
    pub wishart: Wishart,
    pub mean: Matrix,
    pub mean_ln_det: f64,
}

impl From<Wishart> for MatrixFactor {
    fn from(wishart: Wishart) -> Self {
        Self { mean: wishart.mean(), mean_ln_det: wishart.mean_ln_det(), wishart }
    }
}

/// The Gaussian factor, and what the other factors and the ELBO read of it.
#[derive(Clone)]
pub(super) struct Reals {
    pub gaussian: Gaussian,
    /// For each monomial, half the expected sum of the squares of which it is the precision.
    pub squares: Vec<f64>,
    pub sites: Vec<Vec<Site>>,
}

#[derive(Clone)]
pub(super) struct State {
    pub reals: Reals,
    pub scales: Vec<ScaleFactor>,
    pub matrices: Vec<MatrixFactor>,
    /// Each share's concentration, and the mean of its logarithm.
    pub shares: Vec<(f64, f64)>,
    pub summaries: Vec<Summary>,
    pub label_entropy: f64,
    /// The share of a full step that the Gaussian factor tries first, and its last step in the log
    /// of each precision.
    pub damping: (f64, Vec<f64>),
}

/// `count·log`, where nothing times the log of nothing is nothing.
fn weigh(count: f64, log: f64) -> f64 {
    if count == 0.0 { 0.0 } else { count * log }
}

impl Plan {
    pub fn reals(&self, gaussian: Gaussian) -> Reals {
        let mut squares = vec![0.0; self.terms.monomials.len()];
        for (block, monomial) in self.terms.squares.iter().flat_map(|term| &term.blocks) {
            block.moments(&gaussian, |mean, variance| {
                squares[*monomial] += 0.5 * (mean * mean + variance)
            });
        }
        let sites = self.terms.linked.iter().map(|term| term.sites(&gaussian)).collect();
        Reals { gaussian, squares, sites }
    }

    /// The mean of a monomial, leaving out the factor of one scale if there is one.
    pub fn mean_without(&self, state: &State, monomial: usize, left_out: Option<usize>) -> f64 {
        let factors =
            self.terms.monomials[monomial].iter().filter(|factor| Some(factor.0) != left_out);
        factors.map(|&(scale, power)| state.scales[scale].moments[power]).product()
    }

    pub fn mean(&self, state: &State, monomial: usize) -> f64 {
        self.mean_without(state, monomial, None)
    }

    fn mean_ln(&self, state: &State, monomial: usize) -> f64 {
        let each = |&(scale, power): &(usize, usize)| {
            self.terms.scales[scale].powers[power] * state.scales[scale].mean_ln
        };
        self.terms.monomials[monomial].iter().map(each).sum()
    }

    pub fn mean_ln_probability(state: &State, probability: Probability) -> f64 {
        match probability {
            Probability::Share(share) => state.shares[share].1,
            Probability::Fixed(value) => value.ln(),
        }
    }

    /// The means of a term's precision and of its log determinant.
    pub fn precision(&self, state: &State, term: &Vectors) -> (Matrix, f64) {
        match term.precision {
            Precision::Scaled { ref matrix, ln_det, monomial } => (
                matrix.clone().scaled(self.mean(state, monomial)),
                ln_det + term.side as f64 * self.mean_ln(state, monomial),
            ),
            Precision::Wishart { weight, number } => {
                let MatrixFactor { mean, mean_ln_det, .. } = &state.matrices[number];
                (mean.clone().scaled(weight), mean_ln_det + term.side as f64 * weight.ln())
            }
        }
    }

    /// The fixed totals, with the normal terms' squares.
    pub fn totals(&self, state: &State) -> Totals {
        let mut totals = self.terms.totals.clone();
        totals.weights.iter_mut().zip(&state.reals.squares).for_each(|(own, more)| *own += more);
        totals
    }

    /// Each share's power in the density.
    pub fn exponents(&self, state: &State) -> Vec<f64> {
        let mut exponents = self.terms.exponents.clone();
        for &(_, summary, weight) in
            self.terms.mixtures.iter().flat_map(|mixture| &mixture.components)
        {
            if let Probability::Share(share) = weight {
                exponents[share] += state.summaries[summary].count;
            }
        }
        exponents
    }

    /// Sets the simplexes' factors from their shares' powers.
    pub fn shares(&self, exponents: &[f64]) -> Vec<(f64, f64)> {
        let of = |simplex: &super::plan::Simplex| {
            let concentrations =
                exponents[simplex.shares.clone()].iter().map(|exponent| exponent + 1.0);
            let total = digamma(concentrations.clone().sum());
            concentrations.map(move |concentration| (concentration, digamma(concentration) - total))
        };
        self.terms.simplexes.iter().flat_map(of).collect()
    }

    /// The evidence lower bound, with every constant.
    pub fn elbo(&self, state: &State) -> f64 {
        let (terms, gaussian, totals) = (&self.terms, &state.reals.gaussian, self.totals(state));
        let mut elbo = terms.constant + gaussian.entropy + state.label_entropy;
        elbo += state.reals.sites.iter().flatten().map(|site| site[0]).sum::<f64>();
        for (monomial, (&log, &weight)) in totals.logs.iter().zip(&totals.weights).enumerate() {
            elbo += weigh(log, self.mean_ln(state, monomial))
                - weigh(weight, self.mean(state, monomial));
        }
        elbo += state.scales.iter().map(|scale| scale.own_elbo).sum::<f64>();
        for term in &terms.vectors {
            let (count, scatter) = term.scatter(gaussian, &state.summaries, true);
            let (precision, ln_det) = self.precision(state, term);
            elbo +=
                0.5 * (count * (ln_det - term.side as f64 * LN_TWO_PI) - precision.dot(&scatter));
        }
        // A tied mean's entropy is at the precision's value, not at its mean.
        for tie in &terms.ties {
            elbo += 0.5
                * match terms.vectors[tie.term].precision {
                    Precision::Scaled { monomial, .. } => {
                        self.mean(state, monomial).ln() - self.mean_ln(state, monomial)
                    }
                    Precision::Wishart { number, .. } => {
                        let wishart = &state.matrices[number].wishart;
                        let half = |index: usize| 0.5 * (wishart.degrees() - index as f64);
                        (0..wishart.dim()).map(|index| half(0).ln() - digamma(half(index))).sum()
                    }
                };
        }
        for (matrix, factor) in terms.matrices.iter().zip(&state.matrices) {
            elbo += matrix.prior.expected_ln_density(&factor.wishart) + factor.wishart.entropy();
        }
        for (exponent, (concentration, mean_ln)) in self.exponents(state).iter().zip(&state.shares)
        {
            elbo += (exponent + 1.0 - concentration) * mean_ln;
        }
        for simplex in &terms.simplexes {
            elbo += ln_beta(state.shares[simplex.shares.clone()].iter().map(|share| share.0));
        }
        for &(_, summary, weight) in terms.mixtures.iter().flat_map(|mixture| &mixture.components) {
            if let Probability::Fixed(value) = weight {
                elbo += weigh(state.summaries[summary].count, value.ln());
            }
        }
        elbo
    }
}

/// The log normaliser of a Dirichlet distribution.
pub(super) fn ln_beta(concentrations: impl Iterator<Item = f64> + Clone) -> f64 {
    concentrations.clone().map(libm::lgamma).sum::<f64>() - libm::lgamma(concentrations.sum())
}
