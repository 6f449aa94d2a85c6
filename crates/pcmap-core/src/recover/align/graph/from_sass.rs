//! Turns machine code into [`Operation`]s, on pcmap's own decoder.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::operation::{Class, Form, Operation, Token, logic_of};
use crate::function::Function;
use crate::{Arch, Offset};
use pcmap_sass::{Constant, Decoded, Flow, INSTRUCTION_SIZE, Register, Registers};

/// One operation for each instruction in `range`.
pub fn operations(function: &Function, range: &Range<Offset>) -> Vec<Operation> {
    let index_of = |offset: &Offset| {
        range.contains(offset).then(|| ((offset.0 - range.start.0) / INSTRUCTION_SIZE) as u32)
    };
    let mut operations: Vec<Operation> = (range.start.0..range.end.0)
        .step_by(INSTRUCTION_SIZE as usize)
        .map_while(|offset| function.decode(Offset(offset)))
        .map(|instruction| {
            let mut operation = describe(function.arch(), &instruction);
            if instruction.flow() == Flow::Branch {
                operation.jumps.extend(instruction.target().as_ref().and_then(index_of));
            }
            operation
        })
        .collect();
    for (branch, targets) in &function.indirect_branches {
        if let Some(operation) = index_of(branch).and_then(|at| operations.get_mut(at as usize)) {
            operation.jumps.extend(targets.iter().filter_map(index_of));
        }
    }
    mark_stalls(&mut operations);
    operations
}

/// sm_120 waits for its slow double-precision unit with runs of `NOP`.
fn mark_stalls(operations: &mut [Operation]) {
    let (nop, double) = (Token::modifier("NOP"), Token::modifier("f64"));
    let mut is_before_double = false;
    for operation in operations.iter_mut().rev() {
        if operation.tokens.contains(&nop) {
            operation.form.is_stall = is_before_double;
        } else {
            is_before_double = operation.tokens.contains(&double);
        }
    }
}

fn describe(arch: Arch, instruction: &Decoded) -> Operation {
    let opcode = instruction.opcode().unwrap_or_default();
    let name = plain_name(opcode);
    let mut operation = Operation {
        class: class_of(name, instruction),
        form: Form {
            encoding: xxh3_64_with_seed(name.as_bytes(), bits(instruction, 72, 9)) as u32,
            is_uniform: !opcode.starts_with(name) || matches!(name, "LDCU" | "S2UR" | "R2UR"),
            ..Form::default()
        },
        reads: in_field_order(instruction, instruction.reads(), &[24, 32, 40, 48, 64, 68, 77, 87]),
        writes: in_field_order(instruction, instruction.writes(), &[16, 64, 81, 84]),
        guard: instruction
            .effects()
            .conditions
            .iter()
            .find_map(|guard| guard.register())
            .map(number),
        stops: !instruction.effects().is_conditional()
            && !matches!(instruction.flow(), Flow::Next | Flow::Call | Flow::Unknown),
        ..Operation::default()
    };
    if let Some(constant) = instruction.effects().constant {
        add_constant(arch, constant, &mut operation);
    }
    // PTX has no offsets in the addresses of bulk copies and of tensor memory.
    let is_bulk = opcode.starts_with('U') || matches!(opcode, "LDTM" | "STTM");
    if let Some(memory) = instruction.effects().memory().filter(|_| !is_bulk) {
        operation.tokens.extend(Token::address_offset(memory.offset));
    }
    operation.tokens.extend(number_in(name, instruction, operation.class));
    add_modifiers(name, instruction, &mut operation);
    add_slots(instruction, &mut operation);
    operation
}

fn number(register: Register) -> u32 {
    register.index() as u32
}

fn bits(instruction: &Decoded, low: u8, count: u8) -> u64 {
    (instruction.word >> low & ((1 << count) - 1)) as u64
}

/// The weights were fitted with operands in the order of their bits, which is not always the text's.
fn in_field_order(instruction: &Decoded, registers: Registers, fields: &[u8]) -> Vec<u32> {
    let mut free = fields.to_vec();
    let mut operands: Vec<_> = registers.operands().collect();
    operands.sort_by_cached_key(|&(first, _)| {
        let holds_it = |&low: &u8| {
            let width = if first.is_predicate() { 3 } else { 6 };
            first.is_predicate() == (low > 64)
                && bits(instruction, low, width) == u64::from(first.number() % 64)
        };
        (first.is_predicate(), free.iter().position(holds_it).map(|index| free.remove(index)))
    });
    operands.into_iter().flat_map(|(first, width)| (number(first)..).take(width.into())).collect()
}

