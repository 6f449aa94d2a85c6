//! The fields of the instructions that wait or order memory.

use super::instruction::Instruction;
use super::register::{File, Register};

/// A number that the instruction either holds or reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Immediate(u32),
    Register(Register),
}

/// The operands of `BAR`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Barrier {
    pub mode: BarrierMode,
    pub id: Value,
    /// `None` for the whole block.
    pub threads: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BarrierMode {
    Sync,
    /// Counts the thread, and does not wait.
    Arrive,
    Reduce,
    Scan,
}

/// How far away another thread's store may be and still be seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Strength {
    /// Through the read-only cache.
    Constant,
    Plain,
    /// `STRONG.SM` or `STRONG.CTA`.
    Sm,
    Gpu,
    /// `STRONG.SYS`, as for `volatile`, and `MMIO`.
    System,
}

impl Strength {
    pub fn is_strong(self) -> bool {
        self > Self::Plain
    }
}

impl Instruction {
    pub fn barrier(&self) -> Option<Barrier> {
        if self.name() != "BAR" {
            return None;
        }
        let id = Value::Immediate(self.bits(54, 4) as u32);
        let threads = Value::Immediate(self.bits(42, 12) as u32);
        let register = File::General.register(self.bits(32, 8) as u8);
        let register = register.map_or(Value::Immediate(0), Value::Register);
        let (id, threads) = match self.bits(9, 3) {
            1 => (register, register),
            2 => (register, threads),
            4 => (id, register),
            _ => (id, threads),
        };
        let modes =
            [BarrierMode::Sync, BarrierMode::Arrive, BarrierMode::Reduce, BarrierMode::Scan];
        let mode = modes[self.bits(77, 2) as usize];
        Some(Barrier { mode, id, threads: (threads != Value::Immediate(0)).then_some(threads) })
    }

    /// The 3 of `BSSY B3`, `BSYNC B3` or `BREAK B3`.
    pub fn convergence_barrier(&self) -> Option<u8> {
        matches!(self.name(), "BSSY" | "BSYNC" | "BREAK").then(|| self.bits(16, 4) as u8)
    }

    /// For a global or generic load, store or atomic.
    pub fn strength(&self) -> Option<Strength> {
        if !matches!(self.name(), "LD" | "ST" | "LDG" | "STG" | "ATOM" | "ATOMG" | "RED" | "REDG") {
            return None;
        }
        match (self.arch.number() >= 80, self.bits(77, 4)) {
            (false, 0..4) | (true, 4) => Some(Strength::Constant),
            (false, 4..8) | (true, 0) => Some(Strength::Plain),
            (false, 8 | 9) | (true, 5) => Some(Strength::Sm),
            (false, 10) | (true, 7) => Some(Strength::Gpu),
            (false, 11..) | (true, 10 | 12) => Some(Strength::System),
            _ => None,
        }
    }
}
