//! Listed code from before sm_70, rewritten as the nearest instructions of today.
//!
//! The result has about the same class, registers and flow, which is enough to compare code. It does
//! not compute the same values.

use crate::{
    File, Guard, Instruction, Offset, Operand, OperandKind, Register, RegisterName, Sm,
    bare_instruction,
};

/// Stands for the condition code `CC`. No old architecture has uniform predicates.
const CONDITION_CODE: Register = Register::UniformPredicate(0);
const TESLA_REGISTERS: u8 = 128;
/// Bounds the search for the target of a `SYNC`.
const MOST_PUSHED: usize = 64;

/// One result for each row of a listing, in order. From sm_70 on, the rows are only parsed.
pub fn modernize<'a>(
    sm: Sm,
    rows: impl Iterator<Item = (Offset, &'a str)>,
) -> impl Iterator<Item = Option<Instruction>> {
    let mut pushed = Vec::new();
    rows.map(move |(offset, text)| {
        if sm >= Sm(70) {
            return Instruction::from_listing(text);
        }
        let mut instruction = Instruction::from_listing(&respelled(sm, text))?;
        add_pushed_target(&mut instruction, offset, &mut pushed);
        add_condition_code(&mut instruction);
        add_lookup_table(&mut instruction);
        if sm < Sm(20) {
            rewrite_tesla_operands(&mut instruction);
        }
        let modifiers = &instruction.mnemonic[instruction.opcode().len()..];
        instruction.mnemonic = [new_opcode(&instruction), modifiers].into_iter().collect();
        Some(instruction)
    })
}

/// Gives registers and modifiers their names of today.
fn respelled(sm: Sm, text: &str) -> String {
    let is_separator = |it: char| !it.is_ascii_alphanumeric() && it != '_';
    let respell = |piece: &str| {
        let (word, separator) = piece.split_at(piece.find(is_separator).unwrap_or(piece.len()));
        let word = match word.as_bytes() {
            b"pt" => "PT".to_owned(),
            b"CC" => CONDITION_CODE.to_string(),
            b"CV" | b"WT" => "STRONG".to_owned(),
            b"S128" => "128".to_owned(),
            // Fermi writes `SR_Tid_X`.
            [b'S', b'R', b'_', ..] => format!("SR_{}", word[3..].to_uppercase().replace('_', ".")),
            // Tesla has condition registers, address registers and halves of registers.
            [b'C', b'0'..=b'3'] if sm < Sm(20) => word.replace('C', "P"),
            [b'A', b'0'..=b'7'] if sm < Sm(20) => word.replace('A', "UR"),
            [b'R', b'0'..=b'9', .., b'L'] => word[..word.len() - 1].to_owned(),
            // Writing an upper half leaves the lower one, so it stands as a register of its own.
            [b'R', b'0'..=b'9', .., b'H'] => (word[1..word.len() - 1].parse::<u8>()).map_or_else(
                |_| word.to_owned(),
                |number| format!("R{}", number | TESLA_REGISTERS),
            ),
            _ => word.to_owned(),
        };
        word + separator
    };
    bare_instruction(text).split_inclusive(is_separator).map(respell).collect()
}

/// `SSY`, `PBK` and `PCNT` push the places that `SYNC`, `BRK` and `CONT` go to.
fn add_pushed_target(instruction: &mut Instruction, at: Offset, pushed: &mut Vec<(&str, u64)>) {
    pushed.retain(|&(_, target)| target > at.0);
    let opcode = instruction.opcode();
    if let Some(&(_, target)) = pushed.iter().rfind(|(popper, _)| *popper == opcode) {
        instruction.operands.push(OperandKind::Integer(target).into());
    } else if let Some((_, popper)) =
        [("SSY", "SYNC"), ("PBK", "BRK"), ("PCNT", "CONT")].iter().find(|it| it.0 == opcode)
    {
        pushed.extend(instruction.last_integer().map(|target| (*popper, target)));
        pushed.drain(..pushed.len().saturating_sub(MOST_PUSHED));
    }
}

fn operand(register: Register) -> Operand {
    OperandKind::Register(RegisterName::Numbered(register)).into()
}

/// `IADD R2.CC` writes the carry, and `IADD.X` reads it.
fn add_condition_code(instruction: &mut Instruction) {
    if instruction.has("X") {
        instruction.operands.push(operand(CONDITION_CODE));
    }
    if instruction.operands.first().is_some_and(|result| result.suffix == ".UP0") {
        instruction.operands[0].suffix.clear();
        instruction.operands.insert(1, operand(CONDITION_CODE));
    }
}

/// `LOP` names its operation, where `LOP3` has a table.
fn add_lookup_table(instruction: &mut Instruction) {
    if matches!(instruction.opcode(), "LOP" | "LOP32I") {
        let tables = [("AND", 0xc0), ("OR", 0xfc), ("XOR", 0x3c)];
        let table = tables.iter().find(|(name, _)| instruction.has(name)).map_or(0x33, |it| it.1);
        instruction.operands.push(OperandKind::Integer(table).into());
    }
}

