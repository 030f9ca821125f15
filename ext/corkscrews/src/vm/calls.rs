//! Call and return events, read straight from the VM's structures, which is several times cheaper
//! than through its API. The few words used lie alike in Ruby 3.3, 3.4 and 4.0, and
//! a listener gets a `CallEvent` only from a fiber whose events have been held against the API.

use std::num::NonZeroU64;
use std::panic::{AssertUnwindSafe, catch_unwind};

use corkscrews_core::model::Frame;
use rb_sys::{VALUE, rb_trace_arg_t};

use super::code::is_method_entry;
use super::control::{Argument, method_key};
use super::gvl::{Gvl, Safepoint};
use super::listener::{Listener, with_state, with_state_briefly};
use super::names::{defining_class, method_name, text};
use super::pins::Pins;
use super::threads::Thread;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallKind {
    Call,
    Return,
    CCall,
    CReturn,
    Rescue,
    FiberSwitch,
    ThreadBegin,
    ThreadEnd,
}

/// A fiber that has had an event, whose layout has been checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Fiber(NonZeroU64);

impl Fiber {
    /// That of its execution context.
    pub fn address(self) -> u64 {
        self.0.get()
    }
}

/// Gets an event that the listener could not take. The listener is not in use, so this may remove it.
pub type Refusal = fn(CallEvent);

/// It must call no Ruby method, and keep the GVL.
pub trait CallListener: Send + 'static {
    /// The fiber whose events go to `try_event` first.
    fn usual_fiber(&self) -> Option<Fiber>;
    /// Takes the usual event, and must neither panic nor call the VM. If it calls no function, the hook
    /// saves no register.
    fn try_event(&mut self, event: CallEvent) -> bool;
    /// For the rest.
    fn on_event(&mut self, event: CallEvent) -> Result<(), Refusal>;
    /// Comes before the event itself, with the name that the thread has.
    fn on_thread_name(&mut self, thread: Thread, name: &str);
}

#[derive(Clone, Copy)]
pub struct CallEvent<'a>(&'a Argument, Safepoint);

pub fn listen_to_calls<L: CallListener>(at: Safepoint, listener: L, c_calls: bool) -> Listener<L> {
    unsafe extern "C" fn callback<L: CallListener>(data: VALUE, argument: *mut rb_trace_arg_t) {
        // SAFETY: these events fire on a running thread of the Ractor that installed the hook, and
        // `try_event` does not call the VM.
        unsafe {
            let event = CallEvent(&*argument.cast(), Safepoint::assume());
            let take = |listener: &mut L| {
                listener.usual_fiber().map_or(0, Fiber::address) == event.fiber().address() && listener.try_event(event)
            };
            if with_state_briefly(data, event.1.gvl(), take) != Some(true) {
                unusual::<L>(data, argument);
            }
        }
    }
    #[inline(never)]
    unsafe extern "C" fn unusual<L: CallListener>(data: VALUE, argument: *mut rb_trace_arg_t) {
        // SAFETY: as in the callback.
        let _ = catch_unwind(AssertUnwindSafe(|| unsafe {
            let event = CallEvent(&*argument.cast(), Safepoint::assume());
            if with_state(data, event.1.gvl(), |listener: &mut L| listener.usual_fiber()) != Some(Some(event.fiber())) {
                event.check_layout();
            }
            if event.0.event == rb_sys::RUBY_EVENT_THREAD_END {
                return end_thread::<L>(data, event);
            }
            if let Some(Err(refusal)) = with_state(data, event.1.gvl(), |listener: &mut L| listener.on_event(event)) {
                refusal(event);
            }
        }));
    }
    /// Asking for the name can switch threads, and another may then remove the hook.
    #[cold]
    unsafe fn end_thread<L: CallListener>(data: VALUE, event: CallEvent) {
        let (gvl, removals) = (event.1.gvl(), super::listener::removals());
        // SAFETY: as in the callback.
        unsafe { with_state(data, gvl, |listener: &mut L| listener.on_event(event)) };
        let thread = Thread::current(&gvl);
        if let Some(name) = thread.last_name(event.1).filter(|_| super::listener::removals() == removals) {
            // SAFETY: no hook has been removed, so this one's state is still there.
            unsafe { with_state(data, gvl, |listener: &mut L| listener.on_thread_name(thread, &name)) };
        }
    }
    let of_c = if c_calls { rb_sys::RUBY_EVENT_C_CALL | rb_sys::RUBY_EVENT_C_RETURN } else { 0 };
    let contexts = rb_sys::RUBY_EVENT_FIBER_SWITCH | rb_sys::RUBY_EVENT_THREAD_BEGIN | rb_sys::RUBY_EVENT_THREAD_END;
    // SAFETY: the callback is the one for `L`.
    unsafe {
        Listener::install(
            at,
            listener,
            rb_sys::RUBY_EVENT_CALL | rb_sys::RUBY_EVENT_RETURN | rb_sys::RUBY_EVENT_RESCUE | of_c | contexts,
            callback::<L>,
        )
    }
}

