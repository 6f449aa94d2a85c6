//! What identifies an instruction across builds, and against the PTX that it came from.

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{AccessKind, Atomic, Class, Effects, Flow, Roles, Strength};
use crate::float::Format;
use crate::{Category, Instruction, Operand, OperandKind, RegisterName, Sign};

/// It leaves out what ptxas chooses freely: registers, the datapath, and which opcode does a job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature<'a> {
    /// Any load from a fixed place in a constant bank is a [`Class::Literal`].
    pub class: Class,
    /// Equal for one opcode, on either datapath. Like `variant`, it is the same in every release.
    pub family: u64,
    /// Equal for one opcode with the same modifiers.
    pub variant: u64,
    pub is_uniform: bool,
    /// The bits of its immediate operand. A shift's count is given as the factor that it stands for.
    pub number: Option<u32>,
    /// In PTX's words, where PTX has one. A test and its negation have the same word, since ptxas
    /// inverts branches.
    pub modifiers: SmallVec<[&'a str; 4]>,
    /// By its PTX name, such as `tid.x`.
    pub special_register: Option<&'static str>,
}

impl<'a> Signature<'a> {
    /// `effects` are those of `instruction`.
    pub fn of(instruction: &'a Instruction, effects: &Effects) -> Self {
        let Some(roles) = Roles::of(instruction) else {
            return Self { modifiers: [instruction.opcode()][..].into(), ..Self::default() };
        };
        let class = class(&roles, effects);
        // `R2UR` is a move, but one that ptxas adds for reasons of its own.
        let opcode = if instruction.opcode() == "R2UR" { "R2UR" } else { roles.opcode };
        let family = xxh3_64_with_seed(opcode.as_bytes(), 0);
        Self {
            class,
            family,
            variant: variant(&roles, family),
            is_uniform: roles.opcode != instruction.opcode(),
            number: number(&roles, class, effects),
            modifiers: modifiers(&roles, class, effects),
            special_register: roles.inputs.iter().find_map(special_register),
        }
    }
}

/// `RZ` or `URZ`.
fn is_zero(operand: &Operand) -> bool {
    matches!(operand.register_name(), Some(RegisterName::Constant(file)) if !file.is_predicate())
}

fn integer_at(roles: &Roles<'_>, index: usize) -> Option<u32> {
    Some(roles.inputs.get(index)?.integer()? as u32)
}

/// `LOP3`'s lookup table, or `LEA`'s shift.
fn selector(roles: &Roles<'_>) -> Option<u32> {
    let mut integers = roles.inputs.iter().filter_map(Operand::integer);
    let has_one = matches!(roles.opcode, "LOP3" | "LEA");
    Some(integers.next_back().filter(|_| has_one)? as u32)
}

fn class(roles: &Roles<'_>, effects: &Effects) -> Class {
    use Class::*;
    let copy = if effects.reads.is_empty() { Literal } else { Move };
    match (effects.flow, roles.opcode) {
        (Flow::Call, _) => Call,
        (Flow::IndirectBranch, _) => Branch,
        (Flow::Branch | Flow::Exit | Flow::Return, _) if effects.is_conditional() => Branch,
        (Flow::Branch, _) => Jump,
        (Flow::Exit | Flow::Return, _) => Exit,
        (_, "MOV") => copy,
        // These bring a predicate from one datapath to the other.
        (_, "PLOP3") if effects.reads.iter().count() < 2 => copy,
        (_, "VOTE") if roles.results.len() == 1 && roles.instruction.opcode() == "VOTEU" => copy,
        (_, "IMAD") => multiply_add_class(roles, copy),
        (_, "PRMT") if matches!(integer_at(roles, 1), Some(0x7610 | 0x7710 | 0x9910)) => Resize,
        (_, "HFMA2" | "LDC") if effects.reads.is_empty() => Literal,
        (_, "CS2R") if roles.inputs.iter().any(|input| input.is_named("SRZ")) => Literal,
        // `SHF.R.S32.HI R1, RZ, 0x1f, R0` extends a sign.
        (_, "SHF") if roles.has("R") && roles.has("S32") && integer_at(roles, 1) == Some(31) => {
            Resize
        }
        // ptxas also multiplies halves with `HFMA2`, to keep another pipe busy.
        (_, "HFMA2") if roles.inputs.get(2).is_some_and(is_zero) => FloatMultiply,
        // `HADD2.F32 R1, -RZ, R0.H0_H0`.
        (_, "HADD2") if roles.has("F32") => Convert,
        _ => roles.class,
    }
}

