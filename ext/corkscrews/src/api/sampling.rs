//! Tags, pauses and fibers' waits. With no recording they do nothing, in any Ractor.

use corkscrews_core::report::gc_table::seconds;
use corkscrews_core::{Nanos, SECOND};
use magnus::{Error, Module, Object, RHash, RModule, Ruby, Value, function, method};

use super::options;
use crate::agent::globals::PROCESS;
use crate::agent::{self, fibers, lifecycle};
use crate::vm::{self, Safepoint};

const LONGEST_TAG: usize = 200;

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let wait = native.define_class("FiberWait", ruby.class_object())?;
    vm::ractor_safe(ruby, || {
        native.define_singleton_method("tag", function!(tag, 1))?;
        native.define_singleton_method("paused", function!(set_paused, 2))?;
        native.define_singleton_method("sampling?", function!(is_sampling, 0))?;
        wait.define_singleton_method("begin", function!(FiberWait::begin, 0))?;
        wait.define_method("wake", method!(FiberWait::wake, 4))
    })
}

/// A forked child can get here before it runs any job.
fn is_sampling(ruby: &Ruby) -> bool {
    PROCESS.follows_threads()
        || (lifecycle::is_attached()
            && Safepoint::of(ruby).is_some_and(lifecycle::follow_fork)
            && PROCESS.follows_threads())
}

/// Keys and values are strings or symbols.
fn tag(ruby: &Ruby, given: RHash) -> Result<(), Error> {
    let Some(at) = Safepoint::of(ruby) else { return Ok(()) };
    let (gvl, mut tags) = (at.gvl(), Vec::new());
    let text = |value| options::text(value).unwrap_or_default().chars().take(LONGEST_TAG).collect();
    given.foreach(|key: Value, value: Value| {
        tags.push((text(key), text(value)));
        Ok(magnus::r_hash::ForEach::Continue)
    })?;
    if let Some(context) = PROCESS.current(&gvl) {
        agent::with_capture(gvl, |capture| capture.set_tags(context, tags));
    }
    Ok(())
}

fn set_paused(ruby: &Ruby, is_paused: bool, is_block: bool) {
    if let Some(at) = Safepoint::of(ruby) {
        lifecycle::poll(at);
        agent::with_capture(at.gvl(), |capture| capture.set_paused(at, is_paused, is_block));
    }
}

#[magnus::wrap(class = "Corkscrews::Native::FiberWait", free_immediately)]
struct FiberWait(fibers::FiberWait);

impl FiberWait {
    fn begin(ruby: &Ruby) -> Option<Self> {
        fibers::FiberWait::begin(Safepoint::of(ruby)?).map(Self)
    }

    /// Times are in seconds.
    fn wake(
        ruby: &Ruby,
        this: &Self,
        by_peer: bool,
        length: Option<f64>,
        has_switched: bool,
        may_pause: bool,
    ) -> Option<f64> {
        let length = length.map(|length| (length * SECOND as f64) as Nanos);
        this.0.wake(Safepoint::of(ruby)?, by_peer, length, has_switched, may_pause).map(seconds)
    }
}
