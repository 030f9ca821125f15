//! Predictions against the same programs, really made faster.

use super::simulated::{self, Line, Line::*, Run, record};
use super::{Prediction, Refusal, Replay, Replayed};
use crate::model::cover::Cover;
use crate::model::schedule::{Cause, Link, Mark, Marked, ProcessSchedule, Turn};
use crate::model::{Frame, Node, StackId};
use crate::{MILLISECOND as MS, Nanos, SECOND};

const LENGTH: Nanos = 5 * SECOND;
const SERVER: [Line; 6] = [Work(1500), Sleep(3000), Work(700), Sleep(100), Work(300), Sleep(50)];

fn replay(run: &Run) -> Result<Replay, Refusal> {
    Replay::of(&run.schedule, std::slice::from_ref(&(0..LENGTH)), &run.stacks, &run.point)
}

fn predict(run: &Run, program: &[Line], line: u32, speedup: u8) -> Prediction {
    let replay = replay(run).unwrap();
    let cover = Cover::of(&[simulated::target(program, line)], &run.stacks);
    replay.predict(&replay.percents(&cover, 1, speedup))[0].1
}

fn real_gain(program: &[Line], threads: u32, changed: &[Line]) -> f64 {
    let [before, after] = [program, changed].map(|it| record(it, threads, "default", 20 * LENGTH, 9).visits as f64);
    100.0 * (1.0 - before / after)
}

#[test]
fn both_models_find_the_gain_of_each_line_whether_or_not_the_gvl_is_full() {
    for (name, threads, line) in ["default", "requests"]
        .into_iter()
        .flat_map(|it| [1, 2, 8].map(|n| [1, 2, 3].map(|line| (it, n, line))))
        .flatten()
    {
        let mut halved = SERVER;
        let (Work(time) | Sleep(time)) = &mut halved[line as usize - 1];
        *time /= 2;
        let (real, predicted) = (
            real_gain(&SERVER, threads, &halved),
            predict(&record(&SERVER, threads, name, LENGTH, 1), &SERVER, line, 50),
        );
        assert!(
            (predicted.low..=predicted.high).contains(&real),
            "{name}, {threads} threads, line {line}: {predicted:?} for {real}"
        );
        assert!((predicted.gain - real).abs() < 2.0 && predicted.high - predicted.low < 12.0);
    }
}

#[test]
fn removing_a_wait_removes_its_handoff() {
    let program = [Work(100), Sleep(20), Work(100), Sleep(20)];
    let run = record(&program, 4, "requests", LENGTH, 1);
    let real = real_gain(&program, 4, &[Work(100), Work(100), Sleep(20)]);
    assert!(real > 10.0 && (predict(&run, &program, 2, 100).gain - real).abs() < 1.5);
    assert!(predict(&run, &program, 2, 99).gain < 1.0);
}

#[test]
fn a_consumer_waits_for_its_producer_so_only_the_producer_pays_and_only_up_to_a_knee() {
    let program = [Sleep(5000), Sleep(4000)];
    let (mut run, mut process) = (record(&program, 1, "default", MS, 1), ProcessSchedule::default());
    let [download, upload] = [1, 2].map(StackId);
    for round in 0..900 {
        let at = round * 5 * MS;
        process.turns.push(brief_turn(0, at, Cause::Outside, download));
        process.turns.push(brief_turn(1, at + 1000, Cause::Peer { ago: 500 }, upload));
        process.turns.push(brief_turn(1, at + 4 * MS, Cause::Outside, Default::default()));
        process.marks.push(Mark { at: at + 4 * MS + 500, what: Marked::Visits { point: 0, count: 1 } });
    }
    run.schedule.processes = vec![process];
    let gains = [(1, 10), (1, 50), (2, 50)].map(|(line, speedup)| predict(&run, &program, line, speedup).gain.round());
    assert_eq!(gains, [10.0, 20.0, 0.0]);
}

/// A turn of a microsecond.
fn brief_turn(actor: u32, began: Nanos, cause: Cause, stack: StackId) -> Turn {
    Turn { actor, ready: began, cause, began, ended: began + 1000, stack, channel: None }
}

