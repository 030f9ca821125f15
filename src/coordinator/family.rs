//! Follows the processes that the command starts, by looking now and then.

use rustc_hash::FxHashMap;

use crate::Nanos;
use crate::model::runs::Command;

/// More than this many are not told of.
const MOST_COMMANDS: usize = 100_000;
const QUIET_LOOKS: u32 = 200;

/// A process that has not ended: its id, its parent's and its program.
pub type Sighting = (u32, u32, String);

#[derive(Default)]
pub struct Family {
    living: FxHashMap<u32, Command>,
    last_look: Option<Nanos>,
    count: usize,
    /// The last id that the system had given out, and how often that has been seen.
    newest: (Option<u32>, u32),
}

impl Family {
    /// False if there can be nobody to see. A process has its id a moment before it is listed, so
    /// a few looks follow each new one.
    pub fn is_worth_a_look(&mut self, newest_pid: Option<u32>) -> bool {
        let times = if self.newest.0 == newest_pid { self.newest.1.saturating_add(1) } else { 1 };
        self.newest = (newest_pid, times);
        !self.living.is_empty() || newest_pid.is_none() || times.is_power_of_two()
    }

    /// Whether nobody lives, and no process has begun for many looks.
    pub fn is_quiet(&self) -> bool {
        self.living.is_empty() && self.newest.0.is_some() && self.newest.1 >= QUIET_LOOKS
    }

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
    fn looks_thin_out_only_while_nobody_lives_and_no_process_begins() {
        let mut family = Family::default();
        let looks = |family: &mut Family, newest| (0..100).filter(|_| family.is_worth_a_look(newest)).count();
        assert_eq!([Some(7), Some(8), None].map(|newest| looks(&mut family, newest)), [7, 7, 100]);
        let is_quiet_after = |newest| (looks(&mut family, newest), family.is_quiet()).1;
        assert_eq!([None, Some(8), Some(8)].map(is_quiet_after), [false, false, true]);
        family.look(vec![(8, 1, "git".into())], 0);
        assert_eq!((looks(&mut family, Some(8)), family.is_quiet()), (100, false));
    }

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
