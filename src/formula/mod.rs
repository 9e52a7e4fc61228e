//! Regressions from a formula and a table, in the notation of R and lme4.
//!
//! ```
//! use tercet::files::Table;
//! use tercet::formula::{Family, Priors, Regression};
//! use tercet::prelude::*;
//!
//! let table = Table::from_text("y,x,g\n1,1,a\n3,2,b\n2,3,a\n2.5,4,b\n5,5,a\n4.5,7,b\n6,8,a\n")?;
//! let regression = Regression::new("y ~ x + g", &table, Family::Gaussian, &Priors::default())?;
//! let fit = regression.run(Nuts::default()).seed(1).sample(regression.model())?;
//! assert_eq!(fit.draws().names(), ["Intercept", "x", "g[b]", "sigma"]);
//!
//! let predictions = regression.new_rows(&Table::from_text("x,g\n6,b\n")?)?.predict(&fit)?;
//! assert_eq!(predictions.names(), ["y[1]"]);
//! # Ok::<(), Error>(())
//! ```

mod arithmetic;
mod build;
mod cells;
mod collinear;
mod design;
mod error;
mod family;
mod frame;
mod new_rows;
mod parameters;
mod parse;
mod prior;
mod regression;
mod separation;
mod syntax;
mod tokens;

pub use design::MOST_COEFFICIENTS;
pub use error::FormulaError;
pub use family::Family;
pub use new_rows::NewRows;
pub use parse::{MOST_NESTING, MOST_TERMS};
pub use prior::{Prior, Priors};
pub use regression::Regression;
pub use syntax::Formula;