fn add_slots(instruction: &Decoded, operation: &mut Operation) {
    let class = operation.class;
    let results = instruction.writes().iter().filter(|register| !register.is_predicate());
    let results = results.map(number);
    let offset = instruction.effects().memory().map_or(0, |memory| memory.offset);
    let slots =
        (0..).map(|word| Token::memory_slot(offset.wrapping_add(4 * word), class.is_store()));
    if class.is_load() {
        operation.written_slots.extend(results.zip(slots));
    } else if class.is_store() {
        let reads = instruction.reads();
        let is_data = |first: Register| first.index() as u64 == bits(instruction, 32, 8);
        let Some((first, count)) = reads.operands().find(|operand| is_data(operand.0)) else {
            return;
        };
        operation.read_slots.extend((number(first)..).take(count.into()).zip(slots));
    } else if matches!(class, Class::Matrix | Class::Texture) {
        operation.written_slots.extend(results.zip((0..).map(Token::result_slot)));
    }
}

/// `UIADD3` is `IADD3` on the uniform datapath, and `FMUL32I` is `FMUL` with a wide immediate.
pub(super) fn plain_name(opcode: &str) -> &str {
    let is_uniform = !["UTMA", "UTC", "UBLK", "UCGA", "USET"].iter().any(|p| opcode.starts_with(p));
    let name = opcode.strip_prefix('U').filter(|_| is_uniform).unwrap_or(opcode);
    name.trim_end_matches("32I").trim_end_matches('_')
}

fn class_of(name: &str, instruction: &Decoded) -> Class {
    use Class::*;
    let reads = instruction.reads().operands().count();
    let copy = if reads == 0 { Literal } else { Move };
    match name {
        "MOV" | "R2UR" => copy,
        "IMAD" => imad_class(instruction, copy),
        "HFMA2" if reads == 0 => Literal,
        "CS2R" | "CS2UR" if bits(instruction, 72, 8) == 0xff => Literal,
        "LDC" | "LDCU" if reads > 0 => LoadConstant,
        "LDC" | "LDCU" => Literal,
        "SHF" if is_sign_extension(instruction) => Resize,
        // ptxas multiplies halves with `HFMA2` too, to keep another pipe busy.
        "HFMA2" if bits(instruction, 9, 3) == 1 && bits(instruction, 64, 8) == 0xff => {
            FloatMultiply
        }
        "HADD2" if is_half_to_float(instruction) => Convert,
        _ => class_by_name(name).unwrap_or_else(|| match instruction.flow() {
            Flow::Next | Flow::Unknown => Other,
            Flow::Call => Call,
            Flow::IndirectBranch => Branch,
            _ if instruction.effects().is_conditional() => Branch,
            Flow::Branch => Jump,
            Flow::Exit | Flow::Return => Exit,
        }),
    }
}

/// The class of an opcode whose operands do not bear on it.
pub(super) fn class_by_name(name: &str) -> Option<Class> {
    use Class::*;
    Some(match name {
        "S2R" | "S2UR" | "CS2R" | "CS2UR" => SpecialRegister,
        "IADD3" | "IADD" | "VIADD" | "LEA" => Add,
        "IMUL" | "IDP" => Multiply,
        "SHF" | "SHL" | "SHR" => Shift,
        "LOP3" | "LOP" => Logic,
        "ISETP" => Compare,
        "PLOP3" | "P2R" | "R2P" | "P2UR" | "PSETP" => PredicateLogic,
        "SEL" | "FSEL" => Select,
        _ if name.contains("MNMX") => MinMax,
        "IABS" | "VABSDIFF" | "VABSDIFF4" => Sign,
        "PRMT" | "SGXT" | "BMSK" => BitField,
        "POPC" | "FLO" | "BREV" => BitCount,
        "FADD" | "DADD" | "HADD2" | "FADD2" => FloatAdd,
        "FMUL" | "DMUL" | "HMUL2" | "FMUL2" => FloatMultiply,
        "FFMA" | "DFMA" | "HFMA2" | "FFMA2" => FloatFma,
        "FSETP" | "DSETP" | "HSETP2" | "FSET" | "HSET2" => FloatCompare,
        "FCHK" => FloatDivide,
        "MUFU" => Transcendental,
        "F2F" | "F2FP" | "F2I" | "F2IP" | "I2F" | "I2FP" | "I2I" | "I2IP" | "FRND" => Convert,
        "LDG" | "LD" => Load,
        "LDS" => LoadShared,
        "LDL" => LoadLocal,
        "STG" | "ST" => Store,
        "STS" | "STAS" => StoreShared,
        "STL" => StoreLocal,
        "ATOM" | "ATOMG" | "ATOMS" | "RED" | "REDG" | "REDAS" => Atomic,
        "LDGSTS" | "LDGDEPBAR" | "DEPBAR" | "ARRIVES" => AsyncCopy,
        _ if name.starts_with("UTMA") || name.starts_with("UBLK") => AsyncCopy,
        "BAR" | "B2R" | "UCGABAR_ARV" | "UCGABAR_WAIT" => Barrier,
        "SYNCS" => Mbarrier,
        "MEMBAR" | "ERRBAR" | "CGAERRBAR" | "CCTL" | "FENCE" => Fence,
        "WARPSYNC" | "ENDCOLLECTIVE" => WarpSync,
        "SHFL" => Shuffle,
        "VOTE" | "VOTEU" | "MATCH" | "REDUX" | "CREDUX" | "ELECT" => Vote,
        "LDSM" | "STSM" | "MOVM" | "LDTM" | "STTM" | "WARPGROUP" => Matrix,
        _ if name.ends_with("MMA") || name.starts_with("UTC") => Matrix,
        "TEX" | "TLD" | "TLD4" | "TXD" | "TXQ" | "SULD" | "SUST" => Texture,
        "NANOSLEEP" => Sleep,
        "BSSY" => Diverge,
        "BSYNC" => Converge,
        "NOP" | "YIELD" | "BREAK" | "BMOV" => Filler,
        "LEPC" => Call,
        _ => return None,
    })
}

