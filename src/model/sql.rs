//! A statement without its literals, which is all of it that enters a recording.

mod lexer;
mod statement;

use std::borrow::Cow;

pub use lexer::Dialect;
use lexer::Token;
pub use statement::Statement;

/// Longer fingerprints keep their start and end.
pub const LONGEST_FINGERPRINT: usize = 1000;
/// Stands for a statement whose literals cannot be told from the rest.
pub const UNREADABLE: &str = "(unreadable SQL)";
/// A longer statement is not worth copying to be read later.
const LONGEST_COPIED: usize = 16 << 10;

const VALUES: [&str; 7] = ["NULL", "TRUE", "FALSE", "DEFAULT", "CURRENT_TIMESTAMP", "CURRENT_DATE", "CURRENT_TIME"];
const BEFORE_NAME: [&str; 7] = ["FROM", "JOIN", "INTO", "UPDATE", "TABLE", "AS", "INDEX"];
/// After these, a sign belongs to a number.
const BEFORE_VALUE: [&str; 12] =
    ["SELECT", "WHERE", "AND", "OR", "NOT", "BETWEEN", "THEN", "ELSE", "WHEN", "LIMIT", "OFFSET", "LIKE"];
/// What follows these is a value even if it is written as a name: a schema, a role, a password or a channel.
const SETTINGS: [&str; 11] =
    ["SET", "USE", "PRAGMA", "NOTIFY", "LISTEN", "UNLISTEN", "SAVEPOINT", "RELEASE", "DEALLOCATE", "GRANT", "REVOKE"];

/// The statement itself or, if it is long, its fingerprint, which is its own fingerprint too.
pub fn abridged(sql: &[u8], dialect: Dialect) -> Cow<'_, [u8]> {
    if sql.len() <= LONGEST_COPIED { sql.into() } else { whole(sql, dialect).into_bytes().into() }
}

/// Drops comments, puts `?` for each value and parameter, and folds lists of them.
pub fn fingerprint(sql: &[u8], dialect: Dialect) -> String {
    let mut text = whole(sql, dialect);
    if text.len() > LONGEST_FINGERPRINT {
        let boundary = |from: usize| (from..).find(|at| text.is_char_boundary(*at)).unwrap_or(from);
        text.replace_range(boundary(LONGEST_FINGERPRINT / 2)..boundary(text.len() - LONGEST_FINGERPRINT / 2), "…");
    }
    text
}

/// Whether it only begins or ends a transaction, or a part of one.
pub fn is_transaction(fingerprint: &str) -> bool {
    let first = fingerprint.split(' ').next().unwrap_or_default().as_bytes();
    is_among(first, &["BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE", "START", "END"])
}

fn whole(sql: &[u8], dialect: Dialect) -> String {
    let Some(tokens) = lexer::tokens(sql, dialect) else { return UNREADABLE.into() };
    let is_setting = tokens.first().is_some_and(|(_, first)| first.is_word(&SETTINGS));
    let (mut out, mut place) = (Vec::new(), Place::default());
    for (at, &(is_spaced, token)) in tokens.iter().enumerate() {
        let next = tokens.get(at + 1).map(|it| it.1);
        out.extend((is_spaced && !out.is_empty() && !out.ends_with(b" ")).then_some(b' '));
        let expects_value = place.last.is_none_or(|it| it.is_word(&BEFORE_VALUE) || it.is_operator());
        if matches!(token, Token::Sign(b"-" | b"+")) && expects_value && next == Some(Token::Value) {
            continue;
        }
        let is_value = match token {
            Token::Value => true,
            Token::Word(_) if is_setting => place.follows(&["=", "TO", "USE"]) || out.trim_ascii_end().ends_with(b"?,"),
            Token::Word(_) => {
                token.is_word(&VALUES)
                    && (place.last.is_some_and(Token::is_operator) || place.follows(&["THEN", "ELSE"]))
            }
            Token::Quoted([b'"', ..]) if !is_setting => dialect.may_quote_strings() && !place.takes_only_names(next),
            Token::Quoted(_) => is_setting,
            Token::Sign(_) => false,
        };
        let token = if is_value { Token::Value } else { token };
        out.extend_from_slice(token.text());
        fold_list(&mut out);
        place.pass(token);
    }
    String::from_utf8_lossy(&out).into_owned()
}

/// Where in a statement the next token is.
#[derive(Default)]
struct Place<'a> {
    last: Option<Token<'a>>,
    before_last: Option<Token<'a>>,
    /// The last of `CLAUSES`, and how many brackets have been opened since.
    clause: Option<Token<'a>>,
    depth: i32,
}