#[test]
fn a_join_that_never_waited_caps_the_gain_of_the_slower_thread() {
    let program = [Sleep(8000), Sleep(6000)];
    let (mut run, mut process) = (record(&program, 1, "default", MS, 1), ProcessSchedule::default());
    let (woken, nowhere) = (Cause::Peer { ago: 500 }, StackId::EMPTY);
    for round in 0..600 {
        let (at, slow, quick) = (Nanos::from(round) * 8 * MS, 2 * round + 1, 2 * round + 2);
        process.turns.extend([
            brief_turn(0, at, woken, nowhere),
            brief_turn(slow, at + 1000, woken, StackId(1)),
            brief_turn(quick, at + 2000, Cause::Peer { ago: 1500 }, StackId(2)),
            brief_turn(quick, at + 6 * MS, Cause::Outside, nowhere),
            brief_turn(slow, at + 8 * MS - 1000, Cause::Outside, nowhere),
        ]);
        let marks = [
            (6 * MS + 900, Marked::Link(Link::Ended)),
            (8 * MS + 100, Marked::Link(Link::Joined { actor: quick })),
            (8 * MS + 200, Marked::Visits { point: 0, count: 1 }),
        ];
        process.marks.extend(marks.map(|(after, what)| Mark { at: at + after, what }));
    }
    process.marks.truncate(process.marks.len() - 2);
    run.schedule.processes = vec![process];
    let gains = [(1, 10), (1, 50), (2, 50)].map(|(line, speedup)| predict(&run, &program, line, speedup).gain.round());
    assert_eq!(gains, [10.0, 25.0, 0.0]);
}

#[test]
fn the_last_stage_cannot_outrun_the_first_though_no_queue_between_them_was_ever_empty() {
    let program = [Sleep(3000), Sleep(4000)];
    let (mut run, mut process) = (record(&program, 1, "default", MS, 1), ProcessSchedule::default());
    let frame = run.stacks.intern_frame(Frame { name: "Thread::SizedQueue#push".into(), ..Frame::default() });
    let (woken, push) = (Cause::Peer { ago: 500 }, run.stacks.intern(Node { parent: StackId::EMPTY, frame, line: 0 }));
    for at in (0..1200).map(|round| round * 4 * MS) {
        process.turns.extend([
            brief_turn(2, at, Cause::Outside, StackId(2)),
            brief_turn(1, at + 1000, woken, push),
            brief_turn(0, at + 2000, woken, StackId(1)),
            brief_turn(0, at + 3 * MS, Cause::Outside, push),
        ]);
        process.marks.push(Mark { at: at + 200, what: Marked::Visits { point: 0, count: 1 } });
    }
    run.schedule.processes = vec![process];
    let gains = [(2, 10), (2, 50), (1, 50)].map(|(line, speedup)| predict(&run, &program, line, speedup).gain.round());
    assert_eq!(gains, [10.0, 25.0, 0.0]);
}

#[test]
fn a_stage_that_would_wait_for_its_input_does_not_keep_the_gvl_from_the_stage_before() {
    let program = [Sleep(2000), Sleep(5000)];
    let (mut run, mut process) = (record(&program, 1, "default", MS, 1), ProcessSchedule::default());
    let frame = run.stacks.intern_frame(Frame { name: "Thread::SizedQueue#push".into(), ..Frame::default() });
    let [to_parser, to_writer] = [1, 2].map(|line| run.stacks.intern(Node { parent: StackId::EMPTY, frame, line }));
    let woken = Cause::Peer { ago: 500 };
    for at in (0..990).map(|round| round * 5 * MS) {
        process.turns.extend([
            brief_turn(2, at, Cause::Outside, StackId(2)),
            Turn { ended: at + MS, ..brief_turn(1, at + 1000, woken, to_writer) },
            Turn { ready: at + 2000, ..brief_turn(0, at + MS, woken, StackId(1)) },
            brief_turn(0, at + 3 * MS, Cause::Outside, to_parser),
        ]);
        process.marks.push(Mark { at: at + 200, what: Marked::Visits { point: 0, count: 1 } });
    }
    run.schedule.processes = vec![process];
    assert_eq!([20, 90].map(|speedup| predict(&run, &program, 2, speedup).gain.round()), [20.0, 60.0]);
}

#[test]
fn a_schedule_that_replays_differently_or_is_too_short_is_refused() {
    let mut run = record(&SERVER, 8, "default", LENGTH, 1);
    // As if the threads had run side by side.
    let twins: Vec<_> =
        run.schedule.processes[0].turns.iter().flat_map(|it| [*it, Turn { actor: it.actor + 8, ..*it }]).collect();
    run.schedule.processes[0].turns = twins;
    assert!(matches!(replay(&run), Err(Refusal::Unfaithful(error)) if error > 50.0));
    assert_eq!(replay(&record(&SERVER, 1, "default", 30 * MS, 1)).err(), Some(Refusal::TooShort));
}

#[test]
fn threads_that_queue_for_the_gvl_to_fetch_their_next_job_are_not_idle() {
    let mut run = record(&[Sleep(50), Work(100), Sleep(50), Work(2000)], 10, "jobs", LENGTH, 1);
    for mark in &mut run.schedule.processes[0].marks {
        if let Marked::Span { length, .. } = &mut mark.what {
            *length = MS / 2;
        }
    }
    assert_eq!(replay(&run).map(|it| it.busy_threads()), Ok(Some(10)));
}
