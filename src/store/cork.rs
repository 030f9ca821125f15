//! The `.cork` container: a signature, a version, then checksummed chunks.

use std::io::{self, Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;

use crate::wire::record::Record;
use crate::{Error, Result};

pub const SIGNATURE: &[u8; 8] = b"\x89CORK\r\n\x1a";
pub const VERSION: u32 = 3;
const BUFFERED: usize = 1 << 16;
const LARGEST_CHUNK: usize = 64 << 20;
/// Set in the length of a chunk whose payload is deflated.
const DEFLATED: u32 = 1 << 31;
const SMALLEST_DEFLATED: usize = 512;
/// So that a small file cannot take much memory, no payload inflates to more than this many times its length.
const MOST_GROWTH: usize = 16;
/// The source of the coordinator's own chunks. Any other source is a process's number.
const COORDINATOR: u32 = u32::MAX;

/// Unlike a `BufWriter`, it writes nothing when dropped, which a forked child or a thread that takes
/// signals must not do.
pub struct Writer<W> {
    out: W,
    buffer: Vec<u8>,
    written: u64,
    deflater: Option<DeflateEncoder<Vec<u8>>>,
    /// A source, and its latest events. Deflating is dear to begin, so they are gathered first.
    gathered: (u32, Vec<u8>),
}

impl<W: Write> Writer<W> {
    pub fn new(out: W) -> Self {
        Self {
            out,
            buffer: [&SIGNATURE[..], &VERSION.to_le_bytes()].concat(),
            written: 0,
            deflater: None,
            gathered: Default::default(),
        }
    }

    /// For a schedule, which is large, and yet comes slowly enough.
    pub fn deflating(self) -> Self {
        Self { deflater: Some(DeflateEncoder::new(Vec::new(), Compression::fast())), ..self }
    }

    pub fn length(&self) -> u64 {
        self.written + (self.buffer.len() + self.gathered.1.len()) as u64
    }

    pub fn record(&mut self, record: &Record) -> io::Result<()> {
        self.events(COORDINATOR, &serde_json::to_vec(record)?)
    }

    pub fn events(&mut self, source: u32, payload: &[u8]) -> io::Result<()> {
        if self.buffer.len() + self.gathered.1.len() >= BUFFERED {
            self.flush()?;
        }
        if source != self.gathered.0 {
            self.end_gathering()?;
        }
        if self.deflater.is_none() || source == COORDINATOR {
            return self.add_chunk(source, payload);
        }
        self.gathered.0 = source;
        self.gathered.1.extend_from_slice(payload);
        Ok(())
    }

    pub fn into_inner(mut self) -> io::Result<W> {
        self.flush().map(|()| self.out)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.end_gathering()?;
        self.out.write_all(&self.buffer)?;
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    fn end_gathering(&mut self) -> io::Result<()> {
        let (source, events) = std::mem::take(&mut self.gathered);
        if events.is_empty() { Ok(()) } else { self.add_chunk(source, &events) }
    }

    fn add_chunk(&mut self, source: u32, payload: &[u8]) -> io::Result<()> {
        let deflated = self.deflate(payload)?;
        let (payload, flag) = deflated.as_deref().map_or((payload, 0), |deflated| (deflated, DEFLATED));
        let head = [payload.len() as u32 | flag, source, checksum(source, payload)];
        self.buffer.extend_from_slice(head.map(u32::to_le_bytes).as_flattened());
        self.buffer.extend_from_slice(payload);
        Ok(())
    }

    fn deflate(&mut self, payload: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let Some(deflater) = self.deflater.as_mut().filter(|_| payload.len() >= SMALLEST_DEFLATED) else {
            return Ok(None);
        };
        deflater.write_all(payload)?;
        Ok(Some(deflater.reset(Vec::new())?).filter(|it| (it.len()..=MOST_GROWTH * it.len()).contains(&payload.len())))
    }
}

fn checksum(source: u32, payload: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&source.to_le_bytes());
    hasher.update(payload);
    hasher.finalize()
}

fn inflate(payload: &[u8]) -> Result<Vec<u8>> {
    let (most, mut bytes) = (MOST_GROWTH * payload.len(), Vec::new());
    DeflateDecoder::new(payload).take(most as u64 + 1).read_to_end(&mut bytes).map_err(Error::damaged)?;
    if bytes.len() > most { Err(Error::damaged("a chunk inflates too far")) } else { Ok(bytes) }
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
        let (length, is_deflated) = (length & !DEFLATED, length & DEFLATED != 0);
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
        if is_deflated {
            self.buffer = inflate(&self.buffer)?;
        }
        let bytes = &self.buffer;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_events_of_each_source_are_gathered_and_deflated_within_bounds() {
        let mut random = fastrand::Rng::with_seed(1);
        for (highest, sizes) in [(0, 4000..4100), (3, 1000..2000), (255, 4000..4100)] {
            let payload: Vec<_> = (0..4000).map(|_| random.u8(..=highest)).collect();
            let mut writer = Writer::new(Vec::new()).deflating();
            (0..2).for_each(|source| payload.chunks(1000).for_each(|part| writer.events(source, part).unwrap()));
            let file = writer.into_inner().unwrap();
            assert!(sizes.contains(&(file.len() / 2)), "{}", file.len());
            let mut reader = Reader::new(&file[..], Path::new("a.cork")).unwrap();
            (0..2).for_each(|_| {
                assert!(matches!(reader.chunk(), Ok(Some(Chunk::Events { bytes, .. })) if bytes == payload))
            });
        }
    }

    #[test]
    fn a_payload_that_inflates_too_far_is_damage() {
        let mut deflater = DeflateEncoder::new(Vec::new(), Compression::fast());
        deflater.write_all(&[0; 4000]).unwrap();
        assert!(inflate(&deflater.finish().unwrap()).is_err());
    }
}
