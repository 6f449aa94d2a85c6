//! How gdb writes a place in a function: `<name+496>`, and `name + 496 in section S of FILE`.
//!
//! A PC that is given to the resolver and a line of a log are both read with this.

use std::path::PathBuf;

use crate::SymbolOffset;
use crate::names::is_balanced;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SymbolicAddress {
    /// Empty in the rows of `disassemble`, whose heading has it.
    pub name: String,
    pub offset: SymbolOffset,
}

/// What `info symbol` prints.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InfoSymbol {
    pub name: String,
    pub offset: SymbolOffset,
    pub section: String,
    /// gdb leaves it out if it knows only one file.
    pub file: Option<PathBuf>,
}

/// Digits only, with no sign.
pub(super) fn number(digits: &str, radix: u32) -> Option<u64> {
    u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}

pub(super) fn prefixed_hex(text: &str) -> Option<u64> {
    number(text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))?, 16)
}

/// Hex, with or without `0x`.
pub fn parse_hex(text: &str) -> Option<u64> {
    prefixed_hex(text).or_else(|| number(text, 16))
}

impl SymbolicAddress {
    /// `name+496`. The number is decimal unless it has `0x`.
    pub(super) fn with_offset(text: &str) -> Option<Self> {
        let (name, offset) = text.rsplit_once('+')?;
        let offset = prefixed_hex(offset.trim()).or_else(|| number(offset.trim(), 10))?;
        Some(Self { name: name.trim().to_owned(), offset: SymbolOffset(offset) })
    }

    /// gdb leaves an offset of 0 out.
    pub(super) fn of(text: &str) -> Self {
        let at_entry = || Self { name: text.trim().to_owned(), offset: SymbolOffset(0) };
        Self::with_offset(text).unwrap_or_else(at_entry)
    }

    /// Reads the `<name+496>` or `<name>` that `text` starts with, and returns what follows it.
    pub fn in_brackets(text: &str) -> Option<(Self, &str)> {
        /// Each costs a pass over the name.
        const MOST_TRIED: usize = 256;
        let text = text.strip_prefix('<')?;
        // The name has `>`s of its own, in templates and operators.
        let ends = text.match_indices('>').map(|(at, _)| (&text[..at], &text[at + 1..]));
        let mut ends =
            ends.filter(|(_, rest)| !rest.starts_with(['(', '>', '=']) && !rest.starts_with("::"));
        let is_sure = |(inside, rest): &(&str, &str)| {
            let before_number = inside.trim_end_matches(char::is_alphanumeric);
            rest.starts_with(':')
                || before_number.ends_with('+') && Self::with_offset(inside).is_some()
        };
        let sure = ends.clone().find(is_sure);
        let (inside, rest) =
            sure.or_else(|| ends.by_ref().take(MOST_TRIED).find(|(name, _)| is_balanced(name)))?;
        Some((Self::of(inside), rest))
    }
}

impl InfoSymbol {
    pub fn parse(line: &str) -> Option<Self> {
        let (symbol, place) = line.split_once(" in section ")?;
        let SymbolicAddress { name, offset } = SymbolicAddress::of(symbol);
        let (section, rest) = place.split_once(' ').unwrap_or((place, ""));
        let file = rest.strip_prefix("of ").map(PathBuf::from);
        Some(Self { name, offset, section: section.to_owned(), file })
    }

    /// The name that cuobjdump prints after `Function :`. `None` for host code.
    pub fn kernel(&self) -> Option<&str> {
        // gcc sorts host code into sections like these. A kernel of such a name is the symbol too,
        // or the `$kernel$` of its callee.
        let owner = self.name.trim_start_matches('$').split(['$', '(']).next();
        let is_gccs = |name: &&str| {
            ["unlikely", "startup", "hot", "exit"].contains(name) && owner != Some(name)
        };
        self.section.strip_prefix(".text.").filter(|name| !is_gccs(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_its_own_brackets() {
        for name in ["f", "Box<int>::f(int)", "f<a<b>, c>", "operator>(a, a)", "A::operator->()"] {
            for (suffix, offset) in [("", 0), ("+16", 16)] {
                for rest in ["", " and more", ": BRA 0x10 <g+32>"] {
                    let expected =
                        SymbolicAddress { name: name.into(), offset: SymbolOffset(offset) };
                    let text = format!("<{name}{suffix}>{rest}");
                    assert_eq!(SymbolicAddress::in_brackets(&text), Some((expected, rest)));
                }
            }
        }
        for cut in ["<f+16", "<f<int>", "<f<int>(int)+1"] {
            assert_eq!(SymbolicAddress::in_brackets(cut), None);
        }
    }

    #[test]
    fn only_gpu_code_has_a_kernel() {
        let kernel = |line| InfoSymbol::parse(line).unwrap().kernel().map(str::to_owned);
        assert_eq!(kernel("operator+(a) in section .text._Z1kv of a.o"), Some("_Z1kv".into()));
        assert_eq!(kernel("main + 4 in section .text"), None);
        assert_eq!(kernel("main + 4 in section .text.startup of a.out"), None);
        assert_eq!(kernel("hot + 16 in section .text.hot"), Some("hot".into()));
        assert_eq!(kernel("$hot$_Z1fv + 16 in section .text.hot"), Some("hot".into()));
    }
}
