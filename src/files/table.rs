//! Delimited text as people and programs save it.

use std::path::{Path, PathBuf};

use csv::StringRecord;

use super::FileProblem;
use super::decimal::{Decimal, NOT_A_NUMBER, parse};
use crate::Error;

/// The first lines, up to about this many bytes, show the delimiter and the header.
const SAMPLE_BYTES: usize = 1 << 14;
const SAMPLE_LINES: (usize, usize) = (3, 100);
const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// Spellings of a missing value, in any case.
const MISSING: [&str; 14] = [
    "", "NA", "N/A", "#N/A", "<NA>", "NaN", "-NaN", "NULL", "None", "\\N", ".", "-", "\u{2013}",
    "?",
];

/// A table with a header, in any common encoding and with commas, semicolons, tabs or bars
/// between its cells.
///
/// Titles above the header, blank rows and padding are skipped, and so are rows that start with
/// `# ` if such a row stands above the header. Each column's decimal mark is read off its cells.
#[derive(Clone)]
pub struct Table {
    path: PathBuf,
    text: String,
    delimiter: u8,
    names: Vec<String>,
    /// The records down to the header.
    head: usize,
    has_comments: bool,
    decimals: Vec<Decimal>,
}

/// One row of a [`Table`].
#[derive(Clone, Copy)]
pub struct Row<'a> {
    table: &'a Table,
    record: &'a StringRecord,
}

fn is_comment(record: &StringRecord) -> bool {
    record.get(0).is_some_and(|cell| cell.starts_with('#'))
}

/// A column may be called `#id`, and a cell may hold `#N/A`, but a remark has a space after its `#`.
fn is_remark(record: &StringRecord) -> bool {
    record.get(0).is_some_and(|cell| cell.starts_with("# ") || (cell == "#" && filled(record) == 1))
}

/// The cells up to the last that has anything in it.
fn filled(record: &StringRecord) -> usize {
    record.len() - record.iter().rev().take_while(|cell| cell.trim().is_empty()).count()
}

impl Table {
    /// Reads the file into memory, and finds its encoding, delimiter and header.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|cause| FileProblem::Io(cause).of(path))?;
        let label = csv_nose::detect_encoding(&bytes).name.as_bytes();
        let encoding = encoding_rs::Encoding::for_label(label).unwrap_or(encoding_rs::UTF_8);
        let text = encoding.decode(&bytes).0.into_owned();
        drop(bytes);
        Self::parse(path, text)
    }

    /// A table from text in memory. Its errors call it `table`.
    pub fn from_text(text: impl Into<String>) -> Result<Self, Error> {
        Self::parse(Path::new("table"), text.into())
    }

    fn parse(path: &Path, text: String) -> Result<Self, Error> {
        let refuse = |problem: &str| FileProblem::Table(problem.into()).of(path);
        if text.contains('\0') {
            return Err(refuse("it is not text in a known encoding; save it as CSV in UTF-8"));
        }
        let (path, delimiter) = (path.to_owned(), sniff(&text));
        let (names, decimals) = (Vec::new(), Vec::new());
        let mut table =
            Self { path, text, delimiter, names, head: 0, has_comments: false, decimals };
        table.find_header().ok_or_else(|| refuse("it has no header and no rows"))?;
        table.find_decimals()?;
        Ok(table)
    }

    fn reader(&self) -> csv::Reader<&[u8]> {
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(self.delimiter);
        builder.from_reader(self.text.as_bytes())
    }

    /// The header is the first row that is as wide as rows usually are.
    fn find_header(&mut self) -> Option<()> {
        let (mut sample, mut widths) = (Vec::new(), Vec::new());
        for record in self.reader().into_records().map_while(Result::ok) {
            widths.extend(Some(filled(&record)).filter(|&width| width > 0 && !is_comment(&record)));
            sample.push(record);
            if widths.len() == SAMPLE_LINES.1 {
                break;
            }
        }
        let frequency = |width: &usize| widths.iter().filter(|&other| other == width).count();
        let usual = widths.iter().copied().max_by_key(|width| (frequency(width), *width))?;
        let is_header = |at: usize| {
            let is_among_comments = sample[at..].iter().take(2).all(is_comment);
            filled(&sample[at]) >= usual && !is_remark(&sample[at]) && !is_among_comments
        };
        let header = (0..sample.len()).find(|&at| is_header(at))?;
        let cells = sample[header].iter().take(filled(&sample[header]));
        self.names = cells.map(|cell| unquoted(cell).to_owned()).collect();
        (self.head, self.has_comments) = (header + 1, sample[..header].iter().any(is_comment));
        Some(())
    }

    fn find_decimals(&mut self) -> Result<(), Error> {
        let mut decimals = vec![Decimal::Unknown; self.names.len()];
        // With commas between them, cells hold a comma only inside quotes.
        let header_end = self.reader().into_records().nth(self.head).and_then(Result::ok);
        let body = header_end.and_then(|record| Some(record.position()?.byte())).unwrap_or(0);
        if self.delimiter != b',' || self.text.as_bytes()[body as usize..].contains(&b'"') {
            self.for_each_row(|row| {
                let columns = decimals.iter_mut().enumerate();
                columns.for_each(|(column, mark)| {
                    *mark = mark.and(Decimal::shown_by(row.text(column)))
                });
                Ok(())
            })?;
        }
        let fallback = match decimals.iter().fold(Decimal::Unknown, |all, &mark| all.and(mark)) {
            Decimal::Unknown | Decimal::Mixed if self.delimiter == b';' => Decimal::LikelyComma,
            Decimal::Unknown | Decimal::Mixed => Decimal::LikelyPoint,
            unanimous => unanimous,
        };
        let settle = |mark| if mark == Decimal::Unknown { fallback } else { mark };
        self.decimals = decimals.into_iter().map(settle).collect();
        Ok(())
    }

    /// The header's cells.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The whole file, decoded.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// An error that names this table's file.
    pub(crate) fn refuse(&self, problem: String) -> Error {
        FileProblem::Table(problem).of(&self.path)
    }

    /// The lines that start with `#`, without it.
    pub(super) fn comments(&self) -> impl Iterator<Item = &str> {
        let lines = self.text.split(['\n', '\r']).filter(|_| self.has_comments);
        let delimiter = char::from(self.delimiter);
        lines.filter_map(move |line| {
            Some(line.trim_start_matches('"').strip_prefix('#')?.trim_end_matches(delimiter))
        })
    }

    /// Calls `visit` on each row in turn. A row with more or fewer cells than the header is an error.
    pub fn for_each_row(
        &self,
        mut visit: impl FnMut(Row<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut reader, mut record, width) =
            (self.reader(), StringRecord::new(), self.names.len());
        let failed = |cause: csv::Error| FileProblem::Io(cause.into()).of(&self.path);
        let mut count = 0;
        while reader.read_record(&mut record).map_err(failed)? {
            count += 1;
            let (row, cells) = (Row { table: self, record: &record }, filled(&record));
            if count <= self.head || cells == 0 || (self.has_comments && is_remark(&record)) {
                continue;
            }
            if cells > width || record.len() < width {
                let cells = if cells > width { cells } else { record.len() };
                return Err(row.refuse(format!(
                    "it has {cells} cells, but the header has {width}; complete or remove the \
                     row, and quote any cell that holds `{}`",
                    char::from(self.delimiter).escape_default()
                )));
            }
            visit(row)?;
        }
        Ok(())
    }
}

