//! What mapping asks of a function's machine code.

mod printed;
mod waits;

pub use pcmap_sass::padding;
pub use printed::{Printed, bare_instruction};
pub use waits::{FirstTry, Waits, is_access};
