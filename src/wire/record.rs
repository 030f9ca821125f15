//! What the coordinator writes, as JSON. Readers ignore fields and records that they do not know.

use serde::{Deserialize, Serialize};

use crate::Nanos;
use crate::model::runs::{Command, Run};
use crate::model::settings::Choice;
use crate::model::{Clock, Kind, Point, Stage, Target, Trial};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    pub kind: Kind,
    pub command: String,
    pub directory: String,
    /// The progress point that the user asked to optimise.
    pub progress: Option<String>,
    /// What the user asked to try.
    pub targets: Vec<Target>,
    pub speedups: Vec<u8>,
    pub choice: Choice,
    /// Whether it was to look for repeated calls.
    pub watches_calls: bool,
    pub cores: usize,
    pub clock: Clock,
    /// What tracing adds to each call, in nanoseconds.
    pub call_cost: Option<f64>,
    pub sample_period: Nanos,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Visits {
    #[serde(flatten)]
    pub point: Point,
    pub visits: u64,
    /// When the coordinator last saw the count rise.
    pub last: Nanos,
    /// The time that this many of the visits took: for latency, the sum of their spans.
    pub timed_visits: u64,
    pub time: Nanos,
}

/// Times count from the start of the recording.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "record", rename_all = "lowercase")]
pub enum Record {
    Start(Header),
    /// Samples that follow in the file were taken in this stage.
    Stage {
        stage: Stage,
        at: Nanos,
    },
    /// A warm-up has ended. Nothing of this run was recorded before.
    Warm {
        at: Nanos,
    },
    Trial(Trial),
    /// It has ended.
    Run(Run),
    Command(Command),
    /// Totals so far, which replace earlier ones.
    Visits {
        points: Vec<Visits>,
    },
    /// A whole file, as formats 1 and 2 kept it.
    Source {
        file: String,
        text: String,
    },
    /// More of the lines that took time, so that reports stay right after the code is edited.
    Lines {
        file: String,
        checksum: Option<u32>,
        lines: Vec<(u32, String)>,
    },
    Warning {
        text: String,
    },
    End {
        at: Nanos,
        /// Processes with no thread running, which can account for their last waits only when they wake.
        #[serde(default)]
        late: Vec<u32>,
    },
    #[serde(other)]
    Unknown,
}
