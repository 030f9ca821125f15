//! Keeps objects that we know by address from being collected or moved.

use std::ffi::c_void;
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use rb_sys::VALUE;

use super::gvl::{Gvl, GvlCell, Safepoint};
use super::threads::Thread;

const LONGEST_UNBUNDLED: usize = 128;
/// In markings. A new era has whole stacks read again, which mends what a torn copy has left.
const LONGEST_ERA: u64 = 8;
/// For hidden objects of our own, with no callback yet.
pub(super) const BARE_KIND: rb_sys::rb_data_type_t =
    // SAFETY: a zeroed type is valid.
    rb_sys::rb_data_type_t { wrap_struct_name: c"corkscrews".as_ptr(), ..unsafe { std::mem::zeroed() } };

struct Root {
    sets: GvlCell<Vec<Option<Vec<VALUE>>>>,
    is_registered: Once,
    markings: AtomicU64,
    era: AtomicU64,
    keeps_era: AtomicBool,
    /// The process whose monitor is copying a stack, or 0. A fork may have caught its parent's at that.
    copying_in: AtomicU32,
}

static ROOT: Root = Root {
    sets: GvlCell::new(Vec::new()),
    is_registered: Once::new(),
    markings: AtomicU64::new(0),
    era: AtomicU64::new(0),
    keeps_era: AtomicBool::new(false),
    copying_in: AtomicU32::new(0),
};

/// Rises before any object can be found dead, whichever Ractor collects, once there are `Pins`.
pub(super) fn markings() -> u64 {
    ROOT.markings.load(SeqCst)
}

/// While it stays the same, so does the code at any address that has been read from a stack, since that is pinned.
pub(super) fn era() -> u64 {
    ROOT.era.load(SeqCst)
}

/// Through the marking that is beginning. Any other ends it.
pub(super) fn keep_era() {
    ROOT.keeps_era.store(true, SeqCst);
}

/// While this lives, no marking gets past its roots.
pub struct Copying {
    pub(super) markings: u64,
}

impl Copying {
    /// `None` while the collector runs.
    pub(super) fn begin(pid: u32) -> Option<Self> {
        ROOT.copying_in.store(pid, SeqCst);
        let copying = Self { markings: markings() };
        // SAFETY: it reads a flag of the VM's, which outlives the monitor.
        (unsafe { rb_sys::rb_during_gc() } == 0).then_some(copying)
    }
}

impl Drop for Copying {
    fn drop(&mut self) {
        ROOT.copying_in.store(0, SeqCst);
    }
}

/// A copy takes microseconds, and waits for nothing that can collect.
pub fn await_copy() {
    std::sync::atomic::fence(SeqCst);
    while ROOT.copying_in.load(SeqCst) != 0 && ROOT.copying_in.load(SeqCst) == std::process::id() {
        crate::os::nap();
    }
}

/// One set of objects. Dropping it without `release` keeps them for good.
pub struct Pins(usize);

impl Pins {
    pub fn new(at: Safepoint) -> Self {
        unsafe extern "C" fn mark(_: *mut c_void) {
            await_copy();
            let markings = ROOT.markings.fetch_add(1, SeqCst);
            if !ROOT.keeps_era.swap(false, SeqCst) || markings.is_multiple_of(LONGEST_ERA) {
                ROOT.era.fetch_add(1, SeqCst);
            }
            // SAFETY: while the collector marks, every other Ruby thread is stopped at a safepoint,
            // and the cell is never borrowed across one.
            unsafe {
                ROOT.sets
                    .with(Gvl::assume(), |sets| sets.iter().flatten().flatten().for_each(|it| rb_sys::rb_gc_mark(*it)))
            };
        }
        // SAFETY: we may allocate here, and the pointer is never followed. An object with no write
        // barrier is marked again by every collection.
        ROOT.is_registered.call_once(|| unsafe {
            rb_sys::rb_gc_register_mark_object(rb_sys::rb_data_object_wrap(
                0,
                std::ptr::dangling_mut(),
                Some(mark),
                None,
            ));
        });
        let claim = |sets: &mut Vec<Option<_>>| {
            let index = sets.iter().position(Option::is_none).unwrap_or(sets.len());
            sets.resize_with(sets.len().max(index + 1), || None);
            sets[index] = Some(Vec::new());
            index
        };
        Self(ROOT.sets.with(at.gvl(), claim).expect("the sets are never borrowed across a safepoint"))
    }

