//! Requests, jobs and examples: their means, the slowest of them, and any one by itself.

mod contrast;
mod narrowing;
mod single;
mod waterfall;

pub use contrast::{Difference, SlowRoute};
pub use narrowing::{LOADING_FRAME, keep_only};
pub use single::{Figures, Repeated, Request};
pub use waterfall::{Row, Total};

use std::cmp::Reverse;

use serde::Serialize;

use super::units::{self, UnitRow};
use crate::model::Kind;
use crate::model::units::{Listing, Unit};
use crate::store::load::Recording;
use crate::{Error, Result, words};

/// Unless a limit is given.
const MOST_LISTED: usize = 100;

/// Of whole requests, whatever part of their time a report goes on to keep.
#[derive(Debug, Default, Serialize)]
pub struct Requests {
    pub per_request: Vec<UnitRow>,
    pub slowest_requests: Vec<Listing>,
    pub slow_routes: Vec<SlowRoute>,
}

impl Requests {
    pub fn of(recording: &Recording, limit: Option<usize>) -> Self {
        let mut slowest: Vec<_> = recording.profile.units.iter().collect();
        slowest.sort_by_key(|unit| (Reverse(unit.length()), unit.id));
        slowest.truncate(limit.unwrap_or(MOST_LISTED));
        Self {
            per_request: units::means(&recording.profile),
            slowest_requests: slowest.into_iter().map(|unit| units::listing(recording, unit)).collect(),
            slow_routes: if recording.header.kind == Kind::Trace { Vec::new() } else { contrast::of(recording) },
        }
    }
}

pub fn find(recording: &Recording, id: u32) -> Result<&Unit> {
    let units = &recording.profile.units;
    units.iter().find(|unit| unit.id == id).ok_or_else(|| {
        let known = units.iter().map(|it| it.id).min().zip(units.iter().map(|it| it.id).max());
        Error::Usage(known.map_or_else(
            || "--request needs a recording with requests, jobs or tests in it".into(),
            |(first, last)| {
                format!(
                    "no request has the id {id}: the {} here go from {first} to {last}",
                    words::count(units.len() as u64)
                )
            },
        ))
    })
}
