//! Progress and latency points. They stay in production code, so when idle they do next to nothing.

use corkscrews_core::Nanos;
use corkscrews_core::model::schedule::UnitDetail;
use corkscrews_core::model::sql::{self, Dialect};
use corkscrews_core::model::{Frame, PointType, TargetKind};
use corkscrews_core::runtime::points::Counter;
use magnus::rb_sys::AsRawValue;
use magnus::{Error, Object, RModule, RString, Ruby, Symbol, Value, function};

use super::options;
use crate::agent::globals::{ENGINE, PROCESS};
use crate::agent::{lifecycle, progress};
use crate::vm::{self, Gvl, Safepoint};

pub fn define(ruby: &Ruby, corkscrews: RModule, native: RModule) -> Result<(), Error> {
    vm::ractor_safe(ruby, || {
        corkscrews.define_singleton_method("progress", function!(visit, -1))?;
        corkscrews.define_singleton_method("latency_begin", function!(latency_begin, -1))?;
        corkscrews.define_singleton_method("latency_end", function!(latency_end, -1))?;
        native.define_singleton_method("span_start", function!(span_start, 1))?;
        native.define_singleton_method("begin_query", function!(begin_query, 3))?;
        native.define_singleton_method("end_query", function!(end_query, 0))?;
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
        native.define_singleton_method("begin_unit", function!(begin_unit, 1))?;
        native.define_singleton_method("finish_unit", function!(finish_unit, 4))?;
        native.define_singleton_method("finish_example", function!(finish_example, 4))?;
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

fn gvl(ruby: &Ruby) -> Option<Gvl> {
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

fn begin_unit(ruby: &Ruby, whole: Value) -> Option<Nanos> {
    progress::begin_unit(gvl(ruby), lifecycle::is_attached().then(|| options::text(whole))??.as_bytes())
}

fn finish_unit(ruby: &Ruby, whole: Value, part: Value, began: Option<Nanos>, has_failed: bool) {
    if let Some(whole) = options::text(whole).filter(|_| lifecycle::is_attached()) {
        let detail = UnitDetail { has_failed, ..UnitDetail::default() };
        progress::finish_unit(gvl(ruby), &whole, options::text(part).as_deref(), began, &detail);
    }
}

fn finish_example(ruby: &Ruby, began: Nanos, name: Value, file: Value, line: Option<u32>) {
    if lifecycle::is_attached() {
        let [name, file] = [name, file].map(|it| options::text(it).unwrap_or_default());
        let detail =
            UnitDetail { has_failed: false, name: name.chars().take(200).collect(), file, line: line.unwrap_or(0) };
        progress::finish_unit(gvl(ruby), "examples", None, Some(began), &detail);
    }
}

fn begin_query(ruby: &Ruby, statement: Value, is_cached: bool, adapter: Value) {
    let dialect = Dialect::named(&options::text(adapter).unwrap_or_default());
    if let Some(gvl) = gvl(ruby).filter(|_| PROCESS.follows_threads())
        && let Some(sql) = vm::with_name(statement, |bytes| sql::abridged(bytes, dialect))
    {
        progress::begin_query(gvl, sql, dialect, is_cached);
    }
}

fn end_query(ruby: &Ruby) {
    gvl(ruby).into_iter().for_each(progress::end_query);
}

fn note_take(ruby: &Ruby, queue: Value) -> bool {
    gvl(ruby).is_some_and(|gvl| progress::note_take(gvl, queue.as_raw()))
}

fn begin_section(ruby: &Ruby, kind: Value, name: Value, file: Value, line: Option<u32>) {
    let [kind, name, file] = [kind, name, file].map(|it| options::text(it).unwrap_or_default());
    gvl(ruby).into_iter().for_each(|gvl| progress::section(gvl, Some(Frame::section(&kind, &name, &file, line))));
}

fn end_section(ruby: &Ruby) {
    gvl(ruby).into_iter().for_each(|gvl| progress::section(gvl, None));
}
