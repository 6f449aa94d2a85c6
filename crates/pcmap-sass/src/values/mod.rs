//! What a register holds: run forwards by a [`Thread`], or traced backwards through a [`graph`].
//!
//! Both rest on one description of the integer, address and predicate instructions. All else,
//! floating-point arithmetic included, gives [`Value::Unknown`].

mod builtin;
mod float;
pub mod graph;
mod operator;
mod semantics;
#[cfg(test)]
mod tests;
mod thread;

use std::fmt;
use std::sync::Arc;

use compact_str::CompactString;

pub use self::builtin::{Builtin, LaunchConstants};
pub use self::float::{FloatOperation, FloatOperator, Precision};
pub use self::operator::{Operator, Test};
pub use self::thread::{Next, Thread};
use crate::{Decoded, Memory, Offset, Register};

/// An expression of more nodes is taken as unknown, so that walking one is always cheap.
const LARGEST_EXPRESSION: u32 = 4096;

/// 32 bits, or a predicate as 0 or 1. Wider numbers are several values, the lowest first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Known(u32),
    Source(Source),
    /// Some of its operands may be unknown, but not all.
    Expression(Arc<Expression>),
    /// Two of these compare as equal, which says nothing about the numbers.
    Unknown,
}

/// A number that comes from outside the code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// The word this many bytes into the kernel's arguments.
    Argument { offset: u32 },
    /// Any other word of a constant bank.
    Constant { bank: u8, offset: u32 },
    /// One that never changes for a thread, such as `SR_TID.X`.
    SpecialRegister(CompactString),
    /// A word of what a load, an atomic or an mbarrier's wait gave when it last ran.
    Load { at: Offset, word: u8 },
    /// The same for a reading of a clock.
    Clock { at: Offset, word: u8 },
    /// What the loader patched into a move: half of a symbol's address.
    Relocation { at: Offset },
    /// What a register held when the kernel or the routine was entered.
    Entry(Register),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Expression {
    size: u32,
    pub operator: Operator,
    pub operands: Vec<Value>,
}

impl Value {
    pub fn known(&self) -> Option<u32> {
        match self {
            Self::Known(value) => Some(*value),
            _ => None,
        }
    }

    /// It and all its parts.
    pub fn nodes(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let node = pending.pop()?;
            if let Self::Expression(expression) = node {
                pending.extend(expression.operands.iter().rev());
            }
            Some(node)
        })
    }

    /// From left to right. One may come twice.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.nodes().filter_map(|node| match node {
            Self::Source(source) => Some(source),
            _ => None,
        })
    }

    /// Whether its sources alone decide it.
    pub fn is_complete(&self) -> bool {
        self.nodes().all(|node| !matches!(node, Self::Unknown))
    }

    /// With the sources that `number_of` knows put in, and worked out as far as it goes.
    pub fn substitute(&self, number_of: &impl Fn(&Source) -> Option<u32>) -> Self {
        match self {
            Self::Source(source) => number_of(source).map_or_else(|| self.clone(), Self::Known),
            Self::Expression(expression) => {
                let operands = expression.operands.iter().map(|it| it.substitute(number_of));
                expression.operator.apply(operands)
            }
            Self::Known(_) | Self::Unknown => self.clone(),
        }
    }

    fn expression(operator: Operator, operands: Vec<Self>) -> Self {
        let size = |operand: &Self| match operand {
            Self::Expression(expression) => expression.size,
            _ => 1,
        };
        let size = 1 + operands.iter().map(size).sum::<u32>();
        let is_blank = operands.iter().all(|it| matches!(it, Self::Known(_) | Self::Unknown));
        if is_blank || size > LARGEST_EXPRESSION {
            return Self::Unknown;
        }
        Self::Expression(Arc::new(Expression { size, operator, operands }))
    }
}

/// The number that an instruction leaves in each register that it writes, if that is described.
/// `read` gives the registers, and `number_of` what comes from outside.
pub fn numbers_written(
    instruction: &Decoded,
    read: impl Fn(Register) -> u32,
    number_of: &impl Fn(&Source) -> Option<u32>,
) -> impl Iterator<Item = (Register, Option<u32>)> {
    let results = semantics::results(instruction, &mut |register| Value::Known(read(register)));
    results.into_iter().map(|(register, value)| (register, value.substitute(number_of).known()))
}

/// An address in two halves. A shared or local one has 0 for the upper.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WideValue {
    pub low: Value,
    pub high: Value,
}

impl WideValue {
    pub fn known(&self) -> Option<u64> {
        Some(u64::from(self.high.known()?) << 32 | u64::from(self.low.known()?))
    }

    pub fn substitute(&self, number_of: &impl Fn(&Source) -> Option<u32>) -> Self {
        Self { low: self.low.substitute(number_of), high: self.high.substitute(number_of) }
    }

    /// `read` gives each register's value.
    pub fn of_address(memory: &Memory, mut read: impl FnMut(Register) -> Value) -> Self {
        let mut halves = |first: Option<Register>, is_wide: bool| {
            let second = first.filter(|_| is_wide).and_then(|first| first.plus(1));
            [first, second].map(|register| register.map_or(Value::Known(0), &mut read))
        };
        let [base, base_high] = halves(memory.base, memory.base_is_wide);
        let [uniform, uniform_high] = halves(memory.uniform, memory.uniform_is_wide);
        let scaled = Operator::Multiply.apply([base, Value::Known(memory.scale.into())]);
        let lows = [scaled, uniform, Value::Known(memory.offset.cast_unsigned())];
        let sign = Value::Known((memory.offset >> 31).cast_unsigned());
        let highs = [base_high, uniform_high, sign, Operator::Carry.apply(lows.clone())];
        let is_wide = memory.base_is_wide || memory.uniform_is_wide;
        let high = if is_wide { Operator::Add.apply(highs) } else { Value::Known(0) };
        Self { low: Operator::Add.apply(lows), high }
    }
}

/// For tests and debugging, as in `Add(argument[0x8], Multiply(SR_TID.X, 0x4))`.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(value) => write!(f, "{value:#x}"),
            Self::Unknown => f.write_str("?"),
            Self::Source(Source::Argument { offset }) => write!(f, "argument[{offset:#x}]"),
            Self::Source(Source::Constant { bank, offset }) => {
                write!(f, "c[{bank:#x}][{offset:#x}]")
            }
            Self::Source(Source::SpecialRegister(name)) => f.write_str(name),
            Self::Source(Source::Load { at, word }) => write!(f, "load[{at}].{word}"),
            Self::Source(Source::Clock { at, word }) => write!(f, "clock[{at}].{word}"),
            Self::Source(Source::Relocation { at }) => write!(f, "relocation[{at}]"),
            Self::Source(Source::Entry(register)) => write!(f, "entry[{register}]"),
            Self::Expression(expression) => {
                let operands: Vec<_> = expression.operands.iter().map(Self::to_string).collect();
                write!(f, "{:?}({})", expression.operator, operands.join(", "))
            }
        }
    }
}
