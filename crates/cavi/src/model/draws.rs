//! Draws from closed-form factors.

use faer::Mat;
use rand::RngExt;
use tercet_model::conjugate::Matrix;
use tercet_model::linear_algebra::{cholesky, product, solve_transposed};
use tercet_model::random::{Stream, sample_ln_gamma};

use super::plan::Plan;
use super::state::{State, ln_beta};
use super::update::Fault;
use super::vectors::{Precision, view};
use crate::density::inverse_transpose;

/// With almost no degrees of freedom, a Wishart draw can be singular to rounding. It is redrawn.
const MOST_TRIES: usize = 1_000;

/// Finished factors, with what their draws need.
pub(super) struct Fitted {
    pub plan: Plan,
    pub state: State,
    cells: Vec<Vec<f64>>,
    /// The Cholesky factor of each matrix's mean.
    roots: Vec<Mat<f64>>,
    /// For each discrete parameter: its first place, its components, and each row's shares of them.
    labels: Vec<(usize, usize, Vec<f64>)>,
}

impl Fitted {
    /// `place(variable)` is where a variable starts in a draw.
    pub fn new(plan: Plan, state: State, place: impl Fn(usize) -> usize) -> Result<Self, Fault> {
        let roots = state.matrices.iter().map(|factor| cholesky(view(&factor.mean).to_owned()));
        let roots = roots.collect::<Option<_>>().ok_or(Fault::Numerical)?;
        let mut labels = Vec::new();
        for mixture in &plan.terms.mixtures {
            let Some(variable) = mixture.labels else { continue };
            let shares = mixture.rows.responsibilities(&plan.components(&state, mixture)?);
            labels.push((place(variable), mixture.components.len(), shares));
        }
        Ok(Self {
            cells: state.scales.iter().map(|scale| scale.cells()).collect(),
            roots,
            labels,
            plan,
            state,
        })
    }

    /// Writes every parameter's value, and returns the log density of the continuous ones.
    pub fn draw(&self, rng: &mut Stream, scratch: &mut [Vec<f64>; 2], draw: &mut [f64]) -> f64 {
        let (Self { plan, state, .. }, terms) = (self, &self.plan.terms);
        let mut ln_density = 0.0;
        for ((scale, factor), cells) in terms.scales.iter().zip(&state.scales).zip(&self.cells) {
            let own = factor.draw(scale, cells, rng);
            (draw[scale.place], ln_density) = (own.0, ln_density + own.1);
        }
        let [noise, deviations] = scratch;
        for simplex in &terms.simplexes {
            let shapes = || state.shares[simplex.shares.clone()].iter().map(|share| share.0);
            noise.clear();
            noise.extend(shapes().map(|shape| sample_ln_gamma(shape, rng)));
            let top = noise.iter().copied().fold(f64::MIN, f64::max);
            let total: f64 = noise.iter().map(|log| (log - top).exp()).sum();
            noise
                .iter_mut()
                .for_each(|own| *own = ((*own - top).exp() / total).max(f64::MIN_POSITIVE));
            if noise.len() > simplex.places.len() {
                noise[0] = noise[0].min(1f64.next_down());
                noise[1] = 1.0 - noise[0];
            }
            simplex.places.iter().zip(&*noise).for_each(|(&place, &share)| draw[place] = share);
            ln_density +=
                shapes().zip(&*noise).map(|(shape, share)| (shape - 1.0) * share.ln()).sum::<f64>()
                    - ln_beta(shapes());
        }
        let lowers: Vec<Mat<f64>> = (0..terms.matrices.len())
            .map(|number| self.draw_matrix(number, rng, draw, &mut ln_density))
            .collect();

        deviations.resize(plan.family.dim, 0.0);
        ln_density += plan.family.draw(&state.reals.gaussian, rng, noise, deviations);
        // A tied mean was drawn at its precision's mean; carry it to the precision drawn.
        for tie in &terms.ties {
            match terms.vectors[tie.term].precision {
                Precision::Scaled { monomial, .. } => {
                    let stretch = (plan.mean(state, monomial) / terms.value(monomial, draw)).sqrt();
                    deviations[tie.columns[0] as usize] *= stretch;
                    ln_density -= stretch.ln();
                }
                Precision::Wishart { number, .. } => {
                    let (root, lower) = (&self.roots[number], &lowers[number]);
                    let own = Mat::from_fn(root.nrows(), 1, |row, _| {
                        deviations[tie.columns[row] as usize]
                    });
                    let mut own = product(root.transpose(), own.as_ref());
                    solve_transposed(lower.as_ref(), own.as_mut());
                    for (row, &index) in tie.columns.iter().enumerate() {
                        deviations[index as usize] = own[(row, 0)];
                        ln_density += (lower[(row, row)] / root[(row, row)]).ln();
                    }
                }
            }
        }
        let mut known = (super::plan::ONE, 1.0, 0.0);
        for ((&(place, monomial), mean), deviation) in
            terms.reals.iter().zip(&state.reals.gaussian.mean).zip(&*deviations)
        {
            if monomial != known.0 {
                known = (monomial, terms.value(monomial, draw), terms.value(monomial, draw).ln());
            }
            (draw[place], ln_density) = ((mean + deviation) / known.1, ln_density + known.2);
        }
        for (first, count, shares) in &self.labels {
            for (label, shares) in draw[*first..].iter_mut().zip(shares.chunks(*count)) {
                *label = super::clusters::pick(shares, rng.random()) as f64;
            }
        }
        ln_density
    }

    /// Writes a draw of one matrix, and returns the Cholesky factor of the precision that it is.
    fn draw_matrix(
        &self,
        number: usize,
        rng: &mut Stream,
        draw: &mut [f64],
        ln_density: &mut f64,
    ) -> Mat<f64> {
        let (matrix, wishart) =
            (&self.plan.terms.matrices[number], &self.state.matrices[number].wishart);
        let side = wishart.dim();
        let (mut root, mut value) = (Matrix::zeros(side), Matrix::zeros(side));
        let lower = (0..MOST_TRIES).find_map(|_| {
            wishart.draw(rng, &mut root, &mut value);
            cholesky(view(&value).to_owned())
        });
        let lower = lower.unwrap_or_else(|| Mat::full(side, side, f64::NAN));
        *ln_density += wishart.ln_density(&value.to_rows()).unwrap_or(f64::NAN);
        if matrix.is_inverse {
            let inverse = inverse_transpose(lower.as_ref());
            let inverse = product(inverse.as_ref(), inverse.transpose());
            value =
                Matrix::from_fn(side, |row, column| inverse[(row.max(column), row.min(column))]);
            *ln_density +=
                2.0 * (side + 1) as f64 * (0..side).map(|row| lower[(row, row)].ln()).sum::<f64>();
        }
        draw[matrix.places.clone()].copy_from_slice(value.as_slice());
        lower
    }
}
