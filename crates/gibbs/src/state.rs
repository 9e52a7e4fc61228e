//! The current values of named variables.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tercet_model::conjugate::element_names;

use crate::GibbsError;

/// A handle to a variable, good for the [`State`] that made it and for that state's clones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    start: usize,
    size: usize,
    /// Tells apart variables of different states that lie in the same place.
    name_hash: u64,
    is_hidden: bool,
}

impl Variable {
    /// The number of values.
    pub fn size(self) -> usize {
        self.size
    }

    /// Whether a found plan added it to the model. It is then left out of the draws.
    pub fn is_hidden(self) -> bool {
        self.is_hidden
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
    may_be_constant: bool,
}

/// The values of all variables on their natural scale; `state[variable]` is the slice of one.
///
/// It is all that blocks share, so no block can act on a stale copy of another's draw.
#[derive(Clone, Debug, Default)]
pub struct State {
    entries: Vec<Entry>,
    /// Each entry's place, by its variable's `name_hash`.
    places: FxHashMap<u64, usize>,
    /// The reported values, and the hidden ones.
    pub(crate) values: [Vec<f64>; 2],
    /// The names of the first values, where a model has labelled them.
    names: Arc<[String]>,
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
        if self.places.contains_key(&hash(name)) {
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
        Ok(self.push(name.into(), shape, start, false))
    }

    /// Adds a hidden vector, with a number after its name if that is taken.
    pub(crate) fn add_hidden(&mut self, name: &str, size: usize, start: f64) -> Variable {
        let (mut unique, mut number) = (name.to_string(), 1);
        while self.places.contains_key(&hash(&unique)) {
            number += 1;
            unique = format!("{name}{number}");
        }
        self.push(unique, &[size], &vec![start; size], true)
    }

    fn push(&mut self, name: String, shape: &[usize], start: &[f64], is_hidden: bool) -> Variable {
        let (values, name_hash) = (&mut self.values[usize::from(is_hidden)], hash(&name));
        let variable = Variable { start: values.len(), size: start.len(), name_hash, is_hidden };
        values.extend_from_slice(start);
        self.places.insert(name_hash, self.entries.len());
        self.entries.push(Entry { name, shape: shape.into(), variable, may_be_constant: false });
        variable
    }

    pub(crate) fn rename(&mut self, names: Vec<String>) {
        self.names = names.into();
    }

    /// Says that a value of `variable` may never change in a healthy chain, as a discrete one that
    /// the data settle. Any other value that never changes fails the fit.
    pub fn allow_constant(&mut self, variable: Variable) {
        if let Some(&place) = self.places.get(&variable.name_hash) {
            self.entries[place].may_be_constant = true;
        }
    }

    /// For each of the [`values`](Self::values), whether it [may be constant](Self::allow_constant).
    pub fn may_be_constant(&self) -> Vec<bool> {
        let flags = |entry: &Entry| std::iter::repeat_n(entry.may_be_constant, entry.variable.size);
        self.reported().flat_map(flags).collect()
    }

    fn reported(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| !entry.variable.is_hidden)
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
        let others = self.reported().filter(|entry| entry.variable.start >= self.names.len());
        let others = others.flat_map(|entry| element_names(&entry.name, &entry.shape));
        self.names.iter().cloned().chain(others).collect()
    }

    /// The values of all variables that are not hidden, end to end. For a built model they are a
    /// draw of it.
    #[inline]
    pub fn values(&self) -> &[f64] {
        &self.values[0]
    }

    /// The same, to change.
    #[inline]
    pub fn values_mut(&mut self) -> &mut [f64] {
        &mut self.values[0]
    }

    pub(crate) fn name_of(&self, variable: Variable) -> Option<&str> {
        let entry = &self.entries[*self.places.get(&variable.name_hash)?];
        (entry.variable == variable).then_some(&entry.name)
    }

    pub(crate) fn check_finite(&self, variable: Variable) -> Result<(), GibbsError> {
        check_finite(&self[variable], || match variable.is_hidden {
            true => element_names(self.name_of(variable).unwrap_or_default(), &[variable.size]),
            false => self.names().split_off(variable.start),
        })
    }
}

fn hash(name: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(name)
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
        &self.values[usize::from(variable.is_hidden)][variable.start..][..variable.size]
    }
}

impl IndexMut<Variable> for State {
    #[inline]
    fn index_mut(&mut self, variable: Variable) -> &mut [f64] {
        &mut self.values[usize::from(variable.is_hidden)][variable.start..][..variable.size]
    }
}
