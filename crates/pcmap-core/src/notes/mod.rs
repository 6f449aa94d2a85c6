//! Notes: why an answer is missing or in doubt, and what to try next.
//!
//! The core makes a [`Remark`], and the resolver turns it into a [`Note`] as it answers. A new one
//! is a variant in `remark` and a sentence in `sentences`; a new kind also goes in `docs/json.md`.

mod advice;
mod fold;
mod kind;
mod provenance;
mod remark;
mod sentences;

pub use advice::{Remedy, Setting, Wording};
pub use fold::Told;
pub use kind::{Note, NoteCode, NoteKind};
pub use provenance::{Producer, Provenance, Rebuild, Release};
pub use remark::{Extent, RebuildFailure, Refusal, Remark, SourceChange};
