//! A statement without its literals, which is all of it that enters a recording.

/// Longer fingerprints keep their start and end.
pub const LONGEST_FINGERPRINT: usize = 1000;
/// Stands for a statement whose literals cannot be told from the rest.
pub const UNREADABLE: &str = "(unreadable SQL)";

/// Whether `"a"` is a string and a backslash escapes, as in MySQL, or neither.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Standard,
    MySql,
}

/// Drops comments, puts `?` for each string, number and parameter, and folds lists of them.
pub fn fingerprint(sql: &[u8], dialect: Dialect) -> String {
    let Some(bytes) = strip(sql, dialect) else { return UNREADABLE.into() };
    let mut text = String::from_utf8_lossy(bytes.trim_ascii()).into_owned();
    if text.len() > LONGEST_FINGERPRINT {
        let boundary = |from: usize| (from..).find(|at| text.is_char_boundary(*at)).unwrap_or(from);
        text.replace_range(boundary(LONGEST_FINGERPRINT / 2)..boundary(text.len() - LONGEST_FINGERPRINT / 2), "…");
    }
    text
}

fn strip(mut rest: &[u8], dialect: Dialect) -> Option<Vec<u8>> {
    let (mut out, is_mysql) = (Vec::with_capacity(rest.len()), dialect == Dialect::MySql);
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | 0x80..);
    while let Some(&first) = rest.first() {
        let word = rest.iter().take_while(|byte| is_word(byte)).count();
        let (length, replacement): (usize, Option<u8>) = match rest {
            [b'-', b'-', ..] => (find(rest, b"\n").unwrap_or(rest.len()), Some(b' ')),
            [b'#', ..] if is_mysql => (find(rest, b"\n").unwrap_or(rest.len()), Some(b' ')),
            [b'/', b'*', tail @ ..] => (find(tail, b"*/")? + 4, Some(b' ')),
            [b'\'', ..] => (quoted(rest, is_mysql)?, Some(b'?')),
            [b'"', ..] if is_mysql => (quoted(rest, true)?, Some(b'?')),
            [b'"' | b'`', ..] => (quoted(rest, false)?, None),
            [b'e' | b'E', b'\'', ..] => (1 + quoted(&rest[1..], true)?, Some(b'?')),
            [b'x' | b'X' | b'b' | b'B' | b'n' | b'N', b'\'', ..] => (1 + quoted(&rest[1..], is_mysql)?, Some(b'?')),
            [b'$', tail @ ..] => {
                let tag = tail.iter().take_while(|byte| is_word(byte)).count();
                match tail.get(tag) {
                    Some(b'$') => (2 * (tag + 2) + find(&rest[tag + 2..], &rest[..tag + 2])?, Some(b'?')),
                    _ => (tag + 1, Some(b'?')),
                }
            }
            [b'0'..=b'9', ..] => (rest.iter().take_while(|byte| is_word(byte) || **byte == b'.').count(), Some(b'?')),
            _ if first.is_ascii_whitespace() => (1, Some(b' ')),
            _ if [&b"true"[..], b"false"].iter().any(|it| rest[..word].eq_ignore_ascii_case(it)) => (word, Some(b'?')),
            _ => (word.max(1), None),
        };
        match replacement {
            Some(b' ') if out.ends_with(b" ") => {}
            Some(byte) => out.push(byte),
            None => out.extend_from_slice(&rest[..length]),
        }
        if matches!(out.last(), Some(b'?' | b')')) {
            fold_list(&mut out);
        }
        rest = &rest[length..];
    }
    Some(out)
}

/// A statement is the same one however many values or rows it lists.
fn fold_list(out: &mut Vec<u8>) {
    let folds: [(&[u8], usize); 4] = [(b"?, ?", 3), (b"?,?", 2), (b"(?), (?)", 5), (b"(?),(?)", 4)];
    if let Some((_, extra)) = folds.iter().find(|(ending, _)| out.ends_with(ending)) {
        out.truncate(out.len() - extra);
    }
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn literals_comments_and_lists_go() {
        let cases = [
            (
                r#"SELECT "t0".* FROM t1  WHERE a = 'it''s' AND b IN (1, 2.5e3, $3) /* user:7 */"#,
                r#"SELECT "t0".* FROM t1 WHERE a = ? AND b IN (?)"#,
            ),
            ("INSERT INTO a VALUES (1, 'x'), (2, E'\\'y'), (TRUE, $t$ $ $t$) -- z", "INSERT INTO a VALUES (?)"),
            ("SELECT 'open", UNREADABLE),
        ];
        for (sql, expected) in cases {
            assert_eq!(fingerprint(sql.as_bytes(), Dialect::Standard), expected);
        }
        assert_eq!(
            fingerprint(br#"SELECT `a` WHERE b = "x" OR c = 'y\'z'"#, Dialect::MySql),
            "SELECT `a` WHERE b = ? OR c = ?"
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn no_quoted_value_shows(value in "[ -~]*") {
            let standard = format!("SELECT a WHERE b = '{}' LIMIT 1", value.replace('\'', "''"));
            prop_assert_eq!(fingerprint(standard.as_bytes(), Dialect::Standard), "SELECT a WHERE b = ? LIMIT ?");
            let mysql = format!("SELECT a WHERE b = '{}'", value.replace('\\', "\\\\").replace('\'', "\\'"));
            prop_assert_eq!(fingerprint(mysql.as_bytes(), Dialect::MySql), "SELECT a WHERE b = ?");
        }

        #[test]
        fn any_bytes_give_a_bounded_fingerprint(bytes in proptest::collection::vec(any::<u8>(), 0..3000)) {
            prop_assert!(fingerprint(&bytes, Dialect::Standard).len() <= LONGEST_FINGERPRINT + 8);
        }
    }
}
