//! Waits, collections and experiments, as intervals on the timeline.

use std::io::{Result, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::{OTHER, Repeat, milliseconds, table};
use crate::Nanos;
use crate::model::{Sample, State};
use crate::report::Report;
use crate::report::interner::Interner;
use crate::store::load::Recording;

const INTERVAL: u8 = 1;

#[derive(Serialize)]
struct Details {
    #[serde(rename = "type")]
    schema: &'static str,
    text: String,
}

#[derive(Default)]
pub struct Markers {
    names: Vec<&'static str>,
    starts: Vec<f64>,
    ends: Vec<f64>,
    categories: Vec<u8>,
    details: Vec<Option<Details>>,
}

pub fn schema() -> Value {
    json!([{
        "name": "Corkscrews", "display": ["marker-chart", "marker-table", "timeline-overview"],
        "chartLabel": "{marker.data.text}", "tableLabel": "{marker.data.text}",
        "data": [{"key": "text", "label": "Details", "format": "string", "searchable": true}],
    }])
}

impl Markers {
    pub fn of_states(report: &Report, samples: &[&Sample]) -> Self {
        let mut markers = Self::default();
        let runs = samples.chunk_by(|one, next| one.state == next.state && next.at - next.weight <= one.at);
        for run in runs.filter(|run| run[0].state != State::Running && !report.options.counts_objects()) {
            let (first, last) = (run[0], run[run.len() - 1]);
            markers.add(first.state.label(), first.state as u8, (first.at - first.weight).max(0), last.at, None);
        }
        markers
    }

    pub fn of_recording(recording: &Recording) -> Self {
        let mut markers = Self::default();
        for (pid, it) in &recording.collections {
            let name = if it.major.is_some() { "Major GC" } else { "Minor GC" };
            let text = format!("{} in process {pid}, over {} pauses", it.trigger.name(), it.pauses);
            markers.add(name, State::Collecting as u8, it.at, it.at + it.time(), Some(text));
        }
        for trial in &recording.trials {
            let text = trial.target.as_ref().map(|target| format!("{}% less at {}", trial.speedup, target.label()));
            let name = if text.is_some() { "Experiment" } else { "Baseline" };
            markers.add(name, OTHER, trial.started, trial.ended, text);
        }
        markers
    }

    fn add(&mut self, name: &'static str, category: u8, start: Nanos, end: Nanos, text: Option<String>) {
        self.names.push(name);
        self.categories.push(category);
        self.starts.push(milliseconds(start));
        self.ends.push(milliseconds(end.max(start)));
        self.details.push(text.map(|text| Details { schema: "Corkscrews", text }));
    }

    pub fn write(self, strings: &mut Interner<&str>, out: &mut dyn Write) -> Result<()> {
        let names: Vec<_> = self.names.iter().map(|name| strings.number(name)).collect();
        table!(out, "markers", names.len(), {
            "name": names, "startTime": self.starts, "endTime": self.ends, "category": self.categories,
            "data": self.details, "phase": Repeat(INTERVAL, self.starts.len()),
        });
        Ok(())
    }
}
