use std::io;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {source}", path.display())]
    File { action: &'static str, path: PathBuf, source: io::Error },
    #[error("{} is not a recording", .0.display())]
    NotARecording(PathBuf),
    #[error(
        "{} has format version {found}, and this release reads up to {known}: upgrade Corkscrews",
        path.display()
    )]
    NewerFormat { path: PathBuf, found: u32, known: u32 },
    #[error("{0}")]
    Damaged(String),
    #[error("{0}")]
    TooLarge(String),
    /// The recording does not hold what the question needs.
    #[error("{0}")]
    Unanswerable(String),
    /// The caller asked for something that cannot be done.
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    /// For `map_err`: says what was being done to which file.
    pub fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::File { action, path: path.into(), source }
    }

    /// Names the file in a bare I/O error.
    pub fn while_writing(self, path: &Path) -> Self {
        if let Self::Io(source) = self { Self::file("write", path)(source) } else { self }
    }

    pub fn damaged(what: impl ToString) -> Self {
        Self::Damaged(what.to_string())
    }
}
