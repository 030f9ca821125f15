//! Which pipe or socket pair a thread waits on.

use corkscrews_core::Tally;
use corkscrews_core::runtime::channels::End;
use corkscrews_core::{MILLISECOND, Nanos};

use crate::os;
use crate::vm::{Gvl, GvlCell, Receiver};

/// Objects and descriptors are both used again, so an answer is kept only briefly.
const KEPT: Nanos = 20 * MILLISECOND;

#[derive(Clone, Copy)]
struct Answer {
    object: u64,
    until: Nanos,
    end: Option<End>,
}

static ANSWERS: GvlCell<[Answer; 64]> = GvlCell::new([Answer { object: 0, until: 0, end: None }; 64]);

/// The end that a thread is waiting on.
#[derive(Default)]
pub struct Watched(Tally, Tally);

impl Watched {
    pub fn set(&self, end: Option<End>) {
        let End { key, side } = end.unwrap_or(End { key: 0, side: 0 });
        self.0.set(key as i64);
        self.1.set(side as i64);
    }

    pub fn get(&self) -> Option<End> {
        Some(End { key: self.0.get() as u64, side: self.1.get() as u64 }).filter(|end| end.key != 0)
    }
}

pub fn end_of(gvl: Gvl, receiver: Receiver, now: Nanos) -> Option<End> {
    match receiver {
        Receiver::Io { object, descriptor: descriptor @ 0.. } => ANSWERS.with(gvl, |answers| {
            let answer = &mut answers[descriptor as usize % 64];
            if answer.object != object || answer.until < now {
                *answer = Answer { object, until: now + KEPT, end: os::end_of(descriptor) };
            }
            answer.end
        })?,
        Receiver::IoClass => Some(End::ANY),
        Receiver::ProcessModule => Some(End::WAITING_PARENT),
        _ => None,
    }
}

/// Output to a log or a terminal wakes no thread of the program's.
pub fn is_standard_stream(receiver: Receiver) -> bool {
    matches!(receiver, Receiver::Io { descriptor: ..=2, .. })
}
