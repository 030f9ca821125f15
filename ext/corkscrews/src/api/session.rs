//! Opening a recording as its coordinator, and attaching to one as a profiled process.

use std::cell::RefCell;
use std::path::PathBuf;

use corkscrews_core::Nanos;
use corkscrews_core::model::Kind;
use corkscrews_core::model::settings::AttachRequest;
use corkscrews_core::wire::event::Event;
use magnus::{Error, Module, Object, RArray, RHash, RModule, Ruby, TryConvert, function, method};

use super::errors::{attempt, blocking, failure, safepoint};
use super::options;
use crate::agent::globals::ENGINE;
use crate::agent::{self, Setup, lifecycle};
use crate::coordinator;
use crate::vm::{self, GcFigures, Linkable, Thread};

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    native.define_singleton_method("set_up_for", function!(set_up_for, 1))?;
    native.define_singleton_method("attach", function!(attach, 4))?;
    native.define_singleton_method("name_threads", function!(name_threads, 1))?;
    native.define_singleton_method("before_exit", function!(before_exit, 0))?;
    native.define_singleton_method("detach", function!(detach, 1))?;
    native.define_singleton_method("recording?", function!(lifecycle::is_attached, 0))?;
    native.define_singleton_method("note", function!(note, 1))?;
    native.define_singleton_method("warn", function!(|text: String| crate::os::warn(&text), 1))?;
    native.define_singleton_method("note_yjit", function!(note_yjit, 1))?;

    let class = native.define_class("Coordinator", ruby.class_object())?;
    class.define_singleton_method("open", function!(Coordinator::open, 3))?;
    class.define_method("request", method!(Coordinator::request, 0))?;
    class.define_method("saved?", method!(Coordinator::is_saved, 0))?;
    class.define_method("begin_run", method!(Coordinator::begin_run, 0))?;
    class.define_method("program=", method!(Coordinator::set_program, 1))?;
    class.define_method("end_run", method!(Coordinator::end_run, 1))?;
    class.define_method("resume_run", method!(Coordinator::resume_run, 0))?;
    class.define_method("alone?", method!(Coordinator::is_alone, 0))?;
    class.define_method("note", method!(Coordinator::note, 1))?;
    class.define_method("standing", method!(Coordinator::standing, 1))?;
    class.define_method("requests_after", method!(Coordinator::requests_after, 1))?;
    class.define_method("admit", method!(Coordinator::admit, 1))?;
    class.define_method("last_recording", method!(Coordinator::last_recording, 0))?;
    class.define_method("pids", method!(Coordinator::pids, 0))?;
    class.define_method("take_ports", method!(Coordinator::take_ports, 1))?;
    class.define_method("finish", method!(Coordinator::finish, 0))
}

/// What only Ruby can say about this process.
#[derive(serde::Deserialize)]
struct Host {
    ruby: String,
    began: Option<Nanos>,
    roots: Vec<String>,
    libraries: Vec<String>,
    tools: Vec<String>,
    own: Vec<String>,
}

fn read(ruby: &Ruby, request: magnus::Value) -> Result<AttachRequest, Error> {
    let request = serde_json::from_str(&options::text(request).unwrap_or_default());
    request.map_err(|error| failure(ruby, "Error", format!("CORKSCREWS_SESSION is damaged: {error}")))
}

/// What the Ruby side has to watch for it.
fn set_up_for(ruby: &Ruby, request: magnus::Value) -> Result<RHash, Error> {
    let (settings, set_up) = (read(ruby, request)?.settings, ruby.hash_new());
    let key = |name| ruby.to_symbol(name);
    set_up.aset(key("mode"), settings.kind.name())?;
    set_up.aset(key("may_be_whole"), settings.may_be_whole())?;
    set_up.aset(key("stays_on"), settings.periods.is_some())?;
    set_up.aset(key("explains"), settings.causal.explains)?;
    set_up.aset(key("progress_methods"), settings.causal.progress_methods)?;
    set_up.aset(key("thread_names"), settings.trace.thread_names).map(|()| set_up)
}

fn threads_in(array: RArray) -> Result<Vec<magnus::Thread>, Error> {
    // The array keeps them alive, and the VM does not move a living thread.
    array.into_iter().map(magnus::Thread::try_convert).collect()
}

/// False if the recording is over.
fn attach(ruby: &Ruby, request: magnus::Value, host: RHash, living: RArray, chosen: RArray) -> Result<bool, Error> {
    let (at, host, mut request) = (safepoint(ruby)?, options::parse::<Host>(ruby, host)?, read(ruby, request)?);
    if request.settings.kind == Kind::Memory {
        vm::look_for_ractors(ruby)?;
    }
    let scope = &mut request.settings.scope;
    scope.roots.extend(host.roots);
    scope.tools.extend(host.tools);
    (scope.libraries, scope.own) = (host.libraries, host.own);
    let links = request.settings.keeps_schedule().then(|| Linkable::find(ruby));
    let setup = Setup {
        request,
        ruby: host.ruby,
        began: host.began.unwrap_or_else(crate::os::now),
        figures: GcFigures::new(ruby)?,
        links,
    };
    let (living, chosen) = (threads_in(living)?, threads_in(chosen)?);
    let is_attached =
        attempt(ruby, || Ok(lifecycle::attach(at, setup, &living.iter().map(Thread::of).collect::<Vec<_>>())?))?;
    agent::with_tracer(at.gvl(), |tracer| chosen.iter().for_each(|thread| tracer.choose(Thread::of(thread))));
    Ok(is_attached)
}

