//! Encodes a tracer's steps as `.tch` records.

use rustc_hash::FxHashMap;

use super::{BEGIN_SECTION, CALL, END_SECTION, FINISH, RETURN, START, SWITCH};
use crate::model::Frame;
use crate::model::SECTION_FILE;
use crate::wire::event::Event;
use crate::wire::mailbox::Consumer;
use crate::wire::step::{Step, Ticks};

/// The viewer's limit, in bytes.
const LONGEST_NAME: usize = 4095;

struct Method {
    id: u32,
    file: u32,
    is_section: bool,
    /// What follows a call's header when the last call was in the same file.
    record: Box<[u8]>,
}

#[derive(Default)]
pub struct Writer {
    /// Encoded and not yet saved.
    pub bytes: Vec<u8>,
    pub ticks: Ticks,
    clock_is_shared: bool,
    methods: Vec<Method>,
    ids: FxHashMap<Frame, u32>,
    files: Vec<Box<[u8]>>,
    file_numbers: FxHashMap<String, u32>,
    last_file: Option<u32>,
    now: u64,
    /// The reading of each other thread's own clock.
    readings: FxHashMap<u32, u64>,
    context: (u32, u32),
    /// The viewer has room for few contexts, so one is named only when it makes a call.
    named_context: Option<(u32, u32)>,
    open: Vec<u32>,
    suspended: FxHashMap<u32, (u32, Vec<u32>)>,
}

fn cut(text: &str) -> &[u8] {
    let end = (0..=text.len().min(LONGEST_NAME)).rfind(|&end| text.is_char_boundary(end));
    &text.as_bytes()[..end.unwrap_or(0)]
}

fn with_length(name: &[u8]) -> Vec<u8> {
    [&(name.len() as u32).to_le_bytes(), name].concat()
}

impl Writer {
    pub fn new(name: &str, clock_is_shared: bool) -> Self {
        let mut writer = Self { clock_is_shared, ..Self::default() };
        writer.header(START);
        writer.bytes.extend(with_length(cut(name)));
        writer
    }

    pub fn finish(&mut self) {
        if !self.clock_is_shared {
            // A reader would end open calls at `F`, whose time means nothing on their clocks.
            self.switch(u32::MAX, 0);
            let mut fibers: Vec<_> = self.suspended.iter().map(|(&fiber, it)| (it.0, fiber)).collect();
            fibers.sort_unstable();
            for (thread, fiber) in fibers {
                self.switch(thread, fiber);
                (0..self.open.len()).for_each(|_| self.leave());
            }
            self.now = self.readings.values().copied().fold(self.now, u64::max);
        }
        self.header(FINISH);
    }

    fn define(&mut self, frame: Frame) {
        let (name, path) = (cut(&frame.name), cut(&frame.file));
        let file = *self.file_numbers.entry(frame.file.clone()).or_insert_with(|| {
            self.files.push(path.into());
            self.files.len() as u32 - 1
        });
        let next = self.ids.len() as u32 + 1;
        let id = *self.ids.entry(frame.clone()).or_insert(next);
        let is_section = frame.file == SECTION_FILE;
        let lengths = [name.len() as u16, path.len() as u16, 0].map(u16::to_le_bytes);
        let call = [[frame.line, id].map(u32::to_le_bytes).as_flattened(), lengths.as_flattened(), name].concat();
        let record = if is_section { with_length(name) } else { call };
        self.methods.push(Method { id, file, is_section, record: record.into() });
    }

    #[inline]
    fn header(&mut self, letter: u8) {
        self.bytes.extend((self.now << 8 | u64::from(letter)).to_le_bytes());
    }

    #[inline]
    fn name_context(&mut self) {
        if self.named_context != Some(self.context) {
            self.named_context = Some(self.context);
            self.bytes.push(SWITCH);
            self.bytes.extend(<[u32; 2]>::from(self.context).map(u32::to_le_bytes).as_flattened());
        }
    }

    #[inline]
    fn call(&mut self, number: u32) {
        self.name_context();
        self.open.push(number);
        let Method { is_section, file, .. } = self.methods[number as usize];
        self.header(if is_section { BEGIN_SECTION } else { CALL });
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&self.methods[number as usize].record);
        if !is_section && self.last_file != Some(file) {
            let last = self.last_file.replace(file).map_or(&[][..], |last| &self.files[last as usize]);
            let path = &self.files[file as usize];
            let shared = path.iter().zip(last).take_while(|(one, other)| one == other).count();
            let lengths = [shared as u16, (path.len() - shared) as u16].map(u16::to_le_bytes);
            self.bytes[start + 10..start + 14].copy_from_slice(lengths.as_flattened());
            self.bytes.extend_from_slice(&path[shared..]);
        }
    }

    #[inline]
    fn leave(&mut self) {
        let Some(number) = self.open.pop() else { return };
        self.name_context();
        let Method { is_section, id, .. } = self.methods[number as usize];
        self.header(if is_section { END_SECTION } else { RETURN });
        if !is_section {
            self.bytes.extend(id.to_le_bytes());
        }
    }

    fn switch(&mut self, thread: u32, fiber: u32) {
        if !self.open.is_empty() {
            self.suspended.insert(self.context.1, (self.context.0, std::mem::take(&mut self.open)));
        }
        let (owner, open) = self.suspended.remove(&fiber).unwrap_or((thread, Vec::new()));
        if !self.clock_is_shared {
            self.readings.insert(self.context.0, self.now);
            self.now = self.readings.remove(&owner).unwrap_or(0);
        }
        (self.context, self.open) = ((owner, fiber), open);
    }
}

impl Consumer for Writer {
    fn message(&mut self, bytes: &[u8]) {
        for event in Event::decode(bytes) {
            if let Ok(Event::Frame(frame)) = event {
                self.define(frame);
            }
        }
    }

    #[inline]
    fn step(&mut self, ticks: u64, step: Step) {
        self.now += self.ticks.convert(ticks);
        match step {
            Step::Call(number) => self.call(number),
            Step::Return => self.leave(),
            Step::Switch { thread, fiber } => self.switch(thread, fiber),
        }
    }
}
