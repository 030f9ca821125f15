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

/// So many parts of a receiver and of the arguments are compared. A result gets more, the longer it took:
/// at the first rate up to so many, and at the second from there.
const PARTS: i64 = 400;
const TIME_PER_PART: [Nanos; 2] = [100, 4000];
const QUICK_PARTS: i64 = 5000;

/// From a call to its return: the fingerprints of its receiver, of that very object, and of its arguments.
type Open = (i64, i64, i64);

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("watch_list", function!(watch_list, 0))?;
    native.define_singleton_method(
        "own_time",
        function!(|ruby: &Ruby| safepoint(ruby).map(|at| own_time(at) as f64 / 1e9), 0),
    )?;
    native.define_singleton_method("counts_calls?", function!(counts_calls, 0))?;
    native.define_singleton_method("begin_call", function!(begin_call, 5))?;
    native.define_singleton_method("state_of", function!(state_of, 3))?;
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

fn own_time(at: crate::vm::Safepoint) -> Nanos {
    PROCESS.current(&at.gvl()).map_or_else(os::now, |context| context.own_time(os::now()))
}

fn counts_calls(ruby: &Ruby) -> Result<bool, Error> {
    let at = safepoint(ruby)?;
    let unit = unit(at);
    Ok(with_capture(at.gvl(), |it| it.watchers.covers(unit, &mut it.feed)) != Some(false))
}

/// Small enough to be a fixnum.
fn short(hash: u64) -> i64 {
    (hash >> 2) as i64
}

/// With whether it repeats an earlier call. Nil once the method should not be watched.
fn begin_call(
    ruby: &Ruby,
    id: u32,
    parameters: RArray,
    receiver: Value,
    arguments: RArray,
    values: RArray,
) -> Result<Option<(Open, bool)>, Error> {
    let at = safepoint(ruby)?;
    let mut each = arguments.into_iter().map(|it| Fingerprinter::value(at, it, values, PARTS));
    let of_arguments = each.try_fold(0_u64, |sum, it| it.map(|it| mix(sum, it)))?;
    let of_receiver = Fingerprinter::value(at, receiver, values, PARTS / 8)?;
    let open = (short(of_receiver), short(Fingerprinter::identity(at, receiver) << 2), short(of_arguments));
    let parameters = || parameters.into_iter().filter_map(options::text).collect();
    let is_repeat = with_capture(at.gvl(), |it| it.watchers.admit(id, &call_of(open), parameters, &mut it.feed));
    Ok(is_repeat.flatten().map(|is_repeat| (open, is_repeat)))
}

fn mix(sum: u64, hash: u64) -> u64 {
    sum.rotate_left(7).wrapping_mul(31) ^ hash
}

fn call_of((receiver, identity, arguments): Open) -> Call {
    Call { receiver: receiver as u64, identity: identity as u64, arguments: arguments as u64, ..Call::default() }
}

/// `shared` has the constants and globals that the method names.
fn state_of(ruby: &Ruby, receiver: Value, arguments: Value, shared: Value) -> Result<i64, Error> {
    Ok(short(Fingerprinter::state(safepoint(ruby)?, &[receiver, arguments, shared])))
}

/// Whether it is worth watching further. `inputs` are the instance variables that it reads. The times are in seconds
/// of `own_time`: when its hook began, and when the call began and ended.
#[expect(clippy::too_many_arguments, reason = "a hash for them would cost every call")]
fn end_call(
    ruby: &Ruby,
    id: u32,
    open: Open,
    receiver: Value,
    result: Value,
    values: RArray,
    (has_changed, inputs): (bool, Option<RArray>),
    times: (f64, f64, f64),
) -> Result<bool, Error> {
    let (at, [hooked, began, ended]) = (safepoint(ruby)?, <[f64; 3]>::from(times).map(|it| (it * 1e9) as Nanos));
    let parts = PARTS + ((ended - began) / TIME_PER_PART[0]).min(QUICK_PARTS) + (ended - began) / TIME_PER_PART[1];
    let call = Call {
        unit: unit(at),
        result: Fingerprinter::value(at, result, values, parts)?,
        is_answer: !result.is_nil() && ![ruby.qtrue().as_raw(), receiver.as_raw()].contains(&result.as_raw()),
        inputs: inputs.map(|all| all.into_iter().map(|it| Fingerprinter::identity(at, it)).fold(0, mix)),
        has_changed,
        time: (ended - began).max(0),
        ..call_of(open)
    };
    let cost = (began - hooked) + (own_time(at) - ended);
    Ok(with_capture(at.gvl(), |capture| capture.watchers.add(id, call, cost)) == Some(true))
}

fn is_application_file(ruby: &Ruby, file: Value) -> Result<bool, Error> {
    let gvl = safepoint(ruby)?.gvl();
    Ok(options::text(file).is_some_and(|file| lifecycle::is_application_file(gvl, &file)))
}

/// As a recording has it.
fn fingerprint(statement: Value, adapter: Value) -> Option<String> {
    let dialect = corkscrews_core::model::sql::Dialect::named(options::text(adapter).unwrap_or_default().as_bytes());
    crate::vm::with_name(statement, |bytes| corkscrews_core::model::sql::fingerprint(bytes, dialect))
}

fn note(ruby: &Ruby, observation: Observation) -> Result<(), Error> {
    lifecycle::announce(safepoint(ruby)?.gvl(), &Event::Observed(observation));
    Ok(())
}
