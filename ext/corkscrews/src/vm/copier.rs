//! Copies the stack of a running thread from outside, so that it is neither stopped nor met only
//! at its safepoints.
//!
//! The copy goes through the kernel, and no pointer in it is followed any other way. It reads where
//! the top frame is, then the frames, then the values. So although a call or a return can tear it,
//! each word that it keeps was written for a frame that was live during the copy. Such an object
//! stays alive until the collector next marks, which `pins::markings` counts.

use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, fence};

use corkscrews_core::model::DEEPEST_STACK;
use corkscrews_core::runtime::stack_table::RawFrame;
use rustc_hash::FxHashMap;

use super::control::{self, ControlFrame, Environment, Layout, NativeThread};
use super::pins;
use super::threads::Thread;
use crate::os::OwnMemory;

const FRAME_BYTES: u64 = size_of::<ControlFrame>() as u64;
/// Room for the stack to have grown since the last copy.
const SPARE_FRAMES: u64 = 48;
const SPARE_VALUE_BYTES: u64 = 4096;
const MOST_VALUE_BYTES: u64 = 256 << 10;
const MOST_REMEMBERED: usize = 4096;

/// The thread that holds the GVL, as the copier finds it.
pub struct Holder {
    thread: AtomicU64,
    /// A thread's stack can be reused once it has ended.
    endings: AtomicU64,
}

impl Holder {
    pub const fn new() -> Self {
        Self { thread: AtomicU64::new(0), endings: AtomicU64::new(0) }
    }

    pub fn set(&self, thread: Thread) {
        self.thread.store(control::native(thread) as u64, Release);
    }

    /// Before it hands the GVL over.
    pub fn clear(&self) {
        self.thread.store(0, Release);
    }

    /// Before a thread's stack goes.
    pub(super) fn note_ending(&self) {
        self.endings.fetch_add(1, Release);
    }
}

/// Where a thread's stack was at its last copy.
#[derive(Clone, Default)]
struct Region {
    context: u64,
    frames: Range<u64>,
    values: Range<u64>,
}

/// Stacks in the order copied, each with the `T` that the caller gave it.
pub struct Copies<T> {
    /// How many frames it shares with the one before, how many follow, and the markings by then.
    pub(super) stacks: Vec<(T, usize, usize, u64)>,
    pub(super) frames: Vec<RawFrame>,
}

impl<T> Default for Copies<T> {
    fn default() -> Self {
        Self { stacks: Vec::new(), frames: Vec::new() }
    }
}

impl<T> Copies<T> {
    pub fn count(&self) -> usize {
        self.stacks.len()
    }

    pub fn last_mut(&mut self) -> Option<&mut T> {
        self.stacks.last_mut().map(|last| &mut last.0)
    }
}

pub struct Copier {
    memory: OwnMemory,
    regions: FxHashMap<u64, Region>,
    frames: Vec<u64>,
    values: Vec<u64>,
    /// Environments on the heap, none of which is freed until the next marking.
    environments: FxHashMap<u64, Option<Environment>>,
    markings: u64,
    /// If JIT code ran the top frame: where its context points to it, its address, and its counter.
    jit_top: Option<[u64; 3]>,
    copied: Vec<RawFrame>,
    saved: Vec<RawFrame>,
}

impl Copier {
    /// `None` where the kernel forbids the call, or the processor may reorder the VM's stores.
    pub fn new(_: Layout) -> Option<Self> {
        let (memory, probe) = (OwnMemory::new(), 7_u64);
        let (regions, frames, values, environments, copied, saved) = Default::default();
        (cfg!(target_arch = "x86_64") && memory.words(&raw const probe as u64) == Some([probe])).then_some(Self {
            memory,
            regions,
            frames,
            values,
            environments,
            markings: 0,
            jit_top: None,
            copied,
            saved,
        })
    }

    /// False if no stack could be had.
    pub fn copy(&mut self, holder: &Holder) -> bool {
        let before = moment(holder);
        let (Some((markings, _)), thread @ 1..) = (before, holder.thread.load(Acquire)) else { return false };
        if std::mem::replace(&mut self.markings, markings) != markings || self.environments.len() > MOST_REMEMBERED {
            self.environments.clear();
        }
        if self.regions.len() > MOST_REMEMBERED {
            self.regions.clear();
        }
        let mut region = self.regions.remove(&thread).unwrap_or_default();
        let is_copied = (0..4).any(|_| self.try_copy(thread, &mut region) == Some(()));
        self.regions.insert(thread, region);
        fence(Acquire);
        is_copied && moment(holder) == before
    }

