//! Owns the recording file and the experiments, for any number of processes and runs.

use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::settings::Settings;
use crate::causal::board::{Board, Status};
use crate::causal::director::{Director, Outlook};
use crate::causal::points::MOST_POINTS;
use crate::profile::Target;
use crate::store::cork::Writer;
use crate::store::event::Event;
use crate::store::record::{Header, Record};
use crate::store::stream::{Item, Stream};
use crate::{MILLISECOND, Nanos, Result};

/// The most that a kill can lose.
const FLUSH_INTERVAL: Nanos = 250 * MILLISECOND;
const LONGEST_SOURCE_LINE: usize = 200;

/// Reads a source file. Passed in, like the time.
pub type ReadSource = fn(&str) -> Option<Vec<u8>>;

pub struct Coordinator<W> {
    settings: Settings,
    origin: Nanos,
    writer: Writer<W>,
    director: Director,
    streams: FxHashMap<u32, Stream>,
    read_source: ReadSource,
    quoted: FxHashSet<Target>,
    /// When the current run's warm-up ends.
    warm_at: Nanos,
    next_flush: Nanos,
    warnings: Vec<String>,
}

impl<W: Write> Coordinator<W> {
    pub fn new(
        settings: Settings,
        out: W,
        now: Nanos,
        seed: u64,
        read_source: ReadSource,
    ) -> io::Result<Self> {
        let mut writer = Writer::new(out)?;
        writer.record(&Record::Start(Header {
            kind: settings.kind,
            command: settings.command.clone(),
            directory: settings.directory.clone(),
            progress: settings.causal.progress.clone(),
            targets: settings.causal.targets.clone(),
        }))?;
        writer.flush()?;
        Ok(Self {
            director: Director::new(settings.causal.clone(), now, seed),
            warm_at: now + settings.warmup,
            settings,
            origin: now,
            writer,
            streams: FxHashMap::default(),
            read_source,
            quoted: FxHashSet::default(),
            next_flush: now,
            warnings: Vec::new(),
        })
    }

    pub fn outlook(&self) -> Outlook {
        self.director.outlook()
    }

    pub fn warn(&mut self, text: String) {
        self.warnings.push(text);
    }

    /// Takes whole events from a process.
    pub fn receive(&mut self, process: u32, bytes: &[u8]) -> Result<()> {
        self.writer.events(process, bytes)?;
        let stream = self.streams.entry(process).or_default();
        for event in Event::decode(bytes) {
            if let Some(Item::Sample(sample)) = stream.follow(event?, &mut self.director.stacks)? {
                self.director.observe(&sample);
            }
        }
        Ok(())
    }

    /// The process will send nothing more.
    pub fn forget(&mut self, process: u32) {
        self.streams.remove(&process);
    }

    /// False once the recording has lasted as long as was asked.
    pub fn poll(&mut self, board: &Board, now: Nanos) -> io::Result<bool> {
        board.beat(now);
        if now >= self.warm_at {
            board.advance_to(Status::Recording);
            self.director.poll(board, now);
        }
        self.write_records()?;
        if now >= self.next_flush {
            self.next_flush = now + FLUSH_INTERVAL;
            self.writer.record(&self.director.visits())?;
            self.writer.flush()?;
        }
        let recorded = now - self.origin - self.settings.warmup;
        Ok(self.settings.duration.is_none_or(|duration| recorded < duration))
    }

    pub fn begin_run(&mut self, board: &Board, now: Nanos) {
        self.warm_at = now + self.settings.warmup;
        self.director.begin_run(board, now);
    }

    pub fn end_run(&mut self, board: &Board, now: Nanos, completed: bool) {
        self.director.end_run(board, now, completed);
        self.warm_at = Nanos::MAX;
    }

    pub fn finish(&mut self, board: &Board, now: Nanos) -> io::Result<()> {
        self.write_records()?;
        self.writer.record(&self.director.visits())?;
        if board.points.overflowed() {
            let text = format!("Only the first {MOST_POINTS} progress points were counted.");
            self.writer.record(&Record::Warning { text })?;
        }
        self.writer.record(&Record::End { at: now - self.origin })?;
        self.writer.flush()
    }

    fn write_records(&mut self) -> io::Result<()> {
        for text in std::mem::take(&mut self.warnings) {
            self.writer.record(&Record::Warning { text })?;
        }
        for record in self.director.take_records() {
            if let Record::Trial(trial) = &record
                && let Some(source) = trial.target.as_ref().and_then(|target| self.quote(target))
            {
                self.writer.record(&source)?;
            }
            self.writer.record(&record)?;
        }
        Ok(())
    }

    /// The target's line of source, the first time that it is tried.
    fn quote(&mut self, target: &Target) -> Option<Record> {
        let (file, line) = target.location().filter(|_| self.quoted.insert(target.clone()))?;
        let source = (self.read_source)(file)?;
        let text = source.split(|&byte| byte == b'\n').nth(line.checked_sub(1)? as usize)?;
        let text = String::from_utf8_lossy(text).trim().chars().take(LONGEST_SOURCE_LINE).collect();
        Some(Record::Source { file: file.into(), line, text })
    }
}
