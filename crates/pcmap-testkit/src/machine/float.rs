//! Floating point, as far as loop exits and integer division need it.
//!
//! Arithmetic rounds to nearest and keeps denormals. Half-precision and packed results are 0.

use super::instruction::Kind;
use super::integer::passes;
use super::operands::Thread;

/// Runs `opcode`, which has no `U` before it, and returns whether it is one of these.
pub fn execute(t: &mut Thread, opcode: &str) -> bool {
    let i = t.instruction;
    let d = &i.data[..];
    let is_double = opcode.starts_with('D');
    let get = |nth: usize| t.float(&d[nth], is_double);
    match opcode {
        "FADD" | "DADD" => set(t, get(1) + get(2), is_double),
        "FMUL" | "DMUL" => {
            let scales =
                [("M2", 2.0), ("M4", 4.0), ("M8", 8.0), ("D2", 0.5), ("D4", 0.25), ("D8", 0.125)];
            let scale = scales.iter().find(|it| i.has(it.0)).map_or(1.0, |it| it.1);
            set(t, get(1) * get(2) * scale, is_double);
        }
        "FFMA" | "DFMA" => set(t, get(1).mul_add(get(2), get(3)), is_double),
        "FMNMX" | "FMNMX3" => {
            let pick = if t.flag(&i.flags_in[0]) { f64::min } else { f64::max };
            set(t, (2..d.len()).map(get).fold(get(1), pick), false);
        }
        "FSEL" => {
            // It also moves the halves of doubles, so NaNs keep their bits.
            let chosen = &d[if t.flag(&i.flags_in[0]) { 1 } else { 2 }];
            let bits = t.word(chosen, 0) & !(u32::from(chosen.is_absolute) << 31);
            t.set(&d[0], bits ^ u32::from(chosen.is_negated) << 31);
        }
        "FSETP" | "DSETP" => {
            let test = i.modifiers[0].as_str();
            let holds = match (test, get(0).partial_cmp(&get(1))) {
                ("NAN", order) => order.is_none(),
                ("NUM", order) => order.is_some(),
                (_, None) => test.ends_with('U'),
                (_, Some(order)) => passes(&test[..2], order).unwrap_or_else(|| i.unknown()),
            };
            t.set_comparison(holds);
        }
        // Asks whether a division needs its slow path.
        "FCHK" => t.set_flag(&i.flags_out[0], !(get(0) / get(1)).is_finite()),
        "MUFU" => special_function(t),
        "I2F" | "I2FP" => integer_to_float(t),
        "F2I" => {
            let value = round(t, t.float(&d[1], i.has("F64")));
            match i.which(&["U32", "U64", "S64", "U16", "S16", "U8", "S8", "F16", "BF16"]) {
                None => t.set(&d[0], value as i32 as u32),
                Some("U32") => t.set(&d[0], value as u32),
                Some("U64") => t.set_pair(&d[0], value as u64),
                Some("S64") => t.set_pair(&d[0], value as i64 as u64),
                Some(_) => i.unknown(),
            }
        }
        "FRND" => set(t, round(t, t.float(&d[1], i.has("F64"))), i.has("F64")),
        "F2F" if i.has("F32") && i.has("F64") => {
            let widens = i.which(&["F32", "F64"]) == Some("F64");
            set(t, t.float(&d[1], !widens), widens);
        }
        // ptxas loads constants as `-RZ * RZ + (high, low)`.
        "HFMA2" if i.text.contains("-RZ, RZ,") && d.len() == 5 => {
            let bits = |nth: usize| match d[nth].kind {
                Kind::Float(value) if !value.is_nan() && !i.has("BF16_V2") => half_bits(value),
                _ => i.unknown(),
            };
            t.set(&d[0], bits(3) << 16 | bits(4));
        }
        "HFMA2" | "HADD2" | "HMUL2" | "HMNMX2" | "F2F" | "F2FP" | "FHADD" | "FHFMA" => {
            t.set(&d[0], 0)
        }
        "FADD2" | "FMUL2" | "FFMA2" => t.set_pair(&d[0], 0),
        _ => return false,
    }
    true
}

fn set(t: &mut Thread, value: f64, is_double: bool) {
    let i = t.instruction;
    let value = if i.has("SAT") { value.clamp(0.0, 1.0) } else { value };
    match is_double {
        true => t.set_pair(&i.data[0], value.to_bits()),
        false => t.set(&i.data[0], (value as f32).to_bits()),
    }
}

fn round(t: &Thread, value: f64) -> f64 {
    match t.instruction.which(&["TRUNC", "FLOOR", "CEIL"]) {
        Some("TRUNC") => value.trunc(),
        Some("FLOOR") => value.floor(),
        Some(_) => value.ceil(),
        None => value.round_ties_even(),
    }
}

fn integer_to_float(t: &mut Thread) {
    let (i, source) = (t.instruction, &t.instruction.data[1]);
    let exact: i128 = match i.which(&["U32", "U64", "S64", "U16", "S16", "U8", "S8", "F16"]) {
        None => (t.int(source) as i32).into(),
        Some("U32") => t.int(source).into(),
        Some("U64") => t.pair(source).into(),
        Some("S64") => (t.pair(source) as i64).into(),
        Some("U16") if !i.text.contains(".H1") => (t.int(source) as u16).into(),
        Some(_) => i.unknown(),
    };
    if i.has("F64") {
        return set(t, exact as f64, true);
    }
    // Integer division starts from a reciprocal that must not be too large.
    let nearest = exact as f32;
    let is_low = i.has("RP") && (nearest as i128) < exact;
    set(t, (if is_low { nearest.next_up() } else { nearest }).into(), false);
}

fn special_function(t: &mut Thread) {
    let i = t.instruction;
    let value = t.float(&i.data[1], false);
    let upper = f64::from_bits(u64::from(t.word(&i.data[1], 0)) << 32);
    let result = match i.modifiers[0].as_str() {
        "RCP" => value.recip(),
        "RSQ" => value.sqrt().recip(),
        "SQRT" => value.sqrt(),
        "EX2" => value.exp2(),
        "LG2" => value.log2(),
        "TANH" => value.tanh(),
        "SIN" => (value * std::f64::consts::TAU).sin(),
        "COS" => (value * std::f64::consts::TAU).cos(),
        "RCP64H" => return t.set(&i.data[0], (upper.recip().to_bits() >> 32) as u32),
        "RSQ64H" => return t.set(&i.data[0], (upper.sqrt().recip().to_bits() >> 32) as u32),
        _ => i.unknown(),
    };
    set(t, result, false);
}

/// Of a value that a half holds exactly.
fn half_bits(value: f64) -> u32 {
    // Scaling to a float's exponent bias also lines the denormals up.
    let scaled = ((value.abs() * 2f64.powi(-112)) as f32).to_bits() >> 13;
    u32::from(value.is_sign_negative()) << 15 | scaled.min(0x7c00)
}
