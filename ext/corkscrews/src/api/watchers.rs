//! What the trace points that look for fixes report.

use corkscrews_core::Nanos;
use corkscrews_core::model::observations::{Observation, Preload, Scan};
use corkscrews_core::runtime::repetitions::Call;
use corkscrews_core::runtime::watch_list::Watching;
use corkscrews_core::wire::event::Event;
use magnus::rb_sys::AsRawValue;
use magnus::value::ReprValue;
use magnus::{Error, Object, RArray, RHash, RModule, Ruby, Value, function};

use super::errors::safepoint;
use super::{ENGINE, options};
use crate::agent::globals::PROCESS;
use crate::agent::{lifecycle, with_capture};
use crate::os;
use crate::vm::Fingerprinter;

/// So many parts of a receiver and of the arguments are compared. A result gets more, the longer it took.
const PARTS: i64 = 400;
const TIME_PER_PART: Nanos = 100;

/// From a call to its return: three fingerprints, the state, the time that those took, and when it began.
type Open = (i64, i64, i64, i64, Nanos, Nanos);

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("watch_list", function!(watch_list, 0))?;
    native.define_singleton_method("begin_call", function!(begin_call, 6))?;
    native.define_singleton_method("end_call", function!(end_call, 7))?;
    native.define_singleton_method("application_file?", function!(is_application_file, 1))?;
    native.define_singleton_method("global", function!(crate::vm::global, 1))?;
    native.define_singleton_method("fingerprint", function!(fingerprint, 2))?;
    native.define_singleton_method(
        "note_preload",
        function!(|ruby: &Ruby, it| note(ruby, Observation::Preload(options::parse::<Preload>(ruby, it)?)), 1),
    )?;
    native.define_singleton_method(
        "note_scan",
        function!(|ruby: &Ruby, it: RHash| note(ruby, Observation::Scan(options::parse::<Scan>(ruby, it)?)), 1),
    )
}

/// A method's name, file and line.
type Listed = (String, String, u32);

/// Whether the run must not notice, and the methods. Nil while nothing is to be watched.
fn watch_list() -> Option<(bool, Vec<Listed>)> {
    let list = Some(&ENGINE.shared.watch_list).filter(|it| it.watching() != Watching::Off && PROCESS.is_causal())?;
    Some((
        list.watching() == Watching::Lightly,
        list.read().into_iter().map(|it| (it.name, it.file, it.line)).collect(),
    ))
}

fn unit(at: crate::vm::Safepoint) -> u64 {
    PROCESS.current(&at.gvl()).map_or(0, |context| context.unit())
}

/// Small enough to be a fixnum.
fn short(hash: u64) -> i64 {
    (hash >> 2) as i64
}

/// `shared` has the constants and globals that the method names. Nil once it should not be watched.
fn begin_call(
    ruby: &Ruby,
    id: u32,
    parameters: RArray,
    receiver: Value,
    arguments: Value,
    shared: Value,
    values: RArray,
) -> Result<Option<Open>, Error> {
    let (at, began) = (safepoint(ruby)?, os::now());
    if with_capture(at.gvl(), |it| {
        it.watchers.admit(id, || parameters.into_iter().filter_map(options::text).collect(), &mut it.feed)
    }) != Some(true)
    {
        return Ok(None);
    }
    let mut each =
        RArray::from_value(arguments).into_iter().flatten().map(|it| Fingerprinter::value(at, it, values, PARTS));
    let of_arguments = each.try_fold(0_u64, |sum, it| it.map(|it| sum.rotate_left(7).wrapping_mul(31) ^ it))?;
    let (of_receiver, identity) =
        (Fingerprinter::value(at, receiver, values, PARTS / 8)?, Fingerprinter::identity(at, receiver));
    let (state, now) = (Fingerprinter::state(at, &[receiver, arguments, shared]), os::now());
    Ok(Some((short(of_receiver), short(identity << 2), short(of_arguments), short(state), now - began, now)))
}

/// Whether it is worth watching further.
#[expect(clippy::too_many_arguments, reason = "an array for them would cost every call")]
fn end_call(
    ruby: &Ruby,
    id: u32,
    open: Open,
    receiver: Value,
    arguments: Value,
    shared: Value,
    values: RArray,
    result: Value,
) -> Result<bool, Error> {
    let (at, ended, (of_receiver, identity, of_arguments, state, cost, began)) = (safepoint(ruby)?, os::now(), open);
    let call = Call {
        unit: unit(at),
        receiver: of_receiver as u64,
        identity: identity as u64,
        arguments: of_arguments as u64,
        result: Fingerprinter::value(at, result, values, PARTS + (ended - began) / TIME_PER_PART)?,
        is_answer: !result.is_nil() && ![ruby.qtrue().as_raw(), receiver.as_raw()].contains(&result.as_raw()),
        has_changed: short(Fingerprinter::state(at, &[receiver, arguments, shared])) != state,
        time: ended - began,
    };
    Ok(with_capture(at.gvl(), |capture| capture.watchers.add(id, call, cost + os::now() - ended)) == Some(true))
}

fn is_application_file(ruby: &Ruby, file: Value) -> Result<bool, Error> {
    let gvl = safepoint(ruby)?.gvl();
    Ok(options::text(file).is_some_and(|file| lifecycle::is_application_file(gvl, &file)))
}

/// As a recording has it.
fn fingerprint(statement: Value, adapter: Value) -> Option<String> {
    let dialect = corkscrews_core::model::sql::Dialect::named(&options::text(adapter).unwrap_or_default());
    crate::vm::with_name(statement, |bytes| corkscrews_core::model::sql::fingerprint(bytes, dialect))
}

fn note(ruby: &Ruby, observation: Observation) -> Result<(), Error> {
    lifecycle::announce(safepoint(ruby)?.gvl(), &Event::Observed(observation));
    Ok(())
}
