//! The current values of named variables.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::{Index, IndexMut};

use tercet_model::conjugate::element_names;

use crate::GibbsError;

/// A handle to a variable, good for the [`State`] that made it and for that state's clones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    start: usize,
    size: usize,
    /// Tells apart variables of different states that lie in the same place.
    name_hash: u64,
}

impl Variable {
    /// The number of values.
    pub fn size(self) -> usize {
        self.size
    }

    pub(crate) fn expect_size(self, role: &'static str, expected: usize) -> Result<(), GibbsError> {
        if self.size == expected {
            return Ok(());
        }
        Err(GibbsError::VariableLength { role, expected, found: self.size })
    }
}

#[derive(Clone, Debug)]
struct Entry {
    name: String,
    shape: Vec<usize>,
    variable: Variable,
}

/// The values of all variables on their natural scale; `state[variable]` is the slice of one.
///
/// It is all that blocks share, so no block can act on a stale copy of another's draw.
#[derive(Clone, Debug, Default)]
pub struct State {
    entries: Vec<Entry>,
    values: Vec<f64>,
}

impl State {
    /// A state with no variables.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a variable. `shape` is empty for a scalar, and `start` runs first index fastest.
    pub fn add(
        &mut self,
        name: &str,
        shape: &[usize],
        start: &[f64],
    ) -> Result<Variable, GibbsError> {
        if self.entries.iter().any(|entry| entry.name == name) {
            return Err(GibbsError::DuplicateName { name: name.into() });
        }
        let size = start.len();
        if shape.iter().try_fold(1, |product: usize, &length| product.checked_mul(length))
            != Some(size)
        {
            return Err(GibbsError::StartLength {
                name: name.into(),
                shape: shape.into(),
                found: size,
            });
        }
        check_finite(start, || element_names(name, shape))?;
        let name_hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(name);
        let variable = Variable { start: self.values.len(), size, name_hash };
        self.entries.push(Entry { name: name.into(), shape: shape.into(), variable });
        self.values.extend_from_slice(start);
        Ok(variable)
    }

    /// Looks a variable up by name.
    pub fn variable(&self, name: &str) -> Result<Variable, GibbsError> {
        let found = self.variables().find(|(known, _)| *known == name);
        found.map(|(_, variable)| variable).ok_or_else(|| GibbsError::UnknownName {
            name: name.into(),
            known: self.variables().map(|(known, _)| known.into()).collect(),
        })
    }

    /// Every variable with its name, in the order they were added.
    pub fn variables(&self) -> impl Iterator<Item = (&str, Variable)> {
        self.entries.iter().map(|entry| (entry.name.as_str(), entry.variable))
    }

    /// The name of each of the [`values`](Self::values): `tau`, `mu[1]`, `precision[2,1]`.
    pub fn names(&self) -> Vec<String> {
        self.entries.iter().flat_map(|entry| element_names(&entry.name, &entry.shape)).collect()
    }

    /// The values of all variables, end to end.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    pub(crate) fn name_of(&self, variable: Variable) -> Option<&str> {
        self.variables().find(|(_, known)| *known == variable).map(|(name, _)| name)
    }

    pub(crate) fn check_finite(&self, variable: Variable) -> Result<(), GibbsError> {
        check_finite(&self[variable], || self.names().split_off(variable.start))
    }
}

fn check_finite(values: &[f64], names: impl FnOnce() -> Vec<String>) -> Result<(), GibbsError> {
    values.iter().position(|value| !value.is_finite()).map_or(Ok(()), |index| {
        Err(GibbsError::NotFinite { name: names().swap_remove(index), value: values[index] })
    })
}

impl Index<Variable> for State {
    type Output = [f64];

    #[inline]
    fn index(&self, variable: Variable) -> &[f64] {
        &self.values[variable.start..][..variable.size]
    }
}

impl IndexMut<Variable> for State {
    #[inline]
    fn index_mut(&mut self, variable: Variable) -> &mut [f64] {
        &mut self.values[variable.start..][..variable.size]
    }
}
