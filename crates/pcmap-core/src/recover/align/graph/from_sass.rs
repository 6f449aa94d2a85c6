//! Turns SASS into [`Operation`]s, whether it was decoded or read from a listing.

use std::ops::Range;

use foldhash::HashMap;
use pcmap_sass::values::FloatOperation;
use pcmap_sass::{
    Category, Class, Constant, Decoded, Effects, Flow, INSTRUCTION_SIZE, Instruction, Memory,
    Register, Scalar, Signature, Sm, modernize,
};
use smallvec::SmallVec;

use super::banks::{Banks, pooled_constant};
use super::convention::{self, variable};
use super::operation::{Address, Form, Formula, Guard, Operation, Slots, Variable};
use super::real::Real;
use super::sample::{self, Word};
use super::token::Token;
use crate::Offset;
use crate::function::{Function, is_compiler_made};

/// The instructions in a range of a function.
#[derive(Debug)]
pub struct Lowered {
    pub operations: Vec<Operation>,
    /// Of each operation. A device function's entry has that of its first instruction.
    pub offsets: Vec<Offset>,
}

/// Whether it is from a listing with no encodings that pcmap can decode.
pub fn is_only_text(function: &Function) -> bool {
    function.listed.is_some() && function.decode(Offset(0)).is_none()
}

pub fn lower(function: &Function, range: &Range<Offset>) -> Lowered {
    let mut lowering = Lowering::new(function);
    let is_kernel = function.is_kernel && range.start == Offset(0);
    let entry = (!is_kernel).then(|| (range.start, (convention::entry(), None)));
    let listed = function.listed.as_ref().filter(|_| is_only_text(function));
    let (offsets, described): (Vec<_>, Vec<_>) = match listed {
        Some(listed) => {
            let index = |offset| listed.rows.partition_point(|row| row.offset < offset);
            let rows = &listed.rows[index(range.start)..index(range.end)];
            let texts = rows.iter().map(|row| (row.offset, row.text.as_str()));
            let described = modernize(lowering.sm, texts).map(|it| {
                it.map(|it| {
                    let effects = Effects::of(&it);
                    lowering.describe(&it, &effects, effects.constant)
                })
                .unwrap_or_default()
            });
            entry.into_iter().chain(rows.iter().map(|row| row.offset).zip(described)).unzip()
        }
        None => {
            let words = words_in(function, range);
            entry.into_iter().chain(words.map(|word| (word.offset, lowering.decoded(word)))).unzip()
        }
    };
    // Before sm_70, a target may be the control word in front of an instruction.
    let index_of = |target: &Offset| {
        let is_inside = range.start.0.saturating_sub(8) <= target.0 && *target < range.end;
        is_inside.then(|| offsets.partition_point(|offset| offset < target) as u32)
    };
    let link = |(operation, target): Described| Operation {
        jumps: target.as_ref().and_then(index_of).into_iter().collect(),
        ..operation
    };
    let mut operations: Vec<Operation> = described.into_iter().map(link).collect();
    for (branch, targets) in &function.indirect_branches {
        if let Ok(at) = offsets.binary_search(branch) {
            operations[at].jumps.extend(targets.iter().filter_map(index_of));
        }
    }
    // A listing's values can't be worked out. Hashes in their place would pass for code that the
    // reference lacks, where constants say nothing.
    for operation in operations.iter_mut().filter(|_| listed.is_some()) {
        if !matches!(operation.formula, Formula::Copy) {
            (operation.formula, operation.banked) =
                (Formula::Fixed(Default::default()), Default::default());
        }
    }
    mark_stalls(&mut operations);
    convention::link_calls(&mut operations, is_kernel);
    // Tesla has no stack, and uses R1 like any register.
    if lowering.sm >= Sm(20) {
        convention::see_through_the_stack(&mut operations);
    }
    Lowered { operations, offsets }
}

fn words_in(function: &Function, range: &Range<Offset>) -> impl Iterator<Item = Decoded> {
    let offsets = (range.start.0..range.end.0).step_by(INSTRUCTION_SIZE as usize);
    offsets.map_while(|offset| function.decode(Offset(offset)))
}

