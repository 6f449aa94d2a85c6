//! The ways to write a PC.

use std::str::FromStr;

use super::symbolic::{InfoSymbol, SymbolicAddress, number, parse_hex, prefixed_hex};
use crate::address::LOWEST_ADDRESS;
use crate::{Error, ErrorKind, Offset, SymbolOffset, VirtualPc};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pc {
    /// `0x1f0`, `1f0` or `/*01f0*/`.
    Offset(Offset),
    /// `kernel+0x1f0` or `<kernel+496>`.
    Symbol { name: String, offset: SymbolOffset },
    /// `0x7f3a5d2b6af0`.
    Virtual(VirtualPc),
    /// `file.cu:42`: the reverse question.
    Line { file: String, line: u32 },
}

impl Pc {
    fn of_number(value: u64) -> Self {
        if value >= LOWEST_ADDRESS {
            Self::Virtual(VirtualPc(value))
        } else {
            Self::Offset(Offset(value))
        }
    }

    fn of_symbol(text: &str) -> Option<Self> {
        let SymbolicAddress { name, offset } = SymbolicAddress::with_offset(text)?;
        // `0x100+16` is a sum that someone expects to be worked out, not a name.
        let is_name = name.starts_with(|first: char| !first.is_ascii_digit());
        is_name.then_some(Self::Symbol { name, offset })
    }

    /// gdb's `<name+496>` or `<name>`, perhaps after its address and before its instruction.
    fn of_bracketed(text: &str) -> Option<Self> {
        let (address, bracketed) = text.split_at(text.find('<')?);
        let address = address.trim_start_matches(['*', '=', '>']).trim();
        let is_after_text = !address.is_empty() && prefixed_hex(address).is_none();
        if is_after_text || bracketed.starts_with("<unnamed>::") {
            return None;
        }
        let SymbolicAddress { name, offset } = match SymbolicAddress::in_brackets(bracketed) {
            Some((symbol, rest)) if rest.starts_with(':') => symbol,
            _ => SymbolicAddress::of(bracketed[1..].strip_suffix('>')?),
        };
        if name.is_empty() {
            // `disassemble` leaves the name out, but never the offset too.
            return bracketed.starts_with("<+").then_some(Self::Offset(Offset(offset.0)));
        }
        Some(Self::Symbol { name, offset })
    }

    fn of_info_symbol(text: &str) -> Option<Self> {
        InfoSymbol::parse(text).map(|InfoSymbol { name, offset, .. }| Self::Symbol { name, offset })
    }

    fn of_line(text: &str) -> Option<Self> {
        let (file, line) = text.rsplit_once(':')?;
        let line = number(line, 10)?.try_into().ok()?;
        // A compiler's `file:line:column`.
        Self::of_line(file)
            .or_else(|| (!file.is_empty()).then(|| Self::Line { file: file.to_owned(), line }))
    }
}

impl FromStr for Pc {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        crate::limits::check("the length of a PC", text.len() as u64, crate::limits::NAME_LENGTH)?;
        let in_comment = || parse_hex(text.strip_prefix("/*")?.split_once("*/")?.0.trim());
        let pc =
            parse_hex(text.trim_end_matches([':', ','])).or_else(in_comment).map(Self::of_number);
        pc.or_else(|| Self::of_info_symbol(text))
            .or_else(|| Self::of_bracketed(text))
            .or_else(|| Self::of_symbol(text))
            .or_else(|| Self::of_line(text))
            .ok_or_else(|| {
                let forms =
                    "0x1f0, /*01f0*/, kernel+0x1f0, <kernel+496>, an address, or file.cu:42";
                Error::new(
                    ErrorKind::InvalidQuery,
                    format!("`{text}` is not a PC; write it as {forms}"),
                )
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_has_its_value() {
        let symbol =
            |name: &str, offset| Pc::Symbol { name: name.to_owned(), offset: SymbolOffset(offset) };
        let line = |file: &str, line| Pc::Line { file: file.to_owned(), line };
        let cases = [
            ("0x1f0", Pc::Offset(Offset(0x1f0))),
            (" 0X1F0\r", Pc::Offset(Offset(0x1f0))),
            ("240", Pc::Offset(Offset(0x240))),
            ("/*01f0*/", Pc::Offset(Offset(0x1f0))),
            ("/*01f0*/  @P0 BRA 0x90 ;", Pc::Offset(Offset(0x1f0))),
            ("0x00007f10a0001260 <+608>:\tEXIT", Pc::Offset(Offset(608))),
            ("0x7f3a5d2b6af0", Pc::Virtual(VirtualPc(0x7f3a_5d2b_6af0))),
            ("/*7f3a5d2b6af0*/", Pc::Virtual(VirtualPc(0x7f3a_5d2b_6af0))),
            ("blur+0x1f0", symbol("blur", 0x1f0)),
            ("add+240", symbol("add", 240)),
            ("<_Z4blurPfi+496>", symbol("_Z4blurPfi", 496)),
            ("<_Z4blurPfi>", symbol("_Z4blurPfi", 0)),
            ("=> 0x7f10a0001260 <Box<int>::f(int)+608>:\tEXIT", symbol("Box<int>::f(int)", 608)),
            ("0x7f10a0001260 <f+608>:\tBRA 0x7f10a0001200 <f+512>", symbol("f", 608)),
            ("<unnamed>::f<int>(int)+0x10", symbol("<unnamed>::f<int>(int)", 16)),
            (
                "f<a<b>, 'c'>(x&) + 32 in section .text._Z1f of /tmp/elf.o",
                symbol("f<a<b>, 'c'>(x&)", 32),
            ),
            ("src/c++/file.cu:42", line("src/c++/file.cu", 42)),
            ("file.cu:42:7", line("file.cu", 42)),
        ];
        for (text, expected) in cases {
            assert_eq!(text.parse::<Pc>().unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn nothing_else_is_guessed_at() {
        for text in [
            "",
            "0x",
            "blur",
            "blur+1f0",
            "<>",
            "< >",
            "0x10 <>: EXIT",
            "-16",
            "+16",
            "0x100+16",
            "0x1ffffffffffffffff",
            ":42",
            "a.cu:x",
        ] {
            assert_eq!(text.parse::<Pc>().unwrap_err().kind(), ErrorKind::InvalidQuery, "{text}");
        }
    }
}
