//! Tells steady growth from a cache that fills and stops, and from garbage that awaits its collection.

use std::ops::Range;

use serde::Serialize;

use crate::{Nanos, SECOND};

pub const SHORTEST_WINDOW: Nanos = 2 * SECOND;
const FEWEST_POINTS: usize = 5;
/// The last quarter must add this much of what the better of the two before it did.
const STEADY: f64 = 0.6;
/// A quarter that adds less than this share of the best one adds nothing.
const FLAT: f64 = 0.1;

#[derive(Clone, Copy)]
pub struct Point {
    pub at: Nanos,
    pub bytes: f64,
    pub is_after_major: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Trend {
    #[default]
    Level,
    /// It still rises, but ever less, or it began only lately.
    Uneven,
    /// It rises, but only a major collection could tell whether that is garbage.
    Unconfirmed,
    Growing,
}

/// Also returns the bytes gained each nanosecond. Growth below `least` bytes in all is none.
pub fn of(points: &[Point], window: &Range<Nanos>, least: f64) -> (Trend, f64) {
    // A last collection comes after the program has let go of what only its threads held.
    let running = points.split_last().filter(|(last, _)| last.is_after_major).map_or(points, |(_, rest)| rest);
    let (trend, rate) = shape(running, window, least);
    let middle = window.start.midpoint(window.end);
    let is_late_major = |index: &usize| points[*index].is_after_major && points[*index].at >= middle;
    let mut after_majors = (0..points.len()).rev().filter(is_late_major).take(2).peekable();
    if after_majors.peek().is_none() {
        return (trend.min(Trend::Unconfirmed), rate);
    }
    let confirmed = after_majors.map(|last| shape(&points[..=last], window, least));
    let (confirmed, rate) = confirmed.reduce(|later, it| if it.0 > later.0 { it } else { later }).unwrap_or_default();
    (trend.min(confirmed), rate)
}

/// By quarters, of which the first is left to warming up. What was later given back never counts.
pub fn shape(points: &[Point], window: &Range<Nanos>, least: f64) -> (Trend, f64) {
    let end = points.last().map_or(window.start, |last| last.at.min(window.end));
    if points.len() < FEWEST_POINTS || end - window.start < SHORTEST_WINDOW / 2 {
        return (Trend::Level, 0.0);
    }
    let mut floor: Vec<_> = points.iter().map(|point| point.bytes).collect();
    (1..floor.len()).rev().for_each(|index| floor[index - 1] = floor[index - 1].min(floor[index]));
    let quarter = (end - window.start) / 4;
    let level = |quarters: Nanos| {
        let at = window.start + quarters * quarter;
        let next = points.partition_point(|point| point.at < at).clamp(1, points.len() - 1);
        let share = (at - points[next - 1].at) as f64 / (points[next].at - points[next - 1].at).max(1) as f64;
        floor[next - 1] + share.clamp(0.0, 1.0) * (floor[next] - floor[next - 1])
    };
    let [second, third, fourth] = [1, 2, 3].map(|start| level(start + 1) - level(start));
    let (gained, best) = (second + third + fourth, second.max(third));
    let trend = match () {
        () if gained < least || fourth < FLAT * best => Trend::Level,
        () if fourth < STEADY * best || second.min(third) < 2.0 * FLAT * best.max(fourth) => Trend::Uneven,
        () => Trend::Growing,
    };
    (trend, gained / (3 * quarter) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Over 100 s, with major collections at these seconds.
    fn trend(majors: &[i64], megabytes: impl Fn(f64) -> f64) -> (Trend, f64) {
        let point =
            |at| Point { at: at * SECOND, bytes: 1e6 * megabytes(at as f64), is_after_major: majors.contains(&at) };
        let (trend, rate) = of(&(0..=100).map(point).collect::<Vec<_>>(), &(0..100 * SECOND), 3e5);
        (trend, (rate * 1e3).round())
    }

    #[test]
    fn a_leak_grows_once_a_major_collection_has_left_it() {
        assert_eq!(trend(&[100], |at| 50.0 + 2.0 * at), (Trend::Growing, 2.0));
        assert_eq!(trend(&[10], |at| 2.0 * at).0, Trend::Unconfirmed);
        assert_eq!(trend(&[70, 100], |at| if at < 100.0 { at } else { 0.0 }), (Trend::Growing, 1.0));
    }

    #[test]
    fn caches_and_garbage_are_no_leaks() {
        assert_eq!(trend(&[60, 100], |at| at.min(70.0)).0, Trend::Level);
        assert_eq!(trend(&[100], |at| 100.0 * (1.0 - (-at / 50.0).exp())).0, Trend::Uneven);
        assert_eq!(trend(&[100], |at| if at < 100.0 { at } else { 20.0 }).0, Trend::Level);
        assert_eq!(trend(&[30, 60, 90], |at| at % 30.0).0, Trend::Level);
        assert_eq!(trend(&[100], |at| at / 1000.0).0, Trend::Level);
    }
}
