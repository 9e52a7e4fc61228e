//! Draws as CSV, all at once or as a run makes them.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{FileProblem, unwritable, write_atomically};
use crate::draws::INDEX_COLUMNS;
use crate::engines::Trace;
use crate::{Draws, Error, Summary};

/// About how many numbers one thread formats at a time, and how many such blocks wait in memory.
const BLOCK: usize = 1 << 14;
const BLOCKS: usize = 16;

impl Draws {
    /// Writes the columns `.chain`, `.iteration` and `.draw` (from 1), then one for each name.
    ///
    /// Numbers read back bit for bit. A name that a spreadsheet would run as a formula gets a
    /// leading apostrophe.
    pub fn write_csv(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let length = self.per_chain();
        write_atomically(path.as_ref(), |writer| {
            writer.write_all(&header(self.names()))?;
            write_rows(writer, self.total(), self.names().len(), &|draw| {
                ([draw / length, draw % length, draw], self.row(draw))
            })
        })
    }
}

/// Whether a name needs an apostrophe: it looks like a formula, or like one that was given one.
pub(super) fn is_formula(name: &str) -> bool {
    name.trim_start_matches('\'').trim_start().starts_with(['=', '+', '-', '@'])
}

/// A name as a cell that every spreadsheet takes as one piece of text.
fn text_cell(name: &str) -> String {
    let text = [if is_formula(name) { "'" } else { "" }, name].concat();
    // Also quoted for the separators of other locales, whose spreadsheets would split there.
    match text.contains([',', '"', '\n', '\r', ';', '\t', '|']) {
        true => format!("\"{}\"", text.replace('"', "\"\"")),
        false => text,
    }
}

fn header(names: &[String]) -> Vec<u8> {
    let names = INDEX_COLUMNS.into_iter().chain(names.iter().map(String::as_str));
    (names.map(text_cell).collect::<Vec<_>>().join(",") + "\n").into_bytes()
}

impl Summary {
    /// The names of a row's [numbers](crate::diagnostics::Estimate::numbers) in a file.
    pub const COLUMNS: [&str; 9] =
        ["mean", "sd", "q5", "q50", "q95", "mcse_mean", "ess_bulk", "ess_tail", "rhat"];

    /// Each value's name and [`COLUMNS`](Self::COLUMNS) as a line of CSV, at full precision.
    pub fn csv_lines(&self) -> impl Iterator<Item = String> {
        self.rows().map(|(name, estimate)| {
            let numbers =
                estimate.numbers().map(|value| zmij::Buffer::new().format(value).to_owned());
            format!("{},{}", text_cell(name), numbers.join(","))
        })
    }
}

/// A row's chain, iteration and draw, from 0, and its values.
type Row<'a> = ([usize; 3], &'a [f64]);

/// Formats blocks of rows in parallel, and writes them in order.
fn write_rows<'a>(
    writer: &mut dyn Write,
    rows: usize,
    width: usize,
    row: &(dyn Fn(usize) -> Row<'a> + Sync),
) -> io::Result<()> {
    let (size, mut blocks) = (BLOCK.div_ceil(width + 3), vec![Vec::new(); BLOCKS]);
    for first in (0..rows).step_by(size * BLOCKS) {
        blocks.par_iter_mut().enumerate().try_for_each(|(block, text)| {
            let (start, mut digits) = (first + block * size, zmij::Buffer::new());
            text.clear();
            for ([chain, iteration, draw], values) in (start..rows.min(start + size)).map(row) {
                write!(text, "{},{},{}", chain + 1, iteration + 1, draw + 1)?;
                for &value in values {
                    text.push(b',');
                    text.extend_from_slice(digits.format(value).as_bytes());
                }
                text.push(b'\n');
            }
            io::Result::Ok(())
        })?;
        blocks.iter().try_for_each(|text| writer.write_all(text))?;
    }
    Ok(())
}

/// A file that gets every chain's first draw, then every chain's second, and so on.
pub(crate) struct DrawStream {
    path: PathBuf,
    file: File,
    width: usize,
    bytes: u64,
}

impl DrawStream {
    /// Starts the file, or goes on after the bytes that a checkpoint knows to be `written`.
    pub fn open(path: &Path, names: &[String], written: Option<u64>) -> Result<Self, Error> {
        let header = header(names);
        if let Some(written) = written {
            check_beginning(path, &header, written).map_err(|problem| problem.of(path))?;
        }
        let open = || {
            let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
            file.set_len(written.unwrap_or(0))?;
            if file.seek(SeekFrom::End(0))? == 0 {
                file.write_all(&header)?;
            }
            let bytes = file.stream_position()?;
            Ok(Self { path: path.to_owned(), file, width: names.len(), bytes })
        };
        open().map_err(unwritable(path))
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Writes these iterations, which the traces hold back, whole or not at all.
    pub fn append(&mut self, traces: &mut [Trace], iterations: Range<usize>) -> Result<(), Error> {
        let sieves = traces.iter_mut().filter_map(|trace| trace.sieve.as_mut());
        let mut waiting: Vec<_> = sieves.map(|sieve| &mut sieve.whole.flat).collect();
        let (chains, width) = (waiting.len(), self.width);
        let written = write_rows(&mut self.file, iterations.len() * chains, width, &|row| {
            let (chain, step) = (row % chains, row / chains);
            let place = [chain, iterations.start + step, iterations.start * chains + row];
            (place, &waiting[chain][step * width..][..width])
        });
        waiting.iter_mut().for_each(|values| values.clear());
        let end = written.and_then(|()| self.file.stream_position());
        let end = end.inspect_err(|_| drop(self.file.set_len(self.bytes)));
        self.bytes = end.map_err(unwritable(&self.path))?;
        Ok(())
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.file.sync_data().map_err(unwritable(&self.path))
    }
}

/// Makes sure that the file about to be cut back to `written` bytes is the run's own.
fn check_beginning(path: &Path, header: &[u8], written: u64) -> Result<(), FileProblem> {
    let (mut file, mut found) = (File::open(path)?, vec![0; header.len()]);
    let size = file.metadata()?.len();
    if size < written {
        return Err(FileProblem::CutOff(size));
    }
    io::Read::read_exact(&mut file, &mut found)?;
    let problem = "its header is not that of this run; stream to the same file as before";
    (found == header).then_some(()).ok_or_else(|| FileProblem::Table(problem.into()))
}
