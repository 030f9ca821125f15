//! What a causal run tried, and what it measured.

use serde::{Deserialize, Serialize};

use super::target::Target;
use crate::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PointType {
    Throughput,
    Latency,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Point {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: PointType,
}

/// The points that `corkscrews run` adds by itself.
const AUTOMATIC: [&str; 3] = ["requests", "jobs", "examples"];

impl Point {
    /// Whether it is one route or job class of an automatic point, such as `requests: GET /`.
    pub fn is_part(&self) -> bool {
        self.name.split_once(": ").is_some_and(|(whole, _)| AUTOMATIC.contains(&whole))
    }

    /// Whether it counts the requests, jobs or examples of a framework.
    pub fn is_automatic(&self) -> bool {
        AUTOMATIC.contains(&self.name.as_str())
    }

    /// The greatest is the one to optimise.
    pub fn interest(&self) -> impl Ord + use<> {
        (!self.is_part(), !self.is_automatic(), self.kind == PointType::Throughput)
    }

    pub fn title(&self) -> String {
        if *self == Self::whole_run() { "Whole run".into() } else { format!("{:?} at \"{}\"", self.kind, self.name) }
    }

    /// From the start of a command that ends by itself, to its end.
    pub fn whole_run() -> Self {
        Self { name: "whole run".into(), kind: PointType::Latency }
    }
}

/// What the coordinator is doing with the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// Waiting for progress: the program boots, idles or shuts down.
    #[default]
    Idle,
    Baseline,
    Experiment,
    /// Watchers look for repeated calls, which slows the program.
    Watching,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Measurement {
    #[serde(flatten)]
    pub point: Point,
    pub visits: u64,
    /// The virtual time that the visits took: for latency, the sum of their spans.
    pub time: Nanos,
    /// For latency: histogram buckets, each with its count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spans: Vec<(u16, u32)>,
    /// For throughput that is too slow to count: the time with the GVL inside requests and jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    /// In a block that tries fewer threads, it is the objects made there.
    pub work: Option<Nanos>,
}

impl Measurement {
    pub fn new(point: Point, visits: u64, time: Nanos) -> Self {
        Self { point, visits, time, spans: Vec::new(), work: None }
    }
}

/// One experiment, or with no target one baseline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trial {
    /// Neighbours in time. The experiments of a block are compared with its baseline.
    pub block: u32,
    pub target: Option<Target>,
    pub speedup: u8,
    pub started: Nanos,
    pub ended: Nanos,
    /// How much the global delay grew in between.
    pub delay: Nanos,
    pub measurements: Vec<Measurement>,
}

impl Trial {
    pub fn is_experiment(&self) -> bool {
        self.target.as_ref().is_some_and(|target| *target != Target::Control)
    }

    pub fn measurement(&self, point: &Point) -> Option<&Measurement> {
        self.measurements.iter().find(|measurement| measurement.point == *point)
    }
}
