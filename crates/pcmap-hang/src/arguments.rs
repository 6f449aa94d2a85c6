//! The arguments of a launch, from its parameter memory and its kernel's name.

use std::ops::Range;

use pcmap_core::internal::Function;
use pcmap_core::internal::names::parameter_types;
use serde::{Deserialize, Serialize};

/// A larger one is a table or a descriptor: it may hold data, and would swell every summary.
const LARGEST_VALUE: usize = 64;
const LONGEST_TYPE: usize = 96;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Argument {
    pub size: u32,
    /// The little-endian bytes as one hex number. `None` if they are missing or too many.
    pub value: Option<String>,
    /// Without template arguments.
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub type_name: Option<String>,
}

/// An argument of up to 8 bytes, as its type reads it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Signed(i64),
    Unsigned(u64),
    Bool(bool),
    Float(f32),
    Double(f64),
    /// A pointer, or a type whose layout is not known.
    Bits(u64),
}

impl Argument {
    /// `memory` is the launch's parameter memory. `None` without it, unless the kernel takes nothing.
    pub fn all(kernel: &Function, memory: &[u8]) -> Option<Vec<Self>> {
        let types = parameter_types(&kernel.name);
        let Some(layout) = kernel.arguments.as_ref().filter(|_| !memory.is_empty()) else {
            return types.filter(Vec::is_empty).map(|_| Vec::new());
        };
        let types = types.filter(|types| types.len() == layout.each.len());
        let mut types = types.into_iter().flatten();
        let argument = |range: &Range<u32>| {
            let start = range.start.checked_sub(layout.start).map(|start| start as usize);
            let bytes = start.and_then(|start| memory.get(start..start + range.len()));
            Self {
                size: range.len() as u32,
                value: bytes.filter(|bytes| bytes.len() <= LARGEST_VALUE).map(hex),
                type_name: types.next().filter(|name| name.len() <= LONGEST_TYPE),
            }
        };
        Some(layout.each.iter().map(argument).collect())
    }

    pub fn scalar(&self) -> Option<Scalar> {
        let digits = self.value.as_ref().filter(|_| self.size <= 8)?.strip_prefix("0x")?;
        let bits = u64::from_str_radix(digits, 16).ok()?;
        Some(match (self.type_name.as_deref().unwrap_or_default(), self.size) {
            ("bool", 1) if bits <= 1 => Scalar::Bool(bits == 1),
            ("signed char", 1) | ("short", 2) | ("int", 4) | ("long" | "long long", 8) => {
                let unused = 64 - 8 * self.size;
                Scalar::Signed((bits << unused).cast_signed() >> unused)
            }
            // The sign of a plain `char` is the host's.
            ("char", 1) if bits < 0x80 => Scalar::Unsigned(bits),
            ("unsigned char", 1)
            | ("unsigned short", 2)
            | ("unsigned int", 4)
            | ("unsigned long" | "unsigned long long", 8) => Scalar::Unsigned(bits),
            ("float", 4) => Scalar::Float(f32::from_bits(bits as u32)),
            ("double", 8) => Scalar::Double(f64::from_bits(bits)),
            _ => Scalar::Bits(bits),
        })
    }
}

fn hex(bytes: &[u8]) -> String {
    let digits: String = bytes.iter().rev().map(|byte| format!("{byte:02x}")).collect();
    let digits = digits.trim_start_matches('0');
    format!("0x{digits:0>1}")
}
