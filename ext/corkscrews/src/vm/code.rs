//! Checks and names the code of a raw frame, from the VM's own tables. It calls no Ruby method.

use std::mem::offset_of;

use corkscrews_core::model::Frame;
use corkscrews_core::model::naming::{COMPILING, split_block};
use corkscrews_core::recorder::{Code, ControlFrame, IS_METHOD_BODY};
use rb_sys::VALUE;

use super::control::{Definition, Layout, method_key};
use super::names::{defining_class, lent_text, method_name};
use super::weak::IsGarbage;

/// The kinds of the VM's internal objects.
const SPECIAL_VARIABLES: u64 = 2;
const METHOD_ENTRY: u64 = 6;
const INSTRUCTIONS: u64 = 7;
/// The kinds of definition.
const IN_RUBY: u8 = 0;
const BY_BLOCK: u8 = 4;
/// The kinds of instructions.
const METHOD: u32 = 1;
const EVALUATED: u32 = 6;

/// The start of `rb_iseq_constant_body`, to which the third word of the instructions points.
#[repr(C)]
struct Body {
    kind: u32,
    length: u32,
    first: u64,
}

unsafe extern "C" {
    fn rb_iseq_line_no(body: VALUE, position: usize) -> u32;
    fn rb_iseq_label(body: VALUE) -> VALUE;
    fn rb_iseq_base_label(body: VALUE) -> VALUE;
    fn rb_iseq_path(body: VALUE) -> VALUE;
    fn rb_iseq_realpath(body: VALUE) -> VALUE;
    fn rb_iseq_first_lineno(body: VALUE) -> VALUE;
}

/// Holds `Body`, `Definition` and the kinds against what is known of the frames that load the extension.
///
/// # Safety
/// They are the calling thread's.
pub(super) unsafe fn is_laid_out_as_expected(frames: &[ControlFrame]) -> bool {
    // SAFETY: each object is live, and its kind is checked before its words are read.
    unsafe {
        let defined = |frame: &ControlFrame| {
            Some(method_key(frame)).filter(|it| is_method_entry(*it)).and_then(|it| definition(it))
        };
        let is_fitting = |frame: &ControlFrame| {
            is_of_kind(frame.body, INSTRUCTIONS) && {
                let Body { kind, length, first } = *body_of(frame.body);
                let has_own_body = |it: &Definition| it.kind & 0xf != IN_RUBY || it.body == frame.body;
                (first..=first + 8 * u64::from(length)).contains(&frame.counter)
                    && (kind != METHOD || defined(frame).is_none_or(has_own_body))
            }
        };
        let names = [c"require", c"require_relative"].map(|name| rb_sys::rb_intern(name.as_ptr()));
        let requires =
            |it: &Definition| ![IN_RUBY, BY_BLOCK].contains(&(it.kind & 0xf)) && names.contains(&it.original_name);
        // JIT code leaves the counters of some frames stale, so the nearest Ruby code must do.
        frames.iter().find(|it| it.body != 0 && it.counter != 0).is_some_and(is_fitting)
            && frames.iter().filter_map(defined).any(requires)
    }
}

/// The code with its method entry itself, where the frame had something around it. `Err` if a torn
/// copy has paired the instructions with another frame's method.
///
/// # Safety
/// Each word is 0, no object, or alive. `header` gives an object's first two words.
pub(super) unsafe fn vet(
    _: Layout,
    code: Code,
    mut header: impl FnMut(u64) -> Option<[u64; 2]>,
    is_garbage: Option<IsGarbage>,
) -> Option<Result<Code, ()>> {
    let mut internal = |object: u64| {
        let [flags, next] = (object != 0 && object.is_multiple_of(8)).then(|| header(object))??;
        // SAFETY: it has the header of an object. A stale word must not pin one that only awaits its sweep.
        Some((internal_kind(flags).filter(|_| !is_garbage.is_some_and(|it| unsafe { it.test(object) }))?, next))
    };
    let (body, is_method_body) = (code.body & !IS_METHOD_BODY, code.body & IS_METHOD_BODY != 0);
    if code.method == Code::COMPILING {
        return Some(Ok(Code {
            body: if internal(body).is_some_and(|it| it.0 == INSTRUCTIONS) { body } else { 0 },
            ..code
        }));
    }
    let method = match internal(code.method) {
        Some((METHOD_ENTRY, _)) => code.method,
        Some((SPECIAL_VARIABLES, inner)) if matches!(internal(inner), Some((METHOD_ENTRY, _))) => inner,
        _ => 0,
    };
    // SAFETY: each is a live object of the kind that is read.
    unsafe {
        let definition = definition(method);
        let is_fitting = match (body, definition) {
            (0, definition) => definition.filter(|it| ![IN_RUBY, BY_BLOCK].contains(&(it.kind & 0xf))).map(|_| true)?,
            _ if internal(body)?.0 != INSTRUCTIONS => return None,
            (_, None) => !is_method_body && body_of(body).kind != METHOD,
            (_, Some(it)) if is_method_body => it.kind & 0xf == BY_BLOCK,
            (_, Some(it)) if body_of(body).kind == METHOD => it.kind & 0xf != IN_RUBY || it.body == body,
            _ => true,
        };
        Some(is_fitting.then_some(Code { method, ..code }).ok_or(()))
    }
}

