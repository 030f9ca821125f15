//! Which files are application code.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::naming;
use super::stacks::Frame;

const OWN_NAMES: [&str; 3] = ["Corkscrews.", "Corkscrews::", "Tacho::Profile"];

/// Where gems and the standard library are unpacked, even inside a project.
const LIBRARY_GLOBS: [&str; 5] =
    ["/**/gems/*-[0-9]*/**", "/**/bundler/gems/**", "/**/vendor/bundle/**", "/**/lib/ruby/[0-9].*/**", "<internal:*"];

pub fn is_library(file: &str) -> bool {
    LIBRARY_GLOBS.iter().any(|glob| fast_glob::glob_match(glob, file))
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    /// The user's own patterns, made absolute. Any at all replace `roots`.
    pub globs: Vec<String>,
    /// Files named as targets, which are in scope wherever they are.
    pub files: Vec<String>,
    /// The working directory, then the main script's.
    pub roots: Vec<String>,
    /// Gems and the standard library.
    pub libraries: Vec<String>,
    /// The gems that the command is a tool of. They count as the application.
    pub tools: Vec<String>,
    /// The profiler's own Ruby code: each of these folders, and the file named after it.
    pub own: Vec<String>,
}

impl Scope {
    pub fn contains(&self, file: &str) -> bool {
        let matches = |glob: &str| fast_glob::glob_match(glob, file);
        if self.files.iter().any(|named| named == file) {
            return true;
        }
        if self.is_own_file(file) {
            return false;
        }
        if !self.globs.is_empty() {
            return self.globs.iter().any(|glob| matches(glob) || matches(&format!("{glob}/**")));
        }
        let under = |folder: &String| Path::new(file).starts_with(folder);
        // Only folders inside a root make a library of it: the root itself may be called anything.
        let is_own_code = |root: &String| {
            let inside = Path::new(file).strip_prefix(root).ok().and_then(Path::to_str);
            let is_library_root = self.roots.first() != Some(root) && is_library(&format!("{root}/"));
            inside.is_some_and(|inside| !is_library(&format!("/{inside}"))) && !is_library_root
        };
        let is_installed = |folder: &String| {
            under(folder) && !self.roots.first().is_some_and(|root| Path::new(root).starts_with(folder))
        };
        let is_of_tool = |gem: &String| {
            matches(&format!("/**/gems/{gem}-[0-9]*/**"))
                || matches(&format!("/**/ruby/{{[0-9].*,vendor_ruby}}/{gem}{{.rb,/**}}"))
        };
        ["-e", "-"].contains(&file)
            || self.tools.iter().any(is_of_tool)
            || (self.roots.iter().any(is_own_code) && !self.libraries.iter().any(is_installed))
    }

    /// Gives a frame from the VM its absolute path, its scope and its lasting name.
    pub fn place(&self, mut frame: Frame) -> Frame {
        frame.file = self.absolute(frame.file);
        frame.in_scope = self.contains(&frame.file);
        naming::rename(&mut frame, self.roots.first().map_or("", String::as_str));
        frame
    }

    /// Says what is wrong with the first pattern that can match nothing.
    pub fn check(&self) -> crate::Result<()> {
        let is_unclosed = |glob: &&String| {
            let (mut depth, mut in_class, mut bytes) = (0, false, glob.bytes());
            while let Some(byte) = bytes.next() {
                match byte {
                    b'\\' => drop(bytes.next()),
                    b'[' | b']' => in_class = byte == b'[',
                    b'{' if !in_class => depth += 1,
                    b'}' if !in_class && depth > 0 => depth -= 1,
                    _ => {}
                }
            }
            in_class || depth > 0
        };
        let refuse =
            |glob| Err(crate::Error::Usage(format!("--scope {glob:?} is no valid glob: a [ or {{ is never closed")));
        self.globs.iter().find(is_unclosed).map_or(Ok(()), refuse)
    }

    /// Evaluated code, such as a template, may name its file relative to the working directory.
    fn absolute(&self, file: String) -> String {
        let is_relative = !file.is_empty() && !file.starts_with(['/', '(', '<', '-']);
        match self.roots.first() {
            Some(directory) if is_relative => {
                format!("{directory}/{}", file.trim_start_matches("./"))
            }
            _ => file,
        }
    }

    /// Whether it is the profiler's own code, which recordings leave out.
    pub fn is_own(&self, frame: &Frame) -> bool {
        let is_native = || frame.file.is_empty() && OWN_NAMES.iter().any(|name| frame.name.starts_with(name));
        self.is_own_file(&frame.file) || is_native()
    }

    fn is_own_file(&self, file: &str) -> bool {
        let is_inside = |rest: &str| rest == ".rb" || rest.starts_with('/');
        self.own.iter().any(|own| file.strip_prefix(own).is_some_and(is_inside))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn project() -> Scope {
        Scope { roots: vec!["/app".into()], libraries: vec!["/app/.ruby".into()], ..Scope::default() }
    }

    #[test]
    fn by_default_the_project_less_its_libraries() {
        let scope = project();
        assert!(["/app/a.rb", "/app/lib/gems/b.rb", "-e"].iter().all(|file| scope.contains(file)));
        let outside = ["/apple/a.rb", "/app/.ruby/erb.rb", "/app/x/gems/rack-3.1/a.rb", "(erb)", ""];
        assert!(!outside.iter().any(|file| scope.contains(file)));
    }

    #[test]
    fn a_project_may_live_in_a_folder_named_like_a_gems() {
        let scope = Scope { roots: vec!["/home/a/gems/shop-2".into()], ..Scope::default() };
        assert!(scope.contains("/home/a/gems/shop-2/lib/a.rb"));
        assert!(!scope.contains("/home/a/gems/shop-2/vendor/bundle/a.rb"));
    }

    #[test]
    fn an_unclosed_glob_is_refused() {
        let is_valid = |glob: &str| Scope { globs: vec![glob.into()], ..Scope::default() }.check().is_ok();
        assert_eq!(["/a/[", "/a/{b,c", "/a/\\[b", "/a/[{]{b,c}"].map(is_valid), [false, false, true, true]);
    }

    #[test]
    fn globs_replace_the_default_but_not_named_files() {
        let globs = vec!["/app/{lib,jobs}".into(), "/gems/rack-3.1/**/*.rb".into()];
        let scope = Scope { globs, files: vec!["/else/a.rb".into()], ..project() };
        let inside = ["/app/jobs/deep/a.rb", "/gems/rack-3.1/a.rb", "/else/a.rb"];
        assert!(inside.iter().all(|file| scope.contains(file)));
        assert!(!scope.contains("/app/a.rb"));
    }
}
