//! What `tune` found.

use std::io::{Result, Write};

use super::page::{Page, Style};
use crate::analysis::effect::Effect;
use crate::analysis::tune::{Row, Tuning};
use crate::model::{Kind, Point, PointType};
use crate::report::Options;
use crate::words::{self, counted};

pub fn write_tuning(tuning: &Tuning, options: &Options, out: &mut dyn Write) -> Result<()> {
    // A line to paste must not be cut.
    let mut options = options.clone();
    options.width = None;
    let mut page = Page::new(&options, Kind::Causal, out);
    page.line(Style::Strong, "Tuning")?;
    for row in &tuning.variants {
        page.line(Style::Plain, &row.typed.join(" "))?;
        match &row.failure {
            Some(failure) => page.line(Style::Bad, &format!("  failed, and cannot win: {failure}")),
            None => page.line(Style::Plain, &format!("  {}", figures(row, tuning.is_rate))),
        }?;
    }
    page.warnings(&tuning.warnings)?;
    let Some(winner) = tuning.variants.iter().find(|row| tuning.winner.as_ref() == Some(&row.environment)) else {
        return page.heading("No setting is known to be faster than the command as it is.");
    };
    page.heading("Confirmed on fresh runs. To use it:")?;
    winner.typed.iter().try_for_each(|it| page.line(Style::Good, &format!("  export {it}")))
}

fn figures(row: &Row, is_rate: bool) -> String {
    let (cost, rate) = (Point::whole_run(), Point { kind: PointType::Throughput, ..Point::whole_run() });
    let time = if is_rate { ("throughput", &rate, row.time) } else { ("time", &cost, row.time) };
    let figure = |(name, point, effect): (&str, &Point, Option<Effect>)| {
        let Effect { gain, low, high } = effect?;
        let interval = (row.runs > 1).then(|| format!(" {}", words::interval(point, low, high)));
        Some(format!("{name} {}{}", words::change(point, gain), interval.unwrap_or_default()))
    };
    let figures = [time, ("latency", &cost, row.latency), ("peak memory", &cost, row.memory)];
    let runs = counted(row.runs as u64, if row.confirmed { "fresh run" } else { "run" });
    figures.into_iter().filter_map(figure).chain([runs]).collect::<Vec<_>>().join(", ")
}
