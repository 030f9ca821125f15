//! What a fingerprint reads, and by which columns.

use indexmap::IndexSet;

const CATALOGS: [&str; 7] = [
    "pg_",
    "sqlite_",
    "information_schema",
    "schema_migrations",
    "ar_internal_metadata",
    "pragma_",
    "performance_schema",
];
const NO_ALIASES: [&str; 10] = ["WHERE", "ORDER", "GROUP", "LIMIT", "INNER", "LEFT", "JOIN", "ON", "HAVING", "FOR"];

/// A fingerprint's words and signs, without quotes.
pub struct Statement(Vec<String>);

impl Statement {
    pub fn of(fingerprint: &str) -> Self {
        let spaced = ["(", ")", ",", "?"]
            .iter()
            .fold(fingerprint.replace(['"', '`'], ""), |text, sign| text.replace(sign, &format!(" {sign} ")));
        let is_operator = |it: char| "<>=!".contains(it);
        let parts = spaced.split_whitespace().flat_map(|word| {
            let chars: Vec<_> = word.chars().collect();
            chars
                .chunk_by(|one, next| is_operator(*one) == is_operator(*next))
                .map(String::from_iter)
                .collect::<Vec<_>>()
        });
        Self(parts.collect())
    }

    pub fn is_read(&self) -> bool {
        self.is(0, &["SELECT", "WITH"])
            && !self.0.iter().any(|word| ["UPDATE", "INSERT", "DELETE"].iter().any(|it| word.eq_ignore_ascii_case(it)))
    }

    /// Whether it asks about the database itself, as a framework does to learn a table's columns.
    pub fn is_of_schema(&self) -> bool {
        self.is(0, &["PRAGMA", "SHOW", "SET", "DESCRIBE", "CREATE", "ALTER", "DROP"])
            || self.table().is_none_or(|table| CATALOGS.iter().any(|start| table.to_lowercase().starts_with(start)))
    }

    pub fn is_count(&self) -> bool {
        self.is(1, &["COUNT", "SUM", "MAX", "MIN", "AVG"])
    }

    /// Whether it takes the next rows of a long table, as `find_each` does.
    pub fn is_page(&self) -> bool {
        let goes_on = self.compared(&[">", "<"]).any(|column| self.ordered().any(|it| it == column));
        self.has("LIMIT") && (goes_on || self.has("OFFSET"))
    }

    /// The first that it names.
    pub fn table(&self) -> Option<&str> {
        let named = self.before_table();
        // A long list of columns has been cut, and the table's name with it.
        if self.0[..named.unwrap_or(self.0.len())].iter().any(|word| word.contains('…')) {
            return self.0.iter().find_map(|word| Some(word.split_once('.')?.0));
        }
        self.0.get(named? + 1).map(String::as_str)
    }

    /// The columns that pick its rows by one value each, where a batch would give many.
    pub fn keys(&self) -> Vec<&str> {
        let (selects, from) = (self.selects(), self.before_table().unwrap_or(0));
        let is_own = |at: &usize| selects[*at] == selects[from];
        let plain: Vec<_> = self.compared_at(&["=", "IN"]).filter(is_own).map(|at| self.0[at].as_str()).collect();
        let is_primary = |column: &&str| *column == "id" || column.strip_suffix(".id") == self.table();
        if plain.iter().any(is_primary) {
            return vec!["id"];
        }
        // As in `LOWER(title) = LOWER(?)`.
        let is_wrapped = |at: &usize| self.is(at + 1, &[")"]) && self.is(at + 2, &["="]) && self.is(at + 5, &["?"]);
        let wrapped = (from..self.0.len()).filter(|at| is_wrapped(at) && is_own(at)).map(|at| self.0[at].as_str());
        let foreign = plain.iter().copied().filter(|it| it.ends_with("_id"));
        let keys: IndexSet<_> = foreign.chain(wrapped.filter(|it| is_column(it))).map(unqualified).collect();
        if keys.is_empty() { plain.into_iter().take(1).map(unqualified).collect() } else { keys.into_iter().collect() }
    }

    /// For an index on `table`: those that it tests for equality, and then one that it ranges over or sorts by.
    pub fn index_columns(&self, table: &str) -> Vec<&str> {
        let alias =
            (0..self.0.len()).find(|at| self.0[*at] == table).map(|at| at + 1 + usize::from(self.is(at + 1, &["AS"])));
        let alias = alias.filter(|at| !self.is(*at, &NO_ALIASES)).and_then(|at| self.0.get(at));
        let is_own = |column: &&str| {
            column.rsplit_once('.').is_none_or(|(owner, _)| owner == table || Some(owner) == alias.map(String::as_str))
        };
        let joined = (1..self.0.len())
            .filter(|at| self.is(*at, &["="]) && self.0.get(at + 1).is_some_and(|it| it.contains('.')));
        let joined =
            joined.flat_map(|at| [self.0[at - 1].as_str(), &self.0[at + 1]]).filter(|_| self.table() != Some(table));
        let equal = self.compared(&["=", "IN", "IS"]).chain(joined).filter(is_own);
        let last = self.compared(&["<", ">", "<=", ">=", "BETWEEN"]).chain(self.ordered()).find(is_own);
        let columns: IndexSet<_> = equal.chain(last).map(unqualified).collect();
        columns.into_iter().collect()
    }

