//! The client's side of the gdb commands: from what gdb knows of an address to its location.

mod locator;
mod on_disk;
mod session;

pub use locator::{LocateError, Located, Locator};
pub use on_disk::{Mismatch, NotOnDisk};
pub use session::Session;
