//! Opening a recording as its coordinator, and attaching to one as a profiled process.

use std::cell::RefCell;
use std::path::PathBuf;

use corkscrews_core::report::outlook;
use magnus::{Error, Module, Object, RArray, RHash, RModule, Ruby, TryConvert, function, method};

use super::{attempt, failure, options, safepoint};
use crate::record::{coordinator, lifecycle, threads};
use crate::vm::Thread;

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    native.define_singleton_method("attach", function!(attach, 3))?;
    native.define_singleton_method(
        "detach",
        function!(|ruby: &Ruby| safepoint(ruby).map(lifecycle::detach), 0),
    )?;
    native.define_singleton_method("recording?", function!(threads::is_recording, 0))?;
    native.define_singleton_method("note", function!(note, 1))?;

    let class = native.define_class("Coordinator", ruby.class_object())?;
    class.define_singleton_method("open", function!(Coordinator::open, 2))?;
    class.define_method("folder", method!(Coordinator::folder, 0))?;
    class.define_method("commit", method!(Coordinator::commit, 0))?;
    class.define_method("begin_run", method!(Coordinator::begin_run, 0))?;
    class.define_method("end_run", method!(Coordinator::end_run, 1))?;
    class.define_method("alone?", method!(Coordinator::is_alone, 0))?;
    class.define_method("note", method!(Coordinator::note, 1))?;
    class.define_method("outlook", method!(Coordinator::outlook, 1))?;
    class.define_method("finish", method!(Coordinator::finish, 0))
}

/// Returns the methods to treat as progress points, or nil if the recording is over.
fn attach(
    ruby: &Ruby,
    folder: PathBuf,
    host: RHash,
    others: RArray,
) -> Result<Option<Vec<String>>, Error> {
    let (at, host) = (safepoint(ruby)?, options::parse(ruby, host)?);
    // The array keeps them alive, and the VM does not move a living thread.
    let others: Vec<_> =
        others.into_iter().map(magnus::Thread::try_convert).collect::<Result<_, _>>()?;
    let others: Vec<_> = others.iter().map(Thread::of).collect();
    let invitation = attempt(ruby, || Ok(lifecycle::attach(at, &folder, host, &others)?))?;
    Ok(invitation.map(|invitation| invitation.settings.causal.progress_methods))
}

/// Adds a warning to the recording.
fn note(ruby: &Ruby, text: String) -> Result<(), Error> {
    lifecycle::with_sampler(safepoint(ruby)?.gvl(), |sampler| sampler.outbox.warn(&text));
    Ok(())
}

#[magnus::wrap(class = "Corkscrews::Native::Coordinator")]
struct Coordinator(RefCell<Option<coordinator::Session>>);

impl Coordinator {
    fn open(ruby: &Ruby, settings: RHash, output: PathBuf) -> Result<Self, Error> {
        let settings = options::parse(ruby, settings)?;
        attempt(ruby, || coordinator::Session::open(settings, &output))
            .map(|it| Self(Some(it).into()))
    }

    fn with<T>(
        &self,
        ruby: &Ruby,
        work: impl FnOnce(&mut coordinator::Session) -> T,
    ) -> Result<T, Error> {
        match self.0.borrow_mut().as_mut().filter(|session| !session.is_inherited()) {
            Some(session) => attempt(ruby, || Ok(work(session))),
            None => Err(failure(
                ruby,
                "Error",
                "this recording is finished, or belongs to another process",
            )),
        }
    }

    fn folder(ruby: &Ruby, this: &Self) -> Result<PathBuf, Error> {
        this.with(ruby, |session| session.folder())
    }

    fn commit(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        let outcome = this.with(ruby, coordinator::Session::commit)?;
        attempt(ruby, || outcome)
    }

    fn begin_run(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.with(ruby, |session| session.begin_run())
    }

    fn end_run(ruby: &Ruby, this: &Self, completed: bool) -> Result<(), Error> {
        this.with(ruby, |session| session.end_run(completed))
    }

    fn is_alone(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.with(ruby, |session| session.is_alone())
    }

    fn note(ruby: &Ruby, this: &Self, text: String) -> Result<(), Error> {
        this.with(ruby, |session| session.warn(text))
    }

    /// The visits so far and a line of text, or nil once the recording has ended.
    fn outlook(
        ruby: &Ruby,
        this: &Self,
        directory: String,
    ) -> Result<Option<(u64, String)>, Error> {
        this.with(ruby, |session| {
            session.outlook().map(|it| (it.visits, outlook::line(&it, &directory)))
        })
    }

    /// True if this call completed the file.
    fn finish(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        let session = this.0.borrow_mut().take_if(|session| !session.is_inherited());
        attempt(ruby, || Ok(session.is_some_and(coordinator::Session::finish)))
    }
}
