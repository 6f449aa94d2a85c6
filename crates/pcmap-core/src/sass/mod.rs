//! What mapping asks of a function's machine code.

mod waits;

pub use pcmap_sass::padding;
pub use waits::{FirstTry, Waits, is_access};
