//! What changed between two variants of a command.

use std::io::{Result, Write};

use super::page::{Page, Style};
use crate::model::Kind;
use crate::report::Options;
use crate::report::comparison::{Document, Tone};

pub fn write_comparison(document: &Document, options: &Options, out: &mut dyn Write) -> Result<()> {
    let mut page = Page::new(options, Kind::Causal, out);
    let style = |tone| match tone {
        Tone::Better => Style::Good,
        Tone::Neutral => Style::Plain,
        Tone::Worse => Style::Bad,
    };
    page.line(Style::Strong, &document.title)?;
    for (tone, text) in [&document.answer].into_iter().chain(&document.gates) {
        page.paragraph(style(*tone), "", text)?;
    }
    page.paragraph(Style::Faint, "", &document.method)?;
    for table in &document.tables {
        page.heading(&table.title)?;
        page.table(&table.headings, table.rows.iter().map(|(tone, cells)| (style(*tone), cells.clone())))?;
    }
    page.warnings(document.warnings)
}
