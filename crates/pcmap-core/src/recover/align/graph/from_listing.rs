//! Turns the text of a saved listing into [`Operation`]s, for code that our decoder cannot read:
//! Tesla to Pascal, and any listing without encodings.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64;

use super::from_sass::{add_constant, class_by_name, plain_name};
use super::listed_tokens;
use super::operation::{Class, Form, Operation, Token};
use crate::function::ListedRow;
use crate::{Arch, Offset};
use pcmap_sass::{Constant, Instruction, Operand};

/// An instruction with its operands as text.
pub(super) struct Spelled {
    instruction: Instruction,
    guard: Option<String>,
    operands: Vec<String>,
}

impl Spelled {
    fn parse(text: &str) -> Option<Self> {
        let instruction = Instruction::from_listing(text)?;
        let spell = |operand: &Operand| {
            let text = operand.to_string().replace(".reuse", "").replace(' ', "");
            let address = text.strip_prefix("desc[").and_then(|rest| rest.split_once("]["));
            address.map_or(text.clone(), |(_, address)| format!("[{address}"))
        };
        let operands = instruction.operands.iter().map(spell).collect();
        Some(Self { guard: instruction.guard.map(|it| it.to_string()), operands, instruction })
    }
}

impl std::ops::Deref for Spelled {
    type Target = Instruction;

    fn deref(&self) -> &Instruction {
        &self.instruction
    }
}

/// One operation for each row.
pub fn operations(arch: Arch, rows: &[ListedRow]) -> Vec<Operation> {
    let mut registers = Registers::default();
    // Before sm_70, `SSY` and `PBK` push the places that `SYNC` and `BRK` go to.
    let mut pushed: Vec<(String, u64)> = Vec::new();
    let operation = |row: &ListedRow| {
        let Some(printed) = Spelled::parse(&row.text) else { return Operation::default() };
        let mut operation = describe(arch, &printed, &mut registers);
        pushed.retain(|(_, target)| *target > row.offset.0);
        let pushed_by = |pusher: &str| Some(pushed.iter().rfind(|(name, _)| name == pusher)?.1);
        let target = match printed.opcode() {
            "BRA" => printed.last_integer(),
            "SYNC" => pushed_by("SSY"),
            "BRK" => pushed_by("PBK"),
            name @ ("SSY" | "PBK") => {
                pushed.extend(printed.last_integer().map(|target| (name.to_owned(), target)));
                pushed.drain(..pushed.len().saturating_sub(64));
                None
            }
            _ => None,
        };
        // A target may be the control word before an instruction.
        let is_inside = |target: &u64| *target + 8 >= rows[0].offset.0;
        let index_of = |target| rows.partition_point(|row| row.offset < Offset(target)) as u32;
        operation
            .jumps
            .extend(target.filter(|&target| target < 1 << 32).filter(is_inside).map(index_of));
        operation
    };
    rows.iter().map(operation).collect()
}

/// Small dense numbers for the registers of any architecture.
#[derive(Default)]
struct Registers(HashMap<(String, u32), u32>);

impl Registers {
    /// Those that an operand names. The first general one is `width` registers wide.
    fn of(&mut self, operand: &str, width: u32) -> Vec<u32> {
        let mut numbers = Vec::new();
        for word in
            operand.split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
        {
            // Tesla names the halves of a register.
            let word = word.strip_suffix(['L', 'H']).unwrap_or(word);
            let (file, digits) =
                word.split_at(word.find(|c: char| c.is_ascii_digit()).unwrap_or(word.len()));
            let (first, count) = match (file, digits.parse::<u8>()) {
                ("CC", _) => (0, 1),
                ("R" | "UR", Ok(first)) if numbers.is_empty() => (first.into(), width),
                ("R" | "UR" | "P" | "UP" | "A" | "C", Ok(first)) => (first.into(), 1),
                _ => continue,
            };
            for index in first..first + count {
                let fresh = self.0.len() as u32;
                numbers.push(*self.0.entry((file.to_owned(), index)).or_insert(fresh));
            }
        }
        numbers
    }
}

fn is_predicate(operand: &str) -> bool {
    let name = operand.trim_start_matches(['!', 'U']).strip_prefix('P');
    name.is_some_and(|name| name == "T" || name.parse::<u8>().is_ok())
}

