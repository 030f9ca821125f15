//! Counts how often each line sends each statement, in each request, job, example or run.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Nanos;
use crate::model::schedule::Marked;
use crate::model::sql::{Statement, is_transaction};
use crate::model::tuning::MANY_QUERIES;
use crate::model::units::{Interval, IntervalKind};
use crate::model::{Frame, FrameId, StackId, Stacks};
use crate::store::load::Recording;

/// So many queries back, it looks for the one that loaded the owners.
const FARTHEST: usize = 200;

/// The statement, and the application line that sent it.
pub type Sender = (FrameId, Option<(FrameId, u32)>);

#[derive(Default)]
pub struct Sends {
    /// All of them, and how many queries would do for those.
    pub all: u32,
    pub batches: u32,
    /// The units that repeat it, and their sends.
    pub units: u32,
    pub repeated: u32,
    pub cached: u32,
    pub stacks: BTreeSet<StackId>,
    /// Of an association: the query that loaded its owners and whether that is repeated too, with how often that was so.
    pub loaders: BTreeMap<(StackId, bool), u32>,
}

#[derive(Clone, Copy)]
struct Sent {
    at: Nanos,
    stack: StackId,
    sender: Sender,
    is_cached: bool,
}

pub struct Senders<'a> {
    stacks: &'a Stacks,
    pub sends: BTreeMap<Sender, Sends>,
    pub units: u32,
}

impl<'a> Senders<'a> {
    /// With `is_whole_run`, what a thread sends outside every span counts as one unit more.
    pub fn count(recording: &'a Recording, is_whole_run: bool) -> Self {
        let (schedule, stacks) = (&recording.schedule, &recording.profile.stacks);
        let (mut it, mut senders) = (Self { stacks, sends: BTreeMap::new(), units: 0 }, FxHashMap::default());
        for process in &schedule.processes {
            let mut by_actor = BTreeMap::<u32, Vec<Sent>>::new();
            for mark in process.marks.iter().filter(|mark| !matches!(mark.what, Marked::Link(_))) {
                let turn = process.turns.partition_point(|turn| turn.began <= mark.at).checked_sub(1);
                let Some(turn) = turn.map(|turn| &process.turns[turn]).filter(|turn| mark.at <= turn.ended) else {
                    continue;
                };
                let open = by_actor.entry(turn.actor).or_default();
                match mark.what {
                    Marked::Query { stack, is_cached } => {
                        let sender = *senders.entry(stack).or_insert_with(|| sender_of(stack, stacks));
                        open.extend(sender.map(|sender| Sent { at: mark.at, stack, sender, is_cached }));
                    }
                    Marked::Span { point, length } if !schedule.points[point as usize].is_part() => {
                        let own = open.split_off(open.partition_point(|it| it.at < mark.at - length));
                        let is_within = |it: &Range<Nanos>| it.start <= mark.at - length && mark.at <= it.end;
                        if !recording.is_server || recording.stack_times.undisturbed.iter().any(is_within) {
                            it.add_unit(&own);
                        }
                    }
                    _ => {}
                }
            }
            let has_no_units = it.units == 0;
            by_actor
                .values()
                .filter(|rest| is_whole_run && has_no_units && !rest.is_empty())
                .for_each(|rest| it.add_unit(rest));
        }
        it
    }

    pub fn of_unit(stacks: &'a Stacks, queries: &[Interval]) -> Self {
        let sent = |it: &Interval| {
            let (sender, is_cached) = (sender_of(it.stack, stacks)?, it.kind == IntervalKind::CachedQuery);
            (it.kind != IntervalKind::SchemaQuery).then_some(Sent { at: it.began, stack: it.stack, sender, is_cached })
        };
        let mut it = Self { stacks, sends: BTreeMap::new(), units: 0 };
        it.add_unit(&queries.iter().filter(|it| it.kind.is_query()).filter_map(sent).collect::<Vec<_>>());
        it
    }

