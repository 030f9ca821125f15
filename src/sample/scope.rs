//! Which files are application code.

use std::path::Path;

use serde::{Deserialize, Serialize};

/// Where Bundler and RubyGems unpack gems, even inside a project.
const GEM_GLOBS: [&str; 3] =
    ["/**/gems/*-[0-9]*/**", "/**/bundler/gems/**", "/**/vendor/bundle/**"];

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
    /// The profiler's own Ruby code: each of these folders, and the file named after it.
    pub own: Vec<String>,
}

impl Scope {
    pub fn contains(&self, file: &str) -> bool {
        let matches = |glob: &str| fast_glob::glob_match(glob, file);
        if self.files.iter().any(|named| named == file) {
            return true;
        }
        if self.is_own(file) {
            return false;
        }
        if !self.globs.is_empty() {
            return self.globs.iter().any(|glob| matches(glob) || matches(&format!("{glob}/**")));
        }
        let under = |folder: &String| Path::new(file).starts_with(folder);
        let library = self.libraries.iter().any(under) || GEM_GLOBS.into_iter().any(matches);
        file == "-e" || file == "-" || (self.roots.iter().any(under) && !library)
    }

    /// Evaluated code, such as a template, may name its file relative to the working directory.
    pub fn absolute(&self, file: String) -> String {
        let is_relative = !file.is_empty() && !file.starts_with(['/', '(', '<', '-']);
        match self.roots.first() {
            Some(directory) if is_relative => {
                format!("{directory}/{}", file.trim_start_matches("./"))
            }
            _ => file,
        }
    }

    pub fn is_own(&self, file: &str) -> bool {
        let is_inside = |rest: &str| rest == ".rb" || rest.starts_with('/');
        self.own.iter().any(|own| file.strip_prefix(own).is_some_and(is_inside))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn project() -> Scope {
        Scope {
            roots: vec!["/app".into()],
            libraries: vec!["/app/.ruby".into()],
            ..Scope::default()
        }
    }

    #[test]
    fn by_default_the_project_less_its_libraries() {
        let scope = project();
        assert!(["/app/a.rb", "/app/lib/gems/b.rb", "-e"].iter().all(|file| scope.contains(file)));
        let outside =
            ["/apple/a.rb", "/app/.ruby/erb.rb", "/app/x/gems/rack-3.1/a.rb", "(erb)", ""];
        assert!(!outside.iter().any(|file| scope.contains(file)));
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
