//! Prints instructions as cuobjdump does, with runs of spaces made one and no semicolon.

use std::fmt::{self, Write};

use crate::instruction::{
    Address, AddressRegister, AddressWidth, Instruction, Operand, OperandKind, Sign,
};
use crate::register::{Guard, RegisterName};

/// Their register and their offset are printed with no comma between them.
const REGISTER_PLUS_OFFSET: [&str; 6] = ["RET", "CALL", "BRX", "BRXU", "JMX", "JMXU"];

impl fmt::Display for Instruction {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(guard) = self.guard {
            write_guard(out, guard)?;
            out.write_char(' ')?;
        }
        out.write_str(&self.mnemonic)?;
        let mut previous: Option<&Operand> = None;
        for (index, operand) in self.operands.iter().enumerate() {
            out.write_str(previous.map_or(" ", |previous| self.separator_after(previous)))?;
            write_operand(out, operand, self.has_selector(index))?;
            previous = Some(operand);
        }
        Ok(())
    }
}

impl Instruction {
    /// Whether the operand could select a byte or a half. A constant then has a space in its middle,
    /// and a register has the selector inside its bars.
    fn has_selector(&self, index: usize) -> bool {
        let operand = &self.operands[index];
        if operand.register_name().is_some() {
            return operand.is_absolute
                && operand.suffix == ".H1"
                && !self.opcode().starts_with("FH");
        }
        if !matches!(operand.kind, OperandKind::Constant { .. } | OperandKind::BoundConstant { .. })
        {
            return false;
        }
        let has_any = |wanted: &[&str]| self.modifiers().any(|it| wanted.contains(&it));
        match self.opcode() {
            _ if !operand.suffix.is_empty() => true,
            "HADD2" | "HMUL2" | "HFMA2" | "HSET2" | "HSETP2" | "HMNMX2" | "VHMNMX" => {
                !self.has("MMA")
            }
            "MUFU" | "F2I" => has_any(&["F16", "BF16"]),
            "I2F" => has_any(&["U8", "S8", "U16", "S16"]),
            "F2FP" | "F2IP" => {
                index + 1 == self.operands.len() && (index > 2 || self.has("MERGE_C"))
            }
            _ => false,
        }
    }

    fn separator_after(&self, operand: &Operand) -> &'static str {
        match operand.kind {
            OperandKind::Float(float)
                if float.is_followed_by_space() && operand.suffix.is_empty() =>
            {
                " , "
            }
            OperandKind::Register(name)
                if !name.file().is_predicate() && REGISTER_PLUS_OFFSET.contains(&self.opcode()) =>
            {
                " "
            }
            _ => ", ",
        }
    }
}

pub(crate) fn write_guard(out: &mut impl Write, guard: Guard) -> fmt::Result {
    out.write_str(if guard.is_negated { "@!" } else { "@" })?;
    write_register(out, guard.predicate)
}

fn write_operand(out: &mut impl Write, operand: &Operand, has_selector: bool) -> fmt::Result {
    match operand.sign {
        Sign::Plain => {}
        Sign::Negated => out.write_char('-')?,
        Sign::Inverted => out.write_char(if operand.is_predicate() { '!' } else { '~' })?,
    }
    let bar = if operand.is_absolute { "|" } else { "" };
    let reuse = if operand.is_reused { ".reuse" } else { "" };
    out.write_str(bar)?;
    write_kind(out, operand, has_selector)?;
    // Only a general register's swizzle stands outside the bars.
    let ending = match operand.register_name() {
        Some(name) if !name.file().is_uniform() && !has_selector => [bar, reuse, &operand.suffix],
        _ => [&operand.suffix, bar, reuse],
    };
    ending.into_iter().filter(|text| !text.is_empty()).try_for_each(|text| out.write_str(text))
}

fn write_kind(out: &mut impl Write, operand: &Operand, has_selector: bool) -> fmt::Result {
    match &operand.kind {
        OperandKind::Register(name) => write_register(out, *name),
        OperandKind::Integer(magnitude) => write_hex(out, *magnitude),
        OperandKind::Float(float) if float.is_followed_by_space() && !operand.suffix.is_empty() => {
            write!(out, "{float} ")
        }
        OperandKind::Float(float) => write!(out, "{float}"),
        OperandKind::Constant { bank, address } => {
            out.write_str("c[")?;
            write_hex(out, u64::from(*bank))?;
            out.write_str(if has_selector { "] " } else { "]" })?;
            write_address(out, address)
        }
        OperandKind::BoundConstant { bank, address } => {
            out.write_str("cx[")?;
            write_register(out, *bank)?;
            out.write_str(if has_selector { "] " } else { "]" })?;
            write_address(out, address)
        }
        OperandKind::Memory { descriptor, address } => {
            if let Some(descriptor) = descriptor {
                out.write_str("desc[")?;
                write_register(out, *descriptor)?;
                out.write_char(']')?;
            }
            write_address(out, address)
        }
        OperandKind::Indexed { name, address } => {
            out.write_str(name)?;
            write_address(out, address)
        }
        OperandKind::ConvergenceBarrier(number) => write!(out, "B{number}"),
        OperandKind::SpecialRegister(name)
        | OperandKind::Symbol(name)
        | OperandKind::Name(name) => out.write_str(name),
    }
}

fn write_address(out: &mut impl Write, address: &Address) -> fmt::Result {
    let mut before = '[';
    for &AddressRegister { name, width, scale } in address.base.iter().chain(&address.uniform) {
        out.write_char(std::mem::replace(&mut before, '+'))?;
        write_register(out, name)?;
        match width {
            Some(AddressWidth::Pair) => out.write_str(".64")?,
            Some(AddressWidth::Unsigned32) => out.write_str(".U32")?,
            None => {}
        }
        if scale != 1 {
            write!(out, ".X{scale}")?;
        }
    }
    if address.offset != 0 || before == '[' {
        out.write_char(before)?;
        out.write_str(if address.offset < 0 { "-" } else { "" })?;
        write_hex(out, address.offset.unsigned_abs())?;
    }
    out.write_char(']')
}

pub(crate) fn write_register(out: &mut impl Write, name: RegisterName) -> fmt::Result {
    match name {
        RegisterName::Constant(file) => out.write_str(file.constant_name()),
        RegisterName::Numbered(register) => {
            let mut digits = itoa::Buffer::new();
            let mut name =
                register.file().prefix().bytes().chain(digits.format(register.number()).bytes());
            name.try_for_each(|byte| out.write_char(char::from(byte & 0x7f)))
        }
    }
}

/// As `{:#x}`, at a fraction of its cost.
pub(crate) fn write_hex(out: &mut impl Write, value: u64) -> fmt::Result {
    out.write_str("0x")?;
    let digit = |index: u32| char::from(b"0123456789abcdef"[(value >> (4 * index) & 15) as usize]);
    (0..=(value | 1).ilog2() / 4).rev().try_for_each(|index| out.write_char(digit(index)))
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_operand(f, self, self.register_name().is_none() && !self.suffix.is_empty())
    }
}

impl fmt::Display for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_guard(f, *self)
    }
}
