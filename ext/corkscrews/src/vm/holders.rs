//! Finds a shortest path that keeps an object alive. It names classes and variables, never contents.

use std::collections::VecDeque;
use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use magnus::rb_sys::protect;
use rb_sys::ruby_value_type::{RUBY_T_CLASS, RUBY_T_MODULE, RUBY_T_OBJECT};
use rb_sys::{ID, VALUE};
use rustc_hash::FxHashMap;

use super::collector::Class;
use super::guard::contain;
use super::gvl::Safepoint;
use super::names::{class_name, text};
use super::pins::Pins;
use super::weak::{IsGarbage, WeakTable};
use crate::os::system;

/// The search gives up once it holds this share of the process's memory, or this much if that is more.
const SHARE_OF_MEMORY: u64 = 10;
const LEAST_MEMORY: u64 = 8 << 20;
const MOST_STEPS: usize = 12;
/// The parent of a root.
const NONE: u32 = u32::MAX;

/// Breadth first. Nothing allocates meanwhile, so no object dies or moves.
struct Search {
    /// A stale word on a machine stack can name an object that only awaits its sweep.
    is_garbage: IsGarbage,
    /// A bit for every eight bytes, by the page of 64 KB.
    met: FxHashMap<u64, Box<[u64; 128]>>,
    /// Objects that are wanted or lead on, each with its parent's place. Most do neither.
    kept: Vec<(VALUE, u32)>,
    most_kept: usize,
    queue: VecDeque<u32>,
    names: FxHashMap<VALUE, String>,
    /// Each with its place, once it is found.
    wanted: FxHashMap<VALUE, Option<u32>>,
    missing: usize,
}

/// For each of the living objects with these serial numbers that it can reach.
pub fn paths(at: Safepoint, table: &WeakTable, serials: &[u32]) -> Vec<(u32, String)> {
    let pins = Pins::new(at);
    let globals = globals(at, &pins);
    table.recover(at, false);
    let living = table.living(at.gvl(), |serial| serials.contains(&serial));
    let (met, kept, queue, names) = Default::default();
    let bytes = (system().resident_bytes() / SHARE_OF_MEMORY).max(LEAST_MEMORY) as usize;
    let (wanted, most_kept) = (living.iter().map(|it| (it.0, None)).collect(), bytes / (2 * size_of::<(VALUE, u32)>()));
    let mut search =
        Search { is_garbage: table.is_garbage, met, kept, most_kept, queue, names, wanted, missing: living.len() };
    // SAFETY: the roots are alive, and so is all that they reach. The paths are pinned before
    // naming them allocates.
    let named = unsafe {
        search.add_root(rb_sys::rb_cObject, None);
        globals.into_iter().for_each(|(name, value)| search.add_root(value, Some(name)));
        search.run();
        // A thread's stack refers to much that a constant explains better.
        let mut roots = Vec::<(String, VALUE)>::new();
        rb_objspace_reachable_objects_from_root(on_vm_root, (&raw mut roots).cast());
        roots.into_iter().for_each(|(name, root)| search.add_root(root, Some(name)));
        search.run();
        let paths: Vec<_> =
            living.into_iter().filter_map(|(object, serial)| Some((serial, search.path_to(object)?))).collect();
        pins.pin(at.gvl(), paths.iter().flat_map(|(_, path)| path.iter().copied()));
        paths.into_iter().map(|(serial, path)| (serial, describe(&path, &search.names))).collect()
    };
    pins.release(at.gvl());
    named
}

/// Those with a plain name, since reading one of the others can warn or run code.
fn globals(at: Safepoint, pins: &Pins) -> Vec<(String, VALUE)> {
    let mut found = Vec::new();
    // SAFETY: each value is pinned as soon as it is read, and what raises is under `protect`.
    quietly(|| unsafe {
        let symbols = rb_sys::rb_f_global_variables();
        pins.pin(at.gvl(), [symbols]);
        for index in 0..rb_sys::RARRAY_LEN(symbols) {
            let name = text(rb_sys::rb_sym2str(rb_sys::rb_ary_entry(symbols, index))).unwrap_or_default();
            if name.as_bytes().get(1).is_some_and(u8::is_ascii_alphabetic) && name != "$FILENAME" {
                let value = rb_sys::rb_gv_get(format!("{name}\0").as_ptr().cast());
                pins.pin(at.gvl(), [value]);
                found.push((name, value));
            }
        }
        symbols
    });
    found
}

