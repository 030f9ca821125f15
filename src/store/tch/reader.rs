//! Reads `.tch` files, ours and the Tacho gem's, into a call tree.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{BEGIN_SECTION, CALL, END_SECTION, FINISH, RETURN, START, SWITCH};
use crate::model::SECTION_FILE;
use crate::model::scope::is_library;
use crate::model::{Frame, FrameId, Stacks};
use crate::store::call_tree::CallTree;
use crate::wire::decoder::LONGEST_TIME;
use crate::{Error, Nanos, Result};

/// A return may match a call deep in the stack. This bounds the looking, over a whole file.
const MOST_SEARCHING: usize = 100_000_000;
/// A call of a few bytes can repeat a long path, and each new method keeps a copy.
const MOST_NAME_BYTES: usize = 64 << 20;
/// Stands in for a section's method id.
const SECTION: u64 = 1 << 32;

/// The first record has its letter, and a time of 0 or nearly.
pub fn is_tch(start: &[u8]) -> bool {
    matches!(start, [START, _, _, _, _, _, 0, 0, ..])
}

/// What the last call with some method id said, and the frame that this makes.
#[derive(Default)]
struct LastCall {
    name: Vec<u8>,
    path: Vec<u8>,
    line: u32,
    frame: Option<FrameId>,
}

pub struct Reader<R> {
    input: R,
    pub tree: CallTree,
    text: Vec<u8>,
    path: Vec<u8>,
    sightings: FxHashMap<u32, LastCall>,
    ids: FxHashMap<FrameId, u64>,
    fibers: FxHashMap<(u32, u32), u32>,
    /// Each thread's last time and fiber. The file does not say whether threads share a clock.
    threads: FxHashMap<u32, (Nanos, u32)>,
    context: (u32, u32),
    last: Nanos,
    next_context: Option<(u32, u32)>,
    searching: usize,
    name_bytes: usize,
    /// Time across a switch of fibers, which has no time of its own, so either could have spent it.
    pub unplaced: Nanos,
}

impl<R: BufRead> Reader<R> {
    pub fn new(input: R, range: Range<Nanos>) -> Self {
        Self {
            input,
            tree: CallTree::new(false, 0, range),
            text: Vec::new(),
            path: Vec::new(),
            sightings: FxHashMap::default(),
            ids: FxHashMap::default(),
            fibers: FxHashMap::default(),
            threads: FxHashMap::default(),
            context: (0, 0),
            last: 0,
            next_context: Some((0, 0)),
            searching: 0,
            name_bytes: 0,
            unplaced: 0,
        }
    }

    /// The profile's name, from the first record.
    pub fn start(&mut self) -> io::Result<String> {
        self.bytes::<8>()?;
        self.counted_text()
    }

