//! Hashes of objects, made without calling any of the program's methods.

use std::ffi::{CStr, c_int};
use std::hash::{Hash, Hasher};

use magnus::rb_sys::AsRawValue;
use magnus::{RArray, Value};
use rb_sys::ruby_special_consts::{RUBY_Qfalse as Qfalse, RUBY_Qnil as Qnil};
use rb_sys::ruby_value_type::*;
use rb_sys::{RB_TYPE, RB_TYPE_P, VALUE};
use rustc_hash::FxHasher;

use super::{Safepoint, names};

const DEEPEST: u32 = 5;
/// Of an object's variables, and of a container's items when only its state matters.
const MOST_FIELDS: usize = 96;
const MOST_DEFERRED: usize = 64;
const LAST_ITEMS: usize = 8;
/// A plain object with more parts than this goes by its identity.
const SMALL_OBJECT: i64 = 64;
const BYTES_PER_PART: usize = 256;

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// Equal values hash alike, as do two copies of one record.
    Value,
    /// It differs once the object has changed. It is compared only within one call.
    State,
}

pub struct Fingerprinter {
    purpose: Purpose,
    hasher: FxHasher,
    /// How many more parts it may look at.
    budget: i64,
    /// Classes whose `hash` is written in C, and calls nothing else.
    values: VALUE,
    /// Objects of those. A call could switch threads, which must not happen in the middle of a hash's pairs.
    deferred: (usize, [VALUE; MOST_DEFERRED]),
}

impl Fingerprinter {
    /// One that has more than `budget` parts goes by its identity.
    pub fn value(_: Safepoint, object: Value, values: RArray, budget: i64) -> Result<u64, magnus::Error> {
        let mut it = Self { budget, ..Self::new(Purpose::Value, values.as_raw()) };
        // SAFETY: it is a live object, and a safepoint may allocate.
        unsafe { it.add_or_identity(object.as_raw(), 0, budget) };
        for &object in &it.deferred.1[..it.deferred.0] {
            // SAFETY: it is on the machine's stack.
            it.hasher.write_u64(magnus::rb_sys::protect(|| unsafe { rb_sys::rb_hash(object) })?);
        }
        Ok(std::hint::black_box(&it).hasher.finish())
    }

    fn new(purpose: Purpose, values: VALUE) -> Self {
        Self { purpose, hasher: FxHasher::default(), budget: 0, values, deferred: (0, [Qnil as VALUE; MOST_DEFERRED]) }
    }

    pub fn state(_: Safepoint, objects: &[Value]) -> u64 {
        let mut it = Self::new(Purpose::State, Qnil as VALUE);
        for object in objects {
            it.budget = 4 * MOST_FIELDS as i64;
            // SAFETY: as above.
            unsafe { it.add(object.as_raw(), DEEPEST - 3) };
        }
        it.hasher.finish()
    }

    pub fn identity(_: Safepoint, object: Value) -> u64 {
        // SAFETY: as above.
        unsafe { identity(object.as_raw()) }
    }

    /// # Safety
    /// For this and the rest: the object is live, and the caller may allocate. Every object in hand
    /// is on the machine's stack, so that a collection leaves it in place.
    unsafe fn add_or_identity(&mut self, object: VALUE, depth: u32, budget: i64) {
        let (before, outer) = ((self.hasher.clone(), self.deferred.0), self.budget);
        self.budget = budget.min(outer);
        let allowed = self.budget;
        // SAFETY: passed on to the caller.
        unsafe {
            self.add_parts(object, depth);
            if self.budget < 0 {
                (self.hasher, self.deferred.0) = before;
                self.hasher.write_u64(identity(object));
            }
        }
        self.budget = outer - (allowed - self.budget.max(0));
    }

    unsafe fn add(&mut self, object: VALUE, depth: u32) {
        // SAFETY: passed on to the caller.
        unsafe {
            match self.purpose == Purpose::Value && RB_TYPE_P(object, RUBY_T_OBJECT) {
                true => self.add_or_identity(object, depth, self.budget.min(SMALL_OBJECT)),
                false => self.add_parts(object, depth),
            }
        }
    }

