//! What one line of a saved `cuobjdump -sass` or `nvdisasm` listing is.

use pcmap_sass::{Instruction, bare_instruction};

use crate::Arch;

#[derive(Debug, PartialEq)]
pub(super) enum Kind<'a> {
    /// cuobjdump's `Fatbin elf code:` and the like, with its middle word.
    Banner(&'a str),
    /// One of the `key = value` lines under a banner.
    BannerField,
    /// `code for sm_90`, which starts a cubin in cuobjdump's output.
    CodeFor(Arch),
    /// Any other mention of the architecture.
    Arch(Arch),
    /// Starts a cubin in nvdisasm's output.
    ElfType,
    Function(&'a str),
    /// The end of a function, or the start of data.
    End,
    Row {
        position: u64,
        rest: &'a str,
    },
    /// An encoding on a line of its own: a second half, or a control word.
    Word(u64),
    Label(&'a str),
    /// `//## File "f", line 5`, and what follows `inlined at`.
    Position((&'a str, u32), Option<(&'a str, u32)>),
    /// A part of such a comment, as a mail program's wrapping leaves it.
    BrokenPosition,
    /// `...`, where rows were left out.
    Ellipsis,
    /// nvdisasm's mark of a kernel.
    Entry,
    Other,
}

impl<'a> Kind<'a> {
    /// `text` is cleaned, and has no prefixes.
    pub fn of(text: &'a str) -> Self {
        let text = text.trim();
        let after = |start: &str| Some(text.strip_prefix(start)?.trim_start());
        if let Some((inside, rest)) = after("/*").and_then(|rest| rest.split_once("*/")) {
            let row =
                u64::from_str_radix(inside.trim(), 16).map(|position| Self::Row { position, rest });
            return row.ok().or_else(|| word_in(text).map(Self::Word)).unwrap_or(Self::Other);
        }
        let arch = |text: &str| text.split([',', ' ']).next()?.parse().ok();
        let banner = || Some(Self::Banner(after("Fatbin ")?.strip_suffix(" code:")?));
        let section = |name: &'a str| {
            name.split(',').next()?.strip_prefix(".text.").map(Self::Function).or(Some(Self::End))
        };
        let label = || {
            let label = text.strip_suffix(':').filter(|label| !label.contains(' '))?;
            Some(label.strip_prefix(".text.").map_or(Self::Label(label), Self::Function))
        };
        banner()
            .or_else(|| after("code for ").and_then(arch).map(Self::CodeFor))
            .or_else(|| after("arch =").or(after(".target ")).and_then(arch).map(Self::Arch))
            .or_else(|| after(".headerflags").and_then(arch_of_flags).map(Self::Arch))
            .or_else(|| after(".elftype").map(|_| Self::ElfType))
            .or_else(|| Some(Self::Function(after("Function")?.strip_prefix(':')?.trim())))
            .or_else(|| after(".section ").and_then(section))
            .or_else(|| Some(position(after("//## File")?).unwrap_or(Self::BrokenPosition)))
            .or_else(|| after("inlined at").map(|_| Self::BrokenPosition))
            .or_else(|| {
                after(".other ").filter(|rest| rest.contains("STO_CUDA_ENTRY")).map(|_| Self::Entry)
            })
            .or_else(|| after(".......").or(after("member ")).map(|_| Self::End))
            .or_else(|| ["...", "…"].contains(&text).then_some(Self::Ellipsis))
            .or_else(|| is_banner_field(text).then_some(Self::BannerField))
            .or_else(label)
            .unwrap_or(Self::Other)
    }
}

fn is_banner_field(text: &str) -> bool {
    let key = text.split_once(" =").map_or("", |(key, _)| key);
    let is_key = key.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_ ".contains(&byte));
    !key.is_empty() && is_key
        || text.starts_with("====")
        || ["compressed", "has debug info"].contains(&text)
}

fn arch_of_flags(flags: &str) -> Option<Arch> {
    let digits = flags.split_once("EF_CUDA_SM")?.1.split(|c: char| !c.is_ascii_digit()).next()?;
    Some(Arch::new(digits.parse().ok()?, flags.contains("ACCELERATORS").then_some('a')))
}

fn position(text: &str) -> Option<Kind<'_>> {
    fn place(text: &str) -> Option<(&str, u32)> {
        let (file, rest) = text.strip_prefix('"')?.split_once("\", line ")?;
        Some((file, rest.split(' ').next()?.parse().ok()?))
    }
    let caller = match text.split_once(" inlined").filter(|(own, _)| place(own).is_some()) {
        Some((_, caller)) => Some(place(caller.strip_prefix(" at ")?)?),
        None => None,
    };
    Some(Kind::Position(place(text)?, caller))
}

/// The hex digits of the encoding in a row, wherever its layout puts that.
fn encoding_in(text: &str) -> Option<&str> {
    let mut comments = text.split("/*").skip(1).filter_map(|rest| Some(rest.split_once("*/")?.0));
    comments.find_map(|comment| comment.trim().strip_prefix("0x"))
}

pub(super) fn word_in(text: &str) -> Option<u64> {
    u64::from_str_radix(encoding_in(text).filter(|digits| digits.len() == 16)?, 16).ok()
}

/// Tesla has instructions of 4 bytes among those of 8.
pub(super) fn is_short(row: &str) -> bool {
    encoding_in(row).is_some_and(|digits| digits.len() == 8)
}

/// The instruction of a row, unless it is one of data.
pub(super) fn instruction_in(row: &str) -> Option<String> {
    let text = bare_instruction(row);
    text.starts_with(|first: char| first == '@' || first.is_ascii_uppercase()).then_some(text)
}

/// Whether this line shows that a text is a listing.
pub(super) fn is_distinctive(text: &str) -> bool {
    match Kind::of(text) {
        Kind::Banner(_) | Kind::CodeFor(_) | Kind::ElfType => true,
        Kind::Row { rest, .. } => {
            Instruction::from_listing(rest).is_some_and(|row| row.is_surely_sass())
        }
        _ => false,
    }
}
