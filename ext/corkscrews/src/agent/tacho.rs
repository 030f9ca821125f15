//! Traces that go straight to a `.tch` file, each with a thread of its own that writes it.

use std::io::{self, Write};

use corkscrews_core::MILLISECOND;
use corkscrews_core::model::Clock;
use corkscrews_core::model::scope::Scope;
use corkscrews_core::model::settings::TraceSettings;
use corkscrews_core::store::Destination;
use corkscrews_core::store::tch::writer::Writer;
use corkscrews_core::wire::mailbox::{self, Receiver, Sender};

use super::lifecycle;
use super::outbox::WORDS_FOR_CALLS;
use super::tracer::{Tracer, TracerHost};
use crate::os::{self, Handover, Mapping, OwnFile, SharedMapping, Stop, Ticker, Worker};
use crate::vm::{self, GcFigures, Gvl, GvlCell, Listener, Safepoint, Thread};

/// Here, and not in the Ruby objects, so that a profile records on with no reference to it.
static RECORDING: GvlCell<Vec<Trace>> = GvlCell::new(Vec::new());

struct Trace {
    owner: u64,
    tracer: Listener<Tracer>,
    writer: Worker,
}

pub struct Request {
    pub owner: u64,
    pub file: OwnFile,
    pub destination: Destination,
    pub figures: GcFigures,
    pub name: String,
    pub settings: TraceSettings,
    pub scope: Scope,
}

/// A profile that a forked child inherited is not recording there.
pub fn is_recording(gvl: Gvl, owner: u64) -> bool {
    RECORDING.with(gvl, |traces| traces.iter().any(|it| it.owner == owner && !it.writer.is_inherited())) == Some(true)
}

/// With `chosen_threads` set, it traces the calling thread.
pub fn start(at: Safepoint, request: Request) -> io::Result<()> {
    static AT_EXIT: std::sync::Once = std::sync::Once::new();
    AT_EXIT.call_once(|| vm::after_last_ruby_code::<Finish>(at));
    lifecycle::set_up(at);
    let Request { owner, mut file, mut destination, figures, name, settings, scope } = request;
    drop(stop(at, owner));
    let memory = SharedMapping::from(Mapping::private(mailbox::bytes_for(WORDS_FOR_CALLS))?);
    let (mut receiver, clock) = (Receiver::new(memory.clone()), settings.clock);
    let ticker = Ticker::of(clock);
    let mut encoder = Writer::new(&name, clock != Clock::Thread);
    // So that the file is a recording however soon the process dies. With nothing at stake, it is
    // the writer that reports a failure.
    match file.write_all(&encoder.bytes) {
        Ok(()) => encoder.bytes.clear(),
        Err(error) if destination.would_replace() => return Err(error),
        Err(_) => {}
    }
    destination.commit().map_err(io::Error::other)?;
    let path = destination.path().to_owned();
    let work = move |file: Handover, stop: Stop| {
        // Even after a panic, or the program would wait for room for ever.
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            file.take(|file| write(&mut receiver, encoder, ticker, file, stop))
        }));
        receiver.close();
        if let Ok(Err(error)) = outcome {
            os::warn(&format!("stopped recording, and kept what was saved: cannot write {}: {error}", path.display()));
        }
    };
    let writer = Handover::begin(file, |file| Worker::start("corkscrews-tch", |stop| work(file, stop)))?;
    let mut tracer = Tracer::new(
        at,
        Sender::new(memory),
        TracerHost { in_child: lifecycle::trace_in_child, figures },
        &settings,
        scope,
    );
    tracer.choose(Thread::current(&at.gvl()));
    let trace = Trace { owner, tracer: tracer.listen(at), writer };
    RECORDING.with(at.gvl(), |traces| traces.push(trace));
    Ok(())
}

/// Returns what finishes the file, which needs no GVL, or `None` if it was idle.
pub fn stop(at: Safepoint, owner: u64) -> Option<impl FnOnce() + Send> {
    let take = |traces: &mut Vec<Trace>| Some(traces.swap_remove(traces.iter().position(|it| it.owner == owner)?));
    let Trace { tracer, mut writer, .. } = RECORDING.with(at.gvl(), take).flatten()?;
    if let Some(mut tracer) = tracer.remove(at) {
        tracer.end(at.gvl());
        if !tracer.close(at.gvl()) && !writer.has_ended() {
            os::warn("stopped recording, and kept what was saved: the trace's file was taking nothing");
        }
    }
    Some(move || _ = writer.stop_writing())
}

/// Calls `work` for one profile's tracer, or for all.
pub fn with_tracers(gvl: Gvl, owner: Option<u64>, mut work: impl FnMut(&mut Tracer)) {
    RECORDING.with(gvl, |traces| {
        for trace in traces.iter().filter(|trace| owner.is_none_or(|owner| owner == trace.owner)) {
            trace.tracer.with(gvl, &mut work);
        }
    });
}

/// After every `at_exit`, so that those are traced, and may stop the profile themselves.
struct Finish;

impl vm::AtVmExit for Finish {
    fn run(gvl: Gvl) {
        with_tracers(gvl, None, |tracer| (tracer.end_on(0), tracer.catch_up()).0);
        RECORDING.with(gvl, |traces| traces.iter_mut().for_each(|trace| _ = trace.writer.stop_writing()));
    }
}

fn write(
    receiver: &mut Receiver<SharedMapping>,
    mut encoder: Writer,
    ticker: Ticker,
    mut file: OwnFile,
    stop: Stop,
) -> io::Result<()> {
    loop {
        let is_last = stop.after(2 * MILLISECOND);
        let posted = receiver.posted();
        encoder.ticks.set_rate(ticker.nanoseconds_per_tick());
        while receiver.collect(posted, &mut encoder) | !encoder.bytes.is_empty() {
            file.write_all(&encoder.bytes)?;
            encoder.bytes.clear();
        }
        if is_last {
            encoder.finish();
            return file.write_all(&encoder.bytes);
        }
    }
}
