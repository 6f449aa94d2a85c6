//! Where lines end, and cleaned lines from a stream in bounded memory.

use std::io::{self, Read};

use memchr::{memchr_iter, memchr2};

use super::{Line, lossy};
use crate::limits::LINE_LENGTH;

/// The length of the line ending that `bytes` starts with. CR CR LF is one: a log gets it by passing
/// through two terminals.
fn ending_length(bytes: &[u8]) -> usize {
    match bytes {
        [b'\r', b'\r', b'\n', ..] => 3,
        [b'\r', b'\n', ..] => 2,
        _ => 1,
    }
}

/// The length of the first line with its ending, if it has one.
pub fn line_length(bytes: &[u8]) -> Option<usize> {
    memchr2(b'\n', b'\r', bytes).map(|at| at + ending_length(&bytes[at..]))
}

/// The number of line endings.
pub fn count_lines(bytes: &[u8]) -> usize {
    let lone_crs = memchr_iter(b'\r', bytes).filter(|&at| ending_length(&bytes[at..]) == 1);
    bytecount::count(bytes, b'\n') + lone_crs.count()
}

/// How many CRs at the end of a stream's bytes so far may yet turn out to belong to an LF.
pub fn pending_crs(bytes: &[u8]) -> usize {
    bytes.iter().rev().take(2).take_while(|&&byte| byte == b'\r').count()
}

/// Yields each line of UTF-8 as soon as its end has arrived.
#[derive(Debug)]
pub struct LineReader<R> {
    input: R,
    has_ended: bool,
    buffer: Vec<u8>,
    /// Where the next line starts in `buffer`.
    start: usize,
    number: u64,
    position: u64,
}

impl<R: Read> LineReader<R> {
    pub fn new(input: R) -> Self {
        Self { input, has_ended: false, buffer: Vec::new(), start: 0, number: 0, position: 0 }
    }

    /// How many bytes the lines so far took.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Whether the next line is there already. If not, whoever writes it may be waiting for us.
    pub fn has_line_ready(&self) -> bool {
        self.ready_length().is_some()
    }

    fn ready_length(&self) -> Option<usize> {
        let rest = &self.buffer[self.start..];
        line_length(&rest[..rest.len() - if self.has_ended { 0 } else { pending_crs(rest) }])
    }

    fn fill(&mut self) -> io::Result<()> {
        self.buffer.drain(..self.start);
        self.start = 0;
        let mut block = [0; 32 << 10];
        let count = loop {
            match self.input.read(&mut block) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                outcome => break outcome?,
            }
        };
        self.buffer.extend(&block[..count]);
        self.has_ended = count == 0;
        Ok(())
    }

    fn take(&mut self, length: usize) -> Line {
        let bytes = &self.buffer[self.start..][..length];
        self.start += length;
        self.position += length as u64;
        Line::new(self.number, &lossy(bytes))
    }

    fn read_line(&mut self) -> io::Result<Option<Line>> {
        const MOST: usize = LINE_LENGTH as usize;
        self.number += 1;
        let mut cut = None;
        loop {
            let ready = self.ready_length();
            let length = ready.unwrap_or(self.buffer.len() - self.start);
            if length > MOST {
                let start = self.take(MOST);
                cut.get_or_insert(Line { is_cut: true, ..start });
            } else if ready.is_some() || self.has_ended {
                let line = (length > 0).then(|| self.take(length));
                return Ok(cut.or(line));
            } else {
                self.fill()?;
            }
        }
    }
}

impl<R: Read> Iterator for LineReader<R> {
    type Item = io::Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_line().transpose()
    }
}

#[cfg(test)]
mod tests {
    use pcmap_testkit::utf16;

    use super::*;
    use crate::io::text::utf8_reader;

    /// Gives one byte at a time, as a slow pipe may.
    struct Trickle<'a>(&'a [u8]);

    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(&mut buffer[..1])
        }
    }

    fn texts(input: impl Read) -> Vec<String> {
        LineReader::new(utf8_reader(input)).map(|line| line.unwrap().text).collect()
    }

    #[test]
    fn every_encoding_gives_the_same_lines() {
        // U+0A41 and U+4100 hold the bytes of a newline, across two units.
        let text = "0x1f0\r\n\u{a41}\u{4100}\r\n\r\nlast";
        let marked = format!("\u{feff}{text}").into_bytes();
        for bytes in [marked, utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes)] {
            assert_eq!(texts(Trickle(&bytes)), ["0x1f0", "\u{a41}\u{4100}", "", "last"]);
        }
    }

    #[test]
    fn a_lone_cr_ends_a_line_wherever_it_is() {
        let text = b"a\nb\rc\r\nd\r\r\ne\r\rf\n\rg\r\r";
        let expected = ["a", "b", "c", "d", "e", "", "f", "", "g", ""];
        assert_eq!(texts(&text[..]), expected);
        assert_eq!(texts(Trickle(text)), expected);
        assert_eq!(count_lines(text), expected.len());
    }

    #[test]
    fn an_endless_line_is_cut_and_the_next_is_whole() {
        let text = "x".repeat(3 * LINE_LENGTH as usize + 5) + "\nnext\n";
        let lines = LineReader::new(text.as_bytes()).map(Result::unwrap);
        let lines = lines.map(|line| (line.number, line.text.len(), line.is_cut));
        assert_eq!(lines.collect::<Vec<_>>(), [(1, LINE_LENGTH as usize, true), (2, 4, false)]);
    }
}