/// Tesla's condition, as in `BRA C0.NE, 0x48` or `MOV R0 (C1.EQ), R1`.
fn is_condition(operand: &str) -> bool {
    operand
        .trim_start_matches('(')
        .strip_prefix('C')
        .is_some_and(|rest| rest.starts_with(['0', '1', '2', '3']))
}

fn describe(arch: Arch, printed: &Spelled, registers: &mut Registers) -> Operation {
    let name = old_name(arch, printed);
    let class = class_of(name, printed);
    let has = |modifier| printed.has(modifier);
    let data_width = listed_tokens::access_size(printed).div_ceil(4);
    let is_double = name.starts_with('D') && class.is_float_arithmetic();
    let operand_width = if is_double {
        2
    } else if class.is_store() {
        data_width
    } else {
        1
    };
    let result_width = if is_double
        || has("WIDE")
        || has("F64")
        || name == "CS2R" && arch.number() >= 70 && !has("32")
    {
        2
    } else {
        data_width
    };

    let is_control = matches!(class, Class::Branch | Class::Jump | Class::Exit);
    let is_guard = |operand: &&str| is_condition(operand) || is_control && is_predicate(operand);
    let (guards, operands): (Vec<&str>, Vec<&str>) =
        printed.operands.iter().map(String::as_str).partition(is_guard);
    let (results, inputs) = operands.split_at(result_count(name, class, &operands));
    let guards = printed.guard.as_deref().into_iter().chain(guards);
    let mut operation = Operation {
        class,
        form: Form {
            encoding: xxh3_64(plain_name(&printed.mnemonic).as_bytes()) as u32,
            is_uniform: printed.opcode().len() > name.len() && printed.opcode().starts_with('U')
                || matches!(name, "LDCU" | "S2UR" | "R2UR"),
            ..Form::default()
        },
        guard: guards.flat_map(|guard| registers.of(guard, 1)).next(),
        writes: results.iter().flat_map(|result| registers.of(result, result_width)).collect(),
        stops: matches!(class, Class::Jump | Class::Exit),
        ..Operation::default()
    };
    let mut stored = Vec::new();
    for input in inputs {
        let address = input
            .strip_suffix(']')
            .and_then(|rest| rest.rsplit_once('['))
            .map(|(_, inside)| inside);
        let is_pair =
            address.is_some_and(|it| it.contains(".64") || has("E") && it.starts_with('R'));
        let width = if is_pair {
            2
        } else if address.is_some() {
            1
        } else {
            operand_width
        };
        let read = registers.of(input, width);
        operation.reads.extend(&read);
        stored = read;
    }
    if arch.number() < 70 && (has("X") || has("CC")) {
        operation.reads.extend(registers.of("CC", 1));
    }
    if arch.number() < 20 {
        operation.writes.extend(registers.of(&printed.mnemonic, 1));
    }
    if class == Class::Move && operation.reads.is_empty() {
        operation.class = Class::Literal;
    }
    if class == Class::LoadConstant && operation.reads.is_empty() {
        operation.class = Class::Literal;
    }
    add_addresses(arch, inputs, stored, &mut operation);
    listed_tokens::add(name, printed, inputs, &mut operation);
    operation
}

/// How many of the first operands are written.
fn result_count(name: &str, class: Class, operands: &[&str]) -> usize {
    use Class::*;
    let predicates =
        |from: usize| operands.iter().skip(from).take(2).take_while(|it| is_predicate(it)).count();
    let count = match class {
        _ if class.is_store() || name.starts_with("RED") && class == Atomic => 0,
        Branch | Jump | Exit | Call | Diverge | Converge | Filler | Barrier | Fence | WarpSync
        | Sleep | AsyncCopy => 0,
        Compare | FloatCompare | PredicateLogic | FloatDivide => predicates(0).max(1),
        Add | Multiply => 1 + predicates(1),
        _ => predicates(0).min(1) + 1,
    };
    operands
        .iter()
        .take(count)
        .take_while(|operand| !operand.contains('[') || operand.starts_with("o["))
        .count()
}

