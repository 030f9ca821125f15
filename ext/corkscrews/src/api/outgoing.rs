//! The periods that wait to be pushed. They outlast the recording's coordinator.

use corkscrews_core::report::pyroscope;
use corkscrews_core::{Nanos, SECOND};
use magnus::{Error, Module, RArray, RModule, Ruby, method};

use super::errors::{attempt, blocking};
use crate::coordinator;

#[magnus::wrap(class = "Corkscrews::Native::Outgoing")]
pub struct Outgoing(pub coordinator::Outgoing);

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Outgoing", ruby.class_object())?;
    class.define_method("take", method!(Outgoing::take, 0))?;
    class.define_method("unsent", method!(Outgoing::unsent, 0))
}

impl Outgoing {
    /// The oldest period's start and end in seconds from 1970, and its profiles.
    fn take(ruby: &Ruby, this: &Self) -> Result<Option<(Nanos, Nanos, RArray)>, Error> {
        let Some(period) = this.0.lock().waiting.pop_front() else { return Ok(None) };
        let Some(profiles) = blocking(ruby, || pyroscope::profiles(&period.file, period.began))? else {
            return Ok(None);
        };
        let profiles = ruby.ary_from_iter(attempt(ruby, || profiles)?.iter().map(|bytes| ruby.str_from_slice(bytes)));
        Ok(Some((period.began / SECOND, (period.began + period.length) / SECOND, profiles)))
    }

    /// How many are waiting, and how many have made way for newer ones.
    fn unsent(&self) -> (usize, u64) {
        let backlog = self.0.lock();
        (backlog.waiting.len(), backlog.dropped)
    }
}
