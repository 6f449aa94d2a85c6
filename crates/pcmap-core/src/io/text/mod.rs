//! Text as people save and paste it: logs, listings, PTX and sources.
//!
//! It is UTF-8 unless a byte-order mark says UTF-16. A line ends in LF, CRLF or CR.

mod clean;
mod lines;

use std::borrow::Cow;
use std::io::Read;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

pub use clean::{Line, clean};
pub use lines::{LineReader, count_lines, line_length, pending_crs};

use super::span::Span;
use crate::Result;

/// A whole text, with every line ending in LF. What is invalid becomes U+FFFD.
///
/// CR CR LF ends two lines here, as it does for a compiler.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    with_lf(UTF_8.decode(bytes).0)
}

fn with_lf(text: Cow<'_, str>) -> Cow<'_, str> {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text }
}

/// [`String::from_utf8_lossy`], several times as fast.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode_without_bom_handling(bytes).0
}

/// As [`lossy`], with no copy of bytes that are text already.
pub fn into_lossy(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| lossy(error.as_bytes()).into_owned())
}

/// Turns UTF-16 into UTF-8, and passes any other bytes through.
pub fn utf8_reader(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).build(input)
}

/// A text file that can be read in parts, or given to ptxas. It is held in memory, decoded, only if
/// it has a byte-order mark or no LF. Either way CR CR LF ends one line, as for a [`LineReader`].
pub fn plain_file(file: &Span) -> Result<Span> {
    let head = file.clamped(0, 16 << 10).bytes()?;
    if Encoding::for_bom(&head).is_none() && head.contains(&b'\n') {
        return Ok(file.clone());
    }
    let text = UTF_8.decode(&file.bytes()?).0.replace("\r\r\n", "\n");
    Ok(Span::of_bytes(with_lf(text.into()).into_owned()))
}

#[cfg(test)]
mod tests {
    use pcmap_testkit::utf16;

    use super::*;

    #[test]
    fn a_file_has_the_same_lines_in_every_encoding() {
        let text = "a\r\r\nb\r\nc\rd\n";
        for bytes in [text.into(), format!("\u{feff}{text}").into(), utf16(text, u16::to_le_bytes)]
        {
            let file = plain_file(&Span::of_bytes(bytes)).unwrap();
            let lines = LineReader::new(file.reader()).map(|line| line.unwrap().text);
            assert_eq!(lines.collect::<Vec<_>>(), ["a", "b", "c", "d"]);
        }
    }

    #[test]
    fn a_source_has_the_lines_that_nvcc_counts() {
        assert_eq!(decode(b"a\r\r\nb\r\nc\rd"), "a\n\nb\nc\nd");
    }
}
