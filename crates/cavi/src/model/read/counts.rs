//! Terms in probabilities, and terms that quadrature averages over a Gaussian predictor.

use std::f64::consts::{LN_2, PI};

use tercet_model::structure::{Base, Form, Kind, Term};

use super::{Reader, Slot, constants};
use crate::model::links::{Link, Linked};
use crate::model::plan::{ONE, Probability};
use crate::model::state::ln_beta;

fn ln_factorial(count: f64) -> f64 {
    libm::lgamma(count + 1.0)
}

/// The log of the number of orders of these counts.
fn ln_ways(counts: impl Iterator<Item = f64> + Clone) -> f64 {
    match counts.clone().filter(|&count| count > 0.0).count() {
        0 | 1 => 0.0,
        _ => ln_factorial(counts.clone().sum()) - counts.map(ln_factorial).sum::<f64>(),
    }
}

impl Reader<'_> {
    /// An entry, or with `is_complement` one less it, if that is one share or a constant.
    pub(super) fn probability(
        &self,
        form: &Form,
        entry: usize,
        is_complement: bool,
    ) -> Option<Probability> {
        let (offset, sign) = if is_complement {
            (1.0 - form.offset[entry], -1.0)
        } else {
            (form.offset[entry], 1.0)
        };
        let mut row = form.row(entry).filter(|own| own.1 != 0.0);
        let Some((monomial, weight)) = row.next() else { return Some(Probability::Fixed(offset)) };
        let (&[factor], None) = (&form.monomials[monomial][..], row.next()) else { return None };
        let (Base::Value { place, .. }, 1.0) = (factor.base, factor.power) else { return None };
        match (self.slots[place], offset, sign * weight) {
            (Slot::Share(share) | Slot::Probability(share), 0.0, 1.0) => {
                Some(Probability::Share(share))
            }
            (Slot::Probability(share), 1.0, -1.0) => Some(Probability::Share(share + 1)),
            _ => None,
        }
    }

    /// Reads a term that is a product of powers of probabilities.
    pub(super) fn counts(&mut self, term: &Term, family: &str) -> Option<()> {
        let (mut powers, mut constant) = (Vec::new(), 0.0);
        let given = |name| constants(term.argument(name)?);
        for row in 0..term.rows {
            let mut add = |form: &Form, column, is_complement, power: f64| {
                self.probability(form, form.index(row, column), is_complement)
                    .map(|own| powers.push((own, power)))
            };
            match family {
                "Beta" | "Uniform" => {
                    let shapes = match family {
                        "Beta" => [given("alpha")?(row, 0), given("beta")?(row, 0)],
                        _ => [given("lower")?(row, 0) + 1.0, given("upper")?(row, 0)],
                    };
                    add(&term.value, 0, false, shapes[0] - 1.0)?;
                    add(&term.value, 0, true, shapes[1] - 1.0)?;
                    constant -= ln_beta(shapes.into_iter());
                }
                "Dirichlet" => {
                    let (shapes, side) = (given("concentrations")?, term.value.shape.1);
                    (0..side)
                        .try_for_each(|at| add(&term.value, at, false, shapes(row, at) - 1.0))?;
                    constant -= ln_beta((0..side).map(|at| shapes(row, at)));
                }
                "Bernoulli" | "Binomial" => {
                    let (form, counts) = (term.argument("probability")?, outcomes(term, row)?);
                    add(form, 0, false, counts[0])?;
                    add(form, 0, true, counts[1])?;
                    constant += ln_ways(counts.into_iter());
                }
                "Categorical" => {
                    add(
                        term.argument("probabilities")?,
                        constants(&term.value)?(row, 0) as usize,
                        false,
                        1.0,
                    )?;
                }
                "Multinomial" => {
                    let (form, counts) = (term.argument("probabilities")?, constants(&term.value)?);
                    (0..form.shape.1).try_for_each(|at| add(form, at, false, counts(row, at)))?;
                    constant += ln_ways((0..form.shape.1).map(|at| counts(row, at)));
                }
                _ => return None,
            }
        }
        self.terms.constant += constant;
        for (probability, power) in powers {
            match probability {
                Probability::Share(share) => self.terms.exponents[share] += power,
                Probability::Fixed(value) => self.add_log(power, (value, ONE)),
            }
        }
        Some(())
    }

    /// Reads a term whose only unknown argument is a Gaussian predictor.
    pub(super) fn linked(&mut self, term: &Term, family: &str) -> Option<()> {
        let given = |name| constants(term.argument(name)?);
        let named = |name| term.argument(name).map(|form| (**form).clone());
        // Every family with a location has the residual that a Cauchy term would.
        let residual = || Term { kind: Kind::Family("Cauchy"), ..term.clone() }.residual();
        let (link, form) = match family {
            "Bernoulli" | "Binomial" => match named("log_odds") {
                Some(form) => (Link::Logit, form),
                None => (Link::Probit, named("quantile")?),
            },
            "Poisson" => (Link::Exponential, named("log_mean")?),
            "NegativeBinomial" => (Link::Logit, named("log_mean")?),
            "StudentT" | "Cauchy" => (Link::Student, residual()?),
            "Logistic" => (Link::Logit, residual()?),
            "Laplace" => (Link::Absolute, residual()?),
            _ => return None,
        };
        // A row's two numbers, its constant, and the shift and factor that standardise its predictor.
        let describe = |row: usize| {
            let count = || constants(&term.value).map(|counts| counts(row, 0));
            Some(match family {
                "Bernoulli" | "Binomial" => {
                    outcomes(term, row).map(|own| (own, ln_ways(own.into_iter()), 0.0, 1.0))?
                }
                "Poisson" => ([count()?, 0.0], -ln_factorial(count()?), 0.0, 1.0),
                "NegativeBinomial" => {
                    let (count, shape) = (count()?, given("shape")?(row, 0));
                    let ways =
                        libm::lgamma(count + shape) - libm::lgamma(shape) - ln_factorial(count);
                    // Beyond this the ways lose their digits, and the model's own density is better.
                    (shape < 1e6).then_some(([count, shape], ways, -shape.ln(), 1.0))?
                }
                _ => {
                    let scale = given("scale")?(row, 0);
                    let degrees =
                        if family == "StudentT" { given("degrees")?(row, 0) } else { 1.0 };
                    let (power, width) = (0.5 * (degrees + 1.0), scale * degrees.sqrt());
                    let constant = match link {
                        Link::Student => {
                            libm::lgamma(power) - libm::lgamma(0.5 * degrees) - 0.5 * PI.ln()
                        }
                        Link::Absolute => -LN_2,
                        _ => 0.0,
                    };
                    (degrees < 1e6).then_some((
                        [power, 1.0],
                        constant - width.ln(),
                        0.0,
                        width.recip(),
                    ))?
                }
            })
        };
        let rows: Vec<_> = (0..term.rows).map(describe).collect::<Option<_>>()?;
        let (indices, mut linked) =
            (self.linear(&form)?, Linked { link, blocks: Vec::new(), numbers: Vec::new() });
        for (mut block, members) in self.blocks(&form, &indices, term.rows, |_| ONE)? {
            for (index, (numbers, constant, shift, factor)) in
                members.into_iter().map(|row| rows[row]).enumerate()
            {
                block.offsets[index] += shift;
                block.scale_row(index, factor);
                linked.numbers.push(numbers);
                self.terms.constant += constant;
            }
            linked.blocks.push(block);
        }
        self.terms.linked.push(linked);
        Some(())
    }
}

/// A row's successes and failures.
fn outcomes(term: &Term, row: usize) -> Option<[f64; 2]> {
    let successes = constants(&term.value)?(row, 0);
    let trials =
        term.argument("trials").map_or(Some(1.0), |trials| Some(constants(trials)?(row, 0)))?;
    Some([successes, trials - successes])
}
