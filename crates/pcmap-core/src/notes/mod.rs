//! Notes: why an answer is missing or in doubt, and what to try next.

mod advice;
mod kind;

pub use advice::{Release, Remedy, Setting, Wording};
pub use kind::{Note, NoteCode, NoteKind};
