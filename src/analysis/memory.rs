//! What stays alive, and what keeps growing.

mod outside;
mod trend;

pub use outside::{Cause, ProcessRow};
pub use trend::Trend;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::summary::{self, TagRow};
use crate::model::Profile;
use crate::model::heap::Heap;
use crate::store::load::Recording;
use crate::{Nanos, SECOND};
use trend::{Point, SHORTEST_WINDOW};

/// A site must gain this much to count as growing. One sample stands for up to a quarter of it.
const LEAST_GROWTH: u64 = 256 << 10;
/// With fewer, the time in which requests or jobs ran says little.
const FEWEST_UNITS: usize = 20;
const MOST_CHARTED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Leaks,
    NoLeak,
    CantTell,
}

#[derive(Serialize)]
pub struct Memory<'a> {
    pub warnings: Vec<String>,
    pub verdict: Verdict,
    /// No process was watched for long enough to tell.
    pub is_too_short: bool,
    pub total_bytes: u64,
    /// Largest first.
    pub retained: Vec<Retained<'a>>,
    pub by_tag: Vec<TagBytes<'a>>,
    pub by_process: Vec<ProcessRow<'a>>,
}

/// The objects of one class from one line: the innermost of the application, or else of any code.
#[derive(Default, Serialize)]
pub struct Retained<'a> {
    pub file: Option<&'a str>,
    pub line: u32,
    pub name: Option<&'a str>,
    pub class: &'a str,
    pub objects: u64,
    pub bytes: u64,
    pub growing: bool,
    pub trend: Trend,
    /// Of all processes in which it has that trend.
    pub bytes_per_minute: u64,
    pub bytes_per_request: Option<u64>,
    pub held_by: Option<&'a str>,
    pub source: Option<&'a str>,
    /// Times and bytes, in the process where it grows fastest. Only the few that matter most have one.
    pub history: Vec<(Nanos, u64)>,
}

#[derive(Serialize)]
pub struct TagBytes<'a> {
    pub key: &'a str,
    pub value: &'a str,
    pub bytes: u64,
}

impl<'a> Memory<'a> {
    pub fn of(recording: &'a Recording) -> Self {
        let (mut retained, rows) = rows(recording);
        let (mut by_process, mut is_too_short, mut units) = (Vec::new(), true, 0.0);
        for heap in recording.heaps.iter().filter(|heap| !heap.censuses.is_empty()) {
            let (window, count) = window(heap, &recording.profile);
            let (followed, series) = series(heap, &rows, retained.len());
            by_process.push(ProcessRow::of(heap, &window, &followed));
            for (object, path) in &heap.holders {
                rows.get(object).into_iter().for_each(|row| _ = retained[*row].held_by.get_or_insert(path));
            }
            if window.end - window.start >= SHORTEST_WINDOW {
                is_too_short = false;
                units += count as f64 / (window.end - window.start) as f64;
                series.into_iter().for_each(|(row, points)| retained[row].add_trend(&points, &window));
            }
        }
        retained.retain(|row| row.bytes > 0 || row.trend != Trend::Level);
        retained.sort_by_key(|row| Reverse((row.trend, row.bytes_per_minute, row.bytes)));
        for (place, row) in retained.iter_mut().enumerate() {
            let per_unit = row.bytes_per_minute as f64 / (units * 60.0 * SECOND as f64);
            row.bytes_per_request = (row.growing && units > 0.0).then_some(per_unit as u64);
            row.history.truncate(if place < MOST_CHARTED { usize::MAX } else { 0 });
        }
        let verdict = match retained.first().map(|row| row.trend).unwrap_or_default() {
            Trend::Growing => Verdict::Leaks,
            _ if by_process.iter().any(|it| it.unexplained.is_some()) => Verdict::Leaks,
            Trend::Level if !is_too_short => Verdict::NoLeak,
            _ => Verdict::CantTell,
        };
        retained.sort_by_key(|row| (Reverse(row.bytes), row.file, row.line, row.class));
        let tag = |it: TagRow<'a>| TagBytes { key: it.key, value: it.value, bytes: it.total_ns as u64 };
        let (total_bytes, by_tag) = (
            retained.iter().map(|row| row.bytes).sum(),
            summary::tags(&recording.profile).into_iter().map(tag).collect(),
        );
        Self { warnings: warnings(recording), verdict, is_too_short, total_bytes, retained, by_tag, by_process }
    }

    /// The rows with this trend, fastest first.
    pub fn with_trend(&self, trend: Trend) -> Vec<&Retained<'a>> {
        let mut rows: Vec<_> = self.retained.iter().filter(|row| row.trend == trend).collect();
        rows.sort_by_key(|row| Reverse(row.bytes_per_minute));
        rows
    }
}

