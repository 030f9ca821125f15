//! The collector's events and figures. Inside these events nothing may allocate or raise.

use corkscrews_core::model::{Collection, MajorCause, Trigger};
use corkscrews_core::runtime::gc_tracker::Objects;
use magnus::Ruby;
use magnus::rb_sys::AsRawValue;
use magnus::value::ReprValue;
use rb_sys::{VALUE, rb_trace_arg_t};

use super::guard::contain;
use super::gvl::{Gvl, Safepoint};
use super::listener::{Listener, with_state};
use super::names::class_name;
use super::pins::Pins;

pub enum GcEvent {
    Enter,
    Start,
    EndMark,
    EndSweep,
    Exit,
}

pub trait GcListener: Send + 'static {
    fn on_event(&mut self, gvl: Gvl, event: GcEvent);
}

pub trait AllocationListener: Send + 'static {
    /// Comes first, for every object of every Ractor.
    fn wants_next() -> bool;
    /// `class` is `None` if the object is one of the VM's own.
    fn on_allocation(gvl: Gvl, class: Option<Class>);
}

/// A class that is alive during the event, and after that for as long as it is pinned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Class(VALUE);

pub fn listen_to_gc<L: GcListener>(at: Safepoint, listener: L) -> Listener<L> {
    unsafe extern "C" fn callback<L: GcListener>(data: VALUE, argument: *mut rb_trace_arg_t) {
        // SAFETY: the collector runs on a Ruby thread, and the event is live.
        contain(|| unsafe {
            let Some(gvl) = Gvl::if_main_ractor() else { return };
            let event = match rb_sys::rb_tracearg_event_flag(argument) {
                rb_sys::RUBY_INTERNAL_EVENT_GC_ENTER => GcEvent::Enter,
                rb_sys::RUBY_INTERNAL_EVENT_GC_START => GcEvent::Start,
                rb_sys::RUBY_INTERNAL_EVENT_GC_END_MARK => GcEvent::EndMark,
                rb_sys::RUBY_INTERNAL_EVENT_GC_END_SWEEP => GcEvent::EndSweep,
                _ => GcEvent::Exit,
            };
            with_state(data, gvl, |listener: &mut L| listener.on_event(gvl, event));
        });
    }
    let events = rb_sys::RUBY_INTERNAL_EVENT_GC_ENTER
        | rb_sys::RUBY_INTERNAL_EVENT_GC_START
        | rb_sys::RUBY_INTERNAL_EVENT_GC_END_MARK
        | rb_sys::RUBY_INTERNAL_EVENT_GC_END_SWEEP
        | rb_sys::RUBY_INTERNAL_EVENT_GC_EXIT;
    // SAFETY: the callback is the one for `L`.
    unsafe { Listener::install(at, listener, events, callback::<L>) }
}

pub fn listen_to_allocations<L: AllocationListener>(at: Safepoint) -> Listener<()> {
    unsafe extern "C" fn callback<L: AllocationListener>(_: VALUE, argument: *mut rb_trace_arg_t) {
        if !L::wants_next() {
            return;
        }
        // SAFETY: a Ruby thread allocates, and the new object has its type and class.
        contain(|| unsafe {
            let class = Class::of(rb_sys::rb_tracearg_object(argument));
            Gvl::if_main_ractor().into_iter().for_each(|gvl| L::on_allocation(gvl, class));
        });
    }
    // SAFETY: the callback uses no state.
    unsafe { Listener::install(at, (), rb_sys::RUBY_INTERNAL_EVENT_NEWOBJ, callback::<L>) }
}

/// A class that its pins keep alive. Drop it when they are cleared.
pub struct PinnedClass(Class);

impl Class {
    /// `None` for one of the VM's own objects, which keep something else in that place.
    ///
    /// # Safety
    /// `object` is alive, and has its type and class.
    pub(super) unsafe fn of(object: VALUE) -> Option<Self> {
        use rb_sys::ruby_value_type::{RUBY_T_ICLASS, RUBY_T_IMEMO, RUBY_T_NODE};
        // SAFETY: passed on to the caller.
        let (class, kind) = unsafe { ((*(object as *const rb_sys::RBasic)).klass, rb_sys::RB_BUILTIN_TYPE(object)) };
        (class != 0 && !matches!(kind, RUBY_T_IMEMO | RUBY_T_NODE | RUBY_T_ICLASS)).then_some(Self(class))
    }

    /// # Safety
    /// It is alive.
    pub(super) unsafe fn name(self) -> String {
        // SAFETY: passed on to the caller.
        unsafe { class_name(rb_sys::rb_class_real(self.0)) }.into_owned()
    }

    pub fn pin(self, gvl: Gvl, pins: &Pins) -> PinnedClass {
        pins.pin(gvl, [self.0]);
        PinnedClass(self)
    }
}

impl PinnedClass {
    pub fn is(&self, class: Class) -> bool {
        self.0 == class
    }

