//! Finds what the user has named in the recording, or says what comes nearest.

use std::collections::BTreeSet;

use crate::analysis::shape::Question;
use crate::experiment::times::patches;
use crate::model::naming::short_path;
use crate::model::{Frame, StackId, Stacks, Target};
use crate::store::load::Recording;
use crate::words::{printable, short_sql};
use crate::{Error, Result};

const MOST_OFFERED: usize = 3;

/// A report's own question has to match. What a run named only gets a warning, since its status is the program's.
pub fn resolve(recording: &Recording, question: &Question, warnings: &mut Vec<String>) -> Result<Question> {
    let stacks = &recording.profile.stacks;
    let mut resolved = question.clone();
    for target in &mut resolved.targets {
        *target = find(target, recording).map_err(Error::Usage)?;
    }
    let named = recording.header.targets.iter().filter(|it| it.location().is_none() && question.targets.is_empty());
    warnings.extend(named.filter_map(|target| mismatch(target, stacks)));
    Ok(resolved)
}

/// What is wrong with a name that no frame has.
pub fn mismatch(target: &Target, stacks: &Stacks) -> Option<String> {
    let (kind, name, fits): (_, _, fn(&Frame) -> bool) = match target {
        Target::Method { name } => ("method", name, |it| matches!(Target::of_frame(it), Some(Target::Method { .. }))),
        Target::Query { name, .. } => ("query", name, Frame::is_query),
        Target::Template { name } => ("template", name, Frame::is_template),
        _ => return None,
    };
    if stacks.frames().iter().any(|frame| frame.name == *name || target.stands_for(frame)) {
        return None;
    }
    let names = stacks.frames().iter().filter(|frame| fits(frame)).map(|frame| short_sql(&frame.name));
    Some(format!("No {kind} that was seen matches {}, so it has no verdict.{}", printable(name), offer(name, names)))
}

fn find(target: &Target, recording: &Recording) -> std::result::Result<Target, String> {
    let stacks = &recording.profile.stacks;
    let Some((given, line)) = target.location() else {
        return mismatch(target, stacks).map_or_else(|| Ok(target.clone()), Err);
    };
    let file = find_file(given, recording)?;
    let is_caller =
        |id: &StackId| stacks.node(*id).is_some_and(|it| it.line == line && stacks.frame(it.frame).file == file);
    Ok(match target {
        Target::Line { .. } => Target::Line { file, line },
        _ if patches::callers(stacks).iter().any(is_caller) => Target::Call { file, line },
        _ => Target::Wait { file, line },
    })
}

/// A file goes by its whole path, by its path in the application, or by the end of that.
fn find_file(given: &str, recording: &Recording) -> std::result::Result<String, String> {
    let (directory, given) = (&recording.header.directory, given.trim_start_matches("./"));
    let frames =
        recording.profile.stacks.frames().iter().filter(|frame| frame.in_scope).map(|frame| frame.file.as_str());
    let files: BTreeSet<_> =
        frames.chain(recording.header.targets.iter().filter_map(|it| Some(it.location()?.0))).collect();
    let short = |file| short_path(file, directory);
    let rules: [&dyn Fn(&str) -> bool; 3] = [
        &|file| file == given || short_path(file, directory) == given,
        &|file| std::path::Path::new(file).ends_with(given),
        // The same application, in another folder.
        &|file| std::path::Path::new(given).ends_with(short_path(file, directory)),
    ];
    let found = rules.iter().map(|rule| files.iter().copied().filter(|file| rule(file)).collect::<Vec<_>>());
    match &found.into_iter().find(|found| !found.is_empty()).unwrap_or_default()[..] {
        [file] => Ok((*file).into()),
        [] => Err(format!(
            "No file of the application's that was seen matches {}.{}",
            printable(given),
            offer(given, files.iter().map(|file| short(file).into()))
        )),
        many => Err(printable(&format!(
            "{given} could be {}",
            many.iter().map(|it| short(it)).collect::<Vec<_>>().join(" or ")
        ))),
    }
}

fn offer(given: &str, names: impl Iterator<Item = String>) -> String {
    let mut names: Vec<_> =
        names.collect::<BTreeSet<_>>().into_iter().map(|it| (strsim::sorensen_dice(given, &it), it)).collect();
    names.sort_by(|one, other| other.0.total_cmp(&one.0));
    let nearest: Vec<_> = names.iter().take(MOST_OFFERED).map(|(_, name)| printable(name)).collect();
    if nearest.is_empty() { String::new() } else { format!(" The nearest: {}", nearest.join(", ")) }
}
