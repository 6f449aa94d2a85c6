//! The details by which instructions of one class are told apart.

use xxhash_rust::xxh3::xxh3_64;

use crate::names::build_independent;

/// The hash of a detail, with its kind. A register's number is never one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Token(u32);

#[derive(Clone, Copy, Debug)]
pub enum TokenKind {
    Number,
    /// A function or a variable that the source names.
    Symbol,
    /// A parameter, a special register, or a symbol that a compiler made up.
    Input,
    AddressOffset,
    Modifier,
    /// Which part of a vector it reads, or is stored as.
    Slot,
}

impl Token {
    pub const KINDS: usize = TokenKind::Slot as usize + 1;
    const HASH_BITS: u32 = 29;

    fn new(kind: TokenKind, bytes: &[u8]) -> Self {
        Self((kind as u32) << Self::HASH_BITS | xxh3_64(bytes) as u32 >> (32 - Self::HASH_BITS))
    }

    /// Without its sign, as integer or float, since ptxas moves negation into operands.
    pub fn number(bits: u32) -> Self {
        let magnitude = if bits >= 0xff90_0000 { bits.wrapping_neg() } else { bits & 0x7fff_ffff };
        Self::new(TokenKind::Number, &magnitude.to_le_bytes())
    }

    /// A shift counts as the multiplication that it can stand for.
    pub fn shift(count: u32) -> Self {
        Self::number(1 << (count % 32))
    }

    pub fn parameter(offset: u32) -> Self {
        Self::new(TokenKind::Input, &offset.to_le_bytes())
    }

    /// By its PTX name, such as `tid.x`.
    pub fn special_register(name: &str) -> Self {
        Self::new(TokenKind::Input, name.as_bytes())
    }

    /// By the name that every build gives it. Copies of a function are numbered after a `$` or a dot.
    pub fn symbol(name: &str) -> Self {
        let name = build_independent(name.split(['$', '.']).next().unwrap_or(name));
        let is_made_up = name.is_empty() || name.starts_with("__");
        Self::new(if is_made_up { TokenKind::Input } else { TokenKind::Symbol }, name.as_bytes())
    }

    /// The whole offset and its low bits, which survive when ptxas adds a shared variable's address.
    pub fn address_offset(offset: i32) -> [Self; 2] {
        let kind = TokenKind::AddressOffset;
        [Self::new(kind, &offset.to_le_bytes()), Self::new(kind, &[offset as u8 & 0x7f])]
    }

    pub fn modifier(name: &str) -> Self {
        Self::new(TokenKind::Modifier, name.as_bytes())
    }

    pub fn access_size(bytes: u32) -> Self {
        Self::new(TokenKind::Modifier, &bytes.to_le_bytes())
    }

    pub fn kind(self) -> usize {
        (self.0 >> Self::HASH_BITS) as usize
    }

    /// These survive any way of compiling, so a correct match has them too.
    pub fn is_number_or_input(self) -> bool {
        self.kind() <= TokenKind::Input as usize
    }

    /// One of the words of `size` bytes from an address's offset on. Only its place within 16 bytes
    /// counts: that survives when ptxas joins accesses into a vector, or adds a base to the offset.
    pub fn memory_slot(offset: i32, word: usize, size: u8, is_stored: bool) -> Self {
        let place = (offset as u8).wrapping_add(size.wrapping_mul(word as u8));
        Self::new(TokenKind::Slot, &[place & 0xc, is_stored.into()])
    }

    /// One register of a tensor core's, a texture's or a call's result.
    pub fn result_slot(index: usize) -> Self {
        Self::new(TokenKind::Slot, &[index as u8])
    }

    pub fn bits(self) -> u32 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_is_the_same_in_each_copy_and_the_compilers_own_are_told_apart() {
        let own = Token::symbol("_Z6chbevldPKdi");
        assert_eq!(own.kind(), TokenKind::Symbol as usize);
        assert_eq!(
            ["_Z6chbevldPKdi$85", "_Z6chbevldPKdi.const_opt.72.80"].map(Token::symbol),
            [own; 2]
        );
        assert_ne!(Token::symbol("_Z6polevldPKdi"), own);
        for made_up in ["__cuda_sm20_div_rn_f64_full", "$str$3"] {
            assert_eq!(Token::symbol(made_up).kind(), TokenKind::Input as usize);
        }
    }
}
