//! The machine, on graphs whose lengths are known.

use super::Test;
use super::graph::{Actor, Graph, Step};
use super::machine::{Rules, play};
use crate::{MILLISECOND as MS, Nanos};

const fn run(milliseconds: Nanos) -> Step {
    Step::Run { work: milliseconds * MS, first_tick: 0, ticks: 0 }
}

const fn after(signal: u32) -> Step {
    Step::Await { signal, lag: 0, is_guess: false }
}

/// Each actor is a process and its steps. Signal 0 ends the run. In milliseconds: the length, and how much is serial.
fn outcome(actors: &[(usize, &[Step])], cores: usize) -> Option<[Nanos; 2]> {
    let actor =
        |(process, steps): &(usize, &[Step])| Actor { steps: steps.to_vec(), process: *process, ..Actor::default() };
    let graph = Graph { actors: actors.iter().map(actor).collect(), signals: 3, processes: 3, ..Graph::default() };
    play(&graph, cores, Rules::default()).map(|it| [it.length, it.serial].map(|time| (time + MS / 2) / MS))
}

#[test]
fn threads_share_a_gvl_and_processes_share_the_cores() {
    let length = |other: usize, cores| {
        outcome(&[(0, &[run(300), after(1), Step::Signal(0)]), (other, &[run(500), Step::Signal(1)])], cores).unwrap()
            [0]
    };
    assert_eq!([length(0, 2), length(1, 2), length(1, 1)], [800, 500, 800]);
}

#[test]
fn a_parent_that_waits_for_its_child_is_serial_only_while_one_of_them_works() {
    let parent = [run(100), Step::Signal(1), run(200), after(2), run(100), Step::Signal(0)];
    assert_eq!(outcome(&[(0, &parent), (1, &[after(1), run(500), Step::Signal(2)])], 2), Some([700, 500]));
}

#[test]
fn a_signal_that_never_comes_gives_no_answer() {
    assert_eq!(outcome(&[(0, &[after(1), Step::Signal(0)])], 1), None);
}

#[test]
fn more_processes_shorten_a_suite_until_its_work_fills_the_cores() {
    let length = |test, processes| Test::share_out(&[test; 8], processes, 2).unwrap() / MS;
    let [working, waiting] = [(100 * MS, 0), (0, 100 * MS)].map(|(work, wait)| Test { work, wait });
    assert_eq!([1, 2, 4].map(|processes| length(working, processes)), [800, 400, 400]);
    assert_eq!([1, 2, 4].map(|processes| length(waiting, processes)), [800, 400, 200]);
}
