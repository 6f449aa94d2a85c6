//! An instruction as a tool printed it, with the tools' differences of spelling taken out.

use std::sync::LazyLock;

use regex::Regex;

use pcmap_sass::is_opcode;

/// Opcodes of Tesla to Pascal that can stand with no register operand, and are in no later set.
const OLD_BARE_OPCODES: [&str; 10] =
    ["SSY", "SYNC", "PBK", "BRK", "PCNT", "CONT", "CAL", "JCAL", "PRET", "TEXDEPBAR"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Printed {
    /// Without comments, braces or its semicolon.
    pub text: String,
    /// Such as `@!P0`.
    pub guard: Option<String>,
    /// With its modifiers.
    pub mnemonic: String,
    pub operands: Vec<String>,
}

/// `text` without what a listing puts around an instruction.
pub fn bare_instruction(text: &str) -> String {
    let mut text = text.trim_start();
    // CUDA 4 prints the encoding first.
    if let Some((_, rest)) = text.strip_prefix("/*").and_then(|rest| rest.split_once("*/")) {
        text = rest;
    }
    let ends = [";", "/*", "//", "(*", " &", " ?"].map(|end| text.find(end).unwrap_or(text.len()));
    let text = text[..ends.into_iter().min().unwrap_or(0)].trim_start_matches([' ', '\t', '{']);
    // Braces enclose a dual issue on sm_5x and sm_6x, and also `DEPBAR`'s own set.
    let text = if text.contains('{') { text } else { text.trim_end_matches([' ', '\t', '}']) };
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Printed {
    pub fn parse(text: &str) -> Option<Self> {
        /// Hints and descriptors that only some versions of some tools print.
        static OPTIONAL: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\.reuse|(?-u:\b)desc\[UR[0-9Z]+\](?<address>\[)| (?<index>\[0x)")
                .expect("the pattern is valid")
        });
        let text = bare_instruction(text);
        let (guard, rest) = match text.split_once(' ') {
            Some((guard, rest)) if guard.starts_with('@') => (Some(guard), rest),
            _ => (None, text.as_str()),
        };
        // cuda-gdb 13 moves the `PR` of `P2R R1, PR, RZ, 0x4` to the front.
        let rest = rest.strip_prefix("PR ").or(rest.strip_prefix("UPR ")).unwrap_or(rest);
        let (mnemonic, operands) = rest.split_once(' ').unwrap_or((rest, ""));
        let opcode = mnemonic.split('.').next()?;
        let is_capital = |byte: u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_');
        let is_mnemonic = opcode.len() >= 2
            && opcode.starts_with(|first: char| first.is_ascii_uppercase())
            && opcode.bytes().all(is_capital)
            && mnemonic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte));
        if !is_mnemonic {
            return None;
        }
        // cuda-gdb adds the symbol after an address.
        let symbol = operands
            .split_once(" <")
            .and_then(|(before, rest)| Some([before, rest.rsplit_once('>')?.1]));
        let operands = symbol.unwrap_or([operands, ""]).concat();
        let operands = OPTIONAL.replace_all(&operands, "$address$index");
        let operands = operands.split([',', ' ']).filter(|operand| !operand.is_empty());
        Some(Self {
            guard: guard.filter(|guard| !["@PT", "@UPT"].contains(guard)).map(str::to_owned),
            mnemonic: mnemonic.to_owned(),
            operands: operands.map(str::to_owned).collect(),
            text,
        })
    }

    pub fn opcode(&self) -> &str {
        self.mnemonic.split('.').next().unwrap_or_default()
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.mnemonic.split('.').skip(1).any(|part| part == modifier)
    }

    /// Whether it is SASS, and not just any line that starts with a word in capitals.
    pub fn is_surely_sass(&self) -> bool {
        is_opcode(self.opcode())
            || OLD_BARE_OPCODES.contains(&self.opcode())
            || self.registers().next().is_some()
    }

    /// Each numbered register or predicate that an operand names.
    pub fn registers(&self) -> impl Iterator<Item = &str> {
        let is_label = |operand: &&String| operand.contains(['`', '(']);
        let operands = self.operands.iter().filter(move |operand| !is_label(operand));
        operands.flat_map(|operand| registers_in(operand))
    }

    /// The last operand, if it is a plain number.
    pub fn last_number(&self) -> Option<u64> {
        number(self.operands.last()?)
    }

    /// The operands, cut before each `[`, where cuda-gdb 13 prints no comma.
    fn pieces(&self) -> Vec<&str> {
        let mut pieces = Vec::new();
        for operand in
            self.operands.iter().filter(|operand| !["PR", "UPR"].contains(&operand.as_str()))
        {
            let mut rest = operand.as_str();
            while let Some(at) = rest.match_indices('[').map(|(at, _)| at).find(|&at| at > 0) {
                pieces.push(&rest[..at]);
                rest = &rest[at..];
            }
            pieces.push(rest);
        }
        pieces
    }

    /// Whether this, from a paste, is `actual`, whose targets are offsets from `base`.
    ///
    /// A terminal may have cut it short, and nvdisasm prints labels where others print numbers.
    pub fn agrees_with(&self, actual: &Self, base: Option<u64>) -> bool {
        let is_symbolic = |operand: &str| operand.contains(['`', '(']);
        let pieces = self.pieces();
        let mut pairs = pieces.iter().zip(actual.pieces()).enumerate();
        let operands_agree = pairs.all(|(index, (&shown, actual))| {
            let is_moved = || Some(number(shown)? == base?.wrapping_add(number(actual)?));
            let is_cut = || {
                let is_unfinished = shown.matches('[').count() > shown.matches(']').count();
                index + 1 == pieces.len() && is_unfinished && actual.starts_with(shown)
            };
            shown == actual
                || is_symbolic(shown)
                || is_symbolic(actual)
                || is_moved() == Some(true)
                || is_cut()
        });
        (&self.guard, &self.mnemonic) == (&actual.guard, &actual.mnemonic) && operands_agree
    }
}

