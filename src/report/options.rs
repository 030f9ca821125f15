//! What the user asked of a report.

use serde::Deserialize;

use crate::analysis::shape::{Shape, Weight};
use crate::model::{Kind, Target};
use crate::{Error, Nanos, Result, words};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Text,
    Brief,
    Markdown,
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
            Kind::Causal => &[Text, Brief, Json, Html, Callgrind, Firefox, Speedscope, Pprof, Folded, Coz],
            Kind::Trace | Kind::Sample => &[Text, Brief, Json, Html, Callgrind, Firefox, Speedscope, Pprof, Folded],
            Kind::Gc => &[Text, Brief, Json, Html, Firefox],
            Kind::Memory => &[Text, Brief, Json, Html, Pprof, Folded],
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum View {
    Flat,
    Callers,
    Tree,
    Source,
    Boot,
    Requests,
    /// `GC::Profiler`'s table.
    Table,
    /// That, and "More detail".
    Detail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sort {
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

impl Quantity {
    pub fn amount(self, weight: Nanos) -> String {
        match self {
            Self::Time => words::duration(weight),
            Self::Objects => words::count(weight.unsigned_abs()),
            Self::Bytes => words::bytes(weight.unsigned_abs()),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub format: Format,
    pub view: Option<View>,
    /// The most rows to show.
    pub limit: Option<usize>,
    /// Text shows paths relative to this folder.
    pub directory: String,
    /// Where the report is asked for.
    #[serde(skip)]
    pub working_directory: String,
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
    pub sort: Option<Sort>,
    /// Keeps only the request, job or example with this id.
    pub request: Option<u32>,
    /// The recording is still being made, by `watch`.
    pub is_live: bool,
    /// A diff's threshold is of the time for each request or job. For a server it is, unless this says no.
    pub per_request: Option<bool>,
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

    /// Whether it asks where a causal recording's time went, and not what would pay.
    pub(super) fn asks_for_samples(&self) -> bool {
        let selects =
            !(self.thread.is_empty() && self.process.is_empty() && self.tag.is_empty() && self.state.is_empty());
        let shapes =
            self.fold || self.idle || self.group_by.is_some() || self.weight != Weight::Wall || self.sort.is_some();
        let is_export = [Format::Callgrind, Format::Speedscope, Format::Pprof, Format::Folded].contains(&self.format);
        selects || shapes || is_export || self.view.is_some() || self.request.is_some()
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
