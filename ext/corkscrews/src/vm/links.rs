//! Hears of joins and of pushes to queues, which the scheduler shows only when somebody had to wait.
//!
//! These methods are written in C, so no trace point can single them out. Each keeps its definition,
//! and only the function that it calls is exchanged, so Ruby sees no change and a backtrace no frame.

use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use magnus::rb_sys::AsRawValue;
use magnus::value::ReprValue;
use magnus::{Module, RClass, Ruby};
use rb_sys::VALUE;

use super::code::{definition, is_method_entry};
use super::control::{Definition, Layout};
use super::guard::contain;
use super::gvl::Gvl;
use super::holders::references;
use super::threads::Thread;

pub trait LinkObserver {
    /// The calling thread goes on, because that one has ended.
    fn joined(gvl: Gvl, thread: Thread);
    fn pushed(gvl: Gvl, queue: u64);
}

/// Each is a class, a method, and the arity of its function.
const METHODS: [(&str, &str, c_int); 3] = [("Thread", "join", -1), ("Thread", "value", 0), ("Queue", "push", 1)];
const IN_C: u8 = 1;

/// JIT code can go on calling a stand-in, so these are kept for good.
static ORIGINALS: [AtomicUsize; METHODS.len()] = [const { AtomicUsize::new(0) }; METHODS.len()];

/// `rb_method_cfunc_t`.
#[repr(C)]
struct Function {
    address: AtomicUsize,
    invoker: usize,
    arity: c_int,
}

/// The functions that can be exchanged, each with its place in `METHODS`.
pub struct Linkable(Vec<(&'static Function, usize)>);

/// Dropping it puts them back.
pub struct Links(Vec<(&'static Function, usize)>);

impl Linkable {
    /// A method that the program has replaced is left alone. It calls Ruby, so it is not for a job.
    pub fn find(ruby: &Ruby) -> Self {
        let find = |place: usize| {
            let function = function_of(ruby, METHODS[place])?;
            let original = function.address.load(Relaxed);
            let first = ORIGINALS[place].compare_exchange(0, original, Relaxed, Relaxed).unwrap_or_else(|it| it);
            [0, original].contains(&first).then_some((function, place))
        };
        Self((0..METHODS.len()).filter_map(find).collect())
    }

    pub fn watch<O: LinkObserver>(&self) -> Links {
        let stand_ins = [join::<O> as *const (), value::<O> as *const (), push::<O> as *const ()];
        self.0.iter().for_each(|(function, place)| function.address.store(stand_ins[*place] as usize, Relaxed));
        Links(self.0.clone())
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        self.0.iter().for_each(|(function, place)| function.address.store(ORIGINALS[*place].load(Relaxed), Relaxed));
    }
}

/// The method's object is kept for good, and with it the definition.
fn function_of(ruby: &Ruby, (class, name, arity): (&str, &str, c_int)) -> Option<&'static Function> {
    let class: RClass = Layout::get().and_then(|_| ruby.class_object().const_get(class).ok())?;
    let method: magnus::Value = class.funcall("instance_method", (ruby.sym_new(name),)).ok()?;
    let mut entry = 0;
    // SAFETY: the entry is alive, and the body of a definition of this kind is such a function.
    unsafe {
        references(method.as_raw(), |object| entry = if is_method_entry(object) { object } else { entry });
        let definition: &Definition = definition(entry).filter(|it| it.kind & 0xf == IN_C)?;
        let function = &*(&raw const definition.body).cast::<Function>();
        (function.arity == arity && definition.original_name == rb_sys::rb_sym2id(ruby.sym_new(name).as_raw()))
            .then(|| ruby.gc_register_mark_object(method))?;
        Some(function)
    }
}

// SAFETY, for all three: the original has this type, and gets what it would have got. It may jump
// out through these frames, which own nothing.
unsafe extern "C" fn join<O: LinkObserver>(count: c_int, arguments: *const VALUE, thread: VALUE) -> VALUE {
    type Join = unsafe extern "C" fn(c_int, *const VALUE, VALUE) -> VALUE;
    // SAFETY: as above.
    let result = unsafe { std::mem::transmute::<usize, Join>(ORIGINALS[0].load(Relaxed))(count, arguments, thread) };
    if result == thread {
        // SAFETY: the receiver is a Thread, and its caller's frame holds it.
        tell(|gvl| O::joined(gvl, unsafe { Thread::from_raw(thread) }));
    }
    result
}

unsafe extern "C" fn value<O: LinkObserver>(thread: VALUE) -> VALUE {
    type Value = unsafe extern "C" fn(VALUE) -> VALUE;
    // SAFETY: as above.
    let result = unsafe { std::mem::transmute::<usize, Value>(ORIGINALS[1].load(Relaxed))(thread) };
    // SAFETY: as in `join`.
    tell(|gvl| O::joined(gvl, unsafe { Thread::from_raw(thread) }));
    result
}

unsafe extern "C" fn push<O: LinkObserver>(queue: VALUE, item: VALUE) -> VALUE {
    type Push = unsafe extern "C" fn(VALUE, VALUE) -> VALUE;
    // SAFETY: as above.
    let result = unsafe { std::mem::transmute::<usize, Push>(ORIGINALS[2].load(Relaxed))(queue, item) };
    tell(|gvl| O::pushed(gvl, queue));
    result
}

fn tell(observer: impl FnOnce(Gvl)) {
    // SAFETY: a method runs on a Ruby thread.
    contain(|| _ = unsafe { Gvl::if_main_ractor() }.map(observer));
}