impl<'a> Place<'a> {
    const CLAUSES: [&'static str; 8] = ["INTO", "RETURNING", "SET", "VALUES", "SELECT", "WHERE", "DEFAULT", "ON"];

    fn pass(&mut self, token: Token<'a>) {
        self.depth += i32::from(token == Token::Sign(b"(")) - i32::from(token == Token::Sign(b")"));
        if token.is_word(&Self::CLAUSES) {
            (self.clause, self.depth) = (Some(token), 0);
        }
        self.before_last = self.last.replace(token);
    }

    fn follows(&self, texts: &[&str]) -> bool {
        self.last.is_some_and(|it| is_among(it.text(), texts))
    }

    /// Whether what stands here, before `next`, cannot be a string.
    fn takes_only_names(&self, next: Option<Token>) -> bool {
        let is_in = |clause| self.clause.is_some_and(|it| it.is_word(&[clause]));
        let is_compared = self.before_last.is_some_and(|it| it.is_word(&["DISTINCT"]));
        self.follows(&["."])
            || next == Some(Token::Sign(b"."))
            || (self.follows(&BEFORE_NAME) && !is_compared)
            || (is_in("INTO") && self.follows(&["(", ","]))
            || (self.depth == 0 && (is_in("SET") || is_in("RETURNING")) && self.follows(&["SET", "RETURNING", ","]))
    }
}

fn is_among(word: &[u8], words: &[&str]) -> bool {
    words.iter().any(|it| word.eq_ignore_ascii_case(it.as_bytes()))
}

impl Token<'_> {
    fn is_word(self, words: &[&str]) -> bool {
        matches!(self, Self::Word(word) if is_among(word, words))
    }

    /// Whether what follows it begins a new operand.
    fn is_operator(self) -> bool {
        matches!(self, Self::Sign(sign) if !matches!(sign, b")" | b"]" | b"."))
    }
}

/// A statement is the same one however many values or rows it lists.
fn fold_list(out: &mut Vec<u8>) {
    let folds: [(&[u8], usize); 6] =
        [(b"?, ?", 3), (b"?,?", 2), (b"(?), (?)", 5), (b"(?),(?)", 4), (b"? ?", 2), (b"?(?)", 3)];
    if let Some((_, extra)) = folds.iter().find(|(ending, _)| out.ends_with(ending)) {
        out.truncate(out.len() - extra);
    } else if out.ends_with(b")") {
        fold_row(out);
    }
}

