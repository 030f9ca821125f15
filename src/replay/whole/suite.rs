//! A suite's tests, shared out among other numbers of processes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::graph::{Actor, Step};
use super::{Graph, Rules, machine};
use crate::Nanos;

/// What it does with a core, and then without.
#[derive(Clone, Copy, Debug, Default)]
pub struct Test {
    pub work: Nanos,
    pub wait: Nanos,
}

impl Test {
    /// How long the tests take, if each goes to the first of the processes to be free.
    pub fn share_out(tests: &[Self], processes: usize, cores: usize) -> Option<Nanos> {
        let mut graph = Graph::default();
        graph.actors.resize_with(processes + 1, Actor::default);
        let mut loads: BinaryHeap<_> = (0..processes).map(|process| Reverse((0, process))).collect();
        for &Self { work, wait } in tests {
            let Reverse((load, process)) = loads.pop()?;
            graph.actors[process].steps.extend([Step::Native { work, place: 0 }, Step::Idle(wait)]);
            loads.push(Reverse((load + work + wait, process)));
        }
        for process in 0..processes {
            let signal = graph.signal();
            graph.actors[process].steps.push(Step::Signal(signal));
            graph.actors[processes].steps.push(Step::Await { signal, lag: 0, is_guess: false });
        }
        (graph.end, graph.processes) = (graph.signal(), 1);
        graph.actors[processes].steps.push(Step::Signal(graph.end));
        Some(machine::play(&graph, cores, Rules::default())?.length)
    }
}
