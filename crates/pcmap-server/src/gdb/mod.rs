//! The client's side of the gdb commands: from what gdb knows of an address to its location.

mod breakpoints;
mod locator;
mod on_disk;
mod session;

pub use breakpoints::block_starts;
pub use locator::{LineMatches, LocateError, Located, Locator};
pub use on_disk::{Mismatch, NotOnDisk};
pub use session::{Session, Slot};
