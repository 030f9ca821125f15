//! What watching the program has shown, beyond where its time goes. None of it holds a value of the program's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Nanos;

/// A method or a template, by its frame.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Code {
    pub name: String,
    pub file: String,
    pub line: u32,
}

/// Recordings store the position, so add new ones at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Observation {
    Calls(Calls),
    Preload(Preload),
    Scan(Scan),
}

/// The calls of one method in one process. A later report of it replaces an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    pub code: Code,
    /// The names of its parameters.
    pub parameters: Vec<String>,
    pub count: u64,
    pub time: Nanos,
    /// The requests, jobs or examples that made any. With none, the run is the unit.
    pub units: u64,
    /// It was watched from the start of the run, and still is.
    pub is_complete: bool,
    /// Those with the receiver and arguments of an earlier call: in the same unit, and in any.
    pub within: Repeats,
    pub across: Repeats,
    /// How many different receivers and arguments there have been in all, and how many of those in only one
    /// unit, or with no units in only one call.
    pub keys: u64,
    pub single_keys: u64,
    /// Those that returned something other than nil, true or their receiver.
    pub answers: u64,
    /// Of the repeats on the very same receiver: those within a unit, all, and those during which something changed.
    pub on_same_receiver_within: u64,
    pub on_same_receiver: u64,
    pub effects: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Repeats {
    pub count: u64,
    pub time: Nanos,
    /// One of them gave another result.
    pub differs: bool,
}

/// The loads of one association at one line, in requests or jobs that have ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preload {
    /// As `Issue#author`.
    pub association: String,
    pub loaded_at: (String, u32),
    /// The line with `includes` or `preload`, if that was seen.
    pub asked_at: Option<(String, u32)>,
    pub loads: u64,
    pub unread: u64,
    pub time: Nanos,
}

/// A database's plan reads or sorts a whole table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scan {
    /// Its fingerprint.
    pub statement: String,
    pub table: String,
    pub rows: u64,
    pub sorts: bool,
}

impl Calls {
    /// A watch begins and ends amid the units of every thread, so a few units would give too low a count.
    pub fn per_unit(&self) -> Option<f64> {
        const FEWEST_UNITS: u64 = 20;
        (self.units >= if self.is_complete { 1 } else { FEWEST_UNITS }).then(|| self.count as f64 / self.units as f64)
    }

    pub fn merge(&mut self, other: &Self) {
        // What a server did as it booted says nothing of its requests.
        if (self.units == 0) != (other.units == 0) {
            return self.clone_from(&if other.units > 0 { other.clone() } else { self.clone() });
        }
        for (own, other) in [(&mut self.within, other.within), (&mut self.across, other.across)] {
            own.count = own.count.saturating_add(other.count);
            own.time = own.time.saturating_add(other.time);
            own.differs |= other.differs;
        }
        let counts = [
            &mut self.count,
            &mut self.units,
            &mut self.answers,
            &mut self.on_same_receiver,
            &mut self.effects,
            &mut self.on_same_receiver_within,
        ];
        for (own, other) in counts.into_iter().zip([
            other.count,
            other.units,
            other.answers,
            other.on_same_receiver,
            other.effects,
            other.on_same_receiver_within,
        ]) {
            *own = own.saturating_add(other);
        }
        (self.time, self.is_complete) = (self.time.saturating_add(other.time), self.is_complete && other.is_complete);
        if other.keys >= self.keys {
            (self.keys, self.single_keys) = (other.keys, other.single_keys);
        }
    }

    /// Other threads change things too, so it takes more than a few.
    pub fn has_effect(&self) -> bool {
        self.effects * 4 > self.on_same_receiver
    }
}

/// Those of each method, added up.
pub fn calls(observations: &[Observation]) -> BTreeMap<&str, Calls> {
    let mut all = BTreeMap::<_, Calls>::new();
    for observation in observations {
        if let Observation::Calls(calls) = observation {
            all.entry(calls.code.name.as_str()).and_modify(|it| it.merge(calls)).or_insert_with(|| calls.clone());
        }
    }
    all
}