/// ptxas moves, adds and shifts with `IMAD` to keep the multiplier's pipe busy.
fn multiply_add_class(roles: &Roles<'_>, copy: Class) -> Class {
    let [first, second, addend, ..] = roles.inputs else { return Class::Multiply };
    match second.integer() {
        _ if roles.has_any(&["WIDE", "HI"]) => Class::Multiply,
        _ if roles.has("X") => Class::Add,
        _ if is_zero(first) && addend.sign == Sign::Negated && addend.integer().is_none() => {
            Class::Add
        }
        _ if is_zero(first) => copy,
        Some(1) if is_zero(addend) => copy,
        Some(1) => Class::Add,
        Some(factor) if (factor as u32).is_power_of_two() && is_zero(addend) => Class::Shift,
        _ => Class::Multiply,
    }
}

fn variant(roles: &Roles<'_>, family: u64) -> u64 {
    let modifiers = &roles.instruction.mnemonic[roles.instruction.opcode().len()..];
    let is_negated = |it: &Operand| it.sign != Sign::Plain && it.register().is_some();
    let negates = roles.inputs.iter().any(|input| is_negated(input) && !input.is_predicate());
    let special_register = roles.inputs.iter().find_map(|input| match &input.kind {
        OperandKind::SpecialRegister(name) => Some(name.as_str()),
        _ => None,
    });
    let table = selector(roles).filter(|_| roles.opcode == "LOP3").unwrap_or(0);
    let seed = family ^ u64::from(table) << 1 ^ u64::from(negates);
    let parts = [modifiers, special_register.unwrap_or_default()];
    parts.iter().fold(seed, |seed, part| xxh3_64_with_seed(part.as_bytes(), seed))
}

fn number(roles: &Roles<'_>, class: Class, effects: &Effects) -> Option<u32> {
    let factor = |count: u32| 1 << (count % 32);
    match roles.opcode {
        "LEA" => selector(roles).map(factor),
        "SHF" => integer_at(roles, 1).filter(|_| class == Class::Shift).map(factor),
        "SHFL" => integer_at(roles, 1),
        "WARPSYNC" if roles.has("ALL") => None,
        "BAR" | "NANOSLEEP" | "WARPSYNC" | "USETMAXREG" => integer_at(roles, 0),
        // `PRMT R0, R1, 0x7610, R0` and its like only move half a register.
        "PRMT" if class.is_copy() => None,
        "DEPBAR" | "WARPGROUP" => {
            roles.inputs.iter().find_map(Operand::integer).map(|it| it as u32)
        }
        "PLOP3" | "LEPC" => None,
        "IMAD" if integer_at(roles, 1) == Some(1) && class != Class::Literal => None,
        _ => immediate(roles).or_else(|| {
            let is_test = matches!(class, Class::Compare | Class::FloatCompare | Class::Select);
            let has_zero = class == Class::Literal || is_test && roles.inputs.iter().any(is_zero);
            (has_zero && effects.constant.is_none()).then_some(0)
        }),
    }
}

