//! How requests and jobs ended. An error is quick, and must not pass for a gain.

use crate::model::tuning::{MORE_ERRORS_FROM, OTHER_ANSWERS_FROM};
use crate::model::units::Unit;
use crate::words::count;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, Default)]
pub struct Answers {
    pub all: u64,
    pub errors: u64,
    pub redirects: u64,
}

impl Answers {
    pub fn of(units: &[Unit]) -> Self {
        let count = |is_one: fn(&Unit) -> bool| units.iter().filter(|it| is_one(it)).count() as u64;
        Self {
            all: count(|_| true),
            errors: count(|it| it.detail.has_failed || it.detail.status >= 400),
            redirects: count(|it| (300..400).contains(&it.detail.status)),
        }
    }

    pub fn add(&mut self, more: &Self) {
        (self.all, self.errors, self.redirects) =
            (self.all + more.all, self.errors + more.errors, self.redirects + more.redirects);
    }

    fn share(&self, part: u64) -> f64 {
        part as f64 / self.all.max(1) as f64
    }
}

fn errors([old, new]: &[Answers; 2]) -> String {
    let [old, new] = [old, new].map(|it| format!("{} of {}", count(it.errors), count(it.all)));
    format!("{new} requests or jobs of the new variant ended in an error, and {old} of the old")
}

pub fn check(answers: &[Answers; 2]) -> Result<()> {
    let [old, new] = answers;
    if old.all == 0 {
        return Ok(());
    }
    if new.all == 0 {
        return Err(Error::Unanswerable("the new variant answered no request or job, and the old one did".into()));
    }
    let pooled = (old.errors + new.errors) as f64 / (old.all + new.all) as f64;
    let chance = (pooled * (1.0 - pooled) * (1.0 / old.all as f64 + 1.0 / new.all as f64)).sqrt();
    match new.share(new.errors) - old.share(old.errors) > MORE_ERRORS_FROM * chance {
        true => Err(Error::Unanswerable(errors(answers))),
        false => Ok(()),
    }
}

pub fn warnings(answers: &[Answers; 2]) -> Vec<String> {
    let [before, after] = answers.map(|it| 100.0 * it.share(it.redirects));
    let errors = answers.iter().any(|it| it.errors > 0).then(|| format!("{}.", errors(answers)));
    let redirects = ((after - before).abs() > 100.0 * OTHER_ANSWERS_FROM).then(|| {
        format!("Redirects went from {before:.0}% of the answers to {after:.0}%, so the variants may do other work.")
    });
    errors.into_iter().chain(redirects).collect()
}
