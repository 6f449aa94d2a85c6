//! An error means that the input or the machine is broken. "No answer" is a value, not an error.

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a message that names its place and cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operating system refused something.
    Io,
    /// The input is not of a kind that pcmap reads.
    Unsupported,
    /// The input is truncated or inconsistent.
    Damaged,
    /// The input is larger than a documented limit.
    Limit,
    /// A PC, name or option cannot be understood.
    InvalidQuery,
    /// Another program failed.
    Tool,
    /// Another program ran out of time.
    Timeout,
}

impl Error {
    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn damaged(message: impl Display) -> Self {
        Self::new(ErrorKind::Damaged, message)
    }

    pub(crate) fn io(place: impl Display, cause: &io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("{place}: {cause}"))
    }

    /// Puts the enclosing place in front of the message.
    #[must_use]
    pub(crate) fn within(self, place: impl Display) -> Self {
        Self::new(self.kind, format!("{place}: {}", self.message))
    }
}
