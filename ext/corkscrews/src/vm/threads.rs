//! Ruby threads, and a value for each that hooks can reach from any native thread.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::OnceLock;

use magnus::Error;
use magnus::rb_sys::{AsRawValue, protect};
use magnus::value::ReprValue;
use rb_sys::VALUE;

use super::gvl::{Gvl, Safepoint};

static NAME_METHOD: OnceLock<VALUE> = OnceLock::new();

pub(super) fn find_name_method(ruby: &magnus::Ruby) -> Result<(), Error> {
    let method: magnus::Value = ruby.class_thread().funcall("instance_method", (ruby.sym_new("name"),))?;
    ruby.gc_register_mark_object(method);
    NAME_METHOD.get_or_init(|| method.as_raw());
    Ok(())
}

/// A thread whose object stays alive for `'a`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Thread<'a>(pub(super) VALUE, PhantomData<&'a ()>);

impl<'a> Thread<'a> {
    /// # Safety
    /// `value` is a Thread that is neither collected nor moved during `'a`.
    pub(super) unsafe fn from_raw(value: VALUE) -> Self {
        Self(value, PhantomData)
    }

    pub fn of(thread: &'a magnus::Thread) -> Self {
        Self(thread.as_raw(), PhantomData)
    }

    pub fn current(_: &'a Gvl) -> Self {
        // SAFETY: the holder of a GVL is a Ruby thread.
        Self(unsafe { rb_sys::rb_thread_current() }, PhantomData)
    }

    /// The VM does not move a living thread.
    pub fn address(self) -> u64 {
        self.0
    }

    /// Of the calling thread's Ractor.
    pub fn is_main(self) -> bool {
        // SAFETY: it reads a field of the calling thread's Ractor.
        self.0 == unsafe { rb_sys::rb_thread_main() }
    }

    /// For the calling thread, with no call into Ruby: the kernel's 15 bytes of its name.
    pub fn short_name(self) -> String {
        if self.is_main() { "main".into() } else { crate::os::thread_name() }
    }

    /// Through `Thread#name` as it was when we were loaded. Like any call it can switch threads and
    /// raise an interrupt, so it is not for a job.
    pub fn name(self, _: Safepoint) -> Result<Option<String>, Error> {
        let Some(&method) = NAME_METHOD.get() else { return Ok(None) };
        // SAFETY: the method is registered with the collector, and what raises is under `protect`.
        unsafe {
            let name = protect(|| {
                rb_sys::rb_funcallv(method, rb_sys::rb_intern(c"bind_call".as_ptr()), 1, &raw const self.0)
            })?;
            Ok(super::names::text(name).or_else(|| self.is_main().then(|| "main".into())))
        }
    }

    /// For a thread whose block has ended. An interrupt that comes now has nothing left to stop.
    pub fn last_name(self, at: Safepoint) -> Option<String> {
        (!self.is_interrupted()).then(|| self.name(at).ok().flatten())?
    }

    /// True from when another thread wakes or interrupts this one until it notices. A timeout and
    /// the kernel both wake a thread without this.
    pub fn is_interrupted(self) -> bool {
        // SAFETY: it reads one word of a live thread, as the VM itself does without the GVL.
        unsafe { rb_sys::rb_thread_interrupted(self.0) != 0 }
    }
}

/// A process has only eight thread-specific keys, so there is one slot, in a static.
pub struct ThreadSlot<T> {
    key: OnceLock<rb_sys::rb_internal_thread_specific_key_t>,
    values: PhantomData<T>,
}

impl<T: Default + Send + Sync> ThreadSlot<T> {
    pub const fn new() -> Self {
        Self { key: OnceLock::new(), values: PhantomData }
    }

    /// Takes no lock, and needs no GVL.
    pub fn get<'a>(&self, thread: Thread<'a>) -> Option<&'a T> {
        // SAFETY: the key holds null or a `T` that lives as long as the thread's object.
        unsafe { rb_sys::rb_internal_thread_specific_get(thread.0, *self.key.get()?).cast::<T>().as_ref() }
    }

    /// Fails for a frozen thread, and where Ractors were started before the first use.
    pub fn get_or_create<'a>(&self, _: Safepoint, thread: Thread<'a>) -> Result<&'a T, Error> {
        unsafe extern "C" fn free<T>(value: *mut c_void) {
            // SAFETY: it is the box below, and its thread's object is being collected with it.
            drop(unsafe { Box::from_raw(value.cast::<T>()) });
        }
        if let Some(value) = self.get(thread) {
            return Ok(value);
        }
        protect(|| {
            // SAFETY: at a safepoint we may allocate, and what raises is under `protect`. The keys
            // have no destructor, so a hidden object owns the value. An instance variable with no
            // `@`, which Ruby code cannot see or remove, ties that object's life to the thread's.
            unsafe {
                let key = self.key.get().copied().unwrap_or_else(|| rb_sys::rb_internal_thread_specific_key_create());
                let key = *self.key.get_or_init(|| key);
                let value = Box::into_raw(Box::<T>::default()).cast();
                let owner = rb_sys::rb_data_object_wrap(0, value, None, Some(free::<T>));
                rb_sys::rb_ivar_set(thread.0, rb_sys::rb_intern(c"corkscrews".as_ptr()), owner);
                rb_sys::rb_internal_thread_specific_set(thread.0, key, value);
                owner
            }
        })?;
        Ok(self.get(thread).expect("the value was just set"))
    }
}