/// What stands for the method in a frame's special variables, if these are their first two words.
pub(super) fn method_within([flags, next]: [u64; 2]) -> Option<u64> {
    (internal_kind(flags)? == SPECIAL_VARIABLES).then_some(next)
}

fn internal_kind(flags: u64) -> Option<u64> {
    (flags & 0x1f == rb_sys::ruby_value_type::RUBY_T_IMEMO as u64).then_some(flags >> 12 & 0xf)
}

/// JIT code leaves the counter of a new frame stale, and then this is the code's first line.
///
/// # Safety
/// `vet` has returned the code, and it is pinned.
pub(super) unsafe fn line(code: Code, counter: u64) -> u32 {
    let body = code.body & !IS_METHOD_BODY;
    if body == 0 || code.method == Code::COMPILING {
        return 0;
    }
    // SAFETY: the position is within the instructions, and neither call allocates.
    unsafe {
        let Body { length, first, .. } = *body_of(body);
        // The counter points past the instruction that is running.
        let position = counter.wrapping_sub(first + 8) / 8;
        let line = if position < length.into() { rb_iseq_line_no(body, position as usize) } else { 0 };
        if line as i32 > 0 { line } else { first_line(body) }
    }
}

/// Whether the instructions have a jump back, whose operand is a small negative number. A literal can look the same.
pub(super) fn may_loop(instructions: u64, mut read: impl FnMut(u64) -> Option<u64>) -> Option<bool> {
    const LONGEST_SEARCHED: u64 = 2000;
    let body = read(instructions.wrapping_add(16))?;
    let mut field = |offset: usize| read(body.wrapping_add(offset as u64));
    let (length, first) = (field(offset_of!(Body, kind))? >> 32, field(offset_of!(Body, first))?);
    let jumps_back = |place: u64| read(first.wrapping_add(8 * place)).is_some_and(|word| word > !length);
    Some(length > LONGEST_SEARCHED || (0..length).any(jumps_back))
}

/// Fills in a blank frame, with no Ruby object made. True if the code is lasting: it holds no closure, no single
/// object and no class without a name.
///
/// # Safety
/// As for `line`, and the caller holds the GVL outside the scheduler, since a symbol's text is behind the VM's lock.
pub(super) unsafe fn describe(code: Code, frame: &mut Frame) -> bool {
    let body = code.body & !IS_METHOD_BODY;
    // SAFETY: these read the VM's tables, and make no object.
    unsafe {
        if code.method == Code::COMPILING {
            frame.name.push_str(COMPILING);
            frame.file.extend((body != 0).then(|| lent_text(rb_iseq_path(body))).flatten());
            return false;
        }
        let definition = definition(code.method);
        let method = definition.map(|it| method_name(defining_class(code.method), rb_sys::rb_id2sym(it.original_name)));
        let is_lasting = definition.is_none_or(|it| it.kind & 0xf != BY_BLOCK)
            && !method.iter().flatten().any(|part| part.starts_with("#<"));
        if body == 0 {
            frame.name.extend(method.into_iter().flatten());
            return is_lasting;
        }
        let label = lent_text(rb_iseq_label(body)).unwrap_or_default();
        let is_inside = |outer: &Definition| match outer.kind & 0xf {
            IN_RUBY => [rb_iseq_path, rb_iseq_base_label]
                .iter()
                .all(|read| lent_text(read(outer.body)) == lent_text(read(body))),
            kind => kind == BY_BLOCK,
        };
        let (start, method) = match method {
            _ if body_of(body).kind == EVALUATED => ("<eval>", None),
            Some(_) if body != code.body || body_of(body).kind == METHOD => ("", method),
            Some(_) if definition.is_some_and(is_inside) => (split_block(&label).0, method),
            _ => (&*label, None),
        };
        frame.name.push_str(start);
        frame.name.extend(method.into_iter().flatten());
        frame.file.extend(lent_text(rb_iseq_realpath(body)).or_else(|| lent_text(rb_iseq_path(body))));
        frame.line = first_line(body);
        is_lasting
    }
}

/// # Safety
/// `object` is alive, or no object.
pub(super) unsafe fn is_method_entry(object: VALUE) -> bool {
    // SAFETY: passed on to the caller.
    unsafe { is_of_kind(object, METHOD_ENTRY) }
}

/// # Safety
/// The same.
unsafe fn is_of_kind(object: VALUE, kind: u64) -> bool {
    // SAFETY: passed on to the caller.
    !rb_sys::SPECIAL_CONST_P(object)
        && internal_kind(unsafe { (*(object as *const rb_sys::RBasic)).flags }) == Some(kind)
}

/// # Safety
/// `entry` is 0 or a live method entry.
pub(super) unsafe fn definition<'a>(entry: VALUE) -> Option<&'a Definition> {
    // SAFETY: the definition lives as long as the entry.
    unsafe { (entry != 0).then(|| *(entry as *const *const Definition).add(2))?.as_ref() }
}

/// # Safety
/// `instructions` are alive, and have run.
unsafe fn body_of<'a>(instructions: VALUE) -> &'a Body {
    // SAFETY: passed on to the caller.
    unsafe { &**(instructions as *const *const Body).add(2) }
}

/// # Safety
/// `body` is alive.
unsafe fn first_line(body: VALUE) -> u32 {
    // SAFETY: the call returns a fixnum.
    u32::try_from(unsafe { rb_sys::FIX2LONG(rb_iseq_first_lineno(body)) }).unwrap_or(0)
}