    pub fn name(&self, _: Safepoint) -> String {
        // SAFETY: the class is pinned.
        unsafe { self.0.name() }
    }
}

/// A full collection. Like `GC.start`, it runs under `GC.disable`, where Ruby 3.3's `rb_gc` alone would not.
pub fn collect(_: Safepoint) {
    // SAFETY: at a safepoint the collector may run.
    unsafe {
        let was_disabled = rb_sys::TEST(rb_sys::rb_gc_enable());
        rb_sys::rb_gc();
        if was_disabled {
            rb_sys::rb_gc_disable();
        }
    }
}

/// The collections that have ended their marking.
#[derive(Clone, Copy)]
pub struct Marking {
    pub collections: u64,
    pub majors: u64,
    /// Another, which is major, is marking in steps.
    pub is_under_way: bool,
}

/// The symbols that name the collector's figures. Making them allocates, and so does the VM's
/// first look at each, so both happen before any event.
#[derive(Clone, Copy)]
pub struct GcFigures {
    stats: [VALUE; 7],
    facts: [VALUE; 5],
    marking: VALUE,
    triggers: [VALUE; Trigger::ALL.len()],
    major_causes: [VALUE; MajorCause::ALL.len()],
}

impl GcFigures {
    pub fn new(ruby: &Ruby) -> Result<Self, magnus::Error> {
        let symbol = |name: &str| ruby.sym_new(name).as_value().as_raw();
        let stats = [
            "major_gc_count",
            "heap_allocated_pages",
            "total_allocated_objects",
            "total_freed_objects",
            "total_moved_objects",
            "malloc_increase_bytes",
            "malloc_increase_bytes_limit",
        ];
        let figures = Self {
            stats: stats.map(symbol),
            facts: ["gc_by", "major_by", "have_finalizer", "immediate_sweep", "state"].map(symbol),
            marking: symbol("marking"),
            triggers: Trigger::ALL.map(|it| symbol(it.name())),
            major_causes: MajorCause::ALL.map(|it| symbol(it.name())),
        };
        // SAFETY: an unknown key raises, which is protected here, and so cannot happen later.
        magnus::rb_sys::protect(|| unsafe {
            figures.stats.iter().for_each(|key| _ = rb_sys::rb_gc_stat(*key));
            figures.facts.map(|key| rb_sys::rb_gc_latest_gc_info(key))[0]
        })?;
        Ok(figures)
    }

    pub fn objects(&self, gvl: Gvl) -> Objects {
        Objects { allocated: self.allocated(gvl), freed: self.stat(gvl, 3), moved: self.stat(gvl, 4) }
    }

    pub fn allocated(&self, gvl: Gvl) -> u64 {
        self.stat(gvl, 2)
    }

    /// Those that have begun.
    pub fn collections(&self, _: Gvl) -> u64 {
        // SAFETY: it reads a count of the VM's.
        unsafe { rb_sys::rb_gc_count() }
    }

    pub fn is_marking(&self, _: Gvl) -> bool {
        // SAFETY: `new` has tried the key.
        unsafe { rb_sys::rb_gc_latest_gc_info(self.facts[4]) == self.marking }
    }

    pub fn marking(&self, gvl: Gvl) -> Marking {
        let is_under_way = self.is_marking(gvl);
        let [collections, majors] =
            [self.collections(gvl), self.major_collections(gvl)].map(|it| it.saturating_sub(is_under_way.into()));
        Marking { collections, majors, is_under_way }
    }

    pub fn major_collections(&self, gvl: Gvl) -> u64 {
        self.stat(gvl, 0)
    }

    /// Bytes from `malloc` since the last collection, and how many set off the next.
    pub fn malloc(&self, gvl: Gvl) -> (u64, u64) {
        (self.stat(gvl, 5), self.stat(gvl, 6))
    }

    /// What is known of a collection as it begins.
    pub fn collection(&self, gvl: Gvl) -> Collection {
        // SAFETY: `new` has tried these keys.
        let [trigger, major, finalizer, immediate, _] =
            self.facts.map(|key| unsafe { rb_sys::rb_gc_latest_gc_info(key) });
        let position = |symbols: &[VALUE], symbol| symbols.iter().position(|it| *it == symbol).unwrap_or(0);
        Collection {
            number: self.collections(gvl),
            pages: self.stat(gvl, 1),
            trigger: Trigger::ALL[position(&self.triggers, trigger)],
            major: rb_sys::TEST(major).then(|| MajorCause::ALL[position(&self.major_causes, major)]),
            has_finalizer: rb_sys::TEST(finalizer),
            immediate_sweep: rb_sys::TEST(immediate),
            ..Collection::default()
        }
    }

    fn stat(&self, _: Gvl, index: usize) -> u64 {
        // SAFETY: `new` has tried the key.
        unsafe { rb_sys::rb_gc_stat(self.stats[index]) }
    }
}