/// sm_120 waits for its slow double-precision unit with runs of `NOP`.
fn mark_stalls(operations: &mut [Operation]) {
    let (nop, double) = (Token::modifier("nop"), Token::modifier("f64"));
    let mut is_before_double = false;
    for operation in operations.iter_mut().rev() {
        if operation.tokens.contains(&nop) {
            operation.form.inherits_line = is_before_double;
        } else {
            is_before_double = operation.tokens.contains(&double);
        }
    }
}

/// With the place that it branches to.
type Described = (Operation, Option<Offset>);

struct Lowering<'a> {
    function: &'a Function,
    sm: Sm,
    banks: Banks<'a>,
    /// By their start: the registers that the routines in the section leave changed.
    changed_by: HashMap<Offset, SmallVec<[Variable; 4]>>,
}

impl<'a> Lowering<'a> {
    fn new(function: &'a Function) -> Self {
        let sm = Sm::from(function.arch());
        Self { function, sm, banks: Banks::new(function), changed_by: HashMap::default() }
    }

    fn decoded(&mut self, word: Decoded) -> Described {
        let (Some(instruction), effects) = (word.instruction(), word.effects()) else {
            return Described::default();
        };
        let patches = &self.function.relocations;
        let patch = patches.get(patches.partition_point(|patch| patch.offset < word.offset));
        let patch = patch.filter(|_| self.function.is_relocated_at(word.offset));
        let pooled = patch.and_then(|it| pooled_constant(&it.symbol));
        let (mut operation, target) =
            self.describe(instruction, effects, pooled.or(effects.constant));
        let patch = patch.filter(|_| pooled.is_none());
        if let Some(patch) = patch.filter(|_| operation.address.is_none()) {
            operation.is_slow_path = effects.flow == Flow::Call && is_slow_path(&patch.symbol);
            operation.tokens.clear();
            // The function's own symbol is in a return address.
            let is_named = effects.flow == Flow::Call || patch.symbol != self.function.name;
            operation.tokens.extend(is_named.then(|| Token::symbol(&patch.symbol)));
            if operation.class == Class::Literal {
                operation.formula = Formula::Fixed(Default::default());
            }
        }
        if effects.flow == Flow::Call {
            match effects.target.filter(|_| patch.is_none()) {
                Some(callee) => return self.call_within_section(operation, callee),
                None => convention::add_results(&mut operation),
            }
        }
        if let Some(real) = FloatOperation::of(instruction)
            .and_then(|it| Real::of_sass(it, &operation.reads, operation.banked))
        {
            operation.formula = Formula::Real(real.into());
        }
        let is_computed = effects.category == Category::Integer
            || matches!(
                operation.class,
                Class::Literal | Class::Parameter | Class::SpecialRegister | Class::Select
            );
        if is_computed && matches!(operation.formula, Formula::Opaque) {
            operation.formula = Formula::Sass(Box::new(word), self.banks.skew());
        }
        (operation, target)
    }

    /// Such a callee has no convention: ptxas chooses its registers.
    fn call_within_section(&mut self, mut call: Operation, callee: Offset) -> Described {
        let Some(routine) = self.function.routine_at(callee).filter(|it| it.range.start == callee)
        else {
            // ptxas also leaves a long loop by a call that never returns.
            let is_jump = !self.function.routines.is_empty() || call.guard.is_some();
            if is_jump && callee != Offset(0) {
                call.stops = call.guard.is_none();
                call.class = if call.stops { Class::Jump } else { Class::Branch };
                return (call, Some(callee));
            }
            return (call, None);
        };
        let changed = self.changed_by.entry(callee).or_insert_with(|| {
            let mut changed = [false; Register::COUNT];
            for word in words_in(self.function, &routine.range) {
                let restores = word.effects().memory().and_then(|it| it.base);
                let restores = restores == Some(Register::STACK_POINTER);
                word.writes().iter().for_each(|register| changed[register.index()] = !restores);
            }
            let is_changed = |it: &Register| changed[it.index()] && *it != Register::STACK_POINTER;
            Register::all().filter(is_changed).map(variable).collect()
        });
        call.writes.clone_from(changed);
        call.is_slow_path = is_slow_path(&routine.name);
        call.tokens.push(Token::symbol(crate::names::callee_of(&routine.name)));
        (call, None)
    }

