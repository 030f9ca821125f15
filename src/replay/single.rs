//! One request or job, replayed among whatever else its process did meanwhile.

use std::ops::Range;

use super::places::{Place, Replayed, Speedups};
use super::prediction::Prediction;
use super::script::{Places, Script};
use super::stretches::Refusal;
use super::threads::Window;
use crate::Nanos;
use crate::model::schedule::{Mark, Marked, ProcessSchedule};
use crate::model::tuning::FAITHFUL_WITHIN;
use crate::model::{Point, Stacks, State};

pub struct SingleReplay {
    window: Window,
    places: Vec<Place>,
    unchanged: f64,
    /// By how many percent that is slower than the recording.
    pub error: f64,
}

impl SingleReplay {
    /// A change reaches only the places that `can_change` admits.
    pub fn of(
        process: &ProcessSchedule,
        can_change: &dyn Fn(&Place) -> bool,
        life: Range<Nanos>,
        stacks: &Stacks,
    ) -> Result<Self, Refusal> {
        let length = life.end - life.start;
        let turns = process.turns.iter().filter(|it| it.ended >= life.start && it.began <= life.end).copied().collect();
        let ticks = process.ticks.iter().filter(|it| life.contains(&it.at)).copied().collect();
        let links =
            process.marks.iter().filter(|it| life.contains(&it.at) && matches!(it.what, Marked::Link(_))).copied();
        let marks = links.chain([Mark { at: life.end, what: Marked::Span { point: 0, length } }]).collect();
        let own = ProcessSchedule { pid: process.pid, turns, ticks, marks, ..ProcessSchedule::default() };
        let mut places = Places::default();
        let window = Window(vec![Script::of(&own, life, stacks, &mut places)]);
        for place in places.0.iter_mut().filter(|it| !can_change(it)) {
            *place = Place { state: State::LockWait, ..Place::default() };
        }
        let unchanged = window.play(1, Speedups::default())[0];
        let error = 100.0 * (unchanged / length.max(1) as f64 - 1.0);
        (error.abs() <= FAITHFUL_WITHIN)
            .then_some(Self { window, places: places.0, unchanged, error })
            .ok_or(Refusal::Unfaithful(error))
    }
}

impl Replayed for SingleReplay {
    fn places(&self) -> &[Place] {
        &self.places
    }

    fn predict(&self, percents: &[u8]) -> Vec<(Point, Prediction)> {
        let speedups = Speedups { places: &self.places, percents };
        let (changed, chance) = (self.window.play(1, speedups), speedups.sampling_variance().sqrt());
        vec![(Point::whole_run(), Prediction::of_runs(&[self.unchanged], &changed, chance, self.error))]
    }
}
