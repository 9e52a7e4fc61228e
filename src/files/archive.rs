//! The container of a saved fit: named lists, under a version and a checksum.
//!
//! All integers are little-endian. The file is the 8 bytes `TERCET\r\n`, the version (4 bytes), the
//! length of the body (8), the body, and the CRC-32 of the body (4). The body is a run of entries:
//! a kind (1 byte), the lengths of the name and of the content (8 each), the name, and the content.
//! A name may repeat, and a reader skips names that it does not know.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use super::{FORMAT_VERSION, FileProblem};

/// The line ending shows up a copy that was made as text.
const MAGIC: &[u8; 8] = b"TERCET\r\n";
const HEADER: u64 = 20;
const ENTRY_HEADER: u64 = 17;
const NUMBERS: u8 = 0;
const BYTES: u8 = 1;
/// The numbers converted at a time.
const BLOCK: usize = 1 << 13;

enum Content<'a> {
    Numbers(std::borrow::Cow<'a, [f64]>),
    Bytes(Vec<u8>),
}

impl Content<'_> {
    fn kind_and_size(&self) -> (u8, u64) {
        match self {
            Self::Numbers(numbers) => (NUMBERS, 8 * numbers.len() as u64),
            Self::Bytes(bytes) => (BYTES, bytes.len() as u64),
        }
    }
}

/// Entries to write, which borrow the large ones.
#[derive(Default)]
pub(super) struct Packer<'a>(Vec<(&'static str, Content<'a>)>);

impl<'a> Packer<'a> {
    pub fn numbers(&mut self, name: &'static str, numbers: impl Into<std::borrow::Cow<'a, [f64]>>) {
        self.0.push((name, Content::Numbers(numbers.into())));
    }

    pub fn bytes(&mut self, name: &'static str, bytes: impl Into<Vec<u8>>) {
        self.0.push((name, Content::Bytes(bytes.into())));
    }

    pub fn counts(&mut self, name: &'static str, counts: impl IntoIterator<Item = u64>) {
        self.bytes(name, counts.into_iter().flat_map(u64::to_le_bytes).collect::<Vec<_>>());
    }

    /// Each text ends with a byte that UTF-8 never has.
    pub fn texts(&mut self, name: &'static str, texts: impl IntoIterator<Item: AsRef<str>>) {
        let mut bytes = Vec::new();
        texts.into_iter().for_each(|text| bytes.extend(text.as_ref().bytes().chain([0xff])));
        self.bytes(name, bytes);
    }

    pub fn write(&self, writer: &mut dyn Write) -> io::Result<()> {
        let sizes =
            self.0.iter().map(|(name, content)| name.len() as u64 + content.kind_and_size().1);
        let length: u64 = sizes.map(|size| ENTRY_HEADER + size).sum();
        writer.write_all(
            &[&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &length.to_le_bytes()].concat(),
        )?;
        let (mut checksum, mut block) = (crc32fast::Hasher::new(), Vec::new());
        let mut put = |bytes: &[u8]| {
            checksum.update(bytes);
            writer.write_all(bytes)
        };
        for (name, content) in &self.0 {
            let (kind, size) = content.kind_and_size();
            let lengths = [name.len() as u64, size].map(u64::to_le_bytes);
            put(&[&[kind], lengths.as_flattened(), name.as_bytes()].concat())?;
            match content {
                Content::Bytes(bytes) => put(bytes)?,
                Content::Numbers(numbers) => numbers.chunks(BLOCK).try_for_each(|numbers| {
                    block.clear();
                    block.extend(numbers.iter().map(|number| number.to_le_bytes()));
                    put(block.as_flattened())
                })?,
            }
        }
        writer.write_all(&checksum.finalize().to_le_bytes())
    }
}

/// The entries of a file, which are taken out in the order they were put in.
#[derive(Default)]
pub(super) struct Unpacker {
    numbers: HashMap<Vec<u8>, VecDeque<Vec<f64>>>,
    bytes: HashMap<Vec<u8>, VecDeque<Vec<u8>>>,
}

pub(super) fn damaged(part: &str) -> FileProblem {
    FileProblem::Damaged(part.to_owned())
}

/// The part of the body that is not read yet.
struct Body {
    reader: BufReader<File>,
    left: u64,
    checksum: crc32fast::Hasher,
}