    unsafe fn add_parts(&mut self, object: VALUE, depth: u32) {
        self.budget -= 1;
        // SAFETY: each call is made only for the type that it takes.
        unsafe {
            let kind = RB_TYPE(object);
            self.hasher.write_u32(kind as u32);
            match kind {
                _ if self.budget < 0 => {}
                RUBY_T_SYMBOL => self.add_bytes(names::bytes(rb_sys::rb_sym2str(object))),
                _ if rb_sys::SPECIAL_CONST_P(object) => self.hasher.write_u64(object),
                RUBY_T_STRING => self.add_bytes(names::bytes(object)),
                RUBY_T_FLOAT => self.hasher.write_u64(rb_sys::rb_float_value(object).to_bits()),
                _ if depth >= DEEPEST => self.add_identity(object),
                RUBY_T_BIGNUM => self.add_parts(rb_sys::rb_big2str(object, 16), depth),
                RUBY_T_RATIONAL => [rb_sys::rb_rational_num(object), rb_sys::rb_rational_den(object)]
                    .into_iter()
                    .for_each(|it| self.add(it, depth)),
                RUBY_T_ARRAY => self.add_items(
                    rb_sys::RARRAY_LEN(object) as usize,
                    |at| rb_sys::rb_ary_entry(object, at as _),
                    depth,
                ),
                RUBY_T_STRUCT => {
                    let length = rb_sys::rb_num2long(rb_sys::rb_struct_size(object)) as usize;
                    self.add_items(length, |at| rb_sys::rb_struct_aref(object, rb_sys::rb_int2inum(at as _)), depth);
                }
                RUBY_T_HASH => self.add_hash(object, depth),
                RUBY_T_OBJECT => self.add_object(object, depth),
                RUBY_T_CLASS | RUBY_T_MODULE if self.purpose == Purpose::State => self.add_fields(object, depth),
                _ if self.deferred.0 < MOST_DEFERRED && self.is_value(object) => {
                    self.deferred.1[self.deferred.0] = object;
                    self.deferred.0 += 1;
                }
                _ => self.add_identity(object),
            }
        }
    }

    unsafe fn add_identity(&mut self, object: VALUE) {
        // SAFETY: passed on to the caller.
        self.hasher.write_u64(if self.purpose == Purpose::Value { unsafe { identity(object) } } else { object });
    }

    fn add_bytes(&mut self, bytes: &[u8]) {
        let start = if self.purpose == Purpose::State { bytes.len().saturating_sub(BYTES_PER_PART) } else { 0 };
        self.budget -= ((bytes.len() - start) / BYTES_PER_PART) as i64;
        if self.budget >= 0 {
            (bytes.len(), &bytes[start..]).hash(&mut self.hasher);
        }
    }

    unsafe fn add_items(&mut self, length: usize, item: impl Fn(usize) -> VALUE, depth: u32) {
        self.hasher.write_usize(length);
        for at in if self.purpose == Purpose::State { length.saturating_sub(LAST_ITEMS) } else { 0 }..length {
            if self.budget < 0 {
                return;
            }
            // SAFETY: passed on to the caller.
            unsafe { self.add(item(at), depth + 1) };
        }
    }

    unsafe fn add_hash(&mut self, hash: VALUE, depth: u32) {
        // SAFETY: passed on to the caller.
        unsafe {
            self.hasher.write_usize(rb_sys::rb_hash_size_num(hash) as usize);
            let mut left = if self.purpose == Purpose::State { MOST_FIELDS / 3 } else { usize::MAX };
            each_pair(hash, |key, value| {
                [key, value].into_iter().for_each(|it| self.add(it, depth + 1));
                left -= 1;
                self.budget >= 0 && left > 0
            });
        }
    }

    unsafe fn add_object(&mut self, object: VALUE, depth: u32) {
        // SAFETY: passed on to the caller.
        unsafe {
            let class = rb_sys::rb_obj_class(object);
            match record_id(object) {
                // A record keeps what it has been asked for, which is no change.
                Some(id) => [class, id].into_iter().for_each(|it| self.add_parts(it, DEEPEST)),
                // A relation is a question that has yet to be asked.
                None if field(object, c"@predicate_builder") != Qnil as VALUE => self.add_identity(object),
                None => {
                    self.add_identity(class);
                    self.add_fields(object, depth);
                }
            }
        }
    }

