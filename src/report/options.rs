//! What the user asked of a report.

use serde::Deserialize;

use crate::analysis::shape::{Shape, Weight};
use crate::model::{Kind, Target};
use crate::{Error, Nanos, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Text,
    Json,
    Html,
    Callgrind,
    Firefox,
    Speedscope,
    Pprof,
    Folded,
    Coz,
}

impl Format {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn all_for(kind: Kind) -> &'static [Self] {
        use Format::*;
        match kind {
            Kind::Causal => &[Text, Json, Html, Firefox, Coz],
            Kind::Trace | Kind::Sample => &[Text, Json, Html, Callgrind, Firefox, Speedscope, Pprof, Folded],
            Kind::Gc => &[Text, Json, Html, Firefox],
            Kind::Memory => &[Text, Json, Html, Pprof, Folded],
        }
    }

    pub(super) fn check(self, fitting: &[Self], what: &str) -> Result<()> {
        let names: Vec<_> = fitting.iter().map(|format| format.name()).collect();
        let refusal =
            || Error::Usage(format!("the {} format does not fit {what}: use {}", self.name(), names.join(", ")));
        fitting.contains(&self).then_some(()).ok_or_else(refusal)
    }
}

/// Which text to show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum View {
    #[default]
    Flat,
    Callers,
    Tree,
    Source,
    /// `GC::Profiler`'s table.
    Table,
    /// That, and "More detail".
    Detail,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sort {
    #[default]
    #[serde(rename = "self")]
    Own,
    Total,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceShown {
    None,
    /// Those that took time.
    Lines,
    /// From the disk, where the file is as it was.
    Whole,
}

/// What a report's weights are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Quantity {
    Time,
    Objects,
    Bytes,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub format: Format,
    pub view: View,
    /// The most rows to show.
    pub limit: Option<usize>,
    /// Text shows paths relative to this folder.
    pub directory: String,
    /// Text is cut to this many columns.
    pub width: Option<usize>,
    pub color: bool,
    pub from: Nanos,
    pub to: Option<Nanos>,
    pub(super) fold: bool,
    focus: Vec<String>,
    hide: Vec<String>,
    thread: Vec<String>,
    process: Vec<u32>,
    tag: Vec<(String, String)>,
    state: Vec<String>,
    pub(super) group_by: Option<String>,
    pub weight: Weight,
    pub(super) idle: bool,
    pub net: bool,
    pub sort: Sort,
    /// A diff's threshold is of the time for each request or job.
    pub per_request: bool,
    /// How much of the application's source to show, if not as the format does by itself.
    pub source: Option<SourceShown>,
    /// What to ask a causal recording about, in place of all that it can answer.
    pub targets: Vec<Target>,
    pub speedups: Vec<u8>,
}

impl Options {
    pub(super) fn shape(&self) -> Shape {
        let Self { fold, focus, hide, thread, process, tag, state, group_by, weight, idle, net, .. } = self.clone();
        let (threads, pids, tags, states) = (thread, process, tag, state);
        Shape {
            fold,
            focus,
            hide,
            threads,
            pids,
            tags,
            states,
            group_by,
            weight,
            keeps_idle: idle,
            keeps_idle_stacks: false,
            net,
        }
    }

    /// The filters that a page cannot take back, as they were typed.
    pub(super) fn fixed_filters(&self) -> Vec<String> {
        let seconds = |time: Nanos| (time as f64 / crate::SECOND as f64).to_string();
        let flags = [
            ("focus", self.focus.clone()),
            ("hide", self.hide.clone()),
            ("thread", self.thread.clone()),
            ("process", self.process.iter().map(u32::to_string).collect()),
            ("tag", self.tag.iter().map(|(key, value)| format!("{key}={value}")).collect()),
            ("state", self.state.clone()),
            ("group-by", self.group_by.iter().cloned().collect()),
            ("from", (self.from > 0).then(|| seconds(self.from)).into_iter().collect()),
            ("to", self.to.map(seconds).into_iter().collect()),
        ];
        let typed = flags
            .into_iter()
            .flat_map(|(flag, values)| values.into_iter().map(move |value| format!("--{flag} {value}")));
        typed.chain(self.net.then(|| "--net".into())).collect()
    }

    pub(super) fn quantity(&self, kind: Kind) -> Quantity {
        match kind {
            _ if self.counts_objects() => Quantity::Objects,
            Kind::Memory => Quantity::Bytes,
            _ => Quantity::Time,
        }
    }

    pub(super) fn counts_objects(&self) -> bool {
        self.weight == Weight::Allocations
    }

    /// What weights measure, as one word.
    pub(super) fn measure(&self, clock: crate::model::Clock) -> String {
        match self.weight {
            Weight::Wall => format!("{}_time", clock.name()),
            Weight::Cpu => "cpu_time".into(),
            Weight::Allocations => "allocations".into(),
        }
    }
}