impl Body {
    /// Room for `size` bytes' worth of values, if the file has that many.
    fn room<T>(&self, size: u64) -> Result<Vec<T>, FileProblem> {
        (size <= self.left).then_some(()).ok_or_else(|| damaged("layout"))?;
        let mut room = Vec::new();
        room.try_reserve_exact(size as usize / size_of::<T>()).map_err(io::Error::from)?;
        Ok(room)
    }

    fn take(&mut self, size: u64) -> Result<Vec<u8>, FileProblem> {
        let mut bytes = self.room(size)?;
        bytes.resize(size as usize, 0);
        self.reader.read_exact(&mut bytes)?;
        self.checksum.update(&bytes);
        self.left -= size;
        Ok(bytes)
    }

    fn take_numbers(&mut self, mut size: u64) -> Result<Vec<f64>, FileProblem> {
        let mut numbers = self.room(size)?;
        while size > 0 {
            let block = self.take(size.min(8 * BLOCK as u64))?;
            numbers.extend(block.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)));
            size -= block.len() as u64;
        }
        Ok(numbers)
    }
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

impl Unpacker {
    pub fn read(path: &Path) -> Result<Self, FileProblem> {
        let file = File::open(path)?;
        let (size, mut reader, mut header) =
            (file.metadata()?.len(), BufReader::new(file), Vec::new());
        reader.by_ref().take(HEADER).read_to_end(&mut header)?;
        if header.iter().zip(MAGIC).any(|(found, wanted)| found != wanted) {
            return Err(FileProblem::Foreign);
        }
        if size < HEADER {
            return Err(FileProblem::CutOff(size));
        }
        let (version, left) = (little_endian(&header[8..12]) as u32, little_endian(&header[12..]));
        match version {
            0 => return Err(damaged("version")),
            1..=FORMAT_VERSION => {}
            _ => return Err(FileProblem::NewerVersion(version)),
        }
        if size < left.saturating_add(HEADER + 4) {
            return Err(FileProblem::CutOff(size));
        }
        let (mut body, mut all) =
            (Body { reader, left, checksum: Default::default() }, Self::default());
        while body.left > 0 {
            let entry = body.take(ENTRY_HEADER)?;
            let (name, size) =
                (body.take(little_endian(&entry[1..9]))?, little_endian(&entry[9..]));
            match entry[0] {
                NUMBERS => all.numbers.entry(name).or_default().push_back(body.take_numbers(size)?),
                _ => all.bytes.entry(name).or_default().push_back(body.take(size)?),
            }
        }
        let mut stored = [0; 4];
        body.reader.read_exact(&mut stored)?;
        let is_intact = u32::from_le_bytes(stored) == body.checksum.finalize();
        is_intact.then_some(all).ok_or_else(|| damaged("checksum"))
    }

    /// Every list of numbers with this name.
    pub fn all_numbers(&mut self, name: &str) -> Vec<Vec<f64>> {
        self.numbers.remove(name.as_bytes()).unwrap_or_default().into()
    }

    pub fn has(&self, name: &str) -> bool {
        self.bytes.contains_key(name.as_bytes())
    }

    pub fn bytes(&mut self, name: &str) -> Result<Vec<u8>, FileProblem> {
        let entry = self.bytes.get_mut(name.as_bytes()).and_then(VecDeque::pop_front);
        entry.ok_or_else(|| damaged(&format!("`{name}`")))
    }

    pub fn counts(&mut self, name: &str) -> Result<Vec<u64>, FileProblem> {
        Ok(self.bytes(name)?.chunks(8).map(little_endian).collect())
    }

    /// A list of exactly `N` counts.
    pub fn array<const N: usize>(&mut self, name: &str) -> Result<[u64; N], FileProblem> {
        self.counts(name)?.try_into().map_err(|_| damaged(&format!("`{name}`")))
    }

    pub fn texts(&mut self, name: &str) -> Result<Vec<String>, FileProblem> {
        let bytes = self.bytes(name)?;
        let texts = bytes.split_inclusive(|&byte| byte == 0xff);
        Ok(texts.map(|text| String::from_utf8_lossy(&text[..text.len() - 1]).into()).collect())
    }
}
