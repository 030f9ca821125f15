//! Lines and tables, fitted to the terminal. Everything from a recording is made printable here.

use std::io::{Result, Write};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::Nanos;
use crate::analysis::fixes::Fix;
use crate::analysis::units::Failures;
use crate::model::{Frame, Kind};
use crate::report::findings;
use crate::report::options::{Options, Quantity};
use crate::store::load::Recording;
use crate::words::{self, count, counted, duration, printable};

const DEFAULT_ROWS: usize = 30;
/// Under a numbered item.
pub const INDENT: &str = "      ";

/// The numbers are the terminal's.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain = 0,
    Strong = 1,
    Faint = 2,
    Bad = 31,
    Good = 32,
    Notice = 33,
}

pub struct Page<'a> {
    pub options: &'a Options,
    pub out: &'a mut dyn Write,
    quantity: Quantity,
}

impl<'a> Page<'a> {
    pub fn new(options: &'a Options, kind: Kind, out: &'a mut dyn Write) -> Self {
        Self { options, out, quantity: options.quantity(kind) }
    }

    pub fn rows(&self) -> usize {
        self.options.limit.unwrap_or(DEFAULT_ROWS)
    }

    pub fn amount(&self, weight: Nanos) -> String {
        self.quantity.amount(weight)
    }

    pub fn location(&self, file: &str, line: u32) -> String {
        words::location(file, line, &self.options.directory)
    }

    pub fn method(&self, name: &str, file: Option<&str>, line: u32) -> String {
        match file {
            Some(file) if file.ends_with(name) => name.into(),
            Some(file) if line > 0 => format!("{name}  {}", self.location(file, line)),
            _ => name.into(),
        }
    }

    pub fn frame(&self, frame: &Frame) -> String {
        self.method(&frame.name, Some(&frame.file), frame.line)
    }

    pub fn title(&mut self, what: &str, recording: &Recording, facts: &str) -> Result<()> {
        let command = &recording.header.command;
        self.line(Style::Strong, &if command.is_empty() { what.into() } else { format!("{what} of {command}") })?;
        let processes = Some(recording.pids.len() as u64).filter(|count| *count > 1);
        let processes = processes.map_or_else(String::new, |count| format!(", {}", counted(count, "process")));
        let yjit = recording.yjit.as_ref().map_or_else(String::new, |state| format!(", YJIT {state}"));
        self.paragraph(Style::Plain, "", &format!("{}{processes}, {facts}{yjit}", duration(recording.duration)))?;
        let failures = Failures::of(&recording.profile).filter(Failures::are_many);
        failures.into_iter().try_for_each(|it| self.gap().and_then(|()| self.paragraph(Style::Bad, "", &it.text)))
    }

    pub fn heading(&mut self, text: &str) -> Result<()> {
        self.gap()?;
        self.line(Style::Strong, text)
    }

    pub fn gap(&mut self) -> Result<()> {
        writeln!(self.out)
    }

    /// Cut at the terminal's edge.
    pub fn line(&mut self, style: Style, text: &str) -> Result<()> {
        let mut text = printable(text.trim_end());
        if let Some(width) = self.options.width.filter(|width| text.width() > *width) {
            let mut used = 1;
            let fits = |character: &char| {
                used += character.width().unwrap_or(0);
                used <= width
            };
            text = text.chars().take_while(fits).chain(['…']).collect();
        }
        if self.options.color && style != Style::Plain {
            writeln!(self.out, "\x1b[{}m{text}\x1b[0m", style as u8)
        } else {
            writeln!(self.out, "{text}")
        }
    }

    /// Wrapped at the terminal's edge. `lead` starts the first line, and the rest hang under it.
    pub fn paragraph(&mut self, style: Style, lead: &str, text: &str) -> Result<()> {
        let (mut line, width) = (lead.to_owned(), self.options.width.unwrap_or(usize::MAX));
        let mut used = 0;
        for word in printable(text).split_inclusive(' ') {
            if used > 0 && lead.width() + used + word.trim_end().width() > width {
                self.line(style, &std::mem::replace(&mut line, " ".repeat(lead.width())))?;
                used = 0;
            }
            line += word;
            used += word.width();
        }
        self.line(style, &line)
    }

    /// The last column is text, and the others are numbers.
    pub fn table(&mut self, headings: &[&str], rows: impl IntoIterator<Item = (Style, Vec<String>)>) -> Result<()> {
        let headings = (Style::Faint, headings.iter().map(|heading| (*heading).into()).collect());
        let rows: Vec<(Style, Vec<String>)> = [headings].into_iter().chain(rows).collect();
        let width = |column: usize| rows.iter().filter_map(|row| row.1.get(column)).map(|cell| cell.width()).max();
        let widths: Vec<_> = (0..rows[0].1.len() - 1).filter_map(width).chain([0]).collect();
        for (style, cells) in &rows {
            let padded = cells.iter().zip(&widths).map(|(cell, width)| format!("  {cell:>width$}"));
            self.line(*style, &padded.collect::<String>())?;
        }
        Ok(())
    }

    pub fn left_out(&mut self, all: usize, shown: usize) -> Result<()> {
        match all.saturating_sub(shown) {
            0 => Ok(()),
            rest => self.line(Style::Faint, &format!("  … and {} more (--limit N shows them)", count(rest as u64))),
        }
    }

    pub fn fix(&mut self, rank: usize, fix: &Fix, outcome: &str) -> Result<()> {
        self.paragraph(Style::Good, &format!("  {rank:>2}. "), &format!("{}: {outcome}", findings::action(fix)))?;
        let place = fix.file.as_ref().zip(fix.line).map(|(file, line)| format!("{}: ", self.location(file, line)));
        self.paragraph(Style::Plain, INDENT, &format!("{}{}.", place.unwrap_or_default(), fix.reason))?;
        fix.sketch.iter().try_for_each(|line| self.line(Style::Faint, &format!("{INDENT}| {line}")))?;
        fix.notes.iter().try_for_each(|note| self.paragraph(Style::Plain, INDENT, note))
    }

    pub fn warnings(&mut self, warnings: &[String]) -> Result<()> {
        warnings.iter().try_for_each(|warning| {
            self.gap()?;
            self.paragraph(Style::Notice, "Warning: ", warning)
        })
    }
}

pub fn percent(part: Nanos, whole: Nanos) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}
