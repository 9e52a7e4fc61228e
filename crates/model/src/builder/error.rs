//! What can be wrong with a model.

use crate::graph::{SIZE_LIMIT, Shape};

/// A mistake in a model, reported by [`Builder::build`](super::Builder::build).
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}{problem}", .variable.as_ref().map_or(String::new(), |name| format!("in `{name}`: ")))]
pub struct BuildError {
    /// The variable whose declaration has the mistake, or the first one declared after it.
    pub variable: Option<String>,
    /// The mistake.
    pub problem: Problem,
}

/// The kinds of mistake. Messages count rows from 1; fields count from 0.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// Shapes do not fit together.
    #[error("{0}")]
    Shape(String),
    /// A name or label is used twice.
    #[error("`{0}` is used twice; give each a name of its own")]
    Duplicate(String),
    /// A name that no variable of the right kind has.
    #[error("there is no {kind} of this name")]
    Unknown {
        /// What was looked for.
        kind: &'static str,
    },
    /// Data or a constant argument is outside its domain.
    #[error("{subject} is {value}{}, but must be {requirement}", .shape.place(*.index))]
    Value {
        /// The data, or which argument.
        subject: String,
        /// Its shape.
        shape: Shape,
        /// The place of the first value at fault, column by column.
        index: usize,
        /// That value.
        value: f64,
        /// The domain.
        requirement: String,
    },
    /// An expression or dimension was made by another builder.
    #[error("an expression comes from another builder; build each model from its own")]
    Foreign,
    /// An expression is over the size limit.
    #[error("{0} is over the limit of {SIZE_LIMIT} values for an expression")]
    TooLarge(Shape),
    /// The model is well formed, but this use of it is not possible.
    #[error("{0}")]
    Unsupported(String),
}

impl Problem {
    pub(crate) fn within(self, variable: &str) -> BuildError {
        BuildError { variable: Some(variable.to_string()), problem: self }
    }
}

/// Checks that every value is a place in an array of `size`.
pub(crate) fn check_indices(values: &[f64], shape: Shape, size: usize) -> Result<(), Problem> {
    let is_place = |value: f64| value >= 0.0 && value < size as f64 && value == value as u32 as f64;
    values.iter().position(|&value| !is_place(value)).map_or(Ok(()), |index| {
        let requirement = format!("a whole number below {size} (indices start at 0)");
        let subject = "an index".to_string();
        Err(Problem::Value { subject, shape, index, value: values[index], requirement })
    })
}
