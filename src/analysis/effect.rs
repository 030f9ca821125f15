//! A gain, as reports give it.

use serde::Serialize;

use crate::replay::Prediction;

/// Percent less time, with its 95% interval.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Effect {
    pub gain: f64,
    pub low: f64,
    pub high: f64,
}

impl From<Prediction> for Effect {
    fn from(Prediction { gain, low, high }: Prediction) -> Self {
        let [gain, low, high] = [gain, low, high].map(|value| (value * 100.0).round() / 100.0);
        Self { gain, low, high }
    }
}
