//! What PTX's integer and predicate instructions compute. `pcmap-sass` has the same for SASS.

use pcmap_sass::values::{Operator, Test};
use smallvec::SmallVec;

use super::ptx_opcode::{Opcode, Type};

#[derive(Clone, Copy, Debug)]
pub enum Term {
    Number(u64),
    /// One or two of the operation's reads.
    Read {
        first: u8,
        words: u8,
        is_negated: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Add,
    Subtract,
    /// The product shifted right, plus any third operand.
    Multiply {
        shift: u32,
    },
    Divide,
    Remainder,
    Min,
    Max,
    Absolute,
    Negate,
    Not,
    And,
    Or,
    Xor,
    /// The third operand has the sign bit.
    CopySign,
    ShiftLeft,
    ShiftRight,
    Funnel {
        is_left: bool,
        wraps: bool,
    },
    /// It may be combined with a third operand.
    Compare(Test, Option<Operator>),
    Select,
    Convert(Type),
    Extract,
    Insert,
    /// As SASS has it, on 32 bits.
    Narrow(Operator),
    Table,
    Pack,
    Unpack,
}

#[derive(Clone, Debug)]
pub struct Arithmetic {
    kind: Kind,
    /// Of its operands.
    of: Type,
    terms: SmallVec<[Term; 3]>,
}

impl Type {
    fn extend(self, value: u64) -> i128 {
        let unused = 64 - self.bits.clamp(1, 64);
        match self.is_signed {
            true => ((value << unused).cast_signed() >> unused).into(),
            false => (value << unused >> unused).into(),
        }
    }
}

fn ones(count: u64) -> u64 {
    !u64::MAX.unbounded_shl(count.min(64) as u32)
}

impl Arithmetic {
    /// `None` if it is not described. `splits` says that its result is a vector.
    pub(super) fn new(
        opcode: &Opcode,
        mut terms: SmallVec<[Term; 3]>,
        splits: bool,
    ) -> Option<Self> {
        use Kind::*;
        let of = if opcode.has("pred") { Type::PREDICATE } else { *opcode.types.last()? };
        let kind = match opcode.name() {
            "mov" if splits => Unpack,
            "mov" => Pack,
            "selp" => Select,
            // It is the upper half of the single.
            "cvt" if opcode.widens_bfloat() => {
                terms.push(Term::Number(16));
                return Some(Self { kind: ShiftLeft, of: Type { bits: 32, ..of }, terms });
            }
            "neg" | "abs" | "copysign" if opcode.is_float() => {
                let sign = 1u64.checked_shl(of.bits.checked_sub(1)?)?;
                let (kind, mask) = match opcode.name() {
                    "neg" => (Xor, sign),
                    "abs" => (And, !sign),
                    _ => (CopySign, sign),
                };
                terms.push(Term::Number(mask));
                kind
            }
            _ if opcode.is_float() => return None,
            "add" => Add,
            "sub" => Subtract,
            "mul" | "mad" => Multiply { shift: if opcode.has("hi") { of.bits } else { 0 } },
            "div" => Divide,
            "rem" => Remainder,
            "min" => Min,
            "max" => Max,
            "abs" => Absolute,
            "neg" => Negate,
            "not" => Not,
            "and" => And,
            "or" => Or,
            "xor" => Xor,
            "lop3" => Table,
            "shl" => ShiftLeft,
            "shr" => ShiftRight,
            "shf" => Funnel { is_left: opcode.has("l"), wraps: opcode.has("wrap") },
            "setp" => Compare(opcode.test()?, opcode.combination()),
            "cvt" => Convert(*opcode.types.first()?),
            "bfe" => Extract,
            "bfi" => Insert,
            "prmt" => Narrow(Operator::Permute),
            "popc" if of.bits == 32 => Narrow(Operator::CountOnes),
            "clz" if of.bits == 32 => Narrow(Operator::LeadingZeros),
            "brev" if of.bits == 32 => Narrow(Operator::ReverseBits),
            _ => return None,
        };
        Some(Self { kind, of, terms })
    }

    /// `read` gives the number in each of the operation's reads.
    pub fn evaluate(&self, read: impl Fn(usize) -> u32, results: &mut [u32]) {
        let word = |index: usize| u64::from(read(index));
        let value = |term: &Term| match *term {
            Term::Number(number) => number,
            Term::Read { first, words, is_negated } => {
                let high = if words == 2 { word(usize::from(first) + 1) } else { 0 };
                (word(first.into()) | high << 32) ^ u64::from(is_negated)
            }
        };
        let operands = std::array::from_fn(|index| self.terms.get(index).map_or(0, value));
        let value = self.value(operands);
        let size =
            if self.kind == Kind::Unpack { self.of.bits / results.len().max(1) as u32 } else { 32 };
        for (index, result) in (0..).zip(results) {
            *result = match self.kind {
                Kind::Compare(..) => value as u32 ^ index,
                _ => (value.unbounded_shr(size * index) & ones(size.into())) as u32,
            };
        }
    }

