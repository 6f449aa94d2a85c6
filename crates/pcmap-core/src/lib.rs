//! Maps a CUDA program counter to its SASS offset, PTX line and source line.
//!
//! It needs no GPU, driver or toolkit. Open a [`Binary`] and ask a [`Resolver`]:
//!
//! ```
//! use pcmap_core::{Binary, Options, Query, Resolver};
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
//! let binary = Binary::open("examples/spin")?;
//! let answer = Resolver::new(Options::default()).map(&binary, "relax+0x1f0", &Query::default())?;
//!
//! let source = answer.matches[0].source.as_ref().expect("it was built with -lineinfo");
//! assert!(source.basis.is_exact());
//! assert_eq!(source.frames[0].file_name(), "spin.cu");
//! # Ok::<(), pcmap_core::Error>(())
//! ```
//!
//! What this page lists is the public API, and keeps working in later releases. pcmap's own crates
//! reach the rest through the hidden module `internal`, which changes without notice.

mod address;
mod arch;
mod binary;
mod columns;
mod correct;
mod error;
mod formats;
mod function;
mod headers;
#[doc(hidden)]
pub mod internal;
mod io;
mod limits;
mod location;
mod memo;
mod names;
mod notes;
mod options;
pub mod progress;
mod python;
mod recover;
mod resolve;
mod sources;
mod store;

pub use address::{Offset, SymbolOffset, VirtualPc};
pub use arch::Arch;
pub use binary::Binary;
pub use error::{Error, ErrorKind, Result};
pub use io::jit_caches::{JitCache, JitCompiler};
pub use location::{
    Alternative, Basis, ContextRow, Frame, ImageRef, Location, PtxLine, Sass, Source, TritonVariant,
};
pub use notes::Note;
pub use options::{Options, Query};
pub use pcmap_sass::waits::Loop;
pub use resolve::{Answer, Resolver};
