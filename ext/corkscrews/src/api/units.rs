//! What the hooks into frameworks report.

use corkscrews_core::Nanos;
use corkscrews_core::model::sql::{self, Dialect};
use corkscrews_core::model::units::UnitDetail;
use magnus::{Error, Object, RModule, Ruby, Value, function};

use super::options;
use super::progress::gvl;
use crate::agent::globals::PROCESS;
use crate::agent::lifecycle;
use crate::agent::units::{self, QueryKind, Ticket};
use crate::{os, vm};

const LONGEST_NAME: usize = 200;

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    vm::ractor_safe(ruby, || {
        native.define_singleton_method("begin_unit", function!(begin_unit, 1))?;
        native.define_singleton_method("finish_unit", function!(finish_unit, 5))?;
        native.define_singleton_method("finish_example", function!(finish_example, 4))?;
        native.define_singleton_method(
            "in_unit?",
            function!(|ruby: &Ruby| gvl(ruby).and_then(units::ticket).is_some(), 0),
        )?;
        native.define_singleton_method("ticket", function!(|ruby: &Ruby| gvl(ruby).and_then(units::ticket), 0))?;
        native
            .define_singleton_method("begin_help", function!(|ruby: &Ruby| gvl(ruby).and_then(units::begin_help), 0))?;
        native.define_singleton_method("finish_help", function!(finish_help, 2))?;
        native.define_singleton_method("begin_record_query", function!(begin_record_query, 4))?;
        native.define_singleton_method("begin_driver_query", function!(begin_driver_query, 3))?;
        native.define_singleton_method("end_query", function!(|ruby: &Ruby| _ = gvl(ruby).map(units::end_query), 0))?;
        native.define_singleton_method("begin_template", function!(os::now, 0))?;
        native.define_singleton_method("end_template", function!(end_template, 2))?;
        native.define_singleton_method("name_of", function!(vm::name_of, 1))?;
        native.define_singleton_method("name_of_class", function!(vm::name_of_class, 1))?;
        native.define_singleton_method("variable", function!(vm::variable, 2))?;
        native.define_singleton_method("listening?", function!(|| !os::listening_ports().is_empty(), 0))
    })
}

fn begin_unit(ruby: &Ruby, whole: Value) -> Option<Nanos> {
    units::begin(gvl(ruby), lifecycle::is_attached().then(|| options::text(whole))??.as_bytes())
}

fn finish_unit(ruby: &Ruby, whole: Value, part: Value, began: Option<Nanos>, has_failed: bool, status: Option<u16>) {
    if let Some(whole) = options::text(whole).filter(|_| lifecycle::is_attached()) {
        let detail = UnitDetail { has_failed, status: status.unwrap_or(0), ..UnitDetail::default() };
        units::finish(vm::Safepoint::of(ruby), &whole, options::text(part).as_deref(), began, detail);
    }
}

fn finish_example(ruby: &Ruby, began: Nanos, name: Value, file: Value, line: Option<u32>) {
    if lifecycle::is_attached() {
        let [name, file] = [name, file].map(|it| options::text(it).unwrap_or_default());
        let detail = UnitDetail {
            name: name.chars().take(LONGEST_NAME).collect(),
            file,
            line: line.unwrap_or(0),
            ..UnitDetail::default()
        };
        units::finish(vm::Safepoint::of(ruby), "examples", None, Some(began), detail);
    }
}

fn finish_help(ruby: &Ruby, ticket: Ticket, began: Nanos) {
    gvl(ruby).into_iter().for_each(|gvl| units::finish_help(gvl, ticket, began));
}

/// `name` is what Active Record calls the query.
fn begin_record_query(ruby: &Ruby, statement: Value, name: Value, is_cached: bool, adapter: Value) -> bool {
    let named = |name: &[u8]| match name {
        b"SCHEMA" => QueryKind::Schema,
        b"TRANSACTION" => QueryKind::Transaction,
        _ => QueryKind::Sent,
    };
    let kind = if is_cached { QueryKind::Cached } else { vm::with_name(name, named).unwrap_or(QueryKind::Sent) };
    begin_query(ruby, statement, kind, adapter, false)
}

fn begin_driver_query(ruby: &Ruby, statement: Value, is_continued: bool, connection: Value) -> bool {
    begin_query(ruby, statement, if is_continued { QueryKind::Continued } else { QueryKind::Sent }, connection, true)
}

fn begin_query(ruby: &Ruby, statement: Value, kind: QueryKind, sender: Value, is_driver: bool) -> bool {
    let Some(gvl) = gvl(ruby).filter(|_| PROCESS.follows_threads()) else { return false };
    let dialect = vm::with_name(vm::name_of_class(sender), Dialect::named).unwrap_or(Dialect::Unknown);
    let sql = |out: &mut Vec<u8>| _ = vm::with_name(statement, |bytes| out.extend(&*sql::abridged(bytes, dialect)));
    is_text(statement) && units::begin_query(gvl, sql, dialect, kind, is_driver)
}

fn end_template(ruby: &Ruby, file: Value, began: Nanos) {
    if let Some(gvl) = gvl(ruby).filter(|_| is_text(file)) {
        units::end_template(gvl, options::bytes(file), began);
    }
}

fn is_text(value: Value) -> bool {
    vm::with_name(value, |_| ()).is_some()
}
