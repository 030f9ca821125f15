//! Picks the lines of the application's source that its stacks are at.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::model::Frame;
use crate::model::source::{ReadSource, Redactor, Source};
use crate::wire::event::Event;
use crate::wire::record::Record;

const MOST_BYTES: usize = 16 << 20;

#[derive(Default)]
struct Process {
    /// How many frames it had announced when it last forgot them.
    forgotten: usize,
    /// For each frame since, its place among the files.
    frames: Vec<Option<usize>>,
}

pub struct Quotes {
    read: ReadSource,
    redactor: Redactor,
    places: FxHashMap<String, Option<usize>>,
    /// Each with the lines that have not been quoted yet.
    files: Vec<(String, Source)>,
    bytes: usize,
    quoted: BTreeSet<(usize, u32)>,
    /// A request or job has ended since the last look for edits, and it may have reloaded code.
    may_have_reloaded: bool,
    processes: FxHashMap<u32, Process>,
    unwritten: BTreeMap<usize, Vec<(u32, String)>>,
}

impl Quotes {
    pub fn new(read: ReadSource) -> Self {
        let (places, files, bytes, quoted, may_have_reloaded, processes, unwritten) = Default::default();
        Self { read, redactor: Redactor::new(), places, files, bytes, quoted, may_have_reloaded, processes, unwritten }
    }

    pub fn follow(&mut self, process: u32, event: &Event) {
        match event {
            Event::Frame(frame) => {
                let file = self.place_of(frame);
                self.processes.entry(process).or_default().frames.push(file);
                // The first line of a file or a template is no heading of it.
                file.filter(|_| frame.is_method() || frame.is_block())
                    .into_iter()
                    .for_each(|it| self.quote(it, frame.line));
            }
            Event::Stacks { frames, .. } => {
                for &(frame, line) in frames {
                    let known = self.processes.get(&process);
                    let file = known.and_then(|it| *it.frames.get((frame as usize).checked_sub(it.forgotten)?)?);
                    file.into_iter().for_each(|file| self.quote(file, line));
                }
            }
            Event::Unit { .. } => self.may_have_reloaded = true,
            Event::Forgotten => {
                let process = self.processes.entry(process).or_default();
                process.forgotten += std::mem::take(&mut process.frames).len();
            }
            _ => {}
        }
    }

    /// Reloaded code keeps its frames and stacks, so the lines that were quoted are quoted anew.
    pub fn look_for_edits(&mut self) {
        for place in 0..if std::mem::take(&mut self.may_have_reloaded) { self.files.len() } else { 0 } {
            let (file, known) = &mut self.files[place];
            let Some(bytes) = (self.read)(file).filter(|it| Some(crc32fast::hash(it)) != known.checksum) else {
                continue;
            };
            *known = Source::whole(&bytes);
            let quoted: Vec<_> = self.quoted.range((place, 0)..(place + 1, 0)).map(|it| it.1).collect();
            self.unwritten.insert(place, Vec::new());
            quoted.into_iter().for_each(|line| self.quote(place, line));
        }
    }

    pub fn forget(&mut self, process: u32) {
        self.processes.remove(&process);
    }

    pub fn take_records(&mut self) -> impl Iterator<Item = Record> {
        std::mem::take(&mut self.unwritten).into_iter().map(|(place, lines)| {
            let (file, source) = &self.files[place];
            Record::Lines { file: file.clone(), checksum: source.checksum, lines }
        })
    }

    fn place_of(&mut self, frame: &Frame) -> Option<usize> {
        *frame.in_scope.then(|| self.places.entry(frame.file.clone()))?.or_insert_with(|| {
            let bytes = (self.bytes < MOST_BYTES).then(|| (self.read)(&frame.file))??;
            self.bytes += bytes.len();
            self.files.push((frame.file.clone(), Source::whole(&bytes)));
            Some(self.files.len() - 1)
        })
    }

    fn quote(&mut self, file: usize, line: u32) {
        if let Some(text) = self.files[file].1.lines.remove(&line) {
            self.quoted.insert((file, line));
            self.unwritten.entry(file).or_default().push((line, self.redactor.apply(&text)));
        }
    }
}
