//! N+1 queries: one statement that one line sends again and again.

use std::cmp::Reverse;

use serde::Serialize;

use super::senders::{Sender, Senders, Sends, association_in};
use super::{Fix, FixKind, Proposal, Search};
use crate::analysis::effect::Effect;
use crate::model::Node;
use crate::model::naming::split_block;
use crate::model::sql::Statement;
use crate::model::tuning::{BATCH_COST, BATCH_COST_PER_RECORD};
use crate::{Nanos, words};

const MOST_LISTED: usize = 16;
/// What a line calls in these builds or runs a query.
const MAPPERS: [&str; 8] =
    ["ActiveRecord::", "Arel", "GeneratedRelationMethods", "Sequel::", "PG::", "Mysql2::", "Trilogy", "SQLite3::"];
/// A batch still makes every record.
const MAKERS: [&str; 2] = ["instantiate", "instantiate_instance_of"];
/// With this share of its sends answered from Rails' cache, a statement has the same values each time.
const SAME_VALUES_FROM: f64 = 0.75;

#[derive(Clone, Debug, Serialize)]
pub struct RepeatedQuery {
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The mean over the requests or jobs that repeat it, and how many of those Rails answered from its cache.
    pub per_request: f64,
    pub cached_per_request: f64,
    /// The share of all requests or jobs that repeat it.
    pub share_of_requests: f64,
    /// Replayed with one query in their place.
    pub batched: Option<Effect>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Part {
    #[default]
    Outside,
    AtLine,
    Goes,
    MakesRecords,
}

struct Repetition<'a> {
    search: &'a Search<'a>,
    sender: Sender,
    sends: &'a Sends,
    statement: Statement,
    /// As `Issue#author`.
    association: Option<&'a str>,
}

/// All that are repeated, and a fix for each read among them. Those that batching would help most come first.
pub(super) fn find(
    search: &Search,
    senders: &Senders,
    predict: &dyn Fn(&[u8]) -> Option<Effect>,
) -> (Vec<RepeatedQuery>, Vec<Proposal>) {
    let mut found: Vec<_> =
        senders.sends.iter().filter_map(|(sender, sends)| Repetition::of(search, *sender, sends)).collect();
    found.sort_by_key(|it| Reverse(it.sends.repeated - it.sends.cached / 2));
    let (mut rows, mut proposals) = (Vec::new(), Vec::new());
    for it in found.iter().take(MOST_LISTED) {
        let (percents, (file, line)) = (it.percents(), it.line().map(|(file, line)| (file.to_owned(), line)).unzip());
        let row = RepeatedQuery {
            name: search.stacks().frame(it.sender.0).name.clone(),
            file,
            line,
            per_request: f64::from(it.sends.repeated) / f64::from(it.sends.units),
            cached_per_request: f64::from(it.sends.cached) / f64::from(it.sends.units),
            share_of_requests: f64::from(it.sends.units) / f64::from(senders.units),
            batched: predict(&percents),
        };
        let others = found.iter().filter(|other| other.sender.0 == it.sender.0 && other.sender != it.sender);
        let others: Vec<_> = others.filter_map(Repetition::line).map(|line| search.location(line)).collect();
        let sender = it.sender.1.filter(|_| it.association.is_none()).map(|line| search.stacks().frame(line.0));
        let sent_by = sender.map(|frame| split_block(&frame.name).1.to_owned());
        proposals.extend(it.statement.is_read().then(|| Proposal { fix: it.fix(&row, &others), percents, sent_by }));
        rows.push(row);
    }
    let gain = |row: &RepeatedQuery| row.batched.map_or(0.0, |it| it.gain);
    rows.sort_by(|one, other| gain(other).total_cmp(&gain(one)));
    (rows, proposals)
}

impl<'a> Repetition<'a> {
    fn of(search: &'a Search, sender: Sender, sends: &'a Sends) -> Option<Self> {
        let (stacks, stack) = (search.stacks(), *sends.stacks.first()?);
        let statement = Statement::of(&stacks.frame(sender.0).name);
        let below_line = || stacks.walk(stack).map(|node| stacks.frame(node.frame)).take_while(|frame| !frame.in_scope);
        let is_batched = statement.is_page()
            || below_line().any(|it| it.name.contains("Preloader") || it.name.contains("ActiveRecord::Batches"));
        let association = association_in(stack, stacks);
        let is_one_of_many =
            !statement.is_of_schema() && !is_batched && (!statement.keys().is_empty() || !statement.is_read());
        is_one_of_many.then_some(Self { search, sender, sends, statement, association })
    }

    fn line(&self) -> Option<(&'a str, u32)> {
        self.sender.1.map(|(frame, line)| (self.search.stacks().frame(frame).file.as_str(), line))
    }

    /// Building the relation, the statement and making the records, less the query that replaces them.
    fn percents(&self) -> Vec<u8> {
        let (search, parts) = (self.search, self.parts());
        let time_in = |part| {
            search.places.iter().filter(|it| parts[it.stack.index()] == part).map(|it| it.weight).sum::<Nanos>() as f64
        };
        let spared = BATCH_COST * f64::from(self.sends.batches) / f64::from(self.sends.all);
        let handing_over = BATCH_COST_PER_RECORD * time_in(Part::MakesRecords) / time_in(Part::Goes).max(1.0);
        search.percents(|place| match parts[place.stack.index()] {
            Part::Goes => 1.0 - spared - handing_over,
            // Rails makes a record again for each answer from its cache.
            Part::MakesRecords => f64::from(self.sends.cached) / f64::from(self.sends.all),
            Part::Outside | Part::AtLine => 0.0,
        })
    }

