//! Counts the calls that repeat an earlier one, from fingerprints of their receivers, arguments and results.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};

use super::watch_list::Watching;
use crate::model::observations::{Calls, Code, Repeats};
use crate::model::tuning::{CLOSE_WATCH_SHARE, LIGHT_WATCH_SHARE, LIVE_WATCH_SHARE, WATCH_TIMES};
use crate::{MICROSECOND, MILLISECOND, Nanos};

/// For each method, in each of its tables.
const MOST_KEYS: usize = 20_000;
/// One that hardly repeats is dropped after so many calls.
const FEWEST_CALLS: u64 = 400;
/// What the trace point itself costs for each call, and what any process may spend.
const HOOK_TIME: Nanos = 2 * MICROSECOND;
const FREE_TIME: Nanos = 10 * MILLISECOND;
/// Past the process's allowance, what a method may spend until it shows a repeat, and once it has.
const FREE_FOR_METHOD: [Nanos; 2] = [MILLISECOND, 4 * MILLISECOND];
/// A result can differ late in a run, so one that repeats stays watched while that costs under this share of its time.
const CHEAP_SHARE: f64 = 0.05;

/// One call, once it has returned.
#[derive(Clone, Copy, Debug, Default)]
pub struct Call {
    /// The request, job or example, or 0.
    pub unit: u64,
    pub receiver: u64,
    /// The receiver as that very object, which an equal one does not share.
    pub identity: u64,
    pub arguments: u64,
    pub result: u64,
    /// The objects in the instance variables that it reads, where those are known.
    pub inputs: Option<u64>,
    /// The result is something other than nil, true or the receiver.
    pub is_answer: bool,
    /// The receiver, an argument or something shared is not as it was.
    pub has_changed: bool,
    pub time: Nanos,
}

#[derive(Default)]
struct Method {
    calls: Calls,
    /// By receiver and arguments: the result, the first unit, and whether it has come in no other.
    keys: FxHashMap<(u64, u64), (u64, u64, bool)>,
    /// The results by unit, receiver and arguments, and by the very receiver and arguments.
    in_units: FxHashMap<(u64, u64, u64), u64>,
    on_objects: FxHashMap<(u64, u64), (u64, u64, Option<u64>)>,
    units: FxHashSet<u64>,
    cost: Nanos,
    is_news: bool,
}

pub struct Repetitions {
    methods: BTreeMap<u32, Method>,
    since: Nanos,
    watching: Watching,
    cost: Nanos,
}

impl Repetitions {
    /// Its allowance of time counts from `since`.
    pub fn new(watching: Watching, since: Nanos) -> Self {
        Self { methods: BTreeMap::new(), since, watching, cost: 0 }
    }

    /// A request that was under way when the watch began has made its first calls unseen, and those are often the dear
    /// ones. So it is passed over, unless it is so long that the watch would see no other. `unit` is when it began.
    pub fn covers(&self, unit: u64, now: Nanos) -> bool {
        self.watching != Watching::Closely
            || !(1..self.since as u64).contains(&unit)
            || now - self.since > WATCH_TIMES[1] / 3
    }

    pub fn knows(&self, id: u32) -> bool {
        self.methods.contains_key(&id)
    }

    pub fn introduce(&mut self, id: u32, code: Code, parameters: Vec<String>) {
        let calls =
            Calls { code, parameters, is_complete: self.watching == Watching::FromTheStart, ..Calls::default() };
        self.methods.insert(id, Method { calls, is_news: true, ..Method::default() });
    }

    /// Only a repeat is checked for effects. `None` for a method that it does not know.
    pub fn is_repeat(&self, id: u32, call: &Call) -> Option<bool> {
        let Method { keys, on_objects, .. } = self.methods.get(&id)?;
        Some(
            keys.contains_key(&(call.receiver, call.arguments))
                || on_objects.contains_key(&(call.identity, call.arguments)),
        )
    }

    /// Returns whether the method is worth watching further. Its fingerprints took `cost`.
    pub fn add(&mut self, id: u32, call: Call, cost: Nanos, now: Nanos) -> bool {
        let Some(method) = self.methods.get_mut(&id) else { return false };
        method.add(call);
        (method.cost, self.cost) = (method.cost + cost + HOOK_TIME, self.cost + cost + HOOK_TIME);
        let share = match self.watching {
            Watching::Closely => CLOSE_WATCH_SHARE,
            Watching::Live => LIVE_WATCH_SHARE,
            _ => LIGHT_WATCH_SHARE,
        };
        let is_overspent = self.cost > FREE_TIME + (share * (now - self.since) as f64) as Nanos;
        let calls = &mut method.calls;
        let is_hopeless = calls.within.differs
            || (calls.count >= FEWEST_CALLS && calls.across.count * 20 < calls.count && calls.units != 1);
        let allowance = match calls.across.count {
            0 => FREE_FOR_METHOD[0],
            _ => FREE_FOR_METHOD[1].max((CHEAP_SHARE * calls.time as f64) as Nanos),
        };
        let has_cost_enough = is_overspent && method.cost >= allowance && calls.count > 1;
        let goes_on = !is_hopeless && !has_cost_enough && method.keys.len() < MOST_KEYS;
        calls.is_complete &= goes_on;
        goes_on
    }

    /// Those that have had calls since this was last asked.
    pub fn news(&mut self) -> impl Iterator<Item = Calls> {
        self.methods.values_mut().filter_map(|it| std::mem::take(&mut it.is_news).then(|| it.calls.clone()))
    }
}

