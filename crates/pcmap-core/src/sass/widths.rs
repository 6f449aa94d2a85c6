//! How many registers each operand spans. The disassembler's text shows only the first.

use super::instruction::Instruction;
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

    /// 1 where it can't be told, as for textures and the operands of bulk copies.
    pub(super) fn width(&self, field: Field) -> u8 {
        if field.file.is_predicate() {
            return 1;
        }
        if self.is_address(field) {
            return pair_if(self.is_wide_address(field));
        }
        if let Some(bytes) = self.access_size() {
            let is_data = field.bit != 24 && self.name() != "LDGSTS";
            // 256 bits are two operands.
            return if is_data { bytes.min(16).div_ceil(4) } else { 1 };
        }
        self.tensor_width(field).unwrap_or_else(|| pair_if(self.is_pair(self.slot(field))))
    }

    fn is_pair(&self, slot: Slot) -> bool {
        let has_wide_integers = self.arch.number() >= 100;
        match self.name() {
            "DADD" | "DMUL" | "DFMA" | "DSETP" => true,
            "IMAD" | "UIMAD" | "IMUL" => match self.bits(0, 3) {
                5 => matches!(slot, Slot::D | Slot::C),
                6 | 7 => slot == Slot::C,
                _ => false,
            },
            "F2F" | "F2I" | "I2F" | "FRND" => {
                self.bits(if slot == Slot::D { 75 } else { 84 }, 2) == 3
            }
            "FADD2" | "FMUL2" | "FFMA2" => match slot {
                Slot::D => true,
                Slot::A => !self.bit(82),
                Slot::B => !self.bit(88),
                Slot::C => !self.bit(85),
            },
            "CS2R" | "CS2UR" => self.bit(80),
            "MATCH" => slot == Slot::A && self.bit(73),
            "SYNCS" => matches!((slot, self.bits(0, 12)), (Slot::D, _) | (_, 0x5b2 | 0x3b2)),
            "MOV" | "UMOV" => self.wide_immediate().is_some() || has_wide_integers && self.bit(80),
            "ISETP" | "UISETP" => has_wide_integers && self.bit(80),
            "IMNMX" | "UIMNMX" => has_wide_integers && self.bit(74),
            "IADD" => self.bits(0, 9) == 0x35 && self.bit(73),
            "UIADD3" => self.bits(0, 9) == 0x97,
            "SEL" => has_wide_integers && matches!(self.bits(9, 3), 2 | 3 | 7),
            "USEL" => has_wide_integers && matches!(self.bits(9, 3), 2 | 6),
            "LEPC" | "ULEPC" | "RET" | "CALL" | "BRX" | "BRXU" | "JMX" | "JMXU" => true,
            _ => false,
        }
    }

    /// The bytes that each thread loads, stores or updates.
    pub fn access_size(&self) -> Option<u8> {
        const PLAIN: [u8; 8] = [1, 1, 2, 2, 4, 8, 16, 16];
        const FLOATS: [u8; 16] = [4, 8, 16, 4, 8, 16, 0, 0, 0, 4, 8, 16, 4, 8, 16, 8];
        let code = self.bits(73, 3) as usize;
        let size = match self.name() {
            _ if self.is_256_bits() => 32,
            "LDGSTS" if self.arch.number() >= 100 => [4, 8, 16, 0][self.bits(74, 2) as usize],
            "LD" | "LDG" | "LDL" | "LDS" | "LDC" | "ULDC" | "LDCU" | "ST" | "STG" | "STL"
            | "STS" | "STAS" | "LDGSTS" => PLAIN[code],
            "ATOM" | "ATOMG" | "RED" if self.arch.number() < 90 => [4, 4, 8, 4, 4, 8, 8, 0][code],
            "ATOM" | "ATOMG" | "ATOMS" | "REDG" | "LDGMC" => match self.bits(0, 8) {
                // Eight-bit floats.
                0xa5 if self.arch.number() >= 100 && self.bit(87) => {
                    [0, 4, 8, 16, 4, 8, 16, 0][code]
                }
                0xa2 | 0xa3 | 0xa5 | 0xa6 => FLOATS[self.bits(73, 4) as usize],
                _ => [4, 4, 8, 8, 16, 0, 0, 0][code],
            },
            _ => 0,
        };
        (size != 0).then_some(size)
    }
}

fn pair_if(is_wide: bool) -> u8 {
    1 + u8::from(is_wide)
}
