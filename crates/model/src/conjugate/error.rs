//! What can be wrong with a conjugate problem, and the checks that find it.

/// The largest dimension accepted. One matrix of this size takes 800 MB.
pub const MAX_DIM: usize = 10_000;

/// Bad input to a conjugate problem. Rows, columns and entries are counted from 1.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum ConjugateError {
    #[error("the {what} has dimension {found}; it must be from 1 to {MAX_DIM}")]
    Dimension { what: &'static str, found: usize },
    #[error("the {what} has dimension {found} but {expected} is needed; make them agree")]
    DimensionMismatch { what: &'static str, expected: usize, found: usize },
    #[error("row {row} of the {what} has {found} values but {expected} are needed")]
    RowLength { what: &'static str, row: usize, expected: usize, found: usize },
    #[error("row {row}, column {column} of the {what} is {value}; every value must be finite")]
    NotFinite { what: &'static str, row: usize, column: usize, value: f64 },
    #[error("entry {entry} of the {what} is {value}; every value must be finite")]
    EntryNotFinite { what: &'static str, entry: usize, value: f64 },
    #[error("the {what} is {value}; it must be finite and above {bound}")]
    NotAbove { what: &'static str, bound: f64, value: f64 },
    #[error(
        "the {what} is not symmetric: [{row},{column}] is {lower} but [{column},{row}] is \
         {upper}; fill in both triangles alike"
    )]
    NotSymmetric { what: &'static str, row: usize, column: usize, lower: f64, upper: f64 },
    #[error(
        "the {what} is not positive definite to working precision at row {row}: its diagonal \
         entry is not positive, or is too small for its correlations with earlier rows"
    )]
    NotPositiveDefinite { what: &'static str, row: usize },
    #[error("the {what} is beyond the range of f64; rescale the data and priors")]
    OutOfRange { what: &'static str },
    #[error(
        "the data is empty, so the posterior is improper under a constant prior; add data or use \
         a proper prior"
    )]
    EmptyData,
    #[error(
        "the data has no spread (every value is {value}, n = {count}), so the posterior is \
         improper under a constant prior; add a different value or use a proper prior"
    )]
    ConstantData { count: usize, value: f64 },
}

pub(super) type Result<T> = std::result::Result<T, ConjugateError>;

pub(super) fn check_dim(what: &'static str, found: usize) -> Result<()> {
    if (1..=MAX_DIM).contains(&found) {
        Ok(())
    } else {
        Err(ConjugateError::Dimension { what, found })
    }
}

pub(super) fn check_same(what: &'static str, expected: usize, found: usize) -> Result<()> {
    if expected == found {
        Ok(())
    } else {
        Err(ConjugateError::DimensionMismatch { what, expected, found })
    }
}

pub(super) fn check_above(what: &'static str, bound: f64, value: f64) -> Result<()> {
    if value > bound && value.is_finite() {
        Ok(())
    } else {
        Err(ConjugateError::NotAbove { what, bound, value })
    }
}

pub(super) fn check_entries(what: &'static str, values: &[f64]) -> Result<()> {
    values.iter().position(|value| !value.is_finite()).map_or(Ok(()), |index| {
        Err(ConjugateError::EntryNotFinite { what, entry: index + 1, value: values[index] })
    })
}

/// Checks row number `row`, counted from 1.
pub(super) fn check_row(what: &'static str, row: usize, dim: usize, values: &[f64]) -> Result<()> {
    if values.len() != dim {
        return Err(ConjugateError::RowLength { what, row, expected: dim, found: values.len() });
    }
    values.iter().position(|value| !value.is_finite()).map_or(Ok(()), |index| {
        Err(ConjugateError::NotFinite { what, row, column: index + 1, value: values[index] })
    })
}
