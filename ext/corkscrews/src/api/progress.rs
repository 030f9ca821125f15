//! Progress and latency points. They stay in production code, so when idle they do next to nothing.

use corkscrews_core::Nanos;
use corkscrews_core::model::{PointType, TargetKind};
use corkscrews_core::runtime::points::Counter;
use magnus::rb_sys::AsRawValue;
use magnus::{Error, Object, RModule, RString, Ruby, Symbol, Value, function};

use super::options;
use crate::agent::globals::{ENGINE, PROCESS};
use crate::agent::progress;
use crate::vm::{self, Gvl, Safepoint};

pub fn define(ruby: &Ruby, corkscrews: RModule, native: RModule) -> Result<(), Error> {
    vm::ractor_safe(ruby, || {
        corkscrews.define_singleton_method("progress", function!(visit, -1))?;
        corkscrews.define_singleton_method("latency_begin", function!(latency_begin, -1))?;
        corkscrews.define_singleton_method("latency_end", function!(latency_end, -1))?;
        native.define_singleton_method("span_start", function!(span_start, 1))?;
        native
            .define_singleton_method("note_send", function!(|ruby: &Ruby| _ = gvl(ruby).map(progress::note_send), 0))?;
        native.define_singleton_method("note_take", function!(note_take, 1))?;
        native.define_singleton_method(
            "note_server",
            function!(|ruby: &Ruby| _ = gvl(ruby).map(progress::note_server), 0),
        )?;
        native.define_singleton_method("begin_section", function!(begin_section, 4))?;
        native.define_singleton_method("end_section", function!(end_section, 0))?;
        native.define_singleton_method("thread_limit", function!(thread_limit, 0))?;
        native.define_singleton_method("span_finish", function!(span_finish, 2))
    })
}

/// Arguments are checked whether or not anything records, so profiling changes no behaviour.
#[inline]
fn counter(ruby: &Ruby, arguments: &[Value], kind: PointType) -> Result<Option<&'static Counter>, Error> {
    let find = |name: &[u8]| progress::counter(name, kind);
    match *arguments {
        [] => Ok(PROCESS.follows_threads().then(|| find(b"default")).flatten()),
        [name] if Symbol::from_value(name).is_some() || RString::from_value(name).is_some() => {
            Ok(PROCESS.follows_threads().then(|| vm::with_name(name, find)?).flatten())
        }
        _ => Err(misuse(ruby, arguments.len())),
    }
}

#[cold]
fn misuse(ruby: &Ruby, given: usize) -> Error {
    match given {
        1 => Error::new(ruby.exception_type_error(), "a point's name must be a Symbol or a String"),
        _ => {
            Error::new(ruby.exception_arg_error(), format!("wrong number of arguments (given {given}, expected 0..1)"))
        }
    }
}

pub(super) fn gvl(ruby: &Ruby) -> Option<Gvl> {
    Safepoint::of(ruby).map(Safepoint::gvl)
}

fn visit(ruby: &Ruby, arguments: &[Value]) -> Result<(), Error> {
    if let Some(counter) = counter(ruby, arguments, PointType::Throughput)? {
        progress::visit(gvl(ruby), counter);
    }
    Ok(())
}

fn latency_begin(ruby: &Ruby, arguments: &[Value]) -> Result<(), Error> {
    in_main_ractor(ruby, arguments, progress::begin_span)
}

fn latency_end(ruby: &Ruby, arguments: &[Value]) -> Result<(), Error> {
    in_main_ractor(ruby, arguments, progress::end_span)
}

fn in_main_ractor(ruby: &Ruby, arguments: &[Value], book: fn(Gvl, &Counter)) -> Result<(), Error> {
    if let Some(counter) = counter(ruby, arguments, PointType::Latency)?
        && let Some(gvl) = gvl(ruby)
    {
        book(gvl, counter);
    }
    Ok(())
}

fn span_start(ruby: &Ruby, name: Value) -> Result<Option<Nanos>, Error> {
    Ok(counter(ruby, &[name], PointType::Latency)?.map(|_| progress::virtual_now(gvl(ruby))))
}

fn span_finish(ruby: &Ruby, name: Value, began: Nanos) -> Result<(), Error> {
    if let Some(counter) = counter(ruby, &[name], PointType::Latency)? {
        progress::finish_span(gvl(ruby), counter, began);
    }
    Ok(())
}

/// How many requests or jobs the current trial lets in at once, if it limits them.
fn thread_limit() -> Option<u32> {
    let treatment = ENGINE.shared.experiment.get().treatment;
    (treatment.kind == TargetKind::Threads).then_some(treatment.site.line)
}

fn note_take(ruby: &Ruby, queue: Value) -> bool {
    gvl(ruby).is_some_and(|gvl| progress::note_take(gvl, queue.as_raw()))
}

fn begin_section(ruby: &Ruby, kind: Value, name: Value, file: Value, line: Option<u32>) {
    gvl(ruby).into_iter().for_each(|gvl| progress::begin_section(gvl, [kind, name, file].map(options::bytes), line));
}

fn end_section(ruby: &Ruby) {
    gvl(ruby).into_iter().for_each(progress::end_section);
}
