//! Reads recordings into memory, keeping all that precedes any damage.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::cork::{Chunk, Reader};
use super::event::Event;
use super::record::{Header, Record, Visits};
use super::stream::{Item, Stream, time};
use crate::causal::census::Census;
use crate::profile::{Point, Stacks, Stage, Trial};
use crate::{Error, Nanos, Result};

/// One or more recordings of one kind, laid end to end.
#[derive(Default)]
pub struct Recording {
    pub header: Header,
    pub duration: Nanos,
    pub processes: usize,
    pub warnings: Vec<String>,
    pub stacks: Stacks,
    pub census: Census,
    pub trials: Vec<Trial>,
    pub visits: BTreeMap<Point, u64>,
    pub sources: FxHashMap<(String, u32), String>,
    files: usize,
}

pub fn header(path: &Path) -> Result<Header> {
    Ok(start(open(path)?, path)?.0)
}

fn open(path: &Path) -> Result<impl Read> {
    File::open(path).map(BufReader::new).map_err(Error::file("read", path))
}

fn start<R: Read>(input: R, path: &Path) -> Result<(Header, Reader<R>)> {
    let mut reader = Reader::new(input, path)?;
    match reader.chunk() {
        Ok(Some(Chunk::Record(Record::Start(header)))) => Ok((header, reader)),
        _ => Err(Error::Damaged(format!("{} has a damaged header", path.display()))),
    }
}

impl Recording {
    pub fn load(paths: &[PathBuf]) -> Result<Self> {
        let mut recording = Self::default();
        for path in paths {
            recording.append(open(path)?, path)?;
        }
        Ok(recording)
    }

    pub fn append(&mut self, input: impl Read, path: &Path) -> Result<()> {
        let (header, mut reader) = start(input, path)?;
        self.adopt(header);
        let mut part = Part::after(self);
        let outcome = part.read(&mut reader, self);
        let name = path.display();
        match outcome {
            Ok(true) => {}
            Ok(false) => self.warn(&format!(
                "{name} ends early: its run was killed or is still going. This covers what was saved."
            )),
            Err(error) => {
                self.warn(&format!("{name} is damaged ({error}). This covers the part before."));
            }
        }
        part.finish(self);
        Ok(())
    }

    pub fn warn(&mut self, text: &str) {
        if !self.warnings.iter().any(|warning| warning == text) {
            self.warnings.push(text.into());
        }
    }

    fn adopt(&mut self, header: Header) {
        if self.files == 0 {
            self.header = header;
        } else {
            self.header.targets.extend(header.targets);
        }
        self.files += 1;
    }
}

/// The state of reading one file.
struct Part {
    offset: Nanos,
    first_block: u32,
    streams: FxHashMap<u32, Stream>,
    trials: Vec<Trial>,
    visits: Vec<Visits>,
}

impl Part {
    fn after(recording: &Recording) -> Self {
        Self {
            offset: recording.duration,
            first_block: recording.trials.last().map_or(0, |trial| trial.block.wrapping_add(1)),
            streams: FxHashMap::default(),
            trials: Vec::new(),
            visits: Vec::new(),
        }
    }

    /// True if the file is complete.
    fn read(&mut self, reader: &mut Reader<impl Read>, into: &mut Recording) -> Result<bool> {
        while let Some(chunk) = reader.chunk()? {
            match chunk {
                Chunk::Events { process, bytes } => self.events(process, bytes, into)?,
                Chunk::Record(Record::End { at }) => return self.reach(at, into).map(|_| true),
                Chunk::Record(record) => self.record(record, into)?,
            }
        }
        Ok(false)
    }

    fn events(&mut self, process: u32, bytes: &[u8], into: &mut Recording) -> Result<()> {
        let stream = self.streams.entry(process).or_default();
        for event in Event::decode(bytes) {
            match stream.follow(event?, &mut into.stacks)? {
                Some(Item::Warning(text)) => into.warn(text),
                Some(Item::Sample(mut sample)) => {
                    sample.at += self.offset;
                    into.duration = into.duration.max(sample.at);
                    into.census.add(&sample);
                }
                None => {}
            }
        }
        Ok(())
    }

    fn record(&mut self, record: Record, into: &mut Recording) -> Result<()> {
        match record {
            Record::Stage { stage, at } => {
                let at = self.reach(at, into)?;
                into.census.enter(stage, at);
            }
            Record::Trial(mut trial) => {
                trial.block = trial.block.wrapping_add(self.first_block);
                trial.started = self.reach(trial.started, into)?;
                trial.ended = self.reach(trial.ended, into)?;
                self.trials.push(trial);
            }
            Record::Visits { points } => self.visits = points,
            Record::Source { file, line, text } => drop(into.sources.insert((file, line), text)),
            Record::Warning { text } => into.warn(&text),
            Record::Start(_) | Record::End { .. } | Record::Unknown => {}
        }
        Ok(())
    }

    /// Places a time of this file in the whole.
    fn reach(&self, at: Nanos, into: &mut Recording) -> Result<Nanos> {
        let at = self.offset + time(at)?;
        into.duration = into.duration.max(at);
        Ok(at)
    }

    fn finish(mut self, into: &mut Recording) {
        into.census.enter(Stage::Idle, into.duration);
        into.processes += self.streams.len();
        for Visits { point, visits, last } in self.visits {
            // A trial that outlasted a point's last visit measured the program's next phase.
            let last = self.offset.saturating_add(last);
            for trial in self.trials.iter_mut().filter(|trial| trial.ended > last) {
                trial.measurements.retain(|measurement| measurement.point != point);
            }
            let total = into.visits.entry(point).or_default();
            *total = total.saturating_add(visits);
        }
        into.trials.append(&mut self.trials);
    }
}
