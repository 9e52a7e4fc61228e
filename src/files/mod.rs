//! Reading and writing: saved fits and checkpoints, CSV, and Zarr.
//!
//! The methods are on [`Fit`](crate::Fit) and [`Draws`](crate::Draws). Every file but a streamed
//! one is written beside its place and then renamed, so a failure leaves the old one as it was.

mod archive;
#[cfg(feature = "tables")]
mod csv_reader;
mod csv_writer;
#[cfg(feature = "tables")]
mod decimal;
#[cfg(feature = "zarr")]
mod layout;
mod saved;
#[cfg(feature = "tables")]
mod table;
#[cfg(feature = "zarr")]
mod zarr;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

pub(crate) use csv_writer::DrawStream;
pub(crate) use saved::load_any;
#[cfg(feature = "tables")]
pub use table::{Row, Table};

use crate::Error;

/// The version of the saved format that this build writes. It reads all earlier ones.
pub const FORMAT_VERSION: u32 = 1;

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileProblem {
    /// The system could not read it.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is not a saved fit.
    #[error("it is not a Tercet fit or checkpoint; pass a file from `save` or `checkpoint`")]
    Foreign,
    /// A later version of the library wrote it.
    #[error(
        "it has the newer format version {0}, and this build reads up to {FORMAT_VERSION}; upgrade Tercet"
    )]
    NewerVersion(u32),
    /// It ends early.
    #[error("it is cut off after {0} bytes; copy it again")]
    CutOff(u64),
    /// Its checksum is wrong, or the part named makes no sense.
    #[error("it is damaged: its {0} is wrong; copy it again")]
    Damaged(String),
    /// It holds no draws.
    #[error("it holds no draws; if it is a checkpoint from warm-up, resume it")]
    NoDraws,
    /// A line of a table is at fault.
    #[error("line {line}: {problem}")]
    Line {
        /// The line, from 1.
        line: u64,
        /// What is wrong there, and the way out.
        problem: String,
    },
    /// A table as a whole is at fault.
    #[error("{0}")]
    Table(String),
}

impl FileProblem {
    pub(crate) fn of(self, path: &Path) -> Error {
        Error::Read { path: path.to_owned(), problem: self }
    }
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    |cause| Error::Write { path: path.to_owned(), cause }
}

/// Where `path` is written until it is whole. The name is fixed, so killed runs leave one at most.
fn partial(path: &Path) -> PathBuf {
    path.with_added_extension("partial")
}

/// Writes a file whole or not at all.
pub(crate) fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let fill = |file: File| {
        let mut writer = BufWriter::with_capacity(1 << 16, file);
        write(&mut writer)?;
        writer.into_inner().map_err(io::IntoInnerError::into_error)
    };
    // A pipe or a device is written to, not replaced.
    if path.exists() && !path.is_file() {
        return File::create(path).and_then(fill).map(drop).map_err(unwritable(path));
    }
    let place = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let partial = partial(&place);
    let _ = fs::remove_file(&partial);
    let written = File::create_new(&partial).and_then(fill).and_then(|file| {
        if let Ok(old) = fs::metadata(&place) {
            file.set_permissions(old.permissions())?;
        }
        file.sync_all()?;
        fs::rename(&partial, &place)
    });
    written.inspect_err(|_| drop(fs::remove_file(&partial))).map_err(unwritable(path))
}
