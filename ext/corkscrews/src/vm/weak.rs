//! Follows objects by address, without keeping them alive or changing them.
//!
//! An address in the table is that of a living object: each marking's end removes the dead, and
//! compaction renames the rest. Ruby does collect unheard: after the last exit handler, and inside
//! another tool's hook. Its own count of collections shows that, and then the table is held against the heap's
//! pages before any address is followed. Once there has been another Ractor, none is followed any more.

mod marks;
mod table;

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::runtime::addresses::Addresses;
use corkscrews_core::runtime::retention::Measured;
use corkscrews_core::runtime::sites::Sites;
use magnus::value::ReprValue;
use magnus::{Module, RModule, Ruby};
use rb_sys::VALUE;
use rb_sys::ruby_value_type::{RUBY_T_ARRAY, RUBY_T_HASH, RUBY_T_MOVED, RUBY_T_NONE, RUBY_T_STRING, RUBY_T_ZOMBIE};
use rustc_hash::FxHashMap;

use super::collector::{Class, GcFigures, PinnedClass};
use super::control::Layout;
use super::gvl::{Gvl, Safepoint};
use super::listener::Listener;
use super::pins::{BARE_KIND, Pins};
use crate::os;
use marks::Marks;
pub use table::Admit;
use table::{HAS_HAD_RACTORS, Table, on_compaction, on_event};

pub struct WeakTable {
    listener: Listener<Table>,
    /// What an object that the collector tells of compaction points to: the listener's data, or 0.
    anchor: &'static AtomicU64,
    /// They keep that object alive.
    pins: Pins,
    pub(super) is_garbage: IsGarbage,
}

/// Whether the collector has found an object dead, and not swept it yet.
#[derive(Clone, Copy)]
pub(super) struct IsGarbage(unsafe extern "C" fn(VALUE) -> i32, bool);

/// It walks the heap, and as any call can switch threads, so it is not for a job.
pub fn look_for_ractors(ruby: &Ruby) -> Result<(), magnus::Error> {
    let (space, class): (RModule, magnus::Value) =
        (ruby.class_object().const_get("ObjectSpace")?, ruby.class_object().const_get("Ractor")?);
    let count: usize = space.funcall::<_, _, magnus::Value>("each_object", (class,))?.funcall("count", ())?;
    HAS_HAD_RACTORS.fetch_or(count > 1, Relaxed);
    Ok(())
}

impl WeakTable {
    /// `None` where that would not be safe. `look_for_ractors` finds those from before the first table.
    pub fn new(at: Safepoint, sites: Sites, admit: Admit, figures: GcFigures) -> Option<Self> {
        let is_garbage = IsGarbage::find().filter(|_| Layout::get().is_some() && !HAS_HAD_RACTORS.load(Relaxed))?;
        let marks = has_default_collector().then(|| Marks::new(at))??;
        let (pins, table) = (Pins::new(at), Table::new(sites, admit, figures, marks));
        let anchor: &'static AtomicU64 = Box::leak(Box::default());
        const KIND: &rb_sys::rb_data_type_t = &{
            let mut kind = BARE_KIND;
            kind.function.dcompact = Some(on_compaction);
            kind
        };
        // SAFETY: the anchor is leaked, since the object can outlive us.
        unsafe {
            pins.pin(at.gvl(), [rb_sys::rb_data_typed_object_wrap(0, anchor.as_ptr().cast(), KIND)]);
            let events = rb_sys::RUBY_INTERNAL_EVENT_NEWOBJ | rb_sys::RUBY_INTERNAL_EVENT_GC_END_MARK;
            let listener = Listener::install(at, table, events, on_event);
            anchor.store(listener.data(), Relaxed);
            listener.with(at.gvl(), |table| table.settle(at.gvl()));
            Some(Self { listener, anchor, pins, is_garbage })
        }
    }

    /// Makes the table sound again, if a marking went unheard. With `was_unhooked` it listens again first.
    pub fn recover(&self, at: Safepoint, was_unhooked: bool) {
        unsafe extern "C" fn note_page(start: *mut c_void, end: *mut c_void, stride: usize, pages: *mut c_void) -> i32 {
            // SAFETY: it is the list below.
            unsafe { &mut *pages.cast::<Vec<[u64; 3]>>() }.push([start as u64, end as u64, stride as u64]);
            0
        }
        let gvl = at.gvl();
        if was_unhooked {
            self.listener.install_again(at);
        }
        if HAS_HAD_RACTORS.load(Relaxed) || self.listener.with(gvl, |table| table.has_heard_all(gvl)) != Some(false) {
            return;
        }
        let mut pages = Vec::<[u64; 3]>::new();
        // SAFETY: the callback takes the pointer for what it is. The walk finishes any sweep first.
        unsafe { rb_objspace_each_objects(note_page, (&raw mut pages).cast()) };
        pages.sort_unstable();
        let is_object = |object: VALUE| {
            let page = pages[..pages.partition_point(|[start, ..]| *start <= object)].last();
            // SAFETY: it is a slot of a page of the heap, and a free one has no type.
            page.is_some_and(|[start, end, stride]| object < *end && (object - start).is_multiple_of(*stride))
                && !matches!(unsafe { rb_sys::RB_BUILTIN_TYPE(object) }, RUBY_T_NONE | RUBY_T_ZOMBIE | RUBY_T_MOVED)
        };
        self.listener.with(gvl, |table| {
            table.serials.renew(|object, _| is_object(object).then_some(object));
            table.serials.drop_replaced();
            table.settle(gvl);
        });
    }

