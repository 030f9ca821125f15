//! Associations that are loaded and never read.

use std::collections::BTreeMap;

use super::{Fix, FixKind, Proposal, Search};
use crate::model::observations::{Observation, Preload};
use crate::words;

pub(super) fn find(search: &Search) -> Vec<Proposal> {
    let mut by_line = BTreeMap::<_, BTreeMap<&str, Preload>>::new();
    for observation in &search.recording.observations {
        let Observation::Preload(it) = observation else { continue };
        let sum = by_line.entry(&it.loaded_at).or_default().entry(&it.association).or_default();
        let (loads, unread, time) = (
            sum.loads.saturating_add(it.loads),
            sum.unread.saturating_add(it.unread),
            sum.time.saturating_add(it.time),
        );
        *sum = Preload { loads, unread, time, ..it.clone() };
    }
    let mut proposals = Vec::new();
    for ((file, line), preloads) in by_line.iter().filter(|(_, preloads)| preloads.values().any(is_unread)) {
        let (stacks, all) = (search.stacks(), preloads.values().map(|it| it.time as f64).sum::<f64>().max(1.0));
        let is_preloading =
            stacks.derive((false, false), |(is_at_line, is_preloading), _, node| match stacks.frame(node.frame) {
                frame if frame.in_scope && !is_preloading => (frame.file == *file && node.line == *line, false),
                frame => (
                    is_at_line,
                    is_preloading || (is_at_line && frame.name.starts_with("ActiveRecord::Associations::Preloader")),
                ),
            });
        for preload in preloads.values().filter(|it| is_unread(it)) {
            let percents =
                search.percents(|it| if is_preloading[it.stack.index()].1 { preload.time as f64 / all } else { 0.0 });
            proposals.push(Proposal { fix: fix(preload, search), percents, sent_by: None });
        }
    }
    proposals
}

fn is_unread(preload: &Preload) -> bool {
    preload.unread == preload.loads && preload.loads > 0
}

fn fix(preload: &Preload, search: &Search) -> Fix {
    let (association, (file, line)) = (&preload.association, preload.asked_at.as_ref().unwrap_or(&preload.loaded_at));
    let reason =
        format!("{association} was preloaded in {}, and never read", words::counted(preload.loads, search.unit));
    let mut fix = Fix::new(FixKind::DropPreload, association, Some((file, *line)), reason);
    fix.sketch =
        vec![format!("# take :{} out of includes or preload", association.rsplit('#').next().unwrap_or_default())];
    fix.notes.push("A page, a format or a user that this run did not try may still read it.".into());
    fix
}
