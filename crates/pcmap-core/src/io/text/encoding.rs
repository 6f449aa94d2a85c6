//! UTF-8, and the UTF-16 that PowerShell's `>` writes.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Utf8,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    /// By the byte-order mark. `None` while `start` is too short to tell.
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [] | [0xff | 0xfe] => None,
            [0xff, 0xfe, ..] => Some(Self::Utf16Le),
            [0xfe, 0xff, ..] => Some(Self::Utf16Be),
            _ => Some(Self::Utf8),
        }
    }

    /// The length of the first line with its newline, if it is all there.
    pub fn line_length(self, bytes: &[u8]) -> Option<usize> {
        self.length_through(b'\n', bytes)
    }

    /// As [`Self::line_length`], but a CR with no LF after it ends a line too.
    pub fn line_length_with_cr(self, bytes: &[u8]) -> Option<usize> {
        let Some(through_cr) = self.length_through(b'\r', bytes) else {
            return self.line_length(bytes);
        };
        let width = if self == Self::Utf8 { 1 } else { 2 };
        self.line_length(&bytes[..bytes.len().min(through_cr + width)]).or(Some(through_cr))
    }

    fn length_through(self, end: u8, bytes: &[u8]) -> Option<usize> {
        let end = match self {
            Self::Utf8 => return memchr::memchr(end, bytes).map(|at| at + 1),
            Self::Utf16Le => [end, 0],
            Self::Utf16Be => [0, end],
        };
        bytes.as_chunks().0.iter().position(|&unit| unit == end).map(|at| 2 * at + 2)
    }

    /// What is invalid becomes U+FFFD.
    pub fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        let unit = match self {
            // The strict check is several times as fast as the lossy one.
            Self::Utf8 => {
                return str::from_utf8(bytes)
                    .map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from);
            }
            Self::Utf16Le => u16::from_le_bytes,
            Self::Utf16Be => u16::from_be_bytes,
        };
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units).into()
    }

    pub fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Utf8 => text.into(),
            Self::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}
