//! Terms that are linear in products of positive unknowns and in their logarithms.

use std::f64::consts::FRAC_2_PI;

use tercet_model::structure::Term;

use super::{Reader, constants};

type Product = (f64, usize);

impl Reader<'_> {
    /// Adds `count·ln product` to the density.
    pub(super) fn add_log(&mut self, count: f64, (weight, monomial): Product) {
        if count != 0.0 {
            self.terms.constant += count * weight.ln();
            self.terms.totals.logs[monomial] += count;
        }
    }

    /// Takes `left·right^power` from the density.
    fn subtract(&mut self, left: Product, right: Product, power: f64) {
        let monomial = self.times(left.1, right.1, power);
        self.terms.totals.weights[monomial] += left.0 * right.0.powf(power);
    }

    /// Reads a gamma, exponential, inverse gamma, half-normal or Poisson term.
    pub(super) fn log_linear(&mut self, term: &Term, family: &str) -> Option<()> {
        let form = match family {
            "Gamma" | "Exponential" | "InverseGamma" => term.rate()?,
            "HalfNormal" => term.precision()?,
            "Poisson" => (**term.argument("mean")?).clone(),
            _ => return None,
        };
        let shapes = match term.argument("shape") {
            Some(shapes) => Some(constants(shapes)?),
            None => None,
        };
        let (values, rates) = (self.products(&term.value)?, self.products(&form)?);
        for row in 0..term.rows {
            let (value, rate) = (values[term.value.index(row, 0)], rates[form.index(row, 0)]);
            let shape = shapes.as_ref().map_or(1.0, |shapes| shapes(row, 0));
            match family {
                "HalfNormal" => {
                    self.add_log(0.5, (FRAC_2_PI * rate.0, rate.1));
                    self.subtract((0.5 * rate.0, rate.1), value, 2.0);
                }
                "Poisson" => {
                    self.add_log(value.0, rate);
                    self.terms.totals.weights[rate.1] += rate.0;
                    self.terms.constant -= libm::lgamma(value.0 + 1.0);
                }
                _ => {
                    let power = if family == "InverseGamma" { -1.0 } else { 1.0 };
                    self.add_log(shape, rate);
                    self.add_log(power * shape - 1.0, value);
                    self.subtract(rate, value, power);
                    self.terms.constant -= libm::lgamma(shape);
                }
            }
        }
        Some(())
    }
}
