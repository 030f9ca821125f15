//! What the coordinator writes, as JSON. Readers ignore fields and records that they do not know.

use serde::{Deserialize, Serialize};

use crate::Nanos;
use crate::profile::{Kind, Point, Stage, Target, Trial};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    pub kind: Kind,
    pub command: String,
    pub directory: String,
    /// The progress point that the user asked to optimise.
    pub progress: Option<String>,
    /// The targets that the user named.
    pub targets: Vec<Target>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Visits {
    #[serde(flatten)]
    pub point: Point,
    pub visits: u64,
    /// When the coordinator last saw the count rise.
    pub last: Nanos,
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
    Trial(Trial),
    /// Totals so far, which replace earlier ones.
    Visits {
        points: Vec<Visits>,
    },
    /// Kept here so that reports read no other file, and stay right after the code is edited.
    Source {
        file: String,
        line: u32,
        text: String,
    },
    Warning {
        text: String,
    },
    End {
        at: Nanos,
    },
    #[serde(other)]
    Unknown,
}