    /// True if the file is complete.
    pub fn read(&mut self, stacks: &mut Stacks) -> Result<bool> {
        loop {
            match self.record(stacks) {
                Ok(true) => {}
                Ok(false) => return Ok(true),
                Err(Error::Io(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    return Ok(false);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// The latest time in the file.
    pub fn duration(&self) -> Nanos {
        self.threads.values().map(|thread| thread.0).fold(self.last, Nanos::max)
    }

    /// False after the last record.
    #[inline]
    fn record(&mut self, stacks: &mut Stacks) -> Result<bool> {
        if self.input.fill_buf()?.first() == Some(&SWITCH) {
            self.input.consume(1);
            self.next_context = Some((self.number()?, self.number()?));
            return Ok(true);
        }
        let header = i64::from_le_bytes(self.bytes()?);
        // The shift keeps the sign of a time that wrapped, being before the start.
        let time = (header >> 8).clamp(-LONGEST_TIME, LONGEST_TIME);
        match header as u8 {
            CALL => {
                let frame = self.callee(stacks)?;
                self.reach(time);
                self.tree.call(frame);
            }
            RETURN => {
                let id = self.number()?;
                self.reach(time);
                self.leave(id.into());
            }
            BEGIN_SECTION => {
                let name = self.counted_text()?;
                let frame = stacks.intern_frame(Frame { name, file: SECTION_FILE.into(), line: 0, in_scope: true });
                self.ids.insert(frame, SECTION);
                self.reach(time);
                self.tree.call(frame);
            }
            END_SECTION => {
                self.reach(time);
                self.leave(SECTION);
            }
            FINISH => {
                self.reach(time);
                for (thread, (_, fiber)) in self.threads.clone() {
                    self.next_context = Some((thread, fiber));
                    self.reach(time);
                }
                return Ok(false);
            }
            letter => {
                return Err(Error::Damaged(format!("a record has the unknown type {letter}")));
            }
        }
        Ok(true)
    }

    #[inline]
    fn reach(&mut self, time: Nanos) {
        if let Some(context) = self.next_context.take() {
            self.switch(context, time);
        }
        self.tree.advance((time - self.last).max(0));
        self.last = self.last.max(time);
    }

    fn switch(&mut self, (thread, fiber): (u32, u32), time: Nanos) {
        if !self.fibers.is_empty() {
            self.threads.insert(self.context.0, (self.last, self.context.1));
        }
        let (last, running) = self.threads.remove(&thread).unwrap_or((time, fiber));
        let next = self.fibers.len() as u32 + 1;
        self.tree.switch(thread, *self.fibers.entry((thread, fiber)).or_insert(next));
        self.last = if running == fiber { last } else { last.max(time) };
        self.unplaced = self.unplaced.saturating_add(self.last - last);
        (self.context, self.tree.now) = ((thread, fiber), self.last);
    }

    #[inline]
    fn leave(&mut self, id: u64) {
        let reach = if self.searching < MOST_SEARCHING { usize::MAX } else { 1 };
        let mut looked = 0;
        let mut open = self.tree.open_calls().take(reach).inspect(|_| looked += 1);
        let depth = open.position(|frame| self.ids.get(&frame) == Some(&id));
        drop(open);
        match depth {
            Some(depth) => (0..=depth).for_each(|_| self.tree.leave()),
            None => self.searching += looked,
        }
    }

    #[inline]
    fn callee(&mut self, stacks: &mut Stacks) -> Result<FrameId> {
        let (line, id) = (self.number()?, self.number()?);
        let mut length = || self.bytes().map(|bytes| usize::from(u16::from_le_bytes(bytes)));
        let (name_length, shared, tail) = (length()?, length()?, length()?);
        if shared > self.path.len() {
            return Err(Error::damaged("a call's path starts with more than the last one had"));
        }
        self.text.resize(name_length, 0);
        self.input.read_exact(&mut self.text)?;
        self.path.resize(shared + tail, 0);
        self.input.read_exact(&mut self.path[shared..])?;

        let last = self.sightings.entry(id).or_default();
        if let Some(frame) =
            last.frame.filter(|_| (last.line, &last.name, &last.path) == (line, &self.text, &self.path))
        {
            return Ok(frame);
        }
        let [name, file] = [&self.text, &self.path].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        let in_scope = !file.is_empty() && !is_library(&file);
        let frame = stacks.intern_frame(Frame { name, file, line: (line as i32).max(0) as u32, in_scope });
        if self.ids.insert(frame, id.into()).is_none() | last.frame.is_none() {
            self.name_bytes += self.text.len() + self.path.len();
        }
        *last = LastCall { name: self.text.clone(), path: self.path.clone(), line, frame: Some(frame) };
        let refusal = || Error::damaged("its methods' names and paths come to over 64 MB");
        (self.name_bytes <= MOST_NAME_BYTES).then_some(frame).ok_or_else(refusal)
    }

    fn counted_text(&mut self) -> io::Result<String> {
        let length = self.number()?;
        self.text.clear();
        if self.input.by_ref().take(length.into()).read_to_end(&mut self.text)? < length as usize {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(String::from_utf8_lossy(&self.text).into_owned())
    }

    #[inline]
    fn number(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    #[inline]
    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.input.read_exact(&mut bytes).map(|()| bytes)
    }
}
