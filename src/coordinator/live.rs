//! Lists each request and job as it ends.

use std::collections::VecDeque;

use crate::model::units::{Listing, Unit, UnitDetail};
use crate::wire::event::Event;

/// Older ones leave the list, and stay in the recording.
const MOST_LISTED: usize = 1000;

#[derive(Default)]
pub struct Live {
    /// A reader of the file counts in the same order.
    count: u32,
    /// By process, since a unit's two events can come apart.
    details: rustc_hash::FxHashMap<u32, UnitDetail>,
    listed: VecDeque<Listing>,
}

impl Live {
    pub fn follow(&mut self, process: u32, event: &Event) {
        match *event {
            Event::UnitDetail(ref detail) => _ = self.details.insert(process, detail.clone()),
            Event::Unit { whole, part, at, length, queries, objects, .. } => {
                self.count = self.count.saturating_add(1);
                let (whole, part, detail) =
                    (whole.into(), part.into(), self.details.remove(&process).unwrap_or_default());
                let unit = Unit {
                    id: self.count,
                    whole,
                    part,
                    began: at.saturating_sub(length),
                    ended: at,
                    queries,
                    objects,
                    detail,
                    ..Unit::default()
                };
                self.listed.push_back(unit.listing());
                self.listed.drain(..self.listed.len().saturating_sub(MOST_LISTED));
            }
            _ => {}
        }
    }

    pub fn after(&self, id: u32) -> Vec<Listing> {
        self.listed.iter().filter(|it| it.id > id).cloned().collect()
    }
}
