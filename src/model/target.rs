//! What can be made faster, and the one rule that says whether a moment's stack is in it.

use regex_lite::RegexBuilder;
use serde::{Deserialize, Serialize};

use super::stacks::Frame;
use super::state::State;
use crate::key_of;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Target {
    Line {
        file: String,
        line: u32,
    },
    Wait {
        file: String,
        line: u32,
    },
    /// The waits below a line that reaches a library through the application's own patch of it.
    Call {
        file: String,
        line: u32,
    },
    Method {
        name: String,
    },
    /// The statement with this fingerprint, or with `is_pattern` all that match.
    Query {
        name: String,
        #[serde(default)]
        is_pattern: bool,
    },
    /// A view or partial, by the end of its path.
    Template {
        name: String,
    },
    Gc,
    /// A real change: only this many requests or jobs are let in at once.
    Threads {
        count: u32,
    },
    /// No speedup: every thread is paused, and nothing should be gained.
    Control,
}

impl Target {
    /// All time with this frame on the stack, if it is a method, a template or a query.
    pub fn of_frame(frame: &Frame) -> Option<Self> {
        let name = frame.name.clone();
        match () {
            () if frame.is_query() => Some(Self::Query { name, is_pattern: false }),
            () if frame.is_template() => Some(Self::Template { name }),
            () => (frame.is_method() || frame.as_section().is_some() || name.starts_with("<top "))
                .then_some(Self::Method { name }),
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Line { .. } => "line",
            Self::Wait { .. } | Self::Call { .. } => "wait",
            Self::Method { .. } => "method",
            Self::Query { .. } => "query",
            Self::Template { .. } => "template",
            Self::Gc => "gc",
            Self::Threads { .. } => "setting",
            Self::Control => "control",
        }
    }

    pub fn label(&self) -> String {
        match self {
            Self::Line { file, line } => format!("{file}:{line}"),
            Self::Wait { file, line } | Self::Call { file, line } => format!("wait at {file}:{line}"),
            Self::Method { name } | Self::Query { name, .. } | Self::Template { name } => name.clone(),
            Self::Gc => "garbage collection".into(),
            Self::Threads { count } => format!("{count} threads"),
            Self::Control => "control".into(),
        }
    }

    pub fn location(&self) -> Option<(&str, u32)> {
        match self {
            Self::Line { file, line } | Self::Wait { file, line } | Self::Call { file, line } => Some((file, *line)),
            _ => None,
        }
    }

    pub fn matcher(&self) -> Matcher {
        let site = |name: &str, line| Site { key: key_of(name.as_bytes()), line };
        let (kind, site) = match self {
            Self::Line { file, line } => (TargetKind::Line, site(file, *line)),
            Self::Wait { file, line } => (TargetKind::Wait, site(file, *line)),
            Self::Call { file, line } => (TargetKind::Call, site(file, *line)),
            Self::Method { name } | Self::Query { name, .. } | Self::Template { name } => {
                (TargetKind::Frame, site(name, 0))
            }
            Self::Gc => (TargetKind::Gc, Site::default()),
            Self::Threads { count } => (TargetKind::Threads, Site { key: 0, line: *count }),
            Self::Control => (TargetKind::Control, Site::default()),
        };
        Matcher { kind, site }
    }

    /// Whether the user, who need not have typed the frame's whole name, means this frame.
    pub fn stands_for(&self, frame: &Frame) -> bool {
        match self {
            Self::Query { name, is_pattern: true } if frame.is_query() => {
                frame.name.to_lowercase().contains(&name.to_lowercase())
                    || RegexBuilder::new(name).case_insensitive(true).build().is_ok_and(|it| it.is_match(&frame.name))
            }
            Self::Template { name } if frame.is_template() => is_template_path(name, &frame.file),
            _ => false,
        }
    }
}

/// As Rails takes it: `orders/row` finds `app/views/orders/_row.html.erb`.
fn is_template_path(given: &str, file: &str) -> bool {
    let given = format!("/{}", given.trim_start_matches("./").trim_start_matches('/'));
    let (folder, name) = file.rsplit_once('/').unwrap_or(("", file));
    let stems = name.match_indices('.').map(|(at, _)| &name[..at]).chain([name]);
    stems.flat_map(|stem| [stem, stem.trim_start_matches('_')]).any(|it| format!("/{folder}/{it}").ends_with(&given))
}

/// The numbers are public, through `Delay.set_experiment`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TargetKind {
    #[default]
    None = 0,
    Line = 1,
    Gc = 2,
    Wait = 3,
    /// A method, a template or a query.
    Frame = 4,
    /// The coordinator itself raises the delay.
    Control = 5,
    /// The site's line is their number.
    Threads = 6,
    Call = 7,
}

impl TargetKind {
    pub fn from_number(number: u64) -> Option<Self> {
        [Self::None, Self::Line, Self::Gc, Self::Wait, Self::Frame, Self::Control, Self::Threads, Self::Call]
            .get(number as usize)
            .copied()
    }
}

