//! The kinds of note. Programs see them as words in [`Note::kind`], and pcmap's own logic as enums.

use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

/// A remark on an answer, or the reason that there is none.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Note {
    /// A stable word for programs, such as `no_line_table`.
    pub kind: String,
    /// A sentence for people, with the next thing to try.
    pub text: String,
}

impl Note {
    /// The kind of a note about a part of the binary that could not be read.
    pub const DAMAGED: &str = "damaged";
    /// The kind of a note that [`Options::rebuild`](crate::Options::rebuild) failed, and why.
    pub const REBUILD_FAILED: &str = "rebuild_failed";
}

/// One crate's kinds of note: an enum like [`NoteKind`], whose serde names are the words in JSON.
pub trait NoteCode: Copy + Default + PartialEq + Serialize + DeserializeOwned {
    /// A note of this kind.
    fn note(self, text: impl Display) -> Note {
        let kind = serde_json::to_value(self).and_then(String::deserialize);
        Note { kind: kind.expect("a kind is a variant without data"), text: text.to_string() }
    }

    /// The note's kind, or the default if it is none of these.
    fn of(note: &Note) -> Self {
        Self::deserialize(StrDeserializer::<Error>::new(&note.kind)).unwrap_or_default()
    }

    /// Whether one of the notes is of this kind.
    fn is_among(self, notes: &[Note]) -> bool {
        notes.iter().any(|note| Self::of(note) == self)
    }
}

/// The core's kinds of note, which `docs/json.md` lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoteKind {
    // Why nothing matched.
    NoCudaCode,
    PtxOnly,
    LtoOnly,
    NoSuchKernel,
    NoSuchArch,
    NoSuchImage,
    PastTheEnd,
    NotListed,
    UnanchoredAddress,
    AddressNotLoaded,
    BelowBase,
    NoSuchFile,
    NoCodeForLine,
    InvalidQuery,

    // How a PC was read.
    ReadAsHex,
    ReadAsDecimal,
    InsideInstruction,
    ControlWord,

    // Why there is no line.
    NoLineTable,
    NoLine,
    CompilerRoutine,
    NoPtx,
    NoTwin,
    TwinRefused,
    TwinUnreadable,
    ConflictingTwins,
    NoMatchingPtxas,
    ReassemblyFailed,
    RebuildFailed,
    UnsupportedLineTable,

    // How far to trust a line.
    Approximate,
    Inferred,
    CallersUnknown,
    OverruledTwin,
    TwinOfOtherPath,
    TwinOfUnknownFile,
    TwinOfUnknownRelease,
    TwinsLeftUntried,
    SourceChanged,
    SourceMissing,
    RepairedLineTable,
    MiscountedLineTable,
    DamagedLineTable,

    // What a saved listing leaves open.
    ArchUnknown,
    BaseUnknown,
    CallersFromListing,

    // What else is missing.
    NoOperandText,
    UnknownOpcode,
    TooManyFunctions,
    Damaged,

    /// Another crate's, or a later release's.
    #[default]
    #[serde(other)]
    Other,
}

impl NoteCode for NoteKind {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_its_word_in_json() {
        assert_eq!(NoteKind::Damaged.note("").kind, Note::DAMAGED);
        assert_eq!(NoteKind::RebuildFailed.note("").kind, Note::REBUILD_FAILED);
        let read = |kind: &str| NoteKind::of(&Note { kind: kind.to_owned(), text: String::new() });
        assert_eq!(read("no_line_table"), NoteKind::NoLineTable);
        assert_eq!(read("short_window"), NoteKind::Other);
    }
}
