//! The library's error type.

use std::path::{Path, PathBuf};

/// A result whose error is an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Why a command could not finish. Messages name the value, the limit and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file, the formula or an option cannot be used as given.
    #[error("{0}")]
    Input(String),
    /// Several such problems, found in one pass.
    #[error("{} problems:\n- {}", .0.len(), .0.join("\n- "))]
    Problems(Vec<String>),
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the operating system said.
        source: std::io::Error,
    },
    /// The GPU is absent, lost or out of memory.
    #[error("GPU: {0}")]
    Device(String),
    /// The model could not be fitted to these data.
    #[error("{0}")]
    Fit(String),
}

impl Error {
    /// An [`Error::Input`].
    pub fn input(message: impl Into<String>) -> Self {
        Self::Input(message.into())
    }

    /// For `map_err`: attaches `path` to an I/O error.
    pub fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self + '_ {
        move |source| Self::Io { path: path.to_owned(), source }
    }

    /// Reports all of `problems`.
    pub fn from_problems(mut problems: Vec<String>) -> Self {
        if problems.len() == 1 { Self::Input(problems.remove(0)) } else { Self::Problems(problems) }
    }

    /// Adds a `remark` to the last message.
    pub(crate) fn ending_in(self, remark: &str) -> Self {
        let mut problems = Vec::new();
        note_problem::<()>(Err(self), &mut problems);
        problems.last_mut().into_iter().for_each(|last| last.push_str(remark));
        Self::from_problems(problems)
    }

    /// Succeeds if `problems` is empty, and otherwise reports all of them.
    pub fn unless_empty(problems: Vec<String>) -> Result<()> {
        if problems.is_empty() { Ok(()) } else { Err(Self::from_problems(problems)) }
    }
}

/// The value of `result`, or else its new messages added to `problems`, so that one pass reports them all.
pub(crate) fn note_problem<T>(result: Result<T>, problems: &mut Vec<String>) -> Option<T> {
    let mut messages = match result {
        Ok(value) => return Some(value),
        Err(Error::Problems(messages)) => messages,
        Err(other) => vec![other.to_string()],
    };
    let known: std::collections::HashSet<&String> = problems.iter().collect();
    messages.retain(|message| !known.contains(message));
    problems.extend(messages);
    None
}