    /// Allocates no Ruby object. `objects` must be live now.
    pub(super) fn pin(&self, gvl: Gvl, objects: impl IntoIterator<Item = VALUE>) {
        ROOT.sets.with(gvl, |sets| sets[self.0].get_or_insert_default().extend(objects));
    }

    /// Puts a long set behind one object that can grow old. Minor collections then pass over all of it.
    pub(super) fn bundle(&self, at: Safepoint) {
        unsafe extern "C" fn mark(objects: *mut c_void) {
            // SAFETY: it is the box below, whose objects have been alive ever since.
            unsafe { (*objects.cast::<Vec<VALUE>>()).iter().for_each(|it| rb_sys::rb_gc_mark(*it)) };
        }
        unsafe extern "C" fn free(objects: *mut c_void) {
            // SAFETY: it is that box, and its owner is being collected.
            drop(unsafe { Box::from_raw(objects.cast::<Vec<VALUE>>()) });
        }
        const KIND: &rb_sys::rb_data_type_t = &{
            use rb_sys::rbimpl_typeddata_flags::{RUBY_TYPED_FREE_IMMEDIATELY, RUBY_TYPED_WB_PROTECTED};
            let mut kind = BARE_KIND;
            kind.function.dmark = Some(mark);
            kind.function.dfree = Some(free);
            kind.flags = RUBY_TYPED_FREE_IMMEDIATELY as VALUE | RUBY_TYPED_WB_PROTECTED as VALUE;
            kind
        };
        let copy =
            |sets: &mut Vec<Option<Vec<_>>>| sets[self.0].as_ref().filter(|it| it.len() > LONGEST_UNBUNDLED).cloned();
        let Some(objects) = ROOT.sets.with(at.gvl(), copy).flatten() else { return };
        let count = objects.len();
        // SAFETY: we may allocate here, and the set keeps its objects meanwhile. The bundle has them all from
        // its birth, so it needs no write barrier.
        let bundle = unsafe { rb_sys::rb_data_typed_object_wrap(0, Box::into_raw(Box::new(objects)).cast(), KIND) };
        ROOT.sets.with(at.gvl(), |sets| drop(sets[self.0].get_or_insert_default().splice(..count, [bundle])));
    }

    pub fn clear(&self, gvl: Gvl) {
        ROOT.sets.with(gvl, |sets| sets[self.0] = Some(Vec::new()));
    }

    pub fn release(self, gvl: Gvl) {
        ROOT.sets.with(gvl, |sets| sets[self.0] = None);
    }
}

/// A set of threads.
pub struct PinnedThreads(Pins);

impl PinnedThreads {
    pub fn new(at: Safepoint) -> Self {
        Self(Pins::new(at))
    }

    pub fn add(&self, gvl: Gvl, thread: Thread) {
        self.0.pin(gvl, [thread.0]);
    }

    pub fn remove(&self, gvl: Gvl, thread: Thread) {
        ROOT.sets.with(gvl, |sets| {
            let threads = sets[self.0.0].get_or_insert_default();
            threads.iter().rposition(|it| *it == thread.0).map(|place| threads.swap_remove(place))
        });
    }

    /// `keep` may allocate. Returns how many are left.
    pub fn retain(&mut self, gvl: Gvl, mut keep: impl FnMut(Thread) -> bool) -> usize {
        let mut threads = ROOT.sets.with(gvl, |sets| sets[self.0.0].clone()).flatten().unwrap_or_default();
        // SAFETY: only threads are added, and they stay pinned until the set is replaced below.
        threads.retain(|&thread| keep(unsafe { Thread::from_raw(thread) }));
        let left = threads.len();
        ROOT.sets.with(gvl, |sets| sets[self.0.0] = Some(threads));
        left
    }

    pub fn release(self, gvl: Gvl) {
        self.0.release(gvl);
    }
}
