//! Names that are the same in every run, and say what a person would.

use super::stacks::Frame;
pub use super::stacks::split_block;

const TEMPLATE_ENDINGS: [&str; 10] =
    ["erb", "haml", "slim", "builder", "jbuilder", "rabl", "rhtml", "rsb", "arb", "ruby"];
const REQUIRED: &str = "<top (required)>";
/// The frame in which the VM reads, parses and compiles its file.
pub const COMPILING: &str = "(compiling)";

fn is_template_file(file: &str) -> bool {
    file.rsplit_once('.').is_some_and(|(_, ending)| TEMPLATE_ENDINGS.contains(&ending))
}

/// A path from the application's folder, a gem's or the standard library's, whichever holds it.
pub fn short_path<'a>(file: &'a str, directory: &str) -> &'a str {
    let file = unwrapped(file);
    let within = file.strip_prefix(directory).and_then(|rest| rest.strip_prefix('/')).filter(|_| !directory.is_empty());
    let after = |mark: &str| {
        let is_versioned = |rest: &&str| {
            let folder = rest.split('/').next().unwrap_or_default();
            folder.split('-').any(|part| part.starts_with(|first: char| first.is_ascii_digit()))
        };
        let path = within.unwrap_or(file);
        path.rmatch_indices(mark).map(|(at, _)| &path[at + mark.len()..]).find(is_versioned)
    };
    after("/gems/").or_else(|| after("/lib/ruby/")).or(within).unwrap_or(file)
}

/// RubyGems puts `<internal:` and `>` around the path of its `require`.
pub fn unwrapped(file: &str) -> &str {
    let inner = file.strip_prefix("<internal:").and_then(|rest| rest.strip_suffix('>'));
    inner.filter(|path| path.starts_with('/')).unwrap_or(file)
}

/// The gem that a frame's file is in, with its version, or what stands for one.
pub fn gem_of<'a>(frame: &'a Frame, directory: &str) -> &'a str {
    match short_path(&frame.file, directory) {
        path if path.starts_with(|first: char| first.is_ascii_digit()) && !frame.in_scope => "(standard library)",
        _ if frame.in_scope => "(application)",
        path => path.split('/').next().filter(|it| !it.is_empty()).unwrap_or("(other)"),
    }
}

/// Renames a frame whose `file` is absolute.
pub fn rename(frame: &mut Frame, directory: &str) {
    let path = short_path(&frame.file, directory);
    // A template outside every known folder may be in a new one at each deployment.
    let path = if path.starts_with('/') { last_parts(path, 2) } else { path };
    let (block, own) = split_block(&frame.name);
    frame.name = match () {
        () if own == COMPILING => return,
        () if is_template_file(&frame.file) || is_compiled_template(own) => format!("{block}{path}"),
        () if own == REQUIRED => format!("{block}<top {path}>"),
        () => without_addresses(&frame.name),
    };
}

/// `#<Class:0x00007f>` becomes `#<Class>`.
pub fn without_addresses(name: &str) -> String {
    let mut parts = name.split(":0x");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |kept, part| match part.trim_start_matches(|digit: char| digit.is_ascii_hexdigit()) {
        rest if rest.starts_with('>') => kept + rest,
        _ => kept + ":0x" + part,
    })
}

/// Action View ends the method's name in a hash and an object's id, and Tilt in an id.
fn is_compiled_template(name: &str) -> bool {
    let method = name.rsplit('#').next().unwrap_or_default();
    let ends_in_ids = method.rsplit_once("__").is_some_and(|(_, ids)| {
        ids.len() > 12 && ids.contains('_') && ids.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_')
    });
    method.starts_with("__tilt_") || (method.starts_with('_') && ends_in_ids)
}

fn last_parts(path: &str, count: usize) -> &str {
    path.rmatch_indices('/').nth(count - 1).map_or(path, |(at, _)| &path[at + 1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_hold_no_address_hash_or_deployment_folder() {
        let cases = [
            ("#<Class:0x00007f3a>#work", "/app/a.rb", "#<Class>#work"),
            ("block in #<Module:0xab>::Inner.go", "/app/a.rb", "block in #<Module>::Inner.go"),
            ("#<Class:0x1>#_show_html_erb__12345678901_88", "/app/views/show.html.erb", "views/show.html.erb"),
            ("block (2 levels) in V#_a__123456789012_8", "/app/a.prawn", "block (2 levels) in a.prawn"),
            ("<top (required)>", "/app/vendor/bundle/gems/rack-3.1/lib/rack.rb", "<top rack-3.1/lib/rack.rb>"),
            ("<top (required)>", "/srv/releases/20261226/lib/a.rb", "<top lib/a.rb>"),
            ("Order#_save__1_2", "/app/a.rb", "Order#_save__1_2"),
        ];
        for (name, file, expected) in cases {
            let mut frame = Frame { name: name.into(), file: file.into(), ..Frame::default() };
            rename(&mut frame, "/app");
            assert_eq!(frame.name, expected);
        }
    }
}