/// As in `ISET.S32.C0 o [0x7f], g [0x6], R0, LE` and `MOV R0 (C1.EQ), R1`, once respelled.
fn rewrite_tesla_operands(instruction: &mut Instruction) {
    let predicate = |text: &str| {
        Some(Register::Predicate(
            text.strip_prefix('P')?.get(..1)?.parse().ok().filter(|&n| n < 4)?,
        ))
    };
    let is_store = instruction.opcode() == "R2G";
    let flags = instruction.modifiers().find_map(predicate);
    let Instruction { guard, mnemonic, operands } = instruction;
    operands.retain_mut(|operand| {
        match &mut operand.kind {
            OperandKind::Symbol(text) => {
                let predicate = text.strip_prefix('(').and_then(predicate);
                *guard = predicate.and_then(|it| Guard::new(RegisterName::Numbered(it), false));
                return false;
            }
            OperandKind::Name(test) if test.starts_with(char::is_uppercase) => {
                mnemonic.extend([".", test]);
                return false;
            }
            // The arguments are given bank 0 below, so Tesla's own banks move up by one.
            OperandKind::Constant { bank, .. } => *bank = bank.saturating_add(1),
            OperandKind::Indexed { name, .. } if name == "o" => {
                operand.kind = OperandKind::Register(RegisterName::Constant(File::General));
            }
            // Shared memory starts with the launch's shape and the arguments. Its offsets count
            // elements, not bytes.
            OperandKind::Indexed { name, address }
                if name == "g" && address.uniform.is_none() && !is_store =>
            {
                let size = if operand.suffix.ends_with("16") { 2 } else { 4 };
                address.offset = address.offset.wrapping_mul(size);
                operand.kind = OperandKind::Constant { bank: 0, address: *address };
            }
            _ => {}
        }
        true
    });
    let discarded = OperandKind::Register(RegisterName::Constant(File::General));
    let sets_only_flags =
        flags.is_some() && operands.first().is_some_and(|it| it.kind == discarded);
    if sets_only_flags && mnemonic.starts_with("ISET.") {
        let test = mnemonic.rsplit('.').next().unwrap_or_default();
        let sign = if mnemonic.contains(".U") { ".U32" } else { "" };
        *mnemonic = ["ISETP.", test, sign, ".AND"].into_iter().collect();
        operands[0].kind = OperandKind::Register(RegisterName::Constant(File::Predicate));
    }
    if let Some(flags) = flags {
        operands.insert(operands.len().min(1), operand(flags));
    }
}

/// With the modifiers that the old opcode implies.
fn new_opcode(instruction: &Instruction) -> &str {
    // `FMUL32I` has a wide immediate, and Tesla's `FMUL32` is a short instruction.
    let opcode = instruction.opcode().trim_end_matches("32I").trim_end_matches("32");
    match opcode.trim_end_matches('_') {
        "GLD" | "LDU" => "LDG",
        "GST" => "STG",
        "G2R" => "LDS",
        "R2G" => "STS",
        "LLD" => "LDL",
        "LST" => "STL",
        "GATOM" => "ATOMG",
        "GRED" => "RED",
        "MVI" | "MVC" | "R2A" | "A2R" => "MOV",
        "ISCADD" => "LEA",
        "IMAD" | "XMAD" | "IMADSP" => "IMUL",
        "FMAD" => "FFMA",
        "SHL" => "SHF.L",
        "SHR" if instruction.has("U32") => "SHF.R",
        "SHR" => "SHF.R.S32",
        "ISET" => "VISET",
        "LOP" => "LOP3",
        "PSETP" => "PLOP3",
        "ICMP" | "FCMP" => "SEL",
        "VMNMX" => "VIMNMX",
        "DMNMX" => "FMNMX",
        "BFE" | "BFI" => "PRMT",
        "RRO" => "MUFU",
        "RCP" => "MUFU.RCP",
        "RSQ" => "MUFU.RSQ",
        "LG2" => "MUFU.LG2",
        "EX2" => "MUFU.EX2",
        "SIN" => "MUFU.SIN",
        "COS" => "MUFU.COS",
        "TEXS" | "TLDS" | "TLD4S" => "TEX",
        "SSY" | "PBK" | "PCNT" | "PRET" => "BSSY",
        "SYNC" | "BRK" | "CONT" => "BRA",
        "CAL" | "JCAL" => "CALL",
        "DEPBAR" | "TEXDEPBAR" => "YIELD",
        opcode => opcode,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(sm: u32, cases: &[(&str, &str)]) {
        let rows = (0..).step_by(8).map(Offset).zip(cases.iter().map(|case| case.0));
        for (found, (_, expected)) in modernize(Sm(sm), rows).zip(cases) {
            assert_eq!(found.unwrap().to_string(), *expected);
        }
    }

    #[test]
    fn carries_and_pushed_targets_become_operands() {
        let cases = [
            ("SSY 0x30", "BSSY 0x30"),
            ("{ IADD32I R2.CC, R0, 0x4 ;", "IADD R2, UP0, R0, 0x4"),
            ("IADD.X R3, RZ, R1", "IADD.X R3, RZ, R1, UP0"),
            ("@P0 SYNC", "@P0 BRA 0x30"),
            ("LDG.E.CV R0, [R2]", "LDG.E.STRONG R0, [R2]"),
            ("S2R R0, SR_CTAid_X", "S2R R0, SR_CTAID.X"),
            ("SYNC", "BRA"),
            ("LOP32I.AND R0, R0, 0x1f", "LOP3.AND R0, R0, 0x1f, 0xc0"),
        ];
        check(50, &cases);
    }

    #[test]
    fn teslas_conditions_become_predicates_and_its_arguments_constants() {
        let cases = [
            ("MOV.U16 R0H, g [0x1].U16;", "MOV.U16 R128, c[0x0] [0x2].U16"),
            ("ISET.S32.C0 o [0x7f], g [0x6], R0, LE;", "ISETP.LE.AND PT, P0, c[0x0][0x18], R0"),
            ("MOV32 R0 (C1.EQ), R21L", "@P1 MOV R0, R21"),
            ("R2G.U32.U32 g [A1+0x8], R0", "STS.U32.U32 g[UR1+0x8], R0"),
            ("RET C0.NE", "RET P0.NE"),
        ];
        check(10, &cases);
    }
}
