//! Follows the processes that the command starts, by looking now and then.

use rustc_hash::FxHashMap;

use crate::Nanos;
use crate::model::runs::Command;

/// More than this many are not told of.
const MOST_COMMANDS: usize = 100_000;

/// A process that has not ended: its id, its parent's and its program.
pub type Sighting = (u32, u32, String);

#[derive(Default)]
pub struct Family {
    living: FxHashMap<u32, Command>,
    last_look: Option<Nanos>,
    count: usize,
}

impl Family {
    /// Takes all that are alive `now`, and returns those that have ended. Each change is taken to lie
    /// halfway between two looks.
    pub fn look(&mut self, seen: Vec<Sighting>, now: Nanos) -> Vec<Command> {
        let at = self.last_look.replace(now).unwrap_or(now).midpoint(now);
        let mut gone = std::mem::take(&mut self.living);
        for (pid, parent, program) in seen {
            let known =
                gone.remove(&pid).unwrap_or(Command { pid, parent, program: String::new(), began: at, ended: at });
            self.living.insert(pid, Command { program, ..known });
        }
        let mut ended: Vec<_> =
            gone.into_values().map(|it| Command { ended: at, ..it }).take(MOST_COMMANDS - self.count).collect();
        self.count += ended.len();
        ended.sort_by_key(|it| it.pid);
        ended
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_has_the_program_that_it_was_last_seen_as() {
        let (mut family, seen) = (Family::default(), |program: &str| vec![(7, 1, program.into())]);
        assert!(family.look(Vec::new(), 0).is_empty() && family.look(seen("ruby"), 10).is_empty());
        assert!(family.look(seen("git"), 20).is_empty());
        assert_eq!(
            family.look(Vec::new(), 30),
            [Command { pid: 7, parent: 1, program: "git".into(), began: 5, ended: 25 }]
        );
    }
}
