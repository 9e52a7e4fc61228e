//! Named draws from equally long chains.

use std::collections::HashSet;
use std::fmt::{self, Write};
use std::path::Path;

use crate::Error;
use crate::diagnostics::Column;

const INDEX_COLUMNS: [&str; 3] = [".chain", ".iteration", ".draw"];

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

    /// Writes the columns `.chain`, `.iteration` and `.draw` (from 1), then one for each name.
    ///
    /// Numbers read back bit for bit. A name that a spreadsheet would run as a formula gets a
    /// leading apostrophe.
    pub fn write_csv(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        self.write_records(path)
            .map_err(|cause| Error::Write { path: path.to_owned(), cause: cause.into() })
    }

    fn write_records(&self, path: &Path) -> csv::Result<()> {
        let mut writer = csv::WriterBuilder::new().buffer_capacity(1 << 16).from_path(path)?;
        let names = self.names.iter().map(|name| as_text(name));
        writer.write_record(INDEX_COLUMNS.map(String::from).into_iter().chain(names))?;
        let mut text = String::new();
        let mut write = |writer: &mut csv::Writer<_>, number: &dyn fmt::Debug| {
            text.clear();
            // `Debug` gives the shortest digits that read back exactly, with an exponent if need be.
            write!(text, "{number:?}").expect("a string accepts any text");
            writer.write_field(&text)
        };
        for (draw, row) in self.rows().enumerate() {
            for index in [draw / self.length, draw % self.length, draw] {
                write(&mut writer, &(index + 1))?;
            }
            row.iter().try_for_each(|value| write(&mut writer, value))?;
            writer.write_record(None::<&[u8]>)?;
        }
        Ok(writer.flush()?)
    }
}

impl fmt::Debug for Draws {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (chains, length, width) = (self.chains(), self.length, self.names.len());
        write!(formatter, "Draws({chains} chains x {length} draws x {width} values)")
    }
}

fn as_text(name: &str) -> String {
    let is_formula = name.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{name}", if is_formula { "'" } else { "" })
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