    fn add_unit(&mut self, sent: &[Sent]) {
        self.units += 1;
        let mut places = FxHashMap::<Sender, Vec<usize>>::default();
        sent.iter().enumerate().for_each(|(place, it)| places.entry(it.sender).or_default().push(place));
        for (sender, own) in &places {
            let parent =
                (own.len() >= MANY_QUERIES as usize).then(|| self.parent(&sent[..own[0]], *sender, &places)).flatten();
            // Each time that the parents are loaded again, another batch is due.
            let loads = parent.map_or(&[][..], |parent| &places[&parent.sender]);
            let batches = own
                .chunk_by(|one, next| loads.partition_point(|it| it < one) == loads.partition_point(|it| it < next))
                .count();
            let sends = self.sends.entry(*sender).or_default();
            (sends.all, sends.batches) = (sends.all + own.len() as u32, sends.batches + batches as u32);
            if own.len() >= MANY_QUERIES as usize * batches {
                (sends.units, sends.repeated) = (sends.units + 1, sends.repeated + own.len() as u32);
                sends.cached += own.iter().filter(|it| sent[**it].is_cached).count() as u32;
                sends.stacks.extend(own.iter().map(|it| sent[*it].stack));
                let loader = own.last().and_then(|last| loader_of(sent[*last].stack, &sent[..*last], self.stacks));
                let loader = loader.map(|it| (it.stack, places[&it.sender].len() >= MANY_QUERIES as usize));
                loader.into_iter().for_each(|it| *sends.loaders.entry(it).or_default() += 1);
            }
        }
    }

    /// The last read before, of the owners' table if that can be told. One that is itself an N+1 is passed over.
    fn parent(&self, before: &[Sent], sender: Sender, places: &FxHashMap<Sender, Vec<usize>>) -> Option<Sent> {
        let statement = |it: Sender| Statement::of(&self.stacks.frame(it.0).name);
        let own = statement(sender);
        let owners =
            own.keys().iter().find_map(|key| key.strip_suffix("_id")).map(|it| it.trim_end_matches('y').to_lowercase());
        let mut seen = FxHashSet::default();
        let earlier = before
            .iter()
            .rev()
            .take(FARTHEST)
            .filter(|it| seen.insert(it.sender))
            .map(|it| (*it, statement(it.sender)));
        let is_repeated = |it: &Sent, statement: &Statement| {
            !statement.keys().is_empty() && places[&it.sender].len() >= MANY_QUERIES as usize
        };
        let reads: Vec<_> = earlier
            .filter(|(it, read)| read.is_read() && !read.is_of_schema() && !read.is_count() && !is_repeated(it, read))
            .collect();
        let is_of_owners = |read: &Statement| {
            owners.as_ref().zip(read.table()).is_some_and(|(owners, table)| table.starts_with(owners))
        };
        // A preload reads other tables just after the owners', from the same line.
        let first_of_last_line = reads.iter().take_while(|it| it.0.sender.1 == reads[0].0.sender.1).last();
        reads.iter().find(|it| is_of_owners(&it.1)).or(first_of_last_line).map(|it| it.0)
    }
}

fn sender_of(stack: StackId, stacks: &Stacks) -> Option<Sender> {
    let top = stacks
        .node(stack)
        .filter(|top| stacks.frame(top.frame).is_query() && !is_transaction(&stacks.frame(top.frame).name))?;
    Some((top.frame, stacks.sites(stack).next().map(|it| (it.frame, it.line))))
}

/// As `Issue#author`, if that is what the application's line asked for.
pub fn association_in(stack: StackId, stacks: &Stacks) -> Option<&str> {
    let below_line = stacks.walk(stack).map(|node| stacks.frame(node.frame)).take_while(|frame| !frame.in_scope);
    below_line.filter_map(Frame::as_section).find(|(kind, _)| *kind == "association").map(|it| it.1)
}

/// The last read of whole records from the table of the association's owner.
fn loader_of(stack: StackId, before: &[Sent], stacks: &Stacks) -> Option<Sent> {
    let owner = association_in(stack, stacks)?.rsplit_once('#')?.0.rsplit("::").next()?.to_lowercase();
    let mut seen = FxHashSet::default();
    let loads = |it: &&Sent| {
        let read = Statement::of(&stacks.frame(it.sender.0).name);
        let table = read.table().unwrap_or_default().replace('_', "").to_lowercase();
        let is_plural = table.strip_prefix(owner.trim_end_matches('y')).is_some_and(|ending| ending.len() <= 3);
        is_plural && read.is_read() && !read.is_count()
    };
    before.iter().rev().filter(|it| seen.insert(it.sender.0)).take(FARTHEST).find(loads).copied()
}
