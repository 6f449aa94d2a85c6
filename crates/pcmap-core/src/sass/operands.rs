//! What an instruction reads and writes.

use super::instruction::Instruction;
use super::register::{File, Register, Registers};
use super::table::Field;

impl Instruction {
    /// The table lists the fields that an opcode can have. Modifiers switch a few off or over.
    pub(super) fn fields(&self) -> impl Iterator<Item = Field> {
        let fields = self.row.map_or(&[][..], |row| &row.fields);
        fields.iter().filter_map(|&field| match (self.name(), field.bit) {
            ("PLOP3", 68) if self.bit(67) != field.file.is_uniform() => None,
            ("LD" | "LDS", 81) => None,
            ("BAR", 87) if self.bits(77, 2) < 2 => None,
            ("B2R", 81) if !self.bit(78) => None,
            ("USETMAXREG", 81) if !self.bit(73) => None,
            ("UBLKCP" | "UBLKRED" | "UTMALDG" | "UTMASTG", 40) if !self.bit(76) => None,
            (name, 40) if name.ends_with("MMA") && !self.is_sparse() => None,
            _ => Some(field),
        })
    }

    pub(super) fn register(&self, field: Field) -> Option<Register> {
        let count = match field.file {
            File::Predicate | File::UniformPredicate => 3,
            File::Uniform if self.arch.number() < 100 => 6,
            File::Uniform | File::General => 8,
        };
        let zero = (1 << count) - 1;
        let number = self.bits(field.bit, count) ^ if field.is_inverted { zero } else { 0 };
        field.file.register(number as u8).filter(|_| number != zero)
    }

    fn is_written(&self, field: Field) -> bool {
        match (self.name(), field.bit) {
            ("LDGSTS" | "STG", 16) => false,
            ("LDG", 64) => self.is_256_bits(),
            ("TEX" | "TLD" | "TLD4" | "TXD" | "TXQ" | "TMML" | "FOOTPRINT", 64) => true,
            (_, bit) => matches!(bit, 16 | 81 | 84),
        }
    }

    fn registers(&self, written: bool) -> Registers {
        let mut registers = Registers::default();
        for field in self.fields().filter(|&field| self.is_written(field) == written) {
            if let Some(first) = self.register(field) {
                registers.push(first, self.width(field));
            }
        }
        let file = match (self.name(), written) {
            ("R2P", true) | ("P2R", false) => File::Predicate,
            ("UR2UP", true) | ("UP2UR", false) => File::UniformPredicate,
            _ => return registers,
        };
        let mask = self.immediate().unwrap_or(u32::MAX);
        for number in (0..7).filter(|number| mask >> number & 1 == 1) {
            file.register(number).into_iter().for_each(|predicate| registers.push(predicate, 1));
        }
        registers
    }

    /// The operands that it reads, addresses included. The guard is not among them.
    pub fn reads(&self) -> Registers {
        self.registers(false)
    }

    pub fn writes(&self) -> Registers {
        self.registers(true)
    }

    /// The bits of a 32-bit immediate operand. For a double they are the upper half.
    pub fn immediate(&self) -> Option<u32> {
        let is_offset = matches!(self.name(), "BSSY" | "CALL" | "RET" | "LEPC" | "ULEPC");
        let is_plain = !is_offset && self.wide_immediate().is_none();
        (self.row?.has_immediate && is_plain).then(|| self.bits(32, 32) as u32)
    }

    /// The operand of sm_120's `MOV.64` and `UMOV.64`.
    pub fn wide_immediate(&self) -> Option<u64> {
        matches!((self.name(), self.bits(9, 3)), ("MOV" | "UMOV", 2)).then(|| self.bits(24, 64))
    }
}
