//! What a recording says of its command: the program, and its script or task. Arguments can hold secrets.

/// They run the command that follows them.
const LAUNCHERS: [&str; 8] = ["env", "exec", "nice", "nohup", "time", "taskset", "timeout", "setsid"];
/// Their first word names a task or a subcommand.
const WITH_TASKS: [&str; 7] = ["rake", "rails", "bundle", "thor", "gem", "jekyll", "hanami"];
const SCRIPT_ENDINGS: [&str; 3] = [".rb", ".ru", ".rake"];

/// `is_file` says whether a word names one.
pub fn describe(words: &[String], is_file: impl Fn(&str) -> bool) -> String {
    let name =
        |word: &str| word.split(' ').next().unwrap_or_default().rsplit('/').next().unwrap_or_default().to_owned();
    let is_setting =
        |word: &&String| word.contains('=') || word.starts_with(|it: char| it == '-' || it.is_ascii_digit());
    let Some((first, rest)) = words.split_first() else { return String::new() };
    let program = name(first.split('=').next().unwrap_or_default());
    let (plain, after) = (rest.iter().position(|word| !is_setting(&word)), |at: usize| &rest[at..]);
    match plain {
        Some(at) if LAUNCHERS.contains(&program.as_str()) => return describe(after(at), is_file),
        Some(0) if program == "bundle" && rest[0] == "exec" => return describe(after(1), is_file),
        _ => {}
    }
    let is_task =
        |word: &&str| word.bytes().all(|it| it.is_ascii_lowercase() || b":_-".contains(&it)) && !word.starts_with('-');
    let task = rest.first().and_then(|word| word.split('[').next()).filter(is_task);
    let is_script = |word: &&String| is_file(word) && SCRIPT_ENDINGS.iter().any(|ending| word.ends_with(ending));
    let script = match program.starts_with("ruby") {
        true => rest.iter().find(|word| *word == "-e" || (!word.starts_with('-') && is_file(word))),
        false => rest.first().filter(is_script),
    };
    let second = task.filter(|_| WITH_TASKS.contains(&program.as_str())).or(script.map(String::as_str));
    [Some(program.as_str()), second].into_iter().flatten().collect::<Vec<_>>().join(" ").trim().into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_argument_or_variable_is_kept() {
        let cases = [
            ("env TOKEN=x /usr/bin/ruby -Ilib import.rb --password x", "ruby import.rb"),
            ("bundle exec rake db:seed[x] KEY=x", "rake db:seed"),
            ("timeout 5 bin/rails server -b x", "rails server"),
            ("ruby -e x import.rb", "ruby -e"),
            ("sh -c x", "sh"),
            ("rspec import.rb -e x", "rspec import.rb"),
            ("rake --token x", "rake"),
            ("deploy x", "deploy"),
        ];
        for (line, expected) in cases {
            let words: Vec<_> = line.split(' ').map(String::from).collect();
            assert_eq!(super::describe(&words, |word| word == "import.rb"), expected);
        }
        assert_eq!(super::describe(&["puma 6.4 (tcp://ann:x@host) [shop]".into()], |_| false), "puma");
    }
}
