//! What an instruction reads and writes.

use super::instruction::Instruction;
use super::register::{File, Register, Registers};
use super::table::Field;

/// `c[bank][index + offset]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Constant {
    pub bank: u8,
    /// In bytes.
    pub offset: i32,
    pub index: Option<Register>,
}

/// `[base + uniform + offset]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Memory {
    pub base: Option<Register>,
    /// `base` holds the low half of 64 bits, and the next register the high half.
    pub base_is_wide: bool,
    /// What `base` is multiplied by: the 4 of `[R2.X4]`, else 1.
    pub scale: u8,
    /// Never the descriptor of `desc[UR4][R2.64]`, which is no part of the address.
    pub uniform: Option<Register>,
    pub uniform_is_wide: bool,
    pub offset: i32,
}

impl Instruction {
    fn fields(&self) -> &'static [Field] {
        self.row.map_or(&[], |row| &row.fields)
    }

    pub(super) fn register(&self, file: File, bit: u8) -> Option<Register> {
        let count = match file {
            File::Predicate | File::UniformPredicate => 3,
            File::Uniform if self.arch.number() < 100 => 6,
            File::Uniform | File::General => 8,
        };
        let number = self.bits(bit, count);
        file.register(number as u8).filter(|_| number != (1 << count) - 1)
    }

    fn is_written(&self, field: Field) -> bool {
        match (self.name(), field.bit) {
            ("LDGSTS", 16) => false,
            ("TEX" | "TLD" | "TLD4" | "TXD" | "TXQ" | "TMML" | "FOOTPRINT", 64) => true,
            (_, bit) => matches!(bit, 16 | 81 | 84),
        }
    }

    fn registers(&self, written: bool) -> Registers {
        let mut registers = Registers::default();
        for &field in self.fields().iter().filter(|&&field| self.is_written(field) == written) {
            if let Some(first) = self.register(field.file, field.bit) {
                registers.push(first, self.width(field));
            }
        }
        if self.name() == if written { "R2P" } else { "P2R" } {
            let mask = self.immediate().unwrap_or(u32::MAX);
            for number in (0..7).filter(|number| mask >> number & 1 == 1) {
                registers.push(Register::Predicate(number), 1);
            }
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
        self.row?.has_immediate.then(|| self.bits(32, 32) as u32)
    }

    pub fn constant(&self) -> Option<Constant> {
        self.row.filter(|row| row.has_constant)?;
        let is_load = matches!(self.name(), "LDC" | "ULDC" | "LDCU");
        let index = self.fields().iter().find(|field| is_load && field.bit == 24);
        let offset = if self.name() == "LDCU" { self.signed(37, 17) } else { self.signed(38, 16) };
        Some(Constant {
            bank: self.bits(54, 5) as u8,
            offset: offset as i32,
            index: index.and_then(|field| self.register(field.file, field.bit)),
        })
    }

    /// The address of a load, store, atomic or mbarrier. For `LDGSTS` it is the global source.
    pub fn memory(&self) -> Option<Memory> {
        let row = self.row.filter(|row| !row.has_constant)?;
        let low = row.address_offset?;
        let part = |file| {
            let is_part = |field: &&Field| field.in_address && field.file == file;
            let field = *self.fields().iter().rfind(is_part)?;
            Some((self.register(file, field.bit)?, self.width(field) == 2))
        };
        let base = part(File::General);
        let uniform = part(File::Uniform).filter(|_| !self.has_descriptor());
        let is_scaled = matches!(row.name, "LDS" | "STS" | "ATOMS");
        Some(Memory {
            base: base.map(|(register, _)| register),
            base_is_wide: base.is_some_and(|(_, is_wide)| is_wide),
            scale: if is_scaled { [1, 4, 8, 16][self.bits(78, 2) as usize] } else { 1 },
            uniform: uniform.map(|(register, _)| register),
            uniform_is_wide: uniform.is_some_and(|(_, is_wide)| is_wide),
            offset: self.signed(low, if row.name == "LDGSTS" { 12 } else { 64 - low }) as i32,
        })
    }

    pub(super) fn has_global_address(&self) -> bool {
        matches!(
            self.name(),
            "LD" | "ST"
                | "LDG"
                | "STG"
                | "ATOM"
                | "ATOMG"
                | "RED"
                | "REDG"
                | "LDGSTS"
                | "CCTL"
                | "QSPC"
        )
    }

    fn has_descriptor(&self) -> bool {
        let bit = match self.name() {
            "LD" | "ST" | "LDG" | "STG" | "LDGSTS" => 76,
            "ATOM" | "ATOMG" | "RED" | "REDG" => 71,
            _ => return false,
        };
        self.arch.number() >= 80 && self.bit(91) && self.bit(bit)
    }
}
