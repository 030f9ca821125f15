//! Asks the collector what its marking has left of an object.

use std::alloc::{Layout, alloc_zeroed};
use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

use corkscrews_core::runtime::addresses::Fate;
use magnus::rb_sys::protect;
use magnus::{Module, RHash, Ruby};
use rb_sys::{ID, VALUE};

use crate::vm::gvl::Safepoint;

const PAGE: u64 = 1 << 16;
const MOST_FLAGS: usize = 16;

/// A page of the heap begins with a pointer to its bitmaps, which go by an object's place in the page.
#[repr(C, align(65536))]
struct Page([u64; PAGE as usize / 8]);

/// Ruby 4.0 replaced the first with the second, whose list of names and values ends with the name 0.
enum Ask {
    Flags(unsafe extern "C" fn(VALUE, *mut ID, usize) -> usize),
    Metadata(unsafe extern "C" fn(VALUE) -> *mut [u64; 2]),
}

pub(super) struct Marks {
    ask: Ask,
    marked: ID,
    uncollectible: ID,
    /// An empty page, for the VM to be asked about in the place of the real one. Given a dead object
    /// itself, Ruby 4.0 would look up its id, and keep it in a cache.
    stand_in: Box<Page>,
    /// The address of the VM's one list of metadata, or 0. `ObjectSpace.dump` can collect while it reads that.
    list: u64,
}

impl Marks {
    /// `None` where the pages are not as expected. The collector must be the default one.
    pub fn new(_: Safepoint) -> Option<Self> {
        let ruby = Ruby::get().ok()?;
        let constants: RHash = ruby.module_gc().const_get("INTERNAL_CONSTANTS").ok()?;
        constants.lookup::<_, u64>(ruby.sym_new("HEAP_PAGE_SIZE")).ok().filter(|size| *size == PAGE)?;
        // SAFETY: the functions have these types, a null pointer becomes `None`, and zeroes are a page. The
        // VM allocates names when it is first asked, so that happens here, about a live object.
        unsafe {
            let find = |name: &CStr| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
            let flags = std::mem::transmute::<*mut c_void, Option<_>>(find(c"rb_obj_gc_flags"));
            let metadata = std::mem::transmute::<*mut c_void, Option<_>>(find(c"rb_gc_object_metadata"));
            let ask = flags.map(Ask::Flags).or(metadata.map(Ask::Metadata))?;
            let stand_in = Box::from_raw(NonNull::new(alloc_zeroed(Layout::new::<Page>()))?.as_ptr().cast());
            let mut marks = Self { ask, marked: 0, uncollectible: 0, stand_in, list: 0 };
            protect(|| {
                [marks.marked, marks.uncollectible] =
                    [c"marked", c"uncollectible"].map(|name| rb_sys::rb_intern(name.as_ptr()));
                marks.fate(rb_sys::rb_cObject);
                rb_sys::Qnil.into()
            })
            .ok()?;
            Some(marks)
        }
    }

    /// It means something only as a marking ends.
    ///
    /// # Safety
    /// `object` has not been freed, and the caller holds the only Ractor's GVL.
    pub unsafe fn fate(&mut self, object: VALUE) -> Fate {
        let mut names = [0; MOST_FLAGS];
        // SAFETY: the object's page is mapped. The VM reads its bitmaps, and a slot of zeroes, which has no id.
        unsafe {
            self.stand_in.0[0] = *((object - object % PAGE) as *const u64);
            let slot = self.stand_in.0.as_ptr() as u64 + object % PAGE;
            match self.ask {
                Ask::Flags(ask) => _ = ask(slot, names.as_mut_ptr(), MOST_FLAGS),
                Ask::Metadata(ask) => {
                    let before = entries(self.list as *const _);
                    let list = ask(slot);
                    names.iter_mut().zip(entries(list)).for_each(|(place, [name, _])| *place = name);
                    list.copy_from(before.as_ptr(), before.len());
                    self.list = list as u64;
                }
            }
        }
        match (names.contains(&self.marked), names.contains(&self.uncollectible)) {
            (false, _) => Fate::Dead,
            (true, false) => Fate::Young,
            (true, true) => Fate::Old,
        }
    }
}

/// With the one that ends it.
///
/// # Safety
/// `list` is null, or the VM's.
unsafe fn entries(list: *const [u64; 2]) -> Vec<[u64; 2]> {
    let mut entries = Vec::<[u64; 2]>::new();
    while !list.is_null() && !matches!(entries.last(), Some([0, _])) {
        // SAFETY: no entry so far has ended the list.
        entries.push(unsafe { *list.add(entries.len()) });
    }
    entries
}
