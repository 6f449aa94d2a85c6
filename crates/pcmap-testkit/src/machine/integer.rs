//! Integer, bit and predicate instructions. Their uniform twins run through the same code.

use std::cmp::Ordering;

use super::instruction::{Kind, Operand};
use super::operands::{Thread, signed_term};

/// Runs `opcode`, which has no `U` before it, and returns whether it is one of these.
pub fn execute(t: &mut Thread, opcode: &str) -> bool {
    let i = t.instruction;
    let d = &i.data[..];
    let is_wide = || i.which(&["64", "U64", "S64"]).is_some();
    match opcode {
        "MOV" if is_wide() => t.set_pair(&d[0], t.pair(&d[1])),
        "MOV" | "R2UR" => t.set(&d[0], t.word(&d[1], 0)),
        "LDC" | "LDCU" => {
            let bytes = (0..i.width()).map(|nth| u128::from(t.constant(&d[1], nth)) << (8 * nth));
            t.set_loaded(&d[0], bytes.sum());
        }
        "IADD" | "IADD3" if is_wide() => {
            t.set_pair(&d[0], d[1..].iter().map(|it| t.long_term(it)).sum::<u128>() as u64);
        }
        "VIADD" | "VIMNMX" | "VIMNMX3" | "VIADDMNMX"
            if i.modifiers.iter().any(|it| it != "U32" && it != "S32") =>
        {
            i.unknown()
        }
        "IADD" | "IADD3" | "VIADD" => add(t, d[1..].iter().map(|it| t.term(it)).sum()),
        "IMAD" => multiply_add(t),
        "LEA" => {
            let upper = match d.len() {
                _ if i.has("SX32") => (t.word(&d[1], 0) as i32 >> 31) as u32,
                5 => t.word(&d[3], 0),
                _ => 0,
            };
            let shifted = join(t.word(&d[1], 0), upper) << t.int(&d[d.len() - 1]);
            let part = (if i.has("HI") { shifted >> 32 } else { shifted }) as u32;
            add(t, signed_term(&d[1], part) + t.term(&d[2]));
        }
        "LOP3" => {
            let value = look_up(t.int(&d[4]), [1, 2, 3].map(|nth| t.int(&d[nth])));
            let other = i.flags_in.first().is_some_and(|flag| t.flag(flag));
            let flag = if i.has("PAND") { value != 0 && other } else { value != 0 || other };
            i.flags_out.iter().for_each(|out| t.set_flag(out, flag));
            t.set(&d[0], value);
        }
        "PLOP3" => {
            let all = &i.operands;
            let inputs = [2, 3, 4].map(|nth| match all[nth].kind {
                Kind::Register(_) | Kind::Uniform(_) => t.word(&all[nth], 0) >> 31,
                _ => t.flag(&all[nth]).into(),
            });
            for nth in [0, 1] {
                t.set_flag(&all[nth], look_up(t.int(&all[5 + nth]), inputs) & 1 == 1);
            }
        }
        "SHF" => funnel_shift(t),
        "PRMT" if i.modifiers.is_empty() => {
            let (bytes, selector) = (join(t.int(&d[1]), t.int(&d[3])).to_le_bytes(), t.int(&d[2]));
            let pick = |nth: u32| {
                let (choice, byte) = (selector >> (4 * nth), |at: u32| bytes[at as usize & 7]);
                if choice & 8 == 0 { byte(choice) } else { (byte(choice) as i8 >> 7) as u8 }
            };
            t.set(&d[0], u32::from_le_bytes([0, 1, 2, 3].map(pick)));
        }
        "SEL" => {
            let chosen = &d[if t.flag(&i.flags_in[0]) { 1 } else { 2 }];
            match is_wide() {
                true => t.set_pair(&d[0], t.pair(chosen)),
                false => t.set(&d[0], t.int(chosen)),
            }
        }
        "ISETP" => compare(t),
        "IMNMX" | "VIMNMX" | "VIMNMX3" | "VIADDMNMX" => {
            let mut values: Vec<i128> = d[1..].iter().map(|it| number(t, it)).collect();
            if opcode == "VIADDMNMX" {
                let sum = values.remove(0) + values[0];
                values[0] = if i.has("U32") { (sum as u32).into() } else { (sum as i32).into() };
            }
            values.sort_unstable();
            let value = values[if t.flag(&i.flags_in[0]) { 0 } else { values.len() - 1 }];
            if i.flags_out.iter().any(|flag| !flag.is_true()) {
                i.unknown();
            }
            t.set_loaded(&d[0], value as u128);
        }
        "IABS" => t.set(&d[0], (t.int(&d[1]) as i32).unsigned_abs()),
        "POPC" => t.set(&d[0], t.int(&d[1]).count_ones()),
        "BREV" => t.set(&d[0], t.int(&d[1]).reverse_bits()),
        "FLO" => {
            let value = t.int(&d[1]);
            let value = if !i.has("U32") && (value as i32) < 0 { !value } else { value };
            let place = value.checked_ilog2().map(|bit| if i.has("SH") { 31 - bit } else { bit });
            t.set(&d[0], place.unwrap_or(u32::MAX));
        }
        "SGXT" => {
            let (value, spare) = (u64::from(t.int(&d[1])), 64 - t.int(&d[2]).min(32));
            let extended = match spare {
                64 => 0,
                _ if i.has("U32") => value << spare >> spare,
                _ => ((value << spare) as i64 >> spare) as u64,
            };
            t.set(&d[0], extended as u32);
        }
        "BMSK" => {
            let ones = (1u64 << t.int(&d[2]).min(32)) - 1;
            t.set(&d[0], (ones << t.int(&d[1]).min(32)) as u32);
        }
        "P2R" => {
            let file = match d[0].kind {
                Kind::Uniform(_) => t.warp.uniform_predicates,
                _ => t.warp.lanes[t.lane].predicates,
            };
            let mask = t.int(&d[3]) << byte_shift(t);
            t.set(&d[0], t.int(&d[2]) & !mask | u32::from(file) << byte_shift(t) & mask);
        }
        "R2P" => {
            let (bits, mask) = ((t.int(&d[1]) >> byte_shift(t)) as u8, t.int(&d[2]) as u8 & 0x7f);
            let file = &mut t.warp.lanes[t.lane].predicates;
            *file = *file & !mask | bits & mask;
        }
        _ => return false,
    }
    true
}

fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// `.B1` to `.B3`, on the opcode or on a register, pick a byte.
fn byte_shift(t: &Thread) -> u32 {
    (1..4).find(|byte| t.instruction.text.contains(&format!(".B{byte}"))).unwrap_or(0) * 8
}

fn carry_in(t: &Thread) -> u64 {
    let flags = t.instruction.flags_in.iter().filter(|_| t.instruction.has("X"));
    flags.map(|flag| u64::from(t.flag(flag))).sum()
}

fn set_carries(t: &mut Thread, carries: u64) {
    for (nth, flag) in (0..).zip(&t.instruction.flags_out) {
        t.set_flag(flag, carries > nth);
    }
}

fn add(t: &mut Thread, terms: u64) {
    let sum = terms + carry_in(t);
    t.set(&t.instruction.data[0], sum as u32);
    set_carries(t, sum >> 32);
}

fn multiply_add(t: &mut Thread) {
    let i = t.instruction;
    let d = &i.data;
    let product = (number(t, &d[1]) * number(t, &d[2])) as u64;
    let Some(part) = i.which(&["WIDE", "HI"]) else {
        return add(t, u64::from(product as u32) + t.term(&d[3]));
    };
    let sum = u128::from(product) + t.long_term(&d[3]) + u128::from(carry_in(t));
    match part {
        "WIDE" => t.set_pair(&d[0], sum as u64),
        _ => t.set(&d[0], (sum >> 32) as u32),
    }
    set_carries(t, (sum >> 64) as u64);
}

/// An operand's value, as the instruction's type has it.
fn number(t: &Thread, operand: &Operand) -> i128 {
    match t.instruction.which(&["U32", "U64", "S64"]) {
        Some("U32") => t.int(operand).into(),
        Some("U64") => t.pair(operand).into(),
        Some(_) => (t.pair(operand) as i64).into(),
        None => (t.int(operand) as i32).into(),
    }
}

fn compare(t: &mut Thread) {
    let i = t.instruction;
    let order = number(t, &i.data[0]).cmp(&number(t, &i.data[1]));
    let holds = match i.modifiers[0].as_str() {
        // The upper halves are equal, so the lower ones have decided.
        _ if i.has("EX") && order == Ordering::Equal => t.flag(&i.flags_in[i.flags_in.len() - 1]),
        test => passes(test, order).unwrap_or_else(|| i.unknown()),
    };
    t.set_comparison(holds);
}

pub fn passes(test: &str, order: Ordering) -> Option<bool> {
    Some(match test {
        "EQ" => order.is_eq(),
        "NE" => order.is_ne(),
        "LT" => order.is_lt(),
        "LE" => order.is_le(),
        "GT" => order.is_gt(),
        "GE" => order.is_ge(),
        _ => return None,
    })
}

fn funnel_shift(t: &mut Thread) {
    let i = t.instruction;
    let (value, count) = (join(t.int(&i.data[1]), t.int(&i.data[3])), t.int(&i.data[2]));
    let bits = if i.has("U64") || i.has("S64") { 64 } else { 32 };
    let count = if i.has("W") { count % bits } else { count.min(bits) };
    let shifted = match i.has("S32") || i.has("S64") {
        _ if i.has("L") => (u128::from(value) << count) as u64,
        true => (i128::from(value as i64) >> count) as u64,
        false => (u128::from(value) >> count) as u64,
    };
    t.set(&i.data[0], (if i.has("HI") { shifted >> 32 } else { shifted }) as u32);
}

/// Applies a three-input truth table to each bit.
fn look_up(table: u32, [a, b, c]: [u32; 3]) -> u32 {
    let side = |row: u32, bit: u32, value: u32| if row & bit == 0 { !value } else { value };
    let rows = (0..8).filter(|row| table >> row & 1 == 1);
    rows.fold(0, |bits, row| bits | side(row, 4, a) & side(row, 2, b) & side(row, 1, c))
}
