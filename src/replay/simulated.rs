//! Records made-up programs under a scheduler of its own, so that tests know the true gains.

use crate::model::schedule::{Cause, Mark, Marked, ProcessSchedule, Schedule, Tick, Turn};
use crate::model::{Frame, Node, Point, PointType, StackId, Stacks, Target};
use crate::{MICROSECOND, MILLISECOND, Nanos};

pub const FILE: &str = "/app/a.rb";
const HANDOFF: Nanos = 30 * MICROSECOND;

/// Each is at the line of its place in the program, from 1. Times are means, in microseconds.
#[derive(Clone, Copy)]
pub enum Line {
    Work(Nanos),
    Sleep(Nanos),
}

pub fn target(program: &[Line], line: u32) -> Target {
    match program[line as usize - 1] {
        Line::Work(_) => Target::Line { file: FILE.into(), line },
        Line::Sleep(_) => Target::Wait { file: FILE.into(), line },
    }
}

pub struct Run {
    pub schedule: Schedule,
    pub stacks: Stacks,
    pub point: Point,
    pub visits: usize,
}

/// Each thread does the program over and over, as one visit and span of the point `name`.
pub fn record(program: &[Line], threads: u32, name: &str, length: Nanos, seed: u64) -> Run {
    let (mut stacks, mut random, mut process) =
        (Stacks::default(), fastrand::Rng::with_seed(seed), ProcessSchedule::default());
    let frame = stacks.intern_frame(Frame { name: "<main>".into(), file: FILE.into(), line: 1, in_scope: true });
    let at_line: Vec<_> =
        (1..=program.len() as u32).map(|line| stacks.intern(Node { parent: StackId::EMPTY, frame, line })).collect();
    // For each thread: when it is ready, its next line, and when its span began.
    let (mut states, mut now, mut visits) = (vec![(0, 0, 0); threads as usize], 0, 0);
    while now < length {
        let actor = (0..states.len()).min_by_key(|actor| states[*actor].0).unwrap();
        let (ready, line, span_began) = &mut states[actor];
        now = if *ready < now { now + HANDOFF } else { *ready };
        let (began, turn_began) = (now, *ready);
        loop {
            if *line == program.len() {
                let marks =
                    [Marked::Visits { point: 0, count: 1 }, Marked::Span { point: 1, length: now - *span_began }];
                process.marks.extend(marks.map(|what| Mark { at: now, what }));
                now += MICROSECOND;
                (*line, *span_began, visits) = (0, now, visits + 1);
            }
            let (stack, Line::Work(mean) | Line::Sleep(mean)) = (at_line[*line], program[*line]);
            let time = random.i64(mean / 2..=mean * 3 / 2) * MICROSECOND;
            *line += 1;
            if let Line::Sleep(_) = program[*line - 1] {
                process.turns.push(Turn {
                    actor: actor as u32,
                    ready: turn_began,
                    cause: Cause::Outside,
                    began,
                    ended: now,
                    stack,
                    channel: None,
                });
                *ready = now + time;
                break;
            }
            let ticks = (now / MILLISECOND + 1..=(now + time) / MILLISECOND).map(|tick| tick * MILLISECOND - 1);
            process.ticks.extend(ticks.map(|at| Tick { at, weight: MILLISECOND, stack, is_collecting: false }));
            now += time;
        }
    }
    let points: Vec<_> =
        [PointType::Throughput, PointType::Latency].map(|kind| Point { name: name.into(), kind }).into();
    Run { point: points[0].clone(), schedule: Schedule { processes: vec![process], points }, stacks, visits }
}
