//! How many registers each operand spans. The text shows only the first. `None` if it can't be told.

use super::space::{access_size, is_global};
use super::{Category, Roles};
use crate::{AddressRegister, AddressWidth, Operand, OperandKind};

/// Of the descriptor in `desc[UR4][R2.64]`.
pub(super) const DESCRIPTOR: u8 = 2;

const WIDE_INTEGERS: [&str; 3] = ["64", "S64", "U64"];

fn pair_if(is_wide: bool) -> Option<u8> {
    Some(1 + u8::from(is_wide))
}

pub(super) fn of_result(roles: &Roles<'_>, index: usize) -> Option<u8> {
    match roles.opcode {
        // `LDTM.STAT` gives the least or the greatest element first.
        "LDTM" if index + 1 == roles.results.len() => tensor_memory(roles),
        "LDTM" | "QSPC" | "MATCH" => Some(1),
        "MOVM" => pair_if(roles.has_any(&["M832", "M864"])),
        "UTCATOMSWS" => pair_if(roles.has("2CTA") && !roles.has("FIND_AND_SET")),
        "SYNCS" | "LEPC" | "CLEA" | "FADD2" | "FMUL2" | "FFMA2" => Some(2),
        "FHADD2" | "FHMUL2" | "FHFMA2" => {
            pair_if(roles.instruction.modifiers().next() == Some("F32x2"))
        }
        "LDC" if roles.has("HDRUNPACK") => None,
        "LDC" if roles.has("TEXUNPACK") => Some(2),
        "LDG" | "LDC" if roles.has("256") => Some(selected_words(roles, index == 0)),
        "IMAD" | "IMUL" => pair_if(roles.has("WIDE")),
        "CS2R" => pair_if(!roles.has("32")),
        "F2F" => pair_if(float_types(roles).next() == Some("F64")),
        "F2I" => pair_if(roles.has_any(&WIDE_INTEGERS)),
        "I2F" => pair_if(roles.has("F64")),
        _ => match roles.category {
            Category::Matrix => Some(fragments(roles)?.accumulator),
            Category::Texture => texture_result(roles, index),
            Category::Memory => data(roles),
            _ => pair_if(is_all_pairs(roles)),
        },
    }
}

pub(super) fn of_input(roles: &Roles<'_>, index: usize) -> Option<u8> {
    match roles.opcode {
        "STTM" => tensor_memory(roles),
        "STG" if roles.has("256") => Some(selected_words(roles, index == 2)),
        "MOVM" | "UMEMSETS" => Some(1),
        "CLEA" => pair_if(index == 0),
        "UTCATOMSWS" => pair_if(roles.has("2CTA") && !roles.has("FIND_AND_SET")),
        // A mask of the lanes, or for `WS` of the columns, that are left out.
        "UTCHMMA" | "UTCIMMA" | "UTCQMMA" if roles.has("2CTA") => Some(8),
        "UTCHMMA" | "UTCIMMA" | "UTCQMMA" => Some(if roles.has("WS") { 2 } else { 4 }),
        "IMAD" => pair_if(index == 2 && roles.has_any(&["WIDE", "HI"])),
        "F2F" => pair_if(float_types(roles).last() == Some("F64")),
        "F2I" => pair_if(roles.has("F64")),
        "I2F" => pair_if(roles.has_any(&WIDE_INTEGERS)),
        "FADD2" | "FMUL2" | "FFMA2" | "FHADD2" | "FHMUL2" | "FHFMA2" => {
            pair_if(roles.inputs[index].suffix.contains("F32x2"))
        }
        "RET" | "CALL" | "BRX" | "BRXU" | "JMX" | "JMXU" => Some(2),
        name if name.starts_with("UTC") || name.starts_with("UTMA") || name.starts_with("UBLK") => {
            Some(1)
        }
        _ => match roles.category {
            Category::Matrix => matrix_input(roles, index),
            Category::Texture => None,
            Category::Memory => data(roles),
            _ => pair_if(is_all_pairs(roles)),
        },
    }
}

