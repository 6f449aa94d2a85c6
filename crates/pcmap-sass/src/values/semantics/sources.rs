//! Values that come from no register: constants, special registers and loads.

use super::{Evaluation, Outputs, field, words};
use crate::float::Format;
use crate::values::Source;
use crate::values::Value::{self, Known, Unknown};
use crate::{AccessKind, Category, Constant, Operand, OperandKind, Sign};

/// Special registers that are fixed for the life of a thread, by how their names start.
const STEADY_REGISTERS: [&str; 13] = [
    "SR_TID",
    "SR_CTAID",
    "SR_NTID",
    "SR_LANEID",
    "SR_EQMASK",
    "SR_LTMASK",
    "SR_LEMASK",
    "SR_GTMASK",
    "SR_GEMASK",
    "SR_CgaCtaId",
    "SR_CgaSize",
    "SR_SWIN",
    "SR_LWIN",
];

impl Evaluation<'_> {
    pub(super) fn constant(&self, bank: u8, offset: i64) -> Value {
        let Some(offset) = u16::try_from(offset).ok().map(u32::from) else { return Unknown };
        Value::Source(match offset.checked_sub(self.decoded.sm.first_argument()) {
            Some(offset) if bank == 0 => Source::Argument { offset },
            _ => Source::Constant { bank, offset },
        })
    }

    /// `HFMA2 R0, -RZ, RZ, 0, 1` is how ptxas moves a constant on an idle pipe.
    pub(super) fn pair_of_halves(
        &self,
        [a, b]: [&Operand; 2],
        halves: [&Operand; 2],
    ) -> Option<Value> {
        self.only(&["MMA"])?;
        let is_zero = |it: &Operand| it.register_name().is_some() && it.register().is_none();
        let is_move = is_zero(a) && is_zero(b) && (a.sign, b.sign) == (Sign::Negated, Sign::Plain);
        let [high, low] = halves.map(|half| match half.kind {
            OperandKind::Float(float) if is_move => float.encode(Format::HALF),
            _ => None,
        });
        Some(Known(high? << 16 | low?))
    }

    pub(super) fn special_register(&self, register: &Operand) -> Option<Outputs> {
        let OperandKind::SpecialRegister(name) = &register.kind else { return None };
        let starts_with = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        if name == "SRZ" {
            return words([Known(0), Known(0)]);
        }
        if starts_with(&["SR_CLOCK", "SR_GLOBALTIMER"]) {
            return words(
                [0, 1].map(|word| Value::Source(Source::Clock { at: self.decoded.offset, word })),
            );
        }
        words(
            starts_with(&STEADY_REGISTERS)
                .then(|| Value::Source(Source::SpecialRegister(name.clone()))),
        )
    }

    /// `None` if the place is not known.
    pub(super) fn load_constant(&mut self, place: &Operand) -> Option<Outputs> {
        self.only(&["U8", "S8", "U16", "S16", "64", "128"])?;
        let Constant { bank, offset, index } = Constant::of(place)?;
        let index = index.map_or(Some(0), |index| (self.read)(index).known())?;
        let start = i64::from(offset) + i64::from(index.cast_signed());
        let size = self.decoded.effects().accesses.first()?.size?;
        (start % i64::from(size) == 0).then_some(())?;
        if size >= 4 {
            return words(
                (0..size / 4).map(|word| self.constant(bank, start + 4 * i64::from(word))),
            );
        }
        let (word, below) = (self.constant(bank, start & !3), 8 * (start & 3) as u32);
        words([field(word, below, 8 * size, self.roles.has_any(&["S8", "S16"]))])
    }

    pub(super) fn load(&self) -> Option<Outputs> {
        let access = self.decoded.effects().accesses.first()?;
        let is_read = matches!(access.kind, AccessKind::Load | AccessKind::Atomic(_));
        // 256 bits go to two operands, and a matrix is spread over the lanes.
        let is_plain = !self.roles.has("256") && self.roles.opcode != "LDSM";
        let loaded = |word| Value::Source(Source::Load { at: self.decoded.offset, word });
        match self.roles.category {
            _ if !is_read || !is_plain => None,
            Category::Synchronization if access.kind == AccessKind::Load => {
                Some(Outputs { words: Vec::new(), predicates: vec![loaded(0)] })
            }
            Category::Memory | Category::Synchronization => words((0..4).map(loaded)),
            _ => None,
        }
    }
}
