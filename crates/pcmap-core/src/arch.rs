//! GPU architectures, and how each lays out its instructions.

use std::fmt;
use std::str::FromStr;

use pcmap_sass::Sm;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Offset};

/// An architecture such as `sm_80`, `sm_90a` or `sm_100f`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Arch {
    number: u32,
    suffix: Option<char>,
}

impl Arch {
    pub(crate) const fn new(number: u32, suffix: Option<char>) -> Self {
        Self { number, suffix }
    }

    /// The 90 of `sm_90a`.
    pub const fn number(self) -> u32 {
        self.number
    }

    /// The `a` of `sm_90a`.
    pub const fn suffix(self) -> Option<char> {
        self.suffix
    }

    /// Whether this filter admits `image`: `sm_90` admits `sm_90a`, but not the reverse.
    pub(crate) fn admits(self, image: Self) -> bool {
        self.number == image.number && (self.suffix.is_none() || self.suffix == image.suffix)
    }

    /// Whether a GPU of `device` can run this code: one of the same generation, and no older.
    pub(crate) fn runs_on(self, device: Self) -> bool {
        self.number / 10 == device.number / 10 && self.number <= device.number
    }

    /// `None` for Tesla, where widths vary.
    pub(crate) const fn instruction_size(self) -> Option<u64> {
        match self.number {
            70.. => Some(16),
            20.. => Some(8),
            _ => None,
        }
    }

    /// sm_5x and sm_6x spend the first word of every four on scheduling, and sm_3x of every eight.
    pub(crate) const fn is_control_word(self, offset: Offset) -> bool {
        match self.number {
            50..70 => offset.0 % 32 < 8,
            30..50 => offset.0 % 64 < 8,
            _ => false,
        }
    }

    /// How many offsets cuobjdump prints for `size` bytes of code.
    pub(crate) fn instruction_count(self, size: u64) -> Option<u64> {
        let words = size / self.instruction_size()?;
        let bundle = if self.number < 50 { 8 } else { 4 };
        Some(if self.is_control_word(Offset(0)) { words - words.div_ceil(bundle) } else { words })
    }

    /// The offsets that cuobjdump prints for `size` bytes of code; none for Tesla.
    pub(crate) fn instruction_offsets(self, size: u64) -> impl DoubleEndedIterator<Item = Offset> {
        let (step, count) = self.instruction_size().map_or((0, 0), |step| (step, size / step));
        (0..count)
            .map(move |index| Offset(index * step))
            .filter(move |&offset| !self.is_control_word(offset))
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut buffer = [0; 4];
        let suffix: &str = self.suffix.map_or("", |suffix| suffix.encode_utf8(&mut buffer));
        match f.width() {
            Some(_) => f.pad(&format!("sm_{}{suffix}", self.number)),
            None => write!(f, "sm_{}{suffix}", self.number),
        }
    }
}

impl FromStr for Arch {
    type Err = Error;

    /// Takes `sm_90a`, `sm90a`, `compute_90a`, `90a` and `9.0a`, in either case.
    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.trim().to_ascii_lowercase();
        let bare = ["compute_", "sm_", "sm"]
            .iter()
            .find_map(|prefix| lower.strip_prefix(prefix))
            .unwrap_or(&lower);
        let suffix = bare.chars().last().filter(|last| matches!(last, 'a' | 'f'));
        let digits = &bare[..bare.len() - usize::from(suffix.is_some())];
        match digits.replacen('.', "", 1).parse() {
            Ok(number) => Ok(Self { number, suffix }),
            Err(_) => Err(Error::new(
                ErrorKind::InvalidQuery,
                format!("`{text}` is not an architecture; write it like sm_90 or sm_90a"),
            )),
        }
    }
}

impl From<Arch> for Sm {
    fn from(arch: Arch) -> Self {
        Self(arch.number())
    }
}

impl From<Arch> for String {
    fn from(arch: Arch) -> Self {
        arch.to_string()
    }
}

impl TryFrom<String> for Arch {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_the_spellings_of_nvcc_and_pytorch() {
        for text in ["sm_90a", "SM90A", "compute_90a", "90a", "9.0a"] {
            assert_eq!(text.parse::<Arch>().unwrap().to_string(), "sm_90a");
        }
        for text in ["", "sm_", "hopper", "sm_90x", "é"] {
            assert!(text.parse::<Arch>().is_err(), "{text}");
        }
    }

    #[test]
    fn maxwell_skips_control_words() {
        let offsets: Vec<_> = Arch::new(52, None).instruction_offsets(64).map(|o| o.0).collect();
        assert_eq!(offsets, [0x8, 0x10, 0x18, 0x28, 0x30, 0x38]);
    }
}