    /// Measures the living objects for which `is_followed` holds, and lets go of the others. Being
    /// `Send`, the closure cannot allocate, which could free an object while the table is borrowed.
    pub fn measure(&self, at: Safepoint, is_followed: impl Fn(u32) -> bool + Send) -> Option<Vec<Measured>> {
        self.with_living(at.gvl(), |serials| {
            serials.renew(|object, serial| is_followed(serial).then_some(object));
            // SAFETY: the object is alive, and at a safepoint it is whole.
            serials.each().map(|(object, serial)| unsafe { measure(object, serial) }).collect()
        })
    }

    /// `work` must be `Send` for the same reason.
    pub fn with_sites<R>(&self, gvl: Gvl, work: impl FnOnce(&mut Sites) -> R + Send) -> Option<R> {
        self.listener.with(gvl, |table| work(&mut table.sites))
    }

    /// The class of each living object that `is_wanted`, pinned. It is `None` for one of the VM's own.
    pub fn classes(
        &self,
        gvl: Gvl,
        pins: &Pins,
        is_wanted: impl Fn(u32) -> bool + Send,
    ) -> FxHashMap<u32, Option<PinnedClass>> {
        // SAFETY: the object is alive.
        let class = |(object, serial)| (serial, unsafe { Class::of(object) }.map(|class| class.pin(gvl, pins)));
        self.living(gvl, is_wanted).into_iter().map(class).collect()
    }

    /// They stay alive, and in their places, until something allocates.
    pub(super) fn living(&self, gvl: Gvl, is_wanted: impl Fn(u32) -> bool) -> Vec<(VALUE, u32)> {
        self.with_living(gvl, |serials| serials.each().filter(|it| is_wanted(it.1)).collect()).unwrap_or_default()
    }

    pub fn release(self, at: Safepoint) {
        self.anchor.store(0, Relaxed);
        self.pins.release(at.gvl());
        self.listener.remove(at);
    }

    fn with_living<R>(&self, gvl: Gvl, work: impl FnOnce(&mut Addresses) -> R) -> Option<R> {
        self.listener.with(gvl, |table| table.is_sound(gvl).then(|| work(&mut table.serials)))?
    }
}

impl IsGarbage {
    /// # Safety
    /// `object` is the address of a slot in the heap.
    pub(super) unsafe fn test(self, object: VALUE) -> bool {
        // SAFETY: passed on to the caller.
        (unsafe { self.0(object) } & 0xff != 0) != self.1
    }

    /// Ruby 3.3 exports only the opposite test.
    pub(super) fn find() -> Option<Self> {
        // SAFETY: both functions have this type.
        let find = |(name, means_alive)| Some(Self(unsafe { os::function(name) }?, means_alive));
        [(c"rb_objspace_garbage_object_p", false), (c"rb_objspace_markable_object_p", true)].into_iter().find_map(find)
    }
}

/// Another collector has other pages, and may mark with no event.
fn has_default_collector() -> bool {
    type Name = unsafe extern "C" fn() -> *const libc::c_char;
    // SAFETY: the function has this type, and returns a static string.
    unsafe { os::function::<Name>(c"rb_gc_active_gc_name").is_none_or(|name| CStr::from_ptr(name()) == c"default") }
}

/// # Safety
/// `object` is alive and whole.
unsafe fn measure(object: VALUE, serial: u32) -> Measured {
    const HEADER: u64 = 40;
    const BYTES_PER_PAIR: u64 = 32;
    // SAFETY: each call is made only for the type that it takes, and none allocates.
    unsafe {
        let bytes = rb_obj_memsize_of(object) as u64;
        let content = match rb_sys::RB_BUILTIN_TYPE(object) {
            RUBY_T_STRING => rb_sys::RSTRING_LEN(object) as u64,
            RUBY_T_ARRAY => 8 * rb_sys::RARRAY_LEN(object) as u64,
            RUBY_T_HASH => BYTES_PER_PAIR * rb_sys::rb_hash_size_num(object) as u64,
            _ => bytes,
        };
        // Only a large object's spare capacity comes in steps that show.
        Measured { serial, bytes, filled: if bytes < 4096 { bytes } else { bytes.min(HEADER + content) } }
    }
}

// Exported for the standard library's objspace, but in no public header.
unsafe extern "C" {
    fn rb_obj_memsize_of(object: VALUE) -> usize;
    fn rb_objspace_each_objects(
        each: unsafe extern "C" fn(*mut c_void, *mut c_void, usize, *mut c_void) -> i32,
        data: *mut c_void,
    );
}
