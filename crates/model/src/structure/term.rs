//! One term of the density.

use std::sync::Arc;

use super::{Form, Owners};

/// What sort of density a term is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The family of this name, such as `Normal`.
    Family(&'static str),
    /// The categorical prior of these hidden labels, with the argument `probabilities`.
    Weights(usize),
    /// Anything else, of which only the unknowns are known.
    Other,
}

/// Restricts a term to the rows whose label is one component.
#[derive(Clone, Debug)]
pub struct Gate {
    /// The place in [`Structure::labels`](super::Structure::labels).
    pub labels: usize,
    /// The component, from 0.
    pub component: usize,
    /// Each row's label.
    pub owners: Owners,
}

/// A variable's prior or likelihood, or one component of it.
///
/// Forms have one row for each of the term's independent values or vectors, or a single row that
/// stands for all; read them with [`Form::index`]. A matrix argument is a form of its own shape.
#[derive(Clone, Debug)]
pub struct Term {
    /// The variable whose density it is.
    pub variable: usize,
    /// The sort of density.
    pub kind: Kind,
    /// The number of independent values or vectors.
    pub rows: usize,
    /// The rows that count, if not all.
    pub gate: Option<Gate>,
    /// Whether it is ordered or truncated, with a normaliser that depends on no unknown.
    pub is_restricted: bool,
    /// What the density is of. It is empty unless the kind is a family.
    pub value: Arc<Form>,
    /// The arguments by the names in the family's constructor, except that a logistic
    /// `probability` is given as `log_odds`, and an exponential Poisson `mean` as `log_mean`.
    /// Those that are scales or rates have one product in each row.
    pub arguments: Vec<(&'static str, Arc<Form>)>,
    /// The parameters that it involves, in order, apart from its gate's.
    pub unknowns: Vec<usize>,
}

impl Term {
    /// The argument with this name.
    pub fn argument(&self, name: &str) -> Option<&Arc<Form>> {
        self.arguments.iter().find(|argument| argument.0 == name).map(|argument| &argument.1)
    }

    /// The value less the location, for a normal, Student's t, Cauchy or multivariate normal term.
    /// Coordinate `a` of row `i` is entry `i·side + a`, so its shape is `(side, rows)`.
    pub fn residual(&self) -> Option<Form> {
        let location = match self.kind {
            Kind::Family("Normal" | "MvNormal") => "mean",
            Kind::Family("StudentT" | "Cauchy") => "location",
            _ => return None,
        };
        Some(self.value.less(self.argument(location)?, self.rows))
    }

    /// One over the squared scale of a normal, half-normal, Student's t or Cauchy term, with one
    /// product in each row.
    pub fn precision(&self) -> Option<Form> {
        let Kind::Family("Normal" | "HalfNormal" | "StudentT" | "Cauchy") = self.kind else {
            return None;
        };
        let (name, scale) = self.arguments.last()?;
        Some(scale.power(match *name {
            "precision" => 1,
            "variance" => -1,
            _ => -2,
        }))
    }

    /// The rate of a gamma or exponential term, or of an inverse gamma term's inverse, with one
    /// product in each row.
    pub fn rate(&self) -> Option<Form> {
        let (name, form) = self.arguments.last()?;
        match (self.kind, *name) {
            (Kind::Family("Gamma" | "Exponential"), "scale") => Some(form.power(-1)),
            (Kind::Family("Gamma" | "Exponential" | "InverseGamma"), _) => Some(form.power(1)),
            _ => None,
        }
    }
}
