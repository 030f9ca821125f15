//! Keeps objects that we know by address from being collected or moved.

use std::ffi::c_void;
use std::sync::Once;

use rb_sys::VALUE;

use super::{Gvl, GvlCell, Safepoint};

pub struct Pins {
    objects: GvlCell<Vec<VALUE>>,
    rooted: Once,
}

/// Pins that the collector knows of.
#[derive(Clone, Copy)]
pub struct RootedPins(&'static Pins);

impl Pins {
    pub const fn new() -> Self {
        Self { objects: GvlCell::new(Vec::new()), rooted: Once::new() }
    }

    pub fn rooted(&'static self, _: Safepoint) -> RootedPins {
        unsafe extern "C" fn mark(pins: *mut c_void) {
            // SAFETY: it is the static below. While the collector marks, every other Ruby thread is
            // stopped at a safepoint, and the cell is never borrowed across one.
            unsafe {
                let mark_all =
                    |objects: &mut Vec<_>| objects.iter().for_each(|it| rb_sys::rb_gc_mark(*it));
                (*pins.cast::<Pins>()).objects.with(Gvl::assume(), mark_all);
            }
        }
        let pins = std::ptr::from_ref(self).cast_mut().cast();
        // SAFETY: we may allocate here, and `self` is static. An object with no write barrier is
        // marked again by every collection.
        self.rooted.call_once(|| unsafe {
            rb_sys::rb_gc_register_mark_object(rb_sys::rb_data_object_wrap(
                0,
                pins,
                Some(mark),
                None,
            ));
        });
        RootedPins(self)
    }
}

impl RootedPins {
    /// Allocates no Ruby object. `objects` must be live now.
    pub(super) fn pin(self, gvl: Gvl, objects: impl IntoIterator<Item = VALUE>) {
        self.0.objects.with(gvl, |pinned| pinned.extend(objects));
    }

    pub fn release_all(self, gvl: Gvl) {
        self.0.objects.with(gvl, |pinned| *pinned = Vec::new());
    }
}