/// # Safety
/// For all of these: each object is no object, or a slot of the heap.
impl Search {
    unsafe fn add_root(&mut self, object: VALUE, name: Option<String>) {
        // SAFETY: passed on to the caller.
        if !rb_sys::SPECIAL_CONST_P(object) && unsafe { self.meet(object, NONE) } {
            self.names.extend(name.map(|name| (object, name)));
        }
    }

    unsafe fn run(&mut self) {
        while let Some(place) = self.queue.pop_front().filter(|_| self.missing > 0 && self.kept.len() < self.most_kept)
        {
            // SAFETY: what is kept is alive.
            unsafe { references(self.kept[place as usize].0, |object| _ = self.meet(object, place)) };
        }
    }

    /// True if it is kept. A named module is a root itself, since a constant leads to it.
    unsafe fn meet(&mut self, object: VALUE, parent: u32) -> bool {
        let (page, word, bit) = bit_of(object);
        // SAFETY: passed on to the caller.
        if self.has_met(object) || self.kept.len() >= self.most_kept || unsafe { self.is_garbage.test(object) } {
            return false;
        }
        self.met.entry(page).or_insert_with(|| Box::new([0; 128]))[word] |= bit;
        let (mut leads_on, place) = (false, self.kept.len() as u32);
        // SAFETY: an object that is no garbage is alive.
        let is_named = unsafe {
            references(object, |next| leads_on |= !self.has_met(next));
            is_named_module(object)
        };
        let is_wanted = self.wanted.get_mut(&object).map(|found| *found = Some(place)).is_some();
        self.missing -= usize::from(is_wanted);
        if is_wanted || leads_on {
            self.kept.push((object, if is_named { NONE } else { parent }));
            if is_named { self.queue.push_front(place) } else { self.queue.push_back(place) }
        }
        is_wanted || leads_on
    }

    fn has_met(&self, object: VALUE) -> bool {
        let (page, word, bit) = bit_of(object);
        self.met.get(&page).is_some_and(|bits| bits[word] & bit != 0)
    }

    /// From its root.
    fn path_to(&self, object: VALUE) -> Option<Vec<VALUE>> {
        let last = self.kept.get((*self.wanted.get(&object)?)? as usize);
        let mut path: Vec<_> = std::iter::successors(last, |it| self.kept.get(it.1 as usize)).map(|it| it.0).collect();
        path.reverse();
        Some(path)
    }
}

fn bit_of(object: VALUE) -> (u64, usize, u64) {
    (object >> 16, (object >> 9) as usize % 128, 1 << ((object >> 3) % 64))
}

/// # Safety
/// `object` is alive, and `each` allocates no Ruby object.
pub(super) unsafe fn references<F: FnMut(VALUE)>(object: VALUE, mut each: F) {
    unsafe extern "C" fn call<F: FnMut(VALUE)>(object: VALUE, each: *mut c_void) {
        // SAFETY: it is the closure below.
        let _ = catch_unwind(AssertUnwindSafe(|| unsafe { (*each.cast::<F>())(object) }));
    }
    // SAFETY: passed on to the caller. The VM restores its own callback afterwards, so calls can nest.
    unsafe { rb_objspace_reachable_objects_from(object, call::<F>, (&raw mut each).cast()) };
}

unsafe extern "C" fn on_vm_root(category: *const c_char, object: VALUE, roots: *mut c_void) {
    // SAFETY: the category is a static string, and the pointer is the one that `paths` passed.
    contain(|| unsafe {
        let name = format!("the VM ({})", CStr::from_ptr(category).to_string_lossy());
        (*roots.cast::<Vec<(String, VALUE)>>()).push((name, object));
    });
}

/// # Safety
/// For these and the functions below: the objects are alive, and stay in their places.
unsafe fn is_named_module(object: VALUE) -> bool {
    // SAFETY: it reads the name that a module keeps, and allocates nothing.
    unsafe {
        matches!(rb_sys::RB_BUILTIN_TYPE(object), RUBY_T_CLASS | RUBY_T_MODULE)
            && text(rb_sys::rb_mod_name(object)).is_some_and(|name| !name.starts_with('#'))
    }
}

