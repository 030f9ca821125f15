//! The counts of the methods that are watched for repeated calls.

use corkscrews_core::Nanos;
use corkscrews_core::model::observations::Observation;
use corkscrews_core::runtime::repetitions::{Call, Repetitions};
use corkscrews_core::runtime::watch_list::Watching;
use corkscrews_core::wire::event::Event;

use super::feed::Feed;
use crate::agent::globals::ENGINE;
use crate::os;

pub struct Watchers {
    /// The list as the program's Ruby side last heard of it.
    heard: (Watching, u32),
    since: Nanos,
    /// The time in requests and jobs. Under `watch`, only that earns time for watching.
    pub busy: Nanos,
    repetitions: Option<(Watching, Repetitions)>,
}

impl Watchers {
    pub fn new() -> Self {
        Self { heard: (Watching::Off, 0), since: os::now(), busy: 0, repetitions: None }
    }

    /// True once for each change.
    pub fn has_list_changed(&mut self) -> bool {
        let version = ENGINE.shared.watch_list.version();
        std::mem::replace(&mut self.heard, version) != version
    }

    /// Whether the calls of that request, job or example count.
    pub fn covers(&mut self, unit: u64, feed: &mut Feed) -> bool {
        self.current(feed).is_none_or(|it| it.covers(unit, os::now()))
    }

    /// Whether the call repeats an earlier one. `None` for a method that is not on the list.
    pub fn admit(
        &mut self,
        id: u32,
        call: &Call,
        parameters: impl FnOnce() -> Vec<String>,
        feed: &mut Feed,
    ) -> Option<bool> {
        let (list, repetitions) = (&ENGINE.shared.watch_list, self.current(feed)?);
        if let Some(code) = (!repetitions.knows(id)).then(|| list.read().into_iter().nth(id as usize)).flatten() {
            repetitions.introduce(id, code, parameters());
        }
        repetitions.is_repeat(id, call)
    }

    fn current(&mut self, feed: &mut Feed) -> Option<&mut Repetitions> {
        let watching = ENGINE.shared.watch_list.watching();
        if watching != Watching::Off && self.repetitions.as_ref().is_none_or(|it| it.0 != watching) {
            self.report(feed);
            let since = if watching == Watching::Closely { os::now() } else { self.since };
            self.repetitions = Some((watching, Repetitions::new(watching, since)));
        }
        self.repetitions.as_mut().filter(|_| watching != Watching::Off).map(|it| &mut it.1)
    }

    pub fn add(&mut self, id: u32, call: Call, cost: Nanos) -> bool {
        let now = |watching| if watching == Watching::Live { self.since + self.busy } else { os::now() };
        self.repetitions.as_mut().is_some_and(|(watching, it)| it.add(id, call, cost, now(*watching)))
    }

    pub fn report(&mut self, feed: &mut Feed) {
        let news = self.repetitions.iter_mut().flat_map(|(_, it)| it.news());
        news.for_each(|calls| feed.event(&Event::Observed(Observation::Calls(calls))));
    }
}
