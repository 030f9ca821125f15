//! A plan's advice in sentences.

use crate::analysis::plan::{Advice, Plan, Row};
use crate::words::{counted, duration};

pub fn setting(plan: &Plan, threads: usize, workers: usize) -> String {
    let threads =
        Some(counted(threads as u64, "thread")).filter(|_| plan.recorded.duration_ns.is_none() || threads > 1);
    let workers = counted(workers as u64, if plan.recorded.duration_ns.is_some() { "process" } else { "worker" });
    threads.map_or_else(|| workers.clone(), |threads| format!("{workers} of {threads}"))
}

pub fn recommendation(plan: &Plan) -> String {
    let cores = counted(plan.cores as u64, "core");
    let chosen = plan.recommended.or(plan.worth_trying).map(|place| &plan.settings[place]);
    let [name, gives] =
        chosen.map_or_else(Default::default, |it| [setting(plan, it.threads, it.workers), gives(plan, it)]);
    match plan.advice {
        Advice::Use => format!("Use {name} on {cores}: {gives} [replayed]."),
        Advice::Measure => {
            format!(
                "Can't tell. {name} on {cores} may do best: {gives} [replayed]. Measure it with corkscrews compare."
            )
        }
        Advice::Keep => format!(
            "None of these settings is likely to beat the recorded {} on {cores} [replayed].",
            setting(plan, plan.recorded.threads, plan.recorded.workers)
        ),
        Advice::Overloaded => "None of these settings can serve that rate.".into(),
        Advice::Withheld => "No advice: this recording can't be relied on. See the warning.".into(),
    }
}

fn gives(plan: &Plan, row: &Row) -> String {
    match (plan.rate.zip(row.p99_ns), row.duration_ns.zip(plan.recorded.duration_ns)) {
        (Some((rate, p99)), _) => format!("at {rate} a second, p99 is about {}", duration(p99)),
        (_, Some((after, before))) => format!("about {}, where this run took {}", duration(after), duration(before)),
        _ => format!(
            "about {:.1} a second ({:.1} to {:.1}), where this run had {:.1}",
            row.per_second, row.low, row.high, plan.recorded.per_second
        ),
    }
}

/// The lines to paste.
pub fn configuration(plan: &Plan) -> Vec<String> {
    let Some(Row { threads, workers, .. }) =
        plan.recommended.filter(|_| plan.advice == Advice::Use).map(|place| &plan.settings[place])
    else {
        return Vec::new();
    };
    match plan.of.as_str() {
        "requests" => vec![
            "# config/puma.rb".into(),
            format!("workers {}", if *workers > 1 { *workers } else { 0 }),
            format!("threads {threads}, {threads}"),
        ],
        "jobs" => vec![
            format!("# config/sidekiq.yml, for {}", counted(*workers as u64, "process")),
            format!(":concurrency: {threads}"),
        ],
        _ => Vec::new(),
    }
}