/// Of an arithmetic instruction. A number of 64 bits gives its upper half, and two halves give both.
fn immediate(roles: &Roles<'_>) -> Option<u32> {
    let is_arithmetic = matches!(roles.category, Category::Integer | Category::Float);
    let is_number =
        |it: &&Operand| matches!(it.kind, OperandKind::Integer(_) | OperandKind::Float(_));
    let mut numbers = roles.inputs.iter().filter(is_number);
    if roles.opcode == "LOP3" {
        numbers.next_back();
    }
    let (first, second) = (numbers.next().filter(|_| is_arithmetic)?, numbers.next());
    let half = if roles.has("BF16_V2") { Format::BFLOAT } else { Format::HALF };
    match (&first.kind, second.map(|second| &second.kind)) {
        (OperandKind::Float(high), Some(OperandKind::Float(low))) => {
            Some(high.encode(half)? << 16 | low.encode(half)?)
        }
        (OperandKind::Float(float), _)
            if is_double(roles) || roles.has_any(&["RCP64H", "RSQ64H"]) =>
        {
            float.encode(Format::UPPER_DOUBLE)
        }
        (OperandKind::Float(float), _) => Some((float.value() as f32).to_bits()),
        _ => first.integer().map(|bits| match (bits >> 32) as u32 {
            0 | u32::MAX => bits as u32,
            upper => upper,
        }),
    }
}

fn is_double(roles: &Roles<'_>) -> bool {
    roles.category == Category::Float && roles.opcode.starts_with('D')
}

fn modifiers<'a>(roles: &Roles<'a>, class: Class, effects: &Effects) -> SmallVec<[&'a str; 4]> {
    let named = roles.instruction.modifiers().filter_map(|it| modifier_word(class, it));
    let mut words: SmallVec<_> = named.chain(operation_word(roles, class, effects)).collect();
    if class.is_float_arithmetic() {
        words.extend(is_double(roles).then_some("f64"));
        words.extend(roles.opcode.starts_with('H').then_some("f16"));
    }
    if class == Class::Convert && roles.opcode == "HADD2" {
        words.extend(roles.inputs.last().and_then(|half| match half.suffix.as_str() {
            ".H0_H0" => Some("low half"),
            ".H1_H1" => Some("high half"),
            _ => None,
        }));
    }
    if class != Class::Atomic && effects.strength().is_some_and(Strength::is_strong) {
        words.push("strong");
    }
    words
}

fn modifier_word<'a>(class: Class, modifier: &str) -> Option<&'a str> {
    use Class::*;
    Some(match (class, modifier) {
        (Compare | FloatCompare, "LT" | "GE" | "LTU" | "GEU") => "lt",
        (Compare | FloatCompare, "LE" | "GT" | "LEU" | "GTU") => "le",
        (Compare | FloatCompare, "EQ" | "NE" | "EQU" | "NEU") => "eq",
        (Shift, "L") => "left",
        (Shift | Resize, "R") => "right",
        (Multiply, "WIDE") => "wide",
        (Multiply, "HI") => "hi",
        (Transcendental, "COS") => "cos",
        (Transcendental, "SIN") => "sin",
        (Transcendental, "EX2") => "ex2",
        (Transcendental, "LG2") => "lg2",
        (Transcendental, "RCP" | "RCP64H") => "rcp",
        (Transcendental, "RSQ" | "RSQ64H") => "rsqrt",
        (Transcendental, "SQRT") => "sqrt",
        (Transcendental, "TANH") => "tanh",
        (Shuffle, "IDX") => "idx",
        (Shuffle, "UP") => "up",
        (Shuffle, "DOWN") => "down",
        (Shuffle, "BFLY") => "bfly",
        (LoadLocal, "LU") => "lu",
        (Barrier, "SYNC") => "sync",
        (Barrier, "RED") => "red",
        (Barrier, "ARV") | (Mbarrier, "ARRIVE") => "arrive",
        (Mbarrier, "PHASECHK") => "wait",
        (Mbarrier, "EXCH") => "init",
        _ => return None,
    })
}

