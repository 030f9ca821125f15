//! A replayed gain, and how far it can be trusted.

use crate::model::tuning::{FEWEST_FOR_VERDICT, MODEL_ERROR, MODEL_ERROR_SHARE, WHOLE_ERROR, WHOLE_ERROR_SHARE};
use crate::stats::{MISS, Ratio, student_t};

/// Percent less time for each visit, span or run, with its 95% interval. That holds what varied in the
/// recording, and the model's own error as measured against real gains.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    pub gain: f64,
    pub low: f64,
    pub high: f64,
}

impl Prediction {
    /// From the time that each block of a steady recording takes. `replay_error` is in percent.
    pub(super) fn of_blocks(before: &[f64], after: &[f64], replay_error: f64) -> Option<Self> {
        let blocks: Vec<_> = before.iter().copied().zip(after.iter().copied()).filter(|it| it.0 > 0.0).collect();
        let ratio = Ratio::of(&blocks).filter(|it| it.count >= FEWEST_FOR_VERDICT)?;
        let model = MODEL_ERROR + ratio.gain().abs() * MODEL_ERROR_SHARE.hypot(replay_error / 100.0);
        Some(Self::around(ratio.gain(), (100.0 * ratio.margin(MISS)).hypot(model)))
    }

    /// From the length of each run. `sampling_error` is the standard error of all the time that is saved.
    pub(super) fn of_runs(before: &[f64], after: &[f64], sampling_error: f64, replay_error: f64) -> Self {
        let runs: Vec<_> = before.iter().copied().zip(after.iter().copied()).collect();
        let Some(ratio) = Ratio::of(&runs) else { return Self::around(0.0, 100.0) };
        let sampling = student_t(usize::MAX, MISS) * sampling_error / before.iter().sum::<f64>();
        let spread = if ratio.count >= FEWEST_FOR_VERDICT { ratio.margin(MISS).max(sampling) } else { sampling };
        let model = WHOLE_ERROR + ratio.gain().abs() * WHOLE_ERROR_SHARE.hypot(replay_error / 100.0);
        Self::around(ratio.gain(), (100.0 * spread).hypot(model))
    }

    /// Widened as far as another gain that is just as possible.
    pub(super) fn including(self, other: f64) -> Self {
        let shift = other - self.gain;
        Self {
            gain: self.gain + shift / 2.0,
            low: self.low + shift.min(0.0),
            high: (self.high + shift.max(0.0)).min(100.0),
        }
    }

    /// A loss comes from threads that fall into step, which the least jitter undoes.
    pub(super) fn without_loss(self) -> Self {
        Self { gain: self.gain.max(0.0), high: self.high - self.gain.min(0.0), ..self }
    }

    fn around(gain: f64, margin: f64) -> Self {
        Self { gain, low: gain - margin, high: (gain + margin).min(100.0) }
    }
}