    fn value(&self, raw: [u64; 4]) -> u64 {
        use Kind::*;
        let ([a, b, ..], bits) = (raw.map(|it| self.of.extend(it)), self.of.bits.min(64));
        let [x, y, z, _] = raw.map(|it| it as u32);
        let narrow =
            |operator: Operator, operands: &[u32]| operator.evaluate(operands).unwrap_or(0).into();
        let value: i128 = match self.kind {
            Add => a + b,
            Subtract => a - b,
            Multiply { shift } => {
                // A wide product keeps all its bits, and its reader takes those that it has room for.
                return ((a.wrapping_mul(b) >> shift.min(64)) as u64).wrapping_add(raw[2]);
            }
            Divide => a.checked_div(b).unwrap_or(-1),
            Remainder => a.checked_rem(b).unwrap_or(-1),
            Min => a.min(b),
            Max => a.max(b),
            Absolute => a.abs(),
            Negate => -a,
            Not => !a,
            And => a & b,
            Or => a | b,
            Xor => a ^ b,
            CopySign => (raw[0] & raw[2] | raw[1] & !raw[2]).into(),
            Table => narrow(Operator::Logic(raw[3] as u8), &[x, y, z]),
            ShiftLeft => a.unbounded_shl(y),
            ShiftRight => a.unbounded_shr(y),
            Funnel { is_left, wraps } => {
                let right = Operator::FunnelRight { is_signed: false };
                let count = if wraps { z % 32 } else { z.min(32) };
                narrow(if is_left { Operator::FunnelLeft } else { right }, &[x, y, count])
            }
            Compare(test, combination) => {
                let holds = u32::from(test.holds(a, b));
                return combination.map_or(holds.into(), |it| narrow(it, &[holds, z & 1])) as u64;
            }
            Select => (if z & 1 == 1 { raw[0] } else { raw[1] }).into(),
            Convert(to) => return to.extend(a as u64) as u64,
            Extract => {
                let field = Type { bits: z & 0xff, ..self.of };
                field.extend(raw[0].unbounded_shr(y & 0xff))
            }
            Insert => {
                let mask = ones(raw[3] & 0xff).unbounded_shl(z & 0xff);
                (raw[1] & !mask | raw[0].unbounded_shl(z & 0xff) & mask).into()
            }
            Narrow(operator) => narrow(operator, &[x, y, z][..self.terms.len().min(3)]),
            Pack => {
                let size = bits / self.terms.len().clamp(1, 4) as u32;
                let part = |(index, part): (u32, u64)| {
                    (part & ones(size.into())).unbounded_shl(size * index)
                };
                (0..).zip(raw).map(part).fold(0, |sum, part| sum | part).into()
            }
            Unpack => a,
        };
        value as u64 & ones(bits.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_those_that_the_ptx_manual_gives() {
        let cases: &[(&str, &[u64], &[u32])] = &[
            ("add.s64", &[0xffff_ffff, 1], &[0, 1]),
            ("sub.s32", &[1, 2], &[u32::MAX]),
            ("mul.wide.s32", &[0xffff_fffe, 4], &[0xffff_fff8, u32::MAX]),
            ("mul.hi.u32", &[0x8000_0000, 6], &[3]),
            ("mad.lo.s32", &[3, 4, 5], &[17]),
            ("div.s32", &[0xffff_fff9, 2], &[0xffff_fffd]),
            ("shr.s32", &[0x8000_0000, 31], &[u32::MAX]),
            ("shr.u32", &[0x8000_0000, 40], &[0]),
            ("shf.l.wrap.b32", &[0x8000_0000, 1, 33], &[3]),
            ("setp.lt.s32", &[0xffff_ffff, 0], &[1, 0]),
            ("setp.lt.u32", &[0xffff_ffff, 0], &[0]),
            ("setp.eq.or.s32", &[1, 2, 1], &[1]),
            ("not.pred", &[1], &[0]),
            ("selp.b32", &[7, 9, 0], &[9]),
            ("cvt.s64.s32", &[0xffff_ffff], &[u32::MAX, u32::MAX]),
            ("cvt.u16.u32", &[0x1_0002], &[2]),
            ("bfe.u32", &[0xabcd, 4, 8], &[0xbc]),
            ("bfi.b32", &[0xf, 0x1000, 4, 4], &[0x10f0]),
            ("prmt.b32", &[0x0302_0100, 0x0706_0504, 0x5410], &[0x0504_0100]),
            ("neg.f32", &[0x3f80_0000], &[0xbf80_0000]),
            ("abs.f64", &[0xbff0_0000_0000_0001], &[1, 0x3ff0_0000]),
            ("copysign.f32", &[0xc000_0000, 0x3f80_0000], &[0xbf80_0000]),
            ("mov.b32", &[0x1111, 0x2222], &[0x2222_1111]),
        ];
        for &(opcode, operands, expected) in cases {
            let terms = operands.iter().copied().map(Term::Number).collect();
            let mut results = vec![0; expected.len()];
            Arithmetic::new(&Opcode::new(opcode), terms, false)
                .unwrap()
                .evaluate(|_| 0, &mut results);
            assert_eq!(results, expected, "{opcode}");
        }
    }
}
