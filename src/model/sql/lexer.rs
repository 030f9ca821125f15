//! Splits a statement into words, names, values and signs, by its database's rules.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    MySql,
    Sqlite,
    /// Only what reads alike under every dialect's rules is kept.
    Unknown,
}

impl Dialect {
    /// From the name of an adapter or a connection's class.
    pub fn named(name: &[u8]) -> Self {
        let name = name.strip_prefix(b"ActiveRecord::ConnectionAdapters::").unwrap_or(name);
        let has_word = |word: &&str| name.windows(word.len()).any(|it| it.eq_ignore_ascii_case(word.as_bytes()));
        let has = |words: &[&str]| words.iter().any(has_word);
        match () {
            () if has(&["mysql", "trilogy"]) => Self::MySql,
            () if has(&["sqlite"]) => Self::Sqlite,
            () if has(&["postg", "pg::", "cockroach"]) => Self::Postgres,
            () => Self::Unknown,
        }
    }

    /// SQLite reads an unknown name in double quotes as a string.
    pub(super) fn may_quote_strings(self) -> bool {
        self != Self::Postgres
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Token<'a> {
    Word(&'a [u8]),
    /// A name in quotes, with them.
    Quoted(&'a [u8]),
    /// A literal or a parameter.
    Value,
    Sign(&'a [u8]),
}

impl<'a> Token<'a> {
    pub fn text(self) -> &'a [u8] {
        match self {
            Self::Word(text) | Self::Quoted(text) | Self::Sign(text) => text,
            Self::Value => b"?",
        }
    }
}

/// Each with whether space came before it. `None` if a quote or a comment never ends, or could end in two places.
pub fn tokens(mut rest: &[u8], dialect: Dialect) -> Option<Vec<(bool, Token<'_>)>> {
    let (mut tokens, mut is_spaced) = (Vec::<(bool, Token)>::new(), false);
    while !rest.is_empty() {
        let follows_operand =
            !is_spaced && tokens.last().is_some_and(|it| !matches!(it.1, Token::Sign(_)) || it.1.text() == b":");
        let (length, token) = next(rest, dialect, follows_operand)?;
        tokens.extend(token.map(|token| (is_spaced, token)));
        (rest, is_spaced) = (&rest[length..], token.is_none());
    }
    Some(tokens)
}

/// A length, and what that much is. `None` in its place for space and comments.
fn next(rest: &[u8], dialect: Dialect, follows_operand: bool) -> Option<(usize, Option<Token<'_>>)> {
    let is_mysql = dialect == Dialect::MySql;
    let line = || find(rest, b"\n").unwrap_or(rest.len());
    let string = |from: usize| match dialect {
        Dialect::Unknown => quoted(&rest[from..], true).filter(|it| Some(*it) == quoted(&rest[from..], false)),
        _ => quoted(&rest[from..], is_mysql),
    };
    let value = |length: usize| (length, Some(Token::Value));
    Some(match rest {
        [b'-', b'-', tail @ ..] if !is_mysql || tail.first().is_none_or(u8::is_ascii_whitespace) => (line(), None),
        [b'#', ..] if is_mysql || dialect == Dialect::Unknown => (line(), None),
        [b'/', b'*', ..] => (comment(rest, matches!(dialect, Dialect::Postgres | Dialect::Unknown))?, None),
        [first, ..] if first.is_ascii_whitespace() => (1, None),
        [b'\'', ..] => value(string(0)?),
        [b'"', ..] if is_mysql => value(string(0)?),
        [b'"', ..] => string(0).map(|length| (length, Some(Token::Quoted(&rest[..length]))))?,
        [b'`', ..] => quoted(rest, false).map(|length| (length, Some(Token::Quoted(&rest[..length]))))?,
        [b'e' | b'E', b'\'', ..] if dialect == Dialect::Postgres => value(1 + quoted(&rest[1..], true)?),
        [b'x' | b'X' | b'b' | b'B' | b'n' | b'N', b'\'', ..] => value(1 + string(1)?),
        [b'u' | b'U', b'&', b'\'', ..] => value(2 + string(2)?),
        [b'$', tail @ ..] => match (word(tail), tail.get(word(tail))) {
            (tag, Some(b'$')) => value(2 * (tag + 2) + find(&rest[tag + 2..], &rest[..tag + 2])?),
            (tag, _) => value(tag + 1),
        },
        [b'?', tail @ ..] => value(1 + tail.iter().take_while(|byte| byte.is_ascii_digit()).count()),
        [b':', tail @ ..] if !follows_operand && word(tail) > 0 => value(1 + word(tail)),
        [b'0'..=b'9', ..] => value(number(rest)),
        [b'.', b'0'..=b'9', ..] if !follows_operand => value(number(rest)),
        _ if word(rest) > 0 => (word(rest), Some(Token::Word(&rest[..word(rest)]))),
        _ => (1, Some(Token::Sign(&rest[..1]))),
    })
}

fn is_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | 0x80..)
}

fn word(text: &[u8]) -> usize {
    text.iter().take_while(|byte| is_word(byte)).count()
}

fn number(text: &[u8]) -> usize {
    let is_part = |&(at, byte): &(usize, &u8)| {
        is_word(byte) || *byte == b'.' || (matches!(byte, b'+' | b'-') && text[at - 1].eq_ignore_ascii_case(&b'e'))
    };
    text.iter().enumerate().take_while(is_part).count()
}

fn comment(text: &[u8], nests: bool) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        match text.get(at..at + 2)? {
            b"*/" => (depth, at) = (depth - 1, at + 2),
            b"/*" if nests => (depth, at) = (depth + 1, at + 2),
            _ => at += 1,
        }
    }
    Some(at)
}

/// The length of the quoted text that `text` starts with. `None` if it never closes.
fn quoted(text: &[u8], has_escapes: bool) -> Option<usize> {
    let (quote, mut at) = (text[0], 1);
    loop {
        match *text.get(at)? {
            b'\\' if has_escapes => at += 2,
            byte if byte != quote => at += 1,
            _ if text.get(at + 1) == Some(&quote) => at += 2,
            _ => return Some(at + 1),
        }
    }
}

fn find(text: &[u8], wanted: &[u8]) -> Option<usize> {
    text.windows(wanted.len()).position(|window| window == wanted)
}
