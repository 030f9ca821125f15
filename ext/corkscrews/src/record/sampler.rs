//! Gives a thread's unsampled time to its stack, and credits it if that is in the target.

use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::Nanos;
use corkscrews_core::causal::experiment::Treatment;
use corkscrews_core::profile::State;
use corkscrews_core::sample::activity::Unsampled;
use corkscrews_core::sample::scope::Scope;
use corkscrews_core::sample::stack_table::StackTable;
use corkscrews_core::store::event::{Event, EventBuffer};

use super::ENGINE;
use super::outbox::Outbox;
use super::threads::Context;
use crate::os;
use crate::vm::{Capture, FrameBuffer, Gvl, Pins, RootedPins, Safepoint, Thread};

static FRAMES: Pins = Pins::new();

pub struct Sampler {
    pub outbox: Outbox,
    origin: Nanos,
    table: StackTable,
    buffer: FrameBuffer,
    pins: RootedPins,
}

impl Sampler {
    pub fn new(at: Safepoint, outbox: Outbox, scope: Scope, origin: Nanos) -> Self {
        let pins = FRAMES.rooted(at);
        pins.release_all(at.gvl());
        Self { outbox, origin, table: StackTable::new(scope), buffer: FrameBuffer::new(), pins }
    }

    /// For the calling thread.
    pub fn sample(&mut self, at: Safepoint, context: &Context) {
        let time = ENGINE.activity.take_unsampled(&context.activity);
        if !context.has_new_frames.swap(false, Relaxed) && time.total() == 0 {
            return;
        }
        let gvl = at.gvl();
        if self.table.make_room() {
            self.pins.release_all(gvl);
        }
        let capture = self.buffer.capture_current(&gvl);
        enter(at, &capture, &mut self.table, self.pins, &mut self.outbox.events);
        if time.with_gvl() > 0 {
            let ledger = ENGINE.ledger();
            let hit = ledger.is_active() && self.table.runs_in(&ledger.experiment.treatment);
            let saving = hit.then(|| ledger.credit(&context.account, time.with_gvl()));
            ENGINE.log_sample(&ledger, self.table.site(), saving);
        }
        self.report(context, &time);
    }

    /// For a scheduler hook. `None` if the stack has frames that are not named yet.
    pub fn waits_in(&mut self, gvl: Gvl, thread: Thread, treatment: &Treatment) -> Option<bool> {
        let capture = self.buffer.capture(gvl, thread);
        let known = self.table.enter(capture.root_first(), &mut self.outbox.events);
        known.then(|| self.table.waits_in(treatment))
    }

    pub fn finish(self, gvl: Gvl) -> Outbox {
        self.pins.release_all(gvl);
        self.outbox
    }

    fn report(&mut self, context: &Context, time: &Unsampled) {
        let blocked = time.woken_by_peer || self.table.is_synchronizing();
        let parts = [
            (if blocked { State::Blocked } else { State::Waiting }, time.waiting),
            (State::Queued, time.queued),
            (State::Collecting, time.collecting),
            (State::Running, time.running),
        ];
        let (thread, stack) = (context.number(), self.table.stack());
        let mut end = os::now() - self.origin - time.total();
        for (state, weight) in parts.into_iter().filter(|(_, weight)| *weight > 0) {
            end += weight;
            self.outbox.events.push(&Event::Sample {
                thread,
                stack,
                state,
                at: end.max(0),
                weight,
            });
        }
        self.outbox.post();
    }
}

fn enter(
    at: Safepoint,
    capture: &Capture,
    table: &mut StackTable,
    pins: RootedPins,
    events: &mut EventBuffer,
) {
    if !table.enter(capture.root_first(), events) {
        for (address, frame) in capture.describe_new(at, pins, |address| table.knows(address)) {
            table.learn(address, frame, events);
        }
        table.enter(capture.root_first(), events);
    }
}
