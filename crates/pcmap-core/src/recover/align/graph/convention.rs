//! What SASS does for calls and for want of registers, which no PTX statement spells out.

use foldhash::{HashMap, HashSet};
use pcmap_sass::{Class, Register};

use super::operation::{Form, Formula, Operation, Slots, Variable};
use super::sample::{self, Word};
use super::token::Token;

/// No thread has more local memory.
const MOST_STACK: u32 = 512 << 10;

pub(super) fn variable(register: Register) -> Variable {
    register.index() as Variable
}

fn arguments() -> impl Iterator<Item = Variable> {
    Register::ARGUMENTS.map(Register::General).map(variable)
}

/// Stands before a device function's first instruction, and fills its arguments' registers.
pub(super) fn entry() -> Operation {
    Operation {
        class: Class::Parameter,
        tokens: (0..).step_by(4).take(arguments().count()).map(Token::parameter).collect(),
        writes: arguments().collect(),
        formula: Formula::Arguments { offset: 0, size: 4 },
        ..Operation::default()
    }
}

/// A call or a return names no arguments or results. They are what was written and not yet read.
pub(super) fn link_calls(operations: &mut [Operation], is_kernel: bool) {
    let mut unread = [false; Register::COUNT];
    for operation in operations {
        operation.reads.iter().for_each(|&read| unread[read as usize] = false);
        let is_call = operation.class == Class::Call && matches!(operation.slots, Slots::Results);
        if is_call || operation.class == Class::Exit && !is_kernel {
            let passed =
                arguments().chain(Register::RETURN_ADDRESS.map(Register::General).map(variable));
            operation.reads.extend(passed.filter(|&it| unread[it as usize]));
            unread.fill(false);
        } else {
            operation.writes.iter().for_each(|&written| unread[written as usize] = true);
        }
        if operation.class == Class::Branch {
            unread.fill(false);
        }
    }
}

/// What a call by the calling convention leaves in registers.
pub(super) fn add_results(call: &mut Operation) {
    call.writes = arguments().collect();
    call.slots = Slots::Results;
}

/// Makes copies of spills, and of the saving and restoring of a caller's registers.
pub(super) fn see_through_the_stack(operations: &mut [Operation]) {
    let stack = variable(Register::STACK_POINTER);
    let slot_of = |it: &Operation| {
        let is_local = matches!(it.class, Class::LoadLocal | Class::StoreLocal);
        let address = it.address.filter(|_| is_local && it.reads.first() == Some(&stack))?;
        (address.terms[1].1 == 0 && address.offset < MOST_STACK).then_some(address.offset / 4)
    };
    let is_adjustment = |it: &Operation| it.writes.contains(&stack);
    // PTX's own local variables stay in memory only where their address is used. Spills lie above
    // them, and only a spill is loaded "for the last time".
    let has_variables = operations
        .iter()
        .any(|it| it.reads.contains(&stack) && slot_of(it).is_none() && !is_adjustment(it));
    let last_use = Token::modifier("lu");
    let refills = operations.iter().filter(|it| it.tokens.contains(&last_use)).filter_map(slot_of);
    let first_spill = if has_variables { refills.min().unwrap_or(u32::MAX) } else { 0 };
    let mut is_written = [false; Register::COUNT];
    let mut stored = HashSet::default();
    let mut is_saved = HashMap::default();
    for operation in &*operations {
        if let Some(slot) = slot_of(operation).filter(|_| operation.class.is_store()) {
            let is_callers = |&read: &Variable| !is_written[read as usize];
            let data = &operation.reads[1..];
            is_saved.entry(slot).or_insert(!data.is_empty() && data.iter().all(is_callers));
            stored.extend((slot..).take(data.len().max(1)));
        }
        // A convergence barrier is saved by way of a register.
        let is_own = operation.class != Class::Filler;
        operation.writes.iter().for_each(|&written| is_written[written as usize] = is_own);
    }
    let (moves_barrier, mut is_before_return) = (Token::modifier("BMOV"), false);
    for operation in operations.iter_mut().rev() {
        operation.form.inherits_line |= operation.tokens.contains(&moves_barrier)
            || is_before_return && is_adjustment(operation);
        is_before_return = operation.class == Class::Exit;
        if is_adjustment(operation) {
            operation.formula = Formula::Fixed([Word::constant(sample::STACK); 2]);
            (operation.class, operation.tokens) = (Class::Entry, Default::default());
        }
        let Some(slot) = slot_of(operation) else { continue };
        let is_saved = is_saved.get(&slot) == Some(&true);
        if !is_saved && (slot < first_spill || !stored.contains(&slot)) {
            continue;
        }
        let slots = (slot..).map(|slot| Register::COUNT as Variable + slot);
        if operation.class.is_store() {
            operation.reads.remove(0);
            operation.writes = slots.take(operation.reads.len().max(1)).collect();
        } else {
            operation.reads = slots.take(operation.writes.len()).collect();
        }
        *operation = Operation {
            class: if is_saved { Class::Entry } else { Class::Move },
            tokens: Default::default(),
            form: Form { inherits_line: true, ..operation.form },
            slots: Slots::None,
            address: None,
            formula: Formula::Copy,
            ..std::mem::take(operation)
        };
    }
}
