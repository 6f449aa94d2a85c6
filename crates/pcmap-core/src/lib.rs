//! Maps a CUDA program counter to its SASS offset, PTX line and source line.

// The hidden modules serve pcmap's own crates. They are not part of the public API.
#[doc(hidden)]
pub mod dump;
#[doc(hidden)]
pub mod function;
#[doc(hidden)]
pub mod limits;
#[doc(hidden)]
pub mod ptx;
#[doc(hidden)]
pub mod sass;
#[doc(hidden)]
pub mod span;

mod address;
mod arch;
mod error;
mod location;

pub use address::{Offset, SymbolOffset, VirtualPc};
pub use arch::Arch;
pub use error::{Error, ErrorKind, Result};
pub use location::{
    Alternative, Basis, ContextRow, Frame, ImageRef, Location, Note, PtxLine, Sass, Source,
};
