//! Names what a thread waits for outside the program.

use crate::model::{Frame, Node, StackId, Stacks, State};

/// By the start of a frame's name. The innermost frame that fits names the wait.
const NAMES: [(&str, &str); 25] = [
    ("Redis", "Redis"),
    ("Hiredis", "Redis"),
    ("PG::", "PostgreSQL"),
    ("Mysql2::", "MySQL"),
    ("Trilogy", "MySQL"),
    ("SQLite3::", "SQLite"),
    ("Mongo::", "MongoDB"),
    ("Dalli::", "Memcached"),
    ("Net::SMTP", "the mail server"),
    ("Net::HTTP", "an HTTP call"),
    ("Excon", "an HTTP call"),
    ("HTTP::", "an HTTP call"),
    ("Ethon::", "an HTTP call"),
    ("Addrinfo.getaddrinfo", "a DNS lookup"),
    ("Resolv", "a DNS lookup"),
    ("Logger", "the logger"),
    ("ActiveRecord::ConnectionAdapters::ConnectionPool", "the connection pool"),
    ("ConnectionPool", "the connection pool"),
    ("Kernel#sleep", "a sleep"),
    ("Kernel#system", "a command"),
    ("Kernel#`", "a command"),
    ("Open3", "a command"),
    ("Process.wait", "a command"),
    ("IO#fsync", "the disk"),
    ("File", "the disk"),
];
/// These are the program's own waits, and no service's.
const NO_SERVICES: [&str; 4] = ["a sleep", "the logger", "the connection pool", "the disk"];

/// From the frames below the application's last line, or below its patch of a library.
pub fn waits_for(stack: StackId, stacks: &Stacks) -> Option<String> {
    let frames = || stacks.walk(stack).map(|node| stacks.frame(node.frame));
    let host = frames().find_map(|frame| frame.as_section().filter(|(kind, _)| *kind == "host"));
    let name = |frame: &Frame| NAMES.iter().find(|(start, _)| frame.name.starts_with(start)).map(|it| it.1);
    host.map(|it| it.1).or_else(|| frames().take_while(|frame| !frame.in_scope).find_map(name)).map(String::from)
}

pub fn is_service(waits_for: Option<&str>) -> bool {
    waits_for.is_none_or(|name| !NO_SERVICES.contains(&name))
}

/// SQLite works in the program's own process.
pub fn is_in_database(stack: StackId, state: State, stacks: &Stacks) -> bool {
    let is_sqlite =
        |node: &Node| stacks.frame(node.frame).name.starts_with("SQLite3::") && !stacks.frame(node.frame).has_source();
    matches!(state, State::OutsideWait | State::Native)
        || (state == State::Running && stacks.walk(stack).take(2).any(is_sqlite))
}
