//! The three address spaces. Mixing them up is the classic way to get a wrong line.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

macro_rules! address {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:#x}", self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({self})", stringify!($name))
            }
        }

        // JSON numbers lose precision above 2^53, so text formats get hex strings.
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() {
                    serializer.collect_str(self)
                } else {
                    serializer.serialize_u64(self.0)
                }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserialize_address(deserializer).map(Self)
            }
        }
    };
}

address! {
    /// Bytes from the start of a `.text.<name>` section: what cuobjdump prints as `/*01f0*/`.
    Offset
}

address! {
    /// Bytes from a symbol: what gdb prints, in decimal, as `<name+496>`.
    ///
    /// It equals the [`Offset`] for a kernel, but not for a callee inside the kernel's section.
    SymbolOffset
}

address! {
    /// An address in a running process. It changes from run to run.
    VirtualPc
}

fn deserialize_address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    if !deserializer.is_human_readable() {
        return u64::deserialize(deserializer);
    }
    let text = String::deserialize(deserializer)?;
    text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok()).ok_or_else(
        || de::Error::invalid_value(de::Unexpected::Str(&text), &"hex, as in \"0x1f0\""),
    )
}
