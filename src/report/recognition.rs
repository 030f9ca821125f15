//! Tells a report from any other file, so that writing one replaces nothing else.

use regex_lite::Regex;

/// In the header of a gzipped one.
pub const MARK: &str = "corkscrews";

/// How each kind starts. Folded stacks and brief findings have no heading, so every line has to fit.
const STARTS: [&str; 10] = [
    r"(Causal profile|Samples|Trace|Memory|Garbage collection|Callers and callees|Call tree|Annotated source|Boot|Requests?|Difference|Comparison|Tuning)( of .*)?\n",
    r"Use [\d,]+ workers? of [\d,]+ threads? on |None of these settings can serve that rate\.\n",
    // A diff, as earlier releases wrote it.
    r"(All time|All collections|Still alive): \d[^\n]* to \d[^\n]* \([+-]\d",
    r"GC \d+ invokes\.\n",
    r#"\{"(kind|yjit)":("(causal|trace|sample|gc|memory|diff|plan|compare|tune)"|.{0,24}"kind":"plan")"#,
    r#"(?s)\{"(meta|\$schema)":.*(?i)corkscrews"#,
    r"(?s)(<!doctype html>|# callgrind format|<!-- ).*(?i)corkscrews",
    r"startup\ttime=\d+\n",
    r"([^\n]*[#.<;(][^\n]* \d+\n)+$",
    r"([^\n]*:\d+: (fix|pays|cant_tell|no_gain|time|retained|note|warning): [^\n]*\n)+$",
];

/// `start` is the file's first few thousand bytes.
pub fn is_report(start: &[u8]) -> bool {
    if start.starts_with(b"\x1f\x8b") {
        return start.get(10..).is_some_and(|rest| rest.starts_with(MARK.as_bytes()));
    }
    let text = String::from_utf8_lossy(start);
    // One deep stack can fill all of it.
    let is_one_stack = !text.contains('\n') && start.len() >= 4096 && text.starts_with('<') && text.contains(';');
    let lines = text.rfind('\n').map_or(&text[..], |end| &text[..=end]);
    is_one_stack || STARTS.iter().any(|it| Regex::new(&format!("^{it}")).is_ok_and(|it| it.is_match(lines)))
}

#[test]
fn a_plan_is_a_report_and_a_note_is_not() {
    assert!(is_report(b"Use 2 workers of 1 thread on 2 cores: about\n7.5 a second\n"));
    assert!(is_report(br#"{"yjit":"replaced by ZJIT","kind":"plan""#));
    assert!(!is_report(b"Use 2 workers here.\n"));
}
