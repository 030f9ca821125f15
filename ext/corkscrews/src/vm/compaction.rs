//! Keeps READY events away from Thread objects while the collector may be compacting.
//!
//! READY comes without the GVL, and every way to a thread's state reads its object. Compaction
//! protects whole pages, pinned objects too, and a fault there would move objects under the
//! collector's feet. So from the end of marking to the end of that pause, the events are put off.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use corkscrews_core::{Nanos, Tally};
use rb_sys::VALUE;

use super::threads::Thread;

/// Past this many in one pause, a thread's whole wait counts as queueing for the GVL.
const MOST_PUT_OFF: usize = 1024;

struct Pause {
    may_compact: AtomicBool,
    count: AtomicUsize,
    put_off: [(AtomicU64, Tally); MOST_PUT_OFF],
}

static PAUSE: Pause = Pause {
    may_compact: AtomicBool::new(false),
    count: AtomicUsize::new(0),
    put_off: [const { (AtomicU64::new(0), Tally::new(0)) }; MOST_PUT_OFF],
};

pub(super) fn marking_ended() {
    // One that came just too late for the last pause may name a thread that is gone by now.
    PAUSE.put_off.iter().take(PAUSE.count.swap(0, SeqCst)).for_each(|(thread, _)| thread.store(0, SeqCst));
    PAUSE.may_compact.store(true, SeqCst);
}

/// False if the thread's object is safe to read.
pub(super) fn put_off(thread: VALUE, now: Nanos) -> bool {
    // SAFETY: it reads a flag of the VM. Ours alone could stick, if Ruby dropped the hook in mid-pause.
    let is_risky = PAUSE.may_compact.load(SeqCst) && unsafe { rb_sys::rb_during_gc() } != 0;
    if let Some((slot, time)) = is_risky.then(|| PAUSE.put_off.get(PAUSE.count.fetch_add(1, SeqCst))).flatten() {
        time.set(now);
        slot.store(thread, SeqCst);
    }
    is_risky
}

pub(super) fn pause_ended(ready: impl Fn(Thread, Nanos)) {
    if PAUSE.may_compact.load(Relaxed) && PAUSE.may_compact.swap(false, SeqCst) {
        for (slot, time) in PAUSE.put_off.iter().take(PAUSE.count.load(SeqCst)) {
            // SAFETY: it became ready during this pause, and cannot run before the pause is over.
            let thread = Some(slot.swap(0, SeqCst)).filter(|it| *it != 0).map(|it| unsafe { Thread::from_raw(it) });
            thread.into_iter().for_each(|thread| ready(thread, time.get()));
        }
    }
}
