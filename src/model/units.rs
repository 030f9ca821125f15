//! Requests, jobs and examples, and what each of them did.

use serde::{Deserialize, Serialize};

use super::StackId;
use crate::Nanos;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unit {
    /// Its place among all of the recording's, from 1.
    pub id: u32,
    /// `requests`, `jobs` or `examples`.
    pub whole: String,
    /// Its route or class, or empty.
    pub part: String,
    pub thread: u32,
    pub began: Nanos,
    pub ended: Nanos,
    /// Those that reached the database.
    pub queries: u32,
    pub objects: u64,
    pub detail: UnitDetail,
    /// What it handed to other threads.
    pub helpers: Vec<Stint>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnitDetail {
    pub has_failed: bool,
    /// Of a response, or 0.
    pub status: u16,
    /// An example's own name, and where it is written.
    pub name: String,
    pub file: String,
    pub line: u32,
    /// Its thread or fiber, as the schedule knows that.
    pub actor: u32,
    /// The queries that Rails answered from its cache, and those that only began or ended a transaction.
    pub cached: u32,
    pub transactions: u32,
    /// Of its thread, and of that in collections. Only a comparison measures them.
    pub cpu: Nanos,
    pub gc_cpu: Nanos,
}

/// A stretch of one thread's work for a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stint {
    pub thread: u32,
    pub began: Nanos,
    pub ended: Nanos,
}

/// Recordings store the position, so add new ones at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IntervalKind {
    Query,
    CachedQuery,
    /// A framework's own, to learn a table's columns.
    SchemaQuery,
    Template,
    Wait,
    GvlWait,
    Collection,
    /// Only in a waterfall, which has it from samples.
    Loading,
}

/// Something that was timed from its start to its end. A query's or a template's frame is on top of its stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub kind: IntervalKind,
    pub pid: u32,
    pub actor: u32,
    pub stack: StackId,
    pub began: Nanos,
    pub ended: Nanos,
}

/// One line of a list of them.
#[derive(Clone, Debug, Serialize)]
pub struct Listing {
    pub id: u32,
    /// `requests`, `jobs` or `examples`.
    pub of: String,
    pub name: String,
    pub start_ns: Nanos,
    pub duration_ns: Nanos,
    pub queries: u32,
    pub objects: u64,
    pub status: Option<u16>,
    pub failed: bool,
    /// Then its duration leaves out the pauses, and has one target sped up.
    pub in_experiment: bool,
}

impl IntervalKind {
    pub fn label(self) -> &'static str {
        ["Query", "Cached query", "Schema query", "Template", "Wait", "GVL wait", "GC", "Loading code"][self as usize]
    }

    pub fn is_query(self) -> bool {
        matches!(self, Self::Query | Self::CachedQuery | Self::SchemaQuery)
    }
}

impl Unit {
    /// The keys that `tag` gives.
    pub const KEYS: [&str; 3] = ["route", "job", "example"];

    pub fn length(&self) -> Nanos {
        self.ended - self.began
    }

    /// An example's own name, or else its route, its class or its kind.
    pub fn name(&self) -> &str {
        [&self.detail.name, &self.part].into_iter().find(|it| !it.is_empty()).map_or(self.noun(), |it| it)
    }

    /// `request`, `job` or `example`.
    pub fn noun(&self) -> &str {
        self.whole.trim_end_matches('s')
    }

    /// As Rails' log counts them: with those from its cache, and without transactions.
    pub fn logged_queries(&self) -> u32 {
        self.queries.saturating_sub(self.detail.transactions).saturating_add(self.detail.cached)
    }

    pub fn listing(&self) -> Listing {
        Listing {
            id: self.id,
            of: self.whole.clone(),
            name: self.name().into(),
            start_ns: self.began,
            duration_ns: self.length(),
            queries: self.logged_queries(),
            objects: self.objects,
            status: Some(self.detail.status).filter(|status| *status > 0),
            failed: self.detail.has_failed,
            in_experiment: false,
        }
    }

    /// Its own thread's first.
    pub fn stints(&self) -> impl Iterator<Item = Stint> {
        [Stint { thread: self.thread, began: self.began, ended: self.ended }]
            .into_iter()
            .chain(self.helpers.iter().copied())
    }

    /// What its samples are tagged with.
    pub fn tag(&self) -> (String, String) {
        let key = Self::KEYS[["requests", "jobs"].iter().position(|whole| *whole == self.whole).unwrap_or(2)];
        (key.into(), if self.part.is_empty() { "(any)".into() } else { self.part.clone() })
    }
}