/// For a register between the brackets of the input at `index`.
pub(super) fn of_address(roles: &Roles<'_>, index: usize, part: &AddressRegister) -> Option<u8> {
    match (&roles.inputs[index].kind, part.width) {
        (_, Some(width)) => pair_if(width == AddressWidth::Pair),
        (OperandKind::Indexed { name, .. }, _) => match name.as_str() {
            // One descriptor for each matrix in shared memory.
            "gdesc" if roles.opcode.ends_with("GMMA") => Some(if index == 0 { 4 } else { 2 }),
            "gdesc" | "desc" => Some(2),
            // The scale factors of both matrices.
            "tmem" if index == 5 => Some(2),
            "tmem" | "idesc" => Some(1),
            _ => None,
        },
        (OperandKind::Memory { .. }, _) => match (roles.opcode, index) {
            // The shared address, the mbarrier of a load, and the coordinates.
            ("UTMALDG", 0) => coordinates(roles)?.checked_add(2),
            ("UTMASTG" | "UTMAREDG", 0) => coordinates(roles)?.checked_add(1),
            ("UTMAPF", 0) => coordinates(roles),
            ("UTMAL2CCTL" | "UBLKL2CCTL" | "UCCTL", _) => None,
            ("UTMALDG" | "UTMAPF" | "UTMASTG" | "UTMAREDG" | "UTMACCTL" | "UBLKPF", _) => Some(2),
            // A shared destination is followed by its mbarrier.
            ("UBLKCP" | "UBLKRED", 0) if roles.has("COUNTED") => Some(4),
            ("UBLKCP" | "UBLKRED" | "STAS" | "REDAS", 0) => Some(2),
            ("UBLKCP" | "UBLKRED", _) => pair_if(roles.instruction.modifiers().nth(1) == Some("G")),
            ("LDGSTS", 0) => Some(1),
            _ => pair_if(is_global(roles) && (roles.has("E") || roles.opcode == "LDC")),
        },
        _ => Some(1),
    }
}

/// Of a tensor copy. One that gathers or scatters has a column and four rows.
fn coordinates(roles: &Roles<'_>) -> Option<u8> {
    let mut modifiers = roles.instruction.modifiers();
    let dimensions = modifiers.find_map(|modifier| modifier.strip_suffix('D')?.parse().ok())?;
    Some(if dimensions == 2 && roles.has_any(&["GATHER4", "SCATTER4"]) { 5 } else { dimensions })
}

/// 256 bits are two operands. A mask may leave words out, which then take no register.
fn selected_words(roles: &Roles<'_>, is_upper_half: bool) -> u8 {
    let mask = roles.inputs.iter().find_map(Operand::integer).unwrap_or(0xff);
    (mask >> if is_upper_half { 4 } else { 0 } & 0xf).count_ones() as u8
}

fn is_all_pairs(roles: &Roles<'_>) -> bool {
    match roles.opcode {
        "DADD" | "DMUL" | "DFMA" | "DSETP" | "CLMAD" => true,
        "FRND" => roles.has("F64"),
        // A funnel shift names the type of the two registers that it joins.
        "SHF" => false,
        _ => roles.has_any(&WIDE_INTEGERS) || roles.instruction.opcode() == "MOV64IUR",
    }
}

/// The result's type and then the source's, which is left out if it is the same.
fn float_types<'a>(roles: &Roles<'a>) -> impl Iterator<Item = &'a str> {
    let is_type = |name: &&str| matches!(*name, "F16" | "BF16" | "F32" | "F64");
    roles.instruction.modifiers().filter(is_type)
}

/// What a load, store or atomic moves.
fn data(roles: &Roles<'_>) -> Option<u8> {
    Some(match roles.opcode {
        "LDSM" | "STSM" => {
            let count = roles.instruction.modifiers().last().and_then(|last| last.parse().ok());
            count.unwrap_or(1u8).checked_mul(if roles.has("MT1616") { 2 } else { 1 })?
        }
        _ => access_size(roles).min(16).div_ceil(4) as u8,
    })
}