/// Records their full names.
fn name_threads(ruby: &Ruby, living: RArray) -> Result<(), Error> {
    let at = safepoint(ruby)?;
    threads_in(living)?.iter().map(Thread::of).try_for_each(|thread| {
        thread.name(at).map(|name| name.iter().for_each(|name| lifecycle::name_thread(at.gvl(), thread, name)))
    })
}

/// While the program's threads still hold what they hold.
fn before_exit(ruby: &Ruby) -> Result<(), Error> {
    let at = safepoint(ruby)?;
    attempt(ruby, || Ok(agent::with_capture(at.gvl(), |capture| capture.take_last_census(at, true)))).map(drop)
}

fn detach(ruby: &Ruby, living: RArray) -> Result<(), Error> {
    let at = safepoint(ruby)?;
    agent::with_tracer(at.gvl(), |tracer| tracer.end(at.gvl()));
    let named = name_threads(ruby, living);
    attempt(ruby, || {
        lifecycle::detach(at);
        Ok(())
    })?;
    named
}

/// Adds a warning to the recording.
fn note(ruby: &Ruby, text: magnus::Value) -> Result<(), Error> {
    lifecycle::announce(safepoint(ruby)?.gvl(), &Event::Warning(&options::text(text).unwrap_or_default()));
    Ok(())
}

fn note_yjit(ruby: &Ruby, state: String) -> Result<(), Error> {
    lifecycle::announce(safepoint(ruby)?.gvl(), &Event::Yjit(&state));
    Ok(())
}

#[magnus::wrap(class = "Corkscrews::Native::Coordinator")]
struct Coordinator(RefCell<Option<coordinator::Session>>);

impl Coordinator {
    fn open(ruby: &Ruby, settings: RHash, output: PathBuf, continues: bool) -> Result<Self, Error> {
        let settings = options::parse(ruby, settings)?;
        attempt(ruby, || coordinator::Session::open(settings, &output, continues, ENGINE.shared))
            .map(|it| Self(Some(it).into()))
    }

    fn with<T>(&self, ruby: &Ruby, work: impl FnOnce(&mut coordinator::Session) -> T) -> Result<T, Error> {
        match self.0.borrow_mut().as_mut().filter(|session| !session.is_inherited()) {
            Some(session) => attempt(ruby, || Ok(work(session))),
            None => Err(failure(ruby, "Error", "this recording is finished, or belongs to another process")),
        }
    }

    fn request(ruby: &Ruby, this: &Self) -> Result<Option<String>, Error> {
        this.with(ruby, |session| serde_json::to_string(&session.request).ok())
    }

    fn is_saved(ruby: &Ruby, this: &Self) -> Result<Option<bool>, Error> {
        this.with(ruby, |session| session.is_saved())
    }

    fn admit(ruby: &Ruby, this: &Self, user: u32) -> Result<(), Error> {
        this.with(ruby, |session| session.admit(user))?.map_err(|error| failure(ruby, "Error", error))
    }

    fn last_recording(ruby: &Ruby, this: &Self) -> Result<Option<PathBuf>, Error> {
        this.with(ruby, |session| session.last_recording())
    }

    fn pids(ruby: &Ruby, this: &Self) -> Result<Vec<u32>, Error> {
        this.with(ruby, |session| session.pids())
    }

    fn take_ports(ruby: &Ruby, this: &Self, wants_more: bool) -> Result<Vec<u16>, Error> {
        this.with(ruby, |session| session.take_ports(wants_more))
    }

    fn begin_run(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.with(ruby, |session| session.begin_run())
    }

    fn set_program(ruby: &Ruby, this: &Self, pid: u32) -> Result<(), Error> {
        this.with(ruby, |session| session.set_program(pid))
    }

    fn end_run(ruby: &Ruby, this: &Self, by_itself: bool) -> Result<(), Error> {
        this.with(ruby, |session| session.end_run(by_itself))
    }

    fn resume_run(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.with(ruby, |session| session.resume_run())
    }

    fn is_alone(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.with(ruby, |session| session.is_alone())
    }

    fn note(ruby: &Ruby, this: &Self, text: String) -> Result<(), Error> {
        this.with(ruby, |session| session.warn(text))
    }

    fn standing(ruby: &Ruby, this: &Self, directory: magnus::Value) -> Result<Option<(Option<u64>, String)>, Error> {
        this.with(ruby, |session| session.standing(&options::text(directory).unwrap_or_default()))
    }

    /// As JSON.
    fn requests_after(ruby: &Ruby, this: &Self, id: u32) -> Result<Option<String>, Error> {
        this.with(ruby, |session| serde_json::to_string(&session.requests_after(id)).ok())
    }

    /// True if this call completed the file.
    fn finish(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        let session = this.0.borrow_mut().take_if(|session| !session.is_inherited());
        Ok(blocking(ruby, || session.is_some_and(coordinator::Session::finish))? == Some(true))
    }
}
