//! Runs instructions forwards for one thread.

use super::operator::{not, select};
use super::{Source, Value, WideValue, semantics};
use crate::{Decoded, Flow, INSTRUCTION_SIZE, Memory, Offset, Register};

/// The registers of one thread, and the uniform ones of its warp.
#[derive(Clone, Debug)]
pub struct Thread {
    registers: Vec<Value>,
}

/// Where a thread goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    At(Offset),
    Exit,
    Unknown,
}

/// Every register is unknown.
impl Default for Thread {
    fn default() -> Self {
        Self { registers: vec![Value::Unknown; Register::COUNT] }
    }
}

impl Thread {
    pub fn get(&self, register: Register) -> &Value {
        self.registers.get(register.index()).unwrap_or(&Value::Unknown)
    }

    pub fn set(&mut self, register: Register, value: Value) {
        if let Some(slot) = self.registers.get_mut(register.index()) {
            *slot = value;
        }
    }

    pub fn address(&self, memory: &Memory) -> WideValue {
        WideValue::of_address(memory, |register| self.get(register).clone())
    }

    /// Whether all the instruction's conditions hold.
    pub fn takes(&self, instruction: &Decoded) -> Value {
        instruction.effects().conditions.iter().rev().fold(Value::Known(1), |rest, condition| {
            let test = condition.register().map_or(Value::Known(1), |it| self.get(it).clone());
            select(if condition.is_negated { not(test) } else { test }, rest, Value::Known(0))
        })
    }

    /// Runs one instruction. `number_of` supplies what it takes from outside, a load's result too.
    ///
    /// What it does not supply stays a [`Source`], but for a load's or a clock's: another round of
    /// a loop would give the same name to another number. Stores and relocations are the caller's.
    pub fn step(
        &mut self,
        instruction: &Decoded,
        number_of: &impl Fn(&Source) -> Option<u32>,
    ) -> Next {
        let (effects, takes) = (instruction.effects(), self.takes(instruction));
        let after = Next::At(Offset(instruction.offset.0.wrapping_add(INSTRUCTION_SIZE)));
        if takes == Value::Known(0) {
            for register in effects.writes.iter() {
                self.set(register, self.if_skipped(instruction, register));
            }
            return after;
        }
        for (register, value) in semantics::results(instruction, &mut |it| self.get(it).clone()) {
            let value = match value.substitute(number_of) {
                Value::Source(Source::Load { .. } | Source::Clock { .. }) => Value::Unknown,
                value => value,
            };
            self.set(
                register,
                select(takes.clone(), value, self.if_skipped(instruction, register)),
            );
        }
        if effects.writes.is_partial() || effects.flow == Flow::Call && effects.target.is_none() {
            *self = Self::default();
        }
        match effects.flow {
            Flow::Next => after,
            _ if takes != Value::Known(1) || effects.depends_on_warp => Next::Unknown,
            Flow::Branch | Flow::Call => effects.target.map_or(Next::Unknown, Next::At),
            Flow::Return => self.return_address(instruction).map_or(Next::Unknown, Next::At),
            Flow::Exit => Next::Exit,
            Flow::IndirectBranch | Flow::Unknown => Next::Unknown,
        }
    }

    fn if_skipped(&self, instruction: &Decoded, register: Register) -> Value {
        match semantics::other_lanes_may_write(instruction, register) {
            true => Value::Unknown,
            false => self.get(register).clone(),
        }
    }

    /// `RET.REL R4 0x0` goes to the sum of the two.
    fn return_address(&self, ret: &Decoded) -> Option<Offset> {
        let [.., register, start] = &ret.instruction().filter(|it| it.has("REL"))?.operands[..]
        else {
            return None;
        };
        let low = register.register()?;
        let distance =
            WideValue { low: self.get(low).clone(), high: self.get(low.plus(1)?).clone() };
        Some(Offset(start.integer()?.wrapping_add(distance.known()?)))
    }
}
