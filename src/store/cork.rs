//! The `.cork` container: a signature, a version, then checksummed chunks.

use std::io::{self, Read, Write};
use std::path::Path;

use crate::wire::record::Record;
use crate::{Error, Result};

pub const SIGNATURE: &[u8; 8] = b"\x89CORK\r\n\x1a";
pub const VERSION: u32 = 3;
const BUFFERED: usize = 1 << 16;
const LARGEST_CHUNK: usize = 64 << 20;
/// The source of the coordinator's own chunks. Any other source is a process's number.
const COORDINATOR: u32 = u32::MAX;

/// Unlike a `BufWriter`, it writes nothing when dropped, which a forked child or a thread that takes
/// signals must not do.
pub struct Writer<W> {
    out: W,
    buffer: Vec<u8>,
    written: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W) -> Self {
        Self { out, buffer: [&SIGNATURE[..], &VERSION.to_le_bytes()].concat(), written: 0 }
    }

    pub fn length(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    pub fn record(&mut self, record: &Record) -> io::Result<()> {
        self.events(COORDINATOR, &serde_json::to_vec(record)?)
    }

    pub fn events(&mut self, source: u32, payload: &[u8]) -> io::Result<()> {
        if self.buffer.len() >= BUFFERED {
            self.flush()?;
        }
        let head = [payload.len() as u32, source, checksum(source, payload)];
        self.buffer.extend_from_slice(head.map(u32::to_le_bytes).as_flattened());
        self.buffer.extend_from_slice(payload);
        Ok(())
    }

    pub fn into_inner(mut self) -> io::Result<W> {
        self.flush().map(|()| self.out)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(&self.buffer)?;
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }
}

fn checksum(source: u32, payload: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&source.to_le_bytes());
    hasher.update(payload);
    hasher.finalize()
}

pub enum Chunk<'a> {
    Record(Record),
    Events {
        process: u32,
        bytes: &'a [u8],
    },
    /// A further recording follows, as when the program has become a daemon.
    Continuation,
}

pub struct Reader<R> {
    input: R,
    buffer: Vec<u8>,
}

impl<R: Read> Reader<R> {
    pub fn new(input: R, path: &Path) -> Result<Self> {
        let mut reader = Self { input, buffer: Vec::new() };
        let start = reader.read(SIGNATURE.len() + 4).map_err(Error::file("read", path))?;
        let version = start.strip_prefix(SIGNATURE).and_then(|rest| rest.try_into().ok());
        match version.map(u32::from_le_bytes) {
            None | Some(0) => Err(Error::NotARecording(path.into())),
            Some(1..=VERSION) => Ok(reader),
            Some(found) => Err(Error::NewerFormat { path: path.into(), found, known: VERSION }),
        }
    }

    /// `None` at the end of the file, or at a chunk that the end cuts short.
    pub fn chunk(&mut self) -> Result<Option<Chunk<'_>>> {
        let head = self.read(12)?;
        if head.len() == 12 && head.starts_with(SIGNATURE) {
            return Ok(Some(Chunk::Continuation));
        }
        let &[length, source, sum] = head.as_chunks::<4>().0 else { return Ok(None) };
        let [length, source, sum] = [length, source, sum].map(u32::from_le_bytes);
        if length as usize > LARGEST_CHUNK {
            return Err(Error::damaged("a chunk claims to be over 64 MB"));
        }
        let bytes = self.read(length as usize)?;
        if bytes.len() < length as usize {
            return Ok(None);
        }
        if checksum(source, bytes) != sum && !cfg!(fuzzing) {
            return Err(Error::damaged("a chunk fails its checksum"));
        }
        Ok(Some(match source {
            COORDINATOR => Chunk::Record(serde_json::from_slice(bytes).map_err(Error::damaged)?),
            process => Chunk::Events { process, bytes },
        }))
    }

    fn read(&mut self, length: usize) -> io::Result<&[u8]> {
        self.buffer.clear();
        self.input.by_ref().take(length as u64).read_to_end(&mut self.buffer)?;
        Ok(&self.buffer)
    }
}
