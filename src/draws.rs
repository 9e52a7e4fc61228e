//! Named draws from equally long chains.

use std::collections::{HashMap, HashSet};
use std::fmt;

use crate::Error;
use crate::diagnostics::Column;

pub(crate) const INDEX_COLUMNS: [&str; 3] = [".chain", ".iteration", ".draw"];

/// Named values, drawn by equally long chains.
#[derive(Clone, PartialEq)]
pub struct Draws {
    names: Vec<String>,
    /// Each chain's draws, one after another.
    chains: Vec<Vec<f64>>,
    length: usize,
}

impl Draws {
    /// Names draws made elsewhere. Each chain holds its draws one after another, with one value
    /// for each name.
    pub fn new(names: Vec<String>, chains: Vec<Vec<f64>>) -> Result<Self, Error> {
        check_names(&names)?;
        let (width, size) = (names.len(), chains.first().map_or(0, Vec::len));
        if size == 0 || size % width != 0 || chains.iter().any(|chain| chain.len() != size) {
            let problem = format!("must be equally long, with whole draws of {width} values each");
            return Err(Error::setting("chains", problem));
        }
        Ok(Self { names, chains, length: size / width })
    }

    pub(crate) fn from_checked(names: Vec<String>, chains: Vec<Vec<f64>>, length: usize) -> Self {
        Self { names, chains, length }
    }

    /// The names of the values in each draw.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The number of chains.
    pub fn chains(&self) -> usize {
        self.chains.len()
    }

    /// The number of draws in each chain.
    pub fn per_chain(&self) -> usize {
        self.length
    }

    /// The number of draws in all.
    pub fn total(&self) -> usize {
        self.length * self.chains.len()
    }

    /// The position of a name in each draw.
    pub fn index_of(&self, name: &str) -> Result<usize, Error> {
        let index = self.names.iter().position(|known| known == name);
        index.ok_or_else(|| Error::UnknownName { name: name.to_owned() })
    }

    /// Every draw, chain after chain.
    pub fn rows(&self) -> impl Iterator<Item = &[f64]> {
        let width = self.names.len();
        let length = self.length;
        self.chains
            .iter()
            .flat_map(move |chain| (0..length).map(move |at| &chain[at * width..][..width]))
    }

    /// One draw of one chain, both indexed from 0.
    pub fn get(&self, chain: usize, draw: usize) -> Option<&[f64]> {
        let width = self.names.len();
        let chain = self.chains.get(chain).filter(|_| draw < self.length)?;
        Some(&chain[draw * width..][..width])
    }

    /// All draws of one value, chain after chain.
    pub fn column(&self, name: &str) -> Result<Column, Error> {
        let index = self.index_of(name)?;
        Ok(self.map(|draw| draw[index]))
    }

    /// A function of each draw, with diagnostics of its own.
    pub fn map(&self, function: impl FnMut(&[f64]) -> f64) -> Column {
        let mut values = Vec::with_capacity(self.total());
        values.extend(self.rows().map(function));
        Column::from_checked(values, self.chains())
    }

    pub(crate) fn slices(&self) -> Vec<&[f64]> {
        self.chains.iter().map(Vec::as_slice).collect()
    }

    /// Only these variables (`theta`) or values (`theta[2]`), in their present order.
    pub fn select(&self, names: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, Error> {
        let columns = select(&self.names, names)?;
        let pick = |chain: &Vec<f64>| {
            let rows = chain.chunks_exact(self.names.len());
            rows.flat_map(|row| columns.iter().map(|&column| row[column])).collect()
        };
        let names: Vec<_> = columns.iter().map(|&column| self.names[column].clone()).collect();
        check_names(&names)?;
        Ok(Self { names, chains: self.chains.iter().map(pick).collect(), length: self.length })
    }

    /// Draw number `index` of them all, chain after chain.
    pub(crate) fn row(&self, index: usize) -> &[f64] {
        let width = self.names.len();
        &self.chains[index / self.length][index % self.length * width..][..width]
    }

    /// Puts in other chains of `length` draws, and returns those it had.
    pub(crate) fn replace_chains(&mut self, chains: Vec<Vec<f64>>, length: usize) -> Vec<Vec<f64>> {
        self.length = length;
        std::mem::replace(&mut self.chains, chains)
    }
}

impl fmt::Debug for Draws {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (chains, length, width) = (self.chains(), self.length, self.names.len());
        write!(formatter, "Draws({chains} chains x {length} draws x {width} values)")
    }
}

/// The variable that a value belongs to, and what stands between its brackets.
pub(crate) fn split_name(name: &str) -> (&str, Option<&str>) {
    let parts = name.strip_suffix(']').and_then(|rest| rest.split_once('['));
    parts.filter(|parts| !parts.0.is_empty()).map_or((name, None), |parts| (parts.0, Some(parts.1)))
}

/// The places among `names` of the `wanted` values and variables, each of which must be there.
pub(crate) fn select(
    names: &[String],
    wanted: impl IntoIterator<Item: AsRef<str>>,
) -> Result<Vec<usize>, Error> {
    let wanted: Vec<_> = wanted.into_iter().collect();
    let mut is_found: HashMap<&str, bool> =
        wanted.iter().map(|name| (name.as_ref(), false)).collect();
    let mut find = |name: &str| is_found.get_mut(name).map(|is_found| *is_found = true).is_some();
    let places = (0..names.len()).filter(|&at| find(&names[at]) | find(split_name(&names[at]).0));
    let places = places.collect();
    match wanted.iter().find(|name| !is_found[name.as_ref()]) {
        Some(name) => Err(Error::UnknownName { name: name.as_ref().to_owned() }),
        None => Ok(places),
    }
}

/// Refuses an empty list, and names that would label two columns of a file.
pub(crate) fn check_names(names: &[String]) -> Result<(), Error> {
    if names.is_empty() {
        return Err(Error::setting("names", "is empty; a target needs a dimension of at least 1"));
    }
    let mut seen = HashSet::with_capacity(names.len() + INDEX_COLUMNS.len());
    seen.extend(INDEX_COLUMNS);
    match names.iter().find(|name| !seen.insert(name.as_str())) {
        Some(name) => Err(Error::DuplicateName { name: name.clone() }),
        None => Ok(()),
    }
}
