//! The table of followed objects, and the hooks that keep it true as objects are made, marked and moved.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use corkscrews_core::runtime::addresses::Addresses;
use corkscrews_core::runtime::sites::Sites;
use rb_sys::ruby_value_type::{RUBY_T_CLASS, RUBY_T_DATA};
use rb_sys::{VALUE, rb_trace_arg_t};

use super::marks::Marks;
use crate::vm::collector::GcFigures;
use crate::vm::control::Argument;
use crate::vm::guard::contain;
use crate::vm::gvl::Gvl;
use crate::vm::listener::{with_state, with_state_briefly};

pub(super) static HAS_HAD_RACTORS: AtomicBool = AtomicBool::new(false);

/// Takes a site's key and the object's weight, and returns a serial number if it is to be followed.
pub type Admit = fn(Gvl, u64, u32) -> Option<u32>;

/// What each object needs comes first, and so lies together.
#[repr(C)]
pub(super) struct Table {
    /// An event has been held against the API.
    is_layout_checked: bool,
    pub sites: Sites,
    pub serials: Addresses,
    admit: Admit,
    /// Some classes of native objects that are known to be no Ractors.
    vetted: [VALUE; 64],
    figures: GcFigures,
    marks: Marks,
    /// The collections whose dead it has let go of, and the major ones among them.
    collections: u64,
    majors: u64,
}

pub(super) unsafe extern "C" fn on_event(data: VALUE, argument: *mut rb_trace_arg_t) {
    if HAS_HAD_RACTORS.load(Relaxed) {
        return;
    }
    // SAFETY: there is only the main Ractor, whose thread allocates or marks, the event is live, and `try_pass`
    // calls nothing.
    unsafe {
        let pass = |table: &mut Table| table.try_pass(&*argument.cast());
        if with_state_briefly(data, Gvl::assume(), pass) == Some(false) {
            on_unusual_event(data, argument);
        }
    }
}

/// # Safety
/// As in `on_event`.
#[inline(never)]
unsafe extern "C" fn on_unusual_event(data: VALUE, argument: *mut rb_trace_arg_t) {
    // SAFETY: passed on to the caller. The API vouches for the words on both sides of the context's.
    contain(|| unsafe {
        let (gvl, event) = (Gvl::assume(), &*argument.cast::<Argument>());
        let kind = rb_sys::rb_tracearg_event_flag(argument);
        if kind == rb_sys::RUBY_INTERNAL_EVENT_GC_END_MARK {
            with_state(data, gvl, |table: &mut Table| table.on_marked(gvl));
            return;
        }
        let told = (kind, rb_sys::rb_tracearg_object(argument));
        assert!((event.event, event.object) == told, "this Ruby lays out its object events in an unknown way");
        with_state(data, gvl, |table: &mut Table| {
            table.is_layout_checked = true;
            table.on_new(gvl, event);
        });
    });
}

pub(super) unsafe extern "C" fn on_compaction(anchor: *mut c_void) {
    // SAFETY: the pointer is to an anchor, which is never freed.
    let data = unsafe { AtomicU64::from_ptr(anchor.cast()) }.load(Relaxed);
    if data == 0 {
        return;
    }
    // SAFETY: every thread is stopped, the listener is installed, and a sound table holds
    // only objects that are alive or have been moved.
    contain(|| unsafe {
        with_state(data, Gvl::assume(), |table: &mut Table| {
            let is_sound = table.is_sound(Gvl::assume());
            table.serials.renew(|object, _| is_sound.then(|| rb_sys::rb_gc_location(object)));
            table.vetted.fill(0);
        });
    });
}

impl Table {
    pub fn new(sites: Sites, admit: Admit, figures: GcFigures, marks: Marks) -> Self {
        let (serials, collections, majors, is_layout_checked) = Default::default();
        Self { serials, sites, admit, vetted: [0; 64], figures, marks, collections, majors, is_layout_checked }
    }

    /// Every address in it is that of an object which the last marking has not found dead.
    pub fn settle(&mut self, gvl: Gvl) {
        self.collections = self.figures.marking(gvl).collections;
    }

    pub fn has_heard_all(&self, gvl: Gvl) -> bool {
        self.figures.marking(gvl).collections == self.collections
    }

    pub fn is_sound(&self, gvl: Gvl) -> bool {
        !HAS_HAD_RACTORS.load(Relaxed) && self.has_heard_all(gvl)
    }

    /// Takes the event of an object that is not followed. It calls no function, and cannot panic.
    ///
    /// # Safety
    /// The event is live.
    #[inline(always)]
    unsafe fn try_pass(&mut self, event: &Argument) -> bool {
        if !self.is_layout_checked || event.event != rb_sys::RUBY_INTERNAL_EVENT_NEWOBJ {
            return false;
        }
        // SAFETY: the object has just been given its type and class.
        unsafe { self.unvetted_class(event.object).is_none() && self.sites.try_pass(site_of(event)) }
    }

    /// # Safety
    /// A marking is ending, and nothing has been swept since.
    unsafe fn on_marked(&mut self, gvl: Gvl) {
        if self.figures.collections(gvl) != self.collections + 1 {
            return;
        }
        let majors = self.figures.major_collections(gvl);
        if std::mem::replace(&mut self.majors, majors) != majors {
            self.serials.forget_ages();
        }
        // SAFETY: no marking before this one has found the object dead.
        unsafe { self.marks.sift(&mut self.serials) };
        self.collections += 1;
    }

    /// # Safety
    /// The event is live, and is of a new object.
    unsafe fn on_new(&mut self, gvl: Gvl, event: &Argument) {
        // SAFETY: the class of a native object is 0 or a live class, and the test only walks its ancestors.
        let site = unsafe {
            if let Some((place, class)) = self.unvetted_class(event.object) {
                let is_ractor = rb_sys::RB_TYPE_P(class, RUBY_T_CLASS)
                    && rb_sys::TEST(rb_sys::rb_class_inherited_p(class, rb_sys::rb_cRactor));
                HAS_HAD_RACTORS.fetch_or(is_ractor, Relaxed);
                *place = class;
            }
            site_of(event)
        };
        if let Some(serial) = self.sites.count(site).and_then(|weight| (self.admit)(gvl, site, weight)) {
            self.serials.insert(event.object, serial);
        }
    }

    /// Of a native object that could be a Ractor, with its place among the vetted.
    ///
    /// # Safety
    /// `object` has its type and class.
    #[inline(always)]
    unsafe fn unvetted_class(&mut self, object: VALUE) -> Option<(&mut VALUE, VALUE)> {
        // SAFETY: passed on to the caller.
        let (kind, class) = unsafe { (rb_sys::RB_BUILTIN_TYPE(object), (*(object as *const rb_sys::RBasic)).klass) };
        let place = &mut self.vetted[(class >> 5) as usize % 64];
        (kind == RUBY_T_DATA && class != 0 && *place != class).then_some((place, class))
    }
}

/// # Safety
/// The event is live, and is of a new object. A table has a `Layout`.
#[inline(always)]
unsafe fn site_of(event: &Argument) -> u64 {
    // SAFETY: passed on to the caller.
    unsafe { event.innermost_counter() << 5 | rb_sys::RB_BUILTIN_TYPE(event.object) as u64 }
}
