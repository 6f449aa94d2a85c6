//! Cleaned lines from a stream, in bounded memory.

use std::io::{self, Read};

use super::{Encoding, Line};
use crate::limits::LINE_LENGTH;

/// Yields each line as soon as its end has arrived.
#[derive(Debug)]
pub struct LineReader<R> {
    input: R,
    encoding: Option<Encoding>,
    buffer: Vec<u8>,
    /// Where the next line starts in `buffer`.
    start: usize,
    number: u64,
    position: u64,
    /// A CR ends lines only if it ends the first. Later ones are mostly a progress bar's.
    ends_at_cr: bool,
}

/// Whether what would be one line by its LF is several by its CRs.
pub fn has_inner_cr(line: &str) -> bool {
    line.trim_end().contains('\r')
}

/// The lines of a text that is already in memory.
pub fn lines_of(bytes: &[u8]) -> impl Iterator<Item = Line> {
    LineReader::new(bytes).map_while(Result::ok)
}

impl<R: Read> LineReader<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            encoding: None,
            buffer: Vec::new(),
            start: 0,
            number: 0,
            position: 0,
            ends_at_cr: false,
        }
    }

    /// For a part of a text, which has no byte-order mark of its own.
    pub fn with_encoding(input: R, encoding: Encoding) -> Self {
        Self { encoding: Some(encoding), ..Self::new(input) }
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
        let (encoding, rest) = (self.encoding?, &self.buffer[self.start..]);
        if self.ends_at_cr {
            encoding.line_length_with_cr(rest)
        } else {
            encoding.line_length(rest)
        }
    }

    /// Returns false at the end of the input.
    fn fill(&mut self) -> io::Result<bool> {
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
        self.encoding = self.encoding.or_else(|| Encoding::of(&self.buffer));
        if let Some(encoding) = self.encoding.filter(|_| self.position == 0) {
            let first = encoding.line_length(&self.buffer).unwrap_or(self.buffer.len());
            self.ends_at_cr = has_inner_cr(&encoding.decode(&self.buffer[..first]));
        }
        Ok(count > 0)
    }

    fn take(&mut self, length: usize) -> Line {
        let bytes = &self.buffer[self.start..][..length];
        self.start += length;
        self.position += length as u64;
        Line::new(self.number, &self.encoding.unwrap_or_default().decode(bytes))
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
            } else if ready.is_some() || !self.fill()? {
                let line = (length > 0).then(|| self.take(length));
                return Ok(cut.or(line));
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
    use super::*;

    /// Gives one byte at a time, as a slow pipe may.
    struct Trickle<'a>(&'a [u8]);

    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(&mut buffer[..1])
        }
    }

    #[test]
    fn every_encoding_gives_the_same_lines() {
        // U+0A41 and U+4100 hold the bytes of a newline, across two units.
        let text = "\u{feff}0x1f0\r\n\u{a41}\u{4100}\r\n\r\nlast";
        for encoding in [Encoding::Utf8, Encoding::Utf16Le, Encoding::Utf16Be] {
            let bytes = encoding.encode(text);
            let lines = LineReader::new(Trickle(&bytes)).map(|line| line.unwrap().text);
            assert_eq!(lines.collect::<Vec<_>>(), ["0x1f0", "\u{a41}\u{4100}", "", "last"]);
        }
    }

    #[test]
    fn an_endless_line_is_cut_and_the_next_is_whole() {
        let text = "x".repeat(3 * LINE_LENGTH as usize + 5) + "\nnext\n";
        let lines =
            lines_of(text.as_bytes()).map(|line| (line.number, line.text.len(), line.is_cut));
        assert_eq!(lines.collect::<Vec<_>>(), [(1, LINE_LENGTH as usize, true), (2, 4, false)]);
    }
}
