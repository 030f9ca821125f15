//! Captures stacks into the table, naming the frames that it has not seen.

use corkscrews_core::model::scope::Scope;
use corkscrews_core::runtime::stack_table::StackTable;
use corkscrews_core::runtime::treatment::Treatment;
use corkscrews_core::wire::event::EventBuffer;

use crate::vm::{Capture, FrameBuffer, Gvl, Pins, Safepoint, Thread, Walker};

pub struct Stacks {
    pub table: StackTable,
    pub(super) buffer: FrameBuffer,
    walker: Walker,
    pins: Pins,
}

impl Stacks {
    pub fn new(at: Safepoint, scope: Scope) -> Self {
        Self {
            table: StackTable::new(scope),
            buffer: FrameBuffer::new(),
            walker: Walker::new(at.gvl()),
            pins: Pins::new(at),
        }
    }

    /// True if every frame was known.
    pub fn enter_current(&mut self, at: Safepoint, events: &mut EventBuffer) -> bool {
        let gvl = at.gvl();
        self.make_room(gvl);
        enter(at, &self.walker.capture(&gvl, &mut self.buffer), &mut self.table, &self.pins, events)
    }

    pub fn enter(&mut self, at: Safepoint, thread: Thread, events: &mut EventBuffer) {
        self.make_room(at.gvl());
        enter(at, &self.buffer.capture(at.gvl(), thread), &mut self.table, &self.pins, events);
    }

    pub(super) fn enter_saved(&mut self, at: Safepoint, capture: &Capture, events: &mut EventBuffer) {
        self.make_room(at.gvl());
        enter(at, capture, &mut self.table, &self.pins, events);
    }

    /// For a scheduler hook. `None` if the stack has frames that are not named yet.
    pub fn waits_in(
        &mut self,
        gvl: Gvl,
        thread: Thread,
        treatment: &Treatment,
        events: &mut EventBuffer,
    ) -> Option<bool> {
        let known = self.table.enter(self.buffer.capture(gvl, thread).root_first(), events);
        known.then(|| self.table.waits_in(treatment))
    }

    pub fn release(self, gvl: Gvl) {
        self.pins.release(gvl);
    }

    fn make_room(&mut self, gvl: Gvl) {
        if self.table.make_room() {
            self.walker.forget();
            self.pins.clear(gvl);
        }
    }
}

fn enter(at: Safepoint, capture: &Capture, table: &mut StackTable, pins: &Pins, events: &mut EventBuffer) -> bool {
    let was_known = table.enter(capture.root_first(), events);
    if !was_known {
        for (address, frame) in capture.describe_new(at, pins, |address| table.knows(address)) {
            table.learn(address, frame, events);
        }
        table.enter(capture.root_first(), events);
    }
    was_known
}
