//! Locks and pools as resources with a capacity, so that a ceiling that the recording never reached
//! still shows. Who holds one is read from the stacks.

use super::script::{Places, Step};
use crate::Nanos;
use crate::model::{FrameId, Stacks};

/// A pool goes by its method, and a lock by the application line that takes it.
type Identity = (FrameId, Option<(FrameId, u32)>);

pub struct Resources {
    /// `None` for one that is not modelled.
    pub capacities: Vec<Option<usize>>,
    identities: Vec<Identity>,
    /// For each stack, its outermost resource.
    held: Vec<Option<u32>>,
    /// When each was taken (1) and given back (-1) in the recording.
    changes: Vec<Vec<(Nanos, i32)>>,
    /// The time for which jobs waited for a peer.
    blocked: Nanos,
}

impl Resources {
    /// Active Record's connection, which a request keeps from its first query to its end.
    const CONNECTION: u32 = 0;

    pub fn of(stacks: &Stacks) -> Self {
        let mut identities = vec![(FrameId(u32::MAX), None)];
        let held = stacks.derive(None, |above: Option<u32>, _, node| {
            let caller =
                stacks.node(node.parent).filter(|it| stacks.frame(it.frame).in_scope).map(|it| (it.frame, it.line));
            // A library's own locks are mostly one for each connection or thread.
            let identity = match above.is_none().then(|| stacks.frame(node.frame).holds()).flatten().zip(caller) {
                Some(("pool", _)) => (node.frame, None),
                Some((_, caller)) => (node.frame, Some(caller)),
                None => return above,
            };
            let known = identities.iter().position(|it| *it == identity);
            identities.extend(known.is_none().then_some(identity));
            Some(known.unwrap_or(identities.len() - 1) as u32)
        });
        Self { capacities: Vec::new(), changes: vec![Vec::new(); identities.len()], identities, held, blocked: 0 }
    }

    /// Puts `Take` and `Give` into a job's steps, in place of its waits for peers. `times` are when those ended.
    pub fn mark(&mut self, steps: &[Step], times: &[Nanos], places: &Places) -> Vec<Step> {
        let at = |place: u32| self.held[places.0[place as usize].stack.index()];
        let (mut marked, mut holding, mut has_connection) = (Vec::with_capacity(steps.len()), None, false);
        let mut changes = Vec::new();
        // Work with no tick is held as the waits on both sides of it are.
        let next_wait = |from: usize| {
            steps[from..].iter().find_map(|it| if let Step::Wait { place, .. } = it { Some(at(*place)) } else { None })
        };
        for (index, step) in steps.iter().enumerate() {
            let held = match *step {
                Step::Wait { place, .. } => at(place),
                Step::Run { first_tick, ticks: 1.., .. } => at(first_tick),
                // Or the service would work while its caller still queues for the connection.
                Step::Send => next_wait(index).flatten(),
                Step::Await { length, .. } => {
                    self.blocked += length;
                    continue;
                }
                _ => holding.filter(|_| next_wait(index) == Some(holding)),
            };
            if matches!(step, Step::Query) && !std::mem::replace(&mut has_connection, true) {
                marked.push(Step::Take(Self::CONNECTION));
            }
            if held != holding {
                marked.extend(holding.map(Step::Give).into_iter().chain(held.map(Step::Take)));
                holding = held;
            }
            // Only waits are known exactly.
            if let (Step::Wait { length, .. }, Some(held)) = (step, held) {
                changes.extend([(held, times[index] - length, 1), (held, times[index], -1)]);
            }
            marked.push(*step);
        }
        marked.extend(holding.into_iter().chain(has_connection.then_some(Self::CONNECTION)).map(Step::Give));
        changes.into_iter().for_each(|(held, at, change)| self.changes[held as usize].push((at, change)));
        marked
    }

    /// A lock that two threads were in at once is several locks. A pool is as large as `pool` says, or if
    /// jobs waited for it, as the most that they had of it.
    pub fn size(&mut self, pool: Option<usize>, in_jobs: Nanos) {
        let was_full = self.blocked > in_jobs / 50;
        let capacity = |((_, lock), changes): (&Identity, &mut Vec<_>)| match (lock, most_at_once(changes)) {
            (Some(_), most) => (most <= 1).then_some(1),
            (None, most) => pool.or(Some(most).filter(|most| was_full && *most > 0)),
        };
        self.capacities = self.identities.iter().zip(&mut self.changes).map(capacity).collect();
    }

    /// Whether the application takes from a pool whose size is unknown.
    pub fn has_unsized_pool(&self) -> bool {
        self.identities
            .iter()
            .zip(&self.capacities)
            .skip(1)
            .any(|((_, lock), capacity)| lock.is_none() && capacity.is_none())
    }
}

pub fn most_at_once(changes: &mut [(Nanos, i32)]) -> usize {
    changes.sort_unstable();
    changes.iter().fold((0, 0), |(now, most): (i32, i32), (_, change)| (now + change, most.max(now + change))).1
        as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Frame, Node, StackId};
    use crate::replay::Place;

    #[test]
    fn a_request_is_sent_only_once_its_connection_is_taken() {
        let (mut stacks, mut places) = (Stacks::default(), Places::default());
        let frames =
            [Frame { in_scope: true, ..Frame::synthetic("App#call") }, Frame::synthetic("ConnectionPool#with")];
        let stack = frames.into_iter().fold(StackId::EMPTY, |parent, frame| {
            let frame = stacks.intern_frame(frame);
            stacks.intern(Node { parent, frame, line: 1 })
        });
        places.0.push(Place { stack, ..Place::default() });
        let work = Step::Run { length: 1, first_tick: 0, ticks: 0 };
        let reply = Step::Wait { length: 8, place: 1, since_send: Some(9) };
        let marked = Resources::of(&stacks).mark(&[work, Step::Send, work, reply, work], &[1, 1, 2, 10, 11], &places);
        assert_eq!(marked, [work, Step::Take(1), Step::Send, work, reply, Step::Give(1), work]);
    }
}
