//! `Corkscrews::GCProfiler`.

use std::io::{self, BufWriter, Write};

use corkscrews_core::model::Collection;
use corkscrews_core::report::gc_table::{self, seconds};
use corkscrews_core::runtime::gc_log::Log;
use corkscrews_core::runtime::gc_tracker::Tracker;
use magnus::scan_args::{get_kwargs, scan_args};
use magnus::value::ReprValue;
use magnus::{Error, Module, Object, RArray, RHash, RModule, RString, Ruby, Value, function};

use super::errors::safepoint;
use crate::agent::collections::Collections;
use crate::os;
use crate::vm::{GcFigures, GvlCell, Listener};

static HOOK: GvlCell<Option<Listener<Collections>>> = GvlCell::new(None);
/// The records, while it is disabled.
static KEPT: GvlCell<Option<Log>> = GvlCell::new(None);

pub fn define(corkscrews: RModule) -> Result<(), Error> {
    let module = corkscrews.define_module("GCProfiler")?;
    module.define_singleton_method("enable", function!(enable, 0))?;
    module.define_singleton_method("disable", function!(disable, 0))?;
    module.define_singleton_method("enabled?", function!(is_enabled, 0))?;
    module.define_singleton_method("clear", function!(clear, 0))?;
    module.define_singleton_method("total_time", function!(total_time, 0))?;
    module.define_singleton_method("raw_data", function!(raw_data, 0))?;
    module.define_singleton_method("result", function!(result, -1))?;
    module.define_singleton_method("report", function!(report, -1))
}

/// `None` while disabled. `work` must not allocate Ruby objects, or it would miss a collection.
fn with<R>(ruby: &Ruby, work: impl FnOnce(&mut Collections) -> R) -> Result<Option<R>, Error> {
    let gvl = safepoint(ruby)?.gvl();
    Ok(HOOK.with(gvl, |hook| hook.as_ref()?.with(gvl, work)).flatten())
}

fn is_enabled(ruby: &Ruby) -> Result<bool, Error> {
    Ok(with(ruby, |_| ())?.is_some())
}

fn enable(ruby: &Ruby) -> Result<(), Error> {
    let (at, figures) = (safepoint(ruby)?, GcFigures::new(ruby)?);
    if !is_enabled(ruby)? {
        let log = KEPT.with(at.gvl(), Option::take).flatten().unwrap_or_default();
        HOOK.with(at.gvl(), |hook| *hook = Some(Collections::listen(at, log, figures, os::process_cpu)));
    }
    Ok(())
}

fn disable(ruby: &Ruby) -> Result<(), Error> {
    let at = safepoint(ruby)?;
    if let Some(Collections { mut log, tracker, .. }) = HOOK.with(at.gvl(), |hook| hook.take()?.remove(at)).flatten() {
        tracker.current().into_iter().for_each(|unfinished| log.push(*unfinished));
        KEPT.with(at.gvl(), |kept| *kept = Some(log));
    }
    Ok(())
}

fn clear(ruby: &Ruby) -> Result<(), Error> {
    KEPT.with(safepoint(ruby)?.gvl(), Option::take);
    with(ruby, |it| (it.log, it.tracker) = (Log::default(), Tracker::default())).map(drop)
}

fn total_time(ruby: &Ruby) -> Result<f64, Error> {
    let time = with(ruby, |it| it.log.total_time + it.tracker.current().map_or(0, Collection::time))?;
    Ok(seconds(time.unwrap_or(0)))
}

/// How many were dropped, and the rest. Like CRuby's, they include a collection under way.
fn records(ruby: &Ruby) -> Result<Option<(usize, Vec<Collection>)>, Error> {
    with(ruby, |it| (it.log.dropped, it.log.records().chain(it.tracker.current()).copied().collect()))
}

fn raw_data(ruby: &Ruby) -> Result<Option<RArray>, Error> {
    let Some((_, records)) = records(ruby)? else { return Ok(None) };
    // The other flags are current values in CRuby's too.
    let current: RHash = ruby.module_gc().funcall("latest_gc_info", ())?;
    let current: RHash = current.funcall("except", (ruby.sym_new("state"), ruby.sym_new("need_major_by")))?;
    let row = |record: &Collection| {
        let (row, flags, key) =
            (ruby.hash_new(), current.funcall::<_, _, RHash>("dup", ())?, |name| ruby.sym_new(name));
        flags.aset(key("major_by"), record.major.map(|cause| key(cause.name())))?;
        flags.aset(key("gc_by"), key(record.trigger.name()))?;
        flags.aset(key("have_finalizer"), record.has_finalizer)?;
        flags.aset(key("immediate_sweep"), record.immediate_sweep)?;
        row.aset(key("GC_FLAGS"), flags)?;
        row.aset(key("GC_TIME"), seconds(record.time()))?;
        row.aset(key("GC_INVOKE_TIME"), seconds(record.cpu_at))?;
        let [used, total, slots] = gc_table::sizes(record);
        let counts = [
            ("HEAP_USE_SIZE", used),
            ("HEAP_TOTAL_SIZE", total),
            ("HEAP_TOTAL_OBJECTS", slots),
            ("MOVED_OBJECTS", record.moved),
        ];
        counts.into_iter().try_for_each(|(name, count)| row.aset(key(name), count))?;
        row.aset(key("GC_IS_MARKED"), true).map(|()| row)
    };
    ruby.ary_try_from_iter(records.iter().map(row)).map(Some)
}

fn write(ruby: &Ruby, keywords: RHash, out: &mut dyn Write) -> Result<io::Result<()>, Error> {
    let (more_detail,): (Option<bool>,) = get_kwargs::<_, (), _, ()>(keywords, &[], &["more_detail"])?.optional;
    let (dropped, records) = records(ruby)?.unwrap_or_default();
    Ok(gc_table::write(ruby.gc_count() as u64, dropped, &records, more_detail == Some(true), out)
        .and_then(|()| out.flush()))
}

fn result(ruby: &Ruby, arguments: &[Value]) -> Result<RString, Error> {
    let mut text = Vec::new();
    let _infallible = write(ruby, scan_args::<(), (), (), (), RHash, ()>(arguments)?.keywords, &mut text)?;
    Ok(ruby.enc_str_new(&text, ruby.usascii_encoding()))
}

fn report(ruby: &Ruby, arguments: &[Value]) -> Result<(), Error> {
    let arguments = scan_args::<(), (Option<Value>,), (), (), RHash, ()>(arguments)?;
    let out = arguments.optional.0.map_or_else(|| ruby.eval("$stdout"), Ok)?;
    let mut failure = None;
    let _kept_above =
        write(ruby, arguments.keywords, &mut BufWriter::new(RubyOutput { ruby, out, failure: &mut failure }))?;
    failure.map_or(Ok(()), Err)
}

struct RubyOutput<'a> {
    ruby: &'a Ruby,
    out: Value,
    failure: &'a mut Option<Error>,
}

impl Write for RubyOutput<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.failure.is_none() {
            let text = self.ruby.enc_str_new(bytes, self.ruby.usascii_encoding());
            *self.failure = self.out.funcall::<_, _, Value>("write", (text,)).err();
        }
        if self.failure.is_none() { Ok(bytes.len()) } else { Err(io::ErrorKind::Other.into()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
