//! Methods and partials that are called again with the same receiver and arguments, and give the same result.

use std::collections::{BTreeMap, BTreeSet};

use super::{Fix, FixKind, Proposal, Search};
use crate::model::cover::Cover;
use crate::model::observations::Calls;
use crate::model::sql::Statement;
use crate::model::tuning::{CACHE_LOOKUP, FEWEST_REPEATS, MEMO_LOOKUP};
use crate::model::{Frame, StackId, Stacks, Target, observations};
use crate::replay::Place;
use crate::{Nanos, words};

/// With this share of its time in repeats within a unit, a method is memoized, which needs no expiry.
const MOSTLY: f64 = 0.5;
/// A method with this share of the time is worth a second run, if nothing has watched it.
const WORTH_WATCHING: f64 = 0.1;

pub(super) fn find(search: &Search) -> Vec<Proposal> {
    let all: Vec<_> = observations::calls(&search.recording.observations).into_values().collect();
    let judged: Vec<_> = all.iter().filter_map(|calls| Some((calls, judge(calls, search)?))).collect();
    let mut proposals = Vec::new();
    for judged in judged.chunks(Cover::MOST_TARGETS) {
        let targets: Vec<_> =
            judged.iter().map(|(calls, _)| Target::Method { name: calls.code.name.clone() }).collect();
        let cover = Cover::of(&targets, search.stacks());
        for (bit, &(calls, (kind, share))) in judged.iter().enumerate() {
            let is_in = |place: &Place| cover.at(place.stack, place.state) >> bit & 1 == 1;
            let stacks: BTreeSet<_> = search.places.iter().filter(|it| is_in(it)).map(|it| it.stack).collect();
            if !stacks.iter().any(|stack| writes(*stack, &calls.code.name, search.stacks())) {
                let fix = if kind == FixKind::Memoize { memoize(calls, search) } else { cache(calls, &stacks, search) };
                proposals.push(Proposal {
                    fix: Fix { sampled_calls: (!calls.is_complete).then_some(calls.count), ..fix },
                    percents: search.percents(|place| if is_in(place) { share } else { 0.0 }),
                    sent_by: None,
                });
            }
        }
    }
    proposals
}

/// The kind of fix, and the share of the method's time that it saves.
fn judge(calls: &Calls, search: &Search) -> Option<(FixKind, f64)> {
    if calls.has_effect() || calls.answers == 0 || calls.within.differs {
        return None;
    }
    let net = |saved: f64, lookup: Nanos| (saved - calls.count as f64 * lookup as f64) / calls.time.max(1) as f64;
    // Later calls miss only on keys like those that were seen once (Good and Turing).
    let lasting = if calls.is_complete && search.is_whole_run {
        1.0
    } else {
        calls.single_keys as f64 / calls.keys.max(1) as f64
    };
    // A method that keeps its results already has little to save, however often it repeats.
    let were_all_repeats = calls.across.time as f64 * calls.count as f64 / calls.across.count.max(1) as f64;
    let once_warm = (calls.time as f64 - (calls.time - calls.across.time) as f64 * lasting).min(were_all_repeats);
    // The phases of a run differ, so what was seen of one is at most doubled.
    let saved = if calls.units == 0 { once_warm.min(2.0 * calls.across.time as f64) } else { calls.within.time as f64 };
    let memoized = Some(net(saved, MEMO_LOOKUP)).filter(|_| calls.within.count >= FEWEST_REPEATS);
    let is_shared = calls.across.count.saturating_sub(calls.within.count) >= FEWEST_REPEATS.max(calls.keys / 2);
    let cached = Some(net(once_warm, CACHE_LOOKUP)).filter(|_| search.may_cache && is_shared && !calls.across.differs);
    match (memoized, cached) {
        (memoized, Some(cached)) if memoized.is_none_or(|it| it < MOSTLY) && cached >= MOSTLY => {
            Some((FixKind::Cache, cached))
        }
        (memoized, _) => Some((FixKind::Memoize, memoized.filter(|share| *share >= 0.1)?)),
    }
}

/// Whether the part of the stack below the method writes. Rails' log of a query does not count.
fn writes(stack: StackId, name: &str, stacks: &Stacks) -> bool {
    let below: Vec<_> =
        stacks.walk(stack).map(|node| stacks.frame(node.frame)).take_while(|frame| frame.name != name).collect();
    match below.first() {
        Some(top) if top.is_query() => {
            Some(Statement::of(&top.name)).is_some_and(|it| !it.is_read() && !it.is_of_schema())
        }
        _ => {
            let is_output = |it: &&Frame| {
                it.name.starts_with("Logger#")
                    || (it.sends() && ["IO#", "File.", "Kernel#"].iter().any(|owner| it.name.starts_with(owner)))
            };
            let is_excused = |it: &&Frame| {
                ["Notifications", "Subscriber", "Net::", "Redis"].iter().any(|part| it.name.contains(part))
            };
            below.iter().any(is_output) && !below.iter().any(is_excused)
        }
    }
}

fn place(calls: &Calls) -> Option<(&str, u32)> {
    Some((&calls.code.file, calls.code.line.max(1)))
}

fn is_template(calls: &Calls) -> bool {
    calls.code.file.ends_with(&calls.code.name)
}

/// For a store that all receivers share. A class method has several too, where subclasses inherit it.
fn shared_key(calls: &Calls) -> Vec<String> {
    let has_receiver = !is_template(calls) && !calls.code.name.starts_with("Object#") && calls.keys > 1;
    has_receiver.then(|| "self".into()).into_iter().chain(calls.parameters.iter().cloned()).collect()
}