/// Constant-bank operands, and the address of a load or store. `stored` is the last operand.
fn add_addresses(arch: Arch, inputs: &[&str], stored: Vec<u32>, operation: &mut Operation) {
    for input in inputs {
        let Some((space, inside)) = input.split_once('[') else { continue };
        let (first, second) = inside.split_once("][").unwrap_or(("", inside));
        let inside = second.split(']').next().unwrap_or_default();
        let offset = inside.split('+').find_map(listed_tokens::integer).unwrap_or(0) as i32;
        let class = operation.class;
        match space.trim_start_matches(['-', '~', '|']) {
            "c" => {
                let bank = listed_tokens::integer(first).unwrap_or(0) as u8;
                add_constant(
                    arch,
                    Constant { bank, index: None, offset: offset & 0xff_ffff },
                    operation,
                );
            }
            // Tesla keeps the launch's shape and parameters at the start of shared memory.
            "g" if !inside.contains('A') && !class.is_store() => {
                let unit = if input.ends_with("16") { 2 } else { 4 };
                operation.tokens.extend(listed_tokens::tesla_input(offset.wrapping_mul(unit)));
                if class == Class::Literal {
                    operation.class = Class::Parameter;
                }
            }
            _ => {
                operation.tokens.extend(Token::address_offset(offset));
                let slots = (0..).map(|word| {
                    Token::memory_slot(offset.wrapping_add(4 * word), class.is_store())
                });
                if class.is_load() {
                    operation.written_slots = operation.writes.iter().copied().zip(slots).collect();
                } else if class.is_store() {
                    operation.read_slots = stored.iter().copied().zip(slots).collect();
                }
            }
        }
    }
}

/// Today's opcode for what an instruction does.
fn old_name(arch: Arch, printed: &Spelled) -> &str {
    let name = plain_name(printed.opcode());
    let name = if arch.number() < 20 { name.trim_end_matches("32") } else { name };
    match name {
        "GLD" | "LDU" => "LDG",
        "GST" => "STG",
        "G2R" => "LDS",
        "R2G" => "STS",
        "LLD" => "LDL",
        "LST" => "STL",
        "GATOM" | "GRED" => "ATOMG",
        "MVI" | "MVC" | "R2A" | "A2R" => "MOV",
        "ISCADD" => "LEA",
        "XMAD" | "IMADSP" => "IMUL",
        "FMAD" => "FFMA",
        "ISET" => "ISETP",
        "ICMP" | "FCMP" => "SEL",
        "BFE" | "BFI" => "PRMT",
        "RCP" | "RSQ" | "LG2" | "EX2" | "SIN" | "COS" | "RRO" => "MUFU",
        "SSY" | "PBK" | "PCNT" | "PRET" => "BSSY",
        "DEPBAR" | "TEXDEPBAR" if arch.number() < 70 => "NOP",
        "TEXS" | "TLDS" | "TLD4S" => "TEX",
        name => name,
    }
}

fn class_of(name: &str, printed: &Spelled) -> Class {
    use Class::*;
    let has = |modifier| printed.has(modifier);
    let operand = |index: usize| printed.operands.get(index).map_or("", String::as_str);
    let tests = printed
        .operands
        .iter()
        .filter(|it| is_predicate(it) && !it.ends_with("PT") || is_condition(it));
    let is_conditional = printed.guard.is_some() || tests.count() > 0 || has("DIV") || has("CONV");
    match name {
        "MOV" | "R2UR" => Move,
        "IMAD" if has("MOV") && operand(3).starts_with("-R") => Add,
        "IMAD" if has("MOV") || has("U32") && !has("WIDE") && operand(1) == "RZ" => Move,
        "IMAD" if has("IADD") || has("X") => Add,
        "IMAD" if has("SHL") => Shift,
        "IMAD" => Multiply,
        "HFMA2" if operand(1) == "-RZ" && operand(2) == "RZ" => Literal,
        "HADD2" if has("F32") => Convert,
        "CS2R" if operand(1) == "SRZ" => Literal,
        "LDC" | "LDCU" => LoadConstant,
        "SHF" | "SHR"
            if (has("S32") || name == "SHR" && !has("U32"))
                && printed.operands.iter().any(|it| it == "0x1f") =>
        {
            Resize
        }
        "I2I" => Resize,
        "CALL" | "CAL" | "JCAL" => Call,
        "BRX" | "BRXU" | "JMP" | "JMX" => Branch,
        "BRA" | "SYNC" | "BRK" | "CONT" | "EXIT" | "RET" if is_conditional => Branch,
        "BRA" | "SYNC" | "BRK" | "CONT" => Jump,
        "EXIT" | "RET" | "BPT" => Exit,
        name => class_by_name(name).unwrap_or(Other),
    }
}