/// What the opcode or the operands say, beyond the class.
fn operation_word<'a>(roles: &Roles<'a>, class: Class, effects: &Effects) -> Option<&'a str> {
    Some(match (class, roles.opcode) {
        (_, "LOP3") => logic_word(selector(roles)?)?,
        (Class::Shift, "IMAD") => "left",
        (Class::Convert, "HADD2") => "from half",
        (_, "POPC") => "popc",
        (_, "FLO") => "clz",
        (_, "BREV") => "brev",
        (_, "I2F" | "I2FP") => "from integer",
        (_, "F2I" | "F2IP") => "to integer",
        (_, "F2FP") => "f16",
        (_, "EXIT" | "RET") => "exit",
        (_, "BPT") => "trap",
        (_, "NOP") => "nop",
        (_, "UCGABAR_ARV" | "ARRIVES") => "arrive",
        (_, "UCGABAR_WAIT" | "DEPBAR") => "wait",
        (_, "WARPGROUP") if roles.has("DEPBAR") => "wait",
        (_, "WARPGROUP") => "fence",
        (_, "LDGDEPBAR" | "UTMACMDFLUSH" | "UTCBAR") => "commit",
        (_, "LDSM" | "STSM") => "matrix",
        (_, "LDTM") => "ld",
        (_, "STTM") => "st",
        (_, "UTMALDG" | "UTMASTG" | "UTMAREDG") => "tensor",
        (_, "UTMAPF" | "UBLKPF" | "UTMACCTL") => "prefetch",
        (_, "USETMAXREG") => "setmaxnreg",
        (_, "ELECT") => "elect",
        (Class::Matrix, opcode) if opcode.ends_with("MMA") => "mma",
        (Class::MinMax, _) => match roles.inputs.iter().find(|it| it.is_predicate())?.sign {
            Sign::Plain => "min",
            Sign::Negated | Sign::Inverted => "max",
        },
        (Class::Atomic, _) => atomic_word(effects.accesses.first()?.kind)?,
        (Class::Other | Class::Matrix | Class::Fence | Class::Filler, opcode) => opcode,
        _ => return None,
    })
}

/// The PTX operation that a `LOP3` with this lookup table does.
fn logic_word(table: u32) -> Option<&'static str> {
    match table {
        0xc0 | 0x30 | 0x0c => Some("and"),
        0xfc | 0xfe => Some("or"),
        0x3c | 0x96 => Some("xor"),
        0x33 | 0x0f => Some("not"),
        _ => None,
    }
}

fn atomic_word(kind: AccessKind) -> Option<&'static str> {
    let AccessKind::Atomic(atomic) = kind else { return None };
    Some(match atomic {
        Atomic::Add | Atomic::Count => "add",
        Atomic::Min => "min",
        Atomic::Max => "max",
        Atomic::Increment => "inc",
        Atomic::Decrement => "dec",
        Atomic::And => "and",
        Atomic::Or => "or",
        Atomic::Xor => "xor",
        Atomic::Exchange => "exch",
        Atomic::CompareAndSwap => "cas",
        Atomic::Other => return None,
    })
}