impl std::fmt::Debug for Table {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Table({:?}, {} columns)", self.path, self.names.len())
    }
}

/// A cell without its padding, or the quotes that padding hid from the reader.
fn unquoted(cell: &str) -> &str {
    let trimmed = cell.trim();
    let inner = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.filter(|_| !cell.starts_with('"')).unwrap_or(trimmed)
}

fn sniff(text: &str) -> u8 {
    let is_data = |line: &&str| !line.trim().is_empty() && !line.starts_with('#');
    let mut sample = String::new();
    for (count, line) in text.split(['\n', '\r']).filter(is_data).take(SAMPLE_LINES.1).enumerate() {
        if count >= SAMPLE_LINES.0 && sample.len() > SAMPLE_BYTES {
            break;
        }
        sample.extend([line, "\n"]);
    }
    let sniffed =
        csv_nose::Sniffer::new().quote(csv_nose::Quote::Some(b'"')).sniff_bytes(sample.as_bytes());
    let delimiter = sniffed.ok().map(|metadata| metadata.dialect.delimiter);
    delimiter.filter(|delimiter| DELIMITERS.contains(delimiter)).unwrap_or(b',')
}

impl<'a> Row<'a> {
    /// The line of the file on which the row starts, from 1. It takes a pass over the file so far.
    pub fn line(&self) -> u64 {
        let start = self.record.position().map_or(0, |position| position.byte() as usize);
        let text = self.table.text.as_bytes();
        // The reader's position lies before any empty lines that it skipped.
        let start = start + text[start..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        let ends = |end: u8| text[..start].iter().filter(|&&byte| byte == end).count() as u64;
        1 + ends(b'\n').max(ends(b'\r'))
    }

    /// A cell without its padding; empty beyond the last column.
    pub fn text(&self, column: usize) -> &'a str {
        self.record.get(column).map_or("", unquoted)
    }

    /// Whether a cell is empty or a usual spelling of a missing value, such as `NA` or `null`.
    pub fn is_missing(&self, column: usize) -> bool {
        let text = self.text(column);
        MISSING.iter().any(|spelling| spelling.eq_ignore_ascii_case(text))
    }

    /// A cell as a number, or `None` if it is [missing](Self::is_missing). The error for any other
    /// cell, or one whose decimal mark is in doubt, names its line and column.
    pub fn number(&self, column: usize) -> Result<Option<f64>, Error> {
        self.try_number(column).map_err(|problem| {
            let (text, name) = (self.text(column), &self.table.names[column]);
            self.refuse(format!("`{text:.60}` in column `{name}` {problem}"))
        })
    }

    /// The same with only the end of the error's sentence, which is cheap enough to try on text.
    pub fn try_number(&self, column: usize) -> Result<Option<f64>, &'static str> {
        let decimal = self.table.decimals.get(column).copied().unwrap_or(Decimal::LikelyPoint);
        match parse(self.text(column), decimal) {
            Ok(number) => Ok(Some(number).filter(|number| !number.is_nan())),
            Err(_) if self.is_missing(column) => Ok(None),
            Err(problem) => Err(problem),
        }
    }

    /// Whether a problem from [`try_number`](Self::try_number) is plain text, and not a number
    /// whose decimal mark is in doubt.
    pub(crate) fn is_word(problem: &str) -> bool {
        problem == NOT_A_NUMBER
    }

    /// An error that names this row's file and line.
    pub fn refuse(&self, problem: impl Into<String>) -> Error {
        FileProblem::Line { line: self.line(), problem: problem.into() }.of(&self.table.path)
    }
}
