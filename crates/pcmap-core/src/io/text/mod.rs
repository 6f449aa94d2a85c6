//! Text as people paste it: logs, transcripts and listings.

pub mod annotate;
mod clean;
mod encoding;
mod lines;

pub use clean::{Line, clean};
pub use encoding::Encoding;
pub use lines::{LineReader, lines_of};