impl CallEvent<'_> {
    #[inline(always)]
    pub fn is(self, kind: CallKind) -> bool {
        self.0.event
            == match kind {
                CallKind::Call => rb_sys::RUBY_EVENT_CALL,
                CallKind::Return => rb_sys::RUBY_EVENT_RETURN,
                CallKind::CCall => rb_sys::RUBY_EVENT_C_CALL,
                CallKind::CReturn => rb_sys::RUBY_EVENT_C_RETURN,
                CallKind::Rescue => rb_sys::RUBY_EVENT_RESCUE,
                CallKind::FiberSwitch => rb_sys::RUBY_EVENT_FIBER_SWITCH,
                CallKind::ThreadBegin => rb_sys::RUBY_EVENT_THREAD_BEGIN,
                CallKind::ThreadEnd => rb_sys::RUBY_EVENT_THREAD_END,
            }
    }

    pub fn safepoint(self) -> Safepoint {
        self.1
    }

    #[inline(always)]
    pub fn fiber(self) -> Fiber {
        Fiber(self.0.context)
    }

    /// Where the frame is on the VM's stack. For a C call, it is the caller's.
    #[inline(always)]
    pub fn address(self) -> u64 {
        self.0.frame as u64
    }

    /// The frame's method entry, or rarely something else that `describe` will not vouch for.
    #[inline(always)]
    pub fn method_key(self) -> u64 {
        // SAFETY: the frame is on the stack during its event.
        unsafe { method_key(&*self.0.frame) }
    }

    /// Odd, so that it is no method entry's address.
    pub fn c_method_key(self) -> u64 {
        // SAFETY: the event is live, and neither call allocates.
        let (name, owner) =
            unsafe { (rb_sys::rb_tracearg_method_id(self.raw()), rb_sys::rb_tracearg_defined_class(self.raw())) };
        (name.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ owner) | 1
    }

    /// Panics on a Ruby whose structures differ.
    fn check_layout(self) {
        // SAFETY: the API vouches for the fourth word before the third is followed.
        let is_known = unsafe {
            self.0.event == rb_sys::rb_tracearg_event_flag(self.raw())
                && self.0.receiver == rb_sys::rb_tracearg_self(self.raw())
                && (!self.is(CallKind::Call) || (*self.0.frame).receiver == self.0.receiver)
        };
        assert!(is_known, "this Ruby lays out its call events in an unknown way");
    }

    /// Names the method. True if its key stands for it for as long as `pins` are kept.
    pub fn describe(self, pins: &Pins) -> (Frame, bool) {
        let gvl: Gvl = self.1.gvl();
        // SAFETY: the event is live, the slot holds an object or false, and these read the VM's
        // tables without calling any method. The key is pinned before anything allocates.
        unsafe {
            let owner = rb_sys::rb_tracearg_defined_class(self.raw());
            let name = |owner| method_name(owner, rb_sys::rb_tracearg_method_id(self.raw())).concat();
            if !self.is(CallKind::Call) {
                pins.pin(gvl, [owner]);
                return (Frame::synthetic(name(owner)), true);
            }
            let key = self.method_key();
            let is_entry = is_method_entry(key);
            pins.pin(gvl, is_entry.then_some(key));
            let mut top = 0;
            rb_sys::rb_profile_frames(0, 1, &raw mut top, std::ptr::null_mut());
            let file = text(rb_sys::rb_profile_frame_absolute_path(top))
                .or_else(|| text(rb_sys::rb_tracearg_path(self.raw())));
            let line = u32::try_from(rb_sys::FIX2LONG(rb_sys::rb_tracearg_lineno(self.raw()))).unwrap_or(0);
            (
                Frame {
                    name: name(if is_entry { defining_class(key) } else { owner }),
                    file: file.unwrap_or_default(),
                    line,
                    in_scope: false,
                },
                is_entry,
            )
        }
    }

    fn raw(self) -> *mut rb_trace_arg_t {
        std::ptr::from_ref(self.0).cast_mut().cast()
    }
}
