//! Changes that can be named, each with the replayed gain of that very change.

mod batches;
mod indexes;
mod preloads;
mod repeats;
mod senders;

pub use batches::RepeatedQuery;

use serde::Serialize;

use super::effect::Effect;
use crate::model::tuning::{FIX_ERROR_SHARE, SMALLEST_FIX};
use crate::model::units::{Interval, Unit};
use crate::model::{Node, Point, Stacks, State};
use crate::replay::{Place, Prediction, Replayed, SingleReplay};
use crate::store::load::Recording;
use crate::words;
use senders::Senders;

const MOST_LISTED: usize = 20;
/// A fix with this much of its saving in another's is the same cost.
const SAME_COST: f64 = 0.7;
const NEARLY_AS_GOOD: f64 = 0.5;

#[derive(Debug, Default, Serialize)]
pub struct Fixes {
    pub fixes: Vec<Fix>,
    /// With all of them made, but for those that are ceilings.
    pub fixes_together: Option<Effect>,
    pub repeated_queries: Vec<RepeatedQuery>,
    /// What the gains are of.
    #[serde(skip)]
    pub point: Option<Point>,
    /// What is repeated within: `request`, `job`, `example` or `run`.
    #[serde(skip)]
    pub unit: String,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FixKind {
    Batch,
    Memoize,
    Cache,
    DropPreload,
    Index,
}

#[derive(Debug, Serialize)]
pub struct Fix {
    pub kind: FixKind,
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    #[serde(flatten)]
    pub effect: Effect,
    /// The evidence, in one sentence.
    pub reason: String,
    /// Lines of code.
    pub sketch: Vec<String>,
    pub notes: Vec<String>,
    /// How many calls its share of a method's time is judged from, where those are not all of them.
    #[serde(skip)]
    sampled_calls: Option<u64>,
}

/// A fix, and by how much it shortens each of the replay's places.
struct Proposal {
    fix: Fix,
    percents: Vec<u8>,
    /// Of a batch that no preload can make: the method that sends its query.
    sent_by: Option<String>,
}

/// What every kind of fix is found from.
struct Search<'a> {
    recording: &'a Recording,
    places: &'a [Place],
    unit: &'a str,
    is_whole_run: bool,
    may_cache: bool,
}

impl Fixes {
    /// With no replay there are only the repeated queries.
    pub fn of(recording: &Recording, replay: Option<(&dyn Replayed, &Point)>) -> Self {
        let unit = recording.profile.units.last().map_or("run", Unit::noun);
        let is_whole_run = replay.is_some_and(|(_, point)| *point == Point::whole_run());
        let search =
            Search { recording, places: replay.map_or(&[], |it| it.0.places()), unit, is_whole_run, may_cache: true };
        Self::find(&search, &Senders::count(recording, is_whole_run), replay)
    }

    /// Of one request or job, which sent `queries`. It has no cache among them: one person who reloads a page
    /// makes everything repeat.
    pub fn of_unit(recording: &Recording, unit: &Unit, queries: &[Interval], replay: &SingleReplay) -> Vec<Fix> {
        let search =
            Search { recording, places: replay.places(), unit: unit.noun(), is_whole_run: false, may_cache: false };
        let senders = Senders::of_unit(&recording.profile.stacks, queries);
        Self::find(&search, &senders, Some((replay, &Point::whole_run()))).fixes
    }

    /// How often a query is repeated stays true, whatever else the machine did.
    pub fn withhold_gains(&mut self) {
        (self.fixes, self.fixes_together, self.warnings) = Default::default();
        self.repeated_queries.iter_mut().for_each(|query| query.batched = None);
    }

    fn find(search: &Search, senders: &Senders, replay: Option<(&dyn Replayed, &Point)>) -> Self {
        let replayed = |percents: &[u8]| replay.and_then(|(replay, point)| replay.predict_at(point, percents));
        let predict = |percents: &[u8]| replayed(percents).map(|it| widened(it, None));
        let (repeated_queries, mut proposals) = batches::find(search, senders, &predict);
        proposals.extend([repeats::find(search), preloads::find(search), indexes::find(search)].into_iter().flatten());
        proposals.retain_mut(|Proposal { fix, percents, .. }| {
            replayed(percents).map(|it| fix.effect = widened(it, fix.sampled_calls)).is_some()
        });
        proposals.retain(|it| it.fix.effect.gain >= SMALLEST_FIX[usize::from(search.is_whole_run)]);
        let proposals = search.without_doubles(proposals);
        let firm: Vec<_> = proposals.iter().filter(|it| it.fix.kind != FixKind::Index).collect();
        let most = |place: usize| firm.iter().map(|it| it.percents[place]).max().unwrap_or(0);
        Self {
            fixes_together: (firm.len() > 1)
                .then(|| predict(&(0..search.places.len()).map(most).collect::<Vec<_>>()))
                .flatten(),
            fixes: proposals.into_iter().map(|it| it.fix).collect(),
            repeated_queries,
            unit: search.unit.into(),
            point: replay.map(|it| it.1.clone()),
            warnings: repeats::unwatched(search).into_iter().collect(),
        }
    }
}

fn widened(Prediction { gain, low, high }: Prediction, sampled_calls: Option<u64>) -> Effect {
    let doubt = FIX_ERROR_SHARE.hypot(sampled_calls.map_or(0.0, |count| (count.max(1) as f64).sqrt().recip()));
    let widen = |margin: f64| margin.hypot(doubt * gain);
    Effect::from(Prediction { gain, low: gain - widen(gain - low), high: (gain + widen(high - gain)).min(100.0) })
}

