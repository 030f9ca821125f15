//! Reads that scan or sort a large table, by the database's own plan.

use std::collections::BTreeMap;

use super::{Fix, FixKind, Proposal, Search};
use crate::analysis::outside::is_in_database;
use crate::model::observations::{Observation, Scan};
use crate::model::sql::Statement;
use crate::model::tuning::LARGE_TABLE;
use crate::replay::Place;
use crate::{Nanos, words};

pub(super) fn find(search: &Search) -> Vec<Proposal> {
    let mut by_index = BTreeMap::<_, Vec<&Scan>>::new();
    for observation in &search.recording.observations {
        let Observation::Scan(scan) = observation else { continue };
        let columns: Vec<_> =
            Statement::of(&scan.statement).index_columns(&scan.table).into_iter().map(String::from).collect();
        if scan.rows >= LARGE_TABLE && !columns.is_empty() {
            by_index.entry((&scan.table, columns)).or_default().push(scan);
        }
    }
    by_index.into_iter().map(|((table, columns), scans)| propose(table, &columns, &scans, search)).collect()
}

fn propose(table: &str, columns: &[String], scans: &[&Scan], search: &Search) -> Proposal {
    let stacks = search.stacks();
    let is_own: Vec<_> =
        stacks.frames().iter().map(|it| it.is_query() && scans.iter().any(|scan| scan.statement == it.name)).collect();
    let is_in = |it: &Place| {
        stacks.node(it.stack).is_some_and(|top| is_own[top.frame.0 as usize])
            && is_in_database(it.stack, it.state, stacks)
    };
    let mut lines = BTreeMap::<_, Nanos>::new();
    for place in search.places.iter().filter(|it| is_in(it)) {
        stacks
            .sites(place.stack)
            .next()
            .into_iter()
            .for_each(|it| *lines.entry(search.line_of(it)).or_default() += place.weight);
    }
    let (scan, line) = (scans[0], lines.into_iter().max_by_key(|it| it.1).map(|it| it.0));
    let verb = if scan.sorts { "reads and sorts" } else { "reads" };
    let reason = format!(
        "The database {verb} all of {table}, about {}, for {}",
        words::counted(scan.rows, "row"),
        scan.statement
    );
    let mut fix = Fix::new(FixKind::Index, format!("{table} ({})", columns.join(", ")), line, reason);
    fix.sketch = vec![format!(
        "add_index :{table}, [{}]",
        columns.iter().map(|it| format!(":{it}")).collect::<Vec<_>>().join(", ")
    )];
    fix.notes.push("The gain is a ceiling: it takes away all of the database's time for the statement.".into());
    // The round trip stays, and with it the hand-off of the GVL.
    Proposal { fix, percents: search.places.iter().map(|it| if is_in(it) { 99 } else { 0 }).collect(), sent_by: None }
}
