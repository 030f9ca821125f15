//! Asks the collector what its marking has left of an object.

use std::alloc::{Layout, alloc_zeroed};
use std::ptr::NonNull;

use corkscrews_core::runtime::addresses::{Addresses, Fate};
use magnus::rb_sys::protect;
use magnus::{Module, RHash, Ruby};
use rb_sys::{ID, VALUE};

use crate::os;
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
        // SAFETY: the functions have these types, and zeroes are a page. The VM allocates names when it is
        // first asked, so that happens here, about a live object.
        unsafe {
            let metadata = || os::function(c"rb_gc_object_metadata").map(Ask::Metadata);
            let ask = os::function(c"rb_obj_gc_flags").map(Ask::Flags).or_else(metadata)?;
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

    /// Lets go of those that the marking has found dead.
    ///
    /// # Safety
    /// A marking is ending, none of the objects has been freed, and the caller holds the only Ractor's GVL.
    pub unsafe fn sift(&mut self, objects: &mut Addresses) {
        // SAFETY: passed on to the caller. The list is static, and gets back what it had.
        unsafe {
            let list = self.list as *mut [u64; 2];
            let before = entries(list).to_vec();
            objects.sift(|object| self.fate(object));
            before.into_iter().enumerate().for_each(|(place, entry)| *list.add(place) = entry);
        }
    }

    /// # Safety
    /// `object` has not been freed, and the caller holds the only Ractor's GVL.
    unsafe fn fate(&mut self, object: VALUE) -> Fate {
        let mut names = [0; MOST_FLAGS];
        // SAFETY: the object's page is mapped. The VM reads its bitmaps, and a slot of zeroes, which has no id.
        unsafe {
            self.stand_in.0[0] = *((object - object % PAGE) as *const u64);
            let slot = self.stand_in.0.as_ptr() as u64 + object % PAGE;
            match self.ask {
                Ask::Flags(ask) => _ = ask(slot, names.as_mut_ptr(), MOST_FLAGS),
                Ask::Metadata(ask) => {
                    let list = ask(slot);
                    names.iter_mut().zip(entries(list)).for_each(|(place, [name, _])| *place = *name);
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
/// `list` is null or the VM's, which is not asked again during `'a`.
unsafe fn entries<'a>(list: *const [u64; 2]) -> &'a [[u64; 2]] {
    if list.is_null() {
        return &[];
    }
    // SAFETY: the count stops at the entry that ends the list.
    unsafe { std::slice::from_raw_parts(list, 1 + (0..).take_while(|place| (*list.add(*place))[0] != 0).count()) }
}
