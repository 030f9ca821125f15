//! `Tacho::Profile`, and what all tracers share: sections and chosen threads.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::model::Clock;
use corkscrews_core::model::scope::Scope;
use corkscrews_core::model::settings::TraceSettings;
use corkscrews_core::store::Destination;
use magnus::scan_args::scan_args;
use magnus::value::ReprValue;
use magnus::{Class, Error, Module, Object, RModule, RString, Ruby, Symbol, Value, function, method};

use super::errors::{blocking, safepoint};
use super::options;
use crate::agent::{self, lifecycle, tacho};
use crate::os::{self, OwnFile};
use crate::vm::{GcFigures, Safepoint, Thread};

#[magnus::wrap(class = "Tacho::Profile", free_immediately)]
struct Profile(u64);

impl Default for Profile {
    fn default() -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self(COUNT.fetch_add(1, Relaxed))
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = ruby.define_module("Tacho")?.define_class("Profile", ruby.class_object())?;
    class.define_alloc_func::<Profile>();
    class.define_method("start", method!(Profile::start, -1))?;
    class.define_method("stop", method!(Profile::stop, 0))?;
    class.define_method("recording?", method!(Profile::is_recording, 0))?;
    native.define_singleton_method("start_here", function!(start_here, 5))?;
    native.define_singleton_method("tracing?", function!(is_tracing, 0))?;
    native.define_singleton_method("choose_thread", function!(choose_thread, 1))?;
    crate::vm::ractor_safe(ruby, || native.define_singleton_method("section", function!(section, 2)))
}

impl Profile {
    fn start(ruby: &Ruby, this: &Self, arguments: &[Value]) -> Result<(), Error> {
        let (file, name, clock): (Option<Option<PathBuf>>, Option<Option<RString>>, Option<Value>) =
            scan_args::<(), _, (), (), (), ()>(arguments)?.optional;
        let settings = TraceSettings { clock: clock_of(ruby, clock)?, ..TraceSettings::default() };
        this.begin(ruby, file.flatten(), name.flatten(), settings)
    }

    fn stop(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        let finish = tacho::stop(safepoint(ruby)?, this.0);
        let finish = finish.ok_or_else(|| Error::new(ruby.exception_runtime_error(), "Not currently recording"))?;
        blocking(ruby, finish).map(drop)
    }

    fn is_recording(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        Ok(tacho::is_recording(safepoint(ruby)?.gvl(), this.0))
    }

    /// Every check comes before the file is touched.
    fn begin(
        &self,
        ruby: &Ruby,
        path: Option<PathBuf>,
        name: Option<RString>,
        settings: TraceSettings,
    ) -> Result<(), Error> {
        let refuse = |message: String| Error::new(ruby.exception_runtime_error(), message);
        let host = ruby.class_object().const_get::<_, RModule>("Corkscrews")?.const_get::<_, RModule>("Host")?;
        let directory = std::env::current_dir().unwrap_or_default().to_string_lossy().into();
        let scope = Scope { roots: vec![directory], own: host.const_get("OWN")?, ..Scope::default() };
        let (is_default, path) = (path.is_none(), path.unwrap_or_else(default_path));
        if Self::is_recording(ruby, self)? {
            return Err(refuse("Already recording".into()));
        }
        if is_default {
            // A failure shows when the file is opened.
            let _ = fs::create_dir_all(DEFAULT_FOLDER);
        }
        let unopened = |reason: &str| refuse(format!("Could not open file {}{reason}", path.display()));
        let (destination, file) = Destination::for_recording(&path, os::unique()).map_err(|error| match error {
            corkscrews_core::Error::Usage(_) => unopened(": it is no recording, so it is not replaced"),
            _ => unopened(""),
        })?;
        let (file, figures) =
            (OwnFile::low(file, destination.path()).map_err(|_| unopened(""))?, GcFigures::new(ruby)?);
        let name = name.and_then(|name| options::text(name.as_value())).unwrap_or_default();
        let request = tacho::Request { owner: self.0, file, destination, figures, name, settings, scope };
        tacho::start(safepoint(ruby)?, request).map_err(|error| refuse(format!("Could not start recording: {error}")))
    }
}

const DEFAULT_FOLDER: &str = "tacho";

fn default_path() -> PathBuf {
    Path::new(DEFAULT_FOLDER).join(os::local_stamp() + ".tch")
}

fn clock_of(ruby: &Ruby, given: Option<Value>) -> Result<Clock, Error> {
    let Some(given) = given.filter(|given| !given.is_nil()) else { return Ok(Clock::Wall) };
    let refuse =
        |message: String| Error::new(ruby.exception_type_error(), format!("not valid value. Must be {message}"));
    let name = Symbol::from_value(given).and_then(|_| options::text(given));
    let name = name.ok_or_else(|| refuse("a symbol of one of :wall, :process or :thread".into()))?;
    let known = [Clock::Wall, Clock::Process, Clock::Thread].into_iter().find(|clock| clock.name() == name);
    known.ok_or_else(|| refuse(format!("one of :wall, :process or :thread got :{name}")))
}

/// Traces the calling thread alone, or with `only_fiber` the calling fiber.
fn start_here(
    ruby: &Ruby,
    profile: &Profile,
    path: PathBuf,
    name: RString,
    clock: Value,
    only_fiber: bool,
) -> Result<(), Error> {
    let settings = TraceSettings {
        clock: clock_of(ruby, Some(clock))?,
        chosen_threads: true,
        only_fiber,
        ..TraceSettings::default()
    };
    profile.begin(ruby, Some(path), Some(name), settings)
}

fn is_tracing(ruby: &Ruby) -> Result<bool, Error> {
    let mut is_tracing = lifecycle::is_attached();
    tacho::with_tracers(safepoint(ruby)?.gvl(), None, |_| is_tracing = true);
    Ok(is_tracing)
}

fn choose_thread(ruby: &Ruby, thread: magnus::Thread) -> Result<(), Error> {
    agent::with_tracer(safepoint(ruby)?.gvl(), |tracer| tracer.choose(Thread::of(&thread)));
    Ok(())
}

/// With a name it begins a section, and with nil it ends one: in one profile, or in every trace.
fn section(ruby: &Ruby, profile: Option<&Profile>, name: Value) -> Result<(), Error> {
    let text = options::text(name);
    if text.is_none() && !name.is_nil() {
        return Err(Error::new(ruby.exception_type_error(), "a section's name must be a Symbol or a String"));
    }
    if let Some(gvl) = Safepoint::of(ruby).map(Safepoint::gvl) {
        tacho::with_tracers(gvl, profile.map(|profile| profile.0), |tracer| tracer.section(gvl, text.as_deref()));
        if profile.is_none() {
            agent::with_tracer(gvl, |tracer| tracer.section(gvl, text.as_deref()));
        }
    }
    Ok(())
}
