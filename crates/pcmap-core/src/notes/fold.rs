//! One failure gives one note, however many files and functions it was met in.

use std::collections::HashSet;
use std::mem::discriminant;

use super::kind::{Note, NoteCode, NoteKind};
use super::remark::Remark;

/// What a text has said so far of why its functions have no lines.
#[derive(Debug, Default)]
pub struct Told(HashSet<Note>);

impl Told {
    /// Whether this is such a note, and has been given here before.
    pub fn repeats(&mut self, note: &Note) -> bool {
        use NoteKind::*;
        let is_obstacle = matches!(
            NoteKind::of(note),
            NoLineTable
                | NoPtx
                | TwinRefused
                | TwinUnreadable
                | NoMatchingPtxas
                | ReassemblyFailed
                | RebuildFailed
        );
        is_obstacle && !self.0.insert(note.clone())
    }
}

impl Remark {
    /// Adds it to `remarks`, or counts it in the one that has the same cause.
    pub fn fold_into(self, remarks: &mut Vec<Self>) {
        let Some(earlier) = remarks.iter_mut().find(|it| it.first().has_cause_of(&self)) else {
            return remarks.push(self);
        };
        if earlier.first().file() == self.file() {
            return;
        }
        match earlier {
            Self::Repeated { others, .. } => others.extend(self.file()),
            first => {
                let others = self.file().into_iter().collect();
                *first = Self::Repeated { first: first.clone().into(), others };
            }
        }
    }

    fn first(&self) -> &Self {
        if let Self::Repeated { first, .. } = self { first } else { self }
    }

    /// What tells apart the files of a remark that can be made of many.
    fn file(&self) -> Option<String> {
        match self {
            Self::TwinRefused { origin, .. }
            | Self::ReassemblyFailed { origin, .. }
            | Self::OverruledTwin { loser: origin, .. }
            | Self::PtxOfOtherSources(origin)
            | Self::TwinOfOtherPath(origin)
            | Self::TwinOfUnknownFile(origin)
            | Self::TwinOfUnknownRelease(origin) => Some(origin.clone()),
            Self::TwinUnreadable(error) => Some(error.to_string()),
            _ => None,
        }
    }

    fn has_cause_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::TwinRefused { why: ours, .. }, Self::TwinRefused { why: theirs, .. }) => {
                discriminant(ours) == discriminant(theirs)
            }
            (Self::ReassemblyFailed { error: a, .. }, Self::ReassemblyFailed { error: b, .. }) => {
                a.as_ref().map(crate::Error::kind) == b.as_ref().map(crate::Error::kind)
            }
            (Self::TwinUnreadable(ours), Self::TwinUnreadable(theirs)) => {
                ours.kind() == theirs.kind()
            }
            _ if self.file().is_some() => discriminant(self) == discriminant(other),
            _ => self == other,
        }
    }
}
