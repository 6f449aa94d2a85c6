//! How many registers each operand spans. The disassembler's text shows only the first.

use super::instruction::Instruction;
use super::register::File;
use super::table::Field;

/// An operand's place in `OP d, a, b, c`.
#[derive(Clone, Copy, PartialEq)]
enum Slot {
    D,
    A,
    B,
    C,
}

impl Instruction {
    fn slot(&self, field: Field) -> Slot {
        // When c is an immediate, constant or uniform register, it takes b's bits.
        let is_swapped = matches!(self.bits(9, 3), 2 | 3 | 7);
        match field.bit {
            16 => Slot::D,
            24 => Slot::A,
            bit if (bit == 64) == is_swapped => Slot::B,
            _ => Slot::C,
        }
    }

    /// 1 where it can't be told.
    pub(super) fn width(&self, field: Field) -> u8 {
        if field.file.is_predicate() {
            return 1;
        }
        if field.in_address {
            return pair_if(self.is_wide_address(field));
        }
        if let Some(bytes) = self.access_size() {
            let is_index = field.bit == 24;
            return if is_index { 1 } else { bytes.div_ceil(4) };
        }
        let slot = self.slot(field);
        pair_if(match self.name() {
            "DADD" | "DMUL" | "DFMA" | "DSETP" => true,
            "IMAD" | "UIMAD" => match self.bits(0, 3) {
                5 => matches!(slot, Slot::D | Slot::C),
                7 => slot == Slot::C,
                _ => false,
            },
            "F2F" | "F2I" | "I2F" | "FRND" => {
                self.bits(if slot == Slot::D { 75 } else { 84 }, 2) == 3
            }
            "CS2R" => self.bit(80),
            "LEPC" | "ULEPC" | "RET" | "CALL" | "BRX" | "BRXU" | "JMX" | "JMXU" => true,
            _ => false,
        })
    }

    fn is_wide_address(&self, field: Field) -> bool {
        self.has_global_address()
            && field.bit != 16
            && (field.file == File::Uniform || self.bit(if self.bit(91) { 90 } else { 72 }))
    }

    /// The bytes that each thread loads, stores or updates.
    pub fn access_size(&self) -> Option<u8> {
        let size = self.bits(73, 3) as usize;
        match self.name() {
            "LD" | "LDG" | "LDL" | "LDS" | "LDC" | "ULDC" | "LDCU" | "ST" | "STG" | "STL"
            | "STS" | "LDGSTS" => Some([1, 1, 2, 2, 4, 8, 16, 16][size]),
            "ATOM" | "ATOMG" | "ATOMS" | "RED" | "REDG" => Some([4, 4, 8, 4, 4, 8, 8, 4][size]),
            _ => None,
        }
    }
}

fn pair_if(is_wide: bool) -> u8 {
    1 + u8::from(is_wide)
}
