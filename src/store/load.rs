//! Reads recordings into memory, keeping all that precedes any damage.

mod heap;
mod part;
mod process;
mod units;
mod wakers;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use super::cork::{self, Chunk};
use super::tch;
use crate::experiment::times::StackTimes;
use crate::model::heap::Heap;
use crate::model::observations::Observation;
use crate::model::runs::{Command, Run};
use crate::model::schedule::{Schedule, Usage};
use crate::model::source::{ReadSource, Redactor, Source};
use crate::model::{Collection, Kind, Point, Profile, Trial};
use crate::replay::{Refusal, Replay, WholeReplay};
use crate::store::call_tree::{CallTree, MOST_PATHS};
use crate::wire::decoder::LONGEST_TIME;
use crate::wire::record::{Header, Record};
use crate::words::duration;
use crate::{Error, Nanos, Result};
use part::{Ending, Part};

const MOST_WARNINGS: usize = 100;
/// Of all threads together: about 36 years. With this bound, no sum of times overflows.
const MOST_TIME: Nanos = 1 << 60;

/// The visits to one point, and the time from each run's first visit to its last.
#[derive(Clone, Copy, Default)]
pub struct VisitTotals {
    pub visits: u64,
    pub timed_visits: u64,
    pub time: Nanos,
}

/// One or more recordings of one kind, laid end to end.
#[derive(Default)]
pub struct Recording {
    pub header: Header,
    /// Of the first file.
    pub path: PathBuf,
    pub duration: Nanos,
    pub pids: Vec<u32>,
    /// How long each process was recorded for, with its id.
    pub lives: Vec<(u32, Nanos)>,
    pub warnings: Vec<String>,
    pub profile: Profile,
    /// Each with its process's id.
    pub collections: Vec<(u32, Collection)>,
    pub heaps: Vec<Heap>,
    pub stack_times: StackTimes,
    pub schedule: Schedule,
    pub runs: Vec<Run>,
    pub commands: Vec<Command>,
    pub observations: Vec<Observation>,
    pub usage: Vec<Usage>,
    /// The most that any one process held, and the sum of that over all of them.
    pub resident_bytes: u64,
    pub all_resident_bytes: u64,
    /// Made by all processes, or 0 if that is unknown.
    pub objects: u64,
    pub yjit: Option<String>,
    /// A server or a job runner took its requests or jobs.
    pub is_server: bool,
    pub trials: Vec<Trial>,
    pub visits: BTreeMap<Point, VisitTotals>,
    /// Lines of application files, as they were during the recording.
    pub sources: FxHashMap<String, Source>,
    /// Its file is known to be still being written.
    pub is_growing: bool,
    /// A trace is read in slices of time.
    pub splits_time: bool,
    /// The part of each file that is read, from its own start.
    range: Range<Nanos>,
    files: usize,
    units_read: u32,
    total_time: Nanos,
}

pub fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(Error::file("read", path))
}

pub fn kind_of(path: &Path) -> Result<Kind> {
    let mut input = BufReader::new(open(path)?);
    Ok(if is_tch(&mut input, path)? { Kind::Trace } else { start(input, path)?.0.kind })
}

/// Whether it is no more than the start of a recording's header.
pub fn is_stub(path: &Path) -> bool {
    let mut start = Vec::new();
    let is_read = File::open(path).and_then(|file| file.take(cork::SIGNATURE.len() as u64).read_to_end(&mut start));
    let is_cut = || matches!(kind_of(path), Err(Error::Damaged(_) | Error::NotARecording(_)));
    is_read.is_ok() && (cork::SIGNATURE.starts_with(&start) || start.iter().all(|byte| *byte == 0)) && is_cut()
}

fn is_tch(input: &mut impl BufRead, path: &Path) -> Result<bool> {
    input.fill_buf().map(tch::reader::is_tch).map_err(Error::file("read", path))
}

