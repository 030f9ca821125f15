//! The little of an application's source that a recording holds: the lines that took time.

use std::collections::BTreeMap;

use regex_lite::Regex;

use crate::Nanos;

pub const LARGEST_SOURCE: u64 = 256 << 10;
const LONGEST_LINE: usize = 400;

/// Reads a source file. Passed in, like the time.
pub type ReadSource = fn(&str) -> Option<Vec<u8>>;

#[derive(Clone, Debug, Default)]
pub struct Source {
    /// Of the whole file, so that a report can tell whether the one on disk is the same.
    pub checksum: Option<u32>,
    pub lines: BTreeMap<u32, String>,
    /// About when the recording saw it change. It has only the last version.
    pub edited_at: Option<Nanos>,
}

impl Source {
    /// The lines of an edited file take the place of all that it had.
    pub fn add(&mut self, checksum: Option<u32>, lines: Vec<(u32, String)>, at: Nanos) {
        if std::mem::replace(&mut self.checksum, checksum) != checksum && !self.lines.is_empty() {
            (self.lines, self.edited_at) = (BTreeMap::new(), Some(at));
        }
        self.lines.extend(lines);
    }

    pub fn whole(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(String::from)).collect();
        Self { checksum: Some(crc32fast::hash(bytes)), lines, edited_at: None }
    }
}

/// Makes lines fit to be shared.
pub struct Redactor {
    signs: Regex,
    literals: Regex,
}

impl Default for Redactor {
    fn default() -> Self {
        Self::new()
    }
}

impl Redactor {
    pub fn new() -> Self {
        let [signs, literals] = [
            r"(?i)pass(w|phrase|code|\b)|secret|token|credential|bearer|auth(oriz|\b|_)|[_\W]key\b|^key\b|apikey|salt|dsn|://\S*@",
            r##""(\\.|[^"\\])*"?|'(\\.|[^'\\])*'?|%[qQw]?[({\[].*|\s#[^{].*"##,
        ]
        .map(|pattern| Regex::new(pattern).expect("the patterns are valid"));
        Self { signs, literals }
    }

    /// One that speaks of a secret loses its quoted text and its comment.
    pub fn apply(&self, line: &str) -> String {
        let line: String = line.chars().take(LONGEST_LINE).collect();
        let mask =
            |found: &regex_lite::Captures| if found[0].starts_with(char::is_whitespace) { "" } else { "\"…\"" };
        if self.signs.is_match(&line.replace("Thread.pass", "")) {
            self.literals.replace_all(&line, mask).into()
        } else {
            line
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_speaks_of_a_secret_loses_its_literals() {
        let discreet = |line| Redactor::new().apply(line);
        assert_eq!(discreet(r#"connect(user, password: "a\"b") # was 'c'"#), r#"connect(user, password: "…")"#);
        assert_eq!(discreet("KEY = derive('marmot')"), r#"KEY = derive("…")"#);
        assert_eq!(discreet("open('pg://ann:marmot@db')"), r#"open("…")"#);
        assert_eq!(discreet(r#"rows << "x" * 10 # wide"#), r#"rows << "x" * 10 # wide"#);
        assert_eq!(discreet("get('/') && Thread.pass"), "get('/') && Thread.pass");
    }
}
