//! The numbers that floating-point code is run with: fractions, modulo a prime.
//!
//! Nothing is rounded, so a result is the same however its steps are fused or scaled. A reciprocal is
//! exact, so the Newton steps that ptxas makes of a division end at the very quotient.

use std::ops::{Add, Mul, Neg, Sub};

use crate::recover::align::graph::sample::mix;

pub const SIGN: u32 = 1 << 31;
const PRIME: u32 = (1 << 30) - 35;
/// A result is stored as a sign, and a magnitude from here on. Few constants are so large.
const RESULTS: u32 = 0x5000_0000;
/// Words below this are 0, as when denormals are flushed.
const ZEROS: u32 = 1 << 20;
/// The upper word of 2⁵². With an integer as its lower word, it converts that integer.
const CONVERTS: u32 = 0x4330_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Residue(u32);

/// A single, or a double. An approximate reciprocal sees only a double's upper word, so the lower
/// counts for next to nothing.
#[derive(Clone, Copy, Debug)]
pub struct Bits {
    pub upper: u32,
    pub lower: u32,
    pub is_double: bool,
}

impl Bits {
    fn stored_result(self) -> Option<u32> {
        (self.upper & !SIGN).checked_sub(RESULTS).filter(|&it| it <= PRIME / 2)
    }

    /// Of its magnitude.
    pub fn hash(self) -> u32 {
        mix(self.upper & !SIGN)
    }

    pub fn residue(self) -> Residue {
        let magnitude = self.upper & !SIGN;
        let (width, bias) = if self.is_double { (20, 1023) } else { (23, 127) };
        let residue = match self.stored_result() {
            Some(result) => Residue(result),
            None if magnitude < ZEROS => Residue::ZERO,
            None => {
                let significand = Residue(magnitude & ((1 << width) - 1) | 1 << width);
                let integer = if self.is_double && magnitude == CONVERTS { self.lower } else { 0 };
                significand.scaled((magnitude >> width).cast_signed() - bias - width)
                    + Residue::of(integer)
            }
        };
        if self.upper & SIGN == 0 { residue } else { -residue }
    }

    /// What it compares as. A result is of ordinary size, so that it passes the tests for overflow.
    pub fn order(self) -> f64 {
        let magnitude = match self.stored_result() {
            Some(result) => 1.0 + f64::from(result) / f64::from(PRIME),
            None if self.is_double => f64::from_bits(u64::from(self.upper & !SIGN) << 32),
            None => f32::from_bits(self.upper & !SIGN).into(),
        };
        // With a NaN, a test and its opposite would both fail.
        let magnitude = magnitude.min(f64::INFINITY);
        if self.upper & SIGN == 0 { magnitude } else { -magnitude }
    }
}

impl Residue {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1);
    const HALF: Self = Self(PRIME.div_ceil(2));

    pub fn of(integer: u32) -> Self {
        Self(integer % PRIME)
    }

    fn power(mut self, mut exponent: u32) -> Self {
        let mut product = Self::ONE;
        while exponent > 0 {
            product = if exponent & 1 == 1 { product * self } else { product };
            (self, exponent) = (self * self, exponent >> 1);
        }
        product
    }

    /// Times a power of two.
    pub fn scaled(self, exponent: i32) -> Self {
        self * if exponent < 0 { Self::HALF } else { Self(2) }.power(exponent.unsigned_abs())
    }

    /// That of 0 is 0.
    pub fn reciprocal(self) -> Self {
        self.power(PRIME - 2)
    }

    /// As a single or a double's upper word. Each rounding error is 0 here, so `tag` tells those apart.
    pub fn word(self, tag: u32) -> u32 {
        match self.0 {
            0 => (tag % ZEROS) | (ZEROS >> 1),
            low if low <= PRIME / 2 => RESULTS + low,
            high => SIGN | (RESULTS + PRIME - high),
        }
    }
}

impl Add for Residue {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::of(self.0 + other.0)
    }
}

impl Neg for Residue {
    type Output = Self;

    fn neg(self) -> Self {
        Self::of(PRIME - self.0)
    }
}

impl Sub for Residue {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Residue {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self((u64::from(self.0) * u64::from(other.0) % u64::from(PRIME)) as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn single(upper: u32) -> Bits {
        Bits { upper, lower: 0, is_double: false }
    }

    fn double(number: f64) -> Residue {
        let bits = number.to_bits();
        Bits { upper: (bits >> 32) as u32, lower: bits as u32, is_double: true }.residue()
    }

    #[test]
    fn constants_keep_their_arithmetic() {
        assert_eq!(double(-1.5) * double(4.0) + double(0.25), double(-5.75));
        assert_eq!(single(0.375f32.to_bits()).residue(), double(3.0) * double(8.0).reciprocal());
        let shift = 2f64.powi(52);
        assert_eq!(double(shift + 1234.0) - double(shift), double(1234.0));
    }

    #[test]
    fn a_result_is_read_back_and_its_top_bit_is_its_sign() {
        for residue in [1, 77, PRIME / 2, PRIME / 2 + 1, PRIME - 1].map(Residue) {
            assert_eq!(residue * residue.reciprocal(), Residue::ONE);
            assert_eq!(single(residue.word(0)).residue(), residue);
            assert_eq!(residue.word(0) ^ SIGN, (-residue).word(0));
            assert!((1.0..2.0).contains(&single(residue.word(0)).order().abs()));
        }
        assert_eq!(single(Residue::ZERO.word(u32::MAX)).residue(), Residue::ZERO);
    }
}
