//! The conjugate structure of a built model: each term of its density, with its value and its
//! arguments written out as sums of products of the unknowns.
//!
//! It is proved from the graph for every row, and belongs to no engine. Gibbs evaluates the
//! [`Form`]s at the current values and draws; CAVI takes their expectations.
//!
//! - A linear predictor is a [`Form`]: an offset plus a sparse design times [`Monomial`]s. In
//!   `mu + tau * z.at(group)` the monomials are `mu` and each `tau·z[j]`, so the predictor is
//!   affine in `mu` and `z` together, and in `tau` alone.
//! - A scale is a form with one product in each row: a weight times powers of unknowns. See
//!   [`Term::precision`].
//! - Whatever is not a sum of products is a [`Function`], which lists the unknowns that it uses.
//! - A mixture, whether a [`Mixture`](crate::distribution::Mixture) law or a discrete parameter,
//!   becomes one term for each component, with a [`Gate`] on its [`Labels`].
//!
//! ```
//! use tercet_model::Model;
//! use tercet_model::distribution::{Gamma, Normal};
//! use tercet_model::structure::{Kind, Structure};
//!
//! let m = Model::builder();
//! let slope = m.param("slope", Normal::new(0.0, 1.0));
//! let tau = m.param("tau", Gamma::with_rate(2.0, 1.0));
//! m.observe("y", Normal::with_precision(slope * &[1.0, 2.0], tau), &[1.2, 1.9]);
//! let structure = Structure::new(&m.build()?)?;
//!
//! let y = &structure.terms[2];
//! assert_eq!((y.kind, &y.unknowns[..]), (Kind::Family("Normal"), &[0, 1][..]));
//! let residual = y.residual().unwrap();
//! assert_eq!((residual.offset[1], residual.row(1).next()), (1.9, Some((0, -2.0))));
//! assert_eq!(y.precision().unwrap().monomials[0][0].power, 1.0);
//! # Ok::<(), tercet_model::BuildError>(())
//! ```

mod expand;
mod find;
mod form;
mod function;
mod owners;
mod series;
mod term;

use std::ops::Range;
use std::sync::Arc;

pub use form::{Base, Factor, Form, Monomial};
pub use function::{Function, Products};
pub use series::Series;
pub use term::{Gate, Kind, Term};

/// The unknowns and terms of a model. Variables are numbered as in [`Model::structure`].
///
/// [`Model::structure`]: crate::Model::structure
#[derive(Clone, Debug)]
pub struct Structure {
    /// The parameters, in the order declared.
    pub unknowns: Vec<Unknown>,
    /// The terms, in the order of their variables. The log density is their sum, but for constants
    /// of restricted terms.
    pub terms: Vec<Term>,
    /// The labels that gates refer to. Those of discrete parameters come first.
    pub labels: Vec<Labels>,
    /// The parameters that forms write by their levels; see [`Structure::with_series`].
    pub series: Vec<Series>,
    /// The number of values in a draw.
    pub width: usize,
}

impl Structure {
    /// The unknown that is this variable, if it is a parameter.
    pub fn unknown(&self, variable: usize) -> Option<&Unknown> {
        let place = self.unknowns.binary_search_by_key(&variable, |unknown| unknown.variable);
        place.ok().map(|place| &self.unknowns[place])
    }
}

/// A parameter.
#[derive(Clone, Debug)]
pub struct Unknown {
    /// Its number among the model's variables.
    pub variable: usize,
    /// Its place in a draw.
    pub places: Range<usize>,
    /// The kind of values that it takes.
    pub support: Support,
    /// Each value's lower and upper bound; infinite where there is none or it is not fixed.
    pub bounds: Vec<[f64; 2]>,
    /// Whether the values must increase.
    pub is_ordered: bool,
    /// The terms that involve it, its own among them.
    pub terms: Vec<usize>,
}

impl Unknown {
    /// Whether these are the bounds of every value, and there is no other constraint.
    pub fn is_between(&self, lower: f64, upper: f64) -> bool {
        self.support == Support::Interval
            && !self.is_ordered
            && self.bounds.iter().all(|&bounds| bounds == [lower, upper])
    }
}

/// The kinds of values that a parameter can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// Real numbers between fixed bounds, which may be infinite.
    Interval,
    /// Whole numbers.
    Discrete,
    /// Rows that sum to 1.
    Simplex,
    /// A positive definite matrix.
    Covariance,
    /// A correlation matrix, or values whose bounds depend on other parameters.
    Other,
}

/// Labels that are independent of one another given all else, each one of a few components.
#[derive(Clone, Debug)]
pub struct Labels {
    /// The discrete parameter, or the variable that has a mixture law.
    pub variable: usize,
    /// Whether they are summed out in the model, and so have no place in a draw.
    pub is_hidden: bool,
    /// The number of labels.
    pub size: usize,
    /// The number of components.
    pub components: usize,
    /// The value that stands for the first component.
    pub first: f64,
    /// Output `k` is each label's log probability of component `k` given all else, up to a
    /// constant.
    pub log_weights: Function,
}

/// For each row of a term, the label that it depends on.
pub type Owners = Arc<[u32]>;