fn memoize(calls: &Calls, search: &Search) -> Fix {
    let (unit, name, units) =
        (if calls.units == 0 { "run" } else { search.unit }, &calls.code.name, calls.units.max(1) as f64);
    let [repeats, all] = [calls.within.count, calls.count].map(|it| it as f64 / units).map(|it| match it {
        ..3.0 => format!("{it:.1}").replace(".0", ""),
        _ => words::count(it.round() as u64),
    });
    let calls_are = if calls.is_complete || calls.per_unit().is_some() { "calls" } else { "watched calls" };
    let reason = format!("{repeats} of {all} {calls_are} in a {unit} repeat an earlier call's arguments and result");
    let mut fix = Fix::new(FixKind::Memoize, name, place(calls), reason);
    let method = name.rsplit(['#', '.']).next().unwrap_or(name).trim_end_matches(['?', '!']);
    let method = if method.chars().all(|it| it.is_alphanumeric() || it == '_') && !is_template(calls) {
        method
    } else {
        "results"
    };
    let is_on_one_object =
        calls.on_same_receiver_within * 4 >= calls.within.count * 3 && (name.contains('#') || unit == "run");
    let key = if is_on_one_object { calls.parameters.clone() } else { shared_key(calls) };
    let store = if is_on_one_object || unit == "run" {
        format!("@{}{method}", if is_on_one_object { "" } else { "@" })
    } else {
        format!("Current.{method}")
    };
    fix.sketch = vec![match &key[..] {
        [] => format!("{store} ||= begin … end"),
        parts => format!("({store} ||= {{}})[{}] ||= begin … end", words::key(parts)),
    }];
    if store.starts_with("Current") {
        fix.sketch.insert(0, format!("# Current is emptied after each {unit}, as ActiveSupport::CurrentAttributes is"));
    }
    fix.notes
        .extend((calls.answers < calls.count).then(|| "It can return nil, which ||= does not keep: use fetch.".into()));
    fix
}

fn cache(calls: &Calls, stacks: &BTreeSet<StackId>, search: &Search) -> Fix {
    let (unit, name) = (search.unit, &calls.code.name);
    let reason = format!(
        "{} of {} calls in {} repeat an earlier call's arguments and result, with {}",
        words::count(calls.across.count),
        words::count(calls.count),
        words::counted(calls.units, unit),
        words::counted(calls.keys, "distinct key")
    );
    let mut fix = Fix::new(FixKind::Cache, name, place(calls), reason);
    let key = shared_key(calls);
    fix.sketch = vec![match is_template(calls) {
        true if key.is_empty() => "<% cache do %> … <% end %>".into(),
        true => format!("<% cache [{}] do %> … <% end %>", key.join(", ")),
        false => {
            format!("Rails.cache.fetch([{}]) do … end", [vec![format!("{name:?}")], key.clone()].concat().join(", "))
        }
    }];
    let queries = stacks
        .iter()
        .filter_map(|stack| Some(search.stacks().frame(search.stacks().node(*stack)?.frame)))
        .filter(|it| it.is_query());
    let tables: BTreeSet<_> = queries
        .map(|it| Statement::of(&it.name))
        .filter(|it| !it.is_of_schema())
        .filter_map(|it| it.table().map(String::from))
        .collect();
    let includes = if key.is_empty() {
        "One key is enough.".into()
    } else {
        format!("The key must include {}.", words::list(&key))
    };
    let source = if tables.is_empty() { "anything that it reads".into() } else { words::list(&tables) };
    fix.notes.push(format!("{includes} Expire it on a change to {source}."));
    if unit == "request" {
        fix.notes.push("A load with one user makes private results look shareable: if it depends on the user or the locale, add those to the key.".into());
    }
    fix
}

/// Says so if the dearest methods were over before they could be watched.
pub(super) fn unwatched(search: &Search) -> Option<String> {
    let (recording, stacks) = (search.recording, search.stacks());
    let watched = observations::calls(&recording.observations);
    let method = stacks.per_frame(|frame| (frame.in_scope && frame.is_method()).then_some(frame.name.as_str()));
    let (mut times, all) = (BTreeMap::<_, Nanos>::new(), search.places.iter().map(|it| it.weight).sum::<Nanos>());
    for place in search.places {
        stacks
            .walk(place.stack)
            .find_map(&method)
            .into_iter()
            .for_each(|name| *times.entry(name).or_default() += place.weight);
    }
    let missed: Nanos = times.into_iter().filter(|(name, _)| !watched.contains_key(name)).map(|it| it.1).sum();
    let is_first_run = recording.header.watches_calls && recording.runs.len() <= 1;
    let is_notable = if search.is_whole_run {
        missed as f64 >= WORTH_WATCHING * all as f64
    } else {
        watched.is_empty() && missed > 0
    };
    let advice =
        if search.is_whole_run { "--repeat 2 watches a second run" } else { "Run for longer, or use --repeat 2" };
    (is_first_run && is_notable && all > 0).then(|| {
        format!("Some of the work was over before it could be watched for repeated calls, so a memoize or cache fix may be missing. {advice}.")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_key_has_the_receiver_wherever_there_could_be_several() {
        let key = |name: &str, keys| {
            let mut calls = Calls { keys, ..Calls::default() };
            (calls.code.name, calls.code.file) = (name.into(), "/app/views/_row.erb".into());
            shared_key(&calls).join(", ")
        };
        assert_eq!([key("Group.builtin", 2), key("User#roles", 2)], ["self", "self"]);
        assert_eq!([key("Group.builtin", 1), key("Object#rate", 2), key("views/_row.erb", 2)], ["", "", ""]);
    }
}
