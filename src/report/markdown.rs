//! A comparison as a comment for a pull request.

use std::io::{Result, Write};

use super::comparison::{Document, Table, Tone};
use crate::words::printable;

/// By which a job finds its earlier comment.
const MARK: &str = "<!-- corkscrews compare -->";

pub fn write(document: &Document, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "{MARK}\n### {}\n\n**{}**\n", escape(&document.title), escape(&document.answer.1))?;
    for (tone, text) in &document.gates {
        writeln!(out, "{}\n", stress(*tone == Tone::Worse, escape(text)))?;
    }
    document.warnings.iter().try_for_each(|text| writeln!(out, "> **Warning:** {}\n", escape(text)))?;
    document.tables.iter().try_for_each(|it| table(it, out))?;
    writeln!(out, "{}", escape(&document.method))
}

fn table(table: &Table, out: &mut dyn Write) -> Result<()> {
    let Some((name, figures)) = table.headings.split_last() else { return Ok(()) };
    let (title, rule) = (escape(&table.title), "--:|".repeat(figures.len()));
    writeln!(out, "#### {title}\n\n| {name} | {} |\n|:--|{rule}", figures.join(" | "))?;
    for (tone, cells) in &table.rows {
        let Some((name, figures)) = cells.split_last() else { continue };
        let name = if table.names_code { format!("<code>{}</code>", escape(name)) } else { escape(name) };
        let figures: Vec<_> = figures.iter().map(|it| stress(*tone != Tone::Neutral, escape(it))).collect();
        writeln!(out, "| {name} | {} |", figures.join(" | "))?;
    }
    writeln!(out)
}

fn stress(is_stressed: bool, text: String) -> String {
    if is_stressed { format!("**{text}**") } else { text }
}

/// So that it is no markup, link or mention. A site finds those last two in the rendered text, so they get an unseen break.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable(text).chars() {
        match character {
            '&' | '<' | '>' | '|' | '\\' => escaped += &format!("&#{};", u32::from(character)),
            '`' | '*' | '_' | '[' | ']' | '~' | '$' => escaped.extend(['\\', character]),
            '@' => escaped += "@&#8203;",
            _ => escaped.push(character),
        }
    }
    escaped.replace("://", ":&#8203;//").replace("www.", "www&#8203;.")
}

#[test]
fn a_name_stays_text() {
    assert_eq!(escape("A#| <b>*x* @me\n"), "A#&#124; &#60;b&#62;\\*x\\* @&#8203;me&#92;n");
    assert_eq!(escape("[a](http://b)"), "\\[a\\](http:&#8203;//b)");
}