    /// Adds the last copy. All of a copier's stacks must reach `Stacks::enter_copies`, in order.
    pub fn save<T>(&mut self, copies: &mut Copies<T>, label: T) {
        let shared = self.saved.iter().zip(&self.copied).take_while(|(old, new)| old == new).count();
        copies.frames.extend(&self.copied[shared..]);
        copies.stacks.push((label, shared, self.copied.len() - shared, self.markings));
        self.saved.clone_from(&self.copied);
    }

    /// Whether the top frame of the last copy is JIT code that has made no call since.
    pub fn is_still_in_jit_code(&self) -> bool {
        let Some([place, top, counter]) = self.jit_top else { return false };
        let (mut now_top, mut now_counter) = ([0], [0]);
        self.memory.read([(place, &mut now_top), (top, &mut now_counter)])
            && (now_top, now_counter) == ([top], [counter])
    }

    pub fn is_as_saved(&self) -> bool {
        self.saved == self.copied
    }

    /// One call reads everything where it was last time. If the stack has moved, this notes where to.
    fn try_copy(&mut self, thread: u64, region: &mut Region) -> Option<()> {
        let place = thread + offset_of!(NativeThread, context) as u64;
        let (mut context, mut bounds, last) = ([0], [0; 3], region.clone());
        self.frames.resize(((last.frames.end - last.frames.start) / 8) as usize, 0);
        self.values.resize(((last.values.end - last.values.start) / 8) as usize, 0);
        let parts = [
            (place, &mut context[..]),
            (last.context, &mut bounds),
            (last.frames.start, &mut self.frames),
            (last.values.start, &mut self.values),
        ];
        let is_read = last.context != 0 && self.memory.read(parts) && context == [last.context];
        if !is_read {
            *region = Region::default();
            let [context] = self.memory.words(place)?;
            (bounds, region.context) = (self.memory.words(context)?, context);
        }
        let [start, words, top] = bounds;
        let end = start.checked_add(words.checked_mul(8)?)?.checked_sub(FRAME_BYTES)?;
        if !(start..=end).contains(&top) || (end - top) % FRAME_BYTES != 0 {
            return None;
        }
        let wanted = top..end.min(top + DEEPEST_STACK as u64 * FRAME_BYTES);
        let spare = SPARE_FRAMES * FRAME_BYTES;
        region.frames = top.saturating_sub(spare).max(start)..end.min(wanted.end + spare);
        if !is_read || wanted.start < last.frames.start || wanted.end > last.frames.end {
            return None;
        }
        let at = |address: u64| ((address - last.frames.start) / 8) as usize;
        let frames = self.frames[at(wanted.start)..at(wanted.end)].as_chunks().0.iter().map(
            |&[counter, values_end, body, receiver, environment, block, jit_return]| ControlFrame {
                counter,
                values_end,
                body,
                receiver,
                environment,
                block_and_jit_return: [block, jit_return],
            },
        );
        let in_jit = frames.clone().next().filter(|frame| frame.body != 0 && frame.block_and_jit_return[1] != 0);
        self.jit_top = in_jit.map(|frame| [region.context + 16, top, frame.counter]);
        let on_stack = frames.clone().map(|frame| frame.environment).filter(|base| (start..top).contains(base));
        let highest = on_stack.max().unwrap_or(start);
        let values_end = top.min(highest + SPARE_VALUE_BYTES) & !7;
        region.values = values_end.saturating_sub(MOST_VALUE_BYTES).max(start)..values_end;
        if highest >= last.values.end || last.values.start < start {
            return None;
        }
        let read = |base: u64| match base.checked_sub(16).filter(|_| base.is_multiple_of(8))? {
            first if first >= last.values.start && base < last.values.end => {
                self.values[((first - last.values.start) / 8) as usize..].first_chunk().copied()
            }
            first if (start..end).contains(&base) => self.memory.words(first),
            first => *self.environments.entry(base).or_insert_with(|| self.memory.words(first)),
        };
        control::list_frames(frames, wanted.end < end, read, &mut self.copied);
        Some(())
    }
}

/// What must not change during a copy. `None` while the collector runs, since it may move objects.
fn moment(holder: &Holder) -> Option<(u64, u64)> {
    let moment = (pins::markings(), holder.endings.load(Acquire));
    // SAFETY: it reads a flag of the VM's, which outlives the monitor.
    (unsafe { rb_sys::rb_during_gc() } == 0).then_some(moment)
}