impl Retained<'_> {
    fn add_trend(&mut self, points: &[Point], window: &Range<Nanos>) {
        let (trend, rate) = trend::of(points, window, LEAST_GROWTH as f64);
        let per_minute = if trend == Trend::Level { 0 } else { (rate * 60.0 * SECOND as f64) as u64 };
        if (trend, per_minute) >= (self.trend, self.bytes_per_minute) {
            self.history = points.iter().map(|point| (point.at, point.bytes as u64)).collect();
        }
        if trend > self.trend {
            (self.trend, self.growing, self.bytes_per_minute) = (trend, trend == Trend::Growing, 0);
        }
        self.bytes_per_minute = self.bytes_per_minute.saturating_add(if trend == self.trend { per_minute } else { 0 });
    }
}

fn warnings(recording: &Recording) -> Vec<String> {
    let text = "No collection ran, so what is alive cannot be told from garbage. Record for longer, or with --collect.";
    let blind = recording.heaps.iter().any(|heap| !heap.censuses.is_empty() && !heap.has_collected());
    recording.warnings.iter().cloned().chain(blind.then(|| text.into())).collect()
}

/// The rows, and the row of each object.
fn rows(recording: &Recording) -> (Vec<Retained<'_>>, FxHashMap<u32, usize>) {
    let Profile { stacks, allocations, classes, .. } = &recording.profile;
    let (sites, mut rows, mut places) = (summary::allocation_sites(stacks), Vec::new(), FxHashMap::default());
    let row_of = |it: &crate::model::Allocation| {
        let (frame, line) = sites[it.stack.index()].map(|(frame, line)| (stacks.frame(frame), line)).unzip();
        let (file, line, class) = (frame.map(|it| it.file.as_str()), line.unwrap_or(0), &*classes[it.class as usize]);
        let place = *places.entry((file, line, class)).or_insert_with(|| {
            let source = file.and_then(|file| recording.source_line(file, line)).map(str::trim);
            rows.push(Retained { file, line, class, source, name: frame.map(|it| &*it.name), ..Retained::default() });
            rows.len() - 1
        });
        (rows[place].objects, rows[place].bytes) = (rows[place].objects + it.count, rows[place].bytes + it.bytes);
        (it.id, place)
    };
    let of_objects = allocations.iter().map(row_of).collect();
    (rows, of_objects)
}

/// When the process was at work, which leaves out its boot and an idle end, and its requests or jobs then.
fn window(heap: &Heap, profile: &Profile) -> (Range<Nanos>, usize) {
    let (first, last) = (heap.censuses[0], heap.censuses[heap.censuses.len() - 1]);
    let own = profile.units.iter().filter(|it| profile.threads[it.thread as usize].pid == heap.pid);
    let ends: Vec<_> = own.map(|it| it.ended).filter(|at| (first.at..=last.at).contains(at)).collect();
    if let Some((from, to)) = ends.iter().min().zip(ends.iter().max()).filter(|_| ends.len() >= FEWEST_UNITS) {
        return (*from..*to, ends.len());
    }
    let is_done = |it: &&crate::model::heap::Census| {
        it.allocated_objects >= last.allocated_objects - last.allocated_objects / 1000
            && it.resident_bytes >= last.resident_bytes - last.resident_bytes / 100
    };
    (first.at..heap.censuses.iter().rev().take_while(is_done).last().unwrap_or(&last).at, 0)
}

/// At each census: the bytes of all followed objects, and those of each row that was ever large.
fn series(heap: &Heap, rows: &FxHashMap<u32, usize>, row_count: usize) -> (Vec<f64>, BTreeMap<usize, Vec<Point>>) {
    let (mut sizes, mut levels, mut all) = (FxHashMap::default(), vec![0.0; row_count], 0.0);
    let (mut followed, mut large, mut resizes) = (Vec::new(), BTreeMap::new(), heap.resizes.iter().peekable());
    for (index, census) in heap.censuses.iter().enumerate() {
        let point =
            |it: &crate::model::heap::Census, bytes| Point { at: it.at, bytes, is_after_major: it.is_after_major };
        while let Some(resize) = resizes.next_if(|resize| resize.census <= index) {
            let old = sizes.insert(resize.object, resize.size).unwrap_or_default();
            all += resize.size.bytes as f64 - old.bytes as f64;
            let Some(&row) = rows.get(&resize.object) else { continue };
            levels[row] += resize.size.filled as f64 - old.filled as f64;
            if levels[row] >= LEAST_GROWTH as f64 / 16.0 {
                large
                    .entry(row)
                    .or_insert_with(|| heap.censuses[..index].iter().map(|it| point(it, 0.0)).collect::<Vec<_>>());
            }
        }
        followed.push(all);
        large.iter_mut().for_each(|(row, points)| points.push(point(census, levels[*row])));
    }
    (followed, large)
}