    unsafe fn add_fields(&mut self, object: VALUE, depth: u32) {
        type Fields = (usize, [VALUE; MOST_FIELDS]);
        unsafe extern "C" fn keep(_: rb_sys::ID, value: VALUE, fields: rb_sys::st_data_t) -> c_int {
            // SAFETY: it is the pointer from below.
            let (count, values) = unsafe { &mut *(fields as *mut Fields) };
            // The VM keeps things of its own among a class's variables.
            // SAFETY: the value is live.
            let is_hidden = unsafe {
                !rb_sys::SPECIAL_CONST_P(value)
                    && (RB_TYPE_P(value, RUBY_T_IMEMO) || (*(value as *const rb_sys::RBasic)).klass == 0)
            };
            values[*count] = if is_hidden { Qnil as VALUE } else { value };
            *count += 1;
            (*count == MOST_FIELDS).into()
        }
        let mut fields: Fields = (0, [Qnil as VALUE; MOST_FIELDS]);
        // SAFETY: the callback only copies, so the object stays as it is meanwhile.
        unsafe {
            rb_sys::rb_ivar_foreach(object, Some(keep), (&raw mut fields) as _);
            fields.1[..fields.0].iter().for_each(|value| self.add(*value, depth + 1));
        }
        std::hint::black_box(&fields);
    }

    unsafe fn is_value(&self, object: VALUE) -> bool {
        // SAFETY: `values` is an array for this purpose.
        unsafe {
            let class = (*(object as *const rb_sys::RBasic)).klass;
            self.purpose == Purpose::Value
                && (0..rb_sys::RARRAY_LEN(self.values)).any(|at| rb_sys::rb_ary_entry(self.values, at) == class)
        }
    }
}

/// An address is used again once its object has gone, and an id never is.
unsafe fn identity(object: VALUE) -> u64 {
    // SAFETY: passed on to the caller.
    unsafe { if rb_sys::SPECIAL_CONST_P(object) { object } else { rb_sys::rb_obj_id(object) } }
}

/// Nil unless it is a plain object that has one.
unsafe fn field(object: VALUE, name: &CStr) -> VALUE {
    // SAFETY: passed on to the caller.
    unsafe {
        if RB_TYPE_P(object, RUBY_T_OBJECT) {
            rb_sys::rb_attr_get(object, rb_sys::rb_intern(name.as_ptr()))
        } else {
            Qnil as VALUE
        }
    }
}

/// It stops when `each` returns false. Anything but a hash has no pairs.
unsafe fn each_pair(hash: VALUE, mut each: impl FnMut(VALUE, VALUE) -> bool) {
    unsafe extern "C" fn call(key: VALUE, value: VALUE, each: VALUE) -> c_int {
        // SAFETY: it is the pointer from below.
        let each = unsafe { &mut *(each as *mut &mut dyn FnMut(VALUE, VALUE) -> bool) };
        (!each(key, value)).into()
    }
    let mut each: &mut dyn FnMut(VALUE, VALUE) -> bool = &mut each;
    // SAFETY: the closure outlives the call.
    unsafe {
        if RB_TYPE_P(hash, RUBY_T_HASH) {
            rb_sys::rb_hash_foreach(hash, Some(call), (&raw mut each) as VALUE);
        }
    }
}

/// Of a saved Active Record object, as the database gave it.
unsafe fn record_id(object: VALUE) -> Option<VALUE> {
    // SAFETY: passed on to the caller.
    unsafe {
        let id_in = |hash| {
            let mut found = None;
            each_pair(hash, |key, value| {
                found = (RB_TYPE_P(key, RUBY_T_STRING) && names::bytes(key) == b"id").then_some(value);
                found.is_none()
            });
            found
        };
        let attributes = (field(object, c"@new_record") == Qfalse as VALUE).then(|| field(object, c"@attributes"))?;
        let (values, kept) = (field(attributes, c"@values"), field(attributes, c"@attributes"));
        let in_row = || {
            let (at, row) = (id_in(field(values, c"@column_indexes"))?, field(values, c"@row"));
            (rb_sys::FIXNUM_P(at) && RB_TYPE_P(row, RUBY_T_ARRAY))
                .then(|| rb_sys::rb_ary_entry(row, rb_sys::rb_num2long(at)))
        };
        id_in(values).or_else(in_row).or_else(|| Some(field(id_in(kept)?, c"@value_before_type_cast")))
    }
}

/// The value of a global variable, which Ruby itself has no way to read by name.
pub fn global(ruby: &magnus::Ruby, name: magnus::Symbol) -> Result<Value, magnus::Error> {
    let Ok(name) = std::ffi::CString::new(name.name()?.as_bytes()) else {
        return Ok(magnus::IntoValue::into_value_with((), ruby));
    };
    // SAFETY: it is given a C string, and returns a live object.
    magnus::rb_sys::protect(|| unsafe { rb_sys::rb_gv_get(name.as_ptr()) })
        .map(|it| unsafe { magnus::rb_sys::FromRawValue::from_raw(it) })
}
