//! What pcmap's own crates use beside the public API. It changes without notice.
//!
//! The list goes from the lowest layer to the highest. Whatever is not on it is private to the core.

pub use crate::address::LOWEST_ADDRESS;
pub use crate::memo::{Memo, locked};

pub mod limits {
    pub use crate::limits::*;
}

pub mod names {
    pub use crate::names::*;
}

// Notes. `NoteKind::of(&note)` reads a note's kind, and `kind.note(text)` makes one. A crate with
// kinds of its own implements `NoteCode` for them. A front end words remedies in its `Wording`.
pub use crate::notes::{NoteCode, NoteKind, Release, Remedy, Setting, Wording};
pub use crate::options::set_wording;

// Files, caches and child processes.
pub use crate::io::cache::{self, Cache};
pub use crate::io::span::{Span, open_regular_file};
pub use crate::io::stamp::{FileStamp, Watched};
pub use crate::io::toolkit::{self, Toolkits, release_of};
pub use crate::io::{cleanup, text, walk};

// One function's code and tables.
pub use crate::function::{
    CodeRelocation, Function, SourceFile, SourceTable, TableFrame, is_compiler_made,
};
pub use crate::sass::padding;

// File formats.
pub use crate::formats::container::{Format, ImageKind, Tier};
pub use crate::formats::cubin::{LoadedCubin, Variables};
pub use crate::formats::dump::{self, Dump, Lane, Warp};
pub use crate::formats::ptx;

// The contents of an opened file.
pub use crate::binary::{Filter, FunctionRef, Identity, ListedImage, Listing, Selection};

// Finding code across files.
pub use crate::store::compare::{Comparison, Fit, instruction_at};
pub use crate::store::{CodeRef, Store, StoredFile};

// Lines for code that has no table.
pub use crate::recover::align;

// The steps from a PC to its locations.
pub use crate::resolve::{
    Disassembly, Found, Hit, InfoSymbol, Pc, Prepared, SymbolicAddress, WholeFunctions, parse_hex,
};
