//! Instructions as listings and logs show them: of any architecture, and perhaps cut short.

use crate::parse::parse_leniently;
use crate::table::is_opcode;
use crate::{Instruction, Operand, OperandKind, Register};

/// Opcodes of Tesla to Pascal that can stand with no register operand, and are in no later set.
const OLD_BARE_OPCODES: [&str; 10] =
    ["SSY", "SYNC", "PBK", "BRK", "PCNT", "CONT", "CAL", "JCAL", "PRET", "TEXDEPBAR"];

/// `text` without the comments, braces, hints and semicolon that a listing puts around it.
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

/// The guard and the opcode of a [`bare_instruction`], as it spells them and whatever its operands.
pub fn guard_and_opcode(text: &str) -> (Option<&str>, Option<&str>) {
    let mut words = text.split([' ', '.']).peekable();
    let guard = words.next_if(|word| word.starts_with('@'));
    (guard, words.next().filter(|word| !word.is_empty()))
}

impl Instruction {
    /// As `parse`, but an operand that is cut short, or has a syntax from before sm_70, is kept as
    /// an [`OperandKind::Name`]. Prose can pass: see [`Instruction::is_surely_sass`].
    pub fn from_listing(text: &str) -> Option<Self> {
        parse_leniently(&bare_instruction(text))
    }

    /// Whether it is SASS, and not just any line that starts with a word in capitals.
    pub fn is_surely_sass(&self) -> bool {
        is_opcode(self.opcode())
            || OLD_BARE_OPCODES.contains(&self.opcode())
            || self.named_registers().next().is_some()
    }

    /// The registers that its operands and addresses name, without the upper parts of wide ones.
    pub fn named_registers(&self) -> impl Iterator<Item = Register> {
        let names = |operand: &Operand| match operand.address() {
            Some(address) => [address.base, address.uniform].map(|part| Some(part?.name)),
            None => [operand.register_name(), None],
        };
        self.operands.iter().flat_map(names).filter_map(|name| name?.register())
    }

    /// The last operand, if it is an integer, as a branch's target is.
    pub fn last_integer(&self) -> Option<u64> {
        self.operands.last()?.integer()
    }

    pub fn is_nop(&self) -> bool {
        self.opcode() == "NOP"
    }

    /// Of any architecture.
    pub fn is_call(&self) -> bool {
        matches!(self.opcode(), "CALL" | "CAL" | "JCAL")
    }

    /// The target, if this is a branch with no guard.
    pub fn jump_target(&self) -> Option<u64> {
        self.last_integer().filter(|_| self.opcode() == "BRA" && self.guard.is_none())
    }

    /// Whether a relocation can make one of the two from the other. It rewrites operands, or
    /// turns a `YIELD` into a `NOP`.
    pub fn is_same_but_for_relocation(&self, other: &Self) -> bool {
        let is_idle = |it: &Self| it.is_nop() || it.opcode() == "YIELD";
        self.guard == other.guard
            && (self.opcode() == other.opcode() || is_idle(self) && is_idle(other))
    }

    /// Whether this, from a paste, is `actual`, whose targets are offsets from `base`.
    ///
    /// A terminal may have cut it short, and nvdisasm prints labels where others print numbers.
    pub fn agrees_with(&self, actual: &Self, base: Option<u64>) -> bool {
        let is_symbol = |operand: &Operand| matches!(operand.kind, OperandKind::Symbol(_));
        let mut pairs = self.operands.iter().zip(&actual.operands).enumerate();
        let operands_agree = pairs.all(|(index, (shown, actual))| {
            let is_moved = || Some(shown.integer()? == base?.wrapping_add(actual.integer()?));
            without_hints(shown) == without_hints(actual)
                || is_symbol(shown)
                || is_symbol(actual)
                || is_moved() == Some(true)
                || index + 1 == self.operands.len() && is_cut_from(shown, actual)
        });
        (self.guard, &self.mnemonic) == (actual.guard, &actual.mnemonic) && operands_agree
    }
}

/// Only some versions of some tools print `.reuse` and descriptors.
fn without_hints(operand: &Operand) -> Operand {
    let mut operand = Operand { is_reused: false, ..operand.clone() };
    if let OperandKind::Memory { descriptor, .. } = &mut operand.kind {
        *descriptor = None;
    }
    operand
}

