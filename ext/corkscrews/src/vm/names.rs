//! The bytes of Ruby strings and symbols, read without calling any method.

use std::borrow::Cow;

use magnus::rb_sys::{AsRawValue, FromRawValue, protect};
use magnus::{RString, Symbol, Value};
use rb_sys::VALUE;

/// `None` unless `name` is a symbol or a string. `read` must not call into Ruby.
#[inline]
pub fn with_name<R>(name: Value, read: impl FnOnce(&[u8]) -> R + Send) -> Option<R> {
    let string = match Symbol::from_value(name) {
        // SAFETY: it is a symbol, which keeps its string alive.
        Some(symbol) => unsafe { rb_sys::rb_sym2str(symbol.as_raw()) },
        None => RString::from_value(name)?.as_raw(),
    };
    // SAFETY: it is a string, and no Ruby code runs while it is borrowed.
    Some(read(unsafe { bytes(string) }))
}

/// A copy of a string, with any invalid bytes replaced. `None` for nil.
///
/// # Safety
/// `value` is a live object, and the caller holds its GVL.
pub(super) unsafe fn text(value: VALUE) -> Option<String> {
    // SAFETY: the bytes are copied at once.
    unsafe { lent_text(value) }.map(Cow::into_owned)
}

/// The same, with no copy of a valid one.
///
/// # Safety
/// As for `text`, and no Ruby object is made during `'a`.
pub(super) unsafe fn lent_text<'a>(value: VALUE) -> Option<Cow<'a, str>> {
    // SAFETY: nothing changes or moves the string meanwhile.
    unsafe {
        let is_string = rb_sys::RB_TYPE_P(value, rb_sys::ruby_value_type::RUBY_T_STRING);
        is_string.then(|| String::from_utf8_lossy(bytes(value)))
    }
}

/// # Safety
/// `string` is a String that neither changes nor moves during `'a`.
pub(super) unsafe fn bytes<'a>(string: VALUE) -> &'a [u8] {
    // SAFETY: passed on to the caller.
    unsafe { std::slice::from_raw_parts(rb_sys::RSTRING_PTR(string).cast(), rb_sys::RSTRING_LEN(string) as usize) }
}

/// As `Module#to_s` does by default, with no Ruby object made.
///
/// # Safety
/// `class` is a live class or module, and no Ruby object is made during `'a`.
pub(super) unsafe fn class_name<'a>(class: VALUE) -> Cow<'a, str> {
    // SAFETY: these read the VM's own records, and call no method.
    unsafe {
        lent_text(rb_sys::rb_mod_name(class)).unwrap_or_else(|| {
            let is_module = rb_sys::RB_TYPE_P(class, rb_sys::ruby_value_type::RUBY_T_MODULE);
            let kind = if is_module { class_name(rb_sys::rb_obj_class(class)) } else { "Class".into() };
            format!("#<{kind}:{class:#018x}>").into()
        })
    }
}

/// The parts of `Owner#name`, `Owner.name`, or for one object's own method, `#<Class>.name`.
///
/// # Safety
/// `owner` is the live class or module of a method, `name` is a symbol or nil, and no Ruby object is made during `'a`.
pub(super) unsafe fn method_name<'a>(owner: VALUE, name: VALUE) -> [Cow<'a, str>; 4] {
    use rb_sys::ruby_value_type::{RUBY_T_CLASS, RUBY_T_MODULE};
    // SAFETY: each call is made only for the type that it takes, and none calls a method.
    unsafe {
        let is_owner = |value| rb_sys::RB_TYPE_P(value, RUBY_T_CLASS) || rb_sys::RB_TYPE_P(value, RUBY_T_MODULE);
        let (before, class, after) = match owner {
            _ if !is_owner(owner) => Default::default(),
            _ if rb_sys::RB_TYPE_P(owner, RUBY_T_MODULE) || rb_sys::rb_class_real(owner) == owner => {
                ("", class_name(owner), "#")
            }
            _ => match rb_sys::rb_class_attached_object(owner) {
                object if is_owner(object) => ("", class_name(object), "."),
                _ => ("#<", class_name(rb_sys::rb_class_real(owner)), ">."),
            },
        };
        let name = (!rb_sys::NIL_P(name)).then(|| lent_text(rb_sys::rb_sym2str(name))).flatten();
        [before.into(), class, after.into(), name.unwrap_or_default()]
    }
}

/// The API gives an alias's owner, which can be a subclass. A method entry keeps the class that
/// defined the method where other objects keep their own.
///
/// # Safety
/// `entry` is the live method entry of a method that has run.
pub(super) unsafe fn defining_class(entry: VALUE) -> VALUE {
    // SAFETY: that word holds a class, or for a module's method, the proxy whose class is the module.
    unsafe {
        let class_of = |object: VALUE| (*(object as *const rb_sys::RBasic)).klass;
        let class = class_of(entry);
        if rb_sys::RB_TYPE_P(class, rb_sys::ruby_value_type::RUBY_T_ICLASS) { class_of(class) } else { class }
    }
}

/// As `Module#name`, which the program may have replaced. Nil for anything but a module.
pub fn name_of(module: Value) -> Value {
    let is_module = magnus::RModule::from_value(module).is_some() || magnus::RClass::from_value(module).is_some();
    // SAFETY: it is a module, whose name is a live object that is only read.
    unsafe { Value::from_raw(if is_module { rb_sys::rb_mod_name(module.as_raw()) } else { rb_sys::Qnil.into() }) }
}

pub fn name_of_class(object: Value) -> Value {
    // SAFETY: every object has a class, which it keeps alive.
    name_of(unsafe { Value::from_raw(rb_sys::rb_obj_class(object.as_raw())) })
}

/// As `instance_variable_get`, for a small part of what binding that method costs.
pub fn variable(object: Value, name: Symbol) -> Result<Value, magnus::Error> {
    // SAFETY: it takes any object, returns a live one, and what raises is under `protect`.
    unsafe {
        protect(|| rb_sys::rb_attr_get(object.as_raw(), rb_sys::rb_sym2id(name.as_raw()))).map(|it| Value::from_raw(it))
    }
}
