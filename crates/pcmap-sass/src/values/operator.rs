//! The few operations that all described instructions are made of.

use super::Value::{self, Known};

/// A shift by 32 or more leaves nothing but the sign, and a funnel shift by 64 or more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    /// Of any number of operands, wrapping.
    Add,
    /// What that sum carries out of 32 bits.
    Carry,
    Multiply,
    /// The upper half of the product.
    MultiplyHigh {
        is_signed: bool,
    },
    Not,
    And,
    Or,
    Xor,
    /// Of three operands, bit by bit, by `LOP3`'s truth table.
    Logic(u8),
    ShiftLeft,
    ShiftRight {
        is_signed: bool,
    },
    /// Of a low word, a high word and a count: the high word of the result.
    FunnelLeft,
    /// The low word of the result.
    FunnelRight {
        is_signed: bool,
    },
    Compare {
        test: Test,
        is_signed: bool,
    },
    /// The second operand if the first, a predicate, holds. Else the third.
    Select,
    Min {
        is_signed: bool,
    },
    Max {
        is_signed: bool,
    },
    /// Bytes of the first two operands, picked by the third's nibbles as in PTX's `prmt`.
    Permute,
    CountOnes,
    LeadingZeros,
    ReverseBits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Test {
    /// By its modifier.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "EQ" => Self::Equal,
            "NE" => Self::NotEqual,
            "LT" => Self::Less,
            "LE" => Self::LessOrEqual,
            "GT" => Self::Greater,
            "GE" => Self::GreaterOrEqual,
            _ => return None,
        })
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::GreaterOrEqual,
            Self::GreaterOrEqual => Self::Less,
            Self::Greater => Self::LessOrEqual,
            Self::LessOrEqual => Self::Greater,
        }
    }

    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Equal => a == b,
            Self::NotEqual => a != b,
            Self::Less => a < b,
            Self::LessOrEqual => a <= b,
            Self::Greater => a > b,
            Self::GreaterOrEqual => a >= b,
        }
    }
}

fn widen(value: u32, is_signed: bool) -> i64 {
    if is_signed { value.cast_signed().into() } else { value.into() }
}

fn permute(bytes: u64, selector: u32) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|place| {
        let nibble = selector >> (4 * place);
        let byte = bytes.to_le_bytes()[nibble as usize & 7];
        if nibble & 8 == 0 { byte } else { (byte.cast_signed() >> 7).cast_unsigned() }
    }))
}

fn logic(table: u8, operands: [u32; 3]) -> u32 {
    let minterm = |row: u8| {
        let literal = |place: usize| if row >> (2 - place) & 1 == 1 { 0 } else { u32::MAX };
        (0..3).fold(u32::MAX, |term, place| term & (operands[place] ^ literal(place)))
    };
    (0..8).filter(|row| table >> row & 1 == 1).fold(0, |sum, row| sum | minterm(row))
}

impl Operator {
    /// `None` for the wrong number of operands.
    pub fn evaluate(self, operands: &[u32]) -> Option<u32> {
        let sum = || operands.iter().copied().map(u64::from).sum::<u64>();
        let join = |low: u32, high: u32, is_signed| {
            i128::from(widen(high, is_signed)) << 32 | i128::from(low)
        };
        Some(match (self, operands) {
            (Self::Add, _) => sum() as u32,
            (Self::Carry, _) => (sum() >> 32) as u32,
            (Self::Multiply, &[a, b]) => a.wrapping_mul(b),
            (Self::MultiplyHigh { is_signed }, &[a, b]) => {
                (widen(a, is_signed).wrapping_mul(widen(b, is_signed)) >> 32) as u32
            }
            (Self::Not, &[a]) => !a,
            (Self::And, &[a, b]) => a & b,
            (Self::Or, &[a, b]) => a | b,
            (Self::Xor, &[a, b]) => a ^ b,
            (Self::Logic(table), &[a, b, c]) => logic(table, [a, b, c]),
            (Self::ShiftLeft, &[a, count]) => a.unbounded_shl(count),
            (Self::ShiftRight { is_signed }, &[a, count]) => {
                widen(a, is_signed).unbounded_shr(count) as u32
            }
            (Self::FunnelLeft, &[low, high, count]) => {
                (join(low, high, false).unbounded_shl(count) >> 32) as u32
            }
            (Self::FunnelRight { is_signed }, &[low, high, count]) => {
                join(low, high, is_signed).unbounded_shr(count) as u32
            }
            (Self::Compare { test, is_signed }, &[a, b]) => {
                test.holds(widen(a, is_signed), widen(b, is_signed)).into()
            }
            (Self::Select, &[test, a, b]) => [b, a][usize::from(test != 0)],
            (Self::Min { is_signed }, &[a, b]) => {
                widen(a, is_signed).min(widen(b, is_signed)) as u32
            }
            (Self::Max { is_signed }, &[a, b]) => {
                widen(a, is_signed).max(widen(b, is_signed)) as u32
            }
            (Self::Permute, &[a, b, selector]) => permute(join(a, b, false) as u64, selector),
            (Self::CountOnes, &[a]) => a.count_ones(),
            (Self::LeadingZeros, &[a]) => a.leading_zeros(),
            (Self::ReverseBits, &[a]) => a.reverse_bits(),
            _ => return None,
        })
    }

    /// The result, as a number if it can be, and without the parts that change nothing.
    pub fn apply(self, operands: impl IntoIterator<Item = Value>) -> Value {
        let mut operands: Vec<Value> = operands.into_iter().collect();
        if let Some(numbers) = operands.iter().map(Value::known).collect::<Option<Vec<_>>>() {
            return self.evaluate(&numbers).map_or(Value::Unknown, Known);
        }
        if self == Self::Add {
            let total = operands.iter().filter_map(Value::known).fold(0, u32::wrapping_add);
            operands.retain(|operand| operand.known().is_none());
            operands.push(Known(total));
        }
        if matches!(self, Self::Add | Self::Carry) {
            operands.retain(|operand| operand.known() != Some(0));
        }
        match (self, &operands[..]) {
            (Self::Carry, [_])
            | (
                Self::Multiply | Self::MultiplyHigh { .. } | Self::And,
                [Known(0), _] | [_, Known(0)],
            ) => Known(0),
            (Self::Add, [only])
            | (Self::Multiply, [Known(1), only] | [only, Known(1)])
            | (Self::Or | Self::Xor, [Known(0), only] | [only, Known(0)])
            | (Self::ShiftLeft | Self::ShiftRight { .. }, [only, Known(0)])
            | (
                Self::Select,
                [Known(0), _, only] | [Known(1..), only, _] | [only, Known(1), Known(0)],
            ) => only.clone(),
            (Self::Select, [test, Known(0), Known(1)]) => not(test.clone()),
            (Self::Select, [_, a, b]) if a == b => a.clone(),
            _ => Value::expression(self, operands),
        }
    }
}

/// Of a predicate.
pub(super) fn not(predicate: Value) -> Value {
    if let Value::Expression(inner) = &predicate
        && let Operator::Compare { test, is_signed } = inner.operator
    {
        return Operator::Compare { test: test.negated(), is_signed }.apply(inner.operands.clone());
    }
    compare(Test::Equal, predicate, Known(0))
}

/// Unsigned.
pub(super) fn compare(test: Test, a: Value, b: Value) -> Value {
    Operator::Compare { test, is_signed: false }.apply([a, b])
}

pub(super) fn select(test: Value, a: Value, b: Value) -> Value {
    Operator::Select.apply([test, a, b])
}