/// Whether `shown` is the start of `actual`, up to a bracket or to a place inside one.
fn is_cut_from(shown: &Operand, actual: &Operand) -> bool {
    let shown = shown.to_string();
    let shown = match shown.strip_prefix("desc[") {
        Some(rest) => rest.split_once(']').map_or("", |(_, address)| address),
        None => &shown,
    };
    let is_open = shown.matches('[').count() > shown.matches(']').count();
    let actual = without_hints(actual).to_string().replace(' ', "");
    actual.strip_prefix(shown).is_some_and(|rest| is_open || rest.starts_with('['))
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
    fn a_text_gives_its_guard_and_opcode() {
        assert_eq!(guard_and_opcode("@!P0 LDG.E R0, [R2]"), (Some("@!P0"), Some("LDG")));
        assert_eq!(guard_and_opcode("EXIT"), (None, Some("EXIT")));
        assert_eq!(guard_and_opcode(""), (None, None));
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
            ("LDGSTS.E desc[UR4][R2.64],[R8]", "LDGSTS.E [R8], desc[UR4][R2.64]", true),
            ("PR P2R R27,RZ,0x4", "P2R R27, PR, RZ, 0x4", true),
            ("G2R.U32 R0, g [A1+0x4].U32", "G2R.U32 R0, g[A1+0x4].U32", true),
            ("G2R.U32 R0, g [A1+0x4].U32", "G2R.U32 R0, g [A2+0x4].U32", false),
            ("LDS R1[R2+0x4]", "LDS R1, [R2+0x8]", false),
            ("LDC R1, c[0x0][0x", "LDC R1, c[0x0][0x28]", true),
            ("LDC R1, c[0x0]", "LDC R1, c[0x0][0x28]", true),
            ("LDC R1, c[0x3][0x", "LDC R1, c[0x0][0x28]", false),
            ("LDC R1,", "LDC R1, c[0x0][0x28]", true),
            ("FADD R1, R2, -|c[0x0][0x2", "FADD R1, R2, -|c[0x0][0x28]|", true),
            ("LDG.E R0, desc[UR4][R2.6", "LDG.E R0, [R2.64]", true),
            ("LDG.E R0, desc[UR", "LDG.E R0, desc[UR4][R2.64]", true),
            ("@!P1 BRA 0x7f00000011f0", "@!P1 BRA 0x1e0", false),
            ("@P1 BRA 0x1e0", "@!P1 BRA 0x1e0", false),
            ("MOV R0, R1", "MOV R0, R10", false),
            ("FMUL R7, R0, 0.25", "FMUL R7, R0, 0.5", false),
            ("ISETP.GE.AND P0, PT, R0, R1, PT", "ISETP.GT.AND P0, PT, R0, R1, PT", false),
        ];
        for (shown, actual, expected) in cases {
            let [one, other] = [shown, actual].map(|it| Instruction::from_listing(it).unwrap());
            assert_eq!(one.agrees_with(&other, Some(0x7f00_0000_1000)), expected, "{shown}");
        }
    }

    #[test]
    fn calls_jumps_and_relocated_forms_are_told() {
        let read = |text| Instruction::from_listing(text).unwrap();
        assert!(read("CALL.REL.NOINC 0x90").is_call() && read("JCAL 0x0").is_call());
        assert!(!read("RET.REL.NODEC R4 0x0").is_call() && read("NOP").is_nop());
        let targets =
            ["BRA 0x90", "@P0 BRA 0x90", "BSSY B0, 0x90"].map(|it| read(it).jump_target());
        assert_eq!(targets, [Some(0x90), None, None]);
        let is_same = |one, other| read(one).is_same_but_for_relocation(&read(other));
        assert!(is_same("MOV R4, 0x0", "MOV R4, 0x7f00") && is_same("YIELD", "NOP"));
        assert!(!is_same("MOV R4, 0x0", "@P0 MOV R4, 0x0") && !is_same("YIELD", "EXIT"));
    }

    #[test]
    fn other_text_is_no_instruction() {
        for text in ["mov %rsp,%rbp", "Cannot access memory", ".byte 0xff", "", "@P0", "I am", "_Z"]
        {
            assert_eq!(Instruction::from_listing(text), None, "{text}");
        }
        let is_sass = |text| Instruction::from_listing(text).unwrap().is_surely_sass();
        assert!(!is_sass("ERROR in the allocator, , é (R1)"));
        assert!(is_sass("GLD.U32 R1, global14 [R0]") && is_sass("SSY 0x48"));
    }
}
