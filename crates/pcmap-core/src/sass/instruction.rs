//! One instruction: its opcode, its guard and where control goes next.

use super::register::Guard;
use super::table::{self, Opcode};
use crate::{Arch, Offset};

pub(super) const SIZE: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub offset: Offset,
    pub word: u128,
    pub(super) arch: Arch,
    pub(super) row: Option<&'static Opcode>,
}

/// Where control goes when an instruction takes effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flow {
    Next,
    /// To [`Instruction::target`].
    Branch,
    /// To a place that the instruction does not hold: `BRX` and `JMP`.
    IndirectBranch,
    Call,
    Return,
    /// The thread ends: `EXIT`, `KILL` or a trap.
    Exit,
}

/// The instruction at `offset`. `None` before sm_70, past the end, or inside an instruction.
pub fn decode(arch: Arch, code: &[u8], offset: Offset) -> Option<Instruction> {
    if arch.instruction_size() != Some(SIZE) || !offset.0.is_multiple_of(SIZE) {
        return None;
    }
    let word = u128::from_le_bytes(*code.get(usize::try_from(offset.0).ok()?..)?.first_chunk()?);
    Some(Instruction { offset, word, arch, row: table::look_up(arch, word) })
}

/// Every instruction in order; none before sm_70.
pub fn decode_all(arch: Arch, code: &[u8]) -> impl DoubleEndedIterator<Item = Instruction> {
    (0..code.len() as u64 / SIZE).filter_map(move |index| decode(arch, code, Offset(index * SIZE)))
}

impl Instruction {
    /// The mnemonic without modifiers, as cuobjdump prints it.
    pub fn opcode(&self) -> Option<&'static str> {
        self.row.map(|row| row.name)
    }

    /// `count` bits from bit `low` up.
    pub fn bits(&self, low: u8, count: u8) -> u64 {
        (self.word >> low & ((1 << count) - 1)) as u64
    }

    pub(super) fn bit(&self, bit: u8) -> bool {
        self.bits(bit, 1) == 1
    }

    pub(super) fn signed(&self, low: u8, count: u8) -> i64 {
        self.bits(low, count).cast_signed() << (64 - count) >> (64 - count)
    }

    pub(super) fn name(&self) -> &'static str {
        self.opcode().unwrap_or_default()
    }

    /// `None` if it always runs. Also `None` for an unknown opcode, whose guard may be uniform.
    pub fn guard(&self) -> Option<Guard> {
        Guard::from_bits(self.bits(12, 4), self.row?.has_uniform_guard)
    }

    /// Where a relative branch, call or `BSSY` points. It may lie outside the function.
    pub fn target(&self) -> Option<Offset> {
        let words = match (self.name(), self.bits(0, 12)) {
            ("BSSY", _) => self.signed(34, 30),
            ("BRA", _) | ("CALL", 0x944) if self.arch.number() < 90 => self.signed(34, 48),
            ("BRA", _) | ("CALL", 0x944) => self.signed(34, 48) << 8 | self.bits(16, 8) as i64,
            _ => return None,
        };
        (self.offset.0 + SIZE).checked_add_signed(words * 4).map(Offset)
    }

    pub fn flow(&self) -> Flow {
        match self.name() {
            "BRA" => Flow::Branch,
            "BRX" | "BRXU" | "JMP" | "JMX" | "JMXU" => Flow::IndirectBranch,
            "CALL" => Flow::Call,
            "RET" | "RTT" => Flow::Return,
            "EXIT" | "KILL" => Flow::Exit,
            "BPT" if self.bits(84, 3) == 3 => Flow::Exit,
            _ => Flow::Next,
        }
    }

    /// The predicates that must all hold for it to take effect: the guard and, on a branch, the
    /// operands, as in `@P0 BRA !P1, 0x90` or `BRA.U UP0, 0x90`.
    pub fn conditions(&self) -> impl Iterator<Item = Guard> + use<> {
        let this = *self;
        let fields = self.row.filter(|_| self.flow() != Flow::Next).map_or(&[][..], |r| &r.fields);
        let operands =
            fields.iter().filter(|field| field.file.is_predicate()).filter_map(move |field| {
                Guard::from_bits(this.bits(field.bit, 4), field.file.is_uniform())
            });
        self.guard().into_iter().chain(operands)
    }

    /// Whether it may do nothing. `BRA.DIV` and `BRA.CONV` depend on the warp, not on a predicate.
    pub fn is_conditional(&self) -> bool {
        self.conditions().next().is_some() || self.name() == "BRA" && self.bit(33)
    }
}
