//! Follows the collector, for a recording or for `GCProfiler`.

use corkscrews_core::Nanos;
use corkscrews_core::model::Collection;
use corkscrews_core::runtime::gc_log::Log;
use corkscrews_core::runtime::gc_tracker::Tracker;

use crate::os;
use crate::vm::{self, GcEvent, GcFigures, GcListener, Gvl, Listener, Safepoint};

pub struct Collections {
    pub log: Log,
    pub tracker: Tracker,
    figures: GcFigures,
    /// What pauses are timed by.
    clock: fn() -> Nanos,
    /// The VM resets these before it announces a collection.
    malloc: (u64, u64),
}

impl Collections {
    pub fn listen(at: Safepoint, log: Log, figures: GcFigures, clock: fn() -> Nanos) -> Listener<Self> {
        vm::listen_to_gc(at, Self { log, tracker: Tracker::default(), figures, clock, malloc: (0, 0) })
    }
}

impl GcListener for Collections {
    fn on_event(&mut self, gvl: Gvl, event: GcEvent) {
        let mut ended = None;
        match event {
            GcEvent::Enter => {
                self.malloc = self.figures.malloc(gvl);
                self.tracker.enter((self.clock)());
            }
            GcEvent::Start => {
                let (at, cpu_at, (malloc_increase, malloc_limit)) = (os::now(), os::process_cpu(), self.malloc);
                let collection =
                    Collection { at, cpu_at, malloc_increase, malloc_limit, ..self.figures.collection(gvl) };
                ended = self.tracker.start(collection, self.figures.objects(gvl));
            }
            GcEvent::EndMark => self.tracker.end_mark((self.clock)()),
            GcEvent::EndSweep => self.tracker.end_sweep((self.clock)(), self.figures.objects(gvl)),
            GcEvent::Exit => ended = self.tracker.exit((self.clock)()),
        }
        ended.into_iter().for_each(|collection| self.log.push(collection));
    }
}
