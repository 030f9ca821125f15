//! Reports, one file for each format.

mod causal_text;
mod json;
pub mod outlook;
pub mod words;

use std::io::Write;

use serde::Deserialize;

use crate::analysis::causal::Causal;
use crate::store::load::Recording;
use crate::{Error, Result};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Options {
    pub format: String,
    /// The most rows to show.
    pub limit: Option<usize>,
    /// Text shows paths relative to this folder.
    pub directory: String,
}

pub fn write(recording: &Recording, options: &Options, out: &mut dyn Write) -> Result<()> {
    let mut causal = Causal::of(recording);
    for point in &mut causal.points {
        point.targets.truncate(options.limit.unwrap_or(usize::MAX));
    }
    match options.format.as_str() {
        "text" => Ok(causal_text::write(recording, &causal, options, out)?),
        "json" => Ok(json::write(recording, &causal, out)?),
        other => Err(Error::Usage(format!(
            "no format '{other}' for a causal recording: use text or json"
        ))),
    }
}