    fn is(&self, at: usize, words: &[&str]) -> bool {
        self.0.get(at).is_some_and(|word| words.iter().any(|it| word.eq_ignore_ascii_case(it)))
    }

    fn has(&self, word: &str) -> bool {
        (0..self.0.len()).any(|at| self.is(at, &[word]))
    }

    fn before_table(&self) -> Option<usize> {
        (0..self.0.len()).find(|at| self.is(*at, &["FROM", "INTO", "UPDATE"]) && !self.is(at + 1, &["("]))
    }

    /// For each word, where the innermost subquery around it opens, or 0.
    fn selects(&self) -> Vec<usize> {
        let mut open = Vec::new();
        let around = |at: usize| {
            let outer = open.last().copied().unwrap_or(0);
            match self.0[at].as_str() {
                "(" => open.push(if self.is(at + 1, &["SELECT"]) { at + 1 } else { outer }),
                ")" => drop(open.pop()),
                _ => {}
            }
            outer
        };
        (0..self.0.len()).map(around).collect()
    }

    /// The columns that one of these operators compares with a value.
    fn compared(&self, operators: &'static [&str]) -> impl Iterator<Item = &str> {
        self.compared_at(operators).map(|at| self.0[at].as_str())
    }

    fn compared_at(&self, operators: &'static [&str]) -> impl Iterator<Item = usize> {
        let from = (0..self.0.len()).find(|at| self.is(*at, &["WHERE"])).unwrap_or(self.0.len());
        let has_value =
            |at: usize| self.is(at + 1, &["?", "NULL"]) || (self.is(at + 1, &["("]) && self.is(at + 2, &["?"]));
        (from..self.0.len())
            .filter(move |at| self.is(at + 1, operators) && has_value(at + 1) && is_column(&self.0[*at]))
    }

    fn ordered(&self) -> impl Iterator<Item = &str> {
        let at = (0..self.0.len()).rfind(|at| self.is(*at, &["ORDER"]) && !self.is(at + 3, &["("]));
        at.and_then(|at| self.0.get(at + 2)).map(String::as_str).filter(|word| is_column(word)).into_iter()
    }
}

fn is_column(word: &str) -> bool {
    word.starts_with(|first: char| first.is_alphabetic() || first == '_') && !word.eq_ignore_ascii_case("NOT")
}

fn unqualified(column: &str) -> &str {
    column.rsplit('.').next().unwrap_or(column)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_takes_equalities_first_and_then_a_range_or_an_order() {
        let columns = |sql: &str, table| Statement::of(sql).index_columns(table).join(",");
        assert_eq!(columns(r#"SELECT "a".* FROM "a" WHERE "a"."day" > ? AND "a"."shop_id" = ?"#, "a"), "shop_id,day");
        assert_eq!(columns("SELECT * FROM a WHERE kind IN (?) ORDER BY total DESC LIMIT ?", "a"), "kind,total");
        assert_eq!(columns("SELECT * FROM a INNER JOIN b x ON x.a_id = a.id WHERE a.id=?", "b"), "a_id");
        assert_eq!(columns("SELECT * FROM a WHERE lower(name) LIKE ? ORDER BY RANDOM()", "a"), "");
    }

    #[test]
    fn pages_and_schema_queries_are_told_from_a_lookup() {
        let facts = |sql| Some(Statement::of(sql)).map(|it| (it.is_page(), it.is_of_schema(), it.keys().len()));
        assert_eq!(facts("SELECT * FROM a WHERE a.id > ? ORDER BY a.id ASC LIMIT ?"), Some((true, false, 0)));
        assert_eq!(facts("SELECT name FROM sqlite_master WHERE name = ?"), Some((false, true, 1)));
    }

    #[test]
    fn a_key_is_a_column_of_the_statement_itself_and_of_no_subquery() {
        let keys = |sql| Statement::of(sql).keys().join(",");
        assert_eq!(keys("SELECT * FROM a WHERE type = ? AND a.b_id = ? AND c_id IN (?) LIMIT ?"), "b_id,c_id");
        assert_eq!(keys("SELECT * FROM a WHERE (b_id IN (SELECT id FROM b WHERE (user_id = ?))) AND a.id = ?"), "id");
        assert_eq!(keys("SELECT * FROM a WHERE EXISTS (SELECT ? FROM b WHERE b.id = ?) AND (name = ?)"), "name");
        assert_eq!(keys("SELECT * FROM a WHERE a.wiki_id = ? AND (LOWER(title) = LOWER(?))"), "wiki_id,title");
        assert_eq!(keys("SELECT COUNT(*) FROM (SELECT ? FROM a WHERE b_id = ? LIMIT ?) counted"), "b_id");
        assert_eq!(Statement::of("SELECT a.id AS t0_r0, a.na… IN (SELECT id FROM b)").table(), Some("a"));
    }
}
