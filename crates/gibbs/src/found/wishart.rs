//! Wishart draws of a precision matrix, and inverse-Wishart draws of a covariance.

use tercet_model::conjugate::{Covariance, Matrix, Wishart};
use tercet_model::random::Stream;
use tercet_model::structure::{Factor, Form, Kind, Products, Support, Unknown};

use super::context::{Context, Values};
use super::live::Live;
use super::rows::Spread;
use crate::{Block, GibbsError, State, Variable};

/// Gaussian rows whose matrix is a multiple of the variable.
#[derive(Clone)]
struct Child {
    live: Live,
    weight: f64,
    /// The first is the rest of the multiple.
    multipliers: Products,
}

#[derive(Clone)]
pub(super) struct WishartBlock {
    variable: Variable,
    reads: Vec<Variable>,
    is_inverse: bool,
    degrees: Values,
    scale: Values,
    children: Vec<Child>,
    scatter: Matrix,
    root: Matrix,
    draw: Matrix,
}

/// The weight, if each entry of `form` is that of `unknown` times one weight and one monomial.
fn multiple(form: &Form, unknown: &Unknown) -> Option<f64> {
    let parts = |entry: usize| {
        let (weight, monomial) = form.as_product(entry)?;
        let factors = form.monomials[monomial?].iter().copied();
        let (own, rest): (Vec<Factor>, Vec<Factor>) =
            factors.partition(|factor| factor.place_in(unknown.variable).is_some());
        let &[own] = &own[..] else { return None };
        let is_own = own.place_in(unknown.variable) == Some(unknown.places.start + entry);
        (is_own && own.power == 1.0).then_some((weight, rest))
    };
    (form.size() == unknown.places.len() && !form.hides(unknown.variable)).then_some(())?;
    let first = parts(0)?;
    (1..form.size()).all(|entry| parts(entry).as_ref() == Some(&first)).then_some(first.0)
}

impl WishartBlock {
    pub fn new(context: &Context<'_>, unknown: &Unknown) -> Option<Self> {
        (unknown.support == Support::Covariance).then_some(())?;
        let (own, (&prior, children)) = (unknown.variable, unknown.terms.split_first()?);
        let prior = Some(&context.structure.terms[prior]).filter(|prior| prior.gate.is_none())?;
        let (is_inverse, wanted) = match prior.kind {
            Kind::Family("Wishart") => (false, "precision"),
            Kind::Family("InverseWishart") => (true, "covariance"),
            _ => return None,
        };
        let child = |&term: &usize| {
            let rows = context.rows(term).filter(|rows| !rows.residual.involves(own))?;
            let Spread::Matrix(name, form) = &rows.spread else { return None };
            let weight = multiple(form, unknown).filter(|_| *name == wanted)?;
            let multipliers = Products::with_factors(form, |factor| factor.place_in(own).is_none());
            Some(Child { live: Live::new(rows), weight, multipliers })
        };
        let zeros = Matrix::zeros(unknown.places.len().isqrt());
        Some(Self {
            variable: context.handle(unknown),
            reads: context.reads(&unknown.terms, &[own]),
            is_inverse,
            degrees: Values::new(prior.argument("degrees")?),
            scale: Values::new(prior.argument("scale")?),
            children: children.iter().map(child).collect::<Option<_>>()?,
            scatter: zeros.clone(),
            root: zeros.clone(),
            draw: zeros,
        })
    }
}

impl Block for WishartBlock {
    fn description(&self) -> String {
        format!("conjugate {}Wishart draw", if self.is_inverse { "inverse-" } else { "" })
    }

    fn draws(&self) -> Vec<Variable> {
        vec![self.variable]
    }

    fn reads(&self) -> Vec<Variable> {
        self.reads.clone()
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        let (side, scatter, mut count) = (self.scatter.dim(), self.scatter.as_mut_slice(), 0.0);
        scatter.fill(0.0);
        for Child { live, weight, multipliers } in &mut self.children {
            let multiple = *weight * multipliers.evaluate(state.values())[0];
            let weight = if self.is_inverse { multiple.recip() } else { multiple };
            live.measure(state);
            count += live.counts.iter().sum::<f64>();
            let rows = live.residuals.chunks_exact(side).zip(&live.weights);
            for (row, _) in rows.filter(|each| *each.1 > 0.0) {
                for (sums, left) in scatter.chunks_exact_mut(side).zip(row) {
                    sums.iter_mut().zip(row).for_each(|(sum, right)| *sum += left * right * weight);
                }
            }
        }
        let degrees = self.degrees.refresh(state).at(0, 0);
        let scale = self.scale.refresh(state).symmetric();
        let prior = match self.is_inverse {
            true => Wishart::from_rate(degrees, &scale),
            false => Wishart::from_scale(degrees, &scale),
        };
        prior?.given(count, &self.scatter)?.draw(rng, &mut self.root, &mut self.draw);
        // A draw that is singular within rounding, as with few degrees and no rows, is not taken.
        let Ok(drawn) = Covariance::from_precision(&self.draw.to_rows()) else { return Ok(()) };
        if !self.is_inverse {
            state[self.variable].copy_from_slice(self.draw.as_slice());
        } else if let inverse = drawn.matrix()
            && Covariance::new(&inverse.to_rows()).is_ok()
        {
            state[self.variable].copy_from_slice(inverse.as_slice());
        }
        Ok(())
    }
}