impl Fix {
    fn new(kind: FixKind, name: impl Into<String>, place: Option<(&str, u32)>, reason: String) -> Self {
        let (file, line) = place.map(|(file, line)| (file.to_owned(), line)).unzip();
        Self {
            kind,
            name: name.into(),
            file,
            line,
            effect: Effect::default(),
            reason,
            sketch: Vec::new(),
            notes: Vec::new(),
            sampled_calls: None,
        }
    }
}

impl Search<'_> {
    fn stacks(&self) -> &Stacks {
        &self.recording.profile.stacks
    }

    fn location(&self, (file, line): (&str, u32)) -> String {
        words::location(file, line, &self.recording.header.directory)
    }

    fn line_of(&self, node: &Node) -> (&str, u32) {
        (&self.stacks().frame(node.frame).file, node.line)
    }

    /// `share` says how much of a place goes. A wait goes whole or stays whole, so some of them go.
    fn percents(&self, share: impl Fn(&Place) -> f64) -> Vec<u8> {
        let mut owed = 0.5;
        let percent = |place: &Place| {
            let share = if place.state == State::LockWait { 0.0 } else { share(place).clamp(0.0, 1.0) };
            if place.is_tick() || place.command.is_some() {
                return (100.0 * share).round() as u8;
            }
            owed += share;
            let goes = owed >= 1.0;
            owed -= f64::from(u8::from(goes));
            100 * u8::from(goes)
        };
        self.places.iter().map(percent).collect()
    }

    /// The share of what `one` saves that `other` saves too.
    fn overlap(&self, one: &Proposal, other: &Proposal) -> f64 {
        let savings =
            self.places.iter().zip(one.percents.iter().zip(&other.percents)).filter(|(_, (own, _))| **own > 0);
        let (shared, all) = savings.fold((0.0, 0.0), |(shared, all), (place, (own, other))| {
            let time = place.weight as f64 * f64::from(*own);
            (if *other > 0 { shared + time } else { shared }, all + time)
        });
        shared / all.max(1.0)
    }

    /// Best first, with each cost once.
    fn without_doubles(&self, mut proposals: Vec<Proposal>) -> Vec<Proposal> {
        proposals.sort_by(|one, other| other.fix.effect.gain.total_cmp(&one.fix.effect.gain));
        proposals.truncate(3 * MOST_LISTED);
        // Remembering a method's result is a line of change, and a batch inside it is many.
        let is_spared = |batch: &Proposal, by: &Proposal| {
            let is_simpler = by.fix.kind == FixKind::Memoize || batch.sent_by.as_ref() == Some(&by.fix.name);
            batch.fix.kind == FixKind::Batch
                && is_simpler
                && self.overlap(batch, by) >= SAME_COST
                && by.fix.effect.gain >= NEARLY_AS_GOOD * batch.fix.effect.gain
        };
        let spared: Vec<_> = proposals.iter().map(|it| proposals.iter().any(|by| is_spared(it, by))).collect();
        let senders: Vec<_> = proposals.iter().filter_map(|it| it.sent_by.clone()).collect();
        let proposals: Vec<_> = proposals.into_iter().zip(spared).filter(|it| !it.1).map(|it| it.0).collect();
        let owner =
            |it: &Proposal| it.fix.name.rsplit_once(['#', '.']).map(|it| it.0.to_owned()).filter(|it| it != "Object");
        // A cache around a whole page would hide what is wrong inside it.
        let only_wraps = |outer: &Proposal| {
            let inner = proposals.iter().filter(|it| {
                !std::ptr::eq(*it, outer) && it.fix.kind != FixKind::Index && self.overlap(it, outer) >= SAME_COST
            });
            let others = inner.filter(|it| {
                it.fix.kind != FixKind::Cache
                    || (it.fix.effect.gain < outer.fix.effect.gain
                        && (owner(it).is_none() || owner(it) != owner(outer)))
            });
            outer.fix.kind == FixKind::Cache
                && !senders.contains(&outer.fix.name)
                && others.map(|it| it.fix.effect.gain).sum::<f64>() >= outer.fix.effect.gain / 2.0
        };
        let wraps: Vec<_> = proposals.iter().map(only_wraps).collect();
        let mut kept = Vec::<Proposal>::new();
        for (proposal, _) in proposals.into_iter().zip(wraps).filter(|(_, wraps)| !wraps) {
            // A batch or an index is still worth making inside what could be cached.
            let replaces = |better: &Proposal| match (better.fix.kind, proposal.fix.kind) {
                (FixKind::Index, _) | (_, FixKind::Index) => false,
                (FixKind::Cache, kind) => kind == FixKind::Cache,
                _ => true,
            };
            if !kept.iter().any(|better| replaces(better) && self.overlap(&proposal, better) >= SAME_COST) {
                kept.push(proposal);
            }
        }
        kept.truncate(MOST_LISTED);
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gain_that_is_judged_from_few_calls_has_a_wider_interval() {
        let low = |calls| widened(Prediction { gain: 20.0, low: 20.0, high: 20.0 }, calls).low.round();
        assert_eq!([None, Some(400), Some(4)].map(low), [17.0, 17.0, 10.0]);
    }
}