    fn parts(&self) -> Vec<Part> {
        let (stacks, (query, line)) = (self.search.stacks(), self.sender);
        let method = line.map(|(frame, _)| stacks.frame(frame)).map(|frame| (&frame.file, split_block(&frame.name).1));
        let begins: Vec<_> = (stacks.frames().iter())
            .map(|frame| match self.association {
                Some(name) => frame.as_section() == Some(("association", name)),
                None => !frame.in_scope && self.statement.is_read() && MAPPERS.iter().any(|it| frame.name.contains(it)),
            })
            .collect();
        let makes = stacks.per_frame(|frame| MAKERS.contains(&frame.owner_and_method().1));
        stacks.derive(if line.is_some() { Part::Outside } else { Part::AtLine }, |above, _, node| {
            let frame = stacks.frame(node.frame);
            match above {
                _ if Some((node.frame, node.line)) == line => Part::AtLine,
                Part::Outside => above,
                _ if frame.is_query() => {
                    if node.frame == query {
                        Part::Goes
                    } else {
                        Part::Outside
                    }
                }
                Part::AtLine if begins[node.frame.0 as usize] && line.is_some() => Part::Goes,
                Part::AtLine => {
                    if frame.in_scope {
                        Part::Outside
                    } else {
                        above
                    }
                }
                // The line's own block, which a relation calls for each record.
                _ if frame.in_scope && Some((&frame.file, split_block(&frame.name).1)) == method => Part::Outside,
                _ if self.association.is_none() && frame.as_section().is_some() => Part::Outside,
                _ if makes(node) => Part::MakesRecords,
                _ => above,
            }
        })
    }

    /// `others` are the other lines that repeat the same statement.
    fn fix(&self, row: &RepeatedQuery, others: &[String]) -> Fix {
        let (search, statement) = (self.search, &self.statement);
        let (unit, table) = (search.unit, statement.table().unwrap_or_default());
        let what = self.association.map_or_else(|| format!("{table} is read"), |name| format!("{name} is loaded"));
        let share = if unit == "run" || (self.sends.units == 1 && row.share_of_requests == 1.0) {
            String::new()
        } else {
            format!(", in {:.0}% of {unit}s", 100.0 * row.share_of_requests)
        };
        let reason = format!("{what} by a query of its own {:.0} times in a {unit}{share}", row.per_request);
        let mut fix = Fix::new(FixKind::Batch, self.association.unwrap_or(&row.name), self.line(), reason);
        fix.sketch = match self.association.and_then(|it| it.rsplit_once('#')) {
            Some((owner, name)) => vec![self.loader_of(owner), format!("{owner}.preload(:{name})")],
            None if row.cached_per_request >= SAME_VALUES_FROM * row.per_request => vec![
                format!("# its values are mostly the same, so keep the answer for the {unit}"),
                format!("(Current.{table} ||= {{}})[{}] ||= begin … end", words::key(&statement.keys())),
            ],
            None => self.lookup(table),
        };
        fix.notes.push(row.name.clone());
        fix.notes.extend(
            (!others.is_empty()).then(|| format!("The same statement is repeated at {}.", words::list(others))),
        );
        fix
    }

    fn loader_of(&self, owner: &str) -> String {
        let usual = self.sends.loaders.iter().max_by_key(|it| it.1).map(|it| *it.0);
        let line =
            usual.and_then(|(stack, is_repeated)| Some((self.search.stacks().sites(stack).next()?, is_repeated)));
        match line.map(|(node, is_repeated)| (self.search.location(self.search.line_of(node)), is_repeated)) {
            Some((line, true)) => format!("# {line} loads each {owner} by itself, so batch that first"),
            Some((line, false)) => format!("# {line} loads each {owner}"),
            None => format!("# where each {owner} is loaded"),
        }
    }

    /// One query for a table of answers, ahead of the loop.
    fn lookup(&self, table: &str) -> Vec<String> {
        let (keys, stacks) = (self.statement.keys(), self.search.stacks());
        let joined = |part: &dyn Fn(&str) -> String| keys.iter().map(|key| part(key)).collect::<Vec<_>>().join(", ");
        let grouping = match keys[..] {
            _ if self.statement.is_count() => format!("group({}).count", joined(&|key| format!(":{key}"))),
            ["id"] => "index_by(&:id)".into(),
            [key] => format!("group_by(&:{key})"),
            _ => format!("group_by {{ |it| [{}] }}", joined(&|key| format!("it.{key}"))),
        };
        let is_own = |node: &&Node| stacks.frame(node.frame).in_scope;
        let repeats = |node: &&Node| {
            let frame = stacks.frame(node.frame);
            !is_own(node) && (frame.iterates() || frame.owner_and_method().1.starts_with("gsub"))
        };
        let outwards = self.sends.stacks.first().into_iter().flat_map(|stack| stacks.walk(*stack));
        let callers: Vec<_> = outwards.skip_while(|it| !is_own(it)).collect();
        let around = callers.windows(2).find(|pair| repeats(&pair[0]) && is_own(&pair[1])).map(|pair| pair[1]);
        let place = around.map(|node| format!(" at {}", self.search.location(self.search.line_of(node))));
        let conditions = joined(&|key| format!("{key}: {key}s"));
        vec![
            format!("# once, before the loop{}, and with the query's other conditions", place.unwrap_or_default()),
            format!("{table}_by_{} = {table}.where({conditions}).{grouping}", keys.join("_and_")),
        ]
    }
}
