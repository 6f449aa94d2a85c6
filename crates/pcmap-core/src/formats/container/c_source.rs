//! Images that nvcc wrote out as C: `.fatbin.c`, with `.quad` lines today and arrays around 2010.

use std::sync::LazyLock;

use regex::Regex;

use super::{Collector, ELF_MAGIC, Payload, fatbin, ptx_outline};
use crate::io::span::Span;
use crate::io::text;
use crate::{Error, Result};

pub(super) fn is_c_source(head: &str) -> bool {
    /// A first word with the magic number of a cubin or fatbin, or nvcc's name for old PTX.
    static FIRST_WORD: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?-u)(?:\.quad|\{)\s*0x(?i:[0-9a-f]{8})?(?i:464c457f|ba55ed50)|_deviceText[\w$]*\s*\[\d*\]\s*=";
        Regex::new(pattern).expect("the pattern is valid")
    });
    (head.contains(".quad") || head.contains("] =") || head.contains("]="))
        && !head.contains('\0')
        && FIRST_WORD.is_match(head)
}

pub(super) fn read(file: &Span, found: &mut Collector) -> Result<()> {
    let bytes = file.bytes()?;
    let text = text::decode(&bytes);
    let quads = text
        .split(".quad")
        .skip(1)
        .flat_map(|rest| rest[..rest.find(['\\', '"']).unwrap_or(rest.len())].split(','));
    add(quads, found);
    for rest in text.split('{').skip(1) {
        add(rest[..rest.find('}').unwrap_or(rest.len())].split(','), found);
    }
    // One file is one translation unit.
    found.contents.entries.iter_mut().for_each(|entry| entry.fatbin = Some(0));
    Ok(())
}

/// Adds the image in a list of words, if it holds one.
fn add<'a>(words: impl Iterator<Item = &'a str>, found: &mut Collector) {
    let (mut bytes, mut width, mut unreadable) = (Vec::new(), None, None);
    // A pasted copy wraps anywhere, even inside a number.
    for word in words.map(|word| word.split_whitespace().collect::<String>()) {
        let digits = word.to_ascii_lowercase();
        let digits = digits.strip_prefix("0x").map(|digits| digits.trim_end_matches(['u', 'l']));
        match digits.and_then(|digits| Some((digits.len(), u64::from_str_radix(digits, 16).ok()?)))
        {
            Some((length, value)) => {
                let width = *width.get_or_insert(if length > 8 { 8 } else { 4 });
                bytes.extend(&value.to_le_bytes()[..width]);
            }
            None if word.is_empty() => {}
            None => {
                unreadable = Some(word.chars().take(24).collect::<String>());
                break;
            }
        }
    }
    let ptx_target = ptx_outline::target(&bytes[..bytes.len().min(16 << 10)]);
    let is_cubin = bytes.starts_with(ELF_MAGIC);
    if !is_cubin && !bytes.starts_with(fatbin::MAGIC) && ptx_target.is_none() {
        return;
    }
    if let Some(word) = unreadable {
        let at = bytes.len();
        found.damaged(Error::damaged(format!(
            "`{word}`, at byte {at:#x} of an array, is not a number"
        )));
    }
    if is_cubin {
        found.add_cubin(Payload::plain(Span::of_bytes(bytes)), None);
    } else if let Some(arch) = ptx_target.filter(|_| !bytes.starts_with(fatbin::MAGIC)) {
        bytes.truncate(memchr::memchr(0, &bytes).unwrap_or(bytes.len()));
        let name = found.next_name(super::ImageKind::Ptx, arch, "");
        found.add_ptx(Span::of_bytes(bytes), name, arch);
    } else {
        fatbin::read_all(&Span::of_bytes(bytes), found);
    }
}
