//! A recording, narrowed and reshaped as the options ask, which every format starts from.

use super::findings;
use super::options::{Format, Options, Sort, SourceShown, View};
use crate::analysis::causal::Causal;
use crate::analysis::plan::{Grid, Plan};
use crate::analysis::requests::{Request, Requests};
use crate::analysis::shape::{Question, Shape, Weight};
use crate::analysis::summary::Summary;
use crate::analysis::tree::Tree;
use crate::analysis::units::Failures;
use crate::analysis::{requests, unrecorded};
use crate::model::source::ReadSource;
use crate::model::{Kind, Point, Sample};
use crate::store::load::Recording;
use crate::{Error, Nanos, Result};

/// A recording, shaped as the options ask.
pub struct Report<'a> {
    pub recording: Recording,
    /// Time that was set aside. Timelines still show it.
    pub(super) idle: Vec<Sample>,
    pub(super) question: Question,
    pub(super) requests: Requests,
    /// The one that was asked for.
    pub(super) request: Option<Request>,
    pub(super) options: &'a Options,
}

impl Options {
    /// From outside the recorded program's folder, its own paths are shortened as they would be inside.
    pub fn for_reading(&self, Recording { header, .. }: &Recording) -> Self {
        let is_near =
            header.directory.is_empty() || std::path::Path::new(&self.directory).starts_with(&header.directory);
        let mut options = self.clone();
        options.working_directory.clone_from(&self.directory);
        options.directory.clone_from(if is_near { &self.directory } else { &header.directory });
        options
    }

    /// Only the terminal's view of the source shows more than the lines that took time, unless asked.
    pub fn choose_source(&self, recording: &mut Recording, read: ReadSource) {
        let is_annotated = (self.format, self.view) == (Format::Text, Some(View::Source));
        match self.source.unwrap_or(if is_annotated { SourceShown::Whole } else { SourceShown::Lines }) {
            SourceShown::None => recording.sources.clear(),
            SourceShown::Lines => recording.narrow_sources(),
            SourceShown::Whole => recording.complete_sources(read),
        }
    }

    /// A causal recording is a sampled one too.
    fn choose_kind(&self, recording: &mut Recording) -> Result<()> {
        if recording.header.kind != Kind::Causal || !self.asks_for_samples() {
            return Ok(());
        }
        if !self.targets.is_empty() || !self.speedups.is_empty() || self.format == Format::Coz {
            return Err(Error::Usage(
                "a gain is that of the whole program, so a target takes no view, filter or export of samples".into(),
            ));
        }
        recording.header.kind = Kind::Sample;
        Ok(())
    }

    fn choose_request(&self, recording: &mut Recording) -> Result<Option<Request>> {
        let Some(id) = self.request else { return Ok(None) };
        if recording.header.kind != Kind::Sample {
            return Err(Error::Usage("--request needs a recording made by sample, run or watch".into()));
        }
        let unit = requests::find(recording, id)?.clone();
        let request = Request::of(recording, &unit);
        requests::keep_only(recording, unit);
        Ok(Some(request))
    }

    /// An empty recording, ready to have files appended for a report with these options.
    pub fn recording(&self) -> Recording {
        let mut recording = Recording::new(self.from..self.to.unwrap_or(Nanos::MAX));
        recording.is_growing = self.is_live;
        recording.splits_time = self.format == Format::Html;
        recording
    }
}

impl<'a> Report<'a> {
    pub fn new(mut recording: Recording, options: &'a Options) -> Result<Self> {
        options.choose_kind(&mut recording)?;
        let shape = options.shape();
        shape.refuse_misfits(&recording)?;
        // A page does these itself, so that its reader can undo them.
        let for_page =
            Shape { fold: false, weight: Weight::Wall, keeps_idle: false, keeps_idle_stacks: true, ..shape.clone() };
        let is_page = options.format == Format::Html && recording.header.kind != Kind::Gc;
        Self::shaped(recording, options, if is_page { &for_page } else { &shape })
    }

    pub fn for_diff(mut recording: Recording, options: &'a Options) -> Result<Self> {
        options.choose_kind(&mut recording)?;
        Self::shaped(recording, options, &options.shape())
    }

    fn shaped(mut recording: Recording, options: &'a Options, shape: &Shape) -> Result<Self> {
        let request = options.choose_request(&mut recording)?;
        let (kind, profile) = (recording.header.kind, &recording.profile);
        let lack = match kind {
            _ if request.is_some() => None,
            _ if recording.pids.is_empty() => {
                Some("No Ruby process was recorded. Does the command start Ruby, and keep RUBYOPT?")
            }
            Kind::Trace | Kind::Sample if profile.samples.is_empty() && (options.from > 0 || options.to.is_some()) => {
                Some("Nothing was recorded between those times.")
            }
            Kind::Trace if profile.samples.is_empty() => Some("No call was recorded."),
            Kind::Sample if profile.samples.is_empty() => Some("No sample was recorded: the run was too short."),
            Kind::Sample if options.counts_objects() && profile.allocations.is_empty() => {
                Some("No allocation was recorded. Record with --allocations N.")
            }
            Kind::Gc if recording.collections.is_empty() => Some("No collection was recorded."),
            _ => None,
        };
        let failures = Failures::of(profile).map(|it| it.text);
        let unrecorded = unrecorded::warning(&recording);
        lack.into_iter().chain(failures.as_deref()).chain(unrecorded.as_deref()).for_each(|text| recording.warn(text));
        let requests = Self::requests(&mut recording, options, shape)?;
        let idle = shape.apply(&mut recording)?;
        let question = Question::new(shape, options.targets.clone(), options.speedups.clone())?;
        if question.is_asked() && kind != Kind::Causal {
            return Err(Error::Usage(format!(
                "a {} recording has no targets to ask about: make one with corkscrews run",
                kind.name()
            )));
        }
        Ok(Self { question, requests, request, recording, idle, options })
    }

    /// The units come back, since they tell what is idle.
    fn requests(recording: &mut Recording, options: &Options, shape: &Shape) -> Result<Requests> {
        let all = recording.profile.units.clone();
        shape.select_units(&mut recording.profile)?;
        let requests = Requests::of(recording, options.limit);
        recording.profile.units = all;
        Ok(requests)
    }

    pub(super) fn summary<'b>(&'b self, tree: &Tree<'b>) -> Summary<'b> {
        let mut summary = Summary::of(&self.recording, tree, &self.idle);
        self.options.group_by.iter().for_each(|_| summary.add_groups(tree));
        if self.options.sort == Some(Sort::Total) {
            summary.sort_by_total();
        }
        summary
    }

    pub(super) fn causal(&self) -> Result<Causal> {
        let mut causal = Causal::of(&self.recording, &self.question)?;
        let has_pool =
            self.recording.is_server || causal.points.last().is_some_and(|it| it.point != Point::whole_run());
        if let Some(gvl) = causal.gvl.as_mut().filter(|_| has_pool && !self.question.is_asked()) {
            gvl.advice = Plan::of(&self.recording, &Grid::default())
                .map(|plan| findings::recommendation(&plan))
                .unwrap_or_default();
        }
        Ok(causal)
    }

    pub(super) fn kind(&self) -> Kind {
        self.recording.header.kind
    }
}