/// Rows with more than plain values in them, as `(?, now())`, fold when they are alike.
fn fold_row(out: &mut Vec<u8>) {
    const LONGEST_ROW: usize = 4096;
    let mut depth = 0;
    let opens = |byte: &u8| {
        depth += i32::from(*byte == b')') - i32::from(*byte == b'(');
        depth == 0
    };
    let Some(length) = out.iter().rev().take(LONGEST_ROW).position(opens) else { return };
    let (before, row) = out.split_at(out.len() - length - 1);
    let kept = before.trim_ascii_end().strip_suffix(b",").filter(|it| it.ends_with(row) && row.contains(&b'?'));
    if let Some(kept) = kept.map(<[u8]>::len) {
        out.truncate(kept);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Dialect::{MySql, Postgres, Sqlite, Unknown};
    use super::*;

    #[test]
    fn one_statement_has_one_readable_name_whatever_its_values() {
        let cases = [
            (
                Postgres,
                r#"SELECT "t0".* FROM t1  WHERE a = 'it''s' AND "b" IN (1, 2.5e-3, $3) /* user:7 */"#,
                r#"SELECT "t0".* FROM t1 WHERE a = ? AND "b" IN (?)"#,
            ),
            (
                Postgres,
                "INSERT INTO a VALUES (1, 'x'), (NULL, E'\\'y'), (TRUE, $t$ $ $t$) -- z",
                "INSERT INTO a VALUES (?)",
            ),
            (
                Postgres,
                "INSERT INTO a VALUES (1, now()), (-2, now()), (DEFAULT, now())",
                "INSERT INTO a VALUES (?, now())",
            ),
            (
                Postgres,
                "SELECT a - 1 WHERE b IN (1, -2, +3, .4) AND c IS NULL AND d IS NOT NULL",
                "SELECT a - ? WHERE b IN (?) AND c IS NULL AND d IS NOT NULL",
            ),
            (Postgres, "SELECT 1 /* x /* y */ ann@example.com */", "SELECT ?"),
            (Postgres, r#"SET search_path TO "acme", globex"#, "SET search_path TO ?"),
            (
                Postgres,
                "UPDATE a SET b = NULL, c = CURRENT_TIMESTAMP(6) WHERE d::text = 'x'",
                "UPDATE a SET b = ?, c = ? WHERE d::text = ?",
            ),
            (Postgres, "SELECT 'open", UNREADABLE),
            (
                MySql,
                r#"SELECT `a` WHERE b = "x" OR c = 'y\'z' OR d = 5--1 # note"#,
                "SELECT `a` WHERE b = ? OR c = ? OR d = ?-?",
            ),
            (
                Sqlite,
                r#"SELECT COUNT(*) FROM "people" WHERE ("people"."email" = "ann@example.com")"#,
                r#"SELECT COUNT(*) FROM "people" WHERE ("people"."email" = ?)"#,
            ),
            (
                Sqlite,
                r#"INSERT INTO "a" ("b", "c") VALUES ("x", :name) RETURNING "id""#,
                r#"INSERT INTO "a" ("b", "c") VALUES (?) RETURNING "id""#,
            ),
            (Sqlite, r#"UPDATE "a" SET "b" = "x", "c" = ?2"#, r#"UPDATE "a" SET "b" = ?, "c" = ?"#),
        ];
        for (dialect, sql, expected) in cases {
            assert_eq!(fingerprint(sql.as_bytes(), dialect), expected);
            assert_eq!(fingerprint(expected.as_bytes(), dialect), expected);
        }
    }

    #[test]
    fn a_long_statement_is_abridged_to_the_same_name() {
        let sql = format!("INSERT INTO a VALUES {}(1, 'x')", "(1, 'x'), ".repeat(50_000));
        assert_eq!(&*abridged(sql.as_bytes(), Postgres), b"INSERT INTO a VALUES (?)");
    }

    /// Each way that the dialect has of writing `value`.
    fn spellings(value: &str, dialect: Dialect) -> Vec<String> {
        let escaped = |quote: &str| value.replace('\\', "\\\\").replace(quote, &format!("\\{quote}"));
        let (plain, doubled) = (value.replace('\'', "''"), value.replace('"', "\"\""));
        let remark = value.replace(['*', '/'], "");
        let mut all = vec![format!("1 /* {remark} */"), format!("1 -- {value}\n")];
        all.extend(match dialect {
            Postgres => vec![
                format!("'{plain}'"),
                format!("E'{}'", escaped("'")),
                format!("U&'{plain}'"),
                format!("$tag${value}$tag$"),
                format!("1 /* /* */ {remark} */"),
            ],
            MySql => {
                vec![format!("'{}'", escaped("'")), format!("_utf8\"{}\"", escaped("\"")), format!("1 # {value}\n")]
            }
            Sqlite => vec![format!("'{plain}'"), format!("\"{doubled}\"")],
            Unknown => vec![format!("'{plain}'"), format!("'{}'", escaped("'")), format!("\"{doubled}\"")],
        });
        all
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn no_literal_shows_in_any_dialect_or_place(before in "[ -~]{0,6}", after in "[ -~]{0,6}", number in 770_000..779_999) {
            let places = [
                "SELECT a FROM t WHERE b = {} AND c = {}", "SELECT {}, f({})", "INSERT INTO t (a) VALUES ({}), ({})",
                "INSERT INTO t SELECT {}, {}", "UPDATE t SET a = {}, b = {} || c", "SELECT a WHERE b IN ({}, {})",
                "SELECT a WHERE {} = b OR c LIKE {}", "SELECT CASE WHEN a THEN {} ELSE {} END", "SET a = {}",
                "SELECT a FROM t JOIN u ON {} = b", "ALTER TABLE t ADD a DEFAULT {}", "SELECT a WHERE b IS DISTINCT FROM {}",
                "SELECT f(a, {} = b)",
            ];
            for dialect in [Postgres, MySql, Sqlite, Unknown] {
                let values = spellings(&format!("{before}marmot{after}"), dialect).into_iter().chain([format!("-{number}.5e{number}")]);
                for sql in values.flat_map(|value| places.map(|place| place.replace("{}", &value))) {
                    let name = fingerprint(sql.as_bytes(), dialect);
                    prop_assert!(!name.contains("marmot") && !name.contains("77"), "{:?}: {} gave {}", dialect, sql, name);
                }
            }
        }

        #[test]
        fn any_bytes_give_a_bounded_fingerprint(bytes in proptest::collection::vec(any::<u8>(), 0..3000)) {
            prop_assert!(fingerprint(&bytes, Unknown).len() <= LONGEST_FINGERPRINT + 8);
        }
    }
}