/// ptxas moves, adds and shifts with `IMAD` to keep the multiplier's pipe busy.
fn imad_class(instruction: &Decoded, copy: Class) -> Class {
    let is_plain = bits(instruction, 0, 7) == 0x24;
    let has_carry = bits(instruction, 74, 1) == 1;
    let reads = instruction.reads().operands().count();
    let lacks_factor = bits(instruction, 24, 8) == 0xff;
    match instruction.immediate() {
        _ if !is_plain => Class::Multiply,
        _ if has_carry => Class::Add,
        _ if lacks_factor && bits(instruction, 75, 1) == 1 => Class::Add,
        _ if lacks_factor => copy,
        Some(1) if reads == 1 => copy,
        Some(1) => Class::Add,
        Some(factor) if factor.is_power_of_two() && reads == 1 => Class::Shift,
        _ => Class::Multiply,
    }
}

/// `HADD2.F32 Rd, -RZ, Rs.H0_H0`.
fn is_half_to_float(instruction: &Decoded) -> bool {
    bits(instruction, 78, 1) == 1
}

/// `SHF.R.S32.HI Rd, RZ, 0x1f, Rs` makes the upper half of a 64-bit value.
fn is_sign_extension(instruction: &Decoded) -> bool {
    instruction.immediate() == Some(31) && bits(instruction, 73, 4) == 0b1010
}

pub(super) fn add_constant(arch: Arch, constant: Constant, operation: &mut Operation) {
    const LAUNCH_SHAPE: [&str; 6] =
        ["ntid.x", "ntid.y", "ntid.z", "nctaid.x", "nctaid.y", "nctaid.z"];
    // Where bank 0 holds each of these.
    let (shape, stack, descriptor, parameters) = match arch.number() {
        // Tesla has none of them there, and no descriptor is loaded before sm_80.
        ..20 => (i32::MAX, -1, -1, i32::MAX),
        20..30 => (0x8, -1, -1, 0x20),
        30..50 => (0x28, 0x44, -1, 0x140),
        50..70 => (0x8, 0x20, -1, 0x140),
        70..90 => (0, 0x28, 0x118, 0x160),
        90..100 => (0, 0x28, 0x208, 0x210),
        100.. => (0x360, 0x37c, 0x358, 0x380),
    };
    let offset = constant.offset;
    if constant.bank != 0 {
        operation.tokens.push(Token::modifier(&format!("c{}:{offset}", constant.bank)));
        return;
    }
    let is_load = operation.class == Class::Literal;
    if is_load {
        operation.class = match offset {
            _ if offset == stack => Class::Entry,
            _ if offset == descriptor => Class::Descriptor,
            _ => Class::Parameter,
        };
    }
    let words = if is_load { operation.writes.len() as i32 } else { 1 };
    for offset in (0..words).map(|word| offset + 4 * word) {
        if offset >= parameters {
            operation.tokens.push(Token::parameter((offset - parameters) as u32));
        } else if let Some(name) = LAUNCH_SHAPE.get((offset - shape) as usize / 4) {
            operation.tokens.push(Token::special_register(name));
        }
    }
}