fn start<R: BufRead>(input: R, path: &Path) -> Result<(Header, cork::Reader<R>)> {
    let mut reader = cork::Reader::new(input, path)?;
    match reader.chunk() {
        Ok(Some(Chunk::Record(Record::Start(header)))) => Ok((header, reader)),
        _ => Err(Error::Damaged(format!("{} has a damaged header", path.display()))),
    }
}

impl Recording {
    pub fn new(range: Range<Nanos>) -> Self {
        Self { range, ..Self::default() }
    }

    pub fn append(&mut self, mut input: impl BufRead, path: &Path) -> Result<()> {
        let known_processes = self.schedule.processes.len();
        let outcome = if is_tch(&mut input, path)? {
            self.append_tch(input, path)?
        } else {
            let (header, mut reader) = start(input, path)?;
            self.adopt(header, path)?;
            loop {
                let (mut part, range) = (Part::after(self), self.range.clone());
                let ending = part.read(&mut reader, self);
                part.finish(self)?;
                self.range = range;
                if !matches!(ending, Ok(Ending::Continued)) || self.duration > LONGEST_TIME << 8 {
                    break ending.map(|ending| ending == Ending::Whole);
                }
            }
        };
        self.schedule.sort();
        for process in &mut self.schedule.processes[known_processes..] {
            wakers::pass_over_bystanders(&mut process.turns, &self.profile.stacks);
        }
        let name = path.display();
        match outcome {
            Ok(is_whole) if is_whole || self.is_growing => {}
            Ok(_) => self.warn(&format!(
                "{name} ends early: its run was killed, ran out of disk or is still going. This covers what was saved."
            )),
            Err(error) => self.warn(&format!("{name} is damaged ({error}). This covers the part before.")),
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.files == 0
    }

    pub fn warn(&mut self, text: &str) {
        if self.warnings.len() < MOST_WARNINGS && !self.warnings.iter().any(|warning| warning == text) {
            self.warnings.push(text.into());
        }
    }

    /// The point that the user asked for, then their own, with throughput first and routes last.
    pub fn points_by_interest(&self) -> Vec<Point> {
        let mut points: Vec<_> = self.visits.iter().collect();
        let asked_for = |point: &Point| Some(&point.name) == self.header.progress.as_ref();
        points.sort_by_key(|(point, tally)| Reverse((asked_for(point), point.interest(), tally.visits)));
        points.into_iter().map(|(point, _)| point.clone()).collect()
    }

    /// Towards the point of most interest.
    pub fn replay(&self) -> std::result::Result<Replay, Refusal> {
        let primary = self.points_by_interest().into_iter().next().ok_or(Refusal::NoSchedule)?;
        Replay::of(&self.schedule, &self.stack_times.undisturbed, &self.profile.stacks, &primary)
    }

    /// `NoSchedule` for a server, and for a program that did not end by itself.
    pub fn whole_replay(&self) -> std::result::Result<WholeReplay, Refusal> {
        let runs: Vec<_> =
            self.runs.iter().filter(|run| run.is_whole && (!self.is_server || self.is_suite())).copied().collect();
        let native = self.stack_times.native_stacks();
        let is_native = |stack| native.contains(&stack);
        WholeReplay::of(&self.schedule, &runs, &self.commands, &self.profile.stacks, &is_native, self.header.cores)
    }

    pub fn is_suite(&self) -> bool {
        self.visits.keys().any(|point| point.name == "examples")
    }

    pub fn source_line(&self, file: &str, line: u32) -> Option<&str> {
        self.sources.get(file)?.lines.get(&line).map(String::as_str)
    }

    /// Takes the rest of each file from the disk, where it is as it was.
    pub fn complete_sources(&mut self, read: ReadSource) {
        for (file, source) in &mut self.sources {
            if let Some(whole) = read(file).map(|it| Source::whole(&it)).filter(|it| it.checksum == source.checksum) {
                *source = Source { edited_at: source.edited_at, ..whole };
            }
        }
    }

    /// An older recording holds whole files. This keeps what a newer one would.
    pub fn narrow_sources(&mut self) {
        let (stacks, mut lines, redactor) = (&self.profile.stacks, FxHashSet::default(), Redactor::new());
        let headings = stacks.frames().iter().filter(|it| it.is_method() || it.is_block()).map(|it| (it, it.line));
        let used = stacks.nodes().map(|(_, node)| (stacks.frame(node.frame), node.line)).chain(headings);
        lines.extend(used.filter(|(frame, _)| frame.in_scope).map(|(frame, line)| (frame.file.as_str(), line)));
        for (file, source) in &mut self.sources {
            source.lines.retain(|line, _| lines.contains(&(file.as_str(), *line)));
            source.lines.values_mut().for_each(|text| *text = redactor.apply(text));
        }
    }

    /// The outer error refuses the file. The inner result says whether all of it could be read.
    fn append_tch(&mut self, input: impl BufRead, path: &Path) -> Result<Result<bool>> {
        let mut reader = tch::reader::Reader::new(input, self.range.clone());
        let command = reader.start().map_err(|_| Error::NotARecording(path.into()))?;
        self.splits_time.then(|| reader.tree.split_time());
        self.adopt(Header { kind: Kind::Trace, command, ..Header::default() }, path)?;
        let outcome = reader.read(&mut self.profile.stacks);
        let (offset, length) = (self.duration, reader.duration());
        if reader.unplaced > length / 100 {
            let time = duration(reader.unplaced);
            self.warn(&format!(
                "{time} around fiber switches is left out, because a .tch file does not time them. A .cork trace does."
            ));
        }
        self.duration += length;
        self.pids.push(0);
        self.add_calls(reader.tree, offset, |profile, number| profile.add_thread(0, number, process::unnamed(number)))?;
        Ok(outcome)
    }

    fn add_calls(
        &mut self,
        tree: CallTree,
        offset: Nanos,
        thread_index: impl FnMut(&mut Profile, Option<u32>) -> u32,
    ) -> Result<()> {
        if tree.overflowed {
            self.warn(&format!(
                "There are over {MOST_PATHS} call paths, so later ones lose their callers. Counts and self times are exact."
            ));
        }
        let before = self.profile.samples.len();
        tree.finish(&mut self.profile, offset, thread_index);
        let time = self.profile.samples[before..].iter().fold(0, |sum: Nanos, it| sum.saturating_add(it.weight));
        self.count_time(time)
    }

    /// The nearest time to `at` in the part that is read.
    fn within_range(&self, at: Nanos) -> Nanos {
        at.max(self.range.start).min(self.range.end)
    }

    fn count_time(&mut self, time: Nanos) -> Result<()> {
        self.total_time = self.total_time.saturating_add(time);
        (self.total_time < MOST_TIME).then_some(()).ok_or_else(|| Error::damaged("times add up to over 36 years"))
    }

    fn adopt(&mut self, header: Header, path: &Path) -> Result<()> {
        let refuse = |what: String| Err(Error::Usage(format!("cannot merge {}: {what}", path.display())));
        if self.files == 0 {
            (self.header, self.path) = (header, path.into());
        } else if header.kind != self.header.kind {
            return refuse(format!(
                "it is a {} recording, and the first is {}",
                header.kind.name(),
                self.header.kind.name()
            ));
        } else if header.clock != self.header.clock {
            return refuse(format!(
                "it uses the {} clock, and the first the {}",
                header.clock.name(),
                self.header.clock.name()
            ));
        } else if self.duration > LONGEST_TIME << 8 {
            return refuse("the recordings last too long in all".into());
        } else {
            self.header.call_cost = self.header.call_cost.zip(header.call_cost).map(|(one, other)| one.min(other));
        }
        self.files += 1;
        Ok(())
    }
}
