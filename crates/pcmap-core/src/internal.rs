//! What pcmap's own crates use beside the public API. It changes without notice.
//!
//! The list goes from the lowest layer to the highest. Whatever is not on it is private to the core.

use std::fmt::Display;
use std::sync::Arc;

use crate::binary::EntryId;
use crate::formats::container::{Contents, Entry};
use crate::{
    Answer, Arch, Basis, Binary, Error, ErrorKind, Frame, Location, Note, Offset, Query, Resolver,
    Result, Sass,
};

pub use crate::address::LOWEST_ADDRESS;
pub use crate::headers::is_library_header;
pub use crate::memo::{Memo, locked};

pub mod columns {
    pub use crate::columns::*;
}

pub mod limits {
    pub use crate::limits::*;
}

pub mod names {
    pub use crate::names::*;
}

// Notes. `NoteKind::of(&note)` reads a note's kind, and `kind.note(text)` makes one. A crate with
// kinds of its own implements `NoteCode` for them. A front end words remedies in its `Wording`.
pub use crate::notes::{
    NoteCode, NoteKind, Producer, Provenance, Rebuild, Release, Remedy, Setting, Told, Wording,
};
pub use crate::options::set_wording;

// Files, caches and child processes.
pub use crate::io::cache::{self, Cache};
pub use crate::io::jit_caches::planted_part;
pub use crate::io::span::{Span, open_regular_file};
pub use crate::io::stamp::{FileStamp, Watched};
pub use crate::io::toolkit::{self, Toolkits, release_of};
pub use crate::io::{cleanup, text, walk};

// One function's code and tables.
pub use crate::function::{
    CodeRelocation, Function, SourceFile, SourceTable, TableFrame, is_compiler_made,
};

// File formats.
pub use crate::formats::container::{Format, ImageKind, Tier};
pub use crate::formats::cubin::{LoadedCubin, Variables};
pub use crate::formats::dump::{self, Dump, Lane, Warp};
pub use crate::formats::ptx;

// The contents of an opened file.
pub use crate::binary::{Filter, FunctionRef, Identity, ListedImage, Listing, Selection};

// Finding code across files.
pub use crate::store::compare::{Comparison, Fit, instruction_at, is_exactly_at};
pub use crate::store::{CodeRef, Store, StoredFile};

// Lines for code that has no table.
pub use crate::recover::align;

// The steps from a PC to its locations.
pub use crate::resolve::{
    Disassembly, Found, Hit, InfoSymbol, Pc, Prepared, SymbolicAddress, WholeFunctions, parse_hex,
};

/// Makes a trait that forwards to `pub(crate)` methods of a public type. Our crates import the trait
/// to call them, and the type's own API stays what its documentation lists.
macro_rules! expose {
    ($name:ident for $owner:ty {
        $(fn $method:ident($($argument:ident: $type:ty),*) -> $result:ty;)*
    }) => {
        pub trait $name {
            $(fn $method($($argument: $type),*) -> $result;)*
        }

        impl $name for $owner {
            $(fn $method($($argument: $type),*) -> $result {
                <$owner>::$method($($argument),*)
            })*
        }
    };
}

expose!(ErrorExt for Error {
    fn new(kind: ErrorKind, message: impl Display) -> Self;
    fn damaged(message: impl Display) -> Self;
    fn io(place: impl Display, cause: &std::io::Error) -> Self;
    fn within(self: Self, place: impl Display) -> Self;
});

expose!(ArchExt for Arch {
    fn new(number: u32, suffix: Option<char>) -> Self;
    fn runs_on(self: Self, device: Self) -> bool;
    fn instruction_size(self: Self) -> Option<u64>;
    fn is_control_word(self: Self, offset: Offset) -> bool;
});

expose!(FrameExt for Frame {
    fn position(self: &Self, basis: Basis) -> String;
});

expose!(SassExt for Sass {
    fn shown(self: &Self) -> String;
});

expose!(BinaryExt for Binary {
    fn format(self: &Self) -> Format;
    fn memory(self: &Self) -> u64;
    fn show_progress(self: &Self) -> ();
    fn contents(self: &Self, tier: Tier) -> Result<&Contents>;
    fn entry(self: &Self, id: EntryId) -> Result<&Entry>;
    fn select(self: &Self, filter: &Filter, cache: &Cache) -> Result<Arc<Selection>>;
    fn functions_named(self: &Self, id: EntryId, name: &str, cache: &Cache) -> Result<Vec<FunctionRef>>;
    fn function(self: &Self, wanted: &FunctionRef, cache: &Cache) -> Result<Function>;
    fn variables(self: &Self, function: &FunctionRef) -> Result<Variables>;
    fn dump(self: &Self) -> Result<Dump>;
    fn module(self: &Self, image: &Span) -> Result<Binary>;
});

expose!(ResolverExt for Resolver {
    fn memory(self: &Self) -> u64;
    fn cache(self: &Self) -> &Cache;
    fn store(self: &Self) -> &Store;
    fn list(self: &Self, binary: &Binary, query: &Query) -> Result<Listing>;
    fn select(self: &Self, binary: &Binary, query: &Query) -> Result<Found>;
    fn find(self: &Self, binary: &Binary, pc: &Pc, query: &Query) -> Result<Found>;
    fn prepare(self: &Self, binary: &Binary, function: &FunctionRef) -> Result<Arc<Prepared>>;
    fn locate(self: &Self, prepared: &Arc<Prepared>, offset: Offset, context: usize) -> Location;
    fn locate_hits(self: &Self, binary: &Binary, found: &mut Found, context: usize) -> Vec<Location>;
});

expose!(AnswerExt for Answer {
    fn without_matches(pc: &str, reason: Note) -> Self;
});