fn number_in(name: &str, instruction: &Decoded, class: Class) -> Option<Token> {
    let field = |low, count| bits(instruction, low, count) as u32;
    match (name, instruction.immediate()) {
        ("LEA", _) => Some(Token::shift(field(75, 5))),
        ("SHFL", _) => (field(11, 1) == 1).then(|| Token::number(field(53, 5))),
        ("BAR", _) => (field(11, 1) == 1).then(|| Token::number(field(54, 4))),
        ("NANOSLEEP", _) => (field(9, 3) == 4).then(|| Token::number(field(32, 32))),
        ("SHF", Some(count)) => (class == Class::Shift).then(|| Token::shift(count)),
        ("IMAD", Some(1)) if class != Class::Literal => None,
        (_, Some(bits)) => Some(Token::number(bits)),
        // `RZ` is a zero that the encoding does not show as an immediate.
        _ if instruction.effects().constant.is_some() => None,
        ("ISETP" | "FSETP" | "DSETP" | "SEL" | "FSEL", None) => {
            (field(24, 8) == 0xff || field(32, 8) == 0xff).then(|| Token::number(0))
        }
        _ => (class == Class::Literal).then(|| Token::number(0)),
    }
}

/// Modifiers are spelled as `from_ptx` spells them.
fn add_modifiers(name: &str, instruction: &Decoded, operation: &mut Operation) {
    let field = |low, count| bits(instruction, low, count) as usize;
    let class = operation.class;
    let mut add = |modifier: &str| {
        operation.tokens.extend((!modifier.is_empty()).then(|| Token::modifier(modifier)));
    };
    let pick = |names: &[&'static str], index: usize| names.get(index).copied().unwrap_or("");
    match name {
        // A test and its negation are one, since ptxas inverts branches.
        "ISETP" | "FSETP" | "DSETP" => {
            add(pick(&["", "lt", "eq", "le", "le", "eq", "lt"], field(76, 3)));
        }
        "LOP3" => add(logic_of(field(72, 8) as u8).unwrap_or("")),
        "SHF" => add(pick(&["left", "right"], field(76, 1))),
        "IMAD" if class == Class::Shift => add("left"),
        "IMAD" => add(pick(&["", "wide", "", "hi"], field(0, 2))),
        "MUFU" => add(pick(
            &["cos", "sin", "ex2", "lg2", "rcp", "rsqrt", "rcp", "rsqrt", "sqrt", "tanh"],
            field(74, 4),
        )),
        "SHFL" => add(pick(&["idx", "up", "down", "bfly"], field(58, 2))),
        "BAR" => add(pick(&["sync", "arrive", "red"], field(77, 2))),
        "IMNMX" | "VIMNMX" | "FMNMX" => add(pick(&["min", "max"], field(90, 1))),
        "POPC" => add("popc"),
        "FLO" => add("clz"),
        "BREV" => add("brev"),
        "I2F" | "I2FP" => add("from integer"),
        "F2I" | "F2IP" => add("to integer"),
        "HADD2" if class == Class::Convert => {
            add("from half");
            add(pick(&["", "", "low half", "high half"], field(60, 2)));
        }
        "F2FP" => add("f16"),
        "EXIT" | "RET" => add("exit"),
        "BPT" => add("trap"),
        "SYNCS" => add(match field(0, 12) {
            0x5a7 => "wait",
            0x9a7 => "arrive",
            _ => "init",
        }),
        "UCGABAR_ARV" => add("arrive"),
        "UCGABAR_WAIT" | "DEPBAR" => add("wait"),
        _ if class == Class::Atomic => add(match field(0, 12) {
            0x3a9 | 0x38b | 0x38d => "cas",
            _ => {
                pick(&["add", "min", "max", "inc", "dec", "and", "or", "xor", "exch"], field(87, 4))
            }
        }),
        _ if matches!(class, Class::Other | Class::Matrix | Class::Fence | Class::Filler) => {
            add(name)
        }
        _ => {}
    }
    if class.is_float_arithmetic() {
        add(match name.as_bytes()[0] {
            b'D' => "f64",
            b'H' => "f16",
            _ => "",
        });
    }
    if instruction.effects().strength().is_some_and(pcmap_sass::Strength::is_strong)
        && class != Class::Atomic
    {
        add("strong");
    }
    if class.is_load() || class.is_store() {
        let size = instruction.effects().accesses.first().and_then(|access| access.size);
        operation.tokens.push(Token::access_size(size.unwrap_or(0)));
    }
    if class == Class::SpecialRegister {
        operation.tokens.extend(special_register(field(72, 8)).map(Token::special_register));
    }
}

fn special_register(number: usize) -> Option<&'static str> {
    Some(match number {
        0x00 => "laneid",
        0x21 => "tid.x",
        0x22 => "tid.y",
        0x23 => "tid.z",
        0x25 => "ctaid.x",
        0x26 => "ctaid.y",
        0x27 => "ctaid.z",
        0x38 => "lanemask_eq",
        0x39 => "lanemask_lt",
        0x3a => "lanemask_le",
        0x3b => "lanemask_gt",
        0x3c => "lanemask_ge",
        0x43 => "smid",
        0x50 => "clock",
        0x52 => "globaltimer",
        // `SR_CgaCtaId`, which every shared address is built from.
        0x88 => "shared window",
        _ => return None,
    })
}