fn tensor_memory(roles: &Roles<'_>) -> Option<u8> {
    let mut modifiers = roles.instruction.modifiers();
    let count = modifiers.find_map(|modifier| modifier.strip_prefix('x')?.parse().ok());
    let each = if roles.has("16dp256bit") { 4 } else { 1 + u8::from(roles.has("16dp128bit")) };
    count.unwrap_or(1u8).checked_mul(each)
}

/// The components that the mask selects go to the second register operand, and past two to the first.
fn texture_result(roles: &Roles<'_>, index: usize) -> Option<u8> {
    if roles.opcode.starts_with("SU") {
        return if roles.has("P") { None } else { data(roles) };
    }
    let shape =
        roles.inputs.iter().rposition(|input| matches!(input.kind, OperandKind::Name(_)))?;
    // A query may name its texture there, before the mask.
    (roles.inputs.len() <= shape + 2).then_some(())?;
    let mask = roles.inputs.get(shape + 1).map_or(Some(0xf), |mask| mask.integer())?;
    let count = (mask.count_ones() as u8).div_ceil(if roles.has("F16") { 2 } else { 1 });
    Some(if index + 1 == roles.results.len() { count.min(2) } else { count.saturating_sub(2) })
}

/// The registers that each thread has of a matrix multiply's operands.
struct Fragments {
    a: u8,
    b: u8,
    accumulator: u8,
}

fn matrix_input(roles: &Roles<'_>, index: usize) -> Option<u8> {
    let Fragments { a, b, accumulator } = fragments(roles)?;
    // A warpgroup's `gdesc` stands for b, and for a too if no register comes before it.
    let is_a_in_memory = matches!(roles.inputs[0].kind, OperandKind::Indexed { .. });
    // A sparse and scaled one has its metadata and a's scale in a pair.
    let widths = [a, b, accumulator, 1 + u8::from(roles.has("SP") && roles.has("SF"))];
    let place = roles.inputs[..index].iter().filter(|input| !input.is_predicate()).count();
    Some(widths.get(place + usize::from(is_a_in_memory)).copied().unwrap_or(1))
}

fn fragments(roles: &Roles<'_>) -> Option<Fragments> {
    let mut modifiers = roles.instruction.modifiers();
    let [m, n, k] = modifiers.find_map(shape)?;
    if roles.opcode == "HMMA" && m == 8 {
        // Volta's 8x8x4 works in steps of two registers.
        return Some(Fragments { a: 2, b: 2, accumulator: 2 });
    }
    let element_bits = match roles.opcode.as_bytes()[0] {
        b'D' => 64,
        b'H' if roles.has("TF32") => 32,
        b'H' => 16,
        b'I' if roles.has_any(&["U4", "S4"]) => 4,
        b'I' | b'Q' => 8,
        b'O' => 4,
        _ => 1,
    };
    let sum_bits = if modifiers.next() == Some("F16") { 16 } else { element_bits.max(32) };
    let threads = if m == 64 { 128 } else { 32 };
    let registers = |bits: u32| u8::try_from((bits / threads).div_ceil(32)).ok();
    Some(Fragments {
        a: registers(m * k * element_bits / if roles.has("SP") { 2 } else { 1 })?,
        b: if m == 64 { 0 } else { registers(n * k * element_bits)? },
        accumulator: registers(m * n * sum_bits)?,
    })
}

/// `64x128x16`, or `16816` for 16 by 8 by 16.
fn shape(modifier: &str) -> Option<[u32; 3]> {
    let side = |text: &str| text.parse::<u16>().ok().filter(|&side| side <= 512).map(u32::from);
    if let Some((m, rest)) = modifier.split_once('x') {
        let (n, k) = rest.split_once('x')?;
        return Some([side(m)?, side(n)?, side(k)?]);
    }
    match modifier.strip_prefix("168") {
        Some(k) => Some([16, 8, side(k)?]),
        None => Some([8, 8, side(modifier.strip_prefix("88")?)?]),
    }
}
