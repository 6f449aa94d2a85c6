//! Turns SASS into [`Operation`]s, whether it was decoded or read from a listing.

use std::ops::Range;

use pcmap_sass::values::LaunchConstants;
use pcmap_sass::{
    Category, Class, Constant, Effects, Flow, INSTRUCTION_SIZE, Instruction, Register, Scalar,
    Signature, Sm, modernize,
};

use super::operation::{Form, Operation};
use super::token::Token;
use crate::Offset;
use crate::function::Function;

/// The instructions in a range of a function.
#[derive(Debug)]
pub struct Lowered {
    pub operations: Vec<Operation>,
    /// Of each operation.
    pub offsets: Vec<Offset>,
}

/// A listing's text is used where there are no encodings that pcmap can decode.
pub fn lower(function: &Function, range: &Range<Offset>) -> Lowered {
    let sm = Sm::from(function.arch());
    let listed = function.listed.as_ref().filter(|_| function.decode(range.start).is_none());
    let (offsets, described): (Vec<_>, Vec<_>) = match listed {
        Some(listed) => {
            let index = |offset| listed.rows.partition_point(|row| row.offset < offset);
            let rows = &listed.rows[index(range.start)..index(range.end)];
            let parsed = modernize(sm, rows.iter().map(|row| (row.offset, row.text.as_str())));
            let described = parsed.map(|it| it.map(|it| describe(sm, &it, &Effects::of(&it))));
            rows.iter().map(|row| row.offset).zip(described).unzip()
        }
        None => (range.start.0..range.end.0)
            .step_by(INSTRUCTION_SIZE as usize)
            .map_while(|offset| function.decode(Offset(offset)))
            .map(|word| {
                (word.offset, word.instruction().map(|it| describe(sm, it, word.effects())))
            })
            .unzip(),
    };
    // Before sm_70, a target may be the control word in front of an instruction.
    let index_of = |target: &Offset| {
        let is_inside = range.start.0.saturating_sub(8) <= target.0 && *target < range.end;
        is_inside.then(|| offsets.partition_point(|offset| offset < target) as u32)
    };
    let link = |described: Option<(Operation, Option<Offset>)>| {
        let (operation, target) = described.unwrap_or_default();
        Operation { jumps: Vec::from_iter(target.as_ref().and_then(index_of)), ..operation }
    };
    let mut operations: Vec<Operation> = described.into_iter().map(link).collect();
    for (branch, targets) in &function.indirect_branches {
        if let Ok(at) = offsets.binary_search(branch) {
            operations[at].jumps.extend(targets.iter().filter_map(index_of));
        }
    }
    mark_stalls(&mut operations);
    Lowered { operations, offsets }
}

/// sm_120 waits for its slow double-precision unit with runs of `NOP`.
fn mark_stalls(operations: &mut [Operation]) {
    let (nop, double) = (Token::modifier("nop"), Token::modifier("f64"));
    let mut is_before_double = false;
    for operation in operations.iter_mut().rev() {
        if operation.tokens.contains(&nop) {
            operation.form.is_stall = is_before_double;
        } else {
            is_before_double = operation.tokens.contains(&double);
        }
    }
}

fn number(register: Register) -> u32 {
    register.index() as u32
}

/// With the place that it branches to.
fn describe(sm: Sm, instruction: &Instruction, effects: &Effects) -> (Operation, Option<Offset>) {
    let signature = Signature::of(instruction, effects);
    let mut operation = Operation {
        class: signature.class,
        form: Form {
            variant: signature.variant as u32,
            is_uniform: signature.is_uniform,
            ..Form::default()
        },
        reads: effects.reads.iter().map(number).collect(),
        writes: effects.writes.iter().map(number).collect(),
        guard: effects.tested().next().map(number),
        stops: !effects.is_conditional()
            && !matches!(effects.flow, Flow::Next | Flow::Call | Flow::Unknown),
        ..Operation::default()
    };
    if effects.category == Category::Unknown {
        // Nearly every opcode writes the first register that it names, and reads the others.
        let mut registers = instruction.named_registers().map(number);
        operation.writes.extend(registers.next());
        operation.reads.extend(registers);
    }
    if let Some(constant) = effects.constant {
        add_constant(sm, constant, &mut operation);
    }
    operation.tokens.extend(signature.number.map(Token::number));
    operation.tokens.extend(signature.modifiers.into_iter().map(Token::modifier));
    operation.tokens.extend(signature.special_register.map(Token::special_register));
    add_access(effects, &mut operation);
    (operation, effects.target.filter(|_| effects.flow == Flow::Branch))
}

/// The offset and size of an access, and the slots of the words that are moved.
fn add_access(effects: &Effects, operation: &mut Operation) {
    let class = operation.class;
    let results = effects.writes.iter().filter(|register| !register.is_predicate()).map(number);
    if matches!(class, Class::Matrix | Class::Texture) {
        operation.written_slots.extend(results.clone().zip((0..).map(Token::result_slot)));
    }
    // Bulk copies and tensor memory have no size, and no offset in PTX.
    let Some(access) = effects.plain_access() else { return };
    let offset = effects.memory().map(|memory| memory.offset);
    operation.tokens.extend(offset.into_iter().flat_map(Token::address_offset));
    if !class.is_load() && !class.is_store() {
        return;
    }
    let (offset, size) = (offset.unwrap_or(0), access.size.unwrap_or(0));
    operation.tokens.push(Token::access_size(size));
    let slots =
        (0..).map(|word| Token::memory_slot(offset.wrapping_add(4 * word), class.is_store()));
    if class.is_load() {
        operation.written_slots.extend(results.zip(slots));
    } else if let Some(Scalar::Register(first)) = access.data[0] {
        let words = size.min(16).div_ceil(4) as usize;
        operation.read_slots.extend((number(first)..).take(words).zip(slots));
    }
}

const LAUNCH_SHAPE: [&str; 6] = ["ntid.x", "ntid.y", "ntid.z", "nctaid.x", "nctaid.y", "nctaid.z"];
const TESLA_LAUNCH_SHAPE: [&str; 7] =
    ["ntid.x", "ntid.y", "ntid.z", "nctaid.x", "nctaid.y", "ctaid.x", "ctaid.y"];

fn add_constant(sm: Sm, Constant { bank, offset, .. }: Constant, operation: &mut Operation) {
    if bank != 0 {
        operation.tokens.push(Token::modifier(&format!("c{bank}:{offset}")));
        return;
    }
    let LaunchConstants { shape, stack, descriptor, arguments: parameters, .. } =
        sm.launch_constants();
    let (names, name_size) =
        if sm < Sm(20) { (&TESLA_LAUNCH_SHAPE[..], 2) } else { (&LAUNCH_SHAPE[..], 4) };
    let is_load = operation.class == Class::Literal;
    if is_load {
        operation.class = match Some(offset.cast_unsigned()) {
            at if at == stack => Class::Entry,
            at if at == descriptor => Class::Descriptor,
            _ => Class::Parameter,
        };
    }
    let Ok(offset) = u32::try_from(offset) else { return };
    let words = if is_load { operation.writes.len() as u32 } else { 1 };
    for offset in (0..words).map(|word| offset + 4 * word) {
        let name = || names.get((offset.checked_sub(shape)? / name_size) as usize);
        let parameter = offset.checked_sub(parameters).map(Token::parameter);
        operation.tokens.extend(parameter.or_else(|| Some(Token::special_register(name()?))));
    }
}
