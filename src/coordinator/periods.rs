//! Cuts one endless sample recording into files that each open alone. All that is heard goes into
//! exactly one of them, so there is no gap.

mod stream;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;

use super::output::Output;
use crate::model::source::Source;
use crate::store::cork::Writer;
use crate::wire::event::{Event, EventBuffer};
use crate::wire::record::{Header, Record};
use crate::{Nanos, Result};
use stream::Stream;

/// A period is held in memory, and ends early at this size.
const LARGEST_PERIOD: u64 = 32 << 20;
const MOST_WAITING: usize = 60;

#[derive(Clone)]
pub struct Period {
    pub file: Vec<u8>,
    /// From 1970, once a save has dated it.
    pub began: Nanos,
    pub length: Nanos,
}

/// Takes each finished period, and may have a warning for the next.
pub type SavePeriod = Box<dyn FnMut(Period) -> Option<String> + Send>;

pub struct Periods {
    every: Nanos,
    save: SavePeriod,
    header: Header,
    sources: BTreeMap<String, Source>,
    streams: BTreeMap<u32, Stream>,
    began: Nanos,
    /// `None` once the recording has ended.
    writer: Option<Writer<Vec<u8>>>,
    /// The application's files that this period names, or `None` until it has heard a process.
    files: Option<BTreeSet<String>>,
}

impl Periods {
    pub fn new(every: Nanos, save: SavePeriod) -> Self {
        let (header, sources, streams) = Default::default();
        Self { every, save, header, sources, streams, began: 0, writer: None, files: None }
    }

    fn begin(&mut self, at: Nanos) -> io::Result<()> {
        self.began = at;
        self.streams.values_mut().for_each(Stream::begin_period);
        self.writer.insert(Writer::new(Vec::new())).record(&Record::Start(self.header.clone()))
    }

    fn end(&mut self, at: Nanos) -> io::Result<Option<String>> {
        let silent: Vec<_> = self.streams.iter().filter(|it| !it.1.is_introduced()).map(|it| *it.0).collect();
        silent.into_iter().try_for_each(|process| self.events(process, &[])).map_err(io::Error::other)?;
        let (Some(mut writer), Some(files)) = (self.writer.take(), self.files.take()) else { return Ok(None) };
        for (file, Source { checksum, lines, .. }) in self.sources.iter().filter(|(file, _)| files.contains(*file)) {
            let lines = lines.clone().into_iter().collect();
            writer.record(&Record::Lines { file: file.clone(), checksum: *checksum, lines })?;
        }
        let length = (at - self.began).max(0);
        writer.record(&Record::End { at: length, late: Vec::new() })?;
        Ok((self.save)(Period { file: writer.into_inner()?, began: self.began, length }))
    }
}

impl Output for Periods {
    fn record(&mut self, record: &Record) -> io::Result<()> {
        match record {
            Record::Start(header) => {
                self.header = header.clone();
                self.begin(0)
            }
            Record::Warm { at } => self.cut(*at),
            Record::End { at, .. } => self.end(*at).map(drop),
            Record::Lines { file, checksum, lines } => {
                self.sources.entry(file.clone()).or_default().add(*checksum, lines.clone(), 0);
                Ok(())
            }
            _ => self.writer.as_mut().map_or(Ok(()), |writer| writer.record(record)),
        }
    }

    fn events(&mut self, process: u32, bytes: &[u8]) -> Result<()> {
        let Some(writer) = &mut self.writer else { return Ok(()) };
        let (stream, mut out) = (self.streams.entry(process).or_default(), EventBuffer::default());
        stream.introduce(&mut out);
        for event in Event::decode(bytes) {
            stream.follow(event?, self.began, &mut out);
        }
        self.files.get_or_insert_default().append(&mut stream.new_files);
        Ok(writer.events(process, out.bytes())?)
    }

    fn flush(&mut self, at: Nanos) -> io::Result<()> {
        let due = self.began + self.every;
        if at < due && self.length() < LARGEST_PERIOD {
            return Ok(());
        }
        // After a stall, as of a stopped process, one long period stands for those that were missed.
        self.cut(if at < due { at } else { at - (at - due) % self.every })
    }

    fn cut(&mut self, at: Nanos) -> io::Result<()> {
        if self.writer.is_none() {
            return Ok(());
        }
        let warning = self.end(at)?;
        self.begin(at)?;
        warning.map_or(Ok(()), |text| self.record(&Record::Warning { text }))
    }

    fn length(&self) -> u64 {
        self.writer.as_ref().map_or(0, Writer::length)
    }

    fn forget(&mut self, process: u32) {
        self.streams.remove(&process);
    }
}

/// Periods that wait for a disk or a server. The oldest make way.
#[derive(Default)]
pub struct Backlog {
    pub waiting: VecDeque<Period>,
    pub dropped: u64,
}

impl Backlog {
    pub fn add(&mut self, period: Period) {
        self.waiting.push_back(period);
        let bytes = |waiting: &VecDeque<Period>| waiting.iter().skip(1).map(|it| it.file.len() as u64).sum::<u64>();
        while self.waiting.len() > MOST_WAITING || bytes(&self.waiting) > LARGEST_PERIOD {
            self.waiting.pop_front();
            self.dropped += 1;
        }
    }
}