/// Each numbered register or predicate in one operand.
fn registers_in(operand: &str) -> impl Iterator<Item = &str> {
    let words = operand.split(|character: char| !character.is_alphanumeric() && character != '_');
    words.filter(|word| {
        let digits = word.strip_prefix('U').unwrap_or(word).strip_prefix(['R', 'P']);
        digits.is_some_and(|digits| digits.parse::<u8>().is_ok())
    })
}

fn number(operand: &str) -> Option<u64> {
    let (is_negative, rest) = operand.strip_prefix('-').map_or((false, operand), |r| (true, r));
    let value = u64::from_str_radix(rest.strip_prefix("0x")?, 16).ok()?;
    Some(if is_negative { value.wrapping_neg() } else { value })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_dual_issues_braces_are_dropped() {
        assert_eq!(bare_instruction("{ IADD R3, RZ, R0 ;"), "IADD R3, RZ, R0");
        assert_eq!(bare_instruction("LDG.E R0, [R2]  }"), "LDG.E R0, [R2]");
        assert_eq!(bare_instruction("DEPBAR.LE SB0, 0x0, {2,1} ;"), "DEPBAR.LE SB0, 0x0, {2,1}");
    }

    #[test]
    fn spellings_agree_and_different_instructions_do_not() {
        let cases = [
            ("STG.E desc[UR4][R2.64],R5", "STG.E desc[UR4][R2.64], R5 ;", true),
            ("LDG.E R0, [R2.64] ", "LDG.E R0, desc[UR4][R2.64]", true),
            ("IMAD R2, R7.reuse, 0x4, R2 ; /* 0x0004 */", "IMAD R2, R7, 0x4, R2", true),
            ("@!P1 BRA 0x7f00000011e0", "@!P1 BRA 0x1e0", true),
            ("@!P1 BRA `(.L_x_3) ;", "@!P1 BRA 0x1e0", true),
            ("RET.REL.NODEC R4,0x7f0000001000", "RET.REL.NODEC R4 0x0", true),
            ("/*0x00001de428004000*/ MOV R0, c [0x0] [0x0];", "MOV R0, c[0x0][0x0]", true),
            ("{ IADD.X R3, RZ, R0 ;", "IADD.X R3, RZ, R0", true),
            ("LDG.E R18[R18.64]", "LDG.E R18, [R18.64]", true),
            ("LDGSTS.E [R8][R2.64]", "LDGSTS.E [R8], desc[UR4][R2.64]", true),
            ("PR P2R R27,RZ,0x4", "P2R R27, PR, RZ, 0x4", true),
            ("LDS R1[R2+0x4]", "LDS R1, [R2+0x8]", false),
            ("LDC R1, c[0x0][0x", "LDC R1, c[0x0][0x28]", true),
            ("@!P1 BRA 0x7f00000011f0", "@!P1 BRA 0x1e0", false),
            ("@P1 BRA 0x1e0", "@!P1 BRA 0x1e0", false),
            ("MOV R0, R1", "MOV R0, R10", false),
            ("FMUL R7, R0, 0.25", "FMUL R7, R0, 0.5", false),
            ("ISETP.GE.AND P0, PT, R0, R1, PT", "ISETP.GT.AND P0, PT, R0, R1, PT", false),
        ];
        for (shown, actual, expected) in cases {
            let (one, other) = (Printed::parse(shown).unwrap(), Printed::parse(actual).unwrap());
            assert_eq!(one.agrees_with(&other, Some(0x7f00_0000_1000)), expected, "{shown}");
        }
    }

    #[test]
    fn other_text_is_no_instruction() {
        for text in ["mov %rsp,%rbp", "Cannot access memory", ".byte 0xff", "", "@P0", "I am"] {
            assert_eq!(Printed::parse(text), None, "{text}");
        }
        assert!(!Printed::parse("ERROR in the allocator").unwrap().is_surely_sass());
    }
}
