//! The kinds of note that only this program makes. Their serde names are the words in JSON.

use pcmap_core::internal::NoteCode;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    PhysicalPc,
    ReturnAddress,
    ReportDisagrees,
    UnconfirmedOffset,
    UncheckedOffset,
    ShortWindow,
    AmbiguousWindow,
    WindowNotFound,
    OpcodesOnly,
    Padding,
    DifferentCode,
    InlinedFunction,
    AmbiguousKernel,
    UnknownForm,
    /// For the gdb commands.
    FromDisk,
    #[default]
    Other,
}

impl NoteCode for Kind {}
