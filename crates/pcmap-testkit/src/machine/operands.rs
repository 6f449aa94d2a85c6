//! Reads and writes operands, as one lane sees them.

use super::grid::Grid;
use super::instruction::{Address, Instruction, Kind, Operand, TRUE, ZERO};
use super::warp::Warp;

#[derive(Debug)]
pub struct Thread<'a> {
    pub warp: &'a mut Warp,
    pub lane: usize,
    pub grid: &'a Grid,
    pub instruction: &'a Instruction,
}

impl Thread<'_> {
    pub fn register(&self, number: u8, nth: usize) -> u32 {
        let file = &self.warp.lanes[self.lane].registers;
        if number == ZERO { 0 } else { file[usize::from(number) + nth] }
    }

    pub fn uniform(&self, number: u8, nth: usize) -> u32 {
        if number == ZERO { 0 } else { self.warp.uniform_registers[usize::from(number) + nth] }
    }

    /// The `nth` 32 bits, with no sign or inversion applied.
    pub fn word(&self, operand: &Operand, nth: usize) -> u32 {
        match operand.kind {
            Kind::Register(number) => self.register(number, nth),
            Kind::Uniform(number) => self.uniform(number, nth),
            Kind::Integer(value) => (value >> (32 * nth)) as u32,
            Kind::Float(value) => (value as f32).to_bits(),
            Kind::Constant(..) => {
                u32::from_le_bytes([0, 1, 2, 3].map(|at| self.constant(operand, 4 * nth + at)))
            }
            _ => self.instruction.unknown(),
        }
    }

    pub fn constant(&self, operand: &Operand, nth: usize) -> u8 {
        let Kind::Constant(bank, address) = operand.kind else { self.instruction.unknown() };
        let at = self.short_address(address) as usize + nth;
        let byte = self.grid.banks.get(&bank).and_then(|bank| *bank.get(at)?);
        byte.unwrap_or_else(|| self.instruction.fail(&format!("nothing set c[{bank}][{at:#x}]")))
    }

    pub fn pair(&self, operand: &Operand) -> u64 {
        u64::from(self.word(operand, 0)) | u64::from(self.word(operand, 1)) << 32
    }

    /// As an adder takes it: `-x` is `~x + 1`, which carries if `x` is 0.
    pub fn term(&self, operand: &Operand) -> u64 {
        signed_term(operand, self.word(operand, 0))
    }

    pub fn int(&self, operand: &Operand) -> u32 {
        self.term(operand) as u32
    }

    pub fn long_term(&self, operand: &Operand) -> u128 {
        let value = self.pair(operand);
        let is_flipped = operand.is_negated || operand.is_inverted;
        u128::from(if is_flipped { !value } else { value }) + u128::from(operand.is_negated)
    }

    pub fn float(&self, operand: &Operand, is_double: bool) -> f64 {
        let value = match operand.kind {
            Kind::Float(value) if is_double => value,
            _ if is_double => f64::from_bits(self.pair(operand)),
            _ => f32::from_bits(self.word(operand, 0)).into(),
        };
        let value = if operand.is_absolute { value.abs() } else { value };
        if operand.is_negated { -value } else { value }
    }

    pub fn flag(&self, operand: &Operand) -> bool {
        let bit = match operand.kind {
            Kind::Predicate(number) => self.warp.lanes[self.lane].predicates >> number,
            Kind::UniformPredicate(number) => self.warp.uniform_predicates >> number,
            _ => self.instruction.unknown(),
        };
        (bit & 1 == 1) != operand.is_inverted
    }

    /// In shared, local or constant memory.
    pub fn short_address(&self, address: Address) -> u32 {
        let scaled = self.register(address.register, 0).wrapping_mul(address.scale);
        scaled.wrapping_add(self.uniform(address.uniform, 0)).wrapping_add(address.offset as u32)
    }

    /// Global or generic.
    pub fn long_address(&self, address: Address) -> u64 {
        let join = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let high = if address.is_narrow { 0 } else { self.register(address.register, 1) };
        join(self.register(address.register, 0), high)
            .wrapping_add(join(self.uniform(address.uniform, 0), self.uniform(address.uniform, 1)))
            .wrapping_add(address.offset as u64)
    }

    pub fn set_word(&mut self, operand: &Operand, nth: usize, value: u32) {
        match operand.kind {
            Kind::Register(ZERO) | Kind::Uniform(ZERO) => {}
            Kind::Register(number) => {
                self.warp.lanes[self.lane].registers[usize::from(number) + nth] = value;
            }
            Kind::Uniform(number) => self.warp.uniform_registers[usize::from(number) + nth] = value,
            _ => self.instruction.unknown(),
        }
    }

    pub fn set(&mut self, operand: &Operand, value: u32) {
        self.set_word(operand, 0, value);
    }

    pub fn set_pair(&mut self, operand: &Operand, value: u64) {
        self.set_word(operand, 0, value as u32);
        self.set_word(operand, 1, (value >> 32) as u32);
    }

    /// Writes what a load of the instruction's width has read.
    pub fn set_loaded(&mut self, operand: &Operand, value: u128) {
        let value = match self.instruction.which(&["S8", "S16"]) {
            Some("S8") => value as i8 as u128,
            Some(_) => value as i16 as u128,
            None => value,
        };
        for nth in 0..self.instruction.width().div_ceil(4) {
            self.set_word(operand, nth, (value >> (32 * nth)) as u32);
        }
    }

    /// What a store of the instruction's width writes.
    pub fn stored(&self, operand: &Operand) -> u128 {
        let words = 0..self.instruction.width().div_ceil(4);
        words.map(|nth| u128::from(self.word(operand, nth)) << (32 * nth)).sum()
    }

    pub fn set_flag(&mut self, operand: &Operand, value: bool) {
        let (file, number) = match operand.kind {
            Kind::Predicate(number) => (&mut self.warp.lanes[self.lane].predicates, number),
            Kind::UniformPredicate(number) => (&mut self.warp.uniform_predicates, number),
            _ => self.instruction.unknown(),
        };
        *file = *file & !(1 << number) | u8::from(value) << number | 1 << TRUE;
    }

    /// Ends a `SETP`: joins a comparison, and its opposite, with the first predicate read.
    pub fn set_comparison(&mut self, holds: bool) {
        let instruction = self.instruction;
        let other = instruction.flags_in.first().is_none_or(|flag| self.flag(flag));
        for (flag, value) in instruction.flags_out.iter().zip([holds, !holds]) {
            let joined = match instruction.which(&["AND", "OR", "XOR"]) {
                Some("OR") => value | other,
                Some("XOR") => value ^ other,
                _ => value & other,
            };
            self.set_flag(flag, joined);
        }
    }
}

/// `value` with the operand's `-` or `~` applied, as [`Thread::term`] has it.
pub fn signed_term(operand: &Operand, value: u32) -> u64 {
    let is_flipped = operand.is_negated || operand.is_inverted;
    u64::from(if is_flipped { !value } else { value }) + u64::from(operand.is_negated)
}
