//! Keeps READY events away from Thread objects while the collector may be compacting.
//!
//! READY comes without the GVL, and every way to a thread's state reads its object. Compaction
//! protects whole pages, pinned objects too, and a fault there would move objects under the
//! collector's feet. So from the end of marking to the end of that pause, the events are put off.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use corkscrews_core::{Nanos, Tally};
use rb_sys::VALUE;

use super::Thread;

/// Past this many in one pause, a thread's whole wait counts as queueing for the GVL.
const MOST_PUT_OFF: usize = 1024;

static MAY_COMPACT: AtomicBool = AtomicBool::new(false);
static COUNT: AtomicUsize = AtomicUsize::new(0);
static PUT_OFF: [(AtomicU64, Tally); MOST_PUT_OFF] = [const { (AtomicU64::new(0), Tally::new(0)) }; MOST_PUT_OFF];

pub(super) fn marking_ended() {
    // One that came just too late for the last pause may name a thread that is gone by now.
    PUT_OFF.iter().take(COUNT.swap(0, SeqCst)).for_each(|(thread, _)| thread.store(0, SeqCst));
    MAY_COMPACT.store(true, SeqCst);
}

/// False if the thread's object is safe to read.
pub(super) fn put_off(thread: VALUE, now: Nanos) -> bool {
    // SAFETY: it reads a flag of the VM. Ours alone could stick, if Ruby dropped the hook in mid-pause.
    let is_risky = MAY_COMPACT.load(SeqCst) && unsafe { rb_sys::rb_during_gc() } != 0;
    if let Some((slot, time)) = is_risky.then(|| PUT_OFF.get(COUNT.fetch_add(1, SeqCst))).flatten() {
        time.set(now);
        slot.store(thread, SeqCst);
    }
    is_risky
}

pub(super) fn pause_ended(ready: impl Fn(Thread, Nanos)) {
    if MAY_COMPACT.load(Relaxed) && MAY_COMPACT.swap(false, SeqCst) {
        for (slot, time) in PUT_OFF.iter().take(COUNT.load(SeqCst)) {
            // SAFETY: it became ready during this pause, and cannot run before the pause is over.
            let thread = Some(slot.swap(0, SeqCst)).filter(|it| *it != 0).map(|it| unsafe { Thread::from_raw(it) });
            thread.into_iter().for_each(|thread| ready(thread, time.get()));
        }
    }
}
