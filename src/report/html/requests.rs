//! The requests, jobs and examples that a page can open by themselves.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::analysis::fixes::Fix;
use crate::analysis::requests::{self, Request};
use crate::model::Kind;
use crate::report::{Report, findings};
use crate::store::load::Recording;
use crate::words::short_sql;

/// Of the slowest. The slowest of each route that has slow ones comes too.
const MOST_OPENED: usize = 20;
const MOST_ROWS: usize = 20_000;

pub fn data(report @ Report { recording, requests, .. }: &Report) -> Value {
    let routes =
        requests.slow_routes.iter().map(|it| (it.slowest, findings::slow_route(it, &recording.header.directory)));
    json!({
        "request": report.request.as_ref().map(|it| it.figures.listing.id), "singles": singles(report),
        "slow_routes": routes.collect::<Vec<_>>(), "isLive": report.options.is_live,
    })
}

fn singles(report @ Report { recording, requests, .. }: &Report) -> Vec<Value> {
    if let Some(request) = &report.request {
        return vec![single(request, recording)];
    }
    let slowest = requests.slowest_requests.iter().take(MOST_OPENED).map(|it| it.id);
    let ids: BTreeSet<_> = slowest.chain(requests.slow_routes.iter().map(|it| it.slowest)).collect();
    let has_waterfalls = matches!(report.kind(), Kind::Sample | Kind::Causal);
    let units = recording.profile.units.iter().filter(|it| has_waterfalls && ids.contains(&it.id));
    units.map(|unit| single(&Request::of(recording, unit), recording)).collect()
}

fn single(request: &Request, recording: &Recording) -> Value {
    let unit = requests::find(recording, request.figures.listing.id).ok();
    let stints = unit.into_iter().flat_map(|it| it.stints()).map(|it| [it.thread.into(), it.began, it.ended]);
    let rows = request.waterfall.iter().take(MOST_ROWS).map(|it| {
        let mut row = json!(it);
        (row["label"], row["short"]) = (it.kind.label().into(), json!(it.kind.is_query().then(|| short_sql(&it.name))));
        row
    });
    json!({
        "figures": request.figures, "previous": request.previous, "headline": findings::request(&request.figures),
        "fixes": request.fixes.iter().map(|it| fix(it, &findings::saving(request, it))).collect::<Value>(),
        "repeated": request.repeated_queries, "notes": request.notes, "stints": stints.collect::<Vec<_>>(),
        "waterfall": rows.collect::<Value>(), "omitted": request.waterfall.len().saturating_sub(MOST_ROWS),
    })
}

pub fn fix(fix: &Fix, outcome: &str) -> Value {
    let mut shown = json!(fix);
    (shown["action"], shown["outcome"]) = (findings::action(fix).into(), outcome.into());
    shown
}
