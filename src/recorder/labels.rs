//! Numbers sets of tags and names of classes, announcing each once, in bounded memory.

use rustc_hash::FxHashMap;

use crate::model::Tags;
use crate::wire::event::{Event, EventBuffer};

const MOST: usize = 10_000;
const OTHER: &str = "(other)";

#[derive(Default)]
pub struct Labels {
    tags: FxHashMap<Tags, u32>,
    classes: FxHashMap<String, u32>,
}

impl Labels {
    pub fn tags(&mut self, mut tags: Tags, events: &mut EventBuffer) -> u32 {
        tags.sort();
        if self.tags.len() >= MOST && !self.tags.contains_key(&tags) {
            tags.iter_mut().for_each(|(_, value)| *value = OTHER.into());
        }
        if tags.is_empty() || (self.tags.len() >= 2 * MOST && !self.tags.contains_key(&tags)) {
            return 0;
        }
        let next = self.tags.len() + 1;
        *self.tags.entry(tags).or_insert_with_key(|tags| {
            events.push(&Event::Tags(tags.clone()));
            if next == MOST + 1 {
                events.push(&Event::Warning(&format!(
                    "Over {MOST} sets of tags were used, so later values are {OTHER}."
                )));
            }
            next as u32
        })
    }

    pub fn tags_numbered(&self, number: u32) -> Tags {
        self.tags.iter().find(|(_, known)| **known == number).map(|(tags, _)| tags.clone()).unwrap_or_default()
    }

    pub fn class(&mut self, name: &str, events: &mut EventBuffer) -> u32 {
        let name = crate::model::naming::without_addresses(name);
        let next = self.classes.len();
        let name = if next < MOST || self.classes.contains_key(&name) { name } else { OTHER.into() };
        *self.classes.entry(name).or_insert_with_key(|name| {
            events.push(&Event::Class(name));
            next as u32
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_past_the_limit_share_a_number() {
        let (mut labels, mut events) = (Labels::default(), EventBuffer::default());
        let mut number = |id: usize| labels.tags(vec![("id".into(), id.to_string())], &mut events) as usize;
        assert!((0..MOST).all(|id| number(id) == id + 1));
        assert_eq!([MOST, MOST + 7, 3].map(number), [MOST + 1, MOST + 1, 4]);
    }
}
