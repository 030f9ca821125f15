//! Proof of holding the main Ractor's GVL, and state that it guards.

use std::cell::RefCell;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use magnus::Ruby;

use super::guard::contain;

/// A Ractor-local key that only the main Ractor has a value for.
static MAIN_RACTOR: AtomicPtr<rb_sys::rb_ractor_local_key_struct> = AtomicPtr::new(ptr::null_mut());

/// The thread holds the main Ractor's GVL. It may be inside the scheduler or the collector, where
/// it must neither allocate a Ruby object nor block.
#[derive(Clone, Copy)]
pub struct Gvl(PhantomData<*const ()>);

/// The thread holds that GVL at a point where it may allocate, and release it.
#[derive(Clone, Copy)]
pub struct Safepoint(Gvl);

pub(super) fn note_main_ractor(_: &Ruby) {
    const UNMARKED: &rb_sys::rb_ractor_local_storage_type =
        &rb_sys::rb_ractor_local_storage_type { mark: None, free: None };
    // SAFETY: extensions load in the main Ractor. The type is static, and the value is never followed.
    unsafe {
        let key = rb_sys::rb_ractor_local_storage_ptr_newkey(UNMARKED);
        rb_sys::rb_ractor_local_storage_ptr_set(key, ptr::dangling_mut());
        MAIN_RACTOR.store(key, Ordering::Release);
    }
}

impl Gvl {
    /// # Safety
    /// The caller holds the main Ractor's GVL for as long as it uses the proof.
    pub(super) unsafe fn assume() -> Self {
        Self(PhantomData)
    }

    /// `None` in other Ractors.
    ///
    /// # Safety
    /// The caller is a running Ruby thread.
    pub(super) unsafe fn if_main_ractor() -> Option<Self> {
        // SAFETY: a running Ruby thread has a Ractor, and the key was made when we were loaded.
        let mark = unsafe { rb_sys::rb_ractor_local_storage_ptr(MAIN_RACTOR.load(Ordering::Acquire)) };
        (!mark.is_null()).then_some(Self(PhantomData))
    }
}

impl Safepoint {
    /// `None` in other Ractors.
    pub fn of(_: &Ruby) -> Option<Self> {
        // SAFETY: a `Ruby` exists only on a running Ruby thread, where it may allocate.
        unsafe { Self::if_main_ractor() }
    }

    /// # Safety
    /// The caller is a running Ruby thread, outside the scheduler and the collector.
    pub(super) unsafe fn if_main_ractor() -> Option<Self> {
        // SAFETY: passed on to the caller.
        unsafe { Gvl::if_main_ractor() }.map(Self)
    }

    /// # Safety
    /// The caller is a running thread of the main Ractor, outside the scheduler and the collector.
    pub(super) unsafe fn assume() -> Self {
        Self(Gvl(PhantomData))
    }

    pub fn gvl(self) -> Gvl {
        self.0
    }
}

pub struct GvlCell<T>(RefCell<T>);

// SAFETY: every access needs a `Gvl`, so one thread at a time reaches the cell, in the order of
// the scheduler's lock. Should a thread lose the GVL in mid-borrow, the `RefCell` refuses the rest.
unsafe impl<T: Send> Sync for GvlCell<T> {}

impl<T> GvlCell<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    pub fn into_inner(self) -> T {
        self.0.into_inner()
    }

    /// `None` when the cell is in use further up the stack.
    #[inline(always)]
    pub fn with<R>(&self, _: Gvl, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.0.try_borrow_mut().ok().map(|mut value| work(&mut value))
    }

    /// The same, without the stores that mark the cell as in use.
    ///
    /// # Safety
    /// `work` neither reaches the cell nor gives the GVL up.
    #[inline(always)]
    pub(super) unsafe fn with_unmarked<R>(&self, _: Gvl, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let is_free = self.0.try_borrow_mut().is_ok();
        // SAFETY: nothing has borrowed it, and nothing does meanwhile.
        is_free.then(|| work(unsafe { &mut *self.0.as_ptr() }))
    }
}

/// Runs `work` without the GVL. Its argument turns true when the thread is interrupted. Returns
/// false if the VM declined, because an interrupt was pending already.
///
/// Unlike `rb_thread_call_without_gvl`, this leaves interrupts pending. One raised inside a
/// postponed job would be lost.
pub fn without_gvl<F: FnOnce(&AtomicBool) + Send>(_: Safepoint, work: F) -> bool {
    unsafe extern "C" fn run<F: FnOnce(&AtomicBool)>(call: *mut c_void) -> *mut c_void {
        // SAFETY: it is the pair below, which nothing else uses during the call.
        let (work, interrupted) = unsafe { &mut *call.cast::<(Option<F>, &AtomicBool)>() };
        contain(|| work.take().into_iter().for_each(|work| work(interrupted)));
        ptr::null_mut()
    }
    unsafe extern "C" fn interrupt(flag: *mut c_void) {
        // SAFETY: the VM unregisters this function, under a lock, before the flag goes out of scope.
        unsafe { &*flag.cast::<AtomicBool>() }.store(true, Ordering::Relaxed);
    }
    let interrupted = AtomicBool::new(false);
    let mut call = (Some(work), &interrupted);
    let flag = (&raw const interrupted).cast_mut().cast();
    // SAFETY: both pointers outlive the call, and `Send` keeps any proof of the GVL out of `work`.
    unsafe { rb_sys::rb_thread_call_without_gvl2(Some(run::<F>), (&raw mut call).cast(), Some(interrupt), flag) };
    call.0.is_none()
}

/// It must use nothing of the VM's, which is being destroyed.
pub trait AtVmExit {
    fn run(gvl: Gvl);
}

pub fn after_last_ruby_code<T: AtVmExit>(_: Safepoint) {
    unsafe extern "C" fn run<T: AtVmExit>(_: *mut rb_sys::ruby_vm_t) {
        // SAFETY: every other Ruby thread has ended.
        contain(|| T::run(unsafe { Gvl::assume() }));
    }
    // SAFETY: the callback is static.
    unsafe { rb_sys::ruby_vm_at_exit(Some(run::<T>)) };
}
