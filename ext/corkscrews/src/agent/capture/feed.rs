//! The GVL's end of the pipeline: it appends records, and answers the recorder's questions.

use std::sync::Arc;

use corkscrews_core::Nanos;
use corkscrews_core::model::Kind;
use corkscrews_core::recorder::{Batch, Record, Recorder, Slot};
use corkscrews_core::runtime::lease::Lease;
use corkscrews_core::wire::event::Event;

use crate::agent::context::{Context, Setup};
use crate::agent::globals::ENGINE;
use crate::agent::pipeline::Pipeline;
use crate::os;
use crate::vm::{self, GcFigures, Gvl, Safepoint, Stacks, Thread};

pub struct Feed {
    pub batch: Batch,
    /// When the recording began.
    pub origin: Nanos,
    pub figures: GcFigures,
    pub allocated_at_start: u64,
    /// Stacks end at the caller of the method whose trace point is running.
    pub is_in_trace_point: bool,
    pub pipeline: Arc<Pipeline>,
    /// Rises with each stack that differs from the one before it.
    pub changes: u64,
    last_slot_and_depth: (Slot, u16),
    stacks: Stacks,
    /// How many there had been when the codes were last forgotten.
    major_collections: u64,
    /// A memory recording has none: what a pin holds would show as the program's.
    lease: Option<Lease>,
    serial: u32,
}

impl Feed {
    pub fn new(at: Safepoint, pipeline: Arc<Pipeline>, &Setup { ref request, figures, .. }: &Setup) -> Self {
        let (batch, stacks, major_collections) =
            (Batch::default(), Stacks::new(at), figures.major_collections(at.gvl()));
        let (is_in_trace_point, changes, last_slot_and_depth, serial) = Default::default();
        Self {
            batch,
            origin: request.origin,
            figures,
            allocated_at_start: figures.allocated(at.gvl()),
            is_in_trace_point,
            pipeline,
            changes,
            last_slot_and_depth,
            stacks,
            major_collections,
            lease: (request.settings.kind != Kind::Memory).then(|| Lease::new(os::now())),
            serial,
        }
    }

    /// Appends the thread's stack, for the records that follow.
    pub fn stack(&mut self, gvl: Gvl, thread: Thread, context: &Context) {
        self.stacks.read(gvl, thread, Slot::of_hook(context.number()), self.is_in_trace_point, &mut self.batch);
        if let Some(&Record::Stack { slot, shared, added, .. }) = self.batch.records.last() {
            let last = std::mem::replace(&mut self.last_slot_and_depth, (slot, shared + added));
            self.changes += u64::from(added > 0 || last != (slot, shared));
        }
    }

    pub fn record(&mut self, record: Record) {
        self.batch.records.push(record);
    }

    /// Appends the calling thread's stack, and a record of it.
    pub fn record_here(&mut self, gvl: Gvl, context: &Context, record: Record) {
        self.stack(gvl, Thread::current(&gvl), context);
        self.record(record);
    }

    pub fn event(&mut self, event: &Event) {
        self.batch.events.push(event);
    }

    /// Never 0.
    pub fn next_serial(&mut self) -> u32 {
        self.serial = self.serial.checked_add(1).unwrap_or(1);
        self.serial
    }

    /// Never waits.
    pub fn hand_over(&mut self) {
        if !self.batch.is_empty() {
            self.pipeline.offer(&mut self.batch);
        }
    }

    /// Before the collector marks, and before the capture allocates: no hook can reach it while it does.
    pub fn pin(&mut self, gvl: Gvl) {
        vm::await_copy();
        self.with_recorder(|stacks, recorder| stacks.vet(gvl, recorder));
    }

    pub fn begin_marking(&mut self, gvl: Gvl) {
        vm::await_copy();
        self.with_recorder(|stacks, recorder| stacks.begin_marking(gvl, recorder));
    }

    /// In a hook: the recorder, as far on as it can get with no new name.
    pub fn advanced<R>(&mut self, gvl: Gvl, work: impl FnOnce(&mut Recorder) -> R) -> R {
        self.with_recorder(|stacks, recorder| {
            stacks.vet(gvl, recorder);
            recorder.advance(&ENGINE, os::now());
            work(recorder)
        })
    }

    /// The recorder, with every record so far behind it.
    pub fn caught_up<R>(&mut self, at: Safepoint, work: impl FnOnce(&mut Recorder) -> R) -> R {
        self.with_recorder(|stacks, recorder| {
            stacks.describe(at, recorder);
            recorder.advance(&ENGINE, Nanos::MAX);
            work(recorder)
        })
    }

    /// Names new frames, and leaves the rest to the monitor.
    pub fn answer(&mut self, at: Safepoint) {
        let has_collected = self.figures.major_collections(at.gvl()) != self.major_collections;
        // What follows can start a marking, which would leave stacks in the batch unpinned.
        self.pipeline.add(&mut self.batch);
        let is_full = self.pipeline.try_with_recorder(|recorder| {
            self.stacks.describe(at, recorder);
            self.stacks.bundle(at);
            recorder.has_too_many_codes()
        });
        if let Some(is_full) = is_full.filter(|is_full| *is_full || has_collected) {
            self.forget_codes(at, !is_full && self.lease.as_ref().is_some_and(|it| it.holds(os::now())));
        }
    }

    pub fn forget_codes(&mut self, at: Safepoint, keeps_lasting: bool) {
        self.major_collections = self.figures.major_collections(at.gvl());
        let kept = self.with_recorder(|stacks, recorder| {
            stacks.describe(at, recorder);
            recorder.advance(&ENGINE, os::now());
            stacks.forget(at.gvl(), recorder, keeps_lasting)
        });
        self.lease.iter_mut().zip(kept).for_each(|(lease, kept)| lease.note_kept(kept, os::now()));
    }

    pub fn release(self, gvl: Gvl) {
        self.stacks.release(gvl);
        if !self.pipeline.is_whole() {
            std::mem::forget(self.pipeline);
        }
    }

    fn with_recorder<R>(&mut self, work: impl FnOnce(&mut Stacks, &mut Recorder) -> R) -> R {
        self.pipeline.add(&mut self.batch);
        self.pipeline.with_recorder(|recorder| work(&mut self.stacks, recorder))
    }
}
