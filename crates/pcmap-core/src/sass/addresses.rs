//! Constant-bank references and memory operands.

use super::instruction::Instruction;
use super::register::{File, Register};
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
    pub fn constant(&self) -> Option<Constant> {
        self.row.filter(|row| row.has_constant)?;
        let is_load = matches!(self.name(), "LDC" | "ULDC" | "LDCU");
        let offset = if self.name() == "LDCU" { self.signed(37, 17) } else { self.signed(38, 16) };
        let index = self.fields().find(|field| is_load && field.bit == 24);
        Some(Constant {
            bank: self.bits(54, 5) as u8,
            offset: offset as i32,
            index: index.and_then(|field| self.register(field)),
        })
    }

    /// The address of a load, store, atomic or mbarrier. For `LDGSTS` it is the global source.
    pub fn memory(&self) -> Option<Memory> {
        let row = self.row.filter(|row| !row.has_constant)?;
        let offset = match row.name {
            "LDGSTS" => self.signed(32, 12),
            "LDG" if self.is_256_bits() => self.signed(40, 17) * 32,
            "STG" if self.is_256_bits() => self.signed(40, 19) * 32,
            "ATOM" | "ATOMG" if self.arch.number() >= 100 && self.bit(91) => self.signed(40, 23),
            // `CCTL.IVALL` and its kin act on the whole cache.
            "CCTL" if self.bit(89) => return None,
            _ => self.signed(row.address_offset?, 64 - row.address_offset?),
        };
        let part = |file| {
            let field =
                self.fields().find(|&field| field.file == file && self.is_address(field))?;
            Some((self.register(field)?, self.is_wide_address(field)))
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
            offset: offset as i32,
        })
    }

    pub(super) fn is_256_bits(&self) -> bool {
        matches!(self.name(), "LDG" | "STG") && matches!(self.bits(0, 12), 0x97e | 0x97f)
    }

    pub(super) fn is_address(&self, field: Field) -> bool {
        match self.name() {
            // The uniform register goes with the shared address in one form.
            "LDGSTS" => field.bit == 24 || field.bit == 64 && self.bits(0, 12) == 0xfae,
            _ => field.in_address,
        }
    }

    pub(super) fn is_wide_address(&self, field: Field) -> bool {
        let is_blackwell = self.arch.number() >= 100;
        let wide_bit = match self.name() {
            "LDGSTS" => return true,
            "STAS" | "REDAS" if field.file == File::Uniform => return false,
            "LDG" | "STG" if self.is_256_bits() => 75,
            "LDGMC" if is_blackwell => 81,
            "LD" | "ST" | "LDG" | "STG" | "RED" | "REDG" | "CCTL" | "QSPC" | "STAS" | "REDAS" => 90,
            "ATOM" | "ATOMG" if is_blackwell => 63,
            "ATOM" | "ATOMG" | "LDGMC" => 70,
            _ => return false,
        };
        let has_uniform = self.fields().any(|other| other.file == File::Uniform);
        field.file == File::Uniform
            || self.has_descriptor()
            || self.bit(if has_uniform { wide_bit } else { 72 })
    }

    fn has_descriptor(&self) -> bool {
        let bit = match (self.name(), self.arch.number()) {
            (_, ..80) => return false,
            ("LD" | "ST" | "LDG" | "STG" | "LDGSTS", _) | ("ATOM" | "ATOMG", 100..) => 76,
            ("REDG", 100..) => 81,
            ("LDGMC", 100..) => 82,
            ("ATOM" | "ATOMG" | "RED" | "REDG" | "LDGMC", _) => 71,
            _ => return false,
        };
        self.bit(91) && self.bit(bit)
    }
}
