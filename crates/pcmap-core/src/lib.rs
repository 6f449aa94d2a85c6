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
//! What this page lists is the public API, and keeps working in later releases. Items hidden from
//! it serve pcmap's own crates and change without notice.

#[doc(hidden)]
pub mod binary;
#[doc(hidden)]
pub mod cache;
#[doc(hidden)]
pub mod container;
#[doc(hidden)]
pub mod cubin;
#[doc(hidden)]
pub mod dump;
#[doc(hidden)]
pub mod function;
#[doc(hidden)]
pub mod limits;
#[doc(hidden)]
pub mod names;
#[doc(hidden)]
pub mod progress;
#[doc(hidden)]
pub mod ptx;
#[doc(hidden)]
pub mod recover;
#[doc(hidden)]
pub mod resolve;
#[doc(hidden)]
pub mod sass;
#[doc(hidden)]
pub mod span;
#[doc(hidden)]
pub mod stamp;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod toolkit;
#[doc(hidden)]
pub mod walk;

mod address;
mod arch;
mod correct;
mod error;
mod location;
mod recent;
mod sources;

pub use address::{Offset, SymbolOffset, VirtualPc};
pub use arch::Arch;
#[doc(inline)]
pub use binary::Binary;
pub use error::{Error, ErrorKind, Result};
pub use location::{
    Alternative, Basis, ContextRow, Frame, ImageRef, Location, Loop, Note, PtxLine, Sass, Source,
};
#[doc(inline)]
pub use resolve::{Answer, Options, Query, Resolver};

/// Every lock here guards a memo that is whole between statements, so a panic elsewhere must not
/// make it unusable.
#[doc(hidden)]
pub fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
