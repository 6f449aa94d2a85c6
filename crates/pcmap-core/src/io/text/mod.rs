//! Text as people paste it: logs, transcripts and listings.

mod clean;
mod encoding;
mod lines;

pub use clean::{Line, clean};
pub use encoding::Encoding;
pub use lines::{LineReader, has_inner_cr, lines_of};