unsafe fn describe(path: &[VALUE], names: &FxHashMap<VALUE, String>) -> String {
    // SAFETY: passed on to the caller.
    unsafe {
        let class = |object| Class::of(object).map(|class| class.name());
        let thread = path.iter().rposition(|object| class(*object).as_deref() == Some("Thread"));
        let (start, mut steps) = match (names.get(&path[0]), thread) {
            (Some(name), Some(thread)) if !name.starts_with('$') => (thread, vec!["a thread".to_owned()]),
            (Some(name), _) => (0, vec![class(path[0]).map_or(name.clone(), |class| format!("{name} ({class})"))]),
            (None, _) => (0, Vec::new()),
        };
        for pair in path[start..].windows(2) {
            let label = if steps.is_empty() { Some(member_of(pair[0], pair[1])) } else { variable(pair[0], pair[1]) };
            steps.extend(match (label, class(pair[1])) {
                (Some(label), Some(class)) => Some(format!("{label} ({class})")),
                (label, class) => label.or(class),
            });
        }
        if steps.len() > MOST_STEPS {
            steps.splice(MOST_STEPS / 2..=steps.len() - MOST_STEPS / 2, ["…".into()]);
        }
        if steps.is_empty() { "a constant".into() } else { steps.join(" → ") }
    }
}

unsafe fn member_of(module: VALUE, member: VALUE) -> String {
    // SAFETY: passed on to the caller.
    unsafe {
        let owner = class_name(module).into_owned();
        match (variable(module, member), constant(module, member)) {
            (_, Some(name)) if module == rb_sys::rb_cObject => name,
            (_, Some(name)) => format!("{owner}::{name}"),
            (Some(name), _) => format!("{name} of {owner}"),
            _ => format!("a private constant or the code of {owner}"),
        }
    }
}

/// An instance or class variable.
unsafe fn variable(holder: VALUE, held: VALUE) -> Option<String> {
    unsafe extern "C" fn visit(id: ID, value: VALUE, search: rb_sys::st_data_t) -> i32 {
        // SAFETY: it is the pair below.
        let (held, found) = unsafe { &mut *(search as *mut (VALUE, ID)) };
        *found = if value == *held { id } else { *found };
        0
    }
    let mut search = (held, 0);
    // SAFETY: the holder has a type that keeps variables, and the pair outlives the call.
    unsafe {
        if matches!(rb_sys::RB_BUILTIN_TYPE(holder), RUBY_T_OBJECT | RUBY_T_CLASS | RUBY_T_MODULE) {
            rb_sys::rb_ivar_foreach(holder, Some(visit), &raw mut search as rb_sys::st_data_t);
        }
        let name = (search.1 != 0).then(|| rb_sys::rb_id2str(search.1)).filter(|name| *name != 0);
        text(name?).filter(|name| name.starts_with('@'))
    }
}

/// With warnings off, so that an unset global or a deprecated constant runs no code, and under `protect`.
fn quietly(work: impl FnOnce() -> VALUE) {
    // SAFETY: every caller holds the GVL, and $VERBOSE is put back.
    unsafe {
        let verbose = std::mem::replace(&mut *rb_sys::rb_ruby_verbose_ptr(), rb_sys::Qnil.into());
        let _ = protect(work);
        *rb_sys::rb_ruby_verbose_ptr() = verbose;
    }
}

/// It sets off no autoload.
unsafe fn constant(module: VALUE, member: VALUE) -> Option<String> {
    let mut found = None;
    // SAFETY: the list is on our stack, and what raises is under `protect`.
    unsafe {
        quietly(|| {
            let symbols = rb_sys::rb_mod_constants(1, [rb_sys::Qfalse.into()].as_ptr(), module);
            let ids: Vec<_> = (0..rb_sys::RARRAY_LEN(symbols))
                .map(|index| rb_sys::rb_sym2id(rb_sys::rb_ary_entry(symbols, index)))
                .collect();
            let is_loaded = |id: &ID| {
                rb_sys::NIL_P(rb_sys::rb_autoload_p(module, *id)) && rb_sys::rb_const_defined_at(module, *id) != 0
            };
            let id = ids.into_iter().filter(is_loaded).find(|id| rb_sys::rb_const_get_at(module, *id) == member);
            found = id.and_then(|id| text(rb_sys::rb_id2str(id)));
            symbols
        });
    }
    found
}

// Exported for the standard library's objspace, but in no public header.
unsafe extern "C" {
    fn rb_objspace_reachable_objects_from(
        object: VALUE,
        each: unsafe extern "C" fn(VALUE, *mut c_void),
        data: *mut c_void,
    );
    fn rb_objspace_reachable_objects_from_root(
        each: unsafe extern "C" fn(*const c_char, VALUE, *mut c_void),
        data: *mut c_void,
    );
}