impl Method {
    fn add(&mut self, call: Call) {
        match (call.unit != 0, self.calls.units > 0) {
            (false, true) => return,
            (true, false) => {
                let Calls { code, parameters, is_complete, .. } = std::mem::take(&mut self.calls);
                *self = Self { calls: Calls { code, parameters, is_complete, ..Calls::default() }, ..Self::default() };
            }
            _ => {}
        }
        if self.in_units.len().max(self.on_objects.len()) >= MOST_KEYS {
            (self.in_units, self.on_objects, self.units) = Default::default();
        }
        let calls = &mut self.calls;
        (calls.count, calls.time, self.is_news) = (calls.count + 1, calls.time + call.time, true);
        calls.answers += u64::from(call.is_answer);
        calls.units += u64::from(call.unit != 0 && self.units.insert(call.unit));
        let repeat = |repeats: &mut Repeats, earlier: u64| {
            *repeats = Repeats {
                count: repeats.count + 1,
                time: repeats.time + call.time,
                differs: repeats.differs || earlier != call.result,
            };
        };
        self.in_units
            .insert((call.unit, call.receiver, call.arguments), call.result)
            .into_iter()
            .for_each(|it| repeat(&mut calls.within, it));
        match self.keys.entry((call.receiver, call.arguments)) {
            Entry::Occupied(mut known) => {
                let (result, unit, is_single) = known.get_mut();
                repeat(&mut calls.across, *result);
                calls.single_keys -= u64::from((*unit != call.unit || call.unit == 0) && std::mem::take(is_single));
            }
            Entry::Vacant(place) => {
                place.insert((call.result, call.unit, true));
                (calls.keys, calls.single_keys) = (calls.keys + 1, calls.single_keys + 1);
            }
        }
        // An object that has changed has another fingerprint, and a memo on it would not know.
        let earlier = self.on_objects.insert((call.identity, call.arguments), (call.result, call.unit, call.inputs));
        if let Some((result, unit, inputs)) = earlier {
            // From other inputs, the same result is luck.
            let differs = result != call.result || inputs.zip(call.inputs).is_some_and(|(then, now)| then != now);
            calls.across.differs |= differs;
            calls.within.differs |= differs && unit == call.unit;
            calls.on_same_receiver_within += u64::from(unit == call.unit);
            (calls.on_same_receiver, calls.effects) =
                (calls.on_same_receiver + 1, calls.effects + u64::from(call.has_changed));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is a unit, an argument and a result.
    fn calls(made: impl IntoIterator<Item = (u64, u64, u64)>) -> Calls {
        let mut it = Repetitions::new(Watching::Closely, 0);
        it.introduce(1, Code::default(), Vec::new());
        for (unit, arguments, result) in made {
            it.add(1, Call { unit, arguments, result, time: 10, ..Call::default() }, 0, crate::SECOND);
        }
        it.news().next().unwrap()
    }

    #[test]
    fn repeats_within_a_unit_are_told_from_those_across_units_that_overlap() {
        let it = calls([(1, 7, 70), (2, 7, 71), (1, 7, 70), (2, 7, 71), (2, 8, 80)]);
        assert_eq!((it.within, it.across.differs), (Repeats { count: 2, time: 20, differs: false }, true));
        assert_eq!((it.count, it.units, it.keys, it.single_keys), (5, 2, 2, 1));
    }

    #[test]
    fn a_method_whose_instance_variables_have_been_replaced_differs_though_its_result_is_the_same() {
        let mut it = Repetitions::new(Watching::Closely, 0);
        it.introduce(1, Code::default(), Vec::new());
        let goes_on =
            [None, Some(1), Some(1), Some(2)].map(|inputs| it.add(1, Call { inputs, ..Call::default() }, 0, 0));
        assert_eq!(goes_on, [true, true, true, false]);
    }

    #[test]
    fn calls_in_a_unit_are_not_counted_from_a_watch_of_a_few_units() {
        let per_unit = |units| calls((1..=units).flat_map(|unit| [(unit, 7, 70); 3])).per_unit();
        assert_eq!([2, 20].map(per_unit), [None, Some(3.0)]);
    }

    #[test]
    fn what_came_before_the_first_unit_is_forgotten() {
        let it = calls([(0, 7, 1), (0, 7, 2), (1, 7, 70), (0, 7, 3), (1, 7, 70)]);
        assert_eq!((it.count, it.within.count, it.within.differs), (2, 1, false));
    }

    #[test]
    fn a_server_is_watched_in_whole_requests_unless_they_are_long() {
        let it = Repetitions::new(Watching::Closely, 100);
        assert_eq!([0, 99, 100].map(|unit| it.covers(unit, 200)), [true, false, true]);
        assert!(it.covers(99, 6 * crate::SECOND) && Repetitions::new(Watching::Live, 100).covers(99, 200));
    }

    #[test]
    fn a_light_watch_ends_when_it_has_had_its_share_of_the_time() {
        let mut it = Repetitions::new(Watching::Lightly, 0);
        it.introduce(1, Code::default(), Vec::new());
        let watched = (0..).take_while(|_| it.add(1, Call::default(), 8 * MICROSECOND, crate::SECOND)).count();
        assert_eq!(watched, 2000);
        it.introduce(2, Code::default(), Vec::new());
        let differing = |arguments| Call { arguments, ..Call::default() };
        assert_eq!((0..).take_while(|at| it.add(2, differing(*at), 123 * MICROSECOND, crate::SECOND)).count(), 7);
        assert_eq!([7, 8].map(|at| it.is_repeat(2, &differing(at))), [Some(true), Some(false)]);
    }
}
