//! Each thread repeats its own turns, and a wait that a peer ended lasts until the peer's signal.

use super::machine::{Background, Machine, Steps};
use super::places::Speedups;
use super::script::{Script, Step};
use crate::Nanos;

/// One stretch of the recording, in every process.
pub struct Window(pub Vec<Script>);

struct Repetition<'a> {
    script: &'a Script,
    rounds: Vec<(u32, Background)>,
    /// Actors that are measured or linked, and have steps left.
    unfinished: usize,
    finished_at: Vec<Nanos>,
    span_starts: Vec<Nanos>,
    /// For each point, the sum of its spans.
    span_times: &'a mut [f64],
    /// For each actor, when it last visited each of its points.
    last_visits: Vec<Vec<(u32, Nanos)>>,
}

fn is_background(script: &Script, actor: usize) -> bool {
    let is_mark = |step: &Step| matches!(step, Step::Visit { .. } | Step::BeginSpan(_) | Step::EndSpan { .. });
    !script.actors[actor].is_linked && !script.actors[actor].steps.iter().any(is_mark)
}

impl<'a> Steps<'a> for Repetition<'a> {
    fn next(&mut self, actor: usize, now: Nanos) -> Option<(&'a [Step], Nanos)> {
        let ((round, background), own) = (&mut self.rounds[actor], &self.script.actors[actor]);
        *round += 1;
        if *round == 2 {
            self.finished_at[actor] = now;
            self.unfinished -= usize::from(!is_background(self.script, actor));
        }
        // One that is done still takes its share of the GVL, unless its signals would be sent twice.
        background.next_round(now).filter(|_| *round == 1 || !own.is_linked).map(|at| (&own.steps[..], at))
    }

    fn mark(&mut self, actor: usize, step: &Step, now: Nanos) {
        match *step {
            _ if self.rounds[actor].0 > 1 => {}
            Step::BeginSpan(span) => self.span_starts[span as usize] = now,
            Step::EndSpan { span, point, .. } => {
                self.span_times[point as usize] += (now - self.span_starts[span as usize]).max(0) as f64
            }
            Step::Visit { point, .. } => match self.last_visits[actor].iter_mut().find(|it| it.0 == point) {
                Some(last) => last.1 = now,
                None => self.last_visits[actor].push((point, now)),
            },
            _ => {}
        }
    }

    fn is_over(&self) -> bool {
        self.unfinished == 0
    }
}

impl Window {
    /// For each point: the time that its visits take, or the sum of its spans.
    pub fn play(&self, points: usize, speedups: Speedups) -> Vec<f64> {
        let (mut times, mut rates) = (vec![0.0; points], vec![(0.0, 0.0); points]);
        for script in &self.0 {
            let count = script.actors.len();
            let rest = |actor: usize| script.length - script.actors[actor].times.last().copied().unwrap_or(0);
            let mut repetition = Repetition {
                script,
                rounds: (0..count).map(|actor| (0, Background::new(rest(actor)))).collect(),
                unfinished: (0..count).filter(|actor| !is_background(script, *actor)).count(),
                finished_at: vec![0; count],
                span_starts: vec![0; script.spans as usize],
                span_times: &mut times,
                last_visits: vec![Vec::new(); count],
            };
            let (gaps, signals) = (script.gaps, script.signals);
            Machine { gaps, speedups, signals, switch_cost: 0, recorded_switch_cost: 0, capacities: &[] }
                .play(count, &mut repetition);
            add_rates(script, &repetition.last_visits, &repetition.finished_at, &mut rates);
        }
        let length = self.0.first().map_or(0.0, |script| script.length as f64);
        for (time, (visits, sped_up)) in times.iter_mut().zip(rates).filter(|(_, (visits, _))| *visits > 0.0) {
            *time = length * visits / sped_up;
        }
        times
    }

    /// The same, as recorded.
    pub fn recorded(&self, points: usize) -> Vec<f64> {
        let mut times = vec![0.0; points];
        for script in &self.0 {
            for step in script.actors.iter().flat_map(|actor| &actor.steps) {
                match *step {
                    Step::Visit { point, .. } => times[point as usize] = script.length as f64,
                    Step::EndSpan { point, length, .. } => times[point as usize] += length as f64,
                    _ => {}
                }
            }
        }
        times
    }
}

fn stretch(replayed: Nanos, recorded: Nanos) -> f64 {
    replayed.max(1) as f64 / recorded.max(1) as f64
}

/// For each actor, the stretch of the slowest producer upstream of it. A consumer that never found its queue empty
/// still cannot outrun the one that kept it full, nor those that feed that one.
fn paces_of_producers(script: &Script, finished_at: &[Nanos]) -> Vec<f64> {
    let own = |actor: usize| stretch(finished_at[actor], script.actors[actor].times.last().copied().unwrap_or(0));
    let mut least = vec![0.0; script.actors.len()];
    let mut pending: Vec<_> = (0..script.actors.len()).map(|actor| (actor, own(actor))).collect();
    pending.sort_by(|one, other| one.1.total_cmp(&other.1));
    while let Some((producer, pace)) = pending.pop() {
        for &consumer in &script.actors[producer].consumers {
            if least[consumer] < pace {
                least[consumer] = pace;
                pending.push((consumer, pace));
            }
        }
    }
    least
}

/// Adds each actor's visits, and how many it would make in the same time at its replayed pace.
fn add_rates(script: &Script, last_visits: &[Vec<(u32, Nanos)>], finished_at: &[Nanos], rates: &mut [(f64, f64)]) {
    let least = paces_of_producers(script, finished_at);
    for ((actor, last_visits), least) in script.actors.iter().zip(last_visits).zip(least) {
        for &(own, replayed) in last_visits {
            let visits = actor.steps.iter().zip(&actor.times).filter_map(|(step, at)| match *step {
                Step::Visit { point, count } if point == own => Some((f64::from(count), *at)),
                _ => None,
            });
            let (count, recorded) = visits.fold((0.0, 0), |(sum, _), (count, at)| (sum + count, at));
            let (visits, sped_up) = &mut rates[own as usize];
            (*visits, *sped_up) = (*visits + count, *sped_up + count / stretch(replayed, recorded).max(least));
        }
    }
}