    fn describe(
        &self,
        instruction: &Instruction,
        effects: &Effects,
        constant: Option<Constant>,
    ) -> Described {
        let signature = Signature::of(instruction, effects);
        let written = |is_predicate| {
            effects.writes.iter().filter(move |it| it.is_predicate() == is_predicate)
        };
        let guard = effects.conditions.iter().find_map(|condition| {
            let variable = variable(condition.register()?);
            Some(Guard { variable, is_negated: condition.is_negated })
        });
        let mut operation = Operation {
            class: signature.class,
            form: Form {
                family: signature.family as u32,
                variant: signature.variant as u32,
                is_uniform: signature.is_uniform,
                is_wide: written(false).count() == 2,
                inherits_line: false,
            },
            reads: effects.reads.iter().map(variable).collect(),
            writes: written(false).chain(written(true)).map(variable).collect(),
            predicates: written(true).count() as u8,
            guard,
            stops: !effects.is_conditional()
                && !matches!(effects.flow, Flow::Next | Flow::Call | Flow::Unknown),
            ..Operation::default()
        };
        if effects.category == Category::Unknown {
            // Nearly every opcode writes the first register that it names, and reads the others.
            let mut registers = instruction.named_registers().map(variable);
            operation.writes.extend(registers.next());
            operation.reads.extend(registers);
        }
        if effects.never_runs() {
            // Such as the `@!PT LDS RZ, [RZ]` that keeps an asynchronous copy in order.
            operation =
                Operation { class: Class::Filler, form: operation.form, ..Operation::default() };
            return (operation, None);
        }
        operation.tokens.extend(signature.number.map(Token::number));
        operation.tokens.extend(signature.modifiers.into_iter().map(Token::modifier));
        operation.tokens.extend(signature.special_register.map(Token::special_register));
        if let Some(constant) = constant {
            self.banks.add(constant, &mut operation);
        }
        if let Some(word) = signature.special_register.and_then(sample::special_register) {
            operation.formula = Formula::Fixed([word, Word::default()]);
        }
        let is_plain_move = operation.class == Class::Move && operation.predicates == 0;
        if is_plain_move && operation.reads.len() == operation.writes.len() {
            operation.formula = Formula::Copy;
        }
        add_access(effects, &mut operation);
        (operation, effects.target.filter(|_| effects.flow == Flow::Branch))
    }
}

/// Such as `__cuda_sm20_div_rn_f64_full` and `__cuda_sm20_sqrt_rn_f32_slowpath`.
fn is_slow_path(symbol: &str) -> bool {
    is_compiler_made(symbol) && (symbol.contains("path") || symbol.ends_with("_full"))
}

/// The address, offset and size of an access, and the slots of the words that are moved.
fn add_access(effects: &Effects, operation: &mut Operation) {
    let class = operation.class;
    if matches!(class, Class::Matrix | Class::Texture) {
        operation.slots = Slots::Results;
    }
    let index = |register| operation.reads.iter().position(|&read| read == variable(register));
    let address = |Memory { base, scale, uniform, offset, .. }| {
        let term = |register: Option<Register>, factor| {
            register.and_then(index).map_or((0, 0), |index| (index as u8, factor))
        };
        Address { terms: [term(base, scale), term(uniform, 1)], offset: offset.cast_unsigned() }
    };
    // Of a copy, PTX names the destination first.
    let last = effects.accesses.iter().rev().find_map(|access| access.address);
    let memory = last.filter(|_| effects.constant.is_none());
    let stored = effects.accesses.first().and_then(|access| match access.data[0] {
        Some(Scalar::Register(first)) => index(first),
        _ => None,
    });
    operation.address = memory.map(address);
    // Bulk copies and tensor memory have no size, and no offset in PTX.
    let Some(access) = effects.plain_access() else { return };
    operation.tokens.extend(memory.into_iter().flat_map(|it| Token::address_offset(it.offset)));
    if !class.is_load() && !class.is_store() {
        return;
    }
    let (offset, size) = (memory.map_or(0, |it| it.offset), access.size.unwrap_or(0));
    operation.tokens.push(Token::access_size(size));
    if class.is_load() {
        operation.slots = Slots::Loaded { offset, size: 4 };
        operation.formula = memory.map_or(Formula::Opaque, |_| Formula::Load { size: size.min(4) });
    } else if let Some(first) = stored {
        operation.slots = Slots::Stored { offset, size: 4, first: first as u8 };
    }
}
