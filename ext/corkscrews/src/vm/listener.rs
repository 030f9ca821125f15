//! An event hook that owns its state. Any number can be installed at once.

use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rb_sys::{VALUE, rb_event_flag_t, rb_event_hook_flag_t, rb_trace_arg_t};

use super::gvl::{Gvl, GvlCell, Safepoint};

/// What the VM calls, with the state as a Fixnum, since the VM marks a hook's data.
pub(super) type Callback = unsafe extern "C" fn(VALUE, *mut rb_trace_arg_t);

static REMOVALS: AtomicU64 = AtomicU64::new(0);

/// How many listeners have ever been removed.
pub(super) fn removals() -> u64 {
    REMOVALS.load(Relaxed)
}

pub struct Listener<T> {
    state: NonNull<GvlCell<T>>,
    callback: Callback,
    events: rb_event_flag_t,
}

// SAFETY: the state is reached only through its cell.
unsafe impl<T: Send> Send for Listener<T> {}

/// # Safety
/// `data` is what the VM passed to the callback of a `Listener<T>`, and the caller holds `gvl`
/// until it has finished with the state.
#[inline(always)]
pub(super) unsafe fn with_state<T, R>(data: VALUE, gvl: Gvl, work: impl FnOnce(&mut T) -> R) -> Option<R> {
    // SAFETY: the state outlives the hook, and only the GVL's holder can remove that.
    unsafe { &*((data - 1) as *const GvlCell<T>) }.with(gvl, work)
}

/// # Safety
/// The same, and `work` does not call the VM.
#[inline(always)]
pub(super) unsafe fn with_state_briefly<T, R>(data: VALUE, gvl: Gvl, work: impl FnOnce(&mut T) -> R) -> Option<R> {
    // SAFETY: as above, and only the VM leads back to a listener.
    unsafe { (*((data - 1) as *const GvlCell<T>)).with_unmarked(gvl, work) }
}

impl<T> Listener<T> {
    /// # Safety
    /// `callback` takes its data for a `Listener<T>`'s, and does only what `events` allow.
    pub(super) unsafe fn install(_: Safepoint, state: T, events: rb_event_flag_t, callback: Callback) -> Self {
        let listener = Self { state: NonNull::from(Box::leak(Box::new(GvlCell::new(state)))), callback, events };
        listener.add();
        listener
    }

    /// Ruby removes every hook after the last exit handler.
    pub(super) fn install_again(&self, _: Safepoint) {
        // SAFETY: the pair names our hook alone.
        unsafe { rb_remove_event_hook_with_data(self.callback, self.data()) };
        self.add();
    }

    fn add(&self) {
        let flags = rb_event_hook_flag_t::RUBY_EVENT_HOOK_FLAG_SAFE as u32
            | rb_event_hook_flag_t::RUBY_EVENT_HOOK_FLAG_RAW_ARG as u32;
        // SAFETY: with RAW_ARG, the VM casts the function back to the type that it has.
        unsafe { rb_add_event_hook2(self.callback, self.events, self.data(), flags) };
    }

    pub fn with<R>(&self, gvl: Gvl, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        // SAFETY: the state lives until `remove` consumes `self`.
        unsafe { self.state.as_ref() }.with(gvl, work)
    }

    /// `None` if the state is in use further up the stack, and then it is leaked.
    pub fn remove(self, at: Safepoint) -> Option<T> {
        REMOVALS.fetch_add(1, Relaxed);
        // SAFETY: the pair names our hook alone. The VM calls it no more, so the box is ours again.
        unsafe {
            rb_remove_event_hook_with_data(self.callback, self.data());
            self.with(at.gvl(), |_| ())?;
            Some(Box::from_raw(self.state.as_ptr()).into_inner())
        }
    }

    pub(super) fn data(&self) -> VALUE {
        self.state.as_ptr() as VALUE + 1
    }
}

// The bindings type the flags as an enum, which cannot hold two of them.
#[allow(clashing_extern_declarations)]
unsafe extern "C" {
    fn rb_add_event_hook2(callback: Callback, events: rb_event_flag_t, data: VALUE, flags: u32);
    fn rb_remove_event_hook_with_data(callback: Callback, data: VALUE) -> i32;
}
