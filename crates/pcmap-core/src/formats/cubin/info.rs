//! NVIDIA's attribute records (`.nv.info`, `.nv.compat`) and the note that says how it was built.

use bytes::Buf;
use serde::{Deserialize, Serialize};

use crate::Offset;
use crate::function::Arguments;
use crate::io::toolkit::parse_release;
use crate::notes::Producer;

const SIZED_FORMAT: u8 = 4;
const ARGUMENT_BANK: u8 = 0x0a;
const ARGUMENT: u8 = 0x17;
/// Replaces [`ARGUMENT`] in a kernel with more than 4 KiB of them.
const LARGE_ARGUMENT: u8 = 0x45;
const REGISTER_COUNT: u8 = 0x2f;
const INDIRECT_BRANCHES: u8 = 0x34;
const COMPAT_IS_ARCH_SPECIFIC: u8 = 9;

/// Each record's attribute and data, up to the first one that is cut short.
fn records(mut section: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (head, rest) = section.split_first_chunk::<4>()?;
        let data;
        (data, section) = if head[0] == SIZED_FORMAT {
            rest.split_at_checked(u16::from_le_bytes([head[2], head[3]]).into())?
        } else {
            (&head[2..], rest)
        };
        Some((head[1], data))
    })
}

fn words_of(section: &[u8], wanted: u8) -> impl Iterator<Item = impl Iterator<Item = u32>> {
    records(section)
        .filter(move |(attribute, _)| *attribute == wanted)
        .map(|(_, data)| data.as_chunks().0.iter().copied().map(u32::from_le_bytes))
}

/// Pairs of a symbol's index and its register count.
pub(super) fn register_counts(global_info: &[u8]) -> impl Iterator<Item = (usize, u32)> {
    words_of(global_info, REGISTER_COUNT)
        .filter_map(|mut words| Some((words.next()? as usize, words.next()?)))
}

pub(super) fn indirect_branches(function_info: &[u8]) -> Vec<(Offset, Vec<Offset>)> {
    let offset = |word: u32| Offset(word.into());
    let mut branches = Vec::new();
    for mut words in words_of(function_info, INDIRECT_BRANCHES) {
        while let (Some(branch), Some(count)) = (words.next(), words.nth(1)) {
            branches
                .push((offset(branch), words.by_ref().take(count as usize).map(offset).collect()));
        }
    }
    branches
}

pub(super) fn arguments(function_info: &[u8]) -> Option<Arguments> {
    let bank = words_of(function_info, ARGUMENT_BANK).find_map(|mut words| words.nth(1));
    let first = bank? & 0xffff;
    let mut arguments = Vec::new();
    for (attribute, size_shift) in [(ARGUMENT, 18), (LARGE_ARGUMENT, 0)] {
        for mut words in words_of(function_info, attribute) {
            if let (Some(place), Some(layout)) = (words.nth(1), words.next()) {
                let start = first + (place >> 16);
                arguments.push(start..start + (layout >> size_shift & 0xffff));
            }
        }
    }
    arguments.sort_by_key(|argument| argument.start);
    Some(Arguments { start: first, each: arguments })
}

pub(super) fn is_arch_specific(compat: &[u8]) -> bool {
    records(compat)
        .any(|(attribute, data)| attribute == COMPAT_IS_ARCH_SPECIFIC && data.first() == Some(&1))
}

/// What a cubin records of the ptxas run that made it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipe {
    /// Such as `(12, 9)`.
    pub release: Option<(u32, u32)>,
    pub ptxas_options: Option<String>,
    /// Where that run shows it. nvcc's, clang's and a run by hand all look alike.
    pub producer: Option<Producer>,
}

impl Recipe {
    /// Whether a tool of this release may be the one that made the cubin.
    pub fn admits(&self, release: (u32, u32)) -> bool {
        self.release.is_none_or(|recorded| recorded == release)
    }
}

/// Reads ptxas's note in `.note.nv.tkinfo`.
pub(super) fn recipe(mut notes: &[u8]) -> Option<Recipe> {
    loop {
        let name_size = notes.try_get_u32_le().ok()? as usize;
        let size = notes.try_get_u32_le().ok()? as usize;
        let (note, rest) =
            notes.get(4 + name_size.next_multiple_of(4)..)?.split_at_checked(size)?;
        let (offsets, strings) = note.split_first_chunk::<24>()?;
        let text = |field: usize| {
            let start = (&offsets[4 * field..]).get_u32_le() as usize;
            std::ffi::CStr::from_bytes_until_nul(strings.get(start..)?).ok()?.to_str().ok()
        };
        // Triton's is `ptxas-blackwell`.
        if text(2).is_some_and(|tool| tool.starts_with("ptxas")) {
            let ptxas_options = text(5).map(str::to_owned);
            let producer = producer(text(4).unwrap_or_default(), text(5).unwrap_or_default());
            let release = text(3).and_then(parse_release);
            return Some(Recipe { release, ptxas_options, producer });
        }
        notes = rest.get(size.next_multiple_of(4) - size..)?;
    }
}

fn producer(build: &str, options: &str) -> Option<Producer> {
    let has = |option| options.split(' ').any(|word| word == option);
    if has("-m") {
        None
    } else if has("-lineinfo") && has("-suppress-debug-info") {
        // That is how Triton turns its lines off.
        Some(Producer::Triton)
    } else {
        // The ptxas inside NVRTC was given no build id.
        build.starts_with("Build system must define").then_some(Producer::Nvrtc)
    }
}