fn special_register(operand: &Operand) -> Option<&'static str> {
    let OperandKind::SpecialRegister(name) = &operand.kind else { return None };
    Some(match name.strip_prefix("SR_")? {
        "LANEID" => "laneid",
        "TID.X" => "tid.x",
        "TID.Y" => "tid.y",
        "TID.Z" => "tid.z",
        "CTAID.X" => "ctaid.x",
        "CTAID.Y" => "ctaid.y",
        "CTAID.Z" => "ctaid.z",
        "EQMASK" => "lanemask_eq",
        "LTMASK" => "lanemask_lt",
        "LEMASK" => "lanemask_le",
        "GTMASK" => "lanemask_gt",
        "GEMASK" => "lanemask_ge",
        "VIRTUALSMID" => "smid",
        "CLOCKLO" => "clock",
        "GLOBALTIMERLO" => "globaltimer",
        // Every shared address is built from it too.
        "CgaCtaId" => "cluster_ctarank",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instruction_is_described_by_its_job_and_not_by_its_opcode() {
        use Class::*;
        let cases: &[(&str, Class, Option<u32>, &[&str])] = &[
            ("IMAD.MOV.U32 R0, RZ, RZ, R1", Move, None, &[]),
            ("IMAD.MOV.U32 R0, RZ, RZ, -0x1", Literal, Some(u32::MAX), &[]),
            ("HFMA2.MMA R0, -RZ, RZ, 1.875, 0", Literal, Some(0x3f80_0000), &[]),
            ("CS2R R2, SRZ", Literal, Some(0), &[]),
            ("ULDC UR4, c[0x0][0x210]", Literal, None, &[]),
            ("LDC R4, c[0x3][R2]", LoadConstant, None, &[]),
            ("IMAD.MOV R0, RZ, RZ, -R1", Add, None, &[]),
            ("IMAD.IADD R0, R1, 0x1, R2", Add, None, &[]),
            ("IMAD R0, R1, R2, 0x1", Multiply, Some(1), &[]),
            ("LEA R0, P0, R1, R2, 0x3", Add, Some(8), &[]),
            ("IMAD.SHL.U32 R0, R1, 0x8, RZ", Shift, Some(8), &["left"]),
            ("SHF.L.U32 R0, R1, 0x3, RZ", Shift, Some(8), &["left"]),
            ("SHF.R.S32.HI R1, RZ, 0x1f, R0", Resize, None, &["right"]),
            ("LOP3.LUT R0, R1, 0x1f, RZ, 0xc0, !PT", Logic, Some(31), &["and"]),
            ("LOP3.LUT R0, R1, R2, RZ, 0x3c, !PT", Logic, None, &["xor"]),
            ("ISETP.GE.AND P0, PT, R0, RZ, PT", Compare, Some(0), &["lt"]),
            ("FMNMX R0, R1, 0.5, !PT", MinMax, Some(0x3f00_0000), &["max"]),
            ("DMUL R0, R2, 0.5", FloatMultiply, Some(0x3fe0_0000), &["f64"]),
            ("MUFU.RCP64H R1, 0.5", Transcendental, Some(0x3fe0_0000), &["rcp"]),
            ("MOV.64 R2, 0x3fe0000000000001", Literal, Some(0x3fe0_0000), &[]),
            ("WARPSYNC.COLLECTIVE.ALL 0x190", WarpSync, None, &[]),
            ("HADD2.F32 R1, -RZ, R0.H1_H1", Convert, None, &["from half", "high half"]),
            ("LDG.E.STRONG.SYS R0, [R2.64]", Load, None, &["strong"]),
            ("ATOMG.E.CAS.STRONG.GPU PT, R0, [R2], R4, R5", Atomic, None, &["cas"]),
            ("SHFL.BFLY PT, R0, R1, 0x10, 0x1f", Shuffle, Some(16), &["bfly"]),
            ("PLOP3.LUT P0, PT, PT, PT, UP0, 0x80, 0x0", Move, None, &[]),
            ("VOTEU.ALL UP0, P0", Move, None, &[]),
            ("LDSM.16.M88.4 R12, [R90+0x200]", LoadShared, None, &["matrix"]),
            ("WARPGROUP.DEPBAR.LE gsb0, 0x1", Matrix, Some(1), &["wait"]),
            ("BRA 0x90", Jump, None, &[]),
            ("@P0 EXIT", Branch, None, &["exit"]),
            ("FUTURE R0, R1", Other, None, &["FUTURE"]),
        ];
        for &(text, class, number, modifiers) in cases {
            let instruction = text.parse().unwrap();
            let found = Signature::of(&instruction, &Effects::of(&instruction));
            let found = (found.class, found.number, &found.modifiers[..]);
            assert_eq!(found, (class, number, modifiers), "{text}");
        }
    }

    #[test]
    fn a_variant_ignores_registers_and_the_datapath() {
        let variant = |text: &str| {
            let instruction = text.parse().unwrap();
            Signature::of(&instruction, &Effects::of(&instruction)).variant
        };
        assert_eq!(variant("IADD3 R0, R1, R2, RZ"), variant("UIADD3 UR4, UR5, 0x1, URZ"));
        assert_ne!(variant("IADD3 R0, R1, R2, RZ"), variant("IADD3 R0, R1, -R2, RZ"));
        assert_ne!(variant("IADD3 R0, R1, R2, RZ"), variant("IADD3.X R0, R1, R2, RZ, P0, !PT"));
    }
}