/// A line, by the key of its file. For a frame: the key of its name, and line 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    pub key: u64,
    pub line: u32,
}

/// What a matcher needs of a frame.
#[derive(Clone, Debug, Default)]
pub struct FrameKeys {
    /// Only application code has one.
    file: Option<u64>,
    /// Its own name, and those of the named targets that stand for it.
    names: Vec<u64>,
}

impl FrameKeys {
    pub fn of(frame: &Frame, named: &[Target]) -> Self {
        let aliases = named.iter().filter(|target| target.stands_for(frame)).map(|target| target.matcher().site.key);
        let names = aliases.chain([key_of(frame.name.as_bytes())]).collect();
        Self { file: frame.in_scope.then(|| key_of(frame.file.as_bytes())), names }
    }

    /// `None` unless it is a line of the application's.
    pub fn site(&self, line: u32) -> Option<Site> {
        self.file.filter(|_| line > 0).map(|key| Site { key, line })
    }

    pub fn names(&self) -> &[u64] {
        &self.names
    }
}

/// A target as a few integers, which fit in shared memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Matcher {
    pub kind: TargetKind,
    pub site: Site,
}

impl Matcher {
    /// Whether a stack is in the target, if this frame settles that. Otherwise its callers do.
    pub fn verdict_of(&self, frame: &FrameKeys, line: u32) -> Option<bool> {
        match self.kind {
            TargetKind::Line | TargetKind::Wait => frame.site(line).map(|site| site == self.site),
            TargetKind::Call => (frame.site(line) == Some(self.site)).then_some(true),
            TargetKind::Frame => frame.names.contains(&self.site.key).then_some(true),
            TargetKind::Gc | TargetKind::None | TargetKind::Control | TargetKind::Threads => None,
        }
    }

    /// The verdict when no frame settles it.
    pub fn holds_any_stack(&self) -> bool {
        self.kind == TargetKind::Gc
    }

    /// Waits for a lock, a queue or the GVL are effects of other code, and so in no target.
    pub fn admits(&self, state: State) -> bool {
        match state {
            State::Running => matches!(self.kind, TargetKind::Line | TargetKind::Frame),
            State::Collecting => matches!(self.kind, TargetKind::Line | TargetKind::Frame | TargetKind::Gc),
            State::OutsideWait | State::Native => {
                matches!(self.kind, TargetKind::Wait | TargetKind::Call | TargetKind::Frame)
            }
            State::GvlWait | State::LockWait => false,
        }
    }

    /// `frames` come innermost first, each with its line.
    pub fn matches<'a>(&self, state: State, mut frames: impl Iterator<Item = (&'a FrameKeys, u32)>) -> bool {
        self.admits(state)
            && frames.find_map(|(frame, line)| self.verdict_of(frame, line)).unwrap_or(self.holds_any_stack())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::stacks::QUERY_FILE;

    fn frame(name: &str, file: &str) -> Frame {
        Frame { name: name.into(), file: file.into(), line: 1, in_scope: file.starts_with("/app") }
    }

    fn matches(target: Target, state: State) -> bool {
        let stack = [
            frame("SELECT * FROM users WHERE id = ?", QUERY_FILE),
            frame("PG#exec", "/gems/pg.rb"),
            frame("User#boss", "/app/user.rb"),
            frame("views/users/_row.html.erb", "/app/views/users/_row.html.erb"),
        ];
        let keys = stack.map(|frame| FrameKeys::of(&frame, std::slice::from_ref(&target)));
        target.matcher().matches(state, keys.iter().map(|keys| (keys, 7)))
    }

    #[test]
    fn a_line_is_the_innermost_of_the_applications() {
        let line = |file: &str| Target::Line { file: file.into(), line: 7 };
        assert!(matches(line("/app/user.rb"), State::Running));
        assert!(!matches(line("/app/user.rb"), State::OutsideWait));
        assert!(!matches(line("/app/views/users/_row.html.erb"), State::Running));
        assert!(!matches(line("/gems/pg.rb"), State::Running));
    }

    #[test]
    fn a_method_holds_all_below_it_but_no_wait_for_a_lock() {
        let method = || Target::Method { name: "User#boss".into() };
        assert_eq!(State::ALL.map(|state| matches(method(), state)), [true, true, false, false, true, true]);
    }

    #[test]
    fn templates_and_queries_go_by_part_of_their_names() {
        let template = |name: &str| matches(Target::Template { name: name.into() }, State::Running);
        assert_eq!(
            ["users/row", "./views/users/_row.html.erb", "sers/row", "users"].map(template),
            [true, true, false, false]
        );
        let query = |name: &str| matches(Target::Query { name: name.into(), is_pattern: true }, State::OutsideWait);
        assert_eq!(["* from USERS", "^select.*id", "boss", "("].map(query), [true, true, false, false]);
    }
}
